package merge

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/ingest"
	"github.com/firn/firn/internal/testkit/tabletest"
)

// shelf is the model of a version: its sheets by asset. The rows of asset n have ids from 30n on.
type shelf map[int]sheet

func (s sheet) clone() sheet {
	c := sheet{map[int]map[string]int{}, maps.Clone(s.names), maps.Clone(s.wide)}
	for id, row := range s.rows {
		c.rows[id] = maps.Clone(row)
	}
	return c
}

func (s sheet) without(column string) sheet {
	c := s.clone()
	delete(c.names, column)
	for _, row := range c.rows {
		delete(row, column)
	}
	return c
}

// mergeSheets is [model], with the conflicts over columns resolved for the winner too.
func mergeSheets(base, winner, loser sheet) (merged sheet, conflicts []string) {
	for {
		rows, found := model(base, winner, loser)
		if conflicts = append(conflicts, found...); rows != nil {
			merged = sheet{rows, map[string]string{}, map[string]bool{}}
			for _, name := range threeWaySet(base.columns(), winner.columns(), loser.columns()) {
				merged.names[name] = name
			}
			return merged, conflicts
		} else if winner.names[found[0]] != "" {
			base = base.without(found[0])
		} else {
			loser = loser.without(found[0])
		}
	}
}

// author edits one branch, and knows what it holds.
type author struct {
	*branch
	t        *rapid.T
	matching matching
	padded   bool
	shelf    shelf
	// renames is the column that only this author renames. Its new rows have ids that leave this remainder by two.
	renames string
	parity  int
	forked  bool
	used    map[int]bool // the ids that any author has given out
}

func (a *author) key(asset int) string {
	if a.matching == byNumber {
		return fmt.Sprint("part", asset, ".gpkg")
	}
	return fmt.Sprint("part", asset, ".parquet")
}

// stored returns an asset's rows as the model has them, and their numbers.
func (a *author) stored(asset int) (rows map[int]map[string]int, numbers map[int]int) {
	rows, numbers = map[int]map[string]int{}, map[int]int{}
	for _, texts := range a.rows(a.key(asset)) {
		row := map[string]int{}
		for name, text := range texts {
			if name != "geom" && name != "pad" {
				row[strings.TrimSuffix(name, "2")], _ = strconv.Atoi(text)
			}
		}
		if rows[row["id"]] != nil || row["fid"] != 0 && slices.Contains(slices.Collect(maps.Values(numbers)), row["fid"]) {
			a.Fatalf("%v repeats an id or a number", row)
		}
		rows[row["id"]], numbers[row["id"]] = row, row["fid"]
		delete(row, "fid")
	}
	return rows, numbers
}

func (a *author) save(asset int, s sheet, p ingest.Publication) {
	how := spelling{names: map[string]string{}, padded: a.padded}
	if a.matching == byKey {
		p.Key = []string{"id"}
	}
	if a.matching == byNumber {
		if how.numbers = map[int]int{}; a.shelf[asset].rows != nil {
			_, how.numbers = a.stored(asset)
		}
		for _, id := range slices.Sorted(maps.Keys(s.rows)) {
			if how.numbers[id] == 0 {
				how.numbers[id] = 1 + slices.Max(append(slices.Collect(maps.Values(how.numbers)), 0))
			}
		}
	}
	for name := range s.names {
		if len(a.shelf) == 0 {
			break
		}
		if _, renamed := a.head().Schema.FindFieldByName(name + "2"); renamed || p.Renames[name] != "" {
			how.names[name] = "2"
		}
	}
	p.Files = []ingest.File{a.file(a.key(asset), s, how)}
	a.publish(p)
	a.shelf = maps.Clone(a.shelf)
	a.shelf[asset] = s
}

