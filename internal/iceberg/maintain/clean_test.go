package maintain

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

func TestExpiryFollowsTheRetentionPolicy(t *testing.T) {
	const day = 24 * 60 * 60 * 1000
	// Snapshot n is n days old. Main runs from 9 to 1, a branch from 9 through 16 to 14, and 12 and 3 are on none.
	parents := map[int64]int64{9: 0, 8: 9, 7: 8, 6: 7, 4: 6, 1: 4, 16: 9, 14: 16, 12: 9, 3: 9}
	for _, c := range []struct {
		props, refs, want string
	}{
		{"", "", "[6 7 8 9 12 14 16] []"},
		{`"history.expire.min-snapshots-to-keep": "4"`, "", "[8 9 12 14 16] []"},
		{`"history.expire.max-snapshot-age-ms": "1"`, "", "[3 4 6 7 8 9 12 14 16] []"},
		{"", `, "t": {"type": "tag", "snapshot-id": 7}`, "[6 8 9 12 14 16] []"},
		{"", `, "t": {"type": "tag", "snapshot-id": 7, "max-ref-age-ms": 5}`, "[6 7 8 9 12 14 16] [t]"},
		{`"history.expire.max-ref-age-ms": "5"`, `, "b": {"type": "branch", "snapshot-id": 14}`, "[6 7 8 9 12 14 16] [b]"},
		{"", `, "b": {"type": "branch", "snapshot-id": 14}`, "[6 7 8 9 12 16] []"},
		{"", `, "b": {"type": "branch", "snapshot-id": 14, "min-snapshots-to-keep": 3}`, "[6 7 8 12] []"},
		{`"history.expire.max-snapshot-age-ms": "30d"`, "", "set it to a whole number"},
	} {
		now, snapshots := time.Now(), []string{}
		for id, parent := range parents {
			snapshots = append(snapshots, fmt.Sprintf(`{"snapshot-id": %d, "parent-snapshot-id": %d, "timestamp-ms": %d, "manifest-list": "l"}`, id, parent, now.UnixMilli()-id*day))
		}
		meta, err := table.ParseMetadataString(fmt.Sprintf(`{
			"format-version": 1, "table-uuid": "9c12d441-03fe-4693-9a96-a0705ddf69c1", "location": "l", "last-updated-ms": %d, "last-column-id": 1,
			"schema": {"type": "struct", "fields": []}, "partition-spec": [], "current-snapshot-id": 1, "properties": {%s},
			"refs": {"main": {"type": "branch", "snapshot-id": 1}%s}, "snapshots": [%s]}`, now.UnixMilli(), c.props, c.refs, strings.Join(snapshots, ",")))
		if err != nil {
			t.Fatal(err)
		}
		e, err := planExpiry(meta, now, nil)
		if got := fmt.Sprint(slices.Sorted(slices.Values(e.snapshots)), e.refs, err); !strings.Contains(got, c.want) {
			t.Errorf("%s%s: got %s, want %s", c.props, c.refs, got, c.want)
		}
	}
}

func onDisk(t *testing.T) *fixture {
	f := newFixture(t, t.TempDir(), nil)
	t.Cleanup(func() { f.ok(lake.Close(f.cat)) })
	return f
}

func TestOnlyWhatNothingNeedsIsDeleted(t *testing.T) {
	f := onDisk(t)
	f.appendFiles(5)
	statistics := func(name string) {
		f.plant(name)
		f.change(func(txn *lake.Txn) error {
			id := txn.Metadata().CurrentSnapshot().SnapshotID
			return txn.Apply(
				table.NewSetStatisticsUpdate(table.StatisticsFile{SnapshotID: id, StatisticsPath: f.path(name), BlobMetadata: []table.BlobMetadata{}}),
				table.NewSetPartitionStatisticsUpdate(table.PartitionStatisticsFile{SnapshotID: id, StatisticsPath: f.path(name + ".parquet")}))
		})
		f.plant(name + ".parquet")
	}
	statistics("metadata/old.stats")
	f.apply(Compact)
	statistics("metadata/new.stats")
	for _, name := range []string{"data/p=1/orphan.parquet", "metadata/torn.metadata.json", "metadata/version-hint.text", "notes/readme.txt", "_firn/records/r.json.gz"} {
		f.plant(name)
	}
	f.age()
	f.plant("data/running-writer.parquet")
	f.expireAll()

	planned, done := f.run(Options{}), f.apply()
	f.equal([]any{planned.Expiry, planned.Orphans}, []any{done.Expiry, done.Orphans})
	f.equal([]int{done.Expiry.Snapshots, done.Expiry.Files.Count, done.Orphans.Count}, []int{5, 3*5 + 2, 2})
	for name, want := range map[string]bool{
		"metadata/old.stats": false, "metadata/old.stats.parquet": false, "data/p=1/orphan.parquet": false, "metadata/torn.metadata.json": false,
		"metadata/new.stats": true, "metadata/new.stats.parquet": true, "metadata/version-hint.text": true, "notes/readme.txt": true,
		"_firn/records/r.json.gz": true, "data/running-writer.parquet": true,
	} {
		f.equal([]any{name, f.has(name)}, []any{name, want})
	}
	f.check()
	f.equal(f.apply().Due(), false)
}

