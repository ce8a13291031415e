package csv

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
)

// formula matches text that a spreadsheet would run, and not a phone number, a sign or a handle.
var formula = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)^\s*(=.|[-+@].*(\pL[\pL\d._]*\s*\(|[|!].))`)
})

type writer struct {
	sink.Text
	dialect *source.Dialect
	// exact means that Firn must read the same rows back.
	exact, verbatim bool
	lineEnd         string
	quoted          [256]bool // the bytes that put a cell in quotes

	cells []cellFormat
	srid  int
	// point, x and y are the fields of a geometry that is not written, because its coordinates are.
	point, x, y int
	defused     atomic.Int64
	// seen holds what a reader would learn of each cell's shapes, to check that it finds the primary geometry.
	seen    []csvColumn
	primary int
}

type cellFormat struct {
	source.Column
	field      int
	isGeometry bool
}

// NewWriter starts a CSV file, with geometry as WKT unless the shape's dialect says otherwise.
// Verbatim leaves text that a spreadsheet would run as it is.
func NewWriter(ctx context.Context, out io.Writer, shape sink.Shape, verbatim bool) (sink.Writer, error) {
	w := &writer{dialect: cmp.Or(shape.Dialect, &source.Dialect{}), exact: shape.Dialect != nil, lineEnd: "\n", point: -1}
	w.verbatim = verbatim || w.exact
	separator := cmp.Or(w.dialect.Separator, ",")
	special := "\"\r\n" + separator
	if !w.exact || len(shape.Fields) == 1 { // a reader that guesses the separator has nothing else to go by
		special += ",;\t|"
	}
	for _, c := range []byte(special) {
		w.quoted[c] = true
	}
	if w.dialect.CRLF {
		w.lineEnd = "\r\n"
	}
	w.dialect = new(*w.dialect)
	w.dialect.Separator = separator
	if w.chooseCells(shape); w.point >= 0 && !w.findsCoordinates() {
		return nil, errPointHidden
	}
	var head []byte
	if w.dialect.SeparatorLine {
		head = fmt.Append(head, "sep=", separator, w.lineEnd)
	}
	for _, c := range w.cells {
		head = append(w.escape(append(head, cmp.Or(c.Title, c.Name)...), len(head), true), separator...)
	}
	return w, w.Start(ctx, out, shape, append(head[:len(head)-1], w.lineEnd...), w.encoder)
}

func (w *writer) chooseCells(shape sink.Shape) {
	primary, at := shape.Primary()
	if w.x, w.y = shape.Index(w.dialect.ColumnWith(source.RoleX).Name), shape.Index(w.dialect.ColumnWith(source.RoleY).Name); w.x >= 0 && w.y >= 0 {
		w.point = at
	}
	for i, field := range shape.Fields {
		c := cellFormat{w.dialect.Column(field.Name), i, shape.Geo.Column(field.Name) != nil}
		if field.Type.ID() == arrow.STRING {
			c.Null = "" // which was for the numbers that the column had, and would now be read as text
		}
		if c.Name = field.Name; i != w.point {
			w.cells = append(w.cells, c)
		}
	}
	if w.primary = at; w.exact && at >= 0 {
		w.seen = make([]csvColumn, len(w.cells))
	}
	if w.exact && primary != nil && (w.dialect.CRS != "" || w.dialect.Columns == nil && !primary.CRS.Equal(geo.CRS{})) {
		w.srid, _ = strconv.Atoi(cmp.Or(w.dialect.CRS, strings.TrimPrefix(primary.CRS.Code(), "EPSG:"))) // 0 is none
	}
}

func (w *writer) encoder(batch arrow.RecordBatch) sink.Encoder {
	var points pointCheck
	seen := make([]csvColumn, len(w.seen))
	return sink.Encoder{Append: func(dst []byte, row int) (_ []byte, err error) {
		if w.point >= 0 {
			if err := points.check(batch.Column(w.point), batch.Column(w.x), batch.Column(w.y), row); err != nil {
				return nil, err
			}
		}
		line := len(dst)
		for i := range w.cells {
			c, start := &w.cells[i], len(dst)
			if dst, err = w.appendCell(dst, c, batch.Column(c.field), row); err != nil {
				return nil, fmt.Errorf("column %s: %w", c.Name, err)
			}
			if w.seen != nil {
				seen[i].noteShape(bytes.Trim(dst[start:], `"`))
			}
			dst = append(dst, w.dialect.Separator...)
		}
		if w.exact && len(dst)-line == len(w.cells) {
			return nil, sink.Refuse("a row has no value at all, so it would be read as a blank line; use 'firn export'")
		}
		return append(dst[:len(dst)-1], w.lineEnd...), nil
	}, Done: func() {
		for i, c := range seen {
			w.seen[i].saw, w.seen[i].ruledOut = w.seen[i].saw|c.saw, w.seen[i].ruledOut|c.ruledOut
		}
	}}
}

