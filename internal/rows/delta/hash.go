// Package delta works out how the rows of a file differ from those that a table has for it. Rows
// are told apart by their hashes, which also find repeated keys and repeated files.
package delta

import (
	"math"
	"math/bits"
	"slices"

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

// addCells adds the hash of each value that is not null to its row's.
func addCells(sums []Hash, field arrow.Field, values arrow.Array) {
	if values.NullN() == values.Len() {
		return
	}
	if values.NullN() == 0 {
		addAll(sums, field, values, nil)
		return
	}
	distinct, at := values, codes(nil)
	if coded, ok := values.(*array.Dictionary); ok && coded.Dictionary().Len() <= len(sums) {
		distinct, at = coded.Dictionary(), arrow.GetValues[uint16](values.Data(), 1)
	}
	cells := make([]Hash, distinct.Len())
	addAll(cells, field, distinct, nil)
	valid, first := values.NullBitmapBytes(), values.Data().Offset()
	for i := 0; i < len(sums); { // visits only the set bits, a byte at a time
		shift := (first + i) & 7
		for set := valid[(first+i)>>3] >> shift; set != 0; set &= set - 1 {
			if row := i + bits.TrailingZeros8(set); row < len(sums) {
				cell := &cells[at.place(row, len(cells))]
				sums[row].add(cell[0], cell[1])
			}
		}
		i += 8 - shift
	}
}

// subtractCells is the reverse of addCells.
func subtractCells(sums []Hash, field arrow.Field, values arrow.Array) {
	negate(sums) // x - y is -(-x + y)
	addCells(sums, field, values)
	negate(sums)
}

// codes gives each row's place in a dictionary. If it is nil, the values are the rows' own.
type codes []uint16

func (c codes) place(row, values int) int {
	if c == nil {
		return row
	}
	return min(int(c[row]), values-1) // a null's code may be anything
}

// addAll also hashes whatever lies under a null.
func addAll(sums []Hash, field arrow.Field, values arrow.Array, at codes) {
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
	case *array.Dictionary:
		addCoded(sums, field, values)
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
		switch count := values.Len(); read := columns.Ordered(values).(type) {
		case func(int) int64:
			for i := range sums {
				word := uint64(read(at.place(i, count)))
				sums[i].add(s.cell(word, word))
			}
		case func(int) string:
			for i := range sums {
				text := xxh3.HashString128(read(at.place(i, count)))
				sums[i].add(s.cell(text.Lo, text.Hi))
			}
		default:
			panic("no hash for values of type " + values.DataType().String())
		}
	}
}

func addIntegers[T int32 | int64](sums []Hash, s seed, values []T, at codes) {
	for i := range sums {
		word := uint64(values[at.place(i, len(values))])
		sums[i].add(s.cell(word, word))
	}
}

func addFloats[T float32 | float64](sums []Hash, s seed, values []T, at codes) {
	for i := range sums {
		word := math.Float64bits(float64(values[at.place(i, len(values))]))
		sums[i].add(s.cell(word, word))
	}
}

// addCoded hashes the dictionary's values or the rows', whichever are fewer. Readers give 16-bit
// codes, and dictionaries without nulls.
func addCoded(sums []Hash, field arrow.Field, values *array.Dictionary) {
	dictionary, at := values.Dictionary(), codes(arrow.GetValues[uint16](values.Data(), 1))
	if dictionary.Len() > len(sums)/2 {
		addAll(sums, field, dictionary, at)
		return
	}
	cells := make([]Hash, dictionary.Len())
	addAll(cells, field, dictionary, nil)
	for i := range sums {
		cell := &cells[at.place(i, len(cells))]
		sums[i].add(cell[0], cell[1])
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
	cells, s := make([]Hash, last-first), seedOf(field)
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
