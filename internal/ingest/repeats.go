package ingest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/schematree"
	"github.com/firn/firn/internal/layout"
	"github.com/firn/firn/internal/rows/delta"
)

// fileSketches samples the rows of a file as it is read. Narrow leaves out the columns that the file brings to the table.
type fileSketches struct {
	whole, narrow delta.Sketcher
	// These hold field ids. The hashes that are given lack the geometries, and have the numbers.
	geometries, knownGeometries, numbers, brought map[int]bool
	isNarrowed                                    bool
}

func newFileSketches(sorter *layout.Sorter, m mapping) *fileSketches {
	s := &fileSketches{geometries: delta.Set(sorter.GeometryIDs()...), numbers: numberingColumns(sorter.Schema()), brought: delta.Set(m.Brought...)}
	maps.DeleteFunc(s.brought, func(id int, _ bool) bool { return s.numbers[id] })
	delete(s.numbers, m.Numbering)
	s.isNarrowed, s.knownGeometries = len(s.brought) > 0, maps.Clone(s.geometries)
	maps.DeleteFunc(s.knownGeometries, func(id int, _ bool) bool { return s.brought[id] })
	maps.DeleteFunc(s.brought, func(id int, _ bool) bool { return s.geometries[id] })
	return s
}

func (s *fileSketches) add(hashes []delta.Hash, batch arrow.RecordBatch) {
	attributes := delta.Less(hashes, batch, s.numbers)
	if s.whole.Add(attributes, batch, s.geometries); s.isNarrowed {
		s.narrow.Add(delta.Less(attributes, batch, s.brought), batch, s.knownGeometries)
	}
}

// sketching knows which columns the sketches of a version's assets cover.
type sketching struct {
	fields []arrow.Field
	// eligible holds the ids of all the fields, but those that may only number rows.
	eligible   map[int]bool
	geometries map[int]bool
}

func (e *evolution) sketching() sketching {
	schema := columns.ArrowSchema(e.userSchema())
	s := sketching{schema.Fields(), delta.Set(schematree.Of(e.userSchema()).IDs()...), map[int]bool{}}
	for _, g := range e.record.Geometry {
		s.geometries[g.ID] = true
	}
	for id := range numberingColumns(schema) {
		delete(s.eligible, id)
	}
	return s
}

// covered lists the fields that the sketch of an asset must cover. A sketch that covers a different number of fields
// was made before a column was dropped.
func (s sketching) covered(asset history.Asset) []int {
	return slices.DeleteFunc(slices.Clone(asset.Fields), func(id int) bool { return !s.eligible[id] || slices.Contains(asset.Untyped, id) })
}

// refresh gives an unchanged asset a sketch, if it has none or a stale one.
func (s sketching) refresh(ctx context.Context, asset history.Asset, files *existing) (history.Asset, error) {
	covered := s.covered(asset)
	if asset.Rows == 0 || asset.Sketched == len(covered) {
		return asset, nil
	}
	sketch, err := s.read(ctx, asset, files)
	asset.Sketch, asset.Sketched = sketch.Small(), len(covered)
	return asset, err
}

// read makes a large sketch of an asset's stored rows.
func (s sketching) read(ctx context.Context, asset history.Asset, files *existing) (delta.Sketch, error) {
	covered, others := s.covered(asset), numberingColumns(arrow.NewSchema(s.fields, nil))
	for id := range s.eligible {
		others[id] = !slices.Contains(covered, id)
	}
	stored, err := files.rowsOf(ctx, asset.ID)
	if err != nil {
		return nil, err
	}
	return stored.Sketch(ctx, delta.Without(s.fields, others), s.geometries)
}

