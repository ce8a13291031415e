package format

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
)

// restoreOver writes rows over a file, in the dialect of another, and returns the dialect that the file then has.
func restoreOver(t *testing.T, path, like string, opts source.Options, batch arrow.RecordBatch) *source.Dialect {
	t.Helper()
	was, _, err := readBatches(like, opts)
	if err != nil {
		t.Fatal(err)
	}
	shape := sink.Shape{Fields: batch.Schema().Fields(), Dialect: was.Dialect, Layer: was.Dialect.Layer}
	_, err = Restore(t.Context(), path, was.Format, shape, func(to sink.Sink) error {
		write, err := to.Prepare(batch)
		if err != nil {
			return err
		}
		return write()
	}, nil)
	now, _, reopened := readBatches(path, opts)
	if err = errors.Join(err, reopened); err != nil {
		t.Fatal(err)
	}
	return now.Dialect
}

func TestAGeoPackageDeclaresATypeThatHoldsItsValues(t *testing.T) {
	made := func(types string) string {
		path, db := makeGeoPackage(t, "", `CREATE TABLE roads (fid INTEGER PRIMARY KEY, `+types+`); DELETE FROM gpkg_geometry_columns;
			DROP TABLE gpkg_contents; CREATE TABLE gpkg_contents (table_name, data_type, last_change, min_x, min_y, max_x, max_y, srs_id);
			INSERT INTO gpkg_contents (table_name, data_type) VALUES ('roads', 'attributes');`)
		db.Close()
		return path
	}
	const narrow, wide = "n MEDIUMINT, r FLOAT", "n INTEGER, r REAL"
	for _, c := range []struct{ recorded, rows, want string }{
		{narrow, `[{"n": 5, "r": 0.5}]`, narrow},
		{narrow, `[{"n": 3000000000, "r": 0.5}]`, "n INTEGER, r FLOAT"},
		{narrow, `[{"n": 3000000000, "r": 1.123456789}]`, wide},
		{wide, `[{"n": 3000000000, "r": 1.123456789}]`, wide},
	} {
		batch := batchOf(t, c.rows, arrow.Field{Name: "n", Type: arrow.PrimitiveTypes.Int64}, arrow.Field{Name: "r", Type: arrow.PrimitiveTypes.Float64})
		d := restoreOver(t, made(narrow), made(c.recorded), source.Options{}, batch)
		if got := "n " + d.Column("n").Type + ", r " + d.Column("r").Type; got != c.want {
			t.Errorf("%s over %s gives %s, not %s", c.rows, c.recorded, got, c.want)
		}
	}
}

func TestAShapefileDeclaresTheDecimalsOfItsValues(t *testing.T) {
	for rows, want := range map[string]string{`[{"v": 2.5}]`: "N(6,1)", `[{"v": 1000.5}, {"v": 1.234}]`: "N(8,3)", `[{"v": 1e-7}]`: "N(20,15)"} {
		path := saveShapefile(t, tableFiles([]string{"v N 6 1"}, "1.5"))
		d := restoreOver(t, path, path, source.Options{}, batchOf(t, rows, arrow.Field{Name: "v", Type: arrow.PrimitiveTypes.Float64}))
		if got := d.Column("v").Type; got != want {
			t.Errorf("%s is declared as %s, not %s", rows, got, want)
		}
	}
}

func TestTextThatAnEncodingLacksMakesTheFileUTF8(t *testing.T) {
	name, latin := arrow.Field{Name: "name", Type: arrow.BinaryTypes.String}, source.Options{Encoding: "windows-1252"}
	for _, path := range []string{saveFile(t, "a.csv", []byte("name\nS\xe8te\n")), saveShapefile(t, tableFiles([]string{"name C 9 0"}, "S\xe8te"))} {
		if d := restoreOver(t, path, path, latin, batchOf(t, `[{"name": "Nîmes"}]`, name)); d.Encoding != latin.Encoding {
			t.Errorf("%s became %q", path, d.Encoding)
		}
		restoreOver(t, path, path, latin, batchOf(t, `[{"name": "Łódź"}]`, name))
		if _, batches, err := readBatches(path, latin); err != nil || batches[0].Column(0).ValueStr(0) != "Łódź" {
			t.Errorf("%s is read as %v: %v", path, batches, err)
		}
	}
}

func TestAColumnThatBecameTextLosesItsMarkForMissingNumbers(t *testing.T) {
	path := saveFile(t, "a.csv", []byte("id,v\n1,1\n2,NA\n"))
	restoreOver(t, path, path, source.Options{}, batchOf(t, `[{"id": 1, "v": "x"}, {"id": 2}]`,
		arrow.Field{Name: "id", Type: arrow.PrimitiveTypes.Int64}, arrow.Field{Name: "v", Type: arrow.BinaryTypes.String, Nullable: true}))
	if text, _ := os.ReadFile(path); !strings.HasSuffix(string(text), "1,x\n2,\n") {
		t.Errorf("the file is %q", text)
	}
}
