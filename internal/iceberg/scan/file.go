package scan

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/format/parquet/pq"
	"github.com/firn/firn/internal/format/parquet/pqread"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/storage"
)

// dataFile is a Parquet file of rows or deletes, with its footer read.
type dataFile struct {
	iceberg.DataFile
	scan    *Scan
	parquet *pqread.File
	fields  []arrow.Field // the top-level columns, with ids
	mapped  bool          // the ids come from a name mapping
	leaves  map[int]int   // Parquet's column number, by field id
	deletes []*deleteFile
	whole   io.ReaderAt // a small file, which came with its footer

	entry    iceberg.ManifestEntry // of a file of rows
	maskOnce sync.Once
	mask     []byte
	maskErr  error
}

func (s *Scan) openData(ctx context.Context, entry iceberg.ManifestEntry) (*dataFile, error) {
	file, err := s.open(ctx, entry.DataFile(), s.meta.CurrentSchema())
	if err == nil {
		file.entry, file.deletes = entry, s.deletes.of(entry)
	}
	return file, err
}

// open reads a footer. A file without field ids, in a table without a name mapping, is matched to
// the given schema by name.
func (s *Scan) open(ctx context.Context, entry iceberg.DataFile, schema *iceberg.Schema) (*dataFile, error) {
	f := &dataFile{DataFile: entry, scan: s, leaves: map[int]int{}}
	if entry.FileFormat() != iceberg.ParquetFile {
		return nil, f.failed(fmt.Errorf("it is %s, and Firn reads only Parquet; rewrite the table's files as Parquet: %w", entry.FileFormat(), errors.ErrUnsupported))
	}
	err := s.handles.use(entry.FilePath(), func(file storage.File) (err error) {
		var r io.ReaderAt = file
		size := entry.FileSizeBytes()
		if s.remote || size <= footerGuess {
			if r, err = prefetch(file, []span{{max(size-footerGuess, 0), size}}); err != nil {
				return err
			}
		}
		if size <= footerGuess {
			f.whole = r
		}
		f.parquet, err = pqread.Open(ctx, r, size, pqread.Options{})
		return err
	})
	if err != nil {
		return nil, f.failed(err)
	}
	if f.parquet.Rows != entry.Count() {
		return nil, f.failed(fmt.Errorf("it has %d rows, but the table recorded %d", f.parquet.Rows, entry.Count()))
	}
	f.fields = f.parquet.Schema.Fields()
	if f.mapped = !slices.ContainsFunc(f.fields, func(field arrow.Field) bool { return columns.FieldID(field) >= 0 }); f.mapped {
		mapping := s.meta.NameMapping()
		if mapping == nil || entry.ContentType() == iceberg.EntryContentPosDeletes {
			mapping = schema.NameMapping()
		}
		f.fields = withMappedIDs(f.fields, mapping)
	}
	for i, column := range f.parquet.Meta.Schema.Columns() {
		if column.MaxRepetitionLevel() == 0 && column.SchemaNode().FieldID() >= 0 {
			f.leaves[int(column.SchemaNode().FieldID())] = i
		}
	}
	return f, nil
}

func (f *dataFile) failed(err error) error {
	return fmt.Errorf("table file %s: %w", f.FilePath(), err)
}

// column returns the position of a top-level field in the file, or -1.
func (f *dataFile) column(want arrow.Field) int {
	id := columns.FieldID(want)
	return slices.IndexFunc(f.fields, func(have arrow.Field) bool { return columns.FieldID(have) == id })
}

func (f *dataFile) rowGroups() []*RowGroup {
	var groups []*RowGroup
	var firstRow int64
	for i, group := range f.parquet.Meta.RowGroups {
		if group.NumRows > 0 {
			groups = append(groups, &RowGroup{file: f, index: i, firstRow: firstRow})
			firstRow += group.NumRows
		}
	}
	return groups
}

// RowGroup is a part of a data file that can be read on its own, and more than once.
type RowGroup struct {
	file     *dataFile
	index    int
	firstRow int64
}

// File returns the data file that the row group is in.
func (g *RowGroup) File() iceberg.DataFile { return g.file.DataFile }

