package migrate_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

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

// reporter is what testing.T and rapid.T share.
type reporter interface {
	Helper()
	Cleanup(func())
	Context() context.Context
	Fatal(...any)
	Fatalf(string, ...any)
}

// A workbench is a migrations folder and a catalog, for generating revisions of sales.orders and running them.
type workbench struct {
	reporter
	dir    string
	cat    catalog.Catalog
	runner *migrate.Runner
}

func newWorkbench(t reporter) *workbench {
	w := &workbench{reporter: t, cat: lake.NewMemoryCatalog()}
	var err error
	w.dir, err = os.MkdirTemp("", "migrations")
	w.ok(err)
	t.Cleanup(func() { _ = os.RemoveAll(w.dir) })
	w.runner = w.runnerFor("sales")
	return w
}

// ordersBench starts with a table made from a contract's YAML, by migration 0001.
func ordersBench(t reporter, yaml string) *workbench {
	w := newWorkbench(t)
	w.revise(migrate.Target{Contract: w.contract(yaml), Create: true})
	w.up()
	return w
}

func (w *workbench) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *workbench) fails(err error, text string) {
	w.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		w.Fatalf("error = %v, want one with %q", err, text)
	}
}

func (w *workbench) equal(got, want any) {
	w.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.Fatalf("got\n%v\nwant\n%v", got, want)
	}
}

func (w *workbench) runnerFor(namespace string) *migrate.Runner {
	runner, err := migrate.New(w.cat, os.DirFS(w.dir), namespace)
	w.ok(err)
	return runner
}

func (w *workbench) contract(yaml string) *change.Contract {
	w.Helper()
	contract, err := change.ParseContract([]byte(yaml))
	w.ok(err)
	return contract
}

func (w *workbench) compare(target migrate.Target) *migrate.Comparison {
	w.Helper()
	if target.Table == "" {
		target.Table = "orders"
	}
	comparison, err := migrate.Compare(w.Context(), w.cat, "sales", target)
	w.ok(err)
	return comparison
}

func (w *workbench) revise(target migrate.Target) *migrate.Revision {
	w.Helper()
	revision, err := migrate.NewRevision(w.dir, "sales", "test", w.compare(target))
	w.ok(err)
	return revision
}

func (w *workbench) matches(contract *change.Contract) {
	w.Helper()
	w.equal(w.compare(migrate.Target{Contract: contract}).Changes, "[]")
}

func (w *workbench) read(path string) string {
	w.Helper()
	content, err := os.ReadFile(path)
	w.ok(err)
	return string(content)
}

func (w *workbench) write(name, content string) {
	w.Helper()
	w.ok(os.MkdirAll(filepath.Dir(filepath.Join(w.dir, name)), 0o755))
	w.ok(os.WriteFile(filepath.Join(w.dir, name), []byte(content), 0o644))
}

func (w *workbench) tryUp() error {
	_, err := w.runner.Migrate(w.Context(), "")
	return err
}

func (w *workbench) tryDown() error {
	_, err := w.runner.Rollback(w.Context(), migrate.RollbackOptions{Steps: 1})
	return err
}

func (w *workbench) up()   { w.Helper(); w.ok(w.tryUp()) }
func (w *workbench) down() { w.Helper(); w.ok(w.tryDown()) }

func (w *workbench) states() (states []migrate.State) {
	statuses, err := w.runner.Status(w.Context())
	w.ok(err)
	for _, status := range statuses {
		states = append(states, status.State)
	}
	return states
}

func (w *workbench) table(name string) *table.Table {
	w.Helper()
	tbl, err := lake.Load(w.Context(), w.cat, migrate.Qualify("sales", name))
	w.ok(err)
	return tbl
}

func (w *workbench) columns(name string) string {
	w.Helper()
	return change.FormatType(new(w.table(name).Schema().AsStruct()))
}

func (w *workbench) sortBy(fields ...table.SortField) {
	txn := lake.On(w.cat, w.table("orders"))
	w.ok(txn.SetSortOrder(fields...))
	w.ok(lake.Commit(w.Context(), txn))
}

// insert appends two rows without nulls through iceberg-go's own writer, which cannot sort by a nested column.
func (w *workbench) insert() {
	w.Helper()
	defer w.sortBy(lake.SortFields(w.table("orders").SortOrder())...)
	w.sortBy()
	row := new(w.table("orders").Schema().AsStruct())
	w.append("orders", sampleValue(row, 1), sampleValue(row, 2))
}

func (w *workbench) append(name string, rows ...any) {
	w.Helper()
	tbl := w.table(name)
	schema, err := table.SchemaToArrowSchema(tbl.Schema(), nil, true, false)
	w.ok(err)
	text, err := json.Marshal(rows)
	w.ok(err)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(string(text)))
	w.ok(err)
	_, err = tbl.AppendTable(w.Context(), array.NewTableFromRecords(schema, []arrow.RecordBatch{batch}), 2, nil)
	w.ok(err)
}

func sampleValue(t iceberg.Type, n int) any {
	switch t := t.(type) {
	case *iceberg.StructType:
		fields := map[string]any{}
		for _, field := range t.FieldList {
			fields[field.Name] = sampleValue(field.Type, n+field.ID)
		}
		return fields
	case *iceberg.ListType:
		return []any{sampleValue(t.Element, n), sampleValue(t.Element, n+1)}
	case *iceberg.MapType:
		return []any{map[string]any{"key": sampleValue(t.KeyType, n), "value": sampleValue(t.ValueType, n)}}
	case iceberg.BooleanType:
		return n%2 == 0
	case iceberg.StringType, iceberg.DecimalType:
		return fmt.Sprint(n)
	case iceberg.BinaryType:
		return []byte{byte(n)}
	case iceberg.DateType:
		return fmt.Sprintf("%d-01-02", 2000+n%200)
	case iceberg.TimestampTzType:
		return fmt.Sprintf("%d-01-02T03:04:05Z", 2000+n%200)
	}
	return n
}

// rows reads the table as sorted JSON, without its retired columns.
func (w *workbench) rows() (rows []string) {
	w.Helper()
	tbl := w.table("orders")
	shape := change.ShapeOf(tbl.Metadata())
	var fields []iceberg.NestedField
	for _, field := range tbl.Schema().Fields() {
		if field, live := shape.Find(change.Path{field.Name}); live {
			fields = append(fields, field)
		}
	}
	scan, err := scan.New(w.Context(), tbl, tbl.CurrentSnapshot())
	w.ok(err)
	defer scan.Close()
	w.ok(scan.Read(w.Context(), iceberg.NewSchema(0, fields...), func(batch arrow.RecordBatch) error {
		for i := range int(batch.NumRows()) {
			rows = append(rows, string(columns.AppendJSON(nil, array.RecordToStructArray(batch), i)))
		}
		return nil
	}))
	slices.Sort(rows)
	return rows
}
