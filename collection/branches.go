package collection

import (
	"cmp"
	"context"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/ingest"
	"github.com/firn/firn/internal/rows/merge"
)

// Main is the branch that other engines read by default. Only it has version numbers and migrations.
const Main = history.Main

var (
	// ErrNoBranch means that no collection has a branch of this name.
	ErrNoBranch = history.ErrNoBranch
	// ErrBadBranch means that a branch cannot have this name.
	ErrBadBranch = history.ErrBadBranch
	// ErrBranchExists means that the name of a new branch is taken.
	ErrBranchExists = history.ErrBranchExists
	// ErrUnmerged means that deleting a branch would lose work.
	ErrUnmerged = history.ErrUnmerged
	// ErrOnlyOnMain means that what was asked cannot be done on another branch.
	ErrOnlyOnMain = history.ErrOnlyOnMain
	// ErrNoBranches is the [ErrUnsupported] of a catalog that keeps no branch but main.
	ErrNoBranches = lake.ErrNoBranches
)

// Branch has a Name, lists the collections in which it is Unmerged, and says when it was last Updated and by which Author.
type Branch = history.Branch

// On returns a backend that reads and changes a branch of the same collections. It lasts as long as this one.
func (b *Iceberg) On(branch string) *Iceberg {
	tables := b.tables.On(branch)
	return &Iceberg{tables: tables, writer: ingest.NewWriter(tables, b.opts), opts: b.opts}
}

// Branch names the branch that the backend reads and changes.
func (b *Iceberg) Branch() string { return cmp.Or(b.tables.Branch, Main) }

// Branches lists main, and then the others by name.
func (b *Iceberg) Branches(ctx context.Context) ([]Branch, error) { return b.tables.Branches(ctx) }

// CreateBranch starts a branch in every collection, where the backend's own branch now is. It copies nothing.
func (b *Iceberg) CreateBranch(ctx context.Context, name string) error {
	return b.tables.CreateBranch(ctx, name)
}

// DeleteBranch removes a branch from every collection. Its versions stay until the next prune. Without
// force, it fails with [ErrUnmerged] unless main or the backend's own branch has all its changes.
func (b *Iceberg) DeleteBranch(ctx context.Context, name string, force bool) error {
	return b.tables.DeleteBranch(ctx, name, force)
}

type (
	// MergeOptions adjust [Iceberg.Merge]: the Message and Author of its versions, WholeRows, DryRun and Progress.
	// Prepare, if set, may give each collection's request the Choices that settle its conflicts.
	MergeOptions = merge.BranchOptions
	// BranchRequest is what [MergeOptions] prepares.
	BranchRequest = merge.VersionsRequest
)

// ErrConflicts means that a merge committed nothing, because of the conflicts in its outcomes.
var ErrConflicts = merge.ErrConflicts

// MergeOutcome is what [Iceberg.Merge] did to one collection.
type MergeOutcome struct {
	Collection string
	// Source is the version that was merged in.
	Source Version
	// Published is nil if the collection got no version.
	Published *Published
	// Conflicts holds the assets that have any, by key.
	Conflicts map[string]*Merged
}

// Merge brings a branch's changes to the backend's own. It makes one version of each collection that the branch has changed,
// in one transaction where the catalog has them. It returns an outcome for each collection of the branch, also with an error.
func (b *Iceberg) Merge(ctx context.Context, branch string, opts MergeOptions) ([]MergeOutcome, error) {
	merged, err := merge.Branch(ctx, b.writer, branch, b.withMemory(opts))
	outcomes := make([]MergeOutcome, len(merged))
	for i, o := range merged {
		outcomes[i] = mergeOutcome(o)
	}
	return outcomes, err
}

// Revert makes a version that undoes the changes of one version, and keeps those of later ones. It makes none if there is
// nothing to undo. The outcome has the undone version as its Source, and comes also with [ErrConflicts], in which the revert is ours.
func (b *Iceberg) Revert(ctx context.Context, id, version string, opts MergeOptions) (MergeOutcome, error) {
	reverted, err := merge.Revert(ctx, b.writer, id, version, b.withMemory(opts))
	return mergeOutcome(reverted), err
}

func (b *Iceberg) withMemory(opts MergeOptions) MergeOptions {
	prepare := opts.Prepare
	opts.Prepare = func(id string, request *BranchRequest) error {
		if request.Memory = b.opts.Memory; prepare == nil {
			return nil
		}
		return prepare(id, request)
	}
	return opts
}

func mergeOutcome(o merge.Outcome) MergeOutcome {
	outcome := MergeOutcome{Collection: o.Collection, Source: o.Source, Conflicts: o.Conflicts}
	if o.Published != nil {
		outcome.Published, _ = publishedOrError(o.Published, nil)
	}
	return outcome
}
