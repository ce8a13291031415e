package collection

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/disk/spool"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/parallel"
	"github.com/firn/firn/internal/rows/where"
)

// rowSet is rows that are open for reading: those of a table's snapshot, or of some files.
type rowSet struct {
	view    *View // with the columns of just these rows
	filters []filter
	notices []string

	scan *scan.Scan

	inputs []*input
	files  []*binding
	// replay, if set, keeps the batches of the files, which would otherwise come in a new order each time.
	replay *spool.Batches
}

// part is some rows that can be read more than once: a row group, or else a batch from a file.
type part struct {
	// number is the part's place among those of its set.
	number int
	group  *scan.RowGroup
	batch  arrow.RecordBatch
}

// rowAssets lists the keys of the assets that have rows.
func (v *View) rowAssets() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(v.Assets)), func(key string) bool { return v.Assets[key].Format == "" })
}

func (v *View) workingPath(key string) string {
	return filepath.Join(v.Root, filepath.FromSlash(v.Assets[key].Href))
}

func (v *View) storedField(id int) arrow.Field {
	field, _ := v.stored.FindFieldByID(id)
	return columns.ArrowField(field)
}

func isOwnFile(file iceberg.DataFile) bool {
	return strings.HasPrefix(path.Base(file.FilePath()), dataFilePrefix)
}

// openRows opens the rows of one asset, or of the whole version for "".
func (v *View) openRows(ctx context.Context, asset string) (*rowSet, error) {
	keys := v.rowAssets()
	if asset != "" {
		key, err := v.FindAsset(asset)
		if err != nil {
			return nil, err
		}
		if keys = []string{key}; v.Assets[key].Format == "" {
			return nil, fmt.Errorf("%w: %s has no rows; it can only be exported as it is", ErrBadQuery, key)
		}
	}
	if len(keys) == 0 && (v.Table == nil || v.Schema.NumFields() == 0) {
		return nil, fmt.Errorf("%w: %s has no asset with rows; export one of its files with --asset", ErrBadQuery, v.Collection)
	}
	if v.Table == nil {
		return v.openWorkingFiles(ctx, keys)
	}
	if asset == "" {
		return v.openTable(ctx)
	}
	rows, err := v.narrowedTo(keys[0]).openTable(ctx)
	if err != nil {
		return nil, err
	}
	return rows, rows.onlyAssets(keys)
}

func (v *View) openTable(ctx context.Context) (*rowSet, error) {
	scan, err := v.listing.scan(ctx, v)
	if err != nil {
		return nil, err
	}
	rows := &rowSet{view: v, scan: scan}
	if v.Drifted {
		rows.notices = []string{fmt.Sprintf("%s was read as it is now, with what other engines have committed since version %s", v.Collection, v.Version.Number)}
	}
	scan.Possible = func(file iceberg.DataFile, ranges columns.Ranges) bool {
		return !slices.ContainsFunc(rows.filters, func(f filter) bool { return !f.possible(file, ranges) })
	}
	return rows, nil
}

// listing remembers a view's files, so that reading each of its assets does not read every manifest again.
type listing struct {
	mu            sync.Mutex
	data, deletes []iceberg.ManifestEntry
}

func (l *listing) scan(ctx context.Context, v *View) (*scan.Scan, error) {
	store, err := storage.OfTable(ctx, v.Table)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.data == nil {
		if l.data, l.deletes, err = scan.Files(ctx, store, v.Snapshot); err != nil {
			return nil, err
		}
	}
	return scan.OfFiles(ctx, store, v.Table.Metadata(), slices.Clone(l.data), l.deletes), nil
}

// narrowedTo leaves out the columns that only other assets brought.
func (v *View) narrowedTo(key string) *View {
	narrowed, asset := *v, v.Assets[key]
	if v.FromPortolan {
		return v
	}
	narrowed.Schema = iceberg.NewSchema(0, slices.DeleteFunc(v.Schema.Fields(), func(field iceberg.NestedField) bool {
		return slices.Contains(v.record.Owned, field.ID) && !slices.Contains(asset.Fields, field.ID)
	})...)
	alone := *v.record
	alone.Assets = map[string]Asset{key: asset}
	narrowed.Geo = alone.geoMetadata(narrowed.Schema)
	return &narrowed
}

