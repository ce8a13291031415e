package ingest

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/layout"
	"github.com/firn/firn/internal/rows/delta"
)

// writing takes the rows of one attempt from the inputs to the table's files.
type writing struct {
	*publishing
	e      *evolution
	files  *existing
	sorter *layout.Sorter
	keys   *delta.Keys // nil without a key
	// w describes the rows of the inputs. Fresh means that this attempt read them, and so must write them.
	w     *written
	fresh bool
}

func (p *publishing) newWriting(e *evolution, files *existing) (*writing, error) {
	user := e.userSchema()
	sorter, err := p.backend.newSorter(user, e.record.GeoMetadata(user))
	if err != nil {
		return nil, err
	}
	t := &writing{publishing: p, e: e, files: files, sorter: sorter, w: p.written, fresh: p.written == nil}
	if key := e.Shape.Schema.IdentifierFieldIDs; len(key) > 0 {
		t.keys = delta.NewKeys(sorter.Schema(), key, p.backend.opts.Budget()/20)
	}
	return t, nil
}

func (t *writing) close() {
	if t.sorter.Close(); t.keys != nil {
		t.keys.Close()
	}
}

func (b *Writer) newSorter(user *iceberg.Schema, meta *geo.Metadata) (*layout.Sorter, error) {
	// The rest of the budget is for the readers, the encoders and the garbage collector.
	return layout.NewTableSorter(columns.ArrowSchema(user), meta, b.opts.Budget()/100*55)
}

// read reads the inputs, or checks that the files of an earlier attempt still fit, and adds them to the next record.
// It writes nothing.
func (t *writing) read(ctx context.Context, inputs []*Input) error {
	if !t.fresh {
		// A staged file that turns out to be unchanged is left out; other files would be left behind.
		if !t.staged && len(inputs) != len(t.w.assets) {
			return errMisfit
		}
		if err := t.w.check(ctx, t.e, inputs, t.files); err != nil {
			return err
		}
		return t.w.enter(t.e, t.files.txn.Base().Schemas(), t.id, inputs)
	}
	// Checksums are kept for later, errors too. The list is a copy, since the caller drops unchanged inputs from its own.
	hashed := slices.Clone(inputs)
	go func() { _ = EachInput(hashed, func(_ int, in *Input) error { _, err := in.checksum(); return err }) }()
	t.w = &written{assets: map[string]*writtenAsset{}}
	for _, in := range inputs {
		t.w.assets[in.ID] = &writtenAsset{key: in.Key}
	}
	var expected int64
	for _, b := range t.e.Bindings {
		if expected += b.Source.Rows; b.Source.Rows < 0 {
			expected = 0
			break
		}
	}
	r := &reader{
		sorter: t.sorter, files: t.files, budget: t.backend.opts.Budget(), key: t.e.Shape.Schema.IdentifierFieldIDs,
		progress: counter(t.Progress, "reading", expected), keys: t.keys, force: t.Force,
	}
	for _, b := range t.e.Bindings {
		asset := t.w.assets[b.ID]
		asset.mapping = t.e.mappingOf(b)
		var err error
		if asset.fileRows, err = r.read(ctx, b.Input, asset.mapping, b.earlier.Rows > 0); err != nil {
			return err
		}
		asset.newRows, b.sampleTypes = t.sorter.Summary(b.ID).Rows, false
	}
	t.w.notices = r.notices
	return t.w.enter(t.e, t.files.txn.Base().Schemas(), t.id, inputs)
}

// check refuses repeated files and keys, and takes out the rows that go.
func (t *writing) check(ctx context.Context) error {
	repeat := t.checkRepeats(ctx, t.e, t.w, t.files)
	if _, repeats := errors.AsType[*RepeatError](repeat); repeat != nil && !repeats {
		return repeat
	}
	if err := t.takeOut(ctx); err != nil {
		return err
	}
	return cmp.Or(t.checkKeys(ctx), repeat) // an error about a key is the more precise
}

// takeOut marks the rows that the inputs replace.
func (t *writing) takeOut(ctx context.Context) error {
	for _, b := range t.e.Bindings {
		if edit := t.w.assets[b.ID].edit; edit != nil {
			delete(t.files.leaving, b.ID)
			t.files.hide(edit.gone)
		}
	}
	return t.files.dropLeaving(ctx)
}

func (t *writing) checkKeys(ctx context.Context) error {
	if t.keys == nil {
		return nil
	}
	check, newRows := &keyCheck{Keys: t.keys, e: t.e, files: t.files}, int64(0)
	for _, b := range t.e.Bindings {
		asset := t.w.assets[b.ID]
		if newRows += asset.newRows; t.fresh {
			check.inputs = append(check.inputs, b)
		} else {
			check.written = append(check.written, asset.files...)
		}
	}
	return check.run(ctx, newRows > 0)
}

