package delta

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
)

// HashField is the column of a data file that holds each row's [Hash]. It is in no schema of the
// table, so other engines pass over it, and leave it out of any file that they write.
var HashField = iceberg.NestedField{ID: 2_147_000_001, Name: "_firn_row_hash", Type: iceberg.FixedTypeOf(HashBytes)}

const (
	// HashBytes is the size of a [Hash].
	HashBytes = 16
	// hashedKey lists, in a data file's footer, the ids of the columns that its hashes cover.
	hashedKey = "firn.hashed-columns"
)

// Footer returns the pairs for a data file whose hashes cover these fields.
func Footer(fields []arrow.Field) map[string]string {
	ids := make([]int, len(fields))
	for i, field := range fields {
		ids[i] = columns.FieldID(field)
	}
	text, _ := json.Marshal(ids) // numbers always encode
	return map[string]string{hashedKey: string(text)}
}

// GroupHashes hashes every stored row of a group, deleted ones too, in some of the table's fields.
// Where the file has hashes, it reads only those and the columns in which the two differ.
func GroupHashes(ctx context.Context, g *scan.RowGroup, fields []arrow.Field) ([]Hash, error) {
	sums := make([]Hash, g.Rows())
	return sums, hashGroup(ctx, g, fields, sums)
}

// hashGroup is [GroupHashes] into zeroed memory.
func hashGroup(ctx context.Context, g *scan.RowGroup, fields []arrow.Field, sums []Hash) error {
	var ids []int
	_ = json.Unmarshal([]byte(g.Footer(hashedKey)), &ids) // without a list, the file has no hashes
	stored, unhashed := g.StoredFields(), slices.Clone(fields)
	var surplus []arrow.Field
	for _, field := range stored {
		if !slices.Contains(ids, columns.FieldID(field)) {
			continue
		}
		if at := slices.IndexFunc(unhashed, func(f arrow.Field) bool { return sameField(f, field) }); at >= 0 {
			unhashed = slices.Delete(unhashed, at, at+1)
		} else {
			surplus = append(surplus, field)
		}
	}
	if len(surplus) >= len(ids)-len(surplus) { // the stored hashes would save nothing
		return addColumns(ctx, g, fields, sums)
	}
	rest := Bytes(sums)
	err := g.ReadStoredTransient(ctx, arrow.NewSchema([]arrow.Field{columns.ArrowField(HashField)}, nil), func(batch arrow.RecordBatch) error {
		data := batch.Column(0).Data()
		if data.NullN() > 0 {
			return errors.New("table file " + g.File().FilePath() + ": it lacks the row hashes that its footer lists")
		}
		rest = rest[copy(rest, data.Buffers()[1].Bytes()[data.Offset()*HashBytes:][:data.Len()*HashBytes]):]
		return nil
	})
	if err != nil {
		return err
	}
	if len(surplus) > 0 { // x - y is -(-x + y)
		negate(sums)
		if err := addColumns(ctx, g, surplus, sums); err != nil {
			return err
		}
		negate(sums)
	}
	return addColumns(ctx, g, unhashed, sums)
}

func negate(sums []Hash) {
	for i := range sums {
		sums[i][0], sums[i][1] = -sums[i][0], -sums[i][1]
	}
}

// addColumns adds the cells of some of a group's columns to the hashes of its rows.
func addColumns(ctx context.Context, g *scan.RowGroup, fields []arrow.Field, sums []Hash) error {
	fields = slices.DeleteFunc(slices.Clone(fields), func(field arrow.Field) bool { return g.Ranges(field).AllNull })
	if len(fields) == 0 {
		return nil
	}
	return g.ReadStoredTransient(ctx, arrow.NewSchema(fields, nil), func(batch arrow.RecordBatch) error {
		addBatch(sums[:batch.NumRows()], batch)
		sums = sums[batch.NumRows():]
		return nil
	})
}

// sameField reports whether two fields have the same ids and types at every depth.
func sameField(a, b arrow.Field) bool {
	if columns.FieldID(a) != columns.FieldID(b) || a.Type.ID() != b.Type.ID() {
		return false
	}
	if members := columns.Children(a.Type); members != nil {
		return slices.EqualFunc(members, columns.Children(b.Type), sameField)
	}
	return arrow.TypeEqual(a.Type, b.Type)
}

// Bytes returns hashes as the values of [HashField], in the same memory. Like Arrow, it relies on the machine being little-endian.
func Bytes(hashes []Hash) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(hashes))), len(hashes)*HashBytes)
}
