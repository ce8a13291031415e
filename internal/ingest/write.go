package ingest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/layout"
)

// written holds the files made from a publication's inputs, and what they mean. A later attempt
// uses them if it agrees with all of that.
type written struct {
	assets map[string]*writtenAsset // by id
	grid   history.Grid
	target layout.Target
}

type writtenAsset struct {
	key string
	// names holds the input's name for each field id that it has values in.
	names map[int]string
	rows  RowSummary
	files []iceberg.DataFile
	// stored names the copy of an asset without rows.
	stored storedCopy
}

// errMisfit means that the table has changed in a way that the files written for it do not allow for.
var errMisfit = errors.New("the table's columns or layout have changed")

// write stages the schema and layout, enters the inputs in the record, and returns the data files to add.
func (p *publishing) write(ctx context.Context, txn *lake.Txn, e *evolution, inputs []*Input, files *existing) ([]iceberg.DataFile, error) {
	user := e.userSchema()
	sorter, err := p.backend.newSorter(user, e.record.GeoMetadata(user))
	if err != nil {
		return nil, err
	}
	defer sorter.Close()
	w, fresh := p.written, p.written == nil
	var reusedRows int64
	if fresh {
		go func() { _ = EachInput(inputs, func(_ int, in *Input) error { _, err := in.checksum(); return err }) }() // kept for later, errors too
		w = &written{assets: map[string]*writtenAsset{}}
		for _, in := range inputs {
			w.assets[in.ID] = &writtenAsset{key: in.Key}
		}
		if err := p.read(ctx, sorter, e, w); err != nil {
			return nil, err
		}
	} else {
		// A staged file that turns out to be unchanged is left out; other files would be left behind.
		if !w.covers(inputs, e.Bindings) || !p.staged && len(inputs) != len(w.assets) {
			return nil, errMisfit
		}
		for _, b := range e.Bindings {
			reusedRows += w.assets[b.ID].rows.count
		}
	}

	if err := files.carry(ctx, files.rewritten, sorter, user); err != nil {
		return nil, err
	}
	if e.record.DerivedIsStale() {
		if err := files.carryAll(ctx, sorter, user); err != nil {
			return nil, err
		}
	}
	kept, err := files.keptRows(ctx)
	if err != nil {
		return nil, err
	}
	if e.chooseGrid(kept+reusedRows+sorter.Rows(), lake.Limits(p.backend.Catalog)) {
		if !fresh && w.grid.Length != e.record.Grid.Length {
			return nil, errMisfit
		}
		if err := files.carryAll(ctx, sorter, user); err != nil {
			return nil, err
		}
		if kept, e.record.Grid.Width = 0, w.grid.Width; fresh {
			e.record.Grid.Width = sorter.Width(e.record.Grid.Length, sorter.Rows())
		}
	}
	e.record.Rows = kept + reusedRows + sorter.Rows()

	if !p.DryRun {
		if err := p.run.Start(ctx, txn); err != nil {
			return nil, err
		}
	}
	target, err := e.stageLayout(txn)
	if err != nil {
		return nil, err
	}
	if fresh {
		w.grid, w.target = e.record.Grid, target
	} else if !w.fits(target) {
		return nil, errMisfit
	}
	var added []iceberg.DataFile
	if !p.DryRun {
		if added, err = p.store(ctx, txn, sorter, target, inputs, w); err != nil {
			return nil, err
		}
	}
	p.written = w
	for _, in := range inputs {
		added = append(added, w.assets[in.ID].files...)
	}
	return added, w.enter(e, p.id, inputs)
}

func (b *Writer) newSorter(user *iceberg.Schema, meta *geo.Metadata) (*layout.Sorter, error) {
	// The rest of the budget is for the readers, the encoders and the garbage collector.
	return layout.NewSorter(columns.ArrowSchema(user), meta, b.opts.Budget()/100*55)
}

