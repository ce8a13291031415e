package worktree

import (
	"context"
	"math"
	"slices"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/rows/diff"
)

// earlierStates is how many a file is compared with. Each costs two comparisons.
const earlierStates = 8

// checkRows returns a file's supposed base, unless the file looks more like an edit of an earlier state. Git keeps no lasting
// record of a conflict that was settled for the older side, and such a file would otherwise pass for an edit that undoes the other.
func (t *tracer) checkRows(ctx context.Context, file string, base, held Entry) (Entry, error) {
	if base.Merged != "" || t.age(base.Version) < 0 || t.view.Assets[base.Key].Format == "" { // no version has rows to compare
		return base, nil
	}
	states, err := t.statesUpTo(ctx, base)
	if err != nil || len(states) < 2 {
		if err != nil || base.Asset != held.Asset { // the folder's last state was pruned
			return Entry{}, err
		}
		return base, nil
	}
	opts, compared := collection.DiffOptions{Asset: base.ID, Memory: t.tree.Memory}, true
	counts := func(d *collection.Diff, err error) diff.RowCounts {
		if compared = compared && err == nil; err != nil { // the add reports a file that cannot be read
			return diff.RowCounts{}
		}
		defer d.Close()
		return d.Rows
	}
	edits := func(s assetState) diff.RowCounts {
		return counts(s.CompareFiles(ctx, []collection.File{{Key: s.key, Path: t.tree.Path(t.git.dir, file), Origin: base.Origin}}, nil, opts))
	}
	fromBase, doubted := edits(states[0]), false
	closest, fewest := 0, int64(math.MaxInt64)
	for i, earlier := range states[1:] {
		change, fromEarlier := counts(earlier.Compare(ctx, states[0].View, opts)), edits(earlier)
		if !compared {
			return base, ctx.Err()
		}
		// A file with all new rows is like neither.
		doubted = doubted || fromEarlier.Removed < earlier.Assets[earlier.key].Rows && lacksMost(change, fromEarlier, fromBase)
		if distance := fromEarlier.Added + fromEarlier.Removed + 2*fromEarlier.Changed; distance <= fewest {
			closest, fewest = i+1, distance
		}
	}
	switch {
	case !doubted:
		return base, nil
	case closest == len(states)-1 && (closest == earlierStates || t.view.WasPruned()): // it may be from a still earlier one
		return Entry{}, nil
	}
	return Entry{Lacks: [2]string{states[closest].Version.Number, base.Version}}, nil
}

// lacksMost reports whether a file shows less than half of a change, given how it differs from the states before and after.
// The rows that both states have cancel out. What is left counts the change's new rows that the file has, and its old rows that
// the file lacks. With a key, a new row counts even if the user has edited it since.
func lacksMost(change, fromBefore, fromAfter diff.RowCounts) bool {
	keysShown := change.Added - fromAfter.Removed + fromBefore.Removed
	rowsShown := keysShown + change.Changed - fromAfter.Changed + fromBefore.Changed
	keys := change.Added + change.Removed
	return 2*rowsShown < keys+2*change.Changed && 2*keysShown <= keys
}

// assetState is a version, and the key that an asset has there.
type assetState struct {
	*collection.View
	key string
}

// statesUpTo opens an entry's version, and then the last few in which its asset had other content, newest first.
func (t *tracer) statesUpTo(ctx context.Context, e Entry) (states []assetState, _ error) {
	var last assetState
	line := t.view.Ancestors()[t.age(e.Version):]
	for i, version := range line {
		if i > 0 && len(line[i-1].Changes) > 0 && !slices.Contains(line[i-1].Changes, last.key) {
			continue
		}
		view, err := t.tree.Backend.Open(ctx, t.view.Collection, version.Number)
		if wasPruned(err) {
			break
		} else if err != nil {
			return nil, err
		}
		state := assetState{view, history.KeysByID(view.Assets)[e.ID]}
		if view.Assets[state.key].Format == "" || len(states) > earlierStates {
			break
		} else if i == 0 || view.Assets[state.key].Digest() != last.Assets[last.key].Digest() {
			states = append(states, state)
		}
		last = state
	}
	return states, nil
}
