package collection_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/storage"
)

func TestTheTableHoldsExactlyTheRowsOfItsAssets(t *testing.T) {
	s := newShelf(t)
	s.equal("first", s.add(s.points("a.csv", 1, 3, 1)).View.Version.Number, "1.0.0")
	again := s.add(s.points("a.csv", 1, 3, 1))
	s.equal("unchanged", []any{again.Created, again.Skipped}, "[false [a.csv]]")
	s.add(s.points("a.csv", 1, 4, 1))
	s.ok(os.Remove(s.path("a.csv"))) // adding a sibling must not need it
	s.add(s.points("b.csv", 7, 2, 1))
	s.equal("rows", s.values("", "id"), "[1 2 3 4 7 8]")
	removed := s.publish(collection.Publication{Remove: []string{"a.csv"}})
	s.equal("after rm", []any{removed.View.Version.Number, removed.View.Rows, s.values("", "id")}, "[1.3.0 2 [7 8]]")
	s.equal("first version", s.values("1.0.0", "id"), "[1 2 3]")
	s.publish(collection.Publication{Remove: []string{"b.csv"}})
	s.equal("emptied", []any{s.values("", "id"), names(s.open("").Schema)}, "[[] [id lon lat geometry]]")
}

func TestNullAndEmptyGeometriesKeepTheirRows(t *testing.T) {
	s := newShelf(t)
	s.add(s.text("a.csv", "id,wkt\n1,POINT (10.40744 57.64911)\n2,\n3,POINT EMPTY\n"))
	s.equal("geohash", s.values("", "geohash_4"), `["u4pr" null null]`)
	s.equal("box", s.values("", "bbox_xmin"), "[10.40744 null null]")
}

func TestUsersKeepTheNamesOfDerivedColumns(t *testing.T) {
	s := newShelf(t)
	s.add(s.text("a.csv", "bbox_xmin,bbox_area,wkt\nmine,5,POINT (1 2)\n"))
	s.add(s.text("b.csv", "GEOHASH_4,firn_asset,wkt\ntheirs,x,POINT (3 4)\n"))
	s.add(s.text("b.csv", "GEOHASH_4,firn_asset,wkt\nagain,y,POINT (3 4)\n"))
	s.equal("own", s.values("", "bbox_xmin"), `["mine" null]`)
	s.equal("own", s.values("", "GEOHASH_4"), `["again" null]`)
	s.equal("ours", s.values("", "firn_bbox_xmin"), "[1.0 3.0]")
	s.equal("ours", s.values("", "firn_firn_asset"), `["a.csv" "b.csv"]`)
}

func TestAFailedAddLeavesNoTrace(t *testing.T) {
	s := newShelf(t)
	good, metres := s.points("a.csv", 1, 3, 1), s.text("b.csv", "id,wkt\n1,POINT (500000 4000000)\n")
	_, err := s.try(good, metres)
	s.fails(err, "b.csv", "--crs")
	s.equal("files", s.stored(), "map[]")

	s.add(good)
	before := s.stored()
	ctx, interrupt := context.WithCancel(t.Context())
	_, err = s.Publish(ctx, "roads", collection.Publication{
		Files: []collection.File{s.points("c.csv", 10, 50000, 1)},
		Progress: func(stage string, _, _ int64) {
			if stage == "writing" {
				interrupt()
			}
		},
	})
	s.equal("interrupted", errors.Is(err, context.Canceled), true)
	dry := s.publish(collection.Publication{Files: []collection.File{s.points("d.csv", 4, 2, 1)}, DryRun: true})
	s.equal("dry run", []any{dry.View.Version.Number, dry.View.Rows}, "[1.1.0 5]")
	s.equal("files", s.stored(), before)
}

func TestConcurrentWritersEachGetAVersion(t *testing.T) {
	s := newShelf(t)
	var writers errgroup.Group
	for i := range 8 {
		// Columns of their own make the writers compete for field ids too.
		file := s.text(fmt.Sprint(i, ".csv"), fmt.Sprintf("id,own%d,wkt\n%d,v%d,POINT (1 2)\n", i%4, i, i))
		writers.Go(func() error { _, err := s.try(file); return err })
	}
	s.ok(writers.Wait())
	versions, err := s.Versions(t.Context(), "roads")
	s.ok(err)
	s.equal("last", []any{len(versions), versions[7].Number, versions[7].AssetCount}, "[8 1.7.0 8]")
	s.equal("rows", s.values("", "id"), "[0 1 2 3 4 5 6 7]")
	s.equal("own", s.values("", "own1"), `["v1" "v5" null null null null null null]`)
	files := 0
	for path := range s.stored() {
		if strings.HasSuffix(path, ".parquet") {
			files++
		}
	}
	s.equal("data files", files, 8)
}

