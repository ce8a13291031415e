package delta

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/firn/firn/internal/iceberg/columns"
)

// keptValues holds the values of the unmatched stored rows in some fields. It may be nil.
type keptValues struct {
	ids    map[int]bool
	rows   []uint32 // their numbers, in order
	values arrow.RecordBatch
}

func (m *Matcher) readUnmatched(ctx context.Context, ids map[int]bool) (*keptValues, error) {
	fields := Only(m.Schema.Fields(), ids)
	if fields == nil || len(m.left) == 0 {
		return nil, nil
	}
	byPart := make([][]arrow.RecordBatch, len(m.stored.parts))
	err := eachPart(ctx, m.changedParts(), func(ctx context.Context, i int, p part) error {
		wanted := make([]bool, p.Rows())
		for _, place := range p.among(m.left) {
			wanted[place] = true
		}
		return p.ReadStored(ctx, arrow.NewSchema(fields, nil), columns.Keeping(wanted, func(batch arrow.RecordBatch) error {
			byPart[i] = append(byPart[i], batch)
			return nil
		}))
	})
	if err != nil {
		return nil, err
	}
	kept := &keptValues{ids: ids, rows: slices.Clone(m.left)}
	kept.values, err = columns.Concatenate(slices.Concat(byPart...))
	return kept, err
}

// RemovedWithValues counts, after [Matcher.Match], the removed rows that had values which the file lacks.
func (m *Matcher) RemovedWithValues(ctx context.Context) (_ int64, err error) {
	if m.filled == nil { // the match had no need of them
		if m.filled, err = m.unfill(ctx); err != nil {
			return 0, err
		}
	}
	var count atomic.Int64
	fields := Only(m.Schema.Fields(), m.Kept)
	err = eachPart(ctx, m.changedParts(), func(ctx context.Context, _ int, p part) error {
		kept, err := GroupHashes(ctx, p.RowGroup, fields)
		if err != nil {
			return err
		}
		for i, place := range p.among(m.left) {
			if kept[place] != (Hash{}) || m.filled.has(int(m.left[i])) {
				count.Add(1)
			}
		}
		return nil
	})
	return count.Load(), err
}

// graft copies the kept values of a stored row into each row of a batch. From has the stored row for each, or -1.
func (k *keptValues) graft(ctx context.Context, batch arrow.RecordBatch, from []int) (arrow.RecordBatch, error) {
	if k == nil {
		return batch, nil
	}
	places := array.NewInt64Builder(memory.DefaultAllocator)
	for _, row := range from {
		if place, found := slices.BinarySearch(k.rows, uint32(row)); found {
			places.Append(int64(place))
		} else {
			places.AppendNull()
		}
	}
	indexes, taken := places.NewArray(), make([]arrow.Array, k.values.NumCols())
	for i, values := range k.values.Columns() {
		var err error
		if taken[i], err = compute.TakeArray(ctx, values, indexes); err != nil {
			return nil, err
		}
	}
	grafted := k.graftFields(batch.Schema().Fields(), batch.Columns(), k.values.Schema().Fields(), taken)
	return columns.NewBatch(batch.Schema(), grafted, int(batch.NumRows())), nil
}

// graftFields takes arrays that start at the start of their buffers.
func (k *keptValues) graftFields(fields []arrow.Field, own []arrow.Array, keptFields []arrow.Field, kept []arrow.Array) []arrow.ArrayData {
	grafted := make([]arrow.ArrayData, len(fields))
	for i, field := range fields {
		data, id := own[i].Data(), columns.FieldID(field)
		switch at := placeOf(keptFields, id); {
		case at < 0:
			grafted[i] = data
		case k.ids[id]:
			grafted[i] = kept[at].Data()
		default:
			members := k.graftFields(columns.Children(field.Type), membersOf(own[i]), columns.Children(keptFields[at].Type), membersOf(kept[at]))
			grafted[i] = array.NewData(field.Type, data.Len(), data.Buffers(), members, data.NullN(), 0)
		}
	}
	return grafted
}

func membersOf(values arrow.Array) []arrow.Array {
	members := make([]arrow.Array, values.(*array.Struct).NumField())
	for i := range members {
		members[i] = values.(*array.Struct).Field(i)
	}
	return members
}
