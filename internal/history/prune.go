package history

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/maintain"
	"github.com/firn/firn/internal/iceberg/storage"
)

// Prune forgets old versions and deletes the files that only they used. It also deletes the files of writers that died
// before their commit. An unknown collection is not an error. If it is interrupted, running it again finishes the job.
func (b *Tables) Prune(ctx context.Context, id string, opts PruneOptions) (*Pruned, error) {
	if opts.Keep < 1 {
		return nil, fmt.Errorf("cannot keep %d versions: keep at least 1", opts.Keep)
	}
	var result *Pruned
	var sweep *maintain.Sweep
	err := b.On(Main).withTable(ctx, id, func(tbl *table.Table) (err error) {
		tbl = lake.Showing(tbl, lake.Unbranched(tbl.Metadata()), b.Catalog)
		if err = b.needHistory("prune"); err == nil {
			result, sweep, err = b.prune(ctx, tbl, opts)
		}
		return err
	})
	if errors.Is(err, ErrNoCollection) {
		return &Pruned{}, nil
	} else if err != nil {
		return nil, err
	}
	if !opts.DryRun {
		if err = sweep.Delete(ctx, b.Catalog); err != nil {
			err = fmt.Errorf("the versions were pruned, but not all their files were deleted; prune again: %w", err)
		}
	}
	expired, orphans := sweep.Expired(), sweep.Orphans()
	result.Files, result.Bytes, result.Notices = expired.Count+orphans.Count, expired.Bytes+orphans.Bytes, sweep.Notices
	return result, err
}

// prune expires snapshots, and returns the files to delete.
func (b *Tables) prune(ctx context.Context, tbl *table.Table, opts PruneOptions) (*Pruned, *maintain.Sweep, error) {
	meta, txn := tbl.Metadata(), lake.On(b.Catalog, tbl)
	defer txn.Abort(ctx)
	kept, result := keptSnapshots(meta, opts.Keep), &Pruned{}
	for _, snapshot := range versionSnapshots(meta) {
		if kept[snapshot.SnapshotID] {
			result.Kept++
		} else {
			result.Versions = append(result.Versions, versionOf(snapshot, nil))
		}
	}
	var expired []int64
	for _, snapshot := range meta.Snapshots() {
		if !kept[snapshot.SnapshotID] {
			expired = append(expired, snapshot.SnapshotID)
		}
	}
	if len(expired) > 0 {
		txn.Require(slices.Collect(maps.Keys(maps.Collect(meta.Refs())))...)
		if err := errors.Join(txn.RemoveSnapshots(expired), preserveInProperties(txn, kept)); err != nil {
			return nil, nil, err
		}
	}
	sweep, err := maintain.PlanSweep(ctx, b.Catalog, tbl, txn.Metadata(), maintain.SweepOptions{OrphanAge: maintain.LeastOrphanAge, Own: ownFiles(meta)})
	if err != nil || opts.DryRun || len(expired) == 0 {
		return result, sweep, err
	}
	if err := errors.Join(sweep.Announce(ctx, txn), ctx.Err()); err != nil {
		return nil, nil, err
	}
	return result, sweep, lake.Commit(ctx, txn)
}

// ownFiles lists a version's record and its assets without rows.
func ownFiles(meta table.Metadata) maintain.OwnFiles {
	return func(ctx context.Context, store storage.Store, snapshot *table.Snapshot) []maintain.File {
		name := summaryOf(snapshot)[recordKey]
		if name == "" {
			return nil
		}
		r, err := readRecord(ctx, store, meta, snapshot)
		own := []maintain.File{{Location: locationOf(meta, name), Err: err}}
		if err != nil {
			return own
		}
		if r.Base != "" {
			own = append(own, maintain.File{Location: storage.Join(meta.Location(), r.Base)})
		}
		for _, asset := range r.Assets {
			if asset.Stored != "" && !asset.InAssetStore {
				own = append(own, maintain.File{Location: storage.Join(meta.Location(), asset.Stored), Size: asset.stored().Size})
			}
		}
		return own
	}
}

// preserveInProperties copies into table properties the information that would be lost with the pruned snapshots.
func preserveInProperties(txn *lake.Txn, kept map[int64]bool) error {
	meta := txn.Base()
	props, stale, err := backupsAfterPrune(meta, kept)
	if err != nil {
		return err
	}
	if highest := HighestUsed(meta); highest != nil {
		props[highestProperty] = highest.String()
	}
	if rollbacks := rollbacksAfterPrune(meta, kept); len(rollbacks) > 0 {
		props[rollbacksProperty] = JSONText(rollbacks)
	} else {
		stale = append(stale, rollbacksProperty)
	}
	if undone := undoneAfterPrune(meta, kept); len(undone) > 0 {
		props[undoneProperty] = JSONText(undone)
	} else {
		stale = append(stale, undoneProperty)
	}
	return txn.SetProperties(props, stale...)
}

// keptSnapshots picks what a prune spares.
func keptSnapshots(meta table.Metadata, keep int) map[int64]bool {
	kept, versions := map[int64]bool{}, versionsOnBranch(meta)
	for _, snapshot := range versions[max(len(versions)-keep, 0):] {
		kept[snapshot.SnapshotID] = true
	}
	left := keep
	for snapshot := range lake.Ancestry(meta, currentVersion(meta)) {
		if kept[snapshot.SnapshotID] = true; NumberOf(snapshot) != "" {
			if left--; left == 0 {
				break
			}
		}
	}
	keepForBranches(meta, kept)
	// Other engines' snapshots stay unless they are older than all the versions that do.
	oldest := slices.IndexFunc(versions, func(s *table.Snapshot) bool { return kept[s.SnapshotID] })
	for _, snapshot := range meta.Snapshots() {
		if NumberOf(&snapshot) == "" && (oldest < 0 || snapshot.SequenceNumber >= versions[oldest].SequenceNumber) {
			kept[snapshot.SnapshotID] = true
		}
	}
	for name, ref := range meta.Refs() {
		tip := meta.SnapshotByID(ref.SnapshotID)
		if ref.SnapshotRefType == table.TagRef && name == NumberOf(tip) {
			continue // this is a version's own tag, which does not protect it
		}
		for snapshot := range lake.Ancestry(meta, tip) {
			if kept[snapshot.SnapshotID] = true; ref.SnapshotRefType == table.TagRef || NumberOf(snapshot) != "" {
				break
			}
		}
	}
	keepWholeRuns(meta, kept)
	return kept
}
