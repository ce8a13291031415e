package leaf

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// Values lie one after another, with no gaps for nulls. Each is as Parquet's plain encoding has
// it, except that a boolean takes a byte, and that byte arrays have offsets in place of lengths.
// Like Arrow, they rely on the machine being little-endian.
type Values struct {
	Width   int // zero for byte arrays
	Data    []byte
	Offsets []int32 // where each byte array starts, and the last one ends
}

// Width is how many bytes each of a column's values takes, or zero if they vary.
func Width(column *schema.Column) int {
	switch physical := column.PhysicalType(); physical {
	case parquet.Types.ByteArray:
		return 0
	case parquet.Types.FixedLenByteArray:
		return column.TypeLength()
	default:
		return physical.ByteSize()
	}
}

// Len counts the values.
func (v *Values) Len() int {
	if v.Width > 0 {
		return len(v.Data) / v.Width
	}
	return max(len(v.Offsets)-1, 0)
}

// Size is how many bytes the values take.
func (v *Values) Size() int {
	if len(v.Offsets) == 0 {
		return len(v.Data)
	}
	return int(v.Offsets[len(v.Offsets)-1] - v.Offsets[0])
}

// At returns one value.
func (v *Values) At(i int) []byte {
	if v.Width > 0 {
		return v.Data[i*v.Width:][:v.Width]
	}
	return v.Data[v.Offsets[i]:v.Offsets[i+1]]
}

// Slice returns a view of some of the values, which must not be appended to.
func (v *Values) Slice(from, to int) Values {
	if v.Width > 0 {
		return Values{Width: v.Width, Data: v.Data[from*v.Width : to*v.Width]}
	}
	return Values{Data: v.Data, Offsets: v.Offsets[from : to+1]}
}

// Reset leaves no values, and keeps their memory. Values are reset before they are first appended to.
func (v *Values) Reset() {
	if v.Data, v.Offsets = v.Data[:0], v.Offsets[:0]; v.Width == 0 {
		v.Offsets = append(v.Offsets, 0)
	}
}

// ResetTo is Reset for values of another width.
func (v *Values) ResetTo(width int) {
	v.Width = width
	v.Reset()
}

// Become replaces the values with a copy of others, which may be a view of their own.
func (v *Values) Become(others Values) {
	v.Offsets = append(v.Offsets[:0], others.Offsets...)
	if v.Width > 0 {
		v.Data = append(v.Data[:0], others.Data...)
		return
	}
	start := v.Offsets[0]
	v.Data = append(v.Data[:0], others.Data[start:][:v.Size()]...)
	for i := range v.Offsets {
		v.Offsets[i] -= start
	}
}

// Append adds one value.
func (v *Values) Append(value []byte) {
	var added []byte
	v.Data, added = Extend(v.Data, len(value))
	if copy(added, value); v.Width == 0 {
		v.Offsets = append(v.Offsets, int32(len(v.Data)))
	}
}

// Extend lengthens a slice, and returns it and the new part. It doubles the memory where append
// would add a quarter, and so leaves less garbage.
func Extend[T any](s []T, more int) (all, added []T) {
	if cap(s)-len(s) < more {
		s = slices.Grow(s, max(more, len(s)))
	}
	return s[:len(s)+more], s[len(s) : len(s)+more]
}

// Take appends the values at some indexes of others.
func Take[I uint16 | uint32 | int32](to, from *Values, indexes []I) {
	if from.Width == 0 {
		takeArrays(to, from, indexes)
		return
	}
	var added []byte
	switch to.Data, added = Extend(to.Data, len(indexes)*from.Width); from.Width {
	case 4:
		takeWords(arrow.GetData[uint32](added), arrow.GetData[uint32](from.Data), indexes)
	case 8:
		takeWords(arrow.GetData[uint64](added), arrow.GetData[uint64](from.Data), indexes)
	default:
		for i, index := range indexes {
			copy(added[i*from.Width:], from.At(int(index)))
		}
	}
}

func takeWords[W uint32 | uint64, I uint16 | uint32 | int32](to, from []W, indexes []I) {
	for i, index := range indexes {
		to[i] = from[index]
	}
}

func takeArrays[I uint16 | uint32 | int32](to, from *Values, indexes []I) {
	var ends []int32
	to.Offsets, ends = Extend(to.Offsets, len(indexes))
	start, end, offsets := int32(len(to.Data)), int32(len(to.Data)), from.Offsets
	for i, index := range indexes {
		end += offsets[int(index)+1] - offsets[index]
		ends[i] = end
	}
	to.Data, _ = Extend(to.Data, int(end-start))
	target, source := to.Data, from.Data
	for i, index := range indexes {
		Move(target[start:], source[offsets[index]:], int(ends[i]-start))
		start = ends[i]
	}
}

// Move copies so many bytes, and may overwrite some more of to. Most values are short, and copying
// a fixed amount spares a call and the branches on their length, which cannot be predicted.
func Move(to, from []byte, size int) {
	const short = slack
	if size <= short && len(from) >= short && len(to) >= short {
		value := [short]byte(from)
		*(*[short]byte)(to) = value
	} else {
		copy(to[:size], from)
	}
}
