package columns

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Match reports whether a field of a batch holds the values of a wanted field.
type Match func(have, want arrow.Field) bool

// ByName matches fields of the same name.
func ByName(have, want arrow.Field) bool { return have.Name == want.Name }

// ByID matches fields of the same Iceberg id, and by name where the wanted field has none.
func ByID(have, want arrow.Field) bool {
	if id := FieldID(want); id >= 0 {
		return FieldID(have) == id
	}
	return ByName(have, want)
}

// Fill returns the values of a field that a batch lacks, or nil for nulls.
type Fill func(want arrow.Field, rows int) (arrow.Array, error)

// Conform reshapes a batch to the target schema, at every depth: it drops, reorders and renames
// fields, fills absent ones with nulls, and converts types where no value changes. Buffers are
// shared wherever they can be. It does not check that required fields have values.
func Conform(batch arrow.RecordBatch, target *arrow.Schema, match Match) (arrow.RecordBatch, error) {
	return ConformFilled(batch, target, match, nil)
}

// ConformFilled is [Conform] with absent fields taken from fill.
func ConformFilled(batch arrow.RecordBatch, target *arrow.Schema, match Match, fill Fill) (arrow.RecordBatch, error) {
	have := make([]arrow.ArrayData, batch.NumCols())
	for i, column := range batch.Columns() {
		have[i] = column.Data()
	}
	shaped, err := shaper{match, fill}.fields(batch.Schema().Fields(), have, target.Fields(), int(batch.NumRows()))
	if err != nil {
		return nil, fmt.Errorf("column %w", err)
	}
	return NewBatch(target, shaped, int(batch.NumRows())), nil
}

// Convert is [Conform] for one column, matching nested fields by name.
func Convert(values arrow.Array, to arrow.DataType) (arrow.Array, error) {
	data, err := shaper{match: ByName}.convert(values.Data(), to)
	if err != nil {
		return nil, err
	}
	return array.MakeFromData(data), nil
}

// Nulls returns an array of nulls.
func Nulls(t arrow.DataType, rows int) arrow.Array {
	builder := array.NewBuilder(memory.DefaultAllocator, t)
	builder.AppendNulls(rows)
	return builder.NewArray()
}

type shaper struct {
	match Match
	fill  Fill
}

func (s shaper) fields(have []arrow.Field, data []arrow.ArrayData, want []arrow.Field, rows int) ([]arrow.ArrayData, error) {
	out := make([]arrow.ArrayData, len(want))
	at := -1
	for i, field := range want {
		// Trying the next field first keeps wide schemas linear.
		if at++; at >= len(have) || !s.match(have[at], field) {
			at = slices.IndexFunc(have, func(h arrow.Field) bool { return s.match(h, field) })
		}
		var err error
		if at >= 0 {
			out[i], err = s.convert(data[at], field.Type)
		} else {
			out[i], err = s.absent(field, rows)
		}
		if err != nil {
			return nil, fmt.Errorf("%q: %w", field.Name, err)
		}
	}
	return out, nil
}

func (s shaper) absent(field arrow.Field, rows int) (arrow.ArrayData, error) {
	if s.fill != nil {
		values, err := s.fill(field, rows)
		if err != nil {
			return nil, err
		}
		if values != nil {
			return values.Data(), nil
		}
	}
	return Nulls(field.Type, rows).Data(), nil
}

func (s shaper) convert(data arrow.ArrayData, to arrow.DataType) (arrow.ArrayData, error) {
	from := data.DataType()
	switch {
	case from.ID() == arrow.DICTIONARY:
		return s.convertCoded(data, to)
	case from.ID() == arrow.STRUCT && to.ID() == arrow.STRUCT:
		children, err := s.fields(Children(from), data.Children(), Children(to), data.Offset()+data.Len())
		if err != nil {
			return nil, err
		}
		return retype(data, to, children...), nil
	case from.ID() == arrow.LIST && to.ID() == arrow.LIST:
		elements, err := s.convert(data.Children()[0], Children(to)[0].Type)
		if err != nil {
			return nil, err
		}
		return retype(data, to, elements), nil
	case from.ID() == arrow.MAP && to.ID() == arrow.MAP:
		entries := data.Children()[0]
		pair := make([]arrow.ArrayData, 2)
		for i, field := range Children(to) {
			var err error
			if pair[i], err = s.convert(entries.Children()[i], field.Type); err != nil {
				return nil, err
			}
		}
		return retype(data, to, retype(entries, to.(*arrow.MapType).Elem(), pair...)), nil
	case arrow.TypeEqual(from, to):
		return data, nil
	case sameLayout(from, to):
		return retype(data, to), nil
	case from.ID() == arrow.NULL || data.NullN() == data.Len():
		return Nulls(to, data.Len()).Data(), nil
	case to.ID() == arrow.INT64 && (from.ID() == arrow.TIMESTAMP || from.ID() == arrow.TIME64):
		return countNanoseconds(data)
	default:
		return cast(array.MakeFromData(data), to)
	}
}

