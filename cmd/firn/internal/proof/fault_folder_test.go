package proof

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"slices"

	"github.com/firn/firn/internal/testkit/geotest"
)

// checkFolderIsClean fails if any working file is out of step, or if adding them all would change a row.
func checkFolderIsClean(f *folder) {
	f.must("check", "--deep", "--strict")
	for _, file := range (&desk{folder: f}).status() {
		if file.State != "tracked" && (file.Key != "" || file.State != "ignored" && file.State != "other_version") {
			f.t.Fatalf("%s is %s", file.Path, file.State)
		}
	}
}

// restoreState lets the files come back one at a time, as long as each is whole.
func restoreState(f *folder) string {
	files := (&desk{folder: f}).files()
	notes, err := os.ReadFile(f.path("places/notes.md"))
	f.ok(err)
	a, b := fmt.Sprint(files["a.csv"]), fmt.Sprint(files["b.csv"])
	if !slices.Contains([]string{"[1 2]", "[4]"}, a) || !slices.Contains([]string{"[]", "[3]"}, b) || !slices.Contains([]string{"one", "two"}, string(notes)) {
		f.t.Fatalf("the files hold %s, %s and %q", a, b, notes)
	}
	return fmt.Sprint("all restored: ", a == "[1 2]" && b == "[3]" && string(notes) == "one")
}

// prepareGeoPackage rolls back one layer of a file, whose other layer must stay as it is.
func prepareGeoPackage(f *folder) []string {
	file := f.write("places/base.gpkg", "")
	for _, layers := range []map[string][]string{
		{"roads": {"high"}, "sites": {"school", "depot", "mill"}},
		{"roads": {"high", "low"}, "sites": {"school", "pool"}},
	} {
		f.ok(geotest.WriteGeoPackage(context.Background(), file, layers))
		f.must("add", file)
	}
	f.must("version", "rollback", "places/sites", "1.0.0")
	return []string{"restore", "places/sites"}
}

// geoPackageState reads a copy with SQLite, so that the next command finds any journal that a crash left.
func geoPackageState(f *folder) (state string) {
	copied := f.root + "-copy"
	f.ok(os.CopyFS(copied, os.DirFS(f.path("places"))))
	defer os.RemoveAll(copied)
	db, err := sql.Open("sqlite", copied+"/base.gpkg")
	f.ok(err)
	defer db.Close()
	f.ok(db.QueryRow(`SELECT (SELECT group_concat(integrity_check) FROM pragma_integrity_check) || ' ' ||
		(SELECT group_concat(fid || name) FROM roads) || ' ' || (SELECT group_concat(fid || name) FROM sites)`).Scan(&state))
	return state
}

func (f *folder) clone() *folder { return &folder{f.t, f.root + "-clone"} }

// preparePull leaves the project behind a site where a file was replaced, one added and one removed.
func preparePull(f *folder) []string {
	threeVersions(f)
	f.must("push", f.site())
	other := f.clone()
	other.must("clone", f.site(), other.root)
	other.must("add", other.writePoints("a2.csv", []int{7, 8}), "--replace", other.path("places/a.parquet"))
	other.must("add", other.writePoints("c.csv", []int{9}))
	other.must("rm", "--force", other.path("places/notes.md"))
	other.must("push", f.site())
	return []string{"pull", f.site(), "--concurrency", "1"}
}

func cloneState(f *folder) string {
	clone := f.clone()
	if r := clone.run("version", "list", "places"); !r.Success || len(r.Data.Versions) == 0 {
		return "no version"
	}
	columns, rows := clone.rows("")
	return fmt.Sprint(clone.versions(), columns, rows)
}
