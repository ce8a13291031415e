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
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/portolan"
	"github.com/firn/firn/internal/publish/remote"
	"github.com/firn/firn/internal/publish/stac"
	"github.com/firn/firn/internal/worktree"
)

// download is the pull of one collection. In its fields, a "name" is a file on the remote, and a "path" is a working file.
type download struct {
	*comparison
	opts    PullOptions
	catalog *remote.Catalog
	public  *stac.Object
	result  Transfer

	byKey, byPath map[string]worktree.Item

	takes   bool              // whether the remote's version becomes a version here
	merge   *remoteMerge      // set if that version is a merge of both sides
	changed []change          // the remote's files that the current version lacks
	fetch   map[string]string // maps the names of files to download to their working paths, or to "" if only their rows are used
	leaving []string          // keys of the assets that the remote's version lacks
	draft   *worktree.Draft
	notices []string
}

// change is a changed file on the remote, with its working path and the key of the asset that it replaces, if any.
type change struct {
	name, path, key string
	// converted means that the asset takes only the file's rows, and keeps its own working file.
	converted bool
}

func (a *download) tempPath(name string) string { return a.Tree.Path(transferDir, a.ID, name) }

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
	a := &download{comparison: c, opts: opts, catalog: catalog, result: c.transfer(), fetch: map[string]string{}}
	a.result.Version, a.takes = a.result.Local, c.sync == Behind || c.sync == Diverged
	switch {
	case a.result.Remote == "":
		return nil, fmt.Errorf("%w: %s has no collection %s", collection.ErrNoCollection, catalog.Name, id)
	case a.takes && (c.View.Foreign || c.View.Drifted):
		return nil, fmt.Errorf("%s has rows that another engine wrote, which a pull cannot replace; clone the remote into a new folder", id)
	case c.sync == Ahead:
		return a, nil
	case c.sync == Diverged && !opts.Force:
		if a.merge, err = a.findSharedVersion(); err != nil {
			return nil, err
		}
	}
	if a.public, err = catalog.Document(ctx, path.Join(id, stac.CollectionFile)); err != nil {
		return nil, err
	}
	a.public = cmp.Or(a.public, &stac.Object{})
	probe := &stac.Object{}
	stac.Adopt(probe, a.public, stac.Memo{}, a.catalog.Name, nil)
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
	if a.byKey, a.byPath = worktree.ByKey(items), worktree.ByPath(items); a.merge != nil {
		return a, nil // planMerge goes on from here
	}
	return a, a.planFiles(ctx)
}

func (a *download) planFiles(ctx context.Context) error {
	ours, staying, base := map[string][]string{}, map[string]bool{}, a.base()
	published, planned := map[string]bool{}, map[string]bool{}
	for _, file := range a.remoteFilesOf(a.View) {
		ours[file.name] = file.keys
		for _, key := range file.keys {
			published[key] = true
		}
	}
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(a.there.Files)) {
		if portolan.IsOwnAsset(name) || a.merge != nil && !a.merge.takes[name] {
			continue
		}
		asset, keys := a.there.Files[name], ours[name]
		c := change{name: name, path: name}
		if _, tracked := a.View.Assets[name]; tracked && !published[name] {
			c.key = name // one that Portolan lists, such as a source
		} else if len(keys) > 0 {
			c.key = keys[0]
		}
		if c.key != "" && strings.EqualFold(path.Ext(c.key), path.Ext(name)) && worktree.WorkingPath(a.View, c.key) == c.key {
			c.path = c.key
		} else {
			c.path = history.FreeName(name, func(file string) bool {
				return a.View.Assets[file].ID != "" || planned[file] || file != name && a.there.Files[file].Href != ""
			})
		}
		planned[c.path] = true
		same := c.key != "" && a.View.Assets[c.key].SHA256 == asset.SHA256
		// If the asset was converted for publishing, the checksums differ, and only the remote's history shows that it is unchanged.
		stands := !a.takes || a.holds(c.key, asset.SHA256) || keys != nil && base.Assets[name].SHA256 == asset.SHA256
		if staying[c.key] = true; stands {
			for _, key := range keys {
				staying[key] = true
			}
		}
		switch state := a.byKey[c.key].State; {
		case !stands && a.takes && a.keepsOwnFile(c):
			c.converted = true
			a.changed, a.fetch[name] = append(a.changed, c), ""
			problems = append(problems, a.checkRewritable(ctx, c.key))
		case !stands && a.takes:
			a.changed = append(a.changed, c)
			problems = append(problems, a.checkReplaceable(c), a.planFetch(ctx, c))
		case same && c.path == c.key && (state == worktree.Absent || state == worktree.Deleted && a.opts.Restore):
			problems = append(problems, a.planFetch(ctx, c))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(a.View.Assets)) {
		if a.merge != nil && a.merge.leaving[key] || a.merge == nil && a.takes && !staying[key] {
			a.leaving = append(a.leaving, key)
		}
	}
	return errors.Join(problems...)
}

