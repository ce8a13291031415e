package proof

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
)

// bookmark returns a function that puts back the index, collection.json and some files, as a second folder would still have them.
func (f *folder) bookmark(files ...string) (goBack func()) {
	contents := map[string]string{}
	for _, file := range append(files, ".portolan/index/places.json", "places/collection.json") {
		contents[file] = f.read(file)
	}
	return func() {
		for file, content := range contents {
			f.write(file, content)
		}
	}
}

// carry runs a command that may replace a file, and then puts the file back with what the folder knew of it.
func (f *folder) carry(file string, command func()) {
	defer f.bookmark(file)()
	command()
}

func TestAFilesValuesGoIntoTheColumnsThatTheyCameFrom(t *testing.T) {
	const file, original = caseFile, "id,v,w\n1,a,x\n2,b,\n"
	edit := func(f *folder, old, text string) string {
		if !strings.Contains(f.read(file), old) {
			f.t.Fatalf("the file has no %q:\n%s", old, f.read(file))
		}
		return f.write(file, strings.Replace(f.read(file), old, text, 1))
	}
	const record, rewrite, fill = "version bump places 5.0.0 -y", "restore places --force --asset a.csv", `ctx.fill_column("places", "w", value = "F")`
	const addX, fillX = `ctx.add_column("places", "x", "string")`, `ctx.fill_column("places", "x", value = "F")`
	runFileCases(t, original, map[string]fileCase{
		"an engine swaps two names": {func(f *folder) {
			f.swapColumns("v", "w")
			f.runSteps("+3,c,z", "+4,d,")
		}, "1,x,a 2,,b 3,z,c 4,,d"},
		"the base of a file that was restored after a swap is in doubt": {func(f *folder) {
			f.runSteps("+3,c,z")
			f.swapColumns("v", "w")
			f.runSteps(rewrite)
			f.write("places/collection.json", strings.ReplaceAll(f.read("places/collection.json"), `"digest": "`, `"digest": "0`))
			f.expectFailure("--base", "add", f.appendTo(file, "4,d,y"))
			f.expectFailure("could be", "add", f.path(file), "--base", "1.1.0")
			f.expectFailure("could be", "add", f.path(file), "--force")
		}, "1,x,a 2,,b 3,z,c"},
		"a copied value outlasts an edit of its source, in a column that the file gets later": {func(f *folder) {
			f.applyMigration(1, addX)
			f.applyMigration(2, `ctx.fill_column("places", "x", from_column = "v")`)
			f.must("add", edit(f, "1,a", "1,A"))
			f.must("add", f.write(file, "id,v,w,x\n1,A,x,\n2,b,,own\n"))
		}, "1,A,x,a 2,b,,own"},
		"a migration swaps two names": {func(f *folder) {
			f.applyMigration(1, `ctx.enforce_rename("places", "v", "t"); ctx.enforce_rename("places", "w", "v"); ctx.enforce_rename("places", "t", "w")`)
			f.runSteps("+3,c,z")
		}, "1,x,a 2,,b 3,z,c"},
		"swapped columns have different types": {func(f *folder) {
			f.must("add", f.write(file, "id,v,w\n1,1.10,7\n2,b,8\n"))
			f.swapColumns("v", "w")
			f.update(2, "w", "B")
			f.runSteps("+3,c,6")
		}, "1,7,1.10 2,8,B 3,6,c"},
		"a swap, a prune and a lost index": {func(f *folder) {
			f.swapColumns("v", "w")
			f.must("add", f.write("places/b.csv", "id,v,w\n9,V,W\n"))
			f.runSteps("version prune places --keep 1")
			f.ok(os.RemoveAll(f.path(".portolan/index")))
			f.runSteps("+3,c,z")
		}, "1,x,a 2,,b 3,z,c 9,V,W"},
		"a file is restored after a swap": {func(f *folder) {
			f.swapColumns("v", "w")
			f.runSteps(rewrite, "+3,c,z")
		}, "1,x,a 2,,b 3,c,z"},
		"a restored file goes to a branch with the old names": {func(f *folder) {
			f.update(1, "v", "E")
			f.runSteps(record, "switch -c old", "switch main")
			f.swapColumns("v", "w")
			f.runSteps(rewrite)
			f.carry(file, func() { f.runSteps("switch old") })
			f.runSteps("+3,c,z")
		}, "1,E,x 2,b, 3,z,c"},
		"a file is merged twice over a swap": {func(f *folder) {
			f.update(1, "v", "E")
			f.swapColumns("v", "w")
			f.runSteps("+3,c,z", "+4,d,y", "restore places", "+5,V,W")
		}, "1,x,E 2,,b 3,z,c 4,y,d 5,V,W"},
		"a swap comes with a merge": {func(f *folder) {
			f.runSteps("switch -c work", "+3,c,z", "switch main")
			f.swapColumns("v", "w")
			f.must("add", f.write("places/b.csv", "id,v,w\n9,V,W\n"))
			f.runSteps("switch work")
			f.elsewhere(func() { f.runSteps("merge main") })
			f.runSteps("+4,d,y")
		}, "1,x,a 2,,b 3,z,c 4,y,d 9,V,W"},
		"a swap and a staged commit": {func(f *folder) {
			f.swapColumns("v", "w")
			f.must(f.stage(f.appendTo(file, "3,c,z"))...)
		}, "1,x,a 2,,b 3,z,c"},
		"a file gains an empty column without a version, before a swap": {func(f *folder) {
			f.addColumn("x")
			f.must("add", f.write(file, "id,v,w,x\n1,a,x,\n2,b,,\n"))
			if got := f.currentVersion("places"); got != "1.0.0" {
				f.t.Fatalf("the add made version %s", got)
			}
			f.swapColumns("v", "x")
			f.runSteps("+3,c,z,X")
		}, "1,,x,a 2,,,b 3,X,z,c"},
		"a file gains an empty column in a merge, before a swap": {func(f *folder) {
			f.addColumn("x")
			f.update(1, "v", "E")
			f.must("add", f.write(file, "id,v,w,x\n1,a,x,\n2,b,,\n"))
			f.swapColumns("v", "x")
			f.runSteps("+3,c,z,X")
		}, "1,,x,E 2,,,b 3,X,z,c"},
		"a file loses an empty column that a migration added": {func(f *folder) {
			f.applyMigration(1, `ctx.enforce_column("places", "x", "string")`)
			f.must("add", f.write(file, "id,v,w,x\n1,A,x,\n2,b,,\n"))
			f.must("add", f.write(file, "id,v,w\n1,A,x\n2,b,\n"))
			f.applyMigration(2, `ctx.fill_column("places", "x", value = "F")`)
			f.runSteps("+3,c,z")
		}, "1,A,x,F 2,b,,F 3,c,z,"},
		"a replacement after a swap": {func(f *folder) {
			f.swapColumns("v", "w")
			replace := []string{"add", f.write("places/b.csv", "id,v,w\n1,x,A\n"), "--replace", f.path(file)}
			f.expectFailure("'firn restore places --force --asset a.csv'", replace...)
			f.runSteps(rewrite)
			f.must(replace...)
		}, "1,x,A"},
		"the user follows a rename": {func(f *folder) {
			f.renameColumn("w", "x")
			f.renameColumn("v", "w")
			f.must("add", f.write(file, "id,w,x\n1,a,x\n2,b,y\n"))
		}, "1,a,x 2,b,y"},
		"an engine empties a column": {func(f *folder) {
			f.dropColumn("v")
			f.addColumn("v")
			f.runSteps("+3,c,z")
		}, "1,,x 2,, 3,c,z"},
		"an engine empties a column in two versions": {func(f *folder) {
			f.dropColumn("v")
			f.runSteps(record)
			f.addColumn("v")
			f.runSteps("+3,c,z")
		}, "1,,x 2,, 3,c,z"},
		"an emptied column goes to a branch with the old one": {func(f *folder) {
			f.runSteps("switch -c old", "switch main")
			f.dropColumn("v")
			f.addColumn("v")
			f.runSteps(rewrite)
			f.carry(file, func() { f.runSteps("switch old") })
			f.expectFailure("another engine", "add", f.appendTo(file, "3,c,z"))
		}, "1,a,x 2,b,"},
		"a restored file gains another file's column": {func(f *folder) {
			f.must("add", f.write("places/b.csv", "id,x\n9,X\n"))
			f.update(1, "x", "E")
			f.update(2, "v", "B")
			f.runSteps("restore places")
			if !strings.Contains(f.read(file), "w,x") {
				f.write(file, "id,v,w,x\n1,a,x,\n2,B,,\n")
			}
			f.must("add", edit(f, "2,B,,", "2,B,,MINE"))
		}, "1,a,x,E 2,B,,MINE 9,,,X"},
		"a column is restored while it is empty, and filled later": {func(f *folder) {
			f.applyMigration(1, addX)
			f.runSteps(rewrite)
			f.applyMigration(2, fillX)
			f.runSteps("+3,c,z,", "+4,d,,own")
		}, "1,a,x,F 2,b,,F 3,c,z, 4,d,,own"},
		"the same without a key": {func(f *folder) {
			f.runSteps("add " + f.path(file) + " --no-key")
			f.applyMigration(1, addX)
			f.runSteps(rewrite)
			f.applyMigration(2, fillX)
			f.runSteps("+3,c,z,")
		}, "1,a,x,F 2,b,,F 3,c,z,"},
		"the same, and the add merges": {func(f *folder) {
			f.applyMigration(1, addX)
			f.runSteps(rewrite)
			f.applyMigration(2, fillX)
			f.elsewhere(func() { f.runSteps(rewrite, "+3,c,z,own") })
			f.runSteps("+4,d,,")
		}, "1,a,x,F 2,b,,F 3,c,z,own 4,d,,"},
		"the same, and the column is converted": {func(f *folder) {
			f.applyMigration(1, `ctx.add_column("places", "x", "int")`)
			f.runSteps(rewrite)
			f.applyMigration(2, `ctx.fill_column("places", "x", value = 7)`)
			f.applyMigration(3, `ctx.convert_column("places", "x", "string")`)
			f.runSteps("+3,c,z,")
		}, "1,a,x,7 2,b,,7 3,c,z,"},
		"a file gains an empty column, which is filled later": {func(f *folder) {
			f.applyMigration(1, addX)
			f.must("add", f.write(file, "id,v,w,x\n1,a,x,\n2,b,,\n"))
			f.applyMigration(2, fillX)
			f.runSteps("+3,c,z,")
		}, "1,a,x,F 2,b,,F 3,c,z,"},
		"the user empties a cell of a column that came filled": {func(f *folder) {
			f.applyMigration(1, addX)
			f.applyMigration(2, fillX)
			f.runSteps(rewrite)
			f.expectFailure("--force", "add", edit(f, "1,a,x,F", "1,a,x,"))
			f.must("add", f.path(file), "--force")
		}, "1,a,x, 2,b,,F"},
		"a fill outlasts the adds of a file without its column": {func(f *folder) {
			f.applyMigration(1, addX)
			f.runSteps(rewrite)
			f.applyMigration(2, fillX)
			f.elsewhere(func() {
				f.must("add", f.write(file, original+"3,c,z\n"), "--force")
				f.must("add", f.write(file, original))
			})
			f.runSteps("+4,d,,")
		}, "1,a,x,F 2,b,,F 4,d,,"},
		"the user empties a filled cell": {func(f *folder) {
			f.applyMigration(1, fill)
			f.runSteps(rewrite)
			f.expectFailure("now empty", "add", edit(f, "2,b,F", "2,B,"))
			f.must("add", f.path(file), "--force")
		}, "1,a,x 2,B,"},
		"the user empties a filled cell after a second fill": {func(f *folder) {
			f.runSteps("+3,,z")
			f.applyMigration(1, fill)
			f.runSteps(rewrite)
			f.applyMigration(2, `ctx.fill_column("places", "v", value = "G")`)
			f.expectFailure("now empty", "add", edit(f, "2,b,F", "2,B,"))
			f.expectFailure("now empty", f.stage(f.path(file))...)
			f.must("add", f.path(file), "--force")
		}, "1,a,x 2,B, 3,G,z"},
		"the user empties a filled cell after a second fill of its column": {func(f *folder) {
			f.applyMigration(1, fill)
			f.runSteps("+3,c,", rewrite)
			f.applyMigration(2, `ctx.fill_column("places", "w", value = "G")`)
			f.expectFailure("now empty", "add", edit(f, "2,b,F", "2,B,"))
			f.must("add", f.path(file), "--force")
		}, "1,a,x 2,B, 3,c,G"},
		"a restored fill is the file's own once it is added, though it lacks another": {func(f *folder) {
			f.runSteps("+3,,z")
			f.applyMigration(1, fill)
			f.runSteps(rewrite)
			f.applyMigration(2, `ctx.fill_column("places", "v", value = "G")`)
			f.runSteps("+4,d,")
			f.must("add", edit(f, "2,b,F", "2,b,"))
		}, "1,a,x 2,b, 3,G,z 4,d,"},
		"the user empties a filled cell after a second fill, without a key": {func(f *folder) {
			f.must("add", f.appendTo(file, "3,,"), "--no-key")
			f.applyMigration(1, fill)
			f.runSteps(rewrite)
			f.applyMigration(2, `ctx.fill_column("places", "v", value = "G")`)
			f.expectFailure("now empty", "add", edit(f, "3,,F", "3,,"))
			f.must("add", edit(f, "3,,", "3,,F\n4,d,"))
		}, "1,a,x 2,b,F 3,G,F 4,d,"},
		"emptying the filled cells gives the file's first bytes": {func(f *folder) {
			f.applyMigration(1, fill)
			f.runSteps(rewrite)
			edit(f, "2,b,F", "2,b,")
			f.runSteps("status", "add "+f.path("places"))
			f.expectFailure("empties those cells", "add", f.path(file))
			f.expectCells("1,a,x 2,b,F")
			f.must("add", f.path(file), "--force")
			f.must("add", f.path(file))
		}, "1,a,x 2,b,"},
		"the first file is put back, and then edited": {func(f *folder) {
			f.applyMigration(1, fill)
			f.runSteps(rewrite)
			f.write(file, original)
			f.runSteps("status", "+3,c,z")
		}, "1,a,x 2,b,F 3,c,z"},
		"the user empties a filled cell, and the add merges": {func(f *folder) {
			f.applyMigration(1, fill)
			f.runSteps(rewrite)
			f.update(1, "v", "E")
			f.expectFailure("now empty", "add", edit(f, "2,b,F", "2,B,"))
			f.runSteps("restore places")
			f.must("add", f.path(file), "--force")
		}, "1,E,x 2,B,"},
		"a restore merges a file that lacks a fill": {func(f *folder) {
			f.applyMigration(1, fill)
			f.update(1, "v", "E")
			f.appendTo(file, "3,c,z")
			f.runSteps("restore places", "+4,d,")
		}, "1,E,x 2,b,F 3,c,z 4,d,"},
		"a restored file lacks a later fill of the same value": {func(f *folder) {
			f.applyMigration(1, fill)
			f.runSteps("+3,c,", rewrite)
			f.applyMigration(2, fill)
			f.runSteps("+4,d,")
		}, "1,a,x 2,b,F 3,c,F 4,d,"},
	})
}

