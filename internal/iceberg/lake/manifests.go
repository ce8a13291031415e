package lake

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/storage"
)

// ManifestCache holds the manifests that were last asked for, so that a commit which is tried again reads
// only the new ones. A nil cache holds none.
type ManifestCache map[manifestKey]scan.Manifest

// manifestKey has a second part because a manifest from before format 3 gets row ids in a later snapshot.
type manifestKey struct {
	location  string
	hasRowIDs bool
}

func keyOf(file iceberg.ManifestFile) manifestKey {
	return manifestKey{file.FilePath(), file.FirstRowID() != nil}
}

// Read is [scan.ReadManifests].
func (c ManifestCache) Read(ctx context.Context, store storage.Store, files []iceberg.ManifestFile) ([]scan.Manifest, error) {
	missing := slices.DeleteFunc(slices.Clone(files), func(file iceberg.ManifestFile) bool { _, held := c[keyOf(file)]; return held })
	read, err := scan.ReadManifests(ctx, store, missing)
	if err != nil || c == nil {
		return read, err
	}
	for _, manifest := range read {
		c[keyOf(manifest.File)] = manifest
	}
	manifests := make([]scan.Manifest, len(files))
	for i, file := range files {
		manifests[i] = scan.Manifest{File: file, Entries: c[keyOf(file)].Entries}
	}
	clear(c)
	for _, manifest := range manifests {
		c[keyOf(manifest.File)] = manifest
	}
	return manifests, nil
}

func manifestTargetSize(meta table.Metadata) int {
	return meta.Properties().GetInt(table.ManifestTargetSizeBytesKey, table.ManifestTargetSizeBytesDefault)
}

// SmallManifests picks the manifests that a replace snapshot merges: those under half the table's
// target size, where one partition spec has five or more for data, or for deletes.
func SmallManifests(meta table.Metadata, files []iceberg.ManifestFile) []iceberg.ManifestFile {
	type class struct {
		specID  int32
		content iceberg.ManifestContent
	}
	counts, limit := map[class]int{}, int64(manifestTargetSize(meta)/2)
	files = slices.DeleteFunc(slices.Clone(files), func(file iceberg.ManifestFile) bool {
		return file.Length() >= limit || !file.HasAddedFiles() && !file.HasExistingFiles()
	})
	for _, file := range files {
		counts[class{file.PartitionSpecID(), file.ManifestContent()}]++
	}
	return slices.DeleteFunc(files, func(file iceberg.ManifestFile) bool {
		spec := meta.PartitionSpecByID(int(file.PartitionSpecID()))
		return counts[class{file.PartitionSpecID(), file.ManifestContent()}] < 5 || spec == nil || CheckWritable(*spec, meta.CurrentSchema()) != nil
	})
}