// holds reports whether an asset is known to have the content of the file with a checksum. A migration changes an asset's rows
// and leaves its checksum.
func (a *download) holds(key, sum string) bool {
	asset, tracked := a.View.Assets[key]
	return tracked && asset.SHA256 == sum && (asset.Format == "" || a.View.Table == nil || !properties.WasMigrated(a.View.Table.Properties()))
}

// keepsOwnFile reports whether an asset takes the rows of the remote's GeoParquet but keeps its own working file. Firn must
// be able to write that file again without loss. For a Parquet file this is needed only if the rows were merged.
func (a *download) keepsOwnFile(c change) bool {
	asset := a.View.Assets[c.key]
	_, writable := format.OwnOutput(asset.Format)
	return writable && asset.Stored == "" && !asset.Linearize && a.View.Table != nil && !a.View.FromPortolan && !a.opts.Force &&
		isParquet(c.name) && (c.path != c.key || a.merge.hasMerged(c.name))
}

// checkRewritable refuses to bring the remote's rows into a file with unrecorded edits.
func (a *download) checkRewritable(ctx context.Context, key string) error {
	item := a.byKey[key]
	if item.State == worktree.Absent || item.State == worktree.Deleted {
		return checkWritable(a.Tree, a.Name(item.Path))
	}
	_, err := a.CheckRecorded(ctx, item)
	if errors.Is(err, worktree.ErrUnrecorded) || item.State == worktree.Renamed {
		return a.unrecorded(item.Path)
	}
	return cmp.Or(err, checkWritable(a.Tree, a.Name(item.Path)))
}

func (a *download) unrecorded(file string) error {
	advice := "move it aside and pull again"
	if a.View.Table != nil && a.byPath[file].Key != "" {
		advice = fmt.Sprintf("record it with 'firn add %s' and pull again to merge the two", worktree.Quote(a.Name(file)))
	}
	return fmt.Errorf("%s %w, and the remote has changed it too; %s, or take the remote's version with --force", a.Name(file), worktree.ErrUnrecorded, advice)
}

// checkReplaceable refuses to replace an edited working file with a remote file that has another path.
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
		if err != nil || sum.SHA256 == a.there.Files[c.name].SHA256 && !a.merge.hasMerged(c.name) {
			return err
		}
		item := a.byPath[c.path]
		if main := a.Tree.MainFile(a.Name(c.path)); item.Path == "" { // a sidecar counts as recorded if its main file is
			item = a.byPath[strings.TrimPrefix(main, a.Dir+"/")]
		}
		if _, err := a.CheckRecorded(ctx, item); err != nil && !a.opts.Force && !portolan.IsGenerated(a.Path(c.path)) {
			return a.unrecorded(c.path)
		}
		a.byPath[c.path] = worktree.Item{Path: c.path, File: worktree.File{Digest: sum.Digest()}}
	}
	a.fetch[c.name] = c.path
	return nil
}

// explain rewrites an error so that it names the remote's files, and not their temporary copies.
func (a *download) explain(err error) error {
	if err == nil {
		return nil
	}
	text := strings.ReplaceAll(err.Error(), a.Tree.Path(transferDir)+string(filepath.Separator), a.catalog.Name+"/")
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
