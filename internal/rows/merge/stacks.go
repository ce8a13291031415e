package merge

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/rows/delta"
)

// Rows that share a geometry, such as the flats of a house, can swap numbers while each number keeps its geometry. Their names
// need only be unique among themselves, because every house may have a flat B.

// placedText is a text in a row with some geometry.
type placedText struct{ place, text delta.Hash }

// checkStacks looks at rows that have kept their geometry on a side. It refuses one that has lost all its names, if another
// row with that geometry has gained one of them.
func (m *Merge) checkStacks(ctx context.Context, h *held, side int, ids []delta.Hash) error {
	ids = slices.DeleteFunc(ids, func(id delta.Hash) bool {
		at := h.nth(id, 0)
		return !slices.ContainsFunc(m.changed(h, at[Base], at[side]), func(i int) bool { return m.columns[i].isCommonText() && h.cell(i, at[Base]) != delta.Hash{} })
	})
	if len(ids) == 0 {
		return nil
	}
	places, texts := m.placesIn(h.batch), map[placedText]bool{}
	for _, id := range ids {
		was := h.nth(id, 0)[Base]
		for _, cell := range m.commonCells(h, was) {
			texts[placedText{places[was], cell}] = true
		}
	}
	var counts [3]map[placedText]int
	for _, of := range []int{Base, side} {
		var err error
		if counts[of], err = m.countPlacedTexts(ctx, of, texts); err != nil {
			return err
		}
	}
	for _, id := range ids {
		at, moved, keepsName := h.nth(id, 0), -1, false
		for i := range m.columns {
			switch name := (placedText{places[at[Base]], h.cell(i, at[Base])}); {
			case counts[Base][name] != 1:
			case h.cell(i, at[side]) == name.text:
				keepsName = true
			case counts[side][name] > 0 && moved < 0:
				moved = i
			}
		}
		if moved >= 0 && !keepsName {
			return m.nameMoved(h, moved, at[Base])
		}
	}
	return nil
}

// countPlacedTexts counts the rows of a side that have each of some texts. A row that nobody changed has swapped with no
// other, so the changed ones are enough.
func (m *Merge) countPlacedTexts(ctx context.Context, side int, wanted map[placedText]bool) (map[placedText]int, error) {
	counts, read := map[placedText]int{}, m.opts.allChanged[side]
	if read == nil {
		read = m.sides[side].Read
	}
	return counts, read(ctx, func(batch arrow.RecordBatch) error {
		batch, err := m.conform(side, batch)
		if err != nil {
			return err
		}
		places := m.placesIn(batch)
		m.eachText(batch, func(row int, text delta.Hash) {
			if placed := (placedText{places[row], text}); wanted[placed] {
				counts[placed]++
			}
		})
		return nil
	})
}
