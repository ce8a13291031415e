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
	"github.com/firn/firn/internal/format/parquet"
	"github.com/firn/firn/internal/format/shapefile"
	"github.com/firn/firn/internal/format/source"
)

// fileFormat is one kind of file with rows.
type fileFormat struct {
	name       string
	extensions []string // lower case, with the dot
	layered    bool
	local      bool // reading it takes more than its own bytes: a database, or the files beside it
	// open returns a Source with Schema, Geo, Rows, Notices and read set. Its errors need not name the file.
	open func(ctx context.Context, in *source.Input) (*source.Source, error)
	// hasRows, if set, looks into a file whose extension documents have too.
	hasRows func(in *source.Input) (bool, error)
}

func formats() []fileFormat {
	return []fileFormat{
		{name: "Parquet", extensions: []string{".parquet", ".geoparquet", ".parq", ".pq"}, open: parquet.Open},
		{name: "GeoPackage", extensions: []string{".gpkg"}, layered: true, local: true, open: geopackage.Open, hasRows: geopackage.HasRows},
		{name: "Shapefile", extensions: []string{".shp"}, local: true, open: shapefile.Open},
		{name: "zipped Shapefile", extensions: []string{".zip", ".shz"}, layered: true, open: shapefile.OpenZipped, hasRows: shapefile.ZipHasRows},
		{name: "FlatGeobuf", extensions: []string{".fgb"}, open: flatgeobuf.Open},
		{name: "GeoJSON", extensions: []string{".geojson", ".geojsonl", ".geojsons", ".geojsonseq", ".ndgeojson"}, open: geojson.Open},
		{name: "GeoJSON", extensions: []string{".json", ".jsonl", ".ndjson"}, open: geojson.Open, hasRows: geojson.HasRows},
		{name: "CSV", extensions: []string{".csv", ".tsv"}, open: csv.Open},
		{name: "CSV", extensions: []string{".txt", ".tab"}, open: csv.Open, hasRows: csv.HasRows},
	}
}

// NameOf returns the format that a file's extension stands for, or "".
func NameOf(path string) string { return cmp.Or(formatOf(path), &fileFormat{}).name }

func formatOf(path string) *fileFormat {
	for _, f := range formats() {
		if slices.Contains(f.extensions, source.Extension(path)) {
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
