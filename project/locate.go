package project

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/shapefile"
	"github.com/firn/firn/internal/publish/stac"
)

// Collection returns the id that a user means by an id or by the path of a collection's folder.
func (p *Project) Collection(idOrPath string) (string, error) {
	id := path.Clean(filepath.ToSlash(idOrPath))
	if collection.CheckID(id) == nil && p.isCollection(id) {
		return id, nil
	}
	if rel, err := p.relative(idOrPath); err == nil && rel != "." &&
		(collection.CheckID(id) != nil || p.isCollection(rel)) {
		id = rel
	}
	return id, collection.CheckID(id)
}

// isCollection reports whether a folder has been added, without asking the backend.
func (p *Project) isCollection(dir string) bool {
	return dir != "." && isFile(p.path(dir, stac.CollectionFile))
}

// relative returns a path from the root, with forward slashes. A link inside the project counts
// as being where it is, not where it points.
func (p *Project) relative(name string) (string, error) {
	abs, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	for dir, rest := abs, "."; ; dir, rest = filepath.Dir(dir), path.Join(filepath.Base(dir), rest) {
		if real, err := filepath.EvalSymlinks(dir); err == nil && real == p.Root {
			return rest, nil
		}
		if dir == filepath.Dir(dir) {
			break
		}
	}
	real, err := realPath(abs)
	if rel, relErr := filepath.Rel(p.Root, real); err == nil && relErr == nil && filepath.IsLocal(rel) {
		return filepath.ToSlash(rel), nil
	}
	return "", fmt.Errorf("%s is outside the project %s; copy it into a collection's folder first", name, p.Root)
}

// place is a working file's collection, and its key there.
type place struct {
	id, key string
	hasRows bool
	named   bool // the user gave its path, or that of the folder that it is directly in
	alone   bool // the user gave its own path
}

func (f place) byName() place {
	f.named, f.alone = true, true
	return f
}

func (f place) path() string { return path.Join(f.id, f.key) }

// isData tells the files that are reason enough to start a collection.
func (f place) isData() bool {
	role := stac.FormatOf(f.key).Role
	return f.hasRows || role == "data" || role == "visual"
}

// locate finds the collection of the file at a path from the root. It is the file's folder, less
// any key=value folders. A file without rows belongs instead to the nearest collection above it, and
// a raster's own folder is taken for one scene of a collection. isNew names collections not yet added.
func (p *Project) locate(rel string, hasRows bool, isNew map[string]bool) place {
	dirs := strings.Split(rel, "/")
	dirs = dirs[:len(dirs)-1]
	if i := slices.IndexFunc(dirs, func(dir string) bool { return strings.Contains(dir, "=") }); i > 0 {
		dirs = dirs[:i]
	}
	id := strings.Join(dirs, "/")
	if !hasRows {
		above := path.Dir(id)
		if isRaster(rel) && len(dirs) > 1 && !isFile(p.path(above, catalogFile)) {
			id = above
		}
		for n := len(dirs); n > 0; n-- {
			if dir := strings.Join(dirs[:n], "/"); isNew[dir] || p.isCollection(dir) {
				id = dir
				break
			}
		}
	}
	return place{id: id, key: strings.TrimPrefix(rel, id+"/"), hasRows: hasRows}
}

func isRaster(name string) bool {
	return slices.Contains([]string{".tif", ".tiff", ".jp2"}, strings.ToLower(path.Ext(name)))
}

// mayHaveRows gives a file that cannot be read the benefit of the doubt, so that adding it says what is wrong.
func mayHaveRows(path string) bool {
	has, err := format.HasRows(path)
	return has || err != nil
}

