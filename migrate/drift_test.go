package migrate_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/migrate"
)

var stray = change.AddColumn{Path: change.Path{"stray"}, Type: iceberg.PrimitiveTypes.Int32}

func (f *fixture) drift() string {
	f.Helper()
	findings, err := f.Check(f.Context())
	f.ok(err)
	var texts []string
	for _, finding := range findings {
		for _, d := range finding.Differences {
			texts = append(texts, d.String())
		}
	}
	return strings.Join(texts, "; ")
}

func (f *fixture) acceptDrift(names ...string) error {
	_, err := f.AcceptDrift(f.Context(), names...)
	return err
}

func TestEachDriftIsNamedOutlivesOtherWorkAndStopsWhatTouchesIt(t *testing.T) {
	amount := change.Path{"amount"}
	for _, c := range []struct {
		outside       change.Change
		want, touches string
	}{
		{stray, "column stray (int) is extra", `ctx.set_column_doc(T, "stray", "x")`},
		{change.DropColumn{Path: amount}, "column amount (double) is missing", `ctx.enforce_column(T, "amount", "double")`},
		{change.RenameColumn{Path: amount, NewName: "sum"}, "column amount is named sum", `ctx.delete_column(T, "amount", if_needed = True)`},
		{change.SetNullable{Path: change.Path{"id"}, Nullable: true}, "column id is optional, not required", `ctx.enforce_rename(T, "id", "key")`},
		{change.SetDoc{Path: amount, Doc: "x"}, `the doc of column amount is "x", not none`, `ctx.fill_column(T, "amount", value = 1)`},
		{change.MoveColumn{Path: amount}, "column order: amount, id, not id, amount", `ctx.move_column(T, "a", first = True)`},
		{change.SetIdentifierFields{Columns: []change.Path{{"id"}}}, "identifier fields: id, not none", `ctx.drop_table_if_exists(T)`},
		{change.SetProperty{Key: "owner", Value: "me"}, `property owner is "me", not "sales"`, `ctx.unset_table_properties(T, ["owner"])`},
	} {
		t.Run(c.want, func(t *testing.T) {
			f := newFixture(t).withOrders(`[{"id": 1}]`)
			f.write(2, `ctx.set_table_properties("orders", {"owner": "sales"})`, "pass")
			f.migrate()
			f.outside("orders", c.outside)
			f.equal(f.drift(), c.want)

			f.write(3, `ctx.add_column("orders", "a", "int")`, "pass")
			f.write(4, `ctx.add_column("orders", "b", "int")`, `ctx.delete_column("orders", "b")`)
			f.migrate()
			f.undoOne()
			f.outside("orders", change.AddColumn{Path: change.Path{"b"}, Type: iceberg.PrimitiveTypes.Int32})
			_, err := f.Stamp(t.Context(), "")
			f.ok(err)
			other := fixtureOn(t, f.cat, "audit")
			other.write(1, `ctx.add_column("sales.orders", "audited", "date")`, "pass")
			other.migrate()
			f.equal(f.drift(), c.want)

			f.write(5, "T = 'orders'\n"+c.touches, "pass")
			f.refused(f.tryPlan(), migrate.ErrDrift, c.want)
			f.refused(f.tryMigrate(), migrate.ErrDrift, "--accept-drift sales.orders")
			f.equal(f.states()[4], migrate.Pending)
			f.ok(f.acceptDrift("orders"))
			f.equal(f.findings(), "[migration-pending 0005]")
			f.migrate()
			f.equal(f.findings(), "[]")
		})
	}
}

