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

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// UnsupportedError is about a sound file that cannot be read. It names the way out.
type UnsupportedError string

func (e UnsupportedError) Error() string { return string(e) }

const errEncrypted = UnsupportedError("it is encrypted; add a decrypted copy")

// Options say what the file is.
type Options struct {
	// Input is a file that a user adds, and not one of a table. Its field ids are left out, Spark's
	// legacy calendar is honoured, and Meta has no row groups: each is decoded as it is read.
	Input bool
}

// File is the footer of a Parquet file. It is safe for concurrent use.
type File struct {
	Meta   *metadata.FileMetaData
	Schema *arrow.Schema // with PARQUET:field_id metadata at every depth, unless the file is an input
	Rows   int64
	Groups int
	// Notices say which columns are not read as the file declares them.
	Notices []string

	data    *io.SectionReader
	footer  *footer // nil once Meta has all the row groups
	options Options
	written []writtenField
	fields  []*field
	leaves  []leafType
}

// Open reads the footer. It also reads any columns whose values decide their type, such as nanoseconds.
func Open(ctx context.Context, r io.ReaderAt, size int64, options Options) (_ *File, err error) {
	defer recoverPanic(&err)
	p := &File{data: io.NewSectionReader(r, 0, size), options: options}
	if p.footer, err = findFooter(p.data, options.Input); err != nil {
		return nil, err
	}
	if err := p.readFooter(); err != nil {
		return nil, fmt.Errorf("its footer cannot be read: %w", err)
	}
	// Some writers leave the file's own count at zero.
	if p.Meta.NumRows != p.Rows && p.Meta.NumRows != 0 {
		return nil, fmt.Errorf("its row groups hold %d rows, not %d", p.Rows, p.Meta.NumRows)
	}
	return p, p.readSchema(ctx)
}

var errRowGroup = errors.New("a row group does not match the schema")

func (p *File) readFooter() (err error) {
	if p.Meta, err = p.footer.decode(); err != nil {
		return err
	}
	p.Meta.SetSourceFileSize(p.data.Size())
	p.Groups = len(p.footer.groups)
	for _, group := range p.footer.groups {
		p.Rows += group.rows
	}
	for _, name := range p.footer.unknownTypes {
		p.Notices = append(p.Notices, fmt.Sprintf("column %q has a Parquet type that Firn does not know, so the table holds its encoded form", name))
	}
	if p.options.Input {
		return nil
	}
	for i := range p.Groups {
		if p.Meta.RowGroups, err = appendRowGroup(p.Meta.RowGroups, p.footer, i); err != nil {
			return err
		}
		if len(p.Meta.RowGroups[i].Columns) != p.Meta.Schema.NumColumns() {
			return errRowGroup
		}
	}
	p.footer = nil
	return nil
}

func (p *File) rowGroup(index int) (*metadata.RowGroupMetaData, error) {
	if p.footer == nil {
		return p.Meta.RowGroup(index), nil
	}
	decoded, err := appendRowGroup(p.Meta.RowGroups[:0:0], p.footer, index)
	if err != nil {
		return nil, fmt.Errorf("its footer cannot be read: %w", err)
	} else if len(decoded[0].Columns) != p.Meta.Schema.NumColumns() {
		return nil, errRowGroup
	}
	return metadata.NewRowGroupMetaData(decoded[0], p.Meta.Schema, p.Meta.WriterVersion(), nil), nil
}

func (p *File) readSchema(ctx context.Context) error {
	root := p.Meta.Schema.Root()
	if root.NumFields() == 0 {
		return UnsupportedError("it has no columns, so there is nothing to add")
	}
	p.written = writtenColumns(p.Meta.KeyValueMetadata(), root.NumFields())
	var columns []arrow.Field
	for i, written := range p.written {
		f, err := p.newField(ctx, root.Field(i), place{written: written})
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

// leafType determines the type of a primitive column, reading its values where they decide it.
func (p *File) leafType(ctx context.Context, leaf int, written writtenField) (leafType, error) {
	column := p.Meta.Schema.Column(leaf)
	t := leafTypeOf(column, written)
	if footer := p.Meta.KeyValueMetadata(); p.options.Input && usesLegacyCalendar(footer, column) {
		t = inLegacyCalendar(t, footer)
	}
	for ; t.fallback != nil; t = *t.fallback {
		if err := p.checkValues(ctx, leaf, t); err == nil {
			break
		} else if !errors.Is(err, errUnfit) {
			return t, err
		}
	}
	if t.notice != "" {
		p.Notices = append(p.Notices, fmt.Sprintf("column %q %s", column.Path(), t.notice))
	}
	if t.stored == nil {
		return t, UnsupportedError(p.Notices[len(p.Notices)-1])
	}
	return t, nil
}

// checkValues converts all of a column's values, and keeps none.
func (p *File) checkValues(ctx context.Context, leaf int, t leafType) error {
	column := p.Meta.Schema.Column(leaf)
	reader := leafReader{column: column, t: t, transient: true}
	for index := range p.Groups {
		group, err := p.rowGroup(index)
		if err != nil {
			return err
		}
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

func (p *File) chunk(data *io.SectionReader, group *metadata.RowGroupMetaData, leaf int) (*columnChunk, error) {
	column := p.Meta.Schema.Column(leaf)
	rows := group.NumRows()
	if rows == 0 {
		return &columnChunk{}, nil
	}
	meta, err := group.ColumnChunk(leaf)
	if err != nil {
		return nil, inColumn(column.Path(), err)
	}
	chunk, err := indexChunk(data, meta, p.Meta.WriterVersion().LessThan(metadata.Parquet816FixedVersion))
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
