package migrate_test

import (
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/testkit/geotest"
	"github.com/firn/firn/migrate"
)

// sheet publishes a CSV file as the collection "sites", and returns its rows.
func (c collections) sheet(p collection.Publication, text string) string {
	c.Helper()
	p.Files = []collection.File{{Key: "a.csv", Path: filepath.Join(c.folder, "a.csv")}}
	c.ok(os.WriteFile(p.Files[0].Path, []byte(strings.ReplaceAll(text, " ", "\n")), 0o666))
	published, err := c.backend.Publish(c.Context(), "sites", p)
	c.ok(err)
	var out strings.Builder
	_, err = published.View.Export(c.Context(), &out, collection.Query{}, collection.WriteOptions{Format: collection.CSV})
	c.ok(err)
	return strings.Join(slices.Sorted(slices.Values(strings.Fields(out.String())[1:])), " ")
}

func TestAnAddKeepsFilledValues(t *testing.T) {
	c, plain := newCollections(t), collection.Publication{}
	c.sheet(plain, "id,name 1,a 2,b 3,c")
	c.write(1, `ctx.add_column("sites", "was", "string")
ctx.fill_column("sites", "was", from_column = "name")`, "pass")
	c.migrate()
	c.equal(c.sheet(plain, "id,name 1,a 2,B 3,c"), "1,a,a 2,B, 3,c,c")
	c.equal(c.sheet(plain, "id,name,n 1,a,7 2,B,7 3,c,8"), "1,a,a,7 2,B,,7 3,c,c,8")
	c.equal(c.sheet(collection.Publication{Key: []string{"id"}}, "id,name 1,A 3,c 4,d"), "1,A,a 3,c,c 4,d,")
	c.equal(c.sheet(collection.Publication{Force: true}, "id,name 1,A 3,C 4,d"), "1,A,a 3,C,c 4,d,")
	version := c.current("sites")
	c.sheet(plain, "id,name,was 4,d, 3,C,c 1,A,a") // as restore writes it
	c.equal(c.current("sites"), version)
	// Once a version of the file has all the filled values, they are its own.
	c.equal(c.sheet(plain, "id,name,was 4,d,x 3,C,c 1,A,a"), "1,A,a 3,C,c 4,d,x")
	c.equal(c.sheet(plain, "id,name,was 4,d,x 3,C, 1,A,a"), "1,A,a 3,C, 4,d,x")
}

func TestAFilesOwnNullsDoNotUndoAFill(t *testing.T) {
	c, plain := newCollections(t), collection.Publication{}
	c.sheet(plain, "id,name,kind,alias 1,a,, 2,b,x,p 3,c,,q 4,d,,")
	c.write(1, `ctx.fill_column("sites", "kind", "unknown")
ctx.fill_column("sites", "alias", from_column = "name")`, "pass")
	c.migrate()
	c.equal(c.sheet(plain, "id,name,kind,alias 1,a,, 2,b,,p 3,c,,q 4,d,, 5,e,,"), "1,a,unknown,a 2,b,,p 3,c,unknown,q 4,d,unknown,d 5,e,,")
	c.equal(c.sheet(collection.Publication{Key: []string{"id"}, Force: true}, "id,name,kind,alias 1,A,, 3,c,, 4,d,y,"), "1,A,unknown,a 3,c,unknown, 4,d,y,d")
	c.sheet(plain, "id,name,kind,alias 1,B,unknown,a") // it has caught up
	c.equal(c.sheet(plain, "id,name,kind,alias 1,B,,a"), "1,B,,a")
}

