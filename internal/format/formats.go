// Package format opens the files that users add, whatever their format. Each format has a package
// beneath this one, with its reader beside its writer.
package format

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/firn/firn/internal/format/csv"
	"github.com/firn/firn/internal/format/flatgeobuf"
	"github.com/firn/firn/internal/format/geojson"
	"github.com/firn/firn/internal/format/geopackage"
	"github.com/firn/firn/internal/format/ogr"
	"github.com/firn/firn/internal/format/parquet"
	"github.com/firn/firn/internal/format/shapefile"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/format/xlsx"
)

// fileFormat is one kind of file with rows.
type fileFormat struct {
	name                            string
	extensions                      []string // lower case, with the dot
	local                           bool     // reading it takes more than its own bytes: a database, or the files beside it
	isFolder, isArchive, isWorkbook bool
	// open returns a Source with Schema, Geo, Rows, Notices and ReadRows set. Its errors need not name the file.
	open func(ctx context.Context, in *source.Input) (*source.Source, error)
	// layers, if set, lists those that have rows.
	layers func(ctx context.Context, in *source.Input) ([]string, error)
	// hasRows, if set, looks into a file whose extension documents have too.
	hasRows func(in *source.Input) (bool, error)
}

func formats() []fileFormat {
	geodatabase := ogr.Reader{Drivers: []string{"OpenFileGDB"}, IsDatabase: true}
	kml, gml, gpx := throughGDAL("LIBKML", "KML"), throughGDAL("GML"), throughGDAL("GPX")
	return []fileFormat{
		{name: "Parquet", extensions: []string{".parquet", ".geoparquet", ".parq", ".pq"}, open: parquet.Open},
		{name: "GeoPackage", extensions: []string{".gpkg"}, local: true, open: geopackage.Open, layers: geopackage.Layers, hasRows: geopackage.HasRows},
		{name: "Shapefile", extensions: []string{".shp"}, local: true, open: shapefile.Open},
		{name: "FlatGeobuf", extensions: []string{".fgb"}, open: flatgeobuf.Open},
		{name: "GeoJSON", extensions: []string{".geojson", ".geojsonl", ".geojsons", ".geojsonseq", ".ndgeojson"}, open: geojson.Open},
		{name: "GeoJSON", extensions: []string{".json", ".jsonl", ".ndjson"}, open: geojson.Open, hasRows: geojson.HasRows},
		{name: "CSV", extensions: []string{".csv", ".tsv"}, open: csv.Open},
		{name: "CSV", extensions: []string{".txt", ".tab"}, open: csv.Open, hasRows: textHasRows},
		{name: "XLSX", extensions: []string{".xlsx", ".xlsm"}, isWorkbook: true, open: xlsx.Open, layers: xlsx.Sheets, hasRows: never},
		{name: "file geodatabase", extensions: []string{geodatabaseExtension}, local: true, isFolder: true, open: geodatabase.Open, layers: geodatabase.Layers},
		{name: "KML", extensions: []string{".kml", ".kmz"}, open: kml.Open, layers: kml.Layers},
		{name: "GML", extensions: []string{".gml"}, local: true, open: gml.Open, layers: gml.Layers},
		{name: "GPX", extensions: []string{".gpx"}, open: gpx.Open, layers: gpx.Layers},
		{name: "MapInfo", extensions: []string{".mif"}, local: true, open: throughGDAL("MapInfo File").Open},
		{name: "DXF", extensions: []string{".dxf"}, open: throughGDAL("DXF").Open},
		{name: "ZIP", extensions: []string{".zip", ".shz"}, isArchive: true, open: openArchive, layers: archiveLayers, hasRows: archiveHasRows},
		{name: "gzip", extensions: []string{".gz"}, isArchive: true, open: openArchive, layers: archiveLayers, hasRows: archiveHasRows},
	}
}

func throughGDAL(drivers ...string) ogr.Reader { return ogr.Reader{Drivers: drivers, Parts: Parts} }

func never(*source.Input) (bool, error) { return false, nil }

// textHasRows leaves out the .tab files of MapInfo that only refer to other files.
func textHasRows(in *source.Input) (bool, error) {
	if start, _ := source.ReadHeader(in.Data, 6, "", "!table"); start != nil {
		return false, nil
	}
	return csv.HasRows(in)
}

// NameOf returns the format that a file's extension stands for, or "".
func NameOf(path string) string { return cmp.Or(formatNamed(path), &fileFormat{}).name }

// formatNamed goes by the name alone. It is nil for a file that can have no rows.
func formatNamed(path string) *fileFormat {
	extension, all := source.Extension(path), formats()
	at := slices.IndexFunc(all, func(f fileFormat) bool { return slices.Contains(f.extensions, extension) })
	if at < 0 {
		return nil
	}
	if extension == ".gz" {
		if inner := formatNamed(source.Stem(path)); inner == nil || inner.isArchive || inner.isFolder {
			return nil
		}
	}
	return &all[at]
}

// formatOf also looks at the file, where two formats share an extension.
func formatOf(path string) *fileFormat {
	switch extension := source.Extension(path); {
	case extension == ".tab" && ogr.IsMapInfoTable(path):
		return formatNamed(".mif")
	case extension == geodatabaseExtension && !IsFolder(path): // Garmin's and Firebird's are files
		return nil
	}
	return formatNamed(path)
}

func formatNames() string {
	var names []string
	for _, f := range formats() {
		names = append(names, f.name)
	}
	return strings.Join(slices.Compact(names), ", ")
}

// HasLayers reports whether a file's extension is that of a format which can have several layers.
func HasLayers(name string) bool {
	if source.Extension(name) == ".gz" {
		name = source.Stem(name)
	}
	f := formatNamed(name)
	return f != nil && f.layers != nil
}
