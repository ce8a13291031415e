package collection

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/layout"
)

const (
	assetColumn = "firn_asset"
	// The table's rows choose its partitioning. A table that shrinks keeps the one that it has.
	rowsForGeohash3 = 100_000
	rowsForGeohash4 = 10_000_000
)

var boxColumns = [4]string{"bbox_xmin", "bbox_ymin", "bbox_xmax", "bbox_ymax"}

// grid is a table's partitioning: on the first Width characters of the column geohash_<Length>.
// The zero grid is none.
type grid struct {
	Length int `json:"geohash"`
	Width  int `json:"width"`
}

// lengthFor is the geohash that a table of so many rows is partitioned on, or zero.
func lengthFor(rows int64) int {
	switch {
	case rows >= rowsForGeohash4:
		return 4
	case rows >= rowsForGeohash3:
		return 3
	}
	return 0
}

// derivedLength is the geohash column that a table on this grid must have.
func (g grid) derivedLength() int {
	if g.Length == 0 {
		return 4
	}
	return g.Length
}

// chooseGrid settles the partitioning for a table of so many rows. It reports whether the table
// has outgrown its layout; the caller must then choose the width, and lay the rows out again.
func (e *evolution) chooseGrid(rows int64, limits lake.CatalogLimits) (grown bool) {
	r := e.record
	if len(r.Geometry) == 0 || !layout.CanLocate(r.Geometry[0].CRS) || limits.NoTransforms {
		r.Grid = grid{}
		return false
	}
	if length := lengthFor(rows); length > r.Grid.Length {
		r.Grid = grid{Length: length}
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
		for i, name := range boxColumns {
			if r.Derived.Box[i], err = e.derive(r.Derived.Box[i], name, iceberg.PrimitiveTypes.Float64); err != nil {
				return to, err
			}
		}
		length := r.Grid.derivedLength()
		if r.Derived.Geohash[length], err = e.derive(r.Derived.Geohash[length], fmt.Sprint("geohash_", length), iceberg.PrimitiveTypes.String); err != nil {
			return to, err
		}
	}
	if r.LostAsset != 0 {
		field := iceberg.NestedField{ID: r.LostAsset, Name: e.freeName(assetColumn), Type: iceberg.PrimitiveTypes.String}
		if _, err := e.change(change.RestoreColumn{Path: change.Path{field.Name}, Field: field}); err != nil {
			return to, err
		}
		r.Derived.Asset, r.LostAsset = field.ID, 0
	}
	if r.Derived.Asset, err = e.derive(r.Derived.Asset, assetColumn, iceberg.PrimitiveTypes.String); err != nil {
		return to, err
	}
	if err := txn.SetSchema(e.orderedSchema()); err != nil {
		return to, err
	}
	if err := setProperties(txn, e.shape.Properties, r.Derived); err != nil {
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
	if old, ok := e.shape.Schema.FindFieldByName(name); ok && slices.Contains(e.record.Retired, old.ID) && old.Type.Equals(t) {
		add = change.RestoreColumn{Path: change.Path{name}, Field: old}
	} else {
		name = e.freeName(name)
	}
	if _, err := e.change(add); err != nil {
		return 0, err
	}
	e.record.Retired = properties.Retired(e.shape.Properties)
	field, _ := e.shape.Schema.FindFieldByName(name)
	return field.ID, nil
}

// orderedSchema has the user's columns first, then the derived ones, then any retired.
func (e *evolution) orderedSchema() *iceberg.Schema {
	rank := map[int]int{}
	for i, c := range e.root.members {
		rank[c.ID] = i - len(e.root.members) - 100
	}
	for i, id := range e.record.Derived.IDs() {
		rank[id] = i - 100
	}
	fields := e.shape.Schema.Fields()
	slices.SortStableFunc(fields, func(a, b iceberg.NestedField) int { return rank[a.ID] - rank[b.ID] })
	return iceberg.NewSchemaWithIdentifiers(0, e.shape.Schema.IdentifierFieldIDs, fields...)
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

// setProperties makes the table's properties those given, with full metrics for the derived columns.
func setProperties(txn *lake.Txn, props map[string]string, derived layout.Derived) error {
	props = cloneMap(props)
	for _, id := range derived.IDs() {
		name, _ := txn.Metadata().CurrentSchema().FindColumnName(id)
		props[table.MetricsModeColumnConfPrefix+"."+name] = "full"
	}
	var stale []string
	if _, kept := props[properties.RetiredKey]; !kept {
		stale = append(stale, properties.RetiredKey)
	}
	for key := range txn.Metadata().Properties() {
		name, perColumn := properties.ColumnOf(key)
		_, kept := props[key]
		_, exists := txn.Metadata().CurrentSchema().FindFieldByName(name)
		if perColumn && (!kept || !exists) {
			delete(props, key)
			stale = append(stale, key)
		}
	}
	return txn.SetProperties(props, stale...)
}
