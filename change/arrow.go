package change

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/iceberg/schematree"
)

// SchemaFromArrow converts an Arrow schema, with fresh field ids. A field that is not nullable becomes required,
// and its metadata "doc" becomes its doc. Unsigned integers and other types that Iceberg lacks are errors.
func SchemaFromArrow(schema *arrow.Schema) (*iceberg.Schema, error) {
	t, err := typeFromArrow(arrow.StructOf(schema.Fields()...), nil)
	if err != nil {
		return nil, err
	}
	root := nodeOf(iceberg.NestedField{Type: t}, nil)
	root.Number(new(int))
	return iceberg.NewSchema(0, root.Fields(nil)...), nil
}

func typeFromArrow(t arrow.DataType, path Path) (iceberg.Type, error) {
	switch t := t.(type) {
	case *arrow.BooleanType:
		return iceberg.BooleanType{}, nil
	case *arrow.Int8Type, *arrow.Int16Type, *arrow.Int32Type:
		return iceberg.Int32Type{}, nil
	case *arrow.Int64Type:
		return iceberg.Int64Type{}, nil
	case *arrow.Float32Type:
		return iceberg.Float32Type{}, nil
	case *arrow.Float64Type:
		return iceberg.Float64Type{}, nil
	case *arrow.StringType, *arrow.LargeStringType, *arrow.StringViewType:
		return iceberg.StringType{}, nil
	case *arrow.BinaryType, *arrow.LargeBinaryType, *arrow.BinaryViewType:
		return iceberg.BinaryType{}, nil
	case *arrow.FixedSizeBinaryType:
		return iceberg.FixedTypeOf(t.ByteWidth), nil
	case *arrow.Date32Type, *arrow.Date64Type:
		return iceberg.DateType{}, nil
	case *arrow.Time32Type, *arrow.Time64Type:
		return iceberg.TimeType{}, nil
	case *arrow.TimestampType:
		if t.TimeZone != "" {
			return iceberg.TimestampTzType{}, nil
		}
		return iceberg.TimestampType{}, nil
	case arrow.DecimalType:
		if precision, scale := int(t.GetPrecision()), int(t.GetScale()); precision <= 38 && scale >= 0 && scale <= precision {
			return iceberg.DecimalTypeOf(precision, scale), nil
		}
	case *arrow.DictionaryType:
		return typeFromArrow(t.ValueType, path)
	case arrow.ExtensionType:
		if t.ExtensionName() == "arrow.uuid" {
			return iceberg.UUIDType{}, nil
		}
		return typeFromArrow(t.StorageType(), path)
	case *arrow.StructType:
		return nestedFromArrow(schematree.Struct, t.Fields(), path)
	case *arrow.MapType:
		return nestedFromArrow(schematree.Map, []arrow.Field{t.KeyField(), t.ItemField()}, path)
	case arrow.ListLikeType:
		return nestedFromArrow(schematree.List, []arrow.Field{t.ElemField()}, path)
	}
	return nil, fmt.Errorf("column %s: Iceberg has no type for Arrow's %s; cast it to one that it has", path, t)
}

func nestedFromArrow(k schematree.Kind, fields []arrow.Field, path Path) (iceberg.Type, error) {
	members := make([]iceberg.NestedField, len(fields))
	for i, field := range fields {
		t, err := typeFromArrow(field.Type, path.child(field.Name))
		if err != nil {
			return nil, err
		}
		doc, _ := field.Metadata.GetValue("doc")
		members[i] = iceberg.NestedField{Name: field.Name, Type: t, Required: !field.Nullable, Doc: doc}
	}
	return schematree.Nested(k, members), nil
}
