package project

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/worktree"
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

func (p *Project) openToStage(ctx context.Context, id string) (*collection.Iceberg, *worktree.Folder, error) {
	stager, err := p.Stager(ctx)
	if err != nil {
		return nil, nil, err
	}
	tree := p.paths()
	tree.Backend = stager
	f, err := tree.Open(ctx, id)
	return stager, f, err
}

// Plan chooses the columns and layout for files that are to be staged into a collection. The files may be local or on an
// object store. It refuses the same files as [Project.Add], and uses the options that describe the files.
func (p *Project) Plan(ctx context.Context, id string, paths []string, opts AddOptions) (*collection.Plan, error) {
	stager, f, err := p.openToStage(ctx, id)
	if err != nil {
		return nil, err
	}
	locations, err := locationsByKey(filepath.ToSlash(f.Path(".")), paths)
	if err != nil {
		return nil, err
	}
	s, outside := f.SelectAnywhere(locations)
	items, err := f.Reconcile(ctx, f.View, s.Places, false)
	if err != nil {
		return nil, err
	}
	replaced := map[string]bool{}
	for _, item := range outside {
		replaced[item.Path] = true
	}
	answers := opts.answers()
	answers.Reread = true
	d, leftOut, err := fillDraft(ctx, f, append(slices.DeleteFunc(items, func(item worktree.Item) bool { return replaced[item.Path] }), outside...), s, opts, answers)
	if err == nil && len(leftOut) > 0 {
		err = errors.New(strings.Join(leftOut, "\n"))
	}
	if err != nil {
		return nil, err
	}
	if err := errors.Join(d.Prepare(), d.NoteOrigins(ctx)); err != nil {
		return nil, err
	}
	return stager.Plan(ctx, id, d.Publication)
}

// locationsByKey maps asset keys to the given files. A key is the file's path in the collection's folder. For files outside
// that folder, it is the path from their deepest common folder.
func locationsByKey(folder string, paths []string) (map[string]string, error) {
	paths = slices.Clone(paths)
	for i, name := range paths {
		if strings.HasSuffix(name, "/") {
			return nil, fmt.Errorf("%s is a folder; name each of its files", name)
		}
		if !strings.Contains(name, "://") { // other machines have other working directories
			real, err := disk.RealPath(name)
			if err == nil {
				_, err = os.Stat(real)
			}
			if err != nil {
				return nil, err
			}
			paths[i] = filepath.ToSlash(real)
		}
	}
	outside := slices.DeleteFunc(slices.Clone(paths), func(name string) bool { return strings.HasPrefix(name, folder+"/") })
	var common string
	if len(outside) > 0 {
		common, _ = path.Split(outside[0])
		for slices.ContainsFunc(outside, func(name string) bool { return !strings.HasPrefix(name, common) }) {
			common, _ = path.Split(strings.TrimSuffix(common, "/"))
		}
	}
	locations := make(map[string]string, len(paths))
	for _, name := range paths {
		key, inside := strings.CutPrefix(name, folder+"/")
		if !inside {
			key = path.Clean(strings.TrimLeft(strings.TrimPrefix(name, common), "/"))
		}
		if locations[key] != "" {
			return nil, fmt.Errorf("two files have the asset key %q", key)
		}
		locations[key] = name
	}
	return locations, nil
}

// Commit makes one version from a plan's stages, and updates STAC. It uses the options Message, Breaking, DryRun and Force.
func (p *Project) Commit(ctx context.Context, plan *collection.Plan, stages []*collection.Stage, opts AddOptions) (*Outcome, error) {
	stager, f, err := p.openToStage(ctx, plan.Collection)
	if err != nil {
		return nil, err
	}
	d := f.NewDraft(opts.publication())
	if err := d.PutPlanned(ctx, plan); err != nil {
		return nil, err
	}
	published, err := stager.Commit(ctx, plan, stages, d.Publication)
	if err != nil {
		return nil, d.Explain(err)
	}
	d.Report(published)
	return &d.Outcome, d.Finish(ctx)
}
