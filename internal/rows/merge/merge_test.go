package merge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"pgregory.net/rapid"
)

// sheet is the model of a side. Every row has its id in the column "id", and zero is null.
type sheet struct {
	rows map[int]map[string]int
	// names holds the present name of each column, by its first.
	names map[string]string
	wide  map[string]bool
}

var columnIDs = map[string]int{"id": 1, "a": 2, "b": 3, "c": 4}

func drawBase(t *rapid.T) sheet {
	s := sheet{map[int]map[string]int{}, map[string]string{"id": "id", "a": "a", "b": "b", "c": "c"}, map[string]bool{}}
	for id := range rapid.IntRange(0, 8).Draw(t, "rows") {
		s.insert(t, id+1)
	}
	return s
}

func (s sheet) columns() []string { return slices.Sorted(maps.Keys(s.names)) }

func (s sheet) insert(t *rapid.T, id int) {
	s.rows[id] = map[string]int{}
	for _, name := range s.columns() {
		s.rows[id][name] = rapid.IntRange(0, 3).Draw(t, name)
	}
	s.rows[id]["id"] = id
}

// edited draws a side. A side renames only its own column, and inserts from its own first id.
func (s sheet) edited(t *rapid.T, renames string, firstNew int) sheet {
	e := sheet{map[int]map[string]int{}, maps.Clone(s.names), map[string]bool{}}
	for id, row := range s.rows {
		e.rows[id] = maps.Clone(row)
	}
	for range rapid.IntRange(0, 6).Draw(t, "edits") {
		id, column := rapid.IntRange(1, 8).Draw(t, "id"), rapid.SampledFrom([]string{"a", "b", "c", "x", "y"}).Draw(t, "column")
		switch action := rapid.IntRange(0, 11).Draw(t, "action"); {
		case action < 5 && e.rows[id] != nil && e.names[column] != "":
			e.rows[id][column] = rapid.IntRange(0, 3).Draw(t, "value")
		case action == 5:
			delete(e.rows, id)
		case action == 6 || action == 7:
			e.insert(t, firstNew+id%3)
		case action == 8 && columnIDs[column] == 0 && e.names[column] == "":
			e.names[column] = column
			for _, id := range slices.Sorted(maps.Keys(e.rows)) {
				e.rows[id][column] = rapid.IntRange(0, 1).Draw(t, "value")
			}
		case action == 9 && columnIDs[column] != 0:
			delete(e.names, column)
		case action == 10 && e.names[renames] != "":
			e.names[renames] = renames + "2"
		case action == 11:
			e.wide[column] = true
		}
	}
	return e
}

// side serves the rows in batches of two. With numberOf it gives them a fid.
func (s sheet) side(numberOf func(id int) int) Side {
	var side Side
	var fields []arrow.Field
	for _, name := range s.columns() {
		field := arrow.Field{Name: s.names[name], Type: arrow.PrimitiveTypes.Int32, Nullable: true}
		if s.wide[name] {
			field.Type = arrow.PrimitiveTypes.Int64
		}
		side.Columns = append(side.Columns, Column{Field: field, ID: columnIDs[name], Renamed: s.names[name] != name})
	}
	if numberOf != nil {
		side.Columns = append(side.Columns, Column{Field: arrow.Field{Name: "fid", Type: arrow.PrimitiveTypes.Int64}, Numbering: true})
	}
	for _, c := range side.Columns {
		fields = append(fields, c.Field)
	}
	side.Read = func(_ context.Context, emit func(arrow.RecordBatch) error) error {
		for ids := range slices.Chunk(slices.Collect(maps.Keys(s.rows)), 2) {
			batch := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(fields, nil))
			for _, id := range ids {
				for i, name := range s.columns() {
					if value := s.rows[id][name]; value == 0 {
						batch.Field(i).AppendNull()
					} else if err := batch.Field(i).AppendValueFromString(strconv.Itoa(value)); err != nil {
						return err
					}
				}
				if numberOf != nil {
					batch.Field(len(fields) - 1).(*array.Int64Builder).Append(int64(numberOf(id)))
				}
			}
			if err := emit(batch.NewRecordBatch()); err != nil {
				return err
			}
		}
		return nil
	}
	return side
}

