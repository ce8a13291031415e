// Package leaf holds rows as Parquet sees them: as primitive columns, whose levels stand for nulls
// and nesting. Arrow batches are shredded into such columns. To be sorted, the columns are packed
// into one record for each row, which takes one cache miss to fetch however wide or nested it is.
package leaf

import (
	"slices"

	"github.com/apache/arrow-go/v18/parquet/schema"
)

// Column is one primitive column of some rows. It has an entry for each value, null or empty list.
type Column struct {
	// Tags has one for each entry. A tag below Literal is the definition level of an entry with no
	// value. Literal stands for the next of Literals, and the tags above it for those of Dictionary.
	Tags    []uint16
	Literal uint16
	// Repetition has a level for each entry of a repeated column.
	Repetition []uint8
	Repeated   bool

	Literals, Dictionary Values
}

// NewColumns returns the columns of a schema, with no rows.
func NewColumns(stored *schema.Schema) []Column {
	columns := make([]Column, stored.NumColumns())
	for i := range columns {
		column := stored.Column(i)
		columns[i] = Column{
			Literal: uint16(column.MaxDefinitionLevel()), Repeated: column.MaxRepetitionLevel() > 0,
			Literals: Values{Width: Width(column)},
		}
	}
	return columns
}

// Reset leaves the column with no rows, and its memory for more.
func (c *Column) Reset() {
	c.Tags, c.Repetition = c.Tags[:0], c.Repetition[:0]
	c.Literals.Reset()
}

// Resized returns a slice of this length, in the memory of s if that is large enough.
func Resized[T any](s []T, length int) []T { return slices.Grow(s[:0], length)[:length] }

// Fill sets every element to a value.
func Fill[T any](s []T, value T) {
	for i := range min(len(s), 32) {
		s[i] = value
	}
	for done := 32; done < len(s); done *= 2 {
		copy(s[done:], s[:done])
	}
}
