package history

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/schematree"
)

// A branch has the columns of its last version, but other engines write to it with the table's current schema.

// unsavedSchemaID marks a branch's schema that the table does not list yet. The branch's next version saves it.
const unsavedSchemaID = -1

// branchSchema returns the columns of a branch whose head may be other engines' commits on top of a version. Those are the
// version's, and any others that the commits have filled or widened.
func branchSchema(ctx context.Context, tbl *table.Table, version, head *table.Snapshot) (*iceberg.Schema, error) {
	meta := lake.Unbranched(tbl.Metadata())
	own := schemaOf(meta, version)
	root, seen := schematree.Of(own), map[int]bool{own.ID: true}
	known := root.Index()
	known[0] = root
	var added []*schematree.Field
	for snapshot := range lake.Ancestry(meta, head) {
		if snapshot.SnapshotID == version.SnapshotID {
			break
		}
		written := schemaOf(meta, snapshot)
		if seen[written.ID] {
			continue
		}
		seen[written.ID] = true
		schematree.Of(written).Walk(func(f *schematree.Field) {
			if was := known[f.ID]; was != nil && f.Kind() == schematree.Primitive && change.Promotes(was.Type, f.Type) {
				was.Type = f.Type
			} else if was == nil && known[f.Parent.ID] != nil && !slices.ContainsFunc(added, func(other *schematree.Field) bool { return other.ID == f.ID }) {
				added = append(added, f)
			}
		})
	}
	added, err := filledOnBranch(ctx, lake.Showing(tbl, meta, nil), version, head, added)
	if err != nil {
		return nil, err
	}
	for _, f := range added {
		parent := known[f.Parent.ID]
		f.Name, f.Required = FreeName(f.Name, func(name string) bool { return parent.Named(name, nil) != nil }), false
		parent.Members = append(parent.Members, f)
	}
	if schema := iceberg.NewSchemaWithIdentifiers(unsavedSchemaID, own.IdentifierFieldIDs, root.Fields(nil)...); !schema.Equals(own) {
		return schema, nil
	}
	return own, nil
}

// filledOnBranch narrows some fields of main to those that have values in the data files written since a branch's version.
// It leaves out those that the branch dropped, since an engine that copies old rows copies those values too.
func filledOnBranch(ctx context.Context, tbl *table.Table, version, head *table.Snapshot, fields []*schematree.Field) ([]*schematree.Field, error) {
	meta := tbl.Metadata()
	for earlier := version; earlier != nil && len(fields) > 0 && branchOf(earlier) != Main; {
		if earlier = parentVersion(meta, earlier); earlier != nil {
			fields = slices.DeleteFunc(fields, func(f *schematree.Field) bool { _, had := schemaOf(meta, earlier).FindFieldByID(f.ID); return had })
		}
	}
	if len(fields) == 0 {
		return nil, nil
	}
	onMain, err := recordFor(ctx, tbl, currentVersion(meta), meta.CurrentSchema())
	if err != nil {
		return nil, err
	}
	filled, err := fieldsWithValues(ctx, tbl, version, head, fields)
	return slices.DeleteFunc(fields, func(f *schematree.Field) bool {
		// A file that Firn cannot read may have values, and must not stop the commands that do not need its rows.
		return err == nil && !filled[f.ID] || slices.Contains(onMain.Hidden(), f.ID)
	}), ctx.Err()
}

// fieldsWithValues marks the fields that may be more than null in the data files which a later snapshot has added.
func fieldsWithValues(ctx context.Context, tbl *table.Table, earlier, later *table.Snapshot, fields []*schematree.Field) (map[int]bool, error) {
	before, err := scan.New(ctx, tbl, earlier)
	if err != nil {
		return nil, err
	}
	defer before.Close()
	after, err := scan.New(ctx, tbl, later)
	if err != nil {
		return nil, err
	}
	defer after.Close()
	old, filled := map[string]bool{}, map[int]bool{}
	for _, entry := range before.Files {
		old[entry.DataFile().FilePath()] = true
	}
	after.Files = slices.DeleteFunc(after.Files, func(entry iceberg.ManifestEntry) bool {
		file, isTold := entry.DataFile(), true
		if old[file.FilePath()] {
			return true
		}
		for _, f := range fields {
			nulls, counted := file.NullValueCounts()[f.ID]
			filled[f.ID], isTold = filled[f.ID] || counted && nulls < file.Count(), isTold && counted
		}
		return isTold
	})
	return filled, after.RowGroups(ctx, func(g *scan.RowGroup) error {
		for _, f := range fields {
			hasValues := func(leaf *schematree.Field) bool {
				return leaf.Kind() == schematree.Primitive && g.HasField(leaf.ID) && !g.Ranges(columns.ArrowField(leaf.NestedField)).AllNull
			}
			filled[f.ID] = filled[f.ID] || slices.ContainsFunc(slices.Collect(f.All()), hasValues)
		}
		return nil
	})
}

// isOnMain reports whether a snapshot leads to the head of main.
func isOnMain(meta table.Metadata, snapshot *table.Snapshot) bool {
	meta = lake.Unbranched(meta)
	for s := range lake.Ancestry(meta, meta.CurrentSnapshot()) {
		if s.SnapshotID == snapshot.SnapshotID {
			return true
		}
	}
	return false
}

// IsOnMain reports whether the view is main's head, or leads to it.
func (v *View) IsOnMain() bool { return v.Snapshot == nil || isOnMain(v.Table.Metadata(), v.Snapshot) }

// OutsideSchema returns the schema with which another engine wrote a data file, or nil if a version wrote it. If the
// snapshot has expired, it returns main's.
func (v *View) OutsideSchema(file iceberg.ManifestEntry) *iceberg.Schema {
	meta := lake.Unbranched(v.Table.Metadata())
	switch snapshot := meta.SnapshotByID(file.SnapshotID()); {
	case snapshot == nil:
		return meta.CurrentSchema()
	case NumberOf(snapshot) == "":
		return schemaOf(meta, snapshot)
	}
	return nil
}
