// Package source holds what the readers of all formats share. A [Source] is an open file of rows, as Arrow batches.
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
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/parquet/pqread"
	"github.com/firn/firn/internal/geo"
)

const (
	// BatchBytes is the size that readers aim for in a batch.
	BatchBytes = 4 << 20
	// MaxFeatureBytes limits one row, so that no header can ask for a huge allocation.
	MaxFeatureBytes = pqread.MaxRowBytes
	// MaxNesting limits how deep columns and geometry collections may nest.
	MaxNesting = 64
)

// File is an open input, local or in an object store.
type File interface {
	io.ReaderAt
	io.Closer
	Stat() (fs.FileInfo, error)
}

// Options say how to read a file. The zero value reads a local file as it describes itself.
type Options struct {
	Layer     string                          // which layer of a file that has several
	CRS       string                          // overrides the CRS that the file declares
	Encoding  string                          // of a CSV file, or of a Shapefile that has no .cpg
	Linearize bool                            // allows circular arcs to become short straight lines
	OpenFile  func(path string) (File, error) // nil opens local files
	// SampleTypes lets a reader choose column types from the first rows. See [Source.Sampled].
	SampleTypes bool
}

// Source is an open file of rows.
type Source struct {
	Format  string
	Schema  *arrow.Schema
	Geo     *geo.Metadata // nil without geometry
	Rows    int64         // -1 when only reading can tell
	Notices []string      // what the user should know about how the file is read; reading may add to them
	Dialect *Dialect      // nil if the file cannot be made again from its rows
	// DeclaredCRS is what the file says where [Options.CRS] overrides it: a code, PROJJSON or [NoCRS].
	DeclaredCRS string
	// Numbering names the column, if any, that only numbers the rows, and that saving the file may renumber.
	Numbering string
	// Sampled means that the column types were chosen from the first rows. If a later value does not
	// fit, reading fails, and the file must be opened again without [Options.SampleTypes].
	Sampled bool

	Input         *Input
	Guesses       map[string]*Guess // of a text file, by path
	ReadRows      Reader
	TransientRows Reader // nil if the format has no faster way
	// TransientDictionaries means that in batches from [Source.ReadTransient], any column but a geometry may have dictionary
	// arrays in place of primitive ones.
	TransientDictionaries bool
}

// NoCRS is the DeclaredCRS of a file that declares none.
const NoCRS = "none"

// IsNumberingName reports whether programs give this name to the row numbers that they make up.
func IsNumberingName(name string) bool {
	return slices.Contains([]string{"fid", "ogc_fid", "objectid"}, strings.ToLower(name))
}

// Reader is [Source.Read] or [Source.ReadTransient].
type Reader func(ctx context.Context, emit func(arrow.RecordBatch) error) error

// Read passes every row to emit, which is called from several goroutines at once, with batches in
// any order. Batches are in garbage-collected memory, and emit may keep them. Read may be called again.
func (s *Source) Read(ctx context.Context, emit func(arrow.RecordBatch) error) error {
	return s.readWith(ctx, s.ReadRows, emit)
}

// ReadTransient is like Read but faster, because it reuses memory: each batch is valid only until emit returns. See also
// [Source.TransientDictionaries].
func (s *Source) ReadTransient(ctx context.Context, emit func(arrow.RecordBatch) error) error {
	if s.TransientRows == nil {
		return s.Read(ctx, emit)
	}
	return s.readWith(ctx, s.TransientRows, emit)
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
	return &Error{Path: s.Input.Path, Err: err}
}

// MapBatches has every batch go through convert, which is called from several goroutines at once.
func (s *Source) MapBatches(convert func(arrow.RecordBatch) (arrow.RecordBatch, error)) {
	for _, reader := range []*Reader{&s.ReadRows, &s.TransientRows} {
		read := *reader
		if read == nil {
			continue
		}
		*reader = func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
			return read(ctx, func(batch arrow.RecordBatch) error {
				converted, err := convert(batch)
				if err != nil {
					return &Refusal{Reason: err.Error()}
				}
				return emit(converted)
			})
		}
	}
}

type emitError struct{ error }

// Close releases the files behind s.
func (s *Source) Close() error { return s.Input.Close() }

// Input is what a format's opener works from.
type Input struct {
	Options
	Path    string
	Data    *io.SectionReader // the whole file
	Closers []io.Closer

	outer       *Input // whose content this one is
	declaresCRS bool
}

// Inner returns the input for a local file that was made from this one, and is closed with it.
func (in *Input) Inner(path, layer string) *Input {
	inner := &Input{Options: in.Options, Path: path, outer: in}
	inner.Layer, inner.OpenFile, inner.SampleTypes, in.Closers = layer, nil, false, append(in.Closers, inner)
	return inner
}

// TempFolder makes a temporary folder, named for its purpose, that is removed with the source.
func (in *Input) TempFolder(purpose string) (string, error) {
	folder, err := os.MkdirTemp("", "firn-"+purpose+"-")
	if err == nil {
		in.Closers = append(in.Closers, tempFolder(folder))
	}
	return folder, err
}

type tempFolder string

func (f tempFolder) Close() error { return os.RemoveAll(string(f)) }

// DeclaresCRS reports whether the reader found any description of a CRS.
func (in *Input) DeclaresCRS() bool { return in.declaresCRS }

func (in *Input) noteCRS() {
	for ; in != nil; in = in.outer {
		in.declaresCRS = true
	}
}

// OpenPart opens a file that is closed with the source.
func (in *Input) OpenPart(path string) (*io.SectionReader, error) {
	open := in.OpenFile
	if open == nil {
		open = func(path string) (File, error) { return os.Open(path) }
	}
	file, err := open(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && path == in.Path {
		return nil, pathErr.Err
	} else if err != nil {
		return nil, err
	}
	in.Closers = append(in.Closers, file)
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(file, 0, info.Size()), nil
}

// Close releases what was opened, the latest first.
func (in *Input) Close() (err error) {
	for _, c := range slices.Backward(in.Closers) {
		err = errors.Join(err, c.Close())
	}
	in.Closers = nil
	return err
}

// ParseCRS reads a CRS that the file declares. One that cannot be read is no obstacle if the user overrides it.
func (in *Input) ParseCRS(text string) (geo.CRS, error) {
	in.noteCRS()
	crs, err := geo.ParseCRS(text)
	switch {
	case err == nil:
		return crs, nil
	case in.CRS != "":
		return geo.UnknownCRS, nil
	}
	return crs, fmt.Errorf("its CRS cannot be read (%w); name the CRS with --crs", err)
}

// UndeclaredCRS is the notice for a file that names no CRS, and so is taken as longitude and latitude.
func (in *Input) UndeclaredCRS() []string {
	if in.CRS != "" {
		return nil
	}
	return []string{"no CRS is declared, so coordinates are taken as WGS 84 longitude and latitude; if they are not, pass --crs"}
}

// SingleGeometry describes a file with one geometry column.
func SingleGeometry(name string, crs geo.CRS) *geo.Metadata {
	return &geo.Metadata{Primary: name, Columns: []geo.Column{{Name: name, CRS: crs}}}
}

// AppendISO is [geo.ToISO], but leaves curves as they are, for [geo.Linearize].
func AppendISO(dst, wkb []byte) ([]byte, error) {
	if geo.IsCurved(wkb) {
		return append(dst, wkb...), nil
	}
	return geo.ToISO(dst, wkb)
}

// Extension returns that of a path, in lower case and with its dot.
func Extension(path string) string { return strings.ToLower(filepath.Ext(path)) }
