package publish

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/portolan"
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
	for _, notice := range a.draft.Outcome.Notices {
		a.notices = append(a.notices, a.ID+": "+notice)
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
	var behind, migrated []string
	for _, item := range items {
		asset, changed := f.View.Assets[item.Key], slices.Contains(f.View.Version.Changes, item.Key)
		pulled := fromRemote[asset.SHA256] || isMergeOf(f.View.Version, a.there.Log.Last()) && changed
		switch {
		case !pulled || asset.Format == "" || checkWritable(a.Tree, a.Name(item.Path)) != nil:
		case a.needsRestore(ctx, f, item):
			behind = append(behind, item.Key)
		case changed && item.State == worktree.Tracked && item.Base.Migrations != "" && item.Digest != asset.Digest() && f.RowsDiffer(ctx, f.View, item.Key, item.Path):
			migrated = append(migrated, item.Key) // it shows values that the pull took back, though the checksum is the same
		}
	}
	return errors.Join(a.restore(ctx, f, worktree.RestoreOptions{Assets: behind}), a.restore(ctx, f, worktree.RestoreOptions{Assets: migrated, Force: true}))
}

// restore writes some assets' files. One whose format cannot hold the new rows is left, with a notice of how to replace it.
func (a *download) restore(ctx context.Context, f *worktree.Folder, opts worktree.RestoreOptions) error {
	if len(opts.Assets) == 0 {
		return nil
	}
	restored, err := f.Restore(ctx, opts)
	if restored != nil {
		a.notices = append(a.notices, restored.Notices...)
	}
	if !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if key := opts.Assets[0]; len(opts.Assets) == 1 {
		file := a.Name(worktree.WorkingPath(f.View, key))
		parquet := history.FreeName(portolan.ConversionOf(a.Name(key)), func(name string) bool { return disk.IsFile(a.Tree.Path(name)) })
		a.notices = append(a.notices, fmt.Sprintf("%s lacks the pulled rows: %v. To put a Parquet file in its place, run 'firn export %s --asset %s -o %s' and 'firn add %[5]s --force --replace %s'",
			file, err, a.ID, worktree.Quote(key), worktree.Quote(parquet), worktree.Quote(file)))
		return nil
	}
	var problems []error
	for one := range slices.Chunk(opts.Assets, 1) { // to learn which file it was
		problems = append(problems, a.restore(ctx, f, worktree.RestoreOptions{Assets: one, Force: opts.Force}))
	}
	return errors.Join(problems...)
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
