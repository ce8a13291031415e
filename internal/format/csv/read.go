// Package csv reads and writes CSV and other delimited text.
package csv

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// csvTable is a delimited text file.
type csvTable struct {
	separator byte
	columns   []csvColumn // one for each cell of the header
	required  int         // cells in a row: up to the last that has a name
	kept      []int       // the columns that have a name or a value
	shapes    int         // the column that holds the geometry, or -1
	srid      int
	position  *coordinatePair // the columns that make the geometry otherwise

	merging sync.Mutex
	trimmed bool
	endsAt  int64 // offset of the last row
	totals  bool  // the last row is called a total
}

// Open finds the header, and surveys every row for the types of the columns.
func Open(ctx context.Context, in *source.Input) (*source.Source, error) {
	w, err := source.NewTextWindow(in)
	if err != nil {
		return nil, err
	}
	header, err := readCSVHeader(w, in.Path)
	if err != nil {
		return nil, err
	}
	if err := w.CheckZeros(w.Text[:header.start]); err != nil {
		return nil, err
	}
	w.Skip(header.start)
	if err := header.check(); err != nil {
		return nil, &source.LineError{Line: w.Line, Err: err}
	}
	if err := w.CheckEncoding(w.Text[:header.end-header.start]); err != nil {
		return nil, err
	}
	s := &source.Source{}
	if header.titled {
		s.Notices = append(s.Notices, fmt.Sprintf("took line %d as the header, and left out the text above it", w.Line))
	}
	w.Skip(header.end - header.start)

	t := &csvTable{separator: header.separator, columns: make([]csvColumn, len(header.names))}
	for i, name := range header.names {
		if t.columns[i].name = name; name != "" {
			t.required = i + 1
		}
	}
	chunks, rows, err := w.Survey(ctx, func() (int, bool) {
		if w.AtEnd {
			return len(w.Text), true
		}
		return wholeRecords(w.Text, t.separator), false
	}, t.survey)
	if err != nil {
		return nil, err
	}
	s.Rows = rows
	s.Notices = append(s.Notices, t.resolveTypes()...)
	if err := t.describe(s, in); err != nil {
		return nil, err
	}
	s.ReadRows = func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		return source.RereadText(ctx, in, chunks, func(chunk source.LoadedChunk) error { return t.convert(chunk, s.Schema, emit) })
	}
	return s, nil
}

// eachRow passes the records of a chunk to row, with one cell for each column.
func (t *csvTable) eachRow(chunk source.LoadedChunk, row func(r *csvRecords) error) error {
	r := &csvRecords{text: chunk.Text, separator: t.separator}
	for r.next() {
		if len(r.cells) != len(t.columns) {
			if r.err = t.fitRow(r); r.err != nil {
				break
			}
		}
		if err := row(r); err != nil {
			return err
		}
	}
	if r.err != nil {
		return chunk.ErrorAt(chunk.Text, r.start, r.err)
	}
	return nil
}

// fitRow evens out separators at the end of a line.
func (t *csvTable) fitRow(r *csvRecords) error {
	extra := r.cells[min(len(r.cells), len(t.columns)):]
	if len(r.cells) < t.required || slices.ContainsFunc(extra, func(cell []byte) bool { return len(cell) > 0 }) {
		line := bytes.TrimRight(r.text[r.start:r.at], "\r\n")
		return fmt.Errorf("the header has %d columns, but %s has %d; complete or remove the row, and quote values that hold %q",
			len(t.columns), source.Excerpt(line), len(r.cells), t.separator)
	}
	for len(r.cells) < len(t.columns) {
		r.cells = append(r.cells, nil)
	}
	r.cells = r.cells[:len(t.columns)]
	return nil
}

func (t *csvTable) survey(chunk source.LoadedChunk) (rows int, err error) {
	columns := make([]csvColumn, len(t.columns))
	var trimmed bool
	var lastRow int
	err = t.eachRow(chunk, func(r *csvRecords) error {
		for i, cell := range r.cells {
			columns[i].observe(cell, chunk.Offset+int64(r.start))
		}
		rows, trimmed, lastRow = rows+1, r.trimmed, r.start
		return nil
	})
	t.merging.Lock()
	defer t.merging.Unlock()
	for i := range columns {
		t.columns[i].merge(&columns[i])
	}
	t.trimmed = t.trimmed || trimmed
	if rows > 0 && chunk.Offset >= t.endsAt {
		words := nameWords(string(chunk.Text[lastRow:min(lastRow+20, len(chunk.Text))]))
		t.endsAt, t.totals = chunk.Offset, len(words) > 0 && strings.TrimSuffix(words[0], "s") == "total"
	}
	return rows, err
}

