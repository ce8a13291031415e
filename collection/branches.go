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
	// ErrNoBranches means that the catalog supports no branch but main. It wraps [ErrUnsupported].
	ErrNoBranches = lake.ErrNoBranches
)

// Branch describes a branch. It has its Name, the collections in which it is Unmerged, and the time
// (Updated) and Author of its newest version.
type Branch = history.Branch

// On returns a backend that reads and changes a branch of the same collections. It is valid until b is closed.
func (b *Iceberg) On(branch string) *Iceberg {
	tables := b.tables.On(branch)
	return &Iceberg{tables: tables, writer: ingest.NewWriter(tables, b.opts), opts: b.opts}
}

// Branch names the branch that the backend reads and changes.
func (b *Iceberg) Branch() string { return cmp.Or(b.tables.Branch, Main) }

// Branches lists main, and then the others by name.
func (b *Iceberg) Branches(ctx context.Context) ([]Branch, error) { return b.tables.Branches(ctx) }

// CreateBranch starts a branch in every collection, from the backend's current branch. It copies no data. Rows that other
// engines have changed first become a version, and the notices say so.
func (b *Iceberg) CreateBranch(ctx context.Context, name string) (notices []string, err error) {
	return b.tables.CreateBranch(ctx, name)
}

// DeleteBranch removes a branch from every collection. Its versions stay until the next prune. Without
// force, it fails with [ErrUnmerged] unless main or the backend's own branch has all its changes.
func (b *Iceberg) DeleteBranch(ctx context.Context, name string, force bool) error {
	return b.tables.DeleteBranch(ctx, name, force)
}

type (
	// MergeOptions adjust [Iceberg.Merge]. They hold the Message and Author of the new versions, WholeRows, DryRun and Progress.
	// Prepare, if set, is called with each collection's request, and may set the Choices that resolve its conflicts.
	MergeOptions = merge.BranchOptions
	// BranchRequest describes the merge of one collection. The Prepare function of [MergeOptions] receives it.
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
	// Conflicts holds the assets that have conflicts, by key.
	Conflicts map[string]*Merged
}

// Merge merges a branch into the backend's current branch. It makes one version of each collection that
// the branch has changed, in a single transaction if the catalog supports that. It returns an outcome for
// each collection of the branch, even when it fails.
func (b *Iceberg) Merge(ctx context.Context, branch string, opts MergeOptions) ([]MergeOutcome, error) {
	merged, err := merge.Branch(ctx, b.writer, branch, b.withMemory(opts))
	outcomes := make([]MergeOutcome, len(merged))
	for i, o := range merged {
		outcomes[i] = mergeOutcome(o)
	}
	return outcomes, err
}

// Revert makes a version that undoes the changes of one version, and keeps those of later ones. It makes none if there is
// nothing to undo. The outcome's Source is the undone version. With [ErrConflicts], the outcome lists the conflicts, in
// which "ours" is the revert.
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
