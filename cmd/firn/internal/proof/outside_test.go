package proof

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/apache/iceberg-go/catalog"

	"github.com/firn/firn/internal/history"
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
	keepingFiles := func(f *folder, work func()) {
		const indexFile = ".portolan/index/places.json"
		index, content := f.read(indexFile), f.read(file)
		work()
		f.write(indexFile, index)
		f.write(file, content)
	}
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
			keepingFiles(f, func() { f.must("merge", "work") })
		}, want: []string{"c"}},
		"kept by a revert": {after: func(f *folder) {
			keepingFiles(f, func() {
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
