package lake

import (
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/scan"
)

// isVector tells a deletion vector from a file. Several vectors share one Puffin file, so a
// location does not name one.
func isVector(file iceberg.DataFile) bool { return file.FileFormat() == iceberg.PuffinFile }

// removes reports whether a change may take entries out of the parent's manifests.
func (c SnapshotChange) removes() bool {
	return c.Replace || len(c.Remove) > 0 || slices.ContainsFunc(c.Add, isVector)
}

// removedEntries picks, from all the manifests of the parent, the entries that a change takes out:
// those that it names, the deletes that an added vector replaces, and those left with no data file.
func removedEntries(meta table.Metadata, manifests []scan.Manifest, change SnapshotChange) (map[iceberg.ManifestEntry]bool, error) {
	if !change.removes() {
		return nil, nil
	}
	found, revectored := make(map[string]bool, len(change.Remove)), map[string]bool{}
	for _, location := range change.Remove {
		found[location] = false
	}
	for _, file := range change.Add {
		if isVector(file) {
			revectored[scan.DeleteTarget(file)] = true
		}
	}
	removed := map[iceberg.ManifestEntry]bool{}
	var data, deletes []iceberg.ManifestEntry
	for _, file := range change.Add {
		if change.Sequence != nil && file.ContentType() == iceberg.EntryContentData { // old enough for deletes to apply
			data = append(data, iceberg.NewManifestEntry(iceberg.EntryStatusADDED, nil, change.Sequence, nil, file))
		}
	}
	for _, manifest := range manifests {
		for _, entry := range manifest.Entries {
			file := entry.DataFile()
			switch _, named := found[file.FilePath()]; {
			case named && isVector(file):
				return nil, fmt.Errorf("cannot remove %s: a deletion vector goes only with its data file, or when another replaces it", file.FilePath())
			case named:
				found[file.FilePath()], removed[entry] = true, true
			case file.ContentType() == iceberg.EntryContentData:
				data = append(data, entry)
			case revectored[scan.DeleteTarget(file)]:
				removed[entry] = true
			default:
				deletes = append(deletes, entry)
			}
		}
	}
	for location, ok := range found {
		if !ok {
			return nil, fmt.Errorf("cannot remove %s: the current snapshot does not hold it", location)
		}
	}
	for _, entry := range scan.UnusedDeletes(meta, data, deletes) {
		removed[entry] = true
	}
	return removed, nil
}
