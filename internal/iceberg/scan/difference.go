package scan

import (
	"context"
	"maps"
	"math/bits"
	"runtime"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"
)

// LiveMask has a bit for each row of a data file, which is set unless the row is deleted or hidden.
func (s *Scan) LiveMask(ctx context.Context, entry iceberg.ManifestEntry) ([]byte, error) {
	if !slices.ContainsFunc(s.deletes.of(entry), (*deleteFile).byEquality) {
		gone, err := s.Deleted(ctx, entry)
		if err != nil {
			return nil, err
		}
		return gone.KeepMaskBytes(entry.DataFile().Count()), nil
	}
	mask := make([]byte, bitutil.BytesForBits(entry.DataFile().Count()))
	return mask, s.Of([]iceberg.ManifestEntry{entry}).RowGroups(ctx, func(g *RowGroup) error {
		live, err := g.Live(ctx)
		for i, isLive := range live {
			bitutil.SetBitTo(mask, int(g.FirstRow())+i, isLive)
		}
		return err
	})
}

// Subtract narrows two scans of one table to the rows that are live in just one of them. It knows a
// row by its data file and position, so it reads only the deletes that differ.
func Subtract(ctx context.Context, a, b *Scan) error {
	inA := make(map[string]iceberg.ManifestEntry, len(a.Files))
	for _, entry := range a.Files {
		inA[entry.DataFile().FilePath()] = entry
	}
	var mu sync.Mutex
	hidden, spent := [2]map[string]*Positions{{}, {}}, [2]map[string]bool{{}, {}}
	maps.Copy(hidden[0], a.Hidden)
	maps.Copy(hidden[1], b.Hidden)
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(max(runtime.GOMAXPROCS(0), int(1/a.share())))
	for _, entry := range b.Files {
		location := entry.DataFile().FilePath()
		counterpart, shared := inA[location]
		if !shared {
			continue
		}
		reads.Go(func() (err error) {
			var both *Positions
			var alone [2]bool
			if a.Identity(counterpart) != b.Identity(entry) || a.Hidden[location] != b.Hidden[location] {
				var masks [2][]byte
				if masks[0], err = a.LiveMask(ctx, counterpart); err != nil {
					return err
				}
				if masks[1], err = b.LiveMask(ctx, entry); err != nil {
					return err
				}
				both, alone = intersect(masks, entry.DataFile().Count())
			}
			mu.Lock()
			defer mu.Unlock()
			for side := range hidden {
				if spent[side][location] = !alone[side]; alone[side] {
					all := NewPositions()
					all.Or(hidden[side][location])
					all.Or(both)
					hidden[side][location] = all
				}
			}
			return nil
		})
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	for side, s := range []*Scan{a, b} {
		s.Hidden = hidden[side]
		s.Files = slices.DeleteFunc(s.Files, func(entry iceberg.ManifestEntry) bool { return spent[side][entry.DataFile().FilePath()] })
	}
	return nil
}

// intersect returns the rows that are in both masks, and whether each has any others.
func intersect(masks [2][]byte, rows int64) (both *Positions, alone [2]bool) {
	both = NewPositions()
	var start uint64 // of a run of rows that are in both
	for i := range int(bitutil.BytesForBits(rows)) {
		valid := byte(1<<min(rows-int64(8*i), 8) - 1)
		a, b := masks[0][i]&valid, masks[1][i]&valid
		alone[0], alone[1] = alone[0] || a&^b != 0, alone[1] || b&^a != 0
		for gaps := ^(a & b) & valid; gaps != 0; gaps &= gaps - 1 {
			gap := uint64(8*i + bits.TrailingZeros8(gaps))
			both.SetRange(start, gap)
			start = gap + 1
		}
	}
	both.SetRange(start, uint64(rows))
	return both, alone
}