// arrange decides which files are rewritten and how the table is partitioned, and gives the sorter their rows.
func (t *writing) arrange(ctx context.Context) error {
	e, files := t.e, t.files
	files.chooseDeletes()
	var reused int64
	for _, b := range e.Bindings {
		asset := t.w.assets[b.ID]
		if asset.edit != nil && (t.Force || asset.newRows > 0 || len(asset.edit.gone) > 0) {
			files.fold(b.ID, asset.newRows, t.Force)
		}
		if !t.fresh {
			reused += asset.newRows
		}
	}
	if e.record.DerivedIsStale() || e.relocated || len(e.refined) > 0 {
		if err := files.setAll(ctx, rewritten); err != nil {
			return err
		}
	}
	if err := files.carry(ctx, files.withFate(rewritten), t.sorter, e.storedFields()); err != nil {
		return err
	}
	staying, err := files.keptRows(ctx)
	if err != nil {
		return err
	}
	if e.record.Rows = staying + reused + t.sorter.Rows(); !e.chooseGrid(e.record.Rows, files.txn) {
		return nil
	}
	if !t.fresh && t.w.grid.Length != e.record.Grid.Length {
		return errMisfit
	}
	if err := files.list(ctx); err != nil {
		return err
	}
	if err := errors.Join(files.carry(ctx, files.withFate(kept), t.sorter, e.storedFields()), files.setAll(ctx, rewritten)); err != nil {
		return err
	}
	if e.record.Grid.Width = t.w.grid.Width; t.fresh {
		e.record.Grid.Width = t.sorter.Width(e.record.Grid.Length, t.sorter.Rows())
	}
	return nil
}

// write stages the schema and layout and, unless this is a dry run, writes the version's files.
func (t *writing) write(ctx context.Context, inputs []*Input) (change lake.SnapshotChange, err error) {
	txn, w := t.files.txn, t.w
	if err := t.arrange(ctx); err != nil {
		return change, err
	}
	if !t.DryRun {
		if err := t.run.Start(ctx, txn); err != nil {
			return change, err
		}
	}
	target, err := t.e.stageLayout(txn)
	if err != nil {
		return change, err
	}
	if t.fresh {
		w.grid, w.target = t.e.record.Grid, target
	} else if !w.fits(target) {
		return change, errMisfit
	}
	if t.DryRun {
		return change, nil
	}
	// Files that also hold rewritten rows depend on this state of the table, so another attempt cannot reuse them.
	reusable := !t.fresh || !slices.ContainsFunc(inputs, func(in *Input) bool { return t.sorter.Summary(in.ID).Rows > w.assets[in.ID].newRows })
	carried, err := t.store(ctx, target, inputs)
	if err != nil {
		return change, err
	}
	if reusable {
		t.written = w
	}
	change, err = t.files.stageRemovals(ctx)
	change.Add = append(change.Add, carried...)
	for _, in := range inputs {
		change.Add = append(change.Add, w.assets[in.ID].files...)
		if asset := t.e.record.Assets[in.Key]; in.needsCopy() {
			stored := w.assets[in.ID].stored
			asset.Stored, asset.InAssetStore, asset.Bundle = stored.name, stored.inAssetStore, stored.bundle
			t.e.record.Assets[in.Key] = asset
		}
	}
	return change, err
}

// store writes the sorter's rows, and the copies of assets. It notes the inputs' data files in t.w, so that they can
// be reused after a conflict. It returns the files of rewritten rows, which cannot be.
func (t *writing) store(ctx context.Context, to layout.Target, inputs []*Input) (carried []iceberg.DataFile, err error) {
	w, isInput := t.w, map[string]bool{}
	for _, in := range inputs {
		isInput[in.ID] = t.fresh
	}
	to.Store, to.Progress = t.run.Store, counter(t.Progress, "writing", t.sorter.Rows())
	to.NextLocation = func(id string) string {
		location := history.DataLocation(to.Meta, t.run.Tag)
		if isInput[id] {
			return t.run.Note(location)
		}
		t.files.txn.Own(location)
		return location
	}
	byID, err := t.sorter.Write(ctx, to)
	if err != nil {
		return nil, err
	}
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		if isInput[id] {
			w.assets[id].files = byID[id]
		} else {
			carried = append(carried, byID[id]...)
		}
	}
	return carried, EachInput(inputs, func(_ int, in *Input) (err error) {
		if !in.needsCopy() || !t.fresh {
			return nil
		}
		if w.assets[in.ID].stored, err = t.keepCopy(ctx, t.files.txn, in); err != nil {
			return err
		}
		return in.checkUntouched()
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
