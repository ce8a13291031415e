package migrate_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"pgregory.net/rapid"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/testkit/tabletest"
	"github.com/firn/firn/migrate"
)

// The numbered tests, here, in package change and in the revision script of the command line, are the behaviours
// of iceberg-ops's autogenerate.

const (
	ordersYAML    = "columns: [{name: order_id, type: long, nullable: false}, {name: amount, type: double}]\n"
	ordersColumns = "struct<order_id: long not null, amount: double>"
)

func Test01UpgradeReachesTheTargetAndDowngradeReturnsTheRows(t *testing.T) {
	tabletest.Check(t, 40, func(t *rapid.T) {
		start, target, hints := tabletest.Pair(t)
		start.FormatVersion = rapid.IntRange(1, 3).Draw(t, "format")
		w := newWorkbench(t)
		w.revise(migrate.Target{Contract: start, Create: true})
		w.up()
		w.matches(start)
		w.insert()
		rows := w.rows()

		comparison := w.compare(migrate.Target{Contract: target, RenameHints: hints})
		revision, err := migrate.NewRevision(w.dir, "sales", "evolve", comparison)
		w.ok(err)
		t.Log(w.read(revision.Path))
		w.equal(revision.DowngradeBlocked != nil, slices.ContainsFunc(comparison.Changes, func(c change.Change) bool { return c.Risk() == change.Irreversible }))
		for range 2 {
			w.up()
			w.matches(target)
			inspected, err := migrate.Inspect(t.Context(), w.cat, "sales", "orders")
			w.ok(err)
			w.matches(inspected)
			w.equal(len(w.rows()), 2)
			if revision.DowngradeBlocked != nil {
				w.fails(w.tryDown(), "cannot be narrowed")
				break
			}
			w.down()
			w.matches(start)
			w.equal(w.rows(), rows)
		}
		w.insert()
		w.equal(len(w.rows()), 4)
	})
}

// Java names each partition field after the newest spec that has it, and fails on two of one name.
func TestPartitionNameCanBeUsedAgain(t *testing.T) {
	w := ordersBench(t, ordersYAML)
	w.revise(migrate.Target{Contract: w.contract("columns: [{name: seen, type: date}]\npartitioning: [month(seen)]")})
	for range 3 {
		w.up()
		w.down()
	}
	names := map[int]string{}
	for _, spec := range w.table("orders").Metadata().PartitionSpecs() {
		for _, field := range spec.Fields() {
			names[field.FieldID] = field.Name
		}
	}
	w.equal(names, "map[1000:seen_month_1000 1001:seen_month_1001 1002:seen_month]")
	w.equal(w.table("orders").Metadata().DefaultPartitionSpec(), 0)
}

type foreignChange struct{ change.AddColumn }

func Test22RendererRefusesUnknownChangesAndBadVersions(t *testing.T) {
	w := newWorkbench(t)
	_, _, err := migrate.RenderBodies([]change.Change{foreignChange{}}, "orders")
	w.fails(err, "no ctx call makes")
	for _, version := range []string{"1", "00001", "000a", "٠١"} {
		_, err = migrate.RenderFile(version, "", nil, "orders")
		w.fails(err, "four digits")
	}
}

func Test23WriteRevision(t *testing.T) {
	w := newWorkbench(t)
	t.Chdir(w.dir)
	path, err := migrate.WriteRevision("0001_a.star", "0001", "café", nil, "orders", false)
	w.ok(err)
	if text := w.read(path); !filepath.IsAbs(path) || !strings.Contains(text, "café\"\n") || strings.Contains(text, "\r") {
		t.Errorf("%s holds %q", path, text)
	}
	_, err = migrate.WriteRevision(path, "0001", "second", nil, "orders", false)
	w.equal(errors.Is(err, fs.ErrExist) && strings.Contains(w.read(path), "café"), true)
	_, err = migrate.WriteRevision(path, "0001", "second", nil, "orders", true)
	w.equal(err == nil && strings.Contains(w.read(path), "second"), true)
	_, err = migrate.WriteRevision("absent/0001_a.star", "0001", "", nil, "orders", false)
	w.equal(errors.Is(err, fs.ErrNotExist), true)
}

