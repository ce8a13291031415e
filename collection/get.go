package collection

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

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
		return &Iceberg{cat: cat, opts: opts, owns: true}, nil
	}
	return nil, fmt.Errorf("unknown backend %q: use iceberg or file", name)
}

// CatalogSettings returns PyIceberg's settings for the catalog named portolake. Where they name
// no other, the catalog is SQLite, with its tables beside it, in the folder's .portolan.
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
