package sink

import (
	"bufio"
	"cmp"
	"context"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
)

// BufferBytes is how much a writer collects before it writes.
const BufferBytes = 64 << 10

// Text is a [Writer] of a head, the rows with a separator between them, and a tail.
type Text struct {
	*Rows
	Separator, Tail string

	out     *bufio.Writer
	encoder io.Closer
	started bool
}

// Start writes the head. All text is encoded as the shape's dialect says.
func (w *Text) Start(ctx context.Context, out io.Writer, shape Shape, head []byte, encoder func(arrow.RecordBatch) Encoder) error {
	dialect := cmp.Or(shape.Dialect, &source.Dialect{})
	charset, err := Charset(dialect.Encoding)
	if err != nil {
		return err
	}
	if charset != nil {
		encoded := transform.NewWriter(out, charset.NewEncoder())
		out, w.encoder = encoded, encoded
	}
	w.out = bufio.NewWriterSize(out, BufferBytes)
	if dialect.BOM {
		head = append([]byte("\ufeff"), head...)
	}
	if w.Rows, err = NewRows(ctx, shape, encoder, w.put); err == nil {
		_, err = w.out.Write(head)
	}
	return err
}

// Charset returns the encoding of an IANA name, which is nil for UTF-8.
func Charset(name string) (encoding.Encoding, error) {
	if name == "" {
		return nil, nil
	}
	charset := source.EncodingNamed(name)
	if charset == nil {
		return nil, Refuse("text cannot be written as %s; use 'firn export', which writes UTF-8", name)
	}
	return charset, nil
}

func (w *Text) put(record []byte) error {
	if w.started {
		_, _ = w.out.WriteString(w.Separator) // the next write reports it
	}
	w.started = true
	_, err := w.out.Write(record)
	return err
}

// Finish writes the rows that were held, and the tail.
func (w *Text) Finish() ([]string, error) {
	if err := w.Flush(w.put); err != nil {
		return nil, err
	}
	_, _ = w.out.WriteString(w.Tail) // Flush reports it
	if err := w.out.Flush(); err != nil || w.encoder == nil {
		return nil, err
	}
	return nil, w.encoder.Close()
}

// AppendCell appends a value as text, with geometry as WKT.
func AppendCell(dst []byte, values arrow.Array, row int, isGeometry bool) ([]byte, error) {
	if isGeometry && values.IsValid(row) {
		return geo.AppendWKT(dst, values.(*array.Binary).Value(row))
	}
	return columns.AppendText(dst, values, row), nil
}
