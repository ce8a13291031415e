package delta

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/disk/spool"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
)

// BytesPerRow is the memory that matching takes for each stored row, and MaxRows the most that it can number.
const BytesPerRow, MaxRows = 34, math.MaxUint32 - 1

// Rules say how the rows of a file are matched with the stored ones.
type Rules struct {
	// Schema is that of the file's batches: the table's columns, with their ids.
	Schema *arrow.Schema
	// Kept holds the ids of the fields that the file lacks but the table may have values in. They are
	// not compared, and a changed row keeps its values in them.
	Kept map[int]bool
	// Filled lists the fills that the file does not show.
	Filled []Fill
	// Identity holds the ids of the fields that make a row with other values the same row, changed.
	Identity map[int]bool
	// Numbering, if not zero, is the id of a column of longs that only numbers the file's rows. It is
	// their identity, unless rows reappear under other numbers.
	Numbering int
}

// Delta is how a file's rows differ from the stored ones.
type Delta struct {
	Added, Removed, Changed int64
	// Refilled counts the rows that keep a filled value where the file has a null.
	Refilled int64
	// Renumbered means that rows reappeared under other numbers, so that none could count as changed.
	Renumbered bool
	// Gone says where the rows are that were removed or changed, by data file.
	Gone map[string]*scan.Positions
}

// Reader passes emit every row of a file, with the hashes that [Rules.Hashes] gives. It may call
// emit from several goroutines, and may use a batch's memory again once emit has returned.
type Reader func(emit func(arrow.RecordBatch, []Hash) error) error

// Hashes hashes a file's rows as they are compared.
func (r Rules) Hashes(batch arrow.RecordBatch) []Hash {
	sums := make([]Hash, batch.NumRows())
	for i, values := range batch.Columns() {
		if field := r.Schema.Field(i); columns.FieldID(field) != r.Numbering {
			addCells(sums, field, values)
		}
	}
	return sums
}

// Whole turns the result of [Rules.Hashes] into that of [Rows], in place.
func (r Rules) Whole(batch arrow.RecordBatch, sums []Hash) []Hash {
	if at := r.numberingAt(); at >= 0 {
		addCells(sums, r.Schema.Field(at), batch.Column(at))
	}
	return sums
}

func (r Rules) numberingAt() int { return placeOf(r.Schema.Fields(), r.Numbering) }

// fate is what has become of a stored row.
type fate uint8

const (
	unmatched fate = iota
	unchanged
	changed
)

// Matcher holds the hashes of an asset's stored rows, to match one file with.
type Matcher struct {
	Rules
	stored   *Stored
	identity []arrow.Field

	mu sync.Mutex
	// These three have an entry for each stored row. An id is its number, or else a hash of its identity.
	hashes []Hash
	ids    []uint64
	fates  []fate
	index  index
	warmed uint64 // only keeps the compiler from dropping the reads of [Matcher.warm]
	// fresh counts the rows of the file that match none so far, and highest is the greatest number seen.
	fresh, refilled int64
	highest         int64
	renumbered      bool
	filled          *filledValues

	// waiting holds the fresh rows until all the unchanged ones are known. Of those, stillFresh
	// marks the ones that have not been matched since.
	waiting    spool.Batches
	stillFresh []bool
}

// NewMatcher reads what it needs of the stored rows.
func NewMatcher(ctx context.Context, stored *Stored, rules Rules) (*Matcher, error) {
	m := &Matcher{Rules: rules, stored: stored, identity: Only(rules.Schema.Fields(), rules.Identity)}
	if m.Numbering != 0 {
		m.identity = []arrow.Field{rules.Schema.Field(m.numberingAt())}
	}
	if err := m.load(ctx); err != nil {
		return nil, err
	}
	return m, nil
}

// Match reads a file once, and passes emit the rows that must be written, from several goroutines.
func (m *Matcher) Match(ctx context.Context, read Reader, emit func(arrow.RecordBatch) error) (*Delta, error) {
	defer m.waiting.Close()
	var err error
	if m.identity == nil && m.Filled == nil {
		err = m.dropUnchanged(read, emit)
	} else if err = m.waiting.Each(m.oneAtATime(read), func(arrow.RecordBatch) error { return nil }); err == nil && m.fresh > 0 {
		err = m.placeWaiting(ctx, emit)
	}
	if err != nil {
		return nil, err
	}
	d := &Delta{Refilled: m.refilled, Renumbered: m.renumbered, Gone: m.stored.positions(func(row int) bool { return m.fates[row] != unchanged })}
	for _, fate := range m.fates {
		switch fate {
		case unmatched:
			d.Removed++
		case changed:
			d.Changed++
		case unchanged:
		}
	}
	d.Added = m.fresh - d.Changed
	return d, nil
}

