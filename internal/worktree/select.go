package worktree

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/portolan"
	"github.com/firn/firn/internal/publish/stac"
)

// Selection is the files of one collection that a command's paths stand for.
type Selection struct {
	Places []Place
	// Named holds the files whose own paths were given, and dirs the folders that were.
	Named map[string]bool
	dirs  []string
	// sources holds where files are that need not be in the folder.
	sources map[string]string
}

func (s *Selection) covers(f *Folder, item Item) bool {
	return s.Named[item.Path] || slices.ContainsFunc(s.dirs, func(dir string) bool { return Within(f.Name(item.Path), dir) })
}

// Select finds the files that paths stand for, by the id of their collection. It reports all that it cannot take.
func (t *Tree) Select(paths []string) (selections map[string]*Selection, notices []string, err error) {
	var problems []error
	var found, named []Place
	var dirs, documents []string // a named file without rows may join a collection that is new in this same call
	starts := map[string]bool{}
	for _, name := range paths {
		rel, err := t.addable(name)
		switch {
		case err != nil:
			problems = append(problems, err)
		case disk.IsDir(t.Path(rel)):
			under, err := t.Walk(rel)
			if len(under) == 0 && !t.IsCollection(rel) {
				notices = append(notices, name+" has no files to add")
			}
			found, dirs, problems = append(found, t.gather(rel, under, starts)...), append(dirs, rel), append(problems, err)
		case MayHaveRows(t.Path(rel)):
			named = append(named, t.locate(rel, true, nil))
			starts[named[len(named)-1].Dir] = true
		default:
			documents = append(documents, rel)
		}
	}
	for _, rel := range documents {
		named = append(named, t.locate(rel, false, starts))
	}

	selections = map[string]*Selection{}
	byDir := map[string]*Selection{}
	of := func(dir string) *Selection {
		if byDir[dir] == nil {
			byDir[dir] = &Selection{Named: map[string]bool{}, dirs: dirs}
			selections[ID(dir)], problems = byDir[dir], append(problems, t.CheckDir(dir))
		}
		return byDir[dir]
	}
	for _, place := range named {
		if place.Dir == "." {
			problems = append(problems, fmt.Errorf("%s is in the project's root; move it into a folder, whose name becomes that of its collection", place.Path))
			continue
		}
		s := of(place.Dir)
		s.Places, s.Named[place.Path] = append(s.Places, place), true
	}
	for _, dir := range dirs {
		if t.IsCollection(dir) {
			of(dir)
		}
	}
	var loose []string
	for _, place := range found {
		switch {
		case place.Dir != "." && (starts[place.Dir] || t.IsCollection(place.Dir)):
			s := of(place.Dir)
			s.Places = append(s.Places, place)
		case t.IsIgnored(place):
		case place.IsData():
			notices = append(notices, place.Path+" is left out, because it is not in a collection's folder")
		case place.Dir != "." && !slices.Contains(loose, place.Dir):
			loose = append(loose, place.Dir)
		}
	}
	if len(loose) > 0 {
		notices = append(notices, fmt.Sprintf("no data was recognised in %s; name a folder to add its files as they are, or list it in %s", Some(loose), IgnoreFile))
	}
	return selections, notices, errors.Join(problems...)
}

// gather notes the collections that the files under a named folder start. If that holds only
// documents and the like, it becomes the collection of them all.
func (t *Tree) gather(dir string, under []Place, starts map[string]bool) []Place {
	wanted := slices.DeleteFunc(slices.Clone(under), t.IsIgnored)
	if dir != "." && !disk.IsFile(t.Path(dir, stac.CatalogFile)) && !slices.ContainsFunc(wanted, func(p Place) bool { return p.IsData() || t.IsCollection(p.Dir) }) {
		for i, place := range wanted {
			wanted[i], starts[dir] = Place{Dir: dir, Path: strings.TrimPrefix(place.FromRoot(), dir+"/")}, true
		}
		if len(wanted) > 0 {
			return wanted
		}
	}
	for _, place := range wanted {
		starts[place.Dir] = starts[place.Dir] || place.IsData() || path.Dir(place.FromRoot()) == dir
	}
	return under
}

// IsIgnored reports whether a rule leaves a file out, as long as it is no asset.
func (t *Tree) IsIgnored(place Place) bool { return t.WhyIgnored(place) != "" }

// WhyIgnored names that rule, or is "".
func (t *Tree) WhyIgnored(place Place) string {
	if strings.HasSuffix(place.Path, "/") {
		return t.whyIgnored(place.FromRoot() + "/")
	}
	return t.whyIgnored(place.FromRoot())
}

// addable returns the path from the root of something that the user may add.
func (t *Tree) addable(name string) (string, error) {
	info, err := os.Stat(name)
	if err != nil {
		return "", err
	}
	rel, err := t.Relative(name)
	switch {
	case err != nil:
		return "", err
	case rel != "." && strings.Contains("/"+rel, "/."):
		return "", fmt.Errorf("%s is hidden, and hidden files may hold secrets; rename it to add it", name)
	case strings.EqualFold(path.Ext(rel), ".gdb"):
		return "", fmt.Errorf("%s is a file geodatabase, which Firn cannot read; convert it to GeoPackage or GeoParquet", name)
	case info.IsDir():
		return rel, nil
	case !info.Mode().IsRegular():
		return "", fmt.Errorf("%s is not an ordinary file", name)
	case portolan.IsDescription(rel):
		return "", fmt.Errorf("%s describes the data, and Firn keeps it up to date; add the data files", name)
	}
	return t.MainFile(rel), nil
}

// Some names the first few of a list, for a message.
func Some(names []string) string {
	const shown = 3
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// SelectAnywhere takes files for a collection from wherever they are, by their keys. It returns the
// items of those outside the collection's folder, of which the index knows nothing.
func (f *Folder) SelectAnywhere(locations map[string]string) (s *Selection, outside []Item) {
	s = &Selection{Named: map[string]bool{}, sources: locations}
	for _, key := range slices.Sorted(maps.Keys(locations)) {
		s.Places, s.Named[key] = append(s.Places, Place{Dir: f.Dir, Path: key, HasRows: true}), true
		switch _, tracked := f.View.Assets[key]; {
		case filepath.FromSlash(locations[key]) == f.Path(key):
		case tracked:
			outside = append(outside, Item{Path: key, Key: key, State: Modified})
		default:
			outside = append(outside, Item{Path: key, State: Untracked})
		}
	}
	return s, outside
}
