package project

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/collection"
)

// Stager returns the backend that plans, stages and commits an add in separate processes.
func (p *Project) Stager(ctx context.Context) (*collection.Iceberg, error) {
	backend, err := p.Backend(ctx)
	if err != nil {
		return nil, err
	}
	iceberg, ok := backend.(*collection.Iceberg)
	if !ok {
		return nil, fmt.Errorf("staging needs the Iceberg backend; switch with 'firn config set backend iceberg' (%w)", collection.ErrUnsupported)
	}
	return iceberg, nil
}

// Plan fixes the columns and layout for files, local or on an object store, that are to go into
// a collection. Of the options it takes Layer, CRS and Renames.
func (p *Project) Plan(ctx context.Context, id string, paths []string, opts AddOptions) (*collection.Plan, error) {
	stager, err := p.Stager(ctx)
	if err != nil {
		return nil, err
	}
	d, err := p.newDraft(ctx, id, collection.Publication{Renames: opts.Renames})
	if err != nil {
		return nil, err
	}
	if d.publication.Contract, err = p.contract(id); err != nil {
		return nil, err
	}
	paths = slices.Clone(paths)
	for i, name := range paths {
		if strings.HasSuffix(name, "/") {
			return nil, fmt.Errorf("%s is a folder; name each of its files", name)
		}
		if !strings.Contains(name, "://") { // other machines have other working directories
			if name, err = realPath(name); err != nil {
				return nil, err
			}
			paths[i] = filepath.ToSlash(name)
		}
	}
	folder := filepath.ToSlash(p.path(id))
	for i, key := range assetKeys(folder, paths) {
		file := collection.File{Key: key, Path: paths[i], Layer: opts.Layer, CRS: opts.CRS}
		if within(file.Path, folder) { // a later add of this working file replaces no one else's work
			file.Origin = p.origin()
		}
		d.publication.Files = append(d.publication.Files, file)
	}
	if err := d.refuseForms(d.publication.Files); err != nil {
		return nil, err
	}
	return stager.Plan(ctx, id, d.publication)
}

// assetKeys names each file by its path in the collection's folder. Files from elsewhere are
// named from the deepest folder that holds them all.
func assetKeys(folder string, paths []string) []string {
	outside := slices.DeleteFunc(slices.Clone(paths), func(name string) bool { return strings.HasPrefix(name, folder+"/") })
	var common string
	if len(outside) > 0 {
		common, _ = path.Split(outside[0])
		for slices.ContainsFunc(outside, func(name string) bool { return !strings.HasPrefix(name, common) }) {
			common, _ = path.Split(strings.TrimSuffix(common, "/"))
		}
	}
	keys := make([]string, len(paths))
	for i, name := range paths {
		key, inside := strings.CutPrefix(name, folder+"/")
		if !inside {
			key = path.Clean(strings.TrimLeft(strings.TrimPrefix(name, common), "/"))
		}
		keys[i] = key
	}
	return keys
}

// Commit makes one version of a plan's stages, and STAC follows. Of the options it takes
// Message, Breaking, DryRun and Force.
func (p *Project) Commit(ctx context.Context, plan *collection.Plan, stages []*collection.Stage, opts AddOptions) (*Outcome, error) {
	stager, err := p.Stager(ctx)
	if err != nil {
		return nil, err
	}
	d, err := p.newDraft(ctx, plan.Collection, collection.Publication{Message: opts.Message, Breaking: opts.Breaking, DryRun: opts.DryRun, Force: opts.Force})
	if err != nil {
		return nil, err
	}
	files := make([]collection.File, len(plan.Files))
	for i, planned := range plan.Files {
		files[i] = planned.File
	}
	if err := cmp.Or(d.refuseForms(files), d.prepare()); err != nil { // another form may have come since the plan
		return nil, err
	}
	if d.publication.Contract, err = p.contract(d.id); err != nil {
		return nil, err
	}
	published, err := stager.Commit(ctx, plan, stages, d.publication)
	if err != nil {
		return nil, err
	}
	d.report(published)
	return &d.outcome, d.settle(ctx)
}
