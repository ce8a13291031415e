// Package sink holds what the writers of all formats share. A [Writer] takes Arrow batches, in the
// types that a table stores, and makes a file.
package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// A Step is the part of handling some rows that has to happen in order.
type Step = func() error

// A Sink takes rows. Prepare does the heavy work, on any goroutine.
type Sink interface {
	Prepare(batch arrow.RecordBatch) (Step, error)
}

// A Borrower is a sink that has no more use for a batch once Prepare returns, so its memory can be used again.
type Borrower interface{ BorrowsBatches() }

// A Writer is a sink that makes a file. Close frees what it holds, whether or not it was finished.
type Writer interface {
	Sink
	Finish() (notices []string, err error)
	Close()
}

// Shape describes the rows that a writer gets.
type Shape struct {
	Fields []arrow.Field
	Geo    *geo.Metadata
	// Measured means that the types and boxes in Geo are exactly those of the rows.
	Measured bool
	// StandIn names a geometry column for the features whose primary geometry is null.
	StandIn string

	// Layer is the name of the rows, in a format that has one.
	Layer string
	// Key names the columns that identify a row. Formats with no order of their own follow it.
	Key []string
	// RowID names a column of whole numbers to use as a GeoPackage's primary key.
	RowID string
	// HighestRowID is the greatest that was ever given out. Programs that edit the file should number new rows above it.
	HighestRowID int64
	// CountInOrder is set if the rows come along a space-filling curve, and counts them.
	CountInOrder func(context.Context) (int64, error)
	// Dialect, if set, asks for a file that reads as exactly these rows, spelled as it says.
	Dialect *source.Dialect
	// Delta, if set, says how the rows differ from those of the file that they replace. It needs Measured.
	Delta *Delta
	// Memory is how many bytes of rows may wait in memory. Zero is a default.
	Memory int64
}

// Delta leads from the rows that a file holds to those that it should. A row may be both removed and added.
type Delta struct {
	// Removed and Added give their rows to a sink, in the fields of the shape.
	Removed, Added func(Sink) error
	// Rows is how many there are afterwards.
	Rows int64
}

// Index returns the position of the field of a name, or -1.
func (s Shape) Index(name string) int {
	return slices.IndexFunc(s.Fields, func(field arrow.Field) bool { return field.Name == name })
}

// Primary returns the primary geometry column and its position, or nil and -1.
func (s Shape) Primary() (*geo.Column, int) {
	if column := s.Geo.PrimaryColumn(); column != nil {
		return column, s.Index(column.Name)
	}
	return nil, -1
}

// refusal is an [errors.ErrUnsupported] that has its own words.
type refusal struct{ error }

func (refusal) Is(target error) bool { return target == errors.ErrUnsupported }

// Refuse returns the error for rows that a format cannot hold. It should name the way out.
func Refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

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
