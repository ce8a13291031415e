// Package pqread decodes Parquet into the Arrow types that Iceberg format 2 can store.
//
// Arrow-go parses the footer and decodes deltas. The rest is done here, because pqarrow copies byte
// arrays several times, ignores page checksums and cannot share out a row group.
package pqread

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// UnsupportedError is about a sound file that cannot be read. It names the way out.
type UnsupportedError string

func (e UnsupportedError) Error() string { return string(e) }

const errEncrypted = UnsupportedError("it is encrypted; add a decrypted copy")

// Options say what the schema should keep.
type Options struct {
	FieldIDs bool // as PARQUET:field_id metadata, at every depth
}

// File is the footer of a Parquet file. It is safe for concurrent use.
type File struct {
	Meta   *metadata.FileMetaData
	Schema *arrow.Schema
	Rows   int64
	// Nanoseconds names the times that are finer than microseconds, and so are read as int64.
	Nanoseconds []string

	data    *io.SectionReader
	options Options
	written []writtenField
	fields  []*field
	leaves  []leafType
	spare   sync.Pool // of the readers of parts that were lent
}

// Open reads the footer. It also reads any nanosecond columns, whose values decide their type.
func Open(ctx context.Context, r io.ReaderAt, size int64, options Options) (_ *File, err error) {
	defer recoverPanic(&err)
	p := &File{data: io.NewSectionReader(r, 0, size), options: options}
	if p.Meta, err = readFooter(p.data); err != nil {
		return nil, err
	}
	for _, group := range p.Meta.RowGroups {
		if group.NumRows < 0 || len(group.Columns) != p.Meta.Schema.NumColumns() {
			return nil, errors.New("a row group does not match the schema")
		}
		p.Rows += group.NumRows
	}
	// Some writers leave the file's own count at zero.
	if p.Meta.NumRows != p.Rows && p.Meta.NumRows != 0 {
		return nil, fmt.Errorf("its row groups hold %d rows, not %d", p.Rows, p.Meta.NumRows)
	}
	return p, p.readSchema(ctx)
}

func (p *File) readSchema(ctx context.Context) error {
	manifest, err := pqarrow.NewSchemaManifest(p.Meta.Schema, nil, nil)
	if err != nil {
		return UnsupportedError(fmt.Sprintf("its schema cannot be read (%v); save it again with a current Parquet writer", err))
	}
	if len(manifest.Fields) == 0 {
		return UnsupportedError("it has no columns, so there is nothing to add")
	}
	p.written = writtenColumns(p.Meta.KeyValueMetadata(), len(manifest.Fields))
	p.leaves = make([]leafType, p.Meta.Schema.NumColumns())
	var columns []arrow.Field
	for i := range manifest.Fields {
		f, err := p.newField(ctx, &manifest.Fields[i], p.written[i], levelRange{})
		if err != nil {
			return err
		}
		p.fields, columns = append(p.fields, f), append(columns, f.Field)
	}
	p.Schema = arrow.NewSchema(columns, nil)
	return nil
}

// LogicalType returns the Parquet annotation of a top-level column, or nil if the column is nested.
func (p *File) LogicalType(column int) schema.LogicalType {
	if f := p.fields[column]; f.children == nil {
		return p.Meta.Schema.Column(f.leaf).LogicalType()
	}
	return nil
}

// leafType settles the type of a primitive column, reading its values where they decide it.
func (p *File) leafType(ctx context.Context, leaf int, written writtenField) (leafType, error) {
	column := p.Meta.Schema.Column(leaf)
	t := leafTypeOf(column, written)
	var err error
	if t.exact != nil {
		err = p.checkValues(ctx, leaf, t)
	}
	if errors.Is(err, errUnfit) {
		t, err = *t.exact, nil
		p.Nanoseconds = append(p.Nanoseconds, column.Path())
	}
	p.leaves[leaf] = t
	return t, err
}

// checkValues converts all of a column's values, and keeps none.
func (p *File) checkValues(ctx context.Context, leaf int, t leafType) error {
	column := p.Meta.Schema.Column(leaf)
	reader := leafReader{column: column, t: t, lends: true}
	for group := range p.Meta.RowGroups {
		chunk, err := p.chunk(p.data, group, leaf)
		if err == nil {
			err = reader.open(p.data, chunk, 0, false)
		}
		if err != nil {
			return err
		}
		for rows := 1; rows > 0; reader.discard() {
			if rows, err = reader.fill(maxBatchRows); err == nil {
				_, err = reader.build(slots{count: reader.filled.values})
			}
			if err != nil {
				return inColumn(column.Path(), err)
			}
			if err := ctx.Err(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *File) chunk(data *io.SectionReader, group, leaf int) (*columnChunk, error) {
	column := p.Meta.Schema.Column(leaf)
	rows := p.Meta.RowGroups[group].NumRows
	if rows == 0 {
		return &columnChunk{}, nil
	}
	meta, err := p.Meta.RowGroup(group).ColumnChunk(leaf)
	if err != nil {
		return nil, inColumn(column.Path(), err)
	}
	chunk, err := indexChunk(data, meta)
	if err == nil && (chunk.values < rows || column.MaxRepetitionLevel() == 0 && chunk.values != rows) {
		err = fmt.Errorf("it has %d values for %d rows", chunk.values, rows)
	}
	if err != nil {
		return nil, inColumn(column.Path(), err)
	}
	return chunk, nil
}

func inColumn(name string, err error) error { return fmt.Errorf("column %q: %w", name, err) }

// recoverPanic is deferred round decoding, since arrow-go panics on some damaged files.
func recoverPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("decoding failed: %v", cause)
	}
}
