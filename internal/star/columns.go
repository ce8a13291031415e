package star

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/change"
)

// ListOf writes a list of items.
func ListOf[T any](items []T, render func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = render(item)
	}
	return List(texts...)
}

// Type writes a type as a migration does.
func Type(t iceberg.Type) string {
	switch t := t.(type) {
	case *iceberg.StructType:
		return Call("struct_of", ListOf(t.FieldList, Column))
	case *iceberg.ListType:
		return Call("list_of", append([]string{Type(t.Element)}, requiredArgument(t.ElementRequired)...)...)
	case *iceberg.MapType:
		return Call("map_of", append([]string{Type(t.KeyType), Type(t.ValueType)}, requiredArgument(t.ValueRequired)...)...)
	}
	return Quote(change.FormatType(t))
}

// Column writes a call of column.
func Column(f iceberg.NestedField) string {
	return Call("column", slices.Concat([]string{Quote(f.Name), Type(f.Type)}, requiredArgument(f.Required), Doc(f.Doc))...)
}

func requiredArgument(required bool) []string {
	if !required {
		return nil
	}
	return []string{"required = True"}
}

// Doc writes the argument doc, if there is a doc.
func Doc(doc string) []string {
	if doc == "" {
		return nil
	}
	return []string{"doc = " + Quote(doc)}
}
