package worktree

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/iceberg/lake"
)

// Intent notes that an add is about to commit the edits of a file. The index is updated only after the commit.
// Without this note, a run that died in between would leave the file on its old base, and the next add would
// merge the file with the version that was made from it.
type Intent struct {
	// From is the file's entry before the add.
	From Entry `json:"from"`
	// To is set if the file is being merged. It becomes the file's entry once some version has the merged asset. Until then, its
	// Version is the one that the file was merged with.
	To Entry `json:"to,omitzero"`

	// stamp is the [Stamp] that a merged file had before it was read.
	stamp string
}

func (i Intent) isMerge() bool { return i.To.Merged != "" }

// mayHaveAdded reports whether an add that died may have committed the file's edits without a merge. There
// is no way to tell which version it made.
func (x *Index) mayHaveAdded(item Item) bool {
	intent, noted := x.Intents[item.Path]
	return noted && !intent.isMerge() && intent.From.Asset == item.Base.Asset
}

// intents lists the draft's edited and merged files of rows, by path.
func (d *Draft) intents() map[string]Intent {
	intents := map[string]Intent{}
	maps.Copy(intents, d.merges)
	for _, file := range d.files {
		if file.State == Modified && file.Base.Asset != "" && d.View.Assets[file.Key].Format != "" && d.View.Table != nil && !d.Publication.DryRun {
			intents[file.Path] = Intent{From: file.Base}
		}
	}
	return intents
}

// noteIntent writes the draft's intents to the index. It runs just before the commit.
func (d *Draft) noteIntent(ctx context.Context) error {
	intents := d.intents()
	if len(intents) == 0 {
		return nil
	}
	d.noted = true
	return d.Tree.Locked(ctx, func() error {
		return d.Tree.EditIndex(d.ID, func(x *Index) error {
			err := d.Tree.rebuild(ctx, x, d.Tree.readCheckout(d.Dir), d.View)
			if d.mergeInto(x); x.Intents == nil {
				x.Intents = map[string]Intent{}
			}
			maps.Copy(x.Intents, intents)
			return err
		})
	})
}

// withdrawIntent removes the intents if the commit is known to have failed. A leftover intent can at worst refuse a merge.
func (d *Draft) withdrawIntent(ctx context.Context, failure error) {
	if !d.noted || errors.Is(failure, lake.ErrUnknownOutcome) {
		return
	}
	_ = d.Tree.Locked(context.WithoutCancel(ctx), func() error {
		return d.Tree.EditIndex(d.ID, func(x *Index) error {
			for file, intent := range d.intents() {
				// Keep an intent from an earlier run, or from another process that is merging the same file.
				if !d.Index.mayHaveAdded(Item{Path: file, Base: intent.From}) && x.Intents[file].To == intent.To {
					delete(x.Intents, file)
				}
			}
			return nil
		})
	})
}

// completeIntent runs after the commit. It makes each merged file's copy its new base, and removes the finished intents.
func (d *Draft) completeIntent(x *Index, view *collection.View) {
	for file, intent := range d.intents() {
		if entry := intent.To; intent.isMerge() {
			entry.Merged, entry.Version = view.Assets[entry.Key].Digest(), view.Version.Number
			x.Entries[file], x.Hashes[file] = entry, Hash{Stamp: intent.stamp, Digest: entry.Digest}
		}
		delete(x.Intents, file)
	}
	maps.DeleteFunc(x.Intents, func(file string, intent Intent) bool { return x.Entries[file].Asset != intent.From.Asset })
}

// adoptMerges gives files their new entries after a merging add died between its commit and its update of the index.
func (f *Folder) adoptMerges(ctx context.Context) error {
	for file, intent := range f.Index.Intents {
		if !intent.isMerge() || !f.Index.Entries[file].sameState(intent.From) {
			continue
		}
		versions, err := f.Tree.Backend.Versions(ctx, f.ID)
		if err != nil {
			return err
		}
		entry := intent.To
		for _, version := range versions[1+slices.IndexFunc(versions, func(v collection.Version) bool { return v.Number == entry.Version }):] {
			if version.SnapshotID == 0 || !slices.Contains(version.Changes, entry.Key) {
				continue
			}
			view, err := f.Tree.Backend.Open(ctx, f.ID, version.Number)
			if wasPruned(err) {
				continue
			} else if err != nil {
				return err
			}
			if view.Assets[entry.Key].Digest() == entry.Merged {
				entry.Version = version.Number
				f.Index.Entries[file] = entry
				break
			}
		}
	}
	return nil
}
