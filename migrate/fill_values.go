package migrate

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/columns"
)

// column returns the top-level column that holds the target, once filled. A struct that is null stays null.
func (f fill) column(batch arrow.RecordBatch) (arrow.Array, error) {
	fields := batch.Schema().Fields()
	var source arrow.Array
	if f.constant == nil {
		values, present := columns.PathTo(fields, f.source.ID).Values(batch)
		source = nullUnless(values, present)
	}
	path := columns.PathTo(fields, f.target.ID)
	target, _ := path.Values(batch)
	inStruct := slices.Repeat([]bool{true}, target.Len())
	if len(path) > 1 {
		_, inStruct = path[:len(path)-1].Values(batch)
	}
	values, err := f.values(target, source, inStruct)
	if err != nil {
		return nil, err
	}
	for ; len(path) > 1; path = path[:len(path)-1] {
		parent, present := path[:len(path)-1].Values(batch)
		values = nullUnless(withMember(parent.(*array.Struct), path[len(path)-1].Name, values), present)
	}
	return values, nil
}

// withMember returns a copy of a struct array, without its null mask, with new values for one member.
func withMember(parent *array.Struct, name string, values arrow.Array) arrow.Array {
	members := make([]arrow.ArrayData, parent.NumField())
	for i, field := range columns.Children(parent.DataType()) {
		if members[i] = parent.Field(i).Data(); field.Name == name {
			members[i] = values.Data()
		}
	}
	return array.MakeFromData(array.NewData(parent.DataType(), parent.Len(), []*memory.Buffer{nil}, members, 0, 0))
}

// nullUnless returns the values with a null in each row that is not present.
func nullUnless(values arrow.Array, present []bool) arrow.Array {
	data := values.Data()
	if data.DataType().ID() == arrow.NULL {
		return values
	}
	valid, nulls := make([]byte, bitutil.BytesForBits(int64(data.Offset()+data.Len()))), 0
	for row, is := range present {
		if bitutil.SetBitTo(valid, data.Offset()+row, is); !is {
			nulls++
		}
	}
	buffers := append([]*memory.Buffer{memory.NewBufferBytes(valid)}, data.Buffers()[1:]...)
	return array.MakeFromData(array.NewData(data.DataType(), data.Len(), buffers, data.Children(), nulls, data.Offset()))
}

// values returns target with its nulls filled. Only the source values that are used must convert.
func (f fill) values(target, source arrow.Array, inStruct []bool) (arrow.Array, error) {
	if target.NullN() == 0 {
		return target, nil
	}
	var err error
	if f.constant != nil {
		for source = f.constant; err == nil && source.Len() < target.Len(); {
			source, err = array.Concatenate([]arrow.Array{source, source}, memory.DefaultAllocator)
		}
	} else {
		source, err = f.convert(source, func(row int) bool { return inStruct[row] && target.IsNull(row) })
	}
	if err != nil {
		return nil, err
	}
	var runs []arrow.Array
	for start, end := 0, 0; start < target.Len(); start = end {
		for end < target.Len() && target.IsNull(end) == target.IsNull(start) {
			end++
		}
		from := target
		if target.IsNull(start) {
			from = source
		}
		runs = append(runs, array.NewSlice(from, int64(start), int64(end)))
	}
	return array.Concatenate(runs, memory.DefaultAllocator)
}

// convert gives the source's values the target's type, where wanted says that they are needed.
func (f fill) convert(values arrow.Array, wanted func(row int) bool) (arrow.Array, error) {
	from, to := f.source.Type, f.target.Type
	_, nested := from.(iceberg.NestedType)
	if _, toNested := to.(iceberg.NestedType); !nested && !toNested && !from.Equals(to) && !change.Promotes(from, to) {
		return f.reparse(values, wanted)
	}
	if nested && !holdsAll(to, from) || !nested && !change.Equivalent(from, to) && !change.Promotes(from, to) {
		return nil, fmt.Errorf("%s cannot hold the values of %s", change.FormatType(to), change.FormatType(from))
	}
	return columns.Convert(values, columns.ArrowType(to))
}

// holdsAll reports whether one type can hold another: every member must be present, and at least as wide and as
// nullable.
func holdsAll(to, from iceberg.Type) bool {
	source, nested := from.(iceberg.NestedType)
	if !nested || to.Type() != from.Type() {
		return from.Equals(to) || change.Promotes(from, to)
	}
	matched := 0
	for _, place := range to.(iceberg.NestedType).Fields() {
		at := slices.IndexFunc(source.Fields(), func(f iceberg.NestedField) bool { return f.Name == place.Name })
		if at < 0 && !place.Required {
			continue
		}
		if at < 0 || place.Required && !source.Fields()[at].Required || !holdsAll(place.Type, source.Fields()[at].Type) {
			return false
		}
		matched++
	}
	return matched == len(source.Fields())
}
