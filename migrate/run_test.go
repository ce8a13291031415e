package migrate_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/fault"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/migrate"
)

const historyName = "_iceberg_ops.migration_history"

func (f *fixture) addColumns(numbers ...int) {
	for _, n := range numbers {
		f.write(n, fmt.Sprintf(`ctx.add_column("orders", "c%d", "int")`, n), fmt.Sprintf(`ctx.delete_column("orders", "c%d")`, n))
	}
}

func TestTargetsAndSteps(t *testing.T) {
	f := newFixture(t).withOrders("")
	f.addColumns(2, 5, 7)
	_, err := f.Migrate(t.Context(), "5")
	f.ok(err)
	f.equal(f.states(), "[applied applied applied pending]")
	results, err := f.Migrate(t.Context(), "0002")
	f.ok(err)
	f.equal(len(results), 0)
	for _, target := range []string{"3", "0", "x", "00005", "-1"} {
		_, err = f.Migrate(t.Context(), target)
		f.refused(err, migrate.ErrUnknownTarget, "")
	}
	f.refused(f.rollback(migrate.RollbackOptions{Target: "3"}), migrate.ErrUnknownTarget, "0003")
	f.migrate()
	f.ok(f.rollback(migrate.RollbackOptions{Steps: 2}))
	f.equal(f.states(), "[applied applied rolled_back rolled_back]")
	f.migrate()
	f.ok(f.rollback(migrate.RollbackOptions{Target: "1"}))
	f.equal(f.columns("orders"), "id: long not null, amount: double")
	f.ok(f.rollback(migrate.RollbackOptions{Target: "0"}))
	f.equal(f.exists("orders"), false)
	f.undoOne()
}

func TestAFailedMigrationChangesNothingAndCanBeRerun(t *testing.T) {
	f := newFixture(t).withOrders("")
	steps := `ctx.add_column("orders", "a", "int")` + "\n" + `ctx.create_table_if_not_exists("items", [column("id", "int")])`
	f.write(2, steps+"\n"+`ctx.delete_column("orders", "amont")`, "pass")
	f.addColumns(3)
	for _, err := range []error{f.tryPlan(), f.tryMigrate()} {
		f.refused(err, nil, "0002_step.star:4: table sales.orders: there is no column amont; did you mean amount?")
	}
	f.equal(f.columns("orders"), "id: long not null, amount: double")
	f.equal(f.exists("items"), false)
	f.equal(f.states(), "[applied failed pending]")
	f.equal(f.findings(), "[migration-failed 0002 migration-pending 0003]")

	f.write(2, steps, `fail("one way")`)
	f.migrate()
	f.refused(f.rollback(migrate.RollbackOptions{Steps: 2}), nil, "0002_step.star:6: one way")
	f.equal(f.states(), "[applied applied rolled_back]")
	attempts, err := f.History(t.Context(), true)
	f.ok(err)
	var got []string
	for _, e := range attempts {
		got = append(got, e.Version+" "+string(e.Status))
	}
	f.equal(got, "[0001 applied 0002 failed 0002 applied 0003 applied 0003 rolled_back]")
}

func TestAMigrationIsOneCommitAndOneSchema(t *testing.T) {
	f := newFixture(t).withOrders("")
	f.write(2, `ctx.add_column("orders", "a", "int")
ctx.enforce_rename("orders", "a", "b")
ctx.set_table_properties("orders", {"k": 1})
ctx.update_partition_spec("orders", add_fields = [("b", "bucket[4]", "b_bucket")])`, "pass")
	f.migrate()
	tbl := f.table("orders")
	f.equal(len(tbl.Metadata().Schemas()), 2)
	f.equal(filepath.Base(tbl.MetadataLocation())[:5], "00001")
}

func TestDryRunsSeeEarlierStepsAndWriteNothing(t *testing.T) {
	dir := t.TempDir()
	f := fixtureOn(t, sqliteCatalog(t, dir), "sales")
	f.write(1, createOrders, `ctx.drop_table_if_exists("orders")`)
	f.write(2, `ctx.add_column("orders", "n", "int")
ctx.enforce_column("orders", "n", "int")
ctx.enforce_rename("orders", "amount", "total")`, `ctx.enforce_rename("orders", "total", "amount")`)
	f.write(3, `ctx.enforce_column("orders", "n", "long")
ctx.delete_column("orders", "total")`, `ctx.restore_column("orders", "total")`)
	planned, err := f.Plan(t.Context(), "")
	f.ok(err)
	f.equal(stepsOf(planned), "[safe safe no-op breaking irreversible destructive]")
	f.equal(f.states(), "[pending pending pending]")
	entries, _ := os.ReadDir(dir)
	f.equal(len(entries), 0)
	f.equal(jsonOf(f.migrate()), jsonOf(planned))

	fault.Hook = func(step, target string) error { return fmt.Errorf("a dry run tried to %s %s", step, target) }
	planned, err = f.Rollback(t.Context(), migrate.RollbackOptions{Target: "0", DryRun: true})
	fault.Hook = nil
	f.ok(err)
	done, err := f.Rollback(t.Context(), migrate.RollbackOptions{Target: "0"})
	f.ok(err)
	f.equal(jsonOf(done), jsonOf(planned))
}

