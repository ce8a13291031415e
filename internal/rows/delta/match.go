package delta

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/disk/spool"
	"github.com/firn/firn/internal/hugepage"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
)

// BytesPerRow is the memory that matching takes for each stored row, and MaxRows the most that it can number.
const BytesPerRow, MaxRows = 36, math.MaxUint32 - 1

// Rules say how the rows of a file are matched with the stored ones.
type Rules struct {
	// Schema is that of the file's batches: the table's columns, with their ids.
	Schema *arrow.Schema
	// Kept holds the ids of the fields that the file lacks but the table may have values in. They are
	// not compared, and a changed row keeps its values in them.
	Kept map[int]bool
	// Filled lists the fills by migrations of nulls that the file still has.
	Filled []Fill
	// Identity holds the ids of the fields that identify a row, so that it counts as changed if other values differ.
	Identity map[int]bool
	// Numbering, if not zero, is the id of a column of longs that only numbers the file's rows. It is
	// their identity, unless rows reappear under other numbers. Identity then holds the fields that the
	// file had before, and Geometry its geometry columns, by which an edited row can be seen to reappear.
	Numbering int
	Geometry  map[int]bool
	// Numbers describes the stored numbers.
	Numbers Numbers
}

// Delta is how a file's rows differ from the stored ones.
type Delta struct {
	Added, Removed, Changed int64
	// Fills is the next [Rules.Filled]. It is nil once no row keeps a filled value where the file has a null.
	Fills []Fill
	// Renumbered means that rows reappeared under other numbers, so that none could count as changed.
	Renumbered bool
	// Numbers describes the numbers once the rows are written. It is zero without [Rules.Numbering].
	Numbers Numbers
	// Gone says where the rows are that were removed or changed, by data file.
	Gone map[string]*scan.Positions
}

// Reader passes emit every row of a file, with the hashes that [Rules.Hashes] gives. It may call
// emit from several goroutines, and may use their memory again once emit has returned.
type Reader func(emit func(arrow.RecordBatch, []Hash) error) error

// Hashes hashes a file's rows as they are compared.
func (r Rules) Hashes(batch arrow.RecordBatch) []Hash { return r.HashesWithout(nil, batch, nil) }

