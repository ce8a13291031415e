package merge

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// flats makes a side of rows such as "1,north,A,10,", which are a fid, a geometry, a name, a rent and a note.
func flats(t *testing.T, rows string) Side {
	t.Helper()
	text, number := arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int64
	fields := []arrow.Field{{Name: "fid", Type: number}, {Name: "geom", Type: arrow.BinaryTypes.Binary}, {Name: "name", Type: text}, {Name: "rent", Type: number}, {Name: "note", Type: text}}
	builder := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(fields, nil))
	for row := range strings.FieldsSeq(rows) {
		for i, cell := range strings.Split(row, ",") {
			if cell == "" {
				builder.Field(i).AppendNull()
			} else if shapes, ok := builder.Field(i).(*array.BinaryBuilder); ok {
				shapes.AppendString(cell)
			} else if err := builder.Field(i).AppendValueFromString(cell); err != nil {
				t.Fatal(err)
			}
		}
	}
	batch := builder.NewRecordBatch()
	side := Side{Read: func(_ context.Context, emit func(arrow.RecordBatch) error) error { return emit(batch) }}
	for i, field := range fields {
		side.Columns = append(side.Columns, Column{Field: field, ID: i + 1, Numbering: i == 0, Geometry: i == 1})
	}
	return side
}

func TestANameStopsAMergeOnlyIfItsRowMayHaveMoved(t *testing.T) {
	const south = " 3,south,A,30,check 4,south,B,40, 5,west,C,50,"
	const base = "1,north,B,10, 2,north,A,20," + south
	for name, c := range map[string]struct {
		one, other string
		want       error
	}{
		"sorted and edited at one point": {"1,north,A,25, 2,north,B,15," + south, "1,north,B,10,leaks 2,north,A,20," + south, ErrUnmergeable},
		"one rent becomes the other's":   {"1,north,A,10, 2,north,B,5," + south, "1,north,B,10,leaks 2,north,A,20," + south, ErrUnmergeable},
		"renamed and edited in place":    {"1,north,D,15, 2,north,A,25," + south, "1,north,B,10,leaks 2,north,A,20," + south, nil},
		"a note passes to the next flat": {"1,north,B,10, 2,north,A,20, 3,south,A,31, 4,south,B,40,check 5,west,C,50,", strings.Replace(base, "30,check", "31,check", 1), nil},
		"a deleted row's note is reused": {"1,north,B,10, 2,north,A,20, 4,south,B,40, 5,west,C,50,check", "1,north,B,11, 2,north,A,20, 4,south,B,40, 5,west,C,50,", nil},
	} {
		one, other := flats(t, c.one), flats(t, c.other)
		for _, sides := range [][]Side{{flats(t, base), one, other}, {flats(t, base), other, one}} {
			m, err := Prepare(t.Context(), sides, Options{Memory: 1 << 20})
			if !errors.Is(err, c.want) {
				t.Errorf("%s: got %v, want %v", name, err, c.want)
			} else if err == nil && len(m.Conflicts) > 0 {
				t.Errorf("%s: got the conflicts %v", name, m.Conflicts)
			}
		}
	}
}
