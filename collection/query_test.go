package collection_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"pgregory.net/rapid"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/testkit/geotest"
)

func (s *shelf) grid(key string, points geotest.Points) collection.File {
	s.ok(points.Write(s.path(key)))
	return collection.File{Key: key, Path: s.path(key)}
}

func (s *shelf) exported(view *collection.View, q collection.Query, opts collection.WriteOptions) string {
	s.Helper()
	var out bytes.Buffer
	_, err := view.Export(s.Context(), &out, q, opts)
	s.ok(err)
	return out.String()
}

// csv returns the header and the sorted lines of an export.
func (s *shelf) csv(view *collection.View, q collection.Query) []string {
	s.Helper()
	lines := strings.Split(strings.TrimSuffix(s.exported(view, q, collection.WriteOptions{Format: collection.CSV}), "\n"), "\n")
	slices.Sort(lines[1:])
	return lines
}

// reread returns the rows of a Parquet file as sorted JSON, and its geo metadata.
func (s *shelf) reread(content string) ([]string, *geo.Metadata) {
	s.Helper()
	path := filepath.Join(s.TempDir(), "out.parquet")
	s.ok(os.WriteFile(path, []byte(content), 0o666))
	file, err := format.Open(s.Context(), path, source.Options{})
	s.ok(err)
	defer file.Close()
	batches := make(chan arrow.RecordBatch, 1000)
	s.ok(file.Read(s.Context(), func(batch arrow.RecordBatch) error { batches <- batch; return nil }))
	close(batches)
	var rows []string
	for batch := range batches {
		whole := array.RecordToStructArray(batch)
		for row := range whole.Len() {
			rows = append(rows, string(columns.AppendJSON(nil, whole, row)))
		}
	}
	slices.Sort(rows)
	return rows, file.Geo
}

func TestQueriesPickTheRowsThatALoopWould(t *testing.T) {
	const rows = 40_000
	s := newShelf(t)
	view := s.add(s.grid("a.parquet", geotest.Points{Rows: rows - 500}), s.grid("b.parquet", geotest.Points{Rows: 500, FirstID: rows - 500})).View
	rapid.Check(t, func(t *rapid.T) {
		x, y := float64(rapid.IntRange(190, 300).Draw(t, "x"))/100, float64(rapid.IntRange(4090, 4500).Draw(t, "y"))/100
		box := geo.Box{XMin: x, YMin: y, XMax: x + 0.2, YMax: y + 0.1}
		least := rapid.IntRange(0, rows).Draw(t, "least")
		q := collection.Query{
			BBox: []float64{box.XMin, box.YMin, box.XMax, box.YMax}, Where: fmt.Sprintf("id >= %d or name like '%%7'", least),
			Columns: []string{"ID"}, Asset: rapid.SampledFrom([]string{"", "", "b.parquet"}).Draw(t, "asset"),
		}
		want := []string{"id"}
		for id := range rows {
			lon, lat := geotest.Position(id)
			if box.Intersects(geo.Box{XMin: lon, YMin: lat, XMax: lon, YMax: lat}) && (id >= least || id%10 == 7) && (q.Asset == "" || id >= rows-500) {
				want = append(want, fmt.Sprint(id))
			}
		}
		if slices.Sort(want[1:]); !slices.Equal(s.csv(view, q), want) {
			t.Fatalf("got %v\nwant %v", s.csv(view, q), want)
		}
		q.Limit = int64(rapid.IntRange(1, 100).Draw(t, "limit"))
		selection, err := view.Select(s.Context(), q)
		s.ok(err)
		defer selection.Close()
		if count, err := selection.Count(s.Context()); err != nil || count != min(q.Limit, int64(len(want)-1)) {
			t.Fatalf("counted %d of %d, %v", count, len(want)-1, err)
		}
	})

	selection, err := view.Select(t.Context(), collection.Query{BBox: []float64{2, 41, 2.015, 41.005}})
	s.ok(err)
	defer selection.Close()
	count, err := selection.Count(t.Context())
	s.ok(err)
	if stats := selection.Stats(); count != 2 || stats.FilesRead != 1 || stats.RowGroupsRead >= stats.RowGroups {
		t.Errorf("a small window found %d rows with %+v", count, stats)
	}
}

