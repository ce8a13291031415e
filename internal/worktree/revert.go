package worktree

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/firn/firn/collection"
)

// Revert makes a version that undoes one version's changes, and keeps those of later ones. It leaves the working files alone.
func (f *Folder) Revert(ctx context.Context, version string, opts collection.MergeOptions) (*Outcome, error) {
	tables, ok := f.Tree.Backend.(*collection.Iceberg)
	if !ok {
		return nil, fmt.Errorf("%w: the file backend keeps no earlier rows to go back to", collection.ErrUnsupported)
	}
	// Index the files before the revert. Afterwards, a file that is not in the index would look edited.
	if _, err := f.Reconcile(ctx, f.View, nil, false); err != nil {
		return nil, err
	}
	opts.Progress = f.Tree.Progress
	opts.Prepare = func(_ string, r *collection.BranchRequest) error {
		return errors.Join(f.Tree.CheckDescribable(f.ID), f.fillRequest(r))
	}
	reverted, err := tables.Revert(ctx, f.ID, version, opts)
	if len(reverted.Conflicts) > 0 {
		return nil, f.conflictsOfRevert(reverted)
	} else if err != nil {
		return nil, err
	}
	d := f.NewDraft(collection.Publication{DryRun: opts.DryRun})
	if d.Outcome = OutcomeOf(f.View, reverted.Published); !d.Outcome.Created {
		d.Outcome.Replaced, d.Outcome.OnlyRenamed = nil, nil
	}
	return &d.Outcome, d.Finish(ctx)
}

func (f *Folder) conflictsOfRevert(reverted collection.MergeOutcome) error {
	line := f.View.Ancestors()
	since := line[:max(slices.IndexFunc(line, func(v collection.Version) bool { return v.SnapshotID == reverted.Source.SnapshotID }), 0)]
	var all []error
	for _, key := range slices.Sorted(maps.Keys(reverted.Conflicts)) {
		all = append(all, f.conflictsOf(path.Join(f.ID, key), versionsChanging(since, key), reverted.Conflicts[key]))
	}
	return errors.Join(all...)
}
