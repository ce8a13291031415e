package proof

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const (
	teamFile     = "places/a.csv"
	teamDocument = "places/collection.json"
)

// team is some Git clones of a project, with one remote and one catalog.
type team struct {
	lineage
	t       *rapid.T
	dir     string
	clones  []*clone
	table   sheet
	numbers map[string]string // of the versions, by their text
	// parents holds the rows that the table had before each version, by the version's text.
	parents map[string]map[string]string
	// reverted holds the rows that 'git revert' has changed. Once that is merged or cloned, it is equally an edit and an older version.
	reverted map[string]bool
	tally    map[string]int
}

type clone struct {
	*folder
	*team
}

func newTeam(t *rapid.T, parent string, tally map[string]int) *team {
	dir, err := os.MkdirTemp(parent, "team-")
	m := &team{
		lineage: lineage{map[string]sheet{}, map[string]*revision{}},
		t:       t, dir: dir, table: sheet{}, numbers: map[string]string{}, reverted: map[string]bool{}, tally: tally,
		parents: map[string]map[string]string{},
	}
	first := &clone{&folder{t, filepath.Join(dir, "first")}, m}
	first.ok(err)
	first.ok(os.Setenv("PYICEBERG_CATALOG__PORTOLAKE__URI", "sqlite:///"+dir+"/lake.db"))
	first.ok(os.Setenv("PYICEBERG_CATALOG__PORTOLAKE__WAREHOUSE", "file://"+dir+"/warehouse"))
	first.must("init", first.root)
	for id := 100; id < 900; id += 100 {
		m.table[fmt.Sprint(id)] = m.revise(nil)
	}
	m.remember(m.table)
	m.table.markAdded()
	add := []string{"add", first.write(teamFile, sheetText(m.table.values()))}
	if rapid.Bool().Draw(t, "keyed") {
		add = append(add, "--key", "id")
	}
	first.must(add...)
	m.numbers[first.read(teamFile)] = first.currentVersion("places")
	first.git("init", "-b", "main")
	first.commit()
	first.git("clone", "--bare", ".", "../remote")
	first.git("remote", "add", "origin", "../remote")
	first.git("fetch")
	m.clones = []*clone{first}
	for range rapid.IntRange(1, 2).Draw(t, "colleagues") {
		m.clones = append(m.clones, first.cloneAfresh())
	}
	return m
}

func (m *team) maybe(label string) bool { return rapid.Bool().Draw(m.t, label) }

// git runs a command that Git may refuse, as it does for people.
func (c *clone) git(args ...string) (out string, ok bool) {
	cmd := exec.Command("git", append([]string{"-C", c.root, "-c", "gc.auto=0", "-c", "maintenance.auto=false"}, args...)...)
	text, err := cmd.Output()
	if args[0] != "show" {
		c.team.t.Logf("%s: git %s: %v", filepath.Base(c.root), strings.Join(args, " "), err)
	}
	return string(text), err == nil
}

func (c *clone) firn(args ...string) reply {
	r := c.run(args...)
	c.team.t.Logf("%s: firn %s: %v", filepath.Base(c.root), args[0], r.Errors)
	return r
}

func (c *clone) file() sheet { return c.of(c.read(teamFile)) }

func (c *clone) fileAt(commit string, sources ...sheet) sheet {
	text, _ := c.git("show", commit+":"+teamFile)
	return c.of(text, sources...)
}

func (c *clone) cloneAfresh(flags ...string) *clone {
	root, err := os.MkdirTemp(c.dir, "clone-")
	c.ok(err)
	c.git(append([]string{"clone", "--template=", "file://" + c.dir + "/remote", root}, flags...)...)
	return &clone{&folder{c.team.t, root}, c.team}
}

func (c *clone) edit() {
	file := maps.Clone(c.file())
	ids := slices.Sorted(maps.Keys(file.values()))
	id, edit := "1", "insert" // merged removals can leave no row
	if len(ids) > 0 {
		id, edit = rapid.SampledFrom(ids).Draw(c.team.t, "row"), rapid.SampledFrom([]string{"change", "insert", "remove"}).Draw(c.team.t, "edit")
	}
	switch edit {
	case "insert":
		file[fmt.Sprint(id[:1], 10+len(c.revisions))] = c.revise(nil)
	case "remove":
		was := file[id]
		if file[id] = (&revision{parent: was}); len(ids) > 2 && c.remember(file) {
			break
		}
		file[id] = c.revise(was)
	default:
		file[id] = c.revise(file[id])
	}
	c.remember(file)
	c.write(teamFile, sheetText(file.values()))
	c.team.t.Logf("%s: edit: %v", filepath.Base(c.root), file.values())
}

