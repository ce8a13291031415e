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

	"github.com/apache/iceberg-go"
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

// outsideModel has two files, with the even and the odd ids. Its user only appends rows, takes them back, and adds empty
// columns, so an add must change no other value.
type outsideModel struct {
	*folder
	last int
	// current marks the files that are known to have the table's rows, which an add must therefore accept.
	current [2]bool
	// swapped means that a file may have two columns under each other's names.
	swapped bool
	// hidesValues means that the data files may still hold the values of a dropped column.
	hidesValues bool
}

var outsideFiles = [2]string{"places/even.csv", "places/odd.csv"}

func ownersOf(rows []map[string]string) map[int]string {
	owners := map[int]string{}
	for _, row := range rows {
		id, _ := strconv.Atoi(row["id"]) // the model wrote it
		owners[id] += row["owner"]
		for _, name := range slices.Sorted(maps.Keys(row)) {
			if name != "owner" && row[name] == "user" { // the file's column may now have another name, after a swap or a revert
				owners[id] += row[name]
			} else if strings.HasPrefix(name, "note") && row[name] != "" {
				owners[id] += "|" + row[name]
			}
		}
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
	m.noteRewrite(id)
}

// noteRewrite follows a change of one row. Erasing a dropped column's values changes the others too, since a revert could show them.
func (m *outsideModel) noteRewrite(id int) {
	if m.current[id%2] = false; m.hidesValues {
		m.current = [2]bool{}
	}
}

// note returns the column that no file started with, if the table has it.
func (m *outsideModel) note() string {
	names, _ := m.rows("")
	if at := slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, "note") }); at >= 0 {
		return names[at]
	}
	return ""
}

// fillNote gives a row a value in that column.
func (m *outsideModel) fillNote(t *rapid.T) {
	m.last++
	note := m.note()
	if note == "" {
		note = fmt.Sprint("note", m.last)
		m.addColumn(note)
	}
	id := rapid.SampledFrom(slices.Sorted(maps.Keys(m.table()))).Draw(t, "row")
	m.update(id, note, fmt.Sprint("noted", m.last))
	m.noteRewrite(id)
}

func (m *outsideModel) swapNoteIn(t *rapid.T) {
	note := m.note()
	if note == "" {
		t.Skip()
	}
	m.last++
	m.rewrite("", func(row map[string]any) bool { row[note] = fmt.Sprint("backfill", m.last); return true })
	if rapid.Bool().Draw(t, "record") {
		m.record(t)
	}
	m.dropColumn("owner")
	m.renameColumn(note, "owner")
	m.current, m.hidesValues = [2]bool{}, true
	if rapid.Bool().Draw(t, "add") {
		m.add(t)
	}
}

func (m *outsideModel) swapNames(t *rapid.T) {
	note := m.note()
	if note == "" {
		t.Skip()
	}
	m.swapColumns("owner", note)
	m.current, m.swapped = [2]bool{}, true
}

func (m *outsideModel) emptyOwners(*rapid.T) {
	m.dropColumn("owner")
	m.addColumn("owner")
	m.current, m.hidesValues = [2]bool{}, true
}

// publish adds a file with new content, and reports whether that was accepted. Edit makes the same change to the table's rows.
func (m *outsideModel) publish(t *rapid.T, side int, content string, edit func(want map[int]string)) bool {
	want, before := m.table(), m.read(outsideFiles[side])
	r := m.run("add", m.write(outsideFiles[side], content))
	t.Logf("add of %q: %v", content, r.Errors)
	if r.Success {
		edit(want)
	} else if m.write(outsideFiles[side], before); m.current[side] {
		t.Fatalf("the add failed: %v", r.Errors)
	}
	if got := m.table(); !maps.Equal(got, want) {
		t.Fatalf("after the add the table has\n%v, want\n%v", got, want)
	}
	return r.Success
}

