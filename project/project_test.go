package project

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/fault"
	"github.com/firn/firn/internal/publish/describe"
	"github.com/firn/firn/internal/testkit/geotest"
	"github.com/firn/firn/internal/worktree"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func newProject(t *testing.T, backend string) *Project {
	t.Helper()
	t.Setenv("HOME", t.TempDir()) // keeps a developer's .pyiceberg.yaml out
	p := must(Init(t.Context(), filepath.Join(t.TempDir(), "José's maps"), InitOptions{Backend: backend}))
	t.Cleanup(func() { check(p.Close()) })
	return p
}

func onBothBackends(t *testing.T, test func(t *testing.T, backend string)) {
	for _, backend := range []string{Iceberg, File} {
		t.Run(backend, func(t *testing.T) { test(t, backend) })
	}
}

func (p *Project) path(names ...string) string { return p.paths().Path(names...) }

func (p *Project) writePoints(file string, rows, first int) []string {
	check(geotest.Points{Rows: rows, FirstID: first}.Write(p.path(file)))
	return []string{p.path(file)}
}

func (p *Project) states(t *testing.T, id string) map[string]State {
	states := map[string]State{}
	for _, file := range must(p.Status(t.Context(), id))[0].Files {
		states[file.Path] = file.State
	}
	return states
}

func (p *Project) expectStates(t *testing.T, id string, want map[string]State) {
	t.Helper()
	if got := p.states(t, id); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func (p *Project) expectSound(t *testing.T, id string, rows int64) {
	t.Helper()
	if got := must(p.Current(t.Context(), id)).Rows; got != rows {
		t.Errorf("%s has %d rows, want %d", id, got, rows)
	}
	if findings := must(p.Check(t.Context(), CheckOptions{Deep: true})).Findings; len(findings) > 0 {
		t.Errorf("check found %v", findings)
	}
}

func contentsOfTree(root string) map[string]string {
	tree := map[string]string{}
	check(filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if tree[path] = ""; err == nil && !entry.IsDir() {
			tree[path] = string(must(os.ReadFile(path)))
		}
		return err
	}))
	return tree
}

