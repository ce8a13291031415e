package merge

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/rows/delta"
)

// none is the index of a row that a side lacks. All its cells are null.
const none = -1

// held holds in memory the rows of every side that need to be compared cell by cell.
type held struct {
	// batch has the rows of one side after those of another, and cells their hashes by column.
	batch arrow.RecordBatch
	cells [][]delta.Hash
	// places lists, for each id, the indexes in batch of each side's rows.
	places map[delta.Hash][][]int
	ids    []delta.Hash
	// spelledBy maps a column and a row to the row whose text that cell takes.
	spelledBy map[[2]int]int
}

func (h *held) cell(column, row int) delta.Hash {
	if row == none {
		return delta.Hash{}
	}
	return h.cells[column][row]
}

// nth returns the index of each side's nth row with an id.
func (h *held) nth(id delta.Hash, n int) []int {
	rows := slices.Repeat([]int{none}, len(h.places[id]))
	for side, places := range h.places[id] {
		if n < len(places) {
			rows[side] = places[n]
		}
	}
	return rows
}

// partsFor returns how many parts the wanted rows must be split into to fit the memory budget. It is zero
// if there are no such rows.
func (m *Merge) partsFor(wanted func(*entry) bool) uint32 {
	var rows int64
	for i := range m.entries {
		if e := &m.entries[i]; wanted(e) {
			rows += int64(e.count[Base] + e.count[Ours] + e.count[Theirs])
		}
	}
	share := m.opts.Memory / heldShare
	return uint32((rows*m.rowBytes + share - 1) / share)
}

// eachPart visits all the held rows. If they do not fit the budget, it reads the sides once for each part that does.
func (m *Merge) eachPart(ctx context.Context, visit func(*held) error) (err error) {
	parts := m.partsFor(func(e *entry) bool { return e.held })
	for part := range parts {
		h := m.only
		if h == nil {
			if h, err = m.hold(ctx, func(id delta.Hash) bool { return m.find(id).held && m.places[id]%parts == part }); err != nil {
				return err
			}
		}
		if parts == 1 {
			m.only = h
		}
		if err := visit(h); err != nil {
			return err
		}
	}
	return nil
}

// hold reads the rows that have some ids.
func (m *Merge) hold(ctx context.Context, wanted func(delta.Hash) bool) (h *held, err error) {
	h = &held{places: map[delta.Hash][][]int{}}
	var batches []arrow.RecordBatch
	next := 0
	for side := range m.sides {
		err := m.readSide(ctx, side, func(batch arrow.RecordBatch, ids []delta.Hash) error {
			keep := make([]bool, len(ids))
			for i, id := range ids {
				if keep[i] = wanted(id); !keep[i] {
					continue
				}
				if h.places[id] == nil {
					h.places[id], h.ids = make([][]int, len(m.sides)), append(h.ids, id)
				}
				if h.places[id][side] = append(h.places[id][side], next); side > Theirs && len(h.places[id][side]) > 1 {
					return unmergeable("the edited rows have %s more than once; keep one row for each conflict", m.keyText(batch, i))
				}
				if next++; side > Theirs && m.matching != byContent {
					if err := m.checkCorrectedPoint(side, batch, i); err != nil {
						return err
					}
				}
			}
			return columns.Keeping(keep, func(kept arrow.RecordBatch) error { batches = append(batches, kept); return nil })(batch)
		})
		if err != nil {
			return nil, err
		}
	}
	if len(batches) == 0 {
		return h, nil
	}
	if h.batch, err = columns.Concatenate(batches); err != nil {
		return nil, err
	}
	for i, c := range m.columns {
		h.cells = append(h.cells, delta.Cells(c.Field, h.batch.Column(i)))
	}
	// Rows are read in any order, and no outcome may depend on it.
	slices.SortFunc(h.ids, func(a, b delta.Hash) int { return slices.Compare(a[:], b[:]) })
	if m.usesContent() {
		rest := delta.Rows(m.pick(h.batch, func(c *column) bool { return !c.isCommon() && !c.Numbering }, false))
		for _, sides := range h.places {
			for _, rows := range sides {
				slices.SortFunc(rows, func(a, b int) int { return cmp.Compare(rest[a][0], rest[b][0]) })
			}
		}
	}
	m.shareSpellings(h)
	return h, nil
}

// mergedRow says, for each column, which held row has the cell.
type mergedRow struct {
	cells  []int
	number int64
}

// assemble makes a batch of some merged rows.
func (m *Merge) assemble(ctx context.Context, h *held, rows []mergedRow) (arrow.RecordBatch, error) {
	data := make([]arrow.ArrayData, len(m.columns))
	for i := range m.columns {
		places := array.NewInt64Builder(memory.DefaultAllocator)
		for _, row := range rows {
			switch {
			case i == m.number:
				places.Append(row.number)
			case row.cells[i] == none:
				places.AppendNull()
			default:
				places.Append(int64(h.speller(i, row.cells[i])))
			}
		}
		values := places.NewArray()
		if i != m.number {
			var err error
			if values, err = compute.TakeArray(ctx, h.batch.Column(i), values); err != nil {
				return nil, err
			}
		}
		data[i] = values.Data()
	}
	return columns.NewBatch(m.schema, data, len(rows)), nil
}
