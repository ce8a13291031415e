package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/suggest"
)

var (
	// ErrNoBranch means that no collection has a branch of this name.
	ErrNoBranch = errors.New("no such branch")
	// ErrBranchExists means that the name is taken.
	ErrBranchExists = errors.New("branch already exists")
	// ErrUnmerged means that deleting a branch would lose work.
	ErrUnmerged = errors.New("has work that is not merged")
)

// Branch is a line of versions that has one name in all the collections.
type Branch struct {
	Name string `json:"name"`
	// Unmerged names the collections in which the branch has changes that main lacks.
	Unmerged []string `json:"unmerged"`
	// Updated and Author come from the branch's newest version.
	Updated time.Time `json:"updated"`
	Author  string    `json:"author,omitempty"`
}

// viewWithoutRecord returns a view of a branch from the table's metadata alone, so it reads no file. It
// returns nil if the branch has no version.
func viewWithoutRecord(tbl *table.Table, branch string) *View {
	meta := lake.Unbranched(tbl.Metadata())
	head, own := lake.Branches(meta)[branch]
	if !own {
		branch, head = Main, meta.CurrentSnapshot()
	}
	version := versionOfHead(meta, branch, head)
	if version == nil {
		return nil
	}
	view := &View{Description: Description{Branch: branch, Version: versionOf(version, version), Table: tbl, Snapshot: head}}
	if view.StoredSchema = meta.CurrentSchema(); own { // the current schema is only main's
		view.StoredSchema = schemaOf(meta, version)
	}
	return view
}

// isMergedInto reports whether other has all the changes of branch in this table.
func isMergedInto(tbl *table.Table, branch, other string) bool {
	from, into := viewWithoutRecord(tbl, branch), viewWithoutRecord(tbl, other)
	if from == nil { // either it has nothing, or it has only other engines' commits
		return lake.Branches(tbl.Metadata())[branch] == nil
	}
	return into != nil && into.Includes(from)
}

// Branches lists main, and then the others by name.
func (b *Tables) Branches(ctx context.Context) ([]Branch, error) {
	tables, err := b.loadAll(ctx)
	if err != nil {
		return nil, err
	}
	found := map[string]Branch{Main: {Name: Main, Unmerged: []string{}}}
	for _, tbl := range tables {
		for _, name := range slices.AppendSeq([]string{Main}, maps.Keys(lake.Branches(tbl.Metadata()))) {
			branch, known := found[name]
			if !known {
				branch = Branch{Name: name, Unmerged: []string{}}
			}
			if view := viewWithoutRecord(tbl, name); view != nil && view.Version.Created.After(branch.Updated) {
				branch.Updated, branch.Author = view.Version.Created, view.Version.Author
			}
			if name != Main && !isMergedInto(tbl, name, Main) {
				branch.Unmerged = append(branch.Unmerged, idOf(tbl))
			}
			found[name] = branch
		}
	}
	main := found[Main]
	delete(found, Main)
	return append([]Branch{main}, slices.SortedFunc(maps.Values(found), func(a, b Branch) int { return strings.Compare(a.Name, b.Name) })...), nil
}

// CreateBranch starts a branch in every collection, from b.Branch. It copies no data. Rows that other engines have changed
// first become a version of b.Branch, and the notices say so.
func (b *Tables) CreateBranch(ctx context.Context, name string) (notices []string, err error) {
	if err := CheckBranchName(name); err != nil {
		return nil, err
	}
	if lake.Limits(b.Catalog).NoHistory {
		return nil, lake.ErrNoBranches
	}
	exists := fmt.Errorf("%w: %s; 'firn switch %[2]s' goes to it", ErrBranchExists, name)
	recorded := map[string]string{}
	err = b.changeAll(ctx, func(tables []*table.Table) (txns []*lake.Txn, err error) {
		started := name == Main
		for _, tbl := range tables {
			if err := checkBranchPoint(tbl, b.Branch); err != nil {
				return txns, err
			}
			from := viewWithoutRecord(tbl, b.Branch)
			switch ref, taken := maps.Collect(tbl.Metadata().Refs())[name]; {
			case taken && ref.SnapshotRefType == table.TagRef:
				return txns, fmt.Errorf("%q is %w here, because collection %s has a tag of that name", name, ErrBadBranch, idOf(tbl))
			case name == Main, taken && (from == nil || ref.SnapshotID != from.Version.SnapshotID):
				return txns, exists
			case taken: // an interrupted run has already made the branch in this table
				started = true
			case from != nil && from.Snapshot != nil:
				txn, start, err := b.beginAtVersion(ctx, from)
				if err != nil {
					return txns, err
				}
				if txns = append(txns, txn); start.SnapshotID != from.Version.SnapshotID {
					recorded[idOf(tbl)] = start.Number
				}
				txn.Require(cmp.Or(b.Branch, Main))
				if err := errors.Join(txn.SetBranch(name, start.SnapshotID), setBranchProperty(txn, name, versionProperty, start.Number)); err != nil {
					return txns, err
				}
			}
		}
		if started && len(txns) == 0 {
			return nil, exists
		}
		return txns, nil
	})
	if err != nil {
		return nil, err
	}
	for _, id := range slices.Sorted(maps.Keys(recorded)) {
		notices = append(notices, RecordedNotice(id, recorded[id]))
	}
	return notices, nil
}

