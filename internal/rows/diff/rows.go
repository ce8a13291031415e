package diff

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/rows/query"
	"github.com/firn/firn/internal/rows/rowdiff"
)

// ChangeKind says how a row differs.
type ChangeKind string

// The kinds of change to a row.
const (
	RowAdded   ChangeKind = "added"
	RowRemoved ChangeKind = "removed"
	RowChanged ChangeKind = "changed"
)

// changedBefore labels, in a file, a changed row as it was.
const changedBefore = "changed_before"

func kindOf(side rowdiff.Side, mark rowdiff.Mark) ChangeKind {
	if mark.Columns != nil {
		return RowChanged
	}
	return [2]ChangeKind{RowRemoved, RowAdded}[side]
}

// RowChange describes one row of [ChangedRows].
type RowChange struct {
	Kind ChangeKind
	// ID is a hash of the row's key. The two states of a changed row share it.
	ID uint64
	// Columns names those that changed, as the later side calls them.
	Columns []string
}

// ChangedRows are rows that differ, as one side has them.
type ChangedRows struct {
	// After is true for the later side: added rows, and changed rows as they became.
	After   bool
	Batch   arrow.RecordBatch
	Changes []RowChange
	// Names holds, for each column of the batch, what the later side calls it.
	Names []string
	Geo   *geo.Metadata
}

var errRowsNotKept = errors.New("the comparison was made without KeepRows")

