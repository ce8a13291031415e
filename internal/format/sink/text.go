package sink

import (
	"io"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
)

// Text writes a head, the rows with a separator between them, and a tail.
type Text struct {
	out             io.Writer
	restore         func(arrow.RecordBatch) (arrow.RecordBatch, error)
	AppendRow       func(dst []byte, batch arrow.RecordBatch, row int) ([]byte, error)
	Separator, Tail string
	started         bool
	buffers         sync.Pool
}

// Start writes the head.
func (w *Text) Start(out io.Writer, shape Shape, head []byte) (err error) {
	w.out, w.buffers.New = out, func() any { return new([]byte) }
	if _, w.restore, err = source.Restore(arrow.NewSchema(shape.Fields, nil)); err == nil {
		_, err = out.Write(head)
	}
	return err
}

// Prepare spells the rows.
func (w *Text) Prepare(batch arrow.RecordBatch) (Step, error) {
	batch, err := w.restore(batch)
	if err != nil {
		return nil, err
	}
	buffer := w.buffers.Get().(*[]byte)
	text := (*buffer)[:0]
	for row := range int(batch.NumRows()) {
		if text, err = w.AppendRow(append(text, w.Separator...), batch, row); err != nil {
			return nil, err
		}
	}
	*buffer = text
	return func() error {
		defer w.buffers.Put(buffer)
		if !w.started {
			text, w.started = text[len(w.Separator):], true
		}
		_, err := w.out.Write(text)
		return err
	}, nil
}

// Finish writes the tail.
func (w *Text) Finish() ([]string, error) {
	_, err := io.WriteString(w.out, w.Tail)
	return nil, err
}

// GeometryMarks tells, for each field, whether it holds geometry.
func (s Shape) GeometryMarks() []bool {
	marks := make([]bool, len(s.Fields))
	for i, field := range s.Fields {
		marks[i] = s.Geo.Column(field.Name) != nil
	}
	return marks
}

// AppendCell appends a value as text, with geometry as WKT.
func AppendCell(dst []byte, values arrow.Array, row int, isGeometry bool) ([]byte, error) {
	if isGeometry && values.IsValid(row) {
		return geo.AppendWKT(dst, values.(*array.Binary).Value(row))
	}
	return columns.AppendText(dst, values, row), nil
}