func TestAnAddMergesOverARenameAndAConversion(t *testing.T) {
	const rename, convert = `ctx.enforce_rename("places", "v", "x")`, `ctx.convert_column("places", "x", "string")`
	const swap = rename + `; ctx.enforce_rename("places", "w", "v"); ctx.enforce_rename("places", "x", "w"); ctx.convert_column("places", "w", "string")`
	theirs := func(f *folder, migration string) {
		f.applyMigration(1, migration)
		f.elsewhere(func() { f.must("add", f.write(caseFile, "id,v,w\n1,1,a\n2,20,b\n3,,c\n4,4,d\n5,5,e\n")) })
	}
	const ours = "id,v,w\n1,10,a\n2,2,b\n3,3,C\n4,,d\n5,5,e\n6,6,f\n"
	runFileCases(t, "id,v,w\n1,1,a\n2,2,b\n3,3,c\n4,4,d\n5,5,e\n", map[string]fileCase{
		"each side edits and empties cells": {func(f *folder) {
			theirs(f, rename+"; "+convert)
			f.must("add", f.write(caseFile, ours))
			f.runSteps("+7,7,g")
		}, "1,a,10 2,b,20 3,C, 4,d, 5,e,5 6,f,6 7,g,7"},
		"the rename is a swap": {func(f *folder) {
			theirs(f, swap)
			f.must("add", f.write(caseFile, ours))
		}, "1,a,10 2,b,20 3,C, 4,d, 5,e,5 6,f,6"},
		"a restore merges": {func(f *folder) {
			theirs(f, rename+"; "+convert)
			f.write(caseFile, ours)
			f.runSteps("restore places", "add "+f.path(caseFile))
		}, "1,a,10 2,b,20 3,C, 4,d, 5,e,5 6,f,6"},
		"both sides edit a cell": {func(f *folder) {
			theirs(f, rename+"; "+convert)
			f.expectFailure("conflict", "add", f.write(caseFile, "id,v,w\n1,1,a\n2,21,b\n3,3,c\n4,4,d\n5,5,e\n"))
			f.runSteps("resolve --ours")
		}, "1,a,1 2,b,21 3,c, 4,d,4 5,e,5"},
	})
}

