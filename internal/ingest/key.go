package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/schematree"
	"github.com/firn/firn/internal/rows/delta"
)

// changesKey reports whether the publication asks for another key than a schema has.
func (p Publication) changesKey(schema *iceberg.Schema) bool {
	if len(p.Key) == 0 {
		return p.NoKey && len(schema.IdentifierFieldIDs) > 0
	}
	ids, err := findKey(schematree.Of(schema), p.Key)
	return err != nil || !slices.Equal(ids, slices.Sorted(slices.Values(schema.IdentifierFieldIDs)))
}

// findKey returns the ids of the columns that a user names, in order.
func findKey(root *schematree.Field, names []string) (ids []int, err error) {
	for _, name := range names {
		if c := root.Find(root.Split(name, nil), nil); c != nil {
			ids = append(ids, c.ID)
			continue
		}
		field, err := columns.Find(columns.ArrowSchema(iceberg.NewSchema(0, root.Fields(nil)...)).Fields(), name)
		if err != nil {
			return nil, fmt.Errorf("%w: key: %w", history.ErrIncompatible, err)
		}
		ids = append(ids, columns.FieldID(field))
	}
	return slices.Compact(slices.Sorted(slices.Values(ids))), nil
}

// releaseKey clears the present key, and lets adds change its columns again.
func (e *evolution) releaseKey(contract *change.Contract) error {
	changes := []change.Change{change.SetIdentifierFields{}}
	for _, id := range e.Shape.Schema.IdentifierFieldIDs {
		path := schematree.Of(e.Shape.Schema).ByID(id).Names()
		if wanted := contractColumn(contract, path[0]); slices.Contains(e.record.Owned, id) && (wanted == nil || !wanted.Required) {
			changes = append(changes, change.SetNullable{Path: path, Nullable: true})
		}
	}
	_, err := e.change(changes...)
	return err
}

func contractColumn(contract *change.Contract, name string) *change.Column {
	if contract != nil {
		if at := slices.IndexFunc(contract.Columns, func(c change.Column) bool { return c.Name == name }); at >= 0 {
			return &contract.Columns[at]
		}
	}
	return nil
}

// declareKey makes columns the identifier fields, which Iceberg wants required. The rows are checked later.
func (e *evolution) declareKey(p Publication) error {
	root := schematree.Of(e.Shape.Schema, e.record.Hidden()...)
	ids, err := findKey(root, p.Key)
	if err != nil {
		return err
	}
	var changes []change.Change
	var key change.SetIdentifierFields
	var names []string
	for _, id := range ids {
		c := root.ByID(id)
		if c.Kind() != schematree.Primitive || c.IsRepeated() || arrow.IsFloating(columns.ArrowType(c.Type).ID()) {
			return fmt.Errorf("%w: key: column %s is %s, which Iceberg does not allow in a key; choose a column of whole numbers, text or dates",
				history.ErrIncompatible, c.Path(), change.FormatType(c.Type))
		}
		key.Columns, names = append(key.Columns, c.Names()), append(names, c.Path())
		for ; c.Parent != nil; c = c.Parent {
			changes = append(changes, change.SetNullable{Path: c.Names()})
		}
	}
	if p.Contract != nil && p.Contract.IdentifierFields != nil && (len(p.Contract.IdentifierFields) != len(ids) ||
		slices.ContainsFunc(p.Contract.IdentifierFields, func(path change.Path) bool { return !slices.Contains(names, strings.Join(path, ".")) })) {
		return fmt.Errorf("%w: the collection's contract states its key; change identifier_fields there", history.ErrIncompatible)
	}
	e.noteKey(names)
	_, err = e.change(append(changes, key)...)
	return err
}

// noteKey adds a notice about a new key.
func (e *evolution) noteKey(names []string) {
	text := "key cleared"
	if len(names) > 0 {
		text = "key set to " + strings.Join(names, ", ")
	}
	e.differences = append(e.differences, SchemaChange{Kind: "other", Difference: history.Difference{Text: text}})
}

// isSpare reports whether a row-number column of this name need not be stored, because the next version has a key that
// does not include it.
func (e *evolution) isSpare(name string, p Publication) bool {
	hasKey := len(p.Key) > 0 || len(e.Shape.Schema.IdentifierFieldIDs) > 0 || p.Contract != nil && len(p.Contract.IdentifierFields) > 0
	c := e.columnsByName().find(name)
	return hasKey && (c == nil || !c.Required) && contractColumn(p.Contract, name) == nil &&
		!slices.ContainsFunc(p.Key, func(part string) bool {
			return strings.EqualFold(part, name) || c != nil && strings.EqualFold(part, c.Name)
		})
}

