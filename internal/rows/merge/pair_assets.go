package merge

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/firn/firn/internal/disk/spool"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/rows/delta"
)

// tracked is one asset across the three versions. The rows that belong to no asset are treated as one more asset.
type tracked struct {
	// ids holds the id that its rows have on each side, and keys its key there, which is empty if the side lacks it.
	ids, keys [3]string
	states    [3]history.Asset
	// rows holds each side's rows, as [findRows] returns them. moved marks the sides whose rows differ from the base's.
	rows  [3]rowSet
	moved [3]bool

	// winner is the side whose content is taken whole, or Base if the two are merged. named is the side that supplies the key.
	winner, named int
	// isWhole means that the user must choose one side's whole file.
	isWhole bool
	// id and key are those of the outcome. The key is empty if the asset goes.
	id, key string
	// kept holds the rows of our side and of theirs that stay as they are stored, and fresh those that the merge made.
	kept       [3]rowSet
	fresh      *freshRows
	revived    []int // the dropped fields that a choice kept
	discarded  []int // the fields whose values go
	counts     history.RowCounts
	renumbered int
	// whole is the side whose rows are all taken as they are, or Base if the two are combined.
	whole int
	// byContent means that the rows were merged by their content, whether or not they have a key.
	byContent bool
	// reused covers the numbers to which the merge gives another meaning than their side's. No number is above highest.
	reused  delta.Doubt
	highest int64
	// vacated and moves are those of the [Merge] of its rows.
	vacated delta.Doubt
	moves   bool
}

// freshRows are rows that no data file has yet. Their columns have the names of the merge.
type freshRows struct {
	spool.Batches
	count int64
	sum   uint64 // of their hashes
}

func (f *freshRows) rows() int64 {
	if f == nil {
		return 0
	}
	return f.count
}

// discard closes the rows, and returns none.
func (f *freshRows) discard() *freshRows {
	if f != nil {
		f.Close()
	}
	return nil
}

func (a *tracked) has(side int) bool { return a.keys[side] != "" }

// keeper is the side that has an asset which the other lacks.
func (a *tracked) keeper() int {
	if a.has(Ours) {
		return Ours
	}
	return Theirs
}

func (a *tracked) isAsset() bool { return a.has(Base) || a.has(Ours) || a.has(Theirs) }

// replaced reports whether a side has another file for the asset than the base, or none.
func (a *tracked) replaced(side int) bool { return !sameFile(a.states[side], a.states[Base]) }

func sameFile(a, b history.Asset) bool {
	return a.Digest() == b.Digest() && a.ReadOptions == b.ReadOptions && a.Format == b.Format
}

func (a *tracked) hasChanges(side int) bool { return a.replaced(side) || a.moved[side] }

// givesRows reports whether the merge may have rows of the asset from a side, as stored there or made from them.
func (a *tracked) givesRows(side int) bool { return len(a.kept[side]) > 0 || a.fresh.rows() > 0 }

// name is what the asset's conflicts are filed under.
func (v *Versions) name(a *tracked) string {
	return cmp.Or(a.keys[v.target], a.keys[opposite(v.target)], a.keys[Base], history.OutsideRows)
}

