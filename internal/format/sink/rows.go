package sink

import (
	"context"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/iceberg/columns"
)

// An Encoder turns the rows of one batch into records, while other encoders do other batches.
type Encoder struct {
	// Append appends the record of a row. A row with an empty record is left out.
	Append func(dst []byte, row int) ([]byte, error)
	// Done, if set, follows the last row. No two run at once, so it may add to the writer's totals.
	Done func()
}

// Rows is the [Sink] of a format that stores row by row. It encodes batches on every core, with the
// types that their files had, and hands the records on one at a time.
type Rows struct {
	// Held has the records that wait for [Rows.Flush].
	Held Sorter

	ctx     context.Context
	encoder func(arrow.RecordBatch) Encoder
	put     func(record []byte) error
	order   []int
	restore func(arrow.RecordBatch) (arrow.RecordBatch, error)
	buffers sync.Pool
}

// encoded is the keys and records of a batch, one after the other.
type encoded struct {
	data []byte
	ends []int
}

// NewRows passes each record to put. If the shape has a key, or put is nil, the records are held instead.
func NewRows(ctx context.Context, shape Shape, encoder func(arrow.RecordBatch) Encoder, put func(record []byte) error) (_ *Rows, err error) {
	r := &Rows{Held: Sorter{Memory: shape.Memory}, ctx: ctx, encoder: encoder, put: put}
	r.buffers.New = func() any { return new(encoded) }
	for _, name := range shape.Key {
		if i := shape.Index(name); i >= 0 {
			r.order = append(r.order, i)
		}
	}
	_, r.restore, err = source.Restore(arrow.NewSchema(shape.Fields, nil))
	return r, err
}

// BorrowsBatches makes it a [Borrower]. An encoder's Done must not look at the batch's values.
func (*Rows) BorrowsBatches() {}

// Prepare encodes the rows.
func (r *Rows) Prepare(stored arrow.RecordBatch) (Step, error) {
	batch, err := r.restore(stored)
	if err != nil {
		return nil, err
	}
	var keys []func(dst []byte, row int) []byte
	for _, i := range r.order {
		keys = append(keys, KeyOf(stored.Column(i)))
	}
	encoder, e := r.encoder(batch), r.buffers.Get().(*encoded)
	e.data, e.ends = e.data[:0], e.ends[:0]
	for row := range int(batch.NumRows()) {
		for _, key := range keys {
			e.data = key(e.data, row)
		}
		keyEnd := len(e.data)
		if e.data, err = encoder.Append(e.data, row); err != nil {
			return nil, err
		}
		e.ends = append(e.ends, keyEnd, len(e.data))
	}
	return func() error {
		defer r.buffers.Put(e)
		if encoder.Done != nil {
			encoder.Done()
		}
		return r.take(e)
	}, nil
}

func (r *Rows) take(e *encoded) (err error) {
	start := 0
	for ends := range slices.Chunk(e.ends, 2) {
		switch key, record := e.data[start:ends[0]], e.data[ends[0]:ends[1]]; {
		case len(record) == 0:
		case r.order != nil || r.put == nil:
			err = r.Held.Add(key, record)
		default:
			err = r.put(record)
		}
		if start = ends[1]; err != nil {
			return err
		}
	}
	return nil
}

// Flush passes put the records that were held, in the order of their keys.
func (r *Rows) Flush(put func(record []byte) error) error {
	return r.Held.Each(r.ctx, func(_, record []byte) error { return put(record) })
}

// Close lets go of the records.
func (r *Rows) Close() { r.Held.Close() }

// KeyOf returns a function that appends bytes which sort as the values of a stored column do, with nulls last.
func KeyOf(values arrow.Array) func(dst []byte, row int) []byte {
	const sign = 1 << 63
	var appendValue func(dst []byte, row int) []byte
	switch read := columns.Ordered(values).(type) {
	case func(int) int64:
		appendValue = func(dst []byte, row int) []byte { return binary.BigEndian.AppendUint64(dst, uint64(read(row))^sign) }
	case func(int) float64:
		appendValue = func(dst []byte, row int) []byte {
			bits := math.Float64bits(read(row))
			return binary.BigEndian.AppendUint64(dst, bits^(uint64(int64(bits)>>63)|sign))
		}
	case func(int) string:
		appendValue = func(dst []byte, row int) []byte {
			return append(append(dst, strings.ReplaceAll(read(row), "\x00", "\x00\xff")...), 0, 0)
		}
	default:
		appendValue = func(dst []byte, row int) []byte { return columns.AppendJSON(dst, values, row) }
	}
	return func(dst []byte, row int) []byte {
		if columns.IsNull(values, row) {
			return append(dst, 1)
		}
		return appendValue(append(dst, 0), row)
	}
}
