package format

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// saveFiles writes files into a new folder, and returns the folder.
func saveFiles(t testing.TB, files map[string][]byte) string {
	t.Helper()
	dir := t.TempDir()
	for name, data := range files {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func saveFile(t testing.TB, name string, data []byte) string {
	t.Helper()
	return filepath.Join(saveFiles(t, map[string][]byte{name: data}), name)
}

// spelledRows gives each row as its values joined by bars, with geometry as WKT, in sorted order.
func spelledRows(t testing.TB, meta *geo.Metadata, batches []arrow.RecordBatch) []string {
	t.Helper()
	var rows []string
	for _, batch := range batches {
		for row := range int(batch.NumRows()) {
			var values []string
			for i, column := range batch.Columns() {
				text, err := json.Marshal(column.GetOneForMarshal(row))
				if meta.Column(batch.ColumnName(i)) != nil && column.IsValid(row) {
					text, err = geo.AppendWKT(nil, column.(*array.Binary).Value(row))
				}
				if err != nil {
					t.Fatal(err)
				}
				values = append(values, string(text))
			}
			rows = append(rows, strings.Join(values, "|"))
		}
	}
	slices.Sort(rows)
	return rows
}

// expectTable checks a file's columns, as "name type" joined by bars, and its rows.
func expectTable(t *testing.T, path string, opts source.Options, columns string, rows ...string) *source.Source {
	t.Helper()
	s, batches, err := readBatches(path, opts)
	if err != nil {
		t.Fatal(err)
	}
	var fields []string
	for _, f := range s.Schema.Fields() {
		fields = append(fields, f.Name+" "+f.Type.String())
	}
	if got := strings.Join(fields, "|"); got != columns {
		t.Errorf("columns = %s\nwant      %s", got, columns)
	}
	slices.Sort(rows)
	if got := spelledRows(t, s.Geo, batches); !slices.Equal(got, rows) || s.Rows != int64(len(rows)) {
		t.Errorf("%d rows:\n%s\nwant:\n%s", s.Rows, strings.Join(got, "\n"), strings.Join(rows, "\n"))
	}
	return s
}

func expectRefusal(t *testing.T, path string, opts source.Options, words string) {
	t.Helper()
	_, _, err := readBatches(path, opts)
	if _, ok := errors.AsType[*source.Error](err); !ok || !strings.HasPrefix(err.Error(), path) || !strings.Contains(err.Error(), words) {
		t.Errorf("error = %v, want one that names the file and says %q", err, words)
	}
}

// expectSoundOrRefused is the check of the fuzz tests: whatever is read is well formed and complete.
func expectSoundOrRefused(t *testing.T, path string) {
	s, batches, err := readBatches(path, source.Options{})
	if err != nil {
		if _, ok := errors.AsType[*source.Error](err); !ok {
			t.Fatalf("error of type %T: %v", err, err)
		}
		return
	}
	var rows int64
	for _, batch := range batches {
		rows += batch.NumRows()
		if err := array.ValidateRecordFull(batch); err != nil {
			t.Fatal(err)
		}
	}
	if rows != s.Rows {
		t.Fatalf("read %d rows of %d", rows, s.Rows)
	}
}

func expectNotice(t *testing.T, s *source.Source, words string) {
	t.Helper()
	if !strings.Contains(strings.Join(s.Notices, "\n"), words) {
		t.Errorf("notices = %q, want one that says %q", s.Notices, words)
	}
}
