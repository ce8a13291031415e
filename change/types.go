package change

import (
	"fmt"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/iceberg/schematree"
)

// Promotes reports whether a column can be widened in place: int to long, float to double, or a decimal to more
// precision at the same scale. Equal types are no promotion.
func Promotes(from, to iceberg.Type) bool {
	switch from := from.(type) {
	case iceberg.Int32Type:
		return to.Equals(iceberg.Int64Type{})
	case iceberg.Float32Type:
		return to.Equals(iceberg.Float64Type{})
	case iceberg.DecimalType:
		to, ok := to.(iceberg.DecimalType)
		return ok && to.Scale() == from.Scale() && to.Precision() > from.Precision()
	}
	return false
}

// Equivalent reports whether two types agree in names, required flags and primitive types. Field ids, order and
// docs do not count.
func Equivalent(a, b iceberg.Type) bool {
	if schematree.KindOf(a) != schematree.KindOf(b) {
		return false
	}
	if schematree.KindOf(a) == schematree.Primitive {
		return a.Equals(b)
	}
	others := map[string]iceberg.NestedField{}
	for _, member := range schematree.MembersOf(b) {
		others[member.Name] = member
	}
	for _, member := range schematree.MembersOf(a) {
		other, ok := others[member.Name]
		if !ok || member.Required != other.Required || !Equivalent(member.Type, other.Type) {
			return false
		}
	}
	return len(schematree.MembersOf(a)) == len(schematree.MembersOf(b))
}

// checkFormat refuses a type, or a member of one, that a table's format version lacks. Version 0 has every type.
func checkFormat(t iceberg.Type, version int) error {
	switch t.(type) {
	case iceberg.TimestampNsType, iceberg.TimestampTzNsType, iceberg.UnknownType, iceberg.VariantType,
		iceberg.GeometryType, iceberg.GeographyType:
		if version == 1 || version == 2 {
			return fmt.Errorf("type %s needs table format 3, and the table has format %d", FormatType(t), version)
		}
	}
	for _, member := range schematree.MembersOf(t) {
		if err := checkFormat(member.Type, version); err != nil {
			return err
		}
	}
	return nil
}

// FormatType writes a type as [ParseType] reads it, with the required flags and docs of its members.
func FormatType(t iceberg.Type) string {
	switch t := t.(type) {
	case nil:
		return "?"
	case *iceberg.StructType:
		return "struct<" + joinAs(t.FieldList, func(f iceberg.NestedField) string {
			return formatName(f.Name) + ": " + formatMember(f)
		}) + ">"
	case *iceberg.ListType:
		return "list<" + formatMember(t.ElementField()) + ">"
	case *iceberg.MapType:
		return "map<" + FormatType(t.KeyType) + ", " + formatMember(t.ValueField()) + ">"
	case iceberg.DecimalType:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision(), t.Scale())
	}
	return t.String()
}

func formatMember(f iceberg.NestedField) string {
	text := FormatType(f.Type)
	if f.Required {
		text += " not null"
	}
	if f.Doc != "" {
		text += " comment " + enclose(f.Doc, "'")
	}
	return text
}

func formatName(name string) string {
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return !isWordRune(r) }) {
		return enclose(name, "`")
	}
	return name
}

func enclose(text, quote string) string {
	return quote + strings.ReplaceAll(text, quote, quote+quote) + quote
}
