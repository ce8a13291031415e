package worktree

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/format"
)

// A file with several layers gives a collection for each, in a folder beside it: basemap/base.gpkg
// gives basemap/roads and basemap/sites. To each of them it is the working file ../base.gpkg.
const parentPrefix = "../"

// WorkingPath is where an asset's file belongs, from its collection's folder.
func WorkingPath(view *collection.View, key string) string {
	if view.Assets[key].InParent(view.Collection, key) {
		return parentPrefix + key
	}
	return key
}

// keyOf undoes [WorkingPath].
func keyOf(file string) (key string, inParent bool) { return strings.CutPrefix(file, parentPrefix) }

func isWorkingPath(file string) bool {
	key, _ := keyOf(file)
	return filepath.IsLocal(key)
}

// layersIn lists the layers of a file. It is nil for one that cannot be read, so that adding it says what is wrong.
func (t *Tree) layersIn(ctx context.Context, rel string) []string {
	read, _ := t.layers.LoadOrStore(rel, sync.OnceValue(func() []string {
		layers, _ := format.Layers(ctx, t.Path(rel))
		return layers
	}))
	return read.(func() []string)()
}

// split returns a place for each layer of a file, or just the given place if the file is not split into collections. A file
// is not split if it is already an asset of its own folder, or may be the next delivery of such an asset.
func (t *Tree) split(ctx context.Context, place Place) []Place {
	rel := place.FromRoot()
	if place.Dir != path.Dir(rel) || place.Dir == "." || !format.HasLayers(rel) || t.listedInSTAC(place.Dir)[place.Path] ||
		!place.HasRows && !format.IsWorkbook(t.Path(rel)) {
		return []Place{place}
	}
	places := t.layerPlaces(ctx, place)
	if t.isSplit(places) || place.HasRows && (len(places) > 1 || slices.ContainsFunc(places, t.takesLayers)) && !t.IsIgnored(place) && !t.mayReplaceTrackedFile(ctx, place) {
		return places
	}
	return []Place{place}
}

func (t *Tree) layerPlaces(ctx context.Context, place Place) (places []Place) {
	for _, layer := range t.layersIn(ctx, place.FromRoot()) {
		id := ID(place.Dir) + "/" + idPart(layer)
		places = append(places, Place{Dir: path.Join(place.Dir, path.Base(t.Dir(id))), Path: parentPrefix + place.Path, HasRows: true, Layer: layer})
	}
	return places
}

// isSplit reports whether some layer of a file has been added as a collection.
func (t *Tree) isSplit(layers []Place) bool {
	return slices.ContainsFunc(layers, func(layer Place) bool { return t.listedInSTAC(layer.Dir)[layer.Path] })
}

// takesLayers reports whether the layer's collection already has a layer of some multi-layer file.
func (t *Tree) takesLayers(layer Place) bool {
	for file := range t.listedInSTAC(layer.Dir) {
		if _, inParent := keyOf(file); inParent {
			return true
		}
	}
	return false
}

// mayReplaceTrackedFile reports whether a new file may be the next delivery of a file in its folder's own collection. That
// is so if the tracked file is gone or shares a layer name with it. The add then stops to ask, and makes no new collections.
func (t *Tree) mayReplaceTrackedFile(ctx context.Context, place Place) bool {
	isInNew := func(layer string) bool { return slices.Contains(t.layersIn(ctx, place.FromRoot()), layer) }
	for file := range t.listedInSTAC(place.Dir) {
		if format.HasLayers(file) && (!t.exists(place.Dir, file) || slices.ContainsFunc(t.layersIn(ctx, path.Join(place.Dir, file)), isInNew)) {
			return true
		}
	}
	return false
}

// layersFor finds the files in the folder above a collection that have a layer for it.
func (t *Tree) layersFor(ctx context.Context, dir string) (places []Place) {
	parent := path.Dir(dir)
	if parent == "." {
		return nil
	}
	list, _ := t.layered.LoadOrStore(parent, sync.OnceValue(func() (all []Place) {
		entries, _ := os.ReadDir(t.Path(parent))
		for _, entry := range entries {
			if rel := path.Join(parent, entry.Name()); format.HasLayers(rel) && !isHiddenOrTemporary(entry.Name()) && t.exists(".", rel) {
				all = append(all, t.split(ctx, t.Locate(rel, nil))...)
			}
		}
		return all
	}))
	return slices.DeleteFunc(slices.Clone(list.(func() []Place)()), func(place Place) bool { return place.Dir != dir || place.Layer == "" })
}

// lacksLayer reports whether a multi-layer file no longer has this collection's layer.
func (f *Folder) lacksLayer(ctx context.Context, file string, asset Asset) bool {
	if _, inParent := keyOf(file); !inParent || asset.Layer == "" {
		return false
	}
	layers := f.Tree.layersIn(ctx, f.Name(file))
	return layers != nil && !slices.Contains(layers, asset.Layer)
}

// NewLayers lists the layers that an asset's file has gained, if it had only one when it was added.
func (f *Folder) NewLayers(ctx context.Context, item Item) []string {
	asset := f.View.Assets[item.Key]
	if asset.Format == "" || asset.Layer != "" || !format.HasLayers(item.Path) {
		return nil
	}
	layers := f.Tree.layersIn(ctx, f.Name(item.Path))
	if len(layers) < 2 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(layers), func(layer string) bool { return asset.Dialect != nil && layer == asset.Dialect.Layer })
}
