package layout

import (
	"context"
	"errors"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/format/parquet/pq"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/parallel"
	"github.com/firn/firn/internal/rows/delta"
)

// Target says where and how rows are written.
type Target struct {
	Store storage.Store
	// Meta is the table as the commit will leave it.
	Meta    table.Metadata
	Derived Derived
	// Cells partitions on the first Width characters of a geohash. With no width, and for assets
	// too small to fill their cells, files go under Plain, which has no fields.
	Cells, Plain iceberg.PartitionSpec
	Width        int
	// NextLocation names each file before it is created, so that the caller can clean up.
	NextLocation func(key string) string
	Progress     func(rows int64)
}

// Partition gives a file's spec and partition values. An empty cell is that of rows with no geohash.
func (to Target) Partition(partitioned bool, cell string) (iceberg.PartitionSpec, map[int]any) {
	switch {
	case !partitioned || to.Cells.NumFields() == 0:
		return to.Plain, nil
	case cell == "":
		return to.Cells, map[int]any{to.Cells.Field(0).FieldID: nil}
	}
	return to.Cells, map[int]any{to.Cells.Field(0).FieldID: cell}
}

// file is a data file in the making.
type file struct {
	key    string
	width  int
	cell   string
	writer *lake.DataWriter
	result iceberg.DataFile
}

// piece is an encoded row group on its way to its file.
type piece struct {
	file  *file
	group *pq.Group
	rows  int
	last  bool
}

// closingAtOnce is how many files are synced or uploaded while later ones are encoded.
const closingAtOnce = 8

// Write sorts the rows into data files. No file holds rows of two assets, so it returns them by asset.
func (s *Sorter) Write(ctx context.Context, to Target) (map[string][]iceberg.DataFile, error) {
	s.sortHeld(0)
	if lake.IsOnObjectStore(to.Meta) { // larger groups compress better, and take fewer requests
		s.setGroupSize(2)
	}
	extra, footer := s.extraFields(to.Meta), map[string]string(nil)
	if extra != nil {
		footer = delta.Footer(s.schema.Fields())
	}
	complete, err := s.newCompletion(iceberg.NewSchema(0, append(to.Meta.CurrentSchema().Fields(), extra...)...), to)
	if err != nil {
		return nil, err
	}
	var files []*file
	var closing errgroup.Group
	closing.SetLimit(closingAtOnce)
	err = parallel.InOrder(ctx, s.workers(s.groupBytes), func(submit func(parallel.Task[piece]) error) error {
		for _, key := range s.keys() {
			if err := s.route(ctx, key, complete, to, submit); err != nil {
				return err
			}
		}
		return nil
	}, func(p piece) (err error) {
		f := p.file
		if f.writer == nil {
			if f.writer, err = lake.NewDataWriter(ctx, to.Store, to.Meta, to.NextLocation(f.key), extra...); err != nil {
				return err
			}
			files = append(files, f)
		}
		if err := f.writer.Append(p.group); err != nil {
			return err
		}
		to.Progress(int64(p.rows))
		if p.last {
			closing.Go(func() error { return f.finish(to, footer) })
		}
		return nil
	})
	err = errors.Join(err, closing.Wait())
	written := map[string][]iceberg.DataFile{}
	for _, f := range files {
		if written[f.key] = append(written[f.key], f.result); f.result == nil {
			f.writer.Abort()
		}
	}
	return written, err
}

// route cuts an asset's rows into row groups and files. The curve leaves a partition at most
// once before it has finished it, so no more than two files are open.
func (s *Sorter) route(ctx context.Context, key string, complete *completion, to Target, submit func(parallel.Task[piece]) error) error {
	type partition struct {
		*cutter
		rowsLeft int64
	}
	a, width := s.assets[key], to.Width
	counts := a.partitions(width)
	if int64(len(counts))*barelyFilled > a.Rows {
		width, counts = 0, map[string]int64{"": a.Rows}
	}
	targetBytes := to.Meta.Properties().GetInt(table.WriteTargetFileSizeBytesKey, table.WriteTargetFileSizeBytesDefault)
	open := func(cell string) *partition {
		p, next, fileBytes := &partition{rowsLeft: counts[cell]}, &file{key: key, width: width, cell: cell}, 0
		p.cutter = s.newCutter(func(g *group) error {
			fileBytes += g.bytes
			made := piece{file: next, rows: len(g.records), last: p.rowsLeft == 0 || fileBytes >= targetBytes}
			if made.last {
				next, fileBytes = &file{key: key, width: width, cell: cell}, 0
			}
			return submit(func() (_ piece, err error) {
				made.group, err = complete.encode(g, key)
				return made, err
			})
		})
		return p
	}
	partitions := map[string]*partition{}
	var p *partition
	var lastCell uint64
	return s.visitSorted(ctx, a, func(record []byte, position uint64) error {
		if p == nil || width > 0 && position>>geo.CellShift != lastCell {
			cell := geohash(position, width)
			if p, lastCell = partitions[cell], position>>geo.CellShift; p == nil {
				p = open(cell)
				partitions[cell] = p
			}
		}
		p.rowsLeft--
		if err := p.add(record, position); err != nil || p.rowsLeft > 0 {
			return err
		}
		return p.flush()
	})
}

func (f *file) finish(to Target, footer map[string]string) (err error) {
	spec, partition := to.Partition(f.width > 0, f.cell)
	if f.result, err = f.writer.Close(spec, partition, footer); err == nil {
		f.writer = nil // its footer is large
	}
	return err
}
