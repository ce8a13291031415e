package proof

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go/catalog"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/iceberg/lake"
)

// twoBranches leaves the folder on main. The branch has edited both collections, and main one of them.
func twoBranches(f *folder) {
	f.must("add", f.writeOwners("places/a.csv", "a", "b", "c"), f.write("other/a.csv", "id\n1\n"), "--key", "id")
	f.must("switch", "-c", "survey")
	f.must("add", f.writeOwners("places/a.csv", "A", "b", "c"), f.write("places/notes.md", "new"), f.write("other/a.csv", "id\n1\n2\n"))
	f.must("switch", "main")
	f.must("add", f.writeOwners("places/a.csv", "a", "b", "C"))
}

// branchState has the branches and the collections' rows, but not the working files, which change one at a time.
func branchState(f *folder) string {
	r := f.must("branch")
	state := fmt.Sprintln(r.Data.Current, r.Data.Branches, f.must("query", "other", "--count", "--version", "main").Data.Count)
	for _, branch := range r.Data.Branches {
		state += fmt.Sprintln(f.rows(branch.Name))
	}
	return state
}

func branchScenarios() []scenario {
	after := func(args ...string) func(*folder) []string {
		return func(f *folder) []string { twoBranches(f); return args }
	}
	return []scenario{
		{name: "switch", state: branchState, finished: checkFolderIsClean, prepare: after("switch", "survey")},
		{name: "switch -c", state: branchNames, finished: checkFolderIsClean, prepare: after("switch", "-c", "next"), mayBeDone: "already exists"},
		{name: "branch --delete", state: branchState, finished: checkFolderIsClean, prepare: after("branch", "--delete", "survey", "--force"), mayBeDone: "no such branch"},
		{name: "merge", state: branchState, finished: checkFolderIsClean, prepare: after("merge", "survey")},
		{name: "add on a branch", state: branchState, finished: checkFolderIsClean, prepare: func(f *folder) []string {
			twoBranches(f)
			f.must("switch", "survey")
			return []string{"add", f.writePoints("b.csv", []int{7, 8}, "x")}
		}},
		{name: "merge into a branch", state: branchState, finished: checkFolderIsClean, prepare: func(f *folder) []string {
			twoBranches(f)
			f.writeMigration(1, "places")
			f.must("migrate")
			f.must("switch", "survey")
			return []string{"merge", "main"}
		}},
	}
}

func branchNames(f *folder) string { return fmt.Sprint(f.must("branch").Data.Branches) }

// Each folder works on a branch of its own and merges it, while the others do so too, and prune.
func TestSixteenFoldersMergeTheirBranches(t *testing.T) {
	shareCatalog(t)
	before := slices.Repeat([]string{"nobody"}, crowdSize)
	folders := sharedFolders(t, t.TempDir(), crowdSize, before, "--key", "id")
	var want []string
	var workers errgroup.Group
	for i, f := range folders {
		branch := fmt.Sprint("work-", i)
		want = append(want, branch)
		workers.Go(func() error {
			for _, args := range [][]string{
				{"switch", "-c", branch}, {"restore", "places"}, nil, {"add", f.path("places")}, {"merge", "main"}, {"switch", "main"},
				{"merge", branch}, {"branch", "--delete", branch}, {"version", "prune", "places", "--keep", fmt.Sprint(3 * crowdSize)},
			} {
				if args == nil {
					text, err := os.ReadFile(f.path("places/a.csv"))
					if err != nil {
						return err
					}
					row := fmt.Sprintf("\n%d,POINT (%[1]d 1),", i)
					f.write(filepath.Join("places", "a.csv"), strings.Replace(string(text), row+"nobody", row+branch, 1))
				} else if r, err := f.spawn(nil, args...); err != nil || !r.Success {
					return fmt.Errorf("folder %d: firn %q: %v %w", i, args, r.Errors, err)
				}
			}
			return nil
		})
	}
	first := folders[0]
	first.ok(workers.Wait())
	if got := first.owners(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) || len(first.versions()) != crowdSize+1 {
		t.Fatalf("main has %v after %v", got, first.versions())
	}
	first.check("--fix")
}

func TestTheWorkOfADeletedBranchIsMergedOnlyOnce(t *testing.T) {
	for _, pruned := range []bool{false, true} {
		f := newFolder(t, t.TempDir())
		f.must("add", f.writeOwners("places/a.csv", "a"))
		f.must("switch", "-c", "first")
		f.must("add", f.writeOwners("places/a.csv", "a", "b", "c"))
		f.must("add", f.writeOwners("places/a.csv", "A", "b", "c"))
		f.must("switch", "main")
		f.must("merge", "first")
		f.must("branch", "--delete", "first")
		f.must("add", f.writeOwners("places/a.csv", "A", "", "C"))
		if pruned { // a user's tag spares only the branch's first version
			f.withCatalog(func(ctx context.Context, cat catalog.Catalog) {
				txn, err := lake.Begin(ctx, cat, []string{"portolake", "places"})
				f.ok(err)
				f.ok(errors.Join(txn.Tag("audit", txn.Base().SnapshotByName("first@1").SnapshotID), lake.Commit(ctx, txn)))
			})
			f.must("version", "prune", "places", "--keep", "1")
		}
		f.must("switch", "-c", "second")
		f.must("version", "rollback", "places", "first@1")
		f.must("restore", "places")
		f.must("add", f.writeOwners("places/a.csv", "a", "b", "c", "d"))
		f.must("switch", "main")
		f.must("merge", "second")
		if got := f.owners(); !slices.Equal(got, []string{"A", "C", "d"}) {
			t.Fatalf("the owners are %v", got)
		}
	}
}
