package format

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/internal/format/csv"
	"github.com/firn/firn/internal/format/flatgeobuf"
	"github.com/firn/firn/internal/format/geojson"
	"github.com/firn/firn/internal/format/geopackage"
	"github.com/firn/firn/internal/format/parquet"
	"github.com/firn/firn/internal/format/shapefile"
	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/publish/tiles"
)

// Output is a kind of file that rows can be written as.
type Output string

const (
	// GeoParquet is GeoParquet 1.1 in the collection's CRS, or plain Parquet without geometry.
	GeoParquet Output = "parquet"
	// GeoPackage has one layer in the collection's CRS, with a spatial index.
	GeoPackage Output = "gpkg"
	// FlatGeobuf is in the collection's CRS, with a spatial index.
	FlatGeobuf Output = "fgb"
	// Shapefile is several files, so it cannot go to a stream.
	Shapefile Output = "shp"
	// ZippedShapefile is the files of a Shapefile in one ZIP archive.
	ZippedShapefile Output = "shz"
	// GeoJSON is a feature collection in longitude and latitude.
	GeoJSON Output = "geojson"
	// GeoJSONLines has a GeoJSON feature on each line.
	GeoJSONLines Output = "geojsonl"
	// CSV has geometry as WKT in the collection's CRS, and nested values as JSON.
	CSV Output = "csv"
	// PMTiles is an archive of vector tiles in Web Mercator, for drawing maps.
	PMTiles Output = "pmtiles"
)

// Outputs lists the formats that can be written.
func Outputs() []Output {
	return []Output{GeoParquet, GeoPackage, FlatGeobuf, Shapefile, ZippedShapefile, GeoJSON, GeoJSONLines, CSV, PMTiles}
}

// OutputOf returns the format that a file's extension stands for.
func OutputOf(name string) (Output, bool) {
	extension := strings.TrimPrefix(source.Extension(name), ".")
	switch extension {
	case "geoparquet", "parq", "pq":
		return GeoParquet, true
	case "zip":
		return ZippedShapefile, true
	case "json":
		return GeoJSON, true
	case "geojsons", "geojsonseq", "ndgeojson", "jsonl", "ndjson":
		return GeoJSONLines, true
	}
	if !slices.Contains(Outputs(), Output(extension)) {
		return "", false
	}
	return Output(extension), true
}

// HasFeatures reports whether each row has a geometry apart from its columns.
func (o Output) HasFeatures() bool { return o != "" && o != GeoParquet && o != CSV }

// IsText reports whether the format can be shown on a terminal.
func (o Output) IsText() bool { return o == GeoJSON || o == GeoJSONLines || o == CSV }

// WriteOptions are those that only one format has.
type WriteOptions struct {
	Covering bool // in GeoParquet, add a column with each geometry's box
	Verbatim bool // in CSV, leave formulas as they are
	KeepCRS  bool // in GeoJSON, leave the coordinates as they are stored
	MaxZoom  *int // in PMTiles, the top zoom; nil chooses it from the rows
}

// NewWriter starts a file of rows. The caller must Close the result. If out is a [sink.File], the
// layer is named after it, unless the shape names one.
func NewWriter(ctx context.Context, out io.Writer, as Output, shape sink.Shape, opts WriteOptions) (sink.Writer, error) {
	if file, ok := out.(*sink.File); ok && shape.Layer == "" {
		shape.Layer = LayerName(file.Path)
	}
	switch as {
	case GeoParquet, "":
		return parquet.NewWriter(out, shape, opts.Covering)
	case GeoPackage:
		return geopackage.NewWriter(ctx, out, shape)
	case FlatGeobuf:
		return flatgeobuf.NewWriter(ctx, out, shape)
	case Shapefile, ZippedShapefile:
		return shapefile.NewWriter(ctx, out, shape, as == ZippedShapefile)
	case GeoJSON, GeoJSONLines:
		return geojson.NewWriter(ctx, out, shape, as == GeoJSONLines, opts.KeepCRS)
	case CSV:
		return csv.NewWriter(ctx, out, shape, opts.Verbatim)
	case PMTiles:
		return tiles.NewWriter(ctx, out, shape, opts.MaxZoom)
	}
	return nil, sink.Refuse("the format is one of %s, not %q", Outputs(), as)
}

// LayerName is a file's name without its extensions, as GDAL names the layer in a new file.
func LayerName(path string) string {
	name := filepath.Base(path)
	for range 2 { // as in .shp.zip
		if _, known := OutputOf(name); known || source.Extension(name) == ".gz" {
			name = strings.TrimSuffix(name, filepath.Ext(name))
		}
	}
	return name
}
