package format

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/firn/firn/internal/format/geopackage"
	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
)

const gzipPrefix = "gzipped "

// OwnOutput returns the format that writes what the reader of a name reads, if there is one.
func OwnOutput(reader string) (Output, bool) {
	as, ok := map[string]Output{
		"GeoPackage": GeoPackage, "Shapefile": Shapefile, "zipped Shapefile": ZippedShapefile,
		"Parquet": GeoParquet, "FlatGeobuf": FlatGeobuf, "GeoJSON": GeoJSON, "CSV": CSV,
		gzipPrefix + "Parquet": GeoParquet, gzipPrefix + "FlatGeobuf": FlatGeobuf, gzipPrefix + "GeoJSON": GeoJSON, gzipPrefix + "CSV": CSV,
	}[reader]
	return as, ok
}

// CanRestore reports whether [Restore] can make the file again from its rows.
func CanRestore(s *source.Source) bool {
	_, ok := OwnOutput(s.Format)
	return ok && s.Dialect != nil
}

// Restore makes the reader of a name find, in the file at path, exactly the rows that feed gives its
// sink. It changes the file whole or not at all. The shape must have a dialect. Before, if not nil,
// runs just before the file changes, and may refuse. Feed is called again if the rows outgrow the dialect.
func Restore(ctx context.Context, path, reader string, shape sink.Shape, feed func(sink.Sink) error, before func() error) ([]string, error) {
	notices, err := restoreIn(ctx, path, reader, shape, feed, before)
	outgrown := sink.Outgrown(err)
	if outgrown == nil {
		return notices, err
	}
	shape.Dialect = new(*shape.Dialect)
	shape.Dialect.Columns = slices.Clone(shape.Dialect.Columns)
	outgrown.Widen(shape.Dialect)
	notices, err = Restore(ctx, path, reader, shape, feed, before)
	return append(notices, outgrown.Notice), err
}

// restoreIn is [Restore] in exactly the shape's dialect.
func restoreIn(ctx context.Context, path, reader string, shape sink.Shape, feed func(sink.Sink) error, before func() error) (notices []string, err error) {
	as, _ := OwnOutput(reader)
	if as == GeoPackage && geopackage.IsDatabase(path) {
		return geopackage.Update(ctx, path, shape, feed, before)
	}
	write := func(out io.Writer) error {
		w, err := NewWriter(ctx, out, as, shape, WriteOptions{})
		if err != nil {
			return err
		}
		defer w.Close()
		if err = feed(w); err == nil {
			notices, err = w.Finish()
		}
		return err
	}
	err = sink.WriteFile(path, before, func(file *sink.File) error {
		if !strings.HasPrefix(reader, gzipPrefix) {
			return write(file)
		}
		compressed := gzip.NewWriter(file)
		return cmp.Or(write(compressed), compressed.Close())
	})
	return notices, err
}