func TestEightWritersLeaveTheIndexAndSTACInStep(t *testing.T) {
	onBothBackends(t, func(t *testing.T, backend string) {
		p := newProject(t, backend)
		var writers sync.WaitGroup
		for i := range 8 {
			files := slices.Concat(p.writePoints(fmt.Sprintf("roads/%d.parquet", i), 3, 10*i), p.writePoints(fmt.Sprintf("env/c%d/x.parquet", i), 1, 0))
			writers.Go(func() {
				own := must(Open(p.Root))
				defer own.Close()
				if _, err := own.Add(t.Context(), files, AddOptions{}); err != nil {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		p.expectSound(t, "roads", 24)
		if versions, noted := must(must(p.Backend(t.Context())).Versions(t.Context(), "roads")), must(p.paths().ReadIndex("roads")).Entries; len(versions) != 8 || len(noted) != 8 {
			t.Errorf("%d versions and %d entries, want 8 of each", len(versions), len(noted))
		}
	})
}

func TestFailedAndInterruptedAddsLeaveNoTrace(t *testing.T) {
	onBothBackends(t, func(t *testing.T, backend string) {
		p := newProject(t, backend)
		for _, when := range []string{"in a new project", "after a version"} {
			good := p.writePoints("roads/a.parquet", 500, len(when))
			whole := must(os.ReadFile(p.writePoints("zones/cut.parquet", 500, 0)[0]))
			check(os.WriteFile(p.path("zones/cut.parquet"), whole[:len(whole)/2], 0o666))
			before := contentsOfTree(p.Root)

			if _, err := p.Add(t.Context(), []string{p.Root}, AddOptions{}); err == nil {
				t.Fatal("a truncated file was added")
			}
			must(p.Add(t.Context(), good, AddOptions{DryRun: true}))
			ctx, interrupt := context.WithCancel(t.Context())
			p.Progress = func(string, int64, int64) { interrupt() }
			if _, err := p.Add(ctx, good, AddOptions{}); !errors.Is(err, context.Canceled) {
				t.Fatalf("an interrupted add gave %v", err)
			}
			if after := contentsOfTree(p.Root); !maps.Equal(before, after) {
				t.Errorf("%s the folder changed from\n%q to\n%q", when, slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after)))
			}
			p.Progress = nil
			must(p.Add(t.Context(), good, AddOptions{}))
		}
	})
}

// Whichever write fails, running the command again finishes the job.
func TestEveryFailedStepCanBeRunAgain(t *testing.T) {
	commands := map[string]struct {
		backend string
		run     func(context.Context, *Project) error
		rows    int64
		states  map[string]State
	}{
		"add on files": {File, func(ctx context.Context, p *Project) error {
			_, err := p.Add(ctx, p.writePoints("roads/a.parquet", 9, 0), AddOptions{})
			return err
		}, 11, map[string]State{"a.parquet": Tracked, "b.parquet": Tracked}},
		"rm": {Iceberg, func(ctx context.Context, p *Project) error {
			_, err := p.Remove(ctx, []string{p.path("roads")}, RemoveOptions{Delete: true})
			return err
		}, 0, map[string]State{}},
		"rollback": {Iceberg, func(ctx context.Context, p *Project) error {
			_, err := p.Rollback(ctx, "roads", "1.0.0", collection.RollbackOptions{})
			return err
		}, 3, map[string]State{"a.parquet": Tracked, "b.parquet": OtherVersion}},
		"switch": {File, func(ctx context.Context, p *Project) error {
			if _, err := p.Set(ctx, "backend", Iceberg, ""); err != nil {
				return err
			}
			_, err := p.Check(ctx, CheckOptions{Fix: true})
			return err
		}, 5, map[string]State{"a.parquet": Tracked, "b.parquet": Tracked}},
	}
	for name, command := range commands {
		t.Run(name, func(t *testing.T) {
			t.Cleanup(func() { fault.Hook = nil })
			for failing := int64(1); ; failing++ {
				p := newProject(t, command.backend)
				must(p.Add(t.Context(), p.writePoints("roads/a.parquet", 3, 0), AddOptions{}))
				must(p.Add(t.Context(), p.writePoints("roads/b.parquet", 2, 50), AddOptions{}))
				var steps atomic.Int64
				fault.Hook = func(step, target string) error {
					if step != "create" && step != "write" && step != "sync" && (filepath.Base(target) != "a.parquet" || step == "remove") && steps.Add(1) == failing {
						return errors.New("disk full")
					}
					return nil
				}
				err := command.run(t.Context(), p)
				if fault.Hook = nil; steps.Load() < failing {
					check(err)
					return
				}
				p = must(Open(p.Root))
				if err := command.run(t.Context(), p); err != nil {
					t.Fatalf("after step %d failed: %v", failing, err)
				}
				p.expectSound(t, "roads", command.rows)
				p.expectStates(t, "roads", command.states)
				check(p.Close())
			}
		})
	}
}

func TestStatusReadsAFileOnlyWhenItsStampChanges(t *testing.T) {
	p := newProject(t, Iceberg)
	file := p.writePoints("roads/a.parquet", 3, 0)[0]
	for worktree.Stamp(file) == "" {
		time.Sleep(5 * time.Millisecond)
	}
	must(p.Add(t.Context(), []string{file}, AddOptions{}))

	// A false digest under the true stamp shows which of the two is believed.
	check(p.paths().EditIndex("roads", func(x *worktree.Index) error {
		x.Hashes["a.parquet"] = worktree.Hash{Stamp: x.Hashes["a.parquet"].Stamp, Digest: "false"}
		return nil
	}))
	p.expectStates(t, "roads", map[string]State{"a.parquet": Modified})
	check(os.Chtimes(file, time.Now(), time.Now()))
	p.expectStates(t, "roads", map[string]State{"a.parquet": Tracked})
}

func TestAShapefileIsOneAsset(t *testing.T) {
	parts, _ := filepath.Glob("../../shared/corpus/shapefile/naturalearth_lowres.*")
	if len(parts) == 0 {
		t.Skip("no corpus beside the checkout")
	}
	onBothBackends(t, func(t *testing.T, backend string) {
		p := newProject(t, backend)
		check(os.Mkdir(p.path("world"), 0o777))
		for _, part := range parts {
			check(os.WriteFile(p.path("world", "w"+filepath.Ext(part)), must(os.ReadFile(part)), 0o666))
		}
		must(p.Add(t.Context(), must(filepath.Glob(p.path("world", "w.*"))), AddOptions{}))
		p.expectStates(t, "world", map[string]State{"w.shp": Tracked})

		check(os.WriteFile(p.path("world/w.cpg"), []byte("1252"), 0o666))
		p.expectStates(t, "world", map[string]State{"w.shp": Modified})
		must(p.Add(t.Context(), []string{p.path("world/w.cpg")}, AddOptions{}))
		p.expectSound(t, "world", 177)

		must(p.Remove(t.Context(), []string{p.path("world/w.shp")}, RemoveOptions{Delete: true}))
		if left := must(filepath.Glob(p.path("world", "w.*"))); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	})
}

func TestPathsThroughLinks(t *testing.T) {
	p := newProject(t, Iceberg)
	outside := t.TempDir()
	check(geotest.Points{Rows: 3}.Write(filepath.Join(outside, "data", "a.parquet")))
	if os.Symlink(p.Root, filepath.Join(outside, "project")) != nil {
		t.Skip("no symbolic links here")
	}
	check(os.Symlink(filepath.Join(outside, "data"), p.path("roads")))
	if _, err := p.Add(t.Context(), []string{filepath.Join(outside, "data")}, AddOptions{}); err == nil {
		t.Error("a folder outside the project was added")
	}
	must(p.Add(t.Context(), []string{filepath.Join(outside, "project", "roads")}, AddOptions{}))
	p.expectSound(t, "roads", 3)
}

func TestSTACNamesARemoteCatalogWithoutItsSecrets(t *testing.T) {
	p := newProject(t, Iceberg)
	view := must(p.Add(t.Context(), p.writePoints("roads/a.parquet", 3, 0), AddOptions{})).Collections[0].View
	for uri, want := range map[string]string{
		"https://me:secret@lake.example.org/api?token=secret": "https://lake.example.org/api",
		"postgresql://me:secret@db.example.org/lake":          "",
		"sqlite:////srv/lake.db":                              "",
	} {
		t.Setenv("PYICEBERG_CATALOG__PORTOLAKE__URI", uri) // only described, never connected to
		if got := must(describe.Iceberg(p.Root, view)).CatalogURI; got != want {
			t.Errorf("%s is given as %q, want %q", uri, got, want)
		}
	}
}

func TestAnAddThatDiedAfterItsCommitIsFoundByItsDigest(t *testing.T) {
	p := newProject(t, Iceberg)
	must(p.Add(t.Context(), p.writePoints("roads/a.parquet", 3, 0), AddOptions{}))
	index := must(os.ReadFile(p.path(worktree.IndexDir, "roads.json")))
	must(p.Add(t.Context(), p.writePoints("roads/a.parquet", 4, 0), AddOptions{}))
	check(os.WriteFile(p.path(worktree.IndexDir, "roads.json"), index, 0o666))
	p.expectStates(t, "roads", map[string]State{"a.parquet": Tracked})
	must(p.Add(t.Context(), p.writePoints("roads/a.parquet", 5, 0), AddOptions{}))
	p.expectSound(t, "roads", 5)
}

func TestARenamedFileDoesNotRepeatItsRows(t *testing.T) {
	p := newProject(t, Iceberg)
	must(p.Add(t.Context(), p.writePoints("roads/a.parquet", 5, 0), AddOptions{}))
	check(os.Rename(p.path("roads/a.parquet"), p.path("roads/b.parquet")))
	must(p.Add(t.Context(), []string{p.path("roads")}, AddOptions{}))
	p.expectStates(t, "roads", map[string]State{"b.parquet": Tracked})
	p.expectSound(t, "roads", 5)

	must(p.Add(t.Context(), p.writePoints("roads/copy.parquet", 5, 0), AddOptions{New: true}))
	p.expectSound(t, "roads", 10)
}

func TestARestoredFileCanBeRenamed(t *testing.T) {
	p := newProject(t, Iceberg)
	must(p.Add(t.Context(), p.writePoints("roads/a.parquet", 5, 0), AddOptions{}))
	check(os.Remove(p.path("roads/a.parquet")))
	must(p.Restore(t.Context(), "roads", RestoreOptions{}))
	check(os.Rename(p.path("roads/a.parquet"), p.path("roads/b.parquet")))
	must(p.Add(t.Context(), []string{p.path("roads")}, AddOptions{}))
	p.expectStates(t, "roads", map[string]State{"b.parquet": Tracked})
	p.expectSound(t, "roads", 5)
}

func TestWhatMatchedInOneCatalogCountsForNothingInAnother(t *testing.T) {
	p := newProject(t, Iceberg)
	old := p.writePoints("roads/a.parquet", 5, 0)
	must(p.Add(t.Context(), old, AddOptions{}))

	t.Setenv("PYICEBERG_CATALOG__PORTOLAKE__URI", "sqlite:///"+filepath.Join(t.TempDir(), "other.db"))
	t.Setenv("PYICEBERG_CATALOG__PORTOLAKE__WAREHOUSE", t.TempDir())
	p = must(Open(p.Root))
	defer p.Close()
	p.expectStates(t, "roads", map[string]State{"a.parquet": Untracked})
	if _, err := p.Add(t.Context(), old, AddOptions{}); !errors.Is(err, ErrHistoryElsewhere) {
		t.Errorf("got %v, want to be told of the other history", err)
	}
	if got := must(p.Add(t.Context(), p.writePoints("roads/b.parquet", 2, 5), AddOptions{NewHistory: true})).Collections[0].View.Version.Number; got != "2.0.0" {
		t.Errorf("the new history starts at %s, want 2.0.0", got)
	}
	must(p.Remove(t.Context(), old, RemoveOptions{Delete: true})) // this catalog does not hold it
	must(p.Add(t.Context(), []string{p.path("roads")}, AddOptions{}))
	p.expectSound(t, "roads", 7)
}

func TestALostWarehouseIsNamed(t *testing.T) {
	p := newProject(t, Iceberg)
	must(p.Add(t.Context(), p.writePoints("roads/a.parquet", 1, 0), AddOptions{}))
	check(os.RemoveAll(p.path(worktree.PrivateDir, "warehouse")))
	if _, err := p.Status(t.Context(), ""); !strings.Contains(fmt.Sprint(err), "put the warehouse back") {
		t.Errorf("got %v", err)
	}
}

func TestOutputSparesFilesThatNoVersionHolds(t *testing.T) {
	p := newProject(t, Iceberg)
	must(p.Add(t.Context(), p.writePoints("roads/a.parquet", 1, 0), AddOptions{}))
	p.writePoints("roads/new.parquet", 2, 0)
	p.writePoints("out.parquet", 2, 0)
	tree, out := must(p.tree(t.Context())), p.writePoints("roads/out.parquet", 3, 0)[0]
	tree.NoteOutput(t.Context(), must(worktree.OutputOf(out)), "", out)
	for file, spared := range map[string]bool{
		"roads/new.parquet": true, "roads/collection.json": true, "catalog.json": true, ".portolan/iceberg.db": true,
		"roads/a.parquet": true, "roads/out.parquet": false, "out.parquet": false,
	} {
		if err := tree.CheckOutput(t.Context(), p.path(file)); (err != nil) != spared {
			t.Errorf("%s: got %v", file, err)
		}
	}
}

func TestRemoveKeepsAFileOfWhichOneLayerWasAdded(t *testing.T) {
	p := newProject(t, Iceberg)
	file := p.path("roads/all.gpkg")
	check(os.MkdirAll(p.path("roads"), 0o777))
	db := must(sql.Open("sqlite", file))
	must(db.Exec(`CREATE TABLE gpkg_contents (table_name TEXT, data_type TEXT); CREATE TABLE a (n INTEGER); CREATE TABLE b (n INTEGER);
		INSERT INTO gpkg_contents VALUES ('a', 'attributes'), ('b', 'attributes')`))
	check(db.Close())
	must(p.Add(t.Context(), []string{file}, AddOptions{Layer: "a"}))
	if _, err := p.Remove(t.Context(), []string{file}, RemoveOptions{Delete: true}); !errors.Is(err, ErrUnrecorded) || !disk.IsFile(file) {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestRollbackTellsAnEditFromAnotherVersion(t *testing.T) {
	p := newProject(t, Iceberg)
	must(p.Add(t.Context(), p.writePoints("roads/a.parquet", 1, 0), AddOptions{}))
	must(p.Add(t.Context(), p.writePoints("roads/a.parquet", 2, 0), AddOptions{}))
	p.writePoints("roads/a.parquet", 3, 0)
	left := must(p.Rollback(t.Context(), "roads", "1.0.0", collection.RollbackOptions{})).OutOfStep
	if len(left) != 1 || left[0].State != Conflict {
		t.Errorf("got %v, want one file in conflict", left)
	}
}

func TestAnEmptiedCollectionKeepsItsHistoryOnIceberg(t *testing.T) {
	p := newProject(t, File)
	files := p.writePoints("roads/a.parquet", 1, 0)
	must(p.Add(t.Context(), files, AddOptions{}))
	must(p.Remove(t.Context(), files, RemoveOptions{}))
	must(p.Set(t.Context(), "backend", Iceberg, ""))
	p.expectSound(t, "roads", 0)
	if got := must(p.Add(t.Context(), files, AddOptions{Force: true})).Collections[0].View.Version.Number; got != "1.2.0" {
		t.Errorf("got version %s, want 1.2.0", got)
	}
}

func TestCollectionsThatWouldShareATableAreRefusedBeforeEitherIsAdded(t *testing.T) {
	p := newProject(t, Iceberg)
	paths := append(p.writePoints("env/air/a.parquet", 1, 0), p.writePoints("env__air/a.parquet", 1, 0)...)
	if _, err := p.Add(t.Context(), paths, AddOptions{}); err == nil || !strings.Contains(err.Error(), "would share the table") {
		t.Errorf("got %v, want a collision", err)
	}
	if ids := must(must(p.Backend(t.Context())).Collections(t.Context())); len(ids) > 0 {
		t.Errorf("added %v", ids)
	}
}

func TestAFolderThatIsACollectionAndAParentHasTwoSTACIDs(t *testing.T) {
	for _, order := range [][]string{{"env", "env/air"}, {"env/air", "env"}} {
		p := newProject(t, Iceberg)
		for _, id := range order {
			must(p.Add(t.Context(), p.writePoints(id+"/a.parquet", 1, 0), AddOptions{}))
		}
		for file, want := range map[string]string{"env/collection.json": "env", "env/catalog.json": "env/"} {
			if got := must(p.paths().ReadSTAC(file)).Text("id"); got != want {
				t.Errorf("%v: %s has the id %q, want %q", order, file, got, want)
			}
		}
		p.expectSound(t, "env", 1)
	}
}
