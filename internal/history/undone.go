package history

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"
)

// undoneProperty lists, in milliseconds, when the versions were made that a rollback had taken back at the last prune.
// Without it they would pass for pruned ancestors of the current version.
const undoneProperty = "firn.undone"

// undoneVersions returns the creation times of the latest versions that the current one is known not to be built on, and
// whether it has ancestors that were pruned.
func undoneVersions(meta table.Metadata) (times []int64, pruned bool) {
	const remembered = 256
	_ = json.Unmarshal([]byte(meta.Properties()[undoneProperty]), &times) // most tables have none
	line := map[int64]bool{}
	var oldest *table.Snapshot
	for v := currentVersion(meta); v != nil; v = parentVersion(meta, v) {
		line[versionOf(v, nil).Created.UnixMilli()], oldest = true, v
	}
	pruned = oldest != nil && parentWasPruned(meta, oldest)
	for _, v := range versionSnapshots(meta) {
		mayBeAncestor := pruned && v.SequenceNumber < oldest.SequenceNumber // a tag or a branch can keep one beyond the gap
		if created := versionOf(v, nil).Created.UnixMilli(); branchOf(v) == Main && !mayBeAncestor && !slices.Contains(times, created) && !line[created] {
			times = append(times, created)
		}
	}
	times = slices.DeleteFunc(times, func(created int64) bool { return line[created] })
	return times[max(len(times)-remembered, 0):], pruned
}

// MayDescendFrom reports whether a version that the table once had, made at some time, may be a pruned ancestor of the current one.
func MayDescendFrom(meta table.Metadata, created time.Time) bool {
	undone, pruned := undoneVersions(meta)
	return pruned && !slices.Contains(undone, created.UnixMilli())
}
