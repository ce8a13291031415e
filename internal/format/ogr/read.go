// Package ogr reads the formats that Firn has no reader for. GDAL's ogr2ogr converts a layer to a
// temporary GeoPackage, which keeps its types, curves and CRS.
package ogr

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/format/geopackage"
	"github.com/firn/firn/internal/format/source"
)

// Reader reads one format.
type Reader struct {
	// Drivers are GDAL's names for those that may open it.
	Drivers []string
	// Parts lists the other files of a dataset.
	Parts func(path string) []string
	// IsDatabase means that the format stores its ids, and that its empty layers are the user's own.
	IsDatabase bool
}

// layer is what ogrinfo says of one.
type layer struct {
	name       string
	rows       int64
	geometries []string // named only if there are several
}

// Layers lists the layers. GPX has five and KML one for each folder, so there the empty ones are left out.
func (r Reader) Layers(ctx context.Context, in *source.Input) ([]string, error) {
	_, layers, err := r.inspect(ctx, in)
	return namesOf(r.withRows(layers)), err
}

func (r Reader) withRows(layers []layer) []layer {
	filled := slices.DeleteFunc(slices.Clone(layers), func(l layer) bool { return l.rows == 0 && !r.IsDatabase })
	if len(filled) == 0 {
		return layers[:min(1, len(layers))]
	}
	return filled
}

func namesOf(layers []layer) (names []string) {
	for _, l := range layers {
		names = append(names, l.name)
	}
	return names
}

// inspect returns the path at which GDAL is to read the dataset, and its layers.
func (r Reader) inspect(ctx context.Context, in *source.Input) (path string, layers []layer, err error) {
	if path, err = r.isolate(in); err != nil {
		return "", nil, err
	}
	summary, _, err := runWith(ctx, r.Drivers, "ogrinfo", "-ro", "-so", "-al", "-nomd", "-noextent", path)
	for line := range strings.Lines(summary) {
		line = strings.TrimRight(line, "\r\n")
		if name, ok := strings.CutPrefix(line, "Layer name: "); ok {
			layers = append(layers, layer{name: name, rows: -1})
		} else if len(layers) == 0 || layers[len(layers)-1].rows >= 0 {
			continue
		} else if count, ok := strings.CutPrefix(line, "Feature Count: "); ok {
			layers[len(layers)-1].rows, _ = strconv.ParseInt(count, 10, 64)
		} else if rest, ok := strings.CutPrefix(line, "Geometry ("); ok {
			name, _, _ := strings.Cut(rest, "): ")
			layers[len(layers)-1].geometries = append(layers[len(layers)-1].geometries, name)
		}
	}
	return path, layers, err
}

// isolate copies a file and its parts into a folder of their own. GDAL then finds nothing else beside
// them, and leaves nothing beside the originals. A geodatabase is such a folder already.
func (r Reader) isolate(in *source.Input) (string, error) {
	if r.IsDatabase {
		return filepath.Abs(in.Path)
	}
	folder, err := in.TempFolder("ogr")
	if err != nil {
		return "", err
	}
	stem := filepath.Join(folder, source.Stem(filepath.Base(in.Path)))
	for _, path := range append(r.Parts(in.Path), in.Path) {
		data, err := in.OpenPart(path)
		if err != nil {
			return "", err
		}
		if source.Extension(path) == ".xsd" && refersToOtherSchemas(data) {
			continue // GDAL then finds the columns in the rows
		}
		if err := copyTo(stem+source.Extension(path), data); err != nil {
			return "", err
		}
	}
	return stem + source.Extension(in.Path), nil
}

func refersToOtherSchemas(schema *io.SectionReader) bool {
	const most = 16 << 20
	text, err := io.ReadAll(io.NewSectionReader(schema, 0, most))
	return err != nil || len(text) == most || regexp.MustCompile(`(?i)<\s*([^\s<>]*:)?include\b`).Match(text)
}

func copyTo(path string, data io.Reader) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, data)
	return errors.Join(err, file.Close())
}

