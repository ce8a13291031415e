package migrate_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/change"
	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/testkit/geotest"
	"github.com/firn/firn/migrate"
)

// collections is a fixture whose namespace holds the collections roads and rivers.
type collections struct {
	*fixture
	backend *collection.Iceberg
	folder  string
}

func newCollections(t *testing.T) collections {
	f := fixtureOn(t, lake.NewMemoryCatalog(), collection.Namespace)
	c := collections{f, collection.NewIceberg(f.cat, collection.Options{}), t.TempDir()}
	c.add("roads", 2, "id:int32", "name:string")
	c.add("rivers", 2, "id:int32")
	return c
}

func (c collections) add(id string, rows int, columns ...string) *collection.Published {
	c.Helper()
	path := filepath.Join(c.folder, id+".parquet")
	c.ok(geotest.Points{Rows: rows, FirstID: 1, Columns: columns}.Write(path))
	published, err := c.backend.Publish(c.Context(), id, collection.Publication{Files: []collection.File{{Key: "a.parquet", Path: path}}})
	c.ok(err)
	return published
}

func (c collections) current(id string) string {
	c.Helper()
	view, err := c.backend.Open(c.Context(), id, "")
	c.ok(err)
	return view.Version.Number + " " + change.FormatType(&iceberg.StructType{FieldList: view.Schema.Fields()})
}

func TestAnAddNeverUndoesAMigration(t *testing.T) {
	c := newCollections(t)
	c.write(1, `ctx.enforce_column("roads", "id", "long")
ctx.add_column("roads", "lanes", "int")`, "pass")
	c.write(2, `ctx.enforce_rename("roads", "name", "title")`, "pass")
	c.write(3, `ctx.delete_column("roads", "title")`, `ctx.restore_column("roads", "title")`)
	planned, err := c.Plan(t.Context(), "")
	c.ok(err)
	c.equal(jsonOf(c.migrate()), jsonOf(planned))
	c.add("roads", 1, "id:int32", "name:string") // the file is small, so it is written again
	c.equal(c.current("roads"), "3.1.0 struct<id: long, geometry: binary, lanes: int>")
	c.equal(c.findings(), "[]")

	c.refused(c.rollback(migrate.RollbackOptions{}), migrate.ErrDataLoss, "title")
	c.ok(c.rollback(migrate.RollbackOptions{AllowDataLoss: true}))
	c.add("roads", 2, "id:int32", "name:string")
	c.equal(c.current("roads")[6:], "struct<id: long, title: string, geometry: binary, lanes: int>")
	if c.values("roads", "title") == "null" {
		t.Error("the old name did not land in the restored column")
	}
	c.outside("roads", change.RenameColumn{Path: change.Path{"lanes"}, NewName: "width"})
	c.equal(c.findings(), "[migration-pending 0003 table-drift portolake.roads]")
}

func TestADowngradeAfterAPruneBringsBackWhatAColumnMeant(t *testing.T) {
	c := newCollections(t)
	path := filepath.Join(c.folder, "stops.parquet")
	c.ok(geotest.Points{Rows: 2, Also: []string{"entrance"}}.Write(path))
	_, err := c.backend.Publish(t.Context(), "stops", collection.Publication{Files: []collection.File{{Key: "a.parquet", Path: path}}})
	c.ok(err)
	c.write(1, `ctx.delete_column("stops", "entrance")`, `ctx.restore_column("stops", "entrance")`)
	c.migrate()
	_, err = c.backend.Prune(t.Context(), "stops", collection.PruneOptions{Keep: 1})
	c.ok(err)
	c.ok(c.rollback(migrate.RollbackOptions{}))
	view, err := c.backend.Open(t.Context(), "stops", "")
	c.ok(err)
	c.equal(view.Geo.Column("entrance") != nil, "true")
}

func TestAMigrationThatAVersionRollbackUndidRunsAgainOnlyThere(t *testing.T) {
	c := newCollections(t)
	c.write(1, `ctx.add_column("roads", "a", "int")
ctx.add_column("rivers", "a", "int")`, `ctx.delete_column("roads", "a")
ctx.delete_column("rivers", "a")`)
	c.write(2, `ctx.add_column("rivers", "b", "int")`, `ctx.delete_column("rivers", "b")`)
	c.migrate()
	_, err := c.backend.Rollback(t.Context(), "roads", "1.0.0", collection.RollbackOptions{Force: true})
	c.ok(err)
	c.equal(c.states(), "[pending applied]")
	c.equal(c.migrate()[0].Versions, "map[roads:1.2.0]")
	c.equal(c.findings(), "[]")
	c.ok(c.rollback(migrate.RollbackOptions{Target: "0"}))
	c.equal(c.current("rivers"), "3.0.0 struct<id: int, geometry: binary>")
}