// read hands all the inputs' rows to the sorter.
func (p *publishing) read(ctx context.Context, sorter *layout.Sorter, e *evolution, w *written) error {
	var expected int64
	for _, b := range e.Bindings {
		if expected += b.Source.Rows; b.Source.Rows < 0 {
			expected = 0
			break
		}
	}
	progress := counter(p.Progress, "reading", expected)
	for _, b := range e.Bindings {
		asset := w.assets[b.ID]
		asset.names = b.FieldNames()
		var err error
		if asset.rows, err = b.readInto(ctx, sorter, asset.names, progress); err != nil {
			return err
		}
	}
	return nil
}

// store writes what the sorter holds, and the assets without rows. The inputs' files go in w, to
// outlive a conflict; it returns those of the rows that were carried, which do not.
func (p *publishing) store(ctx context.Context, txn *lake.Txn, sorter *layout.Sorter, to layout.Target, inputs []*Input, w *written) (carried []iceberg.DataFile, err error) {
	fresh := p.written == nil
	isInput := func(key string) bool { return fresh && w.assets[key] != nil }
	to.Store, to.Progress = p.run.Store, counter(p.Progress, "writing", sorter.Rows())
	to.NextLocation = func(key string) string {
		location := history.DataLocation(to.Meta, p.run.Tag)
		if isInput(key) {
			return p.run.Note(location)
		}
		txn.Own(location)
		return location
	}
	byKey, err := sorter.Write(ctx, to)
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		if isInput(key) {
			w.assets[key].files = byKey[key]
		} else {
			carried = append(carried, byKey[key]...)
		}
	}
	return carried, EachInput(inputs, func(_ int, in *Input) (err error) {
		if !in.needsCopy() || !fresh {
			return nil
		}
		w.assets[in.ID].stored, err = p.keepCopy(ctx, txn, in)
		return err
	})
}

func counter(report func(stage string, done, total int64), stage string, total int64) func(rows int64) {
	var done atomic.Int64
	return func(rows int64) {
		if report != nil {
			report(stage, done.Add(rows), total)
		}
	}
}

// enter puts the inputs in the next version's record.
func (w *written) enter(e *evolution, id string, inputs []*Input) error {
	for _, in := range inputs {
		asset, err := in.Asset(id)
		if err != nil {
			return err
		}
		stored := w.assets[in.ID].stored
		asset.Stored, asset.InAssetStore, asset.Bundle = stored.name, stored.inAssetStore, stored.bundle
		e.record.Assets[in.Key] = asset
	}
	for _, b := range e.Bindings {
		asset := e.record.Assets[b.Key]
		b.DescribeRows(&asset, w.assets[b.ID].rows)
		e.record.Assets[b.Key] = asset
	}
	return nil
}

// covers reports whether each input was written, with its columns where they now belong.
func (w *written) covers(inputs []*Input, bindings []*Binding) bool {
	return !slices.ContainsFunc(inputs, func(in *Input) bool { return w.assets[in.ID] == nil || w.assets[in.ID].key != in.Key }) &&
		!slices.ContainsFunc(bindings, func(b *Binding) bool { return !maps.Equal(b.FieldNames(), w.assets[b.ID].names) })
}

// fits reports whether the files are valid in a table laid out for this target.
func (w *written) fits(now layout.Target) bool {
	then := w.target
	return now.Meta.Location() == then.Meta.Location() && now.Derived.Equal(then.Derived) &&
		now.Cells.Equals(then.Cells) && now.Plain.Equals(then.Plain) &&
		onlyGrew(then.Meta.CurrentSchema(), now.Meta.CurrentSchema())
}

// onlyGrew reports whether each field id of one schema is the same column in another, whose
// other columns are optional.
func onlyGrew(then, now *iceberg.Schema) bool {
	diff, err := change.DiffSchema(change.Shape{Schema: then}, now, change.Options{AllowDots: true, Exact: true})
	return err == nil && !slices.ContainsFunc(diff.Changes, func(c change.Change) bool {
		retype, isRetype := c.(change.ChangeType)
		return history.Breaks(c) || isRetype && !change.Promotes(retype.From, retype.To)
	})
}
