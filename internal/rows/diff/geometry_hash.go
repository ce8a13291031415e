package diff

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/rows/delta"
	"github.com/firn/firn/internal/rows/query"
	"github.com/firn/firn/internal/rows/rowdiff"
)

// geometryPair is the place among the pairs of the primary geometry, if two versions can be compared by its hashes. Else it is -1.
func (d *Diff) geometryPair() int {
	after := d.sides[rowdiff.After]
	if after.Scan == nil || after.View.Geo == nil {
		return -1
	}
	at := slices.IndexFunc(d.pairs, func(p columnPair) bool { return p.name() == after.View.Geo.Primary && p.sameField })
	if at < len(d.Key) || slices.ContainsFunc(d.pairs, func(p columnPair) bool { return p.asText }) {
		return -1
	}
	return at
}

// readPairs reads the compared columns of a part, with hashes in place of the geometries. Geometries are most of a row's
// bytes, and need not be read if the file stores row hashes. A row's hash is the sum of its cells' hashes, so subtracting
// the other cells gives the geometry's hash.
func (d *Diff) readPairs(ctx context.Context, side rowdiff.Side, p query.Part, keep []bool, emit func(arrow.RecordBatch) error) error {
	fields, at := fieldsOf(d.pairs, side), d.geometryPair()
	if at < 0 { // below, keep is always nil, because two versions are compared in full
		return p.Read(ctx, fields, keep, emit)
	}
	geometry, withHashes := fields[at], slices.Clone(fields)
	withHashes[at].Type = columns.ArrowType(delta.HashField.Type)
	schema := arrow.NewSchema(withHashes, nil)
	if !p.Group.HasField(delta.HashField.ID) {
		return p.Read(ctx, fields, nil, func(batch arrow.RecordBatch) error {
			values := slices.Clone(batch.Columns())
			values[at] = hashColumn(delta.Rows(array.NewRecordBatch(arrow.NewSchema(fields[at:at+1], nil), values[at:at+1], batch.NumRows())))
			return emit(array.NewRecordBatch(schema, values, batch.NumRows()))
		})
	}
	live, err := p.Group.Live(ctx)
	if err != nil || !slices.Contains(live, true) {
		return err
	}
	all := d.sides[side].Fields()
	stored, err := delta.GroupHashes(ctx, p.Group, all)
	if err != nil {
		return err
	}
	sums := stored[:0]
	for row, sum := range stored {
		if live[row] {
			sums = append(sums, sum)
		}
	}
	others := slices.DeleteFunc(all, func(f arrow.Field) bool { return f.Name == geometry.Name })
	compared := arrow.NewSchema(slices.Delete(fields, at, at+1), nil)
	return p.Group.ReadStored(ctx, arrow.NewSchema(others, nil), columns.Keeping(live, func(batch arrow.RecordBatch) error {
		hashes := delta.Rows(batch)
		for i, rest := range hashes {
			hashes[i] = delta.Hash{sums[i][0] - rest[0], sums[i][1] - rest[1]}
		}
		sums = sums[len(hashes):]
		batch, err := columns.Conform(batch, compared, columns.ByID)
		if err != nil {
			return err
		}
		return emit(array.NewRecordBatch(schema, slices.Insert(slices.Clone(batch.Columns()), at, hashColumn(hashes)), batch.NumRows()))
	}))
}

func hashColumn(hashes []delta.Hash) arrow.Array {
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(delta.Bytes(hashes))}
	return array.MakeFromData(array.NewData(columns.ArrowType(delta.HashField.Type), len(hashes), buffers, nil, 0, 0))
}
