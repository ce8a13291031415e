// Package history keeps the versions of a collection in its Iceberg table: their numbers, records
// and assets, and how they are opened, rolled back, pruned and verified.
package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/iceberg/storage"
)

// Namespace holds the tables of collections. It is also the name of a project's catalog.
const Namespace = "portolake"

// Table properties. The first two exist only here, and the last repeats the current version's number.
const (
	highestProperty = "firn.highest-version"
	EarlierProperty = "firn.earlier-history"
	versionProperty = "firn.version"
)

// Tables keeps each collection in a table of a catalog.
type Tables struct {
	Catalog catalog.Catalog
	Copies  Copies
	// Branch is the one that is read and changed. It is empty for main.
	Branch string
}

func (b *Tables) identifier(id string) table.Identifier {
	return table.Identifier{Namespace, lake.TableName(b.Catalog, strings.ReplaceAll(id, "/", "__"))}
}

// idOf returns the collection that a table holds. Portolan's tables do not say, but are named for it.
func idOf(tbl *table.Table) string {
	return tbl.Properties().Get(properties.CollectionKey, catalog.TableNameFromIdent(tbl.Identifier()))
}

// Load returns the table of a collection as the branch has it, or ErrNoCollection.
func (b *Tables) Load(ctx context.Context, id string) (*table.Table, error) {
	if err := CheckID(id); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoCollection, err)
	}
	tbl, err := lake.Load(ctx, b.Catalog, b.identifier(id))
	if errors.Is(err, catalog.ErrNoSuchTable) && b.Catalog.CatalogType() == catalog.Glue && strings.Contains(id, "-") {
		// Glue itself takes a hyphen, though its query engines do not, and Portolan keeps it.
		tbl, err = lake.Load(ctx, b.Catalog, table.Identifier{Namespace, id})
	}
	if errors.Is(err, catalog.ErrNoSuchTable) {
		return nil, fmt.Errorf("%w: %s", ErrNoCollection, id)
	}
	if err != nil {
		return nil, err
	}
	if holder := idOf(tbl); holder != id {
		return nil, &collisionError{id, holder, strings.Join(tbl.Identifier(), ".")}
	}
	return b.onBranch(ctx, tbl)
}

// CheckDistinct fails if two of the collections would share a table.
func (b *Tables) CheckDistinct(ids []string) error {
	holders := map[string]string{}
	for _, id := range ids {
		name := strings.Join(b.identifier(id), ".")
		if holder, taken := holders[name]; taken && holder != id {
			return &collisionError{id, holder, name}
		}
		holders[name] = id
	}
	return nil
}

type collisionError struct{ id, holder, table string }

func (e *collisionError) Error() string {
	return fmt.Sprintf("collection %s would share the table %s with collection %s; give its folder another name", e.id, e.table, e.holder)
}

func (e *collisionError) Unwrap() error { return ErrNoCollection }

// Collections lists the tables of the namespace that have a version on the branch.
func (b *Tables) Collections(ctx context.Context) (ids []string, err error) {
	tables, err := b.loadAll(ctx)
	for _, tbl := range tables {
		if _, onBranch := lake.Branches(tbl.Metadata())[b.Branch]; onBranch || currentVersion(tbl.Metadata()) != nil {
			ids = append(ids, idOf(tbl))
		}
	}
	return ids, err
}

// loadAll returns the tables that have a version on any branch, in the order of their ids.
func (b *Tables) loadAll(ctx context.Context) (tables []*table.Table, err error) {
	var mu sync.Mutex
	var loads errgroup.Group
	loads.SetLimit(8)
	for ident, err := range b.Catalog.ListTables(ctx, table.Identifier{Namespace}) {
		if errors.Is(err, catalog.ErrNoSuchNamespace) {
			break
		}
		if err != nil {
			return nil, errors.Join(err, loads.Wait())
		}
		loads.Go(func() error {
			tbl, err := lake.Load(ctx, b.Catalog, ident)
			if errors.Is(err, catalog.ErrNoSuchTable) {
				return nil
			}
			if err == nil && len(versionSnapshots(tbl.Metadata())) > 0 {
				mu.Lock()
				defer mu.Unlock()
				tables = append(tables, tbl)
			}
			return err
		})
	}
	err = loads.Wait()
	slices.SortFunc(tables, func(a, b *table.Table) int { return strings.Compare(idOf(a), idOf(b)) })
	return tables, err
}

// Versions lists a collection's versions, oldest first. It reads only the table's metadata.
func (b *Tables) Versions(ctx context.Context, id string) ([]Version, error) {
	tbl, err := b.Load(ctx, id)
	if errors.Is(err, ErrNoCollection) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if err := b.needHistory("list versions"); err != nil {
		return nil, err
	}
	meta := tbl.Metadata()
	versions, current := earlierVersions(meta), currentVersion(meta)
	for _, snapshot := range versionsOnBranch(meta) {
		versions = append(versions, versionOf(snapshot, current))
	}
	return versions, nil
}