func (w *writer) appendCell(dst []byte, c *cellFormat, values arrow.Array, row int) (_ []byte, err error) {
	start := len(dst)
	switch {
	case columns.IsNull(values, row) && (w.exact || len(w.cells) > 1):
		// Empty text is quoted to tell it from null. So is a lone null, since readers skip blank lines.
		return append(dst, c.Null...), nil
	case c.isGeometry && values.IsValid(row):
		dst, err = w.appendShape(dst, values.(*array.Binary).Value(row), c.Type == typeHex)
	default:
		dst = columns.AppendText(dst, values, row)
	}
	if w.dialect.DecimalComma && columns.IsNumber(values.DataType()) {
		dst = respell(dst, start, c.Type != typePoint)
	}
	return w.escape(dst, start, values.DataType().ID() == arrow.STRING), err
}

func (w *writer) appendShape(dst, wkb []byte, asHex bool) ([]byte, error) {
	if !asHex {
		if w.srid != 0 {
			dst = fmt.Appendf(dst, "SRID=%d;", w.srid)
		}
		return geo.AppendWKT(dst, wkb)
	}
	wkb, err := geo.ToISO(nil, wkb)
	if err == nil && w.srid != 0 {
		t := geo.Type(source.LE.Uint32(wkb[1:]))
		code := uint32(t.Kind()) | hasSRID | uint32(t/1000&1)<<31 | uint32(t/2000)<<30
		wkb = slices.Concat(source.LE.AppendUint32(source.LE.AppendUint32([]byte{1}, code), uint32(w.srid)), wkb[5:])
	}
	return append(dst, bytes.ToUpper(hex.AppendEncode(nil, wkb))...), err
}

// respell rewrites the number at the end of dst with the file's decimal mark. Three decimals get a fourth, because in
// a file with decimal commas, 1,234 and 1.234 could be read as thousands.
func respell(dst []byte, start int, comma bool) []byte {
	at := bytes.IndexByte(dst[start:], '.')
	if at < 0 {
		return dst
	}
	whole := bytes.TrimLeft(dst[start:start+at], "-0")
	if at += start; comma {
		dst[at] = ','
	}
	if len(dst)-at == 4 && len(whole) > 0 && len(whole) <= 3 {
		dst = append(dst, '0')
	}
	return dst
}

// escape quotes the end of dst as a CSV cell, if it needs that.
func (w *writer) escape(dst []byte, start int, isText bool) []byte {
	cell := dst[start:]
	if isText && !w.verbatim && len(cell) > 0 && bytes.ContainsAny(cell[:1], "=+-@ \t\r\n") && formula().Match(cell) {
		w.defused.Add(1)
		cell = append([]byte{'\''}, cell...)
	}
	if len(cell) > 0 && cell[0] != ' ' && cell[len(cell)-1] != ' ' && !slices.ContainsFunc(cell, func(c byte) bool { return w.quoted[c] }) {
		return append(dst[:start], cell...)
	}
	cell = bytes.ReplaceAll(cell, []byte(`"`), []byte(`""`))
	return append(append(append(dst[:start], '"'), cell...), '"')
}

func (w *writer) Finish() (notices []string, err error) {
	if count := w.defused.Load(); count > 0 {
		notices = []string{fmt.Sprintf("text that a spreadsheet would run as a formula got a leading apostrophe (cells: %d); --verbatim leaves it as it is", count)}
	}
	if _, err = w.Text.Finish(); err != nil {
		return nil, err
	}
	return notices, w.checkShapes()
}
