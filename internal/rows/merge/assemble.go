package merge

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/ingest"
	"github.com/firn/firn/internal/rows/delta"
)

// assemble works out the next version of a merge without conflicts.
func (v *Versions) assemble(ctx context.Context) error {
	assets := map[string]history.Asset{}
	for _, a := range v.assets {
		if a.key != "" {
			assets[a.key] = v.mergeAsset(a)
		} else if a.isAsset() {
			a.kept, a.fresh = [3]rowSet{}, a.fresh.discard()
		}
	}
	if err := v.dropFields(ctx, assets); err != nil {
		return err
	}
	out := &ingest.Assembly{Record: v.mergeRecord(assets), Notices: v.notices}
	out.Schema = v.storedSchema(out.Record)
	for _, a := range v.assets {
		if err := v.countChanges(ctx, a); err != nil {
			return fmt.Errorf("%s: %w", v.name(a), err)
		}
		v.describeChanges(a, out)
		if asset, stays := assets[a.key]; stays {
			var err error
			if asset.Outside, err = v.mergeMarks(ctx, a, asset); err != nil {
				return err
			}
			assets[a.key] = asset
		}
	}
	slices.Sort(out.Changed)
	rewritten, err := v.findRowsToRewrite(ctx, out)
	if err != nil {
		return err
	}
	if err := v.checkKeys(ctx, assets); err != nil {
		return err
	}
	if err := v.checkMovedRows(ctx); err != nil {
		return err
	}
	if err := v.checkRepeats(ctx); err != nil {
		return err
	}
	source, gone, brought := opposite(v.target), rowSet{}, rowSet{}
	for _, a := range v.assets {
		staying := a.kept[Ours].without(rewritten[a][Ours]).or(a.kept[Theirs].without(rewritten[a][Theirs]))
		gone.add(a.rows[v.target].without(staying))
		for location, mask := range staying.without(a.rows[v.target]) {
			if rows := (rowSet{location: mask}); v.sides[v.target].files[location] == nil {
				brought.add(rows)
			} else { // rewrite them, because other engines expect a deleted row to stay deleted
				rewritten[a][source] = rewritten[a][source].or(rows)
			}
		}
	}
	if out.Gone = gone.positions(); len(brought) > 0 {
		if out.Brought, err = v.sides[source].scanOf(ctx, brought); err != nil {
			return err
		}
	}
	out.Read = func(ctx context.Context, emit func(string, arrow.RecordBatch) error) error {
		for _, a := range v.assets {
			if err := v.readOutcome(ctx, a, *rewritten[a], v.root.Members, func(batch arrow.RecordBatch) error { return emit(a.id, batch) }); err != nil {
				return fmt.Errorf("%s: %w", v.name(a), err)
			}
		}
		return nil
	}
	v.outcome = out
	return nil
}

// describeChanges records in out what the merge does to one of the target's assets.
func (v *Versions) describeChanges(a *tracked, out *ingest.Assembly) {
	was, is := a.states[v.target], out.Record.Assets[a.key]
	if a.fresh != nil && a.counts == (history.RowCounts{}) && v.target == Theirs { // the target has all the edits already
		a.kept, a.fresh = [3]rowSet{Theirs: a.rows[Theirs]}, a.fresh.discard()
		if a.key != "" && a.key == a.keys[Theirs] && slices.Equal(is.Fields, was.Fields) && was.Format == is.Format && is.Stored == "" && a.replaced(Theirs) {
			is.Checksum = was.Checksum
			out.Record.Assets[a.key] = is
		}
	}
	out.Rows.Added, out.Rows.Removed, out.Rows.Changed = out.Rows.Added+a.counts.Added, out.Rows.Removed+a.counts.Removed, out.Rows.Changed+a.counts.Changed
	switch before := a.keys[v.target]; {
	case a.key == "" && before != "":
		out.Removed = append(out.Removed, before)
	case a.key != before && before != "":
		out.Renamed = append(out.Renamed, ingest.Rename{From: before, To: a.key})
		fallthrough
	case a.key != "" && (!sameFile(was, is) || a.counts != history.RowCounts{}):
		out.Changed = append(out.Changed, a.key)
	}
	if a.renumbered > 0 {
		out.Notices = append(out.Notices, fmt.Sprintf("%s: both sides gave the same numbers to new rows, so some have new ones (rows: %d)", a.key, a.renumbered))
	}
}

