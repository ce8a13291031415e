package geotest

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	_ "modernc.org/sqlite" // the driver
)

const geoPackageCatalog = `
PRAGMA application_id = 1196444487;
PRAGMA user_version = 10300;
CREATE TABLE gpkg_spatial_ref_sys (srs_name TEXT NOT NULL, srs_id INTEGER PRIMARY KEY, organization TEXT NOT NULL,
	organization_coordsys_id INTEGER NOT NULL, definition TEXT NOT NULL, description TEXT);
INSERT INTO gpkg_spatial_ref_sys VALUES ('WGS 84', 4326, 'EPSG', 4326, 'undefined', NULL);
CREATE TABLE gpkg_contents (table_name TEXT PRIMARY KEY, data_type TEXT NOT NULL, identifier TEXT UNIQUE, description TEXT,
	last_change DATETIME, min_x DOUBLE, min_y DOUBLE, max_x DOUBLE, max_y DOUBLE, srs_id INTEGER);
CREATE TABLE gpkg_geometry_columns (table_name TEXT PRIMARY KEY, column_name TEXT NOT NULL, geometry_type_name TEXT NOT NULL,
	srs_id INTEGER NOT NULL, z TINYINT NOT NULL, m TINYINT NOT NULL);`

// WriteGeoPackage replaces the file at path. Each layer has a point for each of its names, whose
// position follows from the name's first word, and whose fid from the order.
func WriteGeoPackage(ctx context.Context, path string, layers map[string][]string) (err error) {
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	db, err := sql.Open("sqlite", path)
	if err != nil {
		return err
	}
	exec := func(statement string, args ...any) {
		if err == nil {
			_, err = db.ExecContext(ctx, statement, args...)
		}
	}
	exec(geoPackageCatalog)
	for _, layer := range slices.Sorted(maps.Keys(layers)) {
		exec(fmt.Sprintf(`CREATE TABLE %q (fid INTEGER PRIMARY KEY AUTOINCREMENT, geom POINT, name TEXT)`, layer))
		exec(`INSERT INTO gpkg_contents (table_name, data_type, identifier, srs_id) VALUES (?1, 'features', ?1, 4326)`, layer)
		exec(`INSERT INTO gpkg_geometry_columns VALUES (?, 'geom', 'POINT', 4326, 0, 0)`, layer)
		for _, name := range layers[layer] {
			word, _, _ := strings.Cut(name, " ")
			lon, lat := Position(int(crc32.ChecksumIEEE([]byte(word)) % 10000))
			point := append(binary.LittleEndian.AppendUint32([]byte{'G', 'P', 0, 1}, 4326), 1, 1, 0, 0, 0)
			point = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(point, math.Float64bits(lon)), math.Float64bits(lat))
			exec(fmt.Sprintf(`INSERT INTO %q (geom, name) VALUES (?, ?)`, layer), point, name)
		}
	}
	return errors.Join(err, db.Close())
}
