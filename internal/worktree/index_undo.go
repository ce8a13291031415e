package worktree

import (
	"context"
	"slices"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/rows/diff"
)

// undoesLastChange reports whether a file lacks most of the changes to rows that led to its supposed base. Git keeps no lasting
// record of a conflict that was settled for the older side, and such a file would otherwise pass for an edit that takes them back.
func (t *tracer) undoesLastChange(ctx context.Context, file string, base Entry) (bool, error) {
	before, after, err := t.lastChange(ctx, base)
	if before == nil || err != nil {
		return false, err
	}
	opts := collection.DiffOptions{Asset: base.Key, Memory: t.tree.Memory}
	files := []collection.File{{Key: base.Key, Path: t.tree.Path(t.git.dir, file), Origin: base.Origin}}
	compared := true
	counts := func(d *collection.Diff, err error) diff.RowCounts {
		if err != nil { // the add reports a file that cannot be read
			compared = false
			return diff.RowCounts{}
		}
		defer d.Close()
		return d.Rows
	}
	change := counts(before.Compare(ctx, after, opts))
	fromBefore, fromAfter := counts(before.CompareFiles(ctx, files, nil, opts)), counts(after.CompareFiles(ctx, files, nil, opts))

	// The rows that both versions have cancel out. What is left counts the change's new rows that the file has, and its old
	// rows that the file lacks. By key, a new row counts even if the user has edited it since.
	keysShown := change.Added - fromAfter.Removed + fromBefore.Removed
	rowsShown := keysShown + change.Changed - fromAfter.Changed + fromBefore.Changed
	keys := change.Added + change.Removed
	return compared && 2*rowsShown < keys+2*change.Changed && 2*keysShown <= keys, ctx.Err()
}

// lastChange opens the version that gave an asset the state of an entry, and the one before it. Both are nil if the asset
// was new then, or if they are not kept.
func (t *tracer) lastChange(ctx context.Context, e Entry) (before, after *collection.View, err error) {
	line, age := t.view.Ancestors(), t.age(e.Version)
	if age < 0 || e.Merged != "" {
		return nil, nil, nil
	}
	for i := age; i+1 < len(line); i++ {
		if !slices.Contains(line[i].Changes, e.Key) {
			continue
		}
		if after, err = t.tree.Backend.Open(ctx, t.view.Collection, line[i].Number); err == nil {
			before, err = t.tree.Backend.Open(ctx, t.view.Collection, line[i+1].Number)
		}
		if wasPruned(err) || err == nil && (before.Assets[e.Key].Format == "" || after.Assets[e.Key].Digest() != e.Asset) {
			break
		} else if err != nil || before.Assets[e.Key].Digest() != e.Asset {
			return before, after, err
		}
	}
	return nil, nil, nil
}
