package pqread

import (
	"errors"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/firn/firn/internal/format/parquet/leaf"
	"github.com/firn/firn/internal/iceberg/columns"
)

// slots says which positions of an array are null.
type slots struct {
	count, nulls int
	valid        []byte  // nil without nulls
	spare        *[]byte // memory to reuse for the spread values, if set
}

func (s slots) array(t arrow.DataType, children []arrow.ArrayData, buffers ...*memory.Buffer) *array.Data {
	var valid *memory.Buffer
	if s.nulls > 0 {
		valid = memory.NewBufferBytes(s.valid)
	}
	return array.NewData(t, s.count, append([]*memory.Buffer{valid}, buffers...), children, s.nulls, 0)
}

// spread gives the null slots room among values of a fixed width, or among the offsets of byte arrays.
func (s slots) spread(values leaf.Values) *memory.Buffer {
	dense, width, count := values.Data, values.Width, s.count
	if width == 0 {
		dense, width, count = arrow.GetBytes(values.Offsets), 4, count+1
	}
	if s.nulls == 0 {
		return memory.NewBufferBytes(dense)
	}
	if s.spare == nil {
		s.spare = new([]byte)
	}
	out := leaf.Resized(*s.spare, count*width)
	*s.spare = out
	switch {
	case len(dense) == 0:
		clear(out)
	case values.Width == 0:
		offsets, from, next := arrow.GetData[int32](out), values.Offsets, 0
		offsets[0] = from[0]
		for i := range s.count {
			next += s.validBit(i)
			offsets[i+1] = from[next]
		}
	case width == 2:
		spreadWords[uint16](out, dense, s)
	case width == 4:
		spreadWords[uint32](out, dense, s)
	case width == 8:
		spreadWords[uint64](out, dense, s)
	default:
		clear(out)
		for i := range count {
			dense = dense[copy(out[i*width:], dense[:width*s.validBit(i)]):]
		}
	}
	return memory.NewBufferBytes(out)
}

func (s *slots) validBit(i int) int { return int(s.valid[i>>3] >> (i & 7) & 1) }

// spreadWords leaves zero in the null slots. It takes no branch on them, which could not be predicted.
func spreadWords[W uint16 | uint32 | uint64](out, dense []byte, s slots) {
	to, from, next := arrow.GetData[W](out), arrow.GetData[W](dense), 0
	for i := range to {
		valid := s.validBit(i)
		to[i], next = from[min(next, len(from)-1)]*W(valid), next+valid
	}
}

// converter makes the buffers of an array from the values for its valid slots.
type converter func(leaf.Values, slots) ([]*memory.Buffer, error)

func unchanged(values leaf.Values, s slots) ([]*memory.Buffer, error) {
	if values.Width == 0 {
		return []*memory.Buffer{s.spread(values), memory.NewBufferBytes(values.Data[:values.Size()])}, nil
	}
	return []*memory.Buffer{s.spread(values)}, nil
}

var (
	errNotUTF8 = errors.New("its text is not valid UTF-8")
	errUnfit   = errors.New("a value is beyond the range of its type")
)

func checkedText(values leaf.Values, s slots) ([]*memory.Buffer, error) {
	if !columns.IsText(values.Data[:values.Size()], values.Offsets) {
		return nil, errNotUTF8
	}
	return unchanged(values, s)
}

func packedBooleans(values leaf.Values, s slots) ([]*memory.Buffer, error) {
	bits := make([]byte, (s.count+7)/8)
	for i, value := range s.spread(values).Bytes() {
		bits[i>>3] |= value & 1 << (i & 7)
	}
	return []*memory.Buffer{memory.NewBufferBytes(bits)}, nil
}

// convertedBytes reads values through a function that reports whether each one fits.
func convertedBytes[U any](convert func([]byte) (U, bool)) converter {
	return func(values leaf.Values, s slots) ([]*memory.Buffer, error) {
		out := make([]U, values.Len())
		for i := range out {
			var fits bool
			if out[i], fits = convert(values.At(i)); !fits {
				return nil, errUnfit
			}
		}
		width := int(unsafe.Sizeof(out[0]))
		return unchanged(leaf.Values{Width: width, Data: unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(out))), len(out)*width)}, s)
	}
}

// converted is convertedBytes for integers.
func converted[T int32 | int64, U any](convert func(T) (U, bool)) converter {
	return convertedBytes(func(value []byte) (U, bool) { return convert(arrow.GetData[T](value)[0]) })
}
