package geopackage

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/firn/firn/internal/geo"
)

// The tables and triggers here are those that the GeoPackage standard, version 1.2, prescribes.
const (
	catalogTables = `
CREATE TABLE gpkg_spatial_ref_sys (srs_name TEXT NOT NULL, srs_id INTEGER NOT NULL PRIMARY KEY, organization TEXT NOT NULL,
  organization_coordsys_id INTEGER NOT NULL, definition TEXT NOT NULL, description TEXT);
INSERT INTO gpkg_spatial_ref_sys VALUES
  ('Undefined Cartesian SRS', -1, 'NONE', -1, 'undefined', NULL), ('Undefined geographic SRS', 0, 'NONE', 0, 'undefined', NULL);
CREATE TABLE gpkg_contents (table_name TEXT NOT NULL PRIMARY KEY, data_type TEXT NOT NULL, identifier TEXT UNIQUE, description TEXT DEFAULT '',
  last_change DATETIME NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ','now')), min_x DOUBLE, min_y DOUBLE, max_x DOUBLE, max_y DOUBLE, srs_id INTEGER,
  CONSTRAINT fk_gc_r_srs_id FOREIGN KEY (srs_id) REFERENCES gpkg_spatial_ref_sys(srs_id));
CREATE TABLE gpkg_ogr_contents (table_name TEXT NOT NULL PRIMARY KEY, feature_count INTEGER DEFAULT NULL)`

	layerCatalogTables = `
CREATE TABLE IF NOT EXISTS gpkg_geometry_columns (table_name TEXT NOT NULL, column_name TEXT NOT NULL, geometry_type_name TEXT NOT NULL,
  srs_id INTEGER NOT NULL, z TINYINT NOT NULL, m TINYINT NOT NULL,
  CONSTRAINT pk_geom_cols PRIMARY KEY (table_name, column_name), CONSTRAINT uk_gc_table_name UNIQUE (table_name),
  CONSTRAINT fk_gc_tn FOREIGN KEY (table_name) REFERENCES gpkg_contents(table_name),
  CONSTRAINT fk_gc_srs FOREIGN KEY (srs_id) REFERENCES gpkg_spatial_ref_sys (srs_id));
CREATE TABLE IF NOT EXISTS gpkg_extensions (table_name TEXT, column_name TEXT, extension_name TEXT NOT NULL, definition TEXT NOT NULL,
  scope TEXT NOT NULL, CONSTRAINT ge_tce UNIQUE (table_name, column_name, extension_name))`

	rtreeTriggers = `
CREATE TRIGGER "<r>_insert" AFTER INSERT ON "<t>" WHEN (<has shape>) BEGIN <index>; END;
CREATE TRIGGER "<r>_update1" AFTER UPDATE OF "<c>" ON "<t>" WHEN OLD."<i>" = NEW."<i>" AND (<has shape>) BEGIN <index>; END;
CREATE TRIGGER "<r>_update2" AFTER UPDATE OF "<c>" ON "<t>" WHEN OLD."<i>" = NEW."<i>" AND (<no shape>) BEGIN <forget>; END;
CREATE TRIGGER "<r>_update3" AFTER UPDATE ON "<t>" WHEN OLD."<i>" != NEW."<i>" AND (<has shape>) BEGIN <forget>; <index>; END;
CREATE TRIGGER "<r>_update4" AFTER UPDATE ON "<t>" WHEN OLD."<i>" != NEW."<i>" AND (<no shape>) BEGIN DELETE FROM "<r>" WHERE id IN (OLD."<i>", NEW."<i>"); END;
CREATE TRIGGER "<r>_delete" AFTER DELETE ON "<t>" WHEN OLD."<c>" NOT NULL BEGIN <forget>; END`

	// GDAL keeps a count of each layer's rows, and knows its triggers by these names.
	countTriggers = `
CREATE TRIGGER "trigger_insert_feature_count_<t>" AFTER INSERT ON "<t>" BEGIN
  UPDATE gpkg_ogr_contents SET feature_count = feature_count + 1 WHERE lower(table_name) = lower(<name>); END;
CREATE TRIGGER "trigger_delete_feature_count_<t>" AFTER DELETE ON "<t>" BEGIN
  UPDATE gpkg_ogr_contents SET feature_count = feature_count - 1 WHERE lower(table_name) = lower(<name>); END`

	// firstOwnSRSID is where GDAL too starts to number the systems that have no EPSG code.
	firstOwnSRSID = 100000
	wgs84SRSID    = 4326
)

