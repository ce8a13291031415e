package format

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/firn/firn/internal/format/source"
)

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data)
	w.Close()
	return out.Bytes()
}

func expectLayers(t *testing.T, path string, want ...string) {
	t.Helper()
	got, err := Layers(t.Context(), path)
	if slices.Sort(got); err != nil || !slices.Equal(got, want) {
		t.Errorf("layers = %q, %v; want %q", got, err, want)
	}
}

// ownTempFolder fails the test if it leaves a temporary file behind.
func ownTempFolder(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	t.Cleanup(func() {
		if left, _ := os.ReadDir(folder); len(left) > 0 {
			t.Errorf("%s was left behind", left[0].Name())
		}
	})
}

func twoLayers(t *testing.T) []byte {
	path, db := makeGeoPackage(t, "", `CREATE TABLE roads (geom GEOMETRY); CREATE TABLE owners (n INTEGER); INSERT INTO owners VALUES (7);
		CREATE TABLE ogr_empty_table (geom GEOMETRY); INSERT INTO gpkg_contents VALUES ('owners', 'attributes'), ('ogr_empty_table', 'features');`)
	db.Close()
	expectLayers(t, path, "owners", "roads")
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestEveryFormatInAnArchiveIsALayer(t *testing.T) {
	ownTempFolder(t)
	path := saveFile(t, "all.zip", zipped(t, map[string]map[string][]byte{
		"":          {"README.txt": []byte("Dear reader"), "inner.zip": nil, "style.json": []byte("{}")},
		`maps\old\`: tableFiles([]string{"n N 1 0"}, "1"),
		"data/":     {"base.gpkg": twoLayers(t), "roads.csv": []byte("n\n2\n"), "stops.txt": []byte("n,m\n3,4\n")},
		"../":       {"b.fgb": flatSample},
	}))
	expectLayers(t, path, "a", "b", "data/base/roads", "data/roads", "owners", "stops")
	expectTable(t, path, source.Options{Layer: "owners"}, "n int64", "7")
	expectTable(t, path, source.Options{Layer: "data/stops.txt"}, "n int64|m int64", "3|4")
	if s := expectTable(t, path, source.Options{Layer: "data/roads"}, "n int64", "2"); s.Format != "zipped CSV" || !source.GuessesTypes(s.Format) {
		t.Errorf("format = %s", s.Format)
	}
	// An asset that was added as the archive's one Shapefile names no layer.
	if s := expectTable(t, path, source.Options{}, "n int32|geometry binary", "1|null"); s.Format != "zipped Shapefile" {
		t.Errorf("format = %s", s.Format)
	}
	expectRefusal(t, path, source.Options{Layer: "roads"}, "give --layer one of")
}

func TestGzippedFiles(t *testing.T) {
	ownTempFolder(t)
	table := gzipped([]byte("n\n1\n"))
	expectTable(t, saveFile(t, "a.csv.gz", table), source.Options{}, "n int64", "1")
	expectTable(t, saveFile(t, "a.gpkg.gz", gzipped(twoLayers(t))), source.Options{Layer: "owners"}, "n int64", "7")
	expectRefusal(t, saveFile(t, "a.csv.gz", table[:len(table)-3]), source.Options{}, "damaged")
	for name, want := range map[string]bool{"a.json.gz": true, "a.txt.gz": false, "a.tar.gz": false, "a.gz": false} {
		if got, err := HasRows(saveFile(t, name, gzipped([]byte(withProperties("{}"))))); got != want || err != nil {
			t.Errorf("HasRows(%s) = %v, %v", name, got, err)
		}
	}
}

func TestAnArchiveThatExpandsTooFarIsRefusedUnread(t *testing.T) {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	if _, err := w.CreateRaw(&zip.FileHeader{Name: "a.csv", Method: zip.Deflate, UncompressedSize64: 9 << 30}); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	expectRefusal(t, saveFile(t, "a.zip", out.Bytes()), source.Options{}, "expands to more than 8.0 GiB")
}

func TestPartsAndTheirMainFile(t *testing.T) {
	const mapInfo = "!table\n!version 300\nDefinition Table\n  Type NATIVE\n  Fields 1\n    n Integer ;\n"
	dir := saveFiles(t, map[string][]byte{
		"m.TAB": []byte(mapInfo), "m.dat": nil, "m.map": nil, "text.tab": []byte("a\tb\n1\t2\n"), "text.dat": nil,
		"scan.tab": []byte("!table\n!version 300\nDefinition Table\n  File \"scan.tif\"\n  Type \"RASTER\"\n"), "g.gml": nil, "g.xsd": nil, "i.mif": nil, "i.mid": nil, "garmin.gdb": nil,
	})
	in := func(name string) string { return filepath.Join(dir, name) }
	if err := os.Mkdir(in("d.gdb"), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"a1.gdbtable", "gdb", "a1.sr.lock"} {
		if err := os.WriteFile(in("d.gdb/"+name), []byte("12"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for main, names := range map[string][]string{"m.TAB": {"m.dat", "m.map"}, "g.gml": {"g.xsd"}, "i.mif": {"i.mid"}, "d.gdb": {"d.gdb/a1.gdbtable", "d.gdb/gdb"}, "text.tab": nil} {
		parts := Parts(in(main))
		if !slices.EqualFunc(parts, names, func(part, name string) bool { return part == in(name) && MainFile(part) == in(main) }) {
			t.Errorf("Parts(%s) = %q", main, parts)
		}
		if has, err := HasRows(in(main)); !has || err != nil || MainFile(in(main)) != in(main) {
			t.Errorf("HasRows(%s) = %v, %v", main, has, err)
		}
	}
	for _, name := range []string{"text.dat", "scan.tab", "garmin.gdb"} {
		if has, err := HasRows(in(name)); has || err != nil || MainFile(in(name)) != in(name) {
			t.Errorf("%s has rows (%v, %v), or is a part", name, has, err)
		}
	}
	if info, err := Stat(in("d.gdb")); err != nil || info.Size() != 4 || MainFile(in("d.gdb/a1.sr.lock")) != in("d.gdb") {
		t.Errorf("Stat = %v, %v", info, err)
	}
	t.Setenv("PATH", "")
	expectRefusal(t, in("g.gml"), source.Options{}, "--no-rows")
}
