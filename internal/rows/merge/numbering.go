package merge

import (
	"context"
	"slices"
	"strings"

	"github.com/firn/firn/internal/history"
)

// An automatic id identifies a row less surely than a key does. These checks say when a merge of versions cannot go by it.

// content returns the columns that an asset has in the base, without the one that numbers its rows.
func (v *Versions) content(a *tracked, number *field) []*field {
	return slices.DeleteFunc(slices.Clone(v.root.Members), func(f *field) bool { return f == number || !v.hasColumn(a, Base, f) })
}

// isRenumbered reports whether either side has a row of the base, or its geometry, under another number. The contested
// rows of the base cannot show that alone, because the other number may be one that only that side changed.
func (v *Versions) isRenumbered(ctx context.Context, a *tracked, contested rowSet, number *field) (bool, error) {
	content := v.content(a, number)
	if moved, err := v.turnsUpElsewhere(ctx, a, content, number); moved || err != nil {
		return moved, err
	}
	geometries := slices.DeleteFunc(content, func(f *field) bool { return v.sides[f.State.from].geometry(f.ID) == nil })
	if len(geometries) == 0 {
		return false, nil
	}
	// Scattered edits would have nearly all geometries read. That is needless while each contested row keeps its own, unless
	// a side rewrote most rows, as a renumbering does. A contested row may then have the geometry of its neighbour.
	placed := append(slices.Clip(geometries), number)
	was, err := v.sides[Base].hashes(ctx, contested, v.project(Base, placed, nil))
	if err != nil {
		return false, err
	}
	for _, side := range []int{Ours, Theirs} {
		is, err := v.sides[side].hashes(ctx, a.rows[side].without(a.rows[Base]), v.project(side, placed, nil))
		if err != nil {
			return false, err
		} else if countShared(was, is) < int64(len(was)) || 2*int64(len(is)) > a.states[side].Rows {
			return v.turnsUpElsewhere(ctx, a, geometries, number)
		}
	}
	return false, nil
}

// turnsUpElsewhere reports whether either side has added, under another number, the values that a removed row had in some columns.
func (v *Versions) turnsUpElsewhere(ctx context.Context, a *tracked, fields []*field, number *field) (bool, error) {
	for _, side := range []int{Ours, Theirs} {
		removed, added := a.rows[Base].without(a.rows[side]), a.rows[side].without(a.rows[Base])
		if len(added) == 0 {
			continue
		}
		was, wasNumbered, err := v.hashWithNumbers(ctx, Base, removed, fields, number)
		if err != nil {
			return false, err
		}
		is, isNumbered, err := v.hashWithNumbers(ctx, side, added, fields, number)
		if err != nil {
			return false, err
		}
		if countShared(was, is) > countShared(wasNumbered, isNumbered) {
			return true, nil
		}
	}
	return false, nil
}

// hashWithNumbers hashes some columns of some rows, first alone and then with the rows' numbers.
func (v *Versions) hashWithNumbers(ctx context.Context, side int, rows rowSet, fields []*field, number *field) (alone, numbered []uint64, err error) {
	if alone, err = v.sides[side].hashes(ctx, rows, v.project(side, fields, nil)); err != nil {
		return nil, nil, err
	}
	if numbered, err = v.sides[side].hashes(ctx, rows, v.project(side, []*field{number}, nil)); err != nil {
		return nil, nil, err
	}
	for i, hash := range alone {
		numbered[i] += hash
	}
	return alone, numbered, nil
}

// hasMergedBase reports whether the base is a branch's version that a side took in by a merge. That
// merge may have left any number of the branch's new rows to a row of the side's own.
func (v *Versions) hasMergedBase(side int) bool {
	base := v.request.Base
	if base == nil || v.request.Revert || !strings.Contains(base.Version.Number, "@") || v.sides[side].scan == nil {
		return false
	}
	return !slices.ContainsFunc(v.sides[side].Line().States, func(own history.State) bool { return own.Version.SnapshotID == base.Version.SnapshotID })
}

// competingInserts checks whether both sides inserted the same row under different numbers. If so, it returns a test that is
// true for the id of every inserted row. Otherwise the test is always false.
func (v *Versions) competingInserts(ctx context.Context, a *tracked, added [3]rowSet, identity []*field) (func(id uint64) bool, error) {
	never := func(uint64) bool { return false }
	if len(v.key) > 0 || len(added[Ours]) == 0 || len(added[Theirs]) == 0 {
		return never, nil
	}
	var contents [3][]uint64
	for _, side := range []int{Ours, Theirs} {
		var err error
		if contents[side], err = v.sides[side].hashes(ctx, added[side], v.project(side, v.content(a, identity[0]), nil)); err != nil {
			return nil, err
		}
	}
	if countShared(contents[Ours], contents[Theirs]) == 0 {
		return never, nil
	}
	old, err := v.sides[Base].hashes(ctx, a.rows[Base], v.project(Base, identity, nil))
	slices.Sort(old)
	return func(id uint64) bool { return !among(old, id) }, err
}
