package migrate_test

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/migrate"
)

func TestAddFillAndRequireInOneCommit(t *testing.T) {
	f := newFixture(t).withOrders(`[{"id": 1, "amount": 2.5}, {"id": 2}, {"id": 3, "amount": 4}]`)
	f.append("orders", `[{"id": 4, "amount": 1}]`)
	f.write(2, `ctx.add_column("orders", "total", "decimal(6,2)")
ctx.fill_column("orders", "total", from_column = "amount")
ctx.fill_column("orders", "total", value = 0)
ctx.fill_column("orders", "total", value = 9)
ctx.set_nullable("orders", "total", False)
ctx.delete_column("orders", "amount")`, `ctx.restore_column("orders", "amount")
ctx.delete_column("orders", "total")`)
	planned, err := f.Plan(t.Context(), "")
	f.ok(err)
	f.equal(stepsOf(planned), "[safe safe safe no-op breaking destructive]")
	f.equal(withoutSizes(f.migrate()), withoutSizes(planned))
	f.equal(f.columns("orders"), "id: long not null, total: decimal(6,2) not null")
	f.equal(f.values("orders", "total"), "0.00 1.00 2.50 4.00")
	f.undoOne()
	f.equal(f.values("orders", "amount"), "1.0 2.5 4.0 null")
}

func TestFillConvertsExactlyOrFails(t *testing.T) {
	for _, c := range []struct{ from, value, to, want string }{
		{"long", "7", "int", "7"},
		{"long", "3000000000", "int", ""},
		{"long", "9007199254740993", "double", ""},
		{"long", "7", "string", `"7"`},
		{"int", "1", "boolean", "true"},
		{"double", "2", "long", "2"},
		{"double", "2.5", "long", ""},
		{"double", "0.125", "decimal(5,2)", ""},
		{"double", "1000", "decimal(5,2)", ""},
		{"double", "0.123456789012", "float", ""},
		{"float", "0.5", "double", "0.5"},
		{"string", `"-12.50"`, "double", "-12.5"},
		{"string", `"01234"`, "int", ""},
		{"string", `"1,5"`, "double", ""},
		{"string", `"2024-02-29"`, "date", `"2024-02-29"`},
		{"string", `"2024-02-29 10:00:00+02:00"`, "timestamptz", `"2024-02-29T08:00:00Z"`},
		{"string", `"2024-02-29 10:00:00"`, "timestamptz", ""},
		{"string", `"2024-02-29T10:00:00.0000001"`, "timestamp", ""},
		{"string", `"10:30:00.5"`, "time", `"10:30:00.5"`},
		{"string", `"f79c3e09-677c-4bbd-a479-3f349cb785e7"`, "uuid", `"f79c3e09-677c-4bbd-a479-3f349cb785e7"`},
		{"date", `"2024-02-29"`, "timestamp", `"2024-02-29T00:00:00"`},
		{"timestamp", `"2024-02-29T10:00:00"`, "date", ""},
		{"binary", `"/w=="`, "string", ""},
		{"list<int>", "[1, null]", "list<long>", "[1,null]"},
		{"struct<a: int, b: int>", `{"a": 1, "b": 2}`, "struct<a: int>", ""},
		{"int", "1", "list<int>", ""},
	} {
		t.Run(c.value+" to "+c.to, func(t *testing.T) {
			f := newFixture(t)
			f.write(1, fmt.Sprintf(`ctx.create_table_if_not_exists("t", [column("a", %q), column("b", %q)])`, c.from, c.to), "pass")
			f.migrate()
			f.append("t", `[{"a": `+c.value+`}]`)
			f.write(2, `ctx.fill_column("t", "b", from_column = "a")`, "pass")
			if c.want == "" {
				f.refused(f.tryPlan(), nil, "cannot hold")
				f.refused(f.tryMigrate(), nil, "cannot hold")
			} else {
				f.migrate()
			}
			f.equal(f.values("t", "b"), cmp.Or(c.want, "null"))
		})
	}
}