func TestExportHasTheSameRowsWhetherCopiedOrEncoded(t *testing.T) {
	s := newShelf(t)
	s.add(s.grid("a.parquet", geotest.Points{Rows: 20_000, Columns: []string{"id:int32", "name:string"}}))
	view := s.publish(collection.Publication{
		Files:   []collection.File{s.grid("b.parquet", geotest.Points{Rows: 3, FirstID: 20_000, Columns: []string{"id:int64", "label:string", "extra:bool"}})},
		Renames: map[string]string{"name": "label"},
	}).View
	copied, meta := s.reread(s.exported(view, collection.Query{}, collection.WriteOptions{}))
	encoded, measured := s.reread(s.exported(view, collection.Query{Limit: 1 << 30}, collection.WriteOptions{}))
	if len(copied) != 20_003 || !slices.Equal(copied, encoded) || !strings.HasPrefix(copied[0], `{"id":0,"label":"name-0","geometry":"`) {
		t.Errorf("copied %d rows from %s, encoded %d", len(copied), copied[0], len(encoded))
	}
	described := func(m *geo.Metadata) string { text, _ := m.GeoParquet(); return string(text) }
	s.equal("geo", described(meta), described(measured))

	withCovering := s.exported(view, collection.Query{Columns: []string{"id", "geometry"}}, collection.WriteOptions{Covering: true})
	if rows, _ := s.reread(withCovering); strings.Contains(rows[0], "bbox") {
		t.Errorf("the covering that Firn added was read back: %s", rows[0])
	}
	covered, meta := s.reread(strings.ReplaceAll(withCovering, "firn.added_covering", "some.other_property")) // as others see it
	s.equal("covering", meta.PrimaryColumn().Covering, "bbox")
	if len(covered) != 20_003 || !strings.HasSuffix(covered[0], `"bbox":{"xmin":2.0,"ymin":41.0,"xmax":2.0,"ymax":41.0}}`) {
		t.Errorf("got %d rows from %s", len(covered), covered[0])
	}
	s.equal("one asset", s.csv(view, collection.Query{Asset: "roads/a.parquet", Where: "id = 1"}), []string{"id,label,geometry", "1,name-1,POINT (2.01 41)"})
	none, _ := s.reread(s.exported(view, collection.Query{Where: "id < 0"}, collection.WriteOptions{}))
	s.equal("no rows", len(none), 0)
}

func TestWindowsCrossTheAntimeridianAndReachProjectedData(t *testing.T) {
	s := newShelf(t)
	view := s.add(s.text("a.csv", "id,wkt\n1,POINT (179 0)\n2,POINT (-179 0)\n3,POINT (0 0)\n4,\n5,POINT EMPTY\n")).View
	for _, box := range [][]float64{{170, -1, -170, 1}, {170, -1, 190, 1}} {
		s.equal("across", s.csv(view, collection.Query{BBox: box, Columns: []string{"id"}}), []string{"id", "1", "2"})
	}
	s.equal("the world", s.csv(view, collection.Query{BBox: []float64{-180, -90, 180, 90}, Columns: []string{"id"}}), []string{"id", "1", "2", "3"})

	projected := s.text("a.csv", "id,wkt\n1,POINT (500000 4649776)\n2,POINT (510000 4649776)\n")
	projected.CRS = "EPSG:32631"
	view = s.add(projected).View
	s.equal("degrees", s.csv(view, collection.Query{BBox: []float64{2.99, 41.99, 3.01, 42.01}, Columns: []string{"id"}}), []string{"id", "1"})
	s.equal("metres", s.csv(view, collection.Query{BBox: []float64{505e3, 0, 515e3, 5e6}, Native: true, Columns: []string{"id"}}), []string{"id", "2"})
	var features struct {
		Features []struct {
			Geometry struct{ Coordinates [2]float64 }
		}
	}
	s.ok(json.Unmarshal([]byte(s.exported(view, collection.Query{Where: "id = 1", Columns: []string{"id"}}, collection.WriteOptions{Format: collection.GeoJSON})), &features))
	s.equal("GeoJSON", fmt.Sprintf("%.4f", features.Features[0].Geometry.Coordinates), "[3.0000 42.0000]")
}

