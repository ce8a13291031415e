// Package project works on a folder of collections: its settings, its working files and their
// STAC description. [Init] makes one, and [Open] and [Find] open it.
//
// Paths given to a [Project] are absolute or relative to the working directory, like those of package os.
// Several processes may work in one project at once. A Project is not for concurrent use by
// goroutines; open one for each.
package project

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/publish/describe"
	"github.com/firn/firn/internal/publish/stac"
	"github.com/firn/firn/internal/settings"
	"github.com/firn/firn/internal/worktree"
)

var (
	// ErrNoProject means that a folder is not a project, nor inside one.
	ErrNoProject = errors.New("not a Firn project")
	// ErrUnrecorded means that deleting or overwriting a file would lose content that no version has.
	ErrUnrecorded = worktree.ErrUnrecorded
	// ErrChangedElsewhere means that the collection has changed an asset since the version that its working file is from.
	ErrChangedElsewhere = collection.ErrChangedElsewhere
	// ErrAmbiguous means that Firn cannot tell whether a new file adds rows or replaces an asset. Set New or Replace in
	// [AddOptions] to say which.
	ErrAmbiguous = worktree.ErrAmbiguous
	// ErrHistoryElsewhere means that a folder describes a table which the project's catalog does not hold.
	ErrHistoryElsewhere = worktree.ErrHistoryElsewhere
)

type (
	// Outcome is what a command did to one Collection, or after a dry run would do. It embeds
	// [collection.Published], and lists the files that were Unchanged and those that Replaced an asset.
	Outcome = worktree.Outcome
	// PartialError is a failure of work on several collections. It names those that were Made, the
	// one that Failed and those left Untried.
	PartialError = worktree.PartialError
	// STACError is a STAC File that cannot be read. Firn will not overwrite it, because people write in it.
	STACError = worktree.STACError
)

// Project is an open project folder.
type Project struct {
	// Root is the folder's absolute path.
	Root string
	// Memory is the budget in bytes for work on rows. Zero means 1 GB.
	Memory int64
	// Progress, if set, is called as long operations advance. It may be called concurrently.
	Progress func(stage string, done, total int64)

	settings *settings.Settings
	opened   map[string]collection.Backend
}

// Open opens the project whose root is dir. It connects to nothing until it has to.
func Open(dir string) (*Project, error) {
	root, err := disk.RealPath(dir)
	if err != nil {
		return nil, err
	}
	if !worktree.IsProject(root) {
		return nil, fmt.Errorf("%w: %s needs %s and %s; make them with 'firn init'", ErrNoProject, dir, settings.File, stac.CatalogFile)
	}
	p := &Project{Root: root, opened: map[string]collection.Backend{}}
	if p.settings, err = settings.Read(root); err != nil {
		return nil, err
	}
	_ = p.paths().KeepOutOfGit() // a read-only project must still open
	return p, nil
}

// Find opens the nearest project at or above dir.
func Find(dir string) (*Project, error) {
	start, err := disk.RealPath(dir)
	if err != nil {
		return nil, err
	}
	for root := start; ; root = filepath.Dir(root) {
		if worktree.IsProject(root) {
			return Open(root)
		}
		if root == filepath.Dir(root) {
			return nil, fmt.Errorf("%w: neither %s nor a folder above it; start one with 'firn init'", ErrNoProject, start)
		}
	}
}

// Close releases the project's catalog connection.
func (p *Project) Close() (err error) {
	for _, backend := range p.opened {
		err = errors.Join(err, backend.Close())
	}
	return err
}

// Collection returns a collection's id, given either the id or the path of its folder.
func (p *Project) Collection(idOrPath string) (string, error) { return p.paths().Collection(idOrPath) }

// UpdateSTAC makes a collection's STAC files describe it as it now is. The methods of Project do
// that themselves; call it after changing the collection through its backend.
func (p *Project) UpdateSTAC(ctx context.Context, id string) error {
	tree, err := p.tree(ctx)
	if err != nil {
		return err
	}
	return tree.Update(ctx, id, worktree.STACOptions{}, nil)
}

// Extent returns the west, south, east and north of a version's rows and rasters in WGS 84, or nil if they are not known.
// West is greater than east if the extent crosses the antimeridian.
func Extent(view *collection.View) []float64 { return describe.Extent(view) }

// paths returns a working tree without a backend, for work that needs only files.
func (p *Project) paths() *worktree.Tree {
	return &worktree.Tree{Root: p.Root, Settings: p.settings, Memory: p.Memory, Progress: p.Progress}
}

// tree returns a working tree with its backend. Use it for one command only, because it caches what it finds.
func (p *Project) tree(ctx context.Context) (tree *worktree.Tree, err error) {
	tree = p.paths()
	tree.Backend, err = p.Backend(ctx)
	return tree, err
}

// folder opens a collection that must have a version.
func (p *Project) folder(ctx context.Context, id string) (*worktree.Folder, error) {
	tree, err := p.tree(ctx)
	if err != nil {
		return nil, err
	}
	return tree.OpenExisting(ctx, id)
}