func inQuotes(name string) string { return strings.ReplaceAll(name, `"`, `""`) }

func identifier(name string) string { return `"` + inQuotes(name) + `"` }

// session is one transaction. After a failure it does nothing, so that callers check once.
type session struct {
	ctx context.Context
	db  *sql.DB
	tx  *sql.Tx
	err error
}

// begin opens a database for writing, with SQLite's settings as name(value), and keeps out all other writers.
func begin(ctx context.Context, path string, settings ...string) (*session, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	options := url.Values{"mode": {"rw"}, "_txlock": {"exclusive"}, "_pragma": settings}
	address := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: options.Encode()}
	// The transaction outlives the context, or database/sql would roll it back while the caller goes on.
	s := &session{ctx: context.WithoutCancel(ctx)}
	if s.db, err = sql.Open("sqlite", address.String()); err != nil {
		return nil, err
	}
	if s.tx, err = s.db.BeginTx(s.ctx, nil); err != nil {
		_ = s.db.Close() // nothing was written
		return nil, err
	}
	return s, nil
}

// close rolls back what was not committed.
func (s *session) close() {
	_ = s.tx.Rollback() // it fails after a commit
	_ = s.db.Close()
}

func (s *session) commit() error {
	if s.err != nil {
		return s.err
	}
	return s.tx.Commit()
}

func (s *session) exec(statements string, args ...any) {
	if s.err == nil {
		_, s.err = s.tx.ExecContext(s.ctx, statements, args...)
	}
}

// texts returns the one column that a query selects.
func (s *session) texts(query string, args ...any) (found []string) {
	if s.err != nil {
		return nil
	}
	rows, err := s.tx.QueryContext(s.ctx, query, args...)
	if s.err = err; err != nil {
		return nil
	}
	defer rows.Close()
	for s.err == nil && rows.Next() {
		found = append(found, "")
		s.err = rows.Scan(&found[len(found)-1])
	}
	s.err = cmp.Or(s.err, rows.Err())
	return found
}

func (s *session) hasTable(name string) bool {
	return s.texts(`SELECT name FROM sqlite_schema WHERE lower(name) = lower(?)`, name) != nil
}

// epsgCode is 0 for a CRS that has none.
func epsgCode(crs geo.CRS) int32 {
	if crs == (geo.CRS{}) {
		return wgs84SRSID
	}
	code, _ := strconv.ParseInt(strings.TrimPrefix(crs.Code(), "EPSG:"), 10, 32)
	return int32(code)
}

// usualSRSID is the number of a column's CRS in a new file.
func usualSRSID(column *geo.Column) int32 {
	switch {
	case column.CRS.IsUnknown():
		return -1
	case column.Epoch != nil:
		return firstOwnSRSID
	}
	return cmp.Or(epsgCode(column.CRS), firstOwnSRSID)
}