func TestACopyOutlastsAnEditOfItsSource(t *testing.T) {
	c, plain := newCollections(t), collection.Publication{}
	rows := func(format string) (text string) {
		for id := 100; id < 200; id++ {
			text += fmt.Sprintf(format, id)
		}
		return text
	}
	many := rows(" %d,n%[1]d,")
	c.sheet(collection.Publication{Key: []string{"id"}}, "id,name,alias 2,a, 3,b,own"+many)
	c.write(1, `ctx.fill_column("sites", "alias", from_column = "name")`, "pass")
	c.migrate()
	c.sheet(plain, "id,name,alias 2,A, 3,b,own"+many)
	c.equal(c.sheet(plain, "id,name,alias 2,A, 3,b,"+many), rows("%d,n%[1]d,n%[1]d ")+"2,A,a 3,b,")

	many = rows(" %d,edited,") // too many to note one by one
	c.sheet(plain, "id,name,alias 2,A,"+many)
	c.equal(c.sheet(plain, "id,name,alias 2,B,"+many), rows("%d,edited,n%[1]d ")+"2,B,a")
}

func TestRenumberedRowsWithNewGeometriesDoNotGetTheValuesOfOthers(t *testing.T) {
	c := newCollections(t)
	add := func(edit string, names ...string) {
		path := filepath.Join(c.folder, "a.gpkg")
		c.ok(geotest.WriteGeoPackage(c.Context(), path, map[string][]string{"a": names}))
		db, err := sql.Open("sqlite", path)
		c.ok(err)
		_, err = db.ExecContext(c.Context(), edit)
		c.ok(errors.Join(err, db.Close()))
		_, err = c.backend.Publish(c.Context(), "sites", collection.Publication{Files: []collection.File{{Key: "a.gpkg", Path: path}}})
		c.ok(err)
	}
	add("SELECT 1", "oak", "elm", "ash")
	c.write(1, `ctx.add_column("sites", "was", "string")
ctx.fill_column("sites", "was", from_column = "name")`, "pass")
	c.migrate()
	add("UPDATE a SET geom = CAST(substr(geom, 1, 21) || zeroblob(8) AS BLOB)", "oak", "ash") // onto the equator
	if was := c.values("sites", "was"); !strings.Contains(was, "oak") || strings.Contains(was, "elm") {
		t.Errorf("got %s", was)
	}
}

func TestAChangedRowKeepsTheFilledMemberOfAStruct(t *testing.T) {
	c := newCollections(t)
	add := func(street string) {
		path := filepath.Join(c.folder, "a.geojson")
		c.ok(os.WriteFile(path, []byte(`{"type":"FeatureCollection","features":[{"type":"Feature","geometry":null,"properties":{"id":1,"at":{"street":"`+street+`"}}}]}`), 0o666))
		_, err := c.backend.Publish(c.Context(), "sites", collection.Publication{Files: []collection.File{{Key: "a.geojson", Path: path}}, Key: []string{"id"}})
		c.ok(err)
	}
	add("High")
	c.write(1, `ctx.add_column("sites", "at.town", "string")
ctx.fill_column("sites", "at.town", "Ely")`, "pass")
	c.migrate()
	add("Low")
	c.equal(c.values("sites", "at"), `{"street":"Low","town":"Ely"}`)
}

func TestARollbackNoticesThatAnEditLostADroppedValue(t *testing.T) {
	c, text := newCollections(t), "id,name,old"
	for id := range 1000 { // too many to be written again for one edit
		text += fmt.Sprintf(" %d,n%x,x", id, sha256.Sum256([]byte(fmt.Sprint(id))))
	}
	c.sheet(collection.Publication{}, text)
	c.write(1, `ctx.delete_column("sites", "old")`, `ctx.restore_column("sites", "old")`)
	c.migrate()
	c.sheet(collection.Publication{}, strings.Replace(text, " 7,n", " 7,edited", 1))
	c.refused(c.rollback(migrate.RollbackOptions{}), migrate.ErrDataLoss, "old")
}

func TestMigrationsKeepACollectionsKeyDistinct(t *testing.T) {
	c := newCollections(t)
	c.sheet(collection.Publication{Key: []string{"id"}}, "id,name 1,a 2,a")
	for source, words := range map[string]string{
		`ctx.fill_column("sites", "id", 1)`: "the collection's key",
		`ctx.set_nullable("sites", "name", False)
ctx.set_identifier_fields("sites", ["name"])`: `name = "a" is in a.csv more than once`,
	} {
		c.write(1, source, "pass")
		if err := c.tryMigrate(); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: got %v", source, err)
		}
	}
}
