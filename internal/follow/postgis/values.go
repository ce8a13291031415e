package postgis

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

const (
	noSRID = -1
	// hasSRID is the flag, in the type of extended WKB, that says an SRID follows.
	hasSRID = 0x20000000
)

type endianness interface {
	binary.ByteOrder
	binary.AppendByteOrder
}

func byteOrder(wkb []byte) endianness {
	if wkb[0] == 0 {
		return binary.BigEndian
	}
	return binary.LittleEndian
}

// A decoder appends a value in PostgreSQL's binary form to dst, as Arrow holds it.
type decoder func(dst, value []byte) ([]byte, error)

// column collects the values of one column of a query.
type column struct {
	name, expression string
	dataType         arrow.DataType // of the elements, if it is a list
	decode           decoder
	cells            *source.Cells

	isList       bool
	lengths      []int32 // of the lists so far, with -1 for a null
	srid         int64   // of the geometries so far
	declaredSRID int64
}

func (c *column) cast(to string) {
	if c.expression += "::" + to; c.isList {
		c.expression += "[]"
	}
}

func (c *column) field() arrow.Field {
	if c.isList {
		return arrow.Field{Name: c.name, Type: arrow.ListOf(c.dataType), Nullable: true}
	}
	return arrow.Field{Name: c.name, Type: c.dataType, Nullable: true}
}

var errValue = errors.New("the server sent a malformed value")

func (c *column) add(value []byte) error {
	const header = 12 // the number of dimensions, a flag and a type; then each dimension's length and first index
	switch {
	case !c.isList:
		return c.addElement(value)
	case value == nil:
		c.lengths = append(c.lengths, -1)
		return nil
	case len(value) < header:
		return errValue
	case binary.BigEndian.Uint32(value) > 1:
		return errors.New("it has an array of several dimensions; cast it to text with --query")
	}
	var length int32
	for rest := value[min(header+8, len(value)):]; len(rest) >= 4; length++ {
		var element []byte
		size := int(int32(binary.BigEndian.Uint32(rest)))
		if rest = rest[4:]; size > len(rest) {
			return errValue
		} else if size >= 0 {
			element, rest = rest[:size], rest[size:]
		}
		if err := c.addElement(element); err != nil {
			return err
		}
	}
	c.lengths = append(c.lengths, length)
	return nil
}

func (c *column) addElement(value []byte) (err error) {
	if value == nil {
		c.cells.Null()
		return nil
	} else if len(value) > source.MaxFeatureBytes {
		return source.ErrHugeFeature
	}
	c.cells.Data, err = c.decode(c.cells.Data, value)
	c.cells.End()
	return err
}

// take returns the values so far, and starts again.
func (c *column) take() arrow.Array {
	values := c.cells.Take()
	if !c.isList {
		return values
	}
	offsets, present := []int32{0}, array.NewBooleanBuilder(memory.DefaultAllocator)
	for i, length := range c.lengths {
		offsets = append(offsets, offsets[i]+max(length, 0))
		present.Append(length >= 0)
	}
	buffers := []*memory.Buffer{present.NewArray().Data().Buffers()[1], memory.NewBufferBytes(arrow.GetBytes(offsets))}
	c.lengths = c.lengths[:0]
	return array.MakeFromData(array.NewData(c.field().Type, len(offsets)-1, buffers, []arrow.ArrayData{values.Data()}, array.UnknownNullCount, 0))
}

// plainType returns text for any type that it does not know.
func plainType(name string) (arrow.DataType, decoder) {
	const daysTo2000 = 10957 // from Arrow's epoch to PostgreSQL's
	numbers, fixed := arrow.PrimitiveTypes, arrow.FixedWidthTypes
	switch name {
	case "bool":
		return fixed.Boolean, decodeNumber(1)
	case "int2", "int4":
		return numbers.Int32, decodeNumber(4)
	case "int8":
		return numbers.Int64, decodeNumber(8)
	case "float4":
		return numbers.Float32, decodeNumber(4)
	case "float8":
		return numbers.Float64, decodeNumber(8)
	case "time":
		return fixed.Time64us, decodeNumber(8)
	case "date":
		return fixed.Date32, decodeMoment(4, daysTo2000)
	case "timestamp":
		return &arrow.TimestampType{Unit: arrow.Microsecond}, decodeMoment(8, daysTo2000*86400e6)
	case "timestamptz":
		return fixed.Timestamp_us, decodeMoment(8, daysTo2000*86400e6)
	case "uuid":
		return extensions.NewUUIDType(), decodeBytes
	case "bytea":
		return arrow.BinaryTypes.Binary, decodeBytes
	}
	return arrow.BinaryTypes.String, decodeBytes
}

func decodeBytes(dst, value []byte) ([]byte, error) { return append(dst, value...), nil }

func decodeNumber(width int) decoder {
	return func(dst, value []byte) ([]byte, error) {
		if len(value) != width {
			return dst, errValue
		}
		dst = append(dst, value...)
		slices.Reverse(dst[len(dst)-width:])
		return dst, nil
	}
}

func decodeMoment(width int, epoch int64) decoder {
	largest := int64(math.MaxInt64) >> (64 - 8*width)
	return func(dst, value []byte) ([]byte, error) {
		if len(value) != width {
			return dst, errValue
		}
		n := int64(int32(binary.BigEndian.Uint32(value)))
		if width == 8 {
			n = int64(binary.BigEndian.Uint64(value))
		}
		if n < -largest || n > largest-epoch {
			return dst, errors.New("it has an infinite date, which Iceberg cannot hold; turn those into nulls with --query")
		}
		return source.LE.AppendUint64(dst, uint64(n+epoch))[:len(dst)+width], nil
	}
}

// decodeDecimal reads the text of a numeric, which has exactly as many decimals as its column's scale.
func decodeDecimal(precision, scale int32) decoder {
	var digits big.Int
	return func(dst, value []byte) ([]byte, error) {
		whole, fraction, _ := strings.Cut(string(value), ".")
		if _, ok := digits.SetString(whole+fraction, 10); !ok || len(fraction) != int(scale) || digits.BitLen() > 127 {
			return dst, fmt.Errorf("it has %s, which a decimal(%d, %d) cannot hold; cast it to float8 with --query", source.Excerpt(value), precision, scale)
		}
		n := decimal128.FromBigInt(&digits)
		return source.LE.AppendUint64(source.LE.AppendUint64(dst, n.LowBits()), uint64(n.HighBits())), nil
	}
}

// decodeGeometry turns extended WKB into ISO's, and notes its SRID.
func (c *column) decodeGeometry(dst, value []byte) ([]byte, error) {
	if len(value) < 9 {
		return dst, errValue
	}
	var srid int64
	if order := byteOrder(value); order.Uint32(value[1:])&hasSRID != 0 {
		srid = int64(order.Uint32(value[5:]))
	}
	if c.srid != noSRID && c.srid != srid {
		return dst, fmt.Errorf("it has geometries in both SRID %d and SRID %d; give them one with ST_Transform, in --query", c.srid, srid)
	}
	if c.srid = srid; geo.IsCurved(value) {
		return append(dst, value...), nil // publishing turns them into lines
	}
	return geo.ToISO(dst, value)
}
