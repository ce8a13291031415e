package query

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/disk/spool"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/ingest"
	"github.com/firn/firn/internal/parallel"
	"github.com/firn/firn/internal/rows/where"
)

// RowSet is rows that are open for reading: those of a table's snapshot, or of some files.
type RowSet struct {
	View    *history.View // with the columns of just these rows
	filters []filter
	Notices []string

	Scan *scan.Scan

	inputs []*ingest.Input
	files  []*ingest.Binding
	// Replay, if set, keeps the batches of the files, which would otherwise come in a new order each time.
	Replay *spool.Batches
}

// Part is some rows that can be read more than once: a row group, or else a batch from a file.
type Part struct {
	// Number is the part's place among those of its set.
	Number int
	Group  *scan.RowGroup
	batch  arrow.RecordBatch
}

// openRows opens the rows of one asset, or of the whole version for "".
func openRows(ctx context.Context, v *history.View, asset string) (*RowSet, error) {
	var keys []string
	if asset == "" {
		keys = v.RowAssets()
	} else {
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
		return openWorkingFiles(ctx, v, keys)
	}
	if asset == "" {
		return OpenTable(ctx, v)
	}
	narrowed, err := v.OfAsset(ctx, keys[0])
	if err != nil {
		return nil, err
	}
	rows, err := OpenTable(ctx, narrowed)
	if err != nil {
		return nil, err
	}
	return rows, rows.OnlyAssets(keys)
}

func OpenTable(ctx context.Context, v *history.View) (*RowSet, error) {
	scan, err := v.Listing.Scan(ctx, v)
	if err != nil {
		return nil, err
	}
	rows := &RowSet{View: v, Scan: scan}
	if v.Drifted {
		rows.Notices = []string{fmt.Sprintf("%s was read as it is now, with what other engines have committed since version %s", v.Collection, v.Version.Number)}
	}
	scan.Possible = func(file iceberg.DataFile, ranges columns.Ranges) bool {
		return !slices.ContainsFunc(rows.filters, func(f filter) bool { return !f.possible(file, ranges) })
	}
	return rows, nil
}

// OnlyAssets leaves out the table's rows that are not of these assets.
func (r *RowSet) OnlyAssets(keys []string) error {
	v := r.View
	all, wanted := true, map[string]bool{}
	for _, key := range keys {
		wanted[key] = true
	}
	for key, asset := range v.Assets {
		if asset.Format != "" && !wanted[key] {
			all = false
			break
		}
	}
	switch {
	case all && (!v.Foreign || v.Derived.Asset == 0):
	case v.Derived.Asset == 0:
		return fmt.Errorf("%w: the rows of %s %s do not say which file they came from, so they can only be read together, as 'firn export %[2]s --version %[3]s' does", history.ErrUnsupported, v.Collection, v.Version.Number)
	default:
		field, ids := v.StoredField(v.Derived.Asset), make([]string, len(keys))
		for i, key := range keys {
			ids[i] = v.Assets[key].ID
		}
		r.filters = append(r.filters, assetFilter{conditionFilter{where.OneOf(field, ids...), []arrow.Field{field}}})
	}
	return nil
}

type assetFilter struct{ conditionFilter }

func (f assetFilter) narrow(ctx context.Context, p Part, keep []bool) ([]bool, error) {
	if r := p.Group.Ranges(f.fields[0]); r.NoNulls && r.Min != nil && r.Min == r.Max {
		return keep, nil // it has one asset, and was not ruled out
	}
	return f.conditionFilter.narrow(ctx, p, keep)
}

// openWorkingFiles reads assets of the file backend, which are the working files themselves.
func openWorkingFiles(ctx context.Context, v *history.View, keys []string) (*RowSet, error) {
	var files []ingest.File
	for _, key := range keys {
		files = append(files, ingest.File{Key: key, Path: v.WorkingPath(key)})
	}
	rows, err := OpenFiles(ctx, v, change.Shape{Schema: iceberg.NewSchema(0)}, new(history.Record).Clone(), files, nil)
	if err != nil {
		return nil, err
	}
	for _, in := range rows.inputs {
		same, err := in.Matches(v.Assets[in.Key])
		if err == nil && !same && !v.Version.Current {
			err = fmt.Errorf("%w: %s has changed since version %s, and the file backend keeps no earlier data", history.ErrUnsupported, in.Key, v.Version.Number)
		}
		if err != nil {
			rows.Close()
			return nil, err
		}
		if !same {
			rows.Notices = append(rows.Notices, fmt.Sprintf("%s was read with its edits since version %s; the file backend keeps no other copy", in.Key, v.Version.Number))
		}
	}
	return rows, nil
}

// OpenFiles reads files in the columns that an add would give them, on top of a shape and its record.
func OpenFiles(ctx context.Context, v *history.View, shape change.Shape, next *history.Record, files []ingest.File, contract *change.Contract) (_ *RowSet, err error) {
	rows := &RowSet{}
	defer func() {
		if err != nil {
			rows.Close()
		}
	}()
	for _, file := range files {
		in, err := ingest.NewInput(ctx, file, nil)
		if err != nil {
			return nil, err
		}
		rows.inputs = append(rows.inputs, in)
	}
	if err := ingest.EachInput(rows.inputs, func(_ int, in *ingest.Input) error { return in.Open(ctx, v.Assets[in.Predecessor()]) }); err != nil {
		return nil, err
	}
	var outside []int
	if v.Table != nil && !v.FromPortolan {
		if outside, err = next.OutsideFields(ctx, v.Table); err != nil {
			return nil, err
		}
	}
	e, err := ingest.Evolve(v.Collection, shape, nil, next, outside, rows.inputs, ingest.Publication{Contract: contract, Preview: true})
	if err != nil {
		return nil, err
	}
	for _, b := range e.Bindings {
		var asset history.Asset
		b.DescribeRows(&asset, ingest.RowSummary{Extents: v.Assets[b.Key].Extents}) // only reading would tell the new ones
		next.Assets[b.Key] = asset
	}
	rows.files, rows.View, rows.Notices = e.Bindings, next.ToView(v.Collection, e.Shape.Schema), e.Notices
	return rows, nil
}

