// Package metrics works out the statistics that a manifest keeps for a data file.
package metrics

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// File holds a data file's statistics by field id. iceberg-go derives them by column name, which
// fails for names with dots.
type File struct {
	sizes, values, nulls, nans map[int]int64
	lower, upper               map[int][]byte
}

// SetOn gives the statistics to a manifest entry.
func (m File) SetOn(b *iceberg.DataFileBuilder) {
	b.ColumnSizes(m.sizes).ValueCounts(m.values).NullValueCounts(m.nulls).NaNValueCounts(m.nans).LowerBoundValues(m.lower).UpperBoundValues(m.upper)
}

// Measure sums up the row groups of a file, as far as the table's metrics modes allow.
func Measure(footer *metadata.FileMetaData, meta table.Metadata) File {
	m := File{map[int]int64{}, map[int]int64{}, map[int]int64{}, map[int]int64{}, map[int][]byte{}, map[int][]byte{}}
	schema, props := meta.CurrentSchema(), meta.Properties()
	for i, column := range footer.Schema.Columns() {
		id := int(column.SchemaNode().FieldID())
		name, inTable := schema.FindColumnName(id)
		if !inTable {
			continue
		}
		mode := cmp.Or(props[table.MetricsModeColumnConfPrefix+"."+name], props[table.DefaultWriteMetricsModeKey], "truncate(16)")
		fieldType, _ := schema.FindTypeByID(id)
		sum := sumChunks(footer, i, boundOrder(fieldType))
		if m.sizes[id] = sum.size; mode == "none" || column.MaxRepetitionLevel() > 0 || sum.nullsUnknown {
			continue
		}
		m.values[id], m.nulls[id] = sum.values, sum.nulls
		if physical := column.PhysicalType(); physical == parquet.Types.Float || physical == parquet.Types.Double {
			// Bounds exclude NaN, and Java and PyIceberg treat a missing NaN count as zero. Without the count, they
			// could delete a whole file based on its bounds, including its NaNs.
			if sum.nansUnknown {
				continue
			}
			m.nans[id] = sum.nans
		}
		if mode == "counts" || sum.boundsUnknown || sum.lower == nil {
			continue
		}
		m.lower[id], m.upper[id] = sum.lower, sum.upper
		width, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(mode, "truncate("), ")"))
		if _, text := fieldType.(iceberg.StringType); text && err == nil {
			m.lower[id] = prefix(sum.lower, width)
			if m.upper[id] = upperPrefix(sum.upper, width); m.upper[id] == nil {
				delete(m.upper, id)
			}
		}
	}
	return m
}

// columnSum is the statistics of one primitive column over all row groups.
type columnSum struct {
	size, values, nulls, nans                int64
	lower, upper                             []byte // nil without a value that is neither null nor NaN
	nullsUnknown, nansUnknown, boundsUnknown bool
}

func sumChunks(footer *metadata.FileMetaData, column int, compare func(a, b []byte) int) columnSum {
	sum := columnSum{boundsUnknown: compare == nil}
	for _, group := range footer.RowGroups {
		chunk := group.Columns[column].MetaData
		sum.size, sum.values = sum.size+chunk.TotalCompressedSize, sum.values+chunk.NumValues
		stats := chunk.Statistics
		if stats == nil || stats.NullCount == nil {
			sum.nullsUnknown = true
			continue
		}
		sum.nulls, sum.nans = sum.nulls+*stats.NullCount, sum.nans+stats.GetNanCount()
		sum.nansUnknown = sum.nansUnknown || stats.NanCount == nil
		switch {
		case sum.boundsUnknown || *stats.NullCount+stats.GetNanCount() == chunk.NumValues:
		case stats.MinValue == nil || stats.MaxValue == nil:
			sum.boundsUnknown = true
		default:
			if sum.lower == nil || compare(stats.MinValue, sum.lower) < 0 {
				sum.lower = stats.MinValue
			}
			if sum.upper == nil || compare(stats.MaxValue, sum.upper) > 0 {
				sum.upper = stats.MaxValue
			}
		}
	}
	return sum
}

// boundOrder compares two bounds, for the types that Parquet and Iceberg serialise alike.
func boundOrder(t iceberg.Type) func(a, b []byte) int {
	le := binary.LittleEndian
	switch t.(type) {
	case iceberg.BooleanType, iceberg.StringType:
		return bytes.Compare
	case iceberg.Int32Type, iceberg.DateType:
		return func(a, b []byte) int { return cmp.Compare(int32(le.Uint32(a)), int32(le.Uint32(b))) }
	case iceberg.Int64Type, iceberg.TimeType, iceberg.TimestampType, iceberg.TimestampTzType:
		return func(a, b []byte) int { return cmp.Compare(int64(le.Uint64(a)), int64(le.Uint64(b))) }
	case iceberg.Float32Type:
		return func(a, b []byte) int {
			return cmp.Compare(math.Float32frombits(le.Uint32(a)), math.Float32frombits(le.Uint32(b)))
		}
	case iceberg.Float64Type:
		return func(a, b []byte) int {
			return cmp.Compare(math.Float64frombits(le.Uint64(a)), math.Float64frombits(le.Uint64(b)))
		}
	}
	return nil
}

func prefix(text []byte, runes int) []byte {
	end := 0
	for ; runes > 0 && end < len(text); runes-- {
		_, size := utf8.DecodeRune(text[end:])
		end += size
	}
	return text[:end]
}

// upperPrefix returns short text that is no less than text, or nil if there is none.
func upperPrefix(text []byte, runes int) []byte {
	short := prefix(text, runes)
	if len(short) == len(text) {
		return text
	}
	for len(short) > 0 {
		last, size := utf8.DecodeLastRune(short)
		short = short[:len(short)-size]
		if last != utf8.RuneError && utf8.ValidRune(last+1) {
			return utf8.AppendRune(bytes.Clone(short), last+1)
		}
	}
	return nil
}
