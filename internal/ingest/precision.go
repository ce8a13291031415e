package ingest

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/iceberg/columns"
)

// A column of times is stored as Iceberg's own type while its values are whole microseconds, and as
// a count of nanoseconds once one is finer. Files of either sort can share it.

// timeKind names what a column of times holds, or is empty for any other, and says how it is stored.
func timeKind(t arrow.DataType, sourceType string) (kind string, nanoseconds bool) {
	name := t.String()
	if nanoseconds = t.ID() == arrow.INT64; nanoseconds {
		name = sourceType
	}
	switch {
	case strings.HasPrefix(name, "time64["):
		kind = "time of day"
	case strings.HasPrefix(name, "timestamp[") && strings.Contains(name, "tz="):
		kind = "instant"
	case strings.HasPrefix(name, "timestamp["):
		kind = "local time"
	}
	return kind, nanoseconds
}

// fitPrecision returns the column that takes a file's times, and the field as that column reads it.
func (e *evolution) fitPrecision(c *column, field arrow.Field) (*column, arrow.Field) {
	has, hasNanos := timeKind(columns.ArrowType(c.Type), c.State.sourceType)
	given, givenNanos := timeKind(field.Type, SourceTypeOf(field))
	inUse := c.State.holder != "" || !e.mayChange(c)
	switch {
	case has == "" || has != given:
	case hasNanos && givenNanos && !inUse:
		c.State.sourceType = SourceTypeOf(field)
	case hasNanos && (inUse || e.nanoseconds[c.Path()]):
		field.Type, field.Metadata = arrow.PrimitiveTypes.Int64, arrow.NewMetadata([]string{source.TypeKey}, []string{c.State.sourceType})
	case !hasNanos && givenNanos && c.State.holder != "" && e.mayChange(c):
		e.lastID++
		next := &column{NestedField: iceberg.NestedField{ID: e.lastID, Name: c.Name, Type: iceberg.PrimitiveTypes.Int64}, Parent: c.Parent}
		next.State = fitting{isNew: true, holder: c.State.holder, sourceType: SourceTypeOf(field)}
		for _, b := range e.Bindings {
			if name, has := b.names[c]; has {
				delete(b.names, c)
				b.names[next] = name
			}
		}
		if !c.State.isNew && !slices.ContainsFunc(e.Bindings, func(b *Binding) bool { return b.Key == c.State.holder }) {
			e.refined[next] = c.ID
		}
		c = replaceColumn(c, next)
	}
	return c, field
}

// noteNanoseconds finds the columns that some file needs nanoseconds for.
func (e *evolution) noteNanoseconds(prefix string, fields []arrow.Field) {
	for _, field := range fields {
		if kind, nanoseconds := timeKind(field.Type, SourceTypeOf(field)); kind != "" && nanoseconds {
			e.nanoseconds[prefix+field.Name] = true
		}
		e.noteNanoseconds(prefix+field.Name+".", columns.Children(field.Type))
	}
}

// storedFields is the next version's columns, with the ids under which the staying rows have their values.
func (e *evolution) storedFields() []iceberg.NestedField {
	swap := func() {
		for c, id := range e.refined {
			c.ID, e.refined[c] = id, c.ID
		}
	}
	swap()
	defer swap()
	return e.root.Fields(nil)
}
