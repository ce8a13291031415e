package proof

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// cells are a row's owner, note and zone. The zone is a column that either side may add.
type cells [3]string

// commit is the model of a version on any branch.
type commit struct {
	rows       map[int]cells
	hasZone    bool
	migrations int
	// ancestors holds the places in the history of all that it includes, its own too.
	ancestors map[int]bool
}

// branchModel keeps the whole graph of versions, and never prunes it.
type branchModel struct {
	*folder
	history []commit
	heads   map[string]int
	named   map[string]int // the versions of branches
	on      string
	edits   int
	files   int // of migrations
}

// Rows below this id are in a.csv, and the others in b.csv. The first of each stays, so that neither is empty.
const firstOfB, branchRows = 5, 9

func (m *branchModel) head() commit { return m.history[m.heads[m.on]] }

func (m *branchModel) record(next commit, parents ...commit) {
	next.ancestors = map[int]bool{len(m.history): true}
	for _, parent := range parents {
		maps.Copy(next.ancestors, parent.ancestors)
	}
	m.heads[m.on], m.history = len(m.history), append(m.history, next)
	if m.on != "main" {
		m.named[m.currentVersion("places")] = m.heads[m.on]
	}
}

func (m *branchModel) save(c commit) {
	for name, ids := range map[string][2]int{"a.csv": {0, firstOfB}, "b.csv": {firstOfB, branchRows}} {
		width := 2
		if c.hasZone {
			width++
		}
		text := "id,wkt," + strings.Join([]string{"owner", "note", "zone"}[:width], ",") + "\n"
		for id := ids[0]; id < ids[1]; id++ {
			if row, ok := c.rows[id]; ok {
				text += fmt.Sprintf("%d,POINT (%[1]d 1),%s\n", id, strings.Join(row[:width], ","))
			}
		}
		m.write("places/"+name, text)
	}
}

func (m *branchModel) edit(t *rapid.T) {
	next := m.head()
	next.rows = maps.Clone(next.rows)
	for range rapid.IntRange(1, 2).Draw(t, "edits") {
		m.edits++
		id, column := rapid.IntRange(0, branchRows-1).Draw(t, "row"), rapid.IntRange(-1, 2).Draw(t, "column")
		row, exists := next.rows[id]
		if value := fmt.Sprint("v", m.edits); column < 0 && exists && id%firstOfB != 0 {
			delete(next.rows, id)
		} else if column = max(column, 0); exists {
			row[column], next.hasZone = value, next.hasZone || column == 2
			next.rows[id] = row
		} else {
			next.rows[id] = cells{value, "new"}
		}
	}
	if maps.Equal(next.rows, m.head().rows) {
		t.Skip("the edits cancel out")
	}
	m.save(next)
	m.must("add", m.path("places"))
	m.record(next, m.head())
}

func (m *branchModel) other(t *rapid.T) string {
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(m.heads)), func(name string) bool { return name == m.on })
	if len(others) == 0 {
		t.Skip("no other branch")
	}
	return rapid.SampledFrom(others).Draw(t, "branch")
}

func (m *branchModel) create(t *rapid.T) {
	if len(m.heads) > 2 {
		t.Skip("enough branches")
	}
	name := "a" // the names of deleted branches come back
	if _, taken := m.heads[name]; taken {
		name = "b"
	}
	m.must("switch", "-c", name)
	m.heads[name], m.on = m.heads[m.on], name
}

func (m *branchModel) switchBranch(t *rapid.T) {
	m.on = m.other(t)
	m.must("switch", m.on)
}

func (m *branchModel) deleteBranch(t *rapid.T) {
	name := m.other(t)
	if name == "main" {
		t.Skip("main stays")
	}
	merged := m.head().ancestors[m.heads[name]] || m.history[m.heads["main"]].ancestors[m.heads[name]]
	if r := m.run("branch", "--delete", name); r.Success != merged {
		t.Fatalf("deleting %s, for which merged is %v: %v", name, merged, r.Errors)
	} else if !r.Success {
		m.must("branch", "--delete", name, "--force")
	}
	delete(m.heads, name)
}