func (c *clone) commit() {
	c.git("add", "--all")
	c.git("commit", "-m", "Work")
}

func (c *clone) tableValues() map[string]string {
	_, rows := c.rows("")
	values := map[string]string{}
	for _, row := range rows {
		values[row["id"]] += row["v"]
	}
	return values
}

// expect compares rows with the model's, and returns them as the model's.
func (c *clone) expect(what string, got map[string]string, want sheet) sheet {
	want = maps.Clone(want)
	for id := range c.reverted {
		if want[id] = c.revisions[got[id]]; want[id] == nil && got[id] != "" {
			want[id] = &revision{value: got[id], added: true}
		}
	}
	if !maps.Equal(got, want.values()) {
		c.team.t.Fatalf("%s has\n%v, not\n%v\nThe table had\n%v", what, got, want.values(), c.table.values())
	}
	return want
}

// tryAdd returns the type of the error with which the add refused, if any.
func (c *clone) tryAdd(flags ...string) string {
	text, file := c.read(teamFile), c.file()
	want, conflict := file.mergedInto(c.table)
	r := c.firn(append([]string{"add", c.path(teamFile)}, flags...)...)
	got := c.tableValues()
	if c.read(teamFile) != text {
		c.team.t.Fatalf("the add changed the file")
	}
	if !r.Success {
		if !maps.Equal(got, c.table.values()) || !regexp.MustCompile(`'firn |--force`).MatchString(r.Errors[0].Message) {
			c.team.t.Fatalf("the add changed the table, or named no way out: %v", r.Errors)
		}
		c.run("resolve", "--abort")
		return r.Errors[0].Type
	}
	if conflict && len(c.reverted) == 0 {
		c.team.t.Fatalf("the add met no conflict between\n%v and\n%v from\n%v", file.values(), c.table.values(), file.base().values())
	}
	if !maps.Equal(got, c.table.values()) {
		c.parents[sheetText(got)] = c.table.values()
	}
	c.table = c.expect("the table", got, want)
	file.markAdded()
	c.remember(c.table)
	c.numbers[sheetText(got)] = c.currentVersion("places")
	return ""
}

// These are the types of the errors for edits that contradict each other, and for an unedited file from an older version.
const mergeConflict, leftOut = "MergeConflictError", "Error"

func (c *clone) hasNoEdits() bool { return maps.Equal(c.file().values(), c.file().base().values()) }

func (c *clone) add() {
	refusal := c.tryAdd()
	if c.tally["adds"]++; refusal == "" || refusal == mergeConflict || refusal == leftOut && c.hasNoEdits() {
		return
	}
	c.tally["adds without a base"]++
	version := c.numbers[sheetText(c.file().base().values())]
	if version == "" || !c.maybe("name the base") {
		if c.maybe("give the edits up") { // or most later adds would stop as well, and test nothing
			c.restore("--force")
		}
		return
	}
	c.tally["adds with --base"]++
	if refusal := c.tryAdd("--base", version); refusal != "" && refusal != mergeConflict && (refusal != leftOut || !c.hasNoEdits()) {
		c.team.t.Fatalf("the add refused the true base, %s", version)
	}
}

func (c *clone) restore(flags ...string) {
	text, want := c.read(teamFile), c.table
	if len(flags) == 0 {
		want, _ = c.file().mergedInto(c.table)
	}
	if !c.firn(append([]string{"restore", "places"}, flags...)...).Success {
		c.run("resolve", "--abort")
	}
	if c.read(teamFile) != text {
		c.remember(c.expect("the restored file", sheetValues(c.read(teamFile)), want))
	}
}

// resolve settles Git's conflicts as a careful person would. It reports false if both sides changed one row, or if
// the person adds one side's whole file and gives up.
func (c *clone) resolve() bool {
	unmerged, _ := c.git("diff", "--name-only", "--diff-filter=U")
	if _, rebasing := c.git("rev-parse", "--verify", "--quiet", "REBASE_HEAD"); strings.Contains(unmerged, teamFile) && !rebasing && c.maybe("take a side") {
		c.git("checkout", rapid.SampledFrom([]string{"--ours", "--theirs"}).Draw(c.team.t, "file"), teamFile)
		c.git("checkout", rapid.SampledFrom([]string{"--ours", "--theirs"}).Draw(c.team.t, "document"), teamDocument)
		c.addAtOnce()
		return false
	}
	if strings.Contains(unmerged, teamFile) {
		var sides [3]map[string]string
		for i := range sides {
			text, _ := c.git("show", fmt.Sprintf(":%d:%s", i+1, teamFile))
			sides[i] = sheetValues(text)
		}
		base, ours, theirs := sides[0], sides[1], sides[2]
		for _, id := range slices.Concat(slices.Collect(maps.Keys(base)), slices.Collect(maps.Keys(theirs))) {
			if theirs[id] != base[id] && ours[id] != base[id] && ours[id] != theirs[id] {
				return false
			} else if theirs[id] != base[id] {
				ours[id] = theirs[id]
			}
		}
		c.write(teamFile, sheetText(ours))
	}
	if strings.Contains(unmerged, teamDocument) {
		c.git("checkout", rapid.SampledFrom([]string{"--ours", "--theirs"}).Draw(c.team.t, "document"), teamDocument)
	}
	if unmerged != "" {
		c.git("add", "--all")
	}
	return unmerged != ""
}