// Rows is how many rows are stored. Fewer are read if the group has deletes.
func (g *RowGroup) Rows() int64 { return g.stored().NumRows() }

// HasDeletes reports whether a delete file may take rows out of the group.
func (g *RowGroup) HasDeletes() bool {
	return len(g.file.deletes) > 0 || g.file.scan.Hidden[g.file.FilePath()] != nil
}

// FirstRow is the position in the file of the group's first row.
func (g *RowGroup) FirstRow() int64 { return g.firstRow }

// StoredFields returns the file's own top-level columns, with their ids.
func (g *RowGroup) StoredFields() []arrow.Field { return g.file.fields }

// Footer returns the value of a key in the footer of a file that Firn wrote, or "".
func (g *RowGroup) Footer(key string) string {
	if value := g.file.parquet.Meta.KeyValueMetadata().FindValue(key); value != nil && g.file.isOwn() {
		return *value
	}
	return ""
}

func (f *dataFile) isOwn() bool { return strings.HasPrefix(f.parquet.Meta.GetCreatedBy(), "firn") }

// HasField reports whether the file stores a field, at any depth.
func (g *RowGroup) HasField(id int) bool { return hasField(g.file.fields, id) }

func hasField(fields []arrow.Field, id int) bool {
	return slices.ContainsFunc(fields, func(f arrow.Field) bool { return columns.FieldID(f) == id || hasField(columns.Children(f.Type), id) })
}

// Share is the part of a scan's memory and connections, from 0 to 1, that reading the group takes.
func (g *RowGroup) Share() float64 {
	scan := g.file.scan
	share := max(scan.share(), float64(g.stored().TotalByteSize())/scanBytes)
	if scan.deletes.bytes > scan.cache.limit { // the groups being read must not need more than is kept
		share = max(share, float64(bytesOf(g.file.deletes))/float64(scan.cache.limit))
	}
	return share
}

func (g *RowGroup) stored() *metadata.RowGroupMetaData { return g.file.parquet.Meta.RowGroup(g.index) }

// Read passes emit the rows that are not deleted, in order. The schema's fields carry their ids.
func (g *RowGroup) Read(ctx context.Context, schema *arrow.Schema, emit func(arrow.RecordBatch) error) error {
	return g.readLive(ctx, schema, g.file.parquet.ReadRowGroup, emit)
}

// ReadTransient is faster than [RowGroup.Read], but each batch lasts only until emit returns.
func (g *RowGroup) ReadTransient(ctx context.Context, schema *arrow.Schema, emit func(arrow.RecordBatch) error) error {
	return g.readLive(ctx, schema, g.file.parquet.ReadRowGroupTransient, emit)
}

// groupReader reads some columns of a row group, in lasting or transient batches.
type groupReader func(ctx context.Context, r io.ReaderAt, group int, wanted []int, emit func(arrow.RecordBatch) error) error

func (g *RowGroup) readLive(ctx context.Context, schema *arrow.Schema, read groupReader, emit func(arrow.RecordBatch) error) error {
	if !g.HasDeletes() {
		return g.readStored(ctx, schema, read, emit)
	}
	live, err := g.Live(ctx)
	switch {
	case err != nil || !slices.Contains(live, true):
		return err
	case !slices.Contains(live, false):
		return g.readStored(ctx, schema, read, emit)
	}
	return g.ReadStoredTransient(ctx, schema, columns.Copying(live, emit))
}

// ReadStored is [RowGroup.Read] with the deleted rows left in.
func (g *RowGroup) ReadStored(ctx context.Context, schema *arrow.Schema, emit func(arrow.RecordBatch) error) error {
	return g.readStored(ctx, schema, g.file.parquet.ReadRowGroup, emit)
}

// ReadStoredTransient is [RowGroup.ReadTransient] with the deleted rows left in.
func (g *RowGroup) ReadStoredTransient(ctx context.Context, schema *arrow.Schema, emit func(arrow.RecordBatch) error) error {
	return g.readStored(ctx, schema, g.file.parquet.ReadRowGroupTransient, emit)
}

