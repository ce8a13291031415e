package proof

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"

	"github.com/firn/firn/internal/fault"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
)

// deleteFirstFile takes a data file out of the table, as another engine would. An empty branch is main.
func (f *folder) deleteFirstFile(branch string) {
	f.withCatalog(func(ctx context.Context, cat catalog.Catalog) {
		tbl, err := (&history.Tables{Catalog: cat, Branch: branch}).Load(ctx, "places")
		f.ok(err)
		rows, err := scan.New(ctx, tbl, tbl.CurrentSnapshot())
		f.ok(err)
		defer rows.Close()
		txn := lake.On(cat, tbl)
		_, err = txn.AddSnapshot(ctx, lake.SnapshotChange{Remove: []string{rows.Files[0].DataFile().FilePath()}})
		f.ok(errors.Join(err, lake.Commit(ctx, txn)))
	})
}

func TestAnAddKeepsTheRowsThatARevertTookBackFromAnotherEngine(t *testing.T) {
	f := newFolder(t, t.TempDir())
	file := f.writeOwners("places/a.csv", "a", "b")
	f.must("add", file, "--key", "id")
	f.deleteFirstFile("")
	f.must("version", "bump", "places", "2.0.0", "-y")
	f.ok(os.Remove(file))
	f.must("restore", "places")
	f.must("version", "revert", "places", "2.0.0", "--outside-commits")

	f.must("add", f.writeOwners("places/a.csv", "", "", "c"))
	if owners := f.owners(); !slices.Equal(owners, []string{"a", "b", "c"}) {
		t.Fatalf("the owners are %v", owners)
	}
}

func TestAnAddUndoesAnotherEnginesChangesOnlyIfTheFileHadThem(t *testing.T) {
	const file = "places/a.csv"
	restore := func(f *folder) { f.must("restore", "places") }
	bump := func(f *folder) { f.must("version", "bump", "places", "2.0.0", "-y") }
	for name, c := range map[string]struct {
		branch string
		after  func(f *folder)
		want   []string
	}{
		"unrecorded":           {want: []string{"c"}},
		"recorded":             {after: bump, want: []string{"c"}},
		"restored":             {after: restore, want: []string{"a", "b", "c"}},
		"lost index":           {after: func(f *folder) { bump(f); f.ok(os.RemoveAll(f.path(".portolan/index"))) }, want: []string{"c"}},
		"merged from a branch": {branch: "work", after: func(f *folder) { f.must("switch", "main"); f.must("merge", "work") }, want: []string{"a", "b", "c"}},
		"merged in another folder": {branch: "work", after: func(f *folder) {
			f.must("switch", "main")
			f.carry(file, func() { f.must("merge", "work") })
		}, want: []string{"c"}},
		"kept by a revert": {after: func(f *folder) {
			f.carry(file, func() {
				restore(f)
				f.must("add", f.writeOwners(file, "", "", "", "d"))
				f.must("version", "revert", "places", "1.1.0")
			})
		}, want: []string{"c"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t, t.TempDir())
			f.must("add", f.writeOwners(file, "a", "b"), "--key", "id")
			if c.branch != "" {
				f.must("switch", "-c", c.branch)
			}
			if f.deleteFirstFile(c.branch); c.after != nil {
				c.after(f)
			}
			f.must("add", f.writeOwners(file, "a", "b", "c"))
			if owners := f.owners(); !slices.Equal(owners, c.want) {
				t.Fatalf("the owners are %v", owners)
			}
		})
	}
}

// overwrite changes a cell of the first row, as another engine would. An empty branch is main.
func (f *folder) overwrite(branch, column, value string) {
	f.rewrite(branch, func(row map[string]any) bool {
		if fmt.Sprint(row["id"]) == "0" {
			row[column] = value
		}
		return true
	})
}