func TestDriftEndsWhenRepairedAdoptedOrAcceptedByName(t *testing.T) {
	f := newFixture(t).withOrders(`[{"id": 1, "amount": 2.5}]`)
	other := change.AddColumn{Path: change.Path{"other"}, Type: stray.Type}
	third := change.AddColumn{Path: change.Path{"third"}, Type: stray.Type}
	f.outside("orders", stray, other, third, change.DropColumn{Path: change.Path{"amount"}})
	f.write(2, `ctx.enforce_column("orders", "other", "int")`, "pass")
	var reported []migrate.Drift
	runner, err := migrate.New(f.cat, f.files, "sales", migrate.WithDrift(func(drift []migrate.Drift) { reported = drift }))
	f.ok(err)
	_, err = runner.Plan(t.Context(), "")
	f.ok(err)
	f.equal(jsonOf(reported[0].Differences[0]), `{"aspect":"column","name":"amount","field_id":2,"expected":"double","actual":""}`)
	f.equal(len(reported[0].Differences), 3)
	f.migrate()
	f.outside("orders", change.DropColumn{Path: third.Path})
	f.refused(f.acceptDrift("orders:other"), migrate.ErrUnknownTarget, "sales.orders:other has not drifted")
	f.ok(f.acceptDrift("orders:stray"))
	f.equal(f.drift(), "column amount (double) is missing")

	contract, err := change.ParseContract([]byte("columns: [{name: amount, type: double}]"))
	f.ok(err)
	comparison, err := f.Compare(t.Context(), migrate.Target{Table: "orders", Contract: contract})
	f.ok(err)
	source, err := migrate.RenderFile("0003", "", comparison.Changes, "orders")
	f.ok(err)
	f.file(3, string(source))
	f.migrate()
	f.equal(f.values("orders", "amount")+f.drift(), "2.5")

	// Where the column was never dropped, the rollback leaves it.
	prod := fixtureOn(t, f.cat, "prod").withOrders("")
	prod.file(3, string(source))
	prod.migrate()
	prod.undoOne()
	f.equal(prod.columns("orders"), "id: long not null, amount: double")
}

func TestATableThatWasMadeAgainHasDrifted(t *testing.T) {
	f := newFixture(t).withOrders("")
	old := f.table("orders")
	f.ok(f.cat.DropTable(t.Context(), old.Identifier()))
	f.equal(f.drift(), "the table is gone")
	_, err := f.cat.CreateTable(t.Context(), old.Identifier(), old.Schema())
	f.ok(err)
	f.equal(f.drift(), fmt.Sprintf("the table was dropped and made again: its UUID is %s, not %s", f.table("orders").Metadata().TableUUID(), old.Metadata().TableUUID()))
	f.write(2, `ctx.add_column("orders", "a", "int")`, "pass")
	f.refused(f.tryMigrate(), migrate.ErrDrift, "made again")
	f.ok(f.acceptDrift("orders"))
	f.migrate()
	f.equal(f.findings(), "[]")
}

func TestACollectionKeepsItsDriftThroughAMigration(t *testing.T) {
	c := newCollections(t)
	c.write(1, `ctx.add_column("roads", "a", "int")`, "pass")
	c.migrate()
	c.outside("roads", stray)
	c.write(2, `ctx.add_column("roads", "b", "int")`, "pass")
	c.migrate()
	c.outside("roads", change.SetDoc{Path: change.Path{"a"}, Doc: "x"})
	c.ok(c.acceptDrift("roads:a"))
	c.equal(c.drift(), "column stray (int) is extra")
}

func TestAdoptingATableWithOtherColumnsIsDrift(t *testing.T) {
	f := newFixture(t)
	_, err := f.cat.CreateTable(t.Context(), migrate.Qualify("sales", "orders"), iceberg.NewSchema(0,
		iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int32, Required: true},
		iceberg.NestedField{ID: 2, Name: "total", Type: iceberg.PrimitiveTypes.Float64}))
	f.ok(err)
	const want = "column id is int, not long; column amount (double) is missing; column total (double) is extra"
	f.write(1, createOrders, "pass")
	planned, err := f.Plan(t.Context(), "")
	f.ok(err)
	f.equal(planned[0].Warnings, "[table sales.orders is not as this migration describes it: "+want+"]")
	f.migrate()
	f.equal(f.drift(), want)
	f.write(2, "ctx.enforce_rename('orders', 'amount', 'total')\nctx.enforce_column('orders', 'id', 'long')", "pass")
	f.migrate()
	f.equal(f.findings(), "[]")
}

