package scan

import (
	"math"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// DeleteTarget returns the one data file that a position delete file or a deletion vector refers
// to, or "" if it may refer to several.
func DeleteTarget(file iceberg.DataFile) string { return (&deleteFile{DataFile: file}).onlyTarget() }

// UnusedDeletes returns the delete files and vectors that can apply to none of the data files.
func UnusedDeletes(meta table.Metadata, data, deletes []iceberg.ManifestEntry) (unused []iceberg.ManifestEntry) {
	if len(deletes) == 0 {
		return nil
	}
	// A delete applies to some file of a set if it applies to the oldest.
	byPath, byPartition, overall := map[string]int64{}, map[string]int64{}, int64(math.MaxInt64)
	for _, entry := range data {
		sequence, partition := entry.SequenceNum(), partitionKey(entry.DataFile())
		byPath[entry.DataFile().FilePath()], overall = sequence, min(overall, sequence)
		if oldest, ok := byPartition[partition]; !ok || sequence < oldest {
			byPartition[partition] = sequence
		}
	}
	for _, entry := range deletes {
		file, oldest, found := entry.DataFile(), overall, true
		if path := DeleteTarget(file); path != "" {
			oldest, found = byPath[path]
		} else if spec := meta.PartitionSpecByID(int(file.SpecID())); spec != nil && !spec.IsUnpartitioned() {
			oldest, found = byPartition[partitionKey(file)]
		}
		if !found || entry.SequenceNum() < oldest || entry.SequenceNum() == oldest && file.ContentType() == iceberg.EntryContentEqDeletes {
			unused = append(unused, entry)
		}
	}
	return unused
}

// PartitionKey is equal for two files only if they are in the same partition of the same spec.
func PartitionKey(file iceberg.DataFile) string { return partitionKey(file) }

// Deletes returns the delete files and vectors that may take rows out of a data file.
func (s *Scan) Deletes(entry iceberg.ManifestEntry) (deletes []iceberg.ManifestEntry) {
	for _, d := range s.deletes.of(entry) {
		deletes = append(deletes, d.listed)
	}
	return deletes
}
