package history

import (
	"context"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/storage"
)

// fileUses works out which files a table needs. It reads each immutable file once, however many
// snapshots share it and however often it is asked.
type fileUses struct {
	store storage.Store

	mu sync.Mutex
	// manifests and names are by snapshot id; contents is by manifest or asset list.
	manifests map[int64][]string
	names     map[int64][]usedFile
	contents  map[string][]usedFile
}

type usedFile struct {
	location string
	size     int64 // zero if unknown
}

func newFileUses(store storage.Store) *fileUses {
	return &fileUses{store: store, manifests: map[int64][]string{}, names: map[int64][]usedFile{}, contents: map[string][]usedFile{}}
}

// of returns the files below the table's location that it needs, by name, with their sizes where known.
func (u *fileUses) of(ctx context.Context, meta table.Metadata) (map[string]int64, error) {
	snapshots := meta.Snapshots()
	reads, readCtx := errgroup.WithContext(ctx)
	reads.SetLimit(16)
	for _, snapshot := range slices.DeleteFunc(slices.Clone(snapshots), func(s table.Snapshot) bool { return u.names[s.SnapshotID] != nil }) {
		reads.Go(func() error { return u.read(readCtx, meta, &snapshot) })
	}
	if err := reads.Wait(); err != nil {
		clear(u.names)
		clear(u.contents) // some were claimed, but never read
		return nil, err
	}
	used := map[string]int64{}
	use := func(files ...usedFile) {
		for _, file := range files {
			if name, inside := storage.Within(meta.Location(), file.location); inside {
				used[name] = file.size
			}
		}
	}
	seen := map[string]bool{}
	for _, snapshot := range snapshots {
		use(u.names[snapshot.SnapshotID]...)
		for _, manifest := range u.manifests[snapshot.SnapshotID] {
			if !seen[manifest] {
				seen[manifest] = true
				use(u.contents[manifest]...)
			}
		}
	}
	for entry := range meta.PreviousFiles() {
		use(usedFile{location: entry.MetadataFile})
	}
	for stats := range meta.Statistics() {
		use(usedFile{stats.StatisticsPath, stats.FileSizeInBytes})
	}
	for stats := range meta.PartitionStatistics() {
		use(usedFile{stats.StatisticsPath, stats.FileSizeInBytes})
	}
	return used, nil
}

func (u *fileUses) read(ctx context.Context, meta table.Metadata, snapshot *table.Snapshot) error {
	files, err := scan.ManifestFiles(ctx, u.store, snapshot)
	if err != nil {
		return err
	}
	own, err := u.readOwn(ctx, meta, snapshot)
	if err != nil {
		return err
	}
	var locations []string
	var unread []iceberg.ManifestFile
	u.mu.Lock()
	for _, file := range files {
		if locations = append(locations, file.FilePath()); u.contents[file.FilePath()] == nil {
			u.contents[file.FilePath()], unread = []usedFile{{file.FilePath(), file.Length()}}, append(unread, file)
		}
	}
	u.manifests[snapshot.SnapshotID], u.names[snapshot.SnapshotID] = locations, append(own, usedFile{location: snapshot.ManifestList})
	u.mu.Unlock()

	manifests, err := scan.ReadManifests(ctx, u.store, unread)
	if err != nil {
		return err
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, manifest := range manifests {
		location := manifest.File.FilePath()
		for _, entry := range manifest.Entries {
			u.contents[location] = append(u.contents[location], usedFile{entry.DataFile().FilePath(), entry.DataFile().FileSizeBytes()})
		}
	}
	return nil
}

// readOwn returns a version's record and its assets without rows.
func (u *fileUses) readOwn(ctx context.Context, meta table.Metadata, snapshot *table.Snapshot) ([]usedFile, error) {
	name := summaryOf(snapshot)[recordKey]
	if name == "" {
		return nil, nil
	}
	r, err := readRecord(ctx, u.store, meta, snapshot)
	if err != nil {
		return nil, err
	}
	own := []usedFile{{location: locationOf(meta, name)}}
	if r.Base != "" {
		own = append(own, usedFile{location: storage.Join(meta.Location(), r.Base)})
	}
	for _, asset := range r.Assets {
		if asset.Stored != "" && !asset.InAssetStore {
			own = append(own, usedFile{storage.Join(meta.Location(), asset.Stored), asset.stored().Size})
		}
	}
	return own, nil
}
