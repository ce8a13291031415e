package format

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// Open reads the schema of the file at path. The caller must Close the result.
func Open(ctx context.Context, path string, opts source.Options) (*source.Source, error) {
	in := &source.Input{Options: opts, Path: path}
	s, err := openSource(ctx, in)
	if err != nil {
		in.Close()
		return nil, &source.Error{Path: path, Err: err}
	}
	return s, nil
}

func openSource(ctx context.Context, in *source.Input) (*source.Source, error) {
	s, err := openFormat(ctx, in)
	if err != nil {
		return nil, err
	}
	s.Input = in
	if err := checkFields(s.Schema.Fields(), "", 0); err != nil || s.Geo == nil {
		return s, err
	}
	linearizeCurves(s)
	if in.CRS == "" {
		return s, nil
	}
	if s.DeclaredCRS = source.NoCRS; in.DeclaresCRS() {
		declared := s.Geo.PrimaryColumn().CRS
		definition, _ := declared.MarshalJSON() // which cannot fail
		s.DeclaredCRS = cmp.Or(declared.Code(), string(definition))
	}
	return s, overrideCRS(s.Geo, in.CRS)
}

// openFormat gives the file to the reader of its format.
func openFormat(ctx context.Context, in *source.Input) (*source.Source, error) {
	f := formatOf(in.Path)
	if f == nil {
		return nil, fmt.Errorf("not a format with rows; convert it to one of %s", formatNames())
	}
	if in.Layer != "" && f.layers == nil {
		return nil, fmt.Errorf("a %s file has no layers; leave out --layer", f.name)
	}
	if f.local && strings.Contains(in.Path, "://") {
		return nil, fmt.Errorf("a %s is read only from a local folder; zip it, or download it first", f.name)
	}
	var err error
	if in.Data, err = in.OpenPart(in.Path); err != nil {
		return nil, err
	}
	s, err := f.open(ctx, in)
	if err == nil && !f.isArchive {
		s.Format = f.name
	}
	return s, err
}

// overrideCRS gives a new CRS to the primary column, and to those that declared the same one.
func overrideCRS(meta *geo.Metadata, text string) error {
	crs, err := geo.ParseCRS(text)
	if err != nil {
		return fmt.Errorf("--crs: %w", err)
	}
	declared := meta.PrimaryColumn().CRS
	for i, column := range meta.Columns {
		if column.Name == meta.Primary || column.CRS.Equal(declared) {
			meta.Columns[i].CRS = crs
		}
	}
	return nil
}

// checkFields refuses the names and nesting that no table can have.
func checkFields(fields []arrow.Field, prefix string, depth int) error {
	if depth > source.MaxNesting {
		return fmt.Errorf("columns nest more than %d deep; flatten them", source.MaxNesting)
	}
	seen := make(map[string]bool, len(fields))
	for i, field := range fields {
		switch {
		case field.Name == "":
			return fmt.Errorf("column %s%d has no name; name it or remove it", prefix, i+1)
		case seen[field.Name]:
			return fmt.Errorf("two columns are named %q; rename one of them", prefix+field.Name)
		}
		seen[field.Name] = true
		if nested, ok := field.Type.(arrow.NestedType); ok {
			if err := checkFields(nested.Fields(), prefix+field.Name+".", depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// HasRows tells a local file that Open reads from an asset without rows, such as a raster or a document.
// It does not depend on whether GDAL is installed. A workbook has rows only once a sheet is chosen.
func HasRows(path string) (bool, error) {
	f := formatOf(path)
	if f == nil || f.hasRows == nil {
		return f != nil, nil
	}
	return inspect(path, f.hasRows)
}

// Layers lists the layers of a local file that have rows, by the names that [source.Options] takes. It is
// nil for a format without layers. A lone layer is listed too, and need not be named to be read.
func Layers(ctx context.Context, path string) ([]string, error) {
	f := formatOf(path)
	if f == nil || f.layers == nil {
		return nil, nil
	}
	return inspect(path, func(in *source.Input) ([]string, error) { return f.layers(ctx, in) })
}

// IsWorkbook reports whether a local file is a spreadsheet, or an archive whose only rows are in
// spreadsheets. Those are as often documents as data.
func IsWorkbook(path string) bool {
	f := formatOf(path)
	if f == nil || !f.isArchive {
		return f != nil && f.isWorkbook
	}
	is, _ := inspect(path, func(in *source.Input) (bool, error) {
		datasets, err := listArchived(in)
		if !slices.ContainsFunc(datasets, func(d *archived) bool { return d.format.isWorkbook }) {
			return false, err
		}
		has, err := archiveHasRows(in)
		return !has && err == nil, err
	})
	return is
}

// inspect opens a local file for the time of one question.
func inspect[T any](path string, ask func(*source.Input) (T, error)) (answer T, err error) {
	in := &source.Input{Path: path}
	defer in.Close()
	if in.Data, err = in.OpenPart(path); err == nil {
		answer, err = ask(in)
	}
	if err != nil {
		return answer, &source.Error{Path: path, Err: err}
	}
	return answer, nil
}
