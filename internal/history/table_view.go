package history

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/suggest"
)

// OpenTable returns a view of any table. Ref is a tag, a branch or a snapshot id, and empty for main. A time, if
// given, picks what that branch held then. The view's version is named for the ref, or else for its snapshot.
//
// As in other engines, the head of a branch has the table's current columns, and any other snapshot has
// those that it was written under.
func OpenTable(ctx context.Context, tbl *table.Table, ref string, at time.Time) (*View, error) {
	name, meta := strings.Join(tbl.Identifier(), "."), tbl.Metadata()
	snapshot, isBranch, err := findSnapshot(name, meta, ref)
	if err == nil && !at.IsZero() {
		snapshot, err = snapshotAt(name, meta, cmp.Or(ref, table.MainBranch), snapshot, at)
		ref, isBranch = "", false
	}
	if err != nil {
		return nil, err
	}
	schema := meta.CurrentSchema()
	if version := nearestVersion(meta, snapshot); !isBranch {
		schema = schemaOf(meta, snapshot)
	} else if version != nil && ref != "" && ref != Main { // a collection's branch has columns of its own
		if schema, err = branchSchema(ctx, tbl, version, snapshot); err != nil {
			return nil, err
		}
	}
	r, err := recordFor(ctx, tbl, snapshot, schema)
	if err != nil {
		return nil, err
	}
	view := r.ToView(name, schema)
	view.Table, view.Snapshot, view.Version = tbl, snapshot, Version{Number: cmp.Or(ref, table.MainBranch)}
	if snapshot != nil {
		view.Version = Version{
			Number: cmp.Or(ref, strconv.FormatInt(snapshot.SnapshotID, 10)), SnapshotID: snapshot.SnapshotID,
			Created: time.UnixMilli(snapshot.TimestampMs).UTC(),
		}
	}
	// Counting the live rows may mean reading the table, so that is left to those who ask.
	view.Rows, _ = lake.SummaryCount(snapshot, "total-records")
	return view, nil
}

// recordFor returns the record of the nearest version, in a collection's table. For any other, it makes one up from the schema.
func recordFor(ctx context.Context, tbl *table.Table, snapshot *table.Snapshot, schema *iceberg.Schema) (*Record, error) {
	for version := range lake.Ancestry(tbl.Metadata(), snapshot) {
		if NumberOf(version) == "" {
			continue
		}
		store, err := storage.OfTable(ctx, tbl)
		if err != nil {
			return nil, err
		}
		r, err := readRecord(ctx, store, tbl.Metadata(), version)
		if err == nil && (version != snapshot || schema.ID != schemaOf(tbl.Metadata(), version).ID) {
			r.applyOutsideChanges(withSchema{tbl.Metadata(), schema}, version)
			r.Foreign = true
		}
		return r, err
	}
	r := &Record{Foreign: true}
	if schema.ID == tbl.Schema().ID {
		r.Retired = properties.Retired(tbl.Properties())
	}
	for _, field := range schema.Fields() {
		// A CRS that Firn does not know, or that the table keeps in a property, is unknown.
		switch t := field.Type.(type) {
		case iceberg.GeometryType:
			crs, _ := geo.ParseCRS(strings.Replace(t.CRS(), "srid:", "EPSG:", 1))
			r.Geometry = append(r.Geometry, GeometryField{ID: field.ID, CRS: crs})
		case iceberg.GeographyType:
			crs, _ := geo.ParseCRS(strings.Replace(t.CRS(), "srid:", "EPSG:", 1))
			r.Geometry = append(r.Geometry, GeometryField{ID: field.ID, CRS: crs, Edges: "spherical"})
		}
	}
	return r, nil
}

type withSchema struct {
	table.Metadata
	schema *iceberg.Schema
}

func (m withSchema) CurrentSchema() *iceberg.Schema { return m.schema }

// findSnapshot returns nil for the main branch of a table that has never had rows.
func findSnapshot(name string, meta table.Metadata, ref string) (_ *table.Snapshot, isBranch bool, err error) {
	if ref == "" || ref == table.MainBranch {
		return meta.CurrentSnapshot(), true, nil
	}
	refs := maps.Collect(meta.Refs())
	id, notNumber := strconv.ParseInt(ref, 10, 64)
	if found, ok := refs[ref]; ok {
		id, notNumber, isBranch = found.SnapshotID, nil, found.SnapshotRefType == table.BranchRef
	}
	if snapshot := meta.SnapshotByID(id); snapshot != nil && notNumber == nil {
		return snapshot, isBranch, nil
	}
	return nil, false, fmt.Errorf("%w: %s has no tag, branch or snapshot %s%s", ErrNoVersion, name, ref,
		cmp.Or(suggest.Hint(ref, slices.Sorted(maps.Keys(refs))), "; 'firn log "+name+"' lists them"))
}

// snapshotAt follows the snapshot log for main, which shows rollbacks too. Other refs have only their ancestors.
func snapshotAt(name string, meta table.Metadata, ref string, head *table.Snapshot, at time.Time) (*table.Snapshot, error) {
	log := slices.Collect(meta.SnapshotLogs())
	if ref != table.MainBranch || len(log) == 0 {
		log = nil
		for snapshot := range lake.Ancestry(meta, head) {
			log = append(log, table.SnapshotLogEntry{SnapshotID: snapshot.SnapshotID, TimestampMs: snapshot.TimestampMs})
		}
		slices.Reverse(log)
	}
	var later *table.Snapshot
	for _, entry := range slices.Backward(log) {
		snapshot := meta.SnapshotByID(entry.SnapshotID)
		if entry.TimestampMs > at.UnixMilli() {
			later = snapshot
		} else if snapshot == nil || expiredBetween(meta, snapshot, later) {
			break
		} else {
			return snapshot, nil
		}
	}
	return nil, fmt.Errorf("%w: %s had no snapshot at %s UTC, or it has expired; 'firn log %[2]s' lists them", ErrNoVersion, name, at.UTC().Format(time.DateTime))
}

// expiredBetween reports whether snapshots are missing between two, as when only a tag kept the earlier.
func expiredBetween(meta table.Metadata, earlier, later *table.Snapshot) bool {
	if later == nil || later.TimestampMs <= earlier.TimestampMs {
		return false
	}
	oldest := later
	for oldest = range lake.Ancestry(meta, later) {
		if oldest.TimestampMs <= earlier.TimestampMs {
			return false
		}
	}
	return oldest.ParentSnapshotID != nil
}
