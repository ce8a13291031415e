package format

import (
	"database/sql"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

const geoPackageCatalog = `
	CREATE TABLE gpkg_contents (table_name TEXT, data_type TEXT);
	CREATE TABLE gpkg_geometry_columns (table_name TEXT, column_name TEXT, srs_id INTEGER);
	CREATE TABLE gpkg_spatial_ref_sys (srs_name TEXT, srs_id INTEGER, organization TEXT, organization_coordsys_id INTEGER, definition TEXT);
	INSERT INTO gpkg_spatial_ref_sys VALUES ('RD', 7, 'epsg', 28992, 'undefined'), ('', -1, 'NONE', -1, 'undefined'), ('', 0, 'NONE', 0, 'undefined');
	INSERT INTO gpkg_contents VALUES ('roads', 'features');
	INSERT INTO gpkg_geometry_columns VALUES ('roads', 'geom', 7);`

// makeGeoPackage runs SQL that must create the layer "roads", and leaves the database open.
func makeGeoPackage(t testing.TB, settings, script string) (string, *sql.DB) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "a.gpkg")
	db, err := sql.Open("sqlite", path)
	if err == nil {
		t.Cleanup(func() { db.Close() })
		_, err = db.Exec("PRAGMA synchronous=OFF;" + settings + geoPackageCatalog + script)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path, db
}

// geoPackageBlob is an SQL literal of a geometry with an envelope.
func geoPackageBlob(wkt string) string {
	blob, _ := geo.ParseWKT(append([]byte("GP\x00\x03\x07\x00\x00\x00"), make([]byte, 32)...), []byte(wkt))
	return "x'" + hex.EncodeToString(blob) + "'"
}

var roads = `CREATE TABLE roads (fid INTEGER PRIMARY KEY, geom GEOMETRY, open BOOLEAN, lanes SMALLINT, width FLOAT, km REAL, built DATE, seen DATETIME, name TEXT(9), raw BLOB);
	INSERT INTO roads VALUES (-5, ` + geoPackageBlob("POINT (1 2)") + `, 1, -300, 1.5, 3, '1969-12-31', '2024-02-29T12:00:00.250+02:00', 'Zoë', x'00ff'),
	(9007199254740993, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);`

func TestGeoPackageKeepsDeclaredTypes(t *testing.T) {
	for _, settings := range []string{"", "PRAGMA encoding='UTF-16le';", "PRAGMA page_size=65536;"} {
		path, _ := makeGeoPackage(t, settings, roads)
		s := expectTable(t, path, source.Options{},
			"fid int64|geom binary|open bool|lanes int32|width float32|km float64|built date32|seen timestamp[us, tz=UTC]|name utf8|raw binary",
			`-5|POINT (1 2)|true|-300|1.5|3|"1969-12-31"|"2024-02-29T10:00:00.25Z"|"Zoë"|"AP8="`,
			"9007199254740993"+strings.Repeat("|null", 9))
		if code := s.Geo.PrimaryColumn().CRS.Code(); code != "EPSG:28992" || len(s.Notices) > 0 {
			t.Errorf("CRS = %s, notices = %q", code, s.Notices)
		}
	}
}

func TestGeoPackageWidensColumnsThatBreakTheirType(t *testing.T) {
	path, _ := makeGeoPackage(t, "", `CREATE TABLE roads (geom POINT, a MEDIUMINT, b INTEGER, c REAL, d FLOAT, e DATETIME, f BOOLEAN, g REAL);
		INSERT INTO roads VALUES (NULL, 1, 1, 1.5, 0.1, '2024-01-01T00:00:00Z', 1, 1), (NULL, 5000000000, 2.5, 'n/a', 1, '2024-01-01 00:00:00', -1, 2)`)
	s := expectTable(t, path, source.Options{}, "geom binary|a int64|b float64|c utf8|d float64|e utf8|f int32|g float64",
		`null|1|1|"1.5"|0.1|"2024-01-01T00:00:00Z"|1|1`, `null|5000000000|2.5|"n/a"|1|"2024-01-01 00:00:00"|-1|2`)
	if len(s.Notices) != 5 {
		t.Errorf("notices = %q, want one for each of a, b, c, e and f", s.Notices)
	}
}

func TestGeoPackageTablesOfEveryShape(t *testing.T) {
	for name, script := range map[string]string{
		"view":          `CREATE TABLE t (id INTEGER, geom POINT, n INTEGER); INSERT INTO t VALUES (3, NULL, 6); CREATE VIEW roads AS SELECT * FROM t`,
		"added default": `CREATE TABLE roads (id INTEGER PRIMARY KEY, geom POINT); INSERT INTO roads VALUES (3, NULL); ALTER TABLE roads ADD n INTEGER DEFAULT 6`,
		"generated":     `CREATE TABLE roads (id INTEGER PRIMARY KEY, geom POINT, n INTEGER AS (2 * id)); INSERT INTO roads VALUES (3, NULL)`,
		"without rowid": `CREATE TABLE roads (id INTEGER PRIMARY KEY, geom POINT, n INTEGER) WITHOUT ROWID; INSERT INTO roads VALUES (3, NULL, 6)`,
		"key not rowid": `CREATE TABLE ROADS (id INT PRIMARY KEY, geom POINT, n INTEGER); INSERT INTO roads VALUES (3, NULL, 6)`,
	} {
		t.Run(name, func(t *testing.T) {
			path, _ := makeGeoPackage(t, "", script)
			expectTable(t, path, source.Options{}, "id int64|geom binary|n int64", "3|null|6")
		})
	}
}

