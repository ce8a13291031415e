package columns

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/text/unicode/norm"
)

const maxNamesListed = 30

// Find returns the field that a user means by a name: the exact one, or else the only one that
// differs just in letter case or in how its accents are encoded.
func Find(fields []arrow.Field, name string) (arrow.Field, error) {
	var alike []arrow.Field
	for _, field := range fields {
		if field.Name == name {
			return field, nil
		}
		if strings.EqualFold(norm.NFC.String(field.Name), norm.NFC.String(name)) {
			alike = append(alike, field)
		}
	}
	switch {
	case len(alike) == 1:
		return alike[0], nil
	case len(alike) > 1:
		return arrow.Field{}, fmt.Errorf("%q could be any of %s; spell it exactly", name, listNames(alike))
	case len(fields) == 0:
		return arrow.Field{}, fmt.Errorf("no column is named %q", name)
	default:
		return arrow.Field{}, fmt.Errorf("no column is named %q; there are %s", name, listNames(fields))
	}
}

func listNames(fields []arrow.Field) string {
	var names []string
	for _, field := range fields[:min(len(fields), maxNamesListed)] {
		names = append(names, field.Name)
	}
	if more := len(fields) - len(names); more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return strings.Join(names, ", ")
}
