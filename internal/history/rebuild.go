package history

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/schematree"
)

// rebuilding works out the record of a version that has no whole backup, from its summary, its
// rows, and the records of other versions. Those of earlier versions are there by then.
type rebuilding struct {
	*repair
	meta    table.Metadata
	version *table.Snapshot
	schema  *iceberg.Schema
	rows    *scan.Scan
	// parent is nil for the first version that is kept.
	parent *table.Snapshot
	record *Record
}

func (r *repair) rebuild(ctx context.Context, version *table.Snapshot) (*Record, error) {
	meta := r.table.Metadata()
	rows, err := scan.New(ctx, r.table, version)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	b := &rebuilding{repair: r, meta: meta, version: version, schema: schemaOf(meta, version), rows: rows, parent: parentVersion(meta, version)}
	partial, err := readBackup(meta, version)
	if partial != nil {
		b.record, err = partial.record()
	} else if err == nil {
		err = b.rebuildColumns(ctx)
	}
	if err != nil {
		return nil, err
	}
	if b.record.Rows, err = rows.Count(ctx); err != nil {
		return nil, err
	}
	b.record.Marked = false // the rows do not show what other engines did to them
	return b.record, b.rebuildAssets(ctx)
}

func (b *rebuilding) notice(text string) {
	if text = b.Collection + ": " + text; !slices.Contains(b.Notices, text) {
		b.Notices = append(b.Notices, text)
	}
}

// parentRecord is empty for the first version that is kept.
func (b *rebuilding) parentRecord() *Record {
	if b.parent == nil {
		return &Record{}
	}
	return b.records[b.parent.SnapshotID]
}

// rebuildColumns works out all but the assets.
func (b *rebuilding) rebuildColumns(ctx context.Context) error {
	b.notice("some records had no backup, so they were worked out from the rows. They lack the --layer and --crs that files were added with, " +
		"and the types that Iceberg does not have, until those files are added again with --force")
	b.record = b.parentRecord().Clone()
	b.record.Assets, b.record.baseAssets = map[string]Asset{}, nil
	for _, other := range b.records {
		maps.Copy(b.record.SourceTypes, other.SourceTypes)
	}
	maps.DeleteFunc(b.record.SourceTypes, func(id int, _ string) bool { return !b.hasField(id) })
	if err := b.findHidden(); err != nil {
		return err
	}
	b.findLayout()
	b.followChanges()
	return b.findGeometry(ctx)
}

func (b *rebuilding) hasField(id int) bool { _, ok := b.schema.FindFieldByID(id); return ok }

// findHidden tells the derived and retired columns from the user's, which the summary lists.
func (b *rebuilding) findHidden() error {
	var listed struct {
		Fingerprint struct{ Columns []string }
	}
	if err := json.Unmarshal([]byte(summaryOf(b.version)[schemaKey]), &listed); err != nil {
		return fmt.Errorf("its %s is damaged: %w", schemaKey, err)
	}
	r, retiredNow := b.record, properties.Retired(b.meta.Properties())
	r.Derived.Asset, r.Derived.Box, r.Derived.Geohash, r.Retired, r.LostAsset = 0, [4]int{}, map[int]int{}, nil, 0
	for _, field := range b.schema.Fields() {
		if slices.Contains(listed.Fingerprint.Columns, field.Name) {
			continue
		}
		name := field.Name
		for strings.HasPrefix(name, "firn_") { // a derived column gets this prefix if a user's column has its name
			name = name[len("firn_"):]
		}
		switch side := slices.Index(BoxColumns[:], name); {
		case "firn_"+name == AssetColumn && name != field.Name:
			r.Derived.Asset = field.ID
		case side >= 0:
			r.Derived.Box[side] = field.ID
		case (name == "geohash_3" || name == "geohash_4") && (!b.isCurrent() || !slices.Contains(retiredNow, field.ID)):
			r.Derived.Geohash[int(name[len(name)-1]-'0')] = field.ID
		default:
			r.Retired = append(r.Retired, field.ID)
		}
	}
	if b.isCurrent() { // the table property also lists retired fields inside structs
		r.Retired = retiredNow
	}
	return nil
}

func (b *rebuilding) isCurrent() bool {
	current := currentVersion(b.meta)
	return current != nil && current.SnapshotID == b.version.SnapshotID
}

