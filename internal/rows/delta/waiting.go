package delta

import (
	"cmp"
	"context"
	"runtime"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/iceberg/columns"
)

// placeWaiting first matches the waiting rows that are stored under another number or with filled values. It then
// sorts the rest into changed and new rows, and passes both to emit.
func (m *Matcher) placeWaiting(ctx context.Context, emit func(arrow.RecordBatch) error) error {
	moved, err := m.findMoved()
	if err != nil {
		return err
	}
	if m.filled, err = m.unfill(ctx); m.filled != nil {
		var inPlace, elsewhere int64
		if inPlace, err = m.rematch(m.Numbering != 0); err == nil {
			elsewhere, err = m.findMoved()
		}
		m.refilled, moved = inPlace+elsewhere, moved+elsewhere
	}
	if m.renumbered = moved > 0; err == nil && !m.renumbered {
		err = m.checkNumbers(ctx)
	}
	if err != nil {
		return err
	}
	place := func(batch arrow.RecordBatch, _ []uint64) (arrow.RecordBatch, error) { return batch, nil }
	switch {
	case m.renumbered:
		m.indexAll(byID)
		place = m.renumber
	case m.identity != nil:
		kept, err := m.readUnmatched(ctx, m.Kept)
		if err != nil {
			return err
		}
		m.indexSome(m.left, byID)
		place = func(batch arrow.RecordBatch, ids []uint64) (arrow.RecordBatch, error) {
			rows := m.pair(ids)
			batch, err := kept.graft(ctx, batch, rows)
			if err != nil {
				return nil, err
			}
			batch, cells, err := m.filled.refill(ctx, batch, rows)
			m.refilled += cells
			return batch, err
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
	err = m.eachFresh(each)
	return cmp.Or(writes.Wait(), err)
}

// eachFresh visits the waiting rows that are still unmatched.
func (m *Matcher) eachFresh(visit func(arrow.RecordBatch) error) error {
	if m.stillFresh != nil {
		visit = columns.Keeping(m.stillFresh, visit)
	}
	return m.waiting.Each(nil, visit)
}

// findMoved counts, and matches, the waiting rows that are stored under other numbers.
func (m *Matcher) findMoved() (int64, error) {
	if m.Numbering == 0 {
		return 0, nil
	}
	return m.rematch(false)
}

// rematch matches the waiting rows with the unmatched ones by their content, and maybe their
// numbers too. It returns how many it matched.
func (m *Matcher) rematch(byNumber bool) (int64, error) {
	if len(m.left) == 0 {
		return 0, nil
	}
	if m.stillFresh == nil {
		m.stillFresh = slices.Repeat([]bool{true}, int(m.fresh))
	}
	m.indexSome(m.left, keyBy(byNumber))
	rest := m.stillFresh
	err := m.waiting.Each(nil, func(batch arrow.RecordBatch) error {
		_, err := m.matchFresh(batch, m.Hashes(batch), byNumber, rest[:batch.NumRows()])
		rest = rest[batch.NumRows():]
		return err
	})
	matched := m.dropMatched()
	m.fresh -= matched
	return matched, err
}

// pair returns, for each id, the stored row that it changes, or -1.
func (m *Matcher) pair(ids []uint64) []int {
	rows := make([]int, len(ids))
	for i, id := range ids {
		rows[i] = m.take(id, changed, func(row int) bool { return m.rows[row].id == id })
	}
	return rows
}

// renumber gives a new row of a renumbered file a fresh number if its own is taken, since the stored rows keep their
// old numbers.
func (m *Matcher) renumber(batch arrow.RecordBatch, ids []uint64) (arrow.RecordBatch, error) {
	numbers := array.NewInt64Builder(memory.DefaultAllocator)
	for _, id := range ids {
		if m.find(id, func(row int) bool { return m.rows[row].id == id }) != nil {
			m.highest++
			id = uint64(m.highest)
		}
		numbers.Append(int64(id))
	}
	return batch.SetColumn(m.numberingAt(), numbers.NewArray())
}
