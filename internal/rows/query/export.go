package query

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/parquet"
	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/ingest"
)

// Format is a kind of file that rows can be written as.
type Format = format.Output

// WriteOptions say how to write rows. The zero value writes GeoParquet.
type WriteOptions struct {
	Format Format
	// Covering adds a column with each geometry's box to GeoParquet that has none, so that other
	// readers can skip row groups. Firn does not read that column back.
	Covering bool
	// Ordered sorts the whole of a GeoParquet file along a space-filling curve.
	Ordered bool
	// Past Memory bytes, or 1 GB if that is zero, rows that must wait go through temporary files.
	Memory int64
	// Verbatim leaves CSV text that a spreadsheet would run as a formula as it is. By default
	// such a cell gets a leading apostrophe.
	Verbatim bool
	// KeepCRS leaves GeoJSON in the stored coordinates, and names their CRS in a crs member.
	KeepCRS bool
	// MaxZoom is the top zoom of PMTiles, from 0 to 18. If it is nil, it is chosen from the rows.
	MaxZoom *int
}

// Written describes a file of rows.
type Written struct {
	Rows    int64
	Notices []string
}

// RowShape describes the rows that a writer gets.
type RowShape = sink.Shape

// NewRowWriter starts a file of rows. The caller must Close the result.
func NewRowWriter(ctx context.Context, out io.Writer, shape RowShape, opts WriteOptions) (sink.Writer, error) {
	if opts.Format != "" && !slices.Contains(format.Outputs(), opts.Format) {
		return nil, fmt.Errorf("%w: the format is one of %s, not %q", ErrBadQuery, format.Outputs(), opts.Format)
	}
	return format.NewWriter(ctx, out, opts.Format, shape, format.WriteOptions{Covering: opts.Covering, Verbatim: opts.Verbatim, KeepCRS: opts.KeepCRS, MaxZoom: opts.MaxZoom})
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
		if opts.Format.HasFeatures() {
			geometry, _ := v.ArrowSchema().FieldsByName(primary.Name)
			fields = slices.Concat(fields, geometry)
		} else if opts.Format != format.CSV && s.Geo() == nil && s.query.Columns != nil {
			notices = append(notices, fmt.Sprintf("the file is plain Parquet, because %s is not among the columns", primary.Name))
		}
	}
	shape := s.shape(fields, opts.Memory)
	if _, isFile := out.(*sink.File); !isFile {
		shape.Layer = path.Base(cmp.Or(v.Collection, "layer"))
	}
	w, err := NewRowWriter(ctx, out, shape, opts)
	if err != nil {
		return nil, err
	}
	defer w.Close()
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

// WriteFile is Write to a local path, whole or not at all. A Shapefile's other parts go beside it.
func (s *Selection) WriteFile(ctx context.Context, path string, opts WriteOptions) (written *Written, err error) {
	err = sink.WriteFile(path, nil, func(file *sink.File) error {
		written, err = s.Write(ctx, file, opts)
		return err
	})
	return written, err
}

// shape describes the selected rows, in some fields, to a writer that may use so much memory in all.
func (s *Selection) shape(fields []arrow.Field, memory int64) sink.Shape {
	v := s.rows.View
	whole := s.query.BBox == nil && s.query.Where == "" && s.query.Limit == 0
	// A writer may fill three sorters, and the garbage collector doubles what they hold.
	shape := sink.Shape{
		Fields: fields, Geo: GeoOf(v.Geo, fields), Memory: ingest.Options{Memory: memory}.Budget() / 8,
		Measured: whole && v.Table != nil && !v.Foreign && !v.FromPortolan,
	}
	// Each of Firn's files is sorted, which is order enough unless they are many and small.
	const rowsInOrder = 1024
	if shape.Measured && s.rows.Scan != nil && int64(len(s.rows.Scan.Files)-1)*rowsInOrder <= v.Rows {
		shape.CountInOrder = s.Count
	}
	var keys []string
	if s.query.Asset == "" {
		keys = v.RowAssets()
	} else if key, err := v.FindAsset(s.query.Asset); err == nil {
		keys = []string{key}
	}
	if len(keys) == 1 && !v.Foreign && v.Assets[keys[0]].Format == "GeoPackage" {
		shape.RowID = rowID(v.Assets[keys[0]].Dialect, fields)
	}
	return shape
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
