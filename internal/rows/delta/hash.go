// Package delta works out how the rows of a file differ from those that a table has for it. Rows
// are told apart by their hashes, which also find repeated keys and repeated files.
package delta

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/zeebo/xxh3"

	"github.com/firn/firn/internal/iceberg/columns"
)

// Hash stands for a row. It is the sum of a hash of each cell, made from its field id and value.
// So null cells, and the names and order of columns, change nothing, and a column can be added or
// taken away without the others. Data files and records keep hashes, so the function must not change.
type Hash [2]uint64

func (h Hash) plus(o Hash) Hash  { return Hash{h[0] + o[0], h[1] + o[1]} }
func (h Hash) minus(o Hash) Hash { return Hash{h[0] - o[0], h[1] - o[1]} }

// Rows hashes each row of a batch whose fields carry their ids. Values count bit for bit, but
// widening a column changes no hash.
func Rows(batch arrow.RecordBatch) []Hash {
	sums := make([]Hash, batch.NumRows())
	for i, values := range batch.Columns() {
		addCells(sums, batch.Schema().Field(i), values)
	}
	return sums
}

// Less returns the hashes of a batch's rows without the columns that have these ids.
func Less(sums []Hash, batch arrow.RecordBatch, ids map[int]bool) []Hash {
	if len(ids) == 0 {
		return sums
	}
	rest := make([]Hash, len(sums))
	for i, values := range batch.Columns() {
		if field := batch.Schema().Field(i); ids[columns.FieldID(field)] {
			addCells(rest, field, values)
		}
	}
	for i, sum := range sums {
		rest[i] = sum.minus(rest[i])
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
type seed Hash

func seedOf(field arrow.Field) seed {
	id := uint64(columns.FieldID(field))
	return seed{scramble(2*id + 0x9e3779b97f4a7c15), scramble(2*id + 0x9e3779b97f4a7c16)}
}

func (s seed) word(w uint64) Hash { return s.pair(w, w) }

func (s seed) pair(a, b uint64) Hash { return Hash{scramble(a ^ s[0]), scramble(b + s[1])} }

func (s seed) text(value string) Hash {
	sum := xxh3.HashString128(value)
	return s.pair(sum.Lo, sum.Hi)
}

// addCells adds the hash of each value that is not null to its row's.
func addCells(sums []Hash, field arrow.Field, values arrow.Array) {
	if values.NullN() == values.Len() {
		return
	}
	if values.NullN() == 0 {
		addAll(sums, field, values)
		return
	}
	cells := make([]Hash, len(sums))
	addAll(cells, field, values)
	for i, cell := range cells {
		if values.IsValid(i) {
			sums[i] = sums[i].plus(cell)
		}
	}
}

// addAll also hashes whatever lies under a null.
func addAll(sums []Hash, field arrow.Field, values arrow.Array) {
	s := seedOf(field)
	switch values := values.(type) {
	case *array.Int32:
		addIntegers(sums, s, values.Int32Values())
	case *array.Int64:
		addIntegers(sums, s, values.Int64Values())
	case *array.Float32:
		addFloats(sums, s, values.Float32Values())
	case *array.Float64:
		addFloats(sums, s, values.Float64Values())
	case *array.Dictionary:
		addCoded(sums, field, values)
	case *array.Struct:
		for i, member := range columns.Children(field.Type) {
			addCells(sums, member, values.Field(i))
		}
		for i := range sums {
			sums[i] = sums[i].plus(s.word(0))
		}
	case array.ListLike:
		addLists(sums, field, values)
	default:
		switch read := columns.Ordered(values).(type) {
		case func(int) int64:
			for i := range sums {
				sums[i] = sums[i].plus(s.word(uint64(read(i))))
			}
		case func(int) string:
			for i := range sums {
				sums[i] = sums[i].plus(s.text(read(i)))
			}
		default:
			panic("no hash for values of type " + values.DataType().String())
		}
	}
}

func addIntegers[T int32 | int64](sums []Hash, s seed, values []T) {
	for i, value := range values[:len(sums)] {
		sums[i] = sums[i].plus(s.word(uint64(value)))
	}
}

func addFloats[T float32 | float64](sums []Hash, s seed, values []T) {
	for i, value := range values[:len(sums)] {
		sums[i] = sums[i].plus(s.word(math.Float64bits(float64(value))))
	}
}

// addCoded hashes each value of a dictionary once. Lent batches have 16-bit codes.
func addCoded(sums []Hash, field arrow.Field, values *array.Dictionary) {
	cells := make([]Hash, values.Dictionary().Len())
	addCells(cells, field, values.Dictionary())
	for i, code := range arrow.GetValues[uint16](values.Data(), 1)[:len(sums)] {
		if int(code) < len(cells) { // a null's code may be anything
			sums[i] = sums[i].plus(cells[code])
		}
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
		list := s.word(uint64(end - start))
		for _, cell := range cells[start-first : end-first] {
			list = s.pair(list[0]+cell[0], list[1]+cell[1])
		}
		sums[i] = sums[i].plus(list)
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
