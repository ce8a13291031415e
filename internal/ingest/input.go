package ingest

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/layout"
	"github.com/firn/firn/internal/rows/delta"
)

// Input is a file on its way into a version. It is hashed and opened once, however often the
// commit is tried.
type Input struct {
	File
	// ID is that of the asset which the file becomes, and earlier that asset's present state, at earlierKey.
	ID         string
	earlier    history.Asset
	earlierKey string

	size int64
	// Info is how the file was found, and openFile reaches it. A staged input has neither.
	Info     fs.FileInfo
	openFile history.Opener
	checksum func() (history.Checksum, error)

	// sampleTypes lets the file's column types come from its first rows, until reading it proves them right.
	sampleTypes bool

	opened bool
	Source *source.Source // nil for an asset without rows
	raster *geo.Column
}

func isRemote(path string) bool { return strings.Contains(path, "://") }

// madeRows are those of a file that was never written.
type madeRows struct {
	source.Source
	checksum history.Checksum
}

// WithRows returns a file that is not read from its path, but has these rows and this checksum.
func WithRows(file File, rows source.Source, sum history.Checksum) File {
	file.made = &madeRows{rows, sum}
	return file
}

// WithNumbers returns a file of merged rows, whose automatic ids the merge has already judged.
func WithNumbers(file File, numbers delta.Numbers) File {
	file.numbers = &numbers
	return file
}

// NewInput finds a file. The store properties reach one on an object store.
func NewInput(ctx context.Context, file File, storeProperties map[string]string) (in *Input, err error) {
	if made := file.made; made != nil {
		return &Input{File: file, size: made.checksum.Size, opened: true, Source: new(made.Source), checksum: func() (history.Checksum, error) { return made.checksum, nil }}, nil
	}
	in = &Input{File: file, openFile: history.OpenLocal}
	if isRemote(file.Path) {
		if strings.EqualFold(path.Ext(file.Path), ".shp") {
			return nil, fmt.Errorf("%s: zip a Shapefile to read it from an object store", file.Path)
		}
		store, err := storage.Open(ctx, storeProperties, file.Path)
		if err != nil {
			return nil, err
		}
		in.openFile = func(location string) (storage.File, error) { return store.Open(ctx, location) }
	}
	if in.Info, err = in.stat(); err != nil {
		return nil, err
	}
	if !in.Info.Mode().IsRegular() && !format.IsFolder(file.Path) {
		return nil, fmt.Errorf("%s is not a regular file", file.Path)
	}
	in.size = in.Info.Size()
	in.checksum = sync.OnceValues(func() (history.Checksum, error) { return history.ChecksumWith(ctx, in.openFile, file.Path) })
	return in, nil
}

func (in *Input) stat() (fs.FileInfo, error) {
	if !isRemote(in.Path) {
		return format.Stat(in.Path)
	}
	f, err := in.openFile(in.Path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Stat()
}

// Close releases the file.
func (in *Input) Close() {
	if in.Source != nil {
		_ = in.Source.Close() // it was only read
	}
}

func closeInputs(inputs []*Input) {
	for _, in := range inputs {
		if in != nil {
			in.Close()
		}
	}
}

// EachInput works on several files at once.
func EachInput[T any](inputs []T, work func(int, T) error) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, in := range inputs {
		group.Go(func() error { return work(i, in) })
	}
	return group.Wait()
}

func (in *Input) hasColumn(dotted string) bool {
	var has func(fields []arrow.Field, rest string) bool
	has = func(fields []arrow.Field, rest string) bool {
		return slices.ContainsFunc(fields, func(field arrow.Field) bool {
			below, nested := strings.CutPrefix(rest, field.Name+".")
			return field.Name == rest || nested && has(columns.Children(field.Type), below)
		})
	}
	return in.Source != nil && has(in.Source.Schema.Fields(), dotted)
}

// EachBatch reads the file with one of its source's readers, and converts each batch to the table's columns. Names
// holds the file's name for each field id.
func (in *Input) EachBatch(ctx context.Context, read source.Reader, schema *arrow.Schema, names map[int]string, emit func(arrow.RecordBatch) error) error {
	match := func(have, want arrow.Field) bool { return names[columns.FieldID(want)] == have.Name }
	return read(ctx, func(batch arrow.RecordBatch) error {
		batch, err := in.convert(batch, schema, match)
		if err == nil {
			batch, err = columns.Conform(batch, schema, match)
		}
		if err == nil {
			err = emit(batch)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", in.Path, err)
		}
		return nil
	})
}

func (in *Input) checkUntouched() error {
	if in.Info == nil {
		return nil
	}
	if now, err := in.stat(); err != nil || now.Size() != in.size || !now.ModTime().Equal(in.Info.ModTime()) {
		return fmt.Errorf("%s changed while it was being read; add it again once it is saved", in.Path)
	}
	return nil
}