func (b *Tables) needHistory(action string) error {
	if lake.Limits(b.Catalog).NoHistory {
		return fmt.Errorf("cannot %s: this catalog shows only a table's last snapshot; use the catalog's own history (%w)", action, ErrUnsupported)
	}
	return nil
}

// Open returns a version to read. Besides a number, it accepts a branch name or a snapshot id. The id is needed in tables
// written by Portolan, which may repeat a number.
func (b *Tables) Open(ctx context.Context, id, version string) (view *View, err error) {
	err = b.withTable(ctx, id, func(tbl *table.Table) (err error) {
		view, err = b.OpenIn(ctx, tbl, version)
		return err
	})
	return view, err
}

// OpenIn is [Tables.Open] for a table that [Tables.Load] returned.
func (b *Tables) OpenIn(ctx context.Context, tbl *table.Table, version string) (view *View, err error) {
	id := idOf(tbl)
	if _, isBranch := lake.Branches(tbl.Metadata())[version]; isBranch || version == Main || version == b.Branch && version != "" {
		if tbl, err = b.On(version).onBranch(ctx, tbl); err != nil {
			return nil, err
		}
		version = ""
	}
	meta := tbl.Metadata()
	wanted := currentVersion(meta)
	if version != "" {
		if wanted, err = b.findVersion(meta, id, version); err != nil {
			return nil, err
		}
	} else if wanted == nil {
		return nil, noVersionOnBranch(id, tbl)
	}
	store, err := storage.OfTable(ctx, tbl)
	if err != nil {
		return nil, err
	}
	r, err := readRecord(ctx, store, meta, wanted)
	if err != nil {
		return nil, err
	}
	if version != "" {
		view = versionView(id, tbl, wanted, r)
	} else {
		r.applyOutsideChanges(meta, wanted)
		if view, err = CurrentView(ctx, id, tbl, wanted, r); err != nil {
			return nil, err
		}
	}
	view.Copies = b.Copies
	return view, nil
}

// OtherBranchError is the [ErrNoCollection] for a collection that only other branches have.
type OtherBranchError struct {
	Collection string
	// Branches is empty if they have all been deleted.
	Branches []string
}

func (e *OtherBranchError) Error() string {
	if len(e.Branches) == 0 {
		return fmt.Sprintf("%v: %s was only on a branch that has been deleted", ErrNoCollection, e.Collection)
	}
	return fmt.Sprintf("%v: %s is only on the branch %s", ErrNoCollection, e.Collection, strings.Join(e.Branches, ", "))
}

func (e *OtherBranchError) Unwrap() error { return ErrNoCollection }

// OnlyOnOtherBranches returns an error if the table's collection has versions only on other branches, and otherwise nil.
func OnlyOnOtherBranches(tbl *table.Table) *OtherBranchError {
	meta := tbl.Metadata()
	if currentVersion(meta) != nil || meta.Properties()[branchColumnsProperty] == "" && (len(versionSnapshots(meta)) == 0 || len(lake.Branches(meta)) == 0) {
		return nil
	}
	return &OtherBranchError{idOf(tbl), slices.Sorted(maps.Keys(lake.Branches(meta)))}
}

func noVersionOnBranch(id string, tbl *table.Table) error {
	if err := OnlyOnOtherBranches(tbl); err != nil {
		return err
	}
	return fmt.Errorf("%w: %s", ErrNoCollection, id)
}

// CurrentView returns a view of the table as it is now. It takes the current version and its record, which must already
// include other engines' changes.
func CurrentView(ctx context.Context, id string, tbl *table.Table, version *table.Snapshot, r *Record) (view *View, err error) {
	view = r.ToView(id, tbl.Schema())
	view.Version, view.Table, view.Snapshot = versionOf(version, version), tbl, tbl.CurrentSnapshot()
	view.Branch = cmp.Or(lake.BranchName(tbl.Metadata()), Main)
	if view.Drifted = view.Snapshot == nil || view.Snapshot.SnapshotID != version.SnapshotID; view.Drifted {
		view.Rows, err = countRows(ctx, tbl, view.Snapshot)
	}
	return view, err
}

// withTable runs work on a collection's table, and again on a fresh one after each conflict.
func (b *Tables) withTable(ctx context.Context, id string, work func(*table.Table) error) error {
	return lake.Retry(ctx, func() error {
		tbl, err := b.Load(ctx, id)
		if err != nil {
			return err
		}
		return lake.Overtaken(ctx, b.Catalog, tbl, work(tbl))
	})
}
