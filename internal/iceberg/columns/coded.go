package columns

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
)

// A borrowed batch may have a dictionary array wherever a primitive one is expected. Arrow requires the enclosing
// types to declare that, and the functions in this file adjust them.

// NewBatch makes a batch of the schema's columns.
func NewBatch(schema *arrow.Schema, data []arrow.ArrayData, rows int) arrow.RecordBatch {
	if fields, differ := fieldsHolding(schema.Fields(), data); differ {
		schema = arrow.NewSchema(fields, nil)
	}
	arrays := make([]arrow.Array, len(data))
	for i := range data {
		arrays[i] = array.MakeFromData(data[i])
	}
	return array.NewRecordBatch(schema, arrays, int64(rows))
}

// Holding returns the type of a struct, list or map that has these arrays as its children.
func Holding(t arrow.DataType, children []arrow.ArrayData) arrow.DataType {
	if !slices.ContainsFunc(children, isCoded) {
		return t
	}
	if t.ID() == arrow.MAP {
		children = children[0].Children()
	}
	fields, _ := fieldsHolding(Children(t), children)
	return WithChildren(t, fields)
}

// fieldsHolding changes the fields that it is given.
func fieldsHolding(fields []arrow.Field, data []arrow.ArrayData) (_ []arrow.Field, differ bool) {
	for i := range fields {
		if isCoded(data[i]) && !arrow.TypeEqual(fields[i].Type, data[i].DataType()) {
			fields[i].Type, differ = data[i].DataType(), true
		}
	}
	return fields, differ
}

func isCoded(data arrow.ArrayData) bool {
	return data.DataType().ID() == arrow.DICTIONARY || slices.ContainsFunc(data.Children(), isCoded)
}

// convertCoded keeps a dictionary whose values are of the wanted type.
func (s shaper) convertCoded(data arrow.ArrayData, to arrow.DataType) (arrow.ArrayData, error) {
	if arrow.TypeEqual(data.Dictionary().DataType(), to) {
		return data, nil
	}
	coded := array.NewDictionaryData(data)
	values, err := compute.TakeArray(context.Background(), coded.Dictionary(), coded.Indices())
	if err != nil {
		return nil, err
	}
	return s.convert(values.Data(), to)
}
