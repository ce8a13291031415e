package collection

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// ErrBadID means that a collection cannot have this id.
var ErrBadID = errors.New("not a collection id")

// CheckID refuses an id unless each part between slashes is lower-case letters, digits, - and _,
// and starts with a letter or digit. The error suggests a spelling that would do.
func CheckID(id string) error {
	parts := strings.Split(id, "/")
	for i, part := range parts {
		parts[i] = slug(part)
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

func slug(text string) string {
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

func checkKeys(files []File) error {
	seen := make(map[string]bool, len(files))
	for _, file := range files {
		if !utf8.ValidString(file.Key) {
			return fmt.Errorf("the name of %q is not UTF-8; rename the file", file.Path)
		}
		if !fs.ValidPath(file.Key) || file.Key == "." {
			return fmt.Errorf("%s: %q is not an asset key: use the file's path inside its collection, with forward slashes", file.Path, file.Key)
		}
		if seen[file.Key] {
			return fmt.Errorf("two files have the asset key %q", file.Key)
		}
		seen[file.Key] = true
	}
	return nil
}
