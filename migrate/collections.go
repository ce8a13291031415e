package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/google/uuid"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/iceberg/storage"
)

// hidden returns the field ids that contracts and migrations do not see: retired columns, and those
// that Firn derives for a collection.
func (t *stagedTable) hidden() []int {
	return append(properties.Retired(t.shape.Properties), t.derived()...)
}

// migrationName is how a collection's versions refer to a migration.
func migrationName(namespace, version string) string { return namespace + "/" + version }

func (t *stagedTable) derived() []int {
	if t.collection == nil {
		return nil
	}
	return t.collection.Derived()
}

// protectCollection refuses changes to the columns, partitioning and sort order that a collection's layout depends
// on.
func (t *stagedTable) protectCollection(c change.Change) error {
	if t.collection == nil {
		return nil
	}
	var paths []change.Path
	switch c := c.(type) {
	case change.AddColumn:
		paths = append(paths, c.Path)
	case change.RestoreColumn:
		paths = append(paths, c.Path)
	case change.RenameColumn:
		paths = append(paths, c.Path, c.Path.Sibling(c.NewName))
	case change.ChangeType:
		paths = append(paths, c.Path)
	case change.SetNullable:
		paths = append(paths, c.Path)
	case change.ConvertColumn:
		paths = append(paths, c.Path)
	case change.SetDefault:
		paths = append(paths, c.Path)
	case change.MoveColumn:
		paths = append(paths, c.Path)
	case change.SetDoc:
		paths = append(paths, c.Path)
	case change.DropColumn:
		if field, ok := t.shape.Find(c.Path); ok && slices.Index(t.collection.Geometry(), field.ID) == 0 {
			return fmt.Errorf("cannot %s: it is the collection's geometry, by which its rows are laid out", c)
		}
		paths = append(paths, c.Path)
	case change.AddPartitionField, change.RemovePartitionField, change.SetSortOrder:
		return fmt.Errorf("cannot %s: Firn chooses the partitioning and sort order of a collection", c)
	}
	for _, path := range paths {
		if field, ok := t.shape.Find(path); ok && slices.Contains(t.derived(), field.ID) {
			return fmt.Errorf("cannot %s: Firn derives column %s for the collection, and migrations leave it alone", c, path)
		}
	}
	return nil
}

func (t *stagedTable) protectValues(field iceberg.NestedField) error {
	if t.collection != nil && slices.Contains(append(t.derived(), t.collection.Geometry()...), field.ID) {
		return fmt.Errorf("cannot fill column %s: a collection's geometry, and what is derived from it, come from its files", field.Name)
	}
	if t.collection != nil && slices.Contains(t.shape.Schema.IdentifierFieldIDs, field.ID) {
		return fmt.Errorf("cannot fill column %s: it is the collection's key, which comes from its files", field.Name)
	}
	return nil
}

// replacement creates the data file that will replace old. The file survives an aborted transaction: see [rewrites].
func (t *stagedTable) replacement(store storage.Store, old iceberg.DataFile) (*lake.DataWriter, error) {
	meta := t.txn.Metadata()
	location := lake.DataLocation(meta, uuid.NewString()+".parquet")
	if t.collection != nil {
		location = t.collection.RewriteLocation(meta, old)
	}
	return lake.NewDataWriter(t.ctx, store, meta, location)
}

// stageVersion stages a new collection version for the migration, if the table is a collection.
func (t *stagedTable) stageVersion() error {
	if t.collection == nil {
		return nil
	}
	message := fmt.Sprintf("Migration %s: %s", t.file.Version, t.file.Description)
	if t.direction == Downgrade {
		message = fmt.Sprintf("Roll back migration %s: %s", t.file.Version, t.file.Description)
	}
	number, err := t.collection.Migrate(t.ctx, t.txn, history.Migration{
		Name: migrationName(t.namespace, t.file.Version), Undo: t.direction == Downgrade,
		Message: message, Changes: t.changes, Filled: t.filled, Fills: t.fills, DryRun: t.dry,
	})
	if err != nil {
		return err
	}
	if t.result.Versions == nil {
		t.result.Versions = map[string]string{}
	}
	t.result.Versions[t.collection.ID()], t.record.Collection = number, true
	return nil
}

// applyVersionRollbacks corrects the migration states using each collection's current version. A version rollback can
// go back to before an applied migration, or forward to after one that was rolled back.
func (s *versionStates) applyVersionRollbacks(ctx context.Context, h *migrationLog) error {
	last := map[State]map[string]row{Applied: {}, RolledBack: {}}
	for _, r := range slices.Concat(h.rows, slices.Collect(maps.Values(s.latest))) {
		if rows := last[r.Status]; rows != nil && r.AppliedAt >= rows[r.Version].AppliedAt {
			rows[r.Version] = r
		}
	}
	s.reverted = map[string][]string{}
	inEffect := map[string][]string{} // by table
	for version, applied := range last[Applied] {
		if !strings.Contains(applied.Undo, `"collection":true`) { // spares parsing most records
			continue
		}
		record, undone := applied.undo(), s.latest[version].Status != Applied
		var lacking []string
		for _, name := range record.tablesExcept(nil) {
			if _, loaded := inEffect[name]; !loaded && record.Tables[name].Collection {
				if tbl, err := lake.Load(ctx, h.cat, strings.Split(name, ".")); err == nil {
					inEffect[name] = history.Migrations(tbl)
				} else if !errors.Is(err, catalog.ErrNoSuchTable) {
					return err
				}
			}
			// If the migration's latest run made no version of this table, trust the history table.
			has, step := !undone, record.Tables[name]
			if undone {
				step = last[RolledBack][version].undo().Tables[name]
			}
			if names, exists := inEffect[name]; exists && step != nil && step.Collection {
				has = slices.Contains(names, migrationName(applied.Namespace, version))
			}
			if !has {
				lacking = append(lacking, name)
			}
		}
		if !undone || len(lacking) < len(record.Tables) {
			s.latest[version], s.reverted[version] = applied, lacking
		}
	}
	return nil
}
