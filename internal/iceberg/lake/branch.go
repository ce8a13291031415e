package lake

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// ErrNoBranches means that the catalog keeps no branch but main.
var ErrNoBranches = fmt.Errorf("this catalog keeps no branches (%w)", errors.ErrUnsupported)

// Branch shows a table as if one of its branches were main, so that code which reads or changes main works on
// any branch. Iceberg gives a table one schema and one set of properties, so the caller says what the branch's are.
//
// A [Txn] on such a table commits its snapshot to the branch. It registers a schema without making it
// current, and leaves the table's properties, partitioning and sort order alone.
type Branch struct {
	table.Metadata
	Name string
	// Head is nil if the branch has no snapshot yet.
	Head   *table.Snapshot
	Schema *iceberg.Schema
	Props  iceberg.Properties
}

// CurrentSnapshot is the branch's head.
func (b Branch) CurrentSnapshot() *table.Snapshot { return b.Head }

// CurrentSchema is the branch's own.
func (b Branch) CurrentSchema() *iceberg.Schema { return b.Schema }

// Properties are the branch's own.
func (b Branch) Properties() iceberg.Properties { return b.Props }

// SnapshotLogs is empty, since Iceberg logs only main.
func (b Branch) SnapshotLogs() iter.Seq[table.SnapshotLogEntry] {
	return slices.Values([]table.SnapshotLogEntry{})
}

// PartitionSpec is the table's, unless that uses a column which the branch lacks.
func (b Branch) PartitionSpec() iceberg.PartitionSpec {
	spec := b.Metadata.PartitionSpec()
	for _, field := range spec.Fields() {
		if b.lacks(field.SourceID()) {
			return *iceberg.UnpartitionedSpec
		}
	}
	return spec
}

// SortOrder is the table's, unless that uses a column which the branch lacks.
func (b Branch) SortOrder() table.SortOrder {
	order := b.Metadata.SortOrder()
	if slices.ContainsFunc(SortFields(order), func(field table.SortField) bool { return b.lacks(field.SourceID()) }) {
		return table.UnsortedSortOrder
	}
	return order
}

func (b Branch) lacks(id int) bool {
	_, found := b.Schema.FindTypeByID(id)
	return !found
}

func (b Branch) of(meta table.Metadata) Branch {
	b.Metadata = meta
	return b
}

// Showing returns a table with other metadata: a [Branch] of its own, or the reverse.
func Showing(tbl *table.Table, meta table.Metadata, cat table.CatalogIO) *table.Table {
	return table.New(tbl.Identifier(), meta, tbl.MetadataLocation(), tbl.FS, cat)
}

// BranchName names the [Branch] that metadata shows. It is empty for main.
func BranchName(meta table.Metadata) string {
	if b, ok := meta.(Branch); ok && b.Name != table.MainBranch {
		return b.Name
	}
	return ""
}

// Unbranched returns the table's own metadata, given that or a [Branch] of it.
func Unbranched(meta table.Metadata) table.Metadata {
	if b, ok := meta.(Branch); ok {
		return b.Metadata
	}
	return meta
}

// Branches returns the heads of the branches other than main, by name.
func Branches(meta table.Metadata) map[string]*table.Snapshot {
	heads := map[string]*table.Snapshot{}
	for name, ref := range meta.Refs() {
		if ref.SnapshotRefType == table.BranchRef && name != table.MainBranch {
			heads[name] = meta.SnapshotByID(ref.SnapshotID)
		}
	}
	return heads
}

// branching is the state of a [Txn] on a [Branch].
type branching struct {
	// base and staged are what [Txn.Base] and [Txn.Metadata] show.
	base, staged Branch
}

// Branch names the branch that the Txn commits to. It is empty for main.
func (t *Txn) Branch() string {
	if t.branch == nil {
		return ""
	}
	return BranchName(t.branch.base)
}

// setBranchProperties is [Txn.SetProperties] for a branch, where they last only as long as the Txn.
func (t *Txn) setBranchProperties(set map[string]string, remove []string) {
	props := iceberg.Properties{}
	maps.Copy(props, t.branch.staged.Props)
	maps.Copy(props, set)
	maps.DeleteFunc(props, func(key, _ string) bool { return slices.Contains(remove, key) })
	t.branch.staged.Props = props
}

// SetHead points the Txn's branch at any of the table's snapshots.
func (t *Txn) SetHead(snapshot *table.Snapshot) error { return t.Apply(t.moveHead(snapshot)) }

func (t *Txn) moveHead(to *table.Snapshot) table.Update {
	if t.branch != nil {
		t.branch.staged.Head = to
	}
	return t.moveBranch(cmp.Or(t.Branch(), table.MainBranch), to.SnapshotID)
}

// SetBranch makes or moves any branch.
func (t *Txn) SetBranch(name string, snapshotID int64) error {
	return t.Apply(t.moveBranch(name, snapshotID))
}

// moveBranch keeps the retention settings that the branch has.
func (t *Txn) moveBranch(name string, snapshotID int64) table.Update {
	t.Require(name)
	ref := t.staged.Ref()
	if name != table.MainBranch {
		ref = maps.Collect(t.staged.Refs())[name]
	}
	return table.NewSetSnapshotRefUpdate(name, snapshotID, table.BranchRef,
		orZero(ref.MaxRefAgeMs), orZero(ref.MaxSnapshotAgeMs), orZero(ref.MinSnapshotsToKeep))
}
