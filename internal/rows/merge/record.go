package merge

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/schematree"
	"github.com/firn/firn/internal/rows/delta"
)

// mergeAsset returns an asset's entry in the next record, and notes the fields that it has lost.
func (v *Versions) mergeAsset(a *tracked) history.Asset {
	var states [3]history.Asset
	for side := range states {
		states[side] = v.withMergedIDs(a, side)
	}
	base, ours, theirs := states[Base], states[Ours], states[Theirs]
	merged := states[a.winner]
	if a.winner == Base {
		merged = mergeFile(a, states)
		merged.Fields = slices.Compact(slices.Sorted(slices.Values(append(threeWaySet(base.Fields, ours.Fields, theirs.Fields), a.revived...))))
		merged.Untyped = slices.DeleteFunc(slices.Clone(merged.Fields), func(id int) bool { return isTyped(ours, id) || isTyped(theirs, id) })
		merged.Filled = threeWaySet(base.Filled, ours.Filled, theirs.Filled)
		merged.Rows = max(theirs.Rows-a.rows[Theirs].count()+a.kept[Ours].count()+a.kept[Theirs].count()+a.fresh.rows(), 0)
		if !a.replaced(Ours) || !a.replaced(Theirs) { // the count is that of one side's file, even if other engines changed the rows
			merged.Rows = threeWay(base.Rows, ours.Rows, theirs.Rows)
		}
	}
	if a.has(Ours) && a.has(Theirs) && !a.isWhole && theirs.Upstream.Is(base.Upstream) != ours.Upstream.Is(base.Upstream) {
		if merged.Upstream = theirs.Upstream; theirs.Upstream.Is(base.Upstream) {
			merged.Upstream = ours.Upstream
		}
	}
	if f := v.root.ByID(merged.Numbering); merged.Numbering != 0 && (f == nil || len(v.key) > 0 && !f.Required) { // the numbering is not stored if there is a key
		merged.Fields = slices.DeleteFunc(merged.Fields, func(id int) bool { return id == merged.Numbering })
	}
	if merged.Numbers = a.mergeNumbers(); !slices.Contains(merged.Fields, merged.Numbering) {
		merged.Numbering, merged.Numbers = 0, delta.Numbers{}
	}
	for side, state := range states {
		for _, id := range state.Fields {
			if f := v.root.ByID(id); a.winner == Base && f != nil && f.State.of[side] != nil && v.isOwned(f) && !slices.Contains(merged.Fields, id) {
				a.discarded = append(a.discarded, id)
			}
		}
	}
	merged.ID, merged.Href = a.id, states[a.named].Href
	return merged
}

// mergeMarks returns the mark of a merged asset. It is that of the side whose file the asset has, unless the merge also takes in
// changes that other engines made on the other side. A made-up checksum does not show those changes either.
func (v *Versions) mergeMarks(ctx context.Context, a *tracked, merged history.Asset) (_ history.Mark, err error) {
	var marks [3]history.Mark
	for side, version := range v.sides {
		if a.has(side) {
			if marks[side], err = version.MarkOf(ctx, a.keys[side]); err != nil {
				return history.Mark{}, err
			}
			marks[side].Fields = v.mergedIDs(side, marks[side].Fields)
		}
	}
	if a.winner != Base {
		return marks[a.winner], nil
	}
	if sameFile(merged, a.states[v.target]) && a.counts == (history.RowCounts{}) {
		return marks[v.target], nil
	}
	for _, side := range []int{Ours, Theirs} {
		if other := opposite(side); sameFile(merged, a.states[side]) && (!a.replaced(other) && marks[other].Rows == marks[Base].Rows || sameFile(merged, a.states[other]) && marks[other].Rows == marks[side].Rows) {
			return marks[side], nil
		}
	}
	return history.MixMarks(marks[:]...), nil
}

func isTyped(asset history.Asset, id int) bool {
	return slices.Contains(asset.Fields, id) && !slices.Contains(asset.Untyped, id)
}

func (v *Versions) withMergedIDs(a *tracked, side int) history.Asset {
	state := a.states[side]
	if state.Format == "" {
		return state
	}
	fields := v.mergedIDs(side, state.Fields)
	if !slices.Equal(fields, slices.Sorted(slices.Values(state.Fields))) { // hashes depend on the ids
		state.Sketch, state.Sketched = nil, 0
	}
	names := state.Names.Map()
	for id, name := range state.Names.Map() {
		if f := v.fieldOf[side][id]; f != nil && f.ID != id {
			delete(names, id)
			names[f.ID] = name
		}
	}
	state.Names, state.Filled = history.NamesOf(names), v.mergedFills(side, state.Filled)
	state.Fields, state.Untyped, state.Numbering, state.Extents = fields, v.mergedIDs(side, state.Untyped), v.mergedID(side, state.Numbering), v.extents(a, side)
	return state
}

