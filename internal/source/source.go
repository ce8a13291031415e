// Package source reads the files that users add, whatever their format, as Arrow batches.
//
// Schemas hold only the Arrow types that Iceberg format 2 can store: bool, int32, int64, float32,
// float64, decimal128, date32, time64[us], timestamp[us] (no zone or UTC), string, binary,
// fixed_size_binary, uuid, list, map and struct, and null for a column that is null throughout.
// Every field but a map's key is nullable. Geometry columns are binary ISO WKB.
package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/parquet/pqread"
	"github.com/firn/firn/internal/geo"
)

const (
	// batchBytes is the size that readers aim for in a batch.
	batchBytes = 4 << 20
	// maxFeatureBytes limits one row, so that no header can ask for a huge allocation.
	maxFeatureBytes = pqread.MaxRowBytes
	// maxNesting limits how deep columns and geometry collections may nest.
	maxNesting = 64
)

// File is an open input, local or in an object store.
type File interface {
	io.ReaderAt
	io.Closer
	Stat() (fs.FileInfo, error)
}

// Options say how to read a file. The zero value reads a local file as it describes itself.
type Options struct {
	Layer string                          // which layer of a file that has several
	CRS   string                          // overrides the CRS that the file declares
	Open  func(path string) (File, error) // nil opens local files
}

// Source is an open file of rows.
type Source struct {
	Format  string
	Schema  *arrow.Schema
	Geo     *geo.Metadata // nil without geometry
	Rows    int64         // -1 when only reading can tell
	Notices []string      // what the user should know about how the file is read

	in      *input
	guesses map[string]*guess // of a text file, by path
	read    Reader
	lend    Reader // nil if the format has no faster way
}

// Reader is [Source.Read] or [Source.Lend].
type Reader func(ctx context.Context, emit func(arrow.RecordBatch) error) error

// Open reads the schema of the file at path. The caller must Close the result.
func Open(ctx context.Context, path string, opts Options) (*Source, error) {
	in := &input{Options: opts, path: path}
	s, err := in.source(ctx)
	if err != nil {
		in.close()
		return nil, &Error{path, err}
	}
	return s, nil
}

// Read passes every row to emit, which is called from several goroutines at once, with batches in
// any order. Batches are in garbage-collected memory, and emit may keep them. Read may be called again.
func (s *Source) Read(ctx context.Context, emit func(arrow.RecordBatch) error) error {
	return s.readWith(ctx, s.read, emit)
}

// Lend is faster than Read, but each batch lasts only until emit returns, and a column that is not
// geometry may have dictionary arrays in place of primitive ones.
func (s *Source) Lend(ctx context.Context, emit func(arrow.RecordBatch) error) error {
	if s.lend == nil {
		return s.Read(ctx, emit)
	}
	return s.readWith(ctx, s.lend, emit)
}

func (s *Source) readWith(ctx context.Context, read Reader, emit func(arrow.RecordBatch) error) error {
	err := read(ctx, func(batch arrow.RecordBatch) error {
		if err := emit(batch); err != nil {
			return emitError{err}
		}
		return nil
	})
	if own, ok := errors.AsType[emitError](err); ok {
		return own.error
	}
	if err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	return &Error{s.in.path, err}
}

type emitError struct{ error }

// Close releases the files behind s.
func (s *Source) Close() error { return s.in.close() }

// input is what a format's opener works from.
type input struct {
	Options
	path    string
	data    *io.SectionReader // the whole file
	closers []io.Closer
}

func (in *input) source(ctx context.Context) (*Source, error) {
	f := formatOf(in.path)
	if f == nil {
		return nil, fmt.Errorf("not a format with rows; convert it to one of %s", formatNames())
	}
	if in.Layer != "" && !f.layered {
		return nil, fmt.Errorf("a %s file has no layers; leave out --layer", f.name)
	}
	if f.local && strings.Contains(in.path, "://") {
		return nil, fmt.Errorf("a %s is read only from a local folder; download it first", f.name)
	}
	var err error
	if in.data, err = in.open(in.path); err != nil {
		return nil, err
	}
	s, err := f.open(ctx, in)
	if err != nil {
		return nil, err
	}
	s.Format, s.in = f.name, in
	if err := checkFields(s.Schema.Fields(), "", 0); err != nil {
		return nil, err
	}
	if in.CRS != "" && s.Geo != nil {
		err = overrideCRS(s.Geo, in.CRS)
	}
	return s, err
}

// open opens a file that is closed with the source.
func (in *input) open(path string) (*io.SectionReader, error) {
	open := in.Open
	if open == nil {
		open = func(path string) (File, error) { return os.Open(path) }
	}
	file, err := open(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && path == in.path {
		return nil, pathErr.Err
	} else if err != nil {
		return nil, err
	}
	in.closers = append(in.closers, file)
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(file, 0, info.Size()), nil
}

func (in *input) close() (err error) {
	for _, c := range in.closers {
		err = errors.Join(err, c.Close())
	}
	in.closers = nil
	return err
}

// parseCRS reads a CRS that the file declares. One that cannot be read is no obstacle if the user overrides it.
func (in *input) parseCRS(text string) (geo.CRS, error) {
	crs, err := geo.ParseCRS(text)
	switch {
	case err == nil:
		return crs, nil
	case in.CRS != "":
		return geo.UnknownCRS, nil
	}
	return crs, fmt.Errorf("its CRS cannot be read (%w); name the CRS with --crs", err)
}

// undeclaredCRS is the notice for a file that names no CRS, and so is taken as longitude and latitude.
func (in *input) undeclaredCRS() []string {
	if in.CRS != "" {
		return nil
	}
	return []string{"no CRS is declared, so coordinates are taken as WGS 84 longitude and latitude; if they are not, pass --crs"}
}

// overrideCRS gives a new CRS to the primary column, and to those that declared the same one.
func overrideCRS(meta *geo.Metadata, text string) error {
	crs, err := geo.ParseCRS(text)
	if err != nil {
		return fmt.Errorf("--crs: %w", err)
	}
	declared := meta.PrimaryColumn().CRS
	for i, column := range meta.Columns {
		if column.Name == meta.Primary || column.CRS.Equal(declared) {
			meta.Columns[i].CRS = crs
		}
	}
	return nil
}

// singleGeometry describes a file with one geometry column.
func singleGeometry(name string, crs geo.CRS) *geo.Metadata {
	return &geo.Metadata{Primary: name, Columns: []geo.Column{{Name: name, CRS: crs}}}
}

// checkFields refuses the names and nesting that no table can have.
func checkFields(fields []arrow.Field, prefix string, depth int) error {
	if depth > maxNesting {
		return fmt.Errorf("columns nest more than %d deep; flatten them", maxNesting)
	}
	seen := make(map[string]bool, len(fields))
	for i, field := range fields {
		switch {
		case field.Name == "":
			return fmt.Errorf("column %s%d has no name; name it or remove it", prefix, i+1)
		case seen[field.Name]:
			return fmt.Errorf("two columns are named %q; rename one of them", prefix+field.Name)
		}
		seen[field.Name] = true
		if nested, ok := field.Type.(arrow.NestedType); ok {
			if err := checkFields(nested.Fields(), prefix+field.Name+".", depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}
