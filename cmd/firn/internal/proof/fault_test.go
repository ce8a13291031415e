package proof

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

type faultKind string

const (
	failOnce faultKind = "fail"
	fullDisk faultKind = "full disk" // from that step on
	kill     faultKind = "kill"
	// countSteps spoils nothing. The process prints stepsLabel and the number of its steps.
	countSteps faultKind = "count"
)

const stepsLabel = "durable steps: "

// injector spoils one of a command's durable steps.
type injector struct {
	kind faultKind
	at   int

	mu    sync.Mutex
	steps int
}

func (in *injector) hook(step, _ string) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch in.steps++; {
	case in.steps == in.at && in.kind == kill:
		self, err := os.FindProcess(os.Getpid())
		if err := errors.Join(err, self.Kill()); err != nil {
			panic(err)
		}
		select {}
	case in.steps == in.at && in.kind == failOnce:
		return syscall.EIO
	case in.steps >= in.at && in.kind == fullDisk && step != "remove":
		return syscall.ENOSPC
	}
	return nil
}

// scenario is a command that must leave the old state or the new one, and can be run again.
type scenario struct {
	name string
	// prepare returns the command.
	prepare func(f *folder) []string
	// state describes what the command changes. The default is the collection and the migration history.
	state func(f *folder) string
	// locksItsRun means that prune can tell its files from a live run's at once, not only by age.
	locksItsRun bool
	// finished, if set, checks that a second run left nothing to do. It replaces the checks of the project.
	finished func(f *folder)
	// mayBeDone, if set, is the error with which a second run may say that the first one finished.
	mayBeDone string
	// onlyPrepares marks a command whose files no reader sees until another command commits them.
	onlyPrepares bool
	// quickFaults is how many faults the quick form tries, if not the usual number.
	quickFaults int
}

func threeVersions(f *folder) {
	f.must("add", f.writePoints("a.csv", []int{1, 2}), f.write("places/notes.md", "one"))
	f.must("add", f.writePoints("b.csv", []int{3}, "x"))
	f.must("add", f.writePoints("a.csv", []int{4}), f.write("places/notes.md", "two"))
}

func twoTableMigration(f *folder) {
	threeVersions(f)
	f.must("add", f.write("other/a.csv", "id\n1\n"))
	f.writeMigration(1, "places", "other")
}

