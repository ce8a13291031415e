package query

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
)

// textWriter writes a head, the rows with a separator between them, and a tail.
type textWriter struct {
	out             io.Writer
	restore         func(arrow.RecordBatch) (arrow.RecordBatch, error)
	appendRow       func(dst []byte, batch arrow.RecordBatch, row int) ([]byte, error)
	separator, tail string
	started         bool
	buffers         sync.Pool
}

func (w *textWriter) start(out io.Writer, shape RowShape, head []byte) (err error) {
	w.out, w.buffers.New = out, func() any { return new([]byte) }
	if _, w.restore, err = source.Restore(arrow.NewSchema(shape.Fields, nil)); err == nil {
		_, err = out.Write(head)
	}
	return err
}

func (w *textWriter) Prepare(batch arrow.RecordBatch) (Step, error) {
	batch, err := w.restore(batch)
	if err != nil {
		return nil, err
	}
	buffer := w.buffers.Get().(*[]byte)
	text := (*buffer)[:0]
	for row := range int(batch.NumRows()) {
		if text, err = w.appendRow(append(text, w.separator...), batch, row); err != nil {
			return nil, err
		}
	}
	*buffer = text
	return func() error {
		defer w.buffers.Put(buffer)
		if !w.started {
			text, w.started = text[len(w.separator):], true
		}
		_, err := w.out.Write(text)
		return err
	}, nil
}

func (w *textWriter) Finish() ([]string, error) {
	_, err := io.WriteString(w.out, w.tail)
	return nil, err
}

// geometryMarks tells, for each field, whether it holds geometry.
func (s RowShape) geometryMarks() []bool {
	marks := make([]bool, len(s.Fields))
	for i, field := range s.Fields {
		marks[i] = s.Geo.Column(field.Name) != nil
	}
	return marks
}

// appendCell appends a value as text, with geometry as WKT.
func appendCell(dst []byte, values arrow.Array, row int, isGeometry bool) ([]byte, error) {
	if isGeometry && values.IsValid(row) {
		return geo.AppendWKT(dst, values.(*array.Binary).Value(row))
	}
	return columns.AppendText(dst, values, row), nil
}

// lonLatOf returns the transform of a column to WGS 84, which is nil if it needs none.
func lonLatOf(column *geo.Column) (geo.Transform, bool) {
	if column.CRS.Equal(geo.CRS{}) {
		return nil, true
	}
	return column.CRS.ToLonLat()
}

type geoJSONWriter struct {
	textWriter
	keys       [][]byte // nil for a column that is no property
	isGeometry []bool
	// A feature's geometry is the first of these that is not null.
	geometries []placedColumn
	notices    []string
}

type placedColumn struct {
	index    int
	toLonLat geo.Transform
}

func newGeoJSONWriter(out io.Writer, shape RowShape) (*geoJSONWriter, error) {
	w := &geoJSONWriter{isGeometry: shape.geometryMarks(), keys: make([][]byte, len(shape.Fields))}
	for i, field := range shape.Fields {
		column := shape.Geo.Column(field.Name)
		if column == nil || field.Name != shape.Geo.Primary && field.Name != shape.StandIn {
			w.keys[i] = append(columns.AppendJSONString(nil, field.Name), ':')
			continue
		}
		toLonLat, known := lonLatOf(column)
		if !known {
			return nil, fmt.Errorf("%w: GeoJSON is in longitude and latitude, which Firn cannot compute from this CRS (%s); write GeoParquet or CSV", history.ErrUnsupported, column.CRS)
		}
		if slices.ContainsFunc(column.Types, func(name string) bool { return strings.HasSuffix(name, "M") }) {
			w.notices = []string{"GeoJSON has no room for M coordinates, so they were left out; GeoParquet and CSV keep them"}
		}
		w.geometries = append(w.geometries, placedColumn{i, toLonLat})
	}
	w.appendRow, w.separator, w.tail = w.appendFeature, ",", "\n]}\n"
	return w, w.start(out, shape, []byte(`{"type":"FeatureCollection","features":[`))
}