// readOutcome calls emit with the given stored rows of an asset, and then with its fresh rows, in the given merged columns.
func (v *Versions) readOutcome(ctx context.Context, a *tracked, rows [3]rowSet, fields []*field, emit func(arrow.RecordBatch) error) error {
	for side, rows := range rows {
		if len(rows) == 0 {
			continue
		}
		if err := v.sides[side].read(ctx, rows, v.project(side, fields, a.discarded), emit); err != nil {
			return err
		}
	}
	if a.fresh.rows() == 0 {
		return nil
	}
	all := v.arrowSchema(fields)
	valued := arrow.NewSchema(delta.Without(all.Fields(), delta.Set(a.discarded...)), nil)
	return a.fresh.Each(nil, func(batch arrow.RecordBatch) (err error) {
		for _, schema := range []*arrow.Schema{valued, all} {
			if batch, err = conformByName(batch, schema); err != nil {
				return err
			}
		}
		return emit(batch)
	})
}

// findRowsToRewrite returns the kept rows whose data files would be read wrongly under the merged schema.
func (v *Versions) findRowsToRewrite(ctx context.Context, out *ingest.Assembly) (map[*tracked]*[3]rowSet, error) {
	needsShared := slices.ContainsFunc(v.assets, func(a *tracked) bool { return v.rewriteTest(a, Theirs, out) != nil })
	if needsShared || !slices.Equal(v.keyOf(Ours), v.keyOf(Theirs)) {
		if err := v.addSharedRows(ctx); err != nil {
			return nil, err
		}
	}
	rewrites := map[*tracked]*[3]rowSet{}
	for _, a := range v.assets {
		rewrites[a] = &[3]rowSet{}
		for _, side := range []int{Ours, Theirs} {
			test := v.rewriteTest(a, side, out)
			if test == nil {
				continue
			}
			var err error
			if rewrites[a][side], err = v.sides[side].filesWith(ctx, a.kept[side], test); err != nil {
				return nil, err
			}
		}
	}
	return rewrites, nil
}

// addSharedRows adds to each asset the rows that both sides share, and marks them as kept from their side.
func (v *Versions) addSharedRows(ctx context.Context) error {
	if v.hasAllRows {
		return nil
	}
	all, err := v.allRows(ctx)
	if err != nil {
		return err
	}
	before := map[*tracked]rowSet{}
	for _, a := range v.assets {
		before[a] = a.rows[Theirs]
	}
	v.setRows(all)
	for _, a := range v.assets {
		a.kept[Theirs] = a.kept[Theirs].or(a.rows[Theirs].without(before[a]))
	}
	v.hasAllRows = true
	return nil
}

