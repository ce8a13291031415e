package ingest

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/format/csv"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
)

// withFixedTypes returns a file's top-level fields, with the table's type wherever a migration or another engine set it.
// The file's format may lack that type, so [Input.convert] converts the values as they are read.
func (e *evolution) withFixedTypes(in *Input) []arrow.Field {
	fields := in.Source.Schema.Fields()
	placed, _, _ := e.chooseNaming(in, e.root, fields) // fitting the file reports the error
	for i, field := range fields {
		c := placed[field.Name]
		if c == nil || !e.converts(in, field, c) {
			continue
		}
		to := columns.ArrowType(c.Type)
		if isBytes(to) || field.Type.ID() == arrow.FLOAT64 && !arrow.IsFloating(to.ID()) {
			in.Source.ReadAsText(field.Name) // a guess of a number would lose digits
		}
		fields[i] = arrow.Field{Name: field.Name, Type: to, Nullable: true}
		untrue := fmt.Sprintf("column %q is read as text", field.Name)
		in.Source.Notices = slices.DeleteFunc(in.Source.Notices, func(notice string) bool { return strings.HasPrefix(notice, untrue) })
	}
	return fields
}

// converts reports whether a file's field must be converted to its column's type, and has only one meaning there.
func (e *evolution) converts(in *Input, field arrow.Field, c *column) bool {
	from, to := field.Type, columns.ArrowType(c.Type)
	switch {
	case e.owned[c.ID], c.State.isNew, e.whole, !needsParsing(from, to):
		return false
	case takes(c, field) && (e.pulled || to.ID() != arrow.FLOAT32 || !spellsNumbers(in.Source.Format)): // the file widens the column
		return false
	case c.State.geometry != nil, in.Source.Geo.Column(field.Name) != nil:
		return false
	case c.State.sourceType != "", from.ID() == arrow.INT64 && SourceTypeOf(field) != "": // counts of some unit
		return false
	case isBytes(to) && !isBytes(from): // a restore writes base64, but convert_column took the text's own bytes
		return in.Origin.Names.Map()[c.ID] != "" && (from.ID() == arrow.STRING || in.Source.Guesses[field.Name] != nil)
	}
	return to.ID() != arrow.STRING || !isTemporal(from) // convert_column may have spelled those in any format
}

// needsParsing reports whether two primitive types differ by more than [columns.Conform] makes up for.
func needsParsing(from, to arrow.DataType) bool {
	if arrow.TypeEqual(from, to) || from.ID() == arrow.NULL || to.ID() == arrow.NULL ||
		len(columns.Children(from))+len(columns.Children(to)) > 0 || isTemporal(from) && to.ID() == arrow.INT64 {
		return false
	}
	have, haveErr := PrimitiveOf("", from)
	want, wantErr := PrimitiveOf("", to)
	return haveErr == nil && wantErr == nil && !have.Equals(want) && !change.Promotes(have, want)
}

// spellsNumbers reports whether a format holds numbers as text, in which a float cannot be told from a double.
func spellsNumbers(format string) bool {
	return source.GuessesTypes(format) || strings.HasSuffix(format, "Shapefile")
}

func isBytes(t arrow.DataType) bool {
	return t.ID() == arrow.BINARY || t.ID() == arrow.FIXED_SIZE_BINARY
}

func isTemporal(t arrow.DataType) bool {
	return t.ID() == arrow.DATE32 || t.ID() == arrow.TIME64 || t.ID() == arrow.TIMESTAMP
}

// convert gives a batch's columns the types that [evolution.withFixedTypes] chose. It goes by the schema alone, which
// is all that a stage has.
func (in *Input) convert(batch arrow.RecordBatch, schema *arrow.Schema, match columns.Match) (arrow.RecordBatch, error) {
	wanted, at := schema.Fields(), -1
	for i, have := range batch.Schema().Fields() {
		// Trying the next field first keeps wide schemas linear.
		if at++; at >= len(wanted) || !match(have, wanted[at]) {
			at = slices.IndexFunc(wanted, func(want arrow.Field) bool { return match(have, want) })
		}
		if coded, ok := have.Type.(*arrow.DictionaryType); ok {
			have.Type = coded.ValueType
		}
		if at < 0 || !needsParsing(have.Type, wanted[at].Type) {
			continue
		}
		values, err := in.parse(have.Name, batch.Column(i), wanted[at].Type)
		if err != nil {
			return nil, err
		}
		fields, arrays := batch.Schema().Fields(), slices.Clone(batch.Columns())
		fields[i].Type, arrays[i] = values.DataType(), values
		batch = array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, batch.NumRows())
	}
	return batch, nil
}

// parse converts a column through the text of its values, as convert_column does.
func (in *Input) parse(name string, column arrow.Array, to arrow.DataType) (arrow.Array, error) {
	builder := array.NewBuilder(memory.DefaultAllocator, to)
	builder.Reserve(column.Len())
	var text []byte
	for row := range column.Len() {
		values, i := column, row
		if coded, ok := column.(*array.Dictionary); ok && coded.IsValid(row) {
			values, i = coded.Dictionary(), coded.GetValueIndex(row)
		}
		if values.IsNull(i) {
			builder.AppendNull()
			continue
		}
		if raw, ok := values.(interface{ Value(int) []byte }); ok {
			text = append(text[:0], raw.Value(i)...)
		} else {
			text = columns.AppendText(text[:0], values, i)
		}
		if !in.appendExactly(builder, name, text, values.DataType()) {
			stored, _ := PrimitiveOf(name, to) // needsParsing has tried it
			return nil, fmt.Errorf("%w: column %s has the value %s, which does not convert exactly to %s, the type that a migration or another engine gave it. "+
				"Correct the value, or change the column's type with a migration", history.ErrIncompatible, name, source.Excerpt(text), change.FormatType(stored))
		}
	}
	return builder.NewArray(), nil
}

func (in *Input) appendExactly(builder array.Builder, name string, text []byte, from arrow.DataType) (ok bool) {
	to := builder.Type()
	if guess := in.Source.Guesses[name]; from.ID() == arrow.STRING && guess != nil && guess.Unquoted {
		if text, ok = csv.PlainCell(text, to, in.Source.Dialect); !ok || text == nil {
			builder.AppendNull()
			return ok
		}
	}
	switch {
	case from.ID() == arrow.STRING && isBytes(to):
		raw, err := base64.StdEncoding.Strict().AppendDecode(nil, text)
		return err == nil && columns.AppendExactly(builder, string(raw))
	case arrow.IsFloating(from.ID()) && (arrow.IsDecimal(to.ID()) || arrow.IsInteger(to.ID())) && mayBeRounded(string(text), from):
		return false
	}
	return columns.AppendExactly(builder, string(text))
}

// mayBeRounded reports whether a float has more digits than always survive in one, so that it stands for several decimals.
func mayBeRounded(text string, t arrow.DataType) bool {
	most := 15
	if t.ID() == arrow.FLOAT32 {
		most = 6
	}
	mantissa, _, _ := strings.Cut(text, "e")
	return len(strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0")) > most
}
