package migrate

import (
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/ncruces/go-strftime"
	"go.starlark.net/starlark"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/columns"
)

// constantOf returns a Starlark value as an array of length one.
func constantOf(value starlark.Value, to iceberg.Type) (arrow.Array, error) {
	text, err := scalarText(value)
	if err != nil {
		return nil, err
	}
	builder := array.NewBuilder(memory.DefaultAllocator, columns.ArrowType(to))
	if !columns.AppendExactly(builder, text) {
		return nil, notHeld(text, to)
	}
	return builder.NewArray(), nil
}

// reparse converts the source's values by formatting and parsing them. Values that are not needed become null.
func (f fill) reparse(values arrow.Array, wanted func(row int) bool) (arrow.Array, error) {
	to := f.target.Type
	builder := array.NewBuilder(memory.DefaultAllocator, columns.ArrowType(to))
	builder.Reserve(values.Len())
	raw, isBytes := values.(interface{ Value(int) []byte })
	converted := make([]bool, values.Len())
	var text []byte
	for i := range values.Len() {
		if wanted(i) && !columns.IsNull(values, i) {
			if isBytes {
				text = append(text[:0], raw.Value(i)...)
			} else {
				text = columns.AppendText(text[:0], values, i)
			}
			formatted, ok := f.reformat(string(text))
			switch converted[i] = ok && columns.AppendExactly(builder, formatted); {
			case converted[i]:
			case f.NullOnError:
				f.rejected.Add(1)
			case f.converts:
				return nil, fmt.Errorf(`%w; correct such values first, or pass on_error = "null"`, notHeld(string(text), to))
			default:
				return nil, notHeld(string(text), to)
			}
		}
		if builder.Len() == i {
			builder.AppendNull()
		}
	}
	return nullUnless(builder.NewArray(), converted), nil
}

// reformat turns text in the conversion's format into ISO 8601, or for a string column the other way.
func (f fill) reformat(text string) (string, bool) {
	if f.Format == "" {
		return text, true
	}
	if f.target.Type.Equals(iceberg.StringType{}) {
		if f.source.Type.Equals(iceberg.TimeType{}) {
			text = "1970-01-01T" + text
		}
		moment, ok := columns.ParseMoment(text, isZoned(f.source.Type))
		return strftime.Format(f.Format, moment), ok
	}
	layout := "2006-01-02T15:04:05.999999999"
	if isZoned(f.target.Type) {
		layout = time.RFC3339Nano
	} else if f.target.Type.Equals(iceberg.TimeType{}) {
		layout = "15:04:05.999999999"
	}
	moment, err := strftime.Parse(f.Format, text)
	return moment.Format(layout), err == nil
}

func isZoned(t iceberg.Type) bool {
	return t.Equals(iceberg.TimestampTzType{}) || t.Equals(iceberg.TimestampTzNsType{})
}

func notHeld(text string, to iceberg.Type) error {
	return fmt.Errorf("%s cannot hold %.60q exactly", change.FormatType(to), text)
}
