package collection_test

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/fault"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

// withVersions makes 1.0.0 to 1.<n-1>.0, where 1.i.0 holds the one row i.
func withVersions(t *testing.T, n int) *shelf {
	s := newShelf(t)
	for i := range n {
		s.add(s.points("a.csv", i, 1, 1))
	}
	return s
}

func (s *shelf) prune(keep int, dryRun bool) *collection.Pruned {
	s.Helper()
	pruned, err := s.Prune(s.Context(), "roads", collection.PruneOptions{Keep: keep, DryRun: dryRun})
	s.ok(err)
	return pruned
}

func (s *shelf) numbers() (numbers []string) {
	versions, err := s.Versions(s.Context(), "roads")
	s.ok(err)
	for _, v := range versions {
		numbers = append(numbers, v.Number)
	}
	return numbers
}

func (s *shelf) dataFiles() (count int) {
	for path := range s.stored() {
		if strings.HasSuffix(path, ".parquet") {
			count++
		}
	}
	return count
}

func TestPruneKeepsTheNewestTheCurrentLineAndUsersTags(t *testing.T) {
	s := withVersions(t, 8)
	txn := s.begin()
	s.ok(errors.Join(txn.Tag("audit", s.open("1.0.0").Snapshot.SnapshotID), lake.Commit(t.Context(), txn)))
	s.rollback("1.3.0")
	before := s.stored()
	preview := s.prune(2, true)
	s.equal("files after a dry run", s.stored(), before)
	pruned := s.prune(2, false)
	s.equal("preview", reflect.DeepEqual(preview, pruned), true)
	s.equal("kept", s.numbers(), "[1.0.0 1.2.0 1.3.0 1.6.0 1.7.0]")
	after, freed := s.stored(), int64(0)
	for path, size := range before {
		if _, kept := after[path]; !kept && !strings.HasSuffix(path, ".metadata.json") {
			freed += size
		}
	}
	s.equal("freed", []any{pruned.Bytes, s.dataFiles()}, []any{freed, 5})
	s.rollback("1.7.0")
	s.equal("newer", s.values("", "id"), "[7]")
	s.rollback("1.0.0")
	s.equal("next number", s.add(s.points("a.csv", 9, 1, 1)).View.Version.Number, "1.8.0")
}

func TestPruneDeletesNothingWithoutGC(t *testing.T) {
	s := withVersions(t, 3)
	txn := s.begin()
	s.ok(errors.Join(txn.SetProperties(map[string]string{"gc.enabled": "false"}), lake.Commit(t.Context(), txn)))
	s.equal("freed", s.prune(1, false).Bytes, 0)
	s.equal("left", []any{s.numbers(), s.dataFiles()}, "[[1.2.0] 3]")
}

func TestPruneTellsLitterFromARunningAdd(t *testing.T) {
	s := withVersions(t, 1)
	folder, _ := storage.LocalPath(s.open("").Table.Location())
	plant := func(name string, age time.Duration) string {
		path := filepath.Join(folder, name)
		s.ok(errors.Join(os.WriteFile(path, []byte("x"), 0o666), os.Chtimes(path, time.Now(), time.Now().Add(-age))))
		return path
	}
	plant("_firn/runs/0123abcd", 0)
	fate := map[string]bool{
		plant("data/young.parquet", time.Hour): true, plant("data/old.parquet", 100*time.Hour): false,
		plant("data/firn-0123abcd-dead.parquet", 0): false, plant("README", 100*time.Hour): true,
	}
	// The prune runs when the add has written its files, and is about to commit.
	fault.Hook = func(step, _ string) error {
		if step == "catalog" {
			fault.Hook = nil
			s.prune(1, false)
		}
		return nil
	}
	s.add(s.points("b.csv", 5, 1, 1))
	s.equal("rows", s.values("", "id"), "[0 5]")
	for path, want := range fate {
		_, kept := s.stored()[path]
		s.equal(path, kept, want)
	}
}

func TestAnInterruptedPruneIsFinishedByTheNext(t *testing.T) {
	s := withVersions(t, 4)
	fault.Hook = func(step, target string) error {
		if step == "remove" && strings.HasSuffix(target, ".parquet") {
			return errors.New("disk unplugged")
		}
		return nil
	}
	_, err := s.Prune(t.Context(), "roads", collection.PruneOptions{Keep: 1})
	fault.Hook = nil
	s.fails(err, "prune again")
	s.prune(1, false)
	s.equal("left", []any{s.numbers(), s.dataFiles(), s.values("", "id")}, "[[1.3.0] 1 [3]]")
}