func Test24TextStaysText(t *testing.T) {
	for _, text := range []string{`"); fail("x`, "a\nfail('x')", "b\rfail('x')", `'''"""\`, "\x00\x1b[2J\u2028\u202e", "名 😀 # {} %s"} {
		w := ordersBench(t, ordersYAML)
		changes := []change.Change{
			change.AddColumn{Path: change.Path{text}, Type: iceberg.Int32Type{}, Doc: text},
			change.SetProperty{Key: text, Value: text},
			change.ChangeType{Path: change.Path{text}, From: iceberg.Int32Type{}, To: iceberg.Int64Type{}},
		}
		path, err := migrate.WriteRevision(filepath.Join(w.dir, "0002_a.star"), "0002", text, changes, "orders", false)
		w.ok(err)
		w.equal(strings.ContainsAny(w.read(path), "\r\x00\x1b\u2028\u202e"), false)
		w.up()
		files, err := migrate.Discover(os.DirFS(w.dir), "sales")
		w.ok(err)
		added := w.table("orders").Schema().Field(2)
		w.equal([]string{files[1].Description, added.Name, added.Doc, w.table("orders").Properties()[text]}, slices.Repeat([]string{text}, 4))
		w.fails(w.tryDown(), "cannot be narrowed")
	}
}

func Test25FileOpensWithAWarning(t *testing.T) {
	file, err := migrate.RenderFile("0001", "", nil, "orders")
	if first, _, _ := strings.Cut(string(file), "\n"); err != nil || !strings.Contains(first, "Review every line before you run it") {
		t.Errorf("first line %q, error %v", first, err)
	}
}

func Test26TableNameIsKeptAsTyped(t *testing.T) {
	w := ordersBench(t, ordersYAML)
	w.revise(migrate.Target{Table: "sales.orders", Contract: w.contract("columns: [{name: fixed, type: int}]")})
	_, err := w.runnerFor("eu").Migrate(t.Context(), "")
	w.ok(err)
	w.equal(w.columns("eu.orders"), ordersColumns)
	w.equal(w.columns("sales.orders"), "struct<order_id: long not null, amount: double, fixed: int>")
}

func Test27EachChangeHasItsCallAndItsReverse(t *testing.T) {
	a, day := change.Path{"s", "a"}, change.PartitionField{Source: change.Path{"ts"}, Transform: iceberg.DayTransform{}, Name: "d"}
	addDay := `update_partition_spec(target_table, add_fields = [("ts", "day", "d")], if_needed = True)`
	removeDay := `update_partition_spec(target_table, remove_fields = ["d"], if_needed = True)`
	for _, test := range []struct {
		change   change.Change
		up, down string
	}{
		{change.AddColumn{Path: a, Type: &iceberg.ListType{Element: iceberg.Int32Type{}, ElementRequired: true}, Doc: "why"},
			`enforce_column(target_table, "s.a", list_of("int", required = True), doc = "why")`, `delete_column(target_table, "s.a", if_needed = True)`},
		{change.RenameColumn{Path: a, NewName: "b"}, `enforce_rename(target_table, "s.a", "s.b")`, `enforce_rename(target_table, "s.b", "s.a")`},
		{change.DropColumn{Path: change.Path{"a.b"}}, `delete_column(target_table, ["a.b"], if_needed = True)`, `restore_column(target_table, ["a.b"])`},
		{change.ChangeType{Path: a, From: iceberg.Int32Type{}, To: iceberg.Int64Type{}}, `enforce_column(target_table, "s.a", "long")`, ""},
		{change.SetNullable{Path: a}, `set_nullable(target_table, "s.a", False)`, `set_nullable(target_table, "s.a", True)`},
		{change.SetDoc{Path: a, Doc: "new"}, `set_column_doc(target_table, "s.a", "new")`, `set_column_doc(target_table, "s.a", "")`},
		{change.SetIdentifierFields{Columns: []change.Path{a}}, `set_identifier_fields(target_table, ["s.a"])`, `set_identifier_fields(target_table, [])`},
		{change.AddPartitionField{PartitionField: day}, addDay, removeDay},
		{change.RemovePartitionField{PartitionField: day}, removeDay, addDay},
		{change.RemovePartitionField{PartitionField: change.PartitionField{Name: "d"}}, removeDay, ""},
		{change.SetSortOrder{Fields: []change.SortField{{Source: a, Direction: table.SortDESC}}, Old: []change.SortField{{Source: a, NullOrder: table.NullsLast}}},
			`replace_sort_order(target_table, sort_fields = [("s.a", "desc")])`,
			`replace_sort_order(target_table, sort_fields = [sort_field("s.a", "asc", null_order = "nulls-last")])`},
		{change.SetProperty{Key: "k", Value: "v"}, `set_table_properties(target_table, {"k": "v"})`, `unset_table_properties(target_table, ["k"])`},
		{change.SetProperty{Key: "k", Value: "v", Old: new("")}, `set_table_properties(target_table, {"k": "v"})`, `set_table_properties(target_table, {"k": ""})`},
		{change.RemoveProperty{Key: "k", Old: new("v")}, `unset_table_properties(target_table, ["k"])`, `set_table_properties(target_table, {"k": "v"})`},
		{change.RemoveProperty{Key: "k"}, `unset_table_properties(target_table, ["k"])`, ""},
	} {
		up, down, err := migrate.RenderBodies([]change.Change{test.change}, "orders")
		const start = "    target_table = \"orders\"\n\n    ctx."
		if err != nil || up.Text != start+test.up+"\n" || test.down != "" && down.Text != start+test.down+"\n" || (test.down == "") != (down.Blocked != nil) {
			t.Errorf("%s gives %v\n%s%s", test.change, err, up.Text, down.Text)
		}
	}
}

func Test28OneBlockedStepBlocksItsWholeFunction(t *testing.T) {
	w := ordersBench(t, ordersYAML+"sort_order: [amount]")
	revision := w.revise(migrate.Target{Contract: w.contract("strict: true\ncolumns: [{name: order_id, type: long}, {name: note, type: string}]")})
	_, text, _ := strings.Cut(w.read(revision.Path), "def upgrade(ctx):\n")
	w.equal(text, `    target_table = "orders"

    fail("cannot drop column amount: it is used by the sort order; change that first")

    # ctx.delete_column(target_table, "amount", if_needed = True)
    # ctx.enforce_column(target_table, "note", "string")

def downgrade(ctx):
    target_table = "orders"

    ctx.delete_column(target_table, "note", if_needed = True)
    ctx.restore_column(target_table, "amount")
`)
}

func Test29BlockedFunctionsChangeNothing(t *testing.T) {
	w := ordersBench(t, "columns: [{name: n, type: int}]")
	w.revise(migrate.Target{Contract: w.contract("columns: [{name: n, type: long}, {name: a, type: int}]")})
	w.up()
	w.fails(w.tryDown(), "cannot be narrowed")
	w.revise(migrate.Target{Contract: w.contract("columns: [{name: n, type: int}, {name: b, type: int}]")})
	w.fails(w.tryUp(), "cannot change column n from long to int")
	w.equal(w.states(), "[applied applied failed]")
	w.equal(w.columns("orders"), "struct<n: long, a: int>")
}

func Test30AFailedStepUndoesThoseBeforeIt(t *testing.T) {
	w := ordersBench(t, ordersYAML)
	w.insert()
	w.revise(migrate.Target{Contract: w.contract("columns: [{name: currency, type: string, nullable: false}]")})
	w.fails(w.tryUp(), "holds nulls")
	w.equal(w.states(), "[applied failed]")
	w.equal(w.columns("orders"), ordersColumns)
}

func Test31DowngradeLeavesWhatTheUpgradeAdopted(t *testing.T) {
	w := ordersBench(t, ordersYAML)
	w.revise(migrate.Target{Contract: w.contract("columns: [{name: theirs, type: int, nullable: false}, {name: ours, type: int}]")})
	w.write("other/0001_a.star", "def upgrade(ctx):\n  ctx.add_column('sales.orders', 'theirs', 'int')\n  ctx.set_nullable('sales.orders', 'theirs', False)")
	_, err := w.runnerFor("other").Migrate(t.Context(), "")
	w.ok(err)
	w.up()
	w.down()
	w.equal(w.columns("orders"), "struct<order_id: long not null, amount: double, theirs: int not null>")
}

func Test32EveryGeneratedStepCanBeRepeated(t *testing.T) {
	tabletest.Check(t, 25, func(t *rapid.T) {
		start, target, hints := tabletest.Pair(t)
		w := newWorkbench(t)
		w.revise(migrate.Target{Contract: start, Create: true})
		w.up()
		comparison := w.compare(migrate.Target{Contract: target, RenameHints: hints})
		for range 2 {
			revision, err := migrate.NewRevision(w.dir, "sales", "evolve", comparison)
			w.ok(err)
			t.Log(w.read(revision.Path))
		}
		results, err := w.runner.Migrate(t.Context(), "")
		w.ok(err)
		for _, step := range results[1].Steps {
			if step.Skipped == "" {
				t.Fatalf("the second run did %s", step.Description)
			}
		}
		w.matches(target)
	})
}

func Test40ArrowTargetGivesTheSameRename(t *testing.T) {
	w := ordersBench(t, ordersYAML)
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "order_id", Type: arrow.PrimitiveTypes.Int64}, {Name: "order_amount", Type: arrow.PrimitiveTypes.Float64, Nullable: true},
	}, nil)
	revision := w.revise(migrate.Target{Arrow: schema, RenameHints: map[string]string{"amount": "order_amount"}})
	w.equal(strings.Count(w.read(revision.Path), "    ctx."), 2)
	w.up()
	w.equal(w.columns("orders"), "struct<order_id: long not null, order_amount: double>")
	w.down()
	w.equal(w.columns("orders"), ordersColumns)
}

func TestMissingTableNamesTheNearest(t *testing.T) {
	w := ordersBench(t, ordersYAML)
	for name, want := range map[string]string{"order": "sales.order; the nearest is orders", "eu.orders": "namespace eu has no tables"} {
		_, err := migrate.Compare(t.Context(), w.cat, "sales", migrate.Target{Table: name, Contract: w.contract(ordersYAML)})
		w.fails(err, want)
		w.equal(errors.Is(err, catalog.ErrNoSuchTable) && errors.As(err, new(*migrate.TargetError)), true)
	}
}

func TestMalformedTableIsNotCreated(t *testing.T) {
	w := newWorkbench(t)
	_, err := migrate.Compare(t.Context(), w.cat, "sales", migrate.Target{Table: "a..b", Contract: w.contract(ordersYAML), Create: true})
	w.fails(err, "is not a table's name")
}

func TestRevisionNames(t *testing.T) {
	w := newWorkbench(t)
	w.write("0041_top.star", "")
	w.write("sales/0007_old.star", "")
	for _, test := range [][2]string{
		{" Add: the Café's 2nd column! ", "sales/0008_add_the_caf_s_2nd_column.star"},
		{"../名", "sales/0009_migration.star"},
		{strings.Repeat("ab ", 40), "sales/0010_" + strings.Repeat("ab_", 16) + "ab.star"},
	} {
		revision, err := migrate.NewRevision(w.dir, "sales", test[0], nil)
		w.ok(err)
		w.equal(revision.Path, filepath.Join(w.dir, test[1]))
	}
	w.ok(os.Remove(filepath.Join(w.dir, "sales/0007_old.star")))
	w.fails(w.tryUp(), "upgrade has not been written yet")

	w.write("9999_last.star", "")
	_, err := migrate.NewRevision(w.dir, "", "one more", nil)
	w.fails(err, "9999")
}