func TestFillAMemberOfAStruct(t *testing.T) {
	f := newFixture(t)
	f.write(1, `ctx.create_table_if_not_exists("t", [column("text", "string"), column("tags", "list<struct<k: int>>"),
    column("a", "struct<n: int not null, b: struct<x: long, y: string>>"), column("copy", "long")])`, "pass")
	f.migrate()
	f.append("t", `[{"text": "no number"}, {"text": "nor this", "a": {"n": 1}}, {"text": "7", "a": {"n": 2, "b": {"y": "kept"}}}]`)
	f.append("t", `[{"text": "unused", "a": {"n": 3, "b": {"x": 8}}}, {"a": {"n": 4, "b": {}}}]`)
	f.write(2, `ctx.fill_column("t", "tags.element.k", value = 1)`, "pass")
	f.refused(f.tryPlan(), nil, "inside a list or map")

	f.write(2, `ctx.fill_column("t", "a.b.x", from_column = "text")
ctx.fill_column("t", "a.b.x", from_column = "a.n")
ctx.set_nullable("t", "a.b.x", False)
ctx.add_column("t", "a.unit", "string")
ctx.fill_column("t", "a.unit", value = "m")
ctx.set_nullable("t", "a.unit", False)
ctx.fill_column("t", "copy", from_column = "a.n")`, "pass")
	planned, err := f.Plan(t.Context(), "")
	f.ok(err)
	f.equal(withoutSizes(f.migrate()), withoutSizes(planned))
	f.equal(f.values("t", "a"), `null {"n":1,"b":null,"unit":"m"} {"n":2,"b":{"x":7,"y":"kept"},"unit":"m"} `+
		`{"n":3,"b":{"x":8,"y":null},"unit":"m"} {"n":4,"b":{"x":4,"y":null},"unit":"m"}`)
	f.equal(f.values("t", "copy"), "1 2 3 4 null")
}

func TestFillRefuses(t *testing.T) {
	f := newFixture(t).withOrders(`[{"id": 1}]`)
	for call, words := range map[string]string{
		`"amount"`: "either value or from_column",
		`"amount", value = 1, from_column = "id"`: "either value or from_column",
		`"amount", value = "x"`:                   `double cannot hold "x"`,
		`"amount", from_column = "nope"`:          "no column nope",
	} {
		f.write(2, `ctx.fill_column("orders", `+call+`)`, "pass")
		f.refused(f.tryPlan(), nil, words)
	}
}

func TestPlanSeesWhatEarlierFillsWouldWrite(t *testing.T) {
	const start = `ctx.add_column("orders", "a", "double")
ctx.fill_column("orders", "a", from_column = "amount")
ctx.delete_column("orders", "amount")
ctx.add_column("orders", "amount", "long")
`
	for rest, words := range map[string]string{
		`ctx.fill_column("orders", "a", value = 0.5)
ctx.fill_column("orders", "amount", from_column = "a")`: `long cannot hold "0.5"`,
		`ctx.fill_column("orders", "amount", from_column = "a")
ctx.set_nullable("orders", "amount", False)`: "it holds nulls",
		`ctx.fill_column("orders", "amount", from_column = "a")
ctx.fill_column("orders", "a", from_column = "id")
ctx.fill_column("orders", "amount", from_column = "a")
ctx.set_nullable("orders", "amount", False)`: "",
	} {
		f := newFixture(t).withOrders(`[{"id": 1, "amount": 7}, {"id": 2}]`)
		f.write(2, start, "pass")
		f.write(3, rest, "pass")
		if words != "" {
			f.refused(f.tryPlan(), nil, words)
			f.refused(f.tryMigrate(), nil, words)
			continue
		}
		planned, err := f.Plan(t.Context(), "")
		f.ok(err)
		f.equal(stepsOf(f.migrate()), stepsOf(planned))
		f.equal(f.values("orders", "amount"), "2 7")
	}
}

func TestAFillThatErasesADroppedColumnSaysSo(t *testing.T) {
	f := newFixture(t).withOrders(`[{"id": 1, "amount": 2.5}]`)
	f.write(2, `ctx.delete_column("orders", "amount")
ctx.add_column("orders", "n", "int")
ctx.fill_column("orders", "n", value = 1)`, "pass")
	planned, err := f.Plan(t.Context(), "")
	f.ok(err)
	f.equal(stepsOf(planned), "[destructive safe irreversible]")
	f.equal(strings.Contains(planned[0].Warnings[0], "dropped (amount)"), true)
	f.equal(withoutSizes(f.migrate()), withoutSizes(planned))
}

func TestARollbackForeseesWhatItsOwnFillWouldErase(t *testing.T) {
	f := newFixture(t).withOrders(`[{"id": 1, "amount": 2.5}]`)
	f.write(2, `ctx.delete_column("orders", "amount")`, `ctx.restore_column("orders", "amount")`)
	f.write(3, `ctx.add_column("orders", "n", "int")`, `ctx.fill_column("orders", "n", value = 1)`)
	f.migrate()
	f.refused(f.rollback(migrate.RollbackOptions{Steps: 2}), migrate.ErrDataLoss, "column amount")
	f.equal(f.states(), "[applied applied applied]")
}