func (m *Matcher) load(ctx context.Context) error {
	m.hashes, m.ids, m.fates = make([]Hash, m.stored.rows), make([]uint64, m.stored.rows), make([]fate, m.stored.rows)
	compared := Without(Without(m.Schema.Fields(), m.Kept), map[int]bool{m.Numbering: true})
	return m.stored.eachPart(ctx, func(ctx context.Context, _ int, p part) error {
		hashes, err := GroupHashes(ctx, p.RowGroup, compared)
		if err != nil {
			return err
		}
		ids := make([]uint64, 0, p.Rows())
		if m.identity != nil {
			err = p.ReadStored(ctx, arrow.NewSchema(m.identity, nil), func(batch arrow.RecordBatch) error {
				some, err := m.idsOf(batch)
				ids = append(ids, some...)
				return err
			})
		}
		for row, place := range p.each {
			m.hashes[row], m.ids[row] = hashes[place], ids[:p.Rows()][place]
		}
		return err
	})
}

func (m *Matcher) idsOf(batch arrow.RecordBatch) ([]uint64, error) {
	ids := make([]uint64, batch.NumRows())
	if m.Numbering == 0 {
		hashes, err := rowsIn(batch, m.identity)
		for i, hash := range hashes {
			ids[i] = hash[0]
		}
		return ids, err
	}
	numbers := batch.Column(batch.Schema().FieldIndices(m.identity[0].Name)[0]).(*array.Int64)
	for i, number := range numbers.Int64Values() {
		if ids[i] = uint64(number); numbers.IsNull(i) {
			ids[i] = 1 << 63
		}
	}
	return ids, nil
}

// indexUnmatched has the index find the unmatched rows by their content, and maybe their numbers.
func (m *Matcher) indexUnmatched(byNumber bool) {
	m.index.fill(m.stored.rows, func(row int) (uint64, bool) {
		if byNumber {
			return m.hashes[row][0] + scramble(m.ids[row]), m.fates[row] == unmatched
		}
		return m.hashes[row][0], m.fates[row] == unmatched
	})
}

// take matches the rows of a batch that are marked fresh with those in the index. It unmarks the
// ones that it finds there, and counts them.
func (m *Matcher) take(batch arrow.RecordBatch, hashes []Hash, byNumber bool, fresh []bool) (taken int64, err error) {
	var numbers []uint64
	if byNumber {
		if numbers, err = m.idsOf(batch); err != nil {
			return 0, err
		}
	}
	sums := make([]uint64, len(hashes))
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, hash := range hashes {
		if sums[i] = hash[0]; byNumber {
			sums[i], m.highest = sums[i]+scramble(numbers[i]), max(m.highest, int64(numbers[i]))
		}
	}
	for i, hash := range hashes {
		if i%lookAhead == 0 {
			m.warm(sums[i:min(i+lookAhead, len(sums))])
		}
		if !fresh[i] {
			continue
		}
		if row := m.index.take(sums[i], func(row int) bool { return m.hashes[row] == hash && (!byNumber || m.ids[row] == numbers[i]) }); row >= 0 {
			m.fates[row], fresh[i], taken = unchanged, false, taken+1
		}
	}
	return taken, nil
}

const lookAhead = 64

// warm reads what looking up some hashes will, in loops of its own, so that the cache misses overlap.
func (m *Matcher) warm(sums []uint64) {
	var links [lookAhead]uint32
	for i, sum := range sums {
		links[i] = *m.index.head(sum)
	}
	for range 2 { // few chains are longer
		for i, link := range links[:len(sums)] {
			if link != 0 {
				m.warmed += m.hashes[link-1][0] + m.ids[link-1] + uint64(m.fates[link-1])
				links[i] = m.index.next[link-1]
			}
		}
	}
}

// dropUnchanged passes emit the rows of the file that are not stored as they are.
func (m *Matcher) dropUnchanged(read Reader, emit func(arrow.RecordBatch) error) error {
	var left atomic.Int64
	m.indexUnmatched(m.Numbering != 0)
	err := read(func(batch arrow.RecordBatch, hashes []Hash) error {
		fresh := slices.Repeat([]bool{true}, len(hashes))
		taken, err := m.take(batch, hashes, m.Numbering != 0, fresh)
		if left.Add(batch.NumRows() - taken); err != nil {
			return err
		}
		return columns.Keeping(fresh, emit)(batch)
	})
	m.fresh = left.Load()
	return err
}

// oneAtATime is [Matcher.dropUnchanged] for an emit that is not safe for concurrent use.
func (m *Matcher) oneAtATime(read Reader) func(func(arrow.RecordBatch) error) error {
	return func(emit func(arrow.RecordBatch) error) error {
		var mu sync.Mutex
		return m.dropUnchanged(read, func(batch arrow.RecordBatch) error {
			mu.Lock()
			defer mu.Unlock()
			return emit(batch)
		})
	}
}
