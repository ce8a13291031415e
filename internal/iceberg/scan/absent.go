package scan

import (
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/firn/firn/internal/iceberg/columns"
)

// withMappedIDs gives ids, by name, to the fields of a file that was written without them.
func withMappedIDs(fields []arrow.Field, mapping []iceberg.MappedField) []arrow.Field {
	out := slices.Clone(fields)
	for i, field := range fields {
		at := slices.IndexFunc(mapping, func(m iceberg.MappedField) bool { return slices.Contains(m.Names, field.Name) })
		if at < 0 {
			continue
		}
		out[i].Metadata = arrow.NewMetadata([]string{columns.FieldIDKey}, []string{strconv.Itoa(mapping[at].ID())})
		children := columns.Children(field.Type)
		// A mapping has fixed names for the parts of lists and maps, whatever the file calls them.
		for j, name := range map[arrow.Type][]string{arrow.LIST: {"element"}, arrow.MAP: {"key", "value"}}[field.Type.ID()] {
			children[j].Name = name
		}
		out[i].Type = columns.WithChildren(field.Type, withMappedIDs(children, mapping[at].Fields))
	}
	return out
}

// findField returns a field as the newest schema that has it describes it.
func findField(meta table.Metadata, id int) (iceberg.NestedField, *iceberg.Schema) {
	for _, schema := range slices.Backward(append(slices.Clone(meta.Schemas()), meta.CurrentSchema())) {
		if field, ok := schema.FindFieldByID(id); ok {
			return field, schema
		}
	}
	return iceberg.NestedField{}, nil
}

// absent gives the values of a column that the file lacks: its identity partition value, or else
// its initial default.
func (f *dataFile) absent(want arrow.Field, rows int) (arrow.Array, error) {
	field, schema := findField(f.scan.meta, columns.FieldID(want))
	if schema == nil {
		return nil, nil
	}
	value := field.InitialDefault
	if text, ok := value.(string); ok && (want.Type.ID() == arrow.BINARY || want.Type.ID() == arrow.FIXED_SIZE_BINARY) {
		var err error
		if value, err = hex.DecodeString(text); err != nil {
			return nil, fmt.Errorf("initial default: %w", err)
		}
	}
	if spec := f.scan.meta.PartitionSpecByID(int(f.SpecID())); spec != nil {
		for _, partition := range spec.FieldsBySourceID(field.ID) {
			if _, identity := partition.Transform.(iceberg.IdentityTransform); identity {
				value = f.Partition()[partition.FieldID]
			}
		}
	}
	if value == nil || columns.Children(want.Type) != nil {
		return nil, nil
	}
	literal, err := literalOf(value).To(field.Type)
	if err != nil {
		return nil, err
	}
	encoded, err := literal.MarshalBinary()
	if err != nil {
		return nil, err
	}
	return columns.Convert(columns.Repeat(columns.ArrowType(field.Type), encoded, rows), want.Type)
}

// literalOf wraps a value decoded from a manifest or from JSON.
func literalOf(value any) iceberg.Literal {
	switch value := value.(type) {
	case iceberg.Literal:
		return value
	case iceberg.Decimal:
		return iceberg.NewLiteral(value)
	case iceberg.Date:
		return iceberg.NewLiteral(value)
	case iceberg.Time:
		return iceberg.NewLiteral(value)
	case iceberg.Timestamp:
		return iceberg.NewLiteral(value)
	case iceberg.TimestampNano:
		return iceberg.NewLiteral(value)
	case uuid.UUID:
		return iceberg.NewLiteral(value)
	case []byte:
		return iceberg.NewLiteral(value)
	}
	if number := reflect.ValueOf(value); number.CanFloat() {
		return iceberg.NewLiteral(strconv.FormatFloat(number.Float(), 'f', -1, 64))
	}
	return iceberg.NewLiteral(fmt.Sprint(value))
}
