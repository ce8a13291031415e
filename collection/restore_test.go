package collection_test

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/fault"
)

func (s *shelf) restore(version, key, path string) *collection.Written {
	s.Helper()
	written, err := s.open(version).RestoreAsset(s.Context(), key, path, collection.RestoreOptions{})
	s.ok(err)
	return written
}

// holds checks that adding the file in the place of its asset would change nothing in a version.
func (s *shelf) holds(version string, file collection.File) {
	s.Helper()
	diff, err := s.open(version).CompareFiles(s.Context(), []collection.File{file}, nil, collection.DiffOptions{NoKey: true})
	s.ok(err)
	defer diff.Close()
	if r := diff.Rows; r.Added+r.Removed+r.Changed > 0 || len(diff.Schema) > 0 {
		s.Errorf("%s differs from version %q: %+v, %+v", file.Path, version, diff.Rows, diff.Schema)
	}
}

// roundTrip adds a file, restores it to a new folder, and checks that it reads the same.
func (s *shelf) roundTrip(file collection.File) (path string) {
	s.Helper()
	s.add(file)
	file.Path = filepath.Join(s.TempDir(), file.Key)
	s.equal("notices", s.restore("", file.Key, file.Path).Notices, []string(nil))
	s.holds("", file)
	s.equal("adding it again made a version", s.add(file).Created, false)
	return file.Path
}

func (s *shelf) read(path string) string {
	s.Helper()
	content, err := os.ReadFile(path)
	s.ok(err)
	return string(content)
}

// export writes the current version, as a file to add to another collection.
func (s *shelf) export(key string) (collection.File, *collection.Written, error) {
	s.Helper()
	selection, err := s.open("").Select(s.Context(), collection.Query{})
	s.ok(err)
	defer selection.Close()
	as, _ := collection.FormatOf(key)
	file := collection.File{Key: key, Path: filepath.Join(s.TempDir(), key)}
	written, err := selection.WriteFile(s.Context(), file.Path, collection.WriteOptions{Format: as})
	return file, written, err
}

func TestRestoredTextKeepsItsSpelling(t *testing.T) {
	feature := `{"type":"Feature","id":7,"properties":{"mixed":{},"share":NaN},"geometry":{"type":"Polygon","coordinates":[[[0,0,1,2],[0,9,1,2],[9,9,1,2],[0,0,1,2]]]}}`
	for name, content := range map[string]string{
		"excel.csv":      "\ufeffname;share;lon;lat\r\n\" a;b\";1,5;2,14;41,25\r\n",
		"hint.csv":       "sep=|\nid|note\n1|=A1, or not\n",
		"wide.csv":       "\xff\xfea\x00\t\x00b\x00\n\x00\xe9\x00\t\x001\x00\n\x00",
		"shapes.tsv":     "WKT\tday\tcode\nSRID=27700;POINT (400000 100000)\t2024-01-31\t007\n",
		"hex.csv":        "id,geom\n1,0101000020346C000000000000006A184100000000006AF840\n",
		"missing.csv":    "n,m\n1,2.5\nNA,NA\n",
		"grouped.csv":    "a;b\n1,2340;1.2340\n",
		"lines.geojsonl": feature + "\n",
		"texts.geojsons": "\x1e" + feature + "\n",
		"grid.geojson":   `{"type":"FeatureCollection","name":"sites","crs":{"type":"name","properties":{"name":"EPSG:27700"}},"features":[` + "\n" + feature + "\n]}\n",
	} {
		t.Run(name, func(t *testing.T) {
			s := newShelf(t)
			s.equal("text", s.read(s.roundTrip(s.text(name, content))), content)
		})
	}
}

func TestCompressedFilesAreRestored(t *testing.T) {
	const table = "id;name\n1;a\n"
	var compressed, archive bytes.Buffer
	packer := gzip.NewWriter(&compressed)
	fmt.Fprint(packer, table)
	s := newShelf(t)
	s.ok(packer.Close())
	text, err := gzip.NewReader(strings.NewReader(s.read(s.roundTrip(s.text("a.csv.gz", compressed.String())))))
	s.ok(err)
	content, err := io.ReadAll(text)
	s.equal("text", []any{string(content), err, s.open("").Assets["a.csv.gz"].Stored}, []any{table, nil, ""})

	zipper := zip.NewWriter(&archive)
	for _, name := range []string{"one.csv", "two.csv"} {
		member, err := zipper.Create(name)
		s.ok(err)
		fmt.Fprint(member, strings.ReplaceAll(table, "1;a", "2;"+name))
	}
	s.ok(zipper.Close())
	file := s.text("both.zip", archive.String())
	file.Layer = "two"
	s.add(file)
	s.text("both.zip", "edited")
	s.equal("notice", strings.Contains(fmt.Sprint(s.restore("", file.Key, file.Path).Notices), "all its layers"), true)
	s.equal("bytes", s.read(file.Path) == archive.String(), true)

	s.text("both.zip", strings.ReplaceAll(archive.String(), "one.csv", "new.csv"))
	resaved := s.add(file)
	s.equal("an edit beside the rows", []any{resaved.Created, strings.Contains(fmt.Sprint(resaved.Notices), "its stored copy lacks")}, "[false true]")
}