func TestARetiredColumnKeepsItsValuesThroughAFill(t *testing.T) {
	f := newFixture(t).withOrders(`[{"id": 1, "amount": 2.5}]`)
	f.write(2, `ctx.update_partition_spec("orders", [("amount", "identity", "amount")])`, "pass")
	f.write(3, `ctx.update_partition_spec("orders", remove_fields = ["amount"])
ctx.delete_column("orders", "amount")
ctx.add_column("orders", "n", "int")
ctx.fill_column("orders", "n", value = 1)`, `ctx.restore_column("orders", "amount")`)
	f.migrate()
	f.undoOne()
	f.equal(f.values("orders", "amount"), "2.5")
}

// deleteRows adds a delete file, as an engine that merges on read would.
func (f *fixture) deleteRows(name string, content iceberg.ManifestEntryContent, schema *iceberg.Schema, rows string, by ...int) {
	f.Helper()
	txn := lake.On(f.cat, f.table(name))
	location := lake.DataLocation(txn.Metadata(), rand.Text()+".parquet")
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, columns.ArrowSchema(schema), strings.NewReader(rows))
	f.ok(err)
	var out bytes.Buffer
	w, err := pqarrow.NewFileWriter(batch.Schema(), &out, nil, pqarrow.DefaultWriterProps())
	f.ok(err)
	f.ok(errors.Join(w.Write(batch), w.Close(), txn.WriteFile(f.Context(), location, out.Bytes())))
	file, err := iceberg.NewDataFileBuilder(txn.Metadata().PartitionSpec(), content, location,
		iceberg.ParquetFile, nil, nil, nil, 1, int64(out.Len()))
	f.ok(err)
	delta := f.table(name).NewTransaction()
	f.ok(delta.NewRowDelta(nil).AddDeletes(file.EqualityFieldIDs(by).Build()).Commit(f.Context()))
	_, err = delta.Commit(f.Context())
	f.ok(err)
}

func TestFillKeepsDeletedRowsDeleted(t *testing.T) {
	f := newFixture(t).withOrders("")
	for _, rows := range []string{`[{"id": 1}, {"id": 2}]`, `[{"id": 3, "amount": 1}, {"id": 4, "amount": 5}]`, `[{"id": 5}]`} {
		first := `[{"pos": 0, "file_path": ` + jsonOf(f.append("orders", rows)) + `}]`
		f.deleteRows("orders", iceberg.EntryContentPosDeletes, iceberg.PositionalDeleteSchema, first)
	}
	f.write(2, `ctx.fill_column("orders", "amount", from_column = "id")
ctx.set_nullable("orders", "amount", False)`, "pass")
	f.ok(f.tryPlan())
	f.migrate()
	f.equal(f.values("orders", "id")+", "+f.values("orders", "amount"), "2 4, 2.0 5.0")
	summary := f.table("orders").CurrentSnapshot().Summary.Properties
	f.equal(summary["total-data-files"]+" "+summary["total-delete-files"], "2 0")
}

func TestAColumnThatAFileLacksCannotBecomeRequired(t *testing.T) {
	for path, allowed := range map[string]bool{"s.b": false, "l.element.b": false, "s.a": true, "later.a": true} {
		f := newFixture(t)
		f.write(1, `ctx.create_table_if_not_exists("t", [column("s", "struct<a: int>"), column("l", "list<struct<a: int>>")])`, "pass")
		f.migrate()
		f.append("t", `[{"l": []}]`)
		f.write(2, fmt.Sprintf(`ctx.add_column("t", "s.b", "int")
ctx.add_column("t", "l.element.b", "int")
ctx.add_column("t", "later", "struct<a: int>")
ctx.set_nullable("t", %q, False)`, path), "pass")
		if allowed {
			f.migrate()
		} else {
			f.refused(f.tryPlan(), nil, "written without it")
			f.refused(f.tryMigrate(), nil, "written without it")
		}
	}
}

func TestAColumnThatDeletesCompareCannotBeDropped(t *testing.T) {
	f := newFixture(t).withOrders(`[{"id": 1, "amount": 2.5}, {"id": 2}]`)
	f.deleteRows("orders", iceberg.EntryContentEqDeletes, iceberg.NewSchema(0, f.table("orders").Schema().Field(0)), `[{"id": 1}]`, 1)
	const drop = `ctx.delete_column("orders", "id")`
	f.write(2, drop, "pass")
	f.refused(f.tryPlan(), nil, "delete files name rows by it")
	f.write(2, `ctx.fill_column("orders", "amount", from_column = "id")`+"\n"+drop, "pass")
	f.ok(f.tryPlan())
	f.migrate()
	f.equal(f.values("orders", "amount"), "2.0")
}

// withoutSizes is for a second fill of one table, whose files a plan can only take to be like those of the first.
func withoutSizes(results []migrate.Result) string {
	return regexp.MustCompile(`"rewritten_\w+":\d+`).ReplaceAllString(jsonOf(results), "")
}
