package merge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/rows/delta"
)

// Without a key, an edit looks like one row removed and another added. If both sides removed the same row, keeping all their
// added rows could leave two edited copies of it. The merge guesses from similarity which added row is the edit, but only to
// show the conflict. No row is dropped unless the user chooses so.

// whyUnkeyed says why rows were matched by content, and what helps.
func (m *Merge) whyUnkeyed() string {
	if len(m.opts.Key) > 0 {
		return "The key is missing or repeated in the version that both sides started from, or on one side, so Firn cannot tell which row an edit was made to"
	}
	if m.number >= 0 {
		return fmt.Sprintf("The %s may stand for another row on one side, after a renumbering or the reuse of a number, so Firn cannot tell "+
			"which row an edit was made to; 'firn add --key COLUMN' declares a key", m.columns[m.number].Name)
	}
	return "Without a key, Firn cannot tell which row an edit was made to; 'firn add --key COLUMN' declares one"
}

func (m *Merge) oneRowOrTwo() error {
	return unmergeable("both sides have the same new row, which may be an edit of a row that only one of them removed, so that it may be one row or two. %s", m.whyUnkeyed())
}

// checkDoubles refuses to keep both sides' new rows where they are likely to be two states of the same rows, although the base
// has none to show it. That is so if the sides have the same file, or each added one that is mostly the other's.
func (v *Versions) checkDoubles(a *tracked, m *Merge) error {
	if len(v.key) > 0 || v.request.keepsBase || !a.has(Ours) || !a.has(Theirs) {
		return nil
	}
	var rows [3]int
	shared, merged := 0, -len(m.Conflicts) // a choice may take out a row
	for id := range m.places {
		count := m.find(id).count
		copies, _ := m.copies(id)
		rows[Ours], rows[Theirs] = rows[Ours]+int(count[Ours]), rows[Theirs]+int(count[Theirs])
		shared, merged = shared+int(min(count[Ours], count[Theirs])), merged+copies
	}
	switch {
	case merged <= max(rows[Ours], rows[Theirs]):
	case a.replaced(Ours) && sameFile(a.states[Ours], a.states[Theirs]):
		return unmergeable("both sides have the same file, but a migration or another engine gave its rows different values. %s", m.whyUnkeyed())
	case !a.has(Base) && 2*shared >= min(rows[Ours], rows[Theirs]):
		return unmergeable("both sides added it with mostly the same rows, and the others may be edits of each other. %s", m.whyUnkeyed())
	}
	return nil
}

// copyOf is the nth row with some content.
type copyOf struct {
	id delta.Hash
	n  int
}

// findCompetingEdits records conflicts for the rows that both sides may have edited, and applies any choices for them.
func (m *Merge) findCompetingEdits(ctx context.Context) error {
	if m.editsMayCoincide() {
		return m.oneRowOrTwo()
	}
	var addsOwn [3]bool
	var contested, bothAdd, oneRemoves bool
	for i := range m.entries {
		e := &m.entries[i]
		if !e.byContent {
			continue
		}
		for _, side := range []int{Ours, Theirs} {
			other := opposite(side)
			addsOwn[side] = addsOwn[side] || e.count[side] > max(e.count[Base], e.count[other])
			contested = contested || e.count[side] < e.count[Base] && e.touched(other)
			oneRemoves = oneRemoves || e.count[side] < min(e.count[Base], e.count[other])
		}
		bothAdd = bothAdd || min(e.count[Ours], e.count[Theirs]) > e.count[Base]
	}
	if contested = contested && (addsOwn[Ours] || addsOwn[Theirs]); !contested && (!bothAdd || !oneRemoves) {
		return nil
	}
	moved := func(e *entry) bool { return e.byContent && (e.changed(Ours) || e.changed(Theirs)) }
	if m.partsFor(moved) > 1 {
		return errors.New("too many rows changed to merge them without a key in this memory budget; declare one with --key, or raise --memory")
	}
	h, err := m.hold(ctx, func(id delta.Hash) bool { return moved(m.find(id)) })
	if err != nil {
		return err
	}
	m.surplus = map[delta.Hash]int{}
	var names map[delta.Hash][]delta.Hash
	if m.mayMove[Ours] || m.mayMove[Theirs] {
		if names, err = m.namesOf(ctx, h, h.ids); err != nil {
			return err
		}
	}
	edits := [3]map[copyOf]copyOf{Ours: m.pairEdits(h, Ours, addsOwn[Theirs], names), Theirs: m.pairEdits(h, Theirs, addsOwn[Ours], names)}
	if m.editMeetsInsert(h, edits) {
		return m.oneRowOrTwo()
	}
	for _, id := range h.ids {
		count := m.find(id).count
		for n := min(count[Ours], count[Theirs]); n < count[Base]; n++ {
			if err := m.note(ctx, h, m.competingEdit(h, copyOf{id, int(n)}, edits, addsOwn)); err != nil {
				return err
			}
		}
	}
	return nil
}

