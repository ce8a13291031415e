package history

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
)

// scratchBranch is a name that no real branch can have.
const scratchBranch = "(merge base)"

func (v *View) versionSnapshot() *table.Snapshot {
	return v.Table.Metadata().SnapshotByID(v.Version.SnapshotID)
}

// NewerOnMain reports whether a contains a later version of main than b does.
func NewerOnMain(a, b *View) bool {
	ours, theirs := a.versionSnapshot(), b.versionSnapshot()
	main := includesOf(ours).Main
	return main != 0 && main != lineageOf(a.Table.Metadata()).sharedMain(ours, theirs)
}

// MergeBases opens the merge bases of two views of one table. There are none if the views have no common history. If there
// are several, the caller must merge them to get a single base.
func MergeBases(ctx context.Context, a, b *View) (bases []*View, err error) {
	l := lineageOf(a.Table.Metadata())
	for _, sequence := range l.bases(a.versionSnapshot(), b.versionSnapshot()) {
		version := l.versions[sequence]
		if sequence == noBase {
			return nil, fmt.Errorf("%w: none is a base for %s and %s, because main was rolled back over its merge of the branch, and the branch has merged main since that merge. "+
				"Use 'firn version rollback' to take the branch back to before it merged main, or main forward again", ErrNoVersion, a.Version.Number, b.Version.Number)
		} else if version == nil {
			return nil, fmt.Errorf("%w: the one that %s %s and %s both came from is no longer kept", ErrNoVersion, a.Collection, a.Version.Number, b.Version.Number)
		}
		base, err := a.At(ctx, version.SnapshotID)
		if err != nil {
			return nil, err
		}
		if later := l.sharedCommit(version, a.Snapshot, b.Snapshot); later != nil {
			if base, err = base.WithOutsideCommits(ctx, later); err != nil {
				return nil, err
			}
		}
		bases = append(bases, base)
	}
	return bases, nil
}

// WithOutsideCommits opens the view's version together with other engines' commits on top of it, up to the last one given.
func (v *View) WithOutsideCommits(ctx context.Context, last *table.Snapshot) (_ *View, err error) {
	meta := v.Table.Metadata()
	schema := schemaOf(meta, last)
	if branchOf(v.versionSnapshot()) != Main || lake.BranchName(meta) != "" && !isOnMain(meta, last) {
		if schema, err = branchSchema(ctx, v.Table, v.versionSnapshot(), last); err != nil {
			return nil, err
		}
	}
	record, tbl := v.Record.Clone(), v.scratch(last, schema)
	record.FromPortolan = v.FromPortolan
	record.applyOutsideChanges(tbl.Metadata(), v.versionSnapshot())
	view, err := CurrentView(ctx, v.Collection, tbl, v.versionSnapshot(), record)
	view.Copies = v.Copies
	return view, err
}

// OutsideCommit returns the last of the commits by which other engines changed rows between the view's version and the one
// before it, or nil. If the snapshots between the two have expired, there may have been such commits, and known is false.
func (v *View) OutsideCommit() (last *table.Snapshot, known bool) {
	meta, version := v.Table.Metadata(), v.versionSnapshot()
	if !v.Foreign || version.ParentSnapshotID == nil {
		return nil, true
	}
	if last = parentSnapshot(meta, version); last != nil && !rowsChangedBetween(meta, parentVersion(meta, version), last) {
		return nil, true
	}
	return last, last != nil
}

// sharedCommit returns the newest commit by another engine that is on top of version and is an ancestor of both a and b, or
// nil. The commit must have the version's schema, because a branch that starts there has only those columns.
func (l lineage) sharedCommit(version, a, b *table.Snapshot) *table.Snapshot {
	theirs := l.since(version, b)
	for _, s := range l.since(version, a).newestFirst() {
		if !theirs.has(s) {
			continue
		}
		if under := versionUnder(l.meta, s); under != nil && under.SnapshotID == version.SnapshotID && schemaOf(l.meta, s).ID == schemaOf(l.meta, version).ID {
			return s
		}
	}
	return nil
}

// since returns last and its ancestors, including merged ones, that are newer than version.
func (l lineage) since(version, last *table.Snapshot) versionSet {
	found := versionSet{}
	for queue := []*table.Snapshot{last}; len(queue) > 0; queue = queue[1:] {
		if s := queue[0]; s != nil && s.SequenceNumber > version.SequenceNumber && !found.has(s) {
			found[s.SequenceNumber], queue = s, append(queue, parentSnapshot(l.meta, s), l.meta.SnapshotByID(mergedSnapshot(s)))
		}
	}
	return found
}

// scratch returns the table as it would look on a temporary branch that has the view's version and the given head and schema.
func (v *View) scratch(head *table.Snapshot, schema *iceberg.Schema) *table.Table {
	meta := lake.Unbranched(v.Table.Metadata())
	state := lake.Branch{Metadata: meta, Name: scratchBranch, Head: head, Props: meta.Properties()}
	return lake.Showing(v.Table, atVersion(state, v.versionSnapshot(), schema, v.Record), nil)
}

// BeginScratch starts a transaction on top of any view, to build a version that is read but never
// committed. The caller must abort it.
func (b *Tables) BeginScratch(v *View) *lake.Txn {
	return lake.On(b.Catalog, v.scratch(v.Snapshot, v.StoredSchema))
}

// Since lists the versions that led to a view from another version of the table, newest first. The oldest
// may be a merge that took that version in. It reports false if the view does not come from it.
func (v *View) Since(earlier *View) (versions []Version, ok bool) {
	l, wanted := lineageOf(v.Table.Metadata()), earlier.versionSnapshot()
	for version := v.versionSnapshot(); version != nil; version = parentVersion(l.meta, version) {
		if version.SnapshotID == wanted.SnapshotID {
			return versions, true
		}
		versions = append(versions, versionOf(version, currentVersion(v.Table.Metadata())))
		if merged := l.merged(version); merged != nil && (merged.SnapshotID == wanted.SnapshotID || l.run(merged).has(wanted)) {
			return versions, true
		}
	}
	return nil, false
}

// Includes reports whether merging another view of the table into this one would bring nothing.
func (v *View) Includes(other *View) bool {
	l, version := lineageOf(v.Table.Metadata()), other.versionSnapshot()
	if !slices.Contains(l.bases(v.versionSnapshot(), version), version.SequenceNumber) {
		return false
	}
	return !other.HasOutsideChanges() || l.since(version, v.Snapshot).has(other.Snapshot)
}
