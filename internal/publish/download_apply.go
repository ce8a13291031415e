package publish

import (
	"context"
	"errors"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/publish/stac"
	"github.com/firn/firn/internal/worktree"
)

// apply puts the files in place and then makes the version. If it is cut short between the two,
// the next pull finds the files there already.
func (a *download) apply(ctx context.Context) error {
	if a.public == nil {
		if isMergeOf(a.View.Version, a.there.Log.Last()) { // the pull that made it may have been cut short
			return a.finish(ctx, a.View)
		}
		return nil
	}
	moved := maps.Clone(a.fetch)
	maps.DeleteFunc(moved, func(_, file string) bool { return file == "" })
	for _, file := range moved {
		if !a.opts.Force {
			if err := a.CheckUnchanged(ctx, worktree.Item{Path: file, File: a.byPath[file].File}); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(moved)) {
		file := a.Path(moved[name])
		if err := errors.Join(disk.MkdirAll(filepath.Dir(file)), disk.Rename(a.tempPath(name), file)); err != nil {
			return err
		}
	}
	if err := a.adopt(ctx); err != nil {
		return err
	}
	if !a.takes {
		return a.finish(ctx, a.View)
	}
	a.draft.ReadInPlace()
	if err := a.explain(a.draft.Publish(ctx)); err != nil {
		return err
	}
	if err := a.draft.Finish(ctx); err != nil {
		return err
	}
	a.result.Version = a.draft.Outcome.View.Version.Number
	return a.finish(ctx, a.draft.Outcome.View)
}

// finish follows the commit of a pulled version, whether this run made it or an earlier one did.
func (a *download) finish(ctx context.Context, view *collection.View) error {
	merged := !view.Version.MergedRemote.IsZero() && a.sync != InSync
	err := a.Tree.Update(ctx, a.ID, worktree.STACOptions{}, func(x *worktree.Index) error {
		if !merged { // a merge version records this itself, so that a rollback undoes it
			x.Share(a.there.Log.Last().Time()) // no sooner, or a push could replace a version that never arrived
		}
		return nil
	})
	if err != nil {
		return err
	}
	if merged {
		a.dropRemoteCopies(a.there.Files)
	} else if a.takes {
		a.dropRemoteCopies(nil)
	}
	return worktree.AfterCommitError(a.ID, view.Version.Number, a.rewriteFiles(ctx))
}

// rewriteFiles brings into the working files the rows that their assets took from the remote. It leaves edited files alone.
func (a *download) rewriteFiles(ctx context.Context) error {
	f, err := a.Tree.Open(ctx, a.ID)
	if err != nil || f.View.Table == nil {
		return err
	}
	items, err := f.Reconcile(ctx, f.View, nil, false)
	if err != nil {
		return err
	}
	fromRemote := map[string]bool{}
	for _, file := range a.there.Files {
		fromRemote[file.SHA256] = true
	}
	var keys []string
	for _, item := range items {
		asset := f.View.Assets[item.Key]
		pulled := fromRemote[asset.SHA256] || isMergeOf(f.View.Version, a.there.Log.Last()) && slices.Contains(f.View.Version.Changes, item.Key)
		if pulled && asset.Format != "" && a.needsRestore(ctx, f, item) && checkWritable(a.Tree, a.Name(item.Path)) == nil {
			keys = append(keys, item.Key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	restored, err := f.Restore(ctx, worktree.RestoreOptions{Assets: keys})
	if restored != nil {
		a.notices = append(a.notices, restored.Notices...)
	}
	return err
}

// needsRestore reports whether a file is behind its asset, and restoring it would lose nothing.
func (a *download) needsRestore(ctx context.Context, f *worktree.Folder, item worktree.Item) bool {
	switch item.State {
	case worktree.Absent:
		return f.View.Assets[item.Key].Upstream == nil
	case worktree.Deleted:
		return a.opts.Restore
	case worktree.OtherVersion:
		_, err := f.CheckRecorded(ctx, item)
		return err == nil
	case worktree.Conflict: // a pull that died may have written the file, and not noted that
		return !f.RowsDiffer(ctx, f.View, item.Key, item.Path)
	default:
		return false
	}
}

// adopt copies the remote's annotations, such as titles and the licence, into the collection's STAC.
func (a *download) adopt(ctx context.Context) error {
	names := make([]string, len(a.changed))
	for i, c := range a.changed {
		names[i] = c.name
	}
	return a.Tree.Locked(ctx, func() error {
		var d worktree.Document
		err := a.Tree.EditIndex(a.ID, func(x *worktree.Index) (err error) {
			d, err = a.Tree.Document(path.Join(a.Dir, stac.CollectionFile), func(doc *stac.Object) error {
				stac.Adopt(doc, a.public, x.STAC, a.catalog.Name, names)
				return nil
			})
			return err
		})
		if err != nil {
			return err
		}
		return a.Tree.Save(d)
	})
}

func (a *download) report(to *Transferred) {
	for _, name := range slices.Sorted(maps.Keys(a.fetch)) {
		a.result.Files, to.Bytes = append(a.result.Files, path.Join(a.ID, name)), to.Bytes+a.there.Files[name].Size
	}
	for _, key := range a.leaving {
		a.result.Removed = append(a.result.Removed, path.Join(a.ID, key))
	}
	to.Collections, to.Files, to.Notices = append(to.Collections, a.result), to.Files+len(a.fetch), append(to.Notices, a.notices...)
}
