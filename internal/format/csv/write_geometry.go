package csv

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/iceberg/columns"
)

// A CSV file does not declare its geometry, so these checks make sure that a reader of a restored file finds the same one.

var errPointHidden = &sink.OutgrownError{
	Notice: "an add would no longer make the points from the same coordinate columns, so the file now has them as WKT; edit that column to move a point",
	Widen: func(d *source.Dialect) {
		for i := range d.Columns {
			d.Columns[i].Role = ""
		}
	},
}

// findsCoordinates reports whether the header leads to the coordinate columns as surely as the file's earlier one did.
func (w *writer) findsCoordinates() bool {
	rank := func(header []source.Column, name func(source.Column) string) int {
		names := make([]string, len(header))
		for i, c := range header {
			names[i] = cmp.Or(c.Title, name(c))
		}
		return slices.IndexFunc(coordinatePairs(names), func(p coordinatePair) bool {
			return header[p.x].Role == source.RoleX && header[p.y].Role == source.RoleY
		})
	}
	header := make([]source.Column, len(w.cells))
	for i, c := range w.cells {
		header[i] = c.Column
	}
	now := rank(header, func(c source.Column) string { return c.Name })
	return now == 0 || now > 0 && now <= rank(w.dialect.Columns, func(c source.Column) string { return cmp.Or(c.Was, c.Name) })
}

func (c *csvColumn) noteShape(cell []byte) {
	reading := shapeReading(cell)
	if reading != 0 {
		c.saw |= sawShape
	}
	if reading != source.AsWKT && len(cell) > 0 {
		c.ruledOut |= source.AsWKT
	}
}

// checkShapes fails if a reader would take another column for the geometry.
func (w *writer) checkShapes() error {
	for i := range w.seen {
		w.seen[i].name = cmp.Or(w.cells[i].Title, w.cells[i].Name)
	}
	switch at := findShapes(w.seen); {
	case at < 0 || w.cells[at].field == w.primary:
		return nil
	case w.point >= 0:
		return errPointHidden
	default:
		return sink.Refuse("column %s would be read as the file's geometry; 'firn export' writes the rows in another format, and 'firn add --replace' takes that file", w.cells[at].Name)
	}
}

// pointCheck makes sure that leaving out a geometry loses nothing.
type pointCheck struct {
	shapes csvShapes
	cells  [2][]byte
}

func (p *pointCheck) check(point, x, y arrow.Array, row int) error {
	p.cells[0], p.cells[1] = columns.AppendText(p.cells[0][:0], x, row), columns.AppendText(p.cells[1][:0], y, row)
	made, err := p.shapes.point(p.cells[:], coordinatePair{x: 0, y: 1}, unnamedPair[:])
	if err == nil && !bytes.Equal(made, point.(*array.Binary).Value(row)) {
		return sink.Refuse("the row with the coordinates (%s, %s) has another point as its geometry, so the file cannot hold it; "+
			"'firn export' writes both to another format, where you can correct one, and 'firn add --replace' takes that file", p.cells[0], p.cells[1])
	}
	return err
}

var unnamedPair = [2]csvColumn{{name: "x"}, {name: "y"}}
