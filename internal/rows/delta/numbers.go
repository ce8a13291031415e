package delta

import (
	"context"
	"slices"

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
	c.Highest = m.Numbers.Highest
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
	ids, err := m.hashParts(ctx, identity, m.hasUnmatched)
	for row, id := range ids {
		m.rows[row].id = id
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
	for _, stored := range m.rows {
		if stored.fate != unmatched {
			c.LastUnchanged = max(c.LastUnchanged, int64(stored.id))
		}
	}
	read := m.hasUnmatched
	if isWhole && len(m.Kept) == 0 {
		read = m.sample(c.LastUnchanged)
	}
	var hashes [len(c.parts)][]uint64
	for part, fields := range c.parts {
		if fields != nil && (part != largest || !isWhole) {
			if hashes[part], err = m.hashParts(ctx, fields, read); err != nil {
				return err
			}
		}
	}
	for i, stored := range m.rows {
		if stored.fate != unmatched {
			continue
		}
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

func (m *Matcher) hasUnmatched(p part) bool {
	return slices.ContainsFunc(m.rows[p.first:p.first+p.count], isUnmatched)
}

// sample picks a few of the parts with unmatched rows, and all those with rows after the last unchanged one. A renumbering moves
// every row up to the end, unless inserts make up for it, so scattered edits need not read the whole table to rule one out.
// A merge finds what the sample misses, in the rows where that matters.
func (m *Matcher) sample(lastUnchanged int64) func(part) bool {
	const sampled = 8
	changed, picked := slices.DeleteFunc(slices.Clone(m.stored.parts), func(p part) bool { return !m.hasUnmatched(p) }), map[int]bool{}
	for i, p := range changed {
		picked[p.first] = i%((len(changed)+sampled-1)/sampled) == 0 ||
			slices.ContainsFunc(m.rows[p.first:p.first+p.count], func(row storedRow) bool { return int64(row.id) > lastUnchanged })
	}
	return func(p part) bool { return picked[p.first] }
}

// hashParts returns a hash of some fields for each stored row, or zero for those in the parts that are not wanted.
func (m *Matcher) hashParts(ctx context.Context, fields []arrow.Field, wanted func(part) bool) ([]uint64, error) {
	all := make([]uint64, len(m.rows))
	return all, m.stored.eachPart(ctx, func(ctx context.Context, _ int, p part) error {
		if !wanted(p) {
			return nil
		}
		hashes := make([]Hash, p.Rows())
		if err := addColumns(ctx, p.RowGroup, fields, hashes); err != nil {
			return err
		}
		for row, place := range p.each {
			all[row] = hashes[place][0]
		}
		return nil
	})
}

// CountShared sorts two lists, and counts the pairs of equal values.
func CountShared(a, b []uint64) (shared int) {
	slices.Sort(a)
	slices.Sort(b)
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
