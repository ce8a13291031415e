package columns

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"unicode/utf8"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Range is what statistics tell about a column in some rows. The zero value tells nothing.
type Range struct {
	Min, Max any // bounds on the values that are neither null nor NaN, as [Ordered] gives them; nil if unknown
	NoNulls  bool
	AllNull  bool
}

// Ranges gives the [Range] of a field, which it knows by its id.
type Ranges func(field arrow.Field) Range

// Ordered returns a reader of values that compare as the column's do: a func(int) int64 for
// booleans, integers and times, a func(int) float64 for floats, a func(int) string for bytes and
// decimals, and nil for a type without an order. Strings share the array's memory.
func Ordered(values arrow.Array) any {
	switch values := values.(type) {
	case *array.Boolean:
		return func(i int) int64 {
			if values.Value(i) {
				return 1
			}
			return 0
		}
	case *array.Int32:
		return integers(values.Int32Values())
	case *array.Int64:
		return integers(values.Int64Values())
	case *array.Date32:
		return integers(values.Date32Values())
	case *array.Time64:
		return integers(values.Time64Values())
	case *array.Timestamp:
		return integers(values.TimestampValues())
	case *array.Float32:
		return func(i int) float64 { return float64(values.Value(i)) }
	case *array.Float64:
		return values.Value
	case *array.String:
		return values.Value
	case *array.Binary:
		return values.ValueString
	case *array.FixedSizeBinary:
		return func(i int) string { return unsafe.String(unsafe.SliceData(values.Value(i)), len(values.Value(i))) }
	case *array.Decimal128:
		return func(i int) string { return OrderedDecimal(values.Value(i)) }
	case array.ExtensionArray:
		return Ordered(values.Storage())
	default:
		return nil
	}
}

func integers[T ~int32 | ~int64](values []T) func(int) int64 {
	return func(i int) int64 { return int64(values[i]) }
}

// OrderedDecimal returns bytes that sort as the unscaled numbers do.
func OrderedDecimal(n decimal128.Num) string {
	var b [16]byte
	binary.BigEndian.PutUint64(b[:], uint64(n.HighBits())^1<<63)
	binary.BigEndian.PutUint64(b[8:], n.LowBits())
	return string(b[:])
}

// Repeat returns rows copies of a value in Iceberg's single-value form.
func Repeat(t arrow.DataType, value []byte, rows int) arrow.Array {
	buffers := []*memory.Buffer{nil}
	switch t.ID() {
	case arrow.BOOL:
		value = []byte{0xff * min(value[0], 1)}
	case arrow.DECIMAL128:
		value = []byte(Bound(t, value).(string))
		value[0] ^= 0x80
		slices.Reverse(value)
	case arrow.STRING, arrow.BINARY:
		offsets := make([]int32, rows+1)
		for i := range offsets {
			offsets[i] = int32(i * len(value))
		}
		buffers = append(buffers, memory.NewBufferBytes(arrow.GetBytes(offsets)))
	}
	buffers = append(buffers, memory.NewBufferBytes(bytes.Repeat(value, rows)))
	return array.MakeFromData(array.NewData(t, rows, buffers, nil, 0, 0))
}

// Bound reads a bound in Iceberg's single-value form, written when the column had the type t or
// one that was promoted to it. It returns nil for a bound that says nothing.
func Bound(t arrow.DataType, b []byte) any {
	if b == nil {
		return nil
	}
	switch id := storage(t).ID(); {
	case id == arrow.BOOL && len(b) == 1:
		return int64(min(b[0], 1))
	case id == arrow.INT32 || id == arrow.INT64 || id == arrow.DATE32:
		if len(b) == 4 {
			return int64(int32(binary.LittleEndian.Uint32(b)))
		}
		fallthrough
	case id == arrow.TIME64 || id == arrow.TIMESTAMP:
		if len(b) == 8 {
			return int64(binary.LittleEndian.Uint64(b))
		}
	case arrow.IsFloating(id):
		value := math.NaN()
		if len(b) == 4 {
			value = float64(math.Float32frombits(binary.LittleEndian.Uint32(b)))
		} else if len(b) == 8 {
			value = math.Float64frombits(binary.LittleEndian.Uint64(b))
		}
		if !math.IsNaN(value) {
			return value
		}
	case id == arrow.DECIMAL128 && len(b) >= 1 && len(b) <= 16:
		var wide [16]byte
		for i := range wide {
			wide[i] = byte(int8(b[0]) >> 7)
		}
		copy(wide[16-len(b):], b)
		wide[0] ^= 0x80
		return string(wide[:])
	case id == arrow.STRING || id == arrow.BINARY || id == arrow.FIXED_SIZE_BINARY:
		return string(b)
	}
	return nil
}

// IsText reports whether each of some values, which start at the offsets, is valid UTF-8.
func IsText(values []byte, offsets []int32) bool {
	splitsLetter := func(at int32) bool { return int(at) < len(values) && !utf8.RuneStart(values[at]) }
	return utf8.Valid(values) && !slices.ContainsFunc(offsets, splitsLetter)
}
