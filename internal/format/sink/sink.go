// Package sink holds what the writers of all formats share. A [Writer] takes Arrow batches, in the
// types that a table stores, and makes a file.
package sink

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/geo"
)

// A Step is the part of handling some rows that has to happen in order.
type Step = func() error

// A Sink takes rows. Prepare does the heavy work, on any goroutine.
type Sink interface {
	Prepare(batch arrow.RecordBatch) (Step, error)
}

// A Writer is a sink that makes a file.
type Writer interface {
	Sink
	Finish() (notices []string, err error)
}

// Shape describes the rows that a writer gets.
type Shape struct {
	Fields []arrow.Field
	Geo    *geo.Metadata
	// Measured means that the types and boxes in Geo are exactly those of the rows.
	Measured bool
	// StandIn names a geometry column for the features whose primary geometry is null.
	StandIn string
}

// HasField reports whether a field has exactly this name.
func HasField(fields []arrow.Field, name string) bool {
	return slices.ContainsFunc(fields, func(field arrow.Field) bool { return field.Name == name })
}

// FreeFieldName puts a prefix before a name until no field has it.
func FreeFieldName(fields []arrow.Field, name, prefix string) string {
	for HasField(fields, name) {
		name = prefix + name
	}
	return name
}