func (c *clone) pull(how string) {
	ours := c.file()
	before, _ := c.git("rev-parse", "HEAD")
	_, done := c.git("pull", "--no-edit", map[string]string{"merge": "--no-rebase", "rebase": "--rebase"}[how], "origin", "main")
	for !done && c.resolve() {
		_, done = c.git(how, "--continue")
	}
	if !done {
		c.git(how, "--abort")
		return
	}
	theirs := c.fileAt("origin/main")
	commits, _ := c.git("rev-list", "origin/main..HEAD")
	for _, commit := range strings.Fields(commits) {
		if c.fileAt(commit, ours, theirs) == nil { // Git's merge of lines has repeated a row, and the person notices
			c.git("reset", "--hard", strings.TrimSpace(before))
			return
		}
	}
}

func (c *clone) pop() {
	if _, stashed := c.git("rev-parse", "--verify", "--quiet", "stash"); !stashed {
		return
	}
	ours, theirs := c.file(), c.fileAt("stash")
	if _, done := c.git("stash", "pop"); !done {
		if !c.resolve() {
			c.git("reset", "--hard")
		}
		c.git("stash", "drop")
	}
	if c.of(c.read(teamFile), ours, theirs) == nil {
		c.git("reset", "--hard")
	}
}

// hasParent is false on a first commit, which cannot be reverted or amended without losing the project.
func (c *clone) hasParent() bool {
	_, found := c.git("rev-parse", "--verify", "--quiet", "HEAD~")
	return found
}

func (c *clone) amend() {
	if c.hasParent() {
		c.git("commit", "--all", "--amend", "--no-edit")
	}
}

func (c *clone) revert() {
	if !c.hasParent() {
		return
	}
	before := c.file()
	if _, done := c.git("revert", "--no-edit", "HEAD"); done {
		after := c.file()
		for _, id := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
			if before[id].text() != after[id].text() {
				c.reverted[id] = true
			}
		}
	}
}

func (c *clone) older() string {
	return rapid.SampledFrom([]string{"HEAD", "HEAD~", "HEAD~2", "origin/main"}).Draw(c.team.t, "commit")
}

// checkOutFile goes on to an add at once. Git keeps no trace of such a checkout once the file is staged again, so from then
// on it is an edit like any other.
func (c *clone) checkOutFile() {
	c.git("checkout", c.older(), "--", rapid.SampledFrom([]string{teamFile, "places"}).Draw(c.team.t, "path"))
	c.addAtOnce()
}

// restoreFolder leaves no record in Git, so Firn can notice it only if the document changes too.
func (c *clone) restoreFolder() {
	commit := c.older()
	if document, found := c.git("show", commit+":"+teamDocument); found && document != c.read(teamDocument) {
		c.git("restore", "--source", commit, "places")
		c.addAtOnce()
	}
}

func (c *clone) addAtOnce() {
	if c.maybe("status") {
		c.firn("status")
	}
	if c.maybe("edit") {
		c.edit()
	}
	c.add()
	c.git("reset", "--hard")
}

