package collection

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/raster"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/layout"
)

// input is a file on its way into a version. It is hashed and opened once, however often the
// commit is tried.
type input struct {
	File
	size int64
	// info is how the file was found, and openFile reaches it. A staged input has neither.
	info     fs.FileInfo
	openFile opener
	checksum func() (Checksum, error)
	// verbatim keeps the file as bytes even if rows could be read from it.
	verbatim bool

	opened bool
	source *source.Source // nil for an asset without rows
	raster *geo.Column
}

type opener func(path string) (storage.File, error)

func openLocal(path string) (storage.File, error) { return os.Open(path) }

func isRemote(path string) bool { return strings.Contains(path, "://") }

func newInput(ctx context.Context, file File, storeProperties map[string]string) (in *input, err error) {
	in = &input{File: file, openFile: openLocal}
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
	if in.info, err = in.stat(); err != nil {
		return nil, err
	}
	if !in.info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", file.Path)
	}
	in.size = in.info.Size()
	in.checksum = sync.OnceValues(func() (Checksum, error) { return checksumOf(ctx, in.openFile, file.Path) })
	return in, nil
}

func (in *input) stat() (fs.FileInfo, error) {
	if !isRemote(in.Path) {
		return os.Stat(in.Path)
	}
	f, err := in.openFile(in.Path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Stat()
}

// matches reports whether publishing the file would give the asset again. It hashes the file
// only when its size leaves that open.
func (in *input) matches(asset Asset) (bool, error) {
	if in.size != asset.Size || cmp.Or(in.Layer, asset.Layer) != asset.Layer || cmp.Or(in.CRS, asset.CRSOverride) != asset.CRSOverride {
		return false, nil
	}
	sum, err := in.checksum()
	return sum.Digest() == asset.Digest(), err
}

func (in *input) open(ctx context.Context, earlier Asset) (err error) {
	if in.opened {
		return nil
	}
	hasRows := true
	if !isRemote(in.Path) {
		if hasRows, err = format.HasRows(in.Path); err != nil {
			return err
		}
	}
	if in.opened = true; !hasRows || in.verbatim {
		raster, err := raster.Read(in.Path)
		if raster != nil {
			in.raster = &geo.Column{CRS: raster.CRS, Box: &raster.Box}
		}
		return err
	}
	// An override spoke of the bytes that it came with, so it outlives only them.
	if same, _ := in.matches(earlier); same {
		in.CRS = earlier.CRSOverride
	}
	in.Layer = cmp.Or(in.Layer, earlier.Layer)
	open := func(path string) (source.File, error) { return in.openFile(path) }
	in.source, err = format.Open(ctx, in.Path, source.Options{Layer: in.Layer, CRS: in.CRS, OpenFile: open})
	return err
}

func (in *input) close() {
	if in.source != nil {
		_ = in.source.Close() // it was only read
	}
}

func closeInputs(inputs []*input) {
	for _, in := range inputs {
		if in != nil {
			in.close()
		}
	}
}

// eachInput works on several files at once.
func eachInput[T any](inputs []T, work func(int, T) error) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, in := range inputs {
		group.Go(func() error { return work(i, in) })
	}
	return group.Wait()
}

func (in *input) hasColumn(dotted string) bool {
	var has func(fields []arrow.Field, rest string) bool
	has = func(fields []arrow.Field, rest string) bool {
		return slices.ContainsFunc(fields, func(field arrow.Field) bool {
			below, nested := strings.CutPrefix(rest, field.Name+".")
			return field.Name == rest || nested && has(columns.Children(field.Type), below)
		})
	}
	return in.source != nil && has(in.source.Schema.Fields(), dotted)
}

// eachBatch gives the rows that one of the source's readers does in the table's columns. Names
// holds the file's name for each field id.
func (in *input) eachBatch(ctx context.Context, read source.Reader, schema *arrow.Schema, names map[int]string, emit func(arrow.RecordBatch) error) error {
	match := func(have, want arrow.Field) bool { return names[columns.FieldID(want)] == have.Name }
	return read(ctx, func(batch arrow.RecordBatch) error {
		batch, err := columns.Conform(batch, schema, match)
		if err == nil {
			err = emit(batch)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", in.Path, err)
		}
		return nil
	})
}

// readInto hands the file's rows to the sorter.
func (in *input) readInto(ctx context.Context, sorter *layout.Sorter, names map[int]string, progress func(rows int64)) (rowSummary, error) {
	err := in.eachBatch(ctx, in.source.Lend, sorter.Schema(), names, func(batch arrow.RecordBatch) error {
		if err := columns.CheckRequired(batch); err != nil {
			return err
		}
		progress(batch.NumRows())
		return sorter.Add(ctx, in.Key, batch)
	})
	return summarize(sorter.Summary(in.Key), sorter.Schema()), err
}

// keepBytes copies an asset without rows into the table's own folder.
func (in *input) keepBytes(ctx context.Context, store storage.Store, location string) error {
	w, err := store.Create(ctx, location)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := copyFile(ctx, w, in.openFile, in.Path); err != nil {
		return err
	}
	return w.Close()
}

// extension is the file's, made safe for any store.
func (in *input) extension() string {
	if extension := slug(path.Ext(in.Key)); extension != "" && len(extension) < 16 {
		return "." + extension
	}
	return ""
}

// asset describes the file, once it has been read. It fails if the checksum may not be that of what was read.
func (in *input) asset(id string) (Asset, error) {
	sum, err := in.checksum()
	if err != nil {
		return Asset{}, err
	}
	if in.info != nil {
		if now, err := in.stat(); err != nil || now.Size() != in.size || !now.ModTime().Equal(in.info.ModTime()) {
			return Asset{}, fmt.Errorf("%s changed while it was being read; add it again once it is saved", in.Path)
		}
	}
	asset := Asset{Checksum: sum, Href: path.Join(id, in.Key), Raster: in.raster, Origin: in.Origin}
	if in.source != nil {
		asset.Format, asset.Layer, asset.CRSOverride = in.source.Format, in.Layer, in.CRS
	}
	return asset, nil
}

// describeRows adds what the file put in the table to its asset.
func (b *binding) describeRows(asset *Asset, rows rowSummary) {
	asset.Rows = rows.count
	byName := map[string]int{}
	for c, name := range b.names {
		if asset.Fields = append(asset.Fields, c.ID); c.parent.parent == nil {
			byName[name] = c.ID
		}
	}
	for _, c := range b.untyped {
		asset.Untyped = append(asset.Untyped, c.latest().ID)
	}
	asset.Fields = append(asset.Fields, asset.Untyped...)
	slices.Sort(asset.Fields)
	if b.source.Geo == nil {
		return
	}
	asset.Extents = map[int]Extent{}
	for _, column := range b.source.Geo.Columns {
		if id, kept := byName[column.Name]; kept {
			extent := rows.extents[id]
			extent.Covering = byName[column.Covering]
			asset.Extents[id] = extent
		}
	}
}

// rowSummary is what reading a file's rows found out, with extents by field id.
type rowSummary struct {
	count   int64
	extents map[int]Extent
}

func summarize(found layout.Summary, schema *arrow.Schema) rowSummary {
	summary := rowSummary{found.Rows, map[int]Extent{}}
	for name, column := range found.Extents {
		extent := Extent{Types: column.Types()}
		if !column.Box.IsEmpty() {
			extent.Box = &column.Box
		}
		summary.extents[columns.FieldID(schema.Field(schema.FieldIndices(name)[0]))] = extent
	}
	return summary
}
