package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/portolan"
	"github.com/firn/firn/internal/publish/stac"
)

// Place is a working file, and the collection that it belongs to.
type Place struct {
	// Dir is the collection's folder, from the root, and Path the file's path from there.
	// A file in the root has the Dir ".".
	Dir, Path string
	HasRows   bool
	// Layer is set if each layer of the file is its own collection.
	Layer string
}

// FromRoot is the file's path from the root of the project.
func (p Place) FromRoot() string { return path.Join(p.Dir, p.Path) }

// IsData reports whether the file is data, such as rows or a raster. Only such a file starts a new collection.
func (p Place) IsData() bool {
	role := stac.FormatOf(p.Path).Role
	return p.HasRows || role == "data" || role == "visual"
}

// Locate finds the collection of a file, given its path from the root. Normally that is the file's folder, ignoring any
// key=value partition folders. A file without rows belongs to the nearest collection above it, and a raster's own folder
// counts as one scene of a collection. The isNew set holds the collections that are about to be added.
func (t *Tree) Locate(rel string, isNew map[string]bool) Place {
	return t.locate(rel, t.hasRows(rel), isNew)
}

// hasRows reports whether a file should be read as rows. A workbook is read only if its folder has no other file of rows.
func (t *Tree) hasRows(rel string) bool {
	dir := path.Dir(rel)
	if above := t.locate(rel, false, nil); above.Dir != dir && !strings.Contains(above.Path, "=") && t.listedInSTAC(above.Dir)[above.Path] {
		return false // a collection further up has it already
	}
	if MayHaveRows(t.Path(rel)) {
		return true
	}
	if !format.IsWorkbook(t.Path(rel)) {
		return false
	}
	entries, _ := os.ReadDir(t.Path(dir))
	return !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		other := path.Join(dir, entry.Name())
		return t.exists(".", other) && t.whyIgnored(other) == "" && MayHaveRows(t.Path(other)) && !portolan.IsGenerated(t.Path(other))
	})
}

// listedInSTAC returns the files that a folder's collection.json lists as tracked.
func (t *Tree) listedInSTAC(dir string) map[string]bool {
	files, _ := t.listed.LoadOrStore(dir, sync.OnceValue(func() map[string]bool {
		files := map[string]bool{}
		if doc, err := t.ReadSTAC(path.Join(dir, stac.CollectionFile)); err == nil { // the STAC update reports an invalid file
			for _, asset := range stac.Assets(doc) {
				files[asset.Path] = asset.SHA256 != ""
			}
		}
		return files
	}))
	return files.(func() map[string]bool)()
}

// isDataset reports whether a folder, such as a geodatabase, is tracked as one asset and not file by file.
func (t *Tree) isDataset(rel string) bool {
	return format.IsFolder(t.Path(rel)) && !slices.ContainsFunc(format.Parts(t.Path(rel)), func(part string) bool {
		place := t.locate(path.Join(rel, filepath.Base(part)), false, nil)
		return t.listedInSTAC(place.Dir)[place.Path]
	})
}

func (t *Tree) locate(rel string, hasRows bool, isNew map[string]bool) Place {
	dirs := strings.Split(strings.TrimSuffix(rel, "/"), "/")
	dirs = dirs[:len(dirs)-1]
	if i := slices.IndexFunc(dirs, func(dir string) bool { return strings.Contains(dir, "=") }); i > 0 {
		dirs = dirs[:i]
	}
	dir := cmp.Or(strings.Join(dirs, "/"), ".")
	if !hasRows {
		if above := path.Dir(dir); IsRaster(rel) && len(dirs) > 1 && !disk.IsFile(t.Path(above, stac.CatalogFile)) {
			dir = above
		}
		for n := len(dirs); n > 0; n-- {
			if above := strings.Join(dirs[:n], "/"); isNew[above] || t.IsCollection(above) {
				dir = above
				break
			}
		}
	}
	return Place{Dir: dir, Path: strings.TrimPrefix(rel, dir+"/"), HasRows: hasRows}
}

// IsRaster reports whether a file name has the extension of a raster format.
func IsRaster(name string) bool {
	return slices.Contains([]string{".tif", ".tiff", ".jp2"}, strings.ToLower(path.Ext(name)))
}

// MayHaveRows reports whether a file has rows. It is true for an unreadable file, so that adding it reports the error.
func MayHaveRows(file string) bool {
	has, err := format.HasRows(file)
	return has || err != nil
}

// Walk finds every file under a folder but Firn's own. A folder that is ignored as a whole is one
// place, whose path ends in a slash.
func (t *Tree) Walk(ctx context.Context, dir string) (places []Place, err error) {
	files, err := t.walk(dir)
	for _, place := range files {
		places = append(places, t.split(ctx, place)...)
	}
	return append(places, t.layersFor(ctx, dir)...), err
}

// walk is [Tree.Walk] with one place for each file, whatever its layers.
func (t *Tree) walk(dir string) ([]Place, error) {
	var files []string
	err := fs.WalkDir(os.DirFS(t.Path(dir)), ".", func(name string, entry fs.DirEntry, err error) error {
		rel := path.Join(dir, name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return fmt.Errorf("%s: %w", rel, errors.Unwrap(err))
		case name == ".":
		case isOwn(rel) && entry.IsDir():
			return fs.SkipDir
		case entry.IsDir() && t.isDataset(rel):
			files = append(files, rel)
			return fs.SkipDir
		case entry.IsDir() && t.whyIgnored(rel+"/") != "":
			files = append(files, rel+"/")
			return fs.SkipDir
		case entry.IsDir() || isOwn(rel) || !disk.IsFile(t.Path(rel)):
		case !portolan.IsGenerated(t.Path(rel)) && t.MainFile(rel) == rel:
			files = append(files, rel)
		}
		return nil
	})
	places, withRows := make([]Place, len(files)), map[string]bool{}
	for i, rel := range files {
		if !strings.HasSuffix(rel, "/") && !isHiddenOrTemporary(path.Base(rel)) && t.hasRows(rel) {
			places[i] = t.locate(rel, true, nil)
			withRows[places[i].Dir] = withRows[places[i].Dir] || t.whyIgnored(rel) == ""
		}
	}
	for i, rel := range files {
		if !places[i].HasRows {
			places[i] = t.locate(rel, false, withRows)
		}
	}
	return places, err
}

// isOwn recognises what Firn and Git keep in a project.
func isOwn(rel string) bool {
	return rel == MigrationsDir || slices.Contains([]string{PrivateDir, IgnoreFile, ".git", ".gitignore", ".gitattributes"}, path.Base(rel))
}

// MainFile returns the dataset that a file is a part of, such as the .shp of a sidecar, or else the path itself.
func (t *Tree) MainFile(rel string) string {
	main, err := filepath.Rel(t.Root, format.MainFile(t.Path(rel)))
	if main = filepath.ToSlash(main); err != nil || main == path.Dir(rel) && !t.isDataset(main) {
		return rel
	}
	return main
}

// withParts returns the other files of a working file's dataset, followed by the file itself.
func withParts(file string) []string { return append(format.Parts(file), file) }