// mergedFills gives fills the merge's ids. A constant's hash depends on its field's id, so under another id any value counts as filled.
func (v *Versions) mergedFills(side int, fills []delta.Fill) (merged []delta.Fill) {
	for _, fill := range fills {
		next := delta.Fill{Field: v.mergedID(side, fill.Field), From: v.mergedID(side, fill.From), Sequence: fill.Sequence}
		if next.Field == fill.Field {
			next.Value = fill.Value
		} else if next.From == 0 {
			next.From = next.Field
		}
		merged = append(merged, next)
	}
	return merged
}

func (v *Versions) extents(a *tracked, side int) map[int]history.Extent {
	if a.states[side].Extents == nil {
		return nil
	}
	extents := map[int]history.Extent{}
	for id, extent := range a.states[side].Extents {
		extent.Covering = v.mergedID(side, extent.Covering)
		extents[v.mergedID(side, id)] = extent
	}
	return extents
}

// mergeFile merges the attributes that describe an asset's file. If both sides replaced the file, no file holds the merged
// rows, so it makes up a checksum.
func mergeFile(a *tracked, states [3]history.Asset) history.Asset {
	model := Theirs
	switch {
	case !a.replaced(Ours), sameFile(states[Ours], states[Theirs]):
		return states[Theirs]
	case !a.replaced(Theirs):
		return states[Ours]
	case a.keys[Ours] != a.keys[Theirs]: // the key's extension gives the format
		model = a.named
	}
	merged, other := states[model], states[opposite(model)]
	digest := digestOf(states[Base].Digest(), merged.Digest(), other.Digest(), cmp.Or(a.fresh, &freshRows{}).sum, a.revived)
	merged.Checksum = history.Checksum{SHA256: digest, Size: max(merged.Size, other.Size), Sidecars: merged.Sidecars}
	merged.Upstream, merged.Extents = merged.Upstream.WithoutRevision(), history.UniteExtents(merged.Extents, other.Extents)
	if merged.Dialect != nil && other.Dialect != nil && merged.Format == other.Format {
		merged.Dialect = withColumnsOf(*merged.Dialect, other.Dialect, func(name string) bool { return cmp.Or(states[Base].Dialect, &source.Dialect{}).Column(name).Name == "" })
	}
	merged.Sketch = delta.Sketch(slices.Sorted(slices.Values(threeWaySet(states[Base].Sketch, other.Sketch, merged.Sketch)))).Small()
	if !slices.Equal(merged.Fields, other.Fields) || !slices.Equal(merged.Untyped, other.Untyped) { // the next add computes a new sketch
		merged.Sketch, merged.Sketched = nil, 0
	}
	return merged
}

func (v *Versions) isOwned(f *field) bool {
	return mergedAttribute(f, func(side int, of *schematree.Field) bool { return v.sides[side].owns(of.ID) })
}

// dropFields removes the fields that a side dropped, and the fields that adds created but that no asset has any more.
func (v *Versions) dropFields(ctx context.Context, assets map[string]history.Asset) error {
	held, revived := map[int]bool{}, map[int]bool{}
	for _, asset := range assets {
		maps.Copy(held, delta.Set(asset.Fields...))
	}
	hasFields := len(held) > 0
	for _, a := range v.assets {
		maps.Copy(revived, delta.Set(a.revived...))
	}
	isForeign := v.sides[Ours].Foreign || v.sides[Theirs].Foreign
	for f := range v.root.All() {
		var err error
		switch {
		case f == v.root || !f.Parent.IsStruct() || held[f.ID]:
		case v.isDroppedByFile(f):
			held[f.ID], err = v.keepsValues(ctx, f)
		case isForeign && hasFields && !isDropped(f) && v.isOwned(f):
			held[f.ID], err = v.hasAnyValue(ctx, f)
		}
		if err != nil {
			return err
		}
	}
	goes := func(f *field) bool {
		switch {
		case revived[f.ID], f.HoldsAny(v.key):
			return false
		case isDropped(f):
			return !v.isDroppedByFile(f) || !held[f.ID]
		}
		return hasFields && !held[f.ID] && !f.Required && v.isOwned(f)
	}
	for f := range v.root.All() {
		if staying := slices.DeleteFunc(slices.Clone(f.Members), goes); f.IsStruct() && (len(staying) > 0 || f == v.root) {
			f.Members = staying
		}
	}
	return nil
}

// keepsValues reports whether any merged row has a value in a field that no file has. Only other engines and migrations give those.
func (v *Versions) keepsValues(ctx context.Context, f *field) (bool, error) {
	if keeper := v.sides[f.State.from]; !keeper.Foreign && keeper.owns(f.ID) {
		return false, nil
	}
	return v.findValue(ctx, f, v.assets, func(a *tracked) (rows [3]rowSet) {
		rows[f.State.from] = a.kept[f.State.from]
		return rows
	})
}

