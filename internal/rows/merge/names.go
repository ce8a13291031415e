package merge

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/rows/delta"
)

// An add cannot afford to notice every row that takes another number. So before a merge combines two changes by number, it checks
// the row's names, which are the texts that no other row of the base has in the same column. A name is only a hint, so the check
// can stop the merge, but never changes how rows are matched.

// checkNames looks at the rows that both sides changed, except where a side is already known to have moved them. It refuses a row
// whose name has gone to another number, and notes one that has merely lost its names as [Merge.replaced].
func (m *Merge) checkNames(ctx context.Context, doubts [3]delta.Doubt) error {
	asks := func(e *entry, side int) bool {
		return e.count[Base] > 0 && e.changed(side) && e.touched(opposite(side)) && (e.count[side] == 0 || e.content[Ours] != e.content[Theirs])
	}
	either := func(e *entry) bool { return asks(e, Ours) || asks(e, Theirs) }
	m.replaced = map[delta.Hash]bool{}
	parts := m.partsFor(either)
	for part := range parts {
		h, err := m.hold(ctx, func(id delta.Hash) bool { return either(m.find(id)) && m.places[id]%parts == part })
		if err != nil {
			return err
		}
		for _, side := range []int{Ours, Theirs} {
			suspects := slices.DeleteFunc(slices.Clone(h.ids), func(id delta.Hash) bool {
				at := h.nth(id, 0)
				return !asks(m.find(id), side) || m.mayMove[side] && doubts[side].Covers(int64(id[0])) || m.isPlainEdit(h, at[Base], at[side])
			})
			if err := m.followNames(ctx, h, side, suspects); err != nil {
				return err
			}
		}
	}
	return nil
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

func (m *Merge) followNames(ctx context.Context, h *held, side int, suspects []delta.Hash) error {
	names, err := m.namesOf(ctx, h, suspects)
	if err != nil {
		return err
	}
	onSide := map[delta.Hash]int32{}
	for id, own := range names {
		kept := m.commonCells(h, h.nth(id, 0)[side])
		if slices.ContainsFunc(own, func(name delta.Hash) bool { return slices.Contains(kept, name) }) {
			delete(names, id)
			continue
		}
		for _, name := range own {
			onSide[name] = 0
		}
	}
	if err := m.countTexts(ctx, side, m.sides[side].Read, onSide); err != nil {
		return err
	}
	for _, id := range suspects {
		at := h.nth(id, 0)
		for i, c := range m.columns {
			if cell := h.cell(i, at[Base]); onSide[cell] > 0 && slices.Contains(names[id], cell) {
				return unmergeable("both sides changed the row whose %s is %q, and one of them has that %s under another %s. %s",
					c.Name, *m.text(h.batch, i, at[Base]), c.Name, m.columns[m.number].Name, m.whyUnkeyed())
			}
		}
		if names[id] != nil && at[side] != none && !m.isPlainEdit(h, at[side], at[opposite(side)]) { // both may have moved it alike
			m.replaced[id] = true
		}
	}
	return nil
}

// namesOf returns the names of some held rows of the base. Copies of a whole row share theirs.
func (m *Merge) namesOf(ctx context.Context, h *held, ids []delta.Hash) (map[delta.Hash][]delta.Hash, error) {
	counts, read := map[delta.Hash]int32{}, m.sides[Base].Read
	for _, id := range ids {
		for i, c := range m.columns {
			if cell := h.cell(i, h.nth(id, 0)[Base]); c.isCommonText() && cell != (delta.Hash{}) {
				counts[cell] = 0
			}
		}
	}
	if m.opts.wholeBase != nil {
		read = m.opts.wholeBase
	}
	err := m.countTexts(ctx, Base, read, counts)
	names := map[delta.Hash][]delta.Hash{}
	for _, id := range ids {
		for _, cell := range m.commonCells(h, h.nth(id, 0)[Base]) {
			if counts[cell] == m.find(id).count[Base] {
				names[id] = append(names[id], cell)
			}
		}
	}
	return names, err
}

func (c *column) isCommonText() bool { return c.isCommon() && c.Type.ID() == arrow.STRING }

// countTexts counts the rows of a side that have each of the cells in counts.
func (m *Merge) countTexts(ctx context.Context, side int, read reader, counts map[delta.Hash]int32) error {
	if len(counts) == 0 {
		return nil
	}
	return read(ctx, func(batch arrow.RecordBatch) error {
		batch, err := m.conform(side, batch)
		if err != nil {
			return err
		}
		for i, c := range m.columns {
			if !c.isCommonText() {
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
