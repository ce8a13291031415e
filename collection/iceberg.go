package collection

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

// Namespace holds the tables of collections. It is also the name of a project's catalog.
const Namespace = "portolake"

// Table properties. The first three are state; the last mirrors the current version's record.
const (
	idProperty      = "firn.collection"
	highestProperty = "firn.highest-version"
	earlierProperty = "firn.earlier-history"
	versionProperty = "firn.version"
)

// Options adjust a backend. The zero value is ready to use.
type Options struct {
	// Memory is the budget in bytes for one call, past which rows go through temporary files.
	// Zero is 1 GB.
	Memory int64
	// StoreProperties are PyIceberg's settings, such as s3.endpoint, for input files on object stores.
	StoreProperties map[string]string
}

func (o Options) memory() int64 {
	if o.Memory > 0 {
		return o.Memory
	}
	return 1e9
}

// Iceberg is the [Backend] that keeps each collection in an Iceberg table.
type Iceberg struct {
	cat  catalog.Catalog
	opts Options
	owns bool // whether Close closes the catalog
}

// NewIceberg builds a backend round any catalog, which stays the caller's to close.
func NewIceberg(cat catalog.Catalog, opts Options) *Iceberg { return &Iceberg{cat: cat, opts: opts} }

// Name is "iceberg".
func (b *Iceberg) Name() string { return "iceberg" }

// Catalog returns the catalog that holds the tables.
func (b *Iceberg) Catalog() catalog.Catalog { return b.cat }

// Close closes the catalog if [Get] opened it.
func (b *Iceberg) Close() error {
	if b.owns {
		return lake.Close(b.cat)
	}
	return nil
}

func (b *Iceberg) identifier(id string) table.Identifier {
	return table.Identifier{Namespace, lake.TableName(b.cat, strings.ReplaceAll(id, "/", "__"))}
}

// idOf returns the collection that a table holds. Portolan's tables do not say, but are named for it.
func idOf(tbl *table.Table) string {
	return tbl.Properties().Get(idProperty, catalog.TableNameFromIdent(tbl.Identifier()))
}

// load returns the table of a collection, or ErrNoCollection.
func (b *Iceberg) load(ctx context.Context, id string) (*table.Table, error) {
	if err := CheckID(id); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoCollection, err)
	}
	tbl, err := lake.Load(ctx, b.cat, b.identifier(id))
	if errors.Is(err, catalog.ErrNoSuchTable) && b.cat.CatalogType() == catalog.Glue && strings.Contains(id, "-") {
		// Glue itself takes a hyphen, though its query engines do not, and Portolan keeps it.
		tbl, err = lake.Load(ctx, b.cat, table.Identifier{Namespace, id})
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
	return tbl, nil
}

// CheckDistinct refuses collections of which two would share a table.
func (b *Iceberg) CheckDistinct(ids []string) error {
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

// Collections lists the tables of the namespace that have a version.
func (b *Iceberg) Collections(ctx context.Context) ([]string, error) {
	var mu sync.Mutex
	var ids []string
	var loads errgroup.Group
	loads.SetLimit(8)
	for ident, err := range b.cat.ListTables(ctx, table.Identifier{Namespace}) {
		if errors.Is(err, catalog.ErrNoSuchNamespace) {
			break
		}
		if err != nil {
			return nil, errors.Join(err, loads.Wait())
		}
		loads.Go(func() error {
			tbl, err := lake.Load(ctx, b.cat, ident)
			if errors.Is(err, catalog.ErrNoSuchTable) {
				return nil
			}
			if err == nil && currentVersion(tbl.Metadata()) != nil {
				mu.Lock()
				defer mu.Unlock()
				ids = append(ids, idOf(tbl))
			}
			return err
		})
	}
	err := loads.Wait()
	slices.Sort(ids)
	return ids, err
}

// Versions loads the table once, and reads nothing else.
func (b *Iceberg) Versions(ctx context.Context, id string) ([]Version, error) {
	tbl, err := b.load(ctx, id)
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
	for _, snapshot := range versionSnapshots(meta) {
		versions = append(versions, versionOf(snapshot, current))
	}
	return versions, nil
}

func (b *Iceberg) needHistory(action string) error {
	if lake.Limits(b.cat).NoHistory {
		return fmt.Errorf("cannot %s: this catalog shows only a table's last snapshot; use the catalog's own history (%w)", action, ErrUnsupported)
	}
	return nil
}

// Open also takes a snapshot id, which tells apart the repeated numbers of Portolan's tables.
func (b *Iceberg) Open(ctx context.Context, id, version string) (view *View, err error) {
	err = b.withTable(ctx, id, func(tbl *table.Table) (err error) {
		meta := tbl.Metadata()
		current := currentVersion(meta)
		wanted := current
		if version != "" {
			if wanted, err = b.findVersion(meta, id, version); err != nil {
				return err
			}
		} else if current == nil {
			return fmt.Errorf("%w: %s", ErrNoCollection, id)
		}
		store, err := storage.OfTable(ctx, tbl)
		if err != nil {
			return err
		}
		r, err := readRecord(ctx, store, meta, wanted)
		if err != nil {
			return err
		}
		if version == "" {
			r.catchUp(meta, current)
			view, err = currentView(ctx, id, tbl, current, r)
			return err
		}
		view = r.view(id, schemaOf(meta, wanted))
		view.Version, view.Table, view.Snapshot = versionOf(wanted, current), tbl, wanted
		return nil
	})
	if err != nil {
		return nil, err
	}
	return view, nil
}

// currentView shows the table as it is now, given its current version and that version's record, caught up.
func currentView(ctx context.Context, id string, tbl *table.Table, version *table.Snapshot, r *record) (view *View, err error) {
	view = r.view(id, tbl.Schema())
	view.Version, view.Table, view.Snapshot = versionOf(version, version), tbl, tbl.CurrentSnapshot()
	if view.Drifted = view.Snapshot == nil || view.Snapshot.SnapshotID != version.SnapshotID; view.Drifted {
		view.Rows, err = countRows(ctx, tbl, view.Snapshot)
	}
	return view, err
}
