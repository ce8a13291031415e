package proof

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// shapefileFolder adds places/a.shp, made from a CSV, and then migrates its table.
func shapefileFolder(f *folder, csv, codePage string, steps ...string) {
	f.must("add", f.write("source/a.csv", csv))
	f.ok(os.Mkdir(f.path("places"), 0o777))
	f.must("export", "source", "-o", f.path("places/a.shp"))
	f.write("places/a.cpg", codePage) // which also makes it more than an export
	f.must("add", f.path("places"), "--key", "id")
	f.applyMigration(1, "ctx."+strings.Join(steps, "; ctx."))
}

func TestARestoreRefusesANameThatAnAddWouldNotRecognise(t *testing.T) {
	f := newFolder(t, t.TempDir())
	shapefileFolder(f, "id,populat_10,wkt\n1,own,POINT (2 41)\n", "65001", "add_column('places', 'population_total', 'string')")
	before := f.read("places/a.dbf")
	if f.expectFailure("another column's name", "restore", "places", "--asset", "a.shp", "--force"); f.read("places/a.dbf") != before {
		t.Error("the file has changed")
	}
}

func TestAShapefileBecomesUTF8ForANameThatItsCodePageLacks(t *testing.T) {
	f := newFolder(t, t.TempDir())
	shapefileFolder(f, "id,wkt\n1,POINT (2 41)\n", "ISO-8859-1", "add_column('places', '人口', 'string')")
	f.must("restore", "places", "--asset", "a.shp", "--force")
	if f.read("places/a.cpg") != "UTF-8" || !strings.Contains(f.read("places/a.dbf"), "人口") {
		t.Errorf("the file is in %s: %q", f.read("places/a.cpg"), f.read("places/a.dbf"))
	}
}

func (f *folder) editTable(from, to string) {
	f.write("places/a.dbf", strings.Replace(f.read("places/a.dbf"), from, to, 1))
}

func TestAShortNameOutlivesAConversion(t *testing.T) {
	f := newFolder(t, t.TempDir())
	shapefileFolder(f, "id,name,wkt\n1,aaa,POINT (2 41)\n", "65001", "add_column('places', 'population_total', 'double')", "fill_column('places', 'population_total', value=7.5)")
	f.must("restore", "places", "--asset", "a.shp", "--force")
	f.write("migrations/0002_convert.star", "def upgrade(ctx):\n    ctx.convert_column('places', 'population_total', 'string')\n    ctx.convert_column('places', 'population_total', 'double')\n")
	f.must("migrate")
	f.editTable("7.5", "9.5")
	f.must("add", f.path("places"))
	if columns, rows := f.rows(""); len(columns) != 3 || rows[0]["population_total"] != "9.5" {
		t.Errorf("the table has %v", rows)
	}
}

func TestAMergingRestoreGivesAShapefileTheTablesShortNames(t *testing.T) {
	dir := withSharedCatalog(t)
	ana, ben := newFolder(t, dir), &folder{t, dir + "/ben"}
	var steps []string
	for year := 2011; year <= 2019; year++ {
		steps = append(steps, fmt.Sprintf("add_column('places', 'population_%d', 'long')", year), fmt.Sprintf("fill_column('places', 'population_%d', value=%[1]d)", year))
	}
	shapefileFolder(ana, "id,name,wkt\n1,aaa,POINT (2 41)\n2,bbb,POINT (3 42)\n", "65001", steps...)
	ana.ok(os.CopyFS(ben.root, os.DirFS(ana.root)))
	ben.must("restore", "places", "--asset", "a.shp", "--force")
	ben.editTable("aaa", "BEN")
	ben.must("add", ben.path("places"))
	ana.editTable("bbb", "ANA")
	ana.must("restore", "places")
	ana.must("add", ana.path("places"))
	columns, rows := ana.rows("")
	if len(columns) != 11 || rows[0]["name"]+rows[1]["name"] != "BENANA" && rows[0]["name"]+rows[1]["name"] != "ANABEN" {
		t.Fatalf("the table has %v", rows)
	}
	for _, column := range columns {
		if year, is := strings.CutPrefix(column, "population_"); is && (rows[0][column] != year || rows[1][column] != year) {
			t.Errorf("%s holds %s and %s", column, rows[0][column], rows[1][column])
		}
	}
}