func (r *RowSet) Close() {
	if r.Scan != nil {
		r.Scan.Close()
	}
	for _, in := range r.inputs {
		in.Close()
	}
	if r.Replay != nil {
		r.Replay.Close()
	}
}

func (r *RowSet) Fields() []arrow.Field { return r.View.ArrowSchema().Fields() }

func (r *RowSet) ScanStats() (stats scan.Stats) {
	if r.Scan != nil {
		return r.Scan.Stats()
	}
	for _, b := range r.files {
		stats.Files, stats.Bytes = stats.Files+1, stats.Bytes+b.Info.Size()
	}
	stats.FilesRead, stats.BytesRead = stats.Files, stats.Bytes
	return stats
}

// Count returns about how many rows there are without reading them, and whether that is exact.
func (r *RowSet) Count() (rows int64, exact bool) {
	exact = len(r.filters) == 0
	if r.Scan != nil {
		for _, entry := range r.Scan.Files {
			if file := entry.DataFile(); r.Scan.Possible(file, r.Scan.FileRanges(file)) {
				live, isExact := r.Scan.LiveRows(entry)
				rows, exact = rows+live, exact && isExact
			}
		}
	}
	for _, b := range r.files {
		if b.Source.Rows >= 0 {
			rows += b.Source.Rows
		} else {
			rows, exact = rows+b.Info.Size()/100, false
		}
	}
	return rows, exact
}

// Stream reads the parts on every core, and runs the steps that they send in order.
func (r *RowSet) Stream(ctx context.Context, progress func(string, int64, int64), read func(context.Context, Part, func(Step) error) error) error {
	var number int
	var done int64
	total, _ := r.Count()
	return parallel.Stream(ctx, func(ctx context.Context, start parallel.Start[Step]) error {
		return r.parts(ctx, func(p Part) error {
			if p.Number, number, done = number, number+1, done+p.RowCount(); progress != nil {
				progress("Reading", done, total)
			}
			return start(p.share(), func(ctx context.Context, send func(Step) error) error { return read(ctx, p, send) })
		})
	}, func(next Step) error { return next() })
}

func (r *RowSet) parts(ctx context.Context, visit func(Part) error) error {
	if r.Scan != nil {
		return r.Scan.RowGroups(ctx, func(group *scan.RowGroup) error { return visit(Part{Group: group}) })
	}
	each := func(batch arrow.RecordBatch) error { return visit(Part{batch: batch}) }
	if r.Replay != nil {
		return r.Replay.Each(func(emit func(arrow.RecordBatch) error) error { return r.readFiles(ctx, emit) }, each)
	}
	return r.readFiles(ctx, each)
}

// readFiles calls emit with one batch at a time.
func (r *RowSet) readFiles(ctx context.Context, emit func(arrow.RecordBatch) error) error {
	schema := columns.ArrowSchema(r.View.Schema)
	var mu sync.Mutex
	for _, b := range r.files {
		err := b.EachBatch(ctx, b.Source.Read, schema, b.FieldNames(), func(batch arrow.RecordBatch) error {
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

// Keep marks the rows of a part that pass the filters. It returns nil if none had to be tested.
func (r *RowSet) Keep(ctx context.Context, p Part) (keep []bool, err error) {
	for _, f := range r.filters {
		if keep, err = f.narrow(ctx, p, keep); err != nil || noneKept(keep) {
			break
		}
	}
	return keep, err
}

func noneKept(keep []bool) bool { return keep != nil && !slices.Contains(keep, true) }

// RowCount is the most rows that reading the part gives.
func (p Part) RowCount() int64 {
	if p.Group != nil {
		return p.Group.Rows()
	}
	return p.batch.NumRows()
}

func (p Part) share() float64 {
	if p.Group != nil {
		return p.Group.Share()
	}
	return 1 / float64(runtime.GOMAXPROCS(0)+2)
}

// Read passes emit the rows marked in keep, or all of them if that is nil.
func (p Part) Read(ctx context.Context, fields []arrow.Field, keep []bool, emit func(arrow.RecordBatch) error) error {
	switch {
	case noneKept(keep):
		return nil
	case p.Group == nil:
		return p.ReadTransient(ctx, fields, keep, emit)
	case slices.Contains(keep, false):
		return p.Group.ReadTransient(ctx, arrow.NewSchema(fields, nil), columns.Copying(keep, emit))
	}
	return p.Group.Read(ctx, arrow.NewSchema(fields, nil), emit)
}

// ReadTransient is faster than [Part.Read], but a batch from a row group lasts only until emit returns.
func (p Part) ReadTransient(ctx context.Context, fields []arrow.Field, keep []bool, emit func(arrow.RecordBatch) error) error {
	if noneKept(keep) {
		return nil
	}
	if keep != nil {
		emit = columns.Keeping(keep, emit)
	}
	if p.Group != nil {
		return p.Group.ReadTransient(ctx, arrow.NewSchema(fields, nil), emit)
	}
	batch, err := columns.Conform(p.batch, arrow.NewSchema(fields, nil), columns.ByID)
	if err != nil {
		return err
	}
	return emit(batch)
}
