package ingest

import (
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/schematree"
)

// column is a field of a schema that is being fitted to files.
type column = schematree.Node[fitting]

// fitting is what has been learnt about a column from the files so far.
type fitting struct {
	// isNew marks a column that the table does not have yet, whose ID is provisional.
	isNew bool
	// holder is an asset of the next version that has values in the column, and present is set if
	// any has the column at all.
	holder  string
	present bool
	// untyped marks a new column that has had only nulls so far.
	untyped    bool
	sourceType string
	geometry   *history.GeometryField
	// successor takes the column's place after an incompatible retype.
	successor *column
}

// replaceColumn gives a column's place to one of another type, and returns that.
func replaceColumn(c, next *column) *column {
	next.Doc, next.State.present, c.State.successor = c.Doc, c.State.present, next
	c.Parent.Members[c.Position()] = next
	return next
}

// latest returns the column that has replaced c after any retypes, or c itself.
func latest(c *column) *column {
	for c.State.successor != nil {
		c = c.State.successor
	}
	return c
}

// holdsNoElements reports whether a column is a list or map whose values have never had a type.
func holdsNoElements(c *column) bool {
	if c.IsStruct() || len(c.Members) == 0 {
		return false
	}
	values := c.Members[len(c.Members)-1]
	return values.State.holder == "" || holdsNoElements(values)
}

// adopt copies the ids and types that the table assigned to the columns below c.
func adopt(c *column, fields []iceberg.NestedField) {
	byName := make(map[string]iceberg.NestedField, len(fields))
	for _, field := range fields {
		byName[field.Name] = field
	}
	for _, member := range c.Members {
		member.NestedField = byName[member.Name]
		adopt(member, schematree.MembersOf(member.Type))
	}
}
