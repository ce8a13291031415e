package publish

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/portolan"
)

// publicFile is a file of a published collection.
type publicFile struct {
	name string
	// keys are the assets whose content it holds. There are several only if the table's rows cannot be split by asset.
	keys  []string
	rows  bool
	whole bool
}

// publicFiles names each asset's published file after the asset's id, so that its address survives renames and replacements.
// Assets with rows are published as GeoParquet, each under a unique name.
func (c *comparison) publicFiles() []publicFile { return c.publicFilesOf(c.View) }

func (c *comparison) publicFilesOf(view *collection.View) (files []publicFile) {
	taken, whole := map[string]bool{}, view.Table != nil && (view.Foreign || view.FromPortolan)
	add := func(name string, keys []string, rows bool) {
		name = history.FreeName(name, func(name string) bool { return taken[strings.ToLower(name)] })
		files, taken[strings.ToLower(name)] = append(files, publicFile{name, keys, rows, rows && whole}), true
	}
	var converted []string
	keys := history.KeysByID(view.Assets)
	for _, id := range slices.Sorted(maps.Keys(keys)) {
		key := keys[id]
		rows := view.Assets[key].Format != ""
		switch hasCopy := view.Table != nil && (rows || view.Assets[key].Stored != ""); {
		case portolan.IsOwnAsset(key), portolan.IsSource(view.Assets, key, c.Path(".")):
		case !hasCopy && c.Tree.MainFile(c.Name(key)) != c.Name(key): // Portolan lists a Shapefile's parts
		case !hasCopy && portolan.IsGenerated(c.Path(key)):
		case !rows:
			add(stem(id)+path.Ext(key), []string{key}, false)
		case isParquet(id) && !whole:
			add(id, []string{key}, true)
		default:
			converted = append(converted, key)
		}
	}
	switch {
	case whole && len(converted) != 1 && view.Schema.NumFields() > 0:
		add(path.Base(view.Collection)+".parquet", converted, true)
	default:
		for _, key := range converted {
			add(portolan.ConversionOf(view.Assets[key].ID), []string{key}, true)
		}
	}
	slices.SortFunc(files, func(a, b publicFile) int { return strings.Compare(a.name, b.name) })
	return files
}

func stem(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }

func isParquet(file string) bool {
	format, _ := collection.FormatOf(file)
	return format == collection.GeoParquet
}
