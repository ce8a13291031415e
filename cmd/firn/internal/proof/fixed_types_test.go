package proof

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestAFileIsReadInTheTypesThatAMigrationSet(t *testing.T) {
	types := []struct{ name, first, second, inexact string }{
		{"boolean", "true", "false", "2"},
		{"int", "2147483647", "-1", "1.5"},
		{"long", "9223372036854775807", "-1", "007"},
		{"float", "0.1", "16777216", "16777217"},
		{"double", "0.30000000000000004", "2", "9007199254740993"},
		{"decimal(10,2)", "1.5", "-99999999.99", "1.234"},
		{"decimal(18,0)", "123456789012345678", "5", "0.5"},
		{"decimal(38,10)", "1234567890123456789012345678.0123456789", "0.1", "0.00000000001"},
		{"date", "2024-01-31", "0001-01-01", "2024-02-30"},
		{"time", "09:30:00", "23:59:59.999999", "25:00:00"},
		{"timestamp", "2024-01-31T09:30:00.000001", "2024-01-31T00:00:00", "2024-01-31T09:30:00Z"},
		{"timestamptz", "2024-01-31T09:30:00.000001Z", "2024-01-31T00:00:00+02:00", "2024-01-31T09:30:00"},
		{"uuid", "f79c3e09-677c-4bbd-a479-3f349cb785e7", "00000000-0000-0000-0000-000000000000", "f79c3e09"},
		{"fixed[3]", "abc", "xyz", "ab"},
		{"binary", "abcd", "1234", ""},
	}
	for _, format := range []string{"gpkg", "shp", "fgb", "csv", "geojson", "parquet"} {
		t.Run(format, func(t *testing.T) {
			f := newFolder(t, t.TempDir())
			f.ok(os.Mkdir(f.path("places"), 0o777))
			file, cells := f.path("places/a."+format), "places/a."+strings.Replace(format, "shp", "dbf", 1)
			steps := 0
			deliver := func(text string) {
				steps++
				from := fmt.Sprint("source", steps)
				f.must("add", f.write(from+"/a.csv", text))
				f.must("export", from, "-o", file, "--force")
			}
			migrate := func(calls string) {
				steps++
				f.write(fmt.Sprintf("migrations/%04d_convert.star", steps), "def upgrade(ctx):\n"+calls)
				f.must("migrate")
			}
			var want []map[string]string
			expect := func(when string) {
				t.Helper()
				if _, got := f.rows(""); !reflect.DeepEqual(got, want) {
					t.Fatalf("%s: got %v, want %v", when, got, want)
				}
			}

			// The question marks make every column text, and then become nulls.
			lines, calls := []string{"id,wkt,name,n", "1,POINT (1 1),name-a,1", "2,POINT (2 2),name-b,2", "3,POINT (3 3),name-c,3"}, ""
			for i, c := range types {
				for row, cell := range []string{fmt.Sprint("c", i), c.first, c.second, "?"} {
					lines[row] += "," + cell
				}
				calls += fmt.Sprintf("    ctx.convert_column('places', 'c%d', '%s', on_error = 'null')\n", i, c.name)
			}
			deliver(strings.Join(lines, "\n"))
			f.must("add", file, "--key", "id", "--force")
			migrate("    ctx.convert_column('places', 'n', 'double')\n")
			_, want = f.rows("")
			deliver(strings.Replace(strings.Join(lines, "\n"), "name-c", "name-C", 1))
			f.must("add", file)
			want[2]["name"] = "name-C"
			expect("a file from before the migration")

			migrate(calls)
			_, want = f.rows("")
			f.must("restore", "places", "--force", "--asset", "a."+format)
			f.must("add", file, "--force")
			expect("an unedited file")

			if restored := f.read(cells); format != "parquet" { // whose checksums forbid an edit of its bytes
				forget := f.bookmark()
				f.write(cells, strings.ReplaceAll(restored, "name-a", "name-A"))
				f.must("diff", "places")
				f.must("add", file)
				want[0]["name"] = "name-A"
				expect("an edit")

				forget()
				f.write(cells, strings.ReplaceAll(restored, "name-b", "name-B"))
				f.must("add", file)
				want[1]["name"] = "name-B"
				expect("a merging add")

				f.write(cells, strings.ReplaceAll(f.read(cells), "name-C", "name-D"))
				f.must("restore", "places")
				f.must("add", file)
				want[2]["name"] = "name-D"
				expect("a merging restore")
			}

			for i, c := range types {
				if c.inexact != "" {
					deliver(fmt.Sprintf("id,wkt,c%d\n1,POINT (1 1),%s\n", i, c.inexact))
					f.expectFailure(fmt.Sprintf("column c%d has the value", i), "add", file)
				}
			}
			expect("inexact values")
		})
	}
}
