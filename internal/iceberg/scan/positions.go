package scan

import (
	"context"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table/dv"

	"github.com/firn/firn/internal/parallel"
)

// Positions is a set of rows of one data file.
type Positions = dv.RoaringPositionBitmap

// NewPositions returns an empty set.
func NewPositions() *Positions { return dv.NewRoaringPositionBitmap() }

// OwnDeletesPrefix starts the names of the delete files that Firn writes, which name no row twice.
const OwnDeletesPrefix = "firn-"

// OwnDeletes returns the delete files and vectors that refer to this data file alone, and whether
// no others apply to it.
func (s *Scan) OwnDeletes(entry iceberg.ManifestEntry) (own []iceberg.DataFile, only bool) {
	all := s.deletes.of(entry)
	for _, d := range all {
		if !d.byEquality() && d.onlyTarget() != "" {
			own = append(own, d.DataFile)
		}
	}
	return own, len(own) == len(all)
}

// Of returns a scan of some of the files. It shares what is open or read already, and needs no Close.
func (s *Scan) Of(files []iceberg.ManifestEntry) *Scan {
	return &Scan{Files: files, Hidden: s.Hidden, Computed: s.Computed, meta: s.meta, store: s.store, remote: s.remote, deletes: s.deletes, cache: s.cache, handles: s.handles}
}

// Deleted returns the positions of a data file that are deleted by position, or hidden.
func (s *Scan) Deleted(ctx context.Context, entry iceberg.ManifestEntry) (*Positions, error) {
	all, location := NewPositions(), entry.DataFile().FilePath()
	all.Or(s.Hidden[location])
	for _, d := range s.deletes.of(entry) {
		if d.byEquality() {
			continue
		}
		gone, err := s.cache.get(d, func() (*deleted, error) { return d.load(ctx, s) })
		if err != nil {
			return nil, err
		}
		all.Or(gone.positions[location])
	}
	return all, nil
}

// EachGroup is [Scan.RowGroups] on several groups at once.
func (s *Scan) EachGroup(ctx context.Context, visit func(context.Context, *RowGroup) error) error {
	return parallel.Stream(ctx, func(ctx context.Context, start parallel.Start[struct{}]) error {
		return s.RowGroups(ctx, func(group *RowGroup) error {
			return start(group.Share(), func(ctx context.Context, _ func(struct{}) error) error { return visit(ctx, group) })
		})
	}, func(struct{}) error { return nil })
}