// onlyAssets leaves out the table's rows that are not of these assets.
func (r *rowSet) onlyAssets(keys []string) error {
	v := r.view
	all := !slices.ContainsFunc(v.rowAssets(), func(key string) bool { return !slices.Contains(keys, key) })
	switch {
	case all && (!v.Foreign || v.derived.Asset == 0):
	case v.derived.Asset == 0:
		return fmt.Errorf("%w: the rows of %s %s do not say which file they came from, so they can only be read together, as 'firn export %[2]s --version %[3]s' does", ErrUnsupported, v.Collection, v.Version.Number)
	default:
		field := v.storedField(v.derived.Asset)
		r.filters = append(r.filters, assetFilter{conditionFilter{where.OneOf(field, keys...), []arrow.Field{field}}})
	}
	return nil
}

type assetFilter struct{ conditionFilter }

func (f assetFilter) narrow(ctx context.Context, p part, keep []bool) ([]bool, error) {
	if r := p.group.Ranges(f.fields[0]); r.NoNulls && r.Min != nil && r.Min == r.Max {
		return keep, nil // it has one asset, and was not ruled out
	}
	return f.conditionFilter.narrow(ctx, p, keep)
}

// openWorkingFiles reads assets of the file backend, which are the working files themselves.
func (v *View) openWorkingFiles(ctx context.Context, keys []string) (*rowSet, error) {
	var files []File
	for _, key := range keys {
		files = append(files, File{Key: key, Path: v.workingPath(key), Layer: v.Assets[key].Layer, CRS: v.Assets[key].CRSOverride})
	}
	rows, err := v.openFiles(ctx, change.Shape{Schema: iceberg.NewSchema(0)}, new(record).clone(), files, nil)
	if err != nil {
		return nil, err
	}
	for _, in := range rows.inputs {
		same, err := in.matches(v.Assets[in.Key])
		if err == nil && !same && !v.Version.Current {
			err = fmt.Errorf("%w: %s has changed since version %s, and the file backend keeps no earlier data", ErrUnsupported, in.Key, v.Version.Number)
		}
		if err != nil {
			rows.close()
			return nil, err
		}
		if !same {
			rows.notices = append(rows.notices, fmt.Sprintf("%s was read with its edits since version %s; the file backend keeps no other copy", in.Key, v.Version.Number))
		}
	}
	return rows, nil
}

// openFiles reads files in the columns that an add would give them, on top of a shape and its record.
func (v *View) openFiles(ctx context.Context, shape change.Shape, next *record, files []File, contract *change.Contract) (_ *rowSet, err error) {
	rows := &rowSet{}
	defer func() {
		if err != nil {
			rows.close()
		}
	}()
	for _, file := range files {
		file.CRS = cmp.Or(file.CRS, v.Assets[file.Key].CRSOverride)
		in, err := newInput(ctx, file, nil)
		if err != nil {
			return nil, err
		}
		rows.inputs = append(rows.inputs, in)
	}
	if err := eachInput(rows.inputs, func(_ int, in *input) error { return in.open(ctx, v.Assets[in.Key]) }); err != nil {
		return nil, err
	}
	var outside []int
	if v.Table != nil && !v.FromPortolan {
		if outside, err = next.outsideFields(ctx, v.Table); err != nil {
			return nil, err
		}
	}
	e, err := evolve(shape, next, outside, rows.inputs, Publication{Contract: contract, preview: true})
	if err != nil {
		return nil, err
	}
	for _, b := range e.bindings {
		var asset Asset
		b.describeRows(&asset, rowSummary{extents: v.Assets[b.Key].Extents}) // only reading would tell the new ones
		next.Assets[b.Key] = asset
	}
	rows.files, rows.view, rows.notices = e.bindings, next.view(v.Collection, e.shape.Schema), e.notices
	return rows, nil
}

func (r *rowSet) close() {
	if r.scan != nil {
		r.scan.Close()
	}
	for _, in := range r.inputs {
		in.close()
	}
	if r.replay != nil {
		r.replay.Close()
	}
}

