package collection_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/firn/firn/collection"
)

func (d *database) update(from, to string) {
	d.Helper()
	written, err := d.open(to).UpdateAsset(d.Context(), d.open(from), d.file.Key, d.file.Path, collection.RestoreOptions{})
	d.ok(err)
	d.equal("rows", written.Rows, d.open(to).Rows)
}

// editAtRandom changes, moves, deletes and inserts a few rows, as a GIS would.
func (d *database) editAtRandom(random *rand.Rand, round int) {
	some := func() string { return fmt.Sprintf("fid %% 53 = %d", random.IntN(53)) }
	d.run(`UPDATE sites SET note = hex(zeroblob(fid % 3000)) || ` + fmt.Sprint(round) + ` WHERE ` + some())
	d.run(`UPDATE sites SET (geometry, lon, lat) = (SELECT geometry, lon, lat FROM sites ORDER BY lon LIMIT 1) WHERE ` + some())
	d.run(`DELETE FROM sites WHERE ` + some())
	d.run(fmt.Sprintf(`INSERT INTO sites (geometry, id, lon, lat) SELECT geometry, id + %d, lon, lat FROM sites WHERE id < 9000 AND %s`, 10000*(round+1), some()))
	d.run(`DELETE FROM rtree_sites_geometry; INSERT INTO rtree_sites_geometry SELECT fid, lon, lon, lat, lat FROM sites`)
}

func TestADeltaTakesAGeoPackageBetweenAnyTwoVersions(t *testing.T) {
	for name, c := range map[string]struct {
		key   []string
		index string
	}{
		"by fid": {nil, "DROP INDEX by_id"}, "by key": {[]string{"id"}, "DROP INDEX by_id"}, "with a unique index": {},
	} {
		t.Run(name, func(t *testing.T) {
			d, random := newDatabase(t, 1500, "ALTER TABLE sites ADD COLUMN note TEXT;"+c.index), rand.New(rand.NewPCG(1, 2))
			var versions []string
			for round := range 4 {
				d.editAtRandom(random, round)
				versions = append(versions, d.publish(collection.Publication{Files: []collection.File{d.file}, Key: c.key}).View.Version.Number)
			}
			held := versions[3]
			for _, next := range []int{0, 3, 1, 2, 2, 0} {
				d.update(held, versions[next])
				held = versions[next]
				d.holds(held, d.file)
				d.isSound()
				const extent = `SELECT printf('%.6f %.6f %.6f %.6f', `
				d.equal("extent", d.get(extent+`min_x, min_y, max_x, max_y) FROM gpkg_contents`), d.get(extent+`min(lon), min(lat), max(lon), max(lat)) FROM sites`))
			}
		})
	}
}

func TestADeltaLooksAtNoOtherRows(t *testing.T) {
	for _, key := range [][]string{nil, {"id"}} {
		d := newDatabase(t, 3000, "")
		first := d.publish(collection.Publication{Files: []collection.File{d.file}, Key: key}).View.Version.Number
		d.run(`UPDATE sites SET lat = 1 WHERE fid = 1`)
		d.add(d.file)
		d.run(`UPDATE sites SET lat = 1 WHERE fid = 2`)
		d.update("", first)
		d.equal("rows that still have the edit", d.get(`SELECT group_concat(fid) FROM sites WHERE lat = 1`), "2")
	}
}

func TestADeltaIsNotAppliedToARenumberedFile(t *testing.T) {
	for name, edit := range map[string]string{
		"a removed row has another number": `UPDATE sites SET id = 5 WHERE fid = 7`,
		"an added row's number is taken":   `DELETE FROM sites WHERE fid = 7`,
	} {
		t.Run(name, func(t *testing.T) {
			d := newDatabase(t, 3000, "")
			first := d.add(d.file).View.Version.Number
			d.run(edit)
			d.add(d.file)
			d.run(`UPDATE sites SET fid = -fid; UPDATE sites SET fid = 1 - fid;
				DELETE FROM rtree_sites_geometry; INSERT INTO rtree_sites_geometry SELECT fid, lon, lon, lat, lat FROM sites`)
			d.equal("renumbering made a version", d.add(d.file).Created, false)
			d.update("", first)
			d.holds(first, d.file)
			d.isSound()
			d.equal("numbers", d.get(`SELECT max(fid) FROM sites`), 3000)
		})
	}
}
