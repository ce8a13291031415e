package migrate_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/migrate"
)

const createEvents = `ctx.create_table_if_not_exists("events", [column("id", "long"), column("day", "string", doc = "d"), column("n", "int")])`

func TestAConversionKeepsThePlaceAndRollsBackToEveryValue(t *testing.T) {
	f := newFixture(t)
	f.write(1, createEvents, "pass")
	f.migrate()
	f.append("events", `[{"id": 1, "day": "31/01/2024"}, {"id": 2, "day": "soon"}, {"id": 3}, {"id": 4, "day": "30/02/2024"}]`)
	const convert = `ctx.convert_column("events", "day", "%s", format = "%%d/%%m/%%Y"%s)`
	back := fmt.Sprintf(convert, "string", "")
	f.write(2, fmt.Sprintf(convert, "date", ""), back)
	f.refused(f.tryPlan(), nil, `date cannot hold "soon"`)
	f.refused(f.tryMigrate(), nil, `on_error = "null"`)

	f.write(2, fmt.Sprintf(convert, "date", `, on_error = "null"`), back)
	planned, err := f.Plan(t.Context(), "")
	f.ok(err)
	f.equal(jsonOf(f.migrate()), jsonOf(planned))
	f.equal(planned[0].Warnings, "[2 of the values in column day of sales.events do not convert, and become null]")
	f.equal(planned[0].Steps[0].RewrittenBytes > 0, true)
	f.equal(f.columns("events")+" "+f.values("events", "day"), `id: long, day: date comment 'd', n: int "2024-01-31" null null null`)

	f.append("events", `[{"id": 5, "day": "2025-06-07"}]`)
	f.undoOne()
	f.equal(f.columns("events")+" "+f.values("events", "day"), `id: long, day: string comment 'd', n: int "07/06/2025" "30/02/2024" "31/01/2024" "soon" null`)
	f.equal(stepsOf(f.migrate()), "[destructive]")
	f.equal(f.values("events", "day"), `"2024-01-31" "2025-06-07" null null null`)
	f.equal(f.findings(), "[]")
}

func TestConversions(t *testing.T) {
	for _, c := range []struct{ value, arguments, want string }{
		{"12", `"decimal(4,1)"`, "12.0"},
		{"012", `"int"`, "error: int cannot hold"},
		{"x", `"uuid", on_error = "null"`, "null"},
		{"2024-01-31 23:30 +0100", `"timestamptz", format = "%Y-%m-%d %H:%M %z"`, `"2024-01-31T22:30:00`},
		{"2024-01-31 23:30", `"timestamptz", format = "%Y-%m-%d %H:%M"`, "error: must have %z"},
		{"2024-01-31 23:30", `"date", format = "%Y-%m-%d %H:%M"`, "error: date cannot hold"},
		{"31.01.", `"date", format = "%d.%m."`, "error: must have a year"},
		{"11:30 PM", `"time", format = "%I:%M %p"`, `"23:30:00`},
		{"1", `"int", format = "%Y"`, "error: a format goes only"},
		{"1", `"int", on_error = "skip"`, "error: write fail or null"},
		{"1", `"list<int>"`, "error: only primitive"},
	} {
		t.Run(c.arguments, func(t *testing.T) {
			f := newFixture(t)
			f.write(1, createEvents, "pass")
			f.migrate()
			f.append("events", `[{"day": "`+c.value+`"}]`)
			f.write(2, `ctx.convert_column("events", "day", `+c.arguments+`)`, "pass")
			if words, fails := strings.CutPrefix(c.want, "error: "); fails {
				f.refused(f.tryPlan(), nil, words)
				return
			}
			if f.migrate(); !strings.Contains(f.values("events", "day"), c.want) {
				t.Error(f.values("events", "day"))
			}
		})
	}
}

func TestDefaultsNeedFormat3AndAValueOfTheirType(t *testing.T) {
	f := newFixture(t).withOrders(`[{"id": 1}]`)
	f.write(2, `ctx.set_default("orders", "amount", 2.5)`, "pass")
	f.refused(f.tryPlan(), nil, "need table format 3")
	f.write(2, "ctx.upgrade_format('orders', 3)\nctx.set_default('orders', 'id', 'x')", "pass")
	f.refused(f.tryPlan(), nil, `"x" is not a default that long can have`)
	f.write(2, "ctx.upgrade_format('orders', 3)\nctx.set_default('orders', 'id', 7)", "pass")
	f.write(3, `ctx.set_default("orders", "id", 8)`, `ctx.set_default("orders", "id", None)`)
	f.equal(stepsOf(f.migrate()), "[irreversible safe safe]")
	f.undoOne()
	f.equal(*change.DefaultOf(f.table("orders").Schema().Field(0)), "7")
	f.equal(f.table("orders").Metadata().Version(), 3)
	f.equal(f.values("orders", "id"), "1")
}

