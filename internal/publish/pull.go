package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/joho/godotenv"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/publish/remote"
	"github.com/firn/firn/internal/publish/stac"
	"github.com/firn/firn/internal/settings"
	"github.com/firn/firn/internal/worktree"
)

// PullOptions adjust [Pull].
type PullOptions struct {
	RemoteOptions
	// Force discards edits to the files that the remote changed, and takes the remote's version
	// even where this project has versions of its own.
	Force bool
	// Restore also fetches the files that were deleted from the folder.
	Restore bool
	// DryRun changes nothing. It reads only the remote's JSON, unless there is a merge to try.
	DryRun bool
	// WholeRows makes a merge treat any two edits of the same row as a conflict, even if they changed different columns.
	WholeRows bool
}

// Pull fetches a published catalog's current versions, and keeps their numbers. If this project has new versions too, it
// merges the two sides. Everything is downloaded and checked before anything changes. It fails with [worktree.ErrUnrecorded]
// rather than overwrite an edit.
func Pull(ctx context.Context, tree *worktree.Tree, opts PullOptions) (*Transferred, error) {
	return pull(ctx, tree, opts, false, true)
}

// PullFirst is [Pull] for a new project. It also copies the remote's catalog.json and saves its address. The dry run that
// checkFirst asks for can be skipped if a failure discards the whole project.
func PullFirst(ctx context.Context, tree *worktree.Tree, opts RemoteOptions, checkFirst bool) (*Transferred, error) {
	return pull(ctx, tree, PullOptions{RemoteOptions: opts}, true, checkFirst)
}

func pull(ctx context.Context, tree *worktree.Tree, opts PullOptions, clone, checkFirst bool) (*Transferred, error) {
	catalog, err := openRemote(ctx, tree, opts.RemoteOptions)
	if err != nil {
		return nil, err
	}
	if catalog.Folder != "" && tree.IsRoot(catalog.Folder) {
		return nil, fmt.Errorf("no catalog is published at %s, which is the folder to fetch into; give an address that 'firn push' wrote to", catalog.Name)
	}
	found, err := findCollections(ctx, catalog, opts.Collection)
	if err != nil {
		return nil, err
	}
	if err := tree.Backend.CheckDistinct(found.Collections); err != nil {
		return nil, err
	}
	result := &Transferred{Remote: catalog.Name}
	err = transferring(ctx, tree, func() error {
		downloads, err := worktree.ForEach(ctx, found.Collections, func(ctx context.Context, id string) (*download, error) {
			return planDownload(ctx, tree, catalog, id, opts)
		})
		if err != nil {
			return err
		}
		var problems []error
		merging := slices.DeleteFunc(slices.Clone(downloads), func(a *download) bool { return a.merge == nil })
		for _, a := range merging { // one at a time, because each may use the whole memory budget
			problems = append(problems, a.planMerge(ctx))
		}
		if err := errors.Join(problems...); err != nil {
			return err
		}
		if opts.DryRun {
			if err := receive(ctx, merging, opts.transfers(), checkFirst); err != nil {
				return err
			}
		} else {
			if err := receive(ctx, downloads, opts.transfers(), checkFirst); err != nil {
				return err
			}
			if err := adoptCatalogs(ctx, tree, catalog.Name, found, clone); err != nil {
				return err
			}
		}
		for _, a := range downloads {
			if !opts.DryRun {
				if err := a.apply(ctx); err != nil {
					return err
				}
			}
			a.report(result)
		}
		if clone {
			return rememberRemote(tree, catalog)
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

// receive downloads every file to the transfer folder, and checks that each version can be made from them.
func receive(ctx context.Context, downloads []*download, transfers int, checkFirst bool) error {
	group, fetching := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	for _, a := range downloads {
		for name := range a.fetch {
			if !a.merge.hasMerged(name) {
				group.Go(func() error { return a.fetchTo(fetching, a.tempPath(name), name) })
			}
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, a := range downloads {
		if err := a.prepare(ctx, checkFirst); err != nil {
			return err
		}
	}
	return nil
}

func (a *download) fetchTo(ctx context.Context, file, name string) error {
	out, err := disk.Create(file)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer out.Abort()
	if err := a.catalog.Fetch(ctx, out, a.there.Files[name]); err != nil {
		return err
	}
	return out.Close()
}

// adoptCatalogs copies the titles and other annotations of the remote's catalogs, except those that were edited here.
func adoptCatalogs(ctx context.Context, tree *worktree.Tree, from string, found *remote.Tree, clone bool) error {
	return tree.Locked(ctx, func() error {
		for dir, public := range found.Catalogs {
			if slices.ContainsFunc(found.Collections, func(id string) bool { return worktree.Within(id, dir) }) {
				if err := adoptCatalog(tree, dir, from, public, clone && dir == "."); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func adoptCatalog(tree *worktree.Tree, id, from string, public *stac.Object, replace bool) error {
	dir := tree.Dir(id)
	file := path.Join(dir, stac.CatalogFile)
	stated, err := statedMembers(tree, dir)
	if err != nil {
		return err
	}
	d, err := tree.Document(file, func(doc *stac.Object) error {
		isNew := replace || !disk.IsFile(tree.Path(file))
		switch public = public.Clone(); {
		case isNew:
			*doc = stac.Object{}
		case doc.Text("id") != public.Text("id"): // it is a different catalog, so only its collections are pulled
			return nil
		default:
			for key := range stated { // or the next push would treat the value from metadata.yaml as an edit
				public.Set(key, doc.Text(key))
			}
		}
		return tree.EditIndex(path.Join(id, stac.CatalogFile), func(n *worktree.Index) error {
			if isNew {
				clear(n.STAC)
			}
			stac.Adopt(doc, public, n.STAC, from, nil)
			stac.Catalog{ID: path.Base(tree.Path(dir)), Depth: worktree.Depth(dir)}.Apply(doc)
			return nil
		})
	})
	if err != nil {
		return err
	}
	return tree.Save(d)
}

// rememberRemote writes the address, without credentials, where Portolan's settings expect it.
func rememberRemote(tree *worktree.Tree, catalog *remote.Catalog) error {
	line, err := godotenv.Marshal(map[string]string{settings.Variable(settings.Remote): catalog.Name})
	if err != nil {
		return err
	}
	return disk.WriteFile(tree.Path(".env"), []byte(line+"\n"))
}

// checkWritable refuses a path from the root if any part of it is a symbolic link, another project or the
// wrong kind of file.
func checkWritable(tree *worktree.Tree, file string) error {
	at, parts := "", strings.Split(file, "/")
	for i, part := range parts {
		at = path.Join(at, part)
		info, err := os.Lstat(tree.Path(at))
		switch last := i == len(parts)-1; {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case info.Mode()&fs.ModeSymlink != 0:
			return fmt.Errorf("%s is a link, and a pull writes through none; put a copy in its place", at)
		case last && !info.Mode().IsRegular() || !last && (!info.IsDir() || worktree.IsProject(tree.Path(at))):
			return fmt.Errorf("%s is in the way of the remote's %s; move it", at, file)
		}
	}
	return nil
}
