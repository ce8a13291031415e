package proof

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"
)

// writeOwners writes a register in which row i has the ith owner, or is missing for "".
func (f *folder) writeOwners(name string, owners ...string) string {
	text := "id,wkt,owner\n"
	for i, owner := range owners {
		if owner != "" {
			text += fmt.Sprintf("%d,POINT (%[1]d 1),%s\n", i, owner)
		}
	}
	return f.write(name, text)
}

func (f *folder) owners() (owners []string) {
	_, rows := f.rows("")
	for _, row := range rows {
		owners = append(owners, row["owner"])
	}
	return owners
}

// threeEdits leaves a register whose rows were edited one by one, in a folder that knows only the first version.
func threeEdits(f *folder) {
	f.must("add", f.writeOwners("places/a.csv", "a", "b", "c"), "--key", "id")
	defer f.bookmark()()
	f.must("add", f.writeOwners("places/a.csv", "A", "b", "c"))
	f.must("add", f.writeOwners("places/a.csv", "A", "B", "c"))
}

func prepareMerge(f *folder) []string {
	threeEdits(f)
	return []string{"add", f.writeOwners("places/a.csv", "a", "b", "C")}
}

// checkNextEditMerges takes back the edit that was merged, which only the file's own base can show.
func checkNextEditMerges(f *folder) {
	f.must("add", f.writeOwners("places/a.csv", "a", "b", "c", "d"))
	if got := f.owners(); !slices.Equal(got, []string{"A", "B", "c", "d"}) {
		f.t.Fatalf("the next edit gave %v", got)
	}
	f.must("restore", "places")
	checkFolderIsClean(f)
}

// prepareResolve leaves an add stopped at one conflict, beside an edit that merges.
func prepareResolve(f *folder) []string {
	threeEdits(f)
	if r := f.run("add", f.writeOwners("places/a.csv", "mine", "b", "C")); r.Success {
		f.t.Fatalf("the add met no conflict")
	}
	return []string{"resolve", "--ours"}
}

func checkResolveIsFinished(f *folder) {
	if r := f.run("resolve"); r.Success {
		f.t.Fatalf("the add is still stopped")
	}
	f.must("add", f.writeOwners("places/a.csv", "mine", "b", "c"))
	if got := f.owners(); !slices.Equal(got, []string{"mine", "B", "c"}) {
		f.t.Fatalf("the next edit gave %v", got)
	}
	f.must("restore", "places")
	checkFolderIsClean(f)
}

func prepareRevert(f *folder) []string {
	threeEdits(f)
	return []string{"version", "revert", "places", "1.1.0"}
}

// sharedFolders gives some folders one catalog, and the same register.
func sharedFolders(t failer, dir string, count int, owners []string, flags ...string) (folders []*folder) {
	first := &folder{t, filepath.Join(dir, "0")}
	first.ok(os.Setenv("PYICEBERG_CATALOG__PORTOLAKE__URI", "sqlite:///"+dir+"/lake.db"))
	first.ok(os.Setenv("PYICEBERG_CATALOG__PORTOLAKE__WAREHOUSE", "file://"+dir+"/warehouse"))
	first.must("init", first.root)
	first.must(append([]string{"add", first.writeOwners("places/a.csv", owners...)}, flags...)...)
	for i := range count {
		if folders = append(folders, &folder{t, filepath.Join(dir, fmt.Sprint(i))}); i > 0 {
			first.ok(os.CopyFS(folders[i].root, os.DirFS(first.root)))
		}
	}
	return folders
}

func shareCatalog(t *testing.T) {
	t.Setenv("PYICEBERG_CATALOG__PORTOLAKE__URI", "") // so that it is put back
	t.Setenv("PYICEBERG_CATALOG__PORTOLAKE__WAREHOUSE", "")
}

// withSharedCatalog returns a new directory, which holds the one catalog that all the test's folders use.
func withSharedCatalog(t *testing.T) string {
	dir := t.TempDir()
	t.Setenv("PYICEBERG_CATALOG__PORTOLAKE__URI", "sqlite:///"+dir+"/lake.db")
	t.Setenv("PYICEBERG_CATALOG__PORTOLAKE__WAREHOUSE", "file://"+dir+"/warehouse")
	return dir
}

