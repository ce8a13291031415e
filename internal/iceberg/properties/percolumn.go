package properties

import (
	"maps"
	"strings"

	"github.com/apache/iceberg-go"
)

const separator = ".column."

// ColumnOf returns the column that a property is about, and false if it is about the whole table.
func ColumnOf(key string) (name string, ok bool) {
	setting, name, found := strings.Cut(key, separator)
	return name, found && strings.HasPrefix(setting, "write.")
}

// FollowColumns returns a table's properties as they are once its schema has changed: those of a renamed
// column have its new name, and those of a dropped one are gone.
// Java refuses to change any property of a table while one names a column that it lacks.
func FollowColumns(properties map[string]string, from, to *iceberg.Schema) map[string]string {
	followed, moved := make(map[string]string, len(properties)), map[string]string{}
	for key, value := range properties {
		var field iceberg.NestedField
		name, known := ColumnOf(key)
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
