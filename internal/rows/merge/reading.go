package merge

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/schematree"
	"github.com/firn/firn/internal/rows/delta"
)

// absentID is a field id that no file has, above those that tables give out and below those that Iceberg reserves.
const absentID = math.MaxInt32 - 1_000_000

// projection reads a side's rows in some columns of the merge.
type projection struct {
	// stored has the names of wanted, but the ids and types that the side's files have.
	stored *iceberg.Schema
	wanted *arrow.Schema
	// asStored means that no value moves to another field id, so the row hashes stored in the files are still valid.
	asStored bool
}

// project returns a projection of a side onto merged fields. The fields whose ids are in empty are read as nulls.
func (v *Versions) project(side int, fields []*field, empty []int) projection {
	p := projection{wanted: v.arrowSchema(fields), asStored: true}
	absent := absentID
	var stored func(f *field, isEmpty bool) iceberg.NestedField
	stored = func(f *field, isEmpty bool) iceberg.NestedField {
		own := iceberg.NestedField{Name: f.Name, Type: f.Type}
		if isEmpty = isEmpty || !f.State.readable[side] || slices.Contains(empty, f.ID); isEmpty {
			absent++
			own.ID = absent
		} else if own.ID = f.State.of[side].ID; own.ID != f.ID {
			own.Type, p.asStored = f.State.of[side].Type, false
		}
		if f.Kind() != schematree.Primitive {
			var members []iceberg.NestedField
			for _, member := range f.Members {
				members = append(members, stored(member, isEmpty))
			}
			own.Type = schematree.Nested(f.Kind(), members)
		}
		return own
	}
	var all []iceberg.NestedField
	for _, f := range fields {
		all = append(all, stored(f, false))
	}
	p.stored = iceberg.NewSchema(0, all...)
	return p
}

// arrowSchema returns the fields in Arrow, marked with their source types as in [history.View.ArrowSchema].
func (v *Versions) arrowSchema(fields []*field) *arrow.Schema {
	var all []arrow.Field
	original := map[int]string{}
	for _, top := range fields {
		all = append(all, columns.ArrowField(top.Field(nil)))
		for f := range top.All() {
			original[f.ID] = v.sides[f.State.from].Record.SourceTypes[f.ID]
		}
	}
	return arrow.NewSchema(columns.MapFields(all, func(field arrow.Field) arrow.Field { return withSourceType(field, original[columns.FieldID(field)]) }), nil)
}

// conformByName gives a batch the columns of a schema, with nulls in those that it lacks.
func conformByName(batch arrow.RecordBatch, schema *arrow.Schema) (arrow.RecordBatch, error) {
	data := make([]arrow.ArrayData, schema.NumFields())
	for i, field := range schema.Fields() {
		at := batch.Schema().FieldIndices(field.Name)
		if len(at) == 0 {
			data[i] = columns.Nulls(field.Type, int(batch.NumRows())).Data()
			continue
		}
		values, err := convert(batch.Column(at[0]), field.Type)
		if err != nil {
			return nil, unmergeable("column %s: %v", field.Name, err)
		}
		data[i] = values.Data()
	}
	return columns.NewBatch(schema, data, int(batch.NumRows())), nil
}

// read passes emit some rows of a side, in the order of [rowSet.filter].
func (v *version) read(ctx context.Context, rows rowSet, p projection, emit func(arrow.RecordBatch) error) error {
	if len(rows) == 0 {
		return nil
	}
	s, err := v.scanOf(ctx, rows)
	if err != nil {
		return err
	}
	return s.Read(ctx, p.stored, func(batch arrow.RecordBatch) error {
		batch, err := conformByName(batch, p.wanted)
		if err != nil {
			return err
		}
		return emit(batch)
	})
}

