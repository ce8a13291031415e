package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/publish/describe"
	"github.com/firn/firn/internal/publish/stac"
	"github.com/firn/firn/internal/settings"
	"github.com/firn/firn/internal/worktree"
)

// ErrExists means that a folder is a project already.
var ErrExists = errors.New("already a project")

// ErrLicense means that a licence is neither an SPDX id nor "other" with an address.
var ErrLicense = errors.New("unusable licence")

// InitOptions describe a new project. All are optional.
type InitOptions struct {
	// Backend is [Iceberg], the default, or [File].
	Backend            string
	Title, Description string
	// License is an SPDX id, or "other" with a LicenseURL.
	License, LicenseURL string
}

// Init makes dir a project and opens it. It overwrites nothing that is there.
func Init(ctx context.Context, dir string, opts InitOptions) (*Project, error) {
	backend, err := backendName(cmp.Or(opts.Backend, Iceberg))
	if err != nil {
		return nil, err
	}
	if opts.License != "" {
		if opts.License, err = stac.License(opts.License, opts.LicenseURL != ""); err != nil {
			return nil, fmt.Errorf("%w: %w\nGive an id such as CC-BY-4.0, or --license other with --license-url", ErrLicense, err)
		}
	}
	root, err := disk.RealPath(dir)
	if err != nil {
		return nil, err
	}
	if worktree.IsProject(root) {
		return nil, fmt.Errorf("%s is %w; 'firn status' shows what it holds", root, ErrExists)
	}
	p := &Project{Root: root}
	tree := p.paths()
	doc := &stac.Object{}
	stac.Catalog{ID: p.ID(), Title: opts.Title, Description: opts.Description}.Apply(doc)
	if err := disk.MkdirAll(tree.Path(worktree.MigrationsDir)); err != nil {
		return nil, err
	}
	err = tree.Locked(ctx, func() error {
		if err := tree.KeepOutOfGit(); err != nil {
			return err
		}
		if backend == File {
			if err := collection.NewFiles(root).Init(ctx); err != nil {
				return err
			}
		}
		for _, file := range []struct{ name, text string }{ // the settings come last, because they make the folder a project
			{describe.MetadataFile, fmt.Sprintf(metadataTemplate, strconv.Quote(opts.License), strconv.Quote(opts.LicenseURL))},
			{stac.CatalogFile, string(doc.Bytes())},
			{settings.File, "# Settings of this project. Change them with 'firn config set'.\nbackend: " + backend + "\n"},
		} {
			if !disk.IsFile(tree.Path(file.name)) {
				if err := disk.WriteFile(tree.Path(file.name), []byte(file.text)); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return Open(root)
}

// ID is the id that a new catalog gets: its folder's name.
func (p *Project) ID() string { return filepath.Base(p.Root) }

const metadataTemplate = `# What people should know about this data. It goes into each collection's STAC.
# A collection's own .portolan/metadata.yaml overrides it, and may also give a title and a description.

license: %s  # an SPDX id such as CC-BY-4.0, or "other" with a license_url
license_url: %s

contact:
  name: ""
  email: ""

# providers:
#   - name: City survey office
#     roles: [producer, host]
#     url: https://example.org
# source_url: https://example.org/data  # needed when the host is not the producer

keywords: []
`