func TestAnOverriddenCRSSurvivesRestoring(t *testing.T) {
	from := newShelf(t)
	from.add(from.text("a.csv", "id,wkt\n1,SRID=27700;POINT (10 20)\n"))
	files := []collection.File{{Key: "a.csv", Path: from.path("a.csv")}, from.text("a.geojson", `{"crs":"EPSG:27700","type":"Point","coordinates":[10,20]}`)}
	for _, key := range []string{"a.gpkg", "a.fgb", "a.shp"} {
		file, _, err := from.export(key)
		from.ok(err)
		files = append(files, file)
	}
	for _, file := range files {
		for _, crs := range []string{"OGC:CRS84", "EPSG:2154"} {
			s, overridden := newShelf(t), file
			overridden.CRS = crs
			s.holds("", collection.File{Key: file.Key, Path: s.roundTrip(overridden)})
		}
	}
}

func TestRestoredRowsFollowTheKey(t *testing.T) {
	s := newShelf(t)
	file := s.points("a.csv", -20000, 40000, 40)
	s.publish(collection.Publication{Files: []collection.File{file}, Key: []string{"id"}})
	_, err := s.open("").RestoreAsset(t.Context(), "a.csv", file.Path, collection.RestoreOptions{Memory: 1 << 20})
	s.ok(err)
	lines := strings.Split(strings.TrimSpace(s.read(file.Path)), "\n")
	s.equal("lines", len(lines), 40001)
	for i, line := range lines[1:] {
		if !strings.HasPrefix(line, fmt.Sprint(i-20000, ",")) {
			t.Fatalf("line %d is %s", i+2, line)
		}
	}
}

func TestRestoreFollowsRenamesAndOtherAssetsNames(t *testing.T) {
	s := newShelf(t)
	first, second := s.text("a.csv", "id,name\n1,a\n"), s.text("b.csv", "NAME;extra;id\nb;x;2\n")
	s.add(first, second)
	s.publish(collection.Publication{Files: []collection.File{s.text("a.csv", "code,name\n1,a\n")}, Renames: map[string]string{"id": "code"}})
	s.restore("", "b.csv", second.Path)
	s.equal("text", s.read(second.Path), "NAME;extra;code\nb;x;2\n")
	s.holds("", second)
}

func TestCorpusRoundTrips(t *testing.T) {
	const corpus = "../../shared/corpus"
	table, err := os.Open(filepath.Join(corpus, "expected.tsv"))
	if err != nil {
		t.Skip("no corpus beside the checkout")
	}
	defer table.Close()
	reader := csv.NewReader(table)
	reader.Comma = '\t'
	lines, err := reader.ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"repeated-names.shp", "long-index.shp", "straight-surface.gpkg", "spark-legacy-date.parquet", "wide-decimal.parquet"} {
		lines = append(lines, []string{"../cases/" + name})
	}
	for _, line := range lines[1:] {
		t.Run(line[0], func(t *testing.T) {
			name, layer, _ := strings.Cut(line[0], "#")
			s, file := newShelf(t), collection.File{Key: filepath.Base(name), Path: filepath.Join(corpus, name), Layer: layer}
			if _, err := s.try(file); err != nil {
				t.Skip(err)
			}
			s.roundTrip(file)
		})
	}
}

