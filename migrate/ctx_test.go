package migrate_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/migrate"
)

// Each case runs on orders(id long not null, amount double), which holds (1, 2.5) and (2, null).
// It prints what it wants checked, or else is judged by the table's columns.
func TestContextCalls(t *testing.T) {
	const nested = `ctx.add_column(T, "s", struct_of([column("a", "int"), column("l", list_of(map_of("string", "float")))]))` + "\n"
	const byID = `ctx.update_partition_spec(T, [("id", "bucket[4]", "b")])` + "\n"
	const properties = "\n" + `print([k + "=" + v for k, v in ctx.load_table(T).properties.items() if "codec" not in k and "firn" not in k])`
	for _, c := range []struct{ steps, want string }{
		{`ctx.add_column(identifier = T, name = "n", field_type = "BIGINT", doc = "d")`, "id: long not null, amount: double, n: long comment 'd'"},
		{`ctx.add_column(T, "amount", "double")`, "error: exists already"},
		{`ctx.add_column("order", "n", "int")`, "error: sales.order; did you mean orders?"},
		{`ctx.add_column(T, "n", "timestamp_ns")`, "error: format"},
		{`ctx.add_column(T, ["a.b"], "int")`, "id: long not null, amount: double, `a.b`: int"},
		{`ctx.enforce_column(T, "amount", "double", doc = "EUR")`, "id: long not null, amount: double comment 'EUR'"},
		{`ctx.enforce_column(T, "amount", "float")`, "error: legacy_archival"},
		{`ctx.enforce_column(T, "id", "string", legacy_archival = True)
ctx.enforce_column(T, "id", "date", doc = "x", legacy_archival = True)`,
			"id__legacy_1: long comment '[ARCHIVED] Earlier values of id.', amount: double, id__legacy_2: string comment '[ARCHIVED] Earlier values of id.', id: date comment 'x'"},
		{byID + `ctx.enforce_column(T, "id", "string", legacy_archival = True)`, "error: cannot archive column id"},
		{`ctx.enforce_column(T, "n", "int", contract = contract([column("id", "long")], strict = True))`, "error: the contract is broken"},
		{`print(len(contract([column("x", "int", required = True)]).validate(ctx.load_table(T))))`, "1"},
		{`contract([column("id", "int")]).enforce(ctx.load_table(T))`, "error: the contract is broken"},
		{nested + `ctx.enforce_column(T, "s.l.element.value", "double")
ctx.enforce_rename(T, "s.a", "s.b", doc = "d")`, "id: long not null, amount: double, s: struct<b: int comment 'd', l: list<map<string, double>>>"},
		{nested + `ctx.enforce_rename(T, "s.a", "a")`, "error: another parent"},
		{`ctx.enforce_rename(T, "id", "id")
ctx.enforce_rename(T, "gone", "amount")`, "id: long not null, amount: double"},
		{`ctx.enforce_rename(T, "x", "y")`, "error: neither column exists"},
		{`ctx.enforce_rename(T, "id", "amount")`, "error: both columns exist"},
		{`ctx.enforce_rename(T, "id", "amount", legacy_archival = True)`, "amount: long not null, amount__legacy_1: double comment '[ARCHIVED] Earlier values of amount.'"},
		{`h = ctx.get_helper(T)
h.enforce_column("n", "int")
h.enforce_rename("n", "m")
print([(c.name, c.type, c.field_id) for c in h.get_iceberg_schema()][-1], h.table.row_count())`, `("m", "int", 3) 2`},
		{`ctx.delete_column(T, "x", if_needed = True)
ctx.delete_column(T, "amount")`, "id: long not null"},
		{byID + `ctx.delete_column(T, "id")`, "error: partition"},
		{`ctx.set_identifier_fields(T, ["id"])
ctx.delete_column(T, "id")`, "error: identifier"},
		{`ctx.restore_column(T, "x")`, "error: remembers no such column"},
		{`ctx.set_nullable(T, "id", True)
ctx.set_column_doc(T, "id", "key")`, "id: long comment 'key', amount: double"},
		{`ctx.set_nullable(T, "amount", False)`, "error: it holds nulls"},
		{nested + `ctx.set_nullable(T, "s.a", False)
ctx.set_nullable(T, "s", False)`, "error: column s required: it holds nulls"},
		{byID + `ctx.update_partition_spec(T, add_fields = [("amount", "identity", None)], remove_fields = ["b"])
print(ctx.load_table(T).spec())`, `[("amount", "identity", "amount")]`},
		{byID + byID, "error: already has partition field"},
		{byID + `ctx.update_partition_spec(T, [("id", "bucket[8]", "b")], ["b"])`, "error: both added and removed"},
		{`ctx.update_partition_spec(T, remove_fields = ["b"])`, "error: no partition field b"},
		{`ctx.replace_sort_order(T, [("id", "desc"), sort_field("amount", null_order = "nulls-last")])
print(ctx.load_table(T).sort_order())`, `[("id", "desc"), ("amount", "asc")]`},
		{`ctx.set_clustering_keys(T, ["id"], direction = "desc")
ctx.replace_sort_order(T)
print(ctx.load_table(T).sort_order())`, "[]"},
		{`ctx.replace_sort_order(T, [("id", "up")])`, "error: up"},
		{`ctx.set_clustering_keys(T, [])`, "error: needs a column"},
		{`ctx.set_table_properties(T, {"a": "1", "b": True})
ctx.unset_table_properties(T, ["a", "absent"])
ctx.set_compaction_target_size(T, 128)
ctx.set_snapshot_retention(T)
ctx.set_snapshot_retention(T, max_age_hours = 1.5)` + properties, `["b=true", "history.expire.max-snapshot-age-ms=5400000", "write.target-file-size-bytes=134217728"]`},
		{`ctx.set_table_properties(T, {"firn.lease": "x"})`, "error: Firn's own"},
		{`ctx.create_table_if_not_exists("t", [column("a", "int"), column("a", "int")])`, "error: table sales.t: "},
		{`ctx.create_table_if_not_exists("t", [column("a.b", "int"), column("a", "struct<b: int>")])`, "error: table sales.t: "},
		{`ctx.create_table_if_not_exists(T, [column("other", "int")], verify = True)`, "error: column other (int) is missing"},
		{`ctx.drop_table_if_exists(T)
ctx.drop_table_if_exists(T)
ctx.create_table_if_not_exists(T, [column("other", "int")])`, "other: int"},
		{`t = ctx.create_table_if_not_exists("eu.items", [column("k", "string", required = True), column("at", "timestamp")],
    partition_spec = [("at", "day", "d")], sort_order = [("k", "asc")], properties = {"format-version": "1"}, identifier_fields = ["k"])
print(t.name(), t.format_version, t.spec(), ctx.catalog.list_tables("eu"), ctx.catalog.table_exists("x"))`, `eu.items 1 [("at", "day", "d")] ["eu.items"] False`},
	} {
		t.Run(c.want, func(t *testing.T) {
			f := newFixture(t).withOrders(`[{"id": 1, "amount": 2.5}, {"id": 2}]`)
			f.write(2, "T = 'orders'\n"+c.steps, "pass")
			if words, fails := strings.CutPrefix(c.want, "error: "); fails {
				f.refused(f.tryPlan(), nil, words)
				return
			}
			if output := f.migrate()[0].Output; len(output) > 0 {
				f.equal(output[0], c.want)
			} else {
				f.equal(f.columns("orders"), c.want)
			}
			f.equal(f.findings(), "[]")
		})
	}
}

