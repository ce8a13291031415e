package history

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
)

// Prune also clears the files of runs that died before their commit. An unknown collection has
// nothing to prune. If it is interrupted, running it again finishes the job.
func (b *Tables) Prune(ctx context.Context, id string, opts PruneOptions) (*Pruned, error) {
	if opts.Keep < 1 {
		return nil, fmt.Errorf("cannot keep %d versions: keep at least 1", opts.Keep)
	}
	tbl, err := b.Load(ctx, id)
	if errors.Is(err, ErrNoCollection) {
		return &Pruned{}, nil
	}
	if err := errors.Join(err, b.needHistory("prune")); err != nil {
		return nil, err
	}
	// The listing comes before the table is read again, so that whatever was committed by then counts as used.
	sweep, err := newSweep(ctx, tbl, lake.Limits(b.Catalog))
	if err != nil {
		return nil, err
	}
	var result *Pruned
	err = b.withTable(ctx, id, func(tbl *table.Table) (err error) {
		result, err = b.prune(ctx, tbl, sweep, opts)
		return err
	})
	if err != nil {
		return nil, err
	}
	if !opts.DryRun {
		err = sweep.delete(ctx)
	}
	return result, err
}

// prune expires snapshots, and leaves the sweep knowing what to delete.
func (b *Tables) prune(ctx context.Context, tbl *table.Table, sweep *sweep, opts PruneOptions) (*Pruned, error) {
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
		if err := txn.RemoveSnapshots(expired); err != nil {
			return nil, err
		}
		if err := keepWhatOutlives(txn, kept); err != nil {
			return nil, err
		}
	}
	switch {
	case !meta.Properties().GetBool("gc.enabled", true):
		result.Notices = append(result.Notices, "no file is deleted, because the table has gc.enabled=false")
	case lake.Limits(b.Catalog).NoDelete:
		result.Notices = append(result.Notices, "no file is deleted, because this catalog cleans up by itself")
	default:
		if err := sweep.plan(ctx, tbl, txn.Metadata()); err != nil {
			return nil, err
		}
	}
	if !opts.DryRun && len(expired) > 0 {
		if err := errors.Join(sweep.announce(ctx, txn), ctx.Err()); err != nil {
			return nil, err
		}
		if err := lake.Commit(ctx, txn); err != nil {
			return nil, err
		}
		// A catalog that checks only requirements may have let other commits in.
		if err := sweep.spare(ctx, txn.Table().Metadata(), txn.Table().MetadataLocation()); err != nil {
			return nil, err
		}
	}
	for _, size := range sweep.doomed {
		result.Files++
		result.Bytes += size
	}
	result.Notices = append(result.Notices, sweep.notices...)
	return result, nil
}

// keepWhatOutlives puts in table properties what would go with the snapshots that are not kept.
func keepWhatOutlives(txn *lake.Txn, kept map[int64]bool) error {
	meta := txn.Base()
	props, stale, err := backupsAfterPrune(meta, kept)
	if err != nil {
		return err
	}
	if highest := HighestUsed(meta); highest != nil {
		props[highestProperty] = highest.String()
	}
	return txn.SetProperties(props, stale...)
}

// keptSnapshots picks what a prune spares.
func keptSnapshots(meta table.Metadata, keep int) map[int64]bool {
	kept, versions := map[int64]bool{}, versionSnapshots(meta)
	for _, snapshot := range versions[max(len(versions)-keep, 0):] {
		kept[snapshot.SnapshotID] = true
	}
	left := keep
	for snapshot := range lineage(meta, currentVersion(meta)) {
		if kept[snapshot.SnapshotID] = true; NumberOf(snapshot) != "" {
			if left--; left == 0 {
				break
			}
		}
	}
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
			continue // ours
		}
		for snapshot := range lineage(meta, tip) {
			if kept[snapshot.SnapshotID] = true; ref.SnapshotRefType == table.TagRef || NumberOf(snapshot) != "" {
				break
			}
		}
	}
	return kept
}