// rollBack puts the branch on any kept version of a branch, which may have been deleted.
func (m *branchModel) rollBack(t *rapid.T) {
	if m.on == "main" || len(m.named) == 0 {
		t.Skip("only branches roll back")
	}
	name := rapid.SampledFrom(slices.Sorted(maps.Keys(m.named))).Draw(t, "version")
	if r := m.run("version", "rollback", "places", name); !r.Success && !strings.Contains(r.Errors[0].Message, "has no version") {
		t.Fatalf("rolling back to %s: %v", name, r.Errors)
	} else if r.Success {
		m.heads[m.on] = m.named[name]
		m.must("restore", "places", "--force", "--asset", "a.csv", "--asset", "b.csv")
	}
}

// mergeRow returns nil for a row that is deleted. Without a choice, the base wins a conflict.
func mergeRow(base, ours, theirs *cells, baseHasZone bool, choice string) (_ *cells, conflict bool) {
	winner := map[string]*cells{"": base, "--ours": ours, "--theirs": theirs}[choice]
	switch kept := ours; {
	case ours == nil && theirs == nil:
		return nil, false
	case base == nil && ours == nil:
		return theirs, false
	case base == nil && theirs == nil:
		return ours, false
	case ours == nil || theirs == nil:
		if kept == nil {
			kept = theirs
		}
		if *kept == *base || !baseHasZone && kept[0] == base[0] && kept[1] == base[1] {
			return nil, false
		}
		if choice == "" && !baseHasZone {
			return &cells{base[0], base[1], kept[2]}, true
		}
		return winner, true
	case winner == nil && *ours != *theirs:
		return nil, true
	case base == nil:
		base = &cells{}
	}
	row := *ours
	for i := range row {
		if ours[i] != theirs[i] && ours[i] != base[i] && theirs[i] != base[i] {
			row[i], conflict = winner[i], true
		} else if ours[i] == base[i] {
			row[i] = theirs[i]
		}
	}
	return &row, conflict
}

func (c commit) row(id int) *cells {
	if row, ok := c.rows[id]; ok {
		return &row
	}
	return nil
}

// base merges the last commits that two both include.
func (m *branchModel) base(t *rapid.T, ours, theirs commit) (base commit) {
	for at, c := range slices.Backward(m.history) {
		if !ours.ancestors[at] || !theirs.ancestors[at] || base.ancestors[at] {
			continue
		} else if base.ancestors != nil {
			c, _ = m.merged(t, base, c, "")
		}
		base = c
	}
	return base
}

func (m *branchModel) merged(t *rapid.T, ours, theirs commit, choice string) (next commit, conflicts bool) {
	base := m.base(t, ours, theirs)
	next = commit{rows: map[int]cells{}, hasZone: ours.hasZone || theirs.hasZone, migrations: max(ours.migrations, theirs.migrations), ancestors: maps.Clone(ours.ancestors)}
	maps.Copy(next.ancestors, theirs.ancestors)
	for id := range branchRows {
		if a, b := ours.row(id), theirs.row(id); base.row(id) == nil && a != nil && b != nil && a[2] != b[2] && (a[2] == "" || b[2] == "") {
			t.Skip("the model does not say whether an empty cell of a new row contradicts a filled one")
		}
		row, conflict := mergeRow(base.row(id), ours.row(id), theirs.row(id), base.hasZone, choice)
		if conflicts = conflicts || conflict; row != nil {
			next.rows[id] = *row
		}
	}
	return next, conflicts
}

