package proof

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"pgregory.net/rapid"

	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
)

// content is what a version, or the table between versions, holds.
type content struct {
	assets     map[string]modelAsset
	foreign    []int    // ids of rows that another engine wrote
	columns    []string // that came with assets
	migrations int      // how many are in effect
	// filledUpTo has, for each of those, the last id that existed when it ran.
	filledUpTo []int
	keyed      bool
}

type modelAsset struct {
	ids     []int
	columns []string
	// reverted means that the asset may have come from a merge, and so from no file's bytes.
	reverted bool
}

type modelVersion struct {
	content
	number string
	parent *modelVersion
	pruned bool
	// foundForeign is the other engine's rows just before the version was made, with those written since its parent.
	foundForeign []int
}

// model says what Firn should do, in the simplest way that could be right.
type model struct {
	*folder
	versions     []*modelVersion
	current      *modelVersion
	table        content
	major, minor int
	lastID       int
	files        int // of migrations
	restoredWith int // the most migrations that were in effect at a restore

	hadOutsideCommit bool
}

func (c content) expected() (names []string, rows []map[string]string) {
	names = append([]string{"id"}, c.columns...)
	for n := range c.migrations {
		names = append(names, fmt.Sprint("m", n+1))
	}
	for _, asset := range append(slices.Collect(maps.Values(c.assets)), modelAsset{ids: c.foreign}) {
		for _, id := range asset.ids {
			row := map[string]string{"id": strconv.Itoa(id)}
			for _, column := range asset.columns {
				row[column] = fmt.Sprint(column, id)
			}
			for n, last := range c.filledUpTo {
				if kindOfMigration(n+1) != addsColumn && id <= last {
					row[fmt.Sprint("m", n+1)] = strconv.Itoa(n + 1)
				}
			}
			rows = append(rows, row)
		}
	}
	slices.Sort(names)
	slices.SortFunc(rows, byID)
	return names, rows
}

// edited returns the table's content after an edit, and whether it has lost a column.
func (m *model) edited(edit func(*content)) (next content, lost bool) {
	next = m.table
	next.assets = maps.Clone(next.assets)
	edit(&next)
	if len(next.assets) > 0 {
		next.columns = nil
		for _, asset := range next.assets {
			next.columns = slices.Compact(slices.Sorted(slices.Values(append(next.columns, asset.columns...))))
		}
	}
	return next, slices.ContainsFunc(m.table.columns, func(name string) bool { return !slices.Contains(next.columns, name) })
}

// publish makes the table's content a version, after an edit.
func (m *model) publish(edit func(*content)) {
	next, lost := m.edited(edit)
	converted := next.migrations > m.table.migrations && kindOfMigration(next.migrations) == convertsColumn
	if m.minor++; m.current == nil || lost || converted || next.migrations < m.table.migrations {
		m.major, m.minor = m.major+1, 0
	}
	m.current = &modelVersion{content: next, number: fmt.Sprintf("%d.%d.0", m.major, m.minor), parent: m.current, foundForeign: m.table.foreign}
	m.table, m.versions = next, append(m.versions, m.current)
}

func (m *model) add(t *rapid.T) {
	key, asset := m.drawKey(t), m.drawAsset(t)
	m.must("add", m.writePoints(key, asset.ids, asset.columns...), "--force", "--new") // the folder model has the files' states
	m.publish(func(c *content) { c.assets[key] = asset })
}

func (m *model) drawKey(t *rapid.T) string {
	return rapid.SampledFrom([]string{"a.csv", "b.csv", "c.csv"}).Draw(t, "key")
}

// drawAsset returns rows that no version has had.
func (m *model) drawAsset(t *rapid.T) modelAsset {
	asset := modelAsset{columns: rapid.SampledFrom([][]string{nil, {"x"}, {"y"}, {"x", "y"}}).Draw(t, "columns")}
	for range rapid.IntRange(1, 3).Draw(t, "rows") {
		m.lastID++
		asset.ids = append(asset.ids, m.lastID)
	}
	return asset
}

func (m *model) pickAsset(t *rapid.T) string {
	if len(m.table.assets) == 0 {
		t.Skip("no asset")
	}
	key := rapid.SampledFrom(slices.Sorted(maps.Keys(m.table.assets))).Draw(t, "key")
	if asset := m.table.assets[key]; asset.reverted || m.table.migrations < m.restoredWith {
		m.restore("--asset", key)
	} else {
		m.writePoints(key, asset.ids, asset.columns...)
	}
	return key
}

// restore may write files that show the migrations in effect. They and their edits are from another version once one is undone.
func (m *model) restore(flags ...string) {
	m.must(append([]string{"restore", "places", "--force"}, flags...)...)
	m.restoredWith = max(m.restoredWith, m.table.migrations)
}

func (m *model) addUnchanged(t *rapid.T) { m.must("add", m.path("places/"+m.pickAsset(t))) }

func (m *model) remove(t *rapid.T) {
	key := m.pickAsset(t)
	m.must("rm", m.path("places/"+key), "--force")
	m.publish(func(c *content) { delete(c.assets, key) })
}

