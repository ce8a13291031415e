package proof

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
)

var orders = table.Identifier{"sales", "orders"}

func (f *folder) withCatalog(use func(context.Context, catalog.Catalog)) {
	cat, err := lake.OpenSQLite(context.Background(), "portolake", f.path(".portolan/iceberg.db"), f.path(".portolan/warehouse"))
	f.ok(err)
	use(context.Background(), cat)
	f.ok(lake.Close(cat))
}

// prepareMaintenance makes a plain table of five files, beside a collection.
func prepareMaintenance(f *folder) []string {
	threeVersions(f)
	f.withCatalog(func(ctx context.Context, cat catalog.Catalog) {
		schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64})
		txn, err := lake.Create(ctx, cat, orders, lake.Definition{Schema: schema, Properties: map[string]string{table.MaxSnapshotAgeMsKey: "0"}})
		f.ok(err)
		for id := range 5 {
			batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, columns.ArrowSchema(schema), strings.NewReader(fmt.Sprintf(`[{"id": %d}]`, id)))
			f.ok(err)
			w, err := txn.NewDataWriter(ctx)
			f.ok(err)
			f.ok(w.Write(batch))
			file, err := w.Close(*iceberg.UnpartitionedSpec, nil, nil)
			f.ok(err)
			_, err = txn.AddSnapshot(ctx, lake.SnapshotChange{Add: []iceberg.DataFile{file}})
			f.ok(errors.Join(err, lake.Commit(ctx, txn)))
		}
	})
	return []string{"maintain", "--all", "--apply"}
}

// maintainedState has a line for each file of the table.
func maintainedState(f *folder) (state string) {
	f.withCatalog(func(ctx context.Context, cat catalog.Catalog) {
		tbl, err := lake.Load(ctx, cat, orders)
		f.ok(err)
		rows, err := scan.New(ctx, tbl, tbl.CurrentSnapshot())
		f.ok(err)
		defer rows.Close()
		f.ok(rows.Read(ctx, tbl.Schema(), func(batch arrow.RecordBatch) error {
			state += fmt.Sprintln(batch.Column(0))
			return nil
		}))
	})
	return state + projectState(f)
}

// checkMaintenanceIsFinished expects that, days later, a run leaves only what one snapshot needs.
func checkMaintenanceIsFinished(f *folder) {
	f.age(".portolan/warehouse/sales", 96*time.Hour)
	f.must("maintain", "--all", "--apply")
	left := ""
	f.ok(filepath.WalkDir(f.path(".portolan/warehouse/sales"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasSuffix(path, ".metadata.json") {
			left += filepath.Ext(path)
		}
		return err
	}))
	if left != ".parquet.avro.avro" {
		f.t.Fatalf("the files left are %s", left)
	}
	f.check()
}
