package merge

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/ingest"
	"github.com/firn/firn/internal/rows/delta"
	"github.com/firn/firn/internal/testkit/tabletest"
)

const layer = "a.gpkg"

// edit sets a cell to a value that no other cell has. In the column "id" it inserts the row, and in none it deletes it.
type edit struct {
	value, row int
	column     string
}

// edits is the model of a state of the layer: all that was done to it.
type edits map[edit]bool

// sheet applies the edits in the order of their values. The cell "y" moves a row's point.
func (e edits) sheet() sheet {
	s := sheet{map[int]map[string]int{}, map[string]string{"id": "id", "a": "a", "b": "b"}, nil}
	for _, one := range slices.SortedFunc(maps.Keys(e), func(a, b edit) int { return a.value - b.value }) {
		switch {
		case one.column == "id":
			s.rows[one.row] = map[string]int{"id": one.row, "a": -1, "b": -1}
		case one.column == "":
			delete(s.rows, one.row)
		case s.rows[one.row] != nil:
			s.rows[one.row][one.column] = one.value
		}
	}
	return s
}

// contradicts reports whether some new edits cannot hold beside those of another state that their author had not seen.
func (e edits) contradicts(fresh, other edits) bool {
	ours, theirs := e.sheet().rows, other.sheet().rows
	for a := range fresh {
		for b := range other {
			if !other[a] && !e[b] && a.row == b.row && (a.column == b.column || a.column == "" || b.column == "") && (ours[a.row] != nil || theirs[a.row] != nil) {
				return true
			}
		}
	}
	return false
}

// surveyor edits a working file of the layer.
type surveyor struct {
	*branch
	known, fresh edits
	numbers      map[int]int
	clock        *int
	// base and copied are what the next merging add starts from.
	base   State
	copied Numbers
	// settled counts the first rows, which are only edited in place. They must keep their numbers, and conflict only over a cell.
	settled int
	// undone holds the rows whose insert was rolled back. Whether a merge has them depends on its base.
	undone map[int]bool
	// had holds each row with each number that it has had in any file or version.
	had map[[2]int]bool
}

func newSurveyors(t tester, dir string, rows int, shared bool) (all []*surveyor) {
	main := &surveyor{branch: newMain(t, dir), known: edits{}, fresh: edits{}, numbers: map[int]int{}, clock: new(int), undone: map[int]bool{}, had: map[[2]int]bool{}}
	for range rows {
		main.do(0, "id")
	}
	main.add(main.save())
	for i := range 3 {
		s := *main
		if i > 0 && !shared {
			s.branch = main.fork(fmt.Sprint("b", i))
		}
		s.restore(main.known)
		all = append(all, &s)
	}
	return all
}

// do makes an edit. A new row gets the number after the last, as in a file that has forgotten its deleted rows.
func (s *surveyor) do(row int, column string) {
	*s.clock++
	switch column {
	case "id":
		row = *s.clock
		s.numbers[row] = 1 + slices.Max(append(slices.Collect(maps.Values(s.numbers)), 0))
	case "":
		delete(s.numbers, row)
	}
	e := edit{*s.clock, row, column}
	s.known[e], s.fresh[e] = true, true
}

// closeUp numbers the rows from 1, as GeoPandas does.
func (s *surveyor) closeUp() {
	for i, row := range slices.SortedFunc(maps.Keys(s.numbers), func(a, b int) int { return s.numbers[a] - s.numbers[b] }) {
		s.numbers[row] = i + 1
	}
}

// paste gives a row the number after the last, as cutting and pasting it does.
func (s *surveyor) paste(row int) {
	s.numbers[row] = 1 + slices.Max(slices.Collect(maps.Values(s.numbers)))
}

// fillGap gives a row the lowest free number.
func (s *surveyor) fillGap(row int) {
	number := 1
	for delete(s.numbers, row); slices.Contains(slices.Collect(maps.Values(s.numbers)), number); {
		number++
	}
	s.numbers[row] = number
}

// commit adds the file without a merge.
func (s *surveyor) commit() {
	s.add(s.save())
	new(*s).restore(s.known)
}

func (s *surveyor) save() ingest.File {
	for row, number := range s.numbers {
		s.had[[2]int{row, number}] = true
	}
	now := s.known.sheet()
	maps.DeleteFunc(now.rows, func(id int, _ map[string]int) bool { return s.numbers[id] == 0 })
	return s.file(layer, now, spelling{numbers: s.numbers, labelled: true})
}

