package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/worktree"
)

// BumpOptions adjust [Project.Bump].
type BumpOptions struct {
	Message  string
	Breaking bool
	// Confirm, if set, is called before anything is published. An error from it cancels the bump.
	Confirm func(modified, deleted []string) error
}

// Bumped is the outcome of [Project.Bump].
type Bumped struct {
	Outcome
	// Modified includes the files that were renamed.
	Modified, Deleted []string
}

// Bump records a collection's [Modified], [Renamed] and [Deleted] files, and whatever other engines have
// committed to its table, as a version with the given number. It fails with [ErrAmbiguous] if an
// untracked file may be a deleted one under a new name.
func (p *Project) Bump(ctx context.Context, id, number string, opts BumpOptions) (*Bumped, error) {
	if number == "" {
		return nil, fmt.Errorf("%q is %w", number, collection.ErrBadVersion)
	}
	f, err := p.folder(ctx, id)
	if err != nil {
		return nil, err
	}
	items, err := f.Status(ctx)
	if err := cmp.Or(err, f.CheckHistory()); err != nil {
		return nil, err
	}
	d := f.NewDraft(collection.Publication{Version: number, Message: opts.Message, Breaking: opts.Breaking})
	bumped, problems := &Bumped{}, []error{checkDeletions(f, items)}
	for _, item := range items {
		switch {
		case item.State == Modified, item.State == Renamed:
			bumped.Modified = append(bumped.Modified, item.Path)
			d.Put(item, collection.File{})
		case item.State == Deleted:
			bumped.Deleted = append(bumped.Deleted, item.Path)
			d.Remove(item)
		case item.State == Conflict && item.Key != "":
			problems = append(problems, f.ConflictError(item))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	if opts.Confirm != nil && len(bumped.Modified)+len(bumped.Deleted) > 0 {
		if err := opts.Confirm(bumped.Modified, bumped.Deleted); err != nil {
			return nil, err
		}
	}
	outcomes, err := f.Tree.Commit(ctx, []*worktree.Draft{d})
	if len(outcomes) == 0 {
		return nil, err
	}
	bumped.Outcome = outcomes[0]
	return bumped, err
}

// checkDeletions refuses to drop the rows of a file that may only have been renamed and edited.
func checkDeletions(f *worktree.Folder, items []worktree.Item) error {
	deleted := slices.IndexFunc(items, func(item worktree.Item) bool { return item.State == Deleted && f.View.Assets[item.Key].Format != "" })
	if deleted < 0 {
		return nil
	}
	for _, item := range items {
		if item.Key == "" && (item.State == Untracked || item.State == Conflict) && worktree.MayHaveRows(f.Path(item.Path)) {
			name, old := worktree.Quote(f.Name(item.Path)), worktree.Quote(f.Name(items[deleted].Path))
			return fmt.Errorf("%s %w: it is untracked, and %s is gone from the folder. If it takes that file's place, run 'firn add %[1]s --replace %[3]s'; if not, run 'firn rm --force %[3]s'",
				name, ErrAmbiguous, old)
		}
	}
	return nil
}

// RolledBack is the outcome of [Project.Rollback].
type RolledBack struct {
	Version collection.Version
	// Previous is the number that was current before.
	Previous string
	// OutOfStep lists the working files that differ from the version. The rollback did not change them.
	OutOfStep []WorkingFile
}

// Rollback makes any kept version, older or newer, the current one, and updates STAC. It copies no data
// and leaves the working files alone.
func (p *Project) Rollback(ctx context.Context, id, version string, opts collection.RollbackOptions) (*RolledBack, error) {
	before, err := p.folder(ctx, id)
	if err != nil {
		return nil, err
	}
	tree := before.Tree
	if err := tree.CheckDescribable(id); err != nil {
		return nil, err
	}
	// Index the files before the rollback. Afterwards, a file that is not in the index would look edited.
	if _, err := before.Reconcile(ctx, before.View, nil, false); err != nil {
		return nil, err
	}
	before.SaveIndex(ctx)
	restored, err := tree.Backend.Rollback(ctx, id, version, opts)
	if err != nil {
		return nil, err
	}
	result := &RolledBack{Version: *restored, Previous: before.View.Version.Number}
	ctx = context.WithoutCancel(ctx)
	if err := tree.Update(ctx, id, worktree.STACOptions{}, nil); err != nil {
		return result, worktree.AfterCommitError(id, restored.Number, err)
	}
	status, err := collectionStatus(ctx, tree, id, nil)
	result.OutOfStep = slices.DeleteFunc(status.Files, func(w WorkingFile) bool {
		return w.State == Tracked || w.State == Followed || w.State == Ignored || w.State == Untracked
	})
	return result, worktree.AfterCommitError(id, restored.Number, err)
}

// Current returns a collection as it is now.
func (p *Project) Current(ctx context.Context, id string) (*collection.View, error) {
	return p.View(ctx, id, "")
}

// View returns a version of a collection. An empty version means the collection as it is now.
func (p *Project) View(ctx context.Context, id, version string) (*collection.View, error) {
	tree, err := p.tree(ctx)
	if err != nil {
		return nil, err
	}
	view, err := tree.Backend.Open(ctx, id, version)
	if _, elsewhere := errors.AsType[*history.OtherBranchError](err); errors.Is(err, collection.ErrNoCollection) && !elsewhere {
		err = tree.NoCollection(ctx, id)
	} else if err != nil {
		view, err = p.openOnBranch(ctx, id, version, err)
	}
	if err := cmp.Or(err, worktree.CheckKeys(view)); err != nil {
		return nil, err
	}
	return view, nil
}