// Read passes emit the rows that differ, one batch at a time: first all of the earlier side, then
// the later. A changed row comes on both.
func (d *Diff) Read(ctx context.Context, emit func(ChangedRows) error) error {
	for side, rows := range d.sides {
		fields := d.chosenFields(rowdiff.Side(side), true)
		_, restore, err := source.Restore(arrow.NewSchema(fields, nil))
		if err != nil {
			return err
		}
		var names []string
		for _, field := range fields {
			names = append(names, d.laterName(rowdiff.Side(side), field))
		}
		err = d.readMarked(ctx, rowdiff.Side(side), fields, nil, func(batch arrow.RecordBatch, changes []RowChange) (query.Step, error) {
			batch, err := restore(batch)
			return func() error {
				return emit(ChangedRows{rowdiff.Side(side) == rowdiff.After, batch, changes, names, query.GeoOf(rows.View.Geo, fields)})
			}, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// chosenFields lists the columns of a side that the options ask for, and perhaps its primary geometry.
func (d *Diff) chosenFields(side rowdiff.Side, withGeometry bool) []arrow.Field {
	geometry := d.sides[side].View.Geo.PrimaryColumn()
	return slices.DeleteFunc(d.sides[side].Fields(), func(field arrow.Field) bool {
		return !d.isChosen(d.laterName(side, field)) && (!withGeometry || geometry == nil || geometry.Name != field.Name)
	})
}

// Geo describes the geometry columns of the two sides. Either may be nil.
func (d *Diff) Geo() (before, after *geo.Metadata) {
	return d.sides[rowdiff.Before].View.Geo, d.sides[rowdiff.After].View.Geo
}

func (d *Diff) pairFor(side rowdiff.Side, field arrow.Field) *columnPair {
	for _, pairs := range [][]columnPair{d.pairs, d.leftOut} {
		if at := slices.IndexFunc(pairs, func(p columnPair) bool { return p.fields[side].Name == field.Name }); at >= 0 {
			return &pairs[at]
		}
	}
	return nil
}

// readMarked reads the rows of a side that differ and that isWanted accepts, and skips parts without any.
// A nil isWanted accepts all.
func (d *Diff) readMarked(ctx context.Context, side rowdiff.Side, fields []arrow.Field, isWanted func(part int, mark rowdiff.Mark) bool, prepare func(arrow.RecordBatch, []RowChange) (query.Step, error)) error {
	if !d.opts.KeepRows {
		return errRowsNotKept
	}
	rows := d.sides[side]
	return rows.Stream(ctx, d.opts.Progress, func(ctx context.Context, p query.Part, send func(query.Step) error) error {
		marks, err := d.matcher.Marks(side, p.Number)
		marks = slices.DeleteFunc(marks, func(mark rowdiff.Mark) bool { return isWanted != nil && !isWanted(p.Number, mark) })
		if err != nil || len(marks) == 0 {
			return err
		}
		marked, changes := make([]bool, p.RowCount()), make([]RowChange, len(marks))
		for i, mark := range marks {
			marked[mark.Row], changes[i] = true, RowChange{Kind: kindOf(side, mark), ID: mark.Key}
			for _, column := range mark.Columns {
				changes[i].Columns = append(changes[i].Columns, d.valuePairs()[column].name())
			}
		}
		keep, err := rows.Keep(ctx, p)
		if err != nil {
			return err
		}
		return p.Read(ctx, fields, keep, columns.Keeping(marked, func(batch arrow.RecordBatch) error {
			next, err := prepare(batch, changes[:batch.NumRows()])
			if changes = changes[batch.NumRows():]; err != nil {
				return err
			}
			return send(next)
		}))
	})
}

// Write writes one row for each difference: a removed row as it was, and an added or changed one
// as it is. The column _change tells which, and with a key _changed_columns names what changed.
// With [Options.OldValues], a changed row also comes as it was, marked changed_before.
// A column that the sides hold in unlike types or CRSs appears twice, the earlier as NAME_before.
func (d *Diff) Write(ctx context.Context, out io.Writer, opts query.WriteOptions) (*query.Written, error) {
	shape, read := d.mergedShape(opts.Format != format.CSV && opts.Format != format.GeoParquet && opts.Format != "")
	labels := []string{"_change", "_changed_columns"}[:1+min(len(d.Key), 1)]
	for i, name := range labels {
		label := arrow.Field{Name: sink.FreeFieldName(shape.Fields, name, "_"), Type: arrow.BinaryTypes.String, Nullable: true}
		shape.Fields = slices.Insert(shape.Fields, i, label)
	}
	w, err := query.NewRowWriter(ctx, out, shape, opts)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	schema := arrow.NewSchema(shape.Fields, nil)
	for side, fields := range read {
		side := rowdiff.Side(side)
		isWanted := func(_ int, mark rowdiff.Mark) bool {
			return side == rowdiff.After || d.opts.OldValues || mark.Columns == nil
		}
		err := d.readMarked(ctx, side, fields, isWanted, func(batch arrow.RecordBatch, changes []RowChange) (query.Step, error) {
			// Each side was read under the merged names, and its nested fields under its own ids.
			merged, err := columns.Conform(batch, schema, columns.ByName)
			if err != nil {
				return nil, err
			}
			values := append(labelColumns(side, changes)[:len(labels)], merged.Columns()[len(labels):]...)
			return w.Prepare(array.NewRecordBatch(schema, values, batch.NumRows()))
		})
		if err != nil {
			return nil, err
		}
	}
	notices, err := w.Finish()
	written := &query.Written{Rows: d.Rows.Added + d.Rows.Removed + d.Rows.Changed, Notices: notices}
	if d.opts.OldValues {
		written.Rows += d.Rows.Changed
	}
	return written, err
}

func labelColumns(side rowdiff.Side, changes []RowChange) []arrow.Array {
	kinds, names := array.NewStringBuilder(memory.DefaultAllocator), array.NewStringBuilder(memory.DefaultAllocator)
	for _, change := range changes {
		if change.Kind == RowChanged && side == rowdiff.Before {
			change.Kind = changedBefore
		}
		if kinds.Append(string(change.Kind)); change.Columns == nil {
			names.AppendNull()
		} else {
			names.Append(strings.Join(change.Columns, ","))
		}
	}
	return []arrow.Array{kinds.NewArray(), names.NewArray()}
}

// mergedShape returns columns that hold the rows of both sides, and what to read from each.
func (d *Diff) mergedShape(withGeometry bool) (shape query.RowShape, read [2][]arrow.Field) {
	before, after := d.sides[rowdiff.Before].View, d.sides[rowdiff.After].View
	earlier := map[int]arrow.Field{}
	columns.MapFields(before.ArrowSchema().Fields(), func(field arrow.Field) arrow.Field {
		earlier[columns.FieldID(field)] = field
		return field
	})
	later := columns.MapFields(d.chosenFields(rowdiff.After, withGeometry), func(field arrow.Field) arrow.Field {
		if former, ok := earlier[columns.FieldID(field)]; ok && columns.Children(field.Type) == nil {
			field.Type = cmp.Or(widerType(former, field), field.Type)
		}
		return field
	})
	shape = query.RowShape{Fields: later, Geo: query.GeoOf(after.Geo, later)}
	for _, field := range d.chosenFields(rowdiff.Before, withGeometry) {
		geometry, pair := before.Geo.Column(field.Name), d.pairFor(rowdiff.Before, field)
		if pair != nil && !pair.asText && sink.HasField(later, pair.name()) && sameMeaning(geometry, after.Geo.Column(pair.name())) {
			merged := &later[slices.IndexFunc(later, func(f arrow.Field) bool { return f.Name == pair.name() })]
			if columns.Children(field.Type) == nil {
				merged.Type = pair.fields[rowdiff.After].Type
			}
			if pair.sameField || columns.Children(field.Type) == nil {
				field.Name, field.Type = merged.Name, merged.Type
				read[rowdiff.Before] = append(read[rowdiff.Before], field)
				continue
			}
		}
		for sink.HasField(later, field.Name) || sink.HasField(read[rowdiff.Before], field.Name) {
			field.Name += "_before"
		}
		shape.Fields, read[rowdiff.Before] = append(shape.Fields, field), append(read[rowdiff.Before], field)
		if geometry != nil {
			column := *geometry
			if column.Name = field.Name; geometry.Name == before.Geo.Primary {
				shape.StandIn = column.Name
			}
			shape.Geo = cmp.Or(shape.Geo, &geo.Metadata{Primary: column.Name})
			shape.Geo.Columns = append(shape.Geo.Columns, column)
		}
	}
	copy(shape.Fields, later)
	read[rowdiff.After] = later
	shape.Fields = slices.Clone(shape.Fields)
	for i := range shape.Fields {
		shape.Fields[i].Nullable = true
		if column := shape.Geo.Column(shape.Fields[i].Name); column != nil {
			column.Covering = "" // only one side may have had it
		}
	}
	return shape, read
}

func sameMeaning(a, b *geo.Column) bool {
	return a == nil && b == nil || a != nil && b != nil && a.CRS.Equal(b.CRS)
}
