package delta

import (
	"context"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// checkNumbers looks for a renumbering that no whole row shows, because the rows were also edited, and for reused numbers.
// If renumbered rows would then keep the values of other rows, it chooses another identity.
func (m *Matcher) checkNumbers(ctx context.Context) error {
	if m.Numbering == 0 {
		return nil
	}
	common := Only(m.Schema.Fields(), m.Identity)
	for _, fill := range m.Filled {
		common = Without(common, Set(fill.Field))
	}
	c := NewNumberCheck(common, m.Geometry)
	c.Highest, c.LastUnchanged = m.Numbers.Highest, m.lastUnchanged
	if err := m.eachFresh(func(batch arrow.RecordBatch) error {
		return c.AddLater(batch, batch.Column(m.numberingAt()).(*array.Int64).Int64Values())
	}); err != nil {
		return err
	}
	if err := m.addStored(ctx, c, common); err != nil {
		return err
	}
	verdict, doubt := c.Verdict()
	m.doubt, m.firstNew, m.lastReused = doubt, c.firstNew, c.lastReused
	if len(m.Kept)+len(m.Filled) == 0 {
		return nil
	}
	identity := common
	switch verdict {
	case NumbersKept:
		return nil
	case GeometriesMoved:
		identity = slices.Concat(c.parts[0], m.identity) // since rows may share a geometry
	case ValuesMoved:
		identity = slices.Concat(c.parts[1], m.identity)
	case RowsMoved:
	}
	ids, err := m.hashParts(ctx, identity, m.changedParts())
	for i, id := range ids {
		m.rows[m.left[i]].id = id
	}
	m.identity, m.Numbering = identity, 0
	return err
}

// numbersAfter returns the asset's numbers with the file's rows. Those that the file skipped are not given out.
func (m *Matcher) numbersAfter() Numbers {
	if m.renumbered || m.doubt == AllNumbers {
		return m.Numbers.Next(AllNumbers, m.highest)
	}
	numbers := m.Numbers.Next(0, m.highestStored) // another engine may have inserted rows
	if m.doubt != 0 {
		numbers = numbers.Give(int64(m.doubt), m.lastReused)
	}
	return numbers.Give(max(m.firstNew, numbers.Highest+1), m.highest)
}

// addStored gives a check of some fields the unmatched rows as its earlier state.
func (m *Matcher) addStored(ctx context.Context, c *NumberCheck, fields []arrow.Field) (err error) {
	// Hashes are sums, so the largest part, as a rule the geometry, need not be read if the check has all the fields that were hashed.
	isWhole := m.Filled == nil && slices.EqualFunc(fields, m.compared(), sameField)
	largest := slices.Index(c.bytes[:], slices.Max(c.bytes[:]))
	read := m.changedParts()
	if isWhole && len(m.Kept) == 0 {
		read = m.sample(read)
	}
	var hashes [len(c.parts)][]uint64
	for part, fields := range c.parts {
		if fields != nil && (part != largest || !isWhole) {
			if hashes[part], err = m.hashParts(ctx, fields, read); err != nil {
				return err
			}
		}
	}
	for i, at := range m.left {
		stored := &m.rows[at]
		row := numberedRow{number: int64(stored.id)}
		for part := range hashes {
			if hashes[part] != nil {
				row.parts[part] = hashes[part][i]
			}
		}
		if isWhole {
			row.parts[largest] = stored.hash[0] - row.parts[0] - row.parts[1] - row.parts[2]
		}
		c.was = append(c.was, row)
	}
	return nil
}

// changedParts lists the parts with unmatched rows.
func (m *Matcher) changedParts() []part {
	return slices.DeleteFunc(slices.Clone(m.stored.parts), func(p part) bool {
		from, to := p.within(m.left)
		return from == to
	})
}

// sample picks a few of the changed parts, and all those with rows after the last unchanged one. A renumbering moves
// every row up to the end, unless inserts make up for it, so scattered edits need not read the whole table to rule one out.
// A merge finds what the sample misses, in the rows where that matters.
func (m *Matcher) sample(changed []part) (picked []part) {
	const sampled = 8
	isLate := func(row uint32) bool { return int64(m.rows[row].id) > m.lastUnchanged }
	for i, p := range changed {
		if from, to := p.within(m.left); i%((len(changed)+sampled-1)/sampled) == 0 || slices.ContainsFunc(m.left[from:to], isLate) {
			picked = append(picked, p)
		}
	}
	return picked
}

// hashParts returns a hash of some fields for each unmatched row, or zero for those that are in none of the parts.
func (m *Matcher) hashParts(ctx context.Context, fields []arrow.Field, parts []part) ([]uint64, error) {
	all := make([]uint64, len(m.left))
	return all, eachPart(ctx, parts, func(ctx context.Context, _ int, p part) error {
		hashes := spareCells.take(int(p.Rows()))
		defer spareCells.Put(hashes)
		if err := addColumns(ctx, p.RowGroup, fields, *hashes); err != nil {
			return err
		}
		for i, place := range p.among(m.left) {
			all[i] = (*hashes)[place][0]
		}
		return nil
	})
}

// CountShared sorts two lists, and counts the pairs of equal values.
func CountShared(a, b []uint64) (shared int) {
	var sorting sync.WaitGroup
	sorting.Go(func() { slices.Sort(a) })
	slices.Sort(b)
	sorting.Wait()
	for len(a) > 0 && len(b) > 0 {
		switch {
		case a[0] < b[0]:
			a = a[1:]
		case a[0] > b[0]:
			b = b[1:]
		default:
			a, b, shared = a[1:], b[1:], shared+1
		}
	}
	return shared
}
