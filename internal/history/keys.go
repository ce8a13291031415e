package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/schematree"
	"github.com/firn/firn/internal/rows/delta"
)

// AssetRows receives a batch of rows. The function assetOf returns a row's asset id, or "" if another engine wrote the row.
type AssetRows func(batch arrow.RecordBatch, assetOf func(row int) string) error

// ReadWithAssets reads some fields of a scan's rows.
func ReadWithAssets(ctx context.Context, s *scan.Scan, assetField int, fields []iceberg.NestedField, emit AssetRows) error {
	schema := columns.ArrowSchema(iceberg.NewSchema(0, fields...))
	return s.Read(ctx, iceberg.NewSchema(0, append(slices.Clip(fields), AssetKeyField(assetField))...), func(batch arrow.RecordBatch) error {
		ids, id := batch.Column(len(fields)).(*array.String), ""
		return emit(array.NewRecordBatch(schema, batch.Columns()[:len(fields)], batch.NumRows()), func(row int) string {
			if ids.IsNull(row) {
				return ""
			}
			if ids.Value(row) != id {
				id = strings.Clone(ids.Value(row)) // a copy, or it would pin the batch
			}
			return id
		})
	})
}

// KeyColumns returns the top-level columns that are, or hold, a schema's identifier fields.
func KeyColumns(schema *iceberg.Schema) (fields []iceberg.NestedField) {
	for _, c := range schematree.Of(schema).Members {
		if c.HoldsAny(schema.IdentifierFieldIDs) {
			fields = append(fields, c.NestedField)
		}
	}
	return fields
}

// KeyFaults describes the null keys of some rows, and a few of the repeated ones.
type KeyFaults struct {
	Texts   []string
	Repeats []delta.RepeatedKey
}

// FindKeyFaults reports null and repeated keys, once all rows have been added to keys. If there are repeats, it calls reread
// to go through the rows again and find their values.
func FindKeyFaults(ctx context.Context, keys *delta.Keys, assets map[string]Asset, reread func(func(arrow.RecordBatch) error) error) (faults KeyFaults, err error) {
	const mostListed = 5
	keyOf := KeysByID(assets)
	name := func(id string) string { return cmp.Or(keyOf[id], OutsideRows) }
	for null, rows := range keys.Nulls {
		if len(faults.Texts) < mostListed {
			faults.Texts = append(faults.Texts, fmt.Sprintf("%s is null in %s (%d of its rows)", null.Column, name(null.Asset), rows))
		}
	}
	var total int64
	if faults.Repeats, total, err = keys.Repeats(ctx, mostListed); err != nil || total == 0 {
		return faults, err
	}
	if err := reread(func(batch arrow.RecordBatch) error { return keys.Spell(batch, faults.Repeats) }); err != nil {
		return faults, err
	}
	slices.SortFunc(faults.Repeats, func(a, b delta.RepeatedKey) int {
		return cmp.Or(len(a.Value)-len(b.Value), cmp.Compare(a.Value, b.Value))
	})
	for _, repeat := range faults.Repeats {
		first, second := name(repeat.Assets[0]), name(repeat.Assets[1])
		text := fmt.Sprintf("%s is in both %s and %s", repeat.Value, min(first, second), max(first, second))
		if first == second {
			text = fmt.Sprintf("%s is in %s more than once", repeat.Value, first)
		}
		faults.Texts = append(faults.Texts, text)
	}
	if more := total - int64(len(faults.Repeats)); more > 0 {
		faults.Texts = append(faults.Texts, fmt.Sprintf("other keys are repeated too (%d more)", more))
	}
	return faults, nil
}

// BadKey is the kind of [Problem] that a null or repeated key is.
const BadKey ProblemKind = "bad-key"

// checkKey describes the null and repeated keys of a table as it is now.
func checkKey(ctx context.Context, tbl *table.Table, r *Record) ([]string, error) {
	const memory = 64 << 20
	schema := tbl.Schema()
	s, err := scan.New(ctx, tbl, tbl.CurrentSnapshot())
	if err != nil {
		return nil, err
	}
	defer s.Close()
	keys := delta.NewKeys(columns.ArrowSchema(schema), schema.IdentifierFieldIDs, memory)
	defer keys.Close()
	read := func(emit AssetRows) error { return ReadWithAssets(ctx, s, r.AssetField(), KeyColumns(schema), emit) }
	err = read(func(batch arrow.RecordBatch, assetOf func(int) string) error {
		return keys.Add(batch, func(row int) delta.Owner { return delta.Owner{Asset: assetOf(row)} })
	})
	if err != nil {
		return nil, err
	}
	faults, err := FindKeyFaults(ctx, keys, r.Assets, func(spell func(arrow.RecordBatch) error) error {
		return read(func(batch arrow.RecordBatch, _ func(int) string) error { return spell(batch) })
	})
	return faults.Texts, err
}

// verifyKey finds the null and repeated keys of a collection as it is now, which other engines do not prevent.
func (b *Tables) verifyKey(ctx context.Context, tbl *table.Table) (problems []Problem, err error) {
	if len(tbl.Schema().IdentifierFieldIDs) == 0 {
		return nil, nil
	}
	h, err := readHead(ctx, lake.On(b.Catalog, tbl))
	if err != nil {
		return nil, err
	}
	texts, err := checkKey(ctx, tbl, h.Record)
	for _, text := range texts {
		problems = append(problems, Problem{Kind: BadKey, Location: tbl.Location(), Text: "each row needs a key of its own, but " + text})
	}
	return problems, err
}