func scenarios() []scenario {
	return []scenario{
		{name: "first add", locksItsRun: true, prepare: func(f *folder) []string { return []string{"add", f.writePoints("a.csv", []int{1, 2})} }},
		{name: "add", locksItsRun: true, prepare: func(f *folder) []string {
			threeVersions(f)
			return []string{"add", f.writePoints("a.csv", []int{5, 6}, "y"), f.write("places/notes.md", "three")}
		}},
		{name: "add --replace", locksItsRun: true, prepare: func(f *folder) []string {
			threeVersions(f)
			return []string{"add", f.writePoints("c.csv", []int{4, 5}), "--replace", f.path("places/a.csv")}
		}, finished: checkFolderIsClean},
		{name: "restore", state: restoreState, finished: checkFolderIsClean, prepare: func(f *folder) []string {
			threeVersions(f)
			f.must("version", "rollback", "places", "1.1.0")
			f.ok(os.Remove(f.path("places/b.csv")))
			return []string{"restore", "places"}
		}},
		{name: "restore into a GeoPackage", state: geoPackageState, finished: func(f *folder) { f.must("check", "--deep", "--strict") }, prepare: prepareGeoPackage},
		{name: "add that merges", prepare: prepareMerge, finished: checkNextEditMerges},
		{name: "resolve", prepare: prepareResolve, finished: checkResolveIsFinished, mayBeDone: "no command has stopped"},
		{name: "pull that merges", prepare: prepareDivergedPull, finished: checkMergedPullIsFinished},
		{name: "version revert", locksItsRun: true, prepare: prepareRevert},
		{name: "pull", finished: checkFolderIsClean, prepare: preparePull},
		{name: "clone", state: cloneState, finished: func(f *folder) { checkFolderIsClean(f.clone()) }, prepare: func(f *folder) []string {
			threeVersions(f)
			f.must("push", f.site())
			return []string{"clone", f.site(), f.clone().root, "--concurrency", "1"}
		}},
		{name: "follow", locksItsRun: true, prepare: prepareFollow},
		{name: "refresh", locksItsRun: true, prepare: prepareRefresh},
		{name: "prune", prepare: func(f *folder) []string {
			threeVersions(f)
			return []string{"version", "prune", "places", "--keep", "1"}
		}},
		{name: "version rollback", prepare: func(f *folder) []string {
			threeVersions(f)
			return []string{"version", "rollback", "places", "1.0.0"}
		}},
		{name: "maintain", state: maintainedState, finished: checkMaintenanceIsFinished, prepare: prepareMaintenance},
		{name: "migrate", prepare: func(f *folder) []string { twoTableMigration(f); return []string{"migrate"} }},
		{name: "rollback", prepare: func(f *folder) []string {
			twoTableMigration(f)
			f.must("migrate")
			return []string{"rollback", "--target", "0"}
		}},
		{name: "migrate plain tables", state: plainTablesState, prepare: func(f *folder) []string { reshapingMigration(f); return []string{"migrate"} }},
		{name: "roll back plain tables", state: plainTablesState, prepare: func(f *folder) []string {
			reshapingMigration(f)
			f.must("migrate")
			return []string{"rollback", "--target", "1"}
		}},
		{name: "convert a column", prepare: func(f *folder) []string {
			twoTableMigration(f)
			f.write("migrations/0001_column.star", "def upgrade(ctx):\n    ctx.convert_column('places', 'id', 'string')\n")
			return []string{"migrate"}
		}},
		{name: "push", state: siteState, finished: checkSiteIsFinished, prepare: preparePush},
		{name: "repair", state: repairState, prepare: func(f *folder) []string {
			threeVersions(f)
			f.ok(os.Rename(f.root, f.root+"-moved"))
			f.root += "-moved"
			return []string{"repair"}
		}},
		{name: "repair of lost files", state: lostFilesState, finished: func(f *folder) { f.check() }, prepare: func(f *folder) []string {
			threeVersions(f)
			f.write("old/notes.md", "one")
			f.ok(os.RemoveAll(f.path(".portolan/warehouse/portolake/places/_firn")))
			return []string{"repair"}
		}},
	}
}

func projectState(f *folder) string {
	var state strings.Builder
	for _, version := range f.versions() {
		columns, rows := f.rows(strings.TrimSuffix(version, "*"))
		fmt.Fprintln(&state, version, columns, rows)
	}
	fmt.Fprintln(&state, len(f.must("version", "list", "other").Data.Versions))
	for _, entry := range f.must("history").Data.History {
		if entry.Status == "applied" {
			fmt.Fprintln(&state, entry)
		}
	}
	return state.String()
}

const unrepaired = "not repaired"

func repairState(f *folder) string {
	if r := f.run("version", "list", "places"); !r.Success && r.Errors[0].Type == "MovedCatalogError" {
		return unrepaired
	}
	return projectState(f)
}

// lostFilesState has every version readable at every step, and tells only whether any file is still lost.
func lostFilesState(f *folder) string {
	lost := slices.ContainsFunc(f.run("check", "--deep").Data.Findings, func(finding struct{ Code, Severity, Message string }) bool {
		return strings.Contains(finding.Message, "firn repair")
	})
	return fmt.Sprint(lost, projectState(f))
}

