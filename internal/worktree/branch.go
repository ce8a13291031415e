package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/history"
)

// branchFile names the branch that the folder is on. Without it, that is main.
const branchFile = IndexDir + "/BRANCH"

// Branch names the branch that the folder is on.
func (t *Tree) Branch() (string, error) {
	data, err := os.ReadFile(t.Path(branchFile))
	if errors.Is(err, fs.ErrNotExist) {
		return collection.Main, nil
	} else if err != nil {
		return "", err
	}
	name := strings.TrimSpace(string(data))
	if history.CheckBranchName(name) != nil {
		return "", fmt.Errorf("%s is damaged; delete it, and run 'firn switch' with the name of your branch", t.Path(branchFile))
	}
	return name, nil
}

// SetBranch puts the folder on a branch. It leaves the working files alone.
func (t *Tree) SetBranch(ctx context.Context, name string) error {
	return t.Locked(ctx, func() error { return disk.WriteFile(t.Path(branchFile), []byte(name+"\n")) })
}

// Checkout takes the working files of one collection from one version to the current one, for a switch or a merge.
// Unlike a restore, it writes no file for an asset that the folder did not hold before, and never merges edits.
type Checkout struct {
	*Folder
	// Before is the version that the files are from. It has no assets if the collection is new.
	Before *collection.View
}

// Edits lists the files that stand in the way, from the root: those with unrecorded edits, and untracked ones that would be overwritten.
// It fails with [ErrUnrecorded] if an unedited file is in the way, which a plain add would not change.
func (c Checkout) Edits(ctx context.Context) (files []string, err error) {
	r, err := c.plan(ctx)
	if err != nil {
		return nil, err
	}
	for _, file := range r.Edited {
		if item := r.present[file]; item.State == Tracked || item.State == OtherVersion {
			if _, err := c.CheckRecorded(ctx, item); err != nil {
				return nil, fmt.Errorf("%w. To go on without that, move the file out of the project and run the command again; 'firn restore %s' then writes a new one", err, c.ID)
			}
		}
		files = append(files, c.Name(file))
	}
	return files, nil
}

// EditsError is the [ErrUnrecorded] for the files that stop a command. It is nil if there are none.
func EditsError(files []string) error {
	if len(files) == 0 {
		return nil
	}
	return fmt.Errorf("%s %w, and would be overwritten. Record that with 'firn add %s', or move it away. 'firn restore COLLECTION --force' discards the edits of tracked files",
		Some(files), ErrUnrecorded, Quote(files[0]))
}

// Apply writes and deletes the files. One that has edits is left as it is.
func (c Checkout) Apply(ctx context.Context) (_ *Restored, err error) {
	for key, asset := range c.View.Assets {
		if asset.Stored != "" && asset.InParent(c.ID, key) { // the checkout of another layer may have replaced the file, and noted that in this index
			if c.Folder, err = c.Tree.Open(ctx, c.ID); err != nil {
				return nil, err
			}
			break
		}
	}
	r, err := c.plan(ctx)
	switch {
	case err != nil:
		return nil, err
	case !c.Exists():
		err = r.deleteAll(ctx)
	case len(r.writes)+len(r.discard) == 0 && c.Before.Snapshot != nil && c.View.Snapshot != nil && c.Before.Snapshot.SnapshotID == c.View.Snapshot.SnapshotID:
	case len(r.writes) > 0 || len(c.Index.Entries) > 0 || c.Tree.IsCollection(c.Dir): // otherwise this folder never held the collection
		err = r.apply(ctx)
	}
	return &r.Restored, err
}

