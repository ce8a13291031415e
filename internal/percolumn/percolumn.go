// Package percolumn keeps the table properties that name a column, such as
// write.metadata.metrics.column.id, with that column. Java refuses to change any property of a
// table whose metrics name a column that is gone.
package percolumn

import (
	"maps"
	"strings"

	"github.com/apache/iceberg-go"
)

const separator = ".column."

// Column returns the column that a property is about, and false if it is about the whole table.
func Column(key string) (name string, ok bool) {
	setting, name, found := strings.Cut(key, separator)
	return name, found && strings.HasPrefix(setting, "write.")
}

// Follow returns a table's properties as they are once its schema has changed: those of a renamed
// column have its new name, and those of a dropped one are gone.
func Follow(properties map[string]string, from, to *iceberg.Schema) map[string]string {
	followed, moved := make(map[string]string, len(properties)), map[string]string{}
	for key, value := range properties {
		var field iceberg.NestedField
		name, known := Column(key)
		if known {
			field, known = from.FindFieldByName(name)
		}
		before, _ := from.FindColumnName(field.ID)
		switch after, kept := to.FindColumnName(field.ID); {
		case !known || after == before:
			followed[key] = value
		case kept:
			moved[strings.TrimSuffix(key, name)+after] = value
		}
	}
	maps.Copy(followed, moved) // over any that named no column
	return followed
}
