// Package delta works out how the rows of a file differ from those that a table has for it. Rows
// are told apart by their hashes, which also find repeated keys and repeated files.
package delta

import (
	"math"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/zeebo/xxh3"

	"github.com/firn/firn/internal/iceberg/columns"
)

// Hash stands for a row. It is the sum of a hash of each cell, made from its field id and value.
// So null cells, and the names and order of columns, change nothing, and a column can be added or
// taken away without the others. Data files and records keep hashes, so the function must not change.
type Hash [2]uint64

// add and subtract work in place, because the compiler keeps no array in registers.
func (h *Hash) add(low, high uint64)      { h[0], h[1] = h[0]+low, h[1]+high }
func (h *Hash) subtract(low, high uint64) { h[0], h[1] = h[0]-low, h[1]-high }

// Rows hashes each row of a batch whose fields carry their ids. Values count bit for bit, but
// widening a column changes no hash.
func Rows(batch arrow.RecordBatch) []Hash {
	sums := make([]Hash, batch.NumRows())
	addBatch(sums, batch)
	return sums
}

func addBatch(sums []Hash, batch arrow.RecordBatch) {
	for i, values := range batch.Columns() {
		addCells(sums, batch.Schema().Field(i), values)
	}
}

// Include adds the columns that have these ids to the hashes of a batch's rows, in place.
func Include(sums []Hash, batch arrow.RecordBatch, ids map[int]bool) {
	for i, values := range batch.Columns() {
		if field := batch.Schema().Field(i); ids[columns.FieldID(field)] {
			addCells(sums, field, values)
		}
	}
}

// Less returns the hashes of a batch's rows without the columns that have these ids.
func Less(sums []Hash, batch arrow.RecordBatch, ids map[int]bool) []Hash {
	if len(ids) == 0 {
		return sums
	}
	rest := slices.Clone(sums)
	for i, values := range batch.Columns() {
		if field := batch.Schema().Field(i); ids[columns.FieldID(field)] {
			subtractCells(rest, field, values)
		}
	}
	return rest
}

// scramble is SplitMix64's finalizer.
func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// seed makes the cells of one field unlike those of any other.
type seed struct{ low, high uint64 }

func seedOf(field arrow.Field) seed {
	id := uint64(columns.FieldID(field))
	return seed{scramble(2*id + 0x9e3779b97f4a7c15), scramble(2*id + 0x9e3779b97f4a7c16)}
}

// cell hashes a value of two words. One of a single word is given twice.
func (s seed) cell(a, b uint64) (low, high uint64) { return scramble(a ^ s.low), scramble(b + s.high) }

// scratch keeps memory for values that are needed only while a column is hashed.
type scratch[T any] struct{ sync.Pool }

var (
	spareCells  scratch[Hash]
	sparePlaces scratch[int32]
)

// take returns so many zeros, to be put back.
func (s *scratch[T]) take(length int) *[]T {
	room, ok := s.Get().(*[]T)
	if !ok {
		room = new([]T)
	}
	*room = slices.Grow((*room)[:0], length)[:length]
	clear(*room)
	return room
}

// addCells adds the hash of each value that is not null to its row's.
func addCells(sums []Hash, field arrow.Field, values arrow.Array) {
	if values.NullN() == values.Len() {
		return
	}
	_, isCoded := values.(*array.Dictionary)
	if values.NullN() == 0 && !isCoded {
		addAll(sums, field, values, nil)
		return
	}
	room := sparePlaces.take(2 * len(sums))
	defer sparePlaces.Put(room)
	rows := appendValid((*room)[:0], values)
	at := places(rows)
	if isCoded { // readers give 16-bit codes, and dictionaries without nulls
		codes := arrow.GetValues[uint16](values.Data(), 1)
		at, values = (*room)[len(sums):][:len(rows)], values.(*array.Dictionary).Dictionary()
		for i, row := range rows {
			at[i] = int32(codes[row])
		}
	}
	// Either all of the values are hashed or those of the rows, whichever are fewer.
	_, isNested := values.DataType().(arrow.NestedType)
	count, hashed := len(rows), at
	if isNested || values.Len() <= len(rows) {
		count, hashed = values.Len(), nil
	} else {
		at = nil
	}
	cells := spareCells.take(count)
	defer spareCells.Put(cells)
	addAll(*cells, field, values, hashed)
	for i, row := range rows {
		cell := &(*cells)[at.of(i)]
		sums[row].add(cell[0], cell[1])
	}
}

// appendValid lists the rows that are not null.
func appendValid(rows []int32, values arrow.Array) []int32 {
	rows = rows[:values.Len()]
	if values.NullN() == 0 {
		for row := range rows {
			rows[row] = int32(row)
		}
		return rows
	}
	valid, first, count := values.NullBitmapBytes(), values.Data().Offset(), 0
	for row := range rows { // without a branch, which could not be predicted
		rows[count] = int32(row)
		count += int(valid[(first+row)>>3] >> ((first + row) & 7) & 1)
	}
	return rows[:count]
}