func (c *clone) steps() map[string]func() {
	git := func(args ...string) func() { return func() { c.git(args...) } }
	push := git("push", "origin", "HEAD:main")
	either := func(label string, of ...string) string { return rapid.SampledFrom(of).Draw(c.team.t, label) }
	pull := func() { c.pull(either("pull", "merge", "rebase")) }
	return map[string]func(){
		"edit": c.edit, "add": c.add, "commit": c.commit, "push": push, "pull": pull, "pop": c.pop, "revert": c.revert,
		"edit and add":      func() { c.edit(); c.add() },
		"edit and commit":   func() { c.edit(); c.commit() },
		"add and share":     func() { c.edit(); c.add(); c.commit(); pull(); push() },
		"share":             func() { c.commit(); pull(); push() },
		"pull around edits": func() { c.git("stash"); pull(); c.pop() },
		"status":            func() { c.firn("status") },
		"check":             func() { c.firn("check", "--fix") },
		"restore":           func() { c.restore() },
		"discard":           func() { c.restore("--force") },
		"lose the index":    func() { c.ok(os.RemoveAll(c.path(".portolan/index"))) },
		"stage":             git("add", "--all"),
		"amend":             c.amend,
		"stash":             git("stash"),
		"commit one file":   func() { c.git("commit", "-m", "Part", either("file", teamFile, teamDocument)) },
		"checkout":          func() { c.git("checkout", either("branch", "main", "HEAD~", "HEAD~2")) },
		"checkout all":      git("checkout", "HEAD", "--", "."),
		"restore folder":    c.restoreFolder,
		"checkout file":     c.checkOutFile,
		"reset":             func() { c.git("reset", either("mode", "--hard", "--mixed", "--soft"), c.older()) },
		"clone":             func() { *c = *c.cloneAfresh(either("depth", "--no-tags", "--depth=1")) },
	}
}

// playInGit runs histories of a team, and logs what they came to.
func playInGit(t *testing.T, play func(*rapid.T, *team)) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("Git is not installed")
	}
	shareCatalog(t)
	for name, value := range map[string]string{
		"AUTHOR_NAME": "Ana", "AUTHOR_EMAIL": "ana@example.org", "COMMITTER_NAME": "Ana", "COMMITTER_EMAIL": "ana@example.org",
		"AUTHOR_DATE": "2020-01-01T00:00:00Z", "COMMITTER_DATE": "2020-01-01T00:00:00Z", // so that a seed gives the same order of commits
		"EDITOR": "true", "CONFIG_NOSYSTEM": "1", "CONFIG_GLOBAL": os.DevNull,
	} {
		t.Setenv("GIT_"+name, value)
	}
	parent, tally := t.TempDir(), map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		m := newTeam(t, parent, tally)
		defer os.RemoveAll(m.dir)
		tally["histories"]++
		play(t, m)
	})
	t.Log(tally)
}

func (m *team) someone() *clone {
	return m.clones[rapid.IntRange(0, len(m.clones)-1).Draw(m.t, "person")]
}

func TestAddsAfterGitFollowTheModel(t *testing.T) {
	quickly(t, 10, 12)
	playInGit(t, func(t *rapid.T, m *team) {
		t.Repeat(map[string]func(*rapid.T){"turn": func(t *rapid.T) {
			c := m.someone()
			steps := c.steps()
			names := slices.Sorted(maps.Keys(steps))
			for range 3 {
				// Rapid favours small numbers, and so would favour the first names.
				steps[names[rapid.Uint32().Draw(t, "step")*2654435761>>8%uint32(len(names))]]()
			}
			if m.maybe("finish with an add") {
				c.edit()
				c.add()
			}
		}})
	})
}

func TestEverydayGitNeedsNoBase(t *testing.T) {
	quickly(t, 3, 4)
	playInGit(t, func(t *rapid.T, m *team) {
		t.Repeat(map[string]func(*rapid.T){"turn": func(t *rapid.T) {
			c := m.someone()
			if m.maybe("clone") {
				*c = *c.cloneAfresh(rapid.SampledFrom([]string{"--no-tags", "--depth=1"}).Draw(t, "depth"))
			}
			c.pull("rebase")
			if m.maybe("status") {
				c.firn("status")
			}
			if m.maybe("a colleague adds meanwhile") {
				other := c.cloneAfresh()
				other.addEveryday()
			}
			c.addEveryday()
			c.restore("--force")
			c.commit()
			c.git("push", "origin", "HEAD:main")
		}})
	})
}

// addEveryday allows one refusal: a committed edit of what the last version changed may be a conflict that was settled against it.
func (c *clone) addEveryday() {
	c.edit()
	committed := c.maybe("commit first")
	if committed {
		c.commit()
	}
	c.tally["adds"]++
	refusal := c.tryAdd()
	if refusal != "" && refusal != mergeConflict && committed && c.editsLastChange() {
		c.tally["adds with --base"]++
		refusal = c.tryAdd("--base", c.numbers[sheetText(c.file().base().values())])
	}
	if refusal != "" && refusal != mergeConflict {
		c.team.t.Fatalf("an everyday add was refused")
	}
}

func (c *clone) editsLastChange() bool {
	file, base := c.file().values(), c.file().base().values()
	parent, known := c.parents[sheetText(base)]
	return known && slices.ContainsFunc(slices.Collect(maps.Keys(base)), func(id string) bool { return file[id] != base[id] && parent[id] != base[id] })
}
