package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/portolan/versions"
	"github.com/firn/firn/internal/publish/stac"
)

// incomingFolder, inside a collection, holds the new content of files while the JSON still refers to their old content.
const incomingFolder = "_incoming"

// File is a file of a collection that JSON points to by its checksum.
type File struct {
	// Name is its path in the collection's folder.
	Name   string
	SHA256 string
	Size   int64
	// Write writes the content, and may be called more than once. It may be nil if [Target.Has] the file.
	Write func(io.Writer) error
}

// Document is a small file of a collection, by its path in the collection's folder.
type Document struct {
	Name string
	Data []byte
}

// Release is what a collection's folder should hold.
type Release struct {
	Files []File
	// Pages are for people, and nothing depends on what they say.
	Pages []Document
	// Describe returns the JSON documents, given the path at which each file is. Each document comes before
	// those that link to it.
	Describe func(at map[string]string) ([]Document, *versions.Log, error)
}

// Target is a collection about to be pushed to.
type Target struct {
	*Collection
	// Doc is its collection.json, or empty.
	Doc *stac.Object

	sizes map[string]int64 // of the files that are there
	// promised holds the checksums that the remote's JSON documents give for each path. They can differ after
	// an interrupted push.
	promised map[string][]string
	items    []string
}

// Has reports whether the remote has a file in its place, as far as a listing can tell.
func (t *Target) Has(f File) bool {
	size, there := t.sizes[f.Name]
	return there && size == f.Size && len(t.promised[f.Name]) > 0 && !t.contradicts(f)
}

func (t *Target) contradicts(f File) bool {
	return slices.ContainsFunc(t.promised[f.Name], func(sum string) bool { return sum != f.SHA256 })
}

