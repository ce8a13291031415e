package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/firn/firn/change"
	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/icebergops"
	"github.com/firn/firn/internal/testkit/geotest"
	"github.com/firn/firn/migrate"
	"github.com/firn/firn/project"
)

// tour times calls one after another, as a user might make them.
type tour struct {
	*testing.B
	took map[string]time.Duration
}

func timed[T any](t tour, command string, call func() (T, error)) T {
	t.Helper()
	start := time.Now()
	result, err := call()
	t.took[command] += time.Since(start)
	check(t.B, err)
	return result
}

// BenchmarkCommands reports the milliseconds of the call behind each command that has no benchmark of its own.
func BenchmarkCommands(b *testing.B) {
	onEachInput(b, func(b *testing.B, path string) {
		t := tour{b, map[string]time.Duration{}}
		for b.Loop() {
			p := timed(t, "init", func() (*project.Project, error) { return project.Init(b.Context(), b.TempDir(), project.InitOptions{}) })
			t.version(p, path)
			t.stage(p, path)
			t.migrate(p)
			timed(t, "repair", func() (any, error) { return p.Repair(b.Context()) })
			check(b, p.Close())
		}
		t.report()
	})
}

func (t tour) report() {
	for command, took := range t.took {
		t.ReportMetric(took.Seconds()*1000/float64(t.N), command+"-ms")
	}
}

func (t tour) version(p *project.Project, path string) {
	ctx, folder, remote := t.Context(), filepath.Join(p.Root, id), project.RemoteOptions{Address: t.TempDir()}
	file, other := filepath.Join(folder, "data.parquet"), filepath.Join(folder, "other.parquet")
	data, err := os.ReadFile(path)
	check(t.B, err)
	check(t.B, os.Mkdir(folder, 0o777))
	check(t.B, os.WriteFile(file, data, 0o666))

	added := timed(t, "add", func() (*project.Added, error) { return p.Add(ctx, []string{folder}, project.AddOptions{}) })
	rows := added.Collections[0].View.Rows
	expect(t.B, "collections", len(timed(t, "status", func() ([]project.CollectionStatus, error) { return p.Status(ctx, "") })), 1)
	timed(t, "info", func() (any, error) { return p.Info(ctx, id) })
	timed(t, "config", func() (any, error) { return p.Set(ctx, "title", "Benchmark", "") })
	checked := timed(t, "check-deep", func() (*project.Checked, error) { return p.Check(ctx, project.CheckOptions{Deep: true}) })
	expect(t.B, "checked collections", checked.Collections, 1)
	timed(t, "diff", func() (*collection.Diff, error) { return p.Diff(ctx, id, "", "", collection.DiffOptions{}) }).Close()

	timed(t, "push", func() (any, error) { return p.Push(ctx, project.PushOptions{RemoteOptions: remote}) })
	clone := timed(t, "clone", func() (*project.Project, error) {
		clone, _, err := project.Clone(ctx, t.TempDir(), project.CloneOptions{RemoteOptions: remote})
		return clone, err
	})
	defer clone.Close()

	check(t.B, geotest.Points{Rows: 50, Columns: []string{"extra:int64"}}.Write(other))
	_, err = p.Add(ctx, []string{other}, project.AddOptions{})
	check(t.B, err)
	check(t.B, geotest.Points{Rows: 60, Columns: []string{"extra:int64"}}.Write(other))
	timed(t, "bump", func() (any, error) { return p.Bump(ctx, id, "5.0.0", project.BumpOptions{}) })
	_, err = p.Push(ctx, project.PushOptions{RemoteOptions: remote})
	check(t.B, err)
	timed(t, "pull", func() (any, error) { return clone.Pull(ctx, project.PullOptions{RemoteOptions: remote}) })
	expect(t.B, "pulled rows", timed(t, "current", func() (*collection.View, error) { return clone.Current(ctx, id) }).Rows, rows+60)

	removed := timed(t, "rm", func() (*project.Removed, error) {
		return p.Remove(ctx, []string{other}, project.RemoveOptions{Delete: true})
	})
	expect(t.B, "rows left", removed.Collections[0].View.Rows, rows)
	check(t.B, os.Remove(file))
	restored := timed(t, "restore", func() (*project.Restored, error) { return p.Restore(ctx, id, project.RestoreOptions{}) })
	expect(t.B, "restored files", len(restored.Written), 1)
}

func (t tour) stage(p *project.Project, path string) {
	ctx := t.Context()
	plan := timed(t, "stage-plan", func() (*collection.Plan, error) { return p.Plan(ctx, "staged", []string{path}, project.AddOptions{}) })
	stager, err := p.Stager(ctx)
	check(t.B, err)
	stage := timed(t, "stage", func() (*collection.Stage, error) { return stager.Stage(ctx, plan, nil, nil) })
	made := timed(t, "commit", func() (*project.Outcome, error) {
		return p.Commit(ctx, plan, []*collection.Stage{stage}, project.AddOptions{})
	})
	expect(t.B, "created", made.Created, true)
}

func (t tour) migrate(p *project.Project) {
	const namespace = "portolake"
	ctx, dir := t.Context(), filepath.Join(p.Root, "migrations")
	cat, err := p.Catalog(ctx)
	check(t.B, err)
	timed(t, "inspect", func() (any, error) { return migrate.Inspect(ctx, cat, namespace, id) })
	contract, err := change.ParseContract([]byte("columns:\n  - {name: note, type: string}\n"))
	check(t.B, err)
	timed(t, "revision", func() (any, error) {
		comparison, err := migrate.Compare(ctx, cat, namespace, migrate.Target{Table: id, Contract: contract})
		if err != nil {
			return nil, err
		}
		return migrate.NewRevision(dir, namespace, "note", comparison)
	})
	runner, err := migrate.New(cat, os.DirFS(dir), namespace)
	check(t.B, err)
	expect(t.B, "applied", len(timed(t, "migrate", func() ([]migrate.Result, error) { return runner.Migrate(ctx, "") })), 1)
	expect(t.B, "history", len(timed(t, "history", func() ([]migrate.Entry, error) { return runner.History(ctx, false) })), 1)
	undo := migrate.RollbackOptions{Steps: 1, AllowDataLoss: true}
	expect(t.B, "rolled back", len(timed(t, "rollback", func() ([]migrate.Result, error) { return runner.Rollback(ctx, undo) })), 1)
	expect(t.B, "stamped", len(timed(t, "stamp", func() ([]migrate.Entry, error) { return runner.Stamp(ctx, "") })), 1)

	const files = 100
	dir = t.TempDir()
	for n := 1; n <= files; n++ {
		check(t.B, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%04d_add.py", n)), fmt.Appendf(nil, pythonMigration, n), 0o666))
	}
	expect(t.B, "imported", len(timed(t, "import", func() ([]icebergops.Imported, error) { return icebergops.Import(dir, false) })), files)
}

const pythonMigration = `import pyarrow as pa
from iceberg_ops.migration import BaseMigration

class Migration(BaseMigration):
    version = "%04d"
    description = "add a column"

    def upgrade(self, ctx):
        ctx.enforce_column("orders", "column_%[1]d", pa.string())

    def downgrade(self, ctx):
        ctx.delete_column("orders", "column_%[1]d")
`
