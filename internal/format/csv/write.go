package csv

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/iceberg/columns"
)

// formula matches text that a spreadsheet would run, and not a phone number, a sign or a handle.
var formula = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)^\s*(=.|[-+@].*(\pL[\pL\d._]*\s*\(|[|!].))`)
})

type writer struct {
	sink.Text
	isGeometry []bool
	verbatim   bool
	defused    atomic.Int64
}

// NewWriter starts a CSV file, with geometry as WKT.
func NewWriter(out io.Writer, shape sink.Shape, verbatim bool) (sink.Writer, error) {
	w := &writer{isGeometry: shape.GeometryMarks(), verbatim: verbatim}
	var head []byte
	for _, field := range shape.Fields {
		head = append(w.escape(append(head, field.Name...), len(head), true), ',')
	}
	head[len(head)-1] = '\n'
	w.AppendRow = w.appendLine
	return w, w.Start(out, shape, head)
}

func (w *writer) appendLine(dst []byte, batch arrow.RecordBatch, row int) (_ []byte, err error) {
	for i, values := range batch.Columns() {
		start := len(dst)
		if dst, err = sink.AppendCell(dst, values, row, w.isGeometry[i]); err != nil {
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
func (w *writer) escape(dst []byte, start int, isText bool) []byte {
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

func (w *writer) Finish() (notices []string, err error) {
	if count := w.defused.Load(); count > 0 {
		notices = []string{fmt.Sprintf("text that a spreadsheet would run as a formula got a leading apostrophe (cells: %d); --verbatim leaves it as it is", count)}
	}
	return notices, nil
}
