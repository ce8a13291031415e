// Package properties reads and writes the table properties that refer to columns.
package properties

import (
	"strconv"
	"strings"
)

// CollectionKey holds the id of the collection that a table is.
const CollectionKey = "firn.collection"

// RetiredKey lists the ids of the retired columns: those that were dropped but stay in the schema,
// because Java readers need the source of every partition field that the table has had.
const RetiredKey = "firn.retired-field-ids"

// FormatRetired is the value of [RetiredKey] for these field ids.
func FormatRetired(ids []int) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.Itoa(id)
	}
	return strings.Join(texts, ",")
}

// Retired returns the field ids of a table's retired columns.
func Retired(properties map[string]string) (ids []int) {
	for text := range strings.SplitSeq(properties[RetiredKey], ",") {
		if id, err := strconv.Atoi(strings.TrimSpace(text)); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}
