package ingest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/layout"
	"github.com/firn/firn/internal/rows/delta"
)

// written holds the data files made from a publication's inputs, and the assumptions that they were written under.
// After a conflict, the next attempt reuses the files if those still hold.
type written struct {
	assets  map[string]*writtenAsset // by id
	grid    history.Grid
	target  layout.Target
	notices []string
}

type writtenAsset struct {
	key string
	mapping
	fileRows
	// files hold newRows rows of the input: all of them, or those that the table lacked.
	files   []iceberg.DataFile
	newRows int64
	// stored names the copy of an asset without rows.
	stored storedCopy
}

// errMisfit means that the table has changed so that the files already written no longer fit it.
var errMisfit = errors.New("the table's columns, layout or rows have changed")

// check fails with errMisfit unless each input has been written, with the field ids that it needs now, and was
// compared with the rows that its asset has now.
func (w *written) check(ctx context.Context, e *evolution, inputs []*Input, files *existing) error {
	if slices.ContainsFunc(inputs, func(in *Input) bool { return w.assets[in.ID] == nil || w.assets[in.ID].key != in.Key }) {
		return errMisfit
	}
	for _, b := range e.Bindings {
		asset, now := w.assets[b.ID], e.mappingOf(b)
		if !maps.Equal(now.Fields, asset.Fields) {
			return errMisfit
		}
		if asset.edit == nil {
			if b.earlier.Rows > 0 && now.keepsValues() {
				return errMisfit
			}
			continue
		}
		basis, err := files.basis(ctx, b.ID)
		switch {
		case err != nil:
			return err
		case basis == asset.edit.basis && history.JSONText(now) == history.JSONText(asset.mapping):
		case asset.newRows == asset.summary.count && !asset.keepsValues() && !now.keepsValues(): // it needs no stored row
			asset.edit, asset.counts = nil, nil
		default:
			return errMisfit
		}
	}
	return nil
}

// enter adds the inputs to the record of the next version.
func (w *written) enter(e *evolution, schemas []*iceberg.Schema, id string, inputs []*Input) error {
	for _, in := range inputs {
		asset, err := in.Asset(id)
		if err != nil {
			return err
		}
		e.record.Assets[in.Key] = asset
	}
	sketching := e.sketching()
	for _, b := range e.Bindings {
		asset, found := e.record.Assets[b.Key], w.assets[b.ID]
		b.DescribeRows(&asset, found.summary)
		if was := b.earlier.Outside; len(was.Fields) > 0 {
			asset.Outside = e.record.MarkAfterAdd(was, asset.Fields, schemas, e.userSchema())
		}
		if asset.Numbering != 0 {
			asset.Numbers = found.numbersAfter(b.earlier)
		}
		asset.Sketch, asset.Sketched = found.sketch.Small(), len(sketching.covered(asset))
		if asset.Filled = found.fills; found.emptied {
			// The user may have emptied them, or have copied an older file over the restored one.
			first := ""
			if b.made != nil { // a forced add does not merge
				first = fmt.Sprintf("run 'firn restore %s' and then ", id)
			}
			return b.refuse("it was restored with values that a migration filled in, and some of those cells are now empty. To empty them in the table, %s"+
				"add the file with --force. To keep them, set your edits aside and run 'firn restore %s --force --asset %s'", first, id, b.Key)
		} else if len(found.fills) > 0 {
			e.notice("%s: some of its empty cells keep the values that a migration gave them; 'firn restore %[2]s --force --asset %[1]s' writes those into the file", b.Key, id)
		}
		asset.Filled = slices.Concat(asset.Filled, keptFills(b.earlier.Filled, found.Kept, found.counts == nil || found.counts.Changed > 0))
		e.record.Assets[b.Key] = asset
		w.noticeLostValues(e, b)
	}
	return nil
}

// keptFills returns the fills of the columns that a file lacks, since it may get them later without the values. If rows have
// changed, so may the cells that a fill copied, and from now on any value counts as a copy.
func keptFills(fills []delta.Fill, kept []int, rowsChanged bool) (carried []delta.Fill) {
	for _, fill := range fills {
		if !slices.Contains(kept, fill.Field) {
			continue
		}
		anyValue := delta.Fill{Field: fill.Field, From: fill.Field, Sequence: fill.Sequence}
		if carried = append(carried, fill); rowsChanged && fill.From != 0 && !slices.Contains(fills, anyValue) {
			carried = append(carried, anyValue)
		}
	}
	return carried
}

// numbersAfter returns unrelated numbers unless the file's were compared with those that the asset has now.
func (w *writtenAsset) numbersAfter(earlier history.Asset) delta.Numbers {
	if w.numbers.Spans != nil && w.Numbers.Equal(earlier.RowNumbers()) {
		return w.numbers
	}
	return delta.NewNumbers(w.numbers.Highest)
}

