package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/worktree"
)

// MergeOptions adjust [Project.Merge].
type MergeOptions struct {
	// Message is by default "Merge" and the branch's name.
	Message string
	// WholeRows makes any two different edits of one row conflict.
	WholeRows bool
	DryRun    bool
}

// BranchMerged is the outcome of [Project.Merge].
type BranchMerged struct {
	// Branch is the branch that was merged, and Into is the current branch, which received its changes.
	Branch, Into string
	// Outcomes has the collections that got a version.
	Outcomes []Outcome
	Files    []CheckedOut
}

// Merge merges a branch into the current branch, and updates the working files. It makes one version of each collection that
// the branch has changed, in a single transaction if the catalog supports that. It commits nothing if it fails with
// [*Conflicts], or with [ErrUnrecorded] because those collections have edited files.
func (p *Project) Merge(ctx context.Context, branch string, opts MergeOptions) (*BranchMerged, error) {
	merged, err := p.merge(ctx, branch, opts, worktree.Merging{DryRun: opts.DryRun})
	if opts.DryRun {
		return merged, err
	}
	return merged, p.updateStopped(stoppedCommand{Merge: &opts, Version: branch}, nil, err)
}

var errFilesBehind = errors.New("the merge is committed, but the working files are behind")

func (p *Project) merge(ctx context.Context, branch string, opts MergeOptions, merging worktree.Merging) (*BranchMerged, error) {
	backend, err := p.branchingBackend(ctx)
	if err != nil {
		return nil, err
	}
	if branch == backend.Branch() {
		return nil, fmt.Errorf("this folder is on %s itself; switch to the branch that is to take its changes, and merge there", branch)
	}
	tree, before := p.paths(), map[string]*collection.View{}
	tree.Backend, tree.Merging = backend, merging
	outcomes, err := backend.Merge(ctx, branch, collection.MergeOptions{
		Message: opts.Message, WholeRows: opts.WholeRows, DryRun: opts.DryRun, Progress: p.Progress,
		Prepare: func(id string, request *collection.BranchRequest) error {
			f, err := tree.Open(ctx, id)
			if err != nil {
				return err
			}
			before[id] = f.View
			return f.PrepareMerge(ctx, request)
		},
	})
	result := &BranchMerged{Branch: branch, Into: backend.Branch()}
	var conflicts []error
	for _, o := range outcomes {
		if o.Published != nil {
			result.Outcomes = append(result.Outcomes, worktree.OutcomeOf(before[o.Collection], o.Published))
		}
		for _, key := range slices.Sorted(maps.Keys(o.Conflicts)) {
			asset := o.Conflicts[key]
			conflicts = append(conflicts, &Conflicts{
				Asset: path.Join(o.Collection, key), Theirs: []collection.Version{o.Source}, List: asset.Conflicts, Merged: asset, View: before[o.Collection], DryRun: merging.DryRun,
			})
		}
	}
	switch {
	case len(conflicts) > 0:
		return nil, errors.Join(conflicts...)
	case err != nil && len(result.Outcomes) > 0 && !opts.DryRun:
		return result, fmt.Errorf("%w\nOnly some collections were merged; run the command again to finish", err)
	case err != nil:
		return nil, err
	case opts.DryRun:
		return result, nil
	}
	if result.Files, err = checkOutMerges(ctx, tree, outcomes, before); err != nil {
		return result, fmt.Errorf("%w: %w. Once they can be written, 'firn merge %s' updates them", errFilesBehind, err, branch)
	}
	return result, nil
}

// checkOutMerges brings the working files up to date, also for the merges that an earlier run committed before it was killed.
func checkOutMerges(ctx context.Context, tree *worktree.Tree, outcomes []collection.MergeOutcome, before map[string]*collection.View) ([]CheckedOut, error) {
	var checkouts []worktree.Checkout
	for _, o := range outcomes {
		f, err := tree.Open(ctx, o.Collection)
		if err != nil {
			return nil, err
		}
		c := worktree.Checkout{Folder: f, Before: before[o.Collection]}
		if o.Published == nil && f.View.Version.Merged != o.Source.Number {
			continue
		} else if line := f.View.Ancestors(); o.Published == nil && len(line) > 1 {
			if c.Before, err = tree.Backend.Open(ctx, f.ID, strconv.FormatInt(line[1].SnapshotID, 10)); err != nil {
				return nil, err
			}
		}
		c.Before = cmp.Or(c.Before, &collection.View{})
		checkouts = append(checkouts, c)
	}
	return checkOut(ctx, checkouts)
}
