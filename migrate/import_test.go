package migrate_test

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/icebergops"
	"github.com/firn/firn/migrate"
)

// pythonBench starts with the converter's sample migrations up to a number, in a folder of the workbench.
func pythonBench(t *testing.T, count int, folder string) *workbench {
	w := newWorkbench(t)
	paths, _ := filepath.Glob("../internal/icebergops/pyimport/testdata/*.py")
	for _, path := range paths[:count] {
		w.write(filepath.Join(folder, filepath.Base(path)), w.read(path))
	}
	return w
}

func (w *workbench) files() (names []string) {
	w.ok(fs.WalkDir(os.DirFS(w.dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, path)
		}
		return err
	}))
	return names
}

func (w *workbench) importAll() []icebergops.Imported {
	w.Helper()
	imports, err := icebergops.Import(w.dir, false)
	w.ok(err)
	return imports
}

func TestImportedMigrationsRunBothWays(t *testing.T) {
	w := pythonBench(t, 3, ".")
	w.equal(errors.Is(w.tryUp(), migrate.ErrPythonMigration), true)
	for _, imported := range w.importAll() {
		w.equal(imported.Problems, "[]")
	}
	w.up()
	w.equal(w.columns("orders"), "struct<order_id: long not null, order_amount: float, note: string comment 'café', placed: timestamptz, "+
		"price: decimal(10,2), buyer: struct<name: string>, tags: list<string not null>, tax: decimal(9,2) comment 'it''s\a\u200b😀 é\n'>")
	w.equal(w.compare(migrate.Target{Table: "events", Contract: w.contract(`
strict: true
columns:
- {name: id, type: long, nullable: false}
- {name: at, type: timestamptz, doc: when}
- {name: place, type: "struct<country: string, x: double comment '{x} of 0002', y: double>"}
- {name: labels, type: list<string not null>}
identifier_fields: [id]
partitioning: [day(at), {column: id, transform: "bucket[4]", name: shard}]
sort_order: [place.country desc nulls first]
properties: {write.target-file-size-bytes: 67108864}`)}).Changes, "[]")
	for range 3 {
		w.down()
	}
	w.equal(w.states(), "[rolled_back rolled_back rolled_back]")
}

// recordAsIcebergOps makes the history table that iceberg-ops would have, with these versions applied.
func (w *workbench) recordAsIcebergOps(versions ...string) {
	var fields []iceberg.NestedField
	for i, name := range []string{"version", "namespace", "description", "applied_at", "status", "error"} {
		fields = append(fields, iceberg.NestedField{ID: i + 1, Name: name, Type: iceberg.StringType{}, Required: i != 2 && i != 5})
	}
	w.ok(w.cat.CreateNamespace(w.Context(), []string{"_iceberg_ops"}, nil))
	_, err := w.cat.CreateTable(w.Context(), []string{"_iceberg_ops", "migration_history"}, iceberg.NewSchema(0, fields...))
	w.ok(err)
	for _, version := range versions {
		w.append("_iceberg_ops.migration_history", map[string]any{
			"version": version, "namespace": "sales", "applied_at": "2026-11-08T09:30:00+00:00", "status": "applied",
		})
	}
}

func TestVersionsThatIcebergOpsAppliedStayAppliedAndRollBack(t *testing.T) {
	w := pythonBench(t, 3, ".")
	w.importAll()
	builder, err := migrate.New(w.cat, os.DirFS(w.dir), "sales", migrate.WithHistoryNamespace("elsewhere"))
	w.ok(err)
	_, err = builder.Migrate(t.Context(), "")
	w.ok(err)
	for _, name := range []string{"orders", "events"} { // iceberg-ops leaves no marks of Firn's
		txn := lake.On(w.cat, w.table(name))
		w.ok(txn.SetProperties(nil, slices.Collect(maps.Keys(txn.Metadata().Properties()))...))
		w.ok(lake.Commit(t.Context(), txn))
	}
	w.recordAsIcebergOps("0001", "0002", "0003")

	pending, err := w.runner.Plan(t.Context(), "")
	w.ok(err)
	w.equal(len(pending), 0)
	w.down()
	w.equal(w.states(), "[applied applied rolled_back]")
	w.equal(strings.Contains(w.columns("orders"), " amount: float") && !strings.Contains(w.columns("orders"), "tax"), true)
}

func TestImportKeepsBlockedStepsAndNamesWhatItCannotConvert(t *testing.T) {
	w := pythonBench(t, 5, "sales")
	imports := w.importAll()
	w.equal(imports[4].Problems, "[{5 logging.getLogger} {15 the attribute .scan} {17 the attribute .append} {18 a try statement}]")
	w.fails(w.tryUp(), "price cannot become a string")
	_, err := w.runner.Stamp(t.Context(), "4")
	w.ok(err)
	w.fails(w.tryUp(), "0005_backfill.py:15: Firn could not convert")
	w.equal(strings.Contains(w.columns("orders"), " n: int"), false)
	w.equal(w.files()[0], "imported/sales/0001_create_orders.py")
}

func TestImportCopiesAContractFileIntoTheMigration(t *testing.T) {
	w := pythonBench(t, 1, ".")
	t.Chdir(w.dir)
	w.write("orders.yaml", "columns: [{name: currency, type: string, required: true}]")
	w.write("0002_gate.py", `from iceberg_ops.core.schema import SchemaContract
from iceberg_ops.migration import BaseMigration
class Migration(BaseMigration):
    def upgrade(self, ctx):
        SchemaContract.from_yaml("orders.yaml").enforce(ctx.load_table("orders"))
`)
	w.importAll()
	w.fails(w.tryUp(), "required column currency is missing")
}

func TestImportChangesNothingWhenAFileIsInTheWay(t *testing.T) {
	for name, test := range map[string]struct{ content, want string }{
		"0002_other.star":                {"", "0002_other.star has its number"},
		"0002_create_events.star":        {"# edited", "has its number"},
		"imported/0002_create_events.py": {"", "move one of the two away"},
		"0002_twin.py":                   {"class Migration:\n  pass", "has its number"},
		"0003_wrong.py":                  {"class Migration:\n  version = '0004'", "make them agree"},
	} {
		w := pythonBench(t, 2, ".")
		w.write(name, test.content)
		before := w.files()
		_, err := icebergops.Import(w.dir, false)
		w.fails(err, test.want)
		w.equal(w.files(), before)
	}
}

func TestImportCanBeRehearsedAndResumed(t *testing.T) {
	w := pythonBench(t, 1, ".")
	w.write("0002_helpers.py", "X = 1")
	w.write("__init__.py", "")
	_, err := icebergops.Import(w.dir, true)
	w.ok(err)
	w.equal(w.files(), "[0001_create_orders.py 0002_helpers.py __init__.py]")

	first := w.importAll()[0]
	w.ok(os.Rename(first.Original, filepath.Join(w.dir, "0001_create_orders.py"))) // as if killed before the move
	w.importAll()
	w.equal(w.files(), "[0001_create_orders.star __init__.py imported/0001_create_orders.py imported/0002_helpers.py]")
	w.equal(len(w.importAll()), 0)
}
