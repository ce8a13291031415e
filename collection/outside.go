package collection

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/scan"
)

// outsideRows stands where an asset's key would, for the rows of other engines.
const outsideRows = "the rows that another engine wrote"

// rowsChangedSince reports whether other engines have done more than compact the table since a
// version, which is nil before the first.
func rowsChangedSince(meta table.Metadata, version *table.Snapshot) bool {
	for snapshot := range lineage(meta, meta.CurrentSnapshot()) {
		if version != nil && snapshot.SnapshotID == version.SnapshotID {
			return false
		}
		if snapshot.Summary == nil || snapshot.Summary.Operation != table.OpReplace {
			return true
		}
	}
	return version != nil || meta.CurrentSnapshot() != nil
}

// outsideDifferences says what other engines did to the columns since the current version.
func outsideDifferences(meta table.Metadata, h *head) (differences []Difference) {
	was, hidden := schemaOf(meta, h.version), h.record.hidden()
	if was.ID == meta.CurrentSchema().ID {
		return nil
	}
	diff, err := change.DiffSchema(change.Shape{Schema: visibleSchema(was, hidden)}, visibleSchema(meta.CurrentSchema(), hidden), change.Options{AllowDots: true})
	if err != nil {
		return []Difference{{Text: "another engine changed the columns", Breaking: true}}
	}
	for _, c := range diff.Changes {
		differences = append(differences, Difference{Text: c.String() + " (by another engine)", Breaking: breaks(c)})
	}
	return differences
}

// followRenames notes the names that other engines took from columns, which files may still use.
func (r *record) followRenames(was, is *iceberg.Schema) {
	if was.ID == is.ID {
		return
	}
	before := columnsByID(was, r.hidden())
	r.FormerNames = cloneMap(r.FormerNames)
	for id, c := range columnsByID(is, r.hidden()) {
		if old := before[id]; old != nil && old.Name != c.Name {
			r.noteRename(id, old.Name, c.Name)
		}
	}
}

// mayLackAsset reports whether a data file may have rows that name no asset.
func mayLackAsset(file iceberg.DataFile, assetField int) bool {
	nulls, counted := file.NullValueCounts()[assetField]
	return nulls > 0 || !counted
}

// outsideFields returns the ids of the fields that no asset in the record has values in, but that
// other engines' rows do. An add must not drop or retype those. It stops reading once it has found all.
func (r *record) outsideFields(ctx context.Context, tbl *table.Table) (found []int, err error) {
	if !r.Foreign {
		return nil, nil
	}
	held := map[int]bool{}
	for _, asset := range r.Assets {
		for _, id := range asset.Fields {
			held[id] = held[id] || !slices.Contains(asset.Untyped, id)
		}
	}
	open := slices.DeleteFunc(columnTree(tbl.Schema(), r.hidden()).members, func(c *column) bool {
		return !slices.ContainsFunc(c.ids(), func(id int) bool { return !held[id] && slices.Contains(r.Owned, id) })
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
		return isOwnFile(entry.DataFile()) && !mayLackAsset(entry.DataFile(), r.assetField())
	})
	fields := append((&column{members: open}).fields(), assetKeyField(r.assetField()))
	left, done := len(open), errors.New("all found")
	err = scan.Read(ctx, iceberg.NewSchema(0, fields...), func(batch arrow.RecordBatch) error {
		keys := batch.Column(len(open)).(*array.String)
		for i, c := range open {
			if c != nil && r.keepsValue(batch.Column(i), keys) {
				found, open[i], left = append(found, c.ids()...), nil, left-1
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

// keepsValue reports whether a column has a value in a row of no asset, or of one in the record.
func (r *record) keepsValue(values arrow.Array, keys *array.String) bool {
	for row := range values.Len() {
		if !values.IsValid(row) {
			continue
		}
		if _, stays := r.Assets[keys.Value(row)]; stays || keys.IsNull(row) {
			return true
		}
	}
	return false
}

// checkReplaceable refuses to replace an asset whose rows another engine seems to have written
// again without their key, because the file's rows would then be there twice.
func (x *existing) checkReplaceable(key string) error {
	mayHold := func(entry iceberg.ManifestEntry) bool {
		lower, upper := x.assetBounds(entry.DataFile())
		return upper == "" || lower <= key && key <= upper
	}
	if slices.ContainsFunc(x.dropped, mayHold) || slices.ContainsFunc(x.rewritten, mayHold) ||
		!slices.ContainsFunc(x.kept, func(entry iceberg.ManifestEntry) bool { return mayLackAsset(entry.DataFile(), x.assetField) }) {
		return nil
	}
	name, _ := x.txn.Base().CurrentSchema().FindColumnName(x.assetField)
	return fmt.Errorf("%w: %s: another engine has removed its rows and written rows without %s, so adding it may repeat them. "+
		"Delete those rows with that engine, or keep them with 'firn add --force'", ErrIncompatible, key, name)
}
