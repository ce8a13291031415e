// Package geopackage reads and writes the layers of a GeoPackage.
package geopackage

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	_ "modernc.org/sqlite" // the driver

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// geoPackage is a GeoPackage, whose catalog is read with SQL.
type geoPackage struct {
	in     *source.Input
	db     *sql.DB
	header []byte
}

// connectGeoPackage opens the database as immutable, so that SQLite neither locks it nor makes files beside it.
func connectGeoPackage(in *source.Input) (*geoPackage, error) {
	header, err := source.ReadHeader(in.Data, 100, "GeoPackage", "SQLite format 3\x00")
	if err != nil {
		return nil, err
	}
	path, err := filepath.EvalSymlinks(in.Path)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return nil, err
	}
	if hasPendingChanges(path) {
		return nil, errors.New("it is open in another program, or was not closed, and part of it is in a -wal or -journal file; " +
			"close it there, or open and close it once with QGIS or ogrinfo")
	}
	address := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: "mode=ro&immutable=1"}
	db, err := sql.Open("sqlite", address.String())
	if err != nil {
		return nil, err
	}
	in.Closers = append(in.Closers, db)
	return &geoPackage{in, db, header}, nil
}

// hasPendingChanges looks for a write-ahead log with pages in it, or the journal of an unfinished write.
func hasPendingChanges(path string) bool {
	if hasLog(path) {
		return true
	}
	journal, err := os.Open(path + "-journal")
	if err != nil {
		return false
	}
	defer journal.Close()
	var first [1]byte
	return source.ReadAt(journal, first[:], 0) == nil && first[0] != 0
}

func hasLog(path string) bool {
	log, err := os.Stat(path + "-wal")
	return err == nil && log.Size() > 32
}

// query returns rows by column name, with null as the empty string.
func (g *geoPackage) query(ctx context.Context, query string, args ...any) ([]map[string]string, error) {
	var found []map[string]string
	err := g.scan(ctx, query, args, func(names []string, values []any) error {
		row := map[string]string{}
		for i, v := range values {
			if v != nil {
				row[strings.ToLower(names[i])] = fmt.Sprint(v)
			}
		}
		found = append(found, row)
		return nil
	})
	return found, source.AsDamage(err)
}

func (g *geoPackage) scan(ctx context.Context, query string, args []any, visit func(names []string, values []any) error) error {
	rows, err := g.db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	names, err := rows.Columns()
	values, pointers := make([]any, len(names)), make([]any, len(names))
	for i := range values {
		pointers[i] = &values[i]
	}
	for err == nil && rows.Next() {
		if err = rows.Scan(pointers...); err == nil {
			err = visit(names, values)
		}
	}
	return cmp.Or(err, rows.Err())
}

// layers lists the tables with geometry, and those without.
func (g *geoPackage) layers(ctx context.Context) (features, plain []string, err error) {
	if found, err := g.query(ctx, `SELECT 1 FROM sqlite_schema WHERE lower(name) = 'gpkg_contents'`); err != nil {
		return nil, nil, err
	} else if len(found) == 0 {
		return nil, nil, source.NotA("GeoPackage")
	}
	rows, err := g.query(ctx, `SELECT table_name, lower(data_type) AS kind FROM gpkg_contents ORDER BY table_name`)
	for _, row := range rows {
		if row["table_name"] == "ogr_empty_table" { // GDAL's placeholder in a file that had no layer
			continue
		}
		switch row["kind"] {
		case "features":
			features = append(features, row["table_name"])
		case "attributes", "aspatial":
			plain = append(plain, row["table_name"])
		}
	}
	// QGIS keeps its styles and projects in tables that it lists as layers.
	plain = slices.DeleteFunc(plain, func(name string) bool { return name == "layer_styles" || name == "qgis_projects" })
	return features, plain, err
}

// Layers lists the tables with geometry, and then those without.
func Layers(ctx context.Context, in *source.Input) ([]string, error) {
	g, err := connectGeoPackage(in)
	if err != nil {
		return nil, err
	}
	features, plain, err := g.layers(ctx)
	return slices.Concat(features, plain), err
}

// HasRows is false for a file of nothing but raster tiles.
func HasRows(in *source.Input) (bool, error) {
	layers, err := Layers(context.Background(), in)
	return len(layers) > 0, err
}

// Open reads the catalog, and surveys the layer's values.
func Open(ctx context.Context, in *source.Input) (*source.Source, error) {
	g, err := connectGeoPackage(in)
	if err != nil {
		return nil, err
	}
	features, plain, err := g.layers(ctx)
	if err != nil {
		return nil, err
	}
	names := slices.Concat(features, plain)
	chosen, err := in.ChooseLayer(names)
	if err != nil {
		return nil, err
	}
	layer := &geoPackageLayer{geoPackage: g, name: names[chosen], rowid: -1, geometryIndex: -1}
	if chosen < len(features) {
		if err := layer.readGeometryColumn(ctx); err != nil {
			return nil, err
		}
	}
	return layer.open(ctx)
}

func (l *geoPackageLayer) readGeometryColumn(ctx context.Context) error {
	rows, err := l.query(ctx, `SELECT g.*, g.srs_id AS used_id, s.* FROM gpkg_geometry_columns g
		LEFT JOIN gpkg_spatial_ref_sys s ON s.srs_id = g.srs_id WHERE lower(g.table_name) = lower(?)`, l.name)
	if err != nil {
		return err
	}
	if len(rows) == 0 {
		return source.Damaged("gpkg_geometry_columns does not list the layer %q", l.name)
	}
	srs := rows[0]
	l.Geometry, l.geometryType = srs["column_name"], srs["geometry_type_name"]
	// The standard reserves -1 for an undefined plane, and GDAL writes the other for no CRS at all.
	if srs["used_id"] == "-1" || srs["srs_name"] == "Undefined SRS" {
		l.Crs = geo.UnknownCRS
		return nil
	}
	descriptions := []string{"", srs["definition_12_063"], srs["definition"]}
	if strings.EqualFold(srs["organization"], "EPSG") {
		descriptions[0] = "EPSG:" + srs["organization_coordsys_id"]
	}
	descriptions = slices.DeleteFunc(descriptions, func(text string) bool { return strings.EqualFold(text, "undefined") })
	l.Crs, l.Notices, err = l.in.FirstCRS(descriptions...)
	if epoch, err := strconv.ParseFloat(srs["epoch"], 64); err == nil {
		l.epoch = &epoch
	}
	return err
}