func (c Checkout) plan(ctx context.Context) (*restoration, error) {
	c.leaving = c.Before
	r := &restoration{Folder: c.Folder, from: c.View, keepsEdits: true}
	r.Restored.Version, r.Current = c.View.Version.Number, c.View.Version.Number
	items, err := r.reconcile(ctx)
	if err := cmp.Or(err, c.CheckHistory(), c.Tree.CheckDescribable(c.ID)); err != nil {
		return nil, err
	}
	r.present = ByPath(items)
	had := history.KeysByID(c.Before.Assets)
	holdsAny := len(had) == 0 || slices.ContainsFunc(slices.Collect(maps.Values(r.present)), func(item Item) bool { return item.Base.ID != "" })
	for _, item := range items {
		asset := c.View.Assets[item.Key]
		isNew := had[asset.ID] == "" && holdsAny
		// A file that another one replaced stays in the folder, ignored, and so no longer stands for its asset.
		wasHeld := had[asset.ID] != "" && !item.Missing && r.present[WorkingPath(c.Before, had[asset.ID])].Base.ID == asset.ID
		if item.Key == "" || item.State == Deleted || item.State == Absent && (!isNew && !wasHeld || asset.Upstream != nil) {
			continue
		}
		if item.State == Tracked { // later edits are made on top of this branch
			item.Base.Version = c.View.Version.Number
		}
		if err := r.planAsset(ctx, item); err != nil {
			return nil, err
		}
	}
	written := r.settleWrites()
	for _, item := range items {
		switch {
		case item.Key != "" || had[item.Base.ID] == "" || written[item.Path] || slices.Contains(r.Edited, item.Path):
		case item.State == Conflict || item.From != "":
			r.Edited = append(r.Edited, item.Path)
		case item.State == OtherVersion:
			r.planLeftover(ctx, item, true)
		}
	}
	for _, item := range r.discard {
		r.Deleted = append(r.Deleted, item.Path)
	}
	return r, ctx.Err()
}

// deleteAll deletes the files of a collection that this branch does not have. Unlike apply, it writes no STAC.
func (r *restoration) deleteAll(ctx context.Context) error {
	return r.Tree.Locked(ctx, func() (err error) {
		return errors.Join(r.Tree.EditIndex(r.ID, func(x *Index) error {
			for _, item := range r.discard {
				if err = r.Delete(ctx, item); err != nil {
					break // the index still records the deletions so far
				}
				delete(x.Entries, item.Path)
			}
			return nil
		}), err)
	})
}

// PrepareMerge refuses to merge a branch into the collection while its files have edits. It gives the request the
// contract, and the choices for the collection's conflicts.
func (f *Folder) PrepareMerge(ctx context.Context, r *collection.BranchRequest) (err error) {
	items, err := f.Status(ctx)
	if err := cmp.Or(err, f.CheckHistory(), f.Tree.CheckDescribable(f.ID)); err != nil {
		return err
	}
	f.SaveIndex(ctx)
	var edited []string
	for _, item := range items {
		key, _ := keyOf(item.Path)
		coming, isComing := r.Source.Assets[key]
		if item.IsEdited() && (item.Key != "" || isComing) || item.State == Renamed || item.State == Untracked && isComing && !f.holds(ctx, item, coming) {
			edited = append(edited, f.Name(item.Path))
		}
	}
	if len(edited) > 0 {
		return EditsError(edited)
	}
	return f.fillRequest(r)
}

// fillRequest gives a merge of versions the collection's contract, and the choices for its conflicts.
func (f *Folder) fillRequest(r *collection.BranchRequest) (err error) {
	r.Choices, r.Edited, r.KeepRows = ofCollection(f.Tree.Merging.Choices, f.ID), ofCollection(f.Tree.Merging.Edited, f.ID), f.Tree.Merging.KeepRows
	r.Contract, err = f.Tree.Settings.Contract(f.ID)
	return err
}

// holds reports whether a file has exactly the bytes of an asset.
func (f *Folder) holds(ctx context.Context, item Item, asset collection.Asset) bool {
	hash, err := hashFile(ctx, f.Path(item.Path), f.Index.Hashes[item.Path])
	return err == nil && hash.Digest == asset.Digest()
}

// ofCollection takes a map keyed by [Conflicts.Asset], and returns one collection's entries keyed by asset key.
func ofCollection[T any](all map[string]T, id string) map[string]T {
	own := map[string]T{}
	for name, value := range all {
		if key, ok := strings.CutPrefix(name, id+"/"); ok {
			own[key] = value
		}
	}
	return own
}

// OutcomeOf describes a version that was not made from the folder's files.
func OutcomeOf(before *collection.View, published *collection.Published) Outcome {
	o := Outcome{Collection: before.Collection, Published: *published}
	had := history.KeysByID(before.Assets)
	for _, key := range slices.Sorted(slices.Values(published.View.Version.Changes)) {
		asset := published.View.Assets[key]
		if was, found := had[asset.ID]; found {
			if o.Replaced = append(o.Replaced, key); was != key && before.Assets[was].Digest() == asset.Digest() {
				o.OnlyRenamed = append(o.OnlyRenamed, key)
			}
		}
	}
	return o
}
