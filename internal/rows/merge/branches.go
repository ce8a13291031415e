package merge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/ingest"
)

// BranchOptions adjust [Branch].
type BranchOptions struct {
	// Message is by default "Merge" and the branch's name.
	Message, Author string
	// WholeRows makes any two different edits of one row conflict.
	WholeRows bool
	// OutsideCommits has [Revert] also undo what other engines committed between the version and the one before it.
	OutsideCommits bool
	DryRun         bool
	Progress       func(stage string, done, total int64)
	// Prepare, if set, is called for each collection that has something to merge. It may
	// give the request choices and a contract, or refuse.
	Prepare func(id string, request *VersionsRequest) error
}

// Outcome is what the merge of a branch did to one collection.
type Outcome struct {
	Collection string
	// Source is the version that was merged in.
	Source history.Version
	// Published is nil if the collection had all the branch's changes already, or has conflicts.
	Published *ingest.Published
	// Conflicts holds the assets that have conflicts, by key.
	Conflicts map[string]*Asset

	// unrecorded means that nothing was staged, because the branch has other engines' changes that no version holds.
	unrecorded bool
}

// ErrConflicts means that a merge committed nothing, because of the conflicts in its outcomes.
var ErrConflicts = errors.New("the branches have conflicting edits")

// Branch merges a branch into the one that a writer is on. It makes one version of each collection that the
// branch has changed, and commits them together where the catalog can. There is an outcome for each collection that the branch has.
func Branch(ctx context.Context, w *ingest.Writer, source string, opts BranchOptions) ([]Outcome, error) {
	ids, err := w.WithBranch(ctx, source)
	if err != nil {
		return nil, err
	}
	if opts.Message == "" {
		opts.Message = "Merge " + source
	}
	outcomes := map[string]Outcome{}
	recorded := map[string]string{} // by collection, the version that holds other engines' changes to the branch
	err = lake.Retry(ctx, func() (err error) {
		txns := map[string]*lake.Txn{}
		defer func() {
			for id, txn := range txns {
				if txn.Abort(ctx); txn.Changed() && err != nil {
					outcomes[id] = Outcome{Collection: id, Source: outcomes[id].Source}
				}
			}
		}()
		var problems []error
		for _, id := range ids {
			if outcomes[id].Published != nil { // an earlier attempt committed it, in a catalog without transactions
				continue
			}
			txn, err := w.Begin(ctx, id)
			if err != nil {
				return err
			}
			read := txn.Table()
			txns[id] = txn
			outcomes[id], err = stageCollection(ctx, w, txn, id, cmp.Or(recorded[id], source), opts, len(problems) > 0)
			if err = lake.Overtaken(ctx, w.Catalog, read, err); errors.Is(err, lake.ErrConflict) || ctx.Err() != nil {
				return errors.Join(err, ctx.Err())
			} else if err != nil {
				problems = append(problems, err)
			}
		}
		if len(problems) > 0 || opts.DryRun {
			return errors.Join(problems...)
		}
		if err := recordSources(ctx, w.On(source), outcomes, recorded); err != nil {
			return err
		}
		var staged []*lake.Txn
		for _, id := range slices.Sorted(maps.Keys(txns)) {
			staged = append(staged, txns[id])
		}
		return lake.Commit(ctx, staged...)
	})
	all := make([]Outcome, 0, len(outcomes))
	for _, id := range slices.Sorted(maps.Keys(outcomes)) {
		o := outcomes[id]
		if all = append(all, o); recorded[id] != "" && o.Published != nil {
			o.Published.Notices = append(o.Published.Notices, history.RecordedNotice(id, recorded[id]))
		}
	}
	return all, err
}

// recordSources makes the versions that the outcomes lack, and adds them to recorded. If it made any, it fails with
// [lake.ErrConflict], so that the merge starts again from them.
func recordSources(ctx context.Context, source *history.Tables, outcomes map[string]Outcome, recorded map[string]string) (again error) {
	for id, o := range outcomes {
		if !o.unrecorded {
			continue
		}
		version, err := source.RecordOutsideChanges(ctx, id)
		if err != nil {
			return fmt.Errorf("%s: %w", id, err)
		}
		recorded[id], again = version.Number, lake.ErrConflict
	}
	return again
}

// stageCollection merges one collection. With onlyCheck, it finds the conflicts and stages nothing.
func stageCollection(ctx context.Context, w *ingest.Writer, txn *lake.Txn, id, source string, opts BranchOptions, onlyCheck bool) (o Outcome, err error) {
	o.Collection = id
	r := VersionsRequest{WholeRows: opts.WholeRows}
	if r.Source, err = w.OpenIn(ctx, txn.Table(), source); err != nil {
		return o, err
	}
	o.Source = r.Source.Version
	switch r.Target, err = w.OpenIn(ctx, txn.Table(), ""); {
	case errors.Is(err, history.ErrNoCollection):
	case err != nil, r.Target.Includes(r.Source):
		return o, err
	default:
		base, release, err := openBase(ctx, w, r.Target, r.Source)
		defer release()
		if err != nil {
			return o, fmt.Errorf("%s: %w", id, err)
		}
		r.Base = base
	}
	txn.Require(source) // or a prune could take the files that the merge shares with it
	o.unrecorded = r.Source.HasOutsideChanges() && !opts.DryRun
	err = o.stage(ctx, w, txn, r, opts, onlyCheck || o.unrecorded)
	return o, err
}

// stage completes an outcome by merging the versions of a request.
func (o *Outcome) stage(ctx context.Context, w *ingest.Writer, txn *lake.Txn, r VersionsRequest, opts BranchOptions, onlyCheck bool) error {
	if opts.Prepare != nil {
		if err := opts.Prepare(o.Collection, &r); err != nil {
			return err
		}
	}
	merged, err := OfVersions(ctx, r)
	if err != nil {
		return fmt.Errorf("%s: %w", o.Collection, err)
	}
	defer merged.Close()
	if o.Conflicts = merged.Conflicts(); len(o.Conflicts) > 0 {
		return ErrConflicts
	} else if onlyCheck {
		return nil
	}
	p := ingest.Publication{Message: opts.Message, Author: opts.Author, DryRun: opts.DryRun, Progress: opts.Progress}
	if !r.Revert {
		p.Merges = r.Source.Version.SnapshotID
	}
	if o.Published, err = merged.Stage(ctx, w, txn, p); err != nil {
		return fmt.Errorf("%s: %w", o.Collection, err)
	}
	return nil
}
