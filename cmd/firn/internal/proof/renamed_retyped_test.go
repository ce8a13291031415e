package proof

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

// A columnEdit is one or more saves of a file, each of which is added.
type columnEdit struct {
	name  string
	saves []string
	// rows are those that the edit gives a value in the column.
	rows map[string]string
}

func (e columnEdit) apply(f *folder) {
	for i, save := range e.saves {
		args := []string{"add", f.write("places/a.csv", save)}
		if i == 0 && strings.HasPrefix(save, "id,n") {
			args = append(args, "--rename-hint", "w:n")
		}
		f.must(args...)
	}
}

// A column that becomes text gets a new field id, so after a rename neither its id nor its name pairs the sides.
func TestARenamedColumnThatBecomesTextIsOneColumnInEveryMerge(t *testing.T) {
	const base, renamed, renamedText = "id,w\n1,1\n2,2\n", "id,n\n1,1\n2,2\n", "id,n\n1,1\n2,2\n3,y\n"
	rename, edit := columnEdit{"rename", []string{renamed}, nil}, columnEdit{"edit", []string{"id,w\n1,1\n2,6\n"}, map[string]string{"2": "6"}}
	retype := columnEdit{"retype", []string{base + "4,x\n"}, map[string]string{"4": "x"}}
	atOnce, inTurn := columnEdit{"at once", []string{renamedText}, map[string]string{"3": "y"}}, columnEdit{"in turn", []string{renamed, renamedText}, map[string]string{"3": "y"}}
	merges := map[string]func(t *testing.T, ana *folder, theirs, ours columnEdit){
		"branch": func(_ *testing.T, ana *folder, theirs, ours columnEdit) {
			ana.must("switch", "-c", "work")
			theirs.apply(ana)
			ana.must("switch", "main")
			ours.apply(ana)
			ana.must("merge", "work")
		},
		"add": func(t *testing.T, ana *folder, theirs, ours columnEdit) {
			ben := &folder{t, t.TempDir() + "/ben"}
			ana.ok(os.CopyFS(ben.root, os.DirFS(ana.root)))
			theirs.apply(ben)
			ours.apply(ana)
		},
	}
	for kind, merge := range merges {
		for _, pair := range [][2]columnEdit{{rename, retype}, {retype, rename}, {atOnce, edit}, {edit, atOnce}, {inTurn, edit}, {inTurn, retype}} {
			t.Run(fmt.Sprintf("%s/%s and %s", kind, pair[0].name, pair[1].name), func(t *testing.T) {
				dir := withSharedCatalog(t)
				ana := newFolder(t, dir)
				ana.must("add", ana.write("places/a.csv", base), "--key", "id")
				merge(t, ana, pair[0], pair[1])
				want, got := map[string]string{"1": "1", "2": "2"}, map[string]string{}
				maps.Copy(want, pair[0].rows)
				maps.Copy(want, pair[1].rows)
				columns, rows := ana.rows("")
				for _, row := range rows {
					got[row["id"]] = row["n"]
				}
				if slices.Contains(columns, "w") || len(rows) != len(want) || !maps.Equal(got, want) {
					t.Errorf("the table has %v", rows)
				}
			})
		}
	}
}