// randomFeatures makes GeoJSON with awkward values, and one family of geometry.
func randomFeatures(r *rand.Rand) string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	height := pick("", ",7.25")
	position := func() string { return fmt.Sprintf("[%v,%v%s]", r.Float64()*90, r.Float64()*80, height) }
	ring := func() string {
		first := position()
		return "[" + first + "," + position() + "," + position() + "," + first + "]"
	}
	families := [][]func() string{
		{func() string { return `"Point","coordinates":` + position() }},
		{func() string { return `"MultiPoint","coordinates":` + ring() }},
		{func() string { return `"LineString","coordinates":` + ring() }, func() string { return `"MultiLineString","coordinates":[` + ring() + "," + ring() + "]" }},
		{func() string { return `"Polygon","coordinates":[` + ring() + "]" }, func() string { return `"MultiPolygon","coordinates":[[` + ring() + "],[" + ring() + "]]" }},
	}
	family, values := families[r.IntN(len(families))], [][]string{
		{"0", "1", "-129", "8388608", "9007199254740993", "-9223372036854775808"},
		{"0.1", "2.0", "-1e-300", "1e22", "1234.567", "0.30000000000000004"},
		{`"a"`, `"Zürich, \"x\"\n;"`, `"007"`, `"=1+1"`, `"` + strings.Repeat("é", 120) + `"`},
		{"true", "false"}, {"[1,2]", "[]"}, {`{"a":1}`, `{"b":"x"}`},
	}
	r.Shuffle(len(values), func(i, j int) { values[i], values[j] = values[j], values[i] })
	var text strings.Builder
	for row := range 1 + r.IntN(120) {
		fmt.Fprintf(&text, `{"type":"Feature","properties":{"n":%d`, row/2)
		for i, choices := range values {
			fmt.Fprintf(&text, `,"c%d":%s`, i, pick(append(choices, "null")...))
		}
		fmt.Fprintf(&text, "},\"geometry\":%s}\n", pick("null", `{"type":`+family[0]()+"}", `{"type":`+family[len(family)-1]()+"}"))
	}
	return text.String()
}

func TestRandomRowsRoundTripInEveryFormat(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			from := newShelf(t)
			from.roundTrip(from.text("random.geojsonl", randomFeatures(rand.New(rand.NewPCG(seed, 1)))))
			for _, key := range []string{"a.parquet", "a.gpkg", "a.fgb", "a.shp", "a.shp.zip", "a.geojson", "a.csv"} {
				file, _, err := from.export(key)
				from.ok(err)
				s := newShelf(t)
				s.roundTrip(file)
				for _, column := range from.open("").Schema.Fields() {
					// Nested values become text, and these three formats turn rings round.
					turns := strings.Contains(key, ".shp") || key == "a.geojson"
					if _, nested := column.Type.(iceberg.NestedType); !nested && (column.Name != "geometry" || !turns) && key != "a.csv" {
						s.equal(key+" "+column.Name, s.values("", column.Name), from.values("", column.Name))
					}
				}
			}
		})
	}
}

func TestAssetsWithoutRowsAreRestoredByteForByte(t *testing.T) {
	s := newShelf(t)
	file := s.text("notes.md", "first")
	s.add(file)
	s.add(s.text("notes.md", "second"))
	refusal := errors.New("edited")
	_, err := s.open("1.0.0").RestoreAsset(t.Context(), file.Key, file.Path, collection.RestoreOptions{BeforeReplace: func() error { return refusal }})
	s.equal("refusal", err, refusal)
	s.equal("after a refusal", s.read(file.Path), "second")
	s.restore("1.0.0", file.Key, file.Path)
	s.equal("restored", s.read(file.Path), "first")
}

func folderState(s *shelf, dir string) map[string]string {
	entries, err := os.ReadDir(dir)
	s.ok(err)
	state := map[string]string{}
	for _, entry := range entries {
		state[entry.Name()] = s.read(filepath.Join(dir, entry.Name()))
	}
	return state
}

func TestShapefileIsReplacedWholeOrNotAtAll(t *testing.T) {
	from, s := newShelf(t), newShelf(t)
	from.add(from.points("a.csv", 0, 30, 1))
	old, _, err := from.export("a.shp")
	s.ok(err)
	s.add(old)
	from.add(from.points("a.csv", 100, 30, 1))
	file, _, err := from.export("a.shp")
	s.ok(err)
	dir := filepath.Dir(file.Path)
	s.ok(os.Rename(filepath.Join(dir, "a.dbf"), filepath.Join(dir, "a.DBF")))
	for _, name := range []string{"a.qix", "a.shp.xml"} {
		s.ok(os.WriteFile(filepath.Join(dir, name), []byte(name), 0o666))
	}
	before, view := folderState(s, dir), s.open("")
	t.Cleanup(func() { fault.Hook = nil })
	for failing := 1; ; failing++ {
		steps := 0
		fault.Hook = func(string, string) error {
			// A crash here must leave the old Shapefile or none.
			if now := folderState(s, dir); now["a.shp"] != "" && (now["a.shp"] != before["a.shp"] || now["a.DBF"] != before["a.DBF"]) {
				t.Errorf("step %d sees a mix", steps)
			}
			if steps++; steps == failing {
				return errors.New("disk full")
			}
			return nil
		}
		if _, err := view.RestoreAsset(t.Context(), "a.shp", file.Path, collection.RestoreOptions{}); err == nil {
			break
		}
		s.equal(fmt.Sprint("files after failing step ", failing), folderState(s, dir), before)
	}
	fault.Hook = nil
	s.holds("", file)
	s.equal("files", slices.Sorted(maps.Keys(folderState(s, dir))), "[a.DBF a.cpg a.prj a.shp a.shp.xml a.shx]")
}