// model merges by id, and lets one side win every conflict. It returns the rows without their nulls, and the keys of the conflicts.
func model(base, winner, loser sheet) (rows map[int]map[string]int, conflicts []string) {
	names, dropped := map[string]string{}, map[string]bool{}
	for _, s := range []sheet{winner, loser} {
		for name, now := range s.names {
			names[name] = max(names[name], now)
		}
	}
	for name := range base.names {
		keeper, dropper := winner, loser
		if winner.names[name] == "" {
			keeper, dropper = loser, winner
		}
		mayBeRenamed := slices.ContainsFunc(dropper.columns(), func(other string) bool { return base.names[other] == "" && keeper.names[other] == "" })
		dropped[name] = winner.names[name] == "" || loser.names[name] == ""
		for id, row := range keeper.rows {
			counts := base.rows[id] != nil || mayBeRenamed && dropper.rows[id] == nil
			if dropped[name] && keeper.names[name] != "" && counts && row[name] != base.rows[id][name] {
				return nil, []string{names[name]}
			}
		}
	}
	rows = map[int]map[string]int{}
	for id := range 100 {
		b, w, l := base.rows[id], winner.rows[id], loser.rows[id]
		merged, conflict, edited := map[string]int{}, false, false
		for name, now := range names {
			inBoth := winner.names[name] != "" && loser.names[name] != ""
			value := w[name]
			switch {
			case dropped[name]:
				continue
			case w == nil:
				value = l[name]
			case l == nil || w[name] == l[name]:
			case b == nil && inBoth, w[name] != b[name] && l[name] != b[name]:
				conflict = true
			case w[name] == b[name]:
				value = l[name]
			}
			if edited = edited || base.names[name] != "" && value != b[name]; value != 0 {
				merged[now] = value
			}
		}
		deleted := b != nil && (w == nil || l == nil)
		if conflict = conflict || deleted && edited && (w != nil || l != nil); conflict {
			conflicts = append(conflicts, strconv.Itoa(id))
		}
		if deleted && conflict && w != nil || !deleted && (w != nil || l != nil) {
			rows[id] = merged
		}
	}
	return rows, conflicts
}

