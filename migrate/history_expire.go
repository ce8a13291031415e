package migrate

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/storage"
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

func deleteExpired(ctx context.Context, txn *lake.Txn, expired, kept []table.Snapshot) error {
	store, err := txn.Store(ctx)
	if err != nil {
		return err
	}
	seen := map[string]bool{}
	if _, err := unseenFiles(ctx, store, kept, seen); err != nil {
		return err
	}
	garbage, err := unseenFiles(ctx, store, expired, seen)
	if err != nil {
		return err
	}
	for _, location := range garbage {
		if _, inside := storage.Within(txn.Metadata().Location(), location); inside {
			if err := store.Remove(ctx, location); err != nil {
				return err
			}
		}
	}
	return nil
}

// unseenFiles lists the files that snapshots need and that are not yet in seen, and adds them to it.
func unseenFiles(ctx context.Context, store storage.Store, snapshots []table.Snapshot, seen map[string]bool) (locations []string, err error) {
	first := func(location string) bool {
		if seen[location] {
			return false
		}
		seen[location], locations = true, append(locations, location)
		return true
	}
	var unread []iceberg.ManifestFile
	for _, s := range snapshots {
		files, err := scan.ManifestFiles(ctx, store, &s)
		if err != nil {
			return nil, err
		}
		first(s.ManifestList)
		unread = append(unread, slices.DeleteFunc(files, func(f iceberg.ManifestFile) bool { return !first(f.FilePath()) })...)
	}
	manifests, err := scan.ReadManifests(ctx, store, unread)
	for _, manifest := range manifests {
		for _, entry := range manifest.Entries {
			first(entry.DataFile().FilePath())
		}
	}
	return locations, err
}
