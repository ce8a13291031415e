package merge

import (
	"context"
	"slices"

	"github.com/firn/firn/internal/format/source"
)

// checkRepeats refuses a merge in which most of a file's rows come a second time from the other side, under another file name.
// An add and a pull refuse the same. With a key, [Versions.checkKeys] finds those rows.
func (v *Versions) checkRepeats(ctx context.Context) error {
	if len(v.key) > 0 || v.request.keepsBase {
		return nil
	}
	var added, gaining [3][]*tracked
	var gains [3]int64
	for _, a := range v.assets {
		for _, side := range []int{Ours, Theirs} {
			if a.gained(side) == 0 {
				continue
			}
			if gaining[side], gains[side] = append(gaining[side], a), gains[side]+a.gained(side); a.isNewOn(side) {
				added[side] = append(added[side], a)
			}
		}
	}
	if err := v.findRepeats(ctx, added, added, v.repeatFields(added)); err != nil {
		return err
	}
	var suspects [3][]*tracked
	for _, side := range []int{Ours, Theirs} {
		other := opposite(side)
		suspects[side] = slices.DeleteFunc(slices.Clone(gaining[side]), func(a *tracked) bool {
			return !a.isAsset() || 2*min(a.gained(side), gains[other]-a.gained(other)) <= a.states[side].Rows
		})
	}
	for _, ours := range v.byColumns(gaining[Ours], Ours) {
		for _, theirs := range v.byColumns(gaining[Theirs], Theirs) {
			pair := [3][]*tracked{Ours: ours, Theirs: theirs}
			// Files that already had different columns hold different things, such as sites and their readings.
			if v.fillsAsInBase(ours[0], Ours) && v.fillsAsInBase(theirs[0], Theirs) && !slices.Equal(v.filledFields(pair, Ours), v.filledFields(pair, Theirs)) {
				continue
			}
			var some [3][]*tracked
			for side := range pair {
				some[side] = slices.DeleteFunc(slices.Clone(pair[side]), func(a *tracked) bool { return !slices.Contains(suspects[side], a) })
			}
			if err := v.findRepeats(ctx, some, pair, v.repeatFields(pair)); err != nil {
				return err
			}
		}
	}
	return nil
}

// byColumns groups the assets that fill the same columns on a side. Those that did so in the base stay apart from the rest.
func (v *Versions) byColumns(assets []*tracked, side int) (groups [][]*tracked) {
	var filled [][]*field
next:
	for _, a := range assets {
		own := v.filledBy(a, side)
		for at, group := range groups {
			if slices.Equal(own, filled[at]) && v.fillsAsInBase(a, side) == v.fillsAsInBase(group[0], side) {
				groups[at] = append(group, a)
				continue next
			}
		}
		groups, filled = append(groups, []*tracked{a}), append(filled, own)
	}
	return groups
}

func (v *Versions) fillsAsInBase(a *tracked, side int) bool {
	return a.has(Base) && slices.Equal(v.filledBy(a, Base), v.filledBy(a, side))
}

func (v *Versions) filledBy(a *tracked, side int) []*field {
	var one [3][]*tracked
	one[side] = []*tracked{a}
	return v.filledFields(one, side)
}

// gained counts the stored rows that a side brings to the merge, some of which may only have been rewritten.
func (a *tracked) gained(side int) int64 {
	if !a.givesRows(side) {
		return 0
	}
	return a.rows[side].without(a.rows[Base]).count()
}

func (a *tracked) isNewOn(side int) bool {
	return a.has(side) && !a.has(Base) && !a.has(opposite(side))
}

// findRepeats compares each side's suspects with what the other side has brought to some assets.
func (v *Versions) findRepeats(ctx context.Context, suspects, assets [3][]*tracked, fields []*field) error {
	for _, side := range []int{Ours, Theirs} {
		other := opposite(side)
		if len(suspects[side]) == 0 || len(assets[other]) == 0 || len(fields) == 0 {
			continue
		}
		var all []uint64
		brought := make([][]uint64, len(assets[other]))
		for i, a := range assets[other] {
			var err error
			if brought[i], err = v.ownRows(ctx, a, other, fields); err != nil {
				return err
			}
			all = append(all, brought[i]...)
		}
		slices.Sort(all)
		for _, a := range suspects[side] {
			own, err := v.ownRows(ctx, a, side, fields)
			if err != nil {
				return err
			}
			size := int64(len(own))
			if !a.isNewOn(side) {
				size = a.states[side].Rows
			}
			repeated := slices.DeleteFunc(own, func(hash uint64) bool { return hash == 0 || !among(all, hash) }) // a row of nulls is no evidence
			if 2*int64(len(repeated)) <= size {
				continue
			}
			holder := assets[other][slices.IndexFunc(brought, func(hashes []uint64) bool { return among(hashes, repeated[0]) })]
			return unmergeable("%s repeats rows of %s, which come from the other side. Take them out of one of the two first, or a whole file with 'firn rm'; "+
				"'firn add --new' brings them back afterwards, if both are meant", a.key, v.name(holder))
		}
	}
	return nil
}

// ownRows returns the distinct hashes, in order, of the rows that an asset has on one side only.
func (v *Versions) ownRows(ctx context.Context, a *tracked, side int, fields []*field) (own []uint64, err error) {
	var hashes [3][]uint64
	for of, rows := range a.rows {
		if hashes[of], err = v.sides[of].hashes(ctx, rows, v.project(of, fields, nil)); err != nil {
			return nil, err
		}
	}
	own = except(hashes[side], append(hashes[Base], hashes[opposite(side)]...))
	slices.Sort(own)
	return slices.Compact(own), nil
}

// repeatFields returns the columns in which the two sides' assets are compared. If one side's only have further
// columns, those are left out, since the rows are still the same.
func (v *Versions) repeatFields(assets [3][]*tracked) []*field {
	all := v.filledFields(assets, Ours, Theirs)
	for _, side := range []int{Ours, Theirs} {
		if len(v.filledFields(assets, side)) == len(all) {
			return v.filledFields(assets, opposite(side))
		}
	}
	return all
}

// filledFields returns the columns in which some sides' assets have values. Other engines' rows may have them in any.
func (v *Versions) filledFields(assets [3][]*tracked, sides ...int) []*field {
	ids := map[int]bool{}
	for _, side := range sides {
		for _, a := range assets[side] {
			state := v.withMergedIDs(a, side)
			for _, f := range v.root.Members {
				ids[f.ID] = ids[f.ID] || isTyped(state, f.ID) || !a.isAsset() && f.State.readable[side]
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(v.root.Members), func(f *field) bool { return !ids[f.ID] || source.IsNumberingName(f.Name) })
}
