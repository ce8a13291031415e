package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
)

// RestoreOptions adjust the restoring of an asset.
type RestoreOptions struct {
	// Memory is about how many bytes to use. Zero is 1 GB.
	Memory int64
	// Progress, if set, is told of the rows read.
	Progress func(stage string, done, total int64)
	// BeforeReplace, if set, runs just before the file at the path changes, and may refuse.
	BeforeReplace func() error
}

// Restore writes an asset to a local path, in the asset's own format, whole or not at all.
// Base, if not nil, is a version whose rows of the same asset the file is known to hold.
func Restore(ctx context.Context, v, base *history.View, name, path string, opts RestoreOptions) (*Written, error) {
	key, err := v.FindAsset(name)
	if err != nil {
		return nil, err
	}
	asset := v.Assets[key]
	if asset.Format == "" || asset.Stored != "" {
		return restoreBytes(ctx, v, key, path, opts)
	}
	if v.Table == nil {
		return nil, fmt.Errorf("%w: the file backend keeps no copy of %s", history.ErrUnsupported, key)
	}
	as, writable := format.OwnOutput(asset.Format)
	dialect := asset.Dialect
	if writable && dialect == nil && as != format.GeoParquet {
		dialect, writable = dialectAt(ctx, path, asset)
	}
	if !writable {
		return nil, fmt.Errorf("%w: Firn cannot write %s, and version %s did not keep its bytes; get its rows with 'firn export %s --version %[3]s --asset %[2]s -o FILE'",
			history.ErrUnsupported, key, v.Version.Number, v.Collection)
	}
	s, err := Select(ctx, v, Query{Asset: key, Progress: opts.Progress})
	if err != nil {
		return nil, err
	}
	defer s.Close()
	shape := s.shape(s.fields, opts.Memory)
	Spell(&shape, cmp.Or(dialect, &source.Dialect{}), v.FormerNames, asset.Fields, v.StoredSchema.IdentifierFieldIDs)
	shape.Layer, shape.HighestRowID = cmp.Or(shape.Dialect.Layer, asset.Layer, format.LayerName(key)), asset.Numbers.Highest
	if as == format.GeoPackage && asset.Layer == "" {
		shape.Layer = onlyLayer(ctx, path, asset, shape)
	}
	written := &Written{}
	if as == format.GeoPackage && base != nil && shape.Measured {
		delta, err := openDelta(ctx, base, v, key)
		if err != nil {
			return nil, err
		} else if delta != nil {
			defer delta.Close()
			shape.Delta, written.Rows = delta.inFields(ctx, shape.Fields), asset.Rows
		}
	}
	notices, err := format.Restore(ctx, path, asset.Format, shape, func(to sink.Sink) (err error) {
		written.Rows, err = s.run(ctx, shape.Fields, to)
		return err
	}, opts.BeforeReplace)
	if err != nil {
		return nil, err
	}
	if asset.Linearize {
		notices = append(notices, "the version holds circular arcs as short straight lines, so the rows that were written have those")
	}
	written.Notices = slices.Concat(s.Notices(), notices)
	return written, nil
}

func restoreBytes(ctx context.Context, v *history.View, key, path string, opts RestoreOptions) (*Written, error) {
	var err error
	if v.Assets[key].Bundle != nil {
		err = format.RestoreDataset(path, opts.BeforeReplace, func(write format.PartWriter) error { return v.Unbundle(ctx, key, write) })
	} else {
		err = sink.WriteFile(path, opts.BeforeReplace, func(file *sink.File) error {
			if v.Assets[key].Format != "" {
				file.Obsolete = format.Parts(path) // it had none then
			}
			return v.CopyAsset(ctx, file, key)
		})
	}
	if err != nil {
		return nil, err
	}
	written := &Written{Rows: v.Assets[key].Rows}
	// Listing the layers may need GDAL. Without it, that one was named is the sign that there are others.
	if asset := v.Assets[key]; asset.Format != "" {
		if layers, err := format.Layers(ctx, path); len(layers) > 1 || err != nil && asset.Layer != "" {
			written.Notices = []string{fmt.Sprintf("Firn cannot write one layer of this file, so all its layers are now as they were when %s was added", key)}
		}
	}
	return written, nil
}

