package pqread

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/float16"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/firn/firn/internal/format/parquet/leaf"
)

// leafType is how a primitive Parquet column is held in a table.
type leafType struct {
	stored   arrow.DataType
	buffers  converter
	original arrow.DataType // set where the stored values are not the user's own
	// keepsCodes means that its arrays may have a dictionary.
	keepsCodes bool
	// fallback, if set, is the type to use instead if any value does not fit this one.
	fallback *leafType
	// notice follows the column's name. With no stored type, it says why the column is refused.
	notice string
}

// inNanoseconds is the fallback of a time that is finer than a microsecond.
func inNanoseconds(original arrow.DataType, buffers converter) *leafType {
	return &leafType{
		stored: int64Type, original: original, buffers: buffers,
		notice: "is finer than Iceberg's microseconds, so the table holds it as a count of nanoseconds; export restores its type",
	}
}

// TypeKey is the field metadata that names a column's original type, where Iceberg format 2 lacks it.
const TypeKey = "firn.source-type"

var int64Type = arrow.PrimitiveTypes.Int64

// leafTypeOf chooses the stored type of a column.
func leafTypeOf(column *schema.Column, written writtenField) leafType {
	physical := column.PhysicalType()
	switch logical := column.LogicalType().(type) {
	case schema.NullLogicalType:
		return leafType{stored: arrow.Null}
	case schema.StringLogicalType, schema.EnumLogicalType, schema.JSONLogicalType:
		return leafType{stored: arrow.BinaryTypes.String, buffers: checkedText, keepsCodes: true}
	case schema.DateLogicalType:
		return leafType{stored: arrow.FixedWidthTypes.Date32, buffers: unchanged, keepsCodes: true}
	case schema.UUIDLogicalType:
		return leafType{stored: extensions.NewUUIDType(), buffers: unchanged}
	case schema.Float16LogicalType:
		return leafType{stored: arrow.PrimitiveTypes.Float32, buffers: convertedBytes(func(v []byte) (float32, bool) {
			return halfToFloat(binary.LittleEndian.Uint16(v)), true
		})}
	case schema.DecimalLogicalType:
		return decimalType(physical, logical.Precision(), logical.Scale())
	case schema.TimeLogicalType:
		return timeType(logical.TimeUnit())
	case schema.TimestampLogicalType:
		return timestampType(logical, written.timeZone())
	case schema.IntLogicalType:
		switch {
		case logical.IsSigned():
		case logical.BitWidth() == 32:
			return leafType{stored: int64Type, buffers: converted(func(v int32) (int64, bool) { return int64(uint32(v)), true })}
		case logical.BitWidth() == 64:
			return leafType{stored: &arrow.Decimal128Type{Precision: 20}, original: arrow.PrimitiveTypes.Uint64, buffers: converted(func(v int64) (decimal128.Num, bool) {
				return decimal128.FromU64(uint64(v)), true
			})}
		}
	}
	t := physicalType(column)
	if physical == parquet.Types.Int64 {
		t.original = written.duration()
	}
	return t
}

func physicalType(column *schema.Column) leafType {
	switch column.PhysicalType() {
	case parquet.Types.Boolean:
		return leafType{stored: arrow.FixedWidthTypes.Boolean, buffers: packedBooleans}
	case parquet.Types.Int32:
		return leafType{stored: arrow.PrimitiveTypes.Int32, buffers: unchanged, keepsCodes: true}
	case parquet.Types.Int64:
		return leafType{stored: int64Type, buffers: unchanged, keepsCodes: true}
	case parquet.Types.Float:
		return leafType{stored: arrow.PrimitiveTypes.Float32, buffers: unchanged, keepsCodes: true}
	case parquet.Types.Double:
		return leafType{stored: arrow.PrimitiveTypes.Float64, buffers: unchanged, keepsCodes: true}
	case parquet.Types.FixedLenByteArray:
		return leafType{stored: &arrow.FixedSizeBinaryType{ByteWidth: column.TypeLength()}, buffers: unchanged}
	case parquet.Types.Int96:
		exact := inNanoseconds(&arrow.TimestampType{Unit: arrow.Nanosecond}, convertedBytes(int96Nanos))
		exact.fallback = &leafType{notice: "has times finer than a microsecond, and times outside the years 1678 to 2261, " +
			"and no one type holds both; round it to microseconds"}
		return leafType{stored: &arrow.TimestampType{Unit: arrow.Microsecond}, buffers: convertedBytes(int96Micros), fallback: exact}
	}
	return leafType{stored: arrow.BinaryTypes.Binary, buffers: unchanged}
}

// halfToFloat widens a float16. Arrow's own conversion is wrong for subnormal numbers.
func halfToFloat(bits uint16) float32 {
	if bits&0x7c00 != 0 {
		return float16.FromBits(bits).Float32()
	}
	return math.Float32frombits(uint32(bits&0x8000)<<16 | math.Float32bits(float32(bits&0x3ff)*0x1p-24))
}