func prepare(t *rapid.T, sides []Side, opts Options) *Merge {
	m, err := Prepare(context.Background(), sides, opts)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// rowsOf returns the merged rows by id, and their numbers.
func rowsOf(t *rapid.T, m *Merge) (rows map[int]map[string]int, numbers map[int]int) {
	rows, numbers = map[int]map[string]int{}, map[int]int{}
	err := m.Read(context.Background(), func(batch arrow.RecordBatch) error {
		for i := range int(batch.NumRows()) {
			row := map[string]int{}
			for c, values := range batch.Columns() {
				if values.IsValid(i) {
					row[batch.ColumnName(c)], _ = strconv.Atoi(values.ValueStr(i))
				}
			}
			if rows[row["id"]] != nil || row["fid"] != 0 && slices.Contains(slices.Collect(maps.Values(numbers)), row["fid"]) {
				return fmt.Errorf("%v repeats an id or a number", row)
			}
			rows[row["id"]], numbers[row["id"]] = row, row["fid"]
			delete(row, "fid")
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return rows, numbers
}

func expect(t *rapid.T, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got  %v\nwant %v", got, want)
	}
}

// resolveAll checks a merge's conflicts against the model's, gives them all to one side, and returns the outcome.
// That is nil if a column is in conflict.
func resolveAll(t *rapid.T, sides []Side, opts Options, winner int, want map[int]map[string]int, conflicts []string) *Merge {
	var keys []string
	opts.Choices = map[string]int{}
	for _, c := range prepare(t, sides, opts).Conflicts {
		keys, opts.Choices[c.ID] = append(keys, c.Key), winner
	}
	if want == nil {
		expect(t, slices.Contains(keys, conflicts[0]), true)
		return nil
	}
	expect(t, keys, conflicts)
	return prepare(t, sides, opts)
}

func TestMergeByKeyFollowsTheModelFromEitherSide(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base := drawBase(t)
		one, other := base.edited(t, "a", 20), base.edited(t, "b", 20)
		want, conflicts := model(base, one, other)
		// The smaller budget takes several parts.
		opts := Options{Key: []string{"id"}, Memory: rapid.SampledFrom([]int64{4 << 10, 1 << 20}).Draw(t, "memory")}
		for winner, sides := range map[int][]Side{Ours: {base.side(nil), one.side(nil), other.side(nil)}, Theirs: {base.side(nil), other.side(nil), one.side(nil)}} {
			if m := resolveAll(t, sides, opts, winner, want, conflicts); m != nil {
				got, _ := rowsOf(t, m)
				expect(t, got, want)
			}
		}
	})
}

// Our file is merged twice without taking in their rows, and both sides number their new rows alike.
func TestNoEditLandsOnTheRowThatTookItsNumber(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base, opts := drawBase(t), Options{Memory: 1 << 20}
		inFile := func(id int) int { return id % 20 }
		theirs, stored := base, map[int]int{}
		for round := range 2 {
			ours := base.edited(t, "", 30+3*round)
			theirs = theirs.edited(t, "", 50+3*round)
			for _, s := range []sheet{ours, theirs} { // later edits reach the new rows too
				for _, id := range slices.Sorted(maps.Keys(s.rows)) {
					if id > 20 && s.names["a"] != "" && rapid.IntRange(0, 3).Draw(t, "edit") == 0 {
						s.rows[id]["a"] = 9
					}
				}
			}
			highest := slices.Max(append(slices.Collect(maps.Values(stored)), 9))
			for _, id := range slices.Sorted(maps.Keys(theirs.rows)) {
				if id < 20 {
					stored[id] = id
				} else if stored[id] == 0 {
					highest++
					stored[id] = highest
				}
			}
			want, conflicts := model(base, ours, theirs)
			if len(conflicts) > 0 {
				return
			}
			m := prepare(t, []Side{base.side(inFile), ours.side(inFile), theirs.side(func(id int) int { return stored[id] })}, opts)
			if m.usesContent() && len(m.Conflicts) > 0 { // the last row changed so much that it may be another
				return
			}
			expect(t, m.Conflicts, []Conflict{})
			got, numbers := rowsOf(t, m)
			expect(t, got, want)
			for id := range theirs.rows {
				if got[id] != nil {
					expect(t, numbers[id], stored[id])
				}
			}
			names := map[string]string{}
			for _, c := range m.Columns() {
				names[c.Name] = c.Name
			}
			delete(names, "fid")
			if !maps.Equal(names, ours.names) {
				return // the model would take a column that is added twice for a new one
			}
			base, theirs, opts.Numbers = ours, sheet{got, names, nil}, m.Numbers
			maps.Copy(stored, numbers)
		}
	})
}

func TestMergeByContentNeverLosesOrDoublesARow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base := drawBase(t)
		one, other := base.edited(t, "a", 20), base.edited(t, "b", 30)
		want, conflicts := model(base, one, other)
		var outcomes []any
		for _, sides := range [][]Side{{base.side(nil), one.side(nil), other.side(nil)}, {base.side(nil), other.side(nil), one.side(nil)}} {
			m := prepare(t, sides, Options{Memory: 1 << 20})
			if outcomes = append(outcomes, len(m.Conflicts)); len(m.Conflicts) > 0 {
				continue
			}
			// Without a key, a row that was edited elsewhere too hides the edit of a dropped column.
			if got, _ := rowsOf(t, m); want != nil {
				expect(t, conflicts, []string{})
				expect(t, got, want)
			}
		}
		expect(t, outcomes[0], outcomes[1])
	})
}

func TestCompetingEditsWithoutAKeyAreResolvedOneByOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sheetOf := func(values ...int) sheet {
			s := sheet{map[int]map[string]int{}, map[string]string{"id": "id", "a": "a"}, nil}
			for i, value := range values {
				s.rows[i+1] = map[string]int{"id": i + 1, "a": value}
			}
			return s
		}
		sides := []Side{sheetOf(10, 20, 30, 40).side(nil), sheetOf(11, 21, 30, 45, 50).side(nil), sheetOf(12, 20, 32, 45).side(nil)}
		opts, winner := Options{Memory: 1 << 20}, rapid.SampledFrom([]int{Ours, Theirs}).Draw(t, "winner")
		conflicts := prepare(t, sides, opts).Conflicts
		expect(t, len(conflicts), 1)
		opts.Choices = map[string]int{conflicts[0].ID: winner}
		got, _ := rowsOf(t, prepare(t, sides, opts))
		expect(t, got, sheetOf(10+winner, 21, 32, 45, 50).rows)
	})
}

