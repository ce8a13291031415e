package diff

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/ingest"
)

// firstBlameField starts the ids of blame's columns, far above any that a table assigns.
const firstBlameField = 2_147_000_100

// Blamed is a view whose rows say which version last changed them.
type Blamed struct {
	View *history.View
	// Columns names the three columns in front: the version, its author and its time.
	Columns []string
	Notices []string
}

// Blame adds to a view the version that gave each row its present values. The work is done as the
// rows are read, so a query that reads few files traces only those.
func Blame(v *history.View, memoryBudget int64) (*Blamed, error) {
	if v.Table == nil {
		return nil, errNoEarlierRows
	}
	t := &tracer{line: v.Line(), memory: ingest.Options{Memory: memoryBudget}.Budget(), traced: map[string]origins{}}
	var versions []history.Version
	for _, state := range t.line.States {
		versions = append(versions, state.Version)
	}
	b, oldest := &Blamed{}, versions[len(versions)-1].Number
	if versions = append(versions, history.Version{Number: oldest + " or earlier"}); t.line.Pruned {
		b.Notices = append(b.Notices, fmt.Sprintf("the history before %s was pruned, so rows that may be older have the version %q, and no author or time", oldest, oldest+" or earlier"))
	}
	if v.Drifted {
		b.Notices = append(b.Notices, "rows that other engines have changed since "+v.Version.Number+" have no version")
	}
	var fields []iceberg.NestedField
	computed := map[int]scan.Compute{}
	for i, name := range []string{"_version", "_author", "_time"} {
		field := iceberg.NestedField{ID: firstBlameField + i, Name: sink.FreeFieldName(v.ArrowSchema().Fields(), name, "_"), Type: iceberg.PrimitiveTypes.String}
		if name == "_time" {
			field.Type = iceberg.PrimitiveTypes.TimestampTz
		}
		fields, b.Columns = append(fields, field), append(b.Columns, field.Name)
		computed[field.ID] = t.column(factsOf(versions, name, columns.ArrowType(field.Type)))
	}
	b.View = v.WithComputed(fields, computed)
	return b, nil
}

// factsOf returns one of blame's columns as an array with a value for each version.
func factsOf(versions []history.Version, column string, t arrow.DataType) arrow.Array {
	facts := array.NewBuilder(memory.DefaultAllocator, t)
	for _, version := range versions {
		text := map[string]string{"_version": version.Number, "_author": version.Author}[column]
		if times, ok := facts.(*array.TimestampBuilder); ok && !version.Created.IsZero() {
			times.AppendTime(version.Created)
		} else if text != "" {
			facts.(*array.StringBuilder).Append(text)
		} else {
			facts.AppendNull()
		}
	}
	return facts.NewArray()
}

// column returns a computed column that gives each row the value in facts for the state that last changed it.
func (t *tracer) column(facts arrow.Array) scan.Compute {
	return func(ctx context.Context, file iceberg.ManifestEntry, first int64, rows int) (arrow.Array, error) {
		t.mu.Lock()
		from, err := t.trace(ctx, file)
		t.mu.Unlock()
		if err != nil {
			return nil, err
		}
		states := from.each
		if states == nil {
			states = slices.Repeat([]uint32{from.all}, rows)
		} else {
			states = states[first:][:rows]
		}
		indices := array.NewUint32Data(array.NewData(arrow.PrimitiveTypes.Uint32, rows, []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(states))}, nil, 0, 0))
		return compute.TakeArray(ctx, facts, indices)
	}
}
