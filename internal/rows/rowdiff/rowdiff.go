// Package rowdiff finds the rows that differ between two sets, from their hashes, in bounded memory.
//
// Rows go to buckets by key, so that each bucket can be matched on its own, in the processor's cache.
package rowdiff

import (
	"cmp"
	"context"
	"math/bits"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/disk/spool"
	"github.com/firn/firn/internal/iceberg/columns"
)

// Side is one of the two sets.
type Side int

// The sides.
const (
	Before Side = iota
	After
)

// Key identifies a row: a hash of its key columns or, for a row without a key, of all of them.
type Key [2]uint64

// Rows are the hashes of successive rows of a part, which is any run of rows that the caller numbers.
type Rows struct {
	Side     Side
	Part     int
	FirstRow int
	Keys     []Key
	// ByContent marks the rows without a key, which may repeat. Values holds the hashes of each other column.
	ByContent []bool
	Values    [][]uint64
	// Unwanted, if set, marks the rows that do not count as a difference. A changed row counts unless both its states are marked.
	Unwanted []bool
}

// Counts sums up the differences.
type Counts struct {
	Added, Removed, Changed int64
	// Columns counts the changed rows by column.
	Columns []int64
}

// Mark is a row that differs.
type Mark struct {
	Row int
	// Key is equal on the two sides of a changed row.
	Key uint64
	// Columns lists those that changed. It is empty for a row that is on one side only.
	Columns []int
}

// RepeatedKeyError means that rows differ which share their key, so that they cannot be paired.
type RepeatedKeyError struct {
	Side Side
	Key  Key
	Rows int64
}

func (e *RepeatedKeyError) Error() string { return "a key is on several rows" }

// A record is a key, a place, and the values. The place is the side, whether the key is the
// content, whether the row is on both sides alike, whether it is unwanted, the part and the row, from the highest bit down.
const (
	placeWord  = 2
	valuesWord = 3

	sideShift    = 63
	byContentBit = 1 << 62
	bothSidesBit = 1 << 61
	unwantedBit  = 1 << 60
	partShift    = 32

	rowsPerBucket = 8 << 10
	maxBuckets    = 8 << 10
)

// Matcher takes the rows of both sides, and then matches them once.
type Matcher struct {
	columns int
	buckets int
	rows    *spool.Buckets
	record  []uint64

	mu     sync.Mutex
	counts Counts
	marks  *spool.Buckets // by part and side; nil if not wanted
}

// New makes a matcher for about so many rows in all, with so many columns of values.
func New(rows int64, columns int, keepMarks bool, memory int64) *Matcher {
	m := &Matcher{
		columns: columns, record: make([]uint64, valuesWord+columns), counts: Counts{Columns: make([]int64, columns)},
		buckets: 1 << bits.Len64(uint64(min(rows/rowsPerBucket, maxBuckets-1))),
		rows:    spool.NewBuckets(valuesWord+columns, memory/5),
	}
	m.rows.Expect(m.buckets, rows)
	if keepMarks {
		m.marks = spool.NewBuckets(m.markWidth(), memory/16)
	}
	return m
}

// A mark is stored as a row, a key, and a bit for each column.
func (m *Matcher) markWidth() int { return 2 + (m.columns+63)/64 }

// Close deletes the temporary files.
func (m *Matcher) Close() {
	m.rows.Close()
	if m.marks != nil {
		m.marks.Close()
	}
}

// Add takes rows. It is not safe for concurrent use.
func (m *Matcher) Add(rows Rows) error {
	for i, key := range rows.Keys {
		place := rows.place(i)
		if rows.ByContent[i] {
			place |= byContentBit
		}
		if rows.Unwanted != nil && rows.Unwanted[i] {
			place |= unwantedBit
		}
		for c, values := range rows.Values {
			m.record[valuesWord+c] = values[i]
		}
		if err := m.add(key, place); err != nil {
			return err
		}
	}
	return nil
}

