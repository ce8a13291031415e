package source

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
)

// format is one kind of file with rows.
type format struct {
	name       string
	extensions []string // lower case, with the dot
	layered    bool
	local      bool // reading it takes more than its own bytes: a database, or the files beside it
	// open returns a Source with Schema, Geo, Rows, Notices and read set. Its errors need not name the file.
	open func(ctx context.Context, in *input) (*Source, error)
	// hasRows, if set, looks into a file whose extension documents have too.
	hasRows func(in *input) (bool, error)
}

func formats() []format {
	return []format{
		{name: "Parquet", extensions: []string{".parquet", ".geoparquet", ".parq", ".pq"}, open: openParquet},
		{name: "GeoPackage", extensions: []string{".gpkg"}, layered: true, local: true, open: openGeoPackage, hasRows: geoPackageHasRows},
		{name: "Shapefile", extensions: []string{".shp"}, local: true, open: openShapefile},
		{name: "zipped Shapefile", extensions: []string{".zip", ".shz"}, layered: true, open: openZippedShapefile, hasRows: zipHasRows},
		{name: "FlatGeobuf", extensions: []string{".fgb"}, open: openFlatGeobuf},
		{name: "GeoJSON", extensions: []string{".geojson", ".geojsonl", ".geojsons", ".geojsonseq", ".ndgeojson"}, open: openGeoJSON},
		{name: "GeoJSON", extensions: []string{".json", ".jsonl", ".ndjson"}, open: openGeoJSON, hasRows: isGeoJSON},
		{name: "CSV", extensions: []string{".csv", ".tsv"}, open: openCSV},
		{name: "CSV", extensions: []string{".txt", ".tab"}, open: openCSV, hasRows: isTable},
	}
}

func formatOf(path string) *format {
	for _, f := range formats() {
		if slices.Contains(f.extensions, extension(path)) {
			return &f
		}
	}
	return nil
}

// Fidelity ranks files by how much of a table their formats keep: types, long names and the CRS.
func Fidelity(path string) int {
	f := formatOf(path)
	if f == nil {
		return -1
	}
	return slices.Index([]string{"CSV", "zipped Shapefile", "Shapefile", "GeoJSON", "FlatGeobuf", "GeoPackage", "Parquet"}, f.name)
}

func formatNames() string {
	var names []string
	for _, f := range formats() {
		names = append(names, f.name)
	}
	return strings.Join(slices.Compact(names), ", ")
}

func extension(path string) string { return strings.ToLower(filepath.Ext(path)) }

// HasRows tells a local file that Open reads from an asset without rows, such as a raster or a document.
func HasRows(path string) (bool, error) {
	f := formatOf(path)
	if f == nil || f.hasRows == nil {
		return f != nil, nil
	}
	in := &input{path: path}
	defer in.close()
	var err error
	if in.data, err = in.open(path); err != nil {
		return false, &Error{path, err}
	}
	has, err := f.hasRows(in)
	if err != nil {
		return false, &Error{path, err}
	}
	return has, nil
}