// countNanoseconds converts times to counts of nanoseconds, which is how a table stores times finer than a
// microsecond.
func countNanoseconds(data arrow.ArrayData) (arrow.ArrayData, error) {
	fine := arrow.FixedWidthTypes.Time64ns
	if moments, ok := data.DataType().(*arrow.TimestampType); ok {
		fine = &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: moments.TimeZone}
	}
	counts, err := cast(array.MakeFromData(data), fine)
	if err != nil {
		return nil, err
	}
	return retype(counts, arrow.PrimitiveTypes.Int64), nil
}

func retype(data arrow.ArrayData, to arrow.DataType, children ...arrow.ArrayData) arrow.ArrayData {
	return array.NewData(Holding(to, children), data.Len(), data.Buffers(), children, data.NullN(), data.Offset())
}

// sameLayout reports whether every value of one type is, byte for byte, a value of the other.
func sameLayout(from, to arrow.DataType) bool {
	switch from := storage(from).(type) {
	case *arrow.StringType:
		return to.ID() == arrow.BINARY
	case *arrow.Decimal128Type:
		to, ok := to.(*arrow.Decimal128Type)
		return ok && to.Scale == from.Scale && to.Precision >= from.Precision
	case *arrow.TimestampType:
		to, ok := to.(*arrow.TimestampType)
		return ok && to.Unit == from.Unit
	case *arrow.DurationType:
		return to.ID() == arrow.INT64
	case *arrow.Int64Type: // as Parquet's nanoseconds are decoded
		to, ok := to.(*arrow.TimestampType)
		return ok && to.Unit == arrow.Nanosecond
	case *arrow.FixedSizeBinaryType:
		return arrow.TypeEqual(from, storage(to))
	default:
		return false
	}
}

func storage(t arrow.DataType) arrow.DataType {
	if extension, ok := t.(arrow.ExtensionType); ok {
		return extension.StorageType()
	}
	return t
}

// cast converts within a kind of value (numbers, bytes, moments), and fails if a value would change.
func cast(values arrow.Array, to arrow.DataType) (arrow.ArrayData, error) {
	if extension, ok := values.(array.ExtensionArray); ok {
		values = extension.Storage()
	}
	from := values.DataType()
	if k := kindOf(from); k == "" || k != kindOf(to) {
		return nil, fmt.Errorf("%s values cannot be read as %s", from, to)
	}
	out, err := compute.CastArray(context.Background(), values, compute.SafeCastOptions(to))
	if err != nil {
		return nil, fmt.Errorf("%s values cannot be read as %s: %w", from, to, err)
	}
	if arrow.IsFloating(from.ID()) && to.ID() == arrow.FLOAT32 { // Arrow's safe cast rounds these
		back, err := compute.CastArray(context.Background(), out, compute.SafeCastOptions(from))
		if err != nil || !array.ApproxEqual(values, back, array.WithAbsTolerance(0), array.WithNaNsEqual(true)) {
			return nil, fmt.Errorf("%s values do not fit %s", from, to)
		}
	}
	return out.Data(), nil
}

func kindOf(t arrow.DataType) string {
	switch id := t.ID(); {
	case IsNumber(t):
		return "number"
	case arrow.IsBaseBinary(id), id == arrow.FIXED_SIZE_BINARY:
		return "bytes"
	case id == arrow.DATE32, id == arrow.TIMESTAMP:
		return "moment"
	case id == arrow.TIME32, id == arrow.TIME64:
		return "time of day"
	default:
		return ""
	}
}
