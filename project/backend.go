package project

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/apache/iceberg-go/catalog"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/settings"
	"github.com/firn/firn/internal/worktree"
)

// The names of the backends.
const (
	Iceberg = "iceberg"
	File    = "file"
)

// Backend returns the backend that the project's settings choose, on the folder's branch. It is valid
// until the project is closed.
func (p *Project) Backend(ctx context.Context) (collection.Backend, error) {
	backend, err := p.backendNamed(ctx, p.Setting(settings.Backend, "").Value)
	tables, hasBranches := backend.(*collection.Iceberg)
	if !hasBranches {
		return backend, err
	}
	branch, err := p.Branch()
	if err != nil {
		return nil, err
	}
	return tables.On(branch), nil
}

func (p *Project) backendNamed(ctx context.Context, name string) (backend collection.Backend, err error) {
	if name, err = backendName(name); err != nil {
		return nil, err
	}
	if p.opened[name] == nil {
		if backend, err = collection.Get(ctx, name, p.Root, collection.Options{Memory: p.Memory}); err != nil {
			return nil, err
		}
		p.opened[name] = backend
	}
	return p.opened[name], nil
}

func backendName(name string) (string, error) {
	if lower := strings.ToLower(strings.TrimSpace(name)); lower == Iceberg || lower == File {
		return lower, nil
	}
	return "", fmt.Errorf("unknown backend %q: use %s or %s", name, Iceberg, File)
}

// Catalog returns the project's Iceberg catalog. It is valid until the project is closed.
func (p *Project) Catalog(ctx context.Context) (catalog.Catalog, error) {
	backend, err := p.backendNamed(ctx, Iceberg)
	if err != nil {
		return nil, err
	}
	return backend.(*collection.Iceberg).Catalog(), nil
}

// CatalogSettings returns the settings of [Project.Catalog], and where each came from.
func (p *Project) CatalogSettings() (lake.Settings, error) { return collection.CatalogSettings(p.Root) }

// sharesCatalog reports whether the Iceberg catalog is outside the project, and so outlives it.
func (p *Project) sharesCatalog() bool {
	catalog, err := p.CatalogSettings()
	return err != nil || catalog["uri"].Value != "sqlite:///"+filepath.ToSlash(filepath.Join(p.Root, worktree.PrivateDir, "iceberg.db"))
}