func (g *RowGroup) readStored(ctx context.Context, schema *arrow.Schema, read groupReader, emit func(arrow.RecordBatch) error) error {
	f := g.file
	var wanted []int
	var fields []arrow.Field
	for _, field := range schema.Fields() {
		if at := f.column(field); at >= 0 && !slices.Contains(wanted, at) {
			wanted, fields = append(wanted, at), append(fields, f.fields[at])
		}
	}
	withIDs := arrow.NewSchema(fields, nil)
	var emitErr error
	position := g.firstRow
	err := g.fetch(wanted, func(r io.ReaderAt) error {
		return read(ctx, r, g.index, wanted, func(batch arrow.RecordBatch) (err error) {
			if f.mapped {
				if batch, err = columns.Conform(batch, withIDs, columns.ByName); err != nil {
					return err
				}
			}
			if batch, err = columns.ConformFilled(batch, schema, columns.ByID, f.filler(ctx, position)); err != nil {
				return err
			}
			position += batch.NumRows()
			emitErr = emit(batch)
			return emitErr
		})
	})
	if err != nil && emitErr == nil && ctx.Err() == nil {
		return f.failed(err)
	}
	return err
}

// fetch opens the file to read some top-level columns of the group.
func (g *RowGroup) fetch(wanted []int, read func(io.ReaderAt) error) error {
	if g.file.whole != nil {
		return read(g.file.whole)
	}
	return g.file.scan.handles.use(g.file.FilePath(), func(file storage.File) error {
		if !g.file.scan.remote {
			return read(file)
		}
		var spans []span
		footer := g.file.parquet.Meta
		for _, column := range wanted {
			for _, leaf := range pq.Leaves(footer.Schema, column) {
				start, size := pq.ChunkRange(footer, g.index, leaf)
				spans = append(spans, span{start, min(start+size+headerSlack, g.file.FileSizeBytes())})
			}
		}
		r, err := prefetch(file, spans)
		if err != nil {
			return err
		}
		return read(r)
	})
}

// Encoded returns the stored bytes of each of the layout's columns that can go into another file
// without being decoded, and nil for the others. The layout's fields carry their ids.
func (g *RowGroup) Encoded(ctx context.Context, layout *pq.Layout) ([]*pq.Column, error) {
	if g.HasDeletes() {
		return make([]*pq.Column, len(layout.Fields)), nil
	}
	return g.encoded(ctx, layout, nil)
}

// EncodedLive is [RowGroup.Encoded] for the rows that are not deleted, which it also counts.
func (g *RowGroup) EncodedLive(ctx context.Context, layout *pq.Layout) (encoded []*pq.Column, rows int64, err error) {
	var live []bool
	if rows = g.Rows(); g.HasDeletes() {
		if live, err = g.Live(ctx); err != nil {
			return nil, 0, err
		}
		if rows = countLive(live); rows == 0 {
			return make([]*pq.Column, len(layout.Fields)), 0, nil
		}
	}
	encoded, err = g.encoded(ctx, layout, live)
	return encoded, rows, err
}

// encoded takes the rows marked in keep, or all of them if that is nil.
func (g *RowGroup) encoded(ctx context.Context, layout *pq.Layout, keep []bool) ([]*pq.Column, error) {
	root := g.file.parquet.Meta.Schema.Root()
	encoded := make([]*pq.Column, len(layout.Fields))
	if !g.file.isOwn() {
		return encoded, nil
	}
	var wanted, positions []int
	var fields []arrow.Field
	for i, field := range layout.Fields {
		if at := g.file.column(field); at >= 0 && layout.Fits(i, root.Field(at)) {
			wanted, positions, fields = append(wanted, at), append(positions, i), append(fields, field)
		}
	}
	if wanted == nil {
		return encoded, nil
	}
	err := g.fetch(wanted, func(r io.ReaderAt) error {
		read, err := pq.ReadKept(ctx, g.file.parquet, r, g.index, wanted, fields, keep)
		for i, column := range read {
			encoded[positions[i]] = column
		}
		return err
	})
	if err != nil {
		return nil, g.file.failed(err)
	}
	return encoded, nil
}
