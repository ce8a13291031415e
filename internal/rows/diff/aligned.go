package diff

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/parquet/pq"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/rows/query"
	"github.com/firn/firn/internal/rows/rowdiff"
)

// maxAligned limits how many row groups' metadata is kept in memory while looking for pairs.
const maxAligned = 10_000

// alignedGroups is a fast path for comparisons by key. An edit of attributes keeps rows in their order, so the two sides
// have pairs of row groups with the same keys. Columns whose encoded bytes are equal in such a pair need no decoding.
type alignedGroups struct {
	*Diff
	layouts [2]*pq.Layout

	mu         sync.Mutex
	candidates map[groupMark]query.Part // of the later side
	done       map[int]bool             // the later side's parts that were compared with their counterparts
}

// groupMark holds the statistics that must be equal for two row groups to be a pair.
type groupMark struct {
	rows int64
	keys columns.Range
}

func (d *Diff) findAligned(ctx context.Context) (*alignedGroups, error) {
	t := &alignedGroups{Diff: d, candidates: map[groupMark]query.Part{}, done: map[int]bool{}}
	after := d.sides[rowdiff.After].Scan
	if len(d.Key) == 0 || after == nil || len(d.tests[rowdiff.After]) > 0 || slices.ContainsFunc(d.pairs, func(p columnPair) bool { return p.asText || p.hollow }) {
		return t, nil
	}
	var err error
	for side := range t.layouts {
		if t.layouts[side], err = pq.NewLayout(fieldsOf(d.pairs, rowdiff.Side(side))); err != nil {
			return nil, err
		}
	}
	number := 0
	err = after.RowGroups(ctx, func(group *scan.RowGroup) error {
		t.candidates[t.markOf(group, rowdiff.After)] = query.Part{Number: number, Group: group}
		if number++; number == maxAligned {
			return query.ErrEnoughRows
		}
		return nil
	})
	if errors.Is(err, query.ErrEnoughRows) {
		err = nil
	}
	return t, err
}

func (t *alignedGroups) markOf(group *scan.RowGroup, side rowdiff.Side) groupMark {
	return groupMark{group.Rows(), group.Ranges(t.pairs[0].fields[side])}
}

// hash compares a part with its counterpart on the other side. It reports false if the part must be hashed in full instead.
func (t *alignedGroups) hash(ctx context.Context, side rowdiff.Side, p query.Part, send func(query.Step) error) (bool, error) {
	if t.layouts[side] == nil {
		return false, nil
	}
	if side == rowdiff.After { // the earlier side is finished
		return t.done[p.Number], nil
	}
	mark := t.markOf(p.Group, side)
	t.mu.Lock()
	counterpart, found := t.candidates[mark]
	delete(t.candidates, mark)
	t.mu.Unlock()
	if !found || p.Group.HasDeletes() || counterpart.Group.HasDeletes() || !mark.keys.NoNulls { // a row with a null key is matched by all its columns
		return false, nil
	}
	both := [2]query.Part{p, counterpart}
	unequal, err := t.unequalColumns(ctx, both)
	if err != nil || len(unequal) > 0 && unequal[0] < len(t.Key) {
		return false, err
	}
	var hashed [2]rowdiff.Rows
	for side, p := range both {
		if hashed[side], err = t.hashSome(ctx, rowdiff.Side(side), p, unequal); err != nil {
			return false, err
		}
	}
	return true, send(func() error {
		t.done[counterpart.Number] = true
		return t.matcher.AddAligned(hashed[rowdiff.Before], hashed[rowdiff.After])
	})
}

// unequalColumns lists the pairs whose stored bytes differ, or cannot be compared.
func (t *alignedGroups) unequalColumns(ctx context.Context, both [2]query.Part) (unequal []int, err error) {
	var stored [2][]*pq.Column
	for side, p := range both {
		if stored[side], err = p.Group.Encoded(ctx, t.layouts[side]); err != nil {
			return nil, err
		}
	}
	for i, before := range stored[rowdiff.Before] {
		after := stored[rowdiff.After][i]
		if before == nil || after == nil || !t.pairs[i].sameField || !before.Equal(after) {
			unequal = append(unequal, i)
		}
		before.Discard()
		after.Discard()
	}
	return unequal, nil
}

// hashSome hashes the unequal columns of a part, and leaves the others nil. On the earlier side it hashes the keys too.
func (t *alignedGroups) hashSome(ctx context.Context, side rowdiff.Side, p query.Part, unequal []int) (rowdiff.Rows, error) {
	keys := len(t.Key)
	if side == rowdiff.After {
		keys = 0
	}
	pairs := slices.Clone(t.pairs[:keys])
	for _, i := range unequal {
		pairs = append(pairs, t.pairs[i])
	}
	all := rowdiff.Rows{Side: side, Part: p.Number, Values: make([][]uint64, len(t.valuePairs()))}
	err := p.Read(ctx, fieldsOf(pairs, side), nil, func(batch arrow.RecordBatch) error {
		if keys > 0 {
			some, err := hashRows(batch, pairs[:keys], keys, side)
			if err != nil {
				return err
			}
			all.Keys = append(all.Keys, some.Keys...)
		}
		for at, i := range unequal {
			hashes := make([]uint64, batch.NumRows())
			columns.Hash(batch.Column(keys+at), 0, hashes)
			all.Values[i-len(t.Key)] = append(all.Values[i-len(t.Key)], hashes...)
		}
		return nil
	})
	return all, err
}
