package worktree

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/iceberg/lake"
)

// PendingMerge is an entry that holds once a version has its merged asset. It is noted before the commit,
// so that a run which dies after that leaves the file with its right base.
type PendingMerge struct {
	From Entry `json:"from"`
	// To has the version that was merged with, in place of the one that was made.
	To Entry `json:"to"`

	stamp string
}

// edits lists the files that the draft publishes as edits of rows, with the assets that they were based on.
func (d *Draft) edits() map[string]string {
	edits := map[string]string{}
	for _, file := range d.files {
		if file.State == Modified && file.Base.Asset != "" && d.View.Assets[file.Key].Format != "" && d.View.Table != nil && !d.Publication.DryRun {
			edits[file.Path] = file.Base.Asset
		}
	}
	return edits
}

// noteIntent comes before the commit. A run that dies after the commit must not leave a file to be
// merged with the version that was made from it.
func (d *Draft) noteIntent(ctx context.Context) error {
	edits := d.edits()
	if len(d.merges)+len(edits) == 0 {
		return nil
	}
	d.noted = true
	return d.Tree.Locked(ctx, func() error {
		return d.Tree.EditIndex(d.ID, func(x *Index) error {
			err := d.Tree.rebuild(ctx, x, d.Tree.readCheckout(d.Dir), d.View)
			if d.mergeInto(x); x.Pending == nil {
				x.Pending = map[string]PendingMerge{}
			}
			maps.Copy(x.Pending, d.merges)
			if x.Adding == nil {
				x.Adding = map[string]string{}
			}
			maps.Copy(x.Adding, edits)
			return err
		})
	})
}

// withdrawIntent follows a commit that is known to have failed.
func (d *Draft) withdrawIntent(ctx context.Context, failure error) {
	if len(d.edits()) > 0 && !errors.Is(failure, lake.ErrUnknownOutcome) {
		_ = d.Tree.Locked(context.WithoutCancel(ctx), func() error { // if the note stays, it only stops a merge
			return d.Tree.EditIndex(d.ID, func(x *Index) error {
				for file, base := range d.edits() {
					if d.Index.Adding[file] != base { // else it is an earlier run's, which may have made a version
						delete(x.Adding, file)
					}
				}
				return nil
			})
		})
	}
}

// clearAdding drops the notes of the draft's files, and those of files that have a new base by now.
func (d *Draft) clearAdding(x *Index) {
	edits := d.edits()
	maps.DeleteFunc(x.Adding, func(file, base string) bool { return edits[file] != "" || x.Entries[file].Asset != base })
}

// trackMerges bases each merged file on its copy.
func (d *Draft) trackMerges(x *Index, view *collection.View) {
	for file, pending := range d.merges {
		entry := pending.To
		entry.Merged, entry.Version = view.Assets[entry.Key].Digest(), view.Version.Number
		x.Entries[file], x.Hashes[file] = entry, Hash{Stamp: pending.stamp, Digest: entry.Digest}
		delete(x.Pending, file)
	}
}

// adoptMerges completes the index after a run that died between its commit and its notes.
func (f *Folder) adoptMerges(ctx context.Context) error {
	for file, pending := range f.Index.Pending {
		if !f.Index.Entries[file].sameState(pending.From) {
			continue
		}
		versions, err := f.Tree.Backend.Versions(ctx, f.ID)
		if err != nil {
			return err
		}
		entry := pending.To
		for _, version := range versions[1+slices.IndexFunc(versions, func(v collection.Version) bool { return v.Number == entry.Version }):] {
			if version.SnapshotID == 0 || !slices.Contains(version.Changes, entry.Key) {
				continue
			}
			view, err := f.Tree.Backend.Open(ctx, f.ID, version.Number)
			if err != nil {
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
