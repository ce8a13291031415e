package collection

import (
	"cmp"
	"context"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/ingest"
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