// walk finds the files under a folder that could be assets. Those in the root have no id.
func (p *Project) walk(dir string) ([]place, error) {
	var files []string
	err := fs.WalkDir(os.DirFS(p.path(dir)), ".", func(name string, entry fs.DirEntry, err error) error {
		rel := path.Join(dir, name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return fmt.Errorf("%s: %w", rel, errors.Unwrap(err))
		case entry.IsDir() && name != "." && (isLitter(entry.Name()) || rel == migrationsDir || isForeignDir(p.path(rel))):
			return fs.SkipDir
		case entry.IsDir() || isLitter(entry.Name()) || !isFile(p.path(rel)):
		case !isGenerated(p.path(rel)) && !shapefile.IsSidecar(p.path(rel)):
			files = append(files, rel)
		}
		return nil
	})
	places, withRows := make([]place, len(files)), map[string]bool{}
	for i, rel := range files {
		if mayHaveRows(p.path(rel)) {
			places[i] = p.locate(rel, true, nil)
			withRows[places[i].id] = true
		}
	}
	for i, rel := range files {
		if !places[i].hasRows {
			places[i] = p.locate(rel, false, withRows)
		}
		places[i].named = path.Dir(rel) == dir
	}
	return places, err
}

// isLitter recognises hidden files, and what editors and operating systems leave behind.
func isLitter(name string) bool {
	name = strings.ToLower(name)
	if slices.Contains([]string{".zarray", ".zattrs", ".zgroup", ".zmetadata"}, name) { // parts of a Zarr store
		return false
	}
	return name[0] == '.' || name[0] == '~' ||
		slices.Contains([]string{"thumbs.db", "desktop.ini", "__pycache__", "__macosx", "node_modules", "_success"}, name) ||
		slices.ContainsFunc([]string{"~", ".tmp", ".temp", ".bak", ".pyc", ".part", ".crdownload", ".lock", "-wal", "-shm", "-journal"},
			func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// isForeignDir recognises another project, a Python environment and an Iceberg table.
func isForeignDir(dir string) bool {
	metadata, _ := os.ReadDir(filepath.Join(dir, "metadata"))
	return isRoot(dir) || isFile(filepath.Join(dir, "pyvenv.cfg")) ||
		slices.ContainsFunc(metadata, func(e fs.DirEntry) bool { return strings.HasSuffix(e.Name(), ".metadata.json") })
}

// isGenerated recognises the files that Firn and Portolan write to describe a collection.
func isGenerated(file string) bool {
	name := filepath.Base(file)
	switch {
	case isDescription(name), strings.HasSuffix(name, stac.PortolanThumbnail):
		return true
	case name == "items.parquet":
		return mentions(filepath.Join(filepath.Dir(file), stac.CollectionFile), `"geoparquet-items"`)
	case name == "README.md":
		return mentions(file, "Generated by [Portolan]") || mentions(file, stac.GeneratedMark)
	case name == "AGENTS.md":
		return mentions(file, "# AGENTS.md — ") || mentions(file, stac.GeneratedMark)
	case name == filepath.Base(filepath.Dir(file))+".json": // the item of a raster's folder
		return mentions(file, `"stac_version"`)
	}
	return false
}

func isDescription(file string) bool {
	return slices.Contains([]string{stac.CollectionFile, catalogFile, "versions.json"}, path.Base(file))
}

func mentions(file, text string) bool { return bytes.Contains(startOf(file, 1<<20), []byte(text)) }

// startOf is empty for a file that cannot be read.
func startOf(file string, most int64) []byte {
	f, err := os.Open(file)
	if err != nil {
		return nil
	}
	defer f.Close()
	start, _ := io.ReadAll(io.LimitReader(f, most))
	return start
}

// shapefileOf returns the .shp that a sidecar belongs to, or else the path itself.
func (p *Project) shapefileOf(rel string) string {
	if !shapefile.IsSidecar(p.path(rel)) {
		return rel
	}
	entries, _ := os.ReadDir(p.path(path.Dir(rel)))
	for _, entry := range entries {
		if main := path.Join(path.Dir(rel), entry.Name()); slices.Contains(shapefile.Sidecars(p.path(main)), p.path(rel)) {
			return main
		}
	}
	return rel
}

// within reports whether a path from the root is dir, or lies under it.
func within(rel, dir string) bool { return dir == "." || rel == dir || strings.HasPrefix(rel, dir+"/") }

// IsRoot reports whether a path names the project's own folder.
func (p *Project) IsRoot(name string) bool {
	rel, err := p.relative(name)
	return err == nil && rel == "."
}
