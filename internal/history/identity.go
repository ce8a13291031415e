package history

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// FreeName returns name or, if that is taken, the first of name-2, name-3 and so on that is not.
// The number goes before the extension.
func FreeName(name string, taken func(string) bool) string {
	extension := path.Ext(name)
	stem := strings.TrimSuffix(name, extension)
	for n := 2; taken(name); n++ {
		name = fmt.Sprintf("%s-%d%s", stem, n, extension)
	}
	return name
}

// KeysByID maps each asset's id to its key.
func KeysByID(assets map[string]Asset) map[string]string {
	keys := make(map[string]string, len(assets))
	for key, asset := range assets {
		keys[asset.ID] = key
	}
	return keys
}

// FillIDs gives an id to assets from record format 1 or from Portolan, which have none. The id is the asset's key, because
// that is what its rows hold.
func FillIDs(assets map[string]Asset) {
	for _, key := range slices.Collect(maps.Keys(assets)) {
		if asset := assets[key]; asset.ID == "" {
			asset.ID = key
			assets[key] = asset
		}
	}
}