func TestGrowingPastTheThresholdLaysTheTableOutAgain(t *testing.T) {
	s := newShelf(t, collection.Options{Memory: 4 << 20}) // so that the sort goes through disk
	s.add(s.points("a.csv", 0, 60_000, 4))
	s.equal("small", s.open("").Table.Spec().IsUnpartitioned(), true)
	s.add(s.points("b.csv", 60_000, 60_000, 4))
	spec := s.open("").Table.Spec()
	s.equal("transform", spec.Field(0).Transform, "identity")
	s.add(s.points("c.csv", 120_000, 3, 40))
	s.equal("distinct rows", len(slices.Compact(s.values("", "id"))), 120_003)
	for _, name := range []string{"geohash_3", "geohash_4"} {
		s.equal("nulls in "+name, slices.Contains(s.values("", name), "null"), false)
	}
	s.publish(collection.Publication{Remove: []string{"a.csv"}})
	s.equal("shrunk", []any{s.open("").Rows, s.open("").Table.Spec().Equals(spec)}, "[60003 true]")

	s.rollback("1.0.0")
	view := s.open("")
	s.equal("rolled back", []any{view.Table.Spec().IsUnpartitioned(), names(view.Schema)}, "[true [id lon lat geometry]]")
	retired, kept := view.Table.Schema().FindFieldByName("geohash_3")
	s.equal("partition source kept", kept, true)
	s.add(s.points("d.csv", 200_000, 50_000, 80))
	spec = s.open("").Table.Spec()
	s.equal("sparse", []any{spec.Field(0).Transform, spec.Field(0).SourceID()}, []any{"truncate[1]", retired.ID})
	s.equal("rows", len(slices.Compact(s.values("", "id"))), 110_000)
}

// commitOutside rewrites the table as one file, as another engine's compaction would, with a row of its own.
func (s *shelf) commitOutside(edit func(arrow.RecordBatch) arrow.RecordBatch) {
	ctx, txn := s.Context(), s.begin()
	scan, err := scan.New(ctx, txn.Table(), txn.Metadata().CurrentSnapshot())
	s.ok(err)
	defer scan.Close()
	w, err := txn.NewDataWriter(ctx)
	s.ok(err)
	s.ok(scan.Read(ctx, txn.Metadata().CurrentSchema(), func(batch arrow.RecordBatch) error { return w.Write(edit(batch)) }))
	file, err := w.Close(*iceberg.UnpartitionedSpec, nil, nil)
	s.ok(err)
	change := lake.SnapshotChange{Add: []iceberg.DataFile{file}}
	for _, entry := range scan.Files {
		change.Remove = append(change.Remove, entry.DataFile().FilePath())
	}
	_, err = txn.AddSnapshot(ctx, change)
	s.ok(errors.Join(err, lake.Commit(ctx, txn)))
}

func TestAnotherEnginesCommitIsSurvived(t *testing.T) {
	s := newShelf(t)
	s.add(s.points("a.csv", 1, 2, 1), s.points("b.csv", 3, 2, 1), s.points("c.csv", 5, 1, 1))
	s.commitOutside(func(batch arrow.RecordBatch) arrow.RecordBatch {
		if batch.NumRows() == 1 { // c's row becomes one of no asset
			last := int(batch.NumCols()) - 1
			batch, _ = batch.SetColumn(last, columns.Nulls(texts, 1))
		}
		return batch
	})
	view := s.open("")
	s.equal("current", []any{view.Version.Number, view.Drifted, view.Rows}, "[1.0.0 true 5]")
	s.equal("bump", s.publish(collection.Publication{Version: "1.0.1"}).Created, true)
	s.equal("second bump", s.publish(collection.Publication{Version: "1.0.2"}).Created, false)
	s.add(s.points("a.csv", 8, 1, 1))
	s.equal("replaced", s.values("", "id"), "[3 4 5 8]")
	s.publish(collection.Publication{Remove: []string{"b.csv", "c.csv"}})
	s.equal("removed", s.values("", "id"), "[5 8]")
}

