// Outside does Firn's two jobs through the public packages alone, in the working directory.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/firn/firn/change"
	"github.com/firn/firn/collection"
	"github.com/firn/firn/lake"
	_ "github.com/firn/firn/lake/cloud"
	"github.com/firn/firn/migrate"
	"github.com/firn/firn/project"
)

func main() {
	versionData(context.Background())
	migrateSchema(context.Background())
}

func versionData(ctx context.Context) {
	p := must(project.Init(ctx, ".", project.InitOptions{}))
	defer p.Close()
	check(os.Mkdir("stops", 0o777))
	for _, rows := range []string{"Sants,2.140,41.379\n", "Sants,2.140,41.379\nClot,2.187,41.409\n"} {
		check(os.WriteFile("stops/metro.csv", []byte("name,lon,lat\n"+rows), 0o666))
		view := must(p.Add(ctx, []string{"stops"}, project.AddOptions{})).Collections[0].View
		fmt.Println(view.Version.Number, "has", view.Rows, "rows in", crsOf(view.Geo))
	}
	must(p.Rollback(ctx, "stops", "1.0.0", collection.RollbackOptions{}))
	must(must(p.Backend(ctx)).Prune(ctx, "stops", collection.PruneOptions{Keep: 1}))
	names := collection.Query{Columns: []string{"name"}}
	must(must(p.Current(ctx, "stops")).Export(ctx, os.Stdout, names, collection.WriteOptions{Format: collection.CSV}))
}

func crsOf(geo *collection.GeoMetadata) collection.CRS { return geo.PrimaryColumn().CRS }

func migrateSchema(ctx context.Context) {
	cat := must(lake.OpenSQLite(ctx, "local", "sales.db", "warehouse"))
	defer lake.Close(cat)
	contract := must(change.ParseContract([]byte("columns: [{name: order_id, type: long}]")))
	comparison := must(migrate.Compare(ctx, cat, "sales", migrate.Target{Table: "orders", Contract: contract, Create: true}))
	must(migrate.NewRevision("migrations", "sales", "create orders", comparison))
	for _, result := range must(must(migrate.New(cat, os.DirFS("migrations"), "sales")).Migrate(ctx, "")) {
		fmt.Println(result.Version, "is", result.Risk)
	}
	var names []string
	for _, column := range must(migrate.Inspect(ctx, cat, "sales", "orders")).Columns {
		names = append(names, column.Name)
	}
	fmt.Println("orders:", names)
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