// findLayout takes the partitioning from the data files, and the newest sort order that fits the columns.
func (b *rebuilding) findLayout() {
	r := b.record
	r.Grid, r.SpecID, r.SortOrderID = Grid{}, 0, 0
	for _, entry := range b.rows.Files {
		spec := b.meta.PartitionSpecByID(int(entry.DataFile().SpecID()))
		for length, id := range r.Derived.Geohash {
			if spec != nil && spec.NumFields() == 1 && spec.Field(0).SourceID() == id && length > r.Grid.Length {
				r.Grid, r.SpecID = Grid{Length: length, Width: length}, spec.ID()
				if truncate, ok := spec.Field(0).Transform.(iceberg.TruncateTransform); ok {
					r.Grid.Width = truncate.Width
				}
			}
		}
	}
	for _, order := range b.meta.SortOrders() {
		if !slices.ContainsFunc(lake.SortFields(order), func(f table.SortField) bool { return !b.hasField(f.SourceID()) }) {
			r.SortOrderID = max(r.SortOrderID, order.OrderID())
		}
	}
	if b.isCurrent() {
		r.SpecID, r.SortOrderID = b.meta.DefaultPartitionSpec(), b.meta.DefaultSortOrder()
	}
}

// followChanges records what the version did to the columns. It treats the version as an add if it changed assets, and
// otherwise as a migration.
func (b *rebuilding) followChanges() {
	r, version := b.record, versionOf(b.version, nil)
	after, before := schematree.Of(b.schema, r.Hidden()...).Index(), map[int]*schematree.Field{}
	if b.parent != nil {
		before = schematree.Of(schemaOf(b.meta, b.parent), b.parentRecord().Hidden()...).Index()
		r.followRenames(schemaOf(b.meta, b.parent), b.schema)
		r.Foreign = r.Foreign || rowsChangedBetween(b.meta, b.parent, parentSnapshot(b.meta, b.version))
	}
	inEffect := Migrations(b.table)
	var number string
	_, err := fmt.Sscanf(strings.Replace(version.Message, ":", " ", 1), "Migration %s", &number)
	switch {
	case len(version.Changes) > 0:
		// After a prune it is not known which columns migrations added, and those must never be dropped.
		if b.parent != nil || b.version.ParentSnapshotID == nil || len(inEffect) == 0 {
			for id := range after {
				if before[id] == nil {
					r.Owned = append(r.Owned, id)
				}
			}
		}
	case err == nil:
		r.applyMigration(before, after, Migration{})
		r.Migrations = append(r.Migrations, slices.DeleteFunc(slices.Clone(inEffect), func(name string) bool { return !strings.HasSuffix(name, "/"+number) })...)
	case strings.HasPrefix(version.Message, "Roll back migration "):
		r.applyMigration(before, after, Migration{Undo: true})
		r.Migrations = slices.DeleteFunc(r.Migrations, func(name string) bool { return strings.Contains(version.Message, " "+path.Base(name)+":") })
	}
	r.Owned = slices.Sorted(slices.Values(slices.DeleteFunc(r.Owned, func(id int) bool { return after[id] == nil })))
	if b.isCurrent() {
		r.Migrations = inEffect
	}
}

// findGeometry reads the GeoParquet metadata that record format 1 put in each data file. If there is none, it takes the
// geometry columns from other versions.
func (b *rebuilding) findGeometry(ctx context.Context) error {
	var newest iceberg.ManifestEntry
	for _, entry := range b.rows.Files {
		if IsOwnFile(entry.DataFile()) && (newest == nil || entry.SequenceNum() > newest.SequenceNum()) {
			newest = entry
		}
	}
	var declared []GeometryField
	if newest != nil {
		var err error
		if declared, err = geometryInFooter(ctx, b.store, newest.DataFile().FilePath()); err != nil {
			return err
		}
	}
	declared = append(declared, b.record.Geometry...)
	for _, version := range versionSnapshots(b.meta) {
		declared = append(declared, cmp.Or(b.records[version.SnapshotID], &Record{}).Geometry...)
	}
	r := b.record
	r.Geometry, r.Derived.From = nil, 0
	for _, g := range declared {
		if b.hasField(g.ID) && !slices.Contains(r.Retired, g.ID) && !slices.ContainsFunc(r.Geometry, func(have GeometryField) bool { return have.ID == g.ID }) {
			r.Geometry = append(r.Geometry, g)
		}
	}
	if len(r.Geometry) > 0 {
		r.Derived.From = r.Geometry[0].ID
	} else if r.Derived.Box[0] != 0 {
		b.notice("in some versions nothing says which columns hold geometry; adding the files again with --force mends the current one")
	}
	return nil
}