func TestEditedAndOutOfOrderFiles(t *testing.T) {
	f := newFixture(t).withOrders("")
	f.write(3, `ctx.delete_column("orders", "amount")`, "pass")
	f.migrate()
	f.write(3, `ctx.delete_column("orders", "amount", if_needed = True)`, `ctx.restore_column("orders", "amount")`)
	f.refused(f.tryMigrate(), migrate.ErrEdited, "stamp --accept 0003")
	f.refused(f.tryPlan(), migrate.ErrEdited, "")
	f.refused(f.rollback(migrate.RollbackOptions{}), migrate.ErrEdited, "")
	f.addColumns(2)
	f.equal(f.findings(), "[migration-out-of-order 0002 migration-edited 0003]")
	_, err := f.Accept(t.Context(), "2")
	f.refused(err, migrate.ErrUnknownTarget, "not applied")
	_, err = f.Accept(t.Context(), "3")
	f.ok(err)
	f.refused(f.tryMigrate(), migrate.ErrOutOfOrder, "0002_step.star: ")
	f.undoOne()
	f.migrate()

	delete(f.files, "0002_step.star")
	f.equal(f.findings(), "[migration-missing 0002]")
	f.refused(f.rollback(migrate.RollbackOptions{Steps: 2}), migrate.ErrMissingFile, "0002")
	f.equal(f.states(), "[applied applied applied]")
}

func TestStampRunsNothing(t *testing.T) {
	f := newFixture(t)
	f.write(1, `fail("ran")`, "pass")
	f.addColumns(2)
	f.refused(f.tryMigrate(), nil, "ran")
	for _, want := range []int{1, 0} {
		entries, err := f.Stamp(t.Context(), "1")
		f.ok(err)
		f.equal(len(entries), want)
	}
	f.equal(f.states(), "[applied pending]")
}

func TestHooks(t *testing.T) {
	f := newFixture(t).withOrders("")
	const hooks = `
def pre_upgrade(ctx):
    if ctx.load_table("orders").current_snapshot() == None:
        fail("orders is empty")
    ctx.add_column("orders", "pre", "int")
def upgrade(ctx):
    print(ctx.namespace, ctx.version, ctx.description, ctx.qualified("a"), ctx.qualified("b.c"))
def post_upgrade(ctx):
    ctx.add_column("orders", "post", "int")
def pre_downgrade(ctx):
    ctx.delete_column("orders", "pre")
def downgrade(ctx):
    pass
def post_downgrade(ctx):
    ctx.delete_column("orders", "post")
    fail("too late")
`
	f.file(2, hooks)
	f.refused(f.tryMigrate(), nil, "0002_step.star:4: orders is empty")
	f.append("orders", `[{"id": 1}]`)
	f.equal(f.migrate()[0].Output, "[sales 0002 step sales.a b.c]")
	f.equal(f.findings(), "[]")
	results, err := f.Rollback(t.Context(), migrate.RollbackOptions{})
	f.ok(err)
	f.equal(results[0].Warnings, "[post_downgrade failed, and changed nothing: 0002_step.star:16: too late]")
	f.equal(f.columns("orders"), "id: long not null, amount: double, post: int")
}

func TestAPostHookThatCommittedIsNotSaidToHaveChangedNothing(t *testing.T) {
	f := newFixture(t).withOrders("")
	f.file(2, "def upgrade(ctx):\n    pass\ndef post_upgrade(ctx):\n    ctx.add_column('orders', 'post', 'int')")
	commits := 0
	fault.Hook = func(step, _ string) error {
		if step == "catalog" {
			if commits++; commits == 4 { // after the lease, the migration and its hook
				f.giveLease(time.Now())
			}
		}
		return nil
	}
	defer func() { fault.Hook = nil }()
	f.equal(strings.Contains(f.migrate()[0].Warnings[0], "may have changed its tables"), true)
	f.equal(f.columns("orders"), "id: long not null, amount: double, post: int")
}

