package delta

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// checkNumbers looks for a renumbering that no whole row shows, because the rows were also edited. Their numbers would
// then give them the values of other rows, so it chooses another identity.
func (m *Matcher) checkNumbers(ctx context.Context) error {
	if m.Numbering == 0 || !slices.ContainsFunc(m.rows, isUnmatched) {
		return nil
	}
	identity := Only(m.Schema.Fields(), m.Identity)
	moved, stayed, err := m.turnUp(ctx, identity)
	others := Without(identity, m.Geometry)
	if moved == 0 && err == nil {
		geometry := Only(m.Schema.Fields(), m.Geometry)
		identity = slices.Concat(geometry, m.identity) // since rows may share a geometry
		moved, stayed, err = m.turnUp(ctx, geometry)
	}
	if moved == 0 && err == nil { // the geometries may all have changed, as in a reprojection
		for _, fill := range m.Filled {
			others = Without(others, Set(fill.Field))
		}
		identity = slices.Concat(others, m.identity)
		// An edit can give a row the values of another by chance, so each geometry that kept its number counts against this.
		moved, _, err = m.turnUp(ctx, others)
		moved -= stayed
	}
	if moved <= 0 || err != nil {
		return err
	}
	ids, err := m.hashUnmatched(ctx, identity)
	for row, id := range ids {
		m.rows[row].id = id
	}
	m.identity, m.Numbering = identity, 0
	return err
}

// turnUp counts the waiting rows that have, in some fields, the values of an unmatched row with another number, or the same.
func (m *Matcher) turnUp(ctx context.Context, fields []arrow.Field) (moved, stayed int, err error) {
	if fields == nil {
		return 0, 0, nil
	}
	stored, err := m.hashUnmatched(ctx, fields)
	if err != nil {
		return 0, 0, err
	}
	var was, is numberedHashes
	for row, hash := range stored {
		if m.rows[row].fate == unmatched {
			was.add(hash, m.rows[row].id)
		}
	}
	err = m.eachFresh(func(batch arrow.RecordBatch) error {
		numbers, err := m.idsOf(batch)
		if err != nil {
			return err
		}
		hashes, err := rowsIn(batch, fields)
		for i, hash := range hashes {
			is.add(hash[0], numbers[i])
		}
		return err
	})
	stayed = countShared(was.numbered, is.numbered)
	return countShared(was.alone, is.alone) - stayed, stayed, err
}

// hashUnmatched returns a hash of some fields for each stored row. It may leave zero for a row that is matched.
func (m *Matcher) hashUnmatched(ctx context.Context, fields []arrow.Field) ([]uint64, error) {
	all := make([]uint64, len(m.rows))
	return all, m.stored.eachPart(ctx, func(ctx context.Context, _ int, p part) error {
		if !slices.ContainsFunc(m.rows[p.first:p.first+p.count], isUnmatched) {
			return nil
		}
		hashes, err := GroupHashes(ctx, p.RowGroup, fields)
		if err != nil {
			return err
		}
		for row, place := range p.each {
			all[row] = hashes[place][0]
		}
		return nil
	})
}

// numberedHashes holds the hashes of some rows, without and with their numbers.
type numberedHashes struct{ alone, numbered []uint64 }

func (n *numberedHashes) add(hash, number uint64) {
	if hash != 0 { // nulls say nothing about a row
		n.alone, n.numbered = append(n.alone, hash), append(n.numbered, hash+scramble(number))
	}
}

// countShared sorts two lists, and counts the pairs of equal values.
func countShared(a, b []uint64) (shared int) {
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
