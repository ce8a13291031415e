package merge

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/rows/delta"
)

// combine merges the held rows. With report it notes the conflicts, and returns no rows.
func (m *Merge) combine(ctx context.Context, h *held, report bool) (merged []mergedRow, err error) {
	for _, id := range h.ids {
		copies, most := m.copies(id)
		for n := range most {
			rows := h.nth(id, n)
			if report {
				m.countDroppedEdits(h, rows)
			}
			var cells []int
			var conflict *Conflict
			if !m.isByContent(id) {
				cells, conflict = m.mergeRow(h, id, rows)
			} else if n < copies {
				cells, conflict = m.mergeCells(h, id, rows)
			}
			if !report && cells != nil {
				merged = append(merged, mergedRow{cells, m.numberOf(h, id, n, rows)})
			} else if report {
				m.Differs = m.Differs || m.differsFrom(h, cells, rows[Theirs])
				if err := m.note(ctx, h, conflict); err != nil {
					return nil, err
				}
			}
		}
	}
	return merged, nil
}

// copies returns how many rows with this content the merge has, and the most that either side has. A
// change that both sides made counts once.
func (m *Merge) copies(id delta.Hash) (copies, most int) {
	count := m.find(id).count
	ours, theirs := count[Ours]-count[Base], count[Theirs]-count[Base]
	change := ours + theirs
	if ours > 0 && theirs > 0 {
		change = max(ours, theirs)
	} else if ours < 0 && theirs < 0 {
		change = min(ours, theirs)
	}
	return int(count[Base]+change) + m.surplus[id], int(max(count[Ours], count[Theirs]))
}

func (m *Merge) differsFrom(h *held, cells []int, row int) bool {
	if cells == nil || row == none {
		return cells != nil || row != none
	}
	for i, c := range m.columns {
		if !c.dropped && !c.Numbering && h.cell(i, cells[i]) != h.cell(i, row) {
			return true
		}
	}
	return false
}

// changed lists the columns, of those that all sides have, in which two rows differ.
func (m *Merge) changed(h *held, a, b int) (places []int) {
	for i, c := range m.columns {
		if c.isCommon() && h.cell(i, a) != h.cell(i, b) {
			places = append(places, i)
		}
	}
	return places
}

// countDroppedEdits counts the values that a dropped column would take with it. Those of a new row count only if the
// column may live on under another name, where that row would be the only one to lose its value.
func (m *Merge) countDroppedEdits(h *held, rows []int) {
	for i, c := range m.columns {
		kept := rows[c.keeper()]
		counts := rows[Base] != none || c.mayBeRenamed && rows[opposite(c.keeper())] == none
		if c.dropped && counts && kept != none && h.cell(i, kept) != h.cell(i, rows[Base]) {
			c.edits++
		}
	}
}

// mergeRow merges a row that has an identity. It returns no cells for one that is deleted.
func (m *Merge) mergeRow(h *held, id delta.Hash, rows []int) ([]int, *Conflict) {
	if rows[Base] == none || rows[Ours] != none && rows[Theirs] != none {
		return m.mergeCells(h, id, rows)
	}
	// Filling a new column is no reason to keep a row that the other side deleted.
	edited := m.changed(h, rows[Base], max(rows[Ours], rows[Theirs]))
	if len(edited) == 0 {
		return nil, nil
	} else if m.opts.keepsBase {
		cells, _ := m.mergeCells(h, id, rows)
		return m.prefer(cells, rows, Base, edited), nil
	}
	conflict := m.rowConflict(EditAgainstDelete, h, id, rows, edited)
	choice, chosen := m.choice(conflict, rows)
	if !chosen {
		return nil, conflict
	}
	if rows[choice] == none {
		return nil, nil
	}
	cells, _ := m.mergeCells(h, id, rows)
	return m.prefer(cells, rows, choice, nil), nil
}

// mergeCells takes each cell from the side that changed it.
func (m *Merge) mergeCells(h *held, id delta.Hash, rows []int) ([]int, *Conflict) {
	cells := make([]int, len(m.columns))
	var disputed []int
	for i, c := range m.columns {
		base, ours, theirs := m.wholeCell(h, i, rows[Base]), m.wholeCell(h, i, rows[Ours]), m.wholeCell(h, i, rows[Theirs])
		switch {
		case c.dropped || c.Numbering:
			cells[i] = none
		case rows[Ours] == none:
			cells[i] = rows[Theirs]
		case rows[Theirs] == none, ours == theirs:
			cells[i] = rows[Ours]
		case rows[Base] == none && c.in(Ours) && c.in(Theirs), ours != base && theirs != base, m.replaced[id]:
			cells[i], disputed = rows[Ours], append(disputed, i)
		case ours == base:
			cells[i] = rows[Theirs]
		default:
			cells[i] = rows[Ours]
		}
	}
	kind := ChangedTwice
	if rows[Base] == none {
		kind = InsertedTwice
	} else if m.opts.WholeRows && rows[Ours] != none && rows[Theirs] != none && m.changed(h, rows[Base], rows[Ours]) != nil && m.changed(h, rows[Base], rows[Theirs]) != nil {
		disputed = slices.Compact(slices.Sorted(slices.Values(append(disputed, m.changed(h, rows[Ours], rows[Theirs])...))))
	}
	switch {
	case len(disputed) == 0:
		return cells, nil
	case m.opts.keepsBase && kind == InsertedTwice:
		return nil, nil
	case m.opts.keepsBase:
		return m.prefer(cells, rows, Base, disputed), nil
	}
	conflict := m.rowConflict(kind, h, id, rows, disputed)
	if choice, chosen := m.choice(conflict, rows); chosen {
		return m.prefer(cells, rows, choice, disputed), nil
	} else if m.replaced[id] {
		conflict.Reason = m.whyUnkeyed()
	}
	return cells, conflict
}

// choice returns the side that was chosen for a conflict. A file of corrected rows counts only if it has the row.
func (m *Merge) choice(conflict *Conflict, rows []int) (side int, chosen bool) {
	if side = m.opts.Choices[conflict.ID]; side == Ours || side == Theirs {
		return m.opts.shown(side), true
	}
	side = m.opts.Choices[conflict.RowID]
	return side, side > Theirs && side < len(rows) && rows[side] != none
}

// prefer takes the disputed cells from a side. From a row that the user edited, it takes every cell.
func (m *Merge) prefer(cells, rows []int, side int, disputed []int) []int {
	for i, c := range m.columns {
		if slices.Contains(disputed, i) || side > Theirs && c.in(side) {
			cells[i] = rows[side]
		}
	}
	return cells
}

// numberOf returns the automatic id of a merged row, which is the nth with its id.
func (m *Merge) numberOf(h *held, id delta.Hash, n int, rows []int) int64 {
	switch number := int64(id[0]); {
	case m.number < 0:
		return 0
	case m.matching == byNumber && id[1] == 1:
		return cmp.Or(m.Numbers.Moved[number], number)
	case m.matching == byNumber && id[1] == 0:
		return number
	case h.cell(m.number, rows[Theirs]) != delta.Hash{}:
		return h.batch.Column(m.number).(*array.Int64).Value(rows[Theirs])
	case m.matching == byNumber:
		return m.given[id][n-int(m.find(id).count[Theirs])]
	}
	m.highest++
	return m.highest
}
