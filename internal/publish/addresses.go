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

// publicFilesOf lists the files that a version is published as, by name. Assets with rows are published as GeoParquet.
func (c *comparison) publicFilesOf(view *collection.View) (files []publicFile) {
	taken, whole := map[string]bool{}, view.Table != nil && (view.Foreign || view.FromPortolan)
	var together []string
	for _, key := range slices.Sorted(maps.Keys(view.Assets)) {
		asset := view.Assets[key]
		rows := asset.Format != ""
		switch hasCopy := view.Table != nil && (rows || asset.Stored != ""); {
		case portolan.IsOwnAsset(key), portolan.IsSource(view.Assets, key, c.Path(".")):
		case !hasCopy && c.Tree.MainFile(c.Name(key)) != c.Name(key): // Portolan lists a Shapefile's parts
		case !hasCopy && portolan.IsGenerated(c.Path(key)):
		case rows && whole:
			together = append(together, key)
		default:
			files, taken[strings.ToLower(asset.Published)] = append(files, publicFile{asset.Published, []string{key}, rows, false}), true
		}
	}
	if len(together) == 1 {
		files = append(files, publicFile{view.Assets[together[0]].Published, together, true, true})
	} else if whole && view.Schema.NumFields() > 0 {
		name := history.FreeName(path.Base(view.Collection)+".parquet", func(name string) bool { return taken[strings.ToLower(name)] })
		files = append(files, publicFile{name, together, true, true})
	}
	slices.SortFunc(files, func(a, b publicFile) int { return strings.Compare(a.name, b.name) })
	return files
}

// remoteFilesOf is publicFilesOf for a pull. Portolan may publish a file of rows unconverted, under the name that its asset here
// has as its id.
func (a *download) remoteFilesOf(view *collection.View) []publicFile {
	has := func(name string) bool {
		return a.there.Files[name].Href != "" || a.merge != nil && a.merge.shared[0].sums[name].SHA256 != ""
	}
	files := a.publicFilesOf(view)
	for i, file := range files {
		if id := view.Assets[file.key()].ID; file.rows && !file.whole && !isParquet(id) && has(id) && !has(file.name) {
			files[i].name = id
		}
	}
	return files
}

func stem(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }

func isParquet(file string) bool {
	format, _ := collection.FormatOf(file)
	return format == collection.GeoParquet
}