// rewrite replaces all data files with one, as another engine would. Edit may change a row, and reports whether it stays.
func (f *folder) rewrite(branch string, edit func(row map[string]any) bool) {
	f.withCatalog(func(ctx context.Context, cat catalog.Catalog) {
		tbl, err := (&history.Tables{Catalog: cat, Branch: branch}).Load(ctx, "places")
		f.ok(err)
		rows, err := scan.New(ctx, tbl, tbl.CurrentSnapshot())
		f.ok(err)
		defer rows.Close()
		txn := lake.On(cat, tbl)
		w, err := txn.NewDataWriter(ctx)
		f.ok(err)
		schema := columns.ArrowSchema(tbl.Schema())
		f.ok(rows.Read(ctx, tbl.Schema(), func(batch arrow.RecordBatch) error {
			var cells []map[string]any
			text, err := json.Marshal(batch)
			f.ok(errors.Join(err, json.Unmarshal(text, &cells)))
			if cells = slices.DeleteFunc(cells, func(row map[string]any) bool { return !edit(row) }); len(cells) == 0 {
				return nil
			}
			text, err = json.Marshal(cells)
			f.ok(err)
			batch, _, err = array.RecordFromJSON(memory.DefaultAllocator, schema, bytes.NewReader(text))
			f.ok(err)
			return w.Write(batch)
		}))
		file, err := w.Close(*iceberg.UnpartitionedSpec, nil, nil)
		f.ok(err)
		change := lake.SnapshotChange{Add: []iceberg.DataFile{file}}
		for _, entry := range rows.Files {
			change.Remove = append(change.Remove, entry.DataFile().FilePath())
		}
		_, err = txn.AddSnapshot(ctx, change)
		f.ok(errors.Join(err, lake.Commit(ctx, txn)))
	})
}

func (f *folder) expectFirstRow(column, want string) {
	_, rows := f.rows("")
	if at := slices.IndexFunc(rows, func(row map[string]string) bool { return row["id"] == "0" }); at < 0 || rows[at][column] != want {
		f.t.Fatalf("the rows are %v", rows)
	}
}

func TestAnAddKeepsAnotherEnginesValuesInTheColumnsOfAMigration(t *testing.T) {
	const file = "places/a.csv"
	start := func(step string) *folder {
		f := newFolder(t, t.TempDir())
		f.must("add", f.write(file, "id,area\n0,5\n1,6\n"), "--key", "id")
		f.write("migrations/0001_step.star", "def upgrade(ctx):\n    "+step+"\n\ndef downgrade(ctx):\n    pass\n")
		return f
	}
	f := start(`ctx.add_column("places", "note", "string")`)
	f.must("migrate")
	f.must("restore", "places", "--force", "--asset", "a.csv")
	f.overwrite("", "note", "theirs")
	f.must("add", f.write(file, f.read(file)+"2,7,\n"))
	f.expectFirstRow("note", "theirs")

	f = start(`ctx.convert_column("places", "area", "string")`)
	f.overwrite("", "area", "9")
	f.must("migrate")
	f.must("add", f.write(file, f.read(file)+"2,7\n"))
	f.expectFirstRow("area", "9")

	f = start(`ctx.convert_column("places", "area", "string")`)
	f.must("migrate")
	f.overwrite("", "area", "nine")
	f.must("add", f.write(file, f.read(file)+"2,7\n"))
	f.expectFirstRow("area", "nine")
}

func TestAFileFromAMergedBranchLacksAnotherEnginesChanges(t *testing.T) {
	for _, branch := range []string{"", "work"} {
		f := newFolder(t, t.TempDir())
		f.must("add", f.writeOwners("places/a.csv", "a", "b"), "--key", "id")
		f.must("switch", "-c", "work")
		f.must("add", f.writeOwners("places/a.csv", "a", "B"))
		goBack := f.bookmark()
		f.overwrite(branch, "owner", "theirs")
		f.must("switch", "main")
		f.must("merge", "work")
		goBack()
		f.write(".portolan/index/BRANCH", "work\n")
		f.writeOwners("places/a.csv", "a", "B")
		f.must("switch", "main")
		f.must("add", f.write("places/a.csv", f.read("places/a.csv")+"2,POINT (2 1),c\n"))
		f.expectFirstRow("owner", "theirs")
	}
}

