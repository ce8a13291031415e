package merge

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/firn/firn/internal/format/csv"
	"github.com/firn/firn/internal/rows/delta"
)

// One stray word turns a column of numbers, dates or booleans into text. That side then has 1.10 where the others have the
// number 1.1, although nobody edited the cell. So rows are matched by the values that their texts stand for, and a value
// takes the spelling of a side that has it as text.

// noteParsing finds the sides that have a text column in another type.
func (m *Merge) noteParsing(c *column) {
	for side, at := range c.at[:Theirs+1] {
		if at < 0 || c.Type.ID() != arrow.STRING {
			continue
		}
		own := m.sides[side].Columns[at]
		if !own.Untyped && own.parsing.As != nil {
			c.isParsed[side], c.parsing = true, c.parsing.Or(own.parsing)
			for _, dialect := range m.opts.Dialects {
				c.parsing = c.parsing.Or(csv.ParsingOf(own.Type, dialect, own.Name))
			}
		}
		c.readAsText = c.readAsText || own.readAsText
	}
}

// isRespelled reports whether the column is text, but not on every side.
func (c *column) isRespelled() bool { return c.isParsed != [3]bool{} }

// hasOurSpelling reports whether such a column is text on our side.
func (c *column) hasOurSpelling() bool { return c.isRespelled() && c.in(Ours) && !c.isParsed[Ours] }

// normalized returns a column's values in the form by which rows are matched.
func (c *column) normalized(values arrow.Array) arrow.Array {
	if !c.isRespelled() {
		return values
	}
	texts, normal := values.(*array.String), array.NewStringBuilder(memory.DefaultAllocator)
	for i := range texts.Len() {
		if text, isValid := c.parsing.Normal(texts.Value(i)); isValid && texts.IsValid(i) {
			normal.Append(text)
		} else {
			normal.AppendNull()
		}
	}
	return normal.NewArray()
}

// identifies reports whether a column goes into the ids that are hashes.
func (m *Merge) identifies(c *column) bool {
	return m.matching == byKey && c.isKey || m.matching != byKey && c.isCommon()
}

// identify returns the hashes of some rows' keys, or without a key those of their contents.
func (m *Merge) identify(batch arrow.RecordBatch) []delta.Hash {
	ids := m.hash(batch, m.identifies)
	if len(m.twins) > 0 {
		for i, spelled := range delta.Rows(m.pick(batch, m.identifies, false)) {
			if m.twins[ids[i]] {
				ids[i] = spelled
			}
		}
	}
	return ids
}

// findTwins finds the ids that one side has in several spellings, as with the releases 1.1 and 1.10. Those rows are different
// ones, so they are matched by their texts.
func (m *Merge) findTwins(ctx context.Context) error {
	m.twins = map[delta.Hash]bool{}
	if !slices.ContainsFunc(m.columns, func(c *column) bool { return c.isRespelled() && m.identifies(c) }) {
		return nil
	}
	each := func(side int, visit func(id, spelled delta.Hash)) error {
		return m.sides[side].Read(ctx, func(batch arrow.RecordBatch) error {
			batch, err := m.conform(side, batch)
			if err != nil || batch.NumRows() == 0 {
				return err
			}
			spelled := delta.Rows(m.pick(batch, m.identifies, false))
			for i, id := range m.hash(batch, m.identifies) {
				visit(id, spelled[i])
			}
			return nil
		})
	}
	for side := range Theirs + 1 {
		seen := map[delta.Hash]uint64{}
		if err := each(side, func(id, spelled delta.Hash) {
			if was, found := seen[id]; found && was != spelled[0] {
				m.twins[id] = true
			}
			seen[id] = spelled[0]
		}); err != nil {
			return err
		}
	}
	if len(m.twins) == 0 || m.matching == byNumber {
		return nil
	}
	spellings := map[delta.Hash][3][]delta.Hash{}
	for side := range Theirs + 1 {
		if err := each(side, func(id, spelled delta.Hash) {
			if all := spellings[id]; m.twins[id] {
				all[side] = append(all[side], spelled)
				spellings[id] = all
			}
		}); err != nil {
			return err
		}
	}
	for _, all := range spellings {
		if c := m.unpairedTwin(all); c != nil {
			return unmergeable("column %s has become text, and some rows differ only in how they spell a value there, so Firn cannot tell which of them "+
				"the other side added or deleted. Take that change back, merge, and then make it again", c.Name)
		}
	}
	return nil
}

// unpairedTwin takes each side's spellings of one id. If both sides changed the number of those rows, and a value is spelled
// like none of a side's several texts, it returns the value's column.
func (m *Merge) unpairedTwin(all [3][]delta.Hash) *column {
	if len(all[Ours]) == len(all[Base]) || len(all[Theirs]) == len(all[Base]) {
		return nil
	}
	for _, c := range m.columns {
		for side, plain := range all {
			if c.isParsed[side] && m.identifies(c) && len(plain) > 0 &&
				slices.ContainsFunc(all[:], func(texts []delta.Hash) bool { return len(texts) > 1 && !slices.Contains(texts, plain[0]) }) {
				return c
			}
		}
	}
	return nil
}

// unknownSpelling is the base's cell where the two sides spell its value differently. Either may be the edit, so they conflict.
var unknownSpelling = delta.Hash{1, 1}

// shareSpellings gives each held cell that was not text the spelling of the same value in another side's row.
func (m *Merge) shareSpellings(h *held) {
	h.spelledBy = map[[2]int]int{}
	for i, c := range m.columns {
		if !c.isRespelled() {
			continue
		}
		values := delta.Cells(c.Field, c.normalized(h.batch.Column(i)))
		for side, isParsed := range c.isParsed { // the base comes first, so that an unchanged value stays equal to it
			for _, id := range h.ids {
				for n := 0; isParsed && n < len(h.places[id][side]); n++ {
					rows := h.nth(id, n)
					var alike []int
					for other, row := range rows[:Theirs+1] {
						if other != side && row != none && c.in(other) && (other == Base || !c.isParsed[other]) && values[row] == values[rows[side]] {
							alike = append(alike, row)
						}
					}
					if side == Base && !c.readAsText && len(alike) == 2 && h.cell(i, alike[0]) != h.cell(i, alike[1]) {
						h.cells[i][rows[Base]] = unknownSpelling
					} else {
						h.respell(i, rows[side], alike)
					}
				}
			}
		}
	}
}

// respell makes a cell the same as that of the first of some rows, unless one of them is spelled like it already.
func (h *held) respell(column, row int, alike []int) {
	if len(alike) > 0 && !slices.ContainsFunc(alike, func(other int) bool { return h.cell(column, other) == h.cell(column, row) }) {
		h.cells[column][row], h.spelledBy[[2]int{column, row}] = h.cell(column, alike[0]), h.speller(column, alike[0])
	}
}

// speller returns the held row that has the text for a cell.
func (h *held) speller(column, row int) int {
	if other, found := h.spelledBy[[2]int{column, row}]; found {
		return other
	}
	return row
}
