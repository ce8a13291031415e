package collection_test

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/firn/firn/collection"
)

// database is a GeoPackage that another program has open.
type database struct {
	*shelf
	*sql.DB
	file collection.File
}

// newDatabase has a layer of points, with what users add to such a file.
func newDatabase(t *testing.T, rows int, more string) *database {
	from := newShelf(t)
	from.add(from.points("a.csv", 1000, rows, 40))
	file, _, err := from.export("sites.gpkg")
	from.ok(err)
	file.Layer = "sites"
	db, err := sql.Open("sqlite", file.Path)
	from.ok(err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { db.Close() })
	d := &database{newShelf(t), db, file}
	// These triggers need a GIS's functions.
	for _, name := range []string{"insert", "update1", "update2", "update3", "update4"} {
		d.run("DROP TRIGGER rtree_sites_geometry_" + name)
	}
	d.run(`CREATE TABLE layer_styles (style TEXT); INSERT INTO layer_styles VALUES ('red'); CREATE TABLE audit (id); CREATE UNIQUE INDEX by_id ON sites (id);
		CREATE TRIGGER audited AFTER DELETE ON sites BEGIN INSERT INTO audit VALUES (OLD.id); END;` + more)
	return d
}

func (d *database) run(statements string) {
	d.Helper()
	_, err := d.Exec(statements)
	d.ok(err)
}

func (d *database) get(query string) (text string) {
	d.Helper()
	d.ok(d.QueryRow(query).Scan(&text))
	return text
}

func (d *database) isSound() {
	d.Helper()
	d.equal("integrity", d.get(`PRAGMA integrity_check`), "ok")
	d.equal("index", d.get(`SELECT rtreecheck('rtree_sites_geometry')`), "ok")
	count := d.get(`SELECT count(*) FROM sites`)
	d.equal("boxes", d.get(`SELECT count(*) FROM rtree_sites_geometry`), count)
	d.equal("right boxes", d.get(`SELECT count(*) FROM sites s JOIN rtree_sites_geometry r ON r.id = s.fid WHERE lon BETWEEN minx AND maxx AND lat BETWEEN miny AND maxy`), count)
	d.equal("count", d.get(`SELECT feature_count FROM gpkg_ogr_contents`), count)
}

const wholeSchema = `SELECT group_concat(sql) FROM (SELECT sql FROM sqlite_schema ORDER BY name)`

func TestNewGeoPackagesAreSoundAtEverySize(t *testing.T) {
	for _, rows := range []int{1, 51, 52, 51*51 + 1, 30000} {
		newDatabase(t, rows, "").isSound()
	}
}

func TestRestoreChangesOnlyWhatDiffersInAGeoPackage(t *testing.T) {
	for name, edit := range map[string]string{
		"rows":           `DELETE FROM sites WHERE fid % 1000 = 0; UPDATE sites SET lon = 9 WHERE fid = 5; INSERT INTO sites (id) VALUES (1)`,
		"swapped values": `UPDATE sites SET id = 0 WHERE fid = 1; UPDATE sites SET id = -1 WHERE fid = 2`,
		"added column":   `ALTER TABLE sites ADD COLUMN note TEXT DEFAULT 'x'; CREATE INDEX by_note ON sites (note)`,
		"dropped column": `ALTER TABLE sites DROP COLUMN lat`,
		"stray text":     `UPDATE sites SET lat = 'north' WHERE fid = 3`,
		"CRS":            `UPDATE gpkg_geometry_columns SET srs_id = -1`,
		"most rows":      `UPDATE sites SET lat = lat + 1 WHERE fid > 10`,
		"log":            `PRAGMA journal_mode = WAL; DELETE FROM sites WHERE fid = 1; PRAGMA wal_checkpoint(TRUNCATE)`,
	} {
		t.Run(name, func(t *testing.T) {
			d := newDatabase(t, 3000, "")
			d.add(d.file)
			schema := d.get(wholeSchema)
			d.run(edit + "; UPDATE layer_styles SET style = 'blue'; DELETE FROM audit; PRAGMA wal_checkpoint(TRUNCATE)")
			before := d.read(d.file.Path)
			d.equal("written", *d.restore("", d.file.Key, d.file.Path), collection.Written{Rows: 3000})
			d.holds("", d.file)
			d.isSound()
			d.equal("schema", d.get(wholeSchema), schema)
			d.equal("style", d.get(`SELECT style FROM layer_styles`), "blue")
			d.equal("rows from triggers", d.get(`SELECT count(*) FROM audit`), 0)
			after, changed := d.read(d.file.Path), 0
			for at := 0; at < len(before); at += 4096 {
				if at < len(after) && before[at:at+4096] != after[at:at+4096] {
					changed++
				}
			}
			if name == "swapped values" && changed > len(before)/4096/4 {
				t.Errorf("%d of %d pages changed", changed, len(before)/4096)
			}
			d.restore("", d.file.Key, d.file.Path)
			d.equal("a second restore changed nothing", d.read(d.file.Path) == after, true)
		})
	}
}

func TestARowKeepsItsNumberWhereThereIsAKey(t *testing.T) {
	d := newDatabase(t, 100, "")
	d.publish(collection.Publication{Files: []collection.File{d.file}, Key: []string{"id"}})
	const numbers = `SELECT group_concat(fid || ':' || id) FROM sites WHERE id != 1050`
	before := d.get(numbers)
	d.run(`UPDATE sites SET lat = 0 WHERE id % 7 = 0; DELETE FROM sites WHERE id = 1050`)
	d.equal("written", *d.restore("", d.file.Key, d.file.Path), collection.Written{Rows: 100})
	d.holds("", d.file)
	d.isSound()
	d.equal("numbers", d.get(numbers), before)
	d.roundTrip(d.file)
}