func TestRenamedAndDroppedTablesComeBackWithTheirRows(t *testing.T) {
	dir := t.TempDir()
	f := fixtureOn(t, sqliteCatalog(t, dir), "sales").withOrders(`[{"id": 1, "amount": 2.5}]`)
	f.write(2, "ctx.add_column('orders', 'n', 'int')\nctx.rename_table('orders', 'purchases')\nctx.fill_column('purchases', 'n', value = 3)",
		"ctx.rename_table('purchases', 'orders')\nctx.delete_column('orders', 'n')")
	f.write(3, `ctx.drop_table_if_exists("purchases")`, `ctx.create_table_if_not_exists("purchases", [column("id", "long"), column("n", "int")])`)
	planned, err := f.Plan(t.Context(), "")
	f.ok(err)
	f.equal(jsonOf(f.migrate()), jsonOf(planned))
	f.equal(f.exists("orders") || f.exists("purchases"), false)
	f.ok(f.rollback(migrate.RollbackOptions{Steps: 2}))
	f.equal(f.columns("orders")+" "+f.values("orders", "amount"), "id: long not null, amount: double 2.5")
	f.equal(f.findings(), "[migration-pending 0002 migration-pending 0003]")

	f.migrate()
	f.ok(os.RemoveAll(filepath.Join(dir, "warehouse", "sales")))
	f.refused(f.rollback(migrate.RollbackOptions{}), migrate.ErrDataLoss, "comes back empty")
	f.ok(f.rollback(migrate.RollbackOptions{AllowDataLoss: true}))
	f.equal(f.columns("purchases"), "id: long, n: int")
}

// The writer appends during each of the first attempts, as a steady one would.
func TestAFillKeepsItsFilesWhenAWriterGetsInFirst(t *testing.T) {
	dir := t.TempDir()
	f := fixtureOn(t, sqliteCatalog(t, dir), "sales").withOrders(`[{"id": 0}]`)
	f.write(2, "ctx.add_column('orders', 'n', 'int')\nctx.fill_column('orders', 'n', value = 7)", "pass")
	appended := 0
	runner, err := migrate.New(f.cat, f.files, "sales", migrate.WithProgress(func(_ string, done, total int64) {
		if done == total && appended < 5 {
			appended++
			f.append("orders", fmt.Sprintf(`[{"id": %d}]`, appended))
		}
	}))
	f.ok(err)
	_, err = runner.Migrate(t.Context(), "")
	f.ok(err)
	f.equal(f.values("orders", "id")+" "+f.values("orders", "n"), "0 1 2 3 4 5 7 7 7 7 7 7")
	files, err := fs.Glob(os.DirFS(dir), "warehouse/sales/orders/data/*")
	f.ok(err)
	f.equal(len(files), 12)
}

// failingRename fails one rename, before or after making it.
type failingRename struct {
	catalog.Catalog
	fail, after bool
}

func (c *failingRename) RenameTable(ctx context.Context, from, to table.Identifier) (tbl *table.Table, err error) {
	if !c.fail || c.after {
		tbl, err = c.Catalog.RenameTable(ctx, from, to)
	}
	if c.fail {
		c.fail, err = false, errors.New("no answer")
	}
	return tbl, err
}

func TestTheNextRunFinishesARenameWithoutTransactions(t *testing.T) {
	for _, after := range []bool{false, true} {
		f := fixtureOn(t, &failingRename{lake.NewMemoryCatalog(), true, after}, "sales").withOrders(`[{"id": 1}]`)
		f.write(2, "ctx.add_column('orders', 'a', 'int')\nctx.rename_table('orders', 'purchases')\nctx.add_column('purchases', 'b', 'int')",
			"ctx.rename_table('purchases', 'orders')\nctx.delete_column('orders', 'a')\nctx.delete_column('orders', 'b')")
		f.refused(f.tryMigrate(), nil, "no answer")
		f.migrate()
		f.equal(f.columns("purchases"), "id: long not null, amount: double, a: int, b: int")
		f.equal(f.findings(), "[]")
		f.outside("purchases", stray)
		f.undoOne()
		f.equal(f.drift()+", "+f.values("orders", "id"), "column stray (int) is extra, 1")
	}
}
