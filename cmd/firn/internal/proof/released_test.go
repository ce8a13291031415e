package proof

import (
	"archive/zip"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// testdata/format-1.zip is a project as Firn 0.1.0 left it. It must never be made again: a new
// format gets an archive of its own.
func TestAProjectInFormat1OpensWhole(t *testing.T) { checkFormat1(t, func(*folder) {}) }

func TestRecordsInFormat1AreRebuiltFromTheTable(t *testing.T) {
	checkFormat1(t, func(f *folder) {
		f.ok(os.RemoveAll(f.path(".portolan/warehouse/portolake/places/_firn/records")))
		if r := f.run("query", "places", "--count"); r.Success || !strings.Contains(r.Errors[0].Message, "firn repair") {
			t.Fatalf("got %v, want an error that names repair", r)
		}
		f.must("repair")
	})
}

func checkFormat1(t *testing.T, damage func(*folder)) {
	f := unzipProject(t, "testdata/format-1.zip")
	damage(f)
	f.must("check", "--deep")
	expect := func(got any, want string) {
		t.Helper()
		if !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("got %v, want %s", got, want)
		}
	}
	describe := func(version string) string {
		columns, rows := f.rows(version)
		return fmt.Sprint(len(rows), " ", columns, rows)
	}
	expect(f.versions(), "[1.0.0 1.1.0 2.0.0 3.0.0*]")
	expect(describe("1.0.0"), "2 [id label] [map[id:1 label:one] map[id:2 label:two]]")
	expect(describe("1.1.0"), "42 [id label]")
	expect(describe(""), "41 [id]")

	out := filepath.Join(t.TempDir(), "out")
	read := func(name string) string {
		text, err := os.ReadFile(name)
		f.ok(err)
		return string(text)
	}
	f.must("export", "places", "--version", "1.0.0", "--asset", "notes.md", "-o", out+".md")
	expect(read(out+".md"), "first")
	f.must("query", "places", "--bbox", "2,41,3,42", "--where", "id = 3", "-o", out+".geojson")
	expect(read(out+".geojson"), "[2.16")

	// The migration's undo record, and the name that the column had before, still work.
	f.must("rollback")
	expect(describe(""), "map[id:3 name:three]")
	f.must("add", f.write("places/a.csv", "id,label,wkt\n4,four,POINT (430000 4580000)\n"), "--crs", "EPSG:25831")
	expect(describe(""), "41 [id name]")
	expect(describe(""), "map[id:4 name:four]")
	f.must("version", "prune", "places", "--keep", "1")
	f.check()
}

// testdata/format-1-notes.zip has the working files that 0.1.0 kept notes on: a Parquet stand-in, a file
// that was untracked, an export, files left by a rollback, and the source of a conversion.
func TestTheNotesOfFormat1KeepTheirMeaning(t *testing.T) {
	f := unzipProject(t, "testdata/format-1-notes.zip")
	expect := func(id, want string) {
		t.Helper()
		out := filepath.Join(t.TempDir(), "rows.csv")
		f.must("query", id, "--columns", "id", "-o", out)
		text, err := os.ReadFile(out)
		f.ok(err)
		if got := strings.Join(slices.Sorted(slices.Values(strings.Fields(string(text))[1:])), " "); got != want {
			t.Errorf("%s has the rows %q, want %q", id, got, want)
		}
	}
	f.must("add", f.root)
	for id, rows := range map[string]string{"standin": "1 2", "kept": "1", "rolled": "1", "twin": "1"} {
		expect(id, rows)
	}

	other := unzipProject(t, "testdata/format-1-notes.zip")
	other.must("rm", "--keep", other.path("standin/a.csv"))
	if r := other.run("export", "standin", "--asset", "a.csv", "-o", filepath.Join(t.TempDir(), "a.csv")); !r.Success {
		t.Errorf("ignoring the file of another version took out the asset: %v", r.Errors)
	}

	f.must("restore", "standin")
	text, err := os.ReadFile(f.path("standin/a.csv"))
	if f.ok(err); strings.Contains(string(text), "bad") {
		t.Errorf("a.csv is still that of the other version: %s", text)
	}
	f.must("add", f.root, "--force")
	expect("standin", "1 2")
	f.must("version", "rollback", "rolled", "1.1.0")
	expect("rolled", "1 2 3")
	f.must("check", "--strict")
}

func unzipProject(t *testing.T, name string) *folder {
	f := &folder{t, filepath.Join(t.TempDir(), "project")}
	archive, err := zip.OpenReader(name)
	f.ok(err)
	defer archive.Close()
	f.ok(os.CopyFS(f.root, archive))
	f.must("repair")
	return f
}
