package merge

import (
	"context"
	"slices"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/rows/delta"
)

// An automatic id identifies a row only within an epoch of its asset's numbers. Each add and merge records whether the epoch
// goes on, so that a later merge need not guess.

// trust says whether a side's numbers mean the same rows as the base's.
type trust int

const (
	// unchecked is for rows that no add has compared with the earlier ones, such as a working file's or another engine's.
	unchecked trust = iota
	trusted
	unrelated
)

// trustIn compares what two versions have recorded of an asset's numbers.
func trustIn(base, side history.Asset, isForeign bool) trust {
	switch {
	case base.Numbering == 0 || side.Numbering == 0:
		return unchecked
	case base.RowNumbers().Epoch != side.RowNumbers().Epoch:
		return unrelated
	case isForeign:
		return unchecked
	}
	return trusted
}

func (v *Versions) trustIn(a *tracked, side int) trust {
	return trustIn(a.states[Base], a.states[side], v.sides[side].Foreign)
}

// mergeNumbers returns the numbers of a merged asset. They stay in one side's epoch only if the other side has given out none,
// since a third version may still have such a number for its first row.
func (a *tracked) mergeNumbers() delta.Numbers {
	base := a.states[Base].RowNumbers()
	for _, side := range []int{Theirs, Ours} {
		own, other := a.states[side].RowNumbers(), a.states[opposite(side)].RowNumbers()
		if a.changesNumbers || a.winner == opposite(side) || other.Epoch != base.Epoch || other.Highest > base.Highest {
			continue
		}
		if own.Epoch == base.Epoch {
			own.Highest = max(own.Highest, base.Highest)
		}
		return own
	}
	return delta.NewEpoch(max(a.highest, a.states[Ours].Numbers.Highest, a.states[Theirs].Numbers.Highest))
}

// content returns the columns that an asset has in the base, without the one that numbers its rows.
func (v *Versions) content(a *tracked, number *field) []*field {
	return slices.DeleteFunc(slices.Clone(v.root.Members), func(f *field) bool { return f == number || !v.hasColumn(a, Base, f) })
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
	if delta.CountShared(contents[Ours], contents[Theirs]) == 0 {
		return never, nil
	}
	old, err := v.sides[Base].hashes(ctx, a.rows[Base], v.project(Base, identity, nil))
	slices.Sort(old)
	return func(id uint64) bool { return !among(old, id) }, err
}