func TestNullsAreFoundInsideListsAndMaps(t *testing.T) {
	f := newFixture(t)
	f.write(1, `ctx.create_table_if_not_exists("t", [column("l", "list<struct<a: int, b: int>>"), column("m", "map<string, int>")])`, "pass")
	f.migrate()
	f.append("t", `[{"l": null, "m": []}, {"l": [null, {"a": 1}], "m": [{"key": "k", "value": 1}]}, {"l": [], "m": null}]`)
	for path, clean := range map[string]bool{"l": false, "l.element": false, "l.element.a": true, "l.element.b": false, "m.value": true} {
		f.write(2, fmt.Sprintf(`ctx.set_nullable("t", %q, False)`, path), "pass")
		if err := f.tryPlan(); (err == nil) != clean {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestADowngradeLeavesAloneWhatTheUpgradeAdopted(t *testing.T) {
	f := newFixture(t).withOrders(`[{"id": 1, "amount": 2.5}]`)
	f.write(2, `ctx.update_partition_spec("orders", [("id", "identity", "id")])
ctx.set_table_properties("orders", {"k": "v"})`, "pass")
	f.write(3, createOrders+`
ctx.enforce_column("orders", "amount", "double")
ctx.enforce_column("orders", "n", "int")
ctx.enforce_rename("orders", "key", "id")
ctx.delete_column("orders", "gone", if_needed = True)
ctx.update_partition_spec("orders", [("id", "identity", "id")], if_needed = True)
ctx.set_table_properties("orders", {"k": "v"})`, `ctx.unset_table_properties("orders", ["k"])
ctx.update_partition_spec("orders", remove_fields = ["id"])
ctx.restore_column("orders", "gone")
ctx.enforce_rename("orders", "id", "key")
ctx.delete_column("orders", "n")
ctx.delete_column("orders", "amount")
ctx.drop_table_if_exists("orders")`)
	f.migrate()
	results, err := f.Rollback(t.Context(), migrate.RollbackOptions{})
	f.ok(err)
	f.equal(stepsOf(results), "[no-op no-op no-op no-op destructive no-op no-op]")
	f.equal(f.columns("orders"), "id: long not null, amount: double")
}

func TestADroppedColumnComesBackWithItsValues(t *testing.T) {
	dropped := func(t *testing.T) (f *fixture, file string) {
		f = newFixture(t).withOrders("")
		file = f.append("orders", `[{"id": 1, "amount": 2.5}]`)
		f.write(2, `ctx.delete_column("orders", "id")`, `ctx.restore_column("orders", "id")`)
		f.migrate()
		return f, file
	}
	t.Run("required if nothing was written", func(t *testing.T) {
		f, _ := dropped(t)
		for range 2 {
			f.undoOne()
			f.equal(f.columns("orders")+" "+f.values("orders", "id"), "id: long not null, amount: double 1")
			f.migrate()
		}
	})
	t.Run("optional after an append", func(t *testing.T) {
		f, _ := dropped(t)
		f.append("orders", `[{"amount": 3}]`)
		f.undoOne()
		f.equal(f.columns("orders")+" "+f.values("orders", "id"), "id: long, amount: double 1 null")
	})
	t.Run("only with consent after a rewrite", func(t *testing.T) {
		f, file := dropped(t)
		f.append("orders", `[{"amount": 2.5}]`, file)
		f.refused(f.rollback(migrate.RollbackOptions{DryRun: true}), migrate.ErrDataLoss, "column id of sales.orders")
		f.refused(f.rollback(migrate.RollbackOptions{}), migrate.ErrDataLoss, "--allow-data-loss")
		f.ok(f.rollback(migrate.RollbackOptions{AllowDataLoss: true}))
		f.equal(f.values("orders", "id"), "null")
	})
	t.Run("from the table's past when there is no record", func(t *testing.T) {
		f, _ := dropped(t)
		f.write(3, "pass", `ctx.restore_column("orders", "id")`)
		_, err := f.Stamp(t.Context(), "")
		f.ok(err)
		f.undoOne()
		f.equal(f.values("orders", "id"), 1)
	})
}

func TestRollbackDropsRowsOnlyWithConsent(t *testing.T) {
	f := newFixture(t).withOrders(`[{"id": 1}, {"id": 2}]`)
	f.addColumns(2)
	f.migrate()
	f.refused(f.rollback(migrate.RollbackOptions{Steps: 2}), migrate.ErrDataLoss, "sales.orders is dropped with the 2 rows")
	f.equal(f.states(), "[applied applied]")
	f.ok(f.rollback(migrate.RollbackOptions{Steps: 2, AllowDataLoss: true}))
	f.equal(f.exists("orders"), false)
}

func TestAColumnsPropertiesFollowItThereAndBack(t *testing.T) {
	f := newFixture(t)
	properties := func() (named []string) {
		for key, value := range f.table("t").Properties() {
			if _, name, ok := strings.Cut(key, ".column."); ok {
				named = append(named, name+"="+value)
			}
		}
		slices.Sort(named)
		return named
	}
	f.write(1, `ctx.create_table_if_not_exists("t", [column("a", "long"), column("ab", "long"), column("s", "struct<x: int, y: int>")], properties = {
    "write.metadata.metrics.column.a": "full", "write.parquet.bloom-filter-fpp.column.a": "0.1", "write.metadata.metrics.column.ab": "none",
    "write.parquet.bloom-filter-enabled.column.s.x": "true", "write.metadata.metrics.column.s.y": "counts", "my.column.a": "mine"})`, "pass")
	f.migrate()
	before := properties()
	f.write(2, `ctx.enforce_rename("t", "a", "b")
ctx.delete_column("t", "s.y")
ctx.enforce_rename("t", "s", "a")`, `ctx.enforce_rename("t", "a", "s")
ctx.restore_column("t", "s.y")
ctx.enforce_rename("t", "b", "a")`)
	f.migrate()
	f.equal(properties(), "[a.x=true a=mine ab=none b=0.1 b=full]")
	f.equal(f.findings(), "[]")
	f.undoOne()
	f.equal(properties(), before)
	f.equal(f.findings(), "[migration-pending 0002]")
}
