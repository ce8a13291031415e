package proof

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/cmd/firn/internal/cli"
)

// readOnly lists the commands that change no project. Those with -o write their file as export does.
var readOnly = []string{
	"status", "log", "conflicts", "query", "blame", "plan", "history", "preview", "list", "info",
	"version list", "version current", "config get", "config list", "help", "completion",
}

// commandsUnder lists the commands that begin with some words, as a shell would complete them.
func commandsUnder(t *testing.T, words ...string) (commands []string) {
	var out strings.Builder
	if cli.Run(context.Background(), slices.Concat([]string{"__complete"}, words, []string{""}), nil, &out, io.Discard) != 0 {
		t.Fatalf("%v cannot be completed", words)
	}
	for line := range strings.Lines(out.String()) {
		if word, _, isCommand := strings.Cut(line, "\t"); isCommand && !slices.Contains(readOnly, strings.Join(words, " ")) {
			commands = append(commands, commandsUnder(t, append(slices.Clip(words), word)...)...)
		}
	}
	if commands == nil {
		return []string{strings.Join(words, " ")}
	}
	return commands
}

func checkEveryWriterIsAmong(t *testing.T, tested [][]string) {
	commands := commandsUnder(t)
	for _, name := range commands {
		runsIt := func(args []string) bool { return strings.HasPrefix(strings.Join(args, " ")+" ", name+" ") }
		if slices.ContainsFunc(tested, runsIt) == slices.Contains(readOnly, name) {
			t.Errorf("firn %s must either have a scenario in the fault test, or be listed in readOnly", name)
		}
	}
	for _, name := range readOnly {
		if !slices.Contains(commands, name) {
			t.Errorf("readOnly lists %s, which is no command", name)
		}
	}
}

// smallScenarios are the commands that write a few files, or commit as an add does.
func smallScenarios() []scenario {
	after := func(prepare func(*folder), args ...string) func(*folder) []string {
		return func(f *folder) []string { prepare(f); return args }
	}
	all := []scenario{
		{name: "rm", finished: checkRemoved, mayBeDone: "not tracked", prepare: func(f *folder) []string {
			threeVersions(f)
			return []string{"rm", "--force", f.path("places/b.csv")}
		}},
		{name: "rm --keep", finished: checkKept, mayBeDone: "not tracked", prepare: func(f *folder) []string {
			threeVersions(f)
			return []string{"rm", "--keep", f.path("places/b.csv")}
		}},
		{name: "add --key", locksItsRun: true, prepare: func(f *folder) []string {
			threeVersions(f)
			return []string{"add", f.path("places"), "--key", "id"}
		}},
		{name: "version bump", finished: checkOnlySTACIsLeft, mayBeDone: "higher", prepare: func(f *folder) []string {
			threeVersions(f)
			f.writePoints("a.csv", []int{4, 5})
			f.ok(os.Remove(f.path("places/b.csv")))
			return []string{"version", "bump", "places", "5.0.0", "--yes"}
		}},
		{name: "stage --plan", onlyPrepares: true, finished: checkStagedRowsCommit, prepare: func(f *folder) []string {
			return []string{"stage", "--plan", "places", f.write("raw/c.csv", stagedRows)}
		}},
		{name: "stage", onlyPrepares: true, finished: checkStagedRowsCommit, prepare: func(f *folder) []string {
			return []string{"stage", f.plan(f.write("raw/c.csv", stagedRows))}
		}},
		{name: "commit", prepare: func(f *folder) []string {
			threeVersions(f)
			return f.stage(f.write("raw/c.csv", stagedRows))
		}},
		{name: "follow --stop", finished: func(f *folder) { f.check("--fix") }, mayBeDone: "follows no source", prepare: func(f *folder) []string {
			f.must(prepareFollow(f)...)
			return []string{"follow", "--stop", "places"}
		}},
		{name: "fill a column", prepare: func(f *folder) []string {
			threeVersions(f)
			f.write("migrations/0001_fill.star", "def upgrade(ctx):\n    ctx.fill_column('places', 'x', value = 'filled')\n")
			return []string{"migrate"}
		}},
		{name: "stamp", prepare: after(twoTableMigration, "stamp")},
		{name: "init", state: newProjectState, finished: func(f *folder) { checkFolderTakesRows(f.clone()) }, mayBeDone: "already", prepare: func(f *folder) []string {
			return []string{"init", f.clone().root}
		}},
		{name: "config set", state: textOf(".portolan/config.yaml"), prepare: after(oneVersion, "config", "set", "publish_authors", "true")},
		{name: "config unset", state: textOf(".portolan/config.yaml"), prepare: func(f *folder) []string {
			oneVersion(f)
			f.must("config", "set", "publish_authors", "true")
			return []string{"config", "unset", "publish_authors"}
		}},
		{name: "config set backend", state: backendState, finished: checkFolderIsClean, prepare: func(f *folder) []string {
			f.ok(os.RemoveAll(f.root))
			f.must("init", f.root, "--backend", "file")
			f.must("add", f.writePoints("a.csv", []int{1, 2}), f.write("other/a.csv", "id\n1\n"))
			return []string{"config", "set", "backend", "iceberg"}
		}},
		{name: "check --fix", state: textOf("places/collection.json"), prepare: func(f *folder) []string {
			oneVersion(f)
			stale := f.read("places/collection.json")
			f.must("add", f.writePoints("b.csv", []int{3}))
			f.write("places/collection.json", stale)
			return []string{"check", "--fix"}
		}},
		{name: "export", state: textOf("out.csv"), prepare: func(f *folder) []string {
			oneVersion(f)
			return []string{"export", "places", "-o", f.write("out.csv", "an earlier export")}
		}},
		{name: "diff -o", state: textOf("out.md"), prepare: func(f *folder) []string {
			threeVersions(f)
			return []string{"diff", "places", "1.0.0", "-o", f.write("out.md", "an earlier summary")}
		}},
		{name: "inspect -o", state: textOf("contracts/places.yaml"), prepare: func(f *folder) []string {
			oneVersion(f)
			return []string{"inspect", "places", "-o", f.path("contracts")}
		}},
		{name: "revision", state: textOf("migrations/0001_first.star"), finished: func(f *folder) { f.must("status") }, prepare: after(oneVersion, "revision", "-m", "first")},
		{name: "import-migrations", state: importState, finished: checkImportIsFinished, prepare: func(f *folder) []string {
			f.write("migrations/0001_orders.py", pythonMigration)
			return []string{"import-migrations"}
		}},
	}
	for i := range all {
		all[i].quickFaults = 3
	}
	return all
}

