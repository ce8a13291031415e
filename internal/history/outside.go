package history

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/schematree"
)

// OutsideRows is shown in place of an asset's key for rows that another engine wrote.
const OutsideRows = "the rows that another engine wrote"

// rowsChangedSince reports whether other engines have done more than compact the table since a
// version, which is nil before the first.
func rowsChangedSince(meta table.Metadata, version *table.Snapshot) bool {
	return rowsChangedBetween(meta, version, meta.CurrentSnapshot())
}

func rowsChangedBetween(meta table.Metadata, version, later *table.Snapshot) bool {
	for snapshot := range lake.Ancestry(meta, later) {
		if version != nil && snapshot.SnapshotID == version.SnapshotID {
			return false
		}
		if changesRows(snapshot) {
			return true
		}
	}
	return version != nil || later != nil
}

func changesRows(snapshot *table.Snapshot) bool {
	return snapshot.Summary == nil || snapshot.Summary.Operation != table.OpReplace
}

// OutsideDifferences says what other engines did to the columns since the current version.
func OutsideDifferences(meta table.Metadata, h *Head) (differences []Difference) {
	was, hidden := schemaOf(meta, h.Version), h.Record.Hidden()
	if was.ID == meta.CurrentSchema().ID {
		return nil
	}
	diff, err := change.DiffSchema(change.Shape{Schema: schematree.VisibleSchema(was, hidden)}, schematree.VisibleSchema(meta.CurrentSchema(), hidden), change.Options{AllowDots: true})
	if err != nil {
		return []Difference{{Text: "another engine changed the columns", Breaking: true}}
	}
	for _, c := range diff.Changes {
		differences = append(differences, Difference{Text: c.String() + " (by another engine)", Breaking: Breaks(c)})
	}
	return differences
}

// followRenames records the old names of columns that other engines renamed, because files may still use those names.
func (r *Record) followRenames(was, is *iceberg.Schema) {
	if was.ID == is.ID {
		return
	}
	before := schematree.Of(was, r.Hidden()...).Index()
	r.FormerNames = cloneMap(r.FormerNames)
	for id, c := range schematree.Of(is, r.Hidden()...).Index() {
		if old := before[id]; old != nil && old.Name != c.Name {
			r.NoteRename(id, old.Name, c.Name)
		}
	}
}

// droppedSince returns the user's fields, at any depth, that a version has and a later schema lacks. The version may be nil.
func (r *Record) droppedSince(meta table.Metadata, version *table.Snapshot, is *iceberg.Schema) (dropped []*schematree.Field) {
	if version == nil {
		return nil
	}
	was := schemaOf(meta, version)
	if was.ID == is.ID {
		return nil
	}
	schematree.Of(was, append(r.Hidden(), r.AssetField())...).Walk(func(f *schematree.Field) {
		if _, stays := is.FindFieldByID(f.ID); !stays {
			dropped = append(dropped, f)
		}
	})
	return dropped
}

// MayLackAsset reports whether a data file may have rows that name no asset.
func MayLackAsset(file iceberg.DataFile, assetField int) bool {
	nulls, counted := file.NullValueCounts()[assetField]
	return nulls > 0 || !counted
}

// OutsideFields returns the ids of the fields that have values only in rows written by other engines. An add must not drop
// or retype them. It stops reading once it has found a value in every candidate.
func (r *Record) OutsideFields(ctx context.Context, tbl *table.Table) (found []int, err error) {
	if !r.Foreign {
		return nil, nil
	}
	held := map[int]bool{}
	for _, asset := range r.Assets {
		for _, id := range asset.Fields {
			held[id] = held[id] || !slices.Contains(asset.Untyped, id)
		}
	}
	open := slices.DeleteFunc(schematree.Of(tbl.Schema(), r.Hidden()...).Members, func(c *schematree.Field) bool {
		return !slices.ContainsFunc(c.IDs(), func(id int) bool { return !held[id] && slices.Contains(r.Owned, id) })
	})
	if len(open) == 0 {
		return nil, nil
	}
	scan, err := scan.New(ctx, tbl, tbl.CurrentSnapshot())
	if err != nil {
		return nil, err
	}
	defer scan.Close()
	scan.Files = slices.DeleteFunc(scan.Files, func(entry iceberg.ManifestEntry) bool {
		return IsOwnFile(entry.DataFile()) && !MayLackAsset(entry.DataFile(), r.AssetField())
	})
	fields := append((&schematree.Field{Members: open}).Fields(nil), AssetKeyField(r.AssetField()))
	staying := KeysByID(r.Assets)
	left, done := len(open), errors.New("all found")
	err = scan.Read(ctx, iceberg.NewSchema(0, fields...), func(batch arrow.RecordBatch) error {
		keys := batch.Column(len(open)).(*array.String)
		for i, c := range open {
			if c != nil && keepsValue(batch.Column(i), keys, staying) {
				found, open[i], left = append(found, c.IDs()...), nil, left-1
			}
		}
		if left == 0 {
			return done
		}
		return nil
	})
	if errors.Is(err, done) {
		err = nil
	}
	return found, err
}

// keepsValue reports whether a column has a value in a row that belongs to no asset, or to an asset that stays.
func keepsValue(values arrow.Array, keys *array.String, staying map[string]string) bool {
	for row := range values.Len() {
		if !values.IsValid(row) {
			continue
		}
		if _, stays := staying[keys.Value(row)]; stays || keys.IsNull(row) {
			return true
		}
	}
	return false
}

// AssetKeyField returns a field for reading the asset column, with a name that cannot clash with a user's column.
func AssetKeyField(id int) iceberg.NestedField {
	return iceberg.NestedField{ID: id, Name: "\x00asset", Type: iceberg.PrimitiveTypes.String}
}