// editsMayCoincide reports whether the sides may have edited different rows to the same content. That would look like the
// same insert on both sides, and the merge would lose a row.
func (m *Merge) editsMayCoincide() bool {
	var shared int // the rows that both sides added, less those that both removed
	var own [3]int // the same, for what one side alone did
	for i := range m.entries {
		if !m.entries[i].byContent {
			continue
		}
		count := m.entries[i].count
		ours, theirs := int(count[Ours]-count[Base]), int(count[Theirs]-count[Base])
		both := max(min(ours, theirs), 0) + min(max(ours, theirs), 0)
		shared, own[Ours], own[Theirs] = shared+both, own[Ours]+ours-both, own[Theirs]+theirs-both
	}
	return shared > 0 && own[Ours] < 0 && own[Theirs] < 0
}

// editMeetsInsert reports whether one side seems to have edited a row into one that the other side inserted. That could mean
// two rows, or a delete and the same insert on both sides.
func (m *Merge) editMeetsInsert(h *held, edits [3]map[copyOf]copyOf) bool {
	for _, side := range []int{Ours, Theirs} {
		other := opposite(side)
		for row, edit := range edits[side] {
			if int(m.find(row.id).count[other]) <= row.n || int(m.find(edit.id).count[other]) <= edit.n {
				continue
			}
			was, is := h.nth(row.id, row.n)[Base], h.nth(edit.id, edit.n)[side]
			if 2*len(m.changed(h, was, is)) <= max(len(m.commonCells(h, was)), len(m.commonCells(h, is))) {
				return true
			}
		}
	}
	return false
}

// competingEdit returns the unresolved conflict, if any, over a row that at least one side removed.
func (m *Merge) competingEdit(h *held, row copyOf, edits [3]map[copyOf]copyOf, addsOwn [3]bool) *Conflict {
	rows := h.nth(row.id, row.n)
	shown := slices.Clone(rows)
	for _, side := range []int{Ours, Theirs} {
		if edit, found := edits[side][row]; found {
			shown[side] = h.nth(edit.id, edit.n)[side]
		}
	}
	for _, side := range []int{Ours, Theirs} {
		if other := opposite(side); rows[side] != none && (!addsOwn[other] || !m.fillsNewColumn(h, rows[side], shown[other])) {
			return nil
		}
	}
	switch ours, theirs := edits[Ours][row], edits[Theirs][row]; {
	case rows[Ours] != none || rows[Theirs] != none:
	case ours.id != theirs.id:
	case shown[Ours] != none, !addsOwn[Ours], !addsOwn[Theirs], m.keepsNumbers(Ours) && m.keepsNumbers(Theirs):
		return nil
	}
	var all []int
	for i, c := range m.columns {
		if !c.dropped && !c.Numbering {
			all = append(all, i)
		}
	}
	conflict := m.rowConflict(Unkeyed, h, row.id, shown, all)
	winner, chosen := m.choice(conflict, shown[:Theirs+1])
	if !chosen {
		mayHideEdit := func(side int) bool { return shown[side] == none && addsOwn[side] && m.mayMove[side] }
		if conflict.Reason = m.whyUnkeyed(); mayHideEdit(Ours) || mayHideEdit(Theirs) {
			conflict.Reason = "New rows that are not shown stay whichever side you choose, so check that none is an edit of a deleted one. " + conflict.Reason
		}
		return conflict
	}
	if rows[winner] != none {
		m.surplus[row.id]++
		m.find(row.id).held = true
	}
	if edit, found := edits[opposite(winner)][row]; found && int(m.find(edit.id).count[winner]) <= edit.n {
		m.surplus[edit.id]--
		m.find(edit.id).held = true
	}
	return nil
}

