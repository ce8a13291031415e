package migrate

import (
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/iceberg/columns"
)

// dryFill is a fill in a dry run. It writes no files, so every later read applies it again in memory.
type dryFill struct {
	fill
	schema *iceberg.Schema // of the files that it would write
	files  map[string]bool // that it would replace
}

// fillDry records a fill in a dry run, and converts its values to check that they fit.
func (t *stagedTable) fillDry(f fill, data, deletes []iceberg.ManifestEntry) error {
	t.dryFills = append(t.dryFills, dryFill{f, t.shape.Schema, pathsOf(data)})
	if f.constant != nil {
		return nil
	}
	return t.readRows(data, deletes, iceberg.NewSchema(0, f.target.top), func(arrow.RecordBatch) error { return nil })
}

// afterDryFills reports whether the fills of a dry run would have replaced a file. If so, it also reports whether the
// replacement would contain the field, and whether it would keep all of that field's values.
func (t *stagedTable) afterDryFills(file iceberg.DataFile, id int) (replaced, holds, intact bool) {
	intact = true
	for _, r := range t.dryFills {
		if r.files[file.FilePath()] {
			_, holds = r.schema.FindFieldByID(id)
			replaced, intact = true, intact && holds
		}
	}
	return replaced, holds, intact
}

func (f fill) fields() []iceberg.NestedField {
	if f.constant != nil || f.source.top.ID == f.target.top.ID {
		return []iceberg.NestedField{f.target.top}
	}
	return []iceberg.NestedField{f.target.top, f.source.top}
}

// replaying turns a read into one that gives the rows as the dry fills would leave them.
func replaying(fills []dryFill, wanted *iceberg.Schema, emit func(arrow.RecordBatch) error) (*iceberg.Schema, func(arrow.RecordBatch) error) {
	var stored []iceberg.NestedField
	position := func(field iceberg.NestedField) int {
		at := slices.IndexFunc(stored, func(other iceberg.NestedField) bool { return other.ID == field.ID })
		if at < 0 {
			field.Name = strconv.Itoa(field.ID) // two columns may have had one name
			at, stored = len(stored), append(stored, field)
		}
		return at
	}
	inputs := make([]*arrow.Schema, len(fills))
	for i, f := range fills {
		inputs[i] = columns.ArrowSchema(iceberg.NewSchema(0, f.fields()...))
		for _, field := range f.fields() {
			position(field)
		}
	}
	for _, field := range wanted.Fields() {
		position(field)
	}
	output := columns.ArrowSchema(wanted)
	return iceberg.NewSchema(0, stored...), func(batch arrow.RecordBatch) error {
		for i, f := range fills {
			input, err := columns.Conform(batch, inputs[i], columns.ByID)
			if err != nil {
				return err
			}
			fields, arrays, at := batch.Schema().Fields(), slices.Clone(batch.Columns()), position(f.target.top)
			fields[at] = inputs[i].Field(0)
			if arrays[at], err = f.column(input); err != nil {
				return err
			}
			batch = array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, batch.NumRows())
		}
		batch, err := columns.Conform(batch, output, columns.ByID)
		if err != nil {
			return err
		}
		return emit(batch)
	}
}
