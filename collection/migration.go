package collection

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/versioned"
)

func init() { versioned.Of = migratingOf }

// migrating is a [versioned.Collection].
type migrating struct {
	id      string
	outside []Difference
	record  *record
	schema  *iceberg.Schema
}

func migratingOf(ctx context.Context, tbl *table.Table) (versioned.Collection, error) {
	if currentVersion(tbl.Metadata()) == nil {
		return nil, nil
	}
	h, err := readHead(ctx, lake.On(nil, tbl))
	if err != nil {
		return nil, err
	}
	return &migrating{idOf(tbl), outsideDifferences(tbl.Metadata(), h), h.record, tbl.Schema()}, nil
}

func (t *migrating) ID() string { return t.id }

func (t *migrating) Outside() (texts []string) {
	for _, difference := range t.outside {
		texts = append(texts, difference.Text)
	}
	return texts
}

func (t *migrating) Derived() []int { return t.record.Derived.IDs() }

func (t *migrating) Geometry() (ids []int) {
	for _, g := range t.record.Geometry {
		ids = append(ids, g.ID)
	}
	return ids
}

func (t *migrating) Footer(schema *iceberg.Schema) (map[string]string, error) {
	meta := t.record.geoMetadata(schema)
	if meta == nil {
		return nil, nil
	}
	for i := range meta.Columns {
		meta.Columns[i].Box = nil // it is the whole collection's
	}
	text, err := meta.GeoParquet()
	return map[string]string{"geo": string(text)}, err
}

func (t *migrating) RewriteLocation(meta table.Metadata, old iceberg.DataFile) string {
	if isOwnFile(old) {
		return dataLocation(meta, "")
	}
	return lake.DataLocation(meta, uniqueName("")+".parquet")
}

func (t *migrating) Migrate(ctx context.Context, txn *lake.Txn, m versioned.Migration) (string, error) {
	meta, next := txn.Metadata(), t.record.clone()
	next.Portolan = t.record.fromPortolan
	next.Migrations = slices.DeleteFunc(next.Migrations, func(name string) bool { return name == m.Name })
	next.Retired = properties.Retired(meta.Properties())
	touched := next.follow(columnsByID(t.schema, t.record.hidden()), columnsByID(meta.CurrentSchema(), next.hidden()), m)
	if m.Undo {
		before, err := recordBefore(ctx, txn, m.Name)
		if err != nil {
			return "", err
		}
		next.takeBack(before, touched)
	} else {
		next.Migrations = append(next.Migrations, m.Name)
	}

	version := Version{Message: m.Message}
	version.Breaking = slices.ContainsFunc(m.Changes, breaks) || slices.ContainsFunc(t.outside, func(d Difference) bool { return d.Breaking })
	version.Number = nextNumber(highestUsed(meta), version.Breaking)
	t.record, t.schema, t.outside = next, meta.CurrentSchema(), nil
	if m.DryRun {
		return version.Number, txn.SetProperties(map[string]string{highestProperty: version.Number})
	}
	_, err := stageVersion(ctx, txn, next, version, lake.SnapshotChange{})
	return version.Number, err
}

func columnsByID(schema *iceberg.Schema, hidden []int) map[int]*column {
	byID := map[int]*column{}
	columnTree(schema, hidden).walk(func(c *column) { byID[c.ID] = c })
	return byID
}

// follow notes renames and drops, and takes the columns that were touched, and the structs that
// hold them, out of the hands of adds. It returns their ids.
func (r *record) follow(before, after map[int]*column, m versioned.Migration) (touched []int) {
	for id, old := range before {
		if after[id] != nil {
			continue
		}
		if !m.Undo && (old.parent.ID == 0 || after[old.parent.ID] != nil) {
			for _, name := range append([]string{old.Name}, r.FormerNames[id]...) {
				r.Dropped = append(r.Dropped, droppedColumn{old.parent.ID, name})
			}
		}
		r.Geometry = slices.DeleteFunc(r.Geometry, func(g geometryField) bool { return g.ID == id })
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
			r.noteRename(id, old.Name, c.Name)
		}
		// A column that is renamed to a dropped one's name does not bring that one back.
		r.Dropped = slices.DeleteFunc(r.Dropped, func(d droppedColumn) bool {
			return d.Parent == c.parent.ID && (old == nil && d.Name == c.Name || slices.Contains(r.FormerNames[id], d.Name))
		})
		for ; c.parent != nil; c = c.parent {
			touched = append(touched, c.ID)
		}
	}
	r.Owned = slices.DeleteFunc(r.Owned, func(id int) bool { return slices.Contains(touched, id) })
	return slices.DeleteFunc(touched, func(id int) bool { return after[id] == nil })
}

// recordBefore returns the record of the last version without a migration, or an empty one if
// that has been pruned.
func recordBefore(ctx context.Context, txn *lake.Txn, migration string) (*record, error) {
	store, err := txn.Store(ctx)
	if err != nil {
		return nil, err
	}
	meta := txn.Base()
	for snapshot := range lineage(meta, meta.CurrentSnapshot()) {
		if numberOf(snapshot) == "" {
			continue
		}
		if r, err := readRecord(ctx, store, meta, snapshot); err != nil || !slices.Contains(r.Migrations, migration) {
			return r, err
		}
	}
	return &record{}, nil
}

// takeBack makes the columns that a downgrade touched what they were before the upgrade.
func (r *record) takeBack(before *record, touched []int) {
	for _, id := range slices.Compact(slices.Sorted(slices.Values(touched))) {
		if slices.Contains(before.Owned, id) {
			r.Owned = append(r.Owned, id)
		}
		if original, ok := before.SourceTypes[id]; ok {
			r.SourceTypes[id] = original
		}
		if len(r.FormerNames[id]) == 0 && len(before.FormerNames[id]) > 0 {
			r.FormerNames[id] = before.FormerNames[id]
			r.Dropped = slices.DeleteFunc(r.Dropped, func(d droppedColumn) bool {
				return slices.Contains(before.FormerNames[id], d.Name) && !slices.Contains(before.Dropped, d)
			})
		}
		isID := func(g geometryField) bool { return g.ID == id }
		if at := slices.IndexFunc(before.Geometry, isID); at >= 0 && !slices.ContainsFunc(r.Geometry, isID) {
			r.Geometry = append(r.Geometry, before.Geometry[at])
		}
	}
}
