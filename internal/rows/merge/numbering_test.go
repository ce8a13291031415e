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
}

func newSurveyors(t tester, dir string, rows int, shared bool) (all []*surveyor) {
	main := &surveyor{branch: newMain(t, dir), known: edits{}, fresh: edits{}, numbers: map[int]int{}, clock: new(int)}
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

func (s *surveyor) save() ingest.File {
	return s.file(layer, s.known.sheet(), spelling{numbers: s.numbers})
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
		s.numbers[id], got = number, append(got, row["id"]+" "+row["a"]+" "+row["b"])
	}
	for id, row := range model.sheet().rows {
		want = append(want, fmt.Sprint(id, row["a"], row["b"]))
	}
	s.equal("rows", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

// mergeFrom merges another's branch, unless that meets conflicts.
func (s *surveyor) mergeFrom(other *surveyor) (merged bool) {
	s.Helper()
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

// addTo merges the working file into a table that others add to as well. At a conflict it gives the edits up.
func (s *surveyor) addTo(table edits) (merged bool) {
	s.Helper()
	file, head := s.save(), s.head()
	ours := State{View: s.base.View, Path: file.Path, Like: head.Assets[layer]}
	m, err := OfAsset(s.Context(), Request{Base: s.base, Ours: ours, Theirs: State{View: head, Key: layer}, Options: Options{Numbers: s.copied}})
	if !errors.Is(err, ErrUnmergeable) {
		s.ok(err)
		defer m.Close()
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
		all := newSurveyors(t, dir, 4, shared)
		table := maps.Clone(all[0].known)
		for range rapid.IntRange(4, 10).Draw(t, "steps") {
			order := rapid.Permutation([]int{0, 1, 2}).Draw(t, "writers")
			s := all[order[0]]
			for range rapid.IntRange(1, 2).Draw(t, "edits") {
				column, rows := rapid.SampledFrom([]string{"a", "", "id", "y", "b", "id", ""}).Draw(t, "column"), slices.Sorted(maps.Keys(s.numbers))
				if slices.Reverse(rows); len(rows) > 1 || column != "" {
					s.do(rapid.SampledFrom(rows).Draw(t, "row"), column)
				}
			}
			if rapid.IntRange(0, 3).Draw(t, "closes up") == 3 {
				s.closeUp()
			}
			catchesUp := rapid.Bool().Draw(t, "catches up")
			if !shared {
				if s.add(s.save()); catchesUp {
					s.mergeFrom(all[order[1]])
				}
			} else if s.addTo(table) && catchesUp {
				s.restore(table)
			}
			if len(s.numbers) == 0 {
				return
			}
		}
	})
}

func TestMergesStopWhereANumberMayMeanAnotherRow(t *testing.T) {
	// A step is a writer and what it does: "3a" edits a cell of row 3, "3" deletes it, "id" inserts, "close" closes up the
	// numbers, and "<1" merges writer 1's branch, or with "<" restores. The last step must merge only if the name says so.
	for name, steps := range map[string]string{
		"a row moved twice, in renumbered files":      "1 1 4y close; 0 2 4y close; 0 <1",
		"a row on the number of a deleted one":        "1 2 close; 1 3y; 0 2a; 0 <1",
		"a number reused in a later version":          "1 5; 1 id; 0 5a; 0 <1",
		"a number that one side used and freed":       "1 id; 2 <1; 1 6; 0 id; 0 <1; 2 6a; 0 <2",
		"shared: a number that was used and freed":    "0 id id; 2 <; 0 6; 1 id; 2 6a",
		"shared: a row moved twice, renumbered":       "0 1 4y close; 1 2 4y close",
		"merges: two cells of a row, after a delete":  "1 2; 1 3y; 0 3a id; 0 <1",
		"shared, merges: two cells, after a new fid":  "0 id; 1 id; 0 3a; 1 3y; 2 3b",
		"merges: two cells, after an earlier merge":   "1 id; 0 2a; 0 <1; 1 3y; 0 3a; 0 <1",
		"merges: other rows, after renumbering twice": "1 1 close; 1 3y; 0 4a; 0 <1",
	} {
		t.Run(name, func(t *testing.T) {
			shared, merged := strings.HasPrefix(name, "shared"), false
			all := newSurveyors(t, t.TempDir(), 5, shared)
			table := maps.Clone(all[0].known)
			for step := range strings.SplitSeq(steps, "; ") {
				s, words := all[step[0]-'0'], strings.Fields(step)[1:]
				if words[0] == "<" {
					s.restore(table)
					continue
				} else if words[0][0] == '<' {
					merged = s.mergeFrom(all[words[0][1]-'0'])
					continue
				}
				for _, word := range words {
					switch word {
					case "close":
						s.closeUp()
					case "id":
						s.do(0, word)
					default:
						s.do(int(word[0]-'0'), word[1:])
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
	main.add(main.file(layer, owned, spelling{numbers: main.numbers}))
	main.equal("merged", main.mergeFrom(other), false)
}

func TestARecordWithoutAnEpochIsTrustedOnlyByItsLaterVersions(t *testing.T) {
	old, other := history.Asset{Checksum: history.Checksum{SHA256: "1"}, Numbering: 1}, history.Asset{Checksum: history.Checksum{SHA256: "2"}, Numbering: 1}
	later := other
	later.Numbers = old.RowNumbers()
	got := []trust{trustIn(old, later, false), trustIn(old, other, false), trustIn(history.Asset{}, later, false), trustIn(old, later, true)}
	if want := []trust{trusted, unrelated, unchecked, unchecked}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
