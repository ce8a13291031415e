package collection_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/iceberg/storage"
)

// sent passes a value through JSON, as it goes between machines.
func sent[T any](s *shelf, value *T, err error) *T {
	s.Helper()
	s.ok(err)
	text, err := json.Marshal(value)
	s.ok(err)
	received := new(T)
	s.ok(json.Unmarshal(text, received))
	return received
}

func (s *shelf) plan(files ...collection.File) *collection.Plan {
	s.Helper()
	plan, err := s.Plan(s.Context(), "roads", collection.Publication{Files: files})
	return sent(s, plan, err)
}

func (s *shelf) stage(plan *collection.Plan, keys ...string) *collection.Stage {
	s.Helper()
	stage, err := s.Stage(s.Context(), plan, keys, nil)
	return sent(s, stage, err)
}

func (s *shelf) commit(plan *collection.Plan, stages ...*collection.Stage) (*collection.Published, error) {
	return s.Commit(s.Context(), plan, stages, collection.Publication{})
}

func TestStagesMakeTheVersionThatAnAddWould(t *testing.T) {
	describe := func(s *shelf) string {
		view := s.open("")
		assets, _ := json.Marshal(view.Assets)
		return fmt.Sprint(view.Version.Number, view.Rows, view.Table.Schema(), view.Table.Spec(), string(assets), view.Snapshot.Summary.Properties["total-data-files"])
	}
	inputs := func(s *shelf) []collection.File {
		s.add(s.points("old.csv", 0, 10, 4)) // the commit lays this out again
		return []collection.File{s.points("a.csv", 10, 60_000, 4), s.points("b.csv", 70_000, 50_000, 4), s.text("c.csv", "id,note,wkt\n-1,x,\n")}
	}
	added, s := newShelf(t), newShelf(t)
	added.add(inputs(added)...)
	plan := s.plan(inputs(s)...)
	first, retried, rest := s.stage(plan, "a.csv"), s.stage(plan, "a.csv"), s.stage(plan, "b.csv", "c.csv")
	_, err := s.commit(plan, first)
	s.fails(err, "b.csv, c.csv")
	_, err = s.commit(plan, first, retried, rest)
	s.ok(err)
	s.equal("version", describe(s), describe(added))
	s.equal("same rows", slices.Equal(s.values("", "id"), added.values("", "id")), true)
	again, err := s.commit(plan, first, rest)
	s.ok(err)
	s.equal("committed twice", again.Created, false)
}

func TestAPlanThatNoLongerFitsCommitsNothing(t *testing.T) {
	s := newShelf(t)
	plan := s.plan(s.text("a.csv", "id,name\n1,x\n"))
	s.equal("versions after planning", s.numbers(), "[]")
	stage := s.stage(plan)
	s.add(s.text("b.csv", "size,id\n5,2\n")) // takes the planned field ids
	_, err := s.commit(plan, stage)
	s.equal("stale", errors.Is(err, collection.ErrStalePlan), true)

	plan = s.plan(s.text("a.csv", "id,name\n1,x\n"))
	_, err = s.commit(plan, stage)
	s.fails(err, "another plan")
	stage = s.stage(plan)
	path, _ := storage.LocalPath(stage.Assets["a.csv"].Files[0].Location)
	s.ok(os.Remove(path))
	_, err = s.commit(plan, stage)
	s.fails(err, "a.csv", "stage it again")

	stage = s.stage(plan)
	s.add(s.text("c.csv", "id\n3\n")) // harmless to the plan
	_, err = s.commit(plan, stage)
	s.ok(err)
	s.equal("rows", []any{s.numbers(), s.values("", "name")}, `[[1.0.0 1.1.0 1.2.0] ["x" null null]]`)

	s.text("a.csv", "id,name\n1,longer\n")
	_, err = s.Stage(t.Context(), plan, nil, nil)
	s.fails(err, "a.csv has changed")
}

func TestACommitDoesNotUndoAChangeMadeSinceItsPlan(t *testing.T) {
	s := newShelf(t)
	s.add(s.text("a.csv", "id\n1\n"))
	plan := s.plan(s.text("a.csv", "id\n2\n"))
	stage := s.stage(plan)
	_, err := s.commit(plan, stage)
	s.ok(err)
	s.add(s.text("a.csv", "id\n3\n"))
	_, err = s.commit(plan, stage)
	s.fails(err, "a.csv was changed", "--force")
	s.equal("rows", s.values("", "id"), "[3]")
	_, err = s.Commit(t.Context(), plan, []*collection.Stage{stage}, collection.Publication{Force: true})
	s.ok(err)
	s.equal("rows", s.values("", "id"), "[2]")
}