func TestMigrationsLeaveACollectionsLayoutAlone(t *testing.T) {
	c := newCollections(t)
	for step, words := range map[string]string{
		`ctx.enforce_column("roads", "bbox_xmin", "double")`:             "Firn derives",
		`ctx.enforce_rename("roads", "name", "geohash_4")`:               "Firn derives",
		`ctx.fill_column("roads", "geometry", value = b"x")`:             "come from its files",
		`ctx.update_partition_spec("roads", [("id", "identity", "id")])`: "Firn chooses",
		`ctx.drop_table_if_exists("roads")`:                              "holds a collection",
	} {
		c.write(1, step, "pass")
		c.refused(c.tryPlan(), nil, words)
	}
	c.write(1, `print([c.name for c in ctx.load_table("rivers").schema()])
ctx.enforce_rename("rivers", "geometry", "shape", contract = contract([column("id", "int"), column("shape", "binary")], strict = True))`, "pass")
	c.equal(c.migrate()[0].Output, `[["id", "geometry"]]`)
	c.equal(c.add("rivers", 3, "id:int32").View.Geo.Primary, "shape")
}

func TestAnOldFileFollowsNamesThatMigrationsReused(t *testing.T) {
	c := newCollections(t)
	add := func(text string) string {
		path := filepath.Join(c.folder, "a.csv")
		c.ok(os.WriteFile(path, []byte(text), 0o666))
		published, err := c.backend.Publish(t.Context(), "stops", collection.Publication{Files: []collection.File{{Key: "a.csv", Path: path}}})
		c.ok(err)
		var out strings.Builder
		_, err = published.View.Export(t.Context(), &out, collection.Query{}, collection.WriteOptions{Format: collection.CSV})
		c.ok(err)
		return strings.Join(strings.Fields(out.String()), " ")
	}
	add("old,new,a,b,c\no,n,A,B,C\n")
	c.write(1, `ctx.delete_column("stops", "old")
ctx.enforce_rename("stops", "new", "old")
ctx.enforce_rename("stops", "c", "d")
ctx.enforce_rename("stops", "b", "c")
ctx.enforce_rename("stops", "a", "b")`, "pass")
	c.migrate()
	c.equal(add("old,new,a,b,c\no2,n2,A2,B2,C2\n"), "old,b,c,d n2,A2,B2,C2")
	c.equal(add("old,b,c,d\nn3,A3,B3,C3\n"), "old,b,c,d n3,A3,B3,C3")
}

func TestARenamedFileKeepsWhatMigrationsDidToItsRows(t *testing.T) {
	c := newCollections(t)
	c.write(1, `ctx.add_column("roads", "kind", "string")
ctx.fill_column("roads", "kind", value = "paved")
ctx.set_nullable("roads", "kind", False)`, "pass")
	c.migrate()
	renamed := collection.File{Key: "b.parquet", Path: filepath.Join(c.folder, "roads.parquet"), Replaces: "a.parquet"}
	published, err := c.backend.Publish(t.Context(), "roads", collection.Publication{Files: []collection.File{renamed}})
	c.ok(err)
	var out strings.Builder
	_, err = published.View.Export(t.Context(), &out, collection.Query{Asset: "b.parquet", Columns: []string{"kind"}}, collection.WriteOptions{Format: collection.CSV})
	c.ok(err)
	c.equal(out.String(), "kind\npaved\npaved\n")
	published, err = c.backend.Publish(t.Context(), "roads", collection.Publication{Remove: []string{"b.parquet"}})
	c.ok(err)
	c.equal(published.View.Rows, int64(0))
}

// cycle writes migrations that keep the width of roads the same.
func (c collections) cycle(count int) {
	steps := []string{
		`ctx.enforce_column("roads", "extra_N", "string")`, `ctx.set_column_doc("roads", "extra_N", "N")`,
		`ctx.enforce_rename("roads", "extra_N", "renamed_N")`, `ctx.set_table_properties("roads", {"release": "N"})`,
		`ctx.delete_column("roads", "renamed_N")`,
	}
	for i := range count {
		c.write(i+1, strings.ReplaceAll(steps[i%5], "N", fmt.Sprint(i-i%5)), "pass")
	}
}

func TestALongRunKeepsEveryVersionUpToAFailure(t *testing.T) {
	c := newCollections(t)
	c.cycle(80)
	c.write(59, `ctx.restore_column("roads", "renamed_5")`, "pass")
	c.write(74, `ctx.add_column("roads", "half", "int")`+"\nfail('no')", "pass")
	planned, _ := c.Plan(t.Context(), "")
	applied, err := c.Migrate(t.Context(), "")
	c.refused(err, nil, "0074_step.star:3: no")
	c.equal(jsonOf(applied), jsonOf(planned))
	c.equal(c.states()[72:75], "[applied failed pending]")
	versions, err := c.backend.Versions(t.Context(), "roads")
	c.ok(err)
	c.equal(len(versions), 74)
	for i, result := range applied[:73] {
		view, err := c.backend.Open(t.Context(), "roads", result.Versions["roads"])
		c.ok(err)
		_, has := view.Schema.FindFieldByName(fmt.Sprint("extra_", i-i%5))
		c.equal(has, i%5 < 2)
	}
	c.equal(strings.HasSuffix(c.current("roads"), "renamed_5: string comment '5', renamed_70: string comment '70'>"), true)
}