// restore checks that the table has the rows of a model, and takes their numbers.
func (s *surveyor) restore(model edits) {
	s.Helper()
	s.known, s.fresh, s.numbers = maps.Clone(model), edits{}, map[int]int{}
	s.base, s.copied = State{View: s.head(), Key: layer}, Numbers{}
	var got, want []string
	for _, row := range s.rows(layer) {
		id, _ := strconv.Atoi(row["id"])
		number, _ := strconv.Atoi(row["fid"])
		s.equal("a number is there twice", slices.Contains(slices.Collect(maps.Values(s.numbers)), number), false)
		s.equal(fmt.Sprint("settled row ", id, " has the number ", number), id > s.settled || number == id, true)
		s.had[[2]int{id, number}] = true
		s.numbers[id], got = number, append(got, row["id"]+" "+row["a"]+" "+row["b"])
	}
	for id, row := range model.sheet().rows {
		if !s.undone[id] || s.numbers[id] != 0 {
			want = append(want, fmt.Sprint(id, row["a"], row["b"]))
		}
	}
	s.equal("rows", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

// checkConflicts fails if a settled row is in conflict over anything but a cell that both sides edited, or if a row is shown
// as the edit of another with which it never shared a number.
func (s *surveyor) checkConflicts(conflicts []Conflict) {
	s.Helper()
	for _, c := range conflicts {
		for _, cell := range c.Cells {
			if cell.Column == "id" && cell.Base != nil {
				id, _ := strconv.Atoi(*cell.Base)
				s.equal(fmt.Sprint("settled row ", id, " is in a conflict of the kind ", c.Kind), id <= s.settled, false)
				for _, shown := range []*string{cell.Ours, cell.Theirs} {
					other, _ := strconv.Atoi(*cmp.Or(shown, cell.Base))
					related := slices.ContainsFunc(slices.Collect(maps.Keys(s.had)), func(h [2]int) bool { return h[0] == id && s.had[[2]int{other, h[1]}] })
					s.equal(fmt.Sprint("row ", other, " may be shown as the edit of ", id), related, true)
				}
			}
		}
		if number, err := strconv.Atoi(c.Key); err == nil && number <= s.settled {
			s.equal("the kind of conflict in a settled row", c.Kind, ChangedTwice)
		}
	}
}

// insertAndRollBack adds a row, lets another writer take it, and rolls that version back.
func (s *surveyor) insertAndRollBack(other *surveyor) {
	s.Helper()
	before := s.head().Version.Number
	s.do(0, "id")
	s.undone[*s.clock] = true
	s.add(s.save())
	other.mergeFrom(s)
	_, err := s.Rollback(s.Context(), "lots", before, history.RollbackOptions{})
	s.ok(err)
	s.restore(s.known)
}

// mergeFrom merges another's branch, unless that meets conflicts.
func (s *surveyor) mergeFrom(other *surveyor) (merged bool) {
	s.Helper()
	if v, err := OfVersions(s.Context(), s.request(other.head())); err == nil {
		if v.Close(); v.Conflicts()[layer] != nil {
			s.checkConflicts(v.Conflicts()[layer].Conflicts)
		}
	}
	_, err := Branch(s.Context(), s.Writer, cmp.Or(other.Branch, "main"), BranchOptions{})
	if errors.Is(err, ErrConflicts) || errors.Is(err, ErrUnmergeable) {
		return false
	}
	s.ok(err)
	s.equal("contradicting edits were merged", s.known.contradicts(s.known, other.known), false)
	maps.Copy(s.known, other.known)
	s.restore(s.known)
	return true
}

// settle merges another's branch with one winner of all conflicts. No row may be there twice, and none that both had may go.
func (s *surveyor) settle(other *surveyor, winner int) {
	s.Helper()
	if s.head().Includes(other.head()) {
		return
	}
	_, conflicts := s.merge(s.request(other.head()), winner)
	copies := map[string]int{}
	for _, row := range s.rows(layer) {
		copies[row["id"]]++
		s.equal(fmt.Sprint("copies of row ", row["id"], " after ", conflicts), copies[row["id"]], 1)
	}
	for id := range s.numbers {
		isShown := slices.ContainsFunc(conflicts, func(c string) bool {
			return slices.Contains(strings.Split(c, "/")[1:], strconv.Itoa(id)) || c == fmt.Sprint(layer, ":", s.numbers[id])
		})
		s.equal(fmt.Sprint("row ", id, " is lost after ", conflicts), other.numbers[id] != 0 && !s.undone[id] && !isShown && copies[strconv.Itoa(id)] == 0, false)
	}
}

// addTo merges the working file into a table that others add to as well. At a conflict it gives the edits up.
func (s *surveyor) addTo(table edits) (merged bool) {
	s.Helper()
	*s.clock++ // it names the copy and the checksum
	file, head := s.save(), s.head()
	ours := State{View: s.base.View, Path: file.Path, Like: head.Assets[layer]}
	m, err := OfAsset(s.Context(), Request{Base: s.base, Ours: ours, Theirs: State{View: head, Key: layer}, Options: Options{Numbers: s.copied}})
	if !errors.Is(err, ErrUnmergeable) {
		s.ok(err)
		defer m.Close()
		s.checkConflicts(m.Conflicts)
	}
	if err != nil || len(m.Conflicts) > 0 {
		s.restore(table)
		return false
	}
	s.equal("contradicting edits were merged", s.known.contradicts(s.fresh, table), false)
	rows, _, err := m.AsFile(s.Context(), file, history.Checksum{SHA256: fmt.Sprint(*s.clock)})
	s.ok(err)
	s.add(rows)
	maps.Copy(table, s.fresh)
	new(*s).restore(table)
	s.fresh, s.copied = edits{}, m.Numbers
	s.base = State{View: s.head(), Key: layer, Path: filepath.Join(s.dir, fmt.Sprint(*s.clock, layer)), Like: ours.Like}
	s.ok(os.Rename(file.Path, s.base.Path))
	return true
}

func TestNoEditOfThreeWritersLandsOnAnotherRowOrDoublesOne(t *testing.T) {
	dir := t.TempDir()
	tabletest.Check(t, 25, func(t *rapid.T) {
		shared := rapid.Bool().Draw(t, "shared")
		all, renumbers := newSurveyors(t, dir, 7, shared), rapid.Bool().Draw(t, "renumbers")
		for _, s := range all {
			s.settled = 3 * count(!renumbers)
		}
		table := maps.Clone(all[0].known)
		for range rapid.IntRange(4, 10).Draw(t, "steps") {
			order := rapid.Permutation([]int{0, 1, 2}).Draw(t, "writers")
			s := all[order[0]]
			for range rapid.IntRange(1, 3).Draw(t, "edits") {
				column, rows := rapid.SampledFrom([]string{"a", "", "id", "y", "b", "id", ""}).Draw(t, "column"), slices.Sorted(maps.Keys(s.numbers))
				slices.Reverse(rows)
				// The last settled row never changes, so none before it is taken for a replaced last row.
				row := rapid.SampledFrom(rows).Draw(t, "row")
				if column == "id" || row != s.settled && (column != "" || row > s.settled && len(rows) > 1) {
					s.do(row, column)
				}
				if column == "id" {
					row = *s.clock
				}
				if renumbers && s.numbers[row] != 0 {
					if column != "y" && rapid.Bool().Draw(t, "moves too") {
						s.do(row, "y")
					}
					rapid.SampledFrom([]func(int){func(int) {}, s.paste, s.fillGap}).Draw(t, "number")(row)
				}
			}
			if renumbers && rapid.IntRange(0, 2).Draw(t, "closes up") == 2 {
				s.closeUp()
			}
			catchesUp := rapid.Bool().Draw(t, "catches up")
			if !shared {
				if s.commit(); catchesUp {
					s.mergeFrom(all[order[1]])
				}
				if rapid.IntRange(0, 4).Draw(t, "rolls back") == 4 {
					s.insertAndRollBack(all[order[2]])
				}
			} else if s.addTo(table) && catchesUp {
				s.restore(table)
			}
			if len(s.numbers) == 0 {
				return
			}
		}
		if !shared {
			all[0].settle(all[1], rapid.SampledFrom([]int{Ours, Theirs}).Draw(t, "winner"))
		}
	})
}

func TestMergesStopWhereANumberMayMeanAnotherRow(t *testing.T) {
	// A step is a writer and what it does: "3a" edits a cell of row 3, "3" deletes it, "id" inserts, "close" closes up the
	// numbers, "3>" and "3<" give row 3 a new or a freed number, and "<1" merges writer 1's branch,
	// or with "<" restores. "r1" inserts a row that writer 1 takes, and rolls it back.
	// The last step must merge only if the name says so.
	for name, steps := range map[string]string{
		"a row moved twice, in renumbered files":      "1 1 4y close; 0 2 4y close; 0 <1",
		"a row on the number of a deleted one":        "1 2 close; 1 3y; 0 2a; 0 <1",
		"a row pasted and edited on both sides":       "1 2> 2y 2a; 0 2> 2y 2b; 0 <1",
		"shared: a row pasted and edited twice":       "1 2> 2y 2a; 0 2> 2y 2b",
		"a row pasted and edited, or deleted":         "1 2> 2y 2a; 0 2; 0 <1",
		"a row edited into a gap on both sides":       "1 1 3< 3y 3a; 0 2 3< 3y 3b; 0 <1",
		"a number reused in the middle":               "1 2 id<; 0 2a; 0 <1",
		"shared: a number reused in the middle":       "1 2 id<; 0 2a",
		"a short run renumbered and edited":           "1 1 2< 2y 2a 3< 3y 3a; 0 2b; 0 <1",
		"merges: a row moved and edited in place":     "1 2y 2a; 0 2b; 0 <1",
		"merges: both delete a row, and insert":       "1 id 5; 0 id 5; 0 <1",
		"a number reused in a later version":          "1 5; 1 id; 0 5a; 0 <1",
		"a number that one side used and freed":       "1 id; 2 <1; 1 6; 0 id; 0 <1; 2 6a; 0 <2",
		"shared: a number that was used and freed":    "0 id id; 2 <; 0 6; 1 id; 2 6a",
		"shared: a row moved twice, renumbered":       "0 1 4y close; 1 2 4y close",
		"merges: two cells of a row, after a delete":  "1 2; 1 3y; 0 3a id; 0 <1",
		"shared, merges: two cells, after a new fid":  "0 id; 1 id; 0 3a; 1 3y; 2 3b",
		"merges: two cells, after an earlier merge":   "1 id; 0 2a; 0 <1; 1 3y; 0 3a; 0 <1",
		"merges: both delete a doubtful row, insert":  "1 5y 5a; 1 id 5; 0 id 5; 0 <1",
		"shared, merges: both delete a doubtful row":  "0 5y 5a; 0 id 5; 1 id 5",
		"a row that a merge renumbered, edited twice": "1 id; 0 id; 2 <1; 0 <1; 0 6a; 2 6a; 0 <2",
		"a number given out again after a rollback":   "0 r1; 1 6a; 0 id; 0 <1",
		"shared, merges: after the last row changed":  "0 5y 5a; 1 1b; 1 <; 0 2a; 0 <; 1 4b; 0 4a",
		"merges: main again, after both inserted":     "1 id; 0 id; 1 <0; 1 1b; 0 2a; 1 <0; 1 4b 7b; 0 4a 7a; 1 <0",
		"merges: two cells, before a reused number":   "1 5 id 2a; 0 2b; 0 <1",
		"merges: other rows, after renumbering twice": "1 1 close; 1 3y; 0 4a; 0 <1",
	} {
		t.Run(name, func(t *testing.T) {
			shared, merged := strings.HasPrefix(name, "shared"), false
			all := newSurveyors(t, t.TempDir(), 5, shared)
			for _, s := range all {
				s.settled = 4 * count(strings.Contains(name, "merges") && !strings.Contains(steps, "close"))
			}
			table := maps.Clone(all[0].known)
			for step := range strings.SplitSeq(steps, "; ") {
				s, words := all[step[0]-'0'], strings.Fields(step)[1:]
				if words[0] == "<" {
					s.restore(table)
					continue
				} else if words[0][0] == 'r' {
					s.insertAndRollBack(all[words[0][1]-'0'])
					continue
				} else if words[0][0] == '<' {
					merged = s.mergeFrom(all[words[0][1]-'0'])
					continue
				}
				for _, word := range words {
					switch row := int(word[0] - '0'); {
					case word == "close":
						s.closeUp()
					case word == "id":
						s.do(0, word)
					case word == "id<":
						s.do(0, "id")
						s.fillGap(*s.clock)
					case word[1:] == ">":
						s.paste(row)
					case word[1:] == "<":
						s.fillGap(row)
					default:
						s.do(row, word[1:])
					}
				}
				if shared {
					merged = s.addTo(table)
				} else {
					s.add(s.save())
				}
			}
			all[0].equal("merged", merged, strings.Contains(name, "merges"))
		})
	}
}

func TestANewColumnsValueDoesNotLandOnTheRowThatTookTheLastNumber(t *testing.T) {
	all := newSurveyors(t, t.TempDir(), 3, false)
	main, other := all[0], all[1]
	other.do(3, "")
	other.do(0, "id")
	other.add(other.save())
	owned := main.known.sheet()
	owned.names["x"], owned.rows[3]["x"] = "x", 7
	main.add(main.file(layer, owned, spelling{numbers: main.numbers, labelled: true}))
	main.equal("merged", main.mergeFrom(other), false)
}

func TestDoubtAboutOneNumberLeavesTheOtherRowsTheirValues(t *testing.T) {
	all := newSurveyors(t, t.TempDir(), 5, true)
	ann, bo := all[0], all[1]
	zoned := func(e edits) ingest.File {
		s := e.sheet()
		s.names["zone"] = "zone"
		for id, row := range s.rows {
			row["zone"] = 100 + id
		}
		return ann.file(layer, s, spelling{numbers: ann.numbers, labelled: true})
	}
	ann.do(5, "y")
	ann.do(5, "a")
	ann.add(zoned(ann.known))
	bo.do(2, "b")
	bo.equal("merged", bo.addTo(maps.Clone(ann.known)), true)
	for _, row := range bo.rows(layer) {
		bo.equal("fid and zone", row["fid"]+" "+row["zone"], row["id"]+" 10"+row["id"])
	}
}

// insertAt inserts a row with a number from a sequence that may have skipped some.
func (s *surveyor) insertAt(number int) (row int) {
	s.do(0, "id")
	s.numbers[*s.clock] = number
	return *s.clock
}

func TestSkippedNumbersStayFreeForTheOtherSide(t *testing.T) {
	all := newSurveyors(t, t.TempDir(), 3, false)
	main, other := all[0], all[1]
	for number := 4; number < 10; number += 2 {
		ours, theirs := other.insertAt(number), main.insertAt(number+1)
		other.add(other.save())
		main.add(main.save())
		main.equal("merged", other.mergeFrom(main), true)
		main.equal("numbers", []int{other.numbers[ours], other.numbers[theirs]}, []int{number, number + 1})
	}
}

func TestEditsCombineInARowWhoseNumberFollowsASkippedOne(t *testing.T) {
	for first := range 2 {
		all := newSurveyors(t, t.TempDir(), 3, false)
		main, other := all[0], all[1]
		main.insertAt(4 + first)
		row := other.insertAt(5 - first)
		for _, columns := range [][2]string{{"a", "b"}, {"b", "a"}} {
			main.add(main.save())
			other.add(other.save())
			main.equal("merged", main.mergeFrom(other), true)
			main.do(row, columns[0])
			other.do(row, columns[1])
		}
	}
}

func TestARevertBringsARowBackUnderItsNumber(t *testing.T) {
	s := newSurveyors(t, t.TempDir(), 5, false)[0]
	s.do(5, "")
	deletion := edit{*s.clock, 5, ""}
	s.add(s.save())
	version := s.head().Version.Number
	s.do(4, "y")
	s.do(4, "a")
	s.add(s.save())
	_, err := Revert(t.Context(), s.Writer, "lots", version, BranchOptions{})
	s.ok(err)
	delete(s.known, deletion)
	s.settled = 5
	s.restore(s.known)
}

func TestAChoiceOverADoubtfulRowLeavesANewRowAlone(t *testing.T) {
	all := newSurveyors(t, t.TempDir(), 5, false)
	main, other := all[0], all[1]
	for _, column := range []string{"y", "a", "b"} {
		other.do(5, column)
	}
	added := other.insertAt(6)
	other.add(other.save())
	main.do(5, "a")
	main.add(main.save())
	_, conflicts := main.merge(main.request(other.head()), Ours)
	main.equal("conflicts", conflicts, "[a.gpkg:id 5/5/5]")
	main.known[edit{added, added, "id"}], main.settled = true, 5
	main.restore(main.known)
}

func TestAChoiceAfterARenumberingLeavesAnUnrelatedNewRowAlone(t *testing.T) {
	for column, want := range map[string]string{"a": "[a.gpkg:id 2/2/-]", "": "[a.gpkg:id 2/-/-]"} {
		all := newSurveyors(t, t.TempDir(), 5, false)
		main, other := all[0], all[1]
		other.do(2, "")
		added := other.insertAt(6)
		other.closeUp()
		other.commit()
		main.do(2, column)
		main.do(0, "id")
		main.commit()
		_, conflicts := main.merge(main.request(other.head()), Ours)
		main.equal("conflicts", conflicts, want)
		main.known[edit{added, added, "id"}] = true
		main.restore(main.known)
	}
}

func TestANameUnderAnotherNumberMakesTheFileConflictAsAWhole(t *testing.T) {
	all := newSurveyors(t, t.TempDir(), 5, false)
	main, other := all[0], all[1]
	other.do(1, "")
	for _, row := range []int{2, 3} {
		other.fillGap(row)
		other.do(row, "y")
		other.do(row, "a")
	}
	other.commit()
	main.do(2, "b")
	main.commit()
	_, conflicts := main.merge(main.request(other.head()), Ours)
	main.equal("conflicts", conflicts, "[a.gpkg:a.gpkg]")
	main.restore(main.known)
}

func TestAMergingAddKeepsANumberThatTheOtherSideSkipped(t *testing.T) {
	all := newSurveyors(t, t.TempDir(), 3, true)
	ann, bo, cy, table := all[0], all[1], all[2], maps.Clone(all[0].known)
	ann.insertAt(9)
	ann.commit()
	maps.Copy(table, ann.known)
	first := bo.insertAt(4)
	bo.equal("merged", bo.addTo(table), true)
	bo.restore(table)
	bo.equal("the skipped number", bo.numbers[first], 4)
	bo.do(first, "")
	bo.equal("merged", bo.addTo(table), true)
	second := cy.insertAt(4)
	cy.equal("merged", cy.addTo(table), true)
	cy.restore(table)
	cy.equal("in place of the spent number", cy.numbers[second], 10)
}

func TestAConflictSaysWhyTheNumberWasNotUsed(t *testing.T) {
	sides := []Side{pairs(true, [2]int{1, 5}), pairs(true, [2]int{1, 6}), pairs(true, [2]int{2, 7})}
	m, err := Prepare(t.Context(), sides, Options{Memory: 1 << 20})
	if err != nil || len(m.Conflicts) != 1 || !strings.Contains(m.Conflicts[0].Reason, "fid may stand for another row") {
		t.Errorf("got %+v, %v", m, err)
	}
}

func TestOldSpansAreJoinedWithoutHidingDoubt(t *testing.T) {
	line := []delta.Numbers{delta.NewNumbers(10)}
	for i := range int64(200) {
		line = append(line, line[i].Next(0, 11+i))
	}
	last := line[200]
	for i, earlier := range line {
		if doubt := earlier.DoubtAgainst(last); doubt.Covers(10) || i > 140 && doubt != 0 || len(earlier.Spans) > 64 {
			t.Errorf("version %d has %d spans, and doubt from %d", i, len(earlier.Spans), doubt)
		}
		if next := earlier.Highest + 1; i < 200 && !earlier.Next(0, next).DoubtAgainst(last).Covers(next) {
			t.Errorf("%d was given out twice, and is not in doubt", next)
		}
	}
}

func TestARecordWithoutNumbersIsTrustedOnlyByItsLaterVersions(t *testing.T) {
	old, other := history.Asset{Checksum: history.Checksum{SHA256: "1"}, Numbering: 1}, history.Asset{Checksum: history.Checksum{SHA256: "2"}, Numbering: 1}
	later := other
	later.Numbers = old.RowNumbers()
	got := []trust{trustIn(old, later, false), trustIn(old, other, false), trustIn(history.Asset{}, later, false), trustIn(old, later, true)}
	if want := []trust{{isChecked: true}, {doubt: delta.AllNumbers, isChecked: true}, {}, {}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