func (r *rowSet) fields() []arrow.Field { return r.view.arrowSchema().Fields() }

func (r *rowSet) stats() (stats scan.Stats) {
	if r.scan != nil {
		return r.scan.Stats()
	}
	for _, b := range r.files {
		stats.Files, stats.Bytes = stats.Files+1, stats.Bytes+b.info.Size()
	}
	stats.FilesRead, stats.BytesRead = stats.Files, stats.Bytes
	return stats
}

// count returns about how many rows there are without reading them, and whether that is exact.
func (r *rowSet) count() (rows int64, exact bool) {
	exact = len(r.filters) == 0
	if r.scan != nil {
		for _, entry := range r.scan.Files {
			if file := entry.DataFile(); r.scan.Possible(file, r.scan.FileRanges(file)) {
				rows, exact = rows+file.Count(), exact && !r.scan.HasDeletes(entry)
			}
		}
	}
	for _, b := range r.files {
		if b.source.Rows >= 0 {
			rows += b.source.Rows
		} else {
			rows, exact = rows+b.info.Size()/100, false
		}
	}
	return rows, exact
}

// stream reads the parts on every core, and runs the steps that they send in order.
func (r *rowSet) stream(ctx context.Context, progress func(string, int64, int64), read func(context.Context, part, func(step) error) error) error {
	var number int
	var done int64
	total, _ := r.count()
	return parallel.Stream(ctx, func(ctx context.Context, start parallel.Start[step]) error {
		return r.parts(ctx, func(p part) error {
			if p.number, number, done = number, number+1, done+p.rows(); progress != nil {
				progress("Reading", done, total)
			}
			return start(p.share(), func(ctx context.Context, send func(step) error) error { return read(ctx, p, send) })
		})
	}, func(next step) error { return next() })
}

func (r *rowSet) parts(ctx context.Context, visit func(part) error) error {
	if r.scan != nil {
		return r.scan.RowGroups(ctx, func(group *scan.RowGroup) error { return visit(part{group: group}) })
	}
	each := func(batch arrow.RecordBatch) error { return visit(part{batch: batch}) }
	if r.replay != nil {
		return r.replay.Each(func(emit func(arrow.RecordBatch) error) error { return r.readFiles(ctx, emit) }, each)
	}
	return r.readFiles(ctx, each)
}

// readFiles calls emit with one batch at a time.
func (r *rowSet) readFiles(ctx context.Context, emit func(arrow.RecordBatch) error) error {
	schema := columns.ArrowSchema(r.view.Schema)
	var mu sync.Mutex
	for _, b := range r.files {
		err := b.eachBatch(ctx, b.source.Read, schema, b.fieldNames(), func(batch arrow.RecordBatch) error {
			if batch.NumRows() == 0 {
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			return emit(batch)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// keep marks the rows of a part that pass the filters. It returns nil if none had to be tested.
func (r *rowSet) keep(ctx context.Context, p part) (keep []bool, err error) {
	for _, f := range r.filters {
		if keep, err = f.narrow(ctx, p, keep); err != nil || noneKept(keep) {
			break
		}
	}
	return keep, err
}

func noneKept(keep []bool) bool { return keep != nil && !slices.Contains(keep, true) }

// rows is the most rows that reading the part gives.
func (p part) rows() int64 {
	if p.group != nil {
		return p.group.Rows()
	}
	return p.batch.NumRows()
}

func (p part) share() float64 {
	if p.group != nil {
		return p.group.Share()
	}
	return 1 / float64(runtime.GOMAXPROCS(0)+2)
}

// read passes emit the rows marked in keep, or all of them if that is nil.
func (p part) read(ctx context.Context, fields []arrow.Field, keep []bool, emit func(arrow.RecordBatch) error) error {
	if noneKept(keep) {
		return nil
	}
	if keep != nil {
		emit = columns.Keeping(keep, emit)
	}
	if p.group != nil {
		return p.group.Read(ctx, arrow.NewSchema(fields, nil), emit)
	}
	batch, err := columns.Conform(p.batch, arrow.NewSchema(fields, nil), columns.ByID)
	if err != nil {
		return err
	}
	return emit(batch)
}
