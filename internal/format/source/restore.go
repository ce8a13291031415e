package source

import (
	"fmt"
	"math/big"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/firn/firn/internal/format/parquet/pqread"
)

// TypeKey is the field metadata that names a column's original type, where Iceberg format 2 lacks it.
const TypeKey = pqread.TypeKey

// uint64Type is how unsigned 64-bit integers are stored.
var uint64Type = &arrow.Decimal128Type{Precision: 20}

// storedField makes a field that remembers its original type, if that is not nil.
func storedField(name string, stored, original arrow.DataType) arrow.Field {
	f := arrow.Field{Name: name, Type: stored, Nullable: true}
	if original != nil {
		f.Metadata = arrow.NewMetadata([]string{TypeKey}, []string{original.String()})
	}
	return f
}

// Restore returns the schema with its original types, and a function that converts batches to it.
// A column whose stored type has changed since, as by a migration, is left as it is.
func Restore(schema *arrow.Schema) (*arrow.Schema, func(arrow.RecordBatch) (arrow.RecordBatch, error), error) {
	meta := schema.Metadata()
	restored := arrow.NewSchema(restoreFields(schema.Fields()), &meta)
	return restored, func(batch arrow.RecordBatch) (arrow.RecordBatch, error) {
		columns := make([]arrow.Array, batch.NumCols())
		for i, column := range batch.Columns() {
			data, err := restoreData(column.Data(), restored.Field(i).Type)
			if err != nil {
				return nil, fmt.Errorf("column %q: %w", batch.ColumnName(i), err)
			}
			columns[i] = array.MakeFromData(data)
		}
		return array.NewRecordBatch(restored, columns, batch.NumRows()), nil
	}, nil
}

func restoreFields(fields []arrow.Field) []arrow.Field {
	for i, f := range fields {
		switch t := f.Type.(type) {
		case *arrow.StructType:
			fields[i].Type = arrow.StructOf(restoreFields(t.Fields())...)
		case *arrow.ListType:
			fields[i].Type = arrow.ListOfField(restoreFields(t.Fields())[0])
		case *arrow.MapType:
			entry := restoreFields([]arrow.Field{t.KeyField(), t.ItemField()})
			fields[i].Type = arrow.MapOfFields(entry[0], entry[1])
		default:
			if name, ok := f.Metadata.GetValue(TypeKey); ok {
				meta := f.Metadata.ToMap()
				delete(meta, TypeKey)
				fields[i].Type, fields[i].Metadata = originalType(name, t), arrow.MetadataFrom(meta)
			}
		}
	}
	return fields
}

// OriginalType returns the type that a primitive field had in its file.
func OriginalType(field arrow.Field) arrow.DataType {
	if name, ok := field.Metadata.GetValue(TypeKey); ok {
		return originalType(name, field.Type)
	}
	return field.Type
}

// originalType parses a TypeKey. It returns stored if that is not how the named type is stored.
func originalType(name string, stored arrow.DataType) arrow.DataType {
	_, zone, _ := strings.Cut(strings.TrimSuffix(name, "]"), ", tz=")
	var candidates []arrow.DataType
	switch stored.ID() {
	case arrow.INT64:
		fixed := arrow.FixedWidthTypes
		candidates = []arrow.DataType{
			&arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: zone}, fixed.Time64ns,
			fixed.Duration_s, fixed.Duration_ms, fixed.Duration_us, fixed.Duration_ns,
		}
	case arrow.TIMESTAMP:
		candidates = append(candidates, &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: zone})
	case arrow.DECIMAL128:
		if arrow.TypeEqual(stored, uint64Type) {
			candidates = append(candidates, arrow.PrimitiveTypes.Uint64)
		}
	case arrow.STRING:
		wide := &arrow.Decimal256Type{}
		if _, err := fmt.Sscanf(name, "decimal256(%d, %d)", &wide.Precision, &wide.Scale); err == nil {
			return wide
		}
	}
	for _, t := range candidates {
		if t.String() == name {
			return t
		}
	}
	return stored
}

func restoreData(data arrow.ArrayData, to arrow.DataType) (arrow.ArrayData, error) {
	if arrow.TypeEqual(data.DataType(), to) {
		return data, nil
	}
	switch to := to.(type) {
	case *arrow.Uint64Type:
		return restoreUint64(array.NewDecimal128Data(data))
	case *arrow.Decimal256Type:
		return restoreDecimal256(array.NewStringData(data), to)
	}
	var children []arrow.ArrayData
	if nested, ok := to.(arrow.NestedType); ok {
		for i, f := range nested.Fields() {
			child, err := restoreData(data.Children()[i], f.Type)
			if err != nil {
				return nil, err
			}
			children = append(children, child)
		}
	}
	return array.NewData(to, data.Len(), data.Buffers(), children, data.NullN(), data.Offset()), nil
}

func restoreUint64(from *array.Decimal128) (arrow.ArrayData, error) {
	out := array.NewUint64Builder(memory.DefaultAllocator)
	out.Reserve(from.Len())
	for i, v := range from.Values() {
		switch {
		case from.IsNull(i):
			out.AppendNull()
		case v.HighBits() != 0:
			return nil, fmt.Errorf("%s is not an unsigned 64-bit integer, as the column's other values are", v.BigInt())
		default:
			out.Append(v.LowBits())
		}
	}
	return out.NewArray().Data(), nil
}

func restoreDecimal256(from *array.String, to *arrow.Decimal256Type) (arrow.ArrayData, error) {
	out := array.NewDecimal256Builder(memory.DefaultAllocator, to)
	for i := range from.Len() {
		if from.IsNull(i) {
			out.AppendNull()
			continue
		}
		// Arrow's own parser goes through floating point.
		whole, fraction, _ := strings.Cut(from.Value(i), ".")
		digits, ok := new(big.Int).SetString(whole+fraction, 10)
		if !ok || len(fraction) != int(to.Scale) || digits.BitLen() > 255 {
			return nil, fmt.Errorf("%q is not a %s, as the column's other values are", from.Value(i), to)
		}
		out.Append(decimal256.FromBigInt(digits))
	}
	return out.NewArray().Data(), nil
}
