package format

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/parquet/pq"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

const damageRows = 40

// wigglyLine is x and y in turn, between 10 and 20. Every tenth is longer than a block.
func wigglyLine(row int) (xy []float64) {
	vertices := 3
	if row%10 == 9 {
		vertices = 150
	}
	for i := range 2 * vertices {
		xy = append(xy, 15+4*math.Sin(float64(row+i)))
	}
	return xy
}

func eachRow(format func(row int) string) (rows []string) {
	for row := range damageRows {
		rows = append(rows, format(row))
	}
	return rows
}

func damageShapefile(shape func(row int) []byte) map[string][]byte {
	var shapes [][]byte
	for row := range damageRows {
		shapes = append(shapes, shape(row))
	}
	files := shapeFiles(shapes...)
	copy(files["a.shp"][36:], littleEndian([]float64{10, 10, 20, 20}))
	files["a.dbf"] = append(tableFiles([]string{"n N 9 0", "name C 30 0"}, eachRow(func(row int) string { return fmt.Sprintf("%d|road %[1]d", row) })...)["a.dbf"], 0x1a)
	files["a.prj"] = []byte(`GEOGCS["GCS_WGS_1984",DATUM["D_WGS_1984",SPHEROID["WGS_1984",6378137.0,298.257223563]],PRIMEM["Greenwich",0.0],UNIT["Degree",0.0174532925199433]]`)
	return files
}

func damageGeoPackage(t *testing.T) []byte {
	values := eachRow(func(row int) string {
		xy := wigglyLine(row)
		blob := slices.Concat([]byte("GP\x00\x03\x07\x00\x00\x00"), littleEndian([]float64{10, 20, 10, 20}), geo.AppendHeader(nil, geo.LineString), littleEndian(len(xy)/2, xy))
		return fmt.Sprintf("('road %d', x'%x')", row, blob)
	})
	path, db := makeGeoPackage(t, "PRAGMA page_size=512;", "CREATE TABLE roads (name TEXT, geom GEOMETRY); INSERT INTO roads VALUES "+strings.Join(values, ","))
	db.Close()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func damageFlatGeobuf() []byte {
	var features []flatFields
	for row := range damageRows {
		features = append(features, flatFields{fgbGeometry: flatFields{fgbXY: wigglyLine(row)}, fgbProperties: string(littleEndian(uint16(0), row+1))})
	}
	return flatGeobufFile(flatFields{1: []float64{10, 10, 20, 20}, fgbGeometryType: 2, fgbColumns: []flatFields{{0: "n", 1: 5}}}, 0, append(features, flatFields{})...)
}

// damageParquet is written as a table's files are.
func damageParquet(t *testing.T) []byte {
	rows := eachRow(func(row int) string {
		return fmt.Sprintf(`{"a": %d, "b": %d, "c": %q}`, row, -row, fmt.Sprint(wigglyLine(row)))
	})
	batch := batchOf(t, "["+strings.Join(rows, ",")+"]",
		arrow.Field{Name: "a", Type: arrow.PrimitiveTypes.Int64}, arrow.Field{Name: "b", Type: arrow.PrimitiveTypes.Int64}, arrow.Field{Name: "c", Type: arrow.BinaryTypes.String})
	var out bytes.Buffer
	w, err := pq.NewWriter(&out, batch.Schema())
	if err != nil {
		t.Fatal(err)
	}
	group, err := pq.Encode(batch, pq.Fast)
	if err == nil {
		err = w.Append(group)
	}
	if _, closing := w.Close(nil); err != nil || closing != nil {
		t.Fatal(err, closing)
	}
	return out.Bytes()
}

// A crashed disk or download leaves blocks of zeros. Each file is either refused, or gives the same values.
func TestZeroedBlocksChangeNoValue(t *testing.T) {
	text := func(header string, format func(row int) string) []byte {
		return []byte(header + strings.Join(eachRow(format), "\n") + "\n")
	}
	for name, files := range map[string]map[string][]byte{
		"lines/a.shp": damageShapefile(func(row int) []byte {
			shape := partsShape(3, wigglyLine(row))
			copy(shape[4:], littleEndian([]float64{10, 10, 20, 20}))
			return shape
		}),
		"points/a.shp": damageShapefile(func(row int) []byte { return littleEndian(1, wigglyLine(row)[:2]) }),
		"a.gpkg":       {"a.gpkg": damageGeoPackage(t)},
		"a.fgb":        {"a.fgb": damageFlatGeobuf()},
		"a.parquet":    {"a.parquet": damageParquet(t)},
		"a.csv":        {"a.csv": text("n,note\n", func(row int) string { return fmt.Sprint(row, ",", wigglyLine(row)) })},
		"a.geojsonl": {"a.geojsonl": text("", func(row int) string {
			return fmt.Sprintf(`{"type":"Feature","geometry":null,"properties":{"note":"%v"}}`, wigglyLine(row))
		})},
	} {
		t.Run(name, func(t *testing.T) {
			read := func(files map[string][]byte) ([]string, error) {
				s, batches, err := readBatches(filepath.Join(saveFiles(t, files), filepath.Base(name)), source.Options{})
				if err != nil {
					return nil, err
				}
				return append(spelledRows(t, s.Geo, batches), s.Notices...), nil
			}
			want, err := read(files)
			if err != nil || len(want) < damageRows {
				t.Fatal(len(want), err)
			}
			const block = 512
			for part, sound := range files {
				for start := 0; start < len(sound); start += block {
					damaged := maps.Clone(files)
					damaged[part] = slices.Clone(sound)
					clear(damaged[part][start:min(start+block, len(sound))])
					if got, err := read(damaged); err == nil && !slices.Equal(got, want) {
						t.Errorf("zeros at byte %d of the %d of %s change its values", start, len(sound), part)
					}
				}
			}
		})
	}
}

func TestAZeroedEndOfTheLastPointIsRefused(t *testing.T) {
	for zeroed := 4; zeroed <= 28; zeroed += 4 {
		files := damageShapefile(func(row int) []byte { return littleEndian(1, wigglyLine(row)[:2]) })
		clear(files["a.shp"][len(files["a.shp"])-zeroed:])
		expectRefusal(t, saveShapefile(t, files), source.Options{}, "damaged")
	}
}

func TestAZeroByteInAValueIsNoDamage(t *testing.T) {
	expectTable(t, saveFile(t, "a.csv", []byte("note\na\x00b\n")), source.Options{}, "note utf8", `"a\u0000b"`)
	expectRefusal(t, saveFile(t, "a.csv", []byte("note\na\x00")), source.Options{}, "damaged")
}
