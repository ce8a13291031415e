package collection_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/iceberg-go/catalog"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/iceberg/lake"
)

func (s *shelf) tableFolder(names ...string) string {
	return filepath.Join(append([]string{s.root, "warehouse", "portolake", "roads"}, names...)...)
}

// describeAll spells out what each kept version's record says.
func (s *shelf) describeAll() string {
	versions, err := s.Versions(s.Context(), "roads")
	s.ok(err)
	var all strings.Builder
	for _, version := range versions {
		v := s.open(version.Number)
		assets := map[string]any{}
		for key, a := range v.Assets {
			assets[key] = []any{a.ID, a.Checksum, a.Href, a.Format, a.Rows, a.CRSOverride, a.Stored, a.Fields, a.Untyped, a.Extents}
		}
		s.ok(json.NewEncoder(&all).Encode([]any{assets, v.Schema, v.Geo, v.Rows, v.FormerNames}))
	}
	return all.String()
}

func TestEveryVersionOutlivesFirnsOwnFolder(t *testing.T) {
	for seed := range uint64(3) {
		s, random := newShelf(t), rand.New(rand.NewPCG(seed, 0))
		for step := range 14 {
			key := fmt.Sprint(random.IntN(4), ".csv")
			switch random.IntN(7) {
			case 0:
				s.publish(collection.Publication{Remove: []string{key}})
			case 1:
				if versions, _ := s.Versions(t.Context(), "roads"); len(versions) > 0 {
					s.rollback(versions[random.IntN(len(versions))].Number)
				}
			case 2:
				_, err := s.Prune(t.Context(), "roads", collection.PruneOptions{Keep: 2})
				s.ok(err)
			default:
				s.add(s.text(key, fmt.Sprintf("id,lon,lat,c%d\n%d,1,%d,x\n", random.IntN(5), step, step)))
			}
		}
		want := s.describeAll()
		s.ok(os.RemoveAll(s.tableFolder("_firn")))
		s.equal("from the backups", s.describeAll(), want)
		repaired, err := s.Repair(t.Context(), "roads", slices.Values([]string{}))
		s.ok(err)
		s.equal("records", len(repaired.Records), strings.Count(want, "\n"))
		s.equal("repaired", s.describeAll(), want)
	}
}

func TestABackupCostsWhatTheVersionChanged(t *testing.T) {
	s := newShelf(t)
	var files []collection.File
	for i := range 40 {
		files = append(files, s.points(fmt.Sprint(i, ".csv"), i, 1, 1))
	}
	s.add(files...)
	summary := s.add(s.points("7.csv", 100, 2, 1)).View.Snapshot.Summary.Properties
	if size := len(summary["firn.backup"] + summary["firn.backup-diff"]); size == 0 || size > 600 {
		t.Errorf("the backup of one changed file takes %d bytes", size)
	}
}

func (s *shelf) copyOf(backend *collection.Iceberg, key string) (string, error) {
	view, err := backend.Open(s.Context(), "roads", "")
	s.ok(err)
	var out bytes.Buffer
	err = view.CopyAsset(s.Context(), &out, key)
	return out.String(), err
}

func TestAddingAFilePutsItsLostCopyBack(t *testing.T) {
	s := newShelf(t)
	notes := s.text("notes.md", "# one")
	s.add(notes)
	s.ok(os.RemoveAll(s.tableFolder("_firn", "assets")))
	_, err := s.copyOf(s.Iceberg, "notes.md")
	s.fails(err, "firn repair")
	again := s.add(notes)
	s.equal("created", again.Created, false)
	s.equal("notices", again.Notices, "[notes.md: its stored copy was lost, and has been put back]")
	content, err := s.copyOf(s.Iceberg, "notes.md")
	s.ok(err)
	s.equal("content", content, "# one")
}

// cleaning is a catalog that deletes the files which no snapshot names.
type cleaning struct{ catalog.Catalog }

func (cleaning) Limits() lake.CatalogLimits { return lake.CatalogLimits{NoDelete: true} }

func TestCopiesAreKeptOutOfReachOfACatalogThatCleansUp(t *testing.T) {
	s := newShelf(t)
	s.add(s.points("a.csv", 1, 1, 1))
	notes := collection.Publication{Files: []collection.File{s.text("notes.md", "# one")}}
	bare := collection.NewIceberg(cleaning{s.Catalog()}, collection.Options{})
	_, err := bare.Publish(t.Context(), "roads", notes)
	s.fails(err, "a copy of notes.md", "asset-store")
	s.equal("unsupported", errors.Is(err, collection.ErrUnsupported), true)

	withStore := func(folder string) *collection.Iceberg {
		return collection.NewIceberg(cleaning{s.Catalog()}, collection.Options{StoreProperties: map[string]string{"asset-store": folder}})
	}
	_, err = withStore(s.tableFolder("copies")).Publish(t.Context(), "roads", notes)
	s.fails(err, "inside the table's own folder")
	_, err = withStore("s3://ann:hunter2@bucket").Publish(t.Context(), "roads", notes)
	s.fails(err, "ann:****@", "without credentials")
	s.Iceberg = withStore(t.TempDir())
	s.publish(notes)
	s.ok(os.RemoveAll(s.tableFolder("_firn")))
	content, err := s.copyOf(s.Iceberg, "notes.md")
	s.ok(err)
	s.equal("content", content, "# one")
	_, err = s.copyOf(bare, "notes.md")
	s.fails(err, "asset-store")
	_, err = s.Repair(t.Context(), "roads", slices.Values([]string{}))
	s.ok(err)
}

func TestTheVersionHintNamesTheCurrentMetadata(t *testing.T) {
	s := newShelf(t)
	check := func(when string) {
		hint, err := os.ReadFile(s.tableFolder("metadata", "version-hint.text")) // before a load could mend it
		s.ok(err)
		s.equal(when, string(hint)+".metadata.json", filepath.Base(s.open("").Table.MetadataLocation()))
	}
	s.add(s.points("a.csv", 0, 1, 1))
	check("first")
	var adds sync.WaitGroup
	for i := range 6 {
		file := s.points(fmt.Sprint(i, ".csv"), i+1, 1, 1)
		adds.Go(func() {
			if _, err := s.try(file); err != nil {
				t.Error(err)
			}
		})
	}
	adds.Wait()
	check("after concurrent adds")
	s.rollback("1.0.0")
	check("after a rollback")
	s.ok(os.WriteFile(s.tableFolder("metadata", "version-hint.text"), []byte("stale"), 0o666))
	s.open("")
	check("after a crash")
}
