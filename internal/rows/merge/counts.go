package merge

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/rows/delta"
)

// countChanges works out what the merge does to the target's rows of an asset. Rows that only move to another file do not count.
func (v *Versions) countChanges(ctx context.Context, a *tracked) error {
	source, staying := opposite(v.target), a.kept[Ours].or(a.kept[Theirs])
	gone, brought := a.rows[v.target].without(staying), staying.without(a.rows[v.target])
	if a.counts = (history.RowCounts{Added: brought.count() + a.fresh.rows(), Removed: gone.count()}); a.counts.Added == 0 || a.counts.Removed == 0 {
		return nil
	}
	identity := v.identity(a)
	var hashes [2][2][]uint64 // indexed by outgoing or incoming rows, and then by content or id
	for i, fields := range [][]*field{v.root.Members, identity} {
		var err error
		if len(fields) == 0 || i > 0 && v.root.ByID(fields[0].ID) == nil {
			hashes[0][i], hashes[1][i] = hashes[0][0], hashes[1][0]
			continue
		}
		if hashes[0][i], err = v.sides[v.target].hashes(ctx, gone, v.project(v.target, fields, a.discarded)); err != nil {
			return err
		}
		if hashes[1][i], err = v.sides[source].hashes(ctx, brought, v.project(source, fields, a.discarded)); err != nil {
			return err
		}
		if err := v.readOutcome(ctx, a, [3]rowSet{}, fields, func(batch arrow.RecordBatch) error {
			hashes[1][i] = appendHashes(hashes[1][i], batch)
			return nil
		}); err != nil {
			return err
		}
	}
	same, paired := int64(delta.CountShared(hashes[0][0], hashes[1][0])), int64(delta.CountShared(hashes[0][1], hashes[1][1]))
	a.counts = history.RowCounts{Added: a.counts.Added - paired, Removed: a.counts.Removed - paired, Changed: paired - same}
	return nil
}
