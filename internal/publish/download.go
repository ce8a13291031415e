package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/portolan"
	"github.com/firn/firn/internal/publish/remote"
	"github.com/firn/firn/internal/publish/stac"
	"github.com/firn/firn/internal/worktree"
)

// download is one collection on its way from a remote. Files on the remote go by name, and working files by path.
type download struct {
	*comparison
	opts   PullOptions
	remote string
	public *stac.Object
	result Transfer

	byKey, byPath map[string]worktree.Item

	takes   bool              // whether the remote's version becomes a version here
	changed []change          // the remote's files that the current version lacks
	fetch   map[string]string // by name, the paths of the remote's files that the folder lacks
	leaving []string          // keys of the assets that the remote's version lacks
	draft   *worktree.Draft
	notices []string
}

// change is a file of the remote's, the working path that it goes to, and the asset whose place it takes, if any.
type change struct{ name, path, key string }

func (a *download) aside(name string) string { return a.Tree.Path(transferDir, a.ID, name) }

func planDownload(ctx context.Context, tree *worktree.Tree, catalog *remote.Catalog, id string, opts PullOptions) (*download, error) {
	if err := collection.CheckID(id); err != nil {
		return nil, err
	}
	if worktree.Within(id, worktree.MigrationsDir) {
		return nil, fmt.Errorf("%w: its collection %s would land among this project's migrations", ErrInvalidRemote, id)
	}
	c, err := compare(ctx, tree, catalog, id)
	if err != nil {
		return nil, err
	}
	a := &download{comparison: c, opts: opts, remote: catalog.Name, result: c.transfer(), fetch: map[string]string{}}
	a.result.Version, a.takes = a.result.Local, c.sync == Behind || c.sync == Diverged
	switch {
	case a.result.Remote == "":
		return nil, fmt.Errorf("%w: %s has no collection %s", collection.ErrNoCollection, catalog.Name, id)
	case c.sync == Diverged && !opts.Force:
		return nil, fmt.Errorf("%w: %s is at %s here and at another %s there; --force takes the remote's, and 'firn push --force' replaces it",
			ErrDiverged, id, a.result.Local, a.result.Remote)
	case a.takes && (c.View.Foreign || c.View.Drifted):
		return nil, fmt.Errorf("%s has rows that another engine wrote, which a pull cannot replace; clone the remote into a new folder", id)
	case c.sync == Ahead:
		return a, nil
	}
	if a.public, err = catalog.Document(ctx, path.Join(id, stac.CollectionFile)); err != nil {
		return nil, err
	}
	a.public = cmp.Or(a.public, &stac.Object{})
	probe := &stac.Object{}
	stac.Adopt(probe, a.public, stac.Memo{}, a.remote, nil)
	if err := (stac.Collection{ID: id, Table: &stac.Table{}}).Apply(probe, stac.Memo{}); err != nil {
		return nil, fmt.Errorf("%w: %s/%s/%s: %w", ErrInvalidRemote, catalog.Name, id, stac.CollectionFile, err)
	}
	if err := cmp.Or(checkWritable(tree, path.Join(c.Dir, stac.CollectionFile)), tree.CheckDescribable(id)); err != nil {
		return nil, err
	}
	if a.takes {
		a.result.Version = a.result.Remote
	}
	if a.takes || a.opts.Restore {
		if err := catalog.FillChecksums(ctx, a.there); err != nil {
			return nil, err
		}
	}
	items, err := a.Status(ctx)
	if err != nil {
		return nil, err
	}
	a.byKey, a.byPath = worktree.ByKey(items), worktree.ByPath(items)
	return a, a.planFiles(ctx)
}