func (a *author) newSheet(asset int) sheet {
	s := sheet{map[int]map[string]int{}, map[string]string{"id": "id", "a": "a", "b": "b", "c": "c"}, map[string]bool{}}
	for id := range rapid.SampledFrom([]int{8, 8, 8, 2}).Draw(a.t, "rows") {
		if id += 30*asset + 1; !a.forked || a.matching == byKey || id%2 == a.parity && !a.used[id] {
			s.insert(a.t, id)
			a.used[id] = true
		}
	}
	return s
}

// edit makes a version.
func (a *author) edit() {
	t, asset := a.t, rapid.SampledFrom([]int{0, 0, 0, 0, 1, 2}).Draw(a.t, "asset")
	if a.shelf[asset].rows == nil {
		a.save(asset, a.newSheet(asset), ingest.Publication{})
		return
	}
	s, p := a.shelf[asset].clone(), ingest.Publication{}
	for range rapid.IntRange(1, 5).Draw(t, "edits") {
		id, column := 30*asset+rapid.IntRange(1, 14).Draw(t, "id"), rapid.SampledFrom([]string{"a", "b", "c", "x"}).Draw(t, "column")
		switch action := rapid.SampledFrom(strings.Fields("set set set set set set delete insert insert add drop rename widen rewrite")).Draw(t, "action"); {
		case action == "set" && s.rows[id] != nil && s.names[column] != "":
			s.rows[id][column] = rapid.IntRange(0, 3).Draw(t, "value")
		case action == "delete":
			delete(s.rows, id)
		case action == "insert" && s.rows[id] == nil && (a.matching == byKey || id%2 == a.parity && !a.used[id]):
			s.insert(t, id)
			a.used[id] = true
		case action == "add" && s.names[column] == "" && column > "b":
			s.names[column] = column
			for _, id := range slices.Sorted(maps.Keys(s.rows)) {
				s.rows[id][column] = rapid.IntRange(0, 1).Draw(t, "value")
			}
		case action == "drop" && column > "b":
			s = s.without(column)
		case action == "rename":
			p.Renames = map[string]string{a.renames: a.renames + "2"}
		case action == "widen":
			s.wide[column] = true
		case action == "rewrite":
			p.Force = true
		}
	}
	a.save(asset, s, p)
}

func withoutNulls(s sheet) map[int]map[string]int {
	rows := s.clone().rows
	for _, row := range rows {
		maps.DeleteFunc(row, func(_ string, value int) bool { return value == 0 })
	}
	return rows
}

// mergeAndCheck merges a version that holds source, and lets the branch's own side win or lose every conflict.
// It reports false if the model cannot follow.
func (a *author) mergeAndCheck(view *history.View, base, source shelf, wins bool) bool {
	want, conflicts, counts := shelf{}, []string{}, history.RowCounts{}
	for asset := range 3 {
		was, winner, loser := base[asset], a.shelf[asset], source[asset]
		if !wins {
			winner, loser = loser, winner
		}
		switch {
		case winner.rows == nil && loser.rows == nil:
			continue
		case winner.rows == nil:
			want[asset] = loser
		case loser.rows == nil:
			want[asset] = winner
		default:
			var found []string
			want[asset], found = mergeSheets(was, winner, loser)
			conflicts = append(conflicts, found...)
		}
		before := a.shelf[asset]
		for _, name := range before.columns() {
			if want[asset].names[name] == "" {
				before = before.without(name)
			}
		}
		old, now := withoutNulls(before), withoutNulls(want[asset])
		for id := range 100 {
			switch {
			case maps.Equal(old[id], now[id]):
			case old[id] == nil:
				counts.Added++
			case now[id] == nil:
				counts.Removed++
			case a.matching == byContent:
				counts.Added, counts.Removed = counts.Added+1, counts.Removed+1
			default:
				counts.Changed++
			}
		}
	}
	r, winner := a.request(view), Theirs
	if r.comparesAll = rapid.IntRange(0, 3).Draw(a.t, "compares all") == 0; wins {
		winner = Ours
	}
	isByContent := a.matching == byContent
	for key, was := range r.Base.Assets {
		isByContent = isByContent || trustIn(was, r.Target.Assets[key], false).doubt != 0 || trustIn(was, r.Source.Assets[key], false).doubt != 0
	}
	published, found := a.merge(r, winner)
	if a.matching == byNumber {
		a.checkDoubtful(found, base, source)
	}
	isUnkeyed := func(conflict string) bool { return a.matching == byContent || strings.Contains(conflict, ":id ") }
	if slices.ContainsFunc(found, isUnkeyed) || isByContent && slices.ContainsFunc(conflicts, func(key string) bool { return key > "9" }) {
		return false // by content there are more conflicts, a choice takes a whole row, and an edit of a dropped column may be hidden
	}
	a.equal(fmt.Sprint("any conflicts, of ", found, conflicts), len(found) > 0, len(conflicts) > 0)
	for asset, s := range want {
		got, _ := a.stored(asset)
		a.equal(a.key(asset), got, withoutNulls(s))
		a.equal("columns of "+a.key(asset), len(a.head().Assets[a.key(asset)].Fields), len(s.names)+1+count(a.padded)+count(a.matching == byNumber))
	}
	if a.matching != byNumber { // a row that gets another number counts too
		a.equal("counts", published.Rows, counts)
	}
	a.equal("assets", len(a.head().Assets), len(want))
	a.checkSound()
	a.shelf = want
	return true
}

