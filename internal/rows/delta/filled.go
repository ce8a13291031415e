package delta

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/firn/firn/internal/iceberg/columns"
)

// Fill says how a migration filled the nulls of a top-level column that a file has. The file still
// has those nulls, and they must not undo it.
type Fill struct {
	Field int `json:"field"`
	// Value is the hash of the constant as a cell of the field, and From else the field that was copied.
	Value Hash `json:"value,omitzero"`
	From  int  `json:"from,omitempty"`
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
}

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
	f, fields := &filledValues{stored, map[int]*filledColumn{}}, stored.values.Schema().Fields()
	for _, fill := range m.Filled {
		at, from := placeOf(fields, fill.Field), placeOf(fields, fill.From)
		if at < 0 || m.Kept[fill.Field] { // a kept field is in no hash
			continue
		}
		c := f.columns[fill.Field]
		if c == nil {
			c = &filledColumn{cells: Cells(fields[at], stored.values.Column(at)), filled: make([]bool, len(stored.rows))}
			f.columns[fill.Field] = c
		}
		c.fills = append(c.fills, fill)
		var copied []Hash // stays nil if the source is gone, or was converted; then any value may be a copy
		if from >= 0 && arrow.TypeEqual(fields[from].Type, fields[at].Type) {
			copied = Cells(fields[at], stored.values.Column(from))
		}
		for i, cell := range c.cells {
			given := cell == fill.Value || fill.From != 0 && (copied == nil || cell == copied[i])
			c.filled[i] = c.filled[i] || given && cell != (Hash{})
		}
	}
	for _, c := range f.columns {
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
	return batch, cells, nil
}

// placeOf finds a field by its id, or returns -1.
func placeOf(fields []arrow.Field, id int) int {
	return slices.IndexFunc(fields, func(field arrow.Field) bool { return columns.FieldID(field) == id })
}
