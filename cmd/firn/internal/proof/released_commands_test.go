package proof

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// expectOutput fails unless a command's data has each of the texts.
func (f *folder) expectOutput(command string, texts ...string) {
	f.t.Helper()
	got := f.output(strings.Fields(command)...)
	for _, text := range texts {
		if !strings.Contains(got, text) {
			f.t.Fatalf("firn %s gave\n%s\nwhich lacks %s", command, got, text)
		}
	}
}

// format1 is the project of format-1.zip: row 3 in a.csv, and rows 10 to 49 in a file each.
type format1 struct{ *folder }

// add writes a file of rows, each given as "id:x", and returns the command that adds it.
func (f format1) add(name string, rows ...string) []string {
	text := "id,wkt\n"
	for _, row := range rows {
		id, x, _ := strings.Cut(row, ":")
		text += fmt.Sprintf("%s,POINT (43%04s 4580000)\n", id, x)
	}
	return []string{"add", f.write("places/"+name, text)}
}

// expect checks the rows that are not among the forty, as "id:x".
func (f format1) expect(version, want string) {
	f.t.Helper()
	out := f.root + "-rows.csv"
	f.must("export", "places", "--version", version, "--columns", "id,geometry", "-o", out)
	text, err := os.ReadFile(out)
	f.ok(err)
	found := map[int][]int{}
	for _, line := range strings.Split(strings.TrimSpace(string(text)), "\n")[1:] {
		var id, x int
		_, err := fmt.Sscanf(line, "%d,POINT (%d", &id, &x)
		f.ok(err)
		found[id] = append(found[id], x-430000)
	}
	var got []string
	for id := range 100 {
		if among := id >= 10 && id < 50; among && fmt.Sprint(found[id]) != fmt.Sprint([]int{id}) {
			f.t.Fatalf("version %q has row %d at %v", version, id, found[id])
		} else if !among {
			for _, x := range found[id] {
				got = append(got, fmt.Sprint(id, ":", x))
			}
		}
	}
	if strings.Join(got, " ") != want {
		f.t.Fatalf("version %q has %v, not %s", version, got, want)
	}
}

func TestAProjectInFormat1TakesEveryLaterCommand(t *testing.T) {
	for name, steps := range map[string]func(format1){
		"history": format1.readHistory, "exports": format1.export, "key and replace": format1.keyAndReplace, "merging": format1.mergeAndResolve,
		"revert": format1.revert, "branches": format1.branch, "restore": format1.restore, "publishing": format1.publish, "follow": format1.follow,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := format1{unzipProject(t, "testdata/format-1.zip")}
			steps(f)
			f.expect("3.0.0", "3:0")
			f.checkUpkeep("places")
		})
	}
}

// checkUpkeep fails if maintenance, the rebuilding of records or a prune changes a collection's rows.
func (f *folder) checkUpkeep(ids ...string) {
	rows := func() (all string) {
		for _, id := range ids {
			f.must("export", id, "-o", f.root+"-upkeep.csv")
			columns, rows, err := readRows(f.root + "-upkeep.csv")
			f.ok(err)
			all += fmt.Sprintln(columns, rows)
		}
		return all
	}
	before := rows()
	f.age(".portolan/warehouse", 96*time.Hour)
	f.must("maintain", "--all", "--apply")
	f.check()
	for _, id := range ids {
		f.ok(os.RemoveAll(f.path(".portolan/warehouse/portolake/" + id + "/_firn/records")))
	}
	f.must("repair")
	for _, id := range ids {
		f.must("version", "prune", id, "--keep", "1")
	}
	if after := rows(); after != before {
		f.t.Fatalf("the rows went from\n%s to\n%s", before, after)
	}
	f.check()
}

func (f format1) readHistory() {
	f.expectOutput("log places", `"added":40`, `"added":1,"removed":2`, "column label renamed to name", "Migration 0001")
	f.expectOutput("log places --row 1 --key id", `"change":"removed","version":"2.0.0"`, `"change":"added","version":"1.0.0"`)
	f.expectOutput("blame places --where id=3", `"_version":"2.0.0"`, `"count":1`)
	f.expectOutput("blame places --where id=10", `"_version":"1.1.0"`, `"count":1`)
	f.expectOutput("query places --count --as-of 2027-01-02T10:26:31.1Z", `"version":"1.1.0"`, `"count":42`)
	f.expectOutput("diff places 1.0.0 3.0.0 --key id", `"added":41,"removed":2,"changed":0`)
	f.add("a.csv", "3:5", "4:4")
	f.expectOutput("diff places --key id", `"added":1,"removed":0,"changed":1`)
	f.must("diff", "places", "1.0.0", "-o", f.root+".html")
}

func (f format1) export() {
	for _, extension := range []string{"parquet", "gpkg", "fgb", "shp", "shz", "geojson", "geojsonl", "csv"} {
		other := newFolder(f.t, filepath.Dir(f.root))
		out := other.write("places/rows."+extension, "")
		f.ok(os.Remove(out))
		f.must("export", "places", "--version", "1.1.0", "-o", out)
		other.must("add", out, "--crs", map[bool]string{true: "EPSG:4326", false: "EPSG:25831"}[strings.HasPrefix(extension, "geojson")])
		other.expectOutput("query places --count", `"count":42`)
		other.expectOutput("query places --where id=1 --bbox 2,41,3,42", `"label":"one"`)
	}
	f.expectOutput("export places -o "+f.root+".pmtiles", `"count":41`)
}

