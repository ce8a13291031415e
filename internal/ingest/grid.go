package ingest

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/layout"
)

// chooseGrid chooses the partitioning for a table with this many rows. It reports whether the table has outgrown its
// layout, in which case the caller must choose the width and rewrite the rows. That never happens on a branch, because
// a partition spec belongs to the whole table.
func (e *evolution) chooseGrid(rows int64, txn *lake.Txn) (grown bool) {
	r := e.record
	if len(r.Geometry) == 0 || !layout.CanLocate(r.Geometry[0].CRS) || txn.Limits().NoTransforms {
		r.Grid = history.Grid{}
		return false
	}
	if length := history.LengthFor(rows); length > r.Grid.Length && txn.Branch() == "" {
		r.Grid = history.Grid{Length: length}
		return true
	}
	return false
}

// stageLayout adds the derived columns that the record lacks, and stages the schema, partitioning
// and sort order. The result says how to write files for them.
func (e *evolution) stageLayout(txn *lake.Txn) (to layout.Target, err error) {
	r, ours := e.record, e.record.Derived.IDs()
	if len(r.Geometry) > 0 {
		r.Derived.From = r.Geometry[0].ID
		for i, name := range history.BoxColumns {
			if r.Derived.Box[i], err = e.derive(r.Derived.Box[i], name, iceberg.PrimitiveTypes.Float64); err != nil {
				return to, err
			}
		}
		length := r.Grid.DerivedLength()
		if r.Derived.Geohash[length], err = e.derive(r.Derived.Geohash[length], fmt.Sprint("geohash_", length), iceberg.PrimitiveTypes.String); err != nil {
			return to, err
		}
	}
	if r.LostAsset != 0 {
		field := iceberg.NestedField{ID: r.LostAsset, Name: e.freeName(history.AssetColumn), Type: iceberg.PrimitiveTypes.String}
		if _, err := e.change(change.RestoreColumn{Path: change.Path{field.Name}, Field: field}); err != nil {
			return to, err
		}
		r.Derived.Asset, r.LostAsset = field.ID, 0
	}
	if r.Derived.Asset, err = e.derive(r.Derived.Asset, history.AssetColumn, iceberg.PrimitiveTypes.String); err != nil {
		return to, err
	}
	if err := txn.SetSchema(e.orderedSchema()); err != nil {
		return to, err
	}
	if err := history.SetProperties(txn, e.Shape.Properties, r.Derived); err != nil {
		return to, err
	}

	to = layout.Target{Derived: r.Derived, Width: r.Grid.Width}
	if to.Plain, err = txn.AddSpec(); err != nil {
		return to, err
	}
	var cells []iceberg.PartitionField
	if r.Grid.Width > 0 {
		cells = append(cells, e.cellField(txn.Metadata()))
	}
	if to.Cells, err = txn.AddSpec(cells...); err != nil {
		return to, err
	}
	// A partitioning or sort order that a migration or another engine chose stays the table's default.
	spec, order := txn.Metadata().PartitionSpec(), lake.SortFields(txn.Metadata().SortOrder())
	if spec.NumFields() == 0 || spec.NumFields() == 1 && slices.Contains(ours, spec.Field(0).SourceID()) {
		if err := txn.SetSpec(cells...); err != nil {
			return to, err
		}
	}
	if len(r.Geometry) > 0 && (len(order) == 0 || len(order) == 1 && slices.Contains(ours, order[0].SourceID())) {
		id := cmp.Or(r.Derived.Geohash[4], r.Derived.Geohash[3])
		err = txn.SetSortOrder(table.SortField{SourceIDs: []int{id}, Transform: iceberg.IdentityTransform{}, Direction: table.SortASC, NullOrder: table.NullsLast})
	}
	to.Meta = txn.Metadata()
	return to, err
}

// derive returns the id of a derived column, which it adds if id is zero.
func (e *evolution) derive(id int, name string, t iceberg.Type) (int, error) {
	if id != 0 {
		return id, nil
	}
	var add change.Change = change.AddColumn{Path: change.Path{e.freeName(name)}, Type: t}
	// A rollback retires the geohash that was partitioned on. Growing again brings it back.
	if old, ok := e.Shape.Schema.FindFieldByName(name); ok && slices.Contains(e.record.Retired, old.ID) && old.Type.Equals(t) {
		add = change.RestoreColumn{Path: change.Path{name}, Field: old}
	} else {
		name = e.freeName(name)
	}
	if _, err := e.change(add); err != nil {
		return 0, err
	}
	e.record.Retired = properties.Retired(e.Shape.Properties)
	field, _ := e.Shape.Schema.FindFieldByName(name)
	return field.ID, nil
}

// orderedSchema has the user's columns first, then the derived ones, then any retired.
func (e *evolution) orderedSchema() *iceberg.Schema {
	rank := map[int]int{}
	for i, c := range e.root.Members {
		rank[c.ID] = i - len(e.root.Members) - 100
	}
	for i, id := range e.record.Derived.IDs() {
		rank[id] = i - 100
	}
	fields := e.Shape.Schema.Fields()
	slices.SortStableFunc(fields, func(a, b iceberg.NestedField) int { return rank[a.ID] - rank[b.ID] })
	return iceberg.NewSchemaWithIdentifiers(0, e.Shape.Schema.IdentifierFieldIDs, fields...)
}

// cellField is the partition field of the record's grid. It is not named after its source,
// which would keep users from ever having a column of that name.
func (e *evolution) cellField(meta table.Metadata) iceberg.PartitionField {
	g := e.record.Grid
	field := iceberg.PartitionField{SourceIDs: []int{e.record.Derived.Geohash[g.Length]}, Transform: iceberg.IdentityTransform{}}
	field.Name = fmt.Sprintf("geohash_%d_cell", g.Length)
	if g.Width < g.Length {
		field.Transform, field.Name = iceberg.TruncateTransform{Width: g.Width}, fmt.Sprintf("geohash_%d_trunc_%d", g.Length, g.Width)
	}
	taken := map[string]bool{}
	for _, spec := range meta.PartitionSpecs() {
		for _, known := range spec.Fields() {
			if taken[known.Name] = true; slices.Equal(known.SourceIDs, field.SourceIDs) && known.Transform.Equals(field.Transform) {
				return known
			}
		}
	}
	for field.Name = e.freeName(field.Name); taken[field.Name]; {
		field.Name = e.freeName("firn_" + field.Name)
	}
	return field
}
