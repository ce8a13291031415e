package project

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/iceberg/lake"
)

// Repair makes a project that was moved or copied use the tables in its new place, as
// [lake.Repair] does, and returns those that needed it.
func (p *Project) Repair(ctx context.Context) ([]table.Identifier, error) {
	cat, err := p.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	return lake.Repair(ctx, cat)
}

// RepairFiles rewrites the version records and asset copies that are missing from the tables' folders. It calls
// [collection.Iceberg.Repair] with the working files, and returns the collections that had lost any.
func (p *Project) RepairFiles(ctx context.Context) (all []*collection.Repaired, err error) {
	backend, err := p.Backend(ctx)
	tables, isIceberg := backend.(*collection.Iceberg)
	if !isIceberg {
		return nil, err
	}
	ids, err := tables.Collections(ctx)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		repaired, err := tables.Repair(ctx, id, p.visibleFiles)
		if err != nil {
			return all, fmt.Errorf("%s: %w", id, err)
		}
		if len(repaired.Records)+len(repaired.Copies)+len(repaired.Lost) > 0 {
			all = append(all, repaired)
		}
	}
	return all, nil
}

// visibleFiles yields the path of each file and folder in the project, outside hidden folders.
func (p *Project) visibleFiles(yield func(string) bool) {
	_ = filepath.WalkDir(p.Root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil: // skip what cannot be listed
		case entry.IsDir() && path != p.Root && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !yield(path):
			return fs.SkipAll
		}
		return nil
	})
}
