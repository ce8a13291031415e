package migrate_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/migrate"
)

const createOrders = `ctx.create_table_if_not_exists("orders", [column("id", "long", required = True), column("amount", "double")])`

// fixture is a catalog and a folder of migrations for the namespace sales.
type fixture struct {
	*testing.T
	*migrate.Runner
	cat       catalog.Catalog
	files     fstest.MapFS
	namespace string
}

func newFixture(t *testing.T) *fixture { return fixtureOn(t, lake.NewMemoryCatalog(), "sales") }

func fixtureOn(t *testing.T, cat catalog.Catalog, namespace string) *fixture {
	f := &fixture{T: t, cat: cat, files: fstest.MapFS{}, namespace: namespace}
	var err error
	f.Runner, err = migrate.New(cat, f.files, namespace)
	f.ok(err)
	return f
}

func sqliteCatalog(t *testing.T, dir string) catalog.Catalog {
	cat, err := lake.OpenSQLite(t.Context(), "local", filepath.Join(dir, "catalog.db"), filepath.Join(dir, "warehouse"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = lake.Close(cat) })
	return cat
}

// tableByTable hides a catalog's transactions, as a REST or Glue catalog has none.
type tableByTable struct{ catalog.Catalog }

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) equal(got, want any) {
	f.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		f.Fatalf("got  %v\nwant %v", got, want)
	}
}

// refused checks an error's identity, if one is given, and its wording.
func (f *fixture) refused(err, identity error, words string) {
	f.Helper()
	if err == nil || identity != nil && !errors.Is(err, identity) || !strings.Contains(err.Error(), words) {
		f.Fatalf("got error %v, want %v with %q", err, identity, words)
	}
}

func (f *fixture) file(number int, source string) {
	f.files[fmt.Sprintf("%04d_step.star", number)] = &fstest.MapFile{Data: []byte(source)}
}

// write makes a migration of two bodies, whose statements are separated by line breaks.
func (f *fixture) write(number int, upgrade, downgrade string) {
	indent := strings.NewReplacer("\n", "\n    ")
	f.file(number, "def upgrade(ctx):\n    "+indent.Replace(upgrade)+"\n\ndef downgrade(ctx):\n    "+indent.Replace(downgrade)+"\n")
}

func (f *fixture) migrate() []migrate.Result {
	f.Helper()
	results, err := f.Migrate(f.Context(), "")
	f.ok(err)
	return results
}

func (f *fixture) tryMigrate() error {
	_, err := f.Migrate(f.Context(), "")
	return err
}

func (f *fixture) tryPlan() error {
	_, err := f.Plan(f.Context(), "")
	return err
}

func (f *fixture) rollback(opts migrate.RollbackOptions) error {
	_, err := f.Rollback(f.Context(), opts)
	return err
}

func (f *fixture) undoOne() { f.Helper(); f.ok(f.rollback(migrate.RollbackOptions{})) }

// withOrders applies a first migration that creates the table, and gives it rows.
func (f *fixture) withOrders(rows string) *fixture {
	f.Helper()
	f.write(1, createOrders, `ctx.drop_table_if_exists("orders")`)
	f.migrate()
	if rows != "" {
		f.append("orders", rows)
	}
	return f
}

func (f *fixture) states() (states []migrate.State) {
	f.Helper()
	statuses, err := f.Status(f.Context())
	f.ok(err)
	for _, status := range statuses {
		states = append(states, status.State)
	}
	return states
}

func (f *fixture) findings() (codes []string) {
	f.Helper()
	findings, err := f.Check(f.Context())
	f.ok(err)
	for _, finding := range findings {
		codes = append(codes, finding.Code+" "+finding.Subject)
	}
	return codes
}

func (f *fixture) table(name string) *table.Table {
	f.Helper()
	tbl, err := f.cat.LoadTable(f.Context(), migrate.Qualify(f.namespace, name))
	f.ok(err)
	return tbl
}

func (f *fixture) exists(name string) bool {
	exists, err := f.cat.CheckTableExists(f.Context(), migrate.Qualify(f.namespace, name))
	f.ok(err)
	return exists
}

func (f *fixture) columns(name string) string {
	f.Helper()
	text := change.FormatType(&iceberg.StructType{FieldList: f.table(name).Schema().Fields()})
	return strings.TrimSuffix(strings.TrimPrefix(text, "struct<"), ">")
}

// outside changes a table as another engine would.
func (f *fixture) outside(name string, changes ...change.Change) {
	f.Helper()
	txn := lake.On(f.cat, f.table(name))
	shape, _, err := change.ShapeOf(txn.Metadata()).Apply(changes...)
	f.ok(errors.Join(err, txn.SetSchema(shape.Schema), txn.SetProperties(shape.Properties)))
	f.ok(lake.Commit(f.Context(), txn))
}

// append adds a file of rows, given as JSON, to an unpartitioned table, and takes out the named files.
func (f *fixture) append(name, rows string, remove ...string) (location string) {
	f.Helper()
	txn := lake.On(f.cat, f.table(name))
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, columns.ArrowSchema(txn.Metadata().CurrentSchema()), strings.NewReader(rows))
	f.ok(err)
	w, err := txn.NewDataWriter(f.Context())
	f.ok(err)
	f.ok(w.Write(batch))
	file, err := w.Close(txn.Metadata().PartitionSpec(), nil, nil)
	f.ok(err)
	_, err = txn.AddSnapshot(f.Context(), lake.SnapshotChange{Add: []iceberg.DataFile{file}, Remove: remove})
	f.ok(err)
	f.ok(lake.Commit(f.Context(), txn))
	return file.FilePath()
}

// values returns a column's values as sorted JSON.
func (f *fixture) values(name, column string) string {
	f.Helper()
	tbl := f.table(name)
	field, ok := tbl.Schema().FindFieldByName(column)
	if !ok {
		f.Fatalf("no column %s in %s", column, f.columns(name))
	}
	scan, err := scan.New(f.Context(), tbl, tbl.CurrentSnapshot())
	f.ok(err)
	defer scan.Close()
	var values []string
	f.ok(scan.Read(f.Context(), iceberg.NewSchema(0, field), func(batch arrow.RecordBatch) error {
		for i := range int(batch.NumRows()) {
			values = append(values, string(columns.AppendJSON(nil, batch.Column(0), i)))
		}
		return nil
	}))
	slices.Sort(values)
	return strings.Join(values, " ")
}

func stepsOf(results []migrate.Result) (steps []string) {
	for _, result := range results {
		for _, step := range result.Steps {
			mark := step.Risk.String()
			if step.Skipped != "" {
				mark = "no-op"
			}
			steps = append(steps, mark)
		}
	}
	return steps
}

func jsonOf(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}
