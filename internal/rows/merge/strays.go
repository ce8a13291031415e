package merge

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/rows/delta"
)

// An add cannot afford to notice every row that takes another number. So before a merge combines two changes by number, it checks
// the row itself. It goes by the row's unique values, which are those that no other row of the base has in the same column.

// findStrays returns, for each side, the base's rows that the records trust but that may not have kept their numbers.
func (m *Merge) findStrays(ctx context.Context, known [3]delta.Doubt) (strays [3][]int64, err error) {
	strays, err = m.straysAmong(ctx, func(e *entry, side int) bool {
		return e.touched(opposite(side)) && (e.count[side] == 0 || e.content[Ours] != e.content[Theirs])
	}, known)
	if err != nil || len(strays[Ours])+len(strays[Theirs]) == 0 {
		return strays, err
	}
	// A stray's edit may have the number of another row, so a conflict can show it only if that row is in doubt too.
	hasStrays := [3]bool{Ours: strays[Ours] != nil, Theirs: strays[Theirs] != nil}
	return m.straysAmong(ctx, func(_ *entry, side int) bool { return hasStrays[side] }, known)
}

// straysAmong checks some of the rows that each side changed. A row is a stray if its number is gone and a unique value of it
// is not, or if its number has a row with another geometry, several other values, and none of its unique ones.
func (m *Merge) straysAmong(ctx context.Context, wanted func(e *entry, side int) bool, known [3]delta.Doubt) (strays [3][]int64, err error) {
	asks := func(e *entry, side int) bool {
		return known[side] != delta.AllNumbers && e.count[Base] > 0 && e.changed(side) && wanted(e, side)
	}
	either := func(e *entry) bool { return asks(e, Ours) || asks(e, Theirs) }
	parts := m.partsFor(either)
	for part := range parts {
		h, err := m.hold(ctx, func(id delta.Hash) bool { return either(m.find(id)) && m.places[id]%parts == part })
		if err != nil {
			return strays, err
		}
		var suspects [3][]delta.Hash
		var rows []int
		for _, side := range []int{Ours, Theirs} {
			for _, id := range h.ids {
				if at := h.nth(id, 0); asks(m.find(id), side) && !known[side].Covers(int64(id[0])) && !m.isPlainEdit(h, at[Base], at[side]) {
					suspects[side], rows = append(suspects[side], id), append(rows, at[Base])
				}
			}
		}
		inBase, err := m.countValues(ctx, Base, h, rows)
		if err != nil {
			return strays, err
		}
		for _, side := range []int{Ours, Theirs} {
			found, err := m.confirmStrays(ctx, h, side, suspects[side], inBase)
			if err != nil {
				return strays, err
			}
			strays[side] = append(strays[side], found...)
		}
	}
	return strays, nil
}

// isPlainEdit reports whether a row has kept its geometry, or differs in a single cell.
func (m *Merge) isPlainEdit(h *held, was, is int) bool {
	for i, c := range m.columns {
		if cell := h.cell(i, was); c.Geometry && c.isCommon() && cell != (delta.Hash{}) && cell == h.cell(i, is) {
			return true
		}
	}
	return is != none && len(m.changed(h, was, is)) < 2
}

func (m *Merge) confirmStrays(ctx context.Context, h *held, side int, suspects []delta.Hash, inBase map[delta.Hash]int32) (strays []int64, err error) {
	var gone []int
	for _, id := range suspects {
		if at := h.nth(id, 0); at[side] == none {
			gone = append(gone, at[Base])
		}
	}
	onSide, err := m.countValues(ctx, side, h, gone)
	for _, id := range suspects {
		at := h.nth(id, 0)
		kept := m.commonCells(h, at[side])
		survives := slices.ContainsFunc(m.commonCells(h, at[Base]), func(cell delta.Hash) bool {
			return inBase[cell] == 1 && (onSide[cell] > 0 || slices.Contains(kept, cell))
		})
		if survives == (at[side] == none) {
			strays = append(strays, int64(id[0]))
		}
	}
	return strays, err
}

// countValues counts a side's rows that have each value of some held rows. For the base, it includes the rows that were left out.
func (m *Merge) countValues(ctx context.Context, side int, h *held, rows []int) (map[delta.Hash]int32, error) {
	counts, read := map[delta.Hash]int32{}, m.sides[side].Read
	for _, row := range rows {
		for _, cell := range m.commonCells(h, row) {
			counts[cell] = 0
		}
	}
	if len(counts) == 0 {
		return counts, nil
	} else if side == Base && m.opts.wholeBase != nil {
		read = m.opts.wholeBase
	}
	return counts, read(ctx, func(batch arrow.RecordBatch) error {
		batch, err := m.conform(side, batch)
		if err != nil {
			return err
		}
		for i, c := range m.columns {
			if !c.isCommon() {
				continue
			}
			for _, cell := range delta.Cells(c.Field, batch.Column(i)) {
				if count, wanted := counts[cell]; wanted {
					counts[cell] = count + 1
				}
			}
		}
		return nil
	})
}