func (a *download) planFiles(ctx context.Context) error {
	ours, staying, base := map[string][]string{}, map[string]bool{}, a.base()
	// Files of one stem are published under numbered names, which would shift here when one of them leaves.
	shifting, published := map[string]bool{}, map[string]bool{}
	for _, file := range a.publicFiles() {
		ours[file.name] = file.keys
		for _, key := range file.keys {
			published[key] = true
		}
		if _, stays := a.there.Files[file.name]; !stays && file.rows && !file.whole {
			shifting[stem(a.View.Assets[file.keys[0]].ID)] = true
		}
	}
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(a.there.Files)) {
		if portolan.IsOwnAsset(name) {
			continue
		}
		asset, keys := a.there.Files[name], ours[name]
		shifts := slices.ContainsFunc(keys, func(key string) bool { id := a.View.Assets[key].ID; return id != name && shifting[stem(id)] })
		c := change{name, name, ""}
		if _, tracked := a.View.Assets[name]; tracked && !published[name] {
			c.key = name // one that Portolan lists, such as a source
		} else if len(keys) > 0 && !shifts {
			c.key = keys[0]
		}
		if c.key != "" && strings.EqualFold(path.Ext(c.key), path.Ext(name)) && worktree.WorkingPath(a.View, c.key) == c.key {
			c.path = c.key
		} else {
			c.path = history.FreeName(name, func(file string) bool { return a.View.Assets[file].ID != "" })
		}
		same := c.key != "" && a.View.Assets[c.key].SHA256 == asset.SHA256
		// Where this project's own file was published as another, only the remote's history tells that it stands.
		stands := same || keys != nil && (!a.takes || base.Assets[name].SHA256 == asset.SHA256 && !shifts)
		if staying[c.key] = true; stands {
			for _, key := range keys {
				staying[key] = true
			}
		}
		switch state := a.byKey[c.key].State; {
		case !stands && a.takes:
			a.changed = append(a.changed, c)
			problems = append(problems, a.checkReplaceable(c), a.planFetch(ctx, c))
		case same && (state == worktree.Absent || state == worktree.Deleted && a.opts.Restore):
			problems = append(problems, a.planFetch(ctx, c))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(a.View.Assets)) {
		if a.takes && !staying[key] {
			a.leaving = append(a.leaving, key)
		}
	}
	return errors.Join(problems...)
}

// checkReplaceable refuses to set aside the edits of an asset's file, where the remote's has another path.
func (a *download) checkReplaceable(c change) error {
	if item := a.byKey[c.key]; c.key != "" && item.Path != c.path && item.IsEdited() && !a.opts.Force {
		return fmt.Errorf("%s %w, and the remote has changed it too, as %s; move it aside and pull again, or take the remote's with --force",
			a.Name(item.Path), worktree.ErrUnrecorded, c.name)
	}
	return nil
}

// planFetch fetches a file unless the folder has it, and refuses to overwrite what no version holds.
func (a *download) planFetch(ctx context.Context, c change) error {
	if err := checkWritable(a.Tree, a.Name(c.path)); err != nil {
		return err
	}
	if disk.IsFile(a.Path(c.path)) {
		// A Shapefile's digest covers its other parts too, so the index cannot tell.
		sum, err := collection.ChecksumOf(ctx, a.Path(c.path))
		if err != nil || sum.SHA256 == a.there.Files[c.name].SHA256 {
			return err
		}
		item := a.byPath[c.path]
		if main := a.Tree.MainFile(a.Name(c.path)); item.Path == "" { // a part of another file is as recorded as that
			item = a.byPath[strings.TrimPrefix(main, a.Dir+"/")]
		}
		if _, err := a.CheckRecorded(ctx, item); err != nil && !a.opts.Force && !portolan.IsGenerated(a.Path(c.path)) {
			return fmt.Errorf("%s %w, and the remote has changed it too; move it aside and pull again, or discard the edits with --force", a.Name(c.path), worktree.ErrUnrecorded)
		}
		a.byPath[c.path] = worktree.Item{Path: c.path, File: worktree.File{Digest: sum.Digest()}}
	}
	a.fetch[c.name] = c.path
	return nil
}

// prepare drafts the version from the files that were fetched aside.
func (a *download) prepare(ctx context.Context, rehearse bool) (err error) {
	if !a.takes {
		return nil
	}
	theirs := a.there.Log.Last()
	d := a.NewDraft(collection.Publication{
		Version: theirs.Number, Created: theirs.Time(), Message: theirs.Message, Author: theirs.Author, Breaking: theirs.Breaking, Earlier: a.earlier(),
	})
	a.draft = d
	for key := range a.View.Assets {
		d.Expect(key)
	}
	for _, c := range a.changed {
		file := a.Path(c.path)
		if a.fetch[c.name] != "" {
			file = a.aside(c.name)
		}
		// Portolan lists a source file beside its conversion, and both would repeat the rows.
		switch _, converted := a.there.Files[portolan.ConversionOf(c.name)]; {
		case portolan.IsGenerated(file) || format.MainFile(file) != file && a.there.Files[stem(c.name)+".shp"].Href != "":
		case converted && !isParquet(c.name) && worktree.MayHaveRows(file):
			d.Ignore = append(d.Ignore, c.path)
		default:
			d.Put(worktree.Item{Path: c.path, Key: c.key, File: worktree.File{Ignored: a.Tree.WhyIgnored(worktree.Place{Dir: a.Dir, Path: c.path})}}, collection.File{Path: file, New: true})
			if old := a.byKey[c.key]; c.key != "" && old.Path != c.path {
				a.setAside(old.Path)
			}
		}
	}
	for _, key := range a.leaving {
		a.release(ctx, a.byKey[key])
	}
	if err := d.Prepare(); err != nil || !rehearse {
		return err
	}
	if _, err := d.DryRun(ctx, d.Publication); !errors.Is(err, collection.ErrUsedVersion) {
		return a.explain(err)
	}
	d.Publication.Version, d.Publication.Earlier, d.Publication.Message = "", nil, strings.TrimSpace(renumbered(theirs.Number)+" "+theirs.Message)
	published, err := d.DryRun(ctx, d.Publication)
	if err == nil {
		a.notices = append(a.notices, fmt.Sprintf("%s: the remote's %s is %s here, because this project has used that number or a higher one",
			a.ID, theirs.Number, published.View.Version.Number))
	}
	return a.explain(err)
}

