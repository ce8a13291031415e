package history

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/iceberg/schematree"
	"github.com/firn/firn/internal/rows/delta"
)

// Migrating holds what a migration needs to know about the collection whose table it changes.
type Migrating struct {
	id      string
	version *table.Snapshot // the current one, as it was read
	outside []Difference
	record  *Record
	schema  *iceberg.Schema
}

// MigratingOf returns the collection that a table holds, or nil if it holds none.
func MigratingOf(ctx context.Context, tbl *table.Table) (*Migrating, error) {
	if currentVersion(tbl.Metadata()) == nil {
		return nil, nil
	}
	h, err := ReadHead(ctx, lake.On(nil, tbl))
	if err != nil {
		return nil, err
	}
	return &Migrating{idOf(tbl), h.Version, OutsideDifferences(tbl.Metadata(), h), h.Record, tbl.Schema()}, nil
}

// ID is that of the collection.
func (t *Migrating) ID() string { return t.id }

// Version returns the number of the version that was read, and the id of its schema.
func (t *Migrating) Version() (number string, schemaID int) {
	if t.version.SchemaID == nil {
		return NumberOf(t.version), t.schema.ID
	}
	return NumberOf(t.version), *t.version.SchemaID
}

// Derived returns the field ids of the columns that Firn derives.
func (t *Migrating) Derived() []int { return t.record.Derived.IDs() }

// Geometry returns the field ids of the geometry columns, the primary one first.
func (t *Migrating) Geometry() (ids []int) {
	for _, g := range t.record.Geometry {
		ids = append(ids, g.ID)
	}
	return ids
}

// RewriteLocation names the file that replaces a data file without changing its derived columns. The name has Firn's prefix
// only if the old one did, because readers trust derived columns only in such files.
func (t *Migrating) RewriteLocation(meta table.Metadata, old iceberg.DataFile) string {
	if IsOwnFile(old) {
		return DataLocation(meta, "")
	}
	return lake.DataLocation(meta, uniqueName("")+".parquet")
}

// Migrate adds a version to a transaction that has the migration's changes, and returns its
// number. The version's record keeps later adds from undoing them.
func (t *Migrating) Migrate(ctx context.Context, txn *lake.Txn, m Migration) (string, error) {
	meta, next := txn.Metadata(), t.record.Clone()
	next.Portolan = t.record.FromPortolan
	next.Migrations = slices.DeleteFunc(next.Migrations, func(name string) bool { return name == m.Name })
	next.Retired = properties.Retired(meta.Properties())
	had, fields := schematree.Of(t.schema, t.record.Hidden()...).Index(), schematree.Of(meta.CurrentSchema(), next.Hidden()...).Index()
	touched := next.applyMigration(had, fields, m)
	if delete(next.Displaced, m.Name); m.Undo {
		before, err := t.record.before(ctx, txn, m.Name)
		if err != nil {
			return "", err
		}
		next.restoreColumnState(before, touched)
	} else {
		next.Migrations = append(next.Migrations, m.Name)
		next.noteDisplaced(m.Name, t.record, had, fields)
	}

	fills := slices.Clone(m.Fills)
	for i := range fills {
		fills[i].Sequence = meta.LastSequenceNumber()
	}
	next.noteFills(fills, next.successors(slices.Concat(meta.Schemas(), []*iceberg.Schema{t.schema}), meta.CurrentSchema()))
	if err := t.checkKey(ctx, txn, next, m); err != nil {
		return "", err
	}

	version := Version{Message: m.Message}
	version.Breaking = slices.ContainsFunc(m.Changes, Breaks) || slices.ContainsFunc(t.outside, func(d Difference) bool { return d.Breaking })
	version.Number = NextNumber(HighestUsed(meta), version.Breaking)
	t.record, t.schema, t.outside = next, meta.CurrentSchema(), nil
	if m.DryRun {
		return version.Number, txn.SetProperties(map[string]string{highestProperty: version.Number})
	}
	_, err := StageVersion(ctx, txn, next, version, lake.SnapshotChange{})
	return version.Number, err
}

// successors maps the id of each top-level column that is gone to that of the column which has its name, as after a
// conversion. A file's values now go into that one.
func (r *Record) successors(earlier []*iceberg.Schema, current *iceberg.Schema) map[int]int {
	byName, next := map[string]int{}, map[int]int{}
	for _, field := range current.Fields() {
		for _, name := range r.FormerNames[field.ID] {
			byName[name] = cmp.Or(byName[name], field.ID)
		}
		byName[field.Name] = field.ID
	}
	for _, schema := range earlier {
		for _, field := range schema.Fields() {
			if _, stays := current.FindFieldByID(field.ID); !stays && byName[field.Name] != 0 {
				next[field.ID] = byName[field.Name]
			}
		}
	}
	return next
}

// noteFills records each fill in every asset with rows, since a restore may have given any file the column while it was
// still empty. A column that succeeds a filled one counts as filled from it.
func (r *Record) noteFills(fills []delta.Fill, successors map[int]int) {
	for key, asset := range r.Assets {
		noted := slices.Clip(asset.Filled)
		note := func(fill delta.Fill) {
			if asset.Format != "" && !slices.Contains(noted, fill) {
				noted = append(noted, fill)
			}
		}
		for _, fill := range slices.Concat(asset.Filled, fills) {
			if next := successors[fill.Field]; next == 0 {
				note(fill)
			} else if !slices.ContainsFunc(asset.Filled, func(other delta.Fill) bool { return other.Field == next }) {
				note(delta.Fill{Field: next, From: fill.Field, Sequence: fill.Sequence})
			}
		}
		asset.Filled = noted
		r.Assets[key] = asset
	}
}

