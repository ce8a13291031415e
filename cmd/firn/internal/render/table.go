package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mattn/go-runewidth"
)

// Table lines up cells in columns. The zero value is a table with no header.
type Table struct {
	Header   []string
	Right    []int  // columns to align right
	Indent   string // put before each line
	MaxWidth int    // cells are cut to this many terminal columns; 0 leaves them whole
	rows     [][]Styled
}

// Row adds a row. A cell is a [Styled], or anything that fmt.Sprint can write.
func (t *Table) Row(cells ...any) {
	row := make([]Styled, len(cells))
	for i, cell := range cells {
		styled, ok := cell.(Styled)
		if !ok {
			styled.text = fmt.Sprint(cell)
		}
		styled.text = Safe(styled.text)
		if t.MaxWidth > 0 {
			styled.text = runewidth.Truncate(styled.text, t.MaxWidth, "…")
		}
		row[i] = styled
	}
	t.rows = append(t.rows, row)
}

// Table prints t.
func (p *Printer) Table(t *Table) {
	rows := t.rows
	if len(t.Header) > 0 {
		header := make([]Styled, len(t.Header))
		for i, name := range t.Header {
			header[i] = Dim.On(Safe(name))
		}
		rows = append([][]Styled{header}, rows...)
	}
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], runewidth.StringWidth(cell.text))
		}
	}
	var out strings.Builder
	for _, row := range rows {
		var cells []string
		for i, cell := range row {
			pad := strings.Repeat(" ", widths[i]-runewidth.StringWidth(cell.text))
			switch {
			case widths[i] == 0:
			case slices.Contains(t.Right, i):
				cells = append(cells, pad+p.paint(cell))
			default:
				cells = append(cells, p.paint(cell)+pad)
			}
		}
		out.WriteString(strings.TrimRight(t.Indent+strings.Join(cells, "  "), " ") + "\n")
	}
	p.write(out.String())
}
