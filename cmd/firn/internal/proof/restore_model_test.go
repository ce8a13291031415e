package proof

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/firn/firn/internal/testkit/geotest"
)

// survey is a folder with one GeoPackage, whose layer "places" a GIS edits. A restore writes only the rows that
// it believes to differ, so these tests read the whole layer afterwards.
type survey struct {
	*folder
	collection string
	lastID     int
}

// newSurvey adds the file. With another layer, each layer is a collection.
func newSurvey(t failer, parent string, anotherLayer bool, flags ...string) *survey {
	s := &survey{folder: newFolder(t, parent), collection: "places", lastID: 100}
	layers := map[string][]string{"places": nil}
	for i := range s.lastID {
		layers["places"] = append(layers["places"], fmt.Sprint("site ", i%3))
	}
	if anotherLayer {
		layers["roads"], s.collection = []string{"high", "low"}, "places/places"
	}
	s.ok(geotest.WriteGeoPackage(context.Background(), s.write("places/base.gpkg", ""), layers))
	for layer := range layers {
		s.sql(fmt.Sprintf(`ALTER TABLE %s ADD COLUMN id INTEGER; ALTER TABLE %[1]s ADD COLUMN note TEXT; UPDATE %[1]s SET id = fid, note = iif(fid %% 4, 'seen', NULL)`, layer))
	}
	// An add rewrites a small data file, which leaves no delta to restore from.
	s.sql(`ALTER TABLE places ADD COLUMN photo BLOB; UPDATE places SET photo = randomblob(400)`)
	s.sql(`CREATE TRIGGER stamped AFTER INSERT ON places BEGIN UPDATE places SET note = 'new' WHERE fid = NEW.fid; END`)
	s.add(flags...)
	return s
}

func (s *survey) add(flags ...string) {
	s.must(append([]string{"add", s.path("places/base.gpkg")}, flags...)...)
}

func (s *survey) withFile(use func(*sql.DB) error) {
	db, err := sql.Open("sqlite", s.path("places/base.gpkg"))
	s.ok(err)
	defer db.Close()
	s.ok(use(db))
}

func (s *survey) sql(statements string) {
	s.withFile(func(db *sql.DB) error { _, err := db.Exec(statements); return err })
}

func (s *survey) layer(name string) (rows string) {
	s.withFile(func(db *sql.DB) error {
		return db.QueryRow(`SELECT group_concat(row, ' | ' ORDER BY row) FROM (SELECT printf('%s,%s,%s', id, name, note) AS row FROM ` + name + `)`).Scan(&rows)
	})
	return rows
}

// restore fails unless the file then has the version's rows.
func (s *survey) restore(version string, flags ...string) {
	s.t.Helper()
	before := s.read("places/base.gpkg")
	if s.must(append([]string{"restore", s.collection, "--version", version}, flags...)...); s.read("places/base.gpkg") == before && flags == nil {
		return // a migration leaves a file as it was
	}
	out := s.root + ".csv"
	s.must("export", s.collection, "--version", version, "-o", out)
	_, rows, err := readRows(out)
	s.ok(err)
	var want []string
	for _, row := range rows {
		want = append(want, row["id"]+","+row["name"]+","+row["note"])
	}
	if got, want := s.layer("places"), strings.Join(slices.Sorted(slices.Values(want)), " | "); got != want {
		at := 0
		for at < min(len(got), len(want)) && got[at] == want[at] {
			at++
		}
		at = max(at-40, 0)
		s.t.Fatalf("after restoring %s, the file has\n%.120s, not\n%.120s", version, got[at:], want[at:])
	}
}

func (s *survey) writeFill() {
	s.write("migrations/0001_fill.star", `
def upgrade(ctx):
    ctx.fill_column("places", "note", value = "filled")
    ctx.enforce_column("places", "checked", "string")

def downgrade(ctx):
    ctx.delete_column("places", "checked")
`)
}

