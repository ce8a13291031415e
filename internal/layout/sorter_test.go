package layout

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/firn/firn/internal/format/parquet/pq"
	"github.com/firn/firn/internal/format/parquet/pqread"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
)

var mixedSchema = arrow.NewSchema([]arrow.Field{
	{Name: "geometry", Type: arrow.BinaryTypes.Binary, Nullable: true},
	{Name: "text", Type: arrow.BinaryTypes.String, Nullable: true},
	{Name: "flag", Type: arrow.FixedWidthTypes.Boolean, Nullable: true},
	{Name: "price", Type: &arrow.Decimal128Type{Precision: 20}, Nullable: true},
	{Name: "parts", Nullable: true, Type: arrow.ListOf(arrow.StructOf(
		arrow.Field{Name: "n", Type: arrow.PrimitiveTypes.Int32, Nullable: true},
		arrow.Field{Name: "tags", Type: arrow.MapOf(arrow.BinaryTypes.String, arrow.PrimitiveTypes.Float64), Nullable: true},
	))},
}, nil)

func mixedRow(random *rand.Rand) map[string]any {
	point := geo.AppendHeader(nil, geo.Point)
	for range 2 {
		point = binary.LittleEndian.AppendUint64(point, math.Float64bits(float64(random.IntN(20))))
	}
	parts := make([]any, random.IntN(3))
	for i := range parts {
		parts[i] = map[string]any{"n": random.IntN(99), "tags": []any{map[string]any{"key": "k", "value": random.IntN(9)}}[:random.IntN(2)]}
	}
	row := map[string]any{
		"geometry": point, "text": strings.Repeat("ab", random.IntN(1+random.IntN(90))), "flag": random.IntN(2) == 0,
		"price": fmt.Sprint(random.Int64()), "parts": parts,
	}
	delete(row, mixedSchema.Field(random.IntN(mixedSchema.NumFields())).Name)
	return row
}

func mixedBatch(t rapid.TB, random *rand.Rand, count int) arrow.RecordBatch {
	rows := make([]any, count)
	for i := range rows {
		rows[i] = mixedRow(random)
	}
	text, _ := json.Marshal(rows)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, mixedSchema, bytes.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return batch
}

func rowTexts(columns []arrow.Array) []string {
	texts := make([]string, columns[0].Len())
	for _, column := range columns {
		for row := range texts {
			texts[row] += column.ValueStr(row) + "|"
		}
	}
	return texts
}

// asTransient passes a batch through a Parquet file, and reads it back as transient batches.
func asTransient(t interface{ Context() context.Context }, batch arrow.RecordBatch, emit func(arrow.RecordBatch) error) error {
	var file bytes.Buffer
	table := array.NewTableFromRecords(mixedSchema, []arrow.RecordBatch{batch})
	if err := pqarrow.WriteTable(table, &file, batch.NumRows(), nil, pqarrow.DefaultWriterProps()); err != nil {
		return err
	}
	f, err := pqread.Open(t.Context(), bytes.NewReader(file.Bytes()), int64(file.Len()), pqread.Options{})
	if err != nil {
		return err
	}
	parts, err := f.Split(0, 1)
	if err != nil {
		return err
	}
	return parts[0].ReadTransient(t.Context(), func(column int) bool { return column == 0 }, emit)
}

