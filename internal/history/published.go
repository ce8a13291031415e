package history

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/firn/firn/internal/format"
)

// NameAssets gives each asset a [Asset.Published] name that no other has, in any letter case. In order of precedence, an asset
// gets the name that is given for its key, the one that it had before, the one that it brings from another version, or one
// made from its id. With only ids to go by, the names are those that Firn 0.1.0 published.
func NameAssets(assets, before map[string]Asset, given map[string]string) {
	type wish struct {
		key, name string
		rank      int
	}
	wishes, was := make([]wish, 0, len(assets)), KeysByID(before)
	for key, asset := range assets {
		names := []string{given[key], before[was[asset.ID]].Published, asset.Published, asset.ID}
		name := cmp.Or(names...)
		w := wish{key, asset.withExtension(key, name), slices.Index(names, name)}
		if w.name != name {
			w.rank = len(names)
		}
		wishes = append(wishes, w)
	}
	slices.SortFunc(wishes, func(a, b wish) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), strings.Compare(assets[a.key].ID, assets[b.key].ID))
	})
	taken := make(map[string]bool, len(assets))
	for _, w := range wishes {
		asset := assets[w.key]
		asset.Published = FreeName(w.name, func(name string) bool { return taken[strings.ToLower(name)] })
		assets[w.key], taken[strings.ToLower(asset.Published)] = asset, true
	}
}

// fillNames names the assets of a record that Firn 0.1.0 or Portolan wrote, or that was rebuilt.
func (r *Record) fillNames() {
	for _, asset := range r.Assets {
		if asset.Published == "" {
			NameAssets(r.Assets, nil, nil)
			return
		}
	}
}

// withExtension fits a name to what is published: GeoParquet for an asset with rows, and otherwise the file itself.
func (a Asset) withExtension(key, name string) string {
	stem := strings.TrimSuffix(name, path.Ext(name))
	if a.Format == "" {
		return stem + path.Ext(key)
	} else if as, _ := format.OutputOf(name); as == format.GeoParquet {
		return name
	}
	return stem + ".parquet"
}
