package collection_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/iceberg/lake"
)

// modelVersion is what a version should hold, and where each of its rows should have come from.
type modelVersion struct {
	number, author string
	parent         *modelVersion
	values         map[int]int
	origins        map[int]*modelVersion
}

// life lists what happened to a row, newest first.
func (v *modelVersion) life(id int) (events []string) {
	for ; v != nil; v = v.parent {
		var before map[int]int
		if v.parent != nil {
			before = v.parent.values
		}
		was, had := before[id]
		switch is, has := v.values[id]; {
		case has && !had:
			events = append(events, fmt.Sprintf("%s %s added >%d", v.number, v.author, is))
		case had && !has:
			events = append(events, fmt.Sprintf("%s %s removed %d>", v.number, v.author, was))
		case was != is:
			events = append(events, fmt.Sprintf("%s %s changed %d>%d", v.number, v.author, was, is))
		}
	}
	return events
}

func countChanges(before, after map[int]int) (counts [3]int64) {
	for id, is := range after {
		if was, had := before[id]; !had {
			counts[0]++
		} else if was != is {
			counts[2]++
		}
	}
	counts[1] = int64(len(before)-len(after)) + counts[0]
	return counts
}

const modelRows = 60

// playHistory makes versions of a few edits each, among rollbacks, renames and other engines' rewrites.
func (s *shelf) playHistory(random *rand.Rand, steps int, mode, filler string) (all []*modelVersion, current *modelVersion) {
	column, key := "value", "0.csv"
	for step := range steps {
		next := &modelVersion{author: fmt.Sprint("user", step%3), parent: current, values: map[int]int{}, origins: map[int]*modelVersion{}}
		p, edits := collection.Publication{Author: next.author, Key: []string{"id"}}, 1+random.IntN(4)
		if current == nil {
			edits = 3 * modelRows
		} else {
			maps.Copy(next.values, current.values)
		}
		replaces := ""
		switch choice := random.IntN(12); {
		case current == nil:
		case choice == 0:
			current = all[random.IntN(len(all))]
			_, err := s.Rollback(s.Context(), "roads", current.number, collection.RollbackOptions{})
			s.ok(err)
			view := s.open("")
			column, key = view.Schema.Field(1).Name, slices.Collect(maps.Keys(view.Assets))[0]
			continue
		case choice == 1:
			p.Renames, column = map[string]string{column: fmt.Sprint("value", step)}, fmt.Sprint("value", step)
		case choice == 2:
			replaces, key = key, fmt.Sprint(step, ".csv")
		case choice == 3:
			s.commitOutside(func(batch arrow.RecordBatch) arrow.RecordBatch { return batch })
		}
		for range edits {
			if id := random.IntN(modelRows); random.IntN(4) == 0 {
				delete(next.values, id)
			} else {
				next.values[id] = random.IntN(3)
			}
		}
		next.values[modelRows] = step // so that there is a version
		text := "id," + column + "\n"
		for id, value := range next.values {
			text += fmt.Sprintf("%d,%d\n", id, value)
			if next.origins[id] = next; current != nil && current.origins[id] != nil && current.values[id] == value {
				next.origins[id] = current.origins[id]
			}
		}
		p.Files = []collection.File{s.text(key, text+filler)}
		p.Files[0].Replaces = replaces
		next.number = s.publish(p).View.Version.Number
		if all, current = append(all, next), next; step == 0 {
			txn := s.begin()
			s.ok(errors.Join(txn.SetProperties(map[string]string{"write.update.mode": mode}), lake.Commit(s.Context(), txn)))
		}
	}
	return all, current
}

func (s *shelf) blame(version string) []string {
	blamed, err := s.open(version).Blame(0)
	s.ok(err)
	return slices.Sorted(slices.Values(s.csv(blamed.View, collection.Query{Columns: []string{"id", "_version", "_author"}, Where: "id < 1000"})[1:]))
}

func (s *shelf) life(view *collection.View, id int) (events []string) {
	log, err := view.LogRow(s.Context(), nil, []string{fmt.Sprint(id)})
	s.ok(err)
	for _, e := range log.Events {
		cell := e.Cells[len(e.Cells)-1]
		s.equal("column", cell.Column, view.Schema.Field(1).Name)
		events = append(events, fmt.Sprintf("%s %s %s %s>%s", e.Version, e.Author, e.Kind, cell.Old, cell.New))
	}
	return events
}