// release takes an asset out, and deletes its file if restore can give that back as it is.
func (a *download) release(ctx context.Context, item worktree.Item) {
	a.draft.Remove(item)
	exact := isParquet(item.Path) || a.View.Assets[item.Key].Format == ""
	if item.State == worktree.Tracked && exact && a.HasCopy(item.Key) && a.CheckDeletable(ctx, item) == nil && checkWritable(a.Tree, a.Name(item.Path)) == nil {
		a.draft.Discard = append(a.draft.Discard, item)
	} else {
		a.setAside(item.Path)
	}
}

func (a *download) setAside(file string) {
	if disk.IsFile(a.Path(file)) && !portolan.IsGenerated(a.Path(file)) {
		a.draft.Ignore = append(a.draft.Ignore, file)
		a.notices = append(a.notices, fmt.Sprintf("%s is no longer in the collection; it stays in the folder, and is listed in %s", a.Name(file), worktree.IgnoreFile))
	}
}

// explain names the remote's files rather than their copies.
func (a *download) explain(err error) error {
	if err == nil {
		return nil
	}
	text := strings.ReplaceAll(err.Error(), a.Tree.Path(transferDir)+string(filepath.Separator), a.remote+"/")
	if errors.Is(err, collection.ErrIncompatible) {
		text += "\nA project of the file backend ('firn clone --backend file') takes files that do not fit one table."
	}
	return reworded{text, err}
}

type reworded struct {
	text string
	error
}

func (e reworded) Error() string { return e.text }
func (e reworded) Unwrap() error { return e.error }

func (a *download) earlier() (history []collection.Version) {
	all := a.there.Log.Versions
	for _, entry := range all[:len(all)-1] {
		v := collection.Version{
			Number: entry.Number, Created: entry.Time(), Breaking: entry.Breaking, Message: entry.Message, Author: entry.Author,
			AssetCount: len(entry.Assets), Changes: append([]string{}, entry.Changes...), Checksums: map[string]collection.Checksum{},
		}
		for _, asset := range entry.Assets {
			if name, safe := remote.NameOf(a.ID, asset.Href); safe {
				v.Checksums[name] = collection.Checksum{SHA256: asset.SHA256, Size: asset.Size}
			}
		}
		if entry.Number != a.result.Remote {
			history = append(history, v)
		}
	}
	return history
}

// apply puts the files in place and then makes the version. If it is cut short between the two,
// the next pull finds the files there already.
func (a *download) apply(ctx context.Context) error {
	if a.public == nil {
		return nil
	}
	for _, file := range a.fetch {
		if !a.opts.Force {
			if err := a.CheckUnchanged(ctx, worktree.Item{Path: file, File: a.byPath[file].File}); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(a.fetch)) {
		file := a.Path(a.fetch[name])
		if err := errors.Join(disk.MkdirAll(filepath.Dir(file)), disk.Rename(a.aside(name), file)); err != nil {
			return err
		}
	}
	if err := a.adopt(ctx); err != nil {
		return err
	}
	if a.takes {
		a.draft.ReadInPlace()
		if err := a.explain(a.draft.Publish(ctx)); err != nil {
			return err
		}
		if err := a.draft.Finish(ctx); err != nil {
			return err
		}
		a.result.Version = a.draft.Outcome.View.Version.Number
	}
	return a.Tree.Update(ctx, a.ID, worktree.STACOptions{}, func(x *worktree.Index) error {
		x.Share(a.there.Log.Last().Time()) // no sooner, or a push could replace a version that never arrived
		return nil
	})
}

// adopt takes the remote's titles, licence and the like.
func (a *download) adopt(ctx context.Context) error {
	names := make([]string, len(a.changed))
	for i, c := range a.changed {
		names[i] = c.name
	}
	return a.Tree.Locked(ctx, func() error {
		var d worktree.Document
		err := a.Tree.EditIndex(a.ID, func(x *worktree.Index) (err error) {
			d, err = a.Tree.Document(path.Join(a.Dir, stac.CollectionFile), func(doc *stac.Object) error {
				stac.Adopt(doc, a.public, x.STAC, a.remote, names)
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