// pairAssets finds each asset on every side. An id that the base lacks may mean another asset on each.
func (v *Versions) pairAssets(rows [3]map[string]rowSet) {
	var keys [3]map[string]string
	ids := map[string]bool{}
	for side, version := range v.sides {
		keys[side] = history.KeysByID(version.Assets)
		for _, id := range slices.AppendSeq(slices.Collect(maps.Keys(keys[side])), maps.Keys(rows[side])) {
			ids[id] = true
		}
	}
	start := func(id string) *tracked {
		v.assets = append(v.assets, &tracked{id: id})
		return v.assets[len(v.assets)-1]
	}
	enter := func(a *tracked, side int, id string) {
		a.ids[side], a.keys[side], a.states[side] = id, keys[side][id], v.sides[side].Assets[keys[side][id]]
		v.owners[side][id] = a
	}
	v.owners = [3]map[string]*tracked{{}, {}, {}}
	var added []string // the ids of our new assets, which their side may use for different assets
	for _, id := range slices.Sorted(maps.Keys(ids)) {
		ours, theirs := keys[Ours][id], keys[Theirs][id]
		isNew := keys[Base][id] == "" && ours != "" && ours != theirs && (theirs == "" || !v.shareFiles(id))
		if isNew {
			added = append(added, id)
		}
		a := start(id)
		for side := range v.sides {
			if side != Ours || !isNew {
				enter(a, side, id)
			}
		}
	}
	for _, id := range added {
		a := v.owners[Theirs][id]
		if sameKey := v.owners[Theirs][v.sides[Theirs].Assets[keys[Ours][id]].ID]; sameKey != nil && sameKey.has(Theirs) && !sameKey.has(Base) && !sameKey.has(Ours) {
			a = sameKey
		} else if a.has(Theirs) {
			a = start(history.FreeName(id, func(id string) bool { return ids[id] }))
			ids[a.id] = true
		}
		enter(a, Ours, id)
	}
	v.setRows(rows)
	for _, a := range v.assets {
		a.moved[Ours], a.moved[Theirs] = !a.rows[Ours].equal(a.rows[Base]), !a.rows[Theirs].equal(a.rows[Base])
	}
}

// shareFiles reports whether both sides have a data file of an asset in common, and so have it from one add.
func (v *Versions) shareFiles(id string) bool {
	for location, entry := range v.sides[Ours].files {
		if only, _ := v.sides[Ours].onlyAsset(entry.DataFile()); only == id && v.sides[Theirs].files[location] != nil {
			return true
		}
	}
	return false
}

// setRows hands each asset its rows.
func (v *Versions) setRows(rows [3]map[string]rowSet) {
	for side := range rows {
		for id, set := range rows[side] {
			a := v.owners[side][id]
			if a == nil { // rows of no asset, which all sides have
				a = &tracked{id: id, ids: [3]string{id, id, id}}
				v.assets, v.owners[Base][id], v.owners[Ours][id], v.owners[Theirs][id] = append(v.assets, a), a, a, a
			}
			a.rows[side] = set
		}
	}
}

// isEdited reports whether a side changed an asset's content. Compaction and migrations do not count,
// although they rewrite its rows.
func (v *Versions) isEdited(a *tracked, side int) bool {
	return a.replaced(side) || a.moved[side] && v.sides[side].Foreign
}

// decideFile makes the decisions that need no rows: whether the asset stays, what its key is, and whether
// one side's content is taken whole.
func (v *Versions) decideFile(a *tracked) {
	ours, theirs := a.states[Ours], a.states[Theirs]
	a.named = Theirs
	if a.keys[Theirs] == a.keys[Base] {
		a.named = Ours
	}
	editor := Theirs
	if v.isEdited(a, Ours) && !v.isEdited(a, Theirs) {
		editor = Ours
	}
	bothEdited := v.isEdited(a, Ours) && v.isEdited(a, Theirs)
	isBytes := func(state history.Asset) bool { return state.ID != "" && state.Format == "" }
	// Other engines and migrations give rows values that their file lacks.
	isJustTheFile := !v.sides[Ours].Foreign && len(v.sides[Ours].Migrations)+len(v.sides[Theirs].Migrations) == 0
	switch {
	case !a.isAsset():
	case !a.has(Ours) || !a.has(Theirs):
		a.winner = a.named
		if keeper := a.keeper(); a.has(Base) && a.has(keeper) && (v.isEdited(a, keeper) || a.keys[keeper] != a.keys[Base]) {
			v.chooseWhole(a, "one side removed it, and the other changed it")
		}
	case a.replaced(Ours) && sameFile(ours, theirs) && (isBytes(ours) || isJustTheFile):
		a.winner = Theirs
	case slices.ContainsFunc(a.states[:], isBytes):
		if a.winner = editor; bothEdited {
			v.chooseWhole(a, "both sides changed it, and it has no rows to merge")
		}
	case !a.replaced(Ours) || !a.replaced(Theirs) || sameFile(ours, theirs):
	case ours.Stored != "" || theirs.Stored != "":
		v.chooseWhole(a, "both sides changed it, and Firn cannot write such a file from merged rows")
	case ours.Upstream != nil && theirs.Upstream != nil:
		v.chooseWhole(a, "both sides refreshed it from its source")
	}
	if o, t, b := a.keys[Ours], a.keys[Theirs], a.keys[Base]; !a.isWhole && o != "" && t != "" && o != t && o != b && t != b {
		a.named = v.choose(v.name(a), v.fileConflict(a, "each side gave it another name", a.keys))
	}
	a.key = a.keys[a.named]
}

