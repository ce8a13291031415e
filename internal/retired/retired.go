// Package retired reads and writes the list of a table's retired columns: those that were dropped
// but stay in the schema, because Java readers need the source of every past partition field.
package retired

import (
	"strconv"
	"strings"
)

// Key is the table property that holds the list.
const Key = "firn.retired-field-ids"

// Format is the value of [Key] for these field ids.
func Format(ids []int) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.Itoa(id)
	}
	return strings.Join(texts, ",")
}

// IDs returns the field ids of a table's retired columns.
func IDs(properties map[string]string) (ids []int) {
	for text := range strings.SplitSeq(properties[Key], ",") {
		if id, err := strconv.Atoi(strings.TrimSpace(text)); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}