func TestLogDiffAndBlameAgreeWithAModel(t *testing.T) {
	// Small files are written again with each edit. Rows that never change make one large enough to get delete files.
	var large strings.Builder
	for id, random := 1000, rand.New(rand.NewPCG(0, 0)); id < 3500; id++ {
		fmt.Fprintf(&large, "%d,%d\n", id, random.Int64())
	}
	for seed, mode := range []string{"merge-on-read", "merge-on-read", "copy-on-write"} {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s, random, filler := newShelf(t), rand.New(rand.NewPCG(uint64(seed), 1)), ""
			if mode == "merge-on-read" {
				filler = large.String()
			}
			all, current := s.playHistory(random, 20, mode, filler)
			s.equal("has delete files", slices.ContainsFunc(s.open("").Table.Metadata().Snapshots(), func(snapshot table.Snapshot) bool {
				return snapshot.Summary.Properties["total-delete-files"] != "0"
			}), filler != "")
			entries, err := collection.Log(t.Context(), s, "roads", collection.LogOptions{})
			s.ok(err)
			entries = slices.DeleteFunc(entries, func(e collection.LogEntry) bool { return e.Kind == "rollback" })
			for i, v := range all {
				e, before := entries[len(entries)-1-i], &modelVersion{}
				if v.parent != nil {
					before = v.parent
				} else {
					e.Rows.Added -= int64(strings.Count(filler, "\n"))
				}
				s.equal("log", []any{e.Version, e.Previous, e.Author, [3]int64{e.Rows.Added, e.Rows.Removed, e.Rows.Changed}},
					[]any{v.number, before.number, v.author, countChanges(before.values, v.values)})
				var want []string
				for id, origin := range v.origins {
					want = append(want, fmt.Sprintf("%d,%s,%s", id, origin.number, origin.author))
				}
				s.equal("blame of "+v.number, s.blame(v.number), slices.Sorted(slices.Values(want)))
				other := all[random.IntN(len(all))]
				counts, _ := s.changes(s.open(other.number).Compare(t.Context(), s.open(v.number), keyed()))
				s.equal("diff from "+other.number+" to "+v.number, [3]int64{counts.Added, counts.Removed, counts.Changed}, countChanges(other.values, v.values))
			}
			for id := 0; id <= modelRows; id += 3 {
				s.equal(fmt.Sprint("life of ", id), s.life(s.open(""), id), current.life(id))
			}
		})
	}
}

func TestPrunedHistoryIsNotTakenForTheOldestVersion(t *testing.T) {
	s := newShelf(t)
	rows, random := "id,value\n", rand.New(rand.NewPCG(1, 1))
	for id := range 5000 { // too many to be written again with each edit
		rows += fmt.Sprintf("%d,%d\n", id, random.Int64()*int64(min(id/10, 1)))
	}
	for _, id := range []string{"none", "\n1,", "\n2,", "\n3,"} {
		rows = strings.Replace(rows, id+"0", id+"1", 1)
		s.publish(collection.Publication{Files: []collection.File{s.text("a.csv", rows)}, Key: []string{"id"}, Author: "ann"})
	}
	_, err := s.Prune(t.Context(), "roads", collection.PruneOptions{Keep: 2})
	s.ok(err)
	blamed, err := s.open("").Blame(0)
	s.ok(err)
	s.equal("notices", len(blamed.Notices), 1)
	lines := s.csv(blamed.View, collection.Query{Columns: []string{"id", "_version", "_author"}, Where: "id <= 3"})
	s.equal("blame", slices.Sorted(slices.Values(lines[1:])), []string{"0,1.2.0 or earlier,", "1,1.2.0 or earlier,", "2,1.2.0,ann", "3,1.3.0,ann"})
	s.equal("life", s.life(s.open(""), 3), []string{"1.3.0 ann changed 0>1", "1.2.0 ann present >0"})
}

func TestVersionAtFollowsRollbacksThroughAPrune(t *testing.T) {
	s := newShelf(t)
	var times []time.Time
	tick := func() {
		time.Sleep(3 * time.Millisecond)
		times = append(times, time.Now())
		time.Sleep(3 * time.Millisecond)
	}
	tick()
	for step, back := range []string{"", "", "", "1.1.0", "", "1.2.0", "1.3.0"} {
		if back == "" {
			s.add(s.points("a.csv", step, 1, 1))
		} else {
			s.rollback(back)
		}
		tick()
	}
	answers := func() (numbers []string) {
		for _, when := range times {
			version, err := collection.VersionAt(t.Context(), s, "roads", when)
			if numbers = append(numbers, version.Number); errors.Is(err, collection.ErrNoVersion) {
				numbers[len(numbers)-1] = map[bool]string{true: "pruned", false: "none"}[strings.Contains(err.Error(), "pruned")]
			} else {
				s.ok(err)
			}
		}
		return numbers
	}
	s.equal("recorded", answers(), "[none 1.0.0 1.1.0 1.2.0 1.1.0 1.3.0 1.2.0 1.3.0]")
	txn := s.begin()
	s.ok(errors.Join(txn.SetProperties(nil, "firn.rollbacks"), lake.Commit(t.Context(), txn)))
	s.equal("from the snapshot log alone", answers(), "[none 1.0.0 1.1.0 1.2.0 1.1.0 1.3.0 1.2.0 1.3.0]")
	_, err := s.Prune(t.Context(), "roads", collection.PruneOptions{Keep: 2})
	s.ok(err)
	s.equal("pruned", answers(), "[pruned pruned 1.1.0 1.2.0 1.1.0 1.3.0 1.2.0 1.3.0]")
	_, err = s.Prune(t.Context(), "roads", collection.PruneOptions{Keep: 1})
	s.ok(err)
	s.equal("pruned again", answers(), "[pruned pruned pruned pruned pruned 1.3.0 pruned 1.3.0]")
}
