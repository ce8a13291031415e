package publish

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/portolan/versions"
	"github.com/firn/firn/internal/publish/describe"
	"github.com/firn/firn/internal/publish/remote"
	"github.com/firn/firn/internal/publish/stac"
	"github.com/firn/firn/internal/worktree"
)

// PushOptions adjust [Push].
type PushOptions struct {
	RemoteOptions
	// Force replaces a remote version that is newer, or that this project does not know, and descriptions that others changed.
	Force bool
	// DryRun works everything out, and writes nothing to the remote.
	DryRun bool
	// NoTiles makes no vector tiles, and removes those that an earlier push made.
	NoTiles bool
	// Preview is for a remote that will be thrown away: the project keeps no note of the push.
	Preview bool
}

// Transferred is the outcome of a push or a pull.
type Transferred struct {
	// Remote is the address, without any credentials.
	Remote      string
	Collections []Transfer
	// Files and Bytes count all that was moved, or in a dry run would be.
	Files   int
	Bytes   int64
	Notices []string
}

// Transfer is what a push or a pull did for one collection. Files are paths from the root.
type Transfer struct {
	Collection string
	// Local and Remote are the current versions before it, and empty where there was none.
	Local, Remote string
	Sync          Sync
	// Version is the version that the receiving side has afterwards.
	Version string
	// Files were written there, and Removed taken away.
	Files, Removed []string
	// Theirs lists the remote's versions that a pull merged with this project's, oldest first.
	// Merged lists the files whose rows both sides had changed.
	Theirs []collection.Version
	Merged []worktree.Merge
}

func (c *comparison) transfer() Transfer {
	return Transfer{Collection: c.ID, Local: c.View.Version.Number, Remote: c.there.Log.Last().Number, Sync: c.sync}
}

// Push publishes the current versions as a static STAC catalog. It sends only what changed. If it is interrupted, each
// collection on the remote is complete at its old or its new version, and another push finishes the job. If a collection
// fails, Push returns the result so far with the error.
func Push(ctx context.Context, tree *worktree.Tree, opts PushOptions) (*Transferred, error) {
	catalog, err := openRemote(ctx, tree, opts.RemoteOptions)
	if err != nil {
		return nil, err
	}
	if err := checkDestination(tree, catalog); err != nil {
		return nil, err
	}
	result := &Transferred{Remote: catalog.Name}
	err = transferring(ctx, tree, func() error {
		comparisons, err := planPush(ctx, tree, catalog, opts)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		push := &remote.Push{Catalog: catalog, Holder: holderOf(tree), Lost: cancel, DryRun: opts.DryRun, Preview: opts.Preview, Workers: opts.transfers()}
		defer push.Close()
		err = pushAll(ctx, tree, push, comparisons, opts, result)
		result.Files, result.Bytes = len(push.Sent), push.Bytes
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		return nil
	})
	if err != nil && len(result.Collections) == 0 {
		return nil, err
	}
	return result, err
}

func checkDestination(tree *worktree.Tree, catalog *remote.Catalog) error {
	if !catalog.Writable() {
		return fmt.Errorf("%s can only be read; push to the folder or the bucket that it serves", catalog.Name)
	}
	if catalog.Folder == "" {
		return nil
	}
	folder, err := disk.RealPath(catalog.Folder)
	if err != nil {
		return err
	}
	if inside, err := filepath.Rel(tree.Root, folder); worktree.IsProject(folder) || err == nil && filepath.IsLocal(inside) {
		return fmt.Errorf("%s is a project's folder, where published files would mix with working ones; push to a folder outside", catalog.Name)
	}
	return nil
}

// planPush makes every check that could refuse the push, before anything is sent.
func planPush(ctx context.Context, tree *worktree.Tree, catalog *remote.Catalog, opts PushOptions) ([]*comparison, error) {
	ids := []string{opts.Collection}
	if opts.Collection == "" {
		var err error
		if ids, err = tree.Backend.Collections(ctx); err != nil {
			return nil, err
		}
	}
	if len(ids) == 0 {
		return nil, fmt.Errorf("%s has no collection to push; 'firn add' makes one", tree.Root)
	}
	if _, err := catalog.Document(ctx, stac.CatalogFile); err != nil {
		return nil, err
	}
	return worktree.ForEach(ctx, ids, func(ctx context.Context, id string) (*comparison, error) {
		c, err := compare(ctx, tree, catalog, id)
		switch {
		case err != nil:
			return nil, err
		case !c.Exists():
			return nil, tree.NoCollection(ctx, id)
		case c.sync == Behind && !opts.Force:
			return nil, fmt.Errorf("%w: %s is at %s there, which came after this project's %s; take it with 'firn pull', or replace it with --force",
				ErrRemoteNewer, id, c.there.Log.Last().Number, c.View.Version.Number)
		case c.sync == Diverged && !opts.Force:
			return nil, fmt.Errorf("%w: %s has a version %s there that this project does not know; merge it with 'firn pull', or replace it with --force",
				ErrRemoteNewer, id, c.there.Log.Last().Number)
		}
		_, err = readSiteSettings(tree, id)
		return c, cmp.Or(err, c.CheckHistory(), tree.CheckDescribable(id))
	})
}