// AddAligned is Add for two runs of rows with the same keys, which only before need hold, in the
// same order. Values are nil for a column that is known to be equal in both.
func (m *Matcher) AddAligned(before, after Rows) error {
	for i, key := range before.Keys {
		differs := false
		for c, values := range before.Values {
			differs = differs || values != nil && values[i] != after.Values[c][i]
		}
		if !differs {
			if err := m.add(key, bothSidesBit); err != nil {
				return err
			}
			continue
		}
		for _, rows := range []Rows{before, after} {
			for c, values := range rows.Values {
				if m.record[valuesWord+c] = before.place(i); values != nil { // a stand-in that no other row has
					m.record[valuesWord+c] = values[i]
				}
			}
			if err := m.add(key, rows.place(i)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r Rows) place(i int) uint64 {
	return uint64(r.Side)<<sideShift | uint64(r.Part)<<partShift | uint64(r.FirstRow+i)
}

// add stores the values that are in m.record.
func (m *Matcher) add(key Key, place uint64) error {
	m.record[0], m.record[1], m.record[placeWord] = key[0], key[1], place
	return m.rows.Add(int(key[0])&(m.buckets-1), m.record)
}

// Match counts the differences. It may fail with a [*RepeatedKeyError].
func (m *Matcher) Match(ctx context.Context) (Counts, error) {
	defer m.rows.Close()
	group, ctx := errgroup.WithContext(ctx)
	workers := min(runtime.GOMAXPROCS(0), 8)
	for worker := range workers {
		group.Go(func() error {
			var t tallies
			for bucket := worker; bucket < m.buckets; bucket += workers {
				if err := cmp.Or(ctx.Err(), m.matchBucket(bucket, &t)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := group.Wait()
	return m.counts, err
}

// matchBucket first tallies each key, and then looks again at the rows whose tallies do not cancel.
func (m *Matcher) matchBucket(bucket int, t *tallies) error {
	t.reset()
	err := m.rows.Each(bucket, func(record []uint64) {
		if record[placeWord]&bothSidesBit != 0 { // it matters only if its key is repeated
			tally := t.of(record)
			tally.rows[Before]++
			tally.rows[After]++
			return
		}
		var content uint64
		for _, value := range record[valuesWord:] {
			content = columns.Mix(content, value)
		}
		side, tally := record[placeWord]>>sideShift, t.of(record)
		tally.rows[side]++
		tally.content += content * (1 - 2*side)
	})
	if err != nil {
		return err
	}
	var failure error
	waiting := map[Key][]uint64{}
	err = m.rows.Each(bucket, func(record []uint64) {
		if failure != nil || record[placeWord]&bothSidesBit != 0 {
			return
		}
		if tally := t.of(record); tally.rows[Before] != tally.rows[After] || tally.content != 0 {
			failure = m.count(record, tally, waiting)
		}
	})
	return cmp.Or(err, failure)
}

// count deals with a row whose key does not cancel. Waiting holds changed rows until their other side comes.
func (m *Matcher) count(record []uint64, t *tally, waiting map[Key][]uint64) error {
	side := Side(record[placeWord] >> sideShift)
	own, other := &t.rows[side], t.rows[1-side]
	m.mu.Lock()
	defer m.mu.Unlock()
	switch byContent := record[placeWord]&byContentBit != 0; {
	case !byContent && *own > 1:
		return &RepeatedKeyError{side, t.key, *own}
	case *own > other:
		if byContent {
			*own--
		}
		if record[placeWord]&unwantedBit != 0 {
			return nil
		}
		if side == Before {
			m.counts.Removed++
		} else {
			m.counts.Added++
		}
		return m.mark(record, nil)
	case byContent:
		return nil
	case waiting[t.key] == nil:
		waiting[t.key] = slices.Clone(record)
		return nil
	case waiting[t.key][placeWord]&record[placeWord]&unwantedBit != 0:
		return nil
	}
	first, changed := waiting[t.key], make([]uint64, m.markWidth()-2)
	for c := range m.columns {
		if first[valuesWord+c] != record[valuesWord+c] {
			changed[c/64] |= 1 << (c % 64)
			m.counts.Columns[c]++
		}
	}
	m.counts.Changed++
	return cmp.Or(m.mark(first, changed), m.mark(record, changed))
}

func markBucket(side Side, part int) int { return 2*part + int(side) }

func (m *Matcher) mark(record, changed []uint64) error {
	if m.marks == nil {
		return nil
	}
	place, mark := record[placeWord], make([]uint64, m.markWidth())
	mark[0], mark[1] = uint64(uint32(place)), record[1]
	copy(mark[2:], changed)
	return m.marks.Add(markBucket(Side(place>>sideShift), int(place&(unwantedBit-1)>>partShift)), mark)
}

// Marks returns the rows of a part that differ, in order. After Match it is safe for concurrent use.
func (m *Matcher) Marks(side Side, part int) ([]Mark, error) {
	var marks []Mark
	err := m.marks.Each(markBucket(side, part), func(record []uint64) {
		mark := Mark{Row: int(record[0]), Key: record[1]}
		for i, word := range record[2:] {
			for ; word != 0; word &= word - 1 {
				mark.Columns = append(mark.Columns, 64*i+bits.TrailingZeros64(word))
			}
		}
		marks = append(marks, mark)
	})
	slices.SortFunc(marks, func(a, b Mark) int { return a.Row - b.Row })
	return marks, err
}

type tally struct {
	key  Key
	rows [2]int64
	// content is the sum of the hashes of the rows before, less that of the rows after.
	content uint64
	used    bool
}

// tallies is a table with linear probing. Keys are hashes already, which Go's map would hash again.
type tallies struct {
	slots []tally
	used  int
}

func (t *tallies) reset() {
	clear(t.slots)
	t.used = 0
}

func (t *tallies) of(record []uint64) *tally {
	if 2*t.used >= len(t.slots) {
		old := t.slots
		t.slots, t.used = make([]tally, max(2*len(old), 64)), 0
		for _, slot := range old {
			if slot.used {
				*t.of(slot.key[:]) = slot
			}
		}
	}
	key := Key(record)
	for at := int(key[1] >> 1); ; at++ {
		slot := &t.slots[at&(len(t.slots)-1)]
		if !slot.used {
			slot.key, slot.used = key, true
			t.used++
		}
		if slot.key == key {
			return slot
		}
	}
}
