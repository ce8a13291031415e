package format

import (
	"context"

	"github.com/firn/firn/internal/format/geopackage"
	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
)

// OwnOutput returns the format that writes what the reader of a name reads, if there is one.
func OwnOutput(reader string) (Output, bool) {
	as, ok := map[string]Output{
		"Parquet": GeoParquet, "GeoPackage": GeoPackage, "FlatGeobuf": FlatGeobuf, "Shapefile": Shapefile,
		"zipped Shapefile": ZippedShapefile, "GeoJSON": GeoJSON, "CSV": CSV,
	}[reader]
	return as, ok
}

// CanRestore reports whether [Restore] can make the file again from its rows.
func CanRestore(s *source.Source) bool {
	_, ok := OwnOutput(s.Format)
	return ok && s.Dialect != nil
}

// Restore makes the file at path read as exactly the rows that feed gives its sink, whole or not at
// all. The shape must have a dialect. Before, if not nil, runs just before the file changes, and may refuse.
func Restore(ctx context.Context, path string, as Output, shape sink.Shape, feed func(sink.Sink) error, before func() error) (notices []string, err error) {
	if as == GeoPackage && geopackage.IsDatabase(path) {
		return geopackage.Update(ctx, path, shape, feed, before)
	}
	err = sink.WriteFile(path, before, func(file *sink.File) error {
		w, err := NewWriter(ctx, file, as, shape, WriteOptions{})
		if err != nil {
			return err
		}
		defer w.Close()
		if err = feed(w); err == nil {
			notices, err = w.Finish()
		}
		return err
	})
	return notices, err
}