// forgetNumbering removes an unneeded row-number column from the unchanged assets.
func (e *evolution) forgetNumbering(p Publication) {
	spare := map[int]bool{}
	for _, c := range e.root.Members {
		spare[c.ID] = source.IsNumberingName(c.Name) && e.isSpare(c.Name, p)
	}
	for key, asset := range e.record.Assets {
		id := asset.Numbering
		if fid := e.root.Named("fid", nil); asset.Sketched == 0 && asset.Format == "GeoPackage" && fid != nil { // record format 1 does not say
			id = fid.ID
		}
		if spare[id] {
			asset.Fields, asset.Numbering = slices.DeleteFunc(slices.Clone(asset.Fields), func(other int) bool { return other == id }), 0
			e.record.Assets[key], e.droppedNumbering = asset, e.root.ByID(id).Name
		}
	}
}

// numberingColumns returns the ids of the columns that, by their names, may only number rows.
func numberingColumns(schema *arrow.Schema) map[int]bool {
	ids := map[int]bool{}
	for _, field := range schema.Fields() {
		if source.IsNumberingName(field.Name) {
			ids[columns.FieldID(field)] = true
		}
	}
	return ids
}

// keyCheck refuses a version that would add a null or repeated key.
type keyCheck struct {
	*delta.Keys
	e     *evolution
	files *existing
	// written holds the files of new rows whose keys have not been added, and inputs those whose keys have.
	written []iceberg.DataFile
	inputs  []*Binding
}

func (k *keyCheck) run(ctx context.Context, hasNewRows bool) error {
	// Repeated keys that other engines wrote do not stop an add of other rows.
	isSameKey := slices.Equal(slices.Sorted(slices.Values(k.e.Shape.Schema.IdentifierFieldIDs)), slices.Sorted(slices.Values(k.files.txn.Base().CurrentSchema().IdentifierFieldIDs)))
	if isSameKey && !hasNewRows {
		return nil
	}
	err := k.readTable(ctx, func(batch arrow.RecordBatch, assetOf func(int) string, stays bool) error {
		return k.Add(batch, func(row int) delta.Owner { return delta.Owner{Asset: assetOf(row), Stored: stays && isSameKey} })
	})
	if err != nil {
		return err
	}
	faults, err := history.FindKeyFaults(ctx, k.Keys, k.e.record.Assets, func(spell func(arrow.RecordBatch) error) error {
		err := k.readTable(ctx, func(batch arrow.RecordBatch, _ func(int) string, _ bool) error { return spell(batch) })
		for _, b := range k.inputs {
			err = errors.Join(err, b.EachBatch(ctx, b.Source.ReadTransient, k.Schema, b.FieldNames(), spell))
		}
		return err
	})
	if err != nil || len(faults.Texts) == 0 {
		return err
	}
	keyOf := history.KeysByID(k.e.record.Assets)
	for _, b := range slices.Backward(k.e.Bindings) {
		for _, repeat := range faults.Repeats {
			if at := slices.Index(repeat.Assets[:], b.ID); at >= 0 && b.isNew() && repeat.Assets[1-at] != b.ID && keyOf[repeat.Assets[1-at]] != "" {
				return &RepeatError{File: b.Key, Of: keyOf[repeat.Assets[1-at]], Key: repeat.Value}
			}
		}
	}
	return fmt.Errorf("%w: each row needs a key of its own:\n  %s\nCorrect the rows, or choose another key with --key", history.ErrIncompatible, strings.Join(faults.Texts, "\n  "))
}

// readTable reads the keys of the rows that stay, and of the written files.
func (k *keyCheck) readTable(ctx context.Context, emit func(batch arrow.RecordBatch, assetOf func(int) string, stays bool) error) error {
	x, fields := k.files, history.KeyColumns(k.e.Shape.Schema)
	if err := x.list(ctx); err != nil {
		return err
	}
	err := x.read(ctx, x.withFate(kept, rewritten), fields, func(batch arrow.RecordBatch, assetOf func(int) string) error {
		var rows []int
		keep := make([]bool, batch.NumRows())
		for row := range keep {
			if keep[row] = !x.leaving[assetOf(row)]; keep[row] {
				rows = append(rows, row)
			}
		}
		return columns.Keeping(keep, func(batch arrow.RecordBatch) error {
			return emit(batch, func(row int) string { return assetOf(rows[row]) }, true)
		})(batch)
	})
	if err != nil || len(k.written) == 0 {
		return err
	}
	store, err := x.txn.Store(ctx)
	if err != nil {
		return err
	}
	entries := make([]iceberg.ManifestEntry, len(k.written))
	for i, file := range k.written {
		entries[i] = iceberg.NewManifestEntryBuilder(iceberg.EntryStatusADDED, nil, file).Build()
	}
	written := scan.OfFiles(ctx, store, x.txn.Base(), entries, nil)
	defer written.Close()
	return history.ReadWithAssets(ctx, written, x.assetField, fields, func(batch arrow.RecordBatch, assetOf func(int) string) error { return emit(batch, assetOf, false) })
}
