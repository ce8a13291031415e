package format

import (
	"context"
	"encoding/csv"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

const corpusDir = "../../../shared/corpus"

// readBatches opens a file and reads all of it.
func readBatches(path string, opts source.Options) (*source.Source, []arrow.RecordBatch, error) {
	s, err := Open(context.Background(), path, opts)
	if err != nil {
		return nil, nil, err
	}
	defer s.Close()
	var mu sync.Mutex
	var batches []arrow.RecordBatch
	err = s.Read(context.Background(), func(batch arrow.RecordBatch) error {
		mu.Lock()
		defer mu.Unlock()
		batches = append(batches, batch)
		return nil
	})
	return s, batches, err
}

// The corpus's expected.tsv comes from pyarrow, Shapely and GDAL.
func TestCorpusMatchesOtherReaders(t *testing.T) {
	table, err := os.Open(filepath.Join(corpusDir, "expected.tsv"))
	if err != nil {
		t.Skip("no corpus beside the checkout")
	}
	defer table.Close()
	reader := csv.NewReader(table)
	reader.Comma = '\t'
	lines, err := reader.ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range lines[1:] {
		t.Run(line[0], func(t *testing.T) {
			name, layer, _ := strings.Cut(line[0], "#")
			path := filepath.Join(corpusDir, name)
			if has, err := HasRows(path); err != nil || has != (line[1] != "") {
				t.Fatalf("HasRows = %v, %v", has, err)
			} else if has {
				checkCorpusFile(t, path, layer, line)
			}
		})
	}
}

func checkCorpusFile(t *testing.T, path, layer string, want []string) {
	s, batches, err := readBatches(path, source.Options{Layer: layer})
	if err != nil {
		t.Fatal(err)
	}
	rows, nulls, box := 0, 0, geo.EmptyBox()
	for _, batch := range batches {
		rows += int(batch.NumRows())
		if s.Geo == nil {
			continue
		}
		shapes := batch.Column(s.Schema.FieldIndices(s.Geo.Primary)[0]).(*array.Binary)
		nulls += shapes.NullN()
		for i := range shapes.Len() {
			if shapes.IsNull(i) {
				continue
			}
			bounds, err := geo.Bounds(shapes.Value(i), false)
			if err != nil {
				t.Fatal(err)
			}
			box = box.Union(bounds)
		}
	}
	if strconv.Itoa(rows) != want[1] || s.Rows >= 0 && s.Rows != int64(rows) {
		t.Errorf("read %d rows of %d, want %s", rows, s.Rows, want[1])
	}
	if s.Geo == nil || want[2] == "" {
		if s.Geo != nil || want[2] != "" {
			t.Errorf("geometry = %v, want %q nulls", s.Geo, want[2])
		}
		return
	}
	if strconv.Itoa(nulls) != want[2] {
		t.Errorf("%d null geometries, want %s", nulls, want[2])
	}
	switch crs := s.Geo.PrimaryColumn().CRS; want[3] {
	case "OGC:CRS84", "EPSG:4326", "unknown":
		if !crs.Equal(geo.CRS{}) {
			t.Errorf("CRS = %s, want longitude and latitude", crs)
		}
	case "custom":
		if crs.IsUnknown() || crs.IsGeographic() {
			t.Errorf("CRS = %s, want a projected one", crs)
		}
	default:
		if crs.Code() != want[3] {
			t.Errorf("CRS = %q, want %s", crs.Code(), want[3])
		}
	}
	for i, got := range []float64{box.XMin, box.YMin, box.XMax, box.YMax} {
		if side, err := strconv.ParseFloat(want[4+i], 64); box.IsEmpty() != (err != nil) || err == nil && math.Abs(got-side) > 1e-9 {
			t.Fatalf("bounds = %v, want %v", box, want[4:])
		}
	}
}

// BenchmarkRead reads the file named by FIRN_BENCH_FILE.
func BenchmarkRead(b *testing.B) {
	path := os.Getenv("FIRN_BENCH_FILE")
	if path == "" {
		b.Skip("FIRN_BENCH_FILE is not set")
	}
	b.ReportAllocs()
	for b.Loop() {
		if _, _, err := readBatches(path, source.Options{}); err != nil {
			b.Fatal(err)
		}
	}
}