func (m *branchModel) merge(t *rapid.T) {
	name, choice := m.other(t), rapid.SampledFrom([]string{"--ours", "--theirs"}).Draw(t, "choice")
	ours, theirs := m.head(), m.history[m.heads[name]]
	next, conflicts := m.merged(t, ours, theirs, choice)
	r := m.run("merge", name)
	if conflicts != (!r.Success && r.Errors[0].Type == "MergeConflictError") || !conflicts && !r.Success {
		t.Fatalf("merging %v and %v from %v gave %v", ours.rows, theirs.rows, m.base(t, ours, theirs).rows, r.Errors)
	} else if conflicts {
		r = m.must("resolve", choice)
	}
	if isNew := !ours.ancestors[m.heads[name]]; isNew != (len(r.Data.Versions) == 1) {
		t.Fatalf("the merge made the versions %v", r.Data.Versions)
	} else if isNew {
		m.record(next, ours, theirs)
	}
}

func (m *branchModel) migrate(t *rapid.T) {
	if m.on != "main" || m.files > 1 {
		t.Skip("migrations are for main")
	}
	m.files++
	m.writeMigration(m.files, "places")
	m.must("migrate")
	next := m.head()
	next.migrations++
	m.record(next, m.head())
}

func (c commit) expected() (columns []string, rows []map[string]string) {
	columns = []string{"id", "note", "owner"}
	if c.hasZone {
		columns = append(columns, "zone")
	}
	for n := range c.migrations {
		columns = append(columns, fmt.Sprint("m", n+1))
	}
	for id, row := range c.rows {
		values := map[string]string{"id": strconv.Itoa(id), "owner": row[0], "note": row[1], "zone": row[2]}
		maps.DeleteFunc(values, func(_, value string) bool { return value == "" })
		rows = append(rows, values)
	}
	slices.Sort(columns)
	slices.SortFunc(rows, byID)
	return columns, rows
}

func (m *branchModel) compare(t *rapid.T) {
	for name, at := range m.heads {
		if got, want := fmt.Sprint(m.rows(name)), fmt.Sprint(m.history[at].expected()); got != want {
			t.Fatalf("%s holds\n%s, want\n%s", name, got, want)
		}
	}
	var inFiles []map[string]string
	for _, name := range []string{"a.csv", "b.csv"} {
		_, rows, err := readRows(m.path("places/" + name))
		m.ok(err)
		for _, row := range rows {
			delete(row, "wkt")
		}
		inFiles = append(inFiles, rows...)
	}
	if _, want := m.head().expected(); fmt.Sprint(inFiles) != fmt.Sprint(want) {
		t.Fatalf("on %s the files hold\n%v, want\n%v", m.on, inFiles, want)
	}
}

func TestBranchesFollowTheModel(t *testing.T) {
	quickly(t, 6, 30)
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		m := &branchModel{folder: newFolder(t, parent), heads: map[string]int{}, named: map[string]int{}, on: "main"}
		first := commit{rows: map[int]cells{0: {"a", "x"}, 1: {"b", "x"}, 2: {"c", "x"}, firstOfB: {"d", "x"}, firstOfB + 1: {"e", "x"}}}
		m.save(first)
		m.must("add", m.path("places"), "--key", "id")
		m.record(first)
		m.create(t)
		t.Repeat(map[string]func(*rapid.T){
			"edit": m.edit, "edit again": m.edit, "edit once more": m.edit, "switch -c": m.create, "switch": m.switchBranch, "switch again": m.switchBranch,
			"merge": m.merge, "merge again": m.merge, "branch --delete": m.deleteBranch, "migrate": m.migrate, "rollback": m.rollBack,
			"prune": func(*rapid.T) { m.must("version", "prune", "places", "--keep", "1") }, "": m.compare,
		})
		m.check()
		for _, file := range (&desk{folder: m.folder}).status() {
			if file.State != "tracked" {
				t.Fatalf("%s is %s", file.Path, file.State)
			}
		}
		m.sampleForEngines(slices.Collect(maps.Keys(m.heads)))
	})
}