// beginAtVersion starts a transaction on a view's table, and returns the version that holds the rows of b.Branch. If there is
// none yet, the transaction makes it.
func (b *Tables) beginAtVersion(ctx context.Context, from *View) (*lake.Txn, Version, error) {
	if from.Branch != cmp.Or(b.Branch, Main) || !from.HasOutsideChanges() {
		return lake.On(b.Catalog, from.Table), from.Version, nil
	}
	tbl, err := b.onBranch(ctx, from.Table)
	if err != nil {
		return nil, Version{}, err
	}
	txn := lake.On(b.Catalog, tbl)
	version, err := stageOutsideChanges(ctx, txn)
	if err != nil {
		txn.Abort(ctx)
	}
	return txn, version, err
}

// DeleteBranch removes a branch from every collection. Its versions stay until the next prune. Without force, it
// fails with [ErrUnmerged] unless main or the tables' own branch has all its changes.
func (b *Tables) DeleteBranch(ctx context.Context, name string, force bool) error {
	if name == Main {
		return fmt.Errorf("%w to delete: every collection needs %s", ErrBadBranch, Main)
	}
	found := false // a later attempt finds only the tables that an earlier one did not reach
	return b.changeAll(ctx, func(tables []*table.Table) (txns []*lake.Txn, err error) {
		var unmerged, others []string
		for _, tbl := range tables {
			heads := lake.Branches(tbl.Metadata())
			if _, has := heads[name]; !has {
				others = slices.AppendSeq(others, maps.Keys(heads))
				continue
			}
			if !force && !isMergedInto(tbl, name, Main) && (name == b.Branch || !isMergedInto(tbl, name, b.Branch)) {
				unmerged = append(unmerged, idOf(tbl))
			}
			txn, own := lake.On(b.Catalog, tbl), slices.Clone(branchProperties)
			for i := range own {
				own[i] += propertySuffix(name)
			}
			txn.Require(name, cmp.Or(b.Branch, Main))
			txns, found = append(txns, txn), true
			err = errors.Join(err, txn.Apply(table.NewRemoveSnapshotRefUpdate(name)), txn.SetProperties(nil, own...))
		}
		switch {
		case !found:
			return nil, UnknownBranch(name, others)
		case len(unmerged) > 0:
			return nil, fmt.Errorf("branch %s %w, in %s; 'firn merge %[1]s' merges it, and --force deletes it all the same", name, ErrUnmerged, strings.Join(unmerged, ", "))
		}
		return txns, err
	})
}

// UnknownBranch is the error for a name that is not among those of the branches.
func UnknownBranch(name string, known []string) error {
	return fmt.Errorf("%w: %s%s", ErrNoBranch, name, cmp.Or(suggest.Hint(name, known), "; 'firn branch' lists them, and 'firn switch -c' makes one"))
}

// changeAll loads all the tables and commits the transactions that stage returns, atomically if the catalog supports that.
// It tries again after each conflict.
func (b *Tables) changeAll(ctx context.Context, stage func([]*table.Table) ([]*lake.Txn, error)) error {
	return lake.Retry(ctx, func() error {
		tables, err := b.loadAll(ctx)
		if err != nil {
			return err
		}
		txns, err := stage(tables)
		if err != nil {
			for _, txn := range txns {
				txn.Abort(ctx)
			}
			return err
		}
		return lake.Commit(ctx, txns...)
	})
}

// WithBranch lists the collections in which a branch can be merged. It fails with [ErrNoBranch] if there are none, unless that is main.
func (b *Tables) WithBranch(ctx context.Context, name string) (ids []string, err error) {
	tables, err := b.loadAll(ctx)
	var others []string
	for _, tbl := range tables {
		if err := checkBranchPoint(tbl, name); err != nil {
			return nil, err
		}
		if view := viewWithoutRecord(tbl, name); view != nil && view.Branch == name {
			ids = append(ids, idOf(tbl))
		}
		others = slices.AppendSeq(others, maps.Keys(lake.Branches(tbl.Metadata())))
	}
	if err == nil && len(ids) == 0 && name != Main {
		return nil, UnknownBranch(name, others)
	}
	return ids, err
}
