package source

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/firn/firn/internal/disk"
)

// Stem returns a path without its extension.
func Stem(path string) string { return strings.TrimSuffix(path, filepath.Ext(path)) }

// Siblings finds the local file named stem plus each suffix. Letter case matters only where several match.
func Siblings(stem string, suffixes ...string) []string {
	dir, base := filepath.Split(stem)
	found := make([]string, len(suffixes))
	for _, name := range namesLike(filepath.Clean(dir), base) {
		if len(name) <= len(base) || !strings.EqualFold(name[:len(base)], base) {
			continue
		}
		if i := slices.Index(suffixes, strings.ToLower(name[len(base):])); i >= 0 && (found[i] == "" || name[:len(base)] == base) {
			found[i] = dir + name
		}
	}
	return slices.DeleteFunc(found, func(path string) bool { return path == "" })
}

// listing is a folder's files by their stems, in lower case.
type listing struct {
	folder os.FileInfo
	byStem map[string][]string
}

// lastListing caches a folder's listing, so that a folder with thousands of Shapefiles is not listed once for each.
var lastListing atomic.Pointer[listing]

// namesLike lists the files of a folder that have a stem, in any letter case.
func namesLike(dir, base string) []string {
	info, err := os.Stat(dir)
	if err != nil {
		return nil
	}
	l := lastListing.Load()
	if l == nil || !os.SameFile(l.folder, info) || !l.folder.ModTime().Equal(info.ModTime()) {
		isStable := disk.IsStableTime(info.ModTime())
		entries, _ := os.ReadDir(dir)
		l = &listing{info, map[string][]string{}}
		for _, entry := range entries {
			key := strings.ToLower(entry.Name())
			if strings.HasSuffix(key, ".shp.xml") {
				key = Stem(key)
			}
			if !entry.IsDir() {
				l.byStem[Stem(key)] = append(l.byStem[Stem(key)], entry.Name())
			}
		}
		if isStable {
			lastListing.Store(l)
		}
	}
	return l.byStem[strings.ToLower(base)]
}
