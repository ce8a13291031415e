package history

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/iceberg/scan"
)

// assetFiles finds an asset's data files from the lower and upper bounds of the asset column.
type assetFiles struct {
	data []iceberg.ManifestEntry
	// own holds the indexes in data of the files that have rows of only one asset. The other files are in mixed.
	own   map[string][]int
	mixed []assetRange
	// deletes holds the delete files by the data file that they apply to. Those under "" may apply to any.
	deletes map[string][]iceberg.ManifestEntry
}

type assetRange struct {
	at           int
	lower, upper string // both empty if they are not known
}

func groupByAsset(data, deletes []iceberg.ManifestEntry, column int) *assetFiles {
	files := &assetFiles{data: data, own: map[string][]int{}, deletes: map[string][]iceberg.ManifestEntry{}}
	for at, entry := range data {
		file := entry.DataFile()
		lower, upper := string(file.LowerBoundValues()[column]), string(file.UpperBoundValues()[column])
		if lower == upper && upper != "" {
			files.own[lower] = append(files.own[lower], at)
		} else {
			files.mixed = append(files.mixed, assetRange{at, lower, upper})
		}
	}
	for _, entry := range deletes {
		target := scan.DeleteTarget(entry.DataFile())
		files.deletes[target] = append(files.deletes[target], entry)
	}
	return files
}

func (f *assetFiles) of(id string) (data, deletes []iceberg.ManifestEntry) {
	places := slices.Clone(f.own[id])
	for _, r := range f.mixed {
		if r.upper == "" || r.lower <= id && id <= r.upper {
			places = append(places, r.at)
		}
	}
	slices.Sort(places)
	deletes = slices.Clone(f.deletes[""])
	for _, at := range places {
		data, deletes = append(data, f.data[at]), append(deletes, f.deletes[f.data[at].DataFile().FilePath()]...)
	}
	return data, deletes
}
