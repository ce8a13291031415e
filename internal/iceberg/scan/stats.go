package scan

import (
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/iceberg/columns"
)

// FileRanges returns what a file's manifest entry says about its columns.
func (s *Scan) FileRanges(file iceberg.DataFile) columns.Ranges {
	// Each of these getters copies a map.
	lower, upper := sync.OnceValue(file.LowerBoundValues), sync.OnceValue(file.UpperBoundValues)
	nulls := sync.OnceValue(file.NullValueCounts)
	return func(field arrow.Field) columns.Range {
		id := columns.FieldID(field)
		count, counted := nulls()[id]
		return columns.Range{
			Min:     columns.Bound(field.Type, lower()[id]),
			Max:     columns.Bound(field.Type, upper()[id]),
			NoNulls: counted && count == 0,
			AllNull: counted && count == file.Count(),
		}
	}
}

// Ranges returns what the file's footer says about a column in this row group.
func (g *RowGroup) Ranges(field arrow.Field) (r columns.Range) {
	leaf, ok := g.file.leaves[columns.FieldID(field)]
	if !ok {
		return r
	}
	group := g.file.parquet.Meta.RowGroups[g.index]
	chunk := group.Columns[leaf].MetaData
	if chunk == nil || chunk.Statistics == nil {
		return r
	}
	stats := chunk.Statistics
	if stats.NullCount != nil {
		r.NoNulls, r.AllNull = *stats.NullCount == 0, *stats.NullCount == group.NumRows
	}
	column := g.file.parquet.Meta.Schema.Column(leaf)
	r.Min = columns.Bound(field.Type, singleValue(column, field.Type, stats.MinValue))
	r.Max = columns.Bound(field.Type, singleValue(column, field.Type, stats.MaxValue))
	return r
}

// singleValue turns a Parquet bound into Iceberg's form, or nil if it does not mean the same for t.
func singleValue(column *schema.Column, t arrow.DataType, bound []byte) []byte {
	physical, same := column.PhysicalType(), false
	integer := physical == parquet.Types.Int32 || physical == parquet.Types.Int64
	switch logical := column.LogicalType().(type) {
	case schema.DecimalLogicalType:
		wanted, ok := t.(*arrow.Decimal128Type)
		same = ok && wanted.Scale == logical.Scale()
		if integer {
			bound = slices.Clone(bound)
			slices.Reverse(bound)
		}
	case interface{ TimeUnit() schema.TimeUnitType }:
		wanted, ok := t.(arrow.TemporalWithUnit)
		same = ok && logical.TimeUnit() == schema.TimeUnitMicros && wanted.TimeUnit() == arrow.Microsecond
	case schema.IntLogicalType:
		same = logical.IsSigned() && arrow.IsInteger(t.ID())
	case schema.DateLogicalType:
		same = t.ID() == arrow.DATE32
	case schema.StringLogicalType, schema.UUIDLogicalType:
		same = t.ID() == arrow.STRING || t.ID() == arrow.EXTENSION
	case schema.NoLogicalType:
		float := physical == parquet.Types.Float || physical == parquet.Types.Double
		same = integer && arrow.IsInteger(t.ID()) || float && arrow.IsFloating(t.ID()) || t.ID() == arrow.BOOL
	}
	if !same {
		return nil
	}
	return bound
}