// pairs makes a side whose rows have the given values of a and b, and are numbered from 1. Column a stands for a geometry.
func pairs(numbered bool, rows ...[2]int) Side {
	s := sheet{map[int]map[string]int{}, map[string]string{"a": "a", "b": "b"}, nil}
	for i, row := range rows {
		s.rows[i+1] = map[string]int{"a": row[0], "b": row[1]}
	}
	if !numbered {
		return s.side(nil)
	}
	side := s.side(func(id int) int { return id })
	side.Columns[0].Geometry = true
	return side
}

func TestRowsThatWereRenumberedAndEditedMergeByContent(t *testing.T) {
	base, edited := pairs(true, [2]int{1, 5}, [2]int{2, 6}), pairs(true, [2]int{1, 7}, [2]int{2, 6})
	for renumbered, other := range map[bool]Side{true: pairs(true, [2]int{2, 5}), false: pairs(true, [2]int{3, 5})} {
		for _, sides := range [][]Side{{base, edited, other}, {base, other, edited}} {
			m, err := Prepare(t.Context(), sides, Options{Memory: 1 << 20})
			if err != nil {
				t.Fatal(err)
			}
			if m.usesContent() != renumbered || len(m.Conflicts) > 0 != renumbered {
				t.Errorf("renumbered is %v, but the merge has %+v and the conflicts %v", renumbered, m.Numbers, m.Conflicts)
			}
		}
	}
}

func TestANewRowThatMayBeTwoIsRefusedWithoutAKey(t *testing.T) {
	x, y, both := [2]int{1, 1}, [2]int{2, 2}, [2]int{1, 2}
	unlike := [2]int{3, 3}
	for _, c := range []struct {
		one, other [][2]int
		want       error
	}{
		{[][2]int{both, y}, [][2]int{x, both}, ErrUnmergeable},
		{[][2]int{both, y}, [][2]int{x, y, both}, ErrUnmergeable},
		{[][2]int{both, y, unlike}, [][2]int{x, y, both}, ErrUnmergeable},
		{[][2]int{unlike, y}, [][2]int{x, y, unlike}, nil},
		{[][2]int{both, y}, [][2]int{both}, nil},
	} {
		one, other := pairs(false, c.one...), pairs(false, c.other...)
		for _, sides := range [][]Side{{pairs(false, x, y), one, other}, {pairs(false, x, y), other, one}} {
			if _, err := Prepare(t.Context(), sides, Options{Memory: 1 << 20}); !errors.Is(err, c.want) {
				t.Errorf("%v and %v: got %v, want %v", c.one, c.other, err, c.want)
			}
		}
	}
}

func TestAValueInAColumnThatBothSidesAddedSurvivesAnEditWithoutAKey(t *testing.T) {
	side := func(row map[string]int) Side {
		s := sheet{map[int]map[string]int{1: row}, map[string]string{}, nil}
		for name := range row {
			s.names[name] = name
		}
		return s.side(nil)
	}
	for x, want := range []int{1, 0} {
		sides := []Side{side(map[string]int{"id": 1, "a": 1}), side(map[string]int{"id": 1, "a": 1, "x": 1}), side(map[string]int{"id": 1, "a": 2, "x": x})}
		if m, err := Prepare(t.Context(), sides, Options{Memory: 1 << 20}); err != nil || len(m.Conflicts) != want {
			t.Errorf("with x = %d in the edit: got %v and %v, want %d conflicts", x, m.Conflicts, err, want)
		}
	}
}

func TestAConflictSaysWhyTheKeyWasNotUsed(t *testing.T) {
	sides := []Side{pairs(false, [2]int{1, 5}, [2]int{1, 6}), pairs(false, [2]int{1, 5}, [2]int{2, 6}), pairs(false, [2]int{1, 5}, [2]int{3, 6})}
	m, err := Prepare(t.Context(), sides, Options{Key: []string{"a"}, Memory: 1 << 20})
	if err != nil || len(m.Conflicts) != 1 || !strings.HasPrefix(m.Conflicts[0].Reason, "The key is missing or repeated") {
		t.Errorf("got %+v and %v", m, err)
	}
}