func TestADowngradeRestoresWhatItsOwnNamespaceHad(t *testing.T) {
	f := newFixture(t).withOrders("")
	f.write(2, `ctx.set_table_properties("orders", {"owner": "prod-team", "tier": "gold"})
ctx.set_column_doc("orders", "amount", "In euros")
ctx.replace_sort_order("orders", [sort_field("id", "desc", "bucket[4]")])
ctx.set_identifier_fields("orders", ["id"])
ctx.update_partition_spec("orders", [("id", "bucket[64]", "shard")])`, "pass")
	f.migrate()
	describe := func() string {
		contract, err := migrate.Inspect(t.Context(), f.cat, "sales", "orders")
		f.ok(err)
		return jsonOf(contract)
	}
	before := describe()
	f.write(3, `ctx.set_table_properties("orders", {"owner": "all", "tier": "x", "new": "1"})
ctx.set_column_doc("orders", "amount", "Total")
ctx.replace_sort_order("orders", [("amount", "asc")])
ctx.set_identifier_fields("orders", [])
ctx.update_partition_spec("orders", remove_fields = ["shard"])`, `ctx.set_table_properties("orders", {"owner": "dev-team", "new": "dev"})
ctx.unset_table_properties("orders", ["tier"])
ctx.set_column_doc("orders", "amount", "")
ctx.replace_sort_order("orders", [])
ctx.set_identifier_fields("orders", [])
ctx.update_partition_spec("orders", [("id", "bucket[2]", "shard")])`)
	f.migrate()
	f.undoOne()
	f.equal(describe(), before)
}

func TestApplyingAgainBringsAColumnBackWithItsValues(t *testing.T) {
	const upgrade = "ctx.enforce_column('orders', 'currency', 'string')\nctx.fill_column('orders', 'currency', value = '%s')"
	f := newFixture(t).withOrders(`[{"id": 1}]`)
	f.write(2, fmt.Sprintf(upgrade, "EURR"), `ctx.delete_column("orders", "currency")`)
	f.migrate()
	f.undoOne()
	f.write(2, fmt.Sprintf(upgrade, "EUR"), `ctx.delete_column("orders", "currency")`)
	f.migrate()
	f.equal(f.values("orders", "currency"), `"EUR"`) // corrected, since nobody else had written

	f.append("orders", `[{"id": 2, "currency": "USD"}]`)
	f.undoOne()
	f.append("orders", `[{"id": 3}]`)
	f.equal(stepsOf(f.migrate()), "[safe safe]")
	f.equal(f.values("orders", "currency"), `"EUR" "EUR" "USD"`)
}

// branchOff puts rows on a branch, and leaves main as it was.
func (f *fixture) branchOff(name, branch, rows string) {
	f.Helper()
	main := f.table(name).CurrentSnapshot().SnapshotID
	f.append(name, rows)
	txn := lake.On(f.cat, f.table(name))
	f.ok(errors.Join(txn.Apply(table.NewSetSnapshotRefUpdate(branch, txn.Metadata().CurrentSnapshot().SnapshotID, table.BranchRef, 0, 0, 0)), txn.SetBranch(table.MainBranch, main)))
	f.ok(lake.Commit(f.Context(), txn))
}

func TestStepsLookAtEveryBranch(t *testing.T) {
	f := newFixture(t).withOrders(`[{"id": 1, "amount": 2.5}]`)
	f.branchOff("orders", "audit", `[{"id": 2}]`)
	for step, want := range map[string]string{
		`ctx.set_nullable("orders", "amount", False)`:      "on branch audit, it holds nulls",
		`ctx.convert_column("orders", "amount", "string")`: "on branch audit, the column would be empty",
		"ctx.add_column('orders', 'n', 'int')\nctx.fill_column('orders', 'n', value = 1)\nctx.set_nullable('orders', 'n', False)": "on branch audit",
	} {
		f.write(2, step, "pass")
		f.refused(f.tryPlan(), nil, want)
		f.refused(f.tryMigrate(), nil, want)
	}
}

func TestAColumnCannotBeRequiredWhileAStagedWriteHasNulls(t *testing.T) {
	f := newFixture(t).withOrders(`[{"id": 1, "amount": 2.5}]`)
	main := f.table("orders").CurrentSnapshot().SnapshotID
	f.append("orders", `[{"id": 2}]`)
	txn := lake.On(f.cat, f.table("orders"))
	_, err := txn.AddSnapshot(t.Context(), lake.SnapshotChange{Summary: map[string]string{"wap.id": "nightly"}})
	f.ok(errors.Join(err, txn.SetBranch(table.MainBranch, main), txn.SetProperties(map[string]string{"write.wap.enabled": "true"})))
	f.ok(lake.Commit(t.Context(), txn))
	f.write(2, `ctx.set_nullable("orders", "amount", False)`, "pass")
	f.refused(f.tryPlan(), nil, "on staged write nightly, it holds nulls")
}