func (f format1) keyAndReplace() {
	f.must("add", f.path("places"), "--key", "id")
	f.must(append(f.add("b.csv", "3:1", "4:4"), "--replace", f.path("places/a.csv"), "--crs", "EPSG:25831")...)
	f.must("add", f.path("places"))
	f.expect("", "3:1 4:4")
	f.expectOutput("log places --row 3", `"change":"changed"`, `"change":"added","version":"2.0.0"`)
	f.expectFailure("id", f.add("b.csv", "3:1", "10:4")...)
	f.must("restore", "places", "--force")
}

// mergeAndResolve edits a file twice, each time from the state in which 0.1.0 left it.
func (f format1) mergeAndResolve() {
	f.must("add", f.path("places"), "--key", "id")
	goBack := f.bookmark()
	f.must(f.add("a.csv", "3:1", "4:4")...)
	goBack()
	f.must(f.add("a.csv", "3:0", "5:5")...)
	f.expect("", "3:1 4:4 5:5")
	goBack()
	f.expectFailure("conflict", f.add("a.csv", "3:2", "6:6")...)
	f.expectOutput("conflicts", `"changed_twice"`)
	f.must("resolve", "--ours")
	f.expect("", "3:2 4:4 5:5 6:6")
}

func (f format1) revert() {
	f.must("version", "revert", "places", "1.1.0")
	f.expectIDs("", "3")
	f.must("version", "revert", "places", f.currentVersion("places"))
	f.expect("", "3:0")
}

func (f format1) branch() {
	f.must("switch", "-c", "survey")
	f.must(f.add("a.csv", "3:0", "4:4")...)
	f.must("switch", "main")
	f.expect("", "3:0")
	f.must(f.add("a.csv", "3:0", "5:5")...)
	f.must("merge", "survey")
	f.expect("", "3:0 4:4 5:5")
	f.expect("survey", "3:0 4:4")
	f.must("branch", "--delete", "survey")
	checkFolderIsClean(f.folder)
}

func (f format1) restore() {
	f.must("restore", "places", "--version", "1.1.0")
	if a, notes := f.read("places/a.csv"), f.read("places/notes.md"); !strings.Contains(a, "two") || strings.Contains(a, "three") || notes != "first\n" {
		f.t.Fatalf("the files hold %q and %q", a, notes)
	}
	f.ok(os.Remove(f.path("places/p10.csv")))
	f.must("restore", "places")
	f.must("add", f.path("places"), "--force")
	f.expect("", "3:0")
	checkFolderIsClean(f.folder)
}

func (f format1) publish() {
	f.must("push", f.site())
	if pages := f.filesWith(f.site(), ".pmtiles"); !strings.Contains(fmt.Sprint(pages), "index.html") {
		f.t.Fatalf("no page shows the tiles; only %v name them", pages)
	}
	clone := format1{f.clone()}
	clone.must("clone", f.site(), clone.root)
	clone.expect("", "3:0")
	clone.must(append(clone.add("b.csv", "7:7"), "--crs", "EPSG:25831")...)
	clone.must("push", f.site())
	f.must(f.add("a.csv", "3:0", "4:4")...)
	f.must("pull", f.site())
	f.expect("", "3:0 4:4 7:7")
}

func (f format1) follow() {
	server := httptest.NewServer(http.FileServer(http.Dir(f.path("source"))))
	defer server.Close()
	f.write("source/rows.csv", "id,wkt\n3,POINT (430000 4580000)\n")
	f.must("follow", "places", server.URL+"/rows.csv", "--force", "--key", "id", "--crs", "EPSG:25831")
	f.expectIDs("", "3")
	f.write("source/rows.csv", "id,wkt\n3,POINT (430000 4580000)\n4,POINT (430004 4580000)\n")
	f.must("refresh", "--force") // the file's time may be the same
	f.expectIDs("", "3 4")
	f.ok(os.RemoveAll(f.path("source")))
}

// Each file that 0.1.0 kept a note on must mean the same after a branch, a merge and a publication.
func TestTheNotesOfFormat1SurviveLaterCommands(t *testing.T) {
	f := unzipProject(t, "testdata/format-1-notes.zip")
	counts := map[string]int{"standin": 2, "kept": 1, "rolled": 1, "twin": 1}
	expect := func(f *folder) {
		t.Helper()
		for id, count := range counts {
			f.expectOutput("blame "+id, fmt.Sprintf(`"count":%d,`, count))
		}
	}
	f.must("log")
	f.must("diff")
	f.must("switch", "-c", "survey")
	f.must("add", f.root, "--key", "id")
	expect(f)
	f.must("add", f.write("rolled/c.csv", "id\n9\n"), "--new")
	f.must("switch", "main")
	f.must("add", f.root)
	expect(f)
	f.must("merge", "survey")
	counts["rolled"]++
	f.must("add", f.root)
	expect(f)
	f.must("push", f.site())
	f.clone().must("clone", f.site(), f.clone().root)
	expect(f.clone())
	f.must("pull", f.site())
	f.checkUpkeep("standin", "kept", "rolled", "twin")
	expect(f)
}
