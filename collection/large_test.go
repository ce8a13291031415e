package collection_test

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/testkit/geotest"
)

// wideRows is a CSV of 10 MB, whose size does not depend on the letter that marks every tenth row.
func wideRows(first int, mark string) string {
	var csv strings.Builder
	csv.WriteString("id,mark,padding\n")
	for id := first; id < first+1000; id++ {
		letter := "a"
		if id%10 == 0 {
			letter = mark
		}
		fmt.Fprintf(&csv, "%d,%s,%s\n", id, letter, strings.Repeat(fmt.Sprint("x", id), 2000))
	}
	return csv.String()
}

// Large files are read while they are hashed, and must end as if they had been hashed first.
func TestEditsThatKeepTheSizeOfLargeFiles(t *testing.T) {
	s := newShelf(t)
	a, b := s.text("a.csv", wideRows(1000, "a")), s.text("b.csv", wideRows(2000, "a"))
	s.publish(collection.Publication{Files: []collection.File{a, b}, Key: []string{"id"}})
	before := s.stored()
	same := s.add(a, b)
	s.equal("made a version", same.Created, false)
	s.equal("skipped", same.Skipped, []string{"a.csv", "b.csv"})
	s.equal("stored files", s.stored(), before)

	one := s.add(s.text("a.csv", wideRows(1000, "b")), b)
	s.equal("skipped beside an edit", one.Skipped, []string{"b.csv"})
	s.equal("rows of one edit", one.Rows, history.RowCounts{Changed: 100})
	both := s.add(s.text("a.csv", wideRows(1000, "c")), s.text("b.csv", wideRows(2000, "c")))
	s.equal("rows of two edits", both.Rows, history.RowCounts{Changed: 200})
}

// A GeoPackage of several batches uses the same memory for each.
func TestEditOfAGeoPackageOfManyBatches(t *testing.T) {
	asGeoPackage := func(mark string) []byte {
		s := newShelf(t)
		s.add(s.text("a.csv", wideRows(1000, mark)), s.text("b.csv", wideRows(2000, "a")))
		out, err := os.Create(s.path("all.gpkg"))
		s.ok(err)
		defer out.Close()
		_, err = s.open("").Export(s.Context(), out, collection.Query{Columns: []string{"id", "mark", "padding"}}, collection.WriteOptions{Format: collection.GeoPackage})
		s.ok(err)
		content, err := os.ReadFile(out.Name())
		s.ok(err)
		return content
	}
	s, names := newShelf(t), []string{"id", "mark", "padding"}
	for _, mark := range []string{"a", "b"} {
		s.add(s.text("all.gpkg", string(asGeoPackage(mark))))
		want := append(strings.Fields(wideRows(1000, mark))[1:], strings.Fields(wideRows(2000, "a"))[1:]...)
		s.equal("the rows are the file's", strings.Join(s.lines("", names), "\n") == strings.Join(want, "\n"), true)
	}
}

// The types of a large GeoPackage come from its first rows, and a later value that does not fit must still widen its column.
func TestALateValueWidensAColumnOfALargeGeoPackage(t *testing.T) {
	for _, late := range []struct{ edit, column, want string }{
		{"amount = 1.5", "amount", "1.5"},
		{"amount = 'none'", "amount", "none"},
		{"small = 5000000000", "small", "5000000000"},
		{"day = 'unknown'", "day", "unknown"},
	} {
		s := newShelf(t)
		file := collection.File{Key: "a.gpkg", Path: s.path("a.gpkg")}
		run := func(statement string) {
			db, err := sql.Open("sqlite", file.Path)
			s.ok(err)
			_, err = db.ExecContext(t.Context(), statement)
			s.ok(errors.Join(err, db.Close()))
		}
		s.ok(geotest.WriteGeoPackage(t.Context(), file.Path, map[string][]string{"a": nil}))
		run(`ALTER TABLE a ADD amount INTEGER; ALTER TABLE a ADD small MEDIUMINT; ALTER TABLE a ADD day DATE;
			WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
			INSERT INTO a (name, amount, small, day) SELECT printf('%.3000c', 'x'), 1, 1, '2020-01-01' FROM n;
			UPDATE a SET ` + late.edit + ` WHERE fid = 3000`)
		s.equal("notices", len(s.add(file).Notices), 1)
		s.equal("has the late value", slices.Contains(s.lines("", []string{"fid", late.column}), "3000,"+late.want), true)
		run(`UPDATE a SET name = 'y' WHERE fid = 1`)
		s.equal("rows of the next edit", s.add(file).Rows, history.RowCounts{Changed: 1})
	}
}
