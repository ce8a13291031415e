package proof

import (
	"fmt"
	"os"
	"testing"
)

func TestARestoreRefusesANameThatAnAddWouldNotRecognise(t *testing.T) {
	for column, want := range map[string]string{"population_total": "another column's name", "人口": "cannot be written in"} {
		f := newFolder(t, t.TempDir())
		f.must("add", f.write("source/a.csv", "id,populat_10,wkt\n1,own,POINT (2 41)\n"))
		f.ok(os.Mkdir(f.path("places"), 0o777))
		f.must("export", "source", "-o", f.path("places/a.shp"))
		f.write("places/a.cpg", "ISO-8859-1")
		f.must("add", f.path("places"))
		f.write("migrations/0001_add.star", fmt.Sprintf("def upgrade(ctx):\n    ctx.add_column('places', '%s', 'string')\n", column))
		f.must("migrate")
		before := f.read("places/a.dbf")
		if f.expectFailure(want, "restore", "places", "--asset", "a.shp", "--force"); f.read("places/a.dbf") != before {
			t.Errorf("%s: the file has changed", column)
		}
	}
}
