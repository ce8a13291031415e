package lake_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/lake"
)

func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "firn")
	defer os.RemoveAll(dir)
	cat, err := lake.Open(ctx, "local", map[string]string{"uri": "sqlite:///" + filepath.Join(dir, "catalog.db"), "warehouse": dir})
	if err != nil {
		log.Fatal(err)
	}
	defer lake.Close(cat)

	file := collection.File{Key: "metro.csv", Path: filepath.Join(dir, "metro.csv")}
	_ = os.WriteFile(file.Path, []byte("name,lon,lat\nSants,2.140,41.379\n"), 0o666)
	backend := collection.NewIceberg(cat, collection.Options{})
	if _, err := backend.Publish(ctx, "stops", collection.Publication{Files: []collection.File{file}}); err != nil {
		log.Fatal(err)
	}

	tbl, err := cat.LoadTable(ctx, table.Identifier{collection.Namespace, "stops"})
	if err != nil {
		log.Fatal(err)
	}
	err = lake.Read(ctx, tbl, tbl.SnapshotByName("1.0.0"), tbl.Schema(), func(batch arrow.RecordBatch) error {
		fmt.Println(batch.ColumnName(0), batch.Column(0))
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: name ["Sants"]
}

func ExampleMaintain() {
	ctx, cat, orders := context.Background(), lake.NewMemoryCatalog(), table.Identifier{"sales", "orders"}
	defer lake.Close(cat)
	if _, err := cat.CreateTable(ctx, orders, iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64})); err != nil {
		log.Fatal(err)
	}
	reports, err := lake.Maintain(ctx, cat, []table.Identifier{orders}, lake.MaintainOptions{Apply: true})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(reports[0].Table, "had", reports[0].Health.SmallFiles.Count, "small files")
	// Output: sales.orders had 0 small files
}