// hashes returns the first 64 bits of each row's hash, in the order of [rowSet.filter].
func (v *version) hashes(ctx context.Context, rows rowSet, p projection) ([]uint64, error) {
	hashes := make([]uint64, 0, rows.count())
	if !p.asStored {
		err := v.read(ctx, rows, p, func(batch arrow.RecordBatch) error {
			hashes = appendHashes(hashes, batch)
			return nil
		})
		return hashes, err
	}
	hashes = hashes[:cap(hashes)]
	firsts, total := map[string]int{}, 0
	for _, location := range rows.locations() {
		firsts[location], total = total, total+int(rowSet{location: rows[location]}.count())
	}
	fields := columns.ArrowSchema(p.stored).Fields()
	return hashes, v.eachGroup(ctx, rows, func(ctx context.Context, g *scan.RowGroup) error {
		location, first := g.File().FilePath(), int(g.FirstRow())
		mask := rows[location]
		all, err := delta.GroupHashes(ctx, g, fields)
		if err != nil {
			return err
		}
		next := firsts[location] + bitutil.CountSetBits(mask, 0, first)
		for i, hash := range all {
			if bitutil.BitIsSet(mask, first+i) {
				hashes[next], next = hash[0], next+1
			}
		}
		return nil
	})
}

func appendHashes(hashes []uint64, batch arrow.RecordBatch) []uint64 {
	for _, hash := range delta.Rows(batch) {
		hashes = append(hashes, hash[0])
	}
	return hashes
}

// eachGroup concurrently visits the row groups that hold any of the given rows.
func (v *version) eachGroup(ctx context.Context, rows rowSet, visit func(context.Context, *scan.RowGroup) error) error {
	if len(rows) == 0 {
		return nil
	}
	var files []iceberg.ManifestEntry
	for _, location := range rows.locations() {
		files = append(files, v.files[location])
	}
	return v.scan.Of(files).EachGroup(ctx, func(ctx context.Context, g *scan.RowGroup) error {
		if bitutil.CountSetBits(rows[g.File().FilePath()], int(g.FirstRow()), int(g.Rows())) == 0 {
			return nil
		}
		return visit(ctx, g)
	})
}

// filesWith returns the given rows whose data file has a row group that passes the test.
func (v *version) filesWith(ctx context.Context, rows rowSet, test func(*scan.RowGroup) bool) (rowSet, error) {
	var mu sync.Mutex
	found := rowSet{}
	err := v.eachGroup(ctx, rows, func(_ context.Context, g *scan.RowGroup) error {
		mu.Lock()
		defer mu.Unlock()
		if location := g.File().FilePath(); found[location] == nil && test(g) {
			found[location] = rows[location]
		}
		return nil
	})
	return found, err
}

// mayHaveValues reports whether a row group has anything but nulls in a field.
func mayHaveValues(g *scan.RowGroup, of *schematree.Field) bool {
	return g.HasField(of.ID) && (of.Kind() != schematree.Primitive || !g.Ranges(columns.ArrowField(of.NestedField)).AllNull)
}

// filesOf lists the data files that may have rows of an asset.
func (v *version) filesOf(id string) []iceberg.ManifestEntry {
	return slices.DeleteFunc(slices.Clone(v.scan.Files), func(entry iceberg.ManifestEntry) bool {
		only, known := v.onlyAsset(entry.DataFile())
		return known && only != id
	})
}

func highestIn(batch arrow.RecordBatch) int64 {
	return slices.Max(batch.Column(0).(*array.Int64).Int64Values())
}

// highestNumber returns the greatest number in any data file of an asset, on either side.
func (v *Versions) highestNumber(ctx context.Context, a *tracked, number *field) (highest int64, err error) {
	for _, side := range []int{Ours, Theirs} {
		of, version := number.State.of[side], v.sides[side]
		if of == nil || !of.Type.Equals(number.Type) {
			continue
		}
		numbers := columns.ArrowField(of.NestedField)
		err := version.scan.Of(version.filesOf(a.ids[side])).RowGroups(ctx, func(g *scan.RowGroup) error {
			most, known := g.Ranges(numbers).Max.(int64)
			if highest = max(highest, most); known || !mayHaveValues(g, of) {
				return nil
			}
			return g.Read(ctx, arrow.NewSchema([]arrow.Field{numbers}, nil), func(batch arrow.RecordBatch) error {
				highest = max(highest, highestIn(batch))
				return nil
			})
		})
		if err != nil {
			return 0, err
		}
	}
	return highest, nil
}

// allRows is like [findRows], but includes the rows that both sides share. It caches the result.
func (v *Versions) allRows(ctx context.Context) (_ [3]map[string]rowSet, err error) {
	if v.all[Base] == nil {
		v.all, err = findRows(ctx, v.sides, true)
	}
	return v.all, err
}
