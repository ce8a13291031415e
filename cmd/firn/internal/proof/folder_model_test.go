package proof

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/firn/firn/project"
)

// office is two people who work on one collection, through a shared catalog or through a published one.
// It does not predict what Firn does. It holds each command to one rule: no row is doubled or lost
// unless the user said so.
type office struct {
	desks  [2]*desk
	site   string // empty if the catalog is shared
	pushed map[int64]int
	// recorded holds the rows that some version has had.
	recorded     map[int64]bool
	movedFrom    map[string][]int64 // the rows of renamed files, by their old paths
	lastID, made int64
}

func (o *office) freshRows(count int) (ids []int64) {
	for range count {
		o.lastID++
		ids = append(ids, o.lastID)
	}
	return ids
}

// freshName is sometimes one that has been used, so that paths get reused.
func (o *office) freshName(t *rapid.T, d *desk, extension string) string {
	o.made++
	name := rapid.SampledFrom([]string{"a", "b", "c", fmt.Sprint("f", o.made)}).Draw(t, "name") + extension
	if _, taken := d.files()[name]; taken {
		return fmt.Sprint("f", o.made, extension)
	}
	// To put other rows under a file's name is to edit it, and the file that moved away is then a copy.
	d.erase(o.movedFrom[d.path(name)])
	return name
}

func (o *office) desk(t *rapid.T) *desk {
	return o.desks[rapid.SampledFrom([]int{0, 0, 1}).Draw(t, "desk")]
}

func (o *office) file(t *rapid.T) (d *desk, name string, ids []int64) {
	d = o.desk(t)
	files := d.files()
	if len(files) == 0 {
		t.Skip("no file")
	}
	name = rapid.SampledFrom(slices.Sorted(maps.Keys(files))).Draw(t, "file")
	return d, name, files[name]
}

func (o *office) create(t *rapid.T) {
	d := o.desk(t)
	d.save(o.freshName(t, d, ".csv"), o.freshRows(6))
}

func (o *office) edit(t *rapid.T) {
	d, name, ids := o.file(t)
	if rapid.Bool().Draw(t, "replaces a row") && len(ids) > 0 {
		d.erase(ids[:1])
		ids = ids[1:]
	}
	d.save(name, append(ids, o.freshRows(1)...))
}

func (o *office) rename(t *rapid.T) {
	d, name, ids := o.file(t)
	o.movedFrom[d.path(name)] = append(o.movedFrom[d.path(name)], ids...)
	d.ok(os.Rename(d.path("places/"+name), d.path("places/"+o.freshName(t, d, filepath.Ext(name)))))
}

func (o *office) copy(t *rapid.T) {
	d, name, _ := o.file(t)
	content, err := os.ReadFile(d.path("places/" + name))
	d.ok(err)
	d.write("places/"+o.freshName(t, d, filepath.Ext(name)), string(content))
}

func (o *office) delete(t *rapid.T) {
	d, name, ids := o.file(t)
	d.erase(ids)
	d.ok(os.Remove(d.path("places/" + name)))
}

func (o *office) export(t *rapid.T) {
	d := o.desk(t)
	if len(d.table()) == 0 {
		t.Skip("no rows")
	}
	o.command(t, d, "export", "places", "-o", d.path("places/"+o.freshName(t, d, ".csv")))
}

func (o *office) loseIndex(t *rapid.T) {
	d := o.desk(t)
	d.ok(os.RemoveAll(d.path(".portolan/index")))
}

func (o *office) addFolder(t *rapid.T) {
	d := o.desk(t)
	if !o.command(t, d, "add", d.path("places")) {
		return
	}
	for _, file := range d.status() {
		if slices.Contains([]project.State{project.Modified, project.Renamed, project.Untracked, project.Conflict}, file.State) {
			t.Fatalf("after the add, %s is %s", file.Path, file.State)
		}
	}
}

func (o *office) addWildcard(t *rapid.T) {
	d, _, _ := o.file(t)
	args := []string{"add"}
	for _, name := range slices.Sorted(maps.Keys(d.files())) {
		args = append(args, d.path("places/"+name))
	}
	o.command(t, d, args...)
}

func (o *office) addFile(t *rapid.T) {
	d, name, _ := o.file(t)
	args := []string{"add", d.path("places/" + name)}
	switch table := d.table(); rapid.IntRange(0, 3).Draw(t, "answer") {
	case 0:
		args = append(args, "--new")
	case 1:
		if len(table) > 0 {
			old := rapid.SampledFrom(slices.Sorted(maps.Keys(table))).Draw(t, "old")
			o.answered(t, d, table[old], append(args, "--replace", d.path("places/"+old))...)
			return
		}
	}
	o.command(t, d, args...)
}