// checkKey refuses a migration that makes a key of columns whose values repeat.
func (t *Migrating) checkKey(ctx context.Context, txn *lake.Txn, next *Record, m Migration) error {
	schema := txn.Metadata().CurrentSchema()
	if m.DryRun || len(schema.IdentifierFieldIDs) == 0 || slices.Equal(schema.IdentifierFieldIDs, t.schema.IdentifierFieldIDs) && len(m.Filled) == 0 {
		return nil
	}
	faults, err := checkKey(ctx, txn.Table(), next)
	if len(faults) > 0 {
		return fmt.Errorf("each row of %s needs a key of its own, but %s", t.id, strings.Join(faults, "; "))
	}
	return err
}

// applyMigration records a migration's renames and drops. It removes the changed columns, and the structs that hold them,
// from Owned, so that later adds cannot drop or retype them. It returns the ids of those columns.
func (r *Record) applyMigration(before, after map[int]*schematree.Field, m Migration) (touched []int) {
	for id, old := range before {
		if after[id] != nil {
			continue
		}
		if next := convertedTo(old, after, m.Changes); next != nil {
			r.Converted[id], r.FormerNames[next.ID] = next.ID, r.FormerNames[id]
			delete(r.Converted, next.ID) // a downgrade brings the first id back
			if r.NoteRename(next.ID, old.Name, next.Name); len(r.FormerNames[next.ID]) == 0 {
				delete(r.FormerNames, next.ID)
			}
		} else if !m.Undo && (old.Parent.ID == 0 || after[old.Parent.ID] != nil) {
			for _, name := range append([]string{old.Name}, r.FormerNames[id]...) {
				r.Dropped = append(r.Dropped, DroppedColumn{old.Parent.ID, name})
			}
		}
		r.Geometry = slices.DeleteFunc(r.Geometry, func(g GeometryField) bool { return g.ID == id })
		touched = append(touched, id)
	}
	for id, c := range after {
		old := before[id]
		_, nested := c.Type.(iceberg.NestedType)
		revalued := slices.Contains(m.Filled, id) || old != nil && !nested && !old.Type.Equals(c.Type)
		if old != nil && !revalued && old.Name == c.Name && old.Required == c.Required && old.Doc == c.Doc {
			continue
		}
		if revalued { // the source's type may not hold the values that the column can now have
			delete(r.SourceTypes, id)
		}
		if old != nil && old.Name != c.Name {
			r.NoteRename(id, old.Name, c.Name)
		}
		// A column that is renamed to a dropped one's name does not bring that one back.
		r.Dropped = slices.DeleteFunc(r.Dropped, func(d DroppedColumn) bool {
			if old != nil {
				return d.Parent == c.Parent.ID && old.Name != c.Name && d.Name == old.Name
			}
			return d.Parent == c.Parent.ID && (d.Name == c.Name || m.Undo && slices.Contains(r.FormerNames[id], d.Name))
		})
		for ; c.Parent != nil; c = c.Parent {
			touched = append(touched, c.ID)
		}
	}
	r.Owned = slices.DeleteFunc(r.Owned, func(id int) bool { return slices.Contains(touched, id) })
	return slices.DeleteFunc(touched, func(id int) bool { return after[id] == nil })
}

// convertedTo returns the field that a migration's conversion put in the place of one that is gone, or nil.
func convertedTo(old *schematree.Field, after map[int]*schematree.Field, changes []change.Change) *schematree.Field {
	path, converted := old.Names(), false
	isWithin := func(outer []string) bool { return len(outer) <= len(path) && slices.Equal(outer, path[:len(outer)]) }
	for _, c := range changes {
		switch c := c.(type) {
		case change.RenameColumn:
			if isWithin(c.Path) {
				path[len(c.Path)-1] = c.NewName
			}
		case change.ConvertColumn:
			converted = converted || slices.Equal(c.Path, path)
		case change.DropColumn:
			if isWithin(c.Path) {
				return nil
			}
		}
	}
	for _, field := range after {
		if converted && slices.Equal(field.Names(), path) {
			return field
		}
	}
	return nil
}

// Migration is what a migration has staged on a collection's table.
type Migration struct {
	// Name is how versions refer to it, and Undo is set for its downgrade.
	Name    string
	Undo    bool
	Message string
	Changes []change.Change
	// Filled holds the ids of the fields that the migration wrote values into.
	Filled []int
	// Fills says how it filled the nulls of top-level columns.
	Fills []delta.Fill
	// DryRun works out the number, and writes no file.
	DryRun bool
}

// MigrationsProperty names, in JSON, the migrations in effect on a collection's current version.
const MigrationsProperty = "firn.migrations"

// Migrations reads [MigrationsProperty].
func Migrations(tbl *table.Table) (names []string) {
	_ = json.Unmarshal([]byte(tbl.Properties()[MigrationsProperty]), &names) // most tables have none
	return names
}
