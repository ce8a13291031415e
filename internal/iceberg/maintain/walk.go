package maintain

import (
	"context"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/parallel"
)

// transfers is how many small files are read or deleted at once.
const transfers = 16

// File is a file that a snapshot needs.
type File struct {
	Location string
	Size     int64 // zero if unknown
	// Entry is set for a data or delete file.
	Entry iceberg.ManifestEntry
	// Err is set if the file names others, and could not be read.
	Err error
}

// OwnFiles lists the files that a snapshot needs and Iceberg does not know of.
type OwnFiles func(ctx context.Context, store storage.Store, snapshot *table.Snapshot) []File

// Walker finds the files that snapshots need. It reads each manifest once, however many snapshots
// share it, and remembers only its name.
type Walker struct {
	Store storage.Store
	Own   OwnFiles // may be nil

	seen map[string]bool
}

// Walk visits the files of the snapshots, one at a time and in order. A manifest and its files are
// visited only with the first snapshot that has it, in this walk or an earlier one.
func (w *Walker) Walk(ctx context.Context, snapshots []table.Snapshot, visit func(*table.Snapshot, File) error) error {
	if w.seen == nil {
		w.seen = map[string]bool{}
	}
	return parallel.Stream(ctx, func(ctx context.Context, start parallel.Start[found]) error {
		return w.lists(ctx, snapshots, func(list found) error {
			if err := start(0, func(_ context.Context, send func(found) error) error { return send(list) }); err != nil {
				return err
			}
			for _, manifest := range list.manifests {
				if w.seen[manifest.FilePath()] {
					continue
				}
				w.seen[manifest.FilePath()] = true
				// A decoded manifest entry is tens of times larger than a stored one.
				share := max(1.0/transfers, float64(manifest.Length())/(4<<20))
				if err := start(share, func(ctx context.Context, send func(found) error) error {
					return send(found{snapshot: list.snapshot, files: w.contents(ctx, manifest)})
				}); err != nil {
					return err
				}
			}
			return nil
		})
	}, func(f found) error {
		for _, file := range f.files {
			if err := visit(f.snapshot, file); err != nil {
				return err
			}
		}
		return nil
	})
}

type found struct {
	snapshot  *table.Snapshot
	files     []File
	manifests []iceberg.ManifestFile
}

// lists reads each snapshot's manifest list and own files.
func (w *Walker) lists(ctx context.Context, snapshots []table.Snapshot, use func(found) error) error {
	return parallel.Stream(ctx, func(_ context.Context, start parallel.Start[found]) error {
		for i := range snapshots {
			if err := start(1.0/transfers, func(ctx context.Context, send func(found) error) error {
				f := found{snapshot: &snapshots[i]}
				if w.Own != nil {
					f.files = w.Own(ctx, w.Store, f.snapshot)
				}
				list := File{Location: f.snapshot.ManifestList}
				f.manifests, list.Err = scan.ManifestFiles(ctx, w.Store, f.snapshot)
				f.files = append(f.files, list)
				return send(f)
			}); err != nil {
				return err
			}
		}
		return nil
	}, use)
}

func (w *Walker) contents(ctx context.Context, manifest iceberg.ManifestFile) []File {
	read, err := scan.ReadManifests(ctx, w.Store, []iceberg.ManifestFile{manifest})
	files := []File{{Location: manifest.FilePath(), Size: manifest.Length(), Err: err}}
	for _, entry := range read[0].Entries {
		files = append(files, File{Location: entry.DataFile().FilePath(), Size: entry.DataFile().FileSizeBytes(), Entry: entry})
	}
	return files
}