func TestARestoreThatFollowsARenameBringsInAnotherEnginesChanges(t *testing.T) {
	f := newFolder(t, t.TempDir())
	file := f.write("places/a.csv", "id,owner\n0,\"a\"\n1,b\n")
	f.must("add", file, "--key", "id")
	f.ok(os.Remove(file))
	f.must("restore", "places")
	goBack := f.bookmark("places/a.csv")
	f.ok(os.Remove(file))
	f.must("add", f.write("places/b.csv", "id,owner\n0,\"a\"\n1,b\n"))
	f.overwrite("", "owner", "theirs")

	f.ok(os.Remove(f.path("places/b.csv")))
	goBack()
	f.must("restore", "places")
	f.must("add", f.write("places/b.csv", f.read("places/b.csv")+"2,c\n"))
	f.expectFirstRow("owner", "theirs")
}

func TestAFileFromAMergedBranchLacksAnotherEnginesValuesInTheColumnsOfAMigration(t *testing.T) {
	const file = "places/a.csv"
	f := newFolder(t, t.TempDir())
	f.must("add", f.write(file, "id,area\n0,5\n1,6\n"), "--key", "id")
	f.write("migrations/0001_note.star", "def upgrade(ctx):\n    ctx.add_column(\"places\", \"note\", \"string\")\n\ndef downgrade(ctx):\n    pass\n")
	f.must("migrate")
	f.must("switch", "-c", "work")
	f.must("add", f.write(file, "id,area\n0,5\n1,7\n"))
	f.must("restore", "places", "--force", "--asset", "a.csv")
	goBack := f.bookmark(file)
	f.overwrite("", "note", "theirs")
	f.must("switch", "main")
	f.must("merge", "work")

	goBack()
	f.write(".portolan/index/BRANCH", "work\n")
	f.must("switch", "main")
	f.must("add", f.write(file, f.read(file)+"2,8,\n"))
	f.expectFirstRow("note", "theirs")
}

func TestAnAddKeepsWhatAnotherEngineCommitsWhileItRuns(t *testing.T) {
	f := newFolder(t, t.TempDir())
	f.must("add", f.writeOwners("places/a.csv", "a", "b"), "--key", "id")
	var done atomic.Bool
	fault.Hook = func(step, _ string) error {
		if step == "catalog" && !done.Swap(true) {
			f.overwrite("", "owner", "theirs")
		}
		return nil
	}
	defer func() { fault.Hook = nil }()
	f.must("add", f.writeOwners("places/a.csv", "a", "B"))
	if owners := f.owners(); !slices.Equal(slices.Sorted(slices.Values(owners)), []string{"B", "theirs"}) {
		t.Fatalf("the owners are %v", owners)
	}
}

func TestAnUneditedFileIsNotReadAgainOrRemovedOverAnotherEnginesChanges(t *testing.T) {
	f := newFolder(t, t.TempDir())
	file := f.writeOwners("places/a.csv", "a", "b")
	f.must("add", file, "--key", "id", "--encoding", "utf-8")
	f.overwrite("", "owner", "theirs")
	f.must("add", file, "--encoding", "utf-8")
	f.expectFailure("another engine", "add", file, "--encoding", "latin1")
	f.expectFailure("--outdated", "rm", file, "--force")
	f.ok(os.Rename(file, f.path("places/b.csv")))
	f.expectFailure("another engine", "add", f.path("places/b.csv"), "--encoding", "latin1")
	f.expectFirstRow("owner", "theirs")
}

func TestARebuiltIndexKnowsThatAnotherEnginesChangesWereMergedIntoAFile(t *testing.T) {
	f := newFolder(t, t.TempDir())
	f.must("add", f.writeOwners("places/a.csv", "a", "b"), "--key", "id")
	f.overwrite("", "owner", "theirs")
	f.writeOwners("places/a.csv", "a", "B")
	f.must("restore", "places")
	f.ok(os.RemoveAll(f.path(".portolan/index")))
	f.must("add", f.writeOwners("places/a.csv", "a", "B"))
	f.expectFirstRow("owner", "a")
}

