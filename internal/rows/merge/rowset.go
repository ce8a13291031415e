package merge

import (
	"bytes"
	"context"
	"iter"
	"maps"
	"math/bits"
	"runtime"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/scan"
)

// rowSet is a set of stored rows. It maps the location of a data file to a bitmap of row positions. Sets share bitmaps, so a
// bitmap must never be modified.
type rowSet map[string][]byte

func (s rowSet) put(location string, mask []byte) {
	if slices.ContainsFunc(mask, func(b byte) bool { return b != 0 }) {
		s[location] = mask
	}
}

func (s rowSet) combine(other rowSet, op func(a, b byte) byte) rowSet {
	out := rowSet{}
	for _, set := range []rowSet{s, other} {
		for location := range set {
			a, b := s[location], other[location]
			mask := make([]byte, max(len(a), len(b)))
			copy(mask, a)
			if b == nil {
				b = make([]byte, len(mask))
			}
			for i := range mask {
				mask[i] = op(mask[i], b[i])
			}
			out.put(location, mask)
		}
	}
	return out
}

func (s rowSet) and(other rowSet) rowSet {
	return s.combine(other, func(a, b byte) byte { return a & b })
}

func (s rowSet) or(other rowSet) rowSet {
	return s.combine(other, func(a, b byte) byte { return a | b })
}

func (s rowSet) without(other rowSet) rowSet {
	return s.combine(other, func(a, b byte) byte { return a &^ b })
}

// add adds rows to the set in place, in time proportional to the size of other.
func (s rowSet) add(other rowSet) {
	for location, mask := range other {
		if s[location] != nil {
			mask = rowSet{location: mask}.or(rowSet{location: s[location]})[location]
		}
		s[location] = mask
	}
}

func (s rowSet) equal(other rowSet) bool { return maps.EqualFunc(s, other, bytes.Equal) }

func (s rowSet) count() (rows int64) {
	for _, mask := range s {
		rows += int64(bitutil.CountSetBits(mask, 0, 8*len(mask)))
	}
	return rows
}

func (s rowSet) locations() []string { return slices.Sorted(maps.Keys(s)) }

func setBits(mask []byte) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, b := range mask {
			for ; b != 0; b &= b - 1 {
				if !yield(8*i + bits.TrailingZeros8(b)) {
					return
				}
			}
		}
	}
}

// filter returns the rows for which keep is true. It numbers them from zero, in the order in which
// [version.scanOf] reads them.
func (s rowSet) filter(keep func(n int) bool) rowSet {
	out, n := rowSet{}, 0
	for _, location := range s.locations() {
		mask := make([]byte, len(s[location]))
		for position := range setBits(s[location]) {
			bitutil.SetBitTo(mask, position, keep(n))
			n++
		}
		out.put(location, mask)
	}
	return out
}

// positions returns the rows as a delete file takes them.
func (s rowSet) positions() map[string]*scan.Positions {
	byFile := make(map[string]*scan.Positions, len(s))
	for location, mask := range s {
		positions := scan.NewPositions()
		for position := range setBits(mask) { // setting ranges is slower, since each one copies the earlier ones
			positions.Set(uint64(position))
		}
		byFile[location] = positions
	}
	return byFile
}

// version is one side of a merge of versions, open for reading.
type version struct {
	*history.View
	// scan is nil for a side that has no version.
	scan  *scan.Scan
	files map[string]iceberg.ManifestEntry
}

func openVersion(ctx context.Context, view *history.View) (_ *version, err error) {
	v := &version{View: view, files: map[string]iceberg.ManifestEntry{}}
	if view == nil {
		v.View = new(history.Record).Clone().ToView("", iceberg.NewSchema(0))
		return v, nil
	}
	if v.scan, err = view.Listing.Scan(ctx, view); err != nil {
		return nil, err
	}
	for _, entry := range v.scan.Files {
		v.files[entry.DataFile().FilePath()] = entry
	}
	return v, nil
}

// identity is the same in two versions only if a data file has the same live rows in both.
func (v *version) identity(location string) string {
	if entry := v.files[location]; entry != nil {
		return v.scan.Identity(entry)
	}
	return ""
}