// An INT96 is a Julian day, and the nanoseconds within it.
const julianDayOf1970 = 2440588

func int96Parts(v []byte) (day, nanos int64) {
	return int64(int32(binary.LittleEndian.Uint32(v[8:]))), int64(binary.LittleEndian.Uint64(v[:8]))
}

// int96Micros wraps round as Spark does, whose latest times overflow into negative days when it writes them.
func int96Micros(v []byte) (int64, bool) {
	day, nanos := int96Parts(v)
	inRange := math.Abs(float64(day)*microsPerDay+float64(nanos/1000)) <= math.MaxInt64
	return (day-julianDayOf1970)*microsPerDay + nanos/1000, inRange && nanos%1000 == 0
}

func int96Nanos(v []byte) (int64, bool) {
	const perDay = 1000 * microsPerDay
	day, nanos := int96Parts(v)
	day -= julianDayOf1970
	return day*perDay + nanos, math.Abs(float64(day)*perDay+float64(nanos)) < math.MaxInt64
}

func nanosToMicros(v int64) (int64, bool) { return v / 1000, v%1000 == 0 }

func timeType(unit schema.TimeUnitType) leafType {
	t := leafType{stored: arrow.FixedWidthTypes.Time64us, buffers: unchanged, keepsCodes: true}
	switch unit {
	case schema.TimeUnitMillis:
		t.buffers = converted(func(v int32) (int64, bool) { return int64(v) * 1000, true })
	case schema.TimeUnitNanos:
		t.fallback = inNanoseconds(arrow.FixedWidthTypes.Time64ns, t.buffers)
		t.buffers = converted(nanosToMicros)
	}
	return t
}

func timestampType(logical schema.TimestampLogicalType, writtenZone string) leafType {
	stored := &arrow.TimestampType{Unit: arrow.Microsecond}
	t := leafType{stored: stored, buffers: unchanged, keepsCodes: true}
	if logical.IsAdjustedToUTC() {
		stored.TimeZone = "UTC"
	}
	zone := stored.TimeZone
	if zone != "" && writtenZone != "" && writtenZone != zone {
		zone = writtenZone
		t.original = &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: zone}
	}
	switch logical.TimeUnit() {
	case schema.TimeUnitMillis:
		t.buffers = converted(func(v int64) (int64, bool) { return v * 1000, v*1000/1000 == v })
	case schema.TimeUnitNanos:
		t.fallback = inNanoseconds(&arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: zone}, t.buffers)
		t.buffers = converted(nanosToMicros)
	}
	return t
}

func decimalType(physical parquet.Type, precision, scale int32) leafType {
	if precision > decimal128.MaxPrecision {
		t := leafType{stored: arrow.BinaryTypes.String, buffers: decimalText(scale)}
		if precision <= decimal256.MaxPrecision {
			t.original = &arrow.Decimal256Type{Precision: precision, Scale: scale}
		}
		return t
	}
	t := leafType{stored: &arrow.Decimal128Type{Precision: precision, Scale: scale}}
	// A table stores only as many bytes as the precision needs, so a number with more digits could change.
	limit := decimal128.GetMaxValue(precision)
	least := limit.Negate()
	checked := func(n decimal128.Num) (decimal128.Num, bool) { return n, !n.Less(least) && !n.Greater(limit) }
	switch physical {
	case parquet.Types.Int32:
		t.buffers = converted(func(v int32) (decimal128.Num, bool) { return checked(decimal128.FromI64(int64(v))) })
	case parquet.Types.Int64:
		t.buffers = converted(func(v int64) (decimal128.Num, bool) { return checked(decimal128.FromI64(v)) })
	default:
		t.buffers = convertedBytes(func(v []byte) (decimal128.Num, bool) {
			n, fits := bigEndianDecimal(v)
			n, inRange := checked(n)
			return n, fits && inRange
		})
	}
	return t
}

func bigEndianDecimal(v []byte) (decimal128.Num, bool) {
	var hi int64
	if len(v) > 0 {
		hi = int64(int8(v[0]) >> 7)
	}
	lo, fits := uint64(hi), true
	for _, b := range v {
		fits = fits && hi<<8>>8 == hi
		hi, lo = hi<<8|int64(lo>>56), lo<<8|uint64(b)
	}
	return decimal128.New(hi, lo), fits
}

// decimalText spells out decimals with more digits than Iceberg's 38.
func decimalText(scale int32) converter {
	return func(values leaf.Values, s slots) ([]*memory.Buffer, error) {
		if scale > 1000 {
			return nil, fmt.Errorf("its scale is %d", scale)
		}
		divisor := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
		var texts leaf.Values
		texts.Reset()
		for i := range values.Len() {
			v := values.At(i)
			n := new(big.Int).SetBytes(v)
			if len(v) > 0 && v[0] >= 0x80 {
				n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(v))))
			}
			texts.Append([]byte(new(big.Rat).SetFrac(n, divisor).FloatString(int(scale))))
		}
		return unchanged(texts, s)
	}
}