func pushAll(ctx context.Context, tree *worktree.Tree, push *remote.Push, comparisons []*comparison, opts PushOptions, result *Transferred) error {
	children, current := map[string][]stac.Child{}, map[string]versions.Entry{}
	missing, pushed := map[string][]string{}, map[string]*stac.Object{}
	var updated time.Time
	for _, c := range comparisons {
		transfer, sent, removed := c.transfer(), len(push.Sent), len(push.Removed)
		r := &upload{comparison: c, push: push, force: opts.Force, noTiles: opts.NoTiles}
		if err := r.publish(ctx); err != nil {
			return err
		}
		transfer.Version, transfer.Files, transfer.Removed = r.entry.Number, push.Sent[sent:], push.Removed[removed:]
		result.Collections, result.Notices = append(result.Collections, transfer), append(result.Notices, r.notices...)
		if wanted := strings.Join(stac.Missing(r.public), "; "); wanted != "" {
			missing[wanted] = append(missing[wanted], c.ID)
		}
		current[c.ID], pushed[path.Join(c.ID, stac.CollectionFile)] = r.entry, r.public
		if r.entry.Time().After(updated) {
			updated = r.entry.Time()
		}
		children[path.Dir(c.ID)] = append(children[path.Dir(c.ID)], stac.Child{File: path.Join(path.Base(c.ID), stac.CollectionFile), Title: r.public.Text("title")})
	}
	for _, wanted := range slices.Sorted(maps.Keys(missing)) {
		result.Notices = append(result.Notices, fmt.Sprintf("for %s to be valid, fill these in %s and push again: %s", worktree.Some(missing[wanted]), describe.MetadataFile, wanted))
	}
	if err := pushCatalogs(ctx, tree, push, children, pushed, updated, opts.Force); err != nil {
		return err
	}
	return push.Edit(ctx, versions.File, func(old []byte) ([]byte, error) {
		index := versions.NewIndex(tree.CatalogOf(".").ID)
		_ = json.Unmarshal(old, index) // it is only a summary, so a damaged one starts afresh
		for id, entry := range current {
			index.Enter(id, entry)
		}
		return versions.Encode(index), nil
	})
}

// pushCatalogs writes the deepest first, so that no link is there before what it points to.
func pushCatalogs(ctx context.Context, tree *worktree.Tree, push *remote.Push, children map[string][]stac.Child, pushed map[string]*stac.Object, updated time.Time, force bool) error {
	for len(children) > 0 {
		dir := slices.MaxFunc(slices.Sorted(maps.Keys(children)), func(a, b string) int { return worktree.Depth(a) - worktree.Depth(b) })
		private, err := privateCatalog(tree, tree.Dir(dir))
		if err != nil {
			return err
		}
		file := path.Join(dir, stac.CatalogFile)
		noted, err := tree.ReadIndex(file)
		if err != nil {
			return err
		}
		var title string
		err = pushCatalog(ctx, push, dir, func(there *stac.Object) *stac.Object {
			merged := private
			if !force {
				merged = stac.KeepNewer(private, there, noted.STAC, push.Name)
			}
			title = merged.Text("title")
			pushed[file] = stac.PublicCatalog(merged, there, worktree.Depth(dir), children[dir], updated).OrPublished(there)
			return pushed[file]
		})
		if err == nil {
			err = pushCatalogPage(ctx, push, dir, pushed[file], pushed)
		}
		if err == nil {
			err = notePushed(ctx, tree, push, file, private)
		}
		if err != nil {
			return err
		}
		if delete(children, dir); dir != "." {
			children[path.Dir(dir)] = append(children[path.Dir(dir)], stac.Child{File: path.Join(path.Base(dir), stac.CatalogFile), Title: title})
		}
	}
	return nil
}

// statedMembers returns the members of a catalog that its metadata.yaml states.
func statedMembers(tree *worktree.Tree, dir string) (map[string]string, error) {
	m, err := describe.ReadMetadata(tree.Root, dir)
	if err != nil {
		return nil, err
	}
	members := map[string]string{"title": m.Title, "description": m.Description}
	maps.DeleteFunc(members, func(_, text string) bool { return text == "" })
	return members, nil
}

func privateCatalog(tree *worktree.Tree, dir string) (*stac.Object, error) {
	stated, err := statedMembers(tree, dir)
	if err != nil {
		return nil, err
	}
	d, err := tree.Document(path.Join(dir, stac.CatalogFile), func(doc *stac.Object) error {
		for key, text := range stated {
			if doc.Has(key) {
				doc.Set(key, text)
			}
		}
		catalog := tree.CatalogOf(dir)
		catalog.Title, catalog.Description = stated["title"], stated["description"]
		catalog.Apply(doc)
		return nil
	})
	return d.New, err
}

func pushCatalog(ctx context.Context, push *remote.Push, dir string, merge func(there *stac.Object) *stac.Object) error {
	file := path.Join(dir, stac.CatalogFile)
	pages := []struct {
		name  string
		write func(*stac.Object) []byte
	}{{stac.ReadmeFile, stac.CatalogReadme}, {stac.AgentsFile, stac.CatalogAgents}, {stac.CatalogFile, (*stac.Object).Bytes}}
	namesake, err := push.Read(ctx, path.Join(dir, stac.CollectionFile))
	if err != nil {
		return err
	}
	for _, page := range pages {
		if namesake != nil && page.name != stac.CatalogFile { // the folder is also a collection, and the pages describe that
			continue
		}
		err := push.Edit(ctx, path.Join(dir, page.name), func(old []byte) ([]byte, error) {
			if page.name != stac.CatalogFile && len(old) > 0 && !bytes.Contains(old, []byte("Generated by ")) {
				return old, nil // someone wrote it there
			}
			there, err := push.Document(ctx, file)
			if err != nil {
				return nil, err
			}
			return page.write(merge(cmp.Or(there, &stac.Object{}))), nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// holderOf returns an id for the project's folder to put in the lease. It is a hash, so it does not reveal the path.
func holderOf(tree *worktree.Tree) string {
	host, _ := os.Hostname() // the path alone will do
	sum := sha256.Sum256([]byte(host + tree.Root))
	return hex.EncodeToString(sum[:6])
}
