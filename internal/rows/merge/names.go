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
			var suspects, inPlace []delta.Hash
			for _, id := range h.ids {
				switch at := h.nth(id, 0); {
				case !asks(m.find(id), side), m.mayMove[side] && doubts[side].Covers(int64(id[0])):
				case m.keepsPlace(h, at[Base], at[side]):
					inPlace = append(inPlace, id)
				case !m.isPlainEdit(h, at[Base], at[side]):
					suspects = append(suspects, id)
				}
			}
			if err := m.followNames(ctx, h, side, suspects); err != nil {
				return err
			}
			if err := m.checkStacks(ctx, h, side, inPlace); err != nil {
				return err
			}
		}
	}
	return nil
}

// isPlainEdit reports whether a row has kept its geometry, or differs in a single cell.
func (m *Merge) isPlainEdit(h *held, was, is int) bool {
	return m.keepsPlace(h, was, is) || is != none && len(m.changed(h, was, is)) < 2
}

// keepsPlace reports whether two rows have the same geometry.
func (m *Merge) keepsPlace(h *held, was, is int) bool {
	for i, c := range m.columns {
		if cell := h.cell(i, was); c.isCommonGeometry() && cell != (delta.Hash{}) && cell == h.cell(i, is) {
			return true
		}
	}
	return false
}

func (m *Merge) nameMoved(h *held, column, row int) error {
	name := m.columns[column].Name
	return unmergeable("both sides changed the row whose %s is %q, and one of them has that %s under another %s. %s",
		name, *m.text(h.batch, column, row), name, m.columns[m.number].Name, m.whyUnkeyed())
}

func (m *Merge) followNames(ctx context.Context, h *held, side int, suspects []delta.Hash) error {
	names, err := m.namesOf(ctx, h, suspects)
	if err != nil {
		return err
	}
	wanted := map[delta.Hash]delta.Hash{} // the geometry that each lost name had
	places := m.placesIn(h.batch)
	for id, own := range names {
		kept := m.commonCells(h, h.nth(id, 0)[side])
		if slices.ContainsFunc(own, func(name delta.Hash) bool { return slices.Contains(kept, name) }) {
			delete(names, id)
			continue
		}
		for _, name := range own {
			wanted[name] = places[h.nth(id, 0)[Base]]
		}
	}
	moved, err := m.findMovedNames(ctx, side, wanted)
	if err != nil {
		return err
	}
	for _, id := range suspects {
		at := h.nth(id, 0)
		for i := range m.columns {
			if cell := h.cell(i, at[Base]); moved[cell] && slices.Contains(names[id], cell) {
				return m.nameMoved(h, i, at[Base])
			}
		}
		if names[id] != nil && at[side] != none && !m.isPlainEdit(h, at[side], at[opposite(side)]) { // both may have moved it alike
			m.replaced[id] = true
		}
	}
	return nil
}

// placesIn hashes each row's geometry.
func (m *Merge) placesIn(batch arrow.RecordBatch) []delta.Hash {
	return m.hash(batch, (*column).isCommonGeometry)
}

// findMovedNames returns those of some names that a side has in a row which may be their former one. A row that has kept its
// number and a geometry of its own is not.
func (m *Merge) findMovedNames(ctx context.Context, side int, wanted map[delta.Hash]delta.Hash) (map[delta.Hash]bool, error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	type row struct{ id, place delta.Hash }
	holders := map[row][]delta.Hash{}
	err := m.readSide(ctx, side, func(batch arrow.RecordBatch, ids []delta.Hash) error {
		places := m.placesIn(batch)
		m.eachText(batch, func(n int, text delta.Hash) {
			if _, found := wanted[text]; found {
				holders[row{ids[n], places[n]}] = append(holders[row{ids[n], places[n]}], text)
			}
		})
		return nil
	})
	if err != nil || len(holders) == 0 {
		return nil, err
	}
	err = m.readSide(ctx, Base, func(batch arrow.RecordBatch, ids []delta.Hash) error {
		for n, place := range m.placesIn(batch) {
			if r := (row{ids[n], place}); holders[r] != nil && place != (delta.Hash{}) {
				holders[r] = slices.DeleteFunc(holders[r], func(name delta.Hash) bool { return wanted[name] != place })
			}
		}
		return nil
	})
	moved := map[delta.Hash]bool{}
	for _, names := range holders {
		for _, name := range names {
			moved[name] = true
		}
	}
	return moved, err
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
	err := m.countTexts(ctx, read, counts)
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

func (c *column) isCommonGeometry() bool { return c.isCommon() && c.Geometry }

// countTexts counts the rows of the base that have each of the cells in counts.
func (m *Merge) countTexts(ctx context.Context, read reader, counts map[delta.Hash]int32) error {
	if len(counts) == 0 {
		return nil
	}
	return read(ctx, func(batch arrow.RecordBatch) error {
		batch, err := m.conform(Base, batch)
		if err != nil {
			return err
		}
		m.eachText(batch, func(_ int, text delta.Hash) {
			if count, wanted := counts[text]; wanted {
				counts[text] = count + 1
			}
		})
		return nil
	})
}

// eachText visits the cells of a batch that could be names.
func (m *Merge) eachText(batch arrow.RecordBatch, visit func(row int, text delta.Hash)) {
	for i, c := range m.columns {
		if !c.isCommonText() {
			continue
		}
		for row, text := range delta.Cells(c.Field, batch.Column(i)) {
			visit(row, text)
		}
	}
}