func TestAMemberThatAnEngineChangedAndDroppedKeepsItsValueAfterARevert(t *testing.T) {
	const file = "places/a.geojson"
	features := func(ids ...int) string {
		var all []string
		for _, id := range ids {
			all = append(all, fmt.Sprintf(`{"type": "Feature", "geometry": null, "properties": {"id": %d, "s": {"p": "old", "q": "q"}}}`, id))
		}
		return `{"type": "FeatureCollection", "features": [` + strings.Join(all, ",") + "]}"
	}
	f := newFolder(t, t.TempDir())
	f.must("add", f.write(file, features(0)), "--key", "id")
	f.rewrite("", func(row map[string]any) bool { row["s"] = map[string]any{"p": "new", "q": "q"}; return true })
	f.alter(func(fields []iceberg.NestedField, _ int) []iceberg.NestedField {
		s := &fields[placeOf(fields, "s")]
		s.Type = &iceberg.StructType{FieldList: s.Type.(*iceberg.StructType).FieldList[1:]}
		return fields
	})
	f.must("version", "bump", "places", "2.0.0", "-y")
	f.elsewhere(func() { f.must("version", "revert", "places", "2.0.0") })
	f.expectFirstRow("s", `{"q":"q","p":"new"}`)
	f.must("add", f.write(file, features(0, 1)))
	f.expectFirstRow("s", `{"q":"q","p":"new"}`)
}

