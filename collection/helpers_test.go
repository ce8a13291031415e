package collection_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
)

// shelf is a SQLite catalog in a temporary folder, with one collection, "roads".
type shelf struct {
	*testing.T
	*collection.Iceberg
	root string
}

func newShelf(t *testing.T, opts ...collection.Options) *shelf {
	root := filepath.Join(t.TempDir(), "José's maps")
	cat, err := lake.OpenSQLite(t.Context(), "portolake", filepath.Join(root, "catalog.db"), filepath.Join(root, "warehouse"))
	s := &shelf{t, collection.NewIceberg(cat, append(opts, collection.Options{})[0]), root}
	s.ok(err)
	s.ok(os.MkdirAll(filepath.Join(root, "roads"), 0o777))
	t.Cleanup(func() {
		if problems, _ := s.Verify(t.Context(), "roads", false); len(problems) > 0 && !t.Failed() {
			t.Errorf("left with problems: %v", problems)
		}
		s.ok(lake.Close(cat))
	})
	return s
}

func (s *shelf) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *shelf) equal(what string, got, want any) {
	s.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (s *shelf) fails(err error, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			s.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func (s *shelf) path(key string) string { return filepath.Join(s.root, "roads", key) }

func (s *shelf) text(key, content string) collection.File {
	s.ok(os.WriteFile(s.path(key), []byte(content), 0o666))
	return collection.File{Key: key, Path: s.path(key)}
}

// table writes a Parquet file with these fields, from rows in JSON.
func (s *shelf) table(key, rows string, fields ...arrow.Field) collection.File {
	s.Helper()
	return s.parquet(key, rows, arrow.NewSchema(fields, nil))
}

func (s *shelf) parquet(key, rows string, schema *arrow.Schema) collection.File {
	s.Helper()
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(rows))
	s.ok(err)
	out, err := os.Create(s.path(key))
	s.ok(err)
	s.ok(pqarrow.WriteTable(array.NewTableFromRecords(batch.Schema(), []arrow.RecordBatch{batch}), out, 1000, nil, pqarrow.DefaultWriterProps()))
	return collection.File{Key: key, Path: s.path(key)}
}

// anew says that a file is more rows, whatever it repeats.
func anew(file collection.File) collection.File {
	file.New = true
	return file
}

func field(name string, t arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: t, Nullable: true}
}

var (
	int32s = arrow.PrimitiveTypes.Int32
	int64s = arrow.PrimitiveTypes.Int64
	texts  = arrow.BinaryTypes.String
)

// points writes a CSV of points with ids from first on, spread over a square of so many degrees.
func (s *shelf) points(key string, first, count int, degrees float64) collection.File {
	var csv strings.Builder
	csv.WriteString("id,lon,lat\n")
	for id := first; id < first+count; id++ {
		fmt.Fprintf(&csv, "%d,%.6f,%.6f\n", id, 0.05+degrees*float64(id*7919%1009)/1009, 0.05+degrees*float64(id*104729%997)/997)
	}
	return s.text(key, csv.String())
}

func (s *shelf) try(files ...collection.File) (*collection.Published, error) {
	return s.Publish(s.Context(), "roads", collection.Publication{Files: files})
}

func (s *shelf) publish(p collection.Publication) *collection.Published {
	s.Helper()
	published, err := s.Publish(s.Context(), "roads", p)
	s.ok(err)
	return published
}

func (s *shelf) add(files ...collection.File) *collection.Published {
	s.Helper()
	return s.publish(collection.Publication{Files: files})
}

func (s *shelf) open(version string) *collection.View {
	s.Helper()
	view, err := s.Open(s.Context(), "roads", version)
	s.ok(err)
	return view
}

func (s *shelf) rollback(version string) {
	s.Helper()
	_, err := s.Rollback(s.Context(), "roads", version, collection.RollbackOptions{})
	s.ok(err)
}

// values returns a stored column of a version as sorted text.
func (s *shelf) values(version, name string) []string {
	s.Helper()
	view := s.open(version)
	column, found := view.Schema.FindFieldByName(name)
	if !found {
		if column, found = view.Table.Schema().FindFieldByName(name); !found {
			s.Fatalf("no column %s", name)
		}
	}
	scan, err := scan.New(s.Context(), view.Table, view.Snapshot)
	s.ok(err)
	defer scan.Close()
	var values []string
	s.ok(scan.Read(s.Context(), iceberg.NewSchema(0, column), func(batch arrow.RecordBatch) error {
		for row := range int(batch.NumRows()) {
			values = append(values, string(columns.AppendJSON(nil, batch.Column(0), row)))
		}
		return nil
	}))
	slices.Sort(values)
	return values
}

func names(schema *iceberg.Schema) (all []string) {
	for _, f := range schema.Fields() {
		all = append(all, f.Name)
	}
	return all
}

// stored returns the size of each file in the warehouse.
func (s *shelf) stored() map[string]int64 {
	sizes := map[string]int64{}
	_ = filepath.WalkDir(filepath.Join(s.root, "warehouse"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			info, _ := entry.Info()
			sizes[path] = info.Size()
		}
		return nil
	})
	return sizes
}

func (s *shelf) begin() *lake.Txn {
	txn, err := lake.Begin(s.Context(), s.Catalog(), []string{"portolake", "roads"})
	s.ok(err)
	return txn
}