func (m *model) rollBack(t *rapid.T) {
	target := m.versions[rapid.IntRange(0, len(m.versions)-1).Draw(t, "version")]
	needsForce := target.migrations != m.table.migrations || len(m.table.foreign) != len(m.current.foreign)
	if done := m.run("version", "rollback", "places", target.number).Success; done != (!target.pruned && !needsForce) {
		t.Fatalf("rollback to %s: success is %v", target.number, done)
	}
	if target.pruned {
		return
	}
	if needsForce {
		m.must("version", "rollback", "places", target.number, "--force")
	}
	m.current, m.table = target, target.content
}

func (m *model) kept() []*modelVersion {
	return slices.DeleteFunc(slices.Clone(m.versions), func(v *modelVersion) bool { return v.pruned })
}

func (m *model) prune(t *rapid.T) {
	keep := rapid.IntRange(1, 4).Draw(t, "keep")
	m.must("version", "prune", "places", "--keep", strconv.Itoa(keep))
	kept := m.kept()
	spared := slices.Clone(kept[max(len(kept)-keep, 0):])
	for v, left := m.current, keep; v != nil && !v.pruned && left > 0; v, left = v.parent, left-1 {
		spared = append(spared, v)
	}
	for _, v := range kept {
		v.pruned = !slices.Contains(spared, v)
	}
}

func (m *model) migrate(*rapid.T) {
	if m.table.migrations == m.files {
		m.files++
		m.writeNextMigration()
	}
	m.must("migrate")
	for m.table.migrations < m.files {
		m.publish(func(c *content) {
			c.migrations, c.filledUpTo = c.migrations+1, append(slices.Clip(c.filledUpTo), m.lastID)
		})
	}
}

func (m *model) undoMigration(t *rapid.T) {
	if m.table.migrations == 0 {
		t.Skip("no migration")
	}
	m.must("rollback")
	m.publish(func(c *content) { c.migrations, c.filledUpTo = c.migrations-1, c.filledUpTo[:c.migrations-1] })
}

func (m *model) commitOutside(*rapid.T) {
	m.lastID++
	m.appendRow(m.lastID)
	m.hadOutsideCommit = true
	m.table.foreign = append(slices.Clip(m.table.foreign), m.lastID)
}

// appendRow appends a row as another engine would.
func (f *folder) appendRow(id int) {
	ctx := context.Background()
	cat, err := lake.OpenSQLite(ctx, "portolake", f.path(".portolan/iceberg.db"), f.path(".portolan/warehouse"))
	f.ok(err)
	defer func() { f.ok(lake.Close(cat)) }()
	txn, err := lake.Begin(ctx, cat, []string{"portolake", "places"})
	f.ok(err)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, columns.ArrowSchema(txn.Metadata().CurrentSchema()), strings.NewReader(fmt.Sprintf(`[{"id": %d}]`, id)))
	f.ok(err)
	w, err := txn.NewDataWriter(ctx)
	f.ok(err)
	f.ok(w.Write(batch))
	file, err := w.Close(*iceberg.UnpartitionedSpec, nil, nil)
	f.ok(err)
	_, err = txn.AddSnapshot(ctx, lake.SnapshotChange{Add: []iceberg.DataFile{file}})
	f.ok(errors.Join(err, lake.Commit(ctx, txn)))
}

func (m *model) compare(t *rapid.T) {
	var numbers []string
	contents := map[string]content{"": m.table}
	for _, v := range m.kept() {
		if contents[v.number], numbers = v.content, append(numbers, v.number); v == m.current {
			numbers[len(numbers)-1] += "*"
		}
	}
	if got := m.folder.versions(); !slices.Equal(got, numbers) {
		t.Fatalf("versions are %v, want %v", got, numbers)
	}
	for version, c := range contents {
		if got, want := fmt.Sprint(m.rows(version)), fmt.Sprint(c.expected()); got != want {
			t.Fatalf("version %q holds\n%s, want\n%s", version, got, want)
		}
	}
}

// quickly makes the next property test short and seeded, unless the long forms were asked for.
func quickly(t *testing.T, checks, steps int) {
	if *long {
		return
	}
	for name, value := range map[string]int{"rapid.checks": checks, "rapid.steps": steps, "rapid.seed": 1} {
		if err := flag.Set(name, strconv.Itoa(value)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRandomHistoriesMatchTheModel(t *testing.T) {
	quickly(t, 12, 20)
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		m := &model{folder: newFolder(t, parent), table: content{assets: map[string]modelAsset{}}}
		m.add(t)
		t.Repeat(map[string]func(*rapid.T){
			"add": m.add, "add again": m.add, "add unchanged": m.addUnchanged, "rm": m.remove, "version rollback": m.rollBack, "prune": m.prune,
			"migrate": m.migrate, "rollback": m.undoMigration, "outside commit": m.commitOutside, "": m.compare,
			"version bump": m.bump, "version revert": m.revert, "stage and commit": m.stageAndCommit, "key": m.toggleKey, "maintain": m.maintain,
		})
		m.check("--fix")
		refs := []string{"main"}
		for _, v := range m.kept() {
			refs = append(refs, v.number)
		}
		m.sampleForEngines(refs)
	})
}
