// Package collection keeps semantic versions of a set of files, the assets of a collection.
//
// On the Iceberg backend a collection is the table portolake.<id>, which holds exactly the rows
// of its current assets, and a version is one snapshot of it. Every method makes at most one
// commit, and any number of processes may use one collection at once.
package collection

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

// Namespace holds the tables of collections. It is also the name of a project's catalog.
const Namespace = history.Namespace

// Backend stores the versions of collections. It is safe for concurrent use.
type Backend interface {
	// Name is "iceberg" or "file".
	Name() string
	// Collections lists the ids of the collections, sorted.
	Collections(ctx context.Context) ([]string, error)
	// Versions lists a collection's versions, oldest first. An unknown collection has none.
	Versions(ctx context.Context, id string) ([]Version, error)
	// Open returns a version to read. An empty version means the collection as it is now. It fails with
	// [ErrNoCollection] or [ErrNoVersion].
	Open(ctx context.Context, id, version string) (*View, error)
	// Publish makes one version, and creates the collection if it is new. It changes nothing if it fails or finds no difference.
	Publish(ctx context.Context, id string, p Publication) (*Published, error)
	// Rollback makes any kept version, older or newer, the current one. It copies no data.
	Rollback(ctx context.Context, id, version string, opts RollbackOptions) (*Version, error)
	// Prune forgets old versions and deletes the files that only they used.
	Prune(ctx context.Context, id string, opts PruneOptions) (*Pruned, error)
	// Verify checks that every stored file of every kept version is there. With deep it also reads them all.
	Verify(ctx context.Context, id string, deep bool) ([]Problem, error)
	// CheckDistinct fails if two of the collections would be stored under the same name.
	CheckDistinct(ids []string) error
	Close() error
}

// Get returns the backend of this name for the catalog in a folder. Close it when done.
func Get(ctx context.Context, name, root string, opts Options) (Backend, error) {
	switch name {
	case "file":
		root, err := filepath.Abs(root)
		return NewFiles(root), err
	case "iceberg":
		settings, err := CatalogSettings(root)
		if err != nil {
			return nil, err
		}
		cat, err := lake.Open(ctx, Namespace, settings.Properties())
		if err != nil {
			return nil, err
		}
		if opts.StoreProperties == nil {
			opts.StoreProperties = settings.Properties()
		}
		backend := NewIceberg(cat, opts)
		backend.owns = true
		return backend, nil
	}
	return nil, fmt.Errorf("unknown backend %q: use iceberg or file", name)
}

// CatalogSettings returns PyIceberg's settings for the catalog named portolake. By default the catalog is a SQLite file in
// root's .portolan folder, and the tables are stored beside it.
func CatalogSettings(root string) (lake.Settings, error) {
	settings, err := lake.LoadSettings(Namespace)
	if err != nil {
		return nil, err
	}
	own, err := filepath.Abs(filepath.Join(root, ".portolan"))
	if err != nil {
		return nil, err
	}
	if settings["uri"].Value == "" {
		settings.Default("type", "sql")
	}
	if lake.CatalogType(settings.Properties()) == "sql" {
		settings.Default("uri", "sqlite:///"+filepath.ToSlash(filepath.Join(own, "iceberg.db")))
		settings.Default("warehouse", storage.LocalLocation(filepath.Join(own, "warehouse")))
	}
	return settings, nil
}