// checkRepeats fails if a file seems to repeat most of the rows of another asset of the next version,
// and did not before. It needs the stored rows as they were.
func (p *publishing) checkRepeats(ctx context.Context, e *evolution, w *written, files *existing) error {
	suspects := slices.DeleteFunc(slices.Clone(e.Bindings), func(b *Binding) bool { return b.New })
	if len(suspects) == 0 || p.IsCopy() || len(p.Earlier) > 0 { // those files were accepted elsewhere
		return nil
	}
	s, assets, holders := e.sketching(), e.record.Assets, map[uint32][]string{}
	for _, key := range slices.Sorted(maps.Keys(assets)) {
		asset, err := s.refresh(ctx, assets[key], files)
		if err != nil {
			return err
		}
		if assets[key] = asset; asset.Sketched == 0 || p.inputs[key] != nil && p.inputs[key].New && p.inputs[key].isNew() {
			continue
		}
		for _, sample := range asset.Sketch {
			holders[sample] = append(holders[sample], key)
		}
	}
	groups := sync.OnceValue(func() map[string]alike { return p.groupByFields(s, assets) })
	for _, b := range slices.Backward(suspects) {
		earlier := sync.OnceValues(func() (delta.Sketch, error) {
			if b.earlier.Rows == 0 {
				return nil, nil
			}
			return s.read(ctx, b.earlier, files)
		})
		sketches := []delta.Sketch{w.assets[b.ID].sketch, w.assets[b.ID].narrow}
		for _, sketch := range sketches {
			for _, key := range repeatedBy(sketch, b.Key, holders, assets) {
				if !b.isNew() && p.inputs[key] != nil { // two copies may be edited alike
					continue
				}
				before, err := earlier()
				if err != nil {
					return err
				}
				if !before.Repeats(assets[key].Sketch) {
					return &RepeatError{File: b.Key, Of: key}
				}
			}
		}
		if !b.isNew() {
			continue
		}
		if key, err := s.widerRepeated(ctx, assets[b.Key], sketches, assets, groups(), files); err != nil {
			return err
		} else if key != "" {
			return &RepeatError{File: b.Key, Of: key}
		}
	}
	return nil
}

// alike lists the stored assets whose sketches cover the same fields.
type alike struct {
	fields []int
	keys   []string
}

// groupByFields groups the assets whose stored rows mostly stay.
func (p *publishing) groupByFields(s sketching, assets map[string]history.Asset) map[string]alike {
	groups := map[string]alike{}
	for key, asset := range assets {
		in := p.inputs[key]
		if fields := s.covered(asset); asset.Rows > 0 && (in == nil || in.earlier.Rows > 0 && asset.Sketch.Repeats(in.earlier.Sketch)) {
			name := fmt.Sprint(fields)
			groups[name] = alike{fields, append(groups[name].keys, key)}
		}
	}
	return groups
}

// widerRepeated returns the key of an asset that a new file repeats although it lacks some columns, as when a delivery drops or renames
// one. The sketches in the record cannot show that, so it reads the few assets that are nearest to the file in their number of rows.
func (s sketching) widerRepeated(ctx context.Context, file history.Asset, sketches []delta.Sketch, assets map[string]history.Asset, groups map[string]alike, files *existing) (string, error) {
	const mostRead = 3
	inFile, shared := delta.Set(s.covered(file)...), map[string][]int{}
	for _, group := range groups {
		fields := slices.DeleteFunc(slices.Clone(group.fields), func(id int) bool { return !inFile[id] })
		if len(fields) == len(group.fields) || 2*len(fields) <= len(group.fields) {
			continue
		}
		for _, key := range group.keys {
			if assets[key].Rows < 2*file.Rows {
				shared[key] = fields
			}
		}
	}
	distance := func(key string) int64 { return max(assets[key].Rows-file.Rows, file.Rows-assets[key].Rows) }
	nearest := slices.SortedFunc(maps.Keys(shared), func(a, b string) int { return cmp.Or(cmp.Compare(distance(a), distance(b)), cmp.Compare(a, b)) })
	for _, key := range nearest[:min(len(nearest), mostRead)] {
		stored, err := s.read(ctx, history.Asset{ID: assets[key].ID, Fields: shared[key]}, files)
		if err != nil {
			return "", err
		}
		if stored.TellsApart(assets[key].Rows) && slices.ContainsFunc(sketches, func(own delta.Sketch) bool { return own.Repeats(stored) }) {
			return key, nil
		}
	}
	return "", nil
}

// repeatedBy returns the keys of the other assets that a file's sketch repeats, given those that hold each sample.
func repeatedBy(sketch delta.Sketch, file string, holders map[uint32][]string, assets map[string]history.Asset) (keys []string) {
	tried := map[string]bool{file: true}
	for _, sample := range sketch {
		for _, key := range holders[sample] {
			if !tried[key] && sketch.Repeats(assets[key].Sketch) {
				keys = append(keys, key)
			}
			tried[key] = true
		}
	}
	return keys
}
