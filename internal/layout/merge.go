package layout

import (
	"container/heap"
	"context"
)

// cursor reads sorted rows, a few at a time, from memory or from a run.
type cursor struct {
	held []entry
	run  run

	records   [][]byte
	positions []uint64
	next      int
}

// refill leaves the cursor with no rows if it has ended.
func (s *Sorter) refill(c *cursor) error {
	const few = 1024
	c.records, c.positions, c.next = c.records[:0], c.positions[:0], 0
	if len(c.run) == 0 {
		some := c.held[:min(few, len(c.held))]
		for _, e := range some { // in a loop of their own, so that the cache misses overlap
			c.records, c.positions = append(c.records, s.batches[e.batch].At(e.row)), append(c.positions, e.position)
		}
		c.held = c.held[len(some):]
		return nil
	}
	positions, records, err := s.spill.readSpan(c.run[0])
	if err != nil {
		return err
	}
	for row := range positions {
		c.records = append(c.records, records.At(uint32(row)))
	}
	c.run, c.positions = c.run[1:], append(c.positions, positions...)
	return nil
}

// cursors is a heap, by the position of each one's next row.
type cursors []*cursor

func (h cursors) Len() int           { return len(h) }
func (h cursors) Less(i, j int) bool { return h[i].positions[h[i].next] < h[j].positions[h[j].next] }
func (h cursors) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *cursors) Push(c any)        { *h = append(*h, c.(*cursor)) }
func (h *cursors) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// merge gives sorted rows in memory, and those of some runs, in one order.
func (s *Sorter) merge(held []entry, runs []run, visit visitor) error {
	all := []*cursor{{held: held}}
	for _, r := range runs {
		all = append(all, &cursor{run: r})
	}
	var open cursors
	for _, c := range all {
		if err := s.refill(c); err != nil {
			return err
		}
		if len(c.records) > 0 {
			heap.Push(&open, c)
		}
	}
	for len(open) > 0 {
		c := open[0]
		err := visit(c.records[c.next], c.positions[c.next])
		if c.next++; err == nil && c.next == len(c.records) {
			err = s.refill(c)
		}
		switch {
		case err != nil:
			return err
		case len(c.records) == 0:
			heap.Pop(&open)
		case len(open) > 1:
			heap.Fix(&open, 0)
		}
	}
	return nil
}

// visitSorted gives all of an asset's rows in order. A merge holds a span of each run, so where
// there are too many runs for the budget, it first merges some of them into longer ones.
func (s *Sorter) visitSorted(ctx context.Context, a *asset, visit visitor) error {
	atOnce := max(int(s.budget/4)/s.spanBytes(), 4)
	for len(a.runs) > atOnce {
		merged, err := s.writeRun(ctx, func(visit visitor) error { return s.merge(nil, a.runs[:atOnce], visit) })
		if err != nil {
			return err
		}
		a.runs = append(a.runs[atOnce:], merged)
	}
	return s.merge(a.sorted, a.runs, visit)
}