func TestAStoredCopyFromAMergedBranchLacksAnotherEnginesChanges(t *testing.T) {
	f := newFolder(t, t.TempDir())
	zipped := func(rows string) string {
		var out bytes.Buffer
		archive := zip.NewWriter(&out)
		member, err := archive.Create("a.csv")
		f.ok(err)
		_, err = member.Write([]byte("id,owner\n" + rows))
		f.ok(errors.Join(err, archive.Close()))
		return f.write("places/a.zip", out.String())
	}
	f.must("add", zipped("0,a\n1,b\n"), "--key", "id")
	f.must("switch", "-c", "work")
	f.must("add", zipped("0,a\n1,B\n"))
	f.overwrite("work", "owner", "theirs")
	f.must("switch", "main")
	f.must("merge", "work")
	f.expectFailure("--force", "add", zipped("0,a\n1,B\n2,c\n"))
	f.expectFirstRow("owner", "theirs")
}

func TestAReplacementStopsAtAnotherEnginesChanges(t *testing.T) {
	f := newFolder(t, t.TempDir())
	f.must("add", f.writeOwners("places/a.csv", "a", "b"), "--key", "id")
	f.deleteFirstFile("")
	f.expectFailure("--force", "add", f.writeOwners("places/b.csv", "a", "b", "c"), "--replace", f.path("places/a.csv"))
}

func TestARestoreLeavesAFileWhoseRowsAnotherEngineWroteWithoutItsID(t *testing.T) {
	f := newFolder(t, t.TempDir())
	f.must("add", f.writeOwners("places/a.csv", "a"), "--key", "id")
	before := f.read("places/a.csv")
	f.deleteFirstFile("")
	f.appendRow(0)
	if f.must("restore", "places"); f.read("places/a.csv") != before {
		t.Fatalf("the file has %q", f.read("places/a.csv"))
	}
	f.expectFailure("without firn_asset", "add", f.writeOwners("places/a.csv", "b"))
}

func TestARevertBringsBackNoColumnForTheRowsOfAnotherEngineThatLackIt(t *testing.T) {
	f := newFolder(t, t.TempDir())
	f.must("add", f.writePoints("a.csv", []int{1}, "y"))
	f.must("add", f.writePoints("b.csv", []int{2}), "--new")
	f.appendRow(3)
	f.must("add", f.writePoints("a.csv", []int{1}))
	f.must("version", "revert", "places", "1.1.0")
	if got := fmt.Sprint(f.rows("")); got != "[id] [map[id:1] map[id:3]]" {
		t.Fatalf("the table holds %s", got)
	}
}

// twoFiles adds a.csv, whose first row has the id 0, and b.csv.
func twoFiles(t *testing.T) *folder {
	f := newFolder(t, t.TempDir())
	f.must("add", f.write("places/a.csv", "id,owner\n0,a\n1,b\n"), f.write("places/b.csv", "id,owner\n10,z\n"), "--key", "id")
	return f
}

func (f *folder) appendTo(file, row string) string { return f.write(file, f.read(file)+row+"\n") }

func (f *folder) recordAndPrune(version string) {
	f.must("version", "bump", "places", version, "-y")
	f.must("version", "prune", "places", "--keep", "1")
}

func TestAPruneDoesNotHideThatAFileLacksAnotherEnginesChanges(t *testing.T) {
	for name, edit := range map[string]func(map[string]any) bool{
		"update": func(row map[string]any) bool {
			row["owner"] = strings.ReplaceAll(row["owner"].(string), "a", "theirs")
			return true
		},
		"delete": func(row map[string]any) bool { return row["owner"] != "b" },
		"swap": func(row map[string]any) bool {
			row["owner"] = strings.NewReplacer("a", "b", "b", "a").Replace(row["owner"].(string))
			return true
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := twoFiles(t)
			f.rewrite("", edit)
			want := append(f.owners(), "y", "c")
			f.recordAndPrune("2.0.0")
			f.must("add", f.appendTo("places/b.csv", "11,y")) // the engine rewrote its rows as they were
			before := f.read("places/a.csv")
			f.expectFailure("another engine", "add", f.appendTo("places/a.csv", "2,c"))
			f.write("places/a.csv", before)
			f.must("restore", "places")
			f.must("add", f.appendTo("places/a.csv", "2,c"))
			if got := f.owners(); !slices.Equal(got, want) {
				t.Fatalf("the owners are %v, not %v", got, want)
			}
		})
	}
}

