package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/scan"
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
	// head is the parent of the next snapshot. It is staged's, except after [Txn.StartFrom].
	head *table.Snapshot
}

// Branch names the branch that the Txn commits to. It is empty for main.
func (t *Txn) Branch() string {
	if t.branch == nil {
		return ""
	}
	return BranchName(t.branch.base)
}

// Head is the snapshot that the next one will follow, or nil.
func (t *Txn) Head() *table.Snapshot {
	if t.branch == nil {
		return t.staged.CurrentSnapshot()
	}
	return t.branch.head
}

// StartFrom makes a Txn on a branch show another state of the table. The next snapshot then has
// that state's files, with its own changes, though it follows the branch's head.
func (t *Txn) StartFrom(state Branch) {
	state.Name = t.branch.base.Name
	t.branch.base, t.branch.staged = state, state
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
		t.branch.head, t.branch.staged.Head = to, to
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

// ChangeTo returns the change after which the branch has exactly these data files and position
// deletes, which any snapshots of the table may hold.
func (t *Txn) ChangeTo(ctx context.Context, files []iceberg.DataFile) (SnapshotChange, error) {
	return t.changeBetween(ctx, t.Metadata().CurrentSnapshot(), files)
}

func (t *Txn) changeBetween(ctx context.Context, from *table.Snapshot, to []iceberg.DataFile) (change SnapshotChange, err error) {
	store, err := t.Store(ctx)
	if err != nil {
		return change, err
	}
	data, deletes, err := scan.Files(ctx, store, from)
	if err != nil {
		return change, err
	}
	// Several vectors share one Puffin file.
	identity := func(file iceberg.DataFile) [2]string { return [2]string{file.FilePath(), scan.DeleteTarget(file)} }
	had, stays, addsData := map[[2]string]bool{}, map[[2]string]bool{}, false
	for _, entry := range slices.Concat(data, deletes) {
		had[identity(entry.DataFile())] = true
	}
	for _, file := range to {
		if file.ContentType() == iceberg.EntryContentEqDeletes { // what they delete depends on the order of commits
			return change, fmt.Errorf("%w: table %s has equality deletes; 'firn maintain' folds them into its data files", errors.ErrUnsupported, dotted(t.ident))
		}
		addsData = addsData || file.ContentType() == iceberg.EntryContentData && !had[identity(file)]
	}
	for _, file := range to {
		// Deletes reach no data file that is newer than they are, so those for several files are added again.
		renewed := addsData && file.ContentType() == iceberg.EntryContentPosDeletes && scan.DeleteTarget(file) == ""
		if stays[identity(file)] = had[identity(file)] && !renewed; !stays[identity(file)] {
			change.Add = append(change.Add, file)
		}
	}
	for _, entry := range slices.Concat(data, deletes) {
		if file := entry.DataFile(); stays[identity(file)] {
			continue
		} else if isVector(file) {
			change.RemoveVectors = append(change.RemoveVectors, scan.DeleteTarget(file))
		} else {
			change.Remove = append(change.Remove, file.FilePath())
		}
	}
	return change, nil
}

// rebase turns a change to the state that the Txn shows into one to its branch's head.
func (t *Txn) rebase(ctx context.Context, change SnapshotChange) (SnapshotChange, error) {
	start := t.Metadata().CurrentSnapshot()
	if orZero(start).SnapshotID == orZero(t.Head()).SnapshotID {
		return change, nil
	}
	store, err := t.Store(ctx)
	if err != nil {
		return change, err
	}
	data, deletes, err := scan.Files(ctx, store, start)
	if err != nil {
		return change, err
	}
	entries := slices.Concat(data, deletes)
	removed, err := removedEntries(t.Metadata(), []scan.Manifest{{Entries: entries}}, change)
	if err != nil {
		return change, err
	}
	files := slices.Clone(change.Add)
	for _, entry := range entries {
		if !removed[entry] {
			files = append(files, entry.DataFile())
		}
	}
	rebased, err := t.changeBetween(ctx, t.Head(), files)
	rebased.Summary, rebased.Complete = change.Summary, change.Complete
	return rebased, err
}
