package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/worktree"
)

// Main is the branch that a folder starts on.
const Main = collection.Main

// Branch names the branch that the folder is on.
func (p *Project) Branch() (string, error) { return p.paths().Branch() }

// RequireMain fails with [collection.ErrOnlyOnMain] if the folder is on another branch. The error message starts with
// action, such as "a push".
func (p *Project) RequireMain(action string) error {
	branch, err := p.Branch()
	if err == nil && branch != collection.Main {
		return fmt.Errorf("%s %w, and this folder is on the branch %s; run 'firn switch main' first", action, collection.ErrOnlyOnMain, branch)
	}
	return err
}

// branchingBackend returns the Iceberg backend, or an error if the project's backend has no branches.
func (p *Project) branchingBackend(ctx context.Context) (*collection.Iceberg, error) {
	backend, err := p.Backend(ctx)
	if err != nil {
		return nil, err
	}
	if tables, ok := backend.(*collection.Iceberg); ok {
		return tables, nil
	}
	return nil, fmt.Errorf("%w: the file backend has no branches; 'firn config set backend iceberg' changes to one that has", collection.ErrUnsupported)
}

// Branches lists main, and then the others by name. It includes the current branch even if no collection has it yet.
func (p *Project) Branches(ctx context.Context) ([]collection.Branch, error) {
	backend, err := p.branchingBackend(ctx)
	if err != nil {
		return nil, err
	}
	all, err := backend.Branches(ctx)
	if err == nil && !slices.ContainsFunc(all, func(b collection.Branch) bool { return b.Name == backend.Branch() }) {
		all = append(all, collection.Branch{Name: backend.Branch(), Unmerged: []string{}})
	}
	return all, err
}

// checkBranch fails with [collection.ErrNoBranch] unless the project has a branch of this name.
func (p *Project) checkBranch(ctx context.Context, name string) error {
	if name == collection.Main {
		return nil
	}
	all, err := p.Branches(ctx)
	var names []string
	for _, branch := range all {
		names = append(names, branch.Name)
	}
	if err != nil || slices.Contains(names, name) {
		return err
	}
	return history.UnknownBranch(name, names)
}

// DeleteBranch removes a branch from every collection. Without force, it fails with [collection.ErrUnmerged] unless all its
// changes are in main or in the current branch.
func (p *Project) DeleteBranch(ctx context.Context, name string, force bool) error {
	backend, err := p.branchingBackend(ctx)
	if err != nil {
		return err
	}
	if name == backend.Branch() && name != collection.Main {
		return fmt.Errorf("this folder is on the branch %s; run 'firn switch main' before you delete it", name)
	}
	return backend.DeleteBranch(ctx, name, force)
}

// CreateBranch starts a branch from the current one, and switches the folder to it. The working files stay
// as they are, edits included. The notices are those of [collection.Iceberg.CreateBranch].
func (p *Project) CreateBranch(ctx context.Context, name string) (notices []string, err error) {
	backend, err := p.branchingBackend(ctx)
	if err != nil {
		return nil, err
	}
	if notices, err = backend.CreateBranch(ctx, name); err != nil {
		return nil, err
	}
	if err := p.paths().SetBranch(context.WithoutCancel(ctx), name); err != nil {
		return nil, fmt.Errorf("the branch was made, but this folder is not on it; mend this and run 'firn switch %s': %w", name, err)
	}
	return notices, nil
}

// CheckedOut says what a switch or a merge did to the working files of one Collection.
type CheckedOut struct {
	Collection string
	Restored
	dir string
}

// Path converts a file's path in the collection's folder to a path from the project's root.
func (c CheckedOut) Path(file string) string { return path.Join(c.dir, file) }

// Switch puts the folder on another branch, and rewrites the working files that differ there, each in its own format.
// It fails with [ErrUnrecorded], and changes nothing, if a file has edits. If it is interrupted, running it again finishes it.
func (p *Project) Switch(ctx context.Context, name string) ([]CheckedOut, error) {
	backend, err := p.branchingBackend(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.checkBranch(ctx, name); err != nil || name == backend.Branch() {
		return nil, err
	}
	from, to := p.paths(), p.paths()
	from.Backend, to.Backend = backend, backend.On(name)
	here, errHere := from.Backend.Collections(ctx)
	there, errThere := to.Backend.Collections(ctx)
	if err := cmp.Or(errHere, errThere); err != nil {
		return nil, err
	}
	checkouts, err := worktree.ForEach(ctx, slices.Compact(slices.Sorted(slices.Values(append(here, there...)))), func(ctx context.Context, id string) (c worktree.Checkout, err error) {
		before, err := from.Open(ctx, id)
		if err != nil {
			return c, err
		}
		// Index the files before switching. Afterwards, a file that is not in the index would look edited.
		if _, err := before.Status(ctx); err != nil {
			return c, err
		}
		before.SaveIndex(ctx)
		c.Before = before.View
		c.Folder, err = to.Open(ctx, id)
		return c, err
	})
	if err != nil {
		return nil, err
	}
	var edited []string
	for _, c := range checkouts {
		files, err := c.Edits(ctx)
		if err != nil {
			return nil, err
		}
		edited = append(edited, files...)
	}
	if len(edited) > 0 {
		return nil, worktree.EditsError(edited)
	}
	done, err := checkOut(ctx, checkouts)
	if err != nil {
		return done, fmt.Errorf("%w\nThis folder is still on %s; run the command again to finish", err, backend.Branch())
	}
	return done, to.SetBranch(context.WithoutCancel(ctx), name)
}

// checkOut applies the checkouts, and reports the collections in which it changed or skipped files.
func checkOut(ctx context.Context, checkouts []worktree.Checkout) (done []CheckedOut, err error) {
	var edited []string
	for _, c := range checkouts {
		r, err := c.Apply(ctx)
		if err != nil {
			return done, err
		}
		if len(r.Written)+len(r.Deleted)+len(r.Left)+len(r.Edited)+len(r.Notices) > 0 {
			done = append(done, CheckedOut{c.ID, *r, c.Dir})
		}
		for _, file := range r.Edited {
			edited = append(edited, c.Name(file))
		}
	}
	return done, worktree.EditsError(edited)
}

// openOnBranch handles a version that names a branch which is older than the collection, so that the table lacks it. For any
// other failure to open the version, it returns cause.
func (p *Project) openOnBranch(ctx context.Context, id, name string, cause error) (*collection.View, error) {
	backend, err := p.branchingBackend(ctx)
	if err != nil || !errors.Is(cause, collection.ErrNoVersion) || history.CheckBranchName(name) != nil || p.checkBranch(ctx, name) != nil {
		return nil, cause
	}
	return backend.On(name).Open(ctx, id, "")
}