// checkDoubtful checks that each conflict by content is over a row that both sides changed, and that it shows each side's own
// state of that row if there is one.
func (a *author) checkDoubtful(found []string, base, source shelf) {
	for _, conflict := range found {
		_, shown, isUnkeyed := strings.Cut(conflict, ":id ")
		if !isUnkeyed {
			continue
		}
		ids := strings.Split(shown, "/")
		id, _ := strconv.Atoi(ids[0])
		for i, side := range []shelf{a.shelf, source} {
			row := withoutNulls(side[id/30])[id]
			a.equal(conflict+" is unchanged on a side", maps.Equal(row, withoutNulls(base[id/30])[id]), false)
			a.equal(conflict+" shows the row", row == nil || ids[1+i] == ids[0], true)
		}
	}
}

func count(is bool) int {
	if is {
		return 1
	}
	return 0
}

func TestMergesOfVersionsFollowTheModelInEitherDirection(t *testing.T) {
	dir := t.TempDir()
	tabletest.Check(t, 25, func(t *rapid.T) {
		main := &author{branch: newMain(t, dir), t: t, shelf: shelf{}, renames: "a", used: map[int]bool{}}
		main.matching, main.padded = rapid.SampledFrom([]matching{byKey, byNumber, byContent}).Draw(t, "matching"), rapid.IntRange(0, 3).Draw(t, "small") < 3
		for asset := range rapid.IntRange(1, 2).Draw(t, "assets") {
			main.save(asset, main.newSheet(asset), ingest.Publication{})
		}
		if rapid.IntRange(0, 5).Draw(t, "copy on write") == 5 {
			main.change(func(txn *lake.Txn) error {
				return txn.SetProperties(map[string]string{lake.UpdateModeKey: "copy-on-write"})
			})
		}
		main.forked = true
		other := *main
		other.branch, other.renames, other.parity = main.fork("other"), "b", 1
		base := main.shelf
		for round := range rapid.IntRange(1, 3).Draw(t, "rounds") {
			for _, a := range []*author{main, &other} {
				for range rapid.SampledFrom([]int{1, 1, 2, 0, 3}).Draw(t, "versions") {
					a.edit()
				}
			}
			target, source, wins := main, &other, rapid.Bool().Draw(t, "target wins")
			if rapid.Bool().Draw(t, "into the other") {
				target, source = source, target
			}
			if target.head().Includes(source.head()) {
				continue
			}
			swapped := *source
			swapped.branch = source.fork(fmt.Sprint("swapped", round))
			if !swapped.mergeAndCheck(target.head(), base, target.shelf, !wins) || !target.mergeAndCheck(source.head(), base, source.shelf, wins) {
				return
			}
			base = source.shelf
		}
	})
}
