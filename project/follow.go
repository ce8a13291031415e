package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/follow"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/worktree"
)

var (
	// ErrBadSource means that a source cannot be followed as it was given.
	ErrBadSource = follow.ErrBadSource
	// ErrIncompleteFetch means that a source did not send exactly the rows that it has.
	ErrIncompleteFetch = follow.ErrIncomplete
	// ErrNotFollowed means that a collection has no live source.
	ErrNotFollowed = errors.New("follows no source")
)

// RefreshOptions adjust [Project.Refresh].
type RefreshOptions struct {
	Message string
	// Force fetches a source even if it reports no change, and accepts a source that has become empty. In [Project.Follow] it
	// also lets the source's rows replace rows that were added from files.
	Force bool
	// DryRun fetches and checks everything, and writes nothing.
	DryRun bool
	// Concurrency is the most requests that a source gets at once. Zero means six.
	Concurrency int
}

// FollowOptions adjust [Project.Follow].
type FollowOptions struct {
	RefreshOptions
	// Key names the columns that identify a row. By default, a collection without a key uses the source's id column.
	Key []string
	// CRS, Encoding and Linearize are those of [AddOptions].
	CRS, Encoding string
	Linearize     bool
}

// Refreshed is the result for one collection that follows a source. Outcome is valid only if Err is nil.
type Refreshed struct {
	Outcome
	Source collection.Upstream
	// NotModified means that the source was at the recorded revision, so its rows were not read.
	NotModified bool
	Err         error
}

// Follow records a live source for a collection, and fetches its rows. The source's Kind may be empty if the URL shows it.
// Each layer of a service becomes a collection below id, unless the source's Layer picks one. If some layers fail, the
// others are still followed, and Follow returns all the results with an error that joins the failures.
func (p *Project) Follow(ctx context.Context, id string, source collection.Upstream, opts FollowOptions) ([]Refreshed, error) {
	tree, err := p.followingTree(ctx)
	if err := cmp.Or(err, collection.CheckID(id)); err != nil {
		return nil, err
	}
	source.Revision = ""
	layers, err := follow.Layers(ctx, source)
	if err != nil {
		return nil, err
	}
	sources := map[string]*collection.Upstream{}
	for _, layer := range layers {
		name := id
		if layer.Name != "" {
			name += "/" + worktree.ID(strings.ReplaceAll(layer.Name, "/", " "))
		}
		sources[history.FreeName(name, func(name string) bool { return sources[name] != nil })] = &layer.Source
	}
	ids := slices.Sorted(maps.Keys(sources))
	if err := tree.Backend.CheckDistinct(ids); err != nil {
		return nil, err
	}
	return eachSource(ctx, tree, ids, func(f *worktree.Folder, r *Refreshed) error { return p.fetch(ctx, f, sources[f.ID], opts, r) })
}

// Refresh fetches the sources of the given collections and of those below them, or of all collections if ids is empty. It
// makes a version of each collection whose rows have changed, and reports failures as [Project.Follow] does.
func (p *Project) Refresh(ctx context.Context, ids []string, opts RefreshOptions) ([]Refreshed, error) {
	tree, ids, err := p.followers(ctx, ids)
	if err != nil {
		return nil, err
	}
	return eachSource(ctx, tree, ids, func(f *worktree.Folder, r *Refreshed) error {
		return p.fetch(ctx, f, nil, FollowOptions{RefreshOptions: opts}, r)
	})
}

// StopFollowing detaches a collection, and those below it, from their live sources. Each gets a new
// version, and keeps its rows.
func (p *Project) StopFollowing(ctx context.Context, id string, opts RefreshOptions) ([]Refreshed, error) {
	tree, ids, err := p.followers(ctx, []string{id})
	if err != nil {
		return nil, err
	}
	return eachSource(ctx, tree, ids, func(f *worktree.Folder, r *Refreshed) error {
		key, source := followedAsset(f.View)
		if source == nil {
			return ErrNotFollowed
		}
		r.Source = *source
		d := f.NewDraft(collection.Publication{Message: cmp.Or(opts.Message, "Stopped following its source"), DryRun: opts.DryRun})
		d.Publication.Upstreams = map[string]collection.UpstreamChange{key: {From: source}}
		return commitDraft(ctx, d, r)
	})
}

func (p *Project) followingTree(ctx context.Context) (*worktree.Tree, error) {
	tree, err := p.tree(ctx)
	if err == nil && tree.Backend.Name() != Iceberg {
		return nil, fmt.Errorf("%w: the file backend keeps no rows, so it cannot follow a source; run 'firn config set backend iceberg'", collection.ErrUnsupported)
	}
	return tree, err
}

// followers finds the collections with a source at or below some ids. It includes any that cannot be
// opened, so that its failure is reported with the rest.
func (p *Project) followers(ctx context.Context, wanted []string) (tree *worktree.Tree, ids []string, err error) {
	if tree, err = p.followingTree(ctx); err != nil {
		return nil, nil, err
	}
	all, err := tree.Backend.Collections(ctx)
	if err != nil {
		return nil, nil, err
	}
	follows, err := worktree.ForEach(ctx, all, func(ctx context.Context, id string) (bool, error) {
		if len(wanted) > 0 && !slices.ContainsFunc(wanted, func(above string) bool { return worktree.Within(id, above) }) {
			return false, nil
		}
		view, failure := tree.Backend.Open(ctx, id, "")
		if failure != nil {
			return true, ctx.Err()
		}
		_, source := followedAsset(view)
		return source != nil, nil
	})
	if err != nil {
		return nil, nil, err
	}
	for i, id := range all {
		if follows[i] {
			ids = append(ids, id)
		}
	}
	for _, above := range wanted {
		isBelow := func(id string) bool { return worktree.Within(id, above) }
		if !slices.ContainsFunc(all, isBelow) {
			return nil, nil, tree.NoCollection(ctx, above)
		} else if !slices.ContainsFunc(ids, isBelow) {
			return nil, nil, fmt.Errorf("%s %w; give it one with 'firn follow %[1]s URL'", above, ErrNotFollowed)
		}
	}
	return tree, ids, nil
}