func TestRowsOfOtherEnginesAreFoundByTheirGeometry(t *testing.T) {
	s := newShelf(t)
	s.add(s.grid("a.parquet", geotest.Points{Rows: 2}))
	txn := s.begin()
	point, err := geo.ParseWKT(nil, []byte("POINT (50 50)"))
	s.ok(err)
	rows, _ := json.Marshal([]map[string]any{
		{"id": 7, "geometry": point},
		{"id": 8, "geometry": point, "bbox_xmin": 2, "bbox_ymin": 41, "bbox_xmax": 2, "bbox_ymax": 41}, // moved by an UPDATE
	})
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, columns.ArrowSchema(txn.Metadata().CurrentSchema()), bytes.NewReader(rows))
	s.ok(err)
	w, err := txn.NewDataWriter(t.Context())
	s.ok(err)
	s.ok(w.Write(batch))
	file, err := w.Close(*iceberg.UnpartitionedSpec, nil, nil)
	s.ok(err)
	_, err = txn.AddSnapshot(t.Context(), lake.SnapshotChange{Add: []iceberg.DataFile{file}})
	s.ok(errors.Join(err, lake.Commit(t.Context(), txn)))

	view, ids := s.open(""), []string{"id"}
	s.equal("theirs", s.csv(view, collection.Query{BBox: []float64{49, 49, 51, 51}, Columns: ids}), []string{"id", "7", "8"})
	s.equal("ours", s.csv(view, collection.Query{BBox: []float64{1, 40, 3, 42}, Columns: ids}), []string{"id", "0", "1"})
	s.equal("the asset", s.csv(view, collection.Query{Asset: "a.parquet", Columns: ids}), []string{"id", "0", "1"})
	if content := s.exported(view, collection.Query{}, collection.WriteOptions{}); !strings.Contains(content, `"bbox":[2,41,50,50]`) {
		t.Error("the extent leaves out their rows")
	}
}

func TestTextStaysText(t *testing.T) {
	s := newShelf(t)
	view := s.add(s.table("a.parquet", `[{"v":"=1+1"},{"v":"@SUM(A1)"},{"v":"+44 (0) 20"},{"v":"-5"},{"v":"a,\"b\""},{"v":""}]`, field("v", texts))).View
	s.equal("CSV", s.csv(view, collection.Query{}), []string{"v", `""`, `"a,""b"""`, "'=1+1", "'@SUM(A1)", "+44 (0) 20", "-5"})
	s.equal("verbatim", s.exported(view, collection.Query{Where: "v like '=%'"}, collection.WriteOptions{Format: collection.CSV, Verbatim: true}), "v\n=1+1\n")
	s.equal("GeoJSON", s.exported(view, collection.Query{Where: "v like 'a%'"}, collection.WriteOptions{Format: collection.GeoJSON}),
		`{"type":"FeatureCollection","features":[`+"\n"+`{"type":"Feature","properties":{"v":"a,\"b\""},"geometry":null}`+"\n]}\n")
}

