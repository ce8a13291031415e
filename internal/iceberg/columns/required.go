package columns

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// CheckRequired fails if a field that is not nullable is null where its parent is not.
func CheckRequired(batch arrow.RecordBatch) error {
	for i, column := range batch.Columns() {
		if name, found := nullInRequired(batch.Schema().Field(i), column, 0, column.Len()); found {
			return fmt.Errorf("column %s has nulls, but the table requires a value; fill them, or make the column nullable with a migration", name)
		}
	}
	return nil
}

func anyRequired(field arrow.Field) bool {
	members := Children(field.Type)
	if field.Type.ID() == arrow.MAP {
		members = members[1:] // keys are never null
	}
	for _, member := range members {
		if anyRequired(member) {
			return true
		}
	}
	return !field.Nullable
}

func nullInRequired(field arrow.Field, values arrow.Array, from, to int) (string, bool) {
	if !anyRequired(field) {
		return "", false
	}
	members := Children(field.Type)
	for row := from; row < to; row++ {
		if values.IsNull(row) {
			if !field.Nullable {
				return field.Name, true
			}
			continue
		}
		for i, member := range members {
			var name string
			var found bool
			switch values := values.(type) {
			case *array.Struct:
				name, found = nullInRequired(member, values.Field(i), row, row+1)
			case *array.Map:
				start, end := values.ValueOffsets(row)
				name, found = nullInRequired(member, [2]arrow.Array{values.Keys(), values.Items()}[i], int(start), int(end))
			case *array.List:
				start, end := values.ValueOffsets(row)
				name, found = nullInRequired(member, values.ListValues(), int(start), int(end))
			}
			if found {
				return field.Name + "." + name, true
			}
		}
	}
	return "", false
}
