package history

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// ErrBadID means that a collection cannot have this id.
var ErrBadID = errors.New("not a collection id")

// CheckID refuses an id unless each part between slashes is lower-case letters, digits, - and _,
// and starts with a letter or digit. The error suggests a spelling that would do.
func CheckID(id string) error {
	parts := strings.Split(id, "/")
	for i, part := range parts {
		parts[i] = Slug(part)
	}
	suggestion := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "/")
	if suggestion == id && id != "" {
		return nil
	}
	advice := "use lower-case letters, digits, - and _"
	if suggestion != "" {
		advice += fmt.Sprintf(", as in %q", suggestion)
	}
	return fmt.Errorf("%q is %w: %s", id, ErrBadID, advice)
}

// Slug spells text with only the characters that an id may have.
func Slug(text string) string {
	return strings.TrimLeft(strings.Map(func(r rune) rune {
		switch {
		case 'a' <= r && r <= 'z', '0' <= r && r <= '9', r == '_':
			return r
		case unicode.Is(unicode.Mn, r):
			return -1
		}
		return '-'
	}, norm.NFD.String(strings.ToLower(text))), "-_")
}