// live returns the rows of a data file that the version has.
func (v *version) live(ctx context.Context, location string) (rowSet, error) {
	rows, entry := rowSet{}, v.files[location]
	if entry == nil {
		return rows, nil
	}
	mask, err := v.scan.LiveMask(ctx, entry)
	if err != nil {
		return nil, err
	}
	count := entry.DataFile().Count()
	mask = mask[:bitutil.BytesForBits(count)]
	bitutil.SetBitsTo(mask, count, int64(8*len(mask))-count, false)
	rows.put(location, mask)
	return rows, nil
}

// scanOf returns a scan of just some of the version's rows. It needs no Close.
func (v *version) scanOf(ctx context.Context, rows rowSet) (*scan.Scan, error) {
	var files []iceberg.ManifestEntry
	hidden := rowSet{}
	for _, location := range rows.locations() {
		live, err := v.live(ctx, location)
		if err != nil {
			return nil, err
		}
		files = append(files, v.files[location])
		hidden.add(live.without(rowSet{location: rows[location]}))
	}
	s := v.scan.Of(files)
	s.Hidden = hidden.positions()
	return s, nil
}

// onlyAsset returns the id that all the rows of a data file have, if its statistics tell.
func (v *version) onlyAsset(file iceberg.DataFile) (id string, known bool) {
	field := v.Record.AssetField()
	lower, upper := string(file.LowerBoundValues()[field]), string(file.UpperBoundValues()[field])
	switch nulls, counted := file.NullValueCounts()[field]; {
	case field == 0, counted && nulls == file.Count():
		return "", true
	default:
		return lower, counted && nulls == 0 && lower == upper && lower != ""
	}
}

// byAsset splits rows of one data file by the ids of their assets. Other engines' rows have the id "".
func (v *version) byAsset(ctx context.Context, location string, rows rowSet) (map[string]rowSet, error) {
	if id, known := v.onlyAsset(v.files[location].DataFile()); known {
		return map[string]rowSet{id: rows}, nil
	}
	s, err := v.scanOf(ctx, rows)
	if err != nil {
		return nil, err
	}
	split := map[string]rowSet{}
	next, stop := iter.Pull(setBits(rows[location]))
	defer stop()
	return split, history.ReadWithAssets(ctx, s, v.Record.AssetField(), nil, func(batch arrow.RecordBatch, assetOf func(int) string) error {
		for row := range int(batch.NumRows()) {
			id := assetOf(row)
			if split[id] == nil {
				split[id] = rowSet{location: make([]byte, len(rows[location]))}
			}
			position, _ := next()
			bitutil.SetBit(split[id][location], position)
		}
		return nil
	})
}

// findRows returns each side's rows, by asset id. Unless all is set, it leaves out the rows that ours and theirs share,
// because the merge keeps those as they are.
func findRows(ctx context.Context, sides [3]*version, all bool) (found [3]map[string]rowSet, err error) {
	locations := map[string]bool{}
	for side, v := range sides {
		found[side] = map[string]rowSet{}
		for location := range v.files {
			locations[location] = true
		}
	}
	var mu sync.Mutex
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(max(runtime.GOMAXPROCS(0), 8)) // object stores need several reads in flight
	for location := range locations {
		if was := sides[Base].identity(location); !all && sides[Ours].identity(location) == was && sides[Theirs].identity(location) == was {
			continue
		}
		reads.Go(func() (err error) {
			var live [3]rowSet
			for side, v := range sides {
				if live[side], err = v.live(ctx, location); err != nil {
					return err
				}
			}
			shared := live[Ours].and(live[Theirs])
			for side, rows := range live {
				if !all {
					rows = rows.without(shared)
				}
				if len(rows) == 0 {
					continue
				}
				split, err := sides[side].byAsset(ctx, location, rows)
				if err != nil {
					return err
				}
				mu.Lock()
				for id, rows := range split {
					if found[side][id] == nil {
						found[side][id] = rowSet{}
					}
					found[side][id].add(rows)
				}
				mu.Unlock()
			}
			return nil
		})
	}
	return found, reads.Wait()
}
