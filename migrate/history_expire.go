package migrate

import (
	"cmp"
	"maps"
	"slices"

	"github.com/apache/iceberg-go/table"
)

// Firn's snapshots of the history table are cut back to keptSnapshots when there are more than
// mostSnapshots. Those of iceberg-ops stay: they are its only record of earlier attempts.
const (
	keptSnapshots, mostSnapshots = 8, 24
	ownSnapshot                  = "firn.history"
)

// expiring picks the snapshots to expire, and those of the others that may share files with them.
// A file is live over one unbroken stretch of a linear history, so these are just their neighbours.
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
