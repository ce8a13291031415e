package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
)

// The state at which a branch starts or is merged becomes the base of the next merge. It must be a version, because only
// a version's tag protects it from other engines' expiry. This file keeps to that rule.

// HasOutsideChanges reports whether other engines have changed rows or dropped a column since the view's version.
func (v *View) HasOutsideChanges() bool {
	meta, version := v.Table.Metadata(), v.versionSnapshot()
	record := cmp.Or(v.Record, &Record{}) // see [viewWithoutRecord]
	return rowsChangedBetween(meta, version, v.Snapshot) || len(record.droppedSince(meta, version, v.StoredSchema)) > 0
}

// RecordOutsideChanges makes a version of the rows that other engines have changed on b.Branch, if there are any. It returns
// the version that is then current.
func (b *Tables) RecordOutsideChanges(ctx context.Context, id string) (current Version, err error) {
	err = b.withTable(ctx, id, func(tbl *table.Table) error {
		txn := lake.On(b.Catalog, tbl)
		defer txn.Abort(ctx)
		if current, err = stageOutsideChanges(ctx, txn); err != nil {
			return err
		}
		return lake.Commit(ctx, txn)
	})
	return current, err
}

func stageOutsideChanges(ctx context.Context, txn *lake.Txn) (Version, error) {
	h, err := ReadHead(ctx, txn)
	switch {
	case err != nil:
		return Version{}, err
	case h.Version == nil:
		return Version{}, noVersionOnBranch(idOf(txn.Table()), txn.Table())
	case !rowsChangedSince(txn.Base(), h.Version) && !h.lostColumns():
		return versionOf(h.Version, h.Version), nil
	}
	next, version := h.Record.Clone(), Version{Message: "Record another engine's changes"}
	next.Portolan = h.Record.FromPortolan
	version.Breaking = slices.ContainsFunc(OutsideDifferences(txn.Base(), h), func(d Difference) bool { return d.Breaking })
	version.Number = NextVersion(txn, version.Breaking)
	return StageVersion(ctx, txn, next, version, lake.SnapshotChange{})
}

// RecordedNotice tells the user of a version that holds other engines' changes.
func RecordedNotice(id, version string) string {
	return fmt.Sprintf("another engine had changed the rows of %s, so they are now recorded as %s", id, version)
}

// isFromOtherEngine reports whether a table has a branch that Firn has neither made nor changed.
func isFromOtherEngine(meta table.Metadata, branch string) bool {
	return lake.Branches(meta)[branch] != nil && meta.Properties()[versionProperty+propertySuffix(branch)] == ""
}

// checkBranchPoint refuses a branch that another engine made, unless it is known to start at a version.
func checkBranchPoint(tbl *table.Table, branch string) error {
	meta := lake.Unbranched(tbl.Metadata())
	if !isFromOtherEngine(meta, branch) || currentVersion(meta) == nil || startsAtVersion(meta, branch) {
		return nil
	}
	return fmt.Errorf("%w: another engine made the branch %s of %s, and Firn finds no version that it starts at, so a merge could bring back or double rows. "+
		"Publish it with that engine, and make branches with 'firn switch -c'", ErrNoVersion, branch, idOf(tbl))
}

func startsAtVersion(meta table.Metadata, branch string) bool {
	heads := lake.Branches(meta)
	version := nearestVersion(meta, heads[branch])
	if version == nil {
		return false
	}
	var first *table.Snapshot // the oldest commit on top of the version that changed rows
	for s := range lake.Ancestry(meta, heads[branch]) {
		if s.SnapshotID == version.SnapshotID {
			break
		} else if changesRows(s) {
			first = s
		}
	}
	if first == nil {
		return true
	}
	delete(heads, branch)
	heads[Main] = meta.CurrentSnapshot()
	for name, head := range heads {
		line := slices.Collect(lake.Ancestry(meta, head))
		at := slices.IndexFunc(line, func(s *table.Snapshot) bool { return s.SequenceNumber <= first.SequenceNumber })
		// If an expiry has cut the line of the version's own branch, that branch may have had the commit too.
		if at < 0 && name == branchOf(version) || at >= 0 && line[at].SnapshotID == first.SnapshotID {
			return false
		}
	}
	return true
}
