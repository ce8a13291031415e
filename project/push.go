package project

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/firn/firn/internal/portolan/versions"
	"github.com/firn/firn/internal/publish/remote"
	"github.com/firn/firn/internal/publish/stac"
)

// PushOptions adjust [Project.Push].
type PushOptions struct {
	RemoteOptions
	// Force replaces a remote version that is newer, or that this project does not know, and descriptions that others changed.
	Force bool
	// DryRun works everything out, and writes nothing to the remote.
	DryRun bool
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
}

func (c *pair) transfer() Transfer {
	return Transfer{Collection: c.id, Local: c.view.Version.Number, Remote: c.there.Log.Last().Number, Sync: c.sync}
}

// Push publishes the current versions as a static STAC catalog. It sends only what changed.
// Wherever it stops, each collection on the remote is whole, at its old version or its new one,
// and another push finishes the job. If a later collection fails, the result comes with the error.
func (p *Project) Push(ctx context.Context, opts PushOptions) (*Transferred, error) {
	catalog, err := p.openRemote(ctx, opts.RemoteOptions)
	if err != nil {
		return nil, err
	}
	if err := p.checkDestination(catalog); err != nil {
		return nil, err
	}
	result := &Transferred{Remote: catalog.Name}
	err = p.transferring(ctx, func() error {
		pairs, err := p.planPush(ctx, catalog, opts)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		push := &remote.Push{Catalog: catalog, Holder: p.origin(), Lost: cancel, DryRun: opts.DryRun, Workers: opts.transfers()}
		defer push.Close()
		err = p.pushAll(ctx, push, pairs, opts.Force, result)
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

func (p *Project) checkDestination(catalog *remote.Catalog) error {
	if !catalog.Writable() {
		return fmt.Errorf("%s can only be read; push to the folder or the bucket that it serves", catalog.Name)
	}
	if catalog.Folder == "" {
		return nil
	}
	folder, err := realPath(catalog.Folder)
	if err != nil {
		return err
	}
	if inside, err := filepath.Rel(p.Root, folder); isRoot(folder) || err == nil && filepath.IsLocal(inside) {
		return fmt.Errorf("%s is a project's folder, where published files would mix with working ones; push to a folder outside", catalog.Name)
	}
	return nil
}

// planPush finds all that could refuse the push before anything is sent.
func (p *Project) planPush(ctx context.Context, catalog *remote.Catalog, opts PushOptions) ([]*pair, error) {
	backend, err := p.Backend(ctx)
	if err != nil {
		return nil, err
	}
	ids := []string{opts.Collection}
	if opts.Collection == "" {
		if ids, err = backend.Collections(ctx); err != nil {
			return nil, err
		}
	}
	if len(ids) == 0 {
		return nil, fmt.Errorf("%s has no collection to push; 'firn add' makes one", p.Root)
	}
	if _, err := catalog.Document(ctx, catalogFile); err != nil {
		return nil, err
	}
	return forEach(ctx, ids, func(ctx context.Context, id string) (*pair, error) {
		c, err := p.openPair(ctx, catalog, id)
		switch {
		case err != nil:
			return nil, err
		case !c.exists():
			return nil, p.noCollection(ctx, id)
		case c.sync == Behind && !opts.Force:
			return nil, fmt.Errorf("%w: %s is at %s there, which came after this project's %s; take it with 'firn pull', or replace it with --force",
				ErrRemoteNewer, id, c.there.Log.Last().Number, c.view.Version.Number)
		case c.sync == Diverged && !opts.Force:
			return nil, fmt.Errorf("%w: %s has a version %s there that this project does not know; take it with 'firn pull --force', or replace it with --force",
				ErrRemoteNewer, id, c.there.Log.Last().Number)
		}
		return c, p.checkDescribable(id)
	})
}

func (p *Project) pushAll(ctx context.Context, push *remote.Push, pairs []*pair, force bool, result *Transferred) error {
	children, current := map[string][]stac.Child{}, map[string]versions.Entry{}
	missing := map[string][]string{}
	var updated time.Time
	for _, c := range pairs {
		transfer, sent, removed := c.transfer(), len(push.Sent), len(push.Removed)
		r := &release{pair: c, push: push, force: force}
		if err := r.publish(ctx); err != nil {
			return err
		}
		transfer.Version, transfer.Files, transfer.Removed = r.entry.Number, push.Sent[sent:], push.Removed[removed:]
		result.Collections, result.Notices = append(result.Collections, transfer), append(result.Notices, r.notices...)
		for _, wanted := range stac.Missing(r.public) {
			missing[wanted] = append(missing[wanted], c.id)
		}
		current[c.id] = r.entry
		if r.entry.Time().After(updated) {
			updated = r.entry.Time()
		}
		children[path.Dir(c.id)] = append(children[path.Dir(c.id)], stac.Child{File: path.Join(path.Base(c.id), stac.CollectionFile), Title: r.public.Text("title")})
	}
	for _, wanted := range slices.Sorted(maps.Keys(missing)) {
		result.Notices = append(result.Notices, fmt.Sprintf("for %s to be valid, fill in %s in %s and push again", someOf(missing[wanted]), wanted, metadataFile))
	}
	if err := p.pushCatalogs(ctx, push, children, updated, force); err != nil {
		return err
	}
	return push.Edit(ctx, versions.File, func(old []byte) ([]byte, error) {
		index := versions.NewIndex(p.ID())
		_ = json.Unmarshal(old, index) // it is only a summary, so a damaged one starts afresh
		for id, entry := range current {
			index.Enter(id, entry)
		}
		return versions.Encode(index), nil
	})
}

// pushCatalogs writes the deepest first, so that no link is there before what it points to.
func (p *Project) pushCatalogs(ctx context.Context, push *remote.Push, children map[string][]stac.Child, updated time.Time, force bool) error {
	for len(children) > 0 {
		dir := slices.MaxFunc(slices.Sorted(maps.Keys(children)), func(a, b string) int { return depthOf(a) - depthOf(b) })
		private, err := p.privateCatalog(dir)
		if err != nil {
			return err
		}
		file := path.Join(dir, catalogFile)
		noted, err := p.readNotes(file)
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
			return stac.PublicCatalog(merged, there, depthOf(dir), children[dir], updated).Unless(there)
		})
		if err == nil {
			err = p.notePushed(ctx, push, file, private)
		}
		if err != nil {
			return err
		}
		if delete(children, dir); dir != "." {
			children[path.Dir(dir)] = append(children[path.Dir(dir)], stac.Child{File: path.Join(path.Base(dir), catalogFile), Title: title})
		}
	}
	return nil
}

// catalogWords returns the members of a catalog that its metadata.yaml states.
func (p *Project) catalogWords(dir string) (map[string]string, error) {
	m, err := p.readMetadata(dir)
	if err != nil {
		return nil, err
	}
	words := map[string]string{"title": m.Title, "description": m.Description}
	maps.DeleteFunc(words, func(_, text string) bool { return text == "" })
	return words, nil
}

func (p *Project) privateCatalog(dir string) (*stac.Object, error) {
	stated, err := p.catalogWords(dir)
	if err != nil {
		return nil, err
	}
	d, err := p.document(path.Join(dir, catalogFile), func(doc *stac.Object) error {
		for key, text := range stated {
			if doc.Has(key) {
				doc.Set(key, text)
			}
		}
		catalog := p.folderCatalog(dir)
		catalog.Title, catalog.Description = stated["title"], stated["description"]
		catalog.Apply(doc)
		return nil
	})
	return d.new, err
}

func pushCatalog(ctx context.Context, push *remote.Push, dir string, merge func(there *stac.Object) *stac.Object) error {
	file := path.Join(dir, catalogFile)
	pages := []struct {
		name  string
		write func(*stac.Object) []byte
	}{{stac.ReadmeFile, stac.Readme}, {stac.AgentsFile, stac.Agents}, {catalogFile, (*stac.Object).Bytes}}
	namesake, err := push.Read(ctx, path.Join(dir, stac.CollectionFile))
	if err != nil {
		return err
	}
	for _, page := range pages {
		if namesake != nil && page.name != catalogFile { // the folder is a collection too, and has that one's pages
			continue
		}
		err := push.Edit(ctx, path.Join(dir, page.name), func(old []byte) ([]byte, error) {
			if page.name != catalogFile && len(old) > 0 && !bytes.Contains(old, []byte("Generated by ")) {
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

func someOf(names []string) string {
	if len(names) == 1 {
		return names[0]
	}
	return fmt.Sprintf("%s and %d more", names[0], len(names)-1)
}

// depthOf counts the folders from the root down to one.
func depthOf(dir string) int { return strings.Count(path.Join("root", dir), "/") }
