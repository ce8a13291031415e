package delta

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/parallel"
)

// Stored is the rows that a table has for one asset. They are numbered from zero, in a fixed order.
type Stored struct {
	parts []part
	rows  int
}

// part is the asset's rows in one row group.
type part struct {
	*scan.RowGroup
	// held marks them among the group's stored rows. It is nil if they are all of those.
	held         []bool
	first, count int
}

// FindStored finds an asset's rows in the files of a scan, by the column that holds its id.
func FindStored(ctx context.Context, s *scan.Scan, assetField arrow.Field, id string) (*Stored, error) {
	var mu sync.Mutex
	stored := &Stored{}
	err := s.EachGroup(ctx, func(ctx context.Context, g *scan.RowGroup) error {
		p, err := partOf(ctx, g, assetField, id)
		mu.Lock()
		defer mu.Unlock()
		if p.count > 0 {
			stored.parts = append(stored.parts, p)
		}
		return err
	})
	slices.SortFunc(stored.parts, func(a, b part) int {
		return cmp.Or(cmp.Compare(a.File().FilePath(), b.File().FilePath()), cmp.Compare(a.FirstRow(), b.FirstRow()))
	})
	for i := range stored.parts {
		stored.parts[i].first, stored.rows = stored.rows, stored.rows+stored.parts[i].count
	}
	return stored, err
}

func partOf(ctx context.Context, g *scan.RowGroup, assetField arrow.Field, id string) (p part, err error) {
	ids := g.Ranges(assetField)
	alone := ids.NoNulls && ids.Min == id && ids.Max == id
	if p.RowGroup = g; alone && !g.HasDeletes() {
		p.count = int(g.Rows())
		return p, nil
	}
	if p.held, err = g.Live(ctx); err == nil && !alone {
		rest := p.held
		err = g.ReadStored(ctx, arrow.NewSchema([]arrow.Field{assetField}, nil), func(batch arrow.RecordBatch) error {
			ids := batch.Column(0).(*array.String)
			for row := range ids.Len() {
				rest[row] = rest[row] && ids.IsValid(row) && ids.Value(row) == id
			}
			rest = rest[ids.Len():]
			return nil
		})
	}
	for _, held := range p.held {
		if held {
			p.count++
		}
	}
	return p, err
}

// Rows counts the rows.
func (s *Stored) Rows() int64 { return int64(s.rows) }

// each yields the number of each of the part's rows, and its place among the group's stored rows.
func (p part) each(yield func(number, place int) bool) {
	for place, number := 0, p.first; number < p.first+p.count; place++ {
		if p.held == nil || p.held[place] {
			if !yield(number, place) {
				return
			}
			number++
		}
	}
}

// within returns where the part's rows lie in a sorted list of row numbers.
func (p part) within(rows []uint32) (from, to int) {
	from, _ = slices.BinarySearch(rows, uint32(p.first))
	to, _ = slices.BinarySearch(rows, uint32(p.first+p.count))
	return from, to
}

// among is [part.each] for the rows in a sorted list. It yields their indexes in the list, and not their numbers.
func (p part) among(rows []uint32) iter.Seq2[int, int] {
	return func(yield func(i, place int) bool) {
		i, to := p.within(rows)
		for number, place := range p.each {
			if i == to {
				return
			}
			if number == int(rows[i]) {
				if !yield(i, place) {
					return
				}
				i++
			}
		}
	}
}

func eachPart(ctx context.Context, parts []part, visit func(context.Context, int, part) error) error {
	return parallel.Stream(ctx, func(_ context.Context, start parallel.Start[struct{}]) error {
		for i, p := range parts {
			if err := start(p.Share(), func(ctx context.Context, _ func(struct{}) error) error { return visit(ctx, i, p) }); err != nil {
				return err
			}
		}
		return nil
	}, func(struct{}) error { return nil })
}

// positions says where the rows of a sorted list are, by data file.
func (s *Stored) positions(rows []uint32) map[string]*scan.Positions {
	byFile := map[string]*scan.Positions{}
	for _, p := range s.parts {
		location := p.File().FilePath()
		positions := byFile[location]
		for _, place := range p.among(rows) {
			if positions == nil {
				positions = scan.NewPositions()
				byFile[location] = positions
			}
			positions.Set(uint64(p.FirstRow()) + uint64(place))
		}
	}
	return byFile
}

// Sketch samples the rows, in some of their fields, among which those with the given ids are geometries.
func (s *Stored) Sketch(ctx context.Context, fields []arrow.Field, geometries map[int]bool) (Sketch, error) {
	var sketcher Sketcher
	attributes, shapes := Without(fields, geometries), Only(fields, geometries)
	err := eachPart(ctx, s.parts, func(ctx context.Context, _ int, p part) error {
		hashes, err := GroupHashes(ctx, p.RowGroup, attributes)
		if rest := hashes; err == nil && shapes != nil {
			err = p.ReadStoredTransient(ctx, arrow.NewSchema(shapes, nil), func(batch arrow.RecordBatch) error {
				addLandmarks(rest, batch, geometries)
				rest = rest[batch.NumRows():]
				return nil
			})
		}
		if err != nil {
			return err
		}
		for number, place := range p.each {
			hashes[number-p.first] = hashes[place]
		}
		sketcher.sample(hashes[:p.count])
		return nil
	})
	return sketcher.Sketch(), err
}
