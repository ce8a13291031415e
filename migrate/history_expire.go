package migrate

import (
	"cmp"
	"maps"
	"slices"

	"github.com/apache/iceberg-go/table"
)

// Once Firn has made more than mostSnapshots snapshots of the history table, it expires all but keptSnapshots.
// Snapshots made by iceberg-ops are kept, because they are its only record of earlier attempts.
const (
	keptSnapshots, mostSnapshots = 8, 24
	ownSnapshot                  = "firn.history"
)

// expiring picks the snapshots to expire, and the kept snapshots that may share files with them. In a linear history
// a file is live in consecutive snapshots, so only the neighbours can share one.
func expiring(meta table.Metadata) (expired, neighbours []table.Snapshot) {
	snapshots := slices.Clone(meta.Snapshots())
	slices.SortStableFunc(snapshots, func(a, b table.Snapshot) int { return cmp.Compare(a.TimestampMs, b.TimestampMs) })
	var own []int
	for i, s := range snapshots {
		if s.Summary != nil && s.Summary.Properties[ownSnapshot] != "" {
			own = append(own, i)
		}
	}
	if len(own) <= mostSnapshots || len(maps.Collect(meta.Refs())) > 1 {
		return nil, nil
	}
	goes := own[:len(own)-keptSnapshots]
	for i, s := range snapshots {
		switch {
		case s.SnapshotID == meta.CurrentSnapshot().SnapshotID:
			neighbours = append(neighbours, s)
		case slices.Contains(goes, i):
			expired = append(expired, s)
		case slices.Contains(goes, i-1), slices.Contains(goes, i+1):
			neighbours = append(neighbours, s)
		}
	}
	return expired, neighbours
}

func snapshotIDs(snapshots []table.Snapshot) (ids []int64) {
	for _, s := range snapshots {
		ids = append(ids, s.SnapshotID)
	}
	return ids
}
