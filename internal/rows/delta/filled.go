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
	// filled marks, by field id, the rows whose value is what a fill would have given them.
	filled map[int][]bool
}

// unfill gives the unmatched stored rows the hashes that they had before they were filled.
func (m *Matcher) unfill(ctx context.Context) (*filledValues, error) {
	ids := map[int]bool{}
	for _, fill := range m.Filled {
		ids[fill.Field], ids[fill.From] = true, true
	}
	stored, err := m.readUnmatched(ctx, ids)
	if stored == nil || err != nil {
		return nil, err
	}
	f, fields := &filledValues{stored, map[int][]bool{}}, stored.values.Schema().Fields()
	for _, fill := range m.Filled {
		at, from := placeOf(fields, fill.Field), placeOf(fields, fill.From)
		if at < 0 {
			continue
		}
		if f.filled[fill.Field] == nil {
			f.filled[fill.Field] = make([]bool, len(stored.rows))
		}
		var copied []Hash // stays nil if the source is gone, or was converted; then any value may be a copy
		if from >= 0 && arrow.TypeEqual(fields[from].Type, fields[at].Type) {
			copied = Cells(fields[at], stored.values.Column(from))
		}
		for i, cell := range Cells(fields[at], stored.values.Column(at)) {
			given := cell == fill.Value || fill.From != 0 && (copied == nil || cell == copied[i])
			if given && cell != (Hash{}) && !f.filled[fill.Field][i] {
				f.filled[fill.Field][i] = true
				m.rows[stored.rows[i]].hash.subtract(cell[0], cell[1])
			}
		}
	}
	return f, nil
}

// has reports whether a stored row has any filled value.
func (f *filledValues) has(row int) bool {
	if f == nil {
		return false
	}
	place, found := slices.BinarySearch(f.rows, uint32(row))
	for _, filled := range f.filled {
		if found && filled[place] {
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
	for id, filled := range f.filled {
		at, stored := placeOf(batch.Schema().Fields(), id), f.values.Column(placeOf(f.values.Schema().Fields(), id))
		places, parts := array.NewInt64Builder(memory.DefaultAllocator), []arrow.Array{batch.Column(at)}
		for i, row := range from {
			place, found := slices.BinarySearch(f.rows, uint32(row))
			if !found || !filled[place] || batch.Column(at).IsValid(i) {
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