// dialectAt stands in for a version that recorded no dialect. It returns nil if there is no sound
// file at path, and false if there is one that Firn cannot write.
func dialectAt(ctx context.Context, path string, asset history.Asset) (*source.Dialect, bool) {
	file, err := format.Open(ctx, path, asset.SourceOptions())
	if err != nil {
		return nil, true
	}
	defer file.Close()
	return file.Dialect, file.Format == asset.Format && format.CanRestore(file)
}

// onlyLayer follows the renaming of a file's one layer, which an add reads under any name. A table
// without geometry may have lain beside a layer with it all along, and is not taken for that.
func onlyLayer(ctx context.Context, path string, asset history.Asset, shape sink.Shape) string {
	layers, _ := format.Layers(ctx, path) // there may be no file
	if len(layers) != 1 || strings.EqualFold(layers[0], shape.Layer) {
		return shape.Layer
	}
	now, _ := dialectAt(ctx, path, asset)
	if now == nil || (now.ColumnWith(source.RoleGeometry).Name == "") != (shape.Dialect.ColumnWith(source.RoleGeometry).Name == "") {
		return shape.Layer
	}
	return layers[0]
}

// Spell gives the fields the order and the names that a file had, but for the names that have changed
// since, and says which of them identify a row. Stored holds the ids of the fields that the file gave values.
func Spell(shape *sink.Shape, dialect *source.Dialect, formerNames map[string][]string, stored, key []int) {
	rest, primary := slices.Clone(shape.Fields), shape.Geo.PrimaryColumn()
	shape.Fields, shape.Dialect = nil, new(*dialect)
	shape.Dialect.Columns = slices.Clone(dialect.Columns)
	placed := make([]*arrow.Field, len(dialect.Columns))
	for _, way := range []struct {
		matches   func(arrow.Field, source.Column) bool
		isRenamed bool
	}{
		{matches: func(f arrow.Field, c source.Column) bool { return f.Name == c.Name }},
		{func(f arrow.Field, c source.Column) bool { return slices.Contains(formerNames[f.Name], c.Name) }, true},
		{matches: func(f arrow.Field, c source.Column) bool { return strings.EqualFold(f.Name, c.Name) }},
		{matches: func(f arrow.Field, c source.Column) bool {
			return c.Role == source.RoleGeometry && primary != nil && f.Name == primary.Name
		}},
	} {
		for i := range placed {
			column := &shape.Dialect.Columns[i]
			at := slices.IndexFunc(rest, func(f arrow.Field) bool { return placed[i] == nil && way.matches(f, *column) })
			if at < 0 {
				continue
			}
			field := rest[at]
			if rest = slices.Delete(rest, at, at+1); way.isRenamed {
				column.Name, column.Was = field.Name, column.Name
			} else if geometry := shape.Geo.Column(field.Name); geometry != nil {
				if geometry.Name = column.Name; geometry == primary {
					shape.Geo.Primary = column.Name
				}
			}
			field.Name, placed[i] = column.Name, &field
		}
	}
	for i, field := range placed {
		// A file's own numbering of its rows is not stored beside a key, though the table may have the column.
		if field != nil && (dialect.Columns[i].Role != source.RoleID || slices.Contains(stored, columns.FieldID(*field))) {
			shape.Fields = append(shape.Fields, *field)
		}
	}
	shape.Fields = append(shape.Fields, rest...)
	for _, id := range key {
		if path := columns.PathTo(shape.Fields, id); path != nil {
			shape.Key = append(shape.Key, path[0].Name)
		}
	}
	// Without a key the file's primary key was stored, and programs put that first.
	if shape.RowID = rowID(shape.Dialect, shape.Fields); shape.RowID == "" && dialect.Columns == nil && shape.Key == nil && len(shape.Fields) > 0 {
		shape.RowID = shape.Fields[0].Name
	}
}

// rowID names the primary key of a GeoPackage, which may have no dialect.
func rowID(dialect *source.Dialect, fields []arrow.Field) string {
	if dialect != nil && dialect.Columns != nil {
		return dialect.ColumnWith(source.RoleID).Name
	}
	if at := slices.IndexFunc(fields, func(f arrow.Field) bool { return source.IsNumberingName(f.Name) }); at >= 0 {
		return fields[at].Name
	}
	return ""
}
