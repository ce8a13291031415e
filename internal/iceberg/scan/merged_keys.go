package scan

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/firn/firn/internal/parallel"
)

// manyKeyFiles is the most equality delete files that a row is looked up in one by one. A streaming writer leaves
// thousands, so more than this are merged into one set, if they fit in memory.
const manyKeyFiles = 8

// mergedKeys holds the equality delete files of one partition, or the global ones, that compare the same columns.
type mergedKeys struct {
	fields []int
	files  []*deleteFile
	// newest gives the highest sequence number at which each key was deleted.
	newest func() (map[rowKey]int64, error)
}

// keyMerger finds the [mergedKeys] of a scan's delete files, when they are first needed.
type keyMerger struct {
	once sync.Once
	of   map[*deleteFile]*mergedKeys
}

func (s *Scan) mergedKeysOf(ctx context.Context, d *deleteFile) *mergedKeys {
	s.deletes.merger.once.Do(func() {
		s.deletes.merger.of = map[*deleteFile]*mergedKeys{}
		// The row group that asks first may be done before the others are.
		ctx := context.WithoutCancel(ctx)
		add := func(files []*deleteFile) {
			byFields := map[string]*mergedKeys{}
			for _, file := range files {
				if !file.byEquality() {
					continue
				}
				fields := fmt.Sprint(file.EqualityFieldIDs())
				m := byFields[fields]
				if m == nil {
					m = &mergedKeys{fields: file.EqualityFieldIDs()}
					m.newest, byFields[fields] = sync.OnceValues(func() (map[rowKey]int64, error) { return m.read(ctx, s) }), m
				}
				m.files, s.deletes.merger.of[file] = append(m.files, file), m
			}
		}
		add(s.deletes.global)
		for _, files := range s.deletes.byPartition {
			add(files)
		}
	})
	return s.deletes.merger.of[d]
}

func (m *mergedKeys) read(ctx context.Context, s *Scan) (map[rowKey]int64, error) {
	newest := map[rowKey]int64{}
	err := parallel.Stream(ctx, func(_ context.Context, start parallel.Start[func()]) error {
		for _, file := range m.files {
			if err := start(s.share(), func(ctx context.Context, send func(func()) error) error {
				gone, err := file.load(ctx, s)
				if err != nil {
					return err
				}
				return send(func() {
					for _, key := range gone.keys {
						newest[key] = max(newest[key], file.sequence)
					}
				})
			}); err != nil {
				return err
			}
		}
		return nil
	}, func(add func()) error { add(); return nil })
	return newest, err
}

// dropByMergedKeys applies the group's equality deletes to live, and reports true, if they are worth merging.
func (g *RowGroup) dropByMergedKeys(ctx context.Context, live []bool) (bool, error) {
	const mapOverhead = 4 // beside a sorted list
	s := g.file.scan
	files := slices.DeleteFunc(slices.Clone(g.file.deletes), func(d *deleteFile) bool { return !d.byEquality() })
	if len(files) <= manyKeyFiles || s.deletes.bytes*mapOverhead > s.cache.limit {
		return false, nil
	}
	var sets []*mergedKeys
	for _, d := range files {
		m := s.mergedKeysOf(ctx, d)
		if m == nil {
			return false, nil
		}
		if !slices.Contains(sets, m) {
			sets = append(sets, m)
		}
	}
	for _, m := range sets {
		newest, err := m.newest()
		if err != nil {
			return false, err
		}
		keys, err := g.appendKeys(ctx, nil, m.fields)
		if err != nil {
			return false, err
		}
		for i, key := range keys {
			live[i] = live[i] && newest[key] <= g.file.entry.SequenceNum()
		}
	}
	return true, nil
}