func TestEightFoldersEditOneFileAtOnce(t *testing.T) {
	const count = 8
	shareCatalog(t)
	before, want := slices.Repeat([]string{"nobody"}, count), strings.Fields("a b c d e f g h")
	folders := sharedFolders(t, t.TempDir(), count, before)
	var adds errgroup.Group
	for i, f := range folders {
		file := f.writeOwners("places/a.csv", slices.Concat(before[:i], want[i:i+1], before[i+1:])...)
		adds.Go(func() error {
			r, err := f.spawn(nil, "add", file)
			if err == nil && !r.Success {
				err = fmt.Errorf("folder %d: %v", i, r.Errors)
			}
			return err
		})
	}
	folders[0].ok(adds.Wait())
	if got, versions := folders[0].owners(), folders[0].versions(); !slices.Equal(got, want) || len(versions) != count+1 {
		t.Fatalf("the table has %v after %v", got, versions)
	}
	for _, f := range folders {
		f.must("restore", "places")
		checkFolderIsClean(f)
	}
}

// register is the model of one person's file: what it holds, and what it held when it was last added or restored.
type register struct {
	*folder
	file, base []string
}

// merged applies the file's edits to the table's rows, and lets one side win the conflicts.
func (r *register) merged(table []string, oursWin bool) (owners []string, conflict bool) {
	owners = slices.Clone(table)
	for i, ours := range r.file {
		bothChanged := ours != r.base[i] && table[i] != r.base[i] && table[i] != ours
		if conflict = conflict || bothChanged; ours != r.base[i] && (!bothChanged || oursWin) {
			owners[i] = ours
		}
	}
	return owners, conflict
}

func TestFoldersThatMergeFollowTheModel(t *testing.T) {
	quickly(t, 6, 25)
	shareCatalog(t)
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(parent, "office-")
		table := []string{"first", "a", "a", "a", "", ""}
		var people []*register
		for _, f := range sharedFolders(t, dir, 3, table, "--key", "id") {
			f.ok(err)
			people = append(people, &register{f, slices.Clone(table), slices.Clone(table)})
		}
		someone := func(t *rapid.T) *register { return people[rapid.IntRange(0, 2).Draw(t, "person")] }
		edit := func(t *rapid.T) {
			r := someone(t)
			r.file[rapid.IntRange(1, 5).Draw(t, "row")] = rapid.SampledFrom([]string{"", "a", "b", "c"}).Draw(t, "owner")
			r.writeOwners("places/a.csv", r.file...)
		}
		// run resolves any conflict, and returns the merged rows.
		run := func(t *rapid.T, r *register, args ...string) []string {
			choice := rapid.SampledFrom([]string{"--ours", "--theirs"}).Draw(t, "choice")
			owners, conflict := r.merged(table, choice == "--ours")
			if reply := r.run(args...); conflict != (!reply.Success && reply.Errors[0].Type == "MergeConflictError") {
				t.Fatalf("firn %v gave %v, with %v from %v on %v", args, reply.Errors, r.file, r.base, table)
			} else if conflict {
				r.must("resolve", choice)
			} else if !reply.Success && (args[0] != "restore" || !slices.Equal(r.base, table)) {
				t.Fatalf("firn %v: %v", args, reply.Errors)
			}
			return owners
		}
		add := func(t *rapid.T) {
			r := someone(t)
			table, r.base = run(t, r, "add", r.path("places")), slices.Clone(r.file)
		}
		t.Repeat(map[string]func(*rapid.T){
			"edit": edit, "edit again": edit, "add": add, "add again": add,
			"restore": func(t *rapid.T) {
				r := someone(t)
				r.file, r.base = run(t, r, "restore", "places"), slices.Clone(table)
				_, rows, err := readRows(r.path("places/a.csv"))
				r.ok(err)
				if got := len(rows); got != len(present(r.file)) || slices.ContainsFunc(rows, func(row map[string]string) bool { return r.file[row["id"][0]-'0'] != row["owner"] }) {
					t.Fatalf("the file has %v, not %v", rows, r.file)
				}
			},
			"": func(t *rapid.T) {
				if got := people[0].owners(); !slices.Equal(got, present(table)) {
					t.Fatalf("the table has %v, not %v", got, table)
				}
			},
		})
	})
}

func present(owners []string) []string {
	return slices.DeleteFunc(slices.Clone(owners), func(owner string) bool { return owner == "" })
}
