package lake

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
)

// unplaced stands for the location of a new table until its catalog chooses one.
const unplaced = "unplaced://table"

// stager is a catalog that can choose a new table's location and credentials without creating it.
// A server that cannot makes it fail with [errors.ErrUnsupported].
type stager interface {
	StageTable(context.Context, table.Identifier, *iceberg.Schema, ...catalog.CreateTableOpt) (*table.Table, error)
}

// place finds out where a new table goes, in a catalog that chooses that itself. If the catalog
// can tell only by creating the table, it is created, empty.
func (t *Txn) place(ctx context.Context) error {
	if _, ok := t.cat.(*pointerCatalog); ok || !t.isNew || t.placed {
		return nil
	}
	if err := ensureNamespace(ctx, t.cat, t.ident); err != nil {
		return err
	}
	spec, props := t.staged.PartitionSpec(), map[string]string{table.PropertyFormatVersion: strconv.Itoa(t.staged.Version())}
	maps.Copy(props, t.staged.Properties())
	opts := []catalog.CreateTableOpt{catalog.WithPartitionSpec(&spec), catalog.WithSortOrder(t.staged.SortOrder()), catalog.WithProperties(props)}
	if t.staged.Location() != unplaced {
		opts = append(opts, catalog.WithLocation(t.staged.Location()))
	}
	if cat, ok := t.cat.(stager); ok {
		tbl, err := cat.StageTable(ctx, t.ident, t.staged.CurrentSchema(), opts...)
		if err == nil {
			return t.adoptPlace(tbl)
		} else if !errors.Is(err, errors.ErrUnsupported) {
			return t.createFailed(ctx, err)
		}
	}
	tbl, err := t.cat.CreateTable(ctx, t.ident, t.staged.CurrentSchema(), opts...)
	if err != nil {
		return t.createFailed(ctx, err)
	}
	if made := tbl.Spec(); !tbl.Schema().Equals(t.staged.CurrentSchema()) || !made.Equals(spec) {
		return fmt.Errorf("%w: the catalog renumbered the new table %s", ErrConflict, dotted(t.ident))
	}
	t.base, t.staged, t.updates, t.isNew = tbl, tbl.Metadata(), nil, false
	return nil
}

// createFailed looks for a lost race, which not every catalog reports as ErrTableAlreadyExists.
func (t *Txn) createFailed(ctx context.Context, err error) error {
	if exists, _ := t.cat.CheckTableExists(ctx, t.ident); exists {
		return fmt.Errorf("%w: %w", ErrConflict, err)
	}
	return fmt.Errorf("create table %s: %w", dotted(t.ident), err)
}

// adoptPlace takes a staged table's identity, location and properties, and keeps our own field ids.
func (t *Txn) adoptPlace(tbl *table.Table) error {
	place := []table.Update{table.NewAssignUUIDUpdate(tbl.Metadata().TableUUID()), table.NewSetLocationUpdate(tbl.Location())}
	if props := tbl.Properties(); len(props) > 0 {
		place = append(place, table.NewSetPropertiesUpdate(props))
	}
	base, err := table.UpdateTableMetadata(t.base.Metadata(), place, "")
	if err != nil {
		return err
	}
	if t.staged, err = table.UpdateTableMetadata(base, t.updates, ""); err != nil {
		return err
	}
	t.base, t.placed = table.New(t.ident, base, "", tbl.FS, t.cat), true
	return nil
}

// creationUpdates are the updates that make a table from nothing.
func creationUpdates(meta table.Metadata) []table.Update {
	spec, order := meta.PartitionSpec(), meta.SortOrder()
	updates := []table.Update{
		table.NewAssignUUIDUpdate(meta.TableUUID()), table.NewUpgradeFormatVersionUpdate(meta.Version()),
		table.NewAddSchemaUpdate(meta.CurrentSchema()), table.NewSetCurrentSchemaUpdate(-1),
		table.NewAddPartitionSpecUpdate(&spec, true), table.NewSetDefaultSpecUpdate(-1),
		table.NewAddSortOrderUpdate(&order), table.NewSetDefaultSortOrderUpdate(-1),
		table.NewSetLocationUpdate(meta.Location()),
	}
	if props := meta.Properties(); len(props) > 0 {
		updates = append(updates, table.NewSetPropertiesUpdate(props))
	}
	return updates
}

func ensureNamespace(ctx context.Context, cat catalog.Catalog, ident table.Identifier) error {
	namespace := catalog.NamespaceFromIdent(ident)
	if exists, _ := cat.CheckNamespaceExists(ctx, namespace); exists {
		return nil
	}
	err := cat.CreateNamespace(ctx, namespace, nil)
	if err == nil {
		return nil
	}
	if exists, _ := cat.CheckNamespaceExists(ctx, namespace); exists {
		return nil
	}
	return fmt.Errorf("create namespace %s: %w", dotted(namespace), err)
}
