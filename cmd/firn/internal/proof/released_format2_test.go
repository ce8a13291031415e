package proof

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// testdata/format-2.zip is a project in record format 2, whose last add stopped at a conflict. It must never be made again.
func TestAProjectInFormat2OpensWhole(t *testing.T) {
	checkFormat2Versions(unzipProject(t, "testdata/format-2.zip"))
	f := unzipProject(t, "testdata/format-2.zip")
	// The conflict was made by putting an older index back, so this document is another folder's, and would put the file's base in doubt.
	f.ok(os.Remove(f.path("places/collection.json")))
	f.expectOutput("log places", `"author":"Bo"`, `"author":"Ana"`, `"kind":"rollback"`, "Migration 0001", "A delivery")
	f.expectOutput("log places --row 601", `"old":"first","new":"second"`, `"asset":"c.csv"`)
	f.expectOutput("blame places --where id=1", `"_version":"1.1.0"`, `"_author":"Bo"`)
	f.expectOutput("diff places 1.1.0 1.3.0", `"key":["id"]`, `{"from":"b.csv","to":"moved.csv"}`, `{"from":"c.csv","to":"d.csv"}`)
	f.expectOutput("status", `"modified_files":["a.csv"]`, `"untracked_files":[]`)
	f.expectOutput("history", `"status":"applied"`)

	// The stopped add finishes, with the edit that had merged.
	f.expectOutput("conflicts", `"base":"owner 6","ours":"ours","theirs":"theirs"`)
	f.must("resolve", "--ours")
	f.must("merge", "heights")
	expectFormat2(f, "", "1:Brun 4:surveyed 5:Costa 6:ours 7:Duran 501:first 601:second", 401, 6)
	f.expectOutput("query places --where id=501", `"height":12`)
	f.must("branch", "--delete", "survey", "heights")

	// The files come back from the table, and the migration can still be undone.
	f.ok(os.Remove(f.path("sites/sites.gpkg")))
	f.must("restore", "sites")
	f.must("restore", "places")
	f.expectOutput("info "+f.path("sites/sites.gpkg"), `"feature_count":2`, `"format":"GeoPackage"`)
	checkFolderIsClean(f)
	f.must("rollback")
	f.expectFailure("checked", "query", "places", "--columns", "checked")
	f.must("follow", "--stop", "stops")
	f.checkUpkeep("places", "sites", "stops")
}

func TestRecordsInFormat2AreRebuiltFromTheTable(t *testing.T) {
	f := unzipProject(t, "testdata/format-2.zip")
	for _, id := range []string{"places", "sites", "stops"} {
		f.ok(os.RemoveAll(f.path(".portolan/warehouse/portolake/" + id + "/_firn/records")))
	}
	f.must("repair")
	checkFormat2Versions(f)
}

func checkFormat2Versions(f *folder) {
	f.check()
	f.expectVersions("1.0.0 1.1.0 1.2.0 1.3.0 1.4.0 1.5.0 1.6.0 1.7.0 1.8.0*")
	expectFormat2(f, "1.0.0", "501:first 601:first", 402, 0)
	expectFormat2(f, "1.2.0", "1:Brun 501:first 601:first", 401, 0)
	expectFormat2(f, "1.4.0", "1:Brun 3:mistake 501:first 601:second", 401, 0)
	expectFormat2(f, "1.5.0", "1:Brun 501:first 601:second", 401, 6)
	expectFormat2(f, "survey", "1:Brun 4:surveyed 501:first 601:second", 401, 6)
	expectFormat2(f, "heights", "1:Brun 4:surveyed 5:Costa 501:first 601:second", 401, 6)
	expectFormat2(f, "", "1:Brun 4:surveyed 5:Costa 6:theirs 501:first 601:second", 401, 6)
	f.expectOutput("query places --version heights --where id=501", `"height":12`)
	f.expectFailure("height", "query", "places", "--columns", "height")
	f.expectOutput("query sites --bbox 2.5,41.5,4,43", `"count":1`, `"name":"mill"`)
	f.expectOutput("query stops", `"count":2`, `"name":"south"`)
	f.expectOutput("status", `"from":"http://127.0.0.1:8642/stops.csv"`)
	for version, want := range map[string]string{"1.0.0": "first\n", "1.8.0": "second\n"} {
		f.must("export", "places", "--version", version, "--asset", "notes.md", "-o", f.path("../notes.md"))
		if got := f.read("../notes.md"); got != want {
			f.t.Fatalf("the notes of %s are %q", version, got)
		}
	}
}

// expectFormat2 checks the owners that are not "owner ID", and counts the rows, and the notes that the migration filled.
func expectFormat2(f *folder, version, owners string, count, filled int) {
	f.t.Helper()
	var edited []string
	_, rows := f.rows(version)
	notes, ids := map[string]int{}, map[string]bool{}
	for _, row := range rows {
		if notes[row["note"]], ids[row["id"]] = notes[row["note"]]+1, true; row["owner"] != "owner "+row["id"] {
			edited = append(edited, fmt.Sprintf("%3s:%s", row["id"], row["owner"]))
		}
	}
	slices.Sort(edited)
	got := fmt.Sprint(strings.Fields(strings.Join(edited, " ")), len(rows), len(ids), notes["filled"])
	if want := fmt.Sprint(strings.Fields(owners), count, count, filled); got != want {
		f.t.Fatalf("version %q has %s, not %s", version, got, want)
	}
}
