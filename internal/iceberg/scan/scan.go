// Package scan reads the rows of a snapshot, with its deletes applied, whichever engine wrote it.
package scan

import (
	"context"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/parallel"
)

// scanBytes bounds the decoded size of the row groups that are read at once.
const scanBytes = 128 << 20

// Scan reads the rows of a snapshot, with its deletes applied. Columns are found by field id, so
// any of the table's schemas, or part of one, can be read from any file. It is safe for concurrent use.
type Scan struct {
	// Files are the data files to read, at first all of them. Narrow the list before reading.
	Files []iceberg.ManifestEntry
	// Possible, if set, skips each file and row group for whose statistics it is false. The
	// rows that are read are not filtered.
	Possible func(file iceberg.DataFile, ranges columns.Ranges) bool
	// Hidden holds, by data file, live rows to read as if they were deleted.
	Hidden map[string]*Positions
	// Computed gives, by field id, the values of columns that no file stores.
	Computed map[int]Compute

	meta    table.Metadata
	store   storage.Store
	remote  bool
	deletes *deleteIndex
	cache   *deleteCache
	handles *handles
	total   Stats

	filesRead, groups, groupsRead atomic.Int64 // of the latest pass
}

// Stats says how much of a snapshot was read. Row groups are counted in the files read.
type Stats struct {
	Files         int64 `json:"files"`
	FilesRead     int64 `json:"files_read"`
	RowGroups     int64 `json:"row_groups"`
	RowGroupsRead int64 `json:"row_groups_read"`
	Bytes         int64 `json:"bytes"`
	BytesRead     int64 `json:"bytes_read"`
}

// Plus adds up two scans.
func (s Stats) Plus(o Stats) Stats {
	return Stats{
		s.Files + o.Files, s.FilesRead + o.FilesRead, s.RowGroups + o.RowGroups,
		s.RowGroupsRead + o.RowGroupsRead, s.Bytes + o.Bytes, s.BytesRead + o.BytesRead,
	}
}

// New lists the files of a snapshot. A nil snapshot has none. The caller must Close the scan.
func New(ctx context.Context, tbl *table.Table, snapshot *table.Snapshot) (*Scan, error) {
	store, err := storage.OfTable(ctx, tbl)
	if err != nil {
		return nil, err
	}
	data, deletes, err := Files(ctx, store, snapshot)
	if err != nil {
		return nil, err
	}
	return OfFiles(ctx, store, tbl.Metadata(), data, deletes), nil
}

// OfFiles is [New] for files that are already listed. The context governs the open files.
func OfFiles(ctx context.Context, store storage.Store, meta table.Metadata, data, deletes []iceberg.ManifestEntry) *Scan {
	_, local := storage.LocalPath(meta.Location())
	s := &Scan{Files: data, meta: meta, store: store, remote: !local, handles: newHandles(ctx, store)}
	s.deletes, s.cache = indexDeletes(s, deletes), newDeleteCache(deleteBytes)
	s.total.Files = int64(len(data))
	for _, entry := range data {
		s.total.Bytes += entry.DataFile().FileSizeBytes()
	}
	return s
}

// Close releases the open files.
func (s *Scan) Close() { s.handles.closeIdle() }

// Stats returns the bytes read so far, and the files and row groups of the latest pass.
func (s *Scan) Stats() Stats {
	stats := s.total
	stats.FilesRead, stats.BytesRead = s.filesRead.Load(), s.handles.bytesRead.Load()
	stats.RowGroups, stats.RowGroupsRead = s.groups.Load(), s.groupsRead.Load()
	return stats
}

// Read passes emit the rows in the given schema, one batch at a time and in the order of the
// files, decoding ahead on every core. Batches are never empty, and emit may keep them.
func (s *Scan) Read(ctx context.Context, schema *iceberg.Schema, emit func(arrow.RecordBatch) error) error {
	wanted := columns.ArrowSchema(schema)
	return parallel.Stream(ctx, func(ctx context.Context, start parallel.Start[arrow.RecordBatch]) error {
		return s.RowGroups(ctx, func(group *RowGroup) error {
			return start(group.Share(), func(ctx context.Context, send func(arrow.RecordBatch) error) error {
				return group.Read(ctx, wanted, send)
			})
		})
	}, emit)
}

// RowGroups visits the row groups that statistics do not rule out, one at a time and in order.
func (s *Scan) RowGroups(ctx context.Context, visit func(*RowGroup) error) error {
	s.filesRead.Store(0)
	s.groups.Store(0)
	s.groupsRead.Store(0)
	entries := slices.DeleteFunc(slices.Clone(s.Files), func(entry iceberg.ManifestEntry) bool {
		return s.Possible != nil && !s.Possible(entry.DataFile(), s.FileRanges(entry.DataFile()))
	})
	if err := s.checkDeletes(entries); err != nil {
		return err
	}
	return parallel.Stream(ctx, func(_ context.Context, start parallel.Start[*dataFile]) error {
		for _, entry := range entries {
			if err := start(s.share(), func(ctx context.Context, send func(*dataFile) error) error {
				file, err := s.openData(ctx, entry)
				if err != nil {
					return err
				}
				return send(file)
			}); err != nil {
				return err
			}
		}
		return nil
	}, func(file *dataFile) error {
		s.filesRead.Add(1)
		s.groups.Add(int64(len(file.parquet.Meta.RowGroups)))
		for _, group := range file.rowGroups() {
			if s.Possible != nil && !s.Possible(file.DataFile, group.Ranges) {
				continue
			}
			s.groupsRead.Add(1)
			if err := visit(group); err != nil {
				return err
			}
		}
		return nil
	})
}

// share is the least part of a run that one read takes. Object stores need many in flight.
func (s *Scan) share() float64 {
	atOnce := runtime.GOMAXPROCS(0) + 2
	if s.remote {
		atOnce += transfers
	}
	return 1 / float64(atOnce)
}
