package proof

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/testkit/servicetest"
)

// The model's migrations take turns. Each adds a column, and some give it the migration's number as its value.
const (
	fillsColumn = iota
	addsColumn
	convertsColumn
)

func kindOfMigration(number int) int { return (number - 1) % 3 }

func (m *model) writeNextMigration() {
	steps := map[int]string{
		fillsColumn:    `add_column("places", "mN", "string"); ctx.fill_column("places", "mN", value = "N")`,
		addsColumn:     `add_column("places", "mN", "string")`,
		convertsColumn: `add_column("places", "mN", "long"); ctx.fill_column("places", "mN", value = N); ctx.convert_column("places", "mN", "string")`,
	}[kindOfMigration(m.files)]
	text := "def upgrade(ctx):\n    ctx." + steps + "\ndef downgrade(ctx):\n    ctx.delete_column(\"places\", \"mN\")\n"
	m.write(fmt.Sprintf("migrations/%04d_column.star", m.files), strings.ReplaceAll(text, "N", strconv.Itoa(m.files)))
}

func (m *model) bump(t *rapid.T) {
	key, asset := m.pickAsset(t), m.drawAsset(t)
	m.restore() // so that no other file counts as edited
	m.writePoints(key, asset.ids, asset.columns...)
	major := m.major + 2
	m.must("version", "bump", "places", fmt.Sprint(major, ".0.0"), "--yes")
	m.publish(func(c *content) { c.assets[key] = asset })
	m.major, m.minor, m.current.number = major, 0, fmt.Sprint(major, ".0.0")
}

func (m *model) stageAndCommit(t *rapid.T) {
	key, asset := m.drawKey(t), m.drawAsset(t)
	m.restore() // a plan cannot be forced over a file of another version
	if disk.IsFile(m.path("places/"+key)) && m.table.assets[key].ids == nil && len(m.kept()) < len(m.versions) {
		t.Skip("the file is left from a pruned version, and restore keeps the last copy of its rows")
	}
	commit := m.stage(m.writePoints(key, asset.ids, asset.columns...), "--new")
	if rapid.Bool().Draw(t, "maintain between") {
		m.must("maintain", "--all", "--apply")
	}
	m.must(append(commit, "--force")...)
	m.publish(func(c *content) { c.assets[key] = asset })
}

// revert undoes a version whose asset nothing has changed since. The model of merges has the others.
func (m *model) revert(t *rapid.T) {
	var keys []string
	var candidates []*modelVersion
	for v := m.current; v.parent != nil && !v.pruned && !v.parent.pruned && v.parent.migrations == m.table.migrations; v = v.parent {
		for _, key := range []string{"a.csv", "b.csv", "c.csv"} {
			if ids := v.assets[key].ids; !slices.Equal(ids, v.parent.assets[key].ids) && slices.Equal(ids, m.table.assets[key].ids) {
				keys, candidates = append(keys, key), append(candidates, v)
			}
		}
	}
	if candidates == nil {
		t.Skip("nothing to revert")
	}
	at := rapid.IntRange(0, len(keys)-1).Draw(t, "version")
	key, undone := keys[at], candidates[at]
	withOutside := rapid.Bool().Draw(t, "outside commits")
	undo := func(c *content) {
		before := undone.foundForeign
		if withOutside {
			before = undone.parent.foreign
		}
		c.foreign = withoutChange(c.foreign, before, undone.foreign)
		c.columns = withoutChange(c.columns, undone.parent.columns, undone.columns) // these count only if no file is left
		delete(c.assets, key)
		if was, had := undone.parent.assets[key]; had {
			was.reverted = true
			c.assets[key] = was
		}
	}
	r := m.run("version", "revert", "places", undone.number, fmt.Sprint("--outside-commits=", withOutside))
	switch {
	case r.Success:
		m.publish(undo)
	case withOutside || !m.hadOutsideCommit || !strings.Contains(fmt.Sprint(r.Errors), "--outside-commits"): // else those commits' snapshots have expired
		t.Fatalf("the revert of %s: %v", undone.number, r.Errors)
	}
}

// withoutChange takes out of a set what a change added, and puts back what it removed.
func withoutChange[T cmp.Ordered](set, before, after []T) []T {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(slices.Concat(set, before)))), func(item T) bool {
		if was := slices.Contains(before, item); was != slices.Contains(after, item) {
			return !was
		}
		return !slices.Contains(set, item)
	})
}

func (m *model) toggleKey(t *rapid.T) {
	m.must("add", m.path("places/"+m.pickAsset(t)), map[bool]string{false: "--key=id", true: "--no-key"}[m.table.keyed])
	m.publish(func(c *content) { c.keyed = !c.keyed })
}

// maintain may take any file for an orphan, since all are old enough.
func (m *model) maintain(*rapid.T) {
	m.age(".portolan/warehouse", 96*time.Hour)
	m.must("maintain", "--all", "--apply")
}

func TestRandomRefreshesMatchTheSource(t *testing.T) {
	quickly(t, 4, 12)
	parent := t.TempDir()
	s, address := (&folder{t: t}).serve()
	rapid.Check(t, func(t *rapid.T) {
		f, source := newFolder(t, parent), map[int]string{1: "place", 2: "place", 3: "place"}
		defer os.RemoveAll(f.root)
		held := map[string]map[int]string{} // by version
		take := func(args ...string) {
			s.Change(func() {
				s.Rows, s.Edited = nil, s.Edited+1
				for _, id := range slices.Sorted(maps.Keys(source)) {
					s.Rows = append(s.Rows, servicetest.Row{ID: id, Name: source[id]})
				}
			})
			f.must(args...)
			if version := f.currentVersion("places"); held[version] == nil {
				held[version] = maps.Clone(source)
			} else if !maps.Equal(held[version], source) {
				t.Fatalf("the source changed to %v, and no version was made", source)
			}
		}
		take("follow", "places", address+rapid.SampledFrom([]string{servicetest.ArcGISLayer, servicetest.OGCCollection}).Draw(t, "kind"))
		refresh := func(t *rapid.T) {
			for range rapid.IntRange(0, 4).Draw(t, "edits") {
				id, name := rapid.IntRange(2, 12).Draw(t, "id"), rapid.SampledFrom([]string{"", "place", "mill", "pool"}).Draw(t, "name")
				if source[id] = name; name == "" {
					delete(source, id)
				}
			}
			take("refresh")
		}
		t.Repeat(map[string]func(*rapid.T){
			"refresh": refresh, "refresh again": refresh,
			"rollback": func(t *rapid.T) {
				f.must("version", "rollback", "places", strings.TrimSuffix(rapid.SampledFrom(f.versions()).Draw(t, "version"), "*"))
			},
			"prune": func(*rapid.T) { f.must("version", "prune", "places", "--keep", "2") },
			"": func(t *rapid.T) {
				for _, version := range f.versions() {
					version = strings.TrimSuffix(version, "*")
					_, rows := f.rows(version)
					got := map[int]string{}
					for _, row := range rows {
						id, _ := strconv.Atoi(row["OBJECTID"] + row["id"]) // 0 is in no source
						got[id] = row["name"]
					}
					if len(rows) != len(got) || !maps.Equal(got, held[version]) {
						t.Fatalf("version %s holds %v, not %v", version, rows, held[version])
					}
				}
			},
		})
		f.check("--fix")
	})
}
