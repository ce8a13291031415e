// Package worktree compares the files in a project's folder with the versions of its collections.
//
// The [Index] remembers which asset each working file stands for, and which state of that asset it
// was based on. [Reconcile] works out from it what has happened to each file. Every command acts on
// that one answer, so no two can disagree.
package worktree

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/publish/stac"
	"github.com/firn/firn/internal/settings"
	"github.com/firn/firn/internal/suggest"
)

// Paths from the root of a project. All but the index are Portolan's too.
const (
	PrivateDir    = ".portolan"
	IndexDir      = ".portolan/index"
	MigrationsDir = "migrations"

	lockFile = IndexDir + "/.lock"
)

// Tree is a project's folder. It caches what it finds, so use it for one command only. It is safe for concurrent use.
type Tree struct {
	// Root is the folder's absolute path.
	Root string
	// Backend holds the versions. It may be nil for the methods that only look at paths.
	Backend  collection.Backend
	Settings *settings.Settings
	Memory   int64
	Progress func(stage string, done, total int64)
	Merging  Merging

	catalogs   sync.Map // catalog.json files as they were last parsed, by path
	subfolders sync.Map // by folder, its subfolders by their ids
	listed     sync.Map // by folder, the files that its collection.json lists
	layers     sync.Map // by file, a function that lists its layers
	layered    sync.Map // by folder, a function that lists the places of its files that can have layers
	rules      sync.Map // by folder, the rules of its .firnignore
}

// Path joins slash-separated names to the root.
func (t *Tree) Path(names ...string) string {
	return filepath.Join(append([]string{t.Root}, names...)...)
}

// Locked runs work while no other process changes the folder's settings, index or STAC.
// Nothing slow is done under it: rows are read and committed outside.
func (t *Tree) Locked(ctx context.Context, work func() error) error {
	if err := disk.MkdirAll(t.Path(IndexDir)); err != nil {
		return err
	}
	return disk.Locked(ctx, t.Path(lockFile), work)
}

// Relative returns a path from the root, with forward slashes. A link inside the project counts
// as being where it is, not where it points.
func (t *Tree) Relative(name string) (string, error) {
	abs, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	for dir, rest := abs, "."; ; dir, rest = filepath.Dir(dir), path.Join(filepath.Base(dir), rest) {
		if real, err := filepath.EvalSymlinks(dir); err == nil && real == t.Root {
			return rest, nil
		}
		if dir == filepath.Dir(dir) {
			break
		}
	}
	real, err := disk.RealPath(abs)
	if rel, relErr := filepath.Rel(t.Root, real); err == nil && relErr == nil && filepath.IsLocal(rel) {
		return filepath.ToSlash(rel), nil
	}
	return "", fmt.Errorf("%s is outside the project %s; copy it into a collection's folder first", name, t.Root)
}

// IsRoot reports whether a path names the project's own folder.
func (t *Tree) IsRoot(name string) bool {
	rel, err := t.Relative(name)
	return err == nil && rel == "."
}

// IsProject reports whether a folder is the root of a project.
func IsProject(dir string) bool {
	return disk.IsFile(filepath.Join(dir, settings.File)) && disk.IsFile(filepath.Join(dir, stac.CatalogFile))
}

// Within reports whether a path from the root is dir, or lies under it.
func Within(rel, dir string) bool { return dir == "." || rel == dir || strings.HasPrefix(rel, dir+"/") }

// ForEach works on several collections at once.
func ForEach[T any](ctx context.Context, ids []string, work func(context.Context, string) (T, error)) ([]T, error) {
	const catalogRequests = 8
	results := make([]T, len(ids))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(catalogRequests)
	for i, id := range ids {
		group.Go(func() (err error) {
			results[i], err = work(ctx, id)
			return err
		})
	}
	return results, group.Wait()
}

// NoCollection returns the error for a collection that has no version, with a hint about the likely cause.
func (t *Tree) NoCollection(ctx context.Context, id string) error {
	ids, _ := t.Backend.Collections(ctx) // only for the hint
	hint := suggest.Hint(id, ids)
	switch dir := t.Dir(id); {
	case t.readCheckout(dir).namesTable(id):
		return fmt.Errorf("%w: %w", collection.ErrNoCollection, historyElsewhere(dir))
	case disk.IsDir(t.Path(dir)) && !slices.ContainsFunc(ids, func(other string) bool { return Within(other, id) }):
		hint = "; 'firn add' has not been run on its folder"
	case hint == "":
		hint = "; 'firn list' shows those that there are"
	}
	return fmt.Errorf("%w: %s%s", collection.ErrNoCollection, id, hint)
}
