// Package query selects the rows of a version, and exports them.
package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/rows/where"
)

var (
	// ErrBadQuery means that a query, or the key of a comparison, does not fit the collection.
	ErrBadQuery = errors.New("bad query")
)

// Query picks rows and columns of a version. The zero value picks everything.
type Query struct {
	// BBox is xmin, ymin, xmax and ymax in degrees of longitude and latitude. It picks the
	// features whose box meets it. It crosses the antimeridian if xmin is above xmax.
	BBox []float64
	// Native means that BBox is in the collection's own coordinates.
	Native bool
	// Where is an SQL-like condition, such as: height > 10 AND kind IN ('house', 'barn').
	Where string
	// Columns names the columns to return, in order.
	Columns []string
	// Limit is the most rows to return. Zero is no limit.
	Limit int64
	// Asset picks the rows and columns of one asset.
	Asset string
	// Progress, if set, is told of the rows scanned. A total of zero is unknown.
	Progress func(stage string, done, total int64)
}

// Selection is a checked [Query], ready to be counted, read or written any number of times.
// Rows come in the table's order.
type Selection struct {
	query  Query
	rows   *RowSet
	fields []arrow.Field
}

// Select checks a query. The caller must Close the result.
func Select(ctx context.Context, v *history.View, q Query) (*Selection, error) {
	rows, err := openRows(ctx, v, q.Asset)
	if err != nil {
		return nil, err
	}
	s := &Selection{query: q, rows: rows}
	if err := cmp.Or(s.chooseColumns(), s.chooseRows()); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close releases the open files.
func (s *Selection) Close() { s.rows.Close() }

func (s *Selection) chooseColumns() error {
	all := s.rows.Fields()
	if len(s.query.Columns) == 0 {
		s.fields = all
	}
	for _, name := range s.query.Columns {
		field, err := columns.Find(all, name)
		if err != nil {
			return fmt.Errorf("%w: columns: %w", ErrBadQuery, err)
		}
		if !sink.HasField(s.fields, field.Name) {
			s.fields = append(s.fields, field)
		}
	}
	return nil
}

func (s *Selection) chooseRows() error {
	if s.query.Limit < 0 {
		return fmt.Errorf("%w: the limit is below zero", ErrBadQuery)
	}
	if s.query.BBox != nil {
		window, err := newWindow(s.rows, s.query.BBox, s.query.Native)
		if err != nil {
			return fmt.Errorf("%w: bbox: %w", ErrBadQuery, err)
		}
		s.rows.filters = append(s.rows.filters, window)
	}
	if s.query.Where != "" {
		fields := columns.MapFields(s.rows.Fields(), asMoment)
		condition, used, err := where.Parse(s.query.Where, arrow.NewSchema(fields, nil))
		if err != nil {
			return fmt.Errorf("%w: where: %w", ErrBadQuery, err)
		}
		fields = slices.DeleteFunc(fields, func(field arrow.Field) bool { return !slices.Contains(used, field.Name) })
		s.rows.filters = append(s.rows.filters, conditionFilter{condition, fields})
	}
	return nil
}

// asMoment lets a condition treat nanoseconds, which are stored as integers, as the times they are.
func asMoment(field arrow.Field) arrow.Field {
	if field.Type.ID() == arrow.INT64 {
		if restored, _, err := source.Restore(arrow.NewSchema([]arrow.Field{field}, nil)); err == nil && restored.Field(0).Type.ID() == arrow.TIMESTAMP {
			field.Type = restored.Field(0).Type
		}
	}
	return field
}

// Schema describes the batches of [Selection.Read].
func (s *Selection) Schema() (*arrow.Schema, error) {
	schema, _, err := source.Restore(arrow.NewSchema(s.fields, nil))
	return schema, err
}

// Geo describes the selected geometry columns, whose values are WKB. It is nil if there are none.
func (s *Selection) Geo() *geo.Metadata { return GeoOf(s.rows.View.Geo, s.fields) }

// Notices are things that the reader should know about the rows.
func (s *Selection) Notices() []string { return s.rows.Notices }

// Stats says how much has been read, and so how much statistics ruled out.
func (s *Selection) Stats() scan.Stats { return s.rows.ScanStats() }

// Count returns the number of rows, reading only the columns that the filters need.
func (s *Selection) Count(ctx context.Context) (int64, error) {
	if count, known := s.rows.Count(); known {
		if s.query.Limit > 0 {
			count = min(count, s.query.Limit)
		}
		return count, nil
	}
	return s.run(ctx, nil, batchSink(func(arrow.RecordBatch) error { return nil }))
}

// Read passes emit the rows, one batch at a time, with the types that their files had. Emit may
// keep the batches.
func (s *Selection) Read(ctx context.Context, emit func(arrow.RecordBatch) error) error {
	_, restore, err := source.Restore(arrow.NewSchema(s.fields, nil))
	if err != nil {
		return err
	}
	_, err = s.run(ctx, s.fields, batchSink(func(batch arrow.RecordBatch) error {
		restored, err := restore(batch)
		if err != nil {
			return err
		}
		return emit(restored)
	}))
	return err
}

// Fields describes the batches of [Selection.ReadStored].
func (s *Selection) Fields() []arrow.Field { return s.fields }

// ReadStored is [Selection.Read] in the types that the table stores.
func (s *Selection) ReadStored(ctx context.Context, emit func(arrow.RecordBatch) error) error {
	_, err := s.run(ctx, s.fields, batchSink(emit))
	return err
}

// A Step is the part of handling some rows that has to happen in order.
type Step = sink.Step

// A copyingSink can also take a whole row group without decoding it. It returns no step if it cannot.
type copyingSink interface {
	PrepareCopy(ctx context.Context, group *scan.RowGroup) (write Step, rows int64, err error)
}

type batchSink func(arrow.RecordBatch) error

func (emit batchSink) Prepare(batch arrow.RecordBatch) (Step, error) {
	return func() error { return emit(batch) }, nil
}

var ErrEnoughRows = errors.New("the limit is reached")

// run is the one path of every query. It returns how many rows it gave the sink.
func (s *Selection) run(ctx context.Context, fields []arrow.Field, to sink.Sink) (int64, error) {
	r := &queryRun{Selection: s, wanted: fields, sink: to}
	err := s.rows.Stream(ctx, s.query.Progress, r.read)
	if errors.Is(err, ErrEnoughRows) {
		err = nil
	}
	return r.count, err
}

type queryRun struct {
	*Selection
	wanted []arrow.Field
	sink   sink.Sink
	count  int64
}

// read tests a part's rows on the few columns that the filters need, and only then reads the rest.
func (r *queryRun) read(ctx context.Context, p Part, send func(Step) error) error {
	keep, err := r.rows.Keep(ctx, p)
	if err != nil || noneKept(keep) {
		return err
	}
	copying, canCopy := r.sink.(copyingSink)
	if canCopy && p.Group != nil && r.query.Limit == 0 && !slices.Contains(keep, false) {
		write, rows, err := copying.PrepareCopy(ctx, p.Group)
		if err != nil {
			return err
		}
		if write != nil {
			return send(r.counted(rows, write))
		}
	}
	read := p.Read
	if _, borrows := r.sink.(sink.Borrower); borrows && r.query.Limit == 0 {
		read = p.ReadTransient
	}
	return read(ctx, r.wanted, keep, func(batch arrow.RecordBatch) error {
		if r.query.Limit > 0 {
			return send(func() error { return r.writeWithinLimit(batch) })
		}
		write, err := r.sink.Prepare(batch)
		if err != nil {
			return err
		}
		return send(r.counted(batch.NumRows(), write))
	})
}

func (r *queryRun) counted(rows int64, write Step) Step {
	return func() error {
		r.count += rows
		return write()
	}
}

func (r *queryRun) writeWithinLimit(batch arrow.RecordBatch) error {
	batch = batch.NewSlice(0, min(batch.NumRows(), r.query.Limit-r.count))
	write, err := r.sink.Prepare(batch)
	if err == nil {
		err = r.counted(batch.NumRows(), write)()
	}
	if err == nil && r.count == r.query.Limit {
		return ErrEnoughRows
	}
	return err
}

// A filter rules rows out.
type filter interface {
	possible(file iceberg.DataFile, ranges columns.Ranges) bool
	// narrow marks the rows of a part that pass, among those marked in keep. Nil marks them all.
	narrow(ctx context.Context, p Part, keep []bool) ([]bool, error)
}

type conditionFilter struct {
	where.Condition
	fields []arrow.Field
}

func (f conditionFilter) possible(_ iceberg.DataFile, ranges columns.Ranges) bool {
	return f.Possible(ranges)
}

func (f conditionFilter) narrow(ctx context.Context, p Part, keep []bool) ([]bool, error) {
	pass := make([]bool, 0, p.RowCount())
	err := p.ReadTransient(ctx, f.fields, nil, func(batch arrow.RecordBatch) error {
		pass = append(pass, f.Test(batch)...)
		return nil
	})
	for i := range min(len(keep), len(pass)) {
		pass[i] = pass[i] && keep[i]
	}
	return pass, err
}