func TestBadCodeIsStoppedAndLocated(t *testing.T) {
	for source, words := range map[string]string{
		"def upgrade(ctx):\n    while True:\n        pass":                          "a loop that never ends",
		"def upgrade(ctx):\n    while True:\n        ctx.catalog.table_exists('x')": ":3: more than 20000 ctx calls",
		"def upgrade(ctx):\n    upgrade(ctx)":                                       ":2: ",
		"def upgrade(ctx):\n    nothing()":                                          ":2: undefined: nothing",
		"def upgrade(ctx):\n    ctx.add_colum('a')":                                 "did you mean .add_column?",
		"max(range(1 << 60))":                                                       ":1: a range may have",
		"list(range(-1 << 62, 1 << 62))":                                            ":1: a range may have",
		"load('x.star', 'y')":                                                       "must stand alone",
		"def downgrade(ctx):\n    pass":                                             "there is no upgrade",
		"t = 'int'\nfor _ in range(50):\n    t = map_of(t, t)":                      ":3: a type may have",
		"def upgrade(ctx):\n    ctx.drop_table_if_exists('" + historyName + "')":    "not for migrations",
	} {
		f := newFixture(t)
		f.file(1, source)
		err := f.tryPlan()
		f.refused(err, nil, words)
		f.refused(err, nil, "0001_step.star")
	}
}

func TestAFileThatDoesNotLoadStopsTheRunBeforeItStarts(t *testing.T) {
	f := newFixture(t)
	f.write(1, createOrders, "pass")
	f.file(2, "x = 1 // 0")
	f.refused(f.tryMigrate(), nil, "0002_step.star:1: ")
	f.equal(f.states(), "[pending pending]")
}

func TestCheckFindsDrift(t *testing.T) {
	f := newFixture(t).withOrders(`[{"id": 1}]`)
	f.write(2, `ctx.set_table_properties("orders", {"owner": "sales"})`, "pass")
	f.migrate()
	f.outside("orders", change.SetProperty{Key: "other", Value: "x"})
	f.equal(f.findings(), "[]")
	f.outside("orders", change.AddColumn{Path: change.Path{"stray"}, Type: iceberg.PrimitiveTypes.Int32}, change.SetProperty{Key: "owner", Value: "me"})
	findings, err := f.Check(t.Context())
	f.ok(err)
	if len(findings) != 1 || !strings.Contains(findings[0].Message, "stray") || !strings.Contains(findings[0].Message, "property owner") {
		t.Fatal(findings)
	}
	f.write(3, `ctx.enforce_column("orders", "stray", "int")
ctx.set_table_properties("orders", {"owner": "sales"})`, "pass")
	f.migrate()
	f.equal(f.findings(), "[]")

	other := fixtureOn(t, f.cat, "audit")
	other.write(1, `ctx.add_column("sales.orders", "audited", "date")`, "pass")
	other.migrate()
	f.equal(f.findings(), "[]")
	f.ok(f.cat.DropTable(t.Context(), migrate.Qualify("sales", "orders")))
	f.equal(f.findings(), "[table-drift sales.orders]")
}

func TestSecretsStayOutOfHistory(t *testing.T) {
	f := newFixture(t).withOrders("")
	f.write(2, `ctx.set_table_properties("orders", {"s3.secret-access-key": "hunter2"})`, "pass")
	f.write(3, `fail("cannot reach postgresql://me:hunter2@db/x today")`, "pass")
	f.refused(f.tryMigrate(), nil, "cannot reach")
	if stored := f.values(historyName, "undo") + f.values(historyName, "error"); strings.Contains(stored, "hunter2") {
		t.Error(stored)
	}
}

func TestAnOldHistoryOpensAsItIs(t *testing.T) {
	f := newFixture(t)
	schema, err := change.ParseType("struct<version: string not null, namespace: string not null, description: string, applied_at: string not null, status: string not null, error: string>")
	f.ok(err)
	txn, err := lake.Create(t.Context(), f.cat, migrate.Qualify("", historyName), lake.Definition{Schema: iceberg.NewSchema(0, schema.(*iceberg.StructType).FieldList...)})
	f.ok(err)
	f.ok(lake.Commit(t.Context(), txn))
	for _, row := range [][4]string{
		{"0001", "sales", "2020-01-01T00:00:00.5+00:00", "applied"}, {"0001", "sales", "2020-01-01T00:00:00+00:00", "failed"},
		{"0002", "sales", "2999-01-01T00:00:00+00:00", "rolled_back"}, {"0003", "other", "2020-01-01T00:00:00+00:00", "applied"},
	} {
		f.append(historyName, fmt.Sprintf(`[{"version": %q, "namespace": %q, "applied_at": %q, "status": %q}]`, row[0], row[1], row[2], row[3]))
	}
	f.write(1, `fail("applied already")`, "pass")
	f.write(2, createOrders, "pass")
	f.addColumns(3)
	f.equal(f.states(), "[applied rolled_back pending]")
	f.migrate()
	f.equal(f.states(), "[applied applied applied]") // also the one whose last writer's clock was ahead
	f.equal(f.values(historyName, "namespace"), `"other" "sales" "sales" "sales" "sales" "sales"`)
	f.equal(f.table(historyName).CurrentSnapshot().Summary.Properties["total-data-files"], 1)
}

