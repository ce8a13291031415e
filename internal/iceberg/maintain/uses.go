package maintain

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"
	"github.com/zeebo/xxh3"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

// uses is the set of files that a table needs.
//
// It identifies a file only by the last part of its location, which writers make unique. Different spellings of the
// rest therefore do not matter, such as s3a:// for s3://, a symbolic link, or an escaped partition folder. It stores
// only a hash of that name. Either shortcut can keep a file that is not needed, but neither can miss one that is.
type uses struct {
	walker    Walker
	snapshots map[int64]bool
	names     map[uint64]struct{}
}

func newUses(store storage.Store, own OwnFiles) *uses {
	return &uses{Walker{Store: store, Own: own}, map[int64]bool{}, map[uint64]struct{}{}}
}

func nameHash(location string) uint64 {
	name := location[strings.LastIndexAny(location, `/\`)+1:]
	if plain, err := url.PathUnescape(name); err == nil {
		name = plain
	}
	return xxh3.HashString(name)
}

func (u *uses) add(location string) { u.names[nameHash(location)] = struct{}{} }

func (u *uses) has(location string) bool {
	_, ok := u.names[nameHash(location)]
	return ok
}

// addTable adds all that one state of a table needs. After an error the set must not be used.
func (u *uses) addTable(ctx context.Context, meta table.Metadata) error {
	for entry := range meta.PreviousFiles() {
		u.add(entry.MetadataFile)
	}
	for _, file := range statisticsFiles(meta) {
		u.add(file.Location)
	}
	return u.addSnapshots(ctx, meta.Snapshots())
}

func (u *uses) addSnapshots(ctx context.Context, snapshots []table.Snapshot) error {
	snapshots = slices.DeleteFunc(slices.Clone(snapshots), func(s table.Snapshot) bool { return u.snapshots[s.SnapshotID] })
	return u.walker.Walk(ctx, snapshots, func(snapshot *table.Snapshot, file File) error {
		u.snapshots[snapshot.SnapshotID] = true
		u.add(file.Location)
		return file.Err
	})
}

func statisticsFiles(meta table.Metadata) (files []File) {
	for stats := range meta.Statistics() {
		files = append(files, File{Location: stats.StatisticsPath, Size: stats.FileSizeInBytes})
	}
	for stats := range meta.PartitionStatistics() {
		files = append(files, File{Location: stats.StatisticsPath, Size: stats.FileSizeInBytes})
	}
	return files
}

// freedBy returns the sizes, by name, of the files below a folder that other snapshots use and that are not in the
// set.
func (u *uses) freedBy(ctx context.Context, folder string, snapshots []table.Snapshot) (map[string]int64, error) {
	freed, walker := map[string]int64{}, u.walker
	walker.seen = maps.Clone(walker.seen)
	err := walker.Walk(ctx, snapshots, func(_ *table.Snapshot, file File) error {
		if errors.Is(file.Err, fs.ErrNotExist) { // what it named is left as orphans
			return nil
		}
		if name, inside := storage.Within(folder, file.Location); inside && !u.has(name) {
			freed[name] = file.Size
		}
		return file.Err
	})
	return freed, err
}

// DeleteExpired deletes the files that only the expired snapshots needed, without listing the table's
// folder. Kept must hold every remaining snapshot that may share a file with them.
func DeleteExpired(ctx context.Context, txn *lake.Txn, expired, kept []table.Snapshot) error {
	meta := txn.Metadata()
	if len(expired) == 0 || whyKeepFiles(meta, txn.Limits()) != "" {
		return nil
	}
	store, err := txn.Store(ctx)
	if err != nil {
		return err
	}
	used := newUses(store, nil)
	if err := used.addSnapshots(ctx, kept); err != nil {
		return err
	}
	freed, err := used.freedBy(ctx, meta.Location(), expired)
	if err != nil {
		return err
	}
	return removeAll(ctx, store, meta.Location(), slices.Collect(maps.Keys(freed)))
}
