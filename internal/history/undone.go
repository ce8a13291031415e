package history

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"
)

// undoneProperty lists, for each version whose parent was pruned, when the versions were made that it is not built on. Without
// it, those that a rollback took back would pass for its pruned ancestors. It is keyed by snapshot id, and has milliseconds.
const undoneProperty = "firn.undone"

// undoneVersions returns the creation times of the versions that one is known not to be built on, and whether it has
// ancestors that were pruned. It leaves out those that are in except.
func undoneVersions(meta table.Metadata, version *table.Snapshot, except func(*table.Snapshot) bool) (times []int64, pruned bool) {
	line, oldest := map[int64]bool{}, version
	for v := version; v != nil; v = parentVersion(meta, v) {
		line[versionOf(v, nil).Created.UnixMilli()], oldest = true, v
	}
	var recorded map[int64][]int64
	_ = json.Unmarshal([]byte(meta.Properties()[undoneProperty]), &recorded) // most tables have none
	times, pruned = recorded[oldest.SnapshotID], parentWasPruned(meta, oldest)
	for _, v := range versionSnapshots(meta) {
		mayBeAncestor := pruned && v.SequenceNumber < oldest.SequenceNumber // a tag or a branch can keep one beyond the gap
		if created := versionOf(v, nil).Created.UnixMilli(); branchOf(v) == Main && !mayBeAncestor && !except(v) && !line[created] && !slices.Contains(times, created) {
			times = append(times, created)
		}
	}
	return times, pruned
}

// undoneAfterPrune returns the next value of [undoneProperty].
func undoneAfterPrune(meta table.Metadata, kept map[int64]bool) map[int64][]int64 {
	const remembered = 256
	undone := map[int64][]int64{}
	for _, v := range versionSnapshots(meta) {
		if parent := parentVersion(meta, v); !kept[v.SnapshotID] || branchOf(v) != Main || parent != nil && kept[parent.SnapshotID] {
			continue
		}
		staysInSight := func(other *table.Snapshot) bool {
			return kept[other.SnapshotID] && other.SequenceNumber > v.SequenceNumber
		}
		if times, _ := undoneVersions(meta, v, staysInSight); len(times) > 0 {
			undone[v.SnapshotID] = times[max(len(times)-remembered, 0):]
		}
	}
	return undone
}

// MayDescendFrom reports whether a version that the table once had, made at some time, may be a pruned ancestor of the current one.
func MayDescendFrom(meta table.Metadata, created time.Time) bool {
	current := currentVersion(meta)
	if current == nil {
		return false
	}
	undone, pruned := undoneVersions(meta, current, func(*table.Snapshot) bool { return false })
	return pruned && !slices.Contains(undone, created.UnixMilli())
}