func TestAssetsWithoutRowsAreKeptByteForByte(t *testing.T) {
	s := newShelf(t)
	s.add(s.text("notes.md", "# one"))
	s.add(s.text("notes.md", "# two"), s.points("a.csv", 1, 1, 1))
	view := s.open("1.0.0")
	path, _ := storage.LocalPath(storage.Join(view.Table.Location(), view.Assets["notes.md"].Stored))
	content, err := os.ReadFile(path)
	s.ok(err)
	s.equal("bytes", string(content), "# one")
}

func TestLongAssetListsAreSharedBetweenVersions(t *testing.T) {
	s := newShelf(t)
	want := map[string]bool{}
	var files []collection.File
	for i := range 100 {
		files = append(files, s.points(fmt.Sprint(i, ".csv"), i, 1, 1))
		want[files[i].Key] = true
	}
	s.equal("summary", s.add(files...).View.Snapshot.Summary.Properties["portolake.assets"], "{}")
	for i := range 20 {
		key := fmt.Sprint("new", i, ".csv")
		s.publish(collection.Publication{Files: []collection.File{s.points(key, 100+i, 1, 1)}, Remove: []string{files[i].Key}})
		want[key] = true
		delete(want, files[i].Key)
		_, err := s.Prune(t.Context(), "roads", collection.PruneOptions{Keep: 2})
		s.ok(err)
		s.equal("assets", slices.Sorted(maps.Keys(s.open("").Assets)), slices.Sorted(maps.Keys(want)))
	}
}

func TestNumbersAndNamesAreChecked(t *testing.T) {
	s := newShelf(t)
	files := []collection.File{s.points("a.csv", 1, 1, 1)}
	s.publish(collection.Publication{Files: files, Version: "2.0.0"})
	for version, want := range map[string]error{"banana": collection.ErrBadVersion, "2.0.0": collection.ErrUsedVersion, "1.5.0": collection.ErrUsedVersion} {
		_, err := s.Publish(t.Context(), "roads", collection.Publication{Files: files, Force: true, Version: version})
		s.equal(version, errors.Is(err, want), true)
	}
	_, err := s.Publish(t.Context(), "../Mes Données", collection.Publication{Files: files})
	s.fails(err, `"mes-donnees"`)
	_, err = s.Publish(t.Context(), "env/air", collection.Publication{Files: files})
	s.ok(err)
	_, err = s.Publish(t.Context(), "env__air", collection.Publication{Files: files})
	s.fails(err, "env__air", "env/air")
	_, err = s.try(collection.File{Key: "caf\xe9.csv", Path: files[0].Path})
	s.fails(err, "UTF-8", "rename")
	ids, err := s.Collections(t.Context())
	s.ok(err)
	s.equal("collections", ids, "[env/air roads]")
}

func TestAnEditDoesNotSilentlyLoseAGivenCRS(t *testing.T) {
	s := newShelf(t)
	file := s.points("a.csv", 1, 1, 1)
	file.CRS = "EPSG:4269"
	s.add(file)
	edited := s.points("a.csv", 1, 2, 1)
	diff, err := s.open("").CompareFiles(t.Context(), []collection.File{edited}, nil, collection.DiffOptions{})
	s.ok(err)
	defer diff.Close()
	s.equal("schema changes", diff.Schema, "[]")
	s.outcome(s.add(edited), "1.1.0")
	s.equal("CRS", s.open("").Geo.PrimaryColumn().CRS.Code(), "EPSG:4269")
}

func TestAFailedFirstAddLeavesAFileInTheTablesPlace(t *testing.T) {
	s := newShelf(t)
	obstacle := filepath.Join(s.root, "warehouse", "portolake", "roads")
	s.ok(errors.Join(os.MkdirAll(filepath.Dir(obstacle), 0o777), os.WriteFile(obstacle, []byte("mine"), 0o666)))
	_, err := s.try(s.points("a.csv", 1, 1, 1))
	s.fails(err, "roads")
	s.equal("size", s.stored()[obstacle], 4)
}