func (m *outsideModel) appendRow(t *rapid.T, side, id int) bool {
	before := m.read(outsideFiles[side])
	header, _, _ := strings.Cut(before, "\n")
	cells := strings.Split(header, ",")
	for i, name := range cells {
		cells[i] = map[string]string{"id": strconv.Itoa(id), "owner": "user"}[name]
	}
	return m.publish(t, side, before+strings.Join(cells, ",")+"\n", func(want map[int]string) { want[id] = "user" })
}

func (m *outsideModel) add(t *rapid.T) {
	side := rapid.IntRange(0, 1).Draw(t, "file")
	m.last++
	id, before := 2*m.last+side, m.read(outsideFiles[side])
	if m.appendRow(t, side, id) && rapid.IntRange(0, 3).Draw(t, "take back") == 0 {
		m.publish(t, side, before, func(want map[int]string) { delete(want, id) })
	}
}

func (m *outsideModel) gainNote(t *rapid.T) {
	side, note := rapid.IntRange(0, 1).Draw(t, "file"), m.note()
	header, rows, _ := strings.Cut(m.read(outsideFiles[side]), "\n")
	if note == "" || strings.Contains(header, "note") {
		t.Skip()
	}
	m.current[side] = false
	m.publish(t, side, header+","+note+"\n"+strings.ReplaceAll(rows, "\n", ",\n"), func(map[int]string) {})
}

// addWithoutAssetColumn adds while another engine has dropped firn_asset.
func (m *outsideModel) addWithoutAssetColumn(t *rapid.T) {
	dropped := m.dropColumn(history.AssetColumn)
	m.current = [2]bool{}
	m.add(t)
	m.alter(func(fields []iceberg.NestedField, _ int) []iceberg.NestedField {
		if slices.ContainsFunc(fields, func(field iceberg.NestedField) bool { return field.ID == dropped.ID }) {
			return fields
		}
		return append(fields, dropped)
	})
}

// mergeTwice merges the same two files before and after another engine's change.
func (m *outsideModel) mergeTwice(t *rapid.T) {
	m.last += 3
	m.restore(t)
	m.must("switch", "-c", "twice")
	m.appendRow(t, 0, 2*m.last)
	m.must("switch", "main")
	m.appendRow(t, 0, 2*m.last-2)
	versions := m.versions()
	before := strings.TrimSuffix(versions[slices.IndexFunc(versions, func(v string) bool { return strings.HasSuffix(v, "*") })], "*")
	m.must("merge", "twice")
	m.must("version", "rollback", "places", before, "--force")
	m.engine(t, "")
	m.run("merge", "twice")
	m.run("resolve", "--theirs")
	m.must("branch", "--delete", "twice", "--force")
	m.current = [2]bool{}
}

func (m *outsideModel) restore(t *rapid.T) {
	if m.must("restore", "places", "--force"); m.swapped { // a rename alone leaves a file as it is
		m.must("restore", "places", "--force", "--asset", "even.csv", "--asset", "odd.csv")
	}
	for side, file := range outsideFiles {
		names, rows, err := readRows(m.path(file))
		m.ok(err)
		_, stored := m.rows("")
		for _, row := range stored { // an original file need not gain a column
			maps.DeleteFunc(row, func(name, _ string) bool { return strings.HasPrefix(name, "note") && !slices.Contains(names, name) })
		}
		got, want := ownersOf(rows), ownersOf(stored)
		if maps.DeleteFunc(want, func(id int, _ string) bool { return id%2 != side }); !maps.Equal(got, want) {
			t.Fatalf("after the restore %s has\n%v, want\n%v", file, got, want)
		}
	}
	m.current = [2]bool{true, true}
}

func (m *outsideModel) record(*rapid.T) {
	m.last++
	m.run("version", "bump", "places", fmt.Sprint(100*m.last, ".0.0"), "-y")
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
			"fill": m.fillNote, "fill again": m.fillNote, "swap": m.swapNoteIn, "gain": m.gainNote, "no asset column": m.addWithoutAssetColumn, "merge twice": m.mergeTwice,
			"swap names": m.swapNames, "empty": m.emptyOwners, "record": m.record,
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