func (w *geoJSONWriter) Finish() ([]string, error) {
	_, err := w.textWriter.Finish()
	return w.notices, err
}

func (w *geoJSONWriter) appendFeature(dst []byte, batch arrow.RecordBatch, row int) (_ []byte, err error) {
	dst = append(dst, "\n"+`{"type":"Feature","properties":{`...)
	for i, values := range batch.Columns() {
		if w.keys[i] == nil {
			continue
		}
		dst = append(columns.AppendComma(dst), w.keys[i]...)
		if !w.isGeometry[i] || values.IsNull(row) {
			dst = columns.AppendJSON(dst, values, row)
			continue
		}
		if dst, err = appendCell(append(dst, '"'), values, row, true); err != nil {
			return nil, fmt.Errorf("column %s: %w", batch.ColumnName(i), err)
		}
		dst = append(dst, '"')
	}
	dst = append(dst, `},"geometry":`...)
	for _, column := range w.geometries {
		if values := batch.Column(column.index).(*array.Binary); values.IsValid(row) {
			if dst, err = geo.AppendGeoJSON(dst, values.Value(row), column.toLonLat); err != nil {
				return nil, fmt.Errorf("column %s: %w", batch.ColumnName(column.index), err)
			}
			return append(dst, '}'), nil
		}
	}
	return append(dst, "null}"...), nil
}

// formula matches text that a spreadsheet would run, and not a phone number, a sign or a handle.
var formula = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)^\s*(=.|[-+@].*(\pL[\pL\d._]*\s*\(|[|!].))`)
})

type csvWriter struct {
	textWriter
	isGeometry []bool
	verbatim   bool
	defused    atomic.Int64
}

func newCSVWriter(out io.Writer, shape RowShape, verbatim bool) (*csvWriter, error) {
	w := &csvWriter{isGeometry: shape.geometryMarks(), verbatim: verbatim}
	var head []byte
	for _, field := range shape.Fields {
		head = append(w.escape(append(head, field.Name...), len(head), true), ',')
	}
	head[len(head)-1] = '\n'
	w.appendRow = w.appendLine
	return w, w.start(out, shape, head)
}

func (w *csvWriter) appendLine(dst []byte, batch arrow.RecordBatch, row int) (_ []byte, err error) {
	for i, values := range batch.Columns() {
		start := len(dst)
		if dst, err = appendCell(dst, values, row, w.isGeometry[i]); err != nil {
			return nil, fmt.Errorf("column %s: %w", batch.ColumnName(i), err)
		}
		// Empty text is quoted to tell it from null. So is a lone null, since readers skip blank lines.
		if !columns.IsNull(values, row) || batch.NumCols() == 1 {
			dst = w.escape(dst, start, values.DataType().ID() == arrow.STRING)
		}
		dst = append(dst, ',')
	}
	dst[len(dst)-1] = '\n'
	return dst, nil
}

// escape makes a cell of the end of dst.
func (w *csvWriter) escape(dst []byte, start int, isText bool) []byte {
	cell := dst[start:]
	if isText && !w.verbatim && len(cell) > 0 && bytes.ContainsAny(cell[:1], "=+-@ \t\r\n") && formula().Match(cell) {
		w.defused.Add(1)
		cell = append([]byte{'\''}, cell...)
	}
	if len(cell) > 0 && !bytes.ContainsAny(cell, ",\"\r\n;\t") {
		return append(dst[:start], cell...)
	}
	cell = bytes.ReplaceAll(cell, []byte(`"`), []byte(`""`))
	return append(append(append(dst[:start], '"'), cell...), '"')
}

func (w *csvWriter) Finish() (notices []string, err error) {
	if count := w.defused.Load(); count > 0 {
		notices = []string{fmt.Sprintf("text that a spreadsheet would run as a formula got a leading apostrophe (cells: %d); --verbatim leaves it as it is", count)}
	}
	return notices, nil
}