func TestAConvertedColumnsShortNameIsNotTakenForADroppedOne(t *testing.T) {
	f := newFolder(t, t.TempDir())
	shapefileFolder(f, "id,wkt\n1,POINT (2 41)\n", "65001", "add_column('places', 'population_2020', 'long')", "fill_column('places', 'population_2020', value=555)", "add_column('places', 'population_2010', 'long')")
	f.applyMigration(2, "ctx.delete_column('places', 'population_2010')")
	f.must("restore", "places", "--asset", "a.shp", "--force")
	f.applyMigration(3, "ctx.convert_column('places', 'population_2020', 'double')")
	f.editTable("555", "777")
	f.must("add", f.path("places"))
	if _, rows := f.rows(""); !strings.HasPrefix(rows[0]["population_2020"], "777") {
		t.Errorf("the table has %v", rows)
	}
}

func TestADroppedColumnsShortNameStopsAtItsSuccessor(t *testing.T) {
	f := newFolder(t, t.TempDir())
	shapefileFolder(f, "id,name,wkt\n1,aaa,POINT (2 41)\n", "65001", "add_column('places', 'population_2020', 'long')", "fill_column('places', 'population_2020', value=555)")
	f.must("restore", "places", "--asset", "a.shp", "--force")
	f.applyMigration(2, "ctx.delete_column('places', 'population_2020'); ctx.add_column('places', 'population_2020', 'long')")
	f.editTable("aaa", "bbb")
	f.expectFailure("population_2020 has been dropped", "add", f.path("places"))
}

func TestADroppedColumnStopsAtItsSuccessorInAReplacementAndAMerge(t *testing.T) {
	dir := withSharedCatalog(t)
	ana, ben := newFolder(t, dir), &folder{t, dir + "/ben"}
	delivery := func(name string) string { return "id,name,area,m2\n1,a,1,10000\n2," + name + ",2,20000\n" }
	ana.must("add", ana.write("places/a.csv", delivery("b")), "--key", "id")
	ana.ok(os.CopyFS(ben.root, os.DirFS(ana.root)))
	ana.applyMigration(1, "ctx.add_column('places', 'tmp', 'long'); ctx.fill_column('places', 'tmp', from_column='m2'); ctx.delete_column('places', 'area')")
	ana.must("add", ana.write("places/a.csv", delivery("B")))
	ana.applyMigration(2, "ctx.enforce_rename('places', 'tmp', 'area')")
	ana.expectFailure("--force --asset a.csv", "add", ana.write("places/b.csv", delivery("C")), "--replace", ana.path("places/a.csv"))
	ana.ok(os.Remove(ana.path("places/b.csv")))

	ben.must("restore", "places")
	ben.must("add", ben.write("places/a.csv", strings.Replace(ben.read("places/a.csv"), "1,a,", "1,A,", 1)))
	ana.expectFailure("area has been dropped", "add", ana.write("places/a.csv", delivery("D")))
}

func TestAByteOrderMarkEndsARememberedEncoding(t *testing.T) {
	f := newFolder(t, t.TempDir())
	f.must("add", f.write("places/a.csv", "id,name\n1,caf\xe9\n"), "--encoding", "windows-1252")
	f.must("add", f.write("places/a.csv", "\ufeffid,name\n1,cafés\n"))
	f.must("add", f.write("places/a.csv", "id,name\n1,Łódź\n"))
	if _, rows := f.rows(""); rows[0]["name"] != "Łódź" {
		t.Errorf("the table has %v", rows)
	}
}
