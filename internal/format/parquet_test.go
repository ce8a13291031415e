package format

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

func batchOf(t testing.TB, rows string, fields ...arrow.Field) arrow.RecordBatch {
	t.Helper()
	for i := range fields {
		fields[i].Nullable = true
	}
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(rows))
	if err != nil {
		t.Fatal(err)
	}
	return batch
}

func parquetBytes(t testing.TB, batch arrow.RecordBatch, geoKey string) []byte {
	t.Helper()
	var out, written bytes.Buffer
	w, err := pqarrow.NewFileWriter(batch.Schema(), &out, nil, pqarrow.DefaultWriterProps())
	if err == nil { // as pyarrow stores the schema, with the names of list elements
		err = errors.Join(ipc.NewWriter(&written, ipc.WithSchema(batch.Schema())).Close(),
			w.AppendKeyValueMetadata("ARROW:schema", base64.StdEncoding.EncodeToString(written.Bytes())))
	}
	if err == nil && geoKey != "" {
		err = w.AppendKeyValueMetadata("geo", geoKey)
	}
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(w.Write(batch), w.Close()); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestTypesThatIcebergLacksComeBack(t *testing.T) {
	nanos := &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: "+05:30"}
	for _, c := range []struct {
		original      arrow.DataType
		value, stored string
	}{
		{arrow.PrimitiveTypes.Uint64, `"18446744073709551615"`, "decimal(20, 0)"},
		{nanos, `"2024-01-01T00:00:00.000000001Z"`, "int64"},
		{&arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "+01:00"}, `"2024-01-01T00:00:00Z"`, "timestamp[us, tz=UTC]"},
		{arrow.FixedWidthTypes.Time64ns, `"23:59:59.999999999"`, "int64"},
		{&arrow.Decimal256Type{Precision: 50, Scale: 2}, `"-12345678901234567890123456789012345678901234.5"`, "utf8"},
		{arrow.ListOf(nanos), `["2024-01-01T00:00:00.000000001Z", null]`, "list<element: int64, nullable>"},
		{arrow.MapOf(arrow.PrimitiveTypes.Uint64, arrow.PrimitiveTypes.Uint64), `[{"key": 1, "value": "18446744073709551615"}]`, "map<decimal(20, 0), decimal(20, 0), items_nullable>"},
	} {
		t.Run(c.original.String(), func(t *testing.T) {
			want := batchOf(t, `[{"a": null}, {"a": null}, {"a": `+c.value+`}]`, arrow.Field{Name: "a", Type: c.original})
			s, batches, err := readBatches(saveFile(t, "a.parquet", parquetBytes(t, want, "")), source.Options{})
			if err != nil {
				t.Fatal(err)
			}
			if got := s.Schema.Field(0).Type.String(); got != c.stored {
				t.Errorf("stored as %s, want %s", got, c.stored)
			}
			_, restore, _ := source.Restore(s.Schema)
			got, err := restore(batches[0].NewSlice(1, 3))
			if err != nil || !array.Equal(got.Column(0), want.NewSlice(1, 3).Column(0)) {
				t.Errorf("restored %v, %v\nwant %v", got, err, want)
			}
		})
	}
}

func TestParquetGeometryIsFound(t *testing.T) {
	const point, ewkb = `"AQEAAAAAAAAAAADwPwAAAAAAAABA"`, `"AQEAAIAAAAAAAADwPwAAAAAAAABAAAAAAAAACEA="`
	binary, float := arrow.BinaryTypes.Binary, arrow.PrimitiveTypes.Float64
	line := arrow.ListOf(arrow.StructOf(arrow.Field{Name: "x", Type: float}, arrow.Field{Name: "y", Type: float}, arrow.Field{Name: "m", Type: float}))
	extension := arrow.MetadataFrom(map[string]string{"ARROW:extension:name": "geoarrow.wkb", "ARROW:extension:metadata": `{"crs": "EPSG:3857"}`})
	interleaved := func(axes string) arrow.DataType {
		return arrow.FixedSizeListOfField(int32(len(axes)), arrow.Field{Name: axes, Type: float})
	}
	declared := func(column string) string {
		return `{"primary_column": "g", "columns": {"g": ` + column + `, "dropped": {}}}`
	}
	for name, c := range map[string]struct {
		field              arrow.Field
		value, key, wkt    string
		override, wantCode string
	}{
		"by name":        {arrow.Field{Name: "GEOM", Type: binary}, point, "", "POINT (1 2)", "", "OGC:CRS84"},
		"extended WKB":   {arrow.Field{Name: "g", Type: binary}, ewkb, declared(`{"encoding": "WKB"}`), "POINT Z (1 2 3)", "", "OGC:CRS84"},
		"unknown CRS":    {arrow.Field{Name: "g", Type: binary}, point, declared(`{"crs": null}`), "POINT (1 2)", "", ""},
		"overridden CRS": {arrow.Field{Name: "g", Type: binary}, point, declared(`{"crs": "nonsense"}`), "POINT (1 2)", "EPSG:5070", "EPSG:5070"},
		"Arrow type":     {arrow.Field{Name: "g", Type: binary, Metadata: extension}, point, "", "POINT (1 2)", "", "EPSG:3857"},
		"interleaved Z":  {arrow.Field{Name: "g", Type: arrow.ListOf(interleaved("xyz"))}, `[[1, 2, 3]]`, declared(`{"encoding": "multipoint"}`), "MULTIPOINT Z ((1 2 3))", "", "OGC:CRS84"},
		"interleaved M":  {arrow.Field{Name: "g", Type: arrow.ListOf(interleaved("xym"))}, `[[1, 2, 3], [4, 5, 6]]`, declared(`{"encoding": "linestring"}`), "LINESTRING M (1 2 3, 4 5 6)", "", "OGC:CRS84"},
		"interleaved ZM": {arrow.Field{Name: "g", Type: arrow.ListOf(interleaved("xyzm"))}, `[[1, 2, 3, 4]]`, declared(`{"encoding": "multipoint"}`), "MULTIPOINT ZM ((1 2 3 4))", "", "OGC:CRS84"},
		"GeoArrow": {
			arrow.Field{Name: "g", Type: arrow.ListOf(line)}, `[[{"x": 1, "y": 2, "m": 3}, {"x": 4, "y": 5, "m": 6}]]`,
			declared(`{"encoding": "multilinestring"}`), "MULTILINESTRING M ((1 2 3, 4 5 6))", "", "OGC:CRS84",
		},
	} {
		t.Run(name, func(t *testing.T) {
			data := parquetBytes(t, batchOf(t, `[{}, {"`+c.field.Name+`": `+c.value+`}]`, c.field), c.key)
			s := expectTable(t, saveFile(t, "a.parquet", data), source.Options{CRS: c.override}, c.field.Name+" binary", "null", c.wkt)
			if crs := s.Geo.PrimaryColumn().CRS; crs.Code() != c.wantCode || crs.Equal(geo.UnknownCRS) != (c.wantCode == "") {
				t.Errorf("CRS = %s, want %q", crs, c.wantCode)
			}
		})
	}
}

