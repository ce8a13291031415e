package proof

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
)

// alter changes the table's columns, as another engine would.
func (f *folder) alter(edit func(fields []iceberg.NestedField, nextID int) []iceberg.NestedField) {
	f.withCatalog(func(ctx context.Context, cat catalog.Catalog) {
		tbl, err := (&history.Tables{Catalog: cat}).Load(ctx, "places")
		f.ok(err)
		txn, fields := lake.On(cat, tbl), edit(tbl.Schema().Fields(), tbl.Metadata().LastColumnID()+1)
		f.ok(errors.Join(txn.SetSchema(iceberg.NewSchemaWithIdentifiers(0, tbl.Schema().IdentifierFieldIDs, fields...)), lake.Commit(ctx, txn)))
	})
}

func (f *folder) addColumn(name string) {
	f.alter(func(fields []iceberg.NestedField, id int) []iceberg.NestedField {
		return append(fields, iceberg.NestedField{ID: id, Name: name, Type: iceberg.PrimitiveTypes.String})
	})
}

func placeOf(fields []iceberg.NestedField, name string) int {
	return slices.IndexFunc(fields, func(field iceberg.NestedField) bool { return field.Name == name })
}

func (f *folder) dropColumn(name string) (dropped iceberg.NestedField) {
	f.alter(func(fields []iceberg.NestedField, _ int) []iceberg.NestedField {
		at := placeOf(fields, name)
		dropped = fields[at]
		return slices.Delete(fields, at, at+1)
	})
	return dropped
}

func (f *folder) renameColumn(from, to string) {
	f.alter(func(fields []iceberg.NestedField, _ int) []iceberg.NestedField {
		fields[placeOf(fields, from)].Name = to
		return fields
	})
}

func (f *folder) swapColumns(a, b string) {
	f.renameColumn(a, "swapping")
	f.renameColumn(b, a)
	f.renameColumn("swapping", b)
}

func (f *folder) update(id int, column, value string) {
	f.rewrite("", func(row map[string]any) bool {
		if fmt.Sprint(row["id"]) == fmt.Sprint(id) {
			row[column] = value
		}
		return true
	})
}

func TestNoFileCountsAsCurrentThatLacksAnotherEnginesChanges(t *testing.T) {
	const file, original = caseFile, "id,v\n1,a\n2,b\n3,c\n"
	const deletes, record, restore = "engine deletes 2", "version bump places 1.5.0 -y", "restore places"
	backfill := func(f *folder) {
		for id := 1; id <= 3; id++ {
			f.update(id, "v2", fmt.Sprint("E", id))
		}
	}
	runFileCases(t, original, map[string]fileCase{
		"a trial merge on a branch": {func(f *folder) {
			f.runSteps("switch -c b", "+4,d", "switch main", "+5,e", "switch -c trial", "merge b", "switch main", deletes, record, "merge b", "switch trial", "+6,f")
		}, "1,a 2,b 3,c 4,d 5,e 6,f"},
		"a revert made again": {func(f *folder) {
			const revert = "version revert places 1.1.0"
			f.runSteps("+4,d", "+5,e", revert, restore, "version rollback places 1.2.0", deletes, record, revert, restore, "+6,f")
		}, "1,a 3,c 5,e 6,f"},
		"a merge made again": {func(f *folder) {
			f.runSteps("switch -c b", "+4,d", "switch main", "+5,e", "merge b", "version rollback places 1.1.0", deletes, record, "merge b", "+6,f")
		}, "1,a 3,c 4,d 5,e 6,f"},
		"one file merged with two changes": {func(f *folder) {
			f.update(3, "v", "NEW")
			f.runSteps("+4,d", restore, "version rollback places 1.0.0", restore, deletes)
			f.must("add", f.write(file, original+"4,d\n"))
			f.runSteps(restore, "version rollback places 1.1.0", restore, "+5,e")
		}, "1,a 2,b 3,NEW 4,d 5,e"},
		"a migration swaps a backfill in": {func(f *folder) {
			f.applyMigration(1, `ctx.enforce_column("places", "v2", "string")`)
			backfill(f)
			f.applyMigration(2, `ctx.delete_column("places", "v"); ctx.enforce_rename("places", "v2", "v")`)
			f.runSteps(restore, "+4,d")
		}, "1,E1 2,E2 3,E3 4,d"},
		"the engine swaps a backfill in": {func(f *folder) {
			f.addColumn("v2")
			backfill(f)
			f.runSteps(record)
			f.dropColumn("v")
			f.renameColumn("v2", "v")
			f.runSteps(restore, "+4,d")
		}, "1,E1 2,E2 3,E3 4,d"},
		"a revert brings a changed column back": {func(f *folder) {
			f.update(1, "v", "E1")
			f.dropColumn("v")
			f.runSteps("version bump places 2.0.0 -y", "version revert places 2.0.0", restore, "+4,d")
		}, "1,E1 2,b 3,c 4,d"},
		"the file gains a filled column": {func(f *folder) {
			f.addColumn("w")
			f.update(1, "w", "W1")
			f.runSteps(record, restore)
			f.must("add", f.write(file, "id,v,w\n1,a,\n2,b,MINE\n3,c,\n"))
		}, "1,a,W1 2,b,MINE 3,c,"},
		"the file gains columns after an add": {func(f *folder) {
			f.addColumn("w")
			f.addColumn("x")
			f.update(1, "w", "W1")
			f.runSteps("+4,d", "version prune places --keep 1")
			f.must("add", f.write(file, "id,v,x\n1,a,X\n"))
			f.expectFailure("another engine", "add", f.write(file, "id,v,x,w\n1,a,X,\n"))
		}, "1,a,W1,X"},
		"a filled column is rolled back": {func(f *folder) {
			f.addColumn("w")
			f.update(1, "w", "W1")
			f.runSteps("restore places --force --asset a.csv", "version rollback places 1.0.0 --force", "+4,d,")
		}, "1,a 2,b 3,c 4,d"},
		"the engine drops firn_asset": {func(f *folder) {
			f.runSteps(deletes)
			f.update(3, "v", "NEW")
			f.dropColumn(history.AssetColumn)
			f.runSteps("+4,d")
		}, "1,a 3,NEW 4,d"},
		"the asset returns to earlier bytes": {func(f *folder) {
			f.addColumn("w")
			f.update(1, "v", "a")
			f.runSteps(record, "switch -c b", "switch main")
			f.update(1, "w", "W1")
			f.runSteps("+4,d")
			f.must("add", f.write(file, original))
			f.runSteps("switch b", "restore places --force --asset a.csv", "switch main")
			f.must("add", f.write(file, strings.Replace(f.read(file), "3,c", "3,C", 1)))
		}, "1,a,W1 2,b, 3,C,"},
	})
}

// expectCells compares the table's rows, with the columns in the order of their names.
func (f *folder) expectCells(want string) {
	f.t.Helper()
	names, rows := f.rows("")
	var got []string
	for _, row := range rows {
		var cells []string
		for _, name := range slices.Sorted(slices.Values(names)) {
			cells = append(cells, row[name])
		}
		got = append(got, strings.Join(cells, ","))
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		f.t.Fatalf("the rows are %v, not %s", got, want)
	}
}