// storedFiles counts the collection's files after a prune, but for the metadata files, whose
// number depends on how many commits there were.
func (f *folder) storedFiles(afterADay bool) (count int) {
	const table = ".portolan/warehouse/portolake/places"
	if afterADay {
		f.age(table, 25*time.Hour)
	}
	f.must("version", "prune", "places", "--keep", "100")
	f.ok(filepath.WalkDir(f.path(table), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasSuffix(path, ".metadata.json") {
			count++
		}
		return err
	}))
	return count
}

// at says which fault a failure follows.
type at struct {
	failer
	where string
}

func (a at) Fatalf(format string, args ...any) {
	a.Helper()
	a.failer.Fatalf("%s: %s", a.where, fmt.Sprintf(format, args...))
}

func TestEveryFaultLeavesTheOldStateOrTheNew(t *testing.T) {
	t.Setenv("TMPDIR", fastTempDir())
	all := slices.Concat(scenarios(), branchScenarios(), smallScenarios())
	commands := make([][]string, len(all))
	t.Cleanup(func() {
		if !slices.ContainsFunc(commands, func(command []string) bool { return command == nil }) { // else -run chose some
			checkEveryWriterIsAmong(t, commands)
		}
	})
	for i, s := range all {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			f := newFolder(t, t.TempDir())
			commands[i] = s.prepare(f)
			s.spoilEachStep(t, f, commands[i])
		})
	}
}

func (s scenario) spoilEachStep(t *testing.T, f *folder, command []string) {
	if s.state == nil {
		s.state = projectState
	}
	saved := filepath.Join(t.TempDir(), "saved")
	around := filepath.Dir(f.root) // which holds a published site too
	f.ok(os.CopyFS(saved, os.DirFS(around)))
	restore := func() { f.ok(errors.Join(os.RemoveAll(around), os.CopyFS(around, os.DirFS(saved)))) }
	before := s.state(f)
	restore()
	counter := &injector{kind: countSteps}
	if r, err := f.spawn(counter, command...); err != nil || !r.Success || counter.steps == 0 {
		t.Fatalf("without a fault, it took %d steps and gave %v, %v", counter.steps, r.Errors, err)
	}
	after, files := s.state(f), 0
	if s.finished == nil {
		files = f.storedFiles(false)
	}
	if (before == after) != s.onlyPrepares {
		t.Fatalf("the command took the state from\n%s\nto\n%s", before, after)
	}

	// The quick form spreads a few faults over the steps, and gives each of those one kind.
	quickFaults, stride := cmp.Or(s.quickFaults, 9), 1
	if !*long {
		stride = (counter.steps + quickFaults - 1) / quickFaults
	}
	for step := counter.steps; step >= 1; step -= stride {
		for i, kind := range []faultKind{failOnce, kill, fullDisk} {
			if !*long && step/stride%3 != i {
				continue
			}
			f.t = at{t, fmt.Sprintf("%s at step %d of %d", kind, step, counter.steps)}
			restore()
			r, err := f.spawn(&injector{kind: kind, at: step}, command...)
			f.ok(err)
			state := s.state(f)
			if state != after && (state != before || r.Success) {
				f.t.Fatalf("success is %v, and the state is\n%s\nbut was\n%s\nand should become\n%s", r.Success, state, before, after)
			}
			if state != unrepaired && s.finished == nil && step/stride%2 == 0 { // the command must finish the job with or without this
				f.check("--fix")
			}
			if r := f.run(command...); !r.Success && (state != after || s.mayBeDone == "" || !strings.Contains(r.Errors[0].Message, s.mayBeDone)) {
				f.t.Fatalf("running it again: %v", r.Errors)
			}
			if state := s.state(f); state != after {
				f.t.Fatalf("running it again gave\n%s\nnot\n%s", state, after)
			}
			if s.finished != nil {
				s.finished(f)
				continue
			}
			f.check()
			if got := f.storedFiles(!s.locksItsRun); got != files {
				f.t.Fatalf("a prune left %d files, not %d", got, files)
			}
		}
	}
}