// resolveTypes names the columns, finds the geometry, and chooses the types of the other columns.
func (t *csvTable) resolveTypes() (notices []string) {
	marks := decimalMarks{commaSeparates: t.separator == ','}
	for i := range t.columns {
		c := &t.columns[i]
		if c.name == "" && c.saw == 0 {
			continue
		} else if c.name == "" {
			c.name = source.FreeName(fmt.Sprintf("column_%d", i+1), t.hasColumn)
		}
		t.kept = append(t.kept, i)
		if reading := (^c.ruledOut).First(); c.saw&sawUngrouped != 0 {
			marks.point = marks.point || reading == source.AsFloat
			marks.comma = marks.comma || reading == source.AsCommaFloat && !marks.commaSeparates
		}
	}
	if t.shapes = findShapes(t.columns); t.shapes < 0 {
		if pair, ok := findCoordinates(t.columns); ok {
			t.position = &pair
			marks.comma = marks.comma || (^t.columns[pair.x].ruledOut).First() == source.AsCommaFloat
			if !pair.certain {
				notices = append(notices, fmt.Sprintf("made points from the columns %q and %q", t.columns[pair.x].name, t.columns[pair.y].name))
			}
		} else {
			t.shapes = slices.IndexFunc(t.columns, func(c csvColumn) bool { return c.saw == 0 && c.name != "shape" && isOneOf(shapeNames, c.name) })
		}
	}
	for _, i := range t.kept {
		c, own := &t.columns[i], marks
		if t.position != nil && (i == t.position.x || i == t.position.y) {
			own = decimalMarks{comma: c.ruledOut&source.AsFloat != 0} // one mark in a coordinate is its decimal mark
		}
		if i == t.shapes {
			c.reading = source.AsWKT
		} else if notice := c.resolveTypes(own); notice != "" {
			notices = append(notices, notice)
		}
	}
	if t.trimmed {
		notices = append(notices, "left out the spaces round values; quote a value to keep them")
	}
	if t.totals {
		notices = append(notices, "the last row looks like a total, and is kept as a row; remove it if it is one")
	}
	return notices
}

func (t *csvTable) hasColumn(name string) bool {
	return slices.ContainsFunc(t.columns, func(c csvColumn) bool { return c.name == name })
}

// describe sets the schema and the geometry of s. A column of shapes is called geometry where that name is free.
func (t *csvTable) describe(s *source.Source, in *source.Input) (err error) {
	var fields []arrow.Field
	s.Guesses = map[string]*source.Guess{}
	for _, i := range t.kept {
		c := &t.columns[i]
		field := arrow.Field{Name: c.name, Type: c.dataType(), Nullable: true}
		if i == t.shapes {
			if !t.hasColumn("geometry") {
				field.Name = "geometry"
			}
			var crs geo.CRS
			if t.srid = sridOf(c.firstShape.start); t.srid != 0 {
				crs, err = in.ParseCRS(fmt.Sprintf("EPSG:%d", t.srid))
			}
			s.Geo = source.SingleGeometry(field.Name, crs)
		} else {
			s.Guesses[c.name] = &source.Guess{First: field.Type, Fits: ^c.ruledOut, Numbers: c.numbers, Spelling: c.spelling, Unquoted: true}
		}
		fields = append(fields, field)
	}
	if t.position != nil {
		name := source.FreeName("geometry", t.hasColumn)
		fields = append(fields, arrow.Field{Name: name, Type: arrow.BinaryTypes.Binary, Nullable: true})
		s.Geo = source.SingleGeometry(name, geo.CRS{})
	}
	if len(fields) == 0 {
		return source.ErrEmptyFile
	}
	s.Schema, s.Dialect = arrow.NewSchema(fields, nil), t.dialect(in, fields)
	return err
}

func (t *csvTable) convert(chunk source.LoadedChunk, schema *arrow.Schema, emit func(arrow.RecordBatch) error) error {
	batches := source.NewTextBatches(schema, chunk.Rows, emit)
	builders := batches.Fields()
	var shapes csvShapes
	err := t.eachRow(chunk, func(r *csvRecords) error {
		var wkb []byte
		var err error
		geometry := -1
		for field, i := range t.kept {
			if i == t.shapes {
				geometry = field
				wkb, err = shapes.parse(r.cells[i], t.srid)
			} else if !t.columns[i].appendCell(builders[field], r.cells[i]) {
				return source.ErrChanged
			}
		}
		if t.position != nil {
			geometry = len(t.kept)
			wkb, err = shapes.point(r.cells, *t.position, t.columns)
		}
		switch {
		case err != nil:
			return chunk.ErrorAt(chunk.Text, r.start, err)
		case wkb != nil:
			builders[geometry].(*array.BinaryBuilder).Append(wkb)
		case geometry >= 0:
			builders[geometry].AppendNull()
		}
		return batches.EndRow()
	})
	if err != nil {
		return err
	}
	return batches.Finish()
}