// addCRS describes a CRS under a number, unless that is in use.
func (s *session) addCRS(id int32, crs geo.CRS, epoch *float64) {
	if s.texts(`SELECT srs_name FROM gpkg_spatial_ref_sys WHERE srs_id = ?`, id) != nil {
		return
	}
	definition, fits := crs.WKT1()
	if !fits {
		definition = "undefined"
	}
	organization, code := "NONE", id
	if epsg := epsgCode(crs); epsg != 0 {
		organization, code = "EPSG", epsg
	}
	if !fits || epoch != nil {
		s.extendCRSTable(epoch != nil)
	}
	names, values := "srs_name, srs_id, organization, organization_coordsys_id, definition", []any{crs.Name(), id, organization, code, definition}
	if s.hasCRSColumn("definition_12_063") {
		names, values = names+", definition_12_063", append(values, cmp.Or(crs.WKT2(), "undefined"))
	}
	if epoch != nil {
		names, values = names+", epoch", append(values, *epoch)
	}
	s.exec("INSERT INTO gpkg_spatial_ref_sys ("+names+") VALUES (?"+strings.Repeat(", ?", len(values)-1)+")", values...)
}

func (s *session) hasCRSColumn(name string) bool {
	return s.texts(`SELECT name FROM pragma_table_info('gpkg_spatial_ref_sys') WHERE name = ?`, name) != nil
}

// extendCRSTable makes room for WKT 2, and for an epoch. The column for the first may have no
// default, so the table is made again.
func (s *session) extendCRSTable(withEpoch bool) {
	const register = `INSERT OR IGNORE INTO gpkg_extensions VALUES ('gpkg_spatial_ref_sys', ?, ?, 'http://www.geopackage.org/spec120/#extension_crs_wkt', 'read-write')`
	if !s.hasCRSColumn("definition_12_063") {
		wgs84, _ := geo.ParseCRS("EPSG:4326") // it is in the registry
		s.exec(`CREATE TEMP TABLE systems AS SELECT * FROM gpkg_spatial_ref_sys; DROP TABLE gpkg_spatial_ref_sys;
CREATE TABLE gpkg_spatial_ref_sys (srs_name TEXT NOT NULL, srs_id INTEGER NOT NULL PRIMARY KEY, organization TEXT NOT NULL,
  organization_coordsys_id INTEGER NOT NULL, definition TEXT NOT NULL, description TEXT, definition_12_063 TEXT NOT NULL)`)
		s.exec(`INSERT INTO gpkg_spatial_ref_sys SELECT srs_name, srs_id, organization, organization_coordsys_id, definition, description,
  iif(srs_id = 4326, ?, 'undefined') FROM temp.systems`, wgs84.WKT2())
		s.exec(register, "definition_12_063", "gpkg_crs_wkt")
	}
	if withEpoch && !s.hasCRSColumn("epoch") {
		s.exec(`ALTER TABLE gpkg_spatial_ref_sys ADD COLUMN epoch DOUBLE;
UPDATE gpkg_extensions SET extension_name = 'gpkg_crs_wkt_1_1' WHERE extension_name = 'gpkg_crs_wkt'`)
		s.exec(register, "epoch", "gpkg_crs_wkt_1_1")
	}
}

func (f *features) rtreeName() string { return "rtree_" + f.name + "_" + f.geometry.Name }

// geometryType is the type to declare: the one that the file had unless that is a curve, or else the narrowest that fits.
func (f *features) geometryType() string {
	for kind := range geo.GeometryCollection + 1 {
		if d := f.shape.Dialect; d != nil && strings.EqualFold(d.GeometryType, kind.String()) {
			return strings.ToUpper(d.GeometryType)
		}
	}
	return strings.ToUpper(f.extent.Kind().String())
}

