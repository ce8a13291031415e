package merge

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/rows/delta"
)

// An automatic id identifies a row only while no other row takes it. Each add and merge records where that may have happened,
// in [delta.Numbers]. A merge matches the changed rows with such numbers by content, and all the others by number.

// trust is what the records say of a side's numbers, compared with the base's.
type trust struct {
	doubt delta.Doubt
	// isChecked is false for rows that no add has compared with the earlier ones, such as a working file's or another engine's.
	isChecked bool
	// hasMoves means that a merge in between gave some rows other numbers.
	hasMoves bool
}

func trustIn(base, side history.Asset, isForeign bool) trust {
	if base.Numbering == 0 || side.Numbering == 0 {
		return trust{}
	}
	return trust{base.RowNumbers().DoubtAgainst(side.RowNumbers()), !isForeign, base.Numbers.Moves != side.Numbers.Moves}
}

func (v *Versions) trustIn(a *tracked, side int) trust {
	return trustIn(a.states[Base], a.states[side], v.sides[side].Foreign)
}

// isSpent reports whether their side may have given a number to another row, even one that it no longer has.
func (o Options) isSpent(number int64) bool { return o.spent != nil && o.spent(number) }

func (m *Merge) usesContent() bool { return m.matching == byContent || len(m.doubtful) > 0 }

func (m *Merge) isByContent(id delta.Hash) bool {
	return m.matching == byContent || m.matching == byNumber && id[1] > 1
}

// findDoubtful finds the base's rows that differ on a side where their number is in doubt. If there are any, it builds the index again.
func (m *Merge) findDoubtful(ctx context.Context) error {
	doubtful := map[int64]bool{}
	var doubts [3]delta.Doubt
	for _, side := range []int{Ours, Theirs} {
		doubt, err := m.doubtIn(ctx, side)
		if err != nil {
			return err
		}
		m.mayMove[side] = doubt == delta.AllNumbers || doubt != 0 && m.opts.trust[side].hasMoves
		if side == Theirs && m.opts.Numbers.Doubt != 0 {
			doubt, m.mayMove[side] = doubt.Or(m.opts.Numbers.Doubt), true
		}
		doubts[side] = doubt
		for id := range m.places {
			if number := int64(id[0]); doubt.Covers(number) && m.find(id).count[Base] > 0 && m.find(id).changed(side) {
				doubtful[number] = true
			}
		}
	}
	if err := m.checkNames(ctx, doubts); err != nil {
		return err
	}
	if m.doubtful = doubtful; len(doubtful) == 0 {
		return nil
	}
	return m.buildIndex(ctx)
}

// identifyDoubtful gives the doubtful rows ids from their content. All inserted rows count, since each may be one of the others.
func (m *Merge) identifyDoubtful(side int, batch arrow.RecordBatch, ids []delta.Hash) {
	for i, content := range m.identify(batch) {
		if side == Base && m.doubtful[int64(ids[i][0])] || side != Base && m.find(ids[i]).count[Base] == 0 {
			ids[i] = delta.Hash{content[0], content[1] | 2}
		}
	}
}

// numberDoubtful numbers the doubtful rows that only our side brings. Each keeps its number if that is free.
func (m *Merge) numberDoubtful(ctx context.Context) error {
	type row struct {
		id     delta.Hash
		number int64
	}
	var ours []row
	var freed delta.Doubt
	staying := map[int64]delta.Hash{}
	for _, side := range []int{Ours, Theirs} {
		err := m.readSide(ctx, side, func(batch arrow.RecordBatch, ids []delta.Hash) error {
			for i, number := range batch.Column(m.number).(*array.Int64).Int64Values() {
				if !m.isByContent(ids[i]) {
					continue
				} else if side == Ours {
					ours = append(ours, row{ids[i], number})
					continue
				}
				copies, _ := m.copies(ids[i])
				if copies > 0 {
					staying[number] = ids[i]
				}
				if copies < int(m.find(ids[i]).count[Theirs]) {
					freed = freed.Or(delta.DoubtFrom(number))
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	slices.SortFunc(ours, func(a, b row) int { return cmp.Compare(a.number, b.number) })
	m.given = map[delta.Hash][]int64{}
	for _, r := range ours {
		stored := cmp.Or(m.opts.Numbers.Moved[r.number], r.number)
		holder, isTaken := staying[stored]
		if copies, _ := m.copies(r.id); len(m.given[r.id]) < copies-int(m.find(r.id).count[Theirs]) {
			if isTaken || m.places[numberID(stored)] != 0 || !m.doubtful[stored] && m.opts.isSpent(stored) {
				m.moves = m.moves || m.doubtful[stored]
				m.highest++
				stored, m.Renumbered = m.highest, m.Renumbered+1
			}
			m.moves = m.moves || m.mayMove[Ours] || m.mayMove[Theirs]
			// The row may be an edit of any that their side loses.
			m.given[r.id], staying[stored], m.reused = append(m.given[r.id], stored), r.id, m.reused.Or(freed).Or(delta.DoubtFrom(stored))
		} else if holder != r.id {
			m.Numbers.Doubt = m.Numbers.Doubt.Or(delta.DoubtFrom(r.number))
			continue
		}
		if stored != r.number {
			m.Numbers.Moved[r.number] = stored
		}
	}
	return nil
}

// spent returns a test for the numbers that their side has given to other rows than ours.
func (a *tracked) spent() func(int64) bool {
	return a.states[Theirs].RowNumbers().SpentFor(a.states[Ours].RowNumbers())
}

// mergeNumbers returns the numbers of a merged asset: their side's, and those that only ours has given out.
func (a *tracked) mergeNumbers() delta.Numbers {
	if a.whole != Base {
		return a.states[a.whole].RowNumbers()
	}
	ours, theirs, before := a.states[Ours].RowNumbers(), a.states[Theirs].RowNumbers(), a.states[Base].Numbers.Moves
	merged := theirs.With(ours.Next(a.vacated, 0)).Next(a.reused, a.highest)
	switch {
	case a.vacated != 0, a.moves, ours.Moves != before && theirs.Moves != before && ours.Moves != theirs.Moves:
		merged.Moves = delta.NewID()
	case ours.Moves != before:
		merged.Moves = ours.Moves
	}
	return merged
}

// vacated covers the numbers that lead to our rows on our side, but not in the outcome.
func (m *Merge) vacated() delta.Doubt {
	doubt := m.Numbers.Doubt
	for number := range m.Numbers.Moved {
		doubt = doubt.Or(delta.DoubtFrom(number))
	}
	return doubt
}

// spentNumbers marks those of our new rows, by their order, whose numbers their side has given out too.
func (v *Versions) spentNumbers(ctx context.Context, a *tracked, added rowSet, identity []*field) (map[int]bool, error) {
	spent, isSpent, n := map[int]bool{}, a.spent(), 0
	if len(v.key) > 0 || a.states[Ours].RowNumbers().DoubtAgainst(a.states[Theirs].RowNumbers()) == 0 {
		return spent, nil
	}
	return spent, v.sides[Ours].read(ctx, added, v.project(Ours, identity, nil), func(batch arrow.RecordBatch) error {
		for _, number := range batch.Column(0).(*array.Int64).Int64Values() {
			if isSpent(number) {
				spent[n] = true
			}
			n++
		}
		return nil
	})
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