// Small pages make a deep tree, with rows of every length round the point where they overflow.
func TestGeoPackagePagesReadAsSQLiteReadsThem(t *testing.T) {
	path, _ := makeGeoPackage(t, "PRAGMA page_size=512;", `CREATE TABLE roads (id INTEGER PRIMARY KEY, geom POINT, n INTEGER, note TEXT);
		WITH RECURSIVE i(v) AS (SELECT 1 UNION ALL SELECT v + 1 FROM i WHERE v < 6000)
		INSERT INTO roads SELECT v * 7919 % 6007, `+geoPackageBlob("POINT (1 2)")+`, (v % 3 - 1) << (v % 63), printf('%.*c%d', v % 2500, 'x', v) FROM i;
		DELETE FROM roads WHERE id % 11 = 0; ALTER TABLE roads ADD later TEXT; UPDATE roads SET later = note WHERE id % 5 = 0;
		CREATE VIEW copy AS SELECT * FROM roads; INSERT INTO gpkg_contents VALUES ('copy', 'features');
		INSERT INTO gpkg_geometry_columns VALUES ('copy', 'geom', 7)`)
	var read [][]string
	for _, layer := range []string{"roads", "COPY"} {
		s, batches, err := readBatches(path, source.Options{Layer: layer})
		if err != nil {
			t.Fatal(err)
		}
		read = append(read, spelledRows(t, s.Geo, batches))
	}
	if len(read[0]) < 5000 || !slices.Equal(read[0], read[1]) {
		t.Errorf("the %d rows from the pages differ from SQLite's %d", len(read[0]), len(read[1]))
	}
	expectRefusal(t, path, source.Options{}, "2 layers (copy, roads); choose one with --layer")
	expectRefusal(t, path, source.Options{Layer: "rail"}, `no layer "rail"`)
}

func TestGeoPackageWithoutCRS(t *testing.T) {
	for id, want := range map[int]geo.CRS{-1: geo.UnknownCRS, 0: {}} {
		path, _ := makeGeoPackage(t, "", fmt.Sprintf("CREATE TABLE roads (geom POINT); UPDATE gpkg_geometry_columns SET srs_id = %d", id))
		if got := expectTable(t, path, source.Options{}, "geom binary").Geo.PrimaryColumn().CRS; !got.Equal(want) {
			t.Errorf("srs_id %d gives %s, want %s", id, got, want)
		}
	}
}

func TestGeoPackageIsReadOnlyOnceComplete(t *testing.T) {
	path, db := makeGeoPackage(t, "PRAGMA journal_mode=WAL;", "CREATE TABLE roads (geom POINT); INSERT INTO roads VALUES (NULL)")
	expectRefusal(t, path, source.Options{}, "open in another program")
	db.Close()
	data, _ := os.ReadFile(path)
	path = saveFile(t, "José's 100% #1?.gpkg", data)
	expectTable(t, path, source.Options{}, "geom binary", "null")
	if files, _ := os.ReadDir(filepath.Dir(path)); len(files) != 1 {
		t.Errorf("reading left %v", files)
	}
	expectRefusal(t, saveFile(t, "cut.gpkg", data[:len(data)-100]), source.Options{}, "damaged")
	expectRefusal(t, saveFile(t, "page.gpkg", []byte("<html>")), source.Options{}, "not a GeoPackage")
}

func TestGeoPackageOfTilesHasNoRows(t *testing.T) {
	path, _ := makeGeoPackage(t, "", "UPDATE gpkg_contents SET data_type = 'tiles'")
	if has, err := HasRows(path); has || err != nil {
		t.Errorf("HasRows = %v, %v", has, err)
	}
}

// FuzzGeoPackage changes the pages of the layer, which come last and are the ones that Firn parses itself.
func FuzzGeoPackage(f *testing.F) {
	path, _ := makeGeoPackage(f, "PRAGMA page_size=512;", roads+"INSERT INTO roads (fid, raw) VALUES (1, zeroblob(400)), (2, zeroblob(1100))")
	data, _ := os.ReadFile(path)
	const tail = 5 * 512
	f.Add(data[len(data)-tail:])
	f.Fuzz(func(t *testing.T, pages []byte) {
		changed := slices.Clone(data)
		copy(changed[len(data)-tail:], pages)
		expectSoundOrRefused(t, saveFile(t, "a.gpkg", changed))
	})
}
