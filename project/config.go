package project

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/portolan/convert"
	"github.com/firn/firn/internal/settings"
)

// Setting has a Value, and its Source: "env", "collection", "catalog" or "default", or "" if it is not set.
type Setting = settings.Setting

// Setting returns the first value that it finds for a key in the variable PORTOLAN_<KEY>, the collection's settings (if a
// collection is given), the project's settings and the defaults.
func (p *Project) Setting(key, collection string) Setting { return p.settings.Get(key, collection) }

// Settings returns every setting that has a value, as [Project.Setting] finds it.
func (p *Project) Settings(collection string) map[string]Setting { return p.settings.All(collection) }

// LoadEnv fills in the process's unset variables from the project's .env file, if it has one.
func (p *Project) LoadEnv() error { return p.settings.LoadEnv() }

// Configured is the outcome of [Project.Set].
type Configured struct {
	// Value is the value as it was stored.
	Value string
	// Carried lists the collections that were converted because the backend changed.
	Carried []Outcome
	Notices []string
}

// Set stores a setting, for one collection or with "" for the project. Two keys are checked first:
//
//   - backend: choosing [Iceberg] carries each collection of the [File] backend over at its current number.
//   - contract: the path of a contract that every add must conform to. It is stored from the root.
func (p *Project) Set(ctx context.Context, key, value, id string) (*Configured, error) {
	done := &Configured{Value: value}
	notice, err := settings.CheckKey(key)
	switch {
	case notice != "":
		done.Notices = append(done.Notices, notice)
	case key == settings.Backend && id != "":
		err = errors.New("a project has one backend; leave out --collection")
	case key == settings.Backend:
		if done.Value, err = backendName(value); err == nil {
			done.Carried, err = p.switchBackend(ctx, done.Value)
		}
	case key == settings.Contract:
		done.Value, err = p.contractPath(value)
	}
	if err != nil {
		return nil, err
	}
	if err := p.paths().Locked(ctx, func() error { return p.settings.Set(key, done.Value, id) }); err != nil {
		return nil, err
	}
	if p.Setting(key, id).Source == "env" {
		done.Notices = append(done.Notices, settings.Variable(key)+" is set, and overrides this")
	}
	return done, nil
}

// Unset removes a setting, and reports whether there was one.
func (p *Project) Unset(ctx context.Context, key, id string) (removed bool, err error) {
	if key == settings.Backend && id == "" {
		if _, err := p.switchBackend(ctx, File); err != nil {
			return false, err
		}
	}
	err = p.paths().Locked(ctx, func() (err error) {
		removed, err = p.settings.Unset(key, id)
		return err
	})
	return removed, err
}

// contractPath checks a contract, and returns its path as the setting holds it.
func (p *Project) contractPath(name string) (string, error) {
	tree := p.paths()
	if !disk.IsFile(name) && disk.IsFile(tree.Path(name)) {
		name = tree.Path(name)
	}
	if _, err := change.LoadContract(name); err != nil {
		return "", err
	}
	if rel, err := tree.Relative(name); err == nil {
		return rel, nil
	}
	return filepath.Abs(name)
}

// switchBackend converts the project's collections to another backend. It runs before the setting changes.
func (p *Project) switchBackend(ctx context.Context, to string) ([]Outcome, error) {
	from, err := p.tree(ctx)
	if err != nil || from.Backend.Name() == to {
		return nil, nil // the user must be able to leave a backend that cannot be opened
	}
	ids, err := from.Backend.Collections(ctx)
	if err != nil {
		return nil, err
	}
	if to == File && len(ids) > 0 {
		return nil, fmt.Errorf("the file backend cannot hold the history of %s, which is in Iceberg; start a new project with 'firn init --backend file'", ids[0])
	}
	next := p.paths()
	if next.Backend, err = p.backendNamed(ctx, to); err != nil {
		return nil, err
	}
	return convert.ToIceberg(ctx, from, next, ids)
}
