package layout

import "sync"

// visitor is given rows in order.
type visitor func(record []byte, position uint64) error

// group is the rows of one row group, in the order of the curve. Their records are not copied.
type group struct {
	records   [][]byte
	positions []uint64
	bytes     int
}

var groups = sync.Pool{New: func() any { return new(group) }}

func (g *group) release() {
	clear(g.records)
	g.records, g.positions, g.bytes = g.records[:0], g.positions[:0], 0
	groups.Put(g)
}

// cutter cuts sorted rows into groups, and hands each over once it has so many rows or bytes.
type cutter struct {
	rows, bytes int
	emit        func(*group) error
	open        *group // nil between groups
}

func (c *cutter) add(record []byte, position uint64) error {
	if c.open == nil {
		c.open = groups.Get().(*group)
	}
	g := c.open
	g.records, g.positions, g.bytes = append(g.records, record), append(g.positions, position), g.bytes+len(record)
	if len(g.records) < c.rows && g.bytes < c.bytes {
		return nil
	}
	return c.flush()
}

func (c *cutter) flush() error {
	g := c.open
	if g == nil {
		return nil
	}
	c.open = nil
	return c.emit(g)
}