func TestBadQueriesSayWhy(t *testing.T) {
	s := newShelf(t)
	view := s.add(s.grid("a.parquet", geotest.Points{Rows: 2}), s.text("notes.txt", "hello")).View
	for want, q := range map[string]collection.Query{
		"there are id, name, geometry": {Columns: []string{"bbox_xmin"}},
		"at character 1":               {Where: "geohash_4 = 'x'"},
		"--native":                     {BBox: []float64{5e5, 4e6, 6e5, 5e6}},
		"xmin,ymin,xmax,ymax":          {BBox: []float64{0, 5, 1, 4}},
		"did you mean a.parquet":       {Asset: "a.parqet"},
		"notes.txt has no rows":        {Asset: "notes.txt"},
	} {
		_, err := view.Select(t.Context(), q)
		s.fails(err, want)
	}
}

func TestAnAssetWithoutRowsComesBackByteForByte(t *testing.T) {
	s := newShelf(t)
	s.add(s.text("notes.txt", "first\x00"))
	s.add(s.text("notes.txt", "second"))
	view := s.open("1.0.0")
	var out bytes.Buffer
	s.ok(view.CopyAsset(t.Context(), &out, "notes.txt"))
	s.equal("bytes", out.String(), "first\x00")

	stored, _ := storage.LocalPath(storage.Join(view.Table.Location(), view.Assets["notes.txt"].Stored))
	s.ok(os.WriteFile(stored, []byte("frost\x00"), 0o666))
	s.fails(view.CopyAsset(t.Context(), &out, "notes.txt"), "checksum")
}

func TestADamagedPageIsNotCopiedIntoAnExport(t *testing.T) {
	s := newShelf(t)
	view := s.add(s.text("a.csv", "name\nLisbon\nMadrid\nOslo\n")).View
	scan, err := scan.New(t.Context(), view.Table, view.Table.CurrentSnapshot())
	s.ok(err)
	defer scan.Close()
	path, _ := storage.LocalPath(scan.Files[0].DataFile().FilePath())
	data, err := os.ReadFile(path)
	s.ok(err)
	s.ok(os.WriteFile(path, bytes.Replace(data, []byte("Madrid"), []byte("Madred"), 1), 0o666))
	_, err = view.Export(t.Context(), new(bytes.Buffer), collection.Query{}, collection.WriteOptions{})
	s.fails(err, filepath.Base(path), `"name"`, "checksum")
}

func TestTextExportsLoseNothingUnsaid(t *testing.T) {
	s := newShelf(t)
	view := s.add(s.text("a.csv", "wkt\nPOINT M (1 2 3)\n")).View
	written, err := view.Export(t.Context(), new(bytes.Buffer), collection.Query{}, collection.WriteOptions{Format: collection.GeoJSON})
	if s.ok(err); len(written.Notices) != 1 || !strings.Contains(written.Notices[0], "M coordinates") {
		t.Errorf("notices = %q", written.Notices)
	}
	s = newShelf(t)
	view = s.add(s.table("a.parquet", `[{"t": 0}, {"t": 86400000000}]`, field("t", arrow.FixedWidthTypes.Time64us))).View
	s.equal("the day's two ends", s.csv(view, collection.Query{}), []string{"t", "00:00:00", "24:00:00"})
}

// The box columns of a table that is not on a local disk are rounded outwards.
func TestAWindowIsExactWhereBoxesAreRounded(t *testing.T) {
	s := newShelf(t)
	s.Iceberg = collection.NewIceberg(lake.NewMemoryCatalog(), collection.Options{})
	view := s.add(s.text("a.csv", "id,lon,lat\n1,10.1000001,-50.1000001\n2,10.1000003,-50.1000003\n3,11,-51\n")).View
	s.equal("rounded", s.values("", "bbox_xmin"), "[10.099998474121094 10.099998474121094 11.0]")
	for want, box := range map[string][]float64{
		"[id 1]":   {0, -60, 10.1000002, 0},
		"[id 2 3]": {0, -60, 11, -50.1000003},
		"[id 1 2]": {0, -50.1000003, 20, 0},
		"[id 3]":   {10.1000004, -60, 20, 0},
	} {
		s.equal("rows", s.csv(view, collection.Query{BBox: box, Columns: []string{"id"}}), want)
	}
}