func TestParquetRefusals(t *testing.T) {
	text := func(name string) arrow.Field { return arrow.Field{Name: name, Type: arrow.BinaryTypes.String} }
	sound := parquetBytes(t, batchOf(t, `[{"a": "x"}]`, text("a")), "")
	for words, data := range map[string][]byte{
		`two columns are named "s.a"`: parquetBytes(t, batchOf(t, "[]", arrow.Field{Name: "s", Type: arrow.StructOf(text("a"), text("a"))}), ""),
		"column 2 has no name":        parquetBytes(t, batchOf(t, "[]", text("a"), text("")), ""),
		"save it as WKB":              parquetBytes(t, batchOf(t, "[]", text("a")), `{"columns": {"a": {"encoding": "GeoJSON"}}}`),
		"geo metadata":                parquetBytes(t, batchOf(t, "[]", text("a")), `{"columns"`),
		"does not name their axes":    parquetBytes(t, batchOf(t, `[{"a": [1, 2, 3]}]`, arrow.Field{Name: "a", Type: arrow.ListOf(arrow.PrimitiveTypes.Float64)}), `{"columns": {"a": {"encoding": "point"}}}`),
		"footer is missing":           sound[:len(sound)-1],
		"only 0 bytes":                nil,
		"encrypted":                   slices.Concat(sound[:len(sound)-1], []byte("E")),
		"not a Parquet file":          []byte("version https://git-lfs.github.com/spec/v1"),
	} {
		expectRefusal(t, saveFile(t, "a.parquet", data), source.Options{}, words)
	}
	expectRefusal(t, saveFile(t, "a.parquet", sound), source.Options{Layer: "x"}, "leave out --layer")
}

func TestTheCallersErrorIsNotBlamedOnTheFile(t *testing.T) {
	for name, data := range map[string][]byte{
		"a.parquet": parquetBytes(t, batchOf(t, `[{}]`, arrow.Field{Name: "a", Type: arrow.BinaryTypes.String}), ""), "a.fgb": flatSample,
	} {
		s, err := Open(t.Context(), saveFile(t, name, data), source.Options{})
		if err != nil {
			t.Fatal(err)
		}
		full := errors.New("disk full")
		if err := s.Read(t.Context(), func(arrow.RecordBatch) error { return full }); !errors.Is(err, full) || errors.Is(err, source.ErrDamaged) {
			t.Errorf("%s: error = %v", name, err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if err := s.Read(ctx, func(arrow.RecordBatch) error { return nil }); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: error after cancelling = %v", name, err)
		}
		s.Close()
	}
}

func FuzzParquet(f *testing.F) {
	float := arrow.PrimitiveTypes.Float64
	line := arrow.ListOf(arrow.StructOf(arrow.Field{Name: "x", Type: float}, arrow.Field{Name: "y", Type: float}))
	f.Add(parquetBytes(f, batchOf(f, `[{}, {"g": [{"x": 1, "y": 2}], "m": [{"key": "a", "value": true}], "t": 1}]`,
		arrow.Field{Name: "g", Type: line}, arrow.Field{Name: "t", Type: arrow.FixedWidthTypes.Timestamp_ns},
		arrow.Field{Name: "m", Type: arrow.MapOf(arrow.BinaryTypes.String, arrow.FixedWidthTypes.Boolean)},
	), `{"columns": {"g": {"encoding": "linestring"}}}`))
	f.Fuzz(func(t *testing.T, data []byte) { expectSoundOrRefused(t, saveFile(t, "a.parquet", data)) })
}
