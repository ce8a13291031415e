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
	"os"
	"path/filepath"
	"sync"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/publish/stac"
)

// Paths inside a project. All but the lock and the notes are Portolan's too.
const (
	privateDir    = ".portolan"
	configFile    = ".portolan/config.yaml"
	metadataFile  = ".portolan/metadata.yaml"
	databaseFile  = ".portolan/iceberg.db"
	notesDir      = ".portolan/notes"
	lockFile      = ".portolan/notes/.lock"
	catalogFile   = stac.CatalogFile
	migrationsDir = "migrations"
)

// ErrNoProject means that a folder is not a project, nor inside one.
var ErrNoProject = errors.New("not a Firn project")

// Project is an open project folder.
type Project struct {
	// Root is the folder's absolute path.
	Root string
	// Memory is the budget in bytes for work on rows. Zero means 1 GB.
	Memory int64
	// Progress, if set, hears how far long work has come. It may be called concurrently.
	Progress func(stage string, done, total int64)

	config   *config
	backend  collection.Backend // the one in use
	opened   map[string]collection.Backend
	catalogs sync.Map // catalog.json files as they were last parsed, by path
}

// Open opens the project whose root is dir. It connects to nothing until it has to.
func Open(dir string) (*Project, error) {
	root, err := realPath(dir)
	if err != nil {
		return nil, err
	}
	if !isRoot(root) {
		return nil, fmt.Errorf("%w: %s needs %s and %s; make them with 'firn init'", ErrNoProject, dir, configFile, catalogFile)
	}
	p := &Project{Root: root, opened: map[string]collection.Backend{}}
	if p.config, err = readConfig(p.path(configFile)); err != nil {
		return nil, err
	}
	return p, nil
}

// Find opens the nearest project at or above dir.
func Find(dir string) (*Project, error) {
	start, err := realPath(dir)
	if err != nil {
		return nil, err
	}
	for root := start; ; root = filepath.Dir(root) {
		if isRoot(root) {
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

// path joins slash-separated names to the root.
func (p *Project) path(names ...string) string {
	return filepath.Join(append([]string{p.Root}, names...)...)
}

// locked runs work while no other process changes the folder's settings, notes or STAC.
// Nothing slow is done under it: rows are read and committed outside.
func (p *Project) locked(ctx context.Context, work func() error) error {
	if err := p.makeNotesDir(); err != nil {
		return err
	}
	return disk.Locked(ctx, p.path(lockFile), work)
}

func isRoot(dir string) bool {
	return isFile(filepath.Join(dir, configFile)) && isFile(filepath.Join(dir, catalogFile))
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// realPath makes a path absolute, and resolves links in as much of it as exists.
func realPath(path string) (string, error) {
	abs, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if real, err := filepath.EvalSymlinks(abs); err == nil {
		return real, nil
	}
	if filepath.Dir(abs) == abs {
		return abs, nil
	}
	dir, err := realPath(filepath.Dir(abs))
	return filepath.Join(dir, filepath.Base(abs)), err
}