// Target finds out what a collection's folder holds.
func (p *Push) Target(ctx context.Context, there *Collection) (*Target, error) {
	t := &Target{Collection: there, Doc: &stac.Object{}, sizes: map[string]int64{}, promised: map[string][]string{}}
	err := p.store.Walk(ctx, p.location(t.ID), func(found storage.Object) error {
		if name, ok := storage.Within(p.location(t.ID), found.Location); ok {
			t.sizes[name] = found.Size
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, asset := range t.Files {
		t.promised[strings.TrimPrefix(asset.Href, t.ID+"/")] = []string{asset.SHA256}
	}
	for queue := []string{stac.CollectionFile}; len(queue) > 0; queue = queue[1:] {
		doc, err := p.Document(ctx, path.Join(t.ID, queue[0]))
		if err != nil && !errors.Is(err, ErrInvalid) { // an invalid document is ignored here, and replaced later
			return nil, err
		}
		if doc == nil {
			continue
		}
		for _, asset := range stac.Assets(doc) {
			if name := path.Join(path.Dir(queue[0]), asset.Path); asset.SHA256 != "" {
				t.promised[name] = append(t.promised[name], asset.SHA256)
			}
		}
		if queue[0] == stac.CollectionFile {
			t.Doc, t.items = doc, slices.DeleteFunc(stac.Linked(doc, "item"), func(item string) bool { return !fs.ValidPath(item) || item == stac.CollectionFile })
			queue = append(queue, t.items...)
		}
	}
	return t, nil
}

// Publish replaces a collection. Wherever it is interrupted, each JSON file refers only to files that exist and have the
// listed checksums. Files keep their addresses from version to version. So a changed file is first uploaded to a temporary
// address, and the JSON points there while the real address is overwritten.
func (p *Push) Publish(ctx context.Context, t *Target, r Release) error {
	var first, second []File
	home, meanwhile := map[string]string{}, map[string]string{}
	for _, f := range r.Files {
		home[f.Name], meanwhile[f.Name] = f.Name, f.Name
		if t.Has(f) {
			continue
		}
		if p.count(path.Join(t.ID, f.Name), f.Size); t.contradicts(f) {
			second = append(second, f)
			meanwhile[f.Name] = path.Join(incomingFolder, f.SHA256[:12], f.Name)
			f.Name = meanwhile[f.Name]
		}
		if !t.Has(f) {
			first = append(first, f)
		}
	}
	if err := p.upload(ctx, t, first); err != nil {
		return err
	}
	// A new page goes before the JSON that links to it, and a changed one after.
	pages := func(there bool) []Document {
		return slices.DeleteFunc(slices.Clone(r.Pages), func(page Document) bool { _, has := t.sizes[page.Name]; return has != there })
	}
	if err := p.put(ctx, t, pages(false)); err != nil {
		return err
	}
	if len(second) > 0 && !p.DryRun {
		if _, err := p.commit(ctx, t, r, meanwhile); err != nil {
			return err
		}
		if err := p.upload(ctx, t, second); err != nil {
			return err
		}
	}
	before := t.Log
	documents, err := p.commit(ctx, t, r, home)
	if err != nil {
		return err
	}
	if err := p.put(ctx, t, pages(true)); err != nil {
		return err
	}
	for _, document := range slices.Concat(documents, r.Pages, []Document{{Name: versions.File}}) {
		home[document.Name] = document.Name
	}
	return p.sweep(ctx, t, before, home)
}

// claim takes the lease, and makes sure that nobody has pushed the collection since it was read.
func (p *Push) claim(ctx context.Context, t *Target) (token string, err error) {
	if err := p.begin(ctx); err != nil {
		return "", err
	}
	text, token, err := p.store.ReadVersion(ctx, p.location(path.Join(t.ID, versions.File)))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if !bytes.Equal(text, t.logText) {
		return "", p.overtaken(t)
	}
	return token, nil
}

func (p *Push) overtaken(t *Target) error {
	return fmt.Errorf("%w: %s changed at %s during this push; run it again", ErrBusy, t.ID, p.Name)
}

func (p *Push) upload(ctx context.Context, t *Target, files []File) error {
	if len(files) == 0 || p.DryRun {
		return nil
	}
	if _, err := p.claim(ctx, t); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(p.Workers)
	for _, f := range files {
		t.sizes[f.Name] = f.Size
		group.Go(func() error {
			if err := context.Cause(ctx); err != nil {
				return err
			}
			out, err := p.store.Create(ctx, p.location(path.Join(t.ID, f.Name)))
			if err != nil {
				return err
			}
			defer out.Abort()
			if err := f.Write(out); err != nil {
				return err
			}
			return out.Close()
		})
	}
	return group.Wait()
}

func (p *Push) put(ctx context.Context, t *Target, documents []Document) error {
	claimed := p.DryRun
	for _, document := range documents {
		err := p.Edit(ctx, path.Join(t.ID, document.Name), func(old []byte) (_ []byte, err error) {
			if !claimed && !bytes.Equal(old, document.Data) {
				_, err = p.claim(ctx, t)
				claimed = true
			}
			return document.Data, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// commit writes the documents, and versions.json last. That write is conditional, because Portolan does
// not respect the lease.
func (p *Push) commit(ctx context.Context, t *Target, r Release, at map[string]string) ([]Document, error) {
	documents, log, err := r.Describe(at)
	if err == nil {
		err = p.put(ctx, t, documents)
	}
	if err != nil {
		return nil, err
	}
	file, text := path.Join(t.ID, versions.File), versions.Encode(log)
	if bytes.Equal(text, t.logText) {
		return documents, nil
	}
	if p.count(file, int64(len(text))); !p.DryRun {
		token, err := p.claim(ctx, t)
		if err == nil {
			err = p.store.WriteIf(ctx, p.location(file), text, token)
		}
		if errors.Is(err, lake.ErrConflict) {
			return nil, p.overtaken(t)
		} else if err != nil {
			return nil, err
		}
	}
	t.Log, t.logText = *log, text
	return documents, nil
}

// sweep removes what pushes put in the folder and nothing needs now. Anything else there is left alone.
func (p *Push) sweep(ctx context.Context, t *Target, before versions.Log, needed map[string]string) error {
	ours := map[string]bool{}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(t.promised)), t.items) {
		ours[name] = true
	}
	for _, entry := range before.Versions {
		for _, asset := range entry.Assets {
			name, safe := NameOf(t.ID, asset.Href)
			ours[name] = ours[name] || safe
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.sizes)) {
		litter := strings.HasPrefix(name, incomingFolder+"/") || disk.IsTemp(name)
		if needed[name] != "" || !ours[name] && !litter {
			continue
		}
		if !litter {
			p.Removed = append(p.Removed, path.Join(t.ID, name))
		}
		if p.DryRun {
			continue
		}
		if p.release == nil {
			if _, err := p.claim(ctx, t); err != nil {
				return err
			}
		}
		if err := p.store.Remove(ctx, p.location(path.Join(t.ID, name))); err != nil {
			return err
		}
	}
	if p.Folder != "" && p.release != nil {
		removeEmptyFolders(filepath.Join(p.Folder, t.ID, incomingFolder))
	}
	return nil
}

func removeEmptyFolders(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			removeEmptyFolders(filepath.Join(dir, entry.Name()))
		}
	}
	_ = os.Remove(dir) // it fails if it is not empty
}