func TestReadersOutlastACompactionOfAnIdleTable(t *testing.T) {
	f := newFixture(t, "", nil)
	f.appendFiles(5)
	read := f.table().CurrentSnapshot().SnapshotID
	f.apply()
	meta := f.table().Metadata()
	aged := agedBefore{meta, meta.CurrentSnapshot().SnapshotID}
	for wait, want := range map[time.Duration]bool{time.Minute: false, 2 * time.Hour: true} {
		e, err := planExpiry(aged, time.Now().Add(wait), nil)
		f.equal([]any{slices.Contains(e.snapshots, read), err}, []any{want, nil})
	}
}

// agedBefore makes all snapshots but one very old.
type agedBefore struct {
	table.Metadata
	young int64
}

func (m agedBefore) SnapshotByID(id int64) *table.Snapshot {
	snapshot := *m.Metadata.SnapshotByID(id)
	if id != m.young {
		snapshot.TimestampMs = 1
	}
	return &snapshot
}

func TestAFileIsKnownByAnySpelling(t *testing.T) {
	f := onDisk(t)
	link := filepath.Join(t.TempDir(), "link")
	f.ok(os.Symlink(f.path("."), link))
	names := map[string]string{"data/a b/1.parquet": "file:" + f.path("data/a%20b/1.parquet"), "data/2.parquet": link + "/data/2.parquet", "data/3 .parquet": f.path("data/3%20.parquet")}
	f.commit(func(txn *lake.Txn) (files []iceberg.DataFile) {
		for name, location := range names {
			f.plant(name)
			builder, err := iceberg.NewDataFileBuilder(txn.Metadata().PartitionSpec(), iceberg.EntryContentData, location, iceberg.ParquetFile, map[int]any{1000: int32(0)}, nil, nil, 1, 1)
			f.ok(err)
			files = append(files, builder.Build())
		}
		return files
	})
	f.age()
	f.equal(f.apply(Orphans).Orphans, Files{})
	name, inside := storage.Within("s3://bucket/t", "s3a://bucket/t/data/f")
	f.equal([]any{name, inside}, []any{"data/f", true})
}

func TestTablesThatShareAFolderKeepEachOthersFiles(t *testing.T) {
	for name, share := range map[string]func(f *fixture) *fixture{
		"location": func(f *fixture) *fixture { return f.beside("u", f.table().Location(), nil) },
		"nested":   func(f *fixture) *fixture { return f.beside("u", f.table().Location()+"/data/u", nil) },
		"data path": func(f *fixture) *fixture {
			return f.beside("u", "", map[string]string{table.WriteDataPathKey: f.table().Location() + "/data"})
		},
		"other catalog": func(f *fixture) *fixture { return onDisk(t).beside("u", f.table().Location(), nil) },
	} {
		t.Run(name, func(t *testing.T) {
			f := onDisk(t)
			other := share(f)
			f.append(0, 1)
			other.append(0, 2)
			f.age()
			r := f.apply()
			f.equal([]any{r.Orphans.Count, noticed(r, "uses this folder too")}, []any{0, true})
			f.check()
			other.check()
		})
	}
}

func TestAFileCommittedDuringTheSweepIsSpared(t *testing.T) {
	f := onDisk(t)
	f.append(0, 1)
	txn := lake.On(f.cat, f.table())
	file := f.write(txn, txn.Metadata().CurrentSchema(), 0, []string{`{"key": 2, "part": 0, "serial": 2}`})
	f.age()
	sweep, err := PlanSweep(f.ctx, f.cat, f.table(), f.table().Metadata(), SweepOptions{OrphanAge: LeastOrphanAge})
	f.ok(err)
	f.equal(sweep.Orphans().Count, 1)
	f.commit(func(*lake.Txn) []iceberg.DataFile { return []iceberg.DataFile{file} })
	f.model[2] = row{2, 0, 2}
	f.ok(sweep.Delete(f.ctx, f.cat))
	f.check()
}

func TestNothingIsDeletedWithoutGCOrPastAnUnreadableManifest(t *testing.T) {
	f := onDisk(t)
	f.appendFiles(2)
	f.plant("data/orphan.parquet")
	f.age()
	f.expireAll()
	f.set("gc.enabled", "FALSE")
	f.equal(f.apply().Due(), false)

	f.set("gc.enabled", "true")
	f.set(table.MinSnapshotsToKeepKey, "2")
	first, _ := storage.LocalPath(f.table().Metadata().Snapshots()[0].ManifestList)
	f.ok(os.Remove(first))
	_, err := Run(f.ctx, f.cat, []table.Identifier{f.ident}, Options{Apply: true})
	f.equal([]bool{errors.Is(err, os.ErrNotExist), f.has("data/orphan.parquet")}, []bool{true, true})
}