// hasAnyValue is [Versions.keepsValues] for a field that neither side dropped, so that the rows which they share count too.
func (v *Versions) hasAnyValue(ctx context.Context, f *field) (bool, error) {
	all, err := v.allRows(ctx)
	if err != nil {
		return false, err
	}
	assets := slices.Clip(v.assets)
	for id := range all[Theirs] {
		if v.owners[Theirs][id] == nil { // rows of no asset, which both sides share
			assets = append(assets, &tracked{ids: [3]string{id, id, id}})
		}
	}
	return v.findValue(ctx, f, assets, func(a *tracked) (rows [3]rowSet) {
		for _, side := range []int{Ours, Theirs} {
			rows[side] = a.kept[side].or(all[side][a.ids[side]].without(a.rows[side]))
		}
		return rows
	})
}

// findValue reports whether a field has a value in some stored rows of each asset, or in the rows that the merge made.
func (v *Versions) findValue(ctx context.Context, f *field, assets []*tracked, rowsOf func(*tracked) [3]rowSet) (bool, error) {
	fields := slices.DeleteFunc(slices.Clone(v.root.Members), func(top *field) bool { return !top.HoldsAny([]int{f.ID}) })
	path, found := columns.PathTo(v.arrowSchema(fields).Fields(), f.ID), false
	for _, a := range assets {
		err := v.readOutcome(ctx, a, rowsOf(a), fields, func(batch arrow.RecordBatch) error {
			_, present := path.Values(batch) // all true without a path, as inside a list
			found = found || slices.Contains(present, true)
			return nil
		})
		if found || err != nil {
			return found, err
		}
	}
	return false, nil
}

// geometries lists the geometry columns, the primary one first.
func (v *Versions) geometries() (all []history.GeometryField) {
	primary := threeWay(v.mergedID(Base, v.sides[Base].primary()), v.mergedID(Ours, v.sides[Ours].primary()), v.mergedID(Theirs, v.sides[Theirs].primary()))
	for _, f := range v.root.Members {
		if g := v.sides[f.State.from].geometry(f.ID); g != nil && f.ID == primary {
			all = slices.Insert(all, 0, *g)
		} else if g != nil {
			all = append(all, *g)
		}
	}
	return all
}

// mergeRecord returns the next record, given its assets.
func (v *Versions) mergeRecord(assets map[string]history.Asset) *history.Record {
	base, ours, theirs := v.sides[Base].Record, v.sides[Ours].Record, v.sides[Theirs].Record
	r := theirs.Clone()
	r.Assets, r.Foreign, r.Geometry = assets, ours.Foreign || theirs.Foreign, v.geometries()
	r.Marked = r.Foreign
	r.Dropped, r.Migrations = threeWaySet(base.Dropped, ours.Dropped, theirs.Dropped), threeWaySet(base.Migrations, ours.Migrations, theirs.Migrations)
	maps.Copy(r.Displaced, ours.Displaced)
	maps.Copy(r.Converted, ours.Converted)
	if r.Derived.Box == [4]int{} {
		r.Derived, r.Grid = ours.Clone().Derived, ours.Grid
		r.Derived.Asset = theirs.Derived.Asset
	}
	r.Owned, r.SourceTypes, r.FormerNames = nil, map[int]string{}, map[int][]string{}
	v.root.Walk(func(f *field) {
		if v.isOwned(f) {
			r.Owned = append(r.Owned, f.ID)
		}
		if original := v.sides[f.State.from].Record.SourceTypes[f.ID]; original != "" {
			r.SourceTypes[f.ID] = original
		}
		for _, side := range []int{Theirs, Ours} {
			if of := f.State.of[side]; of != nil {
				for _, name := range append(slices.Clip(v.sides[side].Record.FormerNames[of.ID]), of.Name) {
					if name != f.Name && !slices.Contains(r.FormerNames[f.ID], name) {
						r.FormerNames[f.ID] = append(r.FormerNames[f.ID], name)
					}
				}
			}
		}
	})
	return r
}

// storedSchema returns the merged columns with the derived and retired ones, and notes the latter in the record.
func (v *Versions) storedSchema(r *history.Record) *iceberg.Schema {
	root := schematree.Root[struct{}](v.root.Fields(nil)...)
	known := root.Index()
	known[0], r.Retired = root, nil
	for _, side := range []int{Theirs, Ours} {
		version := v.sides[side]
		for _, hidden := range slices.Collect(schematree.Of(version.StoredSchema).All()) {
			isRetired := slices.Contains(version.Record.Retired, hidden.ID)
			if known[hidden.ID] != nil || !isRetired && !slices.Contains(r.Derived.IDs(), hidden.ID) || known[hidden.Parent.ID] == nil {
				continue
			}
			parent := known[hidden.Parent.ID]
			for parent.Member(func(other *schematree.Field) bool { return strings.EqualFold(other.Name, hidden.Name) }) != nil {
				hidden.Name = "firn_" + hidden.Name
			}
			parent.Members, known[hidden.ID] = append(parent.Members, hidden), hidden
			if !slices.Contains(r.Derived.IDs(), hidden.ID) {
				r.Retired = append(r.Retired, hidden.ID)
			}
		}
	}
	return iceberg.NewSchemaWithIdentifiers(0, v.key, root.Fields(nil)...)
}