// noticeLostValues warns if rows may have lost values that only the table had, because an edit or a move to another
// file made them look like new rows.
func (w *written) noticeLostValues(e *evolution, b *Binding) {
	const went = "%s: rows that went had values from a migration or another engine (rows: %d), which they have lost if they were "
	gainsRows := func(other *Binding) bool {
		found := w.assets[other.ID]
		return other != b && found.newRows > 0 && (found.counts == nil || found.counts.Added > 0)
	}
	switch lost := w.assets[b.ID].lost; {
	case lost.Rows == 0:
	case lost.Unpaired:
		e.notice(went+"only edited. To keep those, roll back, and add the file with --force and --key", b.Key, lost.Rows)
	case slices.ContainsFunc(e.Bindings, gainsRows):
		e.notice(went+"only moved to another file. To keep those, roll back, write them into the file with 'firn restore --force', and then move the rows", b.Key, lost.Rows)
	}
}

// onlyResaved returns the inputs whose bytes differ from their assets', though their rows and columns do not.
func (w *written) onlyResaved(e *evolution, before *history.Record, schema *iceberg.Schema) (resaved []*Input) {
	sameGeometry := func(a, b history.GeometryField) bool { return a.ID == b.ID && a.Agrees(b) }
	if !e.Shape.Schema.Equals(schema) || !slices.EqualFunc(before.Geometry, e.record.Geometry, sameGeometry) || !maps.Equal(before.SourceTypes, e.record.SourceTypes) {
		return nil
	}
	// A file may gain a column that no add created, since that is every asset's. The record must note any other difference.
	sameColumns := func(was, now history.Asset) bool {
		had, has := delta.Set(was.Fields...), delta.Set(now.Fields...)
		return !slices.ContainsFunc(slices.Concat(was.Fields, now.Fields), func(id int) bool {
			return e.byID[id] != nil && had[id] != has[id] && (had[id] || e.owned[id])
		})
	}
	for _, b := range e.Bindings {
		found, was := w.assets[b.ID], b.earlier
		sameRows := found.edit != nil && found.counts != nil && *found.counts == history.RowCounts{} || was.Format != "" && was.Rows == 0 && found.summary.count == 0 && !before.Foreign
		if sameRows && b.earlierKey == b.Key && !asksMore(e.record.Assets[b.Key].ReadOptions, was.ReadOptions) && sameColumns(was, e.record.Assets[b.Key]) {
			resaved = append(resaved, b.Input)
		}
	}
	return resaved
}

// asksMore reports whether a file was read with an option that is not in the record of its asset yet.
func asksMore(now, was history.ReadOptions) bool {
	differs := func(now, was string) bool { return now != "" && now != was }
	return differs(now.Layer, was.Layer) || differs(now.CRSOverride, was.CRSOverride) || differs(now.Encoding, was.Encoding) || now.Linearize && !was.Linearize
}

// counts sums up what the next version does to the rows of the one before.
func (w *written) counts(e *evolution, before *history.Record, inputs []*Input) (total history.RowCounts) {
	next, was := history.KeysByID(e.record.Assets), history.KeysByID(before.Assets)
	for id, key := range was {
		if next[id] == "" {
			total.Removed += before.Assets[key].Rows
		}
	}
	for _, in := range inputs {
		asset, old, now := w.assets[in.ID], in.earlier, e.record.Assets[in.Key]
		switch {
		case old.Digest() == now.Digest() && asset.edit == nil && old.ReadOptions == now.ReadOptions:
		case asset.counts != nil:
			total.Added, total.Removed, total.Changed = total.Added+asset.counts.Added, total.Removed+asset.counts.Removed, total.Changed+asset.counts.Changed
		default:
			total.Added, total.Removed = total.Added+now.Rows, total.Removed+old.Rows
		}
	}
	return total
}

// fits reports whether the files are valid in a table laid out for this target.
func (w *written) fits(now layout.Target) bool {
	then := w.target
	return now.Meta.Location() == then.Meta.Location() && now.Derived.Equal(then.Derived) &&
		now.Cells.Equals(then.Cells) && now.Plain.Equals(then.Plain) &&
		onlyGrew(then.Meta.CurrentSchema(), now.Meta.CurrentSchema())
}

// onlyGrew reports whether a later schema has every field of an earlier one unchanged, and only adds optional columns.
func onlyGrew(then, now *iceberg.Schema) bool {
	diff, err := change.DiffSchema(change.Shape{Schema: then}, now, change.Options{AllowDots: true, Exact: true})
	return err == nil && !slices.ContainsFunc(diff.Changes, func(c change.Change) bool {
		retype, isRetype := c.(change.ChangeType)
		return history.Breaks(c) || isRetype && !change.Promotes(retype.From, retype.To)
	})
}
