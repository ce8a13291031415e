package delta

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/firn/firn/internal/iceberg/columns"
)

// Fill says how a migration filled the nulls of a top-level column. A file with that column may still
// have those nulls, and they must not undo it.
type Fill struct {
	Field int `json:"field"`
	// Value is the hash of the constant as a cell of the field, and From else the field that was copied.
	// A fill from the field itself may have given any value.
	Value Hash `json:"value,omitzero"`
	From  int  `json:"from,omitempty"`
	// Sequence is the table's last sequence number at the time, which tells a fill from an earlier one of the same value.
	Sequence int64 `json:"sequence,omitempty"`
}

// Cells hashes values as cells of a field. A null's hash is zero.
func Cells(field arrow.Field, values arrow.Array) []Hash {
	cells := make([]Hash, values.Len())
	addCells(cells, field, values)
	return cells
}

// filledValues holds the filled columns of the unmatched stored rows. Nil has nothing.
type filledValues struct {
	*keptValues
	columns map[int]*filledColumn // by field id
	// outdated holds fills that stand for the copies whose rows no longer have the same value in their source.
	outdated []Fill
}

// mostFills is how many fills a column's outdated copies may bring it to. After that, any value counts as a copy.
const mostFills = 64

type filledColumn struct {
	fills []Fill
	cells []Hash
	// filled marks the rows whose value is what a fill would have given them.
	filled []bool
}

// mayGive reports whether a fill may have given a cell its value, whatever the rest of its row has.
func (c *filledColumn) mayGive(cell Hash) bool {
	return slices.ContainsFunc(c.fills, func(fill Fill) bool { return fill.From != 0 || cell == fill.Value })
}

// given marks the rows of a batch whose value in a field is what one of its fills would have given them.
func (c *filledColumn) given(batch arrow.RecordBatch, id int) (cells []Hash, filled []bool) {
	fields := batch.Schema().Fields()
	at := placeOf(fields, id)
	cells, filled = Cells(fields[at], batch.Column(at)), make([]bool, batch.NumRows())
	for _, fill := range c.fills {
		var copied []Hash // stays nil if the source is gone, or was converted; then any value may be a copy
		if from := placeOf(fields, fill.From); from >= 0 && arrow.TypeEqual(fields[from].Type, fields[at].Type) {
			copied = Cells(fields[at], batch.Column(from))
		}
		for i, cell := range cells {
			given := cell == fill.Value || fill.From != 0 && (copied == nil || cell == copied[i])
			filled[i] = filled[i] || given && cell != (Hash{})
		}
	}
	return cells, filled
}

// unfill takes out of the hashes of the unmatched stored rows every value that a fill may have given.
func (m *Matcher) unfill(ctx context.Context) (*filledValues, error) {
	ids := map[int]bool{}
	for _, fill := range m.Filled {
		ids[fill.Field], ids[fill.From] = true, true
	}
	stored, err := m.readUnmatched(ctx, ids)
	if stored == nil || err != nil {
		return nil, err
	}
	f, fields := &filledValues{keptValues: stored, columns: map[int]*filledColumn{}}, stored.values.Schema().Fields()
	for _, fill := range m.Filled {
		if placeOf(fields, fill.Field) < 0 || m.Kept[fill.Field] { // a kept field is in no hash
			continue
		}
		c := cmp.Or(f.columns[fill.Field], &filledColumn{})
		c.fills, f.columns[fill.Field] = append(c.fills, fill), c
	}
	for id, c := range f.columns {
		c.cells, c.filled = c.given(stored.values, id)
		for i, cell := range c.cells {
			if c.mayGive(cell) {
				m.rows[stored.rows[i]].hash.subtract(cell[0], cell[1])
			}
		}
	}
	return f, nil
}

// compare does to the hashes of a file's rows what [Matcher.unfill] did to the stored ones, since a file may have such
// values of its own. The result, unless it is nil, tests whether a stored row agrees with one of the batch in the filled columns.
func (f *filledValues) compare(batch arrow.RecordBatch, hashes []Hash) func(row, at int) bool {
	if f == nil {
		return nil
	}
	own := map[*filledColumn][]Hash{}
	for id, c := range f.columns {
		at := placeOf(batch.Schema().Fields(), id)
		own[c] = Cells(batch.Schema().Field(at), batch.Column(at))
		for i, cell := range own[c] {
			if c.mayGive(cell) {
				hashes[i].subtract(cell[0], cell[1])
			}
		}
	}
	return func(row, at int) bool {
		place, _ := slices.BinarySearch(f.rows, uint32(row))
		for c, cells := range own {
			if cells[at] != c.cells[place] && (cells[at] != Hash{} || !c.filled[place]) {
				return false
			}
		}
		return true
	}
}

// has reports whether a stored row has any filled value.
func (f *filledValues) has(row int) bool {
	if f == nil {
		return false
	}
	place, found := slices.BinarySearch(f.rows, uint32(row))
	for _, c := range f.columns {
		if found && c.filled[place] {
			return true
		}
	}
	return false
}

// refill gives the nulls of a batch the filled values of a stored row each, or none for -1. It
// returns how many cells it filled.
func (f *filledValues) refill(ctx context.Context, batch arrow.RecordBatch, from []int) (_ arrow.RecordBatch, cells int64, err error) {
	if f == nil {
		return batch, 0, nil
	}
	own := batch
	for id, c := range f.columns {
		at, stored := placeOf(batch.Schema().Fields(), id), f.values.Column(placeOf(f.values.Schema().Fields(), id))
		places, parts := array.NewInt64Builder(memory.DefaultAllocator), []arrow.Array{batch.Column(at)}
		for i, row := range from {
			place, found := slices.BinarySearch(f.rows, uint32(row))
			if !found || !c.filled[place] || batch.Column(at).IsValid(i) {
				places.Append(int64(i))
				continue
			}
			places.Append(int64(len(from) + len(parts) - 1))
			parts, cells = append(parts, array.NewSlice(stored, int64(place), int64(place+1))), cells+1
		}
		values, err := array.Concatenate(parts, memory.DefaultAllocator)
		if err == nil {
			values, err = compute.TakeArray(ctx, values, places.NewArray())
		}
		if err == nil {
			batch, err = batch.SetColumn(at, values)
		}
		if err != nil {
			return nil, 0, err
		}
	}
	f.noteOutdated(own, batch)
	return batch, cells, nil
}

// noteOutdated finds the refilled cells that the next add would not know for copies, because their source was edited.
func (f *filledValues) noteOutdated(own, refilled arrow.RecordBatch) {
	for id, c := range f.columns {
		values := own.Column(placeOf(own.Schema().Fields(), id))
		cells, filled := c.given(refilled, id)
		for i, cell := range cells {
			if filled[i] || cell == (Hash{}) || values.IsValid(i) {
				continue
			}
			fill := Fill{Field: id, Value: cell}
			if len(c.fills) >= mostFills {
				fill = Fill{Field: id, From: id}
			}
			if !slices.Contains(c.fills, fill) {
				c.fills, f.outdated = append(c.fills, fill), append(f.outdated, fill)
			}
		}
	}
}

// placeOf finds a field by its id, or returns -1.
func placeOf(fields []arrow.Field, id int) int {
	return slices.IndexFunc(fields, func(field arrow.Field) bool { return columns.FieldID(field) == id })
}