// A migration's values outlive its rollback, and the file that was added before it never had them.
func TestARestoreDoesNotTakeAFileToHoldWhatAMigrationWrote(t *testing.T) {
	s := newSurvey(t, t.TempDir(), false, "--key", "id")
	first := s.read("places/base.gpkg")
	s.writeFill()
	s.must("migrate")
	s.must("rollback")
	s.sql(`UPDATE places SET name = 'mill' WHERE id = 1`)
	s.add()
	edited := s.currentVersion("places")
	versions := s.versions()
	s.must("version", "rollback", "places", versions[len(versions)-2])
	s.write("places/base.gpkg", first)
	s.add()
	s.restore(edited)
}

func TestRandomRestoresGiveAGeoPackageTheVersionsRows(t *testing.T) {
	quickly(t, 8, 14)
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		keyed, layered := rapid.Bool().Draw(t, "key"), rapid.IntRange(0, 3).Draw(t, "layers") == 3
		s := newSurvey(t, parent, layered, map[bool][]string{true: {"--key", "id"}}[keyed]...)
		defer os.RemoveAll(s.root)
		version := func(t *rapid.T) string {
			return rapid.SampledFrom(s.must("version", "list", s.collection).Data.Versions).Draw(t, "version").Version
		}
		change := func(t *rapid.T) {
			s.restore(s.currentVersion(s.collection))
			for range rapid.IntRange(1, 2).Draw(t, "edits") {
				s.lastID++
				edits := map[string]string{
					"change":   `UPDATE places SET name = 'site NEW' WHERE id = OLD`,
					"clear":    `UPDATE places SET note = NULL WHERE id = OLD`,
					"move":     `UPDATE places SET geom = (SELECT geom FROM places ORDER BY geom LIMIT 1) WHERE id = OLD`,
					"delete":   `DELETE FROM places WHERE id = OLD`,
					"insert":   `INSERT INTO places (geom, name, id) SELECT geom, name, NEW FROM places LIMIT 1`,
					"renumber": `UPDATE places SET fid = -fid; UPDATE places SET fid = 1 - fid`,
					"resave":   `VACUUM`,
					"column":   `ALTER TABLE places ADD COLUMN cNEW TEXT DEFAULT 'x'`,
				}
				if !keyed {
					edits["repeat"] = `INSERT INTO places (geom, name, id) SELECT geom, name, id FROM places WHERE id = OLD`
				}
				edit := edits[rapid.SampledFrom(slices.Sorted(maps.Keys(edits))).Draw(t, "edit")]
				s.sql(strings.NewReplacer("OLD", fmt.Sprint(rapid.IntRange(1, 8).Draw(t, "id")), "NEW", fmt.Sprint(s.lastID)).Replace(edit))
			}
			// A migration that is applied again makes another column of the same name.
			r := s.run("add", s.path("places/base.gpkg"))
			if why := fmt.Sprint(r.Errors); strings.Contains(why, "cells are now empty") || strings.Contains(why, "column checked has been dropped") {
				s.add("--force")
			} else if !r.Success {
				t.Fatalf("the add failed: %v", r.Errors)
			}
		}
		restore := func(t *rapid.T) { s.restore(version(t)) }
		actions := map[string]func(*rapid.T){
			"edit": change, "edit again": change, "restore": restore, "restore again": restore,
			"restore one asset": func(t *rapid.T) { s.restore(version(t), "--asset", "base.gpkg", "--force") },
			"version rollback":  func(t *rapid.T) { s.must("version", "rollback", s.collection, version(t), "--force") },
			"": func(t *rapid.T) {
				if layered && s.layer("roads") != "1,high,seen | 2,low,seen" {
					t.Fatalf("the other layer has %s", s.layer("roads"))
				}
			},
		}
		if !layered {
			s.writeFill()
			actions["fill"] = func(*rapid.T) { s.must("migrate") }
			actions["fill and roll back"] = func(*rapid.T) { s.must("migrate"); s.must("rollback") }
		}
		t.Repeat(actions)
	})
}
