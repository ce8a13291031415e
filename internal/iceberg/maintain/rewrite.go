package maintain

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/firn/firn/internal/format/parquet/pq"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/parallel"
)

const (
	groupRows, groupBytes = 60_000, 8 << 20 // of a row group, before it is encoded
	// busyBytes is the size of a group that can keep every core busy. Smaller groups are rewritten concurrently.
	busyBytes = 32 << 20
)

// rewriteAll rewrites every group. It records the files that each has written even if it fails.
func (p *plan) rewriteAll(ctx context.Context, groups []*group, done func(bytes int64)) error {
	rewrites, stopped := errgroup.WithContext(ctx)
	room, least := semaphore.NewWeighted(busyBytes), int64(busyBytes/min(2*runtime.GOMAXPROCS(0), transfers))
	var mu sync.Mutex
	for _, g := range groups {
		deletes, weight := p.deletesOfGroup(g), g.bytes
		for _, entry := range deletes {
			weight += entry.DataFile().FileSizeBytes()
		}
		weight = min(max(weight, least), busyBytes)
		if room.Acquire(stopped, weight) != nil {
			break
		}
		rewrites.Go(func() error {
			defer room.Release(weight)
			if err := p.rewrite(stopped, g, deletes); err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			done(g.bytes)
			return nil
		})
	}
	return cmp.Or(rewrites.Wait(), ctx.Err())
}

func (p *plan) deletesOfGroup(g *group) (deletes []iceberg.ManifestEntry) {
	seen := map[iceberg.ManifestEntry]bool{}
	for _, entry := range g.files {
		for _, d := range p.deletesOf(entry) {
			if !seen[d] {
				seen[d], deletes = true, append(deletes, d)
			}
		}
	}
	return deletes
}

// rewrite reads a group's rows in order, and encodes them on every core.
func (p *plan) rewrite(ctx context.Context, g *group, deletes []iceberg.ManifestEntry) error {
	meta, first := storedForm(p.meta), g.files[0].DataFile()
	compression, err := lake.DataCompression(meta)
	if err != nil {
		return err
	}
	var w *lake.DataWriter
	defer func() {
		if w != nil {
			w.Abort()
		}
	}()
	finish := func() error {
		if w == nil {
			return nil
		}
		file, err := w.Close(*p.meta.PartitionSpecByID(int(first.SpecID())), first.Partition(), nil)
		if err == nil {
			g.written, w = append(g.written, file), nil
		}
		return err
	}
	rows := scan.OfFiles(ctx, p.store, p.meta, g.files, deletes)
	defer rows.Close()
	err = parallel.InOrder(ctx, runtime.GOMAXPROCS(0), func(submit func(parallel.Task[*pq.Group]) error) error {
		return inRowGroups(func(emit func(arrow.RecordBatch) error) error { return p.read(ctx, rows, meta.schema, emit) }, func(batches []arrow.RecordBatch) error {
			return submit(func() (*pq.Group, error) {
				batch, err := columns.Concatenate(batches)
				if err != nil {
					return nil, err
				}
				return pq.Encode(batch, compression)
			})
		})
	}, func(encoded *pq.Group) (err error) {
		if w == nil {
			if w, err = lake.NewDataWriter(ctx, p.store, meta, lake.DataLocation(meta, uuid.NewString()+".parquet")); err != nil {
				return err
			}
		}
		if err := w.Append(encoded); err != nil || w.Size() < p.target/4*5 {
			return err
		}
		return finish() // the old files were packed tighter than these
	})
	if err != nil {
		return err
	}
	if err := finish(); err != nil {
		return err
	}
	return g.checkRows(len(deletes) > 0)
}

// checkRows is a final check of the row count before the old files are replaced.
func (g *group) checkRows(hasDeletes bool) error {
	var before, after int64
	for _, entry := range g.files {
		before += entry.DataFile().Count()
	}
	for _, file := range g.written {
		after += file.Count()
	}
	if after > before || after < before && !hasDeletes {
		return fmt.Errorf("rewriting %s and the files with it gave %d rows for %d", g.files[0].DataFile().FilePath(), after, before)
	}
	return nil
}

// inRowGroups calls emit with the batches that make up each row group.
func inRowGroups(read func(emit func(arrow.RecordBatch) error) error, emit func([]arrow.RecordBatch) error) error {
	var batches []arrow.RecordBatch
	var rows, bytes int64
	flush := func() error {
		full := batches
		if batches, rows, bytes = nil, 0, 0; len(full) == 0 {
			return nil
		}
		return emit(full)
	}
	err := read(func(batch arrow.RecordBatch) error {
		width := 1 + columns.Size(batch)/batch.NumRows()
		for at := int64(0); at < batch.NumRows(); {
			n := min(batch.NumRows()-at, groupRows-rows, (groupBytes-bytes)/width+1)
			batches = append(batches, batch.NewSlice(at, at+n))
			if at, rows, bytes = at+n, rows+n, bytes+n*width; rows == groupRows || bytes >= groupBytes {
				if err := flush(); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}