func TestARevertKeepsAColumnThatNoFileHasOnlyIfAnEngineFilledIt(t *testing.T) {
	for value, want := range map[string]string{"": "1,a 7,", "E": "1,a, 7,,E"} {
		f := newFolder(t, t.TempDir())
		f.must("add", f.write("places/a.csv", "id,v\n1,a\n"), "--key", "id")
		f.must("add", f.write("places/b.csv", "id,x\n9,X\n"))
		if f.appendRow(7); value != "" {
			f.update(7, "x", value)
		}
		f.must("add", f.write("places/b.csv", "id,x\n8,X\n"))
		f.must("rm", f.path("places/b.csv"), "--force")
		f.must("add", f.write("places/c.csv", "id,x\n6,X\n"))
		f.must("version", "revert", "places", f.currentVersion("places"))
		f.expectCells(want)
	}
}

func TestAnAddStopsAtAColumnThatARevertBroughtBack(t *testing.T) {
	f := newFolder(t, t.TempDir())
	f.must("add", f.write("places/a.csv", lines("id,owner 1,a")), "--key", "id")
	f.addColumn("note")
	f.update(1, "note", "n")
	f.must("version", "bump", "places", "2.0.0", "-y")
	f.dropColumn("owner")
	f.renameColumn("note", "owner")
	f.must("restore", "places", "--force")
	f.elsewhere(func() { f.must("version", "revert", "places", "2.0.0", "--outside-commits=false") })
	f.expectFailure("has come back since the file was restored", "add", f.appendTo("places/a.csv", "2,m"))
	f.expectCells("1,n,")
}

