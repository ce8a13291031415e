package merge

import (
	"context"
	"fmt"
	"slices"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/ingest"
)

// Revert makes a version that undoes the changes of one version, and keeps those of later ones. It does so by merging in the
// undone version's parent, with the undone version as the base. The outcome's Source is the undone version. The default
// message is "Revert" and its number.
func Revert(ctx context.Context, w *ingest.Writer, id, version string, opts BranchOptions) (o Outcome, err error) {
	err = lake.Retry(ctx, func() error {
		tbl, err := w.Load(ctx, id)
		if err != nil {
			return err
		}
		txn := lake.On(w.Catalog, tbl)
		defer txn.Abort(ctx)
		if o, err = stageRevert(ctx, w, txn, id, version, opts); err == nil && !opts.DryRun && o.Published.Created {
			err = lake.Commit(ctx, txn)
		}
		return lake.Overtaken(ctx, w.Catalog, tbl, err)
	})
	if err != nil {
		o.Published = nil
	}
	return o, err
}

func stageRevert(ctx context.Context, w *ingest.Writer, txn *lake.Txn, id, version string, opts BranchOptions) (o Outcome, err error) {
	r := VersionsRequest{Revert: true, WholeRows: opts.WholeRows}
	if r.Target, err = w.OpenIn(ctx, txn.Table(), ""); err != nil {
		return o, err
	}
	if r.Base, err = w.OpenIn(ctx, txn.Table(), version); err != nil {
		return o, err
	}
	if r.Source, err = versionBefore(ctx, r.Target, r.Base); err != nil {
		return o, err
	}
	if opts.Message == "" {
		opts.Message = "Revert " + r.Base.Version.Number
	}
	txn.Require(r.Source.Version.Number) // or a prune could take the files that come back
	o = Outcome{Collection: id, Source: r.Base.Version}
	outside, known := r.Base.OutsideCommit()
	keepsOutside := outside != nil && !opts.OutsideCommits
	if !known && !opts.OutsideCommits {
		return o, fmt.Errorf("%s %s may also hold another engine's changes, and the snapshots that would tell them from its own have expired; "+
			"--outside-commits undoes all that differs from %s", id, r.Base.Version.Number, r.Source.Version.Number)
	}
	if keepsOutside {
		if r.Source, err = r.Source.WithOutsideCommits(ctx, outside); err != nil {
			return o, err
		}
	}
	if err = o.stage(ctx, w, txn, r, opts, false); err == nil && keepsOutside {
		o.Published.Notices = append(o.Published.Notices,
			fmt.Sprintf("the changes that another engine made just before %s stay; --outside-commits undoes them too", r.Base.Version.Number))
	}
	return o, err
}

// versionBefore opens the version that a revert goes back to, or says why there can be no revert.
func versionBefore(ctx context.Context, current, undone *history.View) (*history.View, error) {
	id, number := current.Collection, undone.Version.Number
	line := slices.DeleteFunc(slices.Clone(current.Line().States), func(state history.State) bool { return state.Version.Number == "" })
	at := slices.IndexFunc(line, func(state history.State) bool { return state.Version.SnapshotID == undone.Version.SnapshotID })
	switch {
	case at < 0:
		return nil, fmt.Errorf("%w: %s did not lead to %s %s, so it has no changes there to undo", history.ErrNoVersion, number, id, current.Version.Number)
	case at == len(line)-1 && current.Line().Pruned:
		return nil, fmt.Errorf("%w: the version before %s %s was pruned, so there is none to go back to", history.ErrNoVersion, id, number)
	case at == len(line)-1:
		return nil, fmt.Errorf("%w: %s has no version before %s to go back to; 'firn rm' takes files out", history.ErrNoVersion, id, number)
	}
	before, err := current.At(ctx, line[at+1].Version.SnapshotID)
	if err != nil {
		return nil, err
	}
	if !slices.Equal(undone.Migrations, before.Migrations) {
		return nil, fmt.Errorf("%w: a migration made %s %s; undo it with 'firn rollback'", history.ErrCrossesMigration, id, number)
	}
	was, became := history.KeysByID(before.Assets), history.KeysByID(undone.Assets)
	for key, asset := range current.Assets {
		if asset.Upstream != nil && !sameFile(before.Assets[was[asset.ID]], undone.Assets[became[asset.ID]]) {
			return nil, fmt.Errorf("%s %s cannot be undone, because %s follows a live source, whose next refresh would bring the changes back. "+
				"'firn version rollback %[1]s %[4]s' goes back to before it, without the later changes", id, number, key, before.Version.Number)
		}
	}
	return before, nil
}
