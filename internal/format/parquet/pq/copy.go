package pq

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/firn/firn/internal/format/parquet/buffers"
	"github.com/firn/firn/internal/format/parquet/pqread"
)

// Layout is how this package stores some columns.
type Layout struct {
	Fields []arrow.Field
	root   *schema.GroupNode
}

// NewLayout returns the layout of a schema.
func NewLayout(fields []arrow.Field) (*Layout, error) {
	stored, err := Schema(arrow.NewSchema(fields, nil))
	if err != nil {
		return nil, err
	}
	return &Layout{fields, stored.Root()}, nil
}

// Fits reports whether the pages of a stored column are valid, as they are, for one of the
// layout's: they have the same ids, types and nesting, whatever their names.
func (l *Layout) Fits(column int, stored schema.Node) bool {
	return alike(l.root.Field(column), stored)
}

func alike(a, b schema.Node) bool {
	if a.Type() != b.Type() || a.FieldID() != b.FieldID() || a.RepetitionType() != b.RepetitionType() || !a.LogicalType().Equals(b.LogicalType()) {
		return false
	}
	if a, ok := a.(*schema.PrimitiveNode); ok {
		b := b.(*schema.PrimitiveNode)
		return a.PhysicalType() == b.PhysicalType() && (a.PhysicalType() != parquet.Types.FixedLenByteArray || a.TypeLength() == b.TypeLength())
	}
	first, second := a.(*schema.GroupNode), b.(*schema.GroupNode)
	same := first.NumFields() == second.NumFields()
	for i := 0; same && i < first.NumFields(); i++ {
		same = alike(first.Field(i), second.Field(i))
	}
	return same
}

// Leaves returns the primitive columns that make up a top-level one.
func Leaves(stored *schema.Schema, column int) (leaves []int) {
	root := stored.Root()
	first := sort.Search(stored.NumColumns(), func(i int) bool { return root.FieldIndexByField(stored.ColumnRoot(i)) >= column })
	for i := first; i < stored.NumColumns() && stored.ColumnRoot(i) == root.Field(column); i++ {
		leaves = append(leaves, i)
	}
	return leaves
}

// ChunkRange returns where the pages of one primitive column of a row group lie.
func ChunkRange(footer *metadata.FileMetaData, group, leaf int) (start, size int64) {
	chunk := footer.RowGroups[group].Columns[leaf].MetaData
	if chunk == nil {
		return 0, 0
	}
	start = chunk.DataPageOffset
	if at := chunk.GetDictionaryPageOffset(); at > 0 {
		start = min(start, at)
	}
	return start, chunk.TotalCompressedSize
}

// Column is one top-level column of a row group, still encoded.
type Column struct {
	footer *metadata.FileMetaData
	group  int
	leaves []int
	pages  []*[]byte // of each leaf
	// thinned is how many rows [Column.thin] has left, or zero. The column's one page is then start followed by values, which
	// lie in the memory of the old page.
	thinned       int64
	start, values []byte
}

// ReadColumn reads a column of a file without decoding it.
func ReadColumn(file io.ReaderAt, footer *metadata.FileMetaData, group, column int) (*Column, error) {
	c := &Column{footer: footer, group: group, leaves: Leaves(footer.Schema, column)}
	for _, leaf := range c.leaves {
		start, size := ChunkRange(footer, group, leaf)
		if size <= 0 || start < 0 || start > footer.GetSourceFileSize()-size && footer.GetSourceFileSize() > 0 {
			return nil, errors.New("a column lies outside the file")
		}
		pages := buffers.Take(int(size))
		if _, err := file.ReadAt(*pages, start); err != nil {
			return nil, err
		}
		c.pages = append(c.pages, pages)
	}
	return c, nil
}

// Verify checks the column's pages against their checksums.
func (c *Column) Verify() error {
	if c.thinned > 0 { // it was verified then
		return nil
	}
	for i, leaf := range c.leaves {
		meta, err := c.footer.RowGroup(c.group).ColumnChunk(leaf)
		if err != nil {
			return err
		}
		start, _ := ChunkRange(c.footer, c.group, leaf)
		if err := pqread.VerifyChunk(meta, start, *c.pages[i]); err != nil {
			return err
		}
	}
	return nil
}

// Equal reports whether two columns that fit one layout have the same pages, and so the same values.
func (c *Column) Equal(o *Column) bool {
	for i, leaf := range c.leaves {
		ours, theirs := c.footer.RowGroups[c.group].Columns[leaf], o.footer.RowGroups[o.group].Columns[o.leaves[i]]
		if ours.MetaData.Codec != theirs.MetaData.Codec || !bytes.Equal(*c.pages[i], *o.pages[i]) {
			return false
		}
	}
	return true
}

// Discard frees a column's memory for the next. It may be nil.
func (c *Column) Discard() {
	for i := 0; c != nil && i < len(c.pages); i++ {
		buffers.Return(c.pages[i])
	}
}

// Columns takes a row group apart. It cannot be used again.
func (g *Group) Columns() ([]*Column, error) {
	defer bodies.Put(g.body)
	columns := make([]*Column, g.footer.Schema.Root().NumFields())
	for i := range columns {
		var err error
		if columns[i], err = ReadColumn(bytes.NewReader(*g.body), g.footer, 0, i); err != nil {
			return nil, err
		}
	}
	return columns, nil
}

// AppendColumns writes a row group from columns of the same rows, which fit the writer's schema
// and cannot be used again.
func (w *Writer) AppendColumns(columns []*Column) error {
	rows := *columns[0].footer.RowGroups[columns[0].group]
	rows.Columns, rows.SortingColumns, rows.Ordinal, rows.TotalByteSize = nil, nil, nil, 0
	rows.FileOffset = new(w.size)
	for _, column := range columns {
		for i, leaf := range column.leaves {
			start, _ := ChunkRange(column.footer, column.group, leaf)
			chunk := *column.footer.RowGroups[column.group].Columns[leaf]
			meta := *chunk.MetaData
			meta.PathInSchema = w.footer.Schema.Column(len(rows.Columns)).ColumnPath()
			meta.DataPageOffset += w.size - start
			if at := meta.GetDictionaryPageOffset(); at > 0 {
				meta.DictionaryPageOffset = new(at + w.size - start)
			}
			pages := *column.pages[i]
			if size := int64(len(column.start) + len(column.values)); column.thinned > 0 {
				pages = column.values
				rows.NumRows, meta.NumValues, meta.TotalCompressedSize, meta.TotalUncompressedSize = column.thinned, column.thinned, size, size
			}
			chunk.MetaData, chunk.FileOffset = &meta, 0
			rows.Columns = append(rows.Columns, &chunk)
			rows.TotalByteSize += meta.TotalUncompressedSize
			if err := cmp.Or(w.write(column.start), w.write(pages)); err != nil {
				return err
			}
		}
		column.Discard()
	}
	rows.TotalCompressedSize = new(w.size - *rows.FileOffset)
	w.footer.RowGroups = append(w.footer.RowGroups, &rows)
	w.footer.NumRows += rows.NumRows
	return nil
}
