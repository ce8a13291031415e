// Package columns holds Iceberg's columns in Arrow: one Arrow type for each Iceberg type, and the
// reshaping of a batch to another schema.
package columns

import (
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/iceberg-go"
)

// FieldIDKey is the Arrow field metadata that carries an Iceberg field id to and from Parquet.
const FieldIDKey = "PARQUET:field_id"

// ArrowSchema returns the schema in canonical Arrow types. Every field, nested ones too, carries
// its id, and is nullable unless Iceberg requires it.
func ArrowSchema(schema *iceberg.Schema) *arrow.Schema {
	return arrow.NewSchema(arrowFields(schema.Fields()), nil)
}

// ArrowField is [ArrowSchema] for one field.
func ArrowField(field iceberg.NestedField) arrow.Field {
	return arrow.Field{
		Name:     field.Name,
		Type:     ArrowType(field.Type),
		Nullable: !field.Required,
		Metadata: arrow.NewMetadata([]string{FieldIDKey}, []string{strconv.Itoa(field.ID)}),
	}
}

// ArrowType returns the canonical Arrow type. A variant is its stored pair of metadata and value.
func ArrowType(t iceberg.Type) arrow.DataType {
	switch t := t.(type) {
	case *iceberg.StructType:
		return arrow.StructOf(arrowFields(t.FieldList)...)
	case *iceberg.ListType:
		return arrow.ListOfField(ArrowField(t.ElementField()))
	case *iceberg.MapType:
		return arrow.MapOfFields(ArrowField(t.KeyField()), ArrowField(t.ValueField()))
	case iceberg.BooleanType:
		return arrow.FixedWidthTypes.Boolean
	case iceberg.Int32Type:
		return arrow.PrimitiveTypes.Int32
	case iceberg.Int64Type:
		return arrow.PrimitiveTypes.Int64
	case iceberg.Float32Type:
		return arrow.PrimitiveTypes.Float32
	case iceberg.Float64Type:
		return arrow.PrimitiveTypes.Float64
	case iceberg.DecimalType:
		return &arrow.Decimal128Type{Precision: int32(t.Precision()), Scale: int32(t.Scale())}
	case iceberg.DateType:
		return arrow.FixedWidthTypes.Date32
	case iceberg.TimeType:
		return arrow.FixedWidthTypes.Time64us
	case iceberg.TimestampType:
		return &arrow.TimestampType{Unit: arrow.Microsecond}
	case iceberg.TimestampTzType:
		return &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"}
	case iceberg.TimestampNsType:
		return &arrow.TimestampType{Unit: arrow.Nanosecond}
	case iceberg.TimestampTzNsType:
		return &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: "UTC"}
	case iceberg.StringType:
		return arrow.BinaryTypes.String
	case iceberg.UUIDType:
		return extensions.NewUUIDType()
	case iceberg.FixedType:
		return &arrow.FixedSizeBinaryType{ByteWidth: t.Len()}
	case iceberg.BinaryType, iceberg.GeometryType, iceberg.GeographyType:
		return arrow.BinaryTypes.Binary
	case iceberg.VariantType:
		return arrow.StructOf(
			arrow.Field{Name: "metadata", Type: arrow.BinaryTypes.Binary},
			arrow.Field{Name: "value", Type: arrow.BinaryTypes.Binary, Nullable: true},
		)
	default:
		return arrow.Null
	}
}

func arrowFields(fields []iceberg.NestedField) []arrow.Field {
	out := make([]arrow.Field, len(fields))
	for i, field := range fields {
		out[i] = ArrowField(field)
	}
	return out
}

// FieldID returns a field's Iceberg id, or -1 when it has none.
func FieldID(field arrow.Field) int {
	text, _ := field.Metadata.GetValue(FieldIDKey)
	if id, err := strconv.Atoi(text); err == nil {
		return id
	}
	return -1
}

// Children returns the fields of a struct, the element of a list, or the key and value of a map.
func Children(t arrow.DataType) []arrow.Field {
	switch t := t.(type) {
	case *arrow.StructType:
		return t.Fields()
	case *arrow.MapType:
		return []arrow.Field{t.KeyField(), t.ItemField()}
	case arrow.ListLikeType:
		return []arrow.Field{t.ElemField()}
	default:
		return nil
	}
}

// WithChildren returns a struct, list or map with other [Children], and any other type as it is.
func WithChildren(t arrow.DataType, children []arrow.Field) arrow.DataType {
	switch t.ID() {
	case arrow.STRUCT:
		return arrow.StructOf(children...)
	case arrow.MAP:
		return arrow.MapOfFields(children[0], children[1])
	case arrow.LIST:
		return arrow.ListOfField(children[0])
	default:
		return t
	}
}

// MapFields returns the fields with edit applied to each, at every depth, children first.
func MapFields(fields []arrow.Field, edit func(arrow.Field) arrow.Field) []arrow.Field {
	out := make([]arrow.Field, len(fields))
	for i, field := range fields {
		field.Type = WithChildren(field.Type, MapFields(Children(field.Type), edit))
		out[i] = edit(field)
	}
	return out
}