// createLayer makes the empty table and its index, and lists them. Triggers come once the rows are in.
func (s *session) createLayer(f *features) {
	var columns []string
	kind := "attributes"
	if f.id != "" {
		columns = append(columns, identifier(f.id)+" INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL")
	}
	if f.geometry != nil {
		kind, columns = "features", append(columns, identifier(f.geometry.Name)+" "+f.geometryType())
	}
	for _, a := range f.attributes {
		columns = append(columns, identifier(a.Name)+" "+typeOf(a))
	}
	s.exec(fmt.Sprintf("CREATE TABLE %s (%s)", identifier(f.name), strings.Join(columns, ", ")))
	s.exec(`INSERT INTO gpkg_contents (table_name, data_type, identifier) VALUES (?1, ?2, ?1) ON CONFLICT (table_name) DO UPDATE SET data_type = ?2`, f.name, kind)
	if f.geometry != nil {
		s.exec(`INSERT INTO gpkg_geometry_columns VALUES (?, ?, ?, ?, 1, 1)`, f.name, f.geometry.Name, f.geometryType(), f.srsID)
		s.exec(`INSERT INTO gpkg_extensions VALUES (?, ?, 'gpkg_rtree_index', 'http://www.geopackage.org/spec120/#extension_rtree', 'write-only')`, f.name, f.geometry.Name)
		s.exec("CREATE VIRTUAL TABLE " + identifier(f.rtreeName()) + " USING rtree(id, minx, maxx, miny, maxy)")
	}
}

// createTriggers lets other programs keep the index and the count right.
func (s *session) createTriggers(f *features) {
	names := []string{"<t>", inQuotes(f.name), "<name>", "'" + strings.ReplaceAll(f.name, "'", "''") + "'"}
	if s.hasTable("gpkg_ogr_contents") {
		s.exec(strings.NewReplacer(names...).Replace(countTriggers))
	}
	if f.geometry == nil {
		return
	}
	triggers := strings.NewReplacer(
		"<has shape>", `NEW."<c>" NOT NULL AND NOT ST_IsEmpty(NEW."<c>")`, "<no shape>", `NEW."<c>" ISNULL OR ST_IsEmpty(NEW."<c>")`,
		"<index>", `INSERT OR REPLACE INTO "<r>" VALUES (NEW."<i>", ST_MinX(NEW."<c>"), ST_MaxX(NEW."<c>"), ST_MinY(NEW."<c>"), ST_MaxY(NEW."<c>"))`,
		"<forget>", `DELETE FROM "<r>" WHERE id = OLD."<i>"`,
	).Replace(rtreeTriggers)
	names = append(names, "<r>", inQuotes(f.rtreeName()), "<c>", inQuotes(f.geometry.Name), "<i>", inQuotes(cmp.Or(f.id, "_rowid_")))
	s.exec(strings.NewReplacer(names...).Replace(triggers))
}

// describeRows brings what the catalog says of the layer up to date.
func (s *session) describeRows(f *features) {
	const ofLayer = " WHERE lower(table_name) = lower(?1)"
	s.exec(`UPDATE gpkg_contents SET last_change = strftime('%Y-%m-%dT%H:%M:%fZ','now'), min_x = NULL, min_y = NULL, max_x = NULL, max_y = NULL`+ofLayer, f.name)
	if s.hasTable("gpkg_ogr_contents") {
		s.exec(`DELETE FROM gpkg_ogr_contents`+ofLayer, f.name)
		s.exec(`INSERT INTO gpkg_ogr_contents VALUES (?, ?)`, f.name, f.count)
	}
	if f.geometry == nil {
		return
	}
	s.addCRS(f.srsID, f.geometry.CRS, f.geometry.Epoch)
	s.exec(`UPDATE gpkg_contents SET srs_id = ?2`+ofLayer, f.name, f.srsID)
	if box := f.extent.Box(); !box.IsEmpty() {
		s.exec(`UPDATE gpkg_contents SET min_x = ?2, min_y = ?3, max_x = ?4, max_y = ?5`+ofLayer, f.name, box.XMin, box.YMin, box.XMax, box.YMax)
	}
	// 0 forbids a dimension, 1 demands it and 2 allows it. A layer that allows it goes on doing so.
	flag := func(has func(geo.Type) bool) int {
		if some, all := f.extent.Have(has); all {
			return 1
		} else if some {
			return 2
		}
		return 0
	}
	s.exec(`UPDATE gpkg_geometry_columns SET srs_id = ?2, z = iif(z = 2, 2, ?3), m = iif(m = 2, 2, ?4)`+ofLayer, f.name, f.srsID, flag(geo.Type.HasZ), flag(geo.Type.HasM))
}
