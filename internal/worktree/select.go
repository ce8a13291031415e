package worktree

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/portolan"
	"github.com/firn/firn/internal/publish/stac"
)

// Selection holds the files of one collection that a command's paths match.
type Selection struct {
	Places []Place
	// Named holds the files that were named explicitly, and dirs holds the folders that were named.
	Named map[string]bool
	dirs  []string
	// sources holds the locations of files that may be outside the folder, by key.
	sources map[string]string
}

func (s *Selection) covers(f *Folder, item Item) bool {
	return s.Named[item.Path] || slices.ContainsFunc(s.dirs, func(dir string) bool { return Within(f.Name(item.Path), dir) || Within(f.Dir, dir) })
}

// Select finds the files that paths match, and groups them by collection id. Its error lists every path that cannot be
// added. The read argument holds the read options, and replace names the file to be replaced, if any.
func (t *Tree) Select(ctx context.Context, paths []string, read collection.File, replace string) (selections map[string]*Selection, notices []string, err error) {
	var problems []error
	var found, named []Place
	var dirs, documents []string // a named file without rows may join a collection that is new in this same call
	starts := map[string]bool{}
	for _, name := range paths {
		rel, err := t.addable(name)
		switch {
		case errors.Is(err, errDescription) && len(paths) > 1: // skip it, since a shell wildcard matches it too
		case err != nil:
			problems = append(problems, err)
		case disk.IsDir(t.Path(rel)) && !t.isDataset(rel):
			files, err := t.walk(rel)
			under := t.layersFor(ctx, rel)
			for _, place := range files {
				under = append(under, t.splitAsAsked(ctx, place, read, replace)...)
			}
			if len(under) == 0 && !t.IsCollection(rel) {
				notices = append(notices, name+" has no files to add")
			}
			found, dirs, problems = append(found, t.gather(rel, under, starts)...), append(dirs, rel), append(problems, err)
		case t.hasRows(rel) || (read.Layer != "" || read.Rows) && format.IsWorkbook(t.Path(rel)):
			for _, place := range t.splitAsAsked(ctx, t.locate(rel, true, nil), read, replace) {
				named, starts[place.Dir] = append(named, place), true
			}
		default:
			documents = append(documents, rel)
		}
	}
	for _, rel := range documents {
		named = append(named, t.splitAsAsked(ctx, t.locate(rel, false, starts), read, replace)...)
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
	for _, dir := range slices.Sorted(maps.Keys(byDir)) {
		problems = append(problems, checkLayerNames(byDir[dir].Places))
	}
	if len(loose) > 0 {
		notices = append(notices, fmt.Sprintf("no data was recognised in %s; name a folder to add its files as they are, or list it in %s", Some(loose), IgnoreFile))
	}
	return selections, notices, errors.Join(problems...)
}

// checkLayerNames refuses two layers of one file that would be one collection.
func checkLayerNames(places []Place) error {
	layers := map[string]string{}
	for _, place := range places {
		if other := layers[place.Path]; other != "" && other != place.Layer {
			return fmt.Errorf("%s: the layers %q and %q would both be the collection %s (%w); rename one, or pick one with --layer",
				place.FromRoot(), other, place.Layer, ID(place.Dir), collection.ErrBadID)
		}
		layers[place.Path] = place.Layer
	}
	return nil
}

// splitAsAsked is like [Tree.split], but does not split a file if the user picked a layer, asked for no rows, or is
// replacing a file of the folder's own collection.
func (t *Tree) splitAsAsked(ctx context.Context, place Place, read collection.File, replace string) []Place {
	places := t.split(ctx, place)
	if places[0].Layer == "" {
		return places
	}
	old, _ := t.Relative(replace)
	replacesOwn := replace != "" && (t.listedInSTAC(place.Dir)[strings.TrimPrefix(old, place.Dir+"/")] || t.listedInSTAC(place.Dir)[replace])
	picked := slices.DeleteFunc(slices.Clone(places), func(layer Place) bool { return layer.Layer != read.Layer })
	switch {
	case len(picked) > 0 && t.isSplit(places):
		return picked
	case read.Layer != "" || read.NoRows || replacesOwn:
		return []Place{place}
	}
	return places
}

// gather adds to starts the collections that the files under a named folder would create. If the folder holds no data files,
// it becomes one collection for all its files.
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

// IsIgnored reports whether an ignore rule matches a file. The rules do not apply to files that are already assets.
func (t *Tree) IsIgnored(place Place) bool { return t.WhyIgnored(place) != "" }

// WhyIgnored returns the reason that a file is ignored, or "" if it is not.
func (t *Tree) WhyIgnored(place Place) string {
	if strings.HasSuffix(place.Path, "/") {
		return t.whyIgnored(place.FromRoot() + "/")
	}
	if _, inParent := keyOf(place.Path); inParent && t.isListed(place.Dir, true) {
		return listedReason
	}
	return t.whyIgnored(place.FromRoot())
}

var errDescription = errors.New("describes the data, and Firn keeps it up to date; add the data files")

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
	case info.IsDir():
		return rel, nil
	case !info.Mode().IsRegular():
		return "", fmt.Errorf("%s is not an ordinary file", name)
	case portolan.IsDescription(rel):
		return "", fmt.Errorf("%s %w", name, errDescription)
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

// SelectAnywhere selects files for a collection from any location, given a map from keys to locations. It also returns items
// for the files outside the collection's folder, which are not in the index.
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

// isLayer reports whether the selection is a layer of a file in the folder above.
func (s *Selection) isLayer() bool {
	return slices.ContainsFunc(s.Places, func(p Place) bool { return p.Layer != "" })
}

// IsOneFolder reports whether selections are of one collection, or of the layers of files in one folder.
func IsOneFolder(selections map[string]*Selection) bool {
	folders := map[string]bool{}
	for id, s := range selections {
		if s.isLayer() {
			id = path.Dir(id)
		}
		folders[id] = true
	}
	return len(folders) == 1
}