func TestAFileWithRolledBackChangesOfAnotherEngineIsNeverCurrent(t *testing.T) {
	for name, cut := range map[string]func(*folder){
		"prune":  func(f *folder) { f.must("version", "prune", "places", "--keep", "1") },
		"expiry": (*folder).expire,
	} {
		t.Run(name, func(t *testing.T) {
			f := twoFiles(t)
			f.overwrite("", "owner", "theirs")
			f.must("version", "bump", "places", "1.1.0", "-y")
			f.must("restore", "places")
			f.must("version", "rollback", "places", "1.0.0")
			f.appendRow(20)
			f.must("version", "bump", "places", "1.2.0", "-y")
			cut(f)
			f.expectOutput("status", `"other_version"`)
			f.expectFailure("--force", "add", f.appendTo("places/a.csv", "2,c"))
			f.expectFirstRow("owner", "a")
		})
	}
}

func TestAnotherEnginesValuesInAColumnThatAFileLacksNeverStopItsAdd(t *testing.T) {
	f := twoFiles(t)
	f.writeMigration(1, "places")
	f.must("migrate")
	f.overwrite("", "m1", "theirs")
	f.recordAndPrune("2.0.0")
	f.must("add", f.appendTo("places/a.csv", "2,c"))
	f.expectFirstRow("m1", "theirs")
}

func TestAMigrationsFillIsNotAnotherEnginesChange(t *testing.T) {
	f := twoFiles(t)
	f.appendRow(20)
	f.writeMigration(1, "places")
	f.must("migrate")
	f.must("restore", "places", "--force", "--asset", "a.csv")
	f.write("migrations/0002_fill.star", "def upgrade(ctx):\n    ctx.fill_column(\"places\", \"m1\", value = \"x\")\n\ndef downgrade(ctx):\n    pass\n")
	f.must("migrate")
	f.must("rm", f.path("places/a.csv"), "--force")
}

// dropMarks rewrites the records as an earlier Firn wrote them.
func (f *folder) dropMarks() {
	records, err := filepath.Glob(f.path(".portolan/warehouse/portolake/places/_firn/records/*.json.gz"))
	f.ok(err)
	for _, name := range records {
		name = strings.TrimPrefix(name, f.root)
		unzipped, err := gzip.NewReader(strings.NewReader(f.read(name)))
		f.ok(err)
		text, err := io.ReadAll(unzipped)
		f.ok(err)
		var out bytes.Buffer
		zipped := gzip.NewWriter(&out)
		_, err = zipped.Write(regexp.MustCompile(`,"marked":true|,"outside":\{.*?\}`).ReplaceAll(text, nil))
		f.ok(errors.Join(err, zipped.Close()))
		f.write(name, out.String())
	}
}

func TestRecordsWithoutMarksNeverLetAFileUndoAnotherEnginesChanges(t *testing.T) {
	for _, pruned := range []bool{false, true} {
		f := twoFiles(t)
		f.appendRow(20)
		f.must("add", f.appendTo("places/a.csv", "2,c"))
		f.overwrite("", "owner", "theirs")
		f.must("version", "bump", "places", "2.0.0", "-y")
		if f.dropMarks(); pruned {
			f.must("version", "prune", "places", "--keep", "1")
			f.expectFailure("another engine", "add", f.appendTo("places/a.csv", "3,d"))
			f.must("restore", "places", "--force")
		}
		f.must("add", f.appendTo("places/b.csv", "11,y"))
		f.must("add", f.appendTo("places/a.csv", "4,e"))
		f.expectFirstRow("owner", "theirs")
	}
}

func TestErrorsSayThatVersionsWerePruned(t *testing.T) {
	f := twoFiles(t)
	f.must("switch", "-c", "keeps-the-first")
	f.must("switch", "main")
	f.elsewhere(func() {
		f.must("add", f.appendTo("places/a.csv", "2,c"))
		f.must("add", f.appendTo("places/a.csv", "3,d"))
	})
	f.must("version", "prune", "places", "--keep", "1")
	f.expectFailure("the versions after that one were pruned", "add", f.appendTo("places/a.csv", "4,e"))
	f.expectFailure("the version before places 1.2.0 was pruned", "version", "revert", "places", "1.2.0")
}
