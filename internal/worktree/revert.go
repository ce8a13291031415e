package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/rows/merge"
)

// reverting is one call of [Draft.Revert].
type reverting struct {
	*Draft
	// undone is the version whose changes go, parent the one before it, and since lists those after it.
	undone, parent *collection.View
	since          []collection.Version
	wholeRows      bool
}

// Revert fills the draft with what undoes one version's changes, and keeps those of later ones.
func (d *Draft) Revert(ctx context.Context, version string, wholeRows bool) (err error) {
	if d.View.Table == nil {
		return fmt.Errorf("%w: the file backend keeps no earlier rows to go back to", collection.ErrUnsupported)
	}
	r := &reverting{Draft: d, wholeRows: wholeRows}
	if r.undone, err = d.Tree.Backend.Open(ctx, d.ID, version); err != nil {
		return err
	}
	line, number := d.View.Ancestors(), r.undone.Version.Number
	at := slices.IndexFunc(line, func(v collection.Version) bool { return v.SnapshotID == r.undone.Version.SnapshotID })
	switch {
	case at < 0:
		return fmt.Errorf("%w: %s did not lead to %s %s, so it has no changes there to undo", collection.ErrNoVersion, number, d.ID, d.View.Version.Number)
	case at == len(line)-1:
		return fmt.Errorf("%w: %s has no version before %s to go back to; 'firn rm' takes files out", collection.ErrNoVersion, d.ID, number)
	}
	if r.parent, err = d.Tree.Backend.Open(ctx, d.ID, fmt.Sprint(line[at+1].SnapshotID)); err != nil {
		return err
	}
	if !slices.Equal(r.undone.Migrations, r.parent.Migrations) {
		return fmt.Errorf("%w: a migration made %s %s; undo it with 'firn rollback'", collection.ErrCrossesMigration, d.ID, number)
	}
	if r.since = line[:at]; d.Publication.Message == "" {
		d.Publication.Message = "Revert " + number
	}
	before, after, now := history.KeysByID(r.parent.Assets), history.KeysByID(r.undone.Assets), history.KeysByID(d.View.Assets)
	problems := []error{CheckKeys(r.parent)}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))))) {
		problems = append(problems, r.asset(ctx, before[id], after[id], now[id]))
	}
	return errors.Join(problems...)
}

func (r *reverting) refuse(reason string) error {
	return conflictError(fmt.Sprintf("%s: version %s cannot be undone, because %s. 'firn version rollback %s %s' goes back to before it, without the later changes",
		r.Dir, r.undone.Version.Number, reason, r.ID, r.parent.Version.Number))
}

// asset undoes the changes to one asset, given its keys before and after the version, and now. An absent one's is empty.
func (r *reverting) asset(ctx context.Context, before, after, now string) error {
	was, became, is := r.parent.Assets[before], r.undone.Assets[after], r.View.Assets[now]
	same, err := r.sameContent(ctx, before, after)
	changedSince := now != after || is.Digest() != became.Digest()
	switch {
	case err != nil, same && before == after:
		return err
	case is.Upstream != nil:
		return r.refuse(now + " follows a live source, whose next refresh would bring the changes back")
	case before == after && after == now && was.Format != "" && became.Format != "" && is.Format != "" && (is.Stored == "" || changedSince):
		return r.rows(ctx, now)
	case now == before && is.Digest() == was.Digest(): // it has been undone already
		return nil
	case changedSince:
		return r.refuse("a later version changed " + cmp.Or(after, before))
	case before == "":
		r.Publication.Remove = append(r.Publication.Remove, now)
		r.Expect(now)
		return nil
	case before != now && r.View.Assets[before].ID != "":
		return r.refuse("another file is now named " + before)
	}
	// Migrations and other engines change rows, but no digest.
	if is.Format != "" && (r.View.Foreign || !slices.Equal(r.View.Migrations, r.undone.Migrations)) {
		if same, err := sameRows(ctx, r.undone, after, r.View, now); err != nil {
			return err
		} else if !same {
			return r.refuse("a migration or another engine has since changed the rows of " + now)
		}
	}
	file := r.fileOf(before)
	if now != before {
		file.Replaces = now
	}
	_, err = r.putScratch(file, was, func(path string) ([]string, error) {
		_, err := r.parent.RestoreAsset(ctx, before, path, collection.RestoreOptions{Memory: r.Tree.Memory, Progress: r.Tree.Progress})
		return nil, err
	})
	return err
}

func (r *reverting) fileOf(key string) collection.File {
	return collection.File{Key: key, InParent: r.parent.Assets[key].InParent(r.ID, key)}
}

// rows merges the reverse of the version's edits into an asset.
func (r *reverting) rows(ctx context.Context, key string) error {
	m, err := r.mergeAsset(ctx, r.undone, r.parent, r.since, merge.Request{
		Base: merge.State{Key: key}, Ours: merge.State{Key: key}, Theirs: merge.State{Key: key}, Options: merge.Options{WholeRows: r.wholeRows},
	})
	if errors.Is(err, collection.ErrUnmergeable) {
		return r.refuse(fmt.Sprintf("%s %v", key, err))
	} else if err != nil {
		return err
	}
	defer m.Close()
	if !m.Differs {
		return nil
	}
	if r.Publication.Renames == nil {
		r.Publication.Renames = map[string]string{}
	}
	maps.Copy(r.Publication.Renames, m.Renames)
	_, err = r.putScratch(r.fileOf(key), m.Like, func(path string) ([]string, error) { return m.WriteFile(ctx, path, nil) })
	return err
}

// sameContent reports whether the version left an asset as it was. One that records other engines' work changes rows, but no digest.
func (r *reverting) sameContent(ctx context.Context, before, after string) (bool, error) {
	if same := r.parent.Assets[before].Digest() == r.undone.Assets[after].Digest(); !same || !r.undone.Foreign || r.undone.Assets[after].Format == "" {
		return same, nil
	}
	return sameRows(ctx, r.parent, before, r.undone, after)
}

func sameRows(ctx context.Context, earlier *collection.View, before string, later *collection.View, after string) (bool, error) {
	was, err := earlier.Fingerprint(ctx, before)
	if err != nil {
		return false, err
	}
	became, err := later.Fingerprint(ctx, after)
	return was == became, err
}