// isNew reports whether the file is a new asset.
func (in *Input) isNew() bool { return in.earlierKey == "" }

// Asset describes the file, once it has been read. It fails if the checksum may not be that of what was read.
func (in *Input) Asset(id string) (history.Asset, error) {
	sum, err := in.checksum()
	if err != nil {
		return history.Asset{}, err
	}
	if err := in.checkUntouched(); err != nil {
		return history.Asset{}, err
	}
	asset := history.Asset{ID: in.ID, Checksum: sum, Href: in.Href(id), Raster: in.raster, Upstream: in.earlier.Upstream.WithoutRevision()}
	if was := in.earlier; in.Converted {
		asset.Format, asset.ReadOptions, asset.DeclaredCRS, asset.Dialect = was.Format, was.ReadOptions, was.DeclaredCRS, was.Dialect
	} else if in.Source != nil {
		asset.Format, asset.ReadOptions, asset.DeclaredCRS = in.Source.Format, in.ReadOptions(), in.Source.DeclaredCRS
		if d := in.Source.Dialect; d != nil && d.BOM { // the mark overrode the option, and the next save may leave it out
			asset.Encoding = ""
		}
		if !in.needsCopy() && asset.Format != "Parquet" {
			asset.Dialect = in.Source.Dialect
		}
	} else {
		asset.NoRows, asset.Sidecars = in.NoRows, nil // only the file itself is stored
	}
	return asset, nil
}

// needsCopy reports whether the file's bytes must be kept, because its rows cannot give it back.
func (in *Input) needsCopy() bool { return in.Source == nil || !format.CanRestore(in.Source) }

// DescribeRows adds what the file put in the table to its asset.
func (b *Binding) DescribeRows(asset *history.Asset, rows RowSummary) {
	if asset.Rows = rows.count; b.numbering != nil {
		asset.Numbering = b.numbering.ID
	}
	byName := map[string]int{}
	for c, name := range b.names {
		if asset.Fields = append(asset.Fields, c.ID); c.Parent.Parent == nil {
			byName[name] = c.ID
		}
	}
	for _, c := range b.untyped {
		asset.Untyped = append(asset.Untyped, latest(c).ID)
	}
	names := map[int]string{}
	for c, name := range b.header {
		names[latest(c).ID] = name
	}
	for i, name := range b.dropped {
		names[-1-i] = name
	}
	if asset.Fields, asset.Names = append(asset.Fields, asset.Untyped...), history.NamesOf(names); b.Converted {
		asset.Names = b.earlier.Names // the asset's own file has not changed
	}
	if slices.Sort(asset.Fields); b.Converted && slices.Contains(asset.Fields, b.earlier.Numbering) {
		asset.Numbering = b.earlier.Numbering
	}
	if b.Source.Geo == nil {
		return
	}
	asset.Extents = map[int]history.Extent{}
	for _, column := range b.Source.Geo.Columns {
		if id, kept := byName[column.Name]; kept {
			extent := rows.Extents[id]
			extent.Covering = byName[column.Covering]
			asset.Extents[id] = extent
		}
	}
}

// RowSummary is what reading a file's rows found out, with extents by field id.
type RowSummary struct {
	count   int64
	Extents map[int]history.Extent
}

func summarize(found layout.Summary, schema *arrow.Schema) RowSummary {
	summary := RowSummary{found.Rows, map[int]history.Extent{}}
	for name, column := range found.Extents {
		extent := history.Extent{Types: column.Types()}
		if !column.Box.IsEmpty() {
			extent.Box = &column.Box
		}
		summary.Extents[columns.FieldID(schema.Field(schema.FieldIndices(name)[0]))] = extent
	}
	return summary
}

// CheckKeys refuses files whose asset keys are malformed, or clash.
func CheckKeys(files []File) error {
	seen, replaced := make(map[string]bool, len(files)), map[string]bool{}
	for _, file := range files {
		if !utf8.ValidString(file.Key) {
			return fmt.Errorf("the name of %q is not UTF-8; rename the file", file.Path)
		}
		if !fs.ValidPath(file.Key) || file.Key == "." {
			return fmt.Errorf("%s: %q is not an asset key: use the file's path inside its collection, with forward slashes", file.Path, file.Key)
		}
		if seen[file.Key] {
			return fmt.Errorf("two files have the asset key %q", file.Key)
		}
		if replaced[file.Replaces] {
			return fmt.Errorf("two files would replace the asset %q", file.Replaces)
		}
		seen[file.Key], replaced[file.Replaces] = true, file.Replaces != ""
	}
	return nil
}
