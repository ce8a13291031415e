package worktree

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/publish/stac"
)

// ID returns the id of the collection in a folder, which is given from the root: "Land Use" gives land-use.
func ID(dir string) string {
	parts := strings.Split(dir, "/")
	for i, part := range parts {
		parts[i] = idPart(part)
	}
	return strings.Join(parts, "/")
}

var latinLetters = strings.NewReplacer("ß", "ss", "æ", "ae", "œ", "oe", "ø", "o", "đ", "d", "ð", "d", "ł", "l", "þ", "th", "ı", "i")

func idPart(name string) string {
	if collection.CheckID(name) == nil {
		return name
	}
	plain := latinLetters.Replace(norm.NFD.String(strings.ToLower(name)))
	words := strings.FieldsFunc(history.Slug(plain), func(r rune) bool { return r == '-' })
	// An id has only ASCII letters, so a hash distinguishes names in other alphabets.
	if len(words) == 0 || strings.ContainsFunc(plain, func(r rune) bool { return r > unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) }) {
		sum := sha256.Sum256([]byte(plain))
		words = append(words, fmt.Sprintf("c%x", sum[:3]))
	}
	return strings.Join(words, "-")
}

// Dir returns the folder of a collection, from the root. If there is none yet, that is its id.
// Of several folders that give one id, it is the one that STAC describes.
func (t *Tree) Dir(id string) string {
	if id == "." || t.IsCollection(id) {
		return id
	}
	dir := "."
	for part := range strings.SplitSeq(id, "/") {
		names := t.subfoldersByID(dir)[part]
		described := slices.IndexFunc(names, func(name string) bool {
			return t.IsCollection(path.Join(dir, name)) || disk.IsFile(t.Path(dir, name, stac.CatalogFile))
		})
		switch {
		case described >= 0:
			part = names[described]
		case len(names) > 0 && !slices.Contains(names, part):
			part = names[0]
		}
		dir = path.Join(dir, part)
	}
	return dir
}

func (t *Tree) subfoldersByID(dir string) map[string][]string {
	if known, ok := t.subfolders.Load(dir); ok {
		return known.(map[string][]string)
	}
	byID := map[string][]string{}
	entries, _ := os.ReadDir(t.Path(dir)) // a folder that cannot be listed has none
	for _, entry := range entries {
		if name := entry.Name(); !isHiddenOrTemporary(name) && (entry.IsDir() || entry.Type()&fs.ModeSymlink != 0 && disk.IsDir(t.Path(dir, name))) {
			byID[idPart(name)] = append(byID[idPart(name)], name)
		}
	}
	t.subfolders.Store(dir, byID)
	return byID
}

// CheckDir refuses a folder whose id belongs to another folder.
func (t *Tree) CheckDir(dir string) error {
	owner := t.Dir(ID(dir))
	own, ownErr := os.Stat(t.Path(dir))
	if other, err := os.Stat(t.Path(owner)); err == nil && ownErr == nil && !os.SameFile(own, other) {
		return fmt.Errorf("the folders %q and %q would both be the collection %s (%w); rename one", dir, owner, ID(dir), collection.ErrBadID)
	}
	return nil
}

// IsCollection reports whether a folder has been added, without asking the backend.
func (t *Tree) IsCollection(dir string) bool {
	return dir != "." && disk.IsFile(t.Path(dir, stac.CollectionFile))
}

// Collection returns a collection's id, given either the id or the path of its folder.
func (t *Tree) Collection(idOrPath string) (string, error) {
	id := path.Clean(filepath.ToSlash(idOrPath))
	if filepath.IsLocal(id) && id != "." && t.IsCollection(t.Dir(ID(id))) && !t.IsRoot(idOrPath) {
		return ID(id), nil
	}
	if rel, err := t.Relative(idOrPath); err == nil && rel != "." && (collection.CheckID(id) != nil || t.IsCollection(rel)) {
		if id = rel; disk.IsDir(t.Path(rel)) {
			id = ID(rel)
		}
	}
	return id, collection.CheckID(id)
}

// Quote writes a path as it must be typed into a shell, so that advice can be followed by pasting it.
func Quote(name string) string {
	plain := func(r rune) bool {
		return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("/._-=+:,@", r)
	}
	if strings.IndexFunc(name, func(r rune) bool { return !plain(r) }) < 0 {
		return name
	}
	if !strings.ContainsAny(name, "\"$`\\!") {
		return `"` + name + `"`
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}
