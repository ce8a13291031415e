package format

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// textTable is a file as the tests compare it: cells joined by |, geometry as WKT, and null as ∅.
type textTable struct {
	*source.Source
	columns string
	rows    []string
}

func (t textTable) String() string { return t.columns + "\n" + strings.Join(t.rows, "\n") }

func inMemoryText(content string) source.Options {
	return source.Options{OpenFile: func(string) (source.File, error) {
		file, err := fstest.MapFS{"f": {Data: []byte(content)}}.Open("f")
		return file.(source.File), err
	}}
}

func readText(name, content string) (textTable, error) {
	s, batches, err := readBatches(name, inMemoryText(content))
	if err != nil {
		return textTable{}, err
	}
	var columns, rows []string
	for _, field := range s.Schema.Fields() {
		columns = append(columns, field.Name+":"+strings.NewReplacer(" nullable", "", ", nullable", "", "item: ", "").Replace(fmt.Sprint(field.Type)))
	}
	for _, batch := range batches {
		for row := range int(batch.NumRows()) {
			cells := make([]string, batch.NumCols())
			for i, column := range batch.Columns() {
				if cells[i], err = textCell(column, row); err != nil {
					return textTable{}, err
				}
			}
			rows = append(rows, strings.Join(cells, "|"))
		}
	}
	if int64(len(rows)) != s.Rows {
		panic(fmt.Sprintf("read %d rows of %d", len(rows), s.Rows))
	}
	return textTable{s, strings.Join(columns, "|"), rows}, nil
}

func textCell(column arrow.Array, row int) (string, error) {
	if column.IsNull(row) || column.DataType().ID() == arrow.NULL {
		return "∅", nil
	}
	switch column := column.(type) {
	case *array.Binary:
		wkt, err := geo.AppendWKT(nil, column.Value(row))
		return string(wkt), err
	case *array.Decimal128:
		return column.Value(row).BigInt().String(), nil
	}
	return column.ValueStr(row), nil
}

// textCase is a file, and either the table that it gives or part of its error.
type textCase struct{ name, content, want, notice, failure string }

func checkTextCases(t *testing.T, file string, cases []textCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			got, err := readText(file, c.content)
			if c.failure != "" || err != nil {
				if err == nil || c.failure == "" || !strings.Contains(err.Error(), c.failure) {
					t.Fatalf("error = %v, want %q", err, c.failure)
				}
				return
			}
			if got.String() != c.want {
				t.Errorf("got\n%s\nwant\n%s", got, c.want)
			}
			if notices := strings.Join(got.Notices, "\n"); !strings.Contains(notices, c.notice) || c.notice == "" && notices != "" {
				t.Errorf("notices = %q, want %q", notices, c.notice)
			}
		})
	}
}

func TestHasRowsLooksIntoJSONAndText(t *testing.T) {
	const feature = `{"geometry":null,"properties":{},"type":"Feature"}`
	for _, c := range []struct {
		name, content string
		want          bool
	}{
		{"collection.json", `{"type":"FeatureCollection","features":[]}`, true},
		{"sorted.json", `{"features":[` + feature + `],"type":"FeatureCollection"}`, true},
		{"empty-sorted.json", `{"features":[],"type":"FeatureCollection"}`, true},
		{"array.json", `[` + feature + `]`, true},
		{"lines.ndjson", feature + "\n" + feature, true},
		{"point.json", `{"type":"Point","coordinates":[1,2]}`, true},
		{"misspelt.jsonl", `{"type":"Feture","geometry":null,"properties":{}}`, true},
		{"broken.json", `{"type":"Feature","geom`, true},
		{"stac-item.json", `{"type":"Feature","stac_version":"1.1.0","geometry":null,"properties":{}}`, false},
		{"esri.json", `{"geometryType":"esriGeometryPoint","features":[{"attributes":{},"geometry":{"x":1,"y":2}}]}`, false},
		{"topology.json", `{"type":"Topology","objects":{},"arcs":[]}`, false},
		{"style.json", `{"version":8,"layers":[{"type":"line"}]}`, false},
		{"numbers.json", `[1,2,3]`, false},
		{"empty.json", ``, false},
		{"points.txt", "name;wkt\nA;POINT (1 2)\n", true},
		{"titled.txt", "Stops of line 4\n\nname,stop_lat,stop_lon\nA,1.5,2.5\nB,1.5,2.5\n", true},
		{"counts.txt", "town\tpeople\nA\t5\nB\t7\n", true},
		{"letter.txt", "Dear reader, welcome\nThis is data, mostly\nRegards, the team\n", false},
		{"licence.txt", "Licence\nVersion 2.0, January 2004\n\nCopyright, 2020\nYou may use, copy, and share this.\n", false},
		{"mapinfo.tab", "!table\n!version 300\n!charset Neutral\n", false},
		{"latin1.txt", "Caf\xe9 notes\n", false},
		{"empty.txt", "", false},
	} {
		path := filepath.Join(t.TempDir(), c.name)
		if err := os.WriteFile(path, []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := HasRows(path); got != c.want || err != nil {
			t.Errorf("HasRows(%s) = %v, %v; want %v", c.name, got, err, c.want)
		}
	}
}

func TestTextThatChangesBetweenPassesIsRefused(t *testing.T) {
	for name, versions := range map[string][2]string{
		"retyped.csv":   {"a\n1\n2\n", "a\n1\nx\n"},
		"shorter.csv":   {"a\n1\n2\n", "a\n1\n"},
		"fewer.csv":     {"a\n1\n2\n", "a\n123\n"},
		"other.geojson": {`{"properties":{"a":1}}`, `{"properties":{"b":1}}`},
	} {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte(versions[0]), 0o600); err != nil {
			t.Fatal(err)
		}
		s, err := Open(t.Context(), path, source.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(versions[1]), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := s.Read(t.Context(), func(arrow.RecordBatch) error { return nil }); !errors.Is(err, source.ErrChanged) {
			t.Errorf("%s: error = %v", name, err)
		}
		s.Close()
	}
}

// brokenDownload gives whole lines, and then fails as an HTTP body does.
type brokenDownload struct{ source.File }

func (brokenDownload) ReadAt(p []byte, offset int64) (int, error) {
	if offset > 0 {
		return 0, io.ErrUnexpectedEOF
	}
	return copy(p, "a\n1\n"), io.ErrUnexpectedEOF
}

func TestABrokenDownloadIsNotTheEndOfTheText(t *testing.T) {
	_, err := Open(context.Background(), "a.csv", source.Options{OpenFile: func(path string) (source.File, error) {
		file, err := inMemoryText("a\n1\n2\n").OpenFile(path)
		return brokenDownload{file}, err
	}})
	if !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("error = %v", err)
	}
}
