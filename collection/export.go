package collection

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/text/unicode/norm"

	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/storage"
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

// rowWriter is a sink that makes a file.
type rowWriter interface {
	sink
	finish() (notices []string, err error)
}

// rowShape describes the rows that a writer gets.
type rowShape struct {
	fields []arrow.Field
	geo    *geo.Metadata
	// measured means that the types and boxes in geo are exactly those of the rows.
	measured bool
	// standIn names a geometry column for the GeoJSON features whose primary geometry is null.
	standIn string
}

func newRowWriter(out io.Writer, shape rowShape, opts WriteOptions) (rowWriter, error) {
	switch opts.Format {
	case GeoParquet, "":
		return newParquetWriter(out, shape, opts.Covering)
	case GeoJSON:
		return newGeoJSONWriter(out, shape)
	case CSV:
		return newCSVWriter(out, shape, opts.Verbatim)
	default:
		return nil, fmt.Errorf("%w: the format is parquet, geojson or csv, not %q", ErrBadQuery, opts.Format)
	}
}

// Export writes the rows that a query picks. On failure, out may hold part of a file.
func (v *View) Export(ctx context.Context, out io.Writer, q Query, opts WriteOptions) (*Written, error) {
	s, err := v.Select(ctx, q)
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
	v, fields := s.rows.view, s.fields
	var notices []string
	if primary := v.Geo.PrimaryColumn(); primary != nil && !hasField(fields, primary.Name) {
		if opts.Format == GeoJSON {
			geometry, _ := v.arrowSchema().FieldsByName(primary.Name)
			fields = slices.Concat(fields, geometry)
		} else if opts.Format != CSV && s.Geo() == nil && s.query.Columns != nil {
			notices = append(notices, fmt.Sprintf("the file is plain Parquet, because %s is not among the columns", primary.Name))
		}
	}
	whole := s.query.BBox == nil && s.query.Where == "" && s.query.Limit == 0
	measured := whole && v.Table != nil && !v.Foreign && !v.FromPortolan
	w, err := newRowWriter(out, rowShape{fields: fields, geo: geoOf(v.Geo, fields), measured: measured}, opts)
	if err != nil {
		return nil, err
	}
	var rows int64
	if parquet, ok := w.(*parquetWriter); ok && opts.Ordered && parquet.geo != nil {
		rows, err = s.runOrdered(ctx, parquet, Options{Memory: opts.Memory}.memory())
	} else {
		rows, err = s.run(ctx, fields, w)
	}
	if err != nil {
		return nil, err
	}
	more, err := w.finish()
	return &Written{rows, append(notices, more...)}, err
}

// geoOf returns a copy of the metadata that describes only the given columns, or nil for none.
func geoOf(all *geo.Metadata, fields []arrow.Field) *geo.Metadata {
	if all == nil {
		return nil
	}
	some := geo.Metadata{Primary: all.Primary}
	for _, column := range all.Columns {
		if !hasField(fields, column.Covering) {
			column.Covering = ""
		}
		if hasField(fields, column.Name) {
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

func (a Asset) isNamed(key, name string) bool {
	name = norm.NFC.String(path.Clean(filepath.ToSlash(name)))
	return slices.ContainsFunc([]string{key, a.Href, path.Base(key)}, func(known string) bool { return norm.NFC.String(known) == name })
}

// CopyAsset writes the bytes of an asset without rows, and checks them against its checksum.
// On failure, out may hold part of them, or wrong ones.
func (v *View) CopyAsset(ctx context.Context, out io.Writer, name string) error {
	key, err := v.FindAsset(name)
	if err != nil {
		return err
	}
	asset := v.Assets[key]
	var store storage.Store
	var location string
	switch {
	case v.Table == nil:
		location = storage.LocalLocation(v.workingPath(key))
		store, err = storage.Open(ctx, nil, location)
	case asset.Stored != "":
		location = storage.Join(v.Table.Location(), asset.Stored)
		store, err = storage.OfTable(ctx, v.Table)
	default:
		err = fmt.Errorf("%w: version %s did not keep the bytes of %s", ErrUnsupported, v.Version.Number, key)
	}
	if err != nil {
		return err
	}
	file, err := store.Open(ctx, location)
	if err != nil {
		return fmt.Errorf("asset %s: %w", key, err)
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.CopyBuffer(io.MultiWriter(hash, out), cancellable{ctx, file}, make([]byte, 1<<20)); err != nil {
		return fmt.Errorf("asset %s: %w", key, err)
	}
	if hex.EncodeToString(hash.Sum(nil)) != asset.SHA256 {
		return fmt.Errorf("asset %s: %s is not the file that version %s recorded; its checksum differs", key, location, v.Version.Number)
	}
	return nil
}