func TestARestoredFileDoesNotGiveOutASpentNumber(t *testing.T) {
	d := newDatabase(t, 100, "")
	d.add(d.file)
	d.run(`INSERT INTO sites (id) VALUES (1)`)
	d.add(d.file)
	d.run(`DELETE FROM sites WHERE fid = 101; UPDATE sqlite_sequence SET seq = 100`)
	d.add(d.file)
	d.restore("", d.file.Key, d.file.Path)
	d.equal("sequence", d.get(`SELECT seq FROM sqlite_sequence WHERE name = 'sites'`), 101)
}

func TestRestoreBringsBackALayer(t *testing.T) {
	for name, edit := range map[string]string{
		"deleted":    `DROP TABLE sites; DROP TABLE rtree_sites_geometry; DELETE FROM gpkg_contents; DELETE FROM gpkg_geometry_columns; DELETE FROM gpkg_extensions`,
		"made again": `ALTER TABLE sites RENAME COLUMN fid TO ogc_fid`,
	} {
		d := newDatabase(t, 100, "")
		d.add(d.file)
		d.run(edit)
		d.equal(name+" notice", strings.Contains(fmt.Sprint(d.restore("", d.file.Key, d.file.Path)), "made again"), name == "made again")
		d.holds("", d.file)
		d.isSound()
		d.equal("style", d.get(`SELECT style FROM layer_styles`), "red")
	}
}

func TestRestoreFollowsARenamedLayer(t *testing.T) {
	d := newDatabase(t, 100, "")
	d.file.Layer = ""
	d.add(d.file)
	d.run(`ALTER TABLE sites RENAME TO plots; UPDATE gpkg_contents SET table_name = 'plots'; UPDATE gpkg_geometry_columns SET table_name = 'plots';
		DELETE FROM plots WHERE fid = 1`)
	const layers = `SELECT group_concat(table_name) FROM (SELECT table_name FROM gpkg_contents ORDER BY 1)`
	d.restore("", d.file.Key, d.file.Path)
	d.holds("", d.file)
	d.equal("layers", d.get(layers), "plots")

	d.run(`DROP TABLE plots; DROP TABLE rtree_sites_geometry; DELETE FROM gpkg_geometry_columns; DELETE FROM gpkg_extensions;
		UPDATE gpkg_contents SET table_name = 'audit', data_type = 'attributes', identifier = NULL`)
	d.restore("", d.file.Key, d.file.Path)
	d.equal("beside a plain table", d.get(layers), "audit,sites")
}

func TestRestoreLeavesAGeoPackageThatItMayNotChange(t *testing.T) {
	d := newDatabase(t, 100, "")
	d.add(d.file)
	d.run(`DELETE FROM sites WHERE fid < 5`)
	restore := func(before func() error) error {
		_, err := d.open("").RestoreAsset(t.Context(), d.file.Key, d.file.Path, collection.RestoreOptions{BeforeReplace: before})
		return err
	}
	d.run(`BEGIN IMMEDIATE`)
	d.fails(restore(nil), "another program is writing it")
	d.run(`ROLLBACK`)
	d.fails(restore(func() error { return errors.New("edited") }), "edited")
	d.fails(restore(func() error { d.run(`CREATE TABLE meanwhile (n)`); return nil }), "another program is writing it")
	d.run(`CREATE UNIQUE INDEX once ON sites (fid < 5) WHERE fid < 5`)
	d.fails(restore(nil), "was left as it is", "UNIQUE")
	d.run(`PRAGMA journal_mode = WAL; DELETE FROM sites WHERE fid = 9`)
	d.fails(restore(nil), "another program is writing it")
	d.equal("rows", d.get(`SELECT count(*) FROM sites`), 95)
	d.equal("triggers", d.get(`SELECT count(*) FROM sqlite_schema WHERE name = 'audited'`), 1)
}

func TestAViewIsNotEdited(t *testing.T) {
	d := newDatabase(t, 3, `CREATE VIEW some AS SELECT id FROM sites; INSERT INTO gpkg_contents (table_name, data_type) VALUES ('some', 'attributes')`)
	d.file.Layer = "some"
	d.roundTrip(d.file)
	_, err := d.open("").RestoreAsset(t.Context(), d.file.Key, d.file.Path, collection.RestoreOptions{})
	d.fails(err, "is a view", "firn export")
	d.equal("kind of error", errors.Is(err, collection.ErrUnsupported), true)
}

func TestRestoredGeoPackageKeepsDeclaredTypes(t *testing.T) {
	d := newDatabase(t, 3, `ALTER TABLE sites ADD COLUMN code TEXT(20); ALTER TABLE sites ADD COLUMN seen DATETIME; ALTER TABLE sites ADD COLUMN loose INTEGER;
		ALTER TABLE sites ADD COLUMN photo BLOB; UPDATE sites SET seen = '2024-01-31T10:00:00Z', loose = iif(fid = 1, 'none', fid), photo = zeroblob((fid - 1) * 9000)`)
	d.add(d.file)
	d.restore("", d.file.Key, d.file.Path)
	d.equal("type of a value", d.get(`SELECT typeof(loose) FROM sites WHERE fid = 2`), "integer")
	d.holds("", d.file)
	d.ok(errors.Join(d.Close(), os.Remove(d.file.Path)))
	d.restore("", d.file.Key, d.file.Path)
	d.holds("", d.file)
	d.DB, _ = sql.Open("sqlite", d.file.Path)
	defer d.Close()
	d.isSound()
	d.equal("type", d.get(`SELECT type FROM pragma_table_info('sites') WHERE name = 'code'`), "TEXT(20)")
}