func TestAColumnThatARollbackBroughtBackIsNotLost(t *testing.T) {
	start := func(t *testing.T) *folder {
		f := newFolder(t, t.TempDir())
		f.must("add", f.write("places/a.csv", lines("id,owner 1,a")), "--key", "id")
		f.dropColumn("owner")
		f.must("restore", "places")
		f.must("version", "rollback", "places", "1.0.0")
		return f
	}
	t.Run("by a merge", func(t *testing.T) {
		f := start(t)
		f.elsewhere(func() { f.must("add", f.write("places/a.csv", lines("id,owner 1,a 2,b")), "--force") })
		f.expectFailure("owner, which has come back", "add", f.appendTo("places/a.csv", "3"))
		f.expectCells("1,a 2,b")
	})
	t.Run("by a rename", func(t *testing.T) {
		f := start(t)
		f.ok(os.Rename(f.path("places/a.csv"), f.path("places/b.csv")))
		f.must("add", f.path("places"))
		f.expectCells("1,a")
	})
	t.Run("by a restore", func(t *testing.T) {
		f := start(t)
		f.must("restore", "places")
		f.must("add", f.appendTo("places/a.csv", "2,b"))
		f.expectCells("1,a 2,b")
	})
}

func TestAColumnWithANewTypeHasNotComeBack(t *testing.T) {
	f := newFolder(t, t.TempDir())
	f.must("add", f.write("places/a.csv", lines("id,v 1,10")), "--key", "id")
	f.must("add", f.write("places/a.csv", lines("v,id 10,1")))
	f.must("add", f.write("places/a.csv", lines(`"v",id 10,1`)))
	f.elsewhere(func() { f.must("add", f.write("places/b.csv", lines("id,v 9,abc")), f.path("places/a.csv"), "--force") })
	f.must("add", f.appendTo("places/a.csv", "30,3"))
	f.expectCells("1,10 3,30 9,abc")
}