// rewriteTest returns a test for the row groups of a side that must be rewritten. It returns nil if all
// the side's files of the asset can stay.
func (v *Versions) rewriteTest(a *tracked, side int, out *ingest.Assembly) func(*scan.RowGroup) bool {
	if a.winner == opposite(side) || a.isAsset() && a.states[side].Format == "" || v.sides[side].scan == nil {
		return nil
	}
	if a.ids[side] != a.id || !v.sides[side].derivesAlike(out.Record) {
		return func(*scan.RowGroup) bool { return true }
	}
	var tests []func(*scan.RowGroup) bool
	v.root.Walk(func(f *field) {
		own := f.State.of[side]
		if slices.Contains(a.discarded, f.ID) || own != nil && own.ID != f.ID || own == nil && v.isDroppedByFile(f) && !slices.Contains(a.revived, f.ID) {
			tests = append(tests, func(g *scan.RowGroup) bool { return showsValues(g, f) })
		}
		if f.Required && f.Parent.IsStruct() && (own == nil || !own.Required) {
			required := columns.ArrowField(f.Field(nil))
			tests = append(tests, func(g *scan.RowGroup) bool { return !g.Ranges(required).NoNulls })
		}
	})
	for _, spec := range v.sides[side].Table.Metadata().PartitionSpecs() {
		for _, partition := range spec.Fields() {
			_, had := v.sides[side].StoredSchema.FindFieldByID(partition.SourceID())
			if _, has := out.Schema.FindFieldByID(partition.SourceID()); had && !has {
				tests = append(tests, func(g *scan.RowGroup) bool { return int(g.File().SpecID()) == spec.ID() })
			}
		}
	}
	if len(tests) == 0 {
		return nil
	}
	return func(g *scan.RowGroup) bool {
		return slices.ContainsFunc(tests, func(test func(*scan.RowGroup) bool) bool { return test(g) })
	}
}

// derivesAlike reports whether the version's files have the derived columns of another record, from the same geometry.
func (v *version) derivesAlike(r *history.Record) bool {
	own := v.Record
	if own.AssetField() != r.AssetField() {
		return false
	}
	if len(r.Geometry) == 0 || len(own.Geometry) == 0 {
		return true
	}
	geohashes := maps.Clone(r.Derived.Geohash)
	maps.DeleteFunc(geohashes, func(length, id int) bool { return own.Derived.Geohash[length] == id })
	return len(geohashes) == 0 && own.Derived.Box == r.Derived.Box && cmp.Or(own.Derived.From, v.primary()) == r.Geometry[0].ID && own.Geometry[0].Agrees(r.Geometry[0])
}

// checkKeys refuses a merge that would repeat a key. Keys are already unique within each side and within each asset that was merged
// by key. So it reads rows only if several assets gain rows, if one was merged by content, or if the sides have different key columns.
func (v *Versions) checkKeys(ctx context.Context, assets map[string]history.Asset) error {
	gaining := slices.DeleteFunc(slices.Clone(v.assets), func(a *tracked) bool { return !a.givesRows(Ours) && !a.givesRows(Theirs) })
	brings := func(side int) bool {
		return slices.ContainsFunc(gaining, func(a *tracked) bool { return a.givesRows(side) })
	}
	isSameKey := slices.Equal(v.keyOf(Ours), v.keyOf(Theirs))
	byContent := slices.ContainsFunc(gaining, func(a *tracked) bool { return a.byContent })
	if len(v.key) == 0 || isSameKey && !byContent && (len(gaining) < 2 || !brings(Ours) || !brings(Theirs)) {
		return nil
	}
	fields := slices.DeleteFunc(slices.Clone(v.root.Members), func(f *field) bool { return !f.HoldsAny(v.key) })
	keys := delta.NewKeys(v.arrowSchema(fields), v.key, v.options.Memory/20)
	defer keys.Close()
	for _, a := range gaining {
		// Repeats that other engines left on their side are no reason to refuse.
		for i, rows := range [][3]rowSet{{Theirs: a.kept[Theirs]}, {Ours: a.kept[Ours]}} {
			owner, part := delta.Owner{Asset: a.id, Stored: i == 0 && isSameKey}, *a
			if i == 0 {
				part.fresh = nil
			}
			if err := v.readOutcome(ctx, &part, rows, fields, func(batch arrow.RecordBatch) error {
				return keys.Add(batch, func(int) delta.Owner { return owner })
			}); err != nil {
				return err
			}
		}
	}
	faults, err := history.FindKeyFaults(ctx, keys, assets, func(spell func(arrow.RecordBatch) error) error {
		for _, a := range gaining {
			if err := v.readOutcome(ctx, a, a.kept, fields, spell); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil || len(faults.Texts) == 0 {
		return err
	}
	return unmergeable("each row needs a key of its own, but after the merge:\n  %s\nCorrect those rows on one side first", strings.Join(faults.Texts, "\n  "))
}
