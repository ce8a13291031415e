package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/joho/godotenv"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/publish/remote"
	"github.com/firn/firn/internal/publish/stac"
)

// PullOptions adjust [Project.Pull].
type PullOptions struct {
	RemoteOptions
	// Force discards edits to the files that the remote changed, and takes the remote's version
	// even where this project has versions of its own.
	Force bool
	// Restore also fetches the files that were deleted from the folder.
	Restore bool
	// DryRun reads only the remote's JSON, and changes nothing.
	DryRun bool
}

// Pull takes a published catalog's current versions, with their numbers. All is fetched and checked
// before anything changes. It fails with [ErrUnrecorded] rather than overwrite an edit.
func (p *Project) Pull(ctx context.Context, opts PullOptions) (*Transferred, error) {
	return p.pull(ctx, opts, false)
}

// CloneOptions adjust [Clone].
type CloneOptions struct {
	RemoteOptions
	// Backend is [Iceberg], the default, or [File].
	Backend string
	// Memory and Progress are as in [Project].
	Memory   int64
	Progress func(stage string, done, total int64)
}

// Clone makes an empty or absent folder a project, pulls a published catalog into it, and opens it.
// If that fails, the folder is as it was.
func Clone(ctx context.Context, dir string, opts CloneOptions) (_ *Project, result *Transferred, err error) {
	entries, err := os.ReadDir(dir)
	isNew := errors.Is(err, fs.ErrNotExist)
	if err != nil && !isNew {
		return nil, nil, err
	} else if len(entries) > 0 {
		return nil, nil, fmt.Errorf("%s is not empty; clone into a new folder, or run 'firn pull' in a project", dir)
	}
	p, err := Init(ctx, dir, InitOptions{Backend: opts.Backend})
	if err == nil {
		p.Memory, p.Progress = opts.Memory, opts.Progress
		if result, err = p.pull(ctx, PullOptions{RemoteOptions: opts.RemoteOptions}, true); err == nil {
			return p, result, nil
		}
		_ = p.Close()
	}
	entries, _ = os.ReadDir(dir)
	for _, entry := range entries {
		_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
	}
	if isNew {
		_ = os.Remove(dir)
	}
	return nil, nil, err
}

func (p *Project) pull(ctx context.Context, opts PullOptions, clone bool) (*Transferred, error) {
	catalog, err := p.openRemote(ctx, opts.RemoteOptions)
	if err != nil {
		return nil, err
	}
	if catalog.Folder != "" && p.IsRoot(catalog.Folder) {
		return nil, fmt.Errorf("no catalog is published at %s, which is the folder to fetch into; give an address that 'firn push' wrote to", catalog.Name)
	}
	tree, err := findCollections(ctx, catalog, opts.Collection)
	if err != nil {
		return nil, err
	}
	if _, err := p.Backend(ctx); err != nil {
		return nil, err
	}
	if err := p.checkDistinct(tree.Collections); err != nil {
		return nil, err
	}
	result := &Transferred{Remote: catalog.Name}
	err = p.transferring(ctx, func() error {
		arrivals, err := forEach(ctx, tree.Collections, func(ctx context.Context, id string) (*arrival, error) {
			return p.planArrival(ctx, catalog, id, opts)
		})
		if err != nil {
			return err
		}
		if !opts.DryRun {
			// A clone that fails is thrown away, so it needs no rehearsal unless its catalog lives on.
			if err := receive(ctx, catalog, arrivals, opts.transfers(), !clone || p.sharesCatalog()); err != nil {
				return err
			}
			if err := p.adoptCatalogs(ctx, catalog.Name, tree, clone); err != nil {
				return err
			}
		}
		for _, a := range arrivals {
			if !opts.DryRun {
				if err := a.apply(ctx); err != nil {
					return err
				}
			}
			a.report(result)
		}
		if clone {
			return p.rememberRemote(catalog)
		}
		return nil
	})
	if err != nil && len(result.Collections) == 0 {
		return nil, err
	}
	return result, err
}

func findCollections(ctx context.Context, catalog *remote.Catalog, only string) (*remote.Tree, error) {
	if only == "" {
		return catalog.Walk(ctx)
	}
	root, err := catalog.Root(ctx)
	return &remote.Tree{Collections: []string{only}, Catalogs: map[string]*stac.Object{".": root}}, err
}

// receive fetches every file aside, and makes sure that each version can be made of them.
func receive(ctx context.Context, catalog *remote.Catalog, arrivals []*arrival, transfers int, rehearse bool) error {
	group, fetching := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	for _, a := range arrivals {
		for _, name := range a.fetch {
			group.Go(func() error {
				out, err := disk.Create(a.aside(name))
				if err != nil {
					return cmp.Or(context.Cause(fetching), err)
				}
				defer out.Abort()
				if err := catalog.Fetch(fetching, out, a.there.Files[name]); err != nil {
					return err
				}
				return out.Close()
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, a := range arrivals {
		if err := a.prepare(ctx, rehearse); err != nil {
			return err
		}
	}
	return nil
}

// adoptCatalogs takes the titles and other words of the remote's catalogs, but for those edited here.
func (p *Project) adoptCatalogs(ctx context.Context, from string, tree *remote.Tree, clone bool) error {
	return p.locked(ctx, func() error {
		for dir, public := range tree.Catalogs {
			if slices.ContainsFunc(tree.Collections, func(id string) bool { return within(id, dir) }) {
				if err := p.adoptCatalog(dir, from, public, clone && dir == "."); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (p *Project) adoptCatalog(dir, from string, public *stac.Object, replace bool) error {
	file := path.Join(dir, catalogFile)
	stated, err := p.catalogWords(dir)
	if err != nil {
		return err
	}
	d, err := p.document(file, func(doc *stac.Object) error {
		isNew := replace || !isFile(p.path(file))
		switch public = public.Clone(); {
		case isNew:
			*doc = stac.Object{}
		case doc.Text("id") != public.Text("id"): // another catalog, which only lends its collections
			return nil
		default:
			for key := range stated { // or the next push would take metadata.yaml for an edit
				public.Set(key, doc.Text(key))
			}
		}
		return p.editNotes(file, func(n *notes) {
			if isNew {
				clear(n.STAC)
			}
			stac.Adopt(doc, public, n.STAC, from, nil)
			stac.Catalog{ID: path.Base(p.path(dir)), Depth: depthOf(dir)}.Apply(doc)
		})
	})
	if err != nil || len(d.differences()) == 0 {
		return err
	}
	return disk.WriteFile(p.path(file), d.new.Bytes())
}

// rememberRemote writes the address, without credentials, where Portolan's settings expect it.
func (p *Project) rememberRemote(catalog *remote.Catalog) error {
	line, err := godotenv.Marshal(map[string]string{variableName(remoteSetting): catalog.Name})
	if err != nil {
		return err
	}
	return disk.WriteFile(p.path(".env"), []byte(line+"\n"))
}

// checkWritable refuses a path from the root that is, or leads through, a link or something of the wrong kind.
func (p *Project) checkWritable(file string) error {
	at, parts := "", strings.Split(file, "/")
	for i, part := range parts {
		at = path.Join(at, part)
		info, err := os.Lstat(p.path(at))
		switch last := i == len(parts)-1; {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case info.Mode()&fs.ModeSymlink != 0:
			return fmt.Errorf("%s is a link, and a pull writes through none; put a copy in its place", at)
		case last && !info.Mode().IsRegular() || !last && (!info.IsDir() || isRoot(p.path(at))):
			return fmt.Errorf("%s is in the way of the remote's %s; move it", at, file)
		}
	}
	return nil
}
