package layout

import (
	"context"

	"github.com/firn/firn/internal/format/parquet/pq"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/parallel"
)

// With only a few row groups, their boxes overlap too much for a reader to skip any. So rows that need more than
// fewGroups row groups get at least manyGroups.
const fewGroups, manyGroups = 3, 16

// Groups encodes an asset's sorted rows as the row groups of one file, with no derived columns. It
// is called once, in place of [Sorter.Write].
func (s *Sorter) Groups(ctx context.Context, key string, emit func(*pq.Group) error) error {
	s.sortHeld(0)
	a := s.asset(key)
	return parallel.InOrder(ctx, s.workers(s.groupBytes), func(submit func(parallel.Task[*pq.Group]) error) error {
		groups := s.newCutter(func(g *group) error {
			return submit(func() (*pq.Group, error) {
				defer g.release()
				u := s.unpack(g)
				defer s.unpacked.Put(u)
				return pq.EncodeColumns(s.stored, u.held, len(g.records), pq.Fast)
			})
		})
		if a.Rows > fewGroups*int64(groups.rows) || s.taken > fewGroups*int64(groups.bytes) {
			groups.rows = min(groups.rows, max(int(a.Rows/manyGroups), 1))
		}
		return s.cutWithBoxes(ctx, a, groups)
	}, emit)
}

// cutWithBoxes holds back the last few rows that have a geometry, and starts each group of null geometries with one of
// them. Otherwise that group would have no box in its statistics, and readers would then ignore the boxes of all
// groups.
func (s *Sorter) cutWithBoxes(ctx context.Context, a *asset, groups *cutter) error {
	var spares [][]byte
	placeless := a.cells[nowhere>>geo.CellShift]
	placed, keepBack := a.Rows-placeless, placeless/int64(min(groups.rows, 256))+1
	err := s.visitSorted(ctx, a, func(record []byte, position uint64) error {
		if placed--; position != nowhere && placed < keepBack {
			spares = append(spares, record)
			return nil
		}
		if position == nowhere && groups.open == nil && len(spares) > 0 {
			if err := groups.add(spares[0], position); err != nil {
				return err
			}
			spares = spares[1:]
		}
		return groups.add(record, position)
	})
	for i := 0; i < len(spares) && err == nil; i++ {
		err = groups.add(spares[i], nowhere)
	}
	if err != nil {
		return err
	}
	return groups.flush()
}