func oneVersion(f *folder) { f.must("add", f.writePoints("a.csv", []int{1, 2})) }

func textOf(name string) func(*folder) string {
	return func(f *folder) string { return f.read(name) }
}

// checkRemoved expects that no later add brings the rows of b.csv back.
func checkRemoved(f *folder) {
	f.must("add", f.root)
	f.expectIDs("", "4")
	checkFolderIsClean(f)
}

// checkOnlySTACIsLeft is for a command that refuses to make its version twice, and so leaves the STAC to check --fix.
func checkOnlySTACIsLeft(f *folder) {
	f.check("--fix")
	checkFolderIsClean(f)
}

func checkKept(f *folder) {
	if checkRemoved(f); f.read("places/b.csv") == "" {
		f.t.Fatalf("b.csv is gone")
	}
}

// expectIDs checks the rows of a version. Their ids are in the order of text.
func (f *folder) expectIDs(version, want string) {
	f.t.Helper()
	var ids []string
	_, rows := f.rows(version)
	for _, row := range rows {
		ids = append(ids, row["id"])
	}
	if got := strings.Join(ids, " "); got != want {
		f.t.Fatalf("version %q has the rows %q, not %q", version, got, want)
	}
}

const stagedRows = "id,wkt\n7,POINT (7 7)\n8,POINT (8 8)\n"

func (f *folder) plan(args ...string) string {
	return f.write("plan.json", f.output(append([]string{"stage", "--plan", "places"}, args...)...))
}

// stage plans and stages an add, and returns the command that commits it.
func (f *folder) stage(args ...string) []string {
	plan := f.plan(args...)
	return []string{"commit", plan, f.write("stage.json", f.output("stage", plan))}
}

func checkStagedRowsCommit(f *folder) {
	f.must(f.stage(f.path("raw/c.csv"))...)
	f.expectIDs("", "7 8")
	f.check()
}

func newProjectState(f *folder) string { return fmt.Sprint(f.clone().run("list").Success) }

func checkFolderTakesRows(f *folder) {
	oneVersion(f)
	f.expectIDs("", "1 2")
	checkFolderIsClean(f)
}

func backendState(f *folder) string {
	columns, rows := f.rows("")
	return fmt.Sprint(f.read(".portolan/config.yaml"), f.versions(), columns, rows, f.must("query", "other", "--count").Data.Count)
}

const pythonMigration = `import pyarrow as pa
from iceberg_ops.migration import BaseMigration

class Migration(BaseMigration):
    version = "0001"

    def upgrade(self, ctx):
        ctx.create_table_if_not_exists("orders", pa.schema([("id", pa.int64())]))
`

// importState has the original in one of its two places at every step.
func importState(f *folder) string {
	if f.read("migrations/0001_orders.py")+f.read("migrations/imported/0001_orders.py") != pythonMigration {
		f.t.Fatalf("the original is lost or doubled")
	}
	return f.read("migrations/0001_orders.star")
}

func checkImportIsFinished(f *folder) {
	f.must("migrate")
	f.must("info", "portolake.orders")
}
