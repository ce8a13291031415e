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

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// File holds a data file's statistics by field id. iceberg-go derives them by column name, which
// fails for names with dots.
type File struct {
	sizes, values, nulls map[int]int64
	lower, upper         map[int][]byte
}

func (m File) SetOn(b *iceberg.DataFileBuilder) {
	b.ColumnSizes(m.sizes).ValueCounts(m.values).NullValueCounts(m.nulls).LowerBoundValues(m.lower).UpperBoundValues(m.upper)
}

func Measure(footer *metadata.FileMetaData, meta table.Metadata) File {
	m := File{map[int]int64{}, map[int]int64{}, map[int]int64{}, map[int][]byte{}, map[int][]byte{}}
	schema, props := meta.CurrentSchema(), meta.Properties()
	for i := range footer.Schema.NumColumns() {
		column := footer.Schema.Column(i)
		id := int(column.SchemaNode().FieldID())
		name, _ := schema.FindColumnName(id)
		mode := cmp.Or(props[table.MetricsModeColumnConfPrefix+"."+name], props[table.DefaultWriteMetricsModeKey], "truncate(16)")
		fieldType, _ := schema.FindTypeByID(id)
		compare := boundOrder(fieldType)
		counted := mode != "none" && column.MaxRepetitionLevel() == 0
		bounded := counted && mode != "counts" && compare != nil
		var values, nulls int64
		var lower, upper []byte
		seen := false
		for _, group := range footer.RowGroups {
			chunk := group.Columns[i].MetaData
			m.sizes[id] += chunk.TotalCompressedSize
			values += chunk.NumValues
			stats := chunk.Statistics
			if stats == nil || stats.NullCount == nil {
				counted, bounded = false, false
				continue
			}
			nulls += *stats.NullCount
			switch {
			case !bounded || *stats.NullCount == chunk.NumValues:
			case stats.MinValue == nil || stats.MaxValue == nil:
				bounded = false
			case !seen:
				lower, upper, seen = stats.MinValue, stats.MaxValue, true
			default:
				if compare(stats.MinValue, lower) < 0 {
					lower = stats.MinValue
				}
				if compare(stats.MaxValue, upper) > 0 {
					upper = stats.MaxValue
				}
			}
		}
		if counted {
			m.values[id], m.nulls[id] = values, nulls
		}
		if !bounded || !seen {
			continue
		}
		m.lower[id], m.upper[id] = lower, upper
		width, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(mode, "truncate("), ")"))
		if _, text := fieldType.(iceberg.StringType); text && err == nil {
			m.lower[id] = prefix(lower, width)
			if m.upper[id] = upperPrefix(upper, width); m.upper[id] == nil {
				delete(m.upper, id)
			}
		}
	}
	return m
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
