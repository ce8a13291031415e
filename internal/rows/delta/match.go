package delta

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"golang.org/x/sync/errgroup"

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
	// Identity holds the ids of the fields that make a row with other values the same row, changed.
	Identity map[int]bool
	// Numbering, if not zero, is the id of a column of longs that only numbers the file's rows. It is
	// their identity, unless rows reappear under other numbers.
	Numbering int
}

// Delta is how a file's rows differ from the stored ones.
type Delta struct {
	Added, Removed, Changed int64
	// Gone says where the rows are that were removed or changed, by data file.
	Gone map[string]*scan.Positions
}

// Reader passes emit every row of a file, with the hashes that [Rules.Hashes] gives. It may call
// emit from several goroutines, and emit may keep a batch.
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

func (r Rules) numberingAt() int {
	return slices.IndexFunc(r.Schema.Fields(), func(field arrow.Field) bool { return columns.FieldID(field) == r.Numbering })
}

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
	// fresh counts the rows of the file that match none so far, and highest is the greatest number seen.
	fresh   int64
	highest int64

	// waiting holds the fresh rows until all the unchanged ones are known. Of those, stillFresh
	// marks the ones that are not stored under another number either.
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
	m.index.fill(m.stored.rows, func(row int) (uint64, bool) { return m.exactly(m.hashes[row], m.ids[row]), true })
	var err error
	if m.identity == nil {
		err = m.dropUnchanged(read, emit)
	} else if err = m.waiting.Each(m.oneAtATime(read), func(arrow.RecordBatch) error { return nil }); err == nil && m.fresh > 0 {
		err = m.placeWaiting(ctx, emit)
	}
	if err != nil {
		return nil, err
	}
	d := &Delta{Gone: m.stored.positions(func(row int) bool { return m.fates[row] != unchanged })}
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

// exactly is where the index has a row of this content and, if rows are numbered, this number.
func (m *Matcher) exactly(hash Hash, id uint64) uint64 {
	if m.Numbering == 0 {
		return hash[0]
	}
	return hash[0] + scramble(id)
}

// dropUnchanged passes emit the rows of the file that are not stored as they are.
func (m *Matcher) dropUnchanged(read Reader, emit func(arrow.RecordBatch) error) error {
	return read(func(batch arrow.RecordBatch, hashes []Hash) (err error) {
		ids, fresh := make([]uint64, len(hashes)), make([]bool, len(hashes))
		if m.Numbering != 0 {
			if ids, err = m.idsOf(batch); err != nil {
				return err
			}
		}
		m.mu.Lock()
		for i, hash := range hashes {
			row := m.index.take(m.exactly(hash, ids[i]), func(row int) bool { return m.hashes[row] == hash && (m.Numbering == 0 || m.ids[row] == ids[i]) })
			if m.highest = max(m.highest, int64(ids[i])); row >= 0 {
				m.fates[row] = unchanged
			} else {
				fresh[i], m.fresh = true, m.fresh+1
			}
		}
		m.mu.Unlock()
		return columns.Keeping(fresh, emit)(batch)
	})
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

// placeWaiting tells the changed rows from the new ones, and passes emit both.
func (m *Matcher) placeWaiting(ctx context.Context, emit func(arrow.RecordBatch) error) error {
	exact := m.fresh
	if m.Numbering != 0 && slices.Contains(m.fates, unmatched) {
		if err := m.findMoved(); err != nil {
			return err
		}
	}
	place := m.renumber
	if renumbered := m.fresh < exact; renumbered {
		m.highest = max(m.highest, int64(slices.MaxFunc(m.ids, func(a, b uint64) int { return cmp.Compare(int64(a), int64(b)) })))
		m.index.fill(m.stored.rows, func(row int) (uint64, bool) { return scramble(m.ids[row]), true })
	} else {
		kept, err := m.readKept(ctx)
		if err != nil {
			return err
		}
		m.index.fill(m.stored.rows, func(row int) (uint64, bool) { return scramble(m.ids[row]), m.fates[row] == unmatched })
		place = func(batch arrow.RecordBatch, ids []uint64) (arrow.RecordBatch, error) {
			return kept.graft(ctx, batch, m.pair(ids))
		}
	}
	var writes errgroup.Group
	writes.SetLimit(runtime.GOMAXPROCS(0))
	each := func(batch arrow.RecordBatch) error {
		ids, err := m.idsOf(batch)
		if err == nil {
			batch, err = place(batch, ids)
		}
		if err == nil {
			writes.Go(func() error { return emit(batch) })
		}
		return cmp.Or(err, ctx.Err())
	}
	if m.stillFresh != nil {
		each = columns.Keeping(m.stillFresh, each)
	}
	err := m.waiting.Each(nil, each)
	return cmp.Or(writes.Wait(), err)
}

// findMoved matches the waiting rows by their content alone.
func (m *Matcher) findMoved() error {
	m.index.fill(m.stored.rows, func(row int) (uint64, bool) { return m.hashes[row][0], m.fates[row] == unmatched })
	return m.waiting.Each(nil, func(batch arrow.RecordBatch) error {
		for _, hash := range m.Hashes(batch) {
			row := m.index.take(hash[0], func(row int) bool { return m.hashes[row] == hash })
			if m.stillFresh = append(m.stillFresh, row < 0); row >= 0 {
				m.fates[row], m.fresh = unchanged, m.fresh-1
			}
		}
		return nil
	})
}

// pair returns, for each id, the stored row that it changes, or -1.
func (m *Matcher) pair(ids []uint64) []int {
	rows := make([]int, len(ids))
	for i, id := range ids {
		if rows[i] = m.index.take(scramble(id), func(row int) bool { return m.ids[row] == id }); rows[i] >= 0 {
			m.fates[rows[i]] = changed
		}
	}
	return rows
}

// renumber gives the new rows of a renumbered file numbers that no stored row has. The rows that
// stay keep theirs, so the file's own could be there twice.
func (m *Matcher) renumber(batch arrow.RecordBatch, ids []uint64) (arrow.RecordBatch, error) {
	numbers := array.NewInt64Builder(memory.DefaultAllocator)
	for _, id := range ids {
		if m.index.find(scramble(id), func(row int) bool { return m.ids[row] == id }) != nil {
			m.highest++
			id = uint64(m.highest)
		}
		numbers.Append(int64(id))
	}
	return batch.SetColumn(m.numberingAt(), numbers.NewArray())
}
