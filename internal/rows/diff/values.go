package diff

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/rows/query"
	"github.com/firn/firn/internal/rows/rowdiff"
)

// Cell is one column of a row, before and after a change. Values are JSON, with a geometry as WKT.
// An added row has no Old, and a removed one no New.
type Cell struct {
	Column string          `json:"column"`
	Old    json.RawMessage `json:"old,omitempty"`
	New    json.RawMessage `json:"new,omitempty"`
}

func (c *Cell) on(side rowdiff.Side) *json.RawMessage {
	return [2]*json.RawMessage{&c.Old, &c.New}[side]
}

// Example is a row that differs, with its values.
type Example struct {
	Kind ChangeKind
	// Key holds the key's values, as New. Cells holds a changed row's changed columns, and otherwise all that are not null.
	Key, Cells []Cell
}

// valueOf returns a value for a [Cell].
func valueOf(values arrow.Array, row int, isGeometry bool) (json.RawMessage, error) {
	if wkb, ok := values.(*array.Binary); ok && isGeometry && wkb.IsValid(row) {
		text, err := geo.AppendWKT(nil, wkb.Value(row))
		return columns.AppendJSONString(nil, string(text)), err
	}
	text := columns.AppendJSON(nil, values, row)
	if string(text) == "null" && !columns.IsNull(values, row) { // NaN or an infinity
		text = strconv.AppendQuote(nil, values.ValueStr(row))
	}
	return text, nil
}

// Examples returns up to so many rows of each kind of change: the changed ones, then the added,
// then the removed. It reads only the row groups that hold them.
func (d *Diff) Examples(ctx context.Context, most int) ([]Example, error) {
	if !d.opts.KeepRows {
		return nil, errRowsNotKept
	}
	wanted, err := d.pickExamples(most)
	if err != nil {
		return nil, err
	}
	var examples []*Example
	changed := map[uint64]*Example{}
	for _, side := range []rowdiff.Side{rowdiff.After, rowdiff.Before} {
		fields := d.chosenFields(side, false)
		_, restore, err := source.Restore(arrow.NewSchema(fields, nil))
		if err != nil {
			return nil, err
		}
		isWanted := func(part int, mark rowdiff.Mark) bool {
			return wanted[markPlace{side: side, part: part, row: mark.Row}] || mark.Columns != nil && wanted[markPlace{key: mark.Key}]
		}
		err = d.readMarked(ctx, side, fields, isWanted, func(batch arrow.RecordBatch, changes []RowChange) (query.Step, error) {
			batch, err := restore(batch)
			return func() error {
				for row, change := range changes {
					e := changed[change.ID]
					if change.Kind != RowChanged || e == nil {
						e = &Example{Kind: change.Kind}
						examples, changed[change.ID] = append(examples, e), e
					}
					if err := d.fillExample(e, side, batch, row, change); err != nil {
						return err
					}
				}
				return nil
			}, err
		})
		if err != nil {
			return nil, err
		}
	}
	var sorted []Example
	for _, kind := range []ChangeKind{RowChanged, RowAdded, RowRemoved} {
		for _, e := range examples {
			if e.Kind == kind {
				sorted = append(sorted, *e)
			}
		}
	}
	return sorted, nil
}

// markPlace names a row of one side or, by its key alone, both states of a changed row.
type markPlace struct {
	side      rowdiff.Side
	part, row int
	key       uint64
}

func (d *Diff) pickExamples(most int) (map[markPlace]bool, error) {
	wanted, picked := map[markPlace]bool{}, map[ChangeKind]int{}
	for _, side := range []rowdiff.Side{rowdiff.After, rowdiff.Before} {
		for part := range d.parts[side] {
			marks, err := d.matcher.Marks(side, part)
			if err != nil {
				return nil, err
			}
			for _, mark := range marks {
				kind, place := kindOf(side, mark), markPlace{side: side, part: part, row: mark.Row}
				if kind == RowChanged {
					place = markPlace{key: mark.Key}
				}
				if picked[kind] < most && !wanted[place] {
					wanted[place], picked[kind] = true, picked[kind]+1
				}
			}
		}
	}
	return wanted, nil
}

func (d *Diff) fillExample(e *Example, side rowdiff.Side, batch arrow.RecordBatch, row int, change RowChange) error {
	for i, field := range batch.Schema().Fields() {
		name, values := d.laterName(side, field), batch.Column(i)
		isKey := slices.Contains(d.Key, name)
		if !isKey && (change.Kind == RowChanged && !slices.Contains(change.Columns, name) || change.Kind != RowChanged && columns.IsNull(values, row)) {
			continue
		}
		value, err := valueOf(values, row, d.sides[side].View.Geo.Column(field.Name) != nil)
		if err != nil {
			return err
		}
		cells, on := &e.Cells, side
		if isKey {
			cells, on = &e.Key, rowdiff.After
		}
		at := slices.IndexFunc(*cells, func(c Cell) bool { return c.Column == name })
		if at < 0 {
			at, *cells = len(*cells), append(*cells, Cell{Column: name})
		}
		*(*cells)[at].on(on) = value
	}
	return nil
}
