package merge

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/rows/delta"
)

// One stray word turns a column of numbers, dates or booleans into text. That side then has 1.10 where the others have the
// number 1.1, although nobody edited the cell. So rows are matched by the values that their texts stand for, and a value
// takes the spelling of a side that has it as text.

// parsing says how a side's file was read into a column that is not text. It is zero for text.
type parsing struct {
	as           arrow.DataType
	null         string
	decimalComma bool
}

func parsingOf(t arrow.DataType, dialect *source.Dialect, name string) parsing {
	if t.ID() == arrow.STRING {
		return parsing{}
	}
	return parsing{t, dialect.Column(name).Null, dialect != nil && dialect.DecimalComma}
}

// normal returns one text for all the spellings of a value. A text that a reader would not take for a value, such as 007,
// stays as it is.
func (p parsing) normal(text string) string {
	var n source.Numeral
	switch id := p.as.ID(); {
	case columns.IsNumber(p.as):
		if n.ScanCell([]byte(text)) && n.Fits(source.AsFloat) != 0 && (p.decimalComma || !strings.Contains(text, ",")) {
			return strconv.FormatFloat(n.Float(), 'f', -1, 64)
		}
	case id == arrow.DATE32, id == arrow.TIMESTAMP:
		if moment, ok := source.ParseMoment([]byte(text), source.AsDayFirst); ok && !moment.Swappable {
			return "\x00" + strconv.FormatInt(moment.Micros, 10) + strconv.FormatBool(moment.Zoned)
		}
	case id == arrow.BOOL && (strings.EqualFold(text, "true") || strings.EqualFold(text, "false")):
		return strings.ToLower(text)
	}
	return text
}

// noteParsing finds the sides that have a text column in another type.
func (m *Merge) noteParsing(c *column) {
	for side, at := range c.at[:Theirs+1] {
		if at < 0 || c.Type.ID() != arrow.STRING {
			continue
		}
		if own := m.sides[side].Columns[at]; !own.Untyped && own.parsing.as != nil {
			c.isParsed[side], c.parsing = true, parsing{own.parsing.as, cmp.Or(own.parsing.null, c.parsing.null), own.parsing.decimalComma || c.parsing.decimalComma}
		}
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
		if texts.IsNull(i) || c.parsing.null != "" && texts.Value(i) == c.parsing.null {
			normal.AppendNull()
		} else {
			normal.Append(c.parsing.normal(texts.Value(i)))
		}
	}
	return normal.NewArray()
}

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
					h.respell(i, rows[side], alike)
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
