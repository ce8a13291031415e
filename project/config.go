package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"github.com/firn/firn/change"
	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/format/shapefile"
)

// Configured is the outcome of [Project.Set].
type Configured struct {
	// Value is the value as it was stored.
	Value string
	// Carried lists the collections that a change of backend carried over.
	Carried []Outcome
	Notices []string
}

// Set stores a setting, for one collection or with "" for the project. Two keys mean something to Firn:
//
//   - backend: choosing [Iceberg] carries each collection of the [File] backend over at its current number.
//   - contract: the path of a contract that every add must conform to. It is stored from the root.
func (p *Project) Set(ctx context.Context, key, value, id string) (*Configured, error) {
	done := &Configured{Value: value}
	var err error
	switch {
	case key == "" || key == collectionsKey:
		return nil, fmt.Errorf("%q cannot be a setting's name", key)
	case slices.Contains(environmentOnly, key):
		return nil, fmt.Errorf("%s is not kept in %s, which others may see; set %s in the environment or in .env", key, configFile, variableName(key))
	case key == backendSetting && id != "":
		return nil, errors.New("a project has one backend; leave out --collection")
	case key == backendSetting:
		if done.Value, err = backendName(value); err == nil {
			done.Carried, err = p.switchBackend(ctx, done.Value)
		}
	case key == contractSetting:
		done.Value, err = p.contractPath(value)
	}
	if err != nil {
		return nil, err
	}
	err = p.editConfig(ctx, func(c *config) bool {
		c.set(id, key, done.Value)
		return true
	})
	if err != nil {
		return nil, err
	}
	p.backend = nil
	if p.Setting(key, id).Source == "env" {
		done.Notices = append(done.Notices, variableName(key)+" is set, and overrides this")
	}
	for _, carried := range done.Carried {
		if err := p.UpdateSTAC(context.WithoutCancel(ctx), carried.Collection); err != nil {
			return done, fmt.Errorf("the backend is changed, but STAC is behind: %w; run 'firn check --fix'", err)
		}
	}
	return done, nil
}

// Unset removes a setting, and reports whether there was one.
func (p *Project) Unset(ctx context.Context, key, id string) (removed bool, err error) {
	if key == backendSetting && id == "" {
		if _, err := p.switchBackend(ctx, File); err != nil {
			return false, err
		}
	}
	err = p.editConfig(ctx, func(c *config) bool {
		removed = c.unset(id, key)
		return removed
	})
	p.backend = nil
	return removed, err
}

// contractPath checks a contract, and returns its path as the setting holds it.
func (p *Project) contractPath(name string) (string, error) {
	if !isFile(name) && isFile(p.path(name)) {
		name = p.path(name)
	}
	if _, err := change.LoadContract(name); err != nil {
		return "", err
	}
	if rel, err := p.relative(name); err == nil {
		return rel, nil
	}
	return filepath.Abs(name)
}

// contract returns a collection's contract, or nil if it has none.
func (p *Project) contract(id string) (*change.Contract, error) {
	file := p.Setting(contractSetting, id).Value
	if file == "" {
		return nil, nil
	}
	if !filepath.IsAbs(file) {
		file = p.path(file)
	}
	contract, err := change.LoadContract(file)
	if err != nil {
		return nil, fmt.Errorf("the contract of %s: %w", id, err)
	}
	return contract, nil
}

// switchBackend readies the project for a backend. Until the setting changes, nothing that it does shows.
func (p *Project) switchBackend(ctx context.Context, to string) ([]Outcome, error) {
	old, err := p.Backend(ctx)
	if err != nil || old.Name() == to {
		return nil, nil // a backend that cannot be opened is reason to choose another
	}
	ids, err := old.Collections(ctx)
	if err != nil {
		return nil, err
	}
	if to == File && len(ids) > 0 {
		return nil, fmt.Errorf("the file backend cannot hold the history of %s, which is in Iceberg; start a new project with 'firn init --backend file'", ids[0])
	}
	next, err := p.backendNamed(ctx, to)
	if err != nil {
		return nil, err
	}
	var drafts []*draft
	for _, id := range ids {
		d, err := p.draftCarry(ctx, id, next)
		if err != nil {
			return nil, err
		}
		drafts = append(drafts, d)
	}
	p.backend = next
	defer func() { p.backend = old }()
	if err := p.rehearse(ctx, drafts); err != nil {
		return nil, err
	}
	var carried []Outcome
	for _, d := range drafts {
		if err := d.publish(ctx); err != nil {
			return nil, err
		}
		record := func(n *notes) {
			maps.DeleteFunc(n.Files, func(_ string, noted note) bool { return !noted.Kept && !noted.Ignored }) // they name versions with no data
			d.record(n)
		}
		if err := p.locked(ctx, func() error { return p.editNotes(d.id, record) }); err != nil {
			return nil, err
		}
		carried = append(carried, d.outcome)
	}
	return carried, nil
}

// draftCarry drafts a file collection's current version for another backend. Only the working
// files have its bytes, so they must be as it recorded them.
func (p *Project) draftCarry(ctx context.Context, id string, next collection.Backend) (*draft, error) {
	if err := cmp.Or(collection.CheckID(id), p.checkDescribable(id)); err != nil {
		return nil, err
	}
	d, err := p.newDraft(ctx, id, collection.Publication{})
	if err != nil {
		return nil, err
	}
	history, err := p.backend.Versions(ctx, id)
	if err != nil {
		return nil, err
	}
	current := d.view.Version
	d.publication.Version, d.publication.Message, d.publication.Breaking = current.Number, current.Message, current.Breaking
	d.publication.Created = current.Created
	d.publication.Earlier = slices.DeleteFunc(history, func(v collection.Version) bool { return v.Current })
	files, err := d.judgeAll(ctx, slices.Sorted(maps.Keys(d.view.Assets)))
	if err != nil {
		return nil, err
	}
	for _, w := range files {
		switch asset := d.view.Assets[w.Key]; {
		case w.State != Tracked && isGenerated(d.path(w.Path)), w.Path == "items.parquet" && isGenerated(d.path(w.Path)):
		case w.State != Tracked:
			return nil, fmt.Errorf("%s is %s, so version %s cannot be carried over; record that first with 'firn add' or 'firn rm'",
				path.Join(id, w.Path), w.State, current.Number)
		case d.isSource(w.Key):
			d.leaveOut(w.Key, conversionOf(w.Key))
			d.notice("%s stays in the folder, untracked, because its conversion %s holds its rows", path.Join(id, w.Key), conversionOf(w.Key))
		case slices.ContainsFunc(files, func(main WorkingFile) bool {
			return stem(main.Key) == stem(w.Key) && d.isSource(main.Key) && slices.Contains(shapefile.Sidecars(d.path(main.Key)), d.path(w.Key))
		}):
		default:
			d.replace(collection.File{Key: w.Key, Path: d.path(w.Path), Layer: asset.Layer, CRS: asset.CRSOverride})
		}
	}
	there, err := next.Open(ctx, id, "")
	switch {
	case errors.Is(err, collection.ErrNoCollection):
		return d, nil
	case err != nil:
		return nil, err
	case !slices.ContainsFunc(d.publication.Files, func(f collection.File) bool { return there.Assets[f.Key].SHA256 != d.view.Assets[f.Key].SHA256 }) &&
		there.Version.Number == current.Number: // an earlier run got this far
		d.publication.Version, d.view = "", there
		return d, nil
	}
	return nil, fmt.Errorf("the Iceberg catalog has a collection %s already, at %s; rename the folder, or choose another catalog", id, there.Version.Number)
}