// readBack returns the columns of a file, as Arrow's own reader finds them.
func readBack(t rapid.TB, file []byte) (found []arrow.Array) {
	table, err := pqarrow.ReadTable(context.Background(), bytes.NewReader(file), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	for i := 0; err == nil && i < int(table.NumCols()); i++ {
		var column arrow.Array
		column, err = array.Concatenate(table.Column(i).Data().Chunks(), memory.DefaultAllocator)
		found = append(found, column)
	}
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestEveryRowComesOutOnceAndInOrderWhateverTheBudget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		meta := &geo.Metadata{Primary: "geometry", Columns: []geo.Column{{Name: "geometry"}}}
		s, err := NewSorter(mixedSchema, meta, rapid.SampledFrom([]int64{1, 4000, 20_000, 1 << 30}).Draw(t, "budget"))
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		s.groupBytes = rapid.SampledFrom([]int{2000, 1 << 20}).Draw(t, "groupBytes")
		add := func(batch arrow.RecordBatch) error { return s.Add(t.Context(), "a", batch) }
		var want []string
		for range rapid.IntRange(1, 8).Draw(t, "batches") {
			batch := mixedBatch(t, random, 1+random.IntN(1+random.IntN(400)))
			if random.IntN(2) == 0 {
				err = asTransient(t, batch, add)
			} else {
				batch = batch.NewSlice(random.Int64N(batch.NumRows()), batch.NumRows())
				err = add(batch)
			}
			if err != nil {
				t.Fatal(err)
			}
			want = append(want, rowTexts(batch.Columns())...)
		}

		var file bytes.Buffer
		var positions []uint64
		w, _ := pq.NewWriter(&file, mixedSchema)
		groups := s.newCutter(func(g *group) error {
			encoded, err := pq.EncodeColumns(s.stored, s.unpack(g).held, len(g.records), pq.Fast)
			if positions = append(positions, g.positions...); err != nil {
				return err
			}
			return w.Append(encoded)
		})
		s.sortHeld(0)
		err = errors.Join(s.visitSorted(t.Context(), s.assets["a"], groups.add), groups.flush())
		if _, closeErr := w.Close(nil); err != nil || closeErr != nil {
			t.Fatal(err, closeErr)
		}
		got := rowTexts(readBack(t, file.Bytes()))
		slices.Sort(got)
		if slices.Sort(want); !slices.IsSorted(positions) || !slices.Equal(got, want) {
			t.Fatalf("positions %v\ngot  %q\nwant %q", positions, got, want)
		}
	})
}

func TestRowsAddedFromManyGoroutinesAreAllWritten(t *testing.T) {
	s, err := NewSorter(mixedSchema, &geo.Metadata{Primary: "geometry", Columns: []geo.Column{{Name: "geometry"}}}, 200_000)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	s.groupBytes = 20_000
	var adding errgroup.Group
	var want []string
	for seed := range uint64(16) {
		batch := mixedBatch(t, rand.New(rand.NewPCG(seed, 0)), 300)
		want = append(want, rowTexts(batch.Columns())...)
		adding.Go(func() error {
			return asTransient(t, batch, func(transient arrow.RecordBatch) error { return s.Add(t.Context(), "a", transient) })
		})
	}
	var file bytes.Buffer
	w, _ := pq.NewWriter(&file, mixedSchema)
	err = errors.Join(adding.Wait(), s.Groups(t.Context(), "a", w.Append))
	if _, closeErr := w.Close(nil); err != nil || closeErr != nil || s.spills == 0 {
		t.Fatal(err, closeErr, s.spills)
	}
	got := rowTexts(readBack(t, file.Bytes()))
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("%d rows came out, which are not the %d that went in", len(got), len(want))
	}
}

