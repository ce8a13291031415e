package sink

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/iceberg/columns"
)

// Kind is a type of attribute in GeoPackage, FlatGeobuf and Shapefile.
type Kind uint8

// The kinds of attribute. Text is also for whatever has no other.
const (
	String Kind = iota
	Bool
	Int32
	Int64
	Uint64
	Float32
	Float64
	Date
	Timestamp
	Binary
	JSON
)

// exactDigits is how many decimal digits always come back from a double.
const exactDigits = 15

// Attribute is a column that is not the geometry of the features.
type Attribute struct {
	Name string
	Kind Kind
	// Field is the column's place in a batch, and Spelling what the shape's dialect says of it.
	Field    int
	Spelling source.Column

	isGeometry bool
}

// Attributes gives the columns the kinds that a format has, which are all but the lacking ones,
// and notices that say which columns became something else.
func (s Shape) Attributes(format string, lacking ...Kind) (attributes []Attribute, notices []string, err error) {
	schema, _, err := source.Restore(arrow.NewSchema(s.Fields, nil))
	if err != nil {
		return nil, nil, err
	}
	mapped := map[string][]string{}
	var ways []string
	for i, field := range schema.Fields() {
		if s.isFeatureGeometry(i) {
			continue
		}
		a := Attribute{Name: field.Name, Field: i, Spelling: s.Dialect.Column(field.Name), isGeometry: s.Geo.Column(field.Name) != nil}
		var way string
		switch a.Kind, way = kindOf(field.Type); {
		case a.isGeometry:
			a.Kind, way = String, "WKT"
		case a.Kind == Binary && slices.Contains(lacking, Binary):
			a.Kind, way = String, "base64 text"
		case slices.Contains(lacking, a.Kind):
			a.Kind, way = String, "text"
		}
		if way != "" && mapped[way] == nil {
			ways = append(ways, way)
		}
		attributes, mapped[way] = append(attributes, a), append(mapped[way], field.Name)
	}
	for _, way := range ways {
		notices = append(notices, fmt.Sprintf("%s lacks the type of these columns, so they were written as %s: %s", format, way, strings.Join(mapped[way], ", ")))
	}
	return attributes, notices, nil
}

// kindOf also says what a type is written as, unless the kind is the type itself.
func kindOf(t arrow.DataType) (kind Kind, way string) {
	switch t := t.(type) {
	case *arrow.StringType, *arrow.NullType:
		return String, ""
	case *arrow.BooleanType:
		return Bool, ""
	case *arrow.Int32Type:
		return Int32, ""
	case *arrow.Int64Type:
		return Int64, ""
	case *arrow.Uint64Type:
		return Uint64, ""
	case *arrow.Float32Type:
		return Float32, ""
	case *arrow.Float64Type:
		return Float64, ""
	case *arrow.Date32Type:
		return Date, ""
	case *arrow.BinaryType, *arrow.FixedSizeBinaryType:
		return Binary, ""
	case *arrow.TimestampType:
		if t.Unit != arrow.Nanosecond {
			return Timestamp, ""
		}
	case *arrow.Decimal128Type:
		if t.Precision <= exactDigits {
			return Float64, "doubles, which keep all their digits"
		}
	case arrow.NestedType:
		return JSON, "JSON"
	}
	return String, "text"
}

// Rename gives each attribute a name of at most so many bytes, which no other has in any letter
// case. It returns a notice if a name changed. Size measures a name in the file's encoding.
func Rename(format string, attributes []Attribute, most int, size func(string) int, reserved ...string) (notices []string) {
	taken := map[string]bool{}
	for _, name := range reserved {
		taken[strings.ToLower(name)] = true
	}
	var unfit []*Attribute
	for i := range attributes {
		if a := &attributes[i]; size(a.Name) > most || taken[strings.ToLower(a.Name)] {
			unfit = append(unfit, a)
		} else {
			taken[strings.ToLower(a.Name)] = true
		}
	}
	var changes []string
	for _, a := range unfit {
		name, stem, suffix := a.Name, []rune(a.Name), ""
		for n := 2; size(name) > most || taken[strings.ToLower(name)]; name = string(stem) + suffix {
			if size(name) > most {
				stem = stem[:len(stem)-1]
			} else {
				suffix, n = "_"+strconv.Itoa(n), n+1
			}
		}
		changes = append(changes, a.Name+" is "+name)
		a.Name, taken[strings.ToLower(name)] = name, true
	}
	if changes == nil {
		return nil
	}
	return []string{fmt.Sprintf("%s cannot have these names, so they were changed: %s", format, strings.Join(changes, ", "))}
}

