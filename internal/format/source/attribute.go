package source

import (
	"math"
	"math/bits"
	"strconv"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
)

// Datum is one attribute of a feature, as the file has it. Its bytes last until the next feature is decoded.
type Datum struct {
	Kind    DatumKind
	Integer int64 // the bits of an unsigned one
	Real    float64
	Bytes   []byte
}

// DatumKind says which field of a [Datum] holds its value.
type DatumKind uint8

const (
	NullDatum DatumKind = iota
	IntegerDatum
	UnsignedDatum
	RealDatum
	TextDatum
	BlobDatum
)

// Storage is a set of column types. The lowest is the narrowest.
type Storage uint16

const (
	inBool Storage = 1 << iota
	InInt32
	InInt64
	InUint64
	InFloat32
	InFloat64
	inDate
	inInstant
	inLocalTime
	inString
	InBinary
)

// The types that each declared type may widen to. SQLite and dBASE do not enforce column types.
const (
	LikeText     = inString | InBinary
	LikeFloat64  = InFloat64 | LikeText
	LikeFloat32  = InFloat32 | LikeFloat64
	LikeInt64    = InInt64 | LikeFloat64
	LikeInt32    = InInt32 | LikeInt64
	LikeBool     = inBool | LikeInt32
	LikeDateTime = inInstant | inLocalTime | LikeText
	LikeDate     = inDate | LikeDateTime
)

func (s Storage) narrowest() Storage { return s & -s }

func (s Storage) field(name string) arrow.Field {
	if s.narrowest() == InUint64 {
		return storedField(name, uint64Type, arrow.PrimitiveTypes.Uint64)
	}
	numbers, fixed := arrow.PrimitiveTypes, arrow.FixedWidthTypes
	return storedField(name, [...]arrow.DataType{
		fixed.Boolean, numbers.Int32, numbers.Int64, nil, numbers.Float32, numbers.Float64, fixed.Date32,
		fixed.Timestamp_us, &arrow.TimestampType{Unit: arrow.Microsecond}, arrow.BinaryTypes.String, arrow.BinaryTypes.Binary,
	}[bits.TrailingZeros16(uint16(s))], nil)
}

// keep returns those of the types that hold the value exactly.
func (s Storage) keep(v *Datum) Storage {
	switch v.Kind {
	case IntegerDatum:
		n := v.Integer
		return s & (InInt64 | LikeText | inBool.when(n>>1 == 0) | InInt32.when(int64(int32(n)) == n) |
			InFloat32.when(int64(float32(n)) == n && n != math.MaxInt64) | InFloat64.when(int64(float64(n)) == n && n != math.MaxInt64))
	case RealDatum:
		return s & (LikeFloat64 | InFloat32.when(float64(float32(v.Real)) == v.Real || math.IsNaN(v.Real)))
	case TextDatum:
		if s&(inDate|inInstant|inLocalTime) != 0 {
			if m, ok := ParseMoment(v.Bytes, AsDayFirst); ok && !m.Swappable {
				return s & (LikeText | inDate.when(!m.Timed) | inInstant.when(m.Zoned) | inLocalTime.when(!m.Zoned))
			}
		}
		fallthrough
	case BlobDatum:
		return s & (InBinary | inString.when(s&inString != 0 && utf8.Valid(v.Bytes)))
	}
	return s
}

// holds reports whether a single type holds the value exactly.
func (s Storage) holds(v *Datum) bool { return s.keep(v) != 0 && !v.isZeroedText() }

func (s Storage) when(condition bool) Storage {
	if condition {
		return s
	}
	return 0
}

// add appends a value to a column of the one type that the survey chose.
func (c *Cells) add(v *Datum, in Storage) {
	real := v.Real
	if v.Kind == IntegerDatum {
		real = float64(v.Integer)
	}
	switch {
	case v.Kind == NullDatum:
		c.Null()
	case in <= InUint64:
		c.bits(uint64(v.Integer))
	case in == InFloat32:
		c.bits(uint64(math.Float32bits(float32(real))))
	case in == InFloat64:
		c.bits(math.Float64bits(real))
	case in <= inLocalTime:
		m, _ := ParseMoment(v.Bytes, AsDayFirst)
		if in == inDate {
			m.Micros /= 86400e6
		}
		c.bits(uint64(m.Micros))
	case v.Kind == IntegerDatum:
		c.Data = strconv.AppendInt(c.Data, v.Integer, 10)
		c.End()
	case v.Kind == RealDatum:
		c.Data = strconv.AppendFloat(c.Data, real, 'f', -1, 64)
		c.End()
	default:
		c.Data = append(c.Data, v.Bytes...)
		c.End()
	}
}
