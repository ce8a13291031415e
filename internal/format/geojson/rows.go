package geojson

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"github.com/firn/firn/internal/format/source"
)

// jsonColumn appends JSON values to the builder of their type.
type jsonColumn struct {
	*jsonType
	builder  array.Builder
	children []jsonColumn
	lastRow  int // the last that has a value, where the column is a member of an object
}

func newJSONColumn(t *jsonType, builder array.Builder) jsonColumn {
	column := jsonColumn{jsonType: t, builder: builder}
	switch b := builder.(type) {
	case *array.ListBuilder:
		column.children = []jsonColumn{newJSONColumn(t.element, b.ValueBuilder())}
	case *array.StructBuilder:
		for i, m := range t.members {
			column.children = append(column.children, newJSONColumn(m, b.FieldBuilder(i)))
		}
	}
	return column
}

// featureWriter turns the features of one chunk into rows.
type featureWriter struct {
	jsonCursor
	shapes  geoJSONGeometry
	compact []byte
}

// convert emits the rows of a chunk. Their columns are the id if there is one, the properties and the geometry.
func (s *featureSurvey) convert(chunk source.LoadedChunk, schema *arrow.Schema, emit func(arrow.RecordBatch) error) error {
	batches := source.NewTextBatches(schema, chunk.Rows, emit)
	builders := batches.Fields()
	geometry := builders[len(builders)-1].(*array.BinaryBuilder)
	var id jsonColumn
	if s.id.seen {
		id, builders = newJSONColumn(&s.id, builders[0]), builders[1:]
	}
	properties := jsonColumn{jsonType: &s.properties}
	for i, m := range s.properties.members {
		properties.children = append(properties.children, newJSONColumn(m, builders[i]))
	}

	w := &featureWriter{jsonCursor: jsonCursor{text: chunk.Text}}
	w.shapes.jsonCursor = &w.jsonCursor
	for row := 1; w.nextRecord(); row++ {
		start, isBare, hasGeometry := w.at, false, false
		for more := w.enter('{'); more; more = w.next('}') {
			switch key := w.key(); {
			case string(key) == "type":
				isBare = geometryKind(w.str()) != 0
			case string(key) == "id" && s.id.seen:
				w.member(&id, row)
			case string(key) == "properties" && w.peek() == '{':
				w.members(&properties, row)
			case string(key) == "geometry" && w.peek() == '{' && !hasGeometry:
				geometry.Append(w.shapes.read())
				hasGeometry = true
			default:
				w.skipCoordinates()
			}
		}
		if isBare && !hasGeometry && w.err == nil {
			w.at = start
			geometry.Append(w.shapes.read())
		} else if !hasGeometry {
			geometry.AppendNull()
		}
		if w.err != nil {
			return chunk.ErrorAt(chunk.Text, w.errAt, w.err)
		}
		if s.id.seen {
			id.fill(row)
		}
		properties.fillMembers(row)
		if err := batches.EndRow(); err != nil {
			return err
		}
	}
	return batches.Finish()
}

// members appends the members of an object as the given row of their columns.
func (w *featureWriter) members(object *jsonColumn, row int) {
	i := -1
	for more := w.enter('{'); more; more = w.next('}') {
		if i, _ = object.find(&w.jsonCursor, i+1); i < 0 {
			w.fail(source.ErrChanged)
			return
		}
		w.member(&object.children[i], row)
	}
}

func (w *featureWriter) member(column *jsonColumn, row int) {
	if column.lastRow == row {
		w.fail(source.ErrChanged)
	}
	column.lastRow = row
	w.value(column)
}

// fill makes the given row null unless it has a value.
func (c *jsonColumn) fill(row int) {
	if c.lastRow != row {
		c.lastRow = row
		c.builder.AppendNull()
	}
}

func (c *jsonColumn) fillMembers(row int) {
	for i := range c.children {
		c.children[i].fill(row)
	}
}

func (w *featureWriter) value(column *jsonColumn) {
	if w.isNull() {
		column.builder.AppendNull()
		return
	}
	switch b := column.builder.(type) {
	case *array.StringBuilder:
		if w.peek() == '"' {
			b.BinaryBuilder.Append(w.str())
		} else {
			w.compact = appendCompactJSON(w.compact[:0], w.skip())
			b.BinaryBuilder.Append(w.compact)
		}
	case *extensions.UUIDBuilder, *array.Time64Builder, *array.Date32Builder, *array.TimestampBuilder:
		if !source.AppendSpelled(b, w.str()) {
			w.fail(source.ErrChanged)
		}
	case *array.BooleanBuilder:
		b.Append(w.word() == "true")
	case *array.ListBuilder:
		b.Append(true)
		for more := w.enter('['); more; more = w.next(']') {
			w.value(&column.children[0])
		}
	case *array.StructBuilder:
		b.Append(true)
		object := w.at // no two objects share it, so it serves as a row number
		w.members(column, object)
		column.fillMembers(object)
	default:
		w.numeric(b)
	}
}

func (w *featureWriter) numeric(b array.Builder) {
	if w.isNumber() {
		if !w.number.AppendTo(b) {
			w.fail(source.ErrChanged)
		}
		return
	}
	value, ok := source.NonFinite([]byte(w.word()))
	if floats, isFloat := b.(*array.Float64Builder); ok && isFloat {
		floats.Append(value)
	} else {
		w.fail(source.ErrChanged)
	}
}
