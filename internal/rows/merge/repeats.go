package merge

import (
	"context"
	"slices"

	"github.com/firn/firn/internal/format/source"
)

// checkRepeats refuses a merge in which the two sides added the same rows under different file names, as an add and a pull do.
// With a key, [Versions.checkKeys] finds those.
func (v *Versions) checkRepeats(ctx context.Context) error {
	var added [3][]*tracked
	for _, a := range v.assets {
		if side := a.keeper(); a.key != "" && !a.has(Base) && !a.has(opposite(side)) && len(a.kept[side]) > 0 {
			added[side] = append(added[side], a)
		}
	}
	if len(v.key) > 0 || v.request.keepsBase || len(added[Ours]) == 0 || len(added[Theirs]) == 0 {
		return nil
	}
	fields := v.repeatFields(added)
	if len(fields) == 0 {
		return nil
	}
	hashes, all := map[*tracked][]uint64{}, [3][]uint64{}
	for _, side := range []int{Ours, Theirs} {
		for _, a := range added[side] {
			found, err := v.sides[side].hashes(ctx, a.kept[side], v.project(side, fields, nil))
			if err != nil {
				return err
			}
			slices.Sort(found)
			hashes[a] = slices.Compact(found)
			all[side] = append(all[side], hashes[a]...)
		}
		slices.Sort(all[side])
	}
	for _, side := range []int{Ours, Theirs} {
		for _, a := range added[side] {
			repeated := slices.DeleteFunc(slices.Clone(hashes[a]), func(hash uint64) bool { return !among(all[opposite(side)], hash) })
			if 2*len(repeated) <= len(hashes[a]) {
				continue
			}
			others := added[opposite(side)]
			other := others[slices.IndexFunc(others, func(other *tracked) bool { return among(hashes[other], repeated[0]) })]
			return unmergeable("%s repeats rows of %s, which comes from the other side. Take one of them out with 'firn rm' first; "+
				"'firn add --new' brings it back afterwards, if both are meant", a.key, other.key)
		}
	}
	return nil
}

// repeatFields returns the columns in which the two sides' new files are compared. If one side's files only have further
// columns, those are left out, since the rows are still the same.
func (v *Versions) repeatFields(added [3][]*tracked) []*field {
	filled := func(sides ...int) []*field {
		ids := map[int]bool{}
		for _, side := range sides {
			for _, a := range added[side] {
				state := v.withMergedIDs(a, side)
				for _, id := range state.Fields {
					ids[id] = ids[id] || isTyped(state, id)
				}
			}
		}
		return slices.DeleteFunc(slices.Clone(v.root.Members), func(f *field) bool { return !ids[f.ID] || source.IsNumberingName(f.Name) })
	}
	all := filled(Ours, Theirs)
	for _, side := range []int{Ours, Theirs} {
		if len(filled(side)) == len(all) {
			return filled(opposite(side))
		}
	}
	return all
}