// Values reads the attributes of one batch.
type Values struct {
	readers []func(row int, v *source.Datum)
	arrays  []arrow.Array
	row     []source.Datum
	err     error
}

// NewValues reads a batch that has the types of its files.
func NewValues(attributes []Attribute, batch arrow.RecordBatch) *Values {
	v := &Values{row: make([]source.Datum, len(attributes))}
	for _, a := range attributes {
		values := batch.Column(a.Field)
		v.arrays, v.readers = append(v.arrays, values), append(v.readers, v.reader(a, values))
	}
	return v
}

// Row returns the values of a row, which last until the next call. Dates and times are ISO 8601 text.
func (v *Values) Row(row int) ([]source.Datum, error) {
	for i, read := range v.readers {
		if columns.IsNull(v.arrays[i], row) {
			v.row[i].Kind = source.NullDatum
		} else {
			read(row, &v.row[i])
		}
	}
	return v.row, v.err
}

func (v *Values) reader(a Attribute, values arrow.Array) func(int, *source.Datum) {
	switch a.Kind {
	case Bool, Int32, Int64:
		read := columns.Ordered(values).(func(int) int64)
		return func(row int, d *source.Datum) { d.Kind, d.Integer = source.IntegerDatum, read(row) }
	case Uint64:
		read := values.(*array.Uint64).Value
		return func(row int, d *source.Datum) { d.Kind, d.Integer = source.UnsignedDatum, int64(read(row)) }
	case Float32, Float64:
		read, ok := columns.Ordered(values).(func(int) float64)
		if !ok {
			read = func(row int) float64 {
				value, _ := strconv.ParseFloat(string(columns.AppendText(nil, values, row)), 64) // a decimal is a number
				return value
			}
		}
		return func(row int, d *source.Datum) { d.Kind, d.Real = source.RealDatum, read(row) }
	case Binary:
		read := values.(interface{ Value(int) []byte }).Value
		return func(row int, d *source.Datum) { d.Kind, d.Bytes = source.BlobDatum, read(row) }
	case Timestamp:
		moments := values.(*array.Timestamp)
		zoned := moments.DataType().(*arrow.TimestampType).TimeZone != ""
		return func(row int, d *source.Datum) {
			d.Kind, d.Bytes = source.TextDatum, AppendTimestamp(d.Bytes[:0], time.UnixMicro(int64(moments.Value(row))), zoned)
		}
	}
	if text, ok := values.(*array.String); ok {
		data, offsets := text.ValueBytes(), text.ValueOffsets()
		return func(row int, d *source.Datum) {
			d.Kind, d.Bytes = source.TextDatum, data[offsets[row]-offsets[0]:offsets[row+1]-offsets[0]]
		}
	}
	return func(row int, d *source.Datum) {
		text, err := AppendCell(d.Bytes[:0], values, row, a.isGeometry)
		if d.Kind, d.Bytes = source.TextDatum, text; err != nil {
			v.err = fmt.Errorf("column %s: %w", a.Name, err)
		}
	}
}

// AppendTimestamp spells a time as GeoPackage does, in UTC with milliseconds, and with microseconds only if it has any.
func AppendTimestamp(dst []byte, t time.Time, zoned bool) []byte {
	layout := "2006-01-02T15:04:05.000"
	if t.Nanosecond()%1e6 != 0 {
		layout = "2006-01-02T15:04:05.000000"
	}
	if dst = t.UTC().AppendFormat(dst, layout); zoned {
		dst = append(dst, 'Z')
	}
	return dst
}