// HashesWithout is [Rules.Hashes] without some columns, which [Include] can add later. It reuses the memory of sums.
func (r Rules) HashesWithout(sums []Hash, batch arrow.RecordBatch, ids map[int]bool) []Hash {
	sums = append(sums[:0], make([]Hash, batch.NumRows())...)
	for i, values := range batch.Columns() {
		field := r.Schema.Field(i)
		if id := columns.FieldID(field); id != r.Numbering && !ids[id] {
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

// Matcher holds the hashes of an asset's stored rows, to match one file with.
type Matcher struct {
	Rules
	stored   *Stored
	identity []arrow.Field

	mu sync.Mutex
	index
	// left lists the stored rows that are unmatched, in order, once the file has been read.
	left []uint32
	// fresh counts the file's rows that match no stored row so far, and highest is the greatest row number seen.
	fresh, refilled int64
	highest         int64
	renumbered      bool
	filled          *filledValues

	// doubt, firstNew and lastReused are the findings of a [NumberCheck].
	doubt                               Doubt
	highestStored, firstNew, lastReused int64
	// lastUnchanged is the greatest number of a matched row.
	lastUnchanged int64

	// waiting holds the unmatched rows of the file until all of it has been read. Of those, stillFresh marks the ones that
	// have not been matched since.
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
	for i := 0; m.Numbering != 0 && i < len(m.rows); i++ {
		m.highest = max(m.highest, int64(m.rows[i].id))
	}
	m.highestStored, m.Numbers.Highest = m.highest, cmp.Or(m.Numbers.Highest, m.highest)
	return m, nil
}

// Match reads a file once, and passes emit the rows that must be written, from several goroutines.
func (m *Matcher) Match(ctx context.Context, read Reader, emit func(arrow.RecordBatch) error) (*Delta, error) {
	defer m.waiting.Close()
	isNumbered := m.Numbering != 0
	var err error
	if m.identity == nil && m.Filled == nil {
		err = m.dropUnchanged(read, emit)
	} else if err = m.waiting.Each(m.oneAtATime(read), func(arrow.RecordBatch) error { return nil }); err == nil && m.fresh > 0 {
		err = m.placeWaiting(ctx, emit)
	}
	if err != nil {
		return nil, err
	}
	d := &Delta{Renumbered: m.renumbered, Gone: m.stored.positions(m.left)}
	if isNumbered {
		d.Numbers = m.numbersAfter()
	}
	if m.refilled > 0 {
		d.Fills = slices.Concat(m.Filled, m.filled.outdated)
	}
	d.Changed = m.dropMatched() // the rows that were paired
	d.Added, d.Removed = m.fresh-d.Changed, int64(len(m.left))
	return d, nil
}

// compared returns the fields that a row's hash covers.
func (m *Matcher) compared() []arrow.Field {
	return Without(Without(m.Schema.Fields(), m.Kept), Set(m.Numbering))
}

func (m *Matcher) load(ctx context.Context) error {
	m.rows = hugepage.Make[storedRow](m.stored.rows)
	// The stored hashes cover the numbers. Those are read as ids anyway, and are taken out of the hashes then.
	hashed := Without(m.Schema.Fields(), m.Kept)
	var spareIDs scratch[uint64]
	return eachPart(ctx, m.stored.parts, func(ctx context.Context, _ int, p part) error {
		hashRoom, idRoom := spareCells.take(int(p.Rows())), spareIDs.take(int(p.Rows()))
		defer spareCells.Put(hashRoom)
		defer spareIDs.Put(idRoom)
		hashes, ids := *hashRoom, (*idRoom)[:0]
		err := hashGroup(ctx, p.RowGroup, hashed, hashes)
		if err == nil && m.identity != nil {
			err = p.ReadStoredTransient(ctx, arrow.NewSchema(m.identity, nil), func(batch arrow.RecordBatch) error {
				if sums := hashes[len(ids):][:batch.NumRows()]; m.Numbering != 0 {
					subtractCells(sums, m.identity[0], batch.Column(0))
				}
				some, err := m.idsOf(batch)
				ids = append(ids, some...)
				return err
			})
		}
		for row, place := range p.each {
			m.rows[row].hash, m.rows[row].id = hashes[place], (*idRoom)[place]
		}
		return err
	})
}

// idsOf returns the id of each row. They may lie in the batch's memory.
func (m *Matcher) idsOf(batch arrow.RecordBatch) ([]uint64, error) {
	if m.Numbering == 0 {
		hashes, err := rowsIn(batch, m.identity)
		ids := make([]uint64, len(hashes))
		for i := range hashes {
			ids[i] = hashes[i][0]
		}
		return ids, err
	}
	numbers := batch.Column(batch.Schema().FieldIndices(m.identity[0].Name)[0]).(*array.Int64)
	ids := arrow.GetValues[uint64](numbers.Data(), 1)
	if numbers.NullN() == 0 {
		return ids, nil
	}
	ids = slices.Clone(ids)
	for i := range ids {
		if numbers.IsNull(i) {
			ids[i] = 1 << 63
		}
	}
	return ids, nil
}

// dropMatched takes the rows that have been matched since out of m.left, and counts them.
func (m *Matcher) dropMatched() int64 {
	before := len(m.left)
	m.left = slices.DeleteFunc(m.left, func(row uint32) bool { return m.rows[row].fate != unmatched })
	return int64(before - len(m.left))
}

// matchFresh matches the rows of a batch that are marked fresh with those in the index. It unmarks the
// ones that it finds there, and counts them.
func (m *Matcher) matchFresh(batch arrow.RecordBatch, hashes []Hash, byNumber bool, fresh []bool) (matched int64, err error) {
	var numbers []uint64
	agrees := m.filled.compare(batch, hashes)
	if byNumber {
		if numbers, err = m.idsOf(batch); err != nil {
			return 0, err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	var room [prefetchKeys]uint64
	for first := 0; first < len(hashes); first += prefetchKeys {
		keys := room[:min(prefetchKeys, len(hashes)-first)]
		for i := range keys {
			if keys[i] = hashes[first+i][0]; byNumber {
				keys[i], m.highest = numbers[first+i], max(m.highest, int64(numbers[first+i]))
			}
		}
		m.prefetch(keys)
		for i, key := range keys {
			at := first + i
			same := func(row int) bool {
				return m.rows[row].hash == hashes[at] && (!byNumber || m.rows[row].id == numbers[at]) && (agrees == nil || agrees(row, at))
			}
			if !fresh[at] {
				continue
			}
			if row := m.take(key, unchanged, same); row >= 0 {
				fresh[at], matched, m.lastUnchanged = false, matched+1, max(m.lastUnchanged, int64(m.rows[row].id))
			}
		}
	}
	return matched, nil
}

// dropUnchanged passes emit the rows of the file that are not stored as they are.
func (m *Matcher) dropUnchanged(read Reader, emit func(arrow.RecordBatch) error) error {
	var count atomic.Int64
	scattered := gatherer{emit: emit}
	m.indexAll(keyBy(m.Numbering != 0))
	err := read(func(batch arrow.RecordBatch, hashes []Hash) error {
		fresh := slices.Repeat([]bool{true}, len(hashes))
		taken, err := m.matchFresh(batch, hashes, m.Numbering != 0, fresh)
		if count.Add(batch.NumRows() - taken); err != nil {
			return err
		}
		if taken < batch.NumRows()/2 {
			return columns.Keeping(fresh, emit)(batch)
		}
		return columns.Copying(fresh, scattered.add)(batch)
	})
	if m.fresh = count.Load(); err != nil {
		return err
	}
	for row := range m.rows {
		if m.rows[row].fate == unmatched {
			m.left = append(m.left, uint32(row))
		}
	}
	return scattered.flushOver(0)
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
