package query

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/csv"
	"github.com/firn/firn/internal/format/geojson"
	"github.com/firn/firn/internal/format/parquet"
	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/ingest"
)

// Format is a kind of file that rows can be written as.
type Format string

const (
	// GeoParquet is GeoParquet 1.1 in the collection's CRS, or plain Parquet without geometry.
	GeoParquet Format = "parquet"
	// GeoJSON is a feature collection in longitude and latitude. It always has the primary geometry.
	GeoJSON Format = "geojson"
	// CSV has geometry as WKT in the collection's CRS, and nested values as JSON.
	CSV Format = "csv"
)

// FormatOf returns the format that a file's extension stands for.
func FormatOf(name string) (Format, bool) {
	format, ok := map[string]Format{
		".parquet": GeoParquet, ".geoparquet": GeoParquet, ".geojson": GeoJSON, ".json": GeoJSON, ".csv": CSV,
	}[strings.ToLower(filepath.Ext(name))]
	return format, ok
}

// WriteOptions say how to write rows. The zero value writes GeoParquet.
type WriteOptions struct {
	Format Format
	// Covering adds a column with each geometry's box to GeoParquet that has none, so that other
	// readers can skip row groups.
	Covering bool
	// Ordered sorts the whole of a GeoParquet file along a space-filling curve. Past Memory bytes,
	// or 1 GB if that is zero, it goes through temporary files.
	Ordered bool
	Memory  int64
	// Verbatim leaves CSV text that a spreadsheet would run as a formula as it is. By default
	// such a cell gets a leading apostrophe.
	Verbatim bool
}

// Written describes a file of rows.
type Written struct {
	Rows    int64
	Notices []string
}

// RowShape describes the rows that a writer gets.
type RowShape = sink.Shape

// NewRowWriter starts a file of rows.
func NewRowWriter(out io.Writer, shape RowShape, opts WriteOptions) (sink.Writer, error) {
	switch opts.Format {
	case GeoParquet, "":
		return parquet.NewWriter(out, shape, opts.Covering)
	case GeoJSON:
		return geojson.NewWriter(out, shape)
	case CSV:
		return csv.NewWriter(out, shape, opts.Verbatim)
	default:
		return nil, fmt.Errorf("%w: the format is parquet, geojson or csv, not %q", ErrBadQuery, opts.Format)
	}
}

// Export writes the rows that a query picks. On failure, out may hold part of a file.
func Export(ctx context.Context, v *history.View, out io.Writer, q Query, opts WriteOptions) (*Written, error) {
	s, err := Select(ctx, v, q)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	written, err := s.Write(ctx, out, opts)
	if err != nil {
		return nil, err
	}
	written.Notices = slices.Concat(s.Notices(), written.Notices)
	return written, nil
}

// Write writes the rows as a file. On failure, out may hold part of one.
func (s *Selection) Write(ctx context.Context, out io.Writer, opts WriteOptions) (*Written, error) {
	v, fields := s.rows.View, s.fields
	var notices []string
	if primary := v.Geo.PrimaryColumn(); primary != nil && !sink.HasField(fields, primary.Name) {
		if opts.Format == GeoJSON {
			geometry, _ := v.ArrowSchema().FieldsByName(primary.Name)
			fields = slices.Concat(fields, geometry)
		} else if opts.Format != CSV && s.Geo() == nil && s.query.Columns != nil {
			notices = append(notices, fmt.Sprintf("the file is plain Parquet, because %s is not among the columns", primary.Name))
		}
	}
	whole := s.query.BBox == nil && s.query.Where == "" && s.query.Limit == 0
	measured := whole && v.Table != nil && !v.Foreign && !v.FromPortolan
	w, err := NewRowWriter(out, RowShape{Fields: fields, Geo: GeoOf(v.Geo, fields), Measured: measured}, opts)
	if err != nil {
		return nil, err
	}
	var rows int64
	if file, ok := w.(*parquet.Writer); ok && opts.Ordered && file.Geo != nil {
		rows, err = s.runOrdered(ctx, file, ingest.Options{Memory: opts.Memory}.Budget())
	} else {
		rows, err = s.run(ctx, fields, w)
	}
	if err != nil {
		return nil, err
	}
	more, err := w.Finish()
	return &Written{rows, append(notices, more...)}, err
}

// GeoOf returns a copy of the metadata that describes only the given columns, or nil for none.
func GeoOf(all *geo.Metadata, fields []arrow.Field) *geo.Metadata {
	if all == nil {
		return nil
	}
	some := geo.Metadata{Primary: all.Primary}
	for _, column := range all.Columns {
		if !sink.HasField(fields, column.Covering) {
			column.Covering = ""
		}
		if sink.HasField(fields, column.Name) {
			some.Columns = append(some.Columns, column)
		}
	}
	if len(some.Columns) == 0 {
		return nil
	}
	if some.PrimaryColumn() == nil {
		some.Primary = some.Columns[0].Name
	}
	return &some
}
