package history

import (
	"context"
	"maps"
	"slices"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/schematree"
)

// ColumnNotes is what a [Record] said about some columns.
type ColumnNotes struct {
	Geometry    []GeometryField  `json:"geometry,omitempty"`
	SourceTypes map[int]string   `json:"source_types,omitempty"`
	FormerNames map[int][]string `json:"former_names,omitempty"`
}

// noteDisplaced keeps what the record before a migration said about the columns that it dropped or converted.
func (r *Record) noteDisplaced(migration string, before *Record, had, has map[int]*schematree.Field) {
	dropped := func(id int) bool { return had[id] != nil && has[id] == nil }
	notes := ColumnNotes{slices.Clone(before.Geometry), maps.Clone(before.SourceTypes), maps.Clone(before.FormerNames)}
	notes.Geometry = slices.DeleteFunc(notes.Geometry, func(g GeometryField) bool { return !dropped(g.ID) })
	maps.DeleteFunc(notes.SourceTypes, func(id int, _ string) bool { return !dropped(id) && r.SourceTypes[id] != "" })
	maps.DeleteFunc(notes.FormerNames, func(id int, _ []string) bool { return !dropped(id) })
	if len(notes.Geometry)+len(notes.SourceTypes)+len(notes.FormerNames) > 0 {
		r.Displaced[migration] = notes
	}
}

// before returns the record of the last version without a migration. If that has been pruned, it has only the notes that
// the migration displaced. It then owns no column, so adds keep every one that comes back.
func (r *Record) before(ctx context.Context, txn *lake.Txn, migration string) (*Record, error) {
	store, err := txn.Store(ctx)
	if err != nil {
		return nil, err
	}
	meta := txn.Base()
	for snapshot := range lake.Ancestry(meta, meta.CurrentSnapshot()) {
		if NumberOf(snapshot) == "" {
			continue
		}
		if then, err := readRecord(ctx, store, meta, snapshot); err != nil || !slices.Contains(then.Migrations, migration) {
			return then, err
		}
	}
	notes := r.Displaced[migration]
	return &Record{Geometry: notes.Geometry, SourceTypes: notes.SourceTypes, FormerNames: notes.FormerNames}, nil
}

// restoreColumnState resets what the record says about the columns that a downgrade touched to its state before the upgrade.
func (r *Record) restoreColumnState(before *Record, touched []int) {
	for _, id := range slices.Compact(slices.Sorted(slices.Values(touched))) {
		if slices.Contains(before.Owned, id) && !r.someFileLost(before, id) {
			r.Owned = append(r.Owned, id)
		}
		if original, ok := before.SourceTypes[id]; ok {
			r.SourceTypes[id] = original
		}
		if len(r.FormerNames[id]) == 0 && len(before.FormerNames[id]) > 0 {
			r.FormerNames[id] = before.FormerNames[id]
			r.Dropped = slices.DeleteFunc(r.Dropped, func(d DroppedColumn) bool {
				return slices.Contains(before.FormerNames[id], d.Name) && !slices.Contains(before.Dropped, d)
			})
		}
		isID := func(g GeometryField) bool { return g.ID == id }
		if at := slices.IndexFunc(before.Geometry, isID); at >= 0 && !slices.ContainsFunc(r.Geometry, isID) {
			r.Geometry = append(r.Geometry, before.Geometry[at])
		}
	}
}

// someFileLost reports whether an asset has been added without a field that it had before. Its rows may still have values
// in that field, which later adds keep only if they do not own it.
func (r *Record) someFileLost(before *Record, field int) bool {
	keys := KeysByID(before.Assets)
	for _, asset := range r.Assets {
		if slices.Contains(before.Assets[keys[asset.ID]].Fields, field) && !slices.Contains(asset.Fields, field) {
			return true
		}
	}
	return false
}
