package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/worktree"
)

// RemoveOptions adjust [Project.Remove].
type RemoveOptions struct {
	// Delete deletes the working files too. Without it they stay, and are listed in .firnignore.
	Delete bool
	// Outdated also removes assets whose current content this folder does not have.
	Outdated bool
	DryRun   bool
	// Message defaults to "Removed" and the files' names.
	Message string
}

// Removed is the outcome of [Project.Remove].
type Removed struct {
	Collections []Outcome
	// Files lists the files that were removed from their collections, and Skipped those that were not tracked.
	// Both hold paths from the root.
	Files, Skipped []string
}

// Remove removes the given files, and the files under the given folders, from their collections together with their rows. It
// makes one version of each collection, and never deletes an untracked file. It fails with [ErrUnrecorded] rather than
// delete an edited file, and with [ErrChangedElsewhere] rather than remove rows that this folder has not seen.
func (p *Project) Remove(ctx context.Context, paths []string, opts RemoveOptions) (*Removed, error) {
	tree, err := p.tree(ctx)
	if err != nil {
		return nil, err
	}
	ids, err := tree.Backend.Collections(ctx)
	if err != nil {
		return nil, err
	}
	targets := make([]string, len(paths))
	for i, name := range paths {
		if targets[i], err = tree.Relative(name); err != nil {
			return nil, err
		}
		targets[i] = tree.MainFile(targets[i])
	}
	r := &removal{RemoveOptions: opts, targets: targets, found: map[string]bool{}}
	for _, id := range ids {
		dir := tree.Dir(id)
		if slices.ContainsFunc(targets, func(target string) bool {
			return worktree.Within(dir, target) || worktree.Within(target, dir) || path.Dir(target) == path.Dir(dir) && format.HasLayers(target)
		}) {
			if err := r.draft(ctx, tree, id); err != nil {
				return nil, err
			}
		}
	}
	for i, target := range targets {
		if _, err := os.Lstat(paths[i]); !r.found[target] && err != nil {
			r.problems = append(r.problems, fmt.Errorf("%s is not tracked, and the %w", paths[i], fs.ErrNotExist))
		} else if !r.found[target] {
			r.Skipped = append(r.Skipped, target)
		}
	}
	if err := errors.Join(r.problems...); err != nil {
		return nil, err
	}
	r.Collections, err = tree.Commit(ctx, r.drafts)
	return &r.Removed, err
}

// removal is one call of Remove.
type removal struct {
	RemoveOptions
	Removed
	targets  []string
	found    map[string]bool // the targets that matched a tracked file
	drafts   []*worktree.Draft
	problems []error
}

func (r *removal) draft(ctx context.Context, tree *worktree.Tree, id string) error {
	f, err := tree.Open(ctx, id)
	if err != nil {
		return err
	}
	items, err := f.Status(ctx)
	if err := cmp.Or(err, f.CheckHistory()); err != nil {
		return err
	}
	d := f.NewDraft(collection.Publication{Message: r.Message, DryRun: r.DryRun})
	for _, item := range items {
		if item.Key != "" || item.State == OtherVersion || item.State == Conflict && (item.Base.ID != "" || item.Doubted) {
			r.problems = append(r.problems, r.consider(ctx, d, item))
		}
	}
	if keys := d.Publication.Remove; len(keys) > 3 {
		d.Publication.Message = cmp.Or(r.Message, fmt.Sprintf("Removed %d files", len(keys)))
	} else {
		d.Publication.Message = cmp.Or(r.Message, "Removed "+strings.Join(keys, ", "))
	}
	r.drafts = append(r.drafts, d)
	return nil
}

func (r *removal) consider(ctx context.Context, d *worktree.Draft, item worktree.Item) error {
	name := d.Name(item.Path)
	var byPath, byName bool
	var matched []string
	for _, target := range r.targets {
		within := worktree.Within(name, target)
		formerly := item.Key != "" && target == d.Name(item.Key) || item.From != "" && target == d.Name(item.From)
		exact := target == name || formerly && !disk.IsFile(d.Tree.Path(target)) // if another file has the old name now, the user means that file
		if byPath, byName = byPath || within, byName || exact; within || exact || worktree.Within(d.Dir, target) {
			matched = append(matched, target)
		}
	}
	wasHeld := item.Key != "" && (item.State != Absent || item.Missing && !item.Base.Assumed)
	switch {
	case len(matched) == 0:
		return nil
	case item.State == Absent && !byName && !r.Outdated:
		d.Notice("%s stays, because this folder does not hold it; name it, or pass --outdated, to remove it", name)
		return nil
	}
	for _, target := range matched {
		r.found[target] = true
	}
	if wasHeld && !r.Outdated && !d.HoldsCurrentRows(ctx, item) {
		return fmt.Errorf("%s %w, or by a rollback, since this folder last saw it. See it as it is now with 'firn restore %s', or remove it all the same with --outdated",
			name, ErrChangedElsewhere, d.ID)
	}
	if r.Files = append(r.Files, name); item.Key != "" {
		d.Remove(item)
	}
	switch {
	case item.State == Absent || item.State == Deleted || item.From != "" && !byPath && byName: // only the old name was given
	case !byPath && !byName && !r.Delete: // only one layer is removed, and other collections still use the file
		d.Ignore = append(d.Ignore, ".")
	case r.Delete:
		if err := d.CheckDeletable(ctx, item); err != nil {
			return fmt.Errorf("%w; untrack it with --keep", err)
		}
		d.Discard = append(d.Discard, item)
	default:
		d.Ignore = append(d.Ignore, item.Path)
	}
	return nil
}
