package pq

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/firn/firn/internal/format/parquet/leaf"
)

const longestStatistic = 1024

func plainSize(values *leaf.Values, physical parquet.Type) int {
	switch physical {
	case parquet.Types.ByteArray:
		return values.Size() + 4*values.Len()
	case parquet.Types.Boolean:
		return (values.Len() + 7) / 8
	}
	return values.Size()
}

func appendPlain(page []byte, values *leaf.Values, physical parquet.Type) []byte {
	page, to := leaf.Extend(page, plainSize(values, physical))
	switch physical {
	case parquet.Types.ByteArray:
		for i := range values.Len() {
			start, end := values.Offsets[i], values.Offsets[i+1]
			binary.LittleEndian.PutUint32(to, uint32(end-start))
			leaf.Move(to[4:], values.Data[start:], int(end-start))
			to = to[4+end-start:]
		}
	case parquet.Types.Boolean:
		clear(to)
		for i, bit := range values.Data {
			to[i/8] |= bit << (i % 8)
		}
	default:
		copy(to, values.Data)
	}
	return page
}

// setRange notes the least and greatest value. Bytes that are not text get none: those of WKB say nothing.
func setRange(stats *metadata.EncodedStatistics, values *leaf.Values, column *schema.Column) {
	if values.Len() == 0 {
		return
	}
	var least, greatest []byte
	switch column.PhysicalType() {
	case parquet.Types.Boolean:
		least, greatest = numberRange[uint8](values)
	case parquet.Types.Int32:
		least, greatest = numberRange[int32](values)
	case parquet.Types.Int64:
		if column.SortOrder() == schema.SortUNSIGNED {
			least, greatest = numberRange[uint64](values)
		} else {
			least, greatest = numberRange[int64](values)
		}
	case parquet.Types.Float:
		least, greatest = numberRange[float32](values)
	case parquet.Types.Double:
		least, greatest = numberRange[float64](values)
	case parquet.Types.ByteArray:
		if _, isText := column.LogicalType().(schema.StringLogicalType); isText {
			least, greatest = textRange(values)
		}
	}
	if least != nil {
		stats.SetMin(least).SetMax(greatest)
	}
}

func numberRange[T uint8 | int32 | int64 | uint64 | float32 | float64](values *leaf.Values) (_, _ []byte) {
	numbers := arrow.GetData[T](values.Data)
	first := slices.IndexFunc(numbers, func(v T) bool { return !math.IsNaN(float64(v)) })
	if first < 0 {
		return nil, nil
	}
	least, greatest := numbers[first], numbers[first]
	for _, v := range numbers[first:] { // NaN fails both tests, and so is left out
		if v < least {
			least = v
		}
		if v > greatest {
			greatest = v
		}
	}
	// A range that ends at zero must take in both of a float's zeros.
	if least == 0 {
		least = T(math.Copysign(0, -1))
	}
	if greatest == 0 {
		greatest = 0
	}
	return arrow.GetBytes([]T{least}), arrow.GetBytes([]T{greatest})
}

// countNaNs counts among the values or, if there are codes, among those that they stand for. It is nil unless they are floats.
func countNaNs(values *leaf.Values, codes []uint16, physical parquet.Type) *int64 {
	switch physical {
	case parquet.Types.Float:
		return new(countNaNsOf(arrow.GetData[float32](values.Data), codes))
	case parquet.Types.Double:
		return new(countNaNsOf(arrow.GetData[float64](values.Data), codes))
	}
	return nil
}

func countNaNsOf[T float32 | float64](numbers []T, codes []uint16) (count int64) {
	for _, v := range numbers {
		if math.IsNaN(float64(v)) {
			count++
		}
	}
	if count == 0 || len(codes) == 0 {
		return count
	}
	count = 0
	for _, code := range codes {
		if math.IsNaN(float64(numbers[code])) {
			count++
		}
	}
	return count
}

func textRange(values *leaf.Values) (least, greatest []byte) {
	least, greatest = values.At(0), values.At(0)
	for i := range values.Len() {
		if text := values.At(i); bytes.Compare(text, least) < 0 {
			least = text
		} else if bytes.Compare(text, greatest) > 0 {
			greatest = text
		}
	}
	if max(len(least), len(greatest)) > longestStatistic {
		return nil, nil
	}
	return append([]byte{}, least...), append([]byte{}, greatest...)
}