// Open converts the layer, and reads the result.
func (r Reader) Open(ctx context.Context, in *source.Input) (*source.Source, error) {
	path, layers, err := r.inspect(ctx, in)
	if err != nil {
		return nil, err
	}
	if in.Layer == "" {
		layers = r.withRows(layers)
	}
	chosen, err := in.ChooseLayer(namesOf(layers))
	if err != nil {
		return nil, err
	}
	l := layers[chosen]
	if slices.Contains(namesOf(layers[chosen+1:]), l.name) {
		return nil, fmt.Errorf("it has two layers named %q; rename one of them", l.name)
	}
	folder, err := in.TempFolder("ogr")
	if err != nil {
		return nil, err
	}
	converted := in.Inner(filepath.Join(folder, "rows.gpkg"), "")
	selection, notices, err := l.selection()
	if err != nil {
		return nil, err
	}
	args := []string{"-f", "GPKG", "-nln", "rows", "-lco", "SPATIAL_INDEX=NO", "-lco", "GEOMETRY_NAME=geometry", "-nomd", "-unsetFieldWidth", "-forceNullable", "-unsetDefault"}
	if !r.IsDatabase {
		args = append(args, "-unsetFid", "-lco", "FID=firn_row_number")
	}
	_, warnings, err := runWith(ctx, append([]string{"GPKG"}, r.Drivers...), "ogr2ogr", slices.Concat(args, []string{converted.Path, path}, selection)...)
	if err != nil {
		return nil, err
	}
	if converted.Data, err = converted.OpenPart(converted.Path); err != nil {
		return nil, err
	}
	s, err := geopackage.Open(ctx, converted)
	if err != nil {
		return nil, err
	}
	if s.Rows != l.rows {
		return nil, source.Damaged("GDAL counts %d rows, but read %d", l.rows, s.Rows)
	}
	if !r.IsDatabase {
		s = withoutFirstColumn(*s)
	}
	s.Notices = slices.Concat(s.Notices, notices, noticesOf(warnings))
	return s, nil
}

// selection returns the arguments that pick the layer. It needs an SQL query if the layer has several geometries,
// because a GeoPackage holds only one, or if the layer's name could be mistaken for an option.
func (l layer) selection() (args, notices []string, err error) {
	if len(l.geometries) <= 1 && !strings.HasPrefix(l.name, "-") {
		return []string{l.name}, nil, nil
	}
	if strings.ContainsAny(l.name+strings.Join(l.geometries, ""), `"\`) {
		return nil, nil, fmt.Errorf("GDAL cannot be asked for the layer %q; rename it", l.name)
	}
	selected := "*"
	for _, name := range l.geometries[min(1, len(l.geometries)):] {
		selected += fmt.Sprintf(`, CAST("%s" AS character) AS "%[1]s_wkt"`, name)
		notices = append(notices, fmt.Sprintf("its further geometry %q is kept as text, in the column %q", name, name+"_wkt"))
	}
	return []string{"-dialect", "OGRSQL", "-sql", fmt.Sprintf(`SELECT %s FROM "%s"`, selected, l.name)}, notices, nil
}

// noticesOf passes on the first few of GDAL's warnings, but not those about the temporary file's format.
func noticesOf(warnings []string) (notices []string) {
	const most = 3
	for _, warning := range warnings {
		notice := "GDAL warns: " + warning
		if len(notices) < most && !slices.Contains(notices, notice) && !strings.Contains(warning, "GeoPackage") && !strings.Contains(warning, "output driver") {
			notices = append(notices, notice)
		}
	}
	return notices
}

// withoutFirstColumn leaves out the row numbers that a GeoPackage must have.
func withoutFirstColumn(s source.Source) *source.Source {
	s.Schema, s.Dialect = arrow.NewSchema(s.Schema.Fields()[1:], nil), nil
	s.MapBatches(func(batch arrow.RecordBatch) (arrow.RecordBatch, error) {
		return array.NewRecordBatch(s.Schema, batch.Columns()[1:], batch.NumRows()), nil
	})
	return &s
}

// IsMapInfoTable tells a local .tab file that describes MapInfo's own rows from one of text. Those
// of rasters, views and seamless tables only refer to other files, and are not.
func IsMapInfoTable(path string) bool {
	const most = 1 << 20
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var start [6]byte
	if _, err := io.ReadFull(file, start[:]); err != nil || !bytes.EqualFold(start[:], []byte("!table")) {
		return false
	}
	text, err := io.ReadAll(io.LimitReader(file, most))
	words := strings.ToLower(strings.Join(strings.Fields(string(text)), " "))
	return err == nil && len(text) < most && strings.Contains(words, " fields ") && !strings.Contains(words, "create view") && !strings.Contains(words, `\isseamless" = "true"`)
}