func TestHistoryStaysSmall(t *testing.T) {
	dir := t.TempDir()
	f := fixtureOn(t, sqliteCatalog(t, dir), "sales")
	for n := 1; n <= 310; n++ {
		f.write(n, "pass", "pass")
	}
	_, err := f.Stamp(t.Context(), "250")
	f.ok(err)
	f.migrate()
	entries, err := f.History(t.Context(), true)
	f.ok(err)
	f.equal(len(entries), 310)
	tbl, files := f.table(historyName), 0
	f.equal(tbl.CurrentSnapshot().Summary.Properties["total-data-files"], 2)
	f.ok(fs.WalkDir(os.DirFS(dir), ".", func(string, fs.DirEntry, error) error { files++; return nil }))
	if snapshots := len(tbl.Metadata().Snapshots()); snapshots > 24 || files > 100 {
		t.Errorf("%d snapshots and %d files", snapshots, files)
	}
	store, err := storage.OfTable(t.Context(), tbl)
	f.ok(err)
	for _, snapshot := range tbl.Metadata().Snapshots() {
		data, _, err := scan.Files(t.Context(), store, &snapshot)
		f.ok(err)
		for _, entry := range data {
			_, err := storage.ReadFile(t.Context(), store, entry.DataFile().FilePath())
			f.ok(err)
		}
	}
}

func TestSchemasThatNothingNeedsAreForgotten(t *testing.T) {
	f := newFixture(t).withOrders(`[{"id": 1, "amount": 2.5}]`)
	for n := 2; n <= 40; n++ {
		f.addColumns(n)
	}
	f.write(5, `ctx.delete_column("orders", "c3")`, `ctx.restore_column("orders", "c3")`)
	f.migrate()
	var ids []int
	for _, schema := range f.table("orders").Metadata().Schemas() {
		ids = append(ids, schema.ID)
	}
	if len(ids) > 26 || ids[0] != 0 || ids[1] != 3 { // the snapshot's, and the last with c3
		t.Errorf("schemas %v", ids)
	}
	f.ok(f.rollback(migrate.RollbackOptions{Target: "1"}))
	f.equal(f.columns("orders")+" "+f.values("orders", "amount"), "id: long not null, amount: double 2.5")
}

func TestForgettingSchemasKeepsFormerNamesAndAWritersSchema(t *testing.T) {
	f := newFixture(t).withOrders(`[{"id": 1, "amount": 2.5}]`)
	f.addColumns(2)
	f.migrate()
	writers := f.table("orders").Schema().ID
	f.write(3, `ctx.add_column("orders", "a", "int")`, "pass")
	f.write(4, `ctx.enforce_rename("orders", "a", "b")`, "pass")
	f.write(5, `ctx.delete_column("orders", "b")`, "pass")
	for n := 6; n <= 40; n++ {
		f.addColumns(n)
	}
	f.write(41, `ctx.restore_column("orders", "a")`, "pass")
	f.migrate()
	schemas := f.table("orders").Metadata().Schemas()
	f.equal(len(schemas) < 30 && slices.ContainsFunc(schemas, func(s *iceberg.Schema) bool { return s.ID == writers }), true)
}

func BenchmarkHundredMigrations(b *testing.B) {
	folder := folderOf("0001_create.star", "def upgrade(ctx):\n    "+createOrders)
	for n := 2; n <= 100; n++ {
		folder[fmt.Sprintf("%04d_add.star", n)] = folderOf("", fmt.Sprintf("def upgrade(ctx):\n    ctx.add_column('orders', 'c%d', 'int')", n))[""]
	}
	for b.Loop() {
		dir := b.TempDir()
		cat, _ := lake.OpenSQLite(b.Context(), "local", filepath.Join(dir, "catalog.db"), dir)
		runner, _ := migrate.New(cat, folder, "sales")
		if _, err := runner.Migrate(b.Context(), ""); err != nil {
			b.Fatal(err)
		}
		_ = lake.Close(cat)
	}
}
