package diff

import (
	"maps"
	"slices"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/ingest"
)

// AssetChanges lists the keys of the assets that differ.
type AssetChanges struct {
	Added   []string `json:"added"`
	Removed []string `json:"removed"`
	Changed []string `json:"changed"`
	// Renamed lists assets that have a new key and the same content. Replaced lists those that have a new key and new content.
	Renamed  []ingest.Rename `json:"renamed"`
	Replaced []ingest.Rename `json:"replaced"`
}

// Count is how many assets differ.
func (c AssetChanges) Count() int {
	return len(c.Added) + len(c.Removed) + len(c.Changed) + len(c.Renamed) + len(c.Replaced)
}

// compareAssets pairs assets by id, and the rest by key.
func compareAssets(before, after map[string]history.Asset) AssetChanges {
	c := AssetChanges{[]string{}, []string{}, []string{}, []ingest.Rename{}, []ingest.Rename{}}
	keysBefore, keysAfter, paired := history.KeysByID(before), history.KeysByID(after), map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(after)) {
		from, had := keysBefore[after[key].ID]
		if earlier, sameKey := before[key]; !had && sameKey && keysAfter[earlier.ID] == "" {
			from, had = key, true
		}
		paired[from] = had
		switch same := before[from].Digest() == after[key].Digest(); {
		case !had:
			c.Added = append(c.Added, key)
		case from != key && same:
			c.Renamed = append(c.Renamed, ingest.Rename{From: from, To: key})
		case from != key:
			c.Replaced = append(c.Replaced, ingest.Rename{From: from, To: key})
		case !same:
			c.Changed = append(c.Changed, key)
		}
	}
	c.Removed = append(c.Removed, slices.DeleteFunc(slices.Sorted(maps.Keys(before)), func(key string) bool { return paired[key] })...)
	return c
}
