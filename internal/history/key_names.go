package history

import "github.com/apache/iceberg-go"

// KeyNames lists the columns of a schema's key. The schema may be nil.
func KeyNames(schema *iceberg.Schema) (names []string) {
	if schema == nil {
		return nil
	}
	for _, id := range schema.IdentifierFieldIDs {
		if name, ok := schema.FindColumnName(id); ok {
			names = append(names, name)
		}
	}
	return names
}