// followedAsset returns the key and the source of the asset that has one, if any does.
func followedAsset(view *collection.View) (string, *collection.Upstream) {
	for key, asset := range view.Assets {
		if asset.Upstream != nil {
			return key, asset.Upstream
		}
	}
	return "", nil
}

// eachSource works on one collection at a time, since several are often on one server.
func eachSource(ctx context.Context, tree *worktree.Tree, ids []string, work func(*worktree.Folder, *Refreshed) error) (results []Refreshed, _ error) {
	var failures []error
	for _, id := range ids {
		r := Refreshed{Outcome: Outcome{Collection: id}}
		f, err := tree.Open(ctx, id)
		if err == nil {
			err = cmp.Or(f.CheckHistory(), tree.CheckDescribable(id))
		}
		if err == nil {
			err = work(f, &r)
		}
		if r.Err = err; err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", id, err))
		}
		if results = append(results, r); ctx.Err() != nil {
			return results, ctx.Err()
		}
	}
	return results, errors.Join(failures...)
}

// fetch updates a collection from the given source, or from its recorded source if that is nil.
func (p *Project) fetch(ctx context.Context, f *worktree.Folder, source *collection.Upstream, opts FollowOptions, r *Refreshed) error {
	key, recorded := followedAsset(f.View)
	message, isNew := "Refreshed from its source", source != nil
	var displaced []string
	switch {
	case isNew && recorded == nil:
		if displaced = (&history.View{Description: f.View.Description}).RowAssets(); len(displaced) > 0 && !opts.Force {
			return fmt.Errorf("it has rows from %s; pass --force for the source's rows to take their place, or name another collection", worktree.Some(displaced))
		} else if len(displaced) > 0 {
			key = displaced[0]
		}
		fallthrough
	case isNew:
		message = "Started following a source"
	case recorded == nil:
		return ErrNotFollowed
	case opts.Force:
		source = recorded.WithoutRevision()
	default:
		source = recorded
	}
	r.Source = *source
	settings, err := p.CatalogSettings()
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "firn-follow-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	request := follow.Request{
		Source: *source, Folder: scratch, Current: f.View.Description, Key: opts.Key, StoreProperties: settings.Properties(),
		Linearize: opts.Linearize || f.View.Assets[key].Linearize, Concurrency: opts.Concurrency, Progress: p.Progress,
	}
	if len(opts.Key) == 0 {
		request.Key = history.KeyNames(f.View.Schema)
	}
	fetched, err := follow.Fetch(ctx, request)
	if err != nil {
		return err
	}
	if had := f.View.Assets[key].Rows; fetched.Empty && had > 0 && !opts.Force {
		return fmt.Errorf("%w: %s had %d rows and now has none, as it would while it is being reloaded; if that is right, pass --force", ErrIncompleteFetch, source.URL, had)
	}

	d := f.NewDraft(collection.Publication{Message: cmp.Or(opts.Message, message), DryRun: opts.DryRun, Key: opts.Key})
	if r.NotModified = fetched.Path == ""; r.NotModified {
		return commitDraft(ctx, d, r) // this makes no version, but updates the folder's STAC
	}
	if isNew && len(request.Key) == 0 {
		d.Publication.Key = fetched.Key
	}
	file := collection.File{Key: filepath.Base(fetched.Path), Path: fetched.Path, CRS: opts.CRS, Encoding: opts.Encoding, Linearize: opts.Linearize, Rows: true, New: true}
	if source.Kind == follow.File {
		file.Layer = source.Layer
	}
	r.Source.Revision = fetched.Revision
	putFetched(d, file, key, displaced, collection.UpstreamChange{From: recorded, To: &r.Source})
	d.Outcome.Notices = fetched.Notices
	if err := commitDraft(ctx, d, r); err != nil {
		return &fetchedFileError{err, fetched.Path, source.URL}
	}
	return nil
}

// putFetched adds a fetched file to the draft. If key is not empty, the file replaces that asset.
func putFetched(d *worktree.Draft, file collection.File, key string, displaced []string, change collection.UpstreamChange) {
	// A server may put the date in a file's name, which is no change to its rows.
	if key != "" && filepath.Ext(key) == filepath.Ext(file.Key) {
		file.Key = key
	}
	if key != file.Key {
		file.Replaces, change.From = key, nil
	}
	d.Publication.Files, d.Publication.Remove = []collection.File{file}, displaced
	d.Publication.Upstreams = map[string]collection.UpstreamChange{file.Key: change}
	for _, name := range append([]string{file.Key, file.Predecessor()}, displaced...) {
		if d.Expect(name); name != file.Key {
			d.Ignore = append(d.Ignore, name)
		}
	}
}

func commitDraft(ctx context.Context, d *worktree.Draft, r *Refreshed) error {
	outcomes, err := d.Tree.Commit(ctx, []*worktree.Draft{d})
	if len(outcomes) > 0 {
		r.Outcome = outcomes[0]
	}
	return err
}

// fetchedFileError names the source in place of the temporary file that held its rows.
type fetchedFileError struct {
	error
	path, url string
}

func (e *fetchedFileError) Error() string { return strings.ReplaceAll(e.error.Error(), e.path, e.url) }
func (e *fetchedFileError) Unwrap() error { return e.error }