// chooseWhole has the user choose between the two sides' states of an asset.
func (v *Versions) chooseWhole(a *tracked, reason string) {
	var texts [3]string
	for side, state := range a.states {
		if texts[side] = a.keys[side]; a.has(side) {
			texts[side] += fmt.Sprintf(" (%.8s)", state.Digest())
		} else if !a.isAsset() {
			texts[side] = fmt.Sprint(a.rows[side].count(), " rows")
		}
	}
	a.winner, a.isWhole = v.choose(v.name(a), v.fileConflict(a, reason, texts)), true
	a.named, a.key = a.winner, a.keys[a.winner]
}

// fileConflict returns a whole-file conflict. The texts describe each side's file, and are empty for a side that has none.
func (v *Versions) fileConflict(a *tracked, reason string, texts [3]string) *Conflict {
	c := Conflict{Kind: WholeFile, Key: v.name(a), Reason: reason, Missing: []string{}}
	var cells [3]*string
	for shown, name := range sideNames {
		if text := texts[v.options.shown(shown)]; text == "" {
			c.Missing = append(c.Missing, name)
		} else {
			cells[shown] = &text
		}
	}
	c.Cells = []Cell{{Base: cells[Base], Ours: cells[Ours], Theirs: cells[Theirs]}}
	return c.identified()
}

// choose returns the side that was chosen for a conflict. If there is no choice yet, it records the conflict and returns
// Theirs, so that the merge can go on to find other conflicts.
func (v *Versions) choose(name string, conflict *Conflict) int {
	if side := v.request.Choices[name][conflict.ID]; side == Ours || side == Theirs {
		return v.options.shown(side)
	}
	v.noteConflicts(name, withoutRows(*conflict))
	return Theirs
}

// resolveKeyClashes makes the user choose when two assets would have the same key. The loser gets its
// earlier key back, or is removed.
func (v *Versions) resolveKeyClashes() {
	for holders, again := map[string]*tracked{}, true; again; clear(holders) {
		again = false
		for _, a := range v.assets {
			sameKey := holders[a.key]
			if sameKey == nil || a.key == "" {
				holders[a.key] = a
				continue
			}
			var bySide [3]*tracked
			if bySide[Ours], bySide[Theirs] = a, sameKey; a.keys[Ours] != a.key {
				bySide[Ours], bySide[Theirs] = sameKey, a
			}
			var texts [3]string
			for _, side := range []int{Ours, Theirs} {
				texts[side] = fmt.Sprintf("%s (%.8s)", cmp.Or(bySide[side].keys[Base], a.key), bySide[side].states[side].Digest())
			}
			conflict := v.fileConflict(&tracked{keys: [3]string{Base: a.key}}, "each side gave this name to another file", texts)
			winner := v.choose(a.key, conflict)
			loser := bySide[opposite(winner)]
			if loser.key == loser.keys[winner] || loser.named == winner { // it has no other key to go back to
				loser.keys[winner], loser.rows[winner] = "", nil
			}
			if loser.named, loser.key = winner, loser.keys[winner]; loser.key == "" {
				loser.winner = winner
			}
			again = true
			break
		}
	}
}
