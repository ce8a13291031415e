package proof

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/iceberg-go/catalog"
	"pgregory.net/rapid"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
)

// expire removes the snapshots that no ref names, as another engine's expiry would.
func (f *folder) expire() {
	f.withCatalog(func(ctx context.Context, cat catalog.Catalog) {
		tbl, err := (&history.Tables{Catalog: cat}).Load(ctx, "places")
		f.ok(err)
		var ids []int64
		for _, snapshot := range tbl.Metadata().Snapshots() {
			ids = append(ids, snapshot.SnapshotID)
		}
		for _, ref := range tbl.Metadata().Refs() {
			ids = slices.DeleteFunc(ids, func(id int64) bool { return id == ref.SnapshotID })
		}
		if txn := lake.On(cat, tbl); len(ids) > 0 {
			f.ok(errors.Join(txn.RemoveSnapshots(ids), lake.Commit(ctx, txn)))
		}
	})
}

// elsewhere runs commands as another folder would, so that this folder's files and index stay as they are.
func (f *folder) elsewhere(work func()) {
	saved := f.root + ".saved/"
	dirs := []string{"places", ".portolan/index"}
	for _, dir := range dirs {
		f.ok(os.CopyFS(saved+dir, os.DirFS(f.path(dir))))
	}
	work()
	for _, dir := range dirs {
		f.ok(errors.Join(os.RemoveAll(f.path(dir)), os.Rename(saved+dir, f.path(dir))))
	}
}

// outsideModel has two files, with the even and the odd ids. Its user only appends rows, so an add must change no other row.
type outsideModel struct {
	*folder
	last int
	// current marks the files that are known to have the table's rows, which an add must therefore accept.
	current [2]bool
}

var outsideFiles = [2]string{"places/even.csv", "places/odd.csv"}

func ownersOf(rows []map[string]string) map[int]string {
	owners := map[int]string{}
	for _, row := range rows {
		id, _ := strconv.Atoi(row["id"]) // the model wrote it
		owners[id] += row["owner"]
	}
	return owners
}

func (m *outsideModel) table() map[int]string {
	_, rows := m.rows("")
	return ownersOf(rows)
}

// engine deletes or updates a row, and rewrites all the others into one data file.
func (m *outsideModel) engine(t *rapid.T, branch string) {
	id := rapid.SampledFrom(slices.Sorted(maps.Keys(m.table()))).Draw(t, "row")
	deletes := id > 1 && rapid.Bool().Draw(t, "delete")
	m.last++
	m.rewrite(branch, func(row map[string]any) bool {
		if fmt.Sprint(row["id"]) != strconv.Itoa(id) {
			return true
		}
		row["owner"] = fmt.Sprint("engine", m.last)
		return !deletes
	})
	m.current[id%2] = false
}

func (m *outsideModel) add(t *rapid.T) {
	side := rapid.IntRange(0, 1).Draw(t, "file")
	m.last++
	id, want, before := 2*m.last+side, m.table(), m.read(outsideFiles[side])
	r := m.run("add", m.write(outsideFiles[side], fmt.Sprintf("%s%d,user\n", before, id)))
	if r.Success {
		want[id] = "user"
	} else if m.write(outsideFiles[side], before); m.current[side] || !strings.Contains(r.Errors[0].Message, "--force") {
		t.Fatalf("the add failed: %v", r.Errors)
	}
	if got := m.table(); !maps.Equal(got, want) {
		t.Fatalf("after the add the table has\n%v, want\n%v", got, want)
	}
}

func (m *outsideModel) restore(t *rapid.T) {
	m.must("restore", "places", "--force")
	var all []map[string]string
	for _, file := range outsideFiles {
		_, rows, err := readRows(m.path(file))
		m.ok(err)
		all = append(all, rows...)
	}
	if got, want := ownersOf(all), m.table(); !maps.Equal(got, want) {
		t.Fatalf("after the restore the files have\n%v, want\n%v", got, want)
	}
	m.current = [2]bool{true, true}
}

func (m *outsideModel) version(t *rapid.T) string {
	return strings.TrimSuffix(rapid.SampledFrom(m.versions()).Draw(t, "version"), "*")
}

func (m *outsideModel) mergeElsewhere(t *rapid.T) {
	m.elsewhere(func() {
		m.must("restore", "places", "--force")
		m.must("switch", "-c", "work")
		m.engine(t, "work")
		if rapid.Bool().Draw(t, "on main too") {
			m.engine(t, "")
		}
		m.must("switch", "main")
		if !m.run("merge", "work").Success {
			m.must("resolve", "--theirs")
		}
		m.must("branch", "--delete", "work")
	})
}

func TestNoPruneOrExpiryLetsAFileUndoAnotherEnginesChanges(t *testing.T) {
	quickly(t, 10, 20)
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		m := &outsideModel{folder: newFolder(t, parent), last: 2, current: [2]bool{true, true}}
		defer os.RemoveAll(m.root)
		m.must("add", m.write(outsideFiles[0], "id,owner\n0,a\n2,c\n4,e\n"), m.write(outsideFiles[1], "id,owner\n1,b\n3,d\n5,f\n"), "--key", "id")
		engine := func(t *rapid.T) { m.engine(t, "") }
		t.Repeat(map[string]func(*rapid.T){
			"add": m.add, "add again": m.add, "add once more": m.add, "engine": engine, "engine again": engine, "restore": m.restore, "merge": m.mergeElsewhere,
			"record": func(*rapid.T) { m.last++; m.run("version", "bump", "places", fmt.Sprint(100*m.last, ".0.0"), "-y") },
			"prune": func(t *rapid.T) {
				m.must("version", "prune", "places", "--keep", fmt.Sprint(rapid.IntRange(1, 2).Draw(t, "keep")))
			},
			"expire": func(*rapid.T) { m.expire() },
			"rollback": func(t *rapid.T) {
				m.must("version", "rollback", "places", m.version(t), "--force")
				m.current = [2]bool{}
			},
			"revert": func(t *rapid.T) {
				m.elsewhere(func() {
					m.run("version", "revert", "places", m.version(t), fmt.Sprint("--outside-commits=", rapid.Bool().Draw(t, "outside")))
				})
				m.current = [2]bool{}
			},
		})
	})
}