// subtractCells is the reverse of addCells.
func subtractCells(sums []Hash, field arrow.Field, values arrow.Array) {
	negate(sums) // x - y is -(-x + y)
	addCells(sums, field, values)
	negate(sums)
}

// places picks some of an array's values. Nil picks them all.
type places []int32

func (p places) of(i int) int {
	if p == nil {
		return i
	}
	return int(p[i])
}

// addAll also hashes whatever lies under a null. It cannot pick among nested values.
func addAll(sums []Hash, field arrow.Field, values arrow.Array, at places) {
	s := seedOf(field)
	switch values := values.(type) {
	case *array.Int32:
		addIntegers(sums, s, values.Int32Values(), at)
	case *array.Int64:
		addIntegers(sums, s, values.Int64Values(), at)
	case *array.Float32:
		addFloats(sums, s, values.Float32Values(), at)
	case *array.Float64:
		addFloats(sums, s, values.Float64Values(), at)
	case *array.String:
		addArrays(sums, s, values.Data(), at)
	case *array.Binary:
		addArrays(sums, s, values.Data(), at)
	case *array.Struct:
		for i, member := range columns.Children(field.Type) {
			addCells(sums, member, values.Field(i))
		}
		low, high := s.cell(0, 0)
		for i := range sums {
			sums[i].add(low, high)
		}
	case array.ListLike:
		addLists(sums, field, values)
	default:
		switch read := columns.Ordered(values).(type) {
		case func(int) int64:
			for i := range sums {
				word := uint64(read(at.of(i)))
				sums[i].add(s.cell(word, word))
			}
		case func(int) string:
			for i := range sums {
				text := xxh3.HashString128(read(at.of(i)))
				sums[i].add(s.cell(text.Lo, text.Hi))
			}
		default:
			panic("no hash for values of type " + values.DataType().String())
		}
	}
}

func addIntegers[T int32 | int64](sums []Hash, s seed, values []T, at places) {
	for i := range sums {
		word := uint64(values[at.of(i)])
		sums[i].add(s.cell(word, word))
	}
}

func addFloats[T float32 | float64](sums []Hash, s seed, values []T, at places) {
	for i := range sums {
		word := math.Float64bits(float64(values[at.of(i)]))
		sums[i].add(s.cell(word, word))
	}
}

func addArrays(sums []Hash, s seed, values arrow.ArrayData, at places) {
	offsets := arrow.GetOffsets[int32](values, 1)
	var data []byte
	if buffer := values.Buffers()[2]; buffer != nil {
		data = buffer.Bytes()
	}
	for i := range sums {
		place := at.of(i)
		text := xxh3.Hash128(data[offsets[place]:offsets[place+1]])
		sums[i].add(s.cell(text.Lo, text.Hi))
	}
}

func addLists(sums []Hash, field arrow.Field, values array.ListLike) {
	members := columns.Children(field.Type)
	element := members[0]
	if field.Type.ID() == arrow.MAP {
		element = arrow.Field{Type: arrow.StructOf(members...)}
	}
	first, _ := values.ValueOffsets(0)
	_, last := values.ValueOffsets(len(sums) - 1)
	room := spareCells.take(int(last - first))
	defer spareCells.Put(room)
	cells, s := *room, seedOf(field)
	addCells(cells, element, array.NewSlice(values.ListValues(), first, last))
	for i := range sums {
		start, end := values.ValueOffsets(i)
		low, high := s.cell(uint64(end-start), uint64(end-start))
		for at := start - first; at < end-first; at++ {
			low, high = s.cell(low+cells[at][0], high+cells[at][1])
		}
		sums[i].add(low, high)
	}
}

// Without returns the fields but those with these ids, at any depth of structs.
func Without(fields []arrow.Field, ids map[int]bool) (rest []arrow.Field) {
	for _, field := range fields {
		if ids[columns.FieldID(field)] {
			continue
		}
		if field.Type.ID() == arrow.STRUCT {
			field.Type = arrow.StructOf(Without(columns.Children(field.Type), ids)...)
		}
		rest = append(rest, field)
	}
	return rest
}

// Only returns the fields with these ids, within the structs that hold them.
func Only(fields []arrow.Field, ids map[int]bool) (some []arrow.Field) {
	for _, field := range fields {
		if ids[columns.FieldID(field)] {
			some = append(some, field)
		} else if members := columns.Children(field.Type); field.Type.ID() == arrow.STRUCT && Only(members, ids) != nil {
			field.Type = arrow.StructOf(Only(members, ids)...)
			some = append(some, field)
		}
	}
	return some
}

// rowsIn hashes some of a batch's fields.
func rowsIn(batch arrow.RecordBatch, fields []arrow.Field) ([]Hash, error) {
	some, err := columns.Conform(batch, arrow.NewSchema(fields, nil), columns.ByID)
	if err != nil {
		return nil, err
	}
	return Rows(some), nil
}