func (o *office) remove(t *rapid.T) {
	d, name, ids := o.file(t)
	o.answered(t, d, ids, "rm", d.path("places/"+name), rapid.SampledFrom([]string{"--keep", "--force"}).Draw(t, "flag"))
}

// answered runs a command by which the user gives up some rows, if it succeeds.
func (o *office) answered(t *rapid.T, d *desk, ids []int64, args ...string) {
	before := maps.Clone(d.erased)
	if d.erase(ids); !o.command(t, d, args...) {
		d.erased = before
	}
}

func (o *office) bump(t *rapid.T) {
	o.made++
	o.command(t, o.desk(t), "version", "bump", "places", fmt.Sprint(100+o.made, ".0.0"), "--yes")
}

func (o *office) rollBack(t *rapid.T) {
	d := o.desk(t)
	version := rapid.SampledFrom(d.versions()).Draw(t, "version")
	d.run("version", "rollback", "places", strings.TrimSuffix(version, "*")) // a clone has the earlier ones without data
}

func (o *office) prune(t *rapid.T) {
	o.command(t, o.desk(t), "version", "prune", "places", "--keep", "2")
}

func (o *office) restore(t *rapid.T) {
	d := o.desk(t)
	force := rapid.IntRange(0, 3).Draw(t, "force") == 0
	args := []string{"restore", "places"}
	if force {
		args = append(args, "--force")
	}
	if done := o.command(t, d, args...); !done && force {
		t.Fatal("restore --force failed")
	} else if done {
		for _, file := range d.status() {
			if keptEdits := file.State == project.Modified && !force; file.Key != "" && file.State != project.Tracked && !keptEdits {
				t.Fatalf("after the restore, %s is %s", file.Path, file.State)
			}
		}
	}
}

func (o *office) share(t *rapid.T) {
	d := o.desk(t)
	if o.site == "" {
		t.Skip("the catalog is shared")
	}
	if rapid.Bool().Draw(t, "push") {
		if o.command(t, d, "push", o.site) {
			o.pushed = counts(d.table())
		}
		return
	}
	before, files, own := d.versions(), d.files(), counts(d.table())
	r := d.run("pull", o.site)
	t.Logf("firn pull: %v %v", r.Data.Collections, r.Errors)
	o.checkFiles(t, d, files)
	switch got := counts(d.table()); {
	case slices.Equal(before, d.versions()):
	case len(r.Data.Collections) == 0 || r.Data.Collections[0].SyncState == "diverged": // a pull that stops at a file does not say whether it merged
		o.checkMerged(t, own, got)
	case !maps.Equal(got, o.pushed):
		t.Fatalf("the pull gave %v, but %v was pushed", got, o.pushed)
	}
}

// checkMerged holds a pull that merges to the rows of both sides. The model of pulls knows exactly what it should give.
func (o *office) checkMerged(t *rapid.T, own, got map[int64]int) {
	for id := range o.lastID + 1 {
		mayGo := o.desks[0].erased[id] || o.desks[1].erased[id] || own[id] == 0 || o.pushed[id] == 0
		if got[id] > own[id]+o.pushed[id] || got[id] == 0 && !mayGo {
			t.Fatalf("the pull merged %v and %v into %v", own, o.pushed, got)
		}
	}
}

// command runs a command, holds it to the rule, and reports whether it succeeded.
func (o *office) command(t *rapid.T, d *desk, args ...string) bool {
	table, files := d.table(), d.files()
	r := d.run(args...)
	t.Logf("firn %v: %v", args, r.Errors)
	after := d.table()
	if !slices.Contains(args, "--force") || args[0] == "rm" {
		o.checkFiles(t, d, files)
	}
	was, is := counts(table), counts(after)
	if !r.Success {
		if message := r.Errors[0].Message; !maps.Equal(was, is) || !strings.Contains(message, "--") && !strings.Contains(message, "Add only one") {
			t.Fatalf("a failure must change nothing and name the way out: %s", message)
		}
		return false
	}
	for id := range was {
		if is[id] == 0 && !d.erased[id] {
			t.Fatalf("row %d is lost: the table went from %v to %v", id, table, after)
		}
	}
	for id, count := range is {
		if o.recorded[id] = true; count > max(was[id], 1) && !slices.Contains(args, "--new") && isCaught(id, table, after) {
			t.Fatalf("row %d is doubled: the table went from %v to %v", id, table, after)
		}
	}
	for _, file := range d.status() {
		if got := d.files()[file.Path]; file.State == project.Tracked && !slices.Equal(got, after[file.Key]) {
			t.Fatalf("%s is called tracked, but holds %v and not %v", file.Path, got, after[file.Key])
		}
	}
	return true
}