func TestRetiredColumnsAreNullAndMembersFollowTheTable(t *testing.T) {
	field := func(id int, name string, t iceberg.Type) iceberg.NestedField {
		return iceberg.NestedField{ID: id, Name: name, Type: t}
	}
	list := func(id int, of ...iceberg.NestedField) iceberg.Type {
		return &iceberg.ListType{ElementID: id, Element: &iceberg.StructType{FieldList: of}}
	}
	long := iceberg.PrimitiveTypes.Int64
	held := columns.ArrowSchema(iceberg.NewSchema(0, field(1, "s", &iceberg.StructType{FieldList: []iceberg.NestedField{
		field(2, "n", long), field(3, "items", list(4, field(5, "a", long))),
	}})))
	whole := iceberg.NewSchema(0, field(8, "gone", list(9, field(10, "a", long))), field(1, "s", &iceberg.StructType{FieldList: []iceberg.NestedField{
		field(6, "old", long), field(2, "n", long), field(3, "items", list(4, field(7, "was", long), field(5, "a", long))),
	}}))
	const rows = `[{}, {"s": {"n": 1}}, {"s": {"items": []}}, {"s": {"items": [{"a": 2}, null, {}]}}]`
	batch, _, _ := array.RecordFromJSON(memory.DefaultAllocator, held, strings.NewReader(rows))
	want, _, _ := array.RecordFromJSON(memory.DefaultAllocator, columns.ArrowSchema(whole), strings.NewReader(rows))

	var file bytes.Buffer
	s, _ := NewSorter(held, nil, 1<<20)
	w, _ := pq.NewWriter(&file, want.Schema())
	complete, err := s.newCompletion(whole, onLocalDisk(t, whole))
	if err = errors.Join(err, s.Add(t.Context(), "a", batch)); err != nil {
		t.Fatal(err)
	}
	groups := s.newCutter(func(g *group) error {
		encoded, err := complete.encode(g, "a")
		return errors.Join(err, w.Append(encoded))
	})
	s.sortHeld(0)
	err = errors.Join(s.visitSorted(t.Context(), s.assets["a"], groups.add), groups.flush())
	if _, closeErr := w.Close(nil); err != nil || closeErr != nil {
		t.Fatal(err, closeErr)
	}
	if got := rowTexts(readBack(t, file.Bytes())); !slices.Equal(got, rowTexts(want.Columns())) {
		t.Errorf("got  %q\nwant %q", got, rowTexts(want.Columns()))
	}
}

func onLocalDisk(t *testing.T, schema *iceberg.Schema) Target {
	meta, err := table.NewMetadata(schema, iceberg.UnpartitionedSpec, table.UnsortedSortOrder, "file://"+t.TempDir(), nil)
	if err != nil {
		t.Fatal(err)
	}
	return Target{Meta: meta}
}

func TestATableWhoseColumnsAreAllRetiredCanBeWritten(t *testing.T) {
	s, err := NewSorter(arrow.NewSchema(nil, nil), nil, 1<<20)
	if err == nil {
		whole := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "geohash_3", Type: iceberg.PrimitiveTypes.String})
		_, err = s.newCompletion(whole, onLocalDisk(t, whole))
	}
	if err != nil {
		t.Error(err)
	}
}

func TestARowIsInTheCellOfItsCentroid(t *testing.T) {
	column := geometryColumns(mixedSchema, &geo.Metadata{Primary: "geometry", Columns: []geo.Column{{Name: "geometry"}}})[0]
	rapid.Check(t, func(t *rapid.T) {
		x, y := rapid.Float64Range(-200, 359).Draw(t, "x"), rapid.Float64Range(-89, 89).Draw(t, "y")
		w, h := rapid.Float64Range(1e-6, 0.5).Draw(t, "width"), rapid.Float64Range(1e-6, 0.3).Draw(t, "height")
		wkb, _ := geo.ParseWKT(nil, fmt.Appendf(nil, "POLYGON ((%v %v, %v %v, %v %v, %[1]v %[2]v))", x, y, x+w, y, x, y+h))
		shape, _ := geo.Measure(wkb, false)
		if got, want := geohash(column.position(shape, wkb), 4), geohash(geo.CurveLonLat(shape.Centroid(wkb, false)), 4); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}

func TestRadixSortIsStable(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	entries := make([]entry, 10_000)
	for i := range entries {
		entries[i] = entry{position: min(random.Uint64N(nowhere+nowhere/8), nowhere) >> random.IntN(60), row: uint32(i)}
	}
	want := slices.Clone(entries)
	slices.SortStableFunc(want, func(a, b entry) int { return int(int64(a.position) - int64(b.position)) })
	if !slices.Equal(radixSort([][]entry{entries[:7], nil, entries[7:]}), want) {
		t.Error("the order differs from a stable sort's")
	}
}