// fillsNewColumn reports whether a row has a value in a new column, which the other side's edit of it lacks.
func (m *Merge) fillsNewColumn(h *held, row, edit int) bool {
	for i, c := range m.columns {
		if cell := h.cell(i, row); !c.isCommon() && !c.dropped && !c.Numbering && cell != (delta.Hash{}) && cell != h.cell(i, edit) {
			return true
		}
	}
	return false
}

// pairEdits maps the rows that a side removed to the rows that it added, the most similar first. If anyway is set, rows that
// both sides removed are paired with the leftover added rows, however different they are, unless the side keeps its numbers.
// A renumbered row that has names is paired only with a row that has one of them, or that differs in a single cell.
func (m *Merge) pairEdits(h *held, side int, anyway bool, names map[delta.Hash][]delta.Hash) map[copyOf]copyOf {
	const mostAlike = 32 // a value in more rows than this is a poor sign of similarity
	var removed, added []copyOf
	having := map[delta.Hash][]int{}
	for _, id := range h.ids {
		count := m.find(id).count
		for n := count[side]; n < count[Base]; n++ {
			removed = append(removed, copyOf{id, int(n)})
		}
		for n := count[Base]; n < count[side]; n++ {
			for _, cell := range m.clues(h, side, side, copyOf{id, int(n)}) {
				if len(having[cell]) < mostAlike {
					having[cell] = append(having[cell], len(added))
				}
			}
			added = append(added, copyOf{id, int(n)})
		}
	}
	type match struct{ removed, added, shared int }
	var matches []match
	for i, row := range removed {
		shared := map[int]int{}
		for _, cell := range m.clues(h, side, Base, row) {
			for _, candidate := range having[cell] {
				shared[candidate]++
			}
		}
		for candidate, count := range shared {
			was, is := h.nth(row.id, row.n)[Base], h.nth(added[candidate].id, added[candidate].n)[side]
			hasName := func(cell delta.Hash) bool { return slices.Contains(names[row.id], cell) }
			if m.keepsNumbers(side) || names[row.id] == nil || slices.ContainsFunc(m.commonCells(h, is), hasName) || len(m.changed(h, was, is)) == 1 {
				matches = append(matches, match{i, candidate, count})
			}
		}
	}
	slices.SortFunc(matches, func(a, b match) int { return cmp.Or(b.shared-a.shared, a.removed-b.removed, a.added-b.added) })
	edits, used := map[copyOf]copyOf{}, make([]bool, len(added))
	pair := func(row copyOf, candidate int) {
		if _, paired := edits[row]; !paired && !used[candidate] {
			edits[row], used[candidate] = added[candidate], true
		}
	}
	for _, match := range matches {
		pair(removed[match.removed], match.added)
	}
	next := 0
	for _, row := range removed {
		for next < len(added) && used[next] {
			next++
		}
		if anyway && !m.keepsNumbers(side) && names[row.id] == nil && next < len(added) && int(m.find(row.id).count[opposite(side)]) <= row.n {
			pair(row, next)
		}
	}
	return edits
}

// keepsNumbers reports whether an edited row must have the same number on a side as in the base.
func (m *Merge) keepsNumbers(side int) bool { return m.matching == byNumber && !m.mayMove[side] }

// clues returns what a row of the base or of a side may share with its other state, in an edit by that side. That is its
// values, or if the side keeps its numbers, those of all the row's copies.
func (m *Merge) clues(h *held, side, of int, row copyOf) (clues []delta.Hash) {
	places := h.places[row.id][of]
	if !m.keepsNumbers(side) {
		return m.commonCells(h, places[row.n])
	}
	for _, place := range places {
		number := h.batch.Column(m.number).(*array.Int64).Value(place)
		if side == Theirs && of == Base {
			number = cmp.Or(m.opts.Numbers.Moved[number], number)
		}
		clues = append(clues, numberID(number))
	}
	return clues
}

// commonCells returns the hashes of a row's values in the columns that all sides have.
func (m *Merge) commonCells(h *held, row int) (cells []delta.Hash) {
	for i, c := range m.columns {
		if cell := h.cell(i, row); c.isCommon() && cell != (delta.Hash{}) {
			cells = append(cells, cell)
		}
	}
	return cells
}