// isCaught reports whether a row was doubled by a new asset that repeats most of another. Without a
// key, nothing tells a few equal rows from a mistake, and a tracked file is the user's to fill.
func isCaught(id int64, before, after map[string][]int64) bool {
	for key, ids := range after {
		if _, old := before[key]; old || !slices.Contains(ids, id) || len(after) <= len(before) {
			continue
		}
		for other, theirs := range after {
			shared := len(slices.DeleteFunc(slices.Clone(theirs), func(id int64) bool { return !slices.Contains(ids, id) }))
			if other != key && 4*shared >= 3*len(theirs) {
				return true
			}
		}
	}
	return false
}

// checkFiles fails if a row that no version has is gone from the folder, and forgives the rows that have come back.
func (o *office) checkFiles(t *rapid.T, d *desk, before map[string][]int64) {
	was, is := counts(before), counts(d.files())
	for id := range was {
		if is[id] == 0 && !o.recorded[id] {
			t.Fatalf("row %d was only in a working file, and is gone", id)
		}
	}
	for id, count := range is {
		if was[id] == 0 && count > 0 && d.holdsTracked(id) {
			delete(d.erased, id)
		}
	}
}

func (d *desk) holdsTracked(id int64) bool {
	files := d.files()
	return slices.ContainsFunc(d.status(), func(file project.WorkingFile) bool {
		return file.State == project.Tracked && slices.Contains(files[file.Path], id)
	})
}

func newOffice(t *rapid.T, parent string) *office {
	o := &office{recorded: map[int64]bool{}, movedFrom: map[string][]int64{}}
	dir, err := os.MkdirTemp(parent, "office-")
	settings := map[string]string{"URI": "sqlite:///" + dir + "/lake.db", "WAREHOUSE": "file://" + dir + "/warehouse"}
	if rapid.Bool().Draw(t, "published") {
		o.site, settings = filepath.Join(dir, "site"), map[string]string{"URI": "", "WAREHOUSE": ""}
	}
	first := &desk{&folder{t, filepath.Join(dir, "ana")}, map[int64]bool{}}
	second := &desk{&folder{t, filepath.Join(dir, "ben")}, map[int64]bool{}}
	first.ok(err)
	for key, value := range settings {
		if key = "PYICEBERG_CATALOG__PORTOLAKE__" + key; value == "" {
			first.ok(os.Unsetenv(key))
		} else {
			first.ok(os.Setenv(key, value))
		}
	}
	first.must("init", first.root)
	first.save("a.csv", o.freshRows(6))
	first.save("b.csv", o.freshRows(6))
	first.must("add", first.path("places"))
	for id := range o.lastID {
		o.recorded[id+1] = true
	}
	if o.desks, o.pushed = [2]*desk{first, second}, counts(first.table()); o.site != "" {
		first.must("push", o.site)
		second.must("clone", o.site, second.root)
	} else { // as Git would
		second.ok(os.CopyFS(second.root, os.DirFS(first.root)))
		second.ok(os.RemoveAll(second.path(".portolan/index")))
	}
	return o
}

func TestNoCommandDoublesOrLosesARow(t *testing.T) {
	quickly(t, 12, 30)
	t.Setenv("PYICEBERG_CATALOG__PORTOLAKE__URI", "") // so that it is put back
	t.Setenv("PYICEBERG_CATALOG__PORTOLAKE__WAREHOUSE", "")
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		o := newOffice(t, parent)
		t.Repeat(map[string]func(*rapid.T){
			"create": o.create, "edit": o.edit, "edit again": o.edit, "rename": o.rename, "copy": o.copy, "delete": o.delete, "export": o.export,
			"lose the index": o.loseIndex, "add folder": o.addFolder, "add folder again": o.addFolder, "add wildcard": o.addWildcard, "add file": o.addFile,
			"add file again": o.addFile, "rm": o.remove, "bump": o.bump, "rollback": o.rollBack, "prune": o.prune, "restore": o.restore,
			"push or pull": o.share, "push or pull again": o.share,
		})
		for _, d := range o.desks {
			d.check("--fix")
		}
	})
}
