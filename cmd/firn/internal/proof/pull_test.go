package proof

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"pgregory.net/rapid"
)

// prepareDivergedPull leaves both sides with edits to one file's rows. The remote has also added a file and removed one.
func prepareDivergedPull(f *folder) []string {
	f.must("add", f.writeOwners("places/a.csv", "a", "b", "c"), f.write("places/notes.md", "one"), "--key", "id")
	f.must("push", f.site(), "--no-tiles")
	other := f.clone()
	other.must("clone", f.site(), other.root)
	other.must("add", other.writeOwners("places/a.csv", "A", "b", "c"), "--replace", other.path("places/a.parquet"))
	other.must("add", other.writePoints("c.csv", []int{9}))
	other.must("rm", "--force", other.path("places/notes.md"))
	other.must("push", f.site(), "--no-tiles")
	f.must("add", f.writeOwners("places/a.csv", "a", "B", "c"))
	return []string{"pull", f.site(), "--concurrency", "1"}
}

// checkMergedPullIsFinished has the remote take its edit back, which only the base that the pull kept can show.
func checkMergedPullIsFinished(f *folder) {
	checkFolderIsClean(f)
	other := f.clone()
	other.must("add", other.writeOwners("places/a.csv", "a", "b", "c"))
	other.must("push", f.site(), "--no-tiles")
	f.must("pull", f.site())
	if _, rows, err := readRows(f.path("places/a.csv")); err != nil || len(rows) != 3 || rows[0]["owner"] != "a" || rows[1]["owner"] != "B" {
		f.t.Fatalf("the next pull gave %v, %v", rows, err)
	}
	f.must("push", f.site(), "--no-tiles")
}

func TestAFileThatTheRemoteOnlyWroteAgainKeepsItsMergeBase(t *testing.T) {
	f := newFolder(t, t.TempDir())
	other, site := f.clone(), f.site()
	f.must("add", f.write("places/a.csv", "id,owner\n1,a\n"), "--key", "id")
	f.must("push", site)
	other.must("clone", site, other.root)
	other.must("add", other.write("places/b.csv", "id,owner\n2,b\n3,c\n"), "--new")
	other.must("push", site)
	f.must("add", f.write("places/b.csv", "id,owner\n2,b\n4,d\n"), "--new")
	f.run("pull", site)
	f.must("resolve", "--theirs")
	f.must("push", site) // each project writes the same rows in an order of its own
	other.must("pull", site)
	other.must("add", other.write("places/a.csv", "id,owner\n1,a\n9,z\n"), "--replace", other.path("places/a.parquet"))
	other.must("push", site)
	f.must("add", f.write("places/a.csv", "id,owner\n1,A\n"))
	f.must("pull", site)

	other.must("add", other.write("places/b.csv", "id,owner\n2,B\n3,c\n"))
	other.must("push", site)
	f.must("pull", site)
	if owners := f.owners(); !slices.Equal(owners, []string{"A", "B", "c", "z"}) {
		t.Fatalf("the owners are %v", owners)
	}
}

// holdings models a collection: the owner of each row, in each file. The files go by their stems when first published.
type holdings map[string]map[int]string

func (h holdings) clone() holdings {
	clone := holdings{}
	for name, rows := range h {
		clone[name] = maps.Clone(rows)
	}
	return clone
}

func (h holdings) rows() (rows []string) {
	for _, file := range h {
		for id, owner := range file {
			rows = append(rows, fmt.Sprint(id, owner))
		}
	}
	slices.Sort(rows)
	return rows
}

// mergeHoldings lets one side win the conflicts. It is sure of a conflict only between rows, because Firn
// may take a file that was changed and changed back, or only published again, for changed.
func mergeHoldings(base, ours, theirs holdings, oursWin bool) (merged holdings, rowsConflict bool) {
	merged = holdings{}
	for _, name := range []string{"a", "b"} {
		b, o, t := base[name], ours[name], theirs[name]
		if b == nil || o == nil || t == nil {
			same := func(x, y map[int]string) bool { return (x == nil) == (y == nil) && maps.Equal(x, y) }
			if merged[name] = t; same(t, b) || !same(o, b) && oursWin {
				merged[name] = o
			}
			continue
		}
		merged[name] = maps.Clone(t)
		for id := range 20 {
			bothChanged := o[id] != b[id] && t[id] != b[id] && t[id] != o[id]
			if rowsConflict = rowsConflict || bothChanged; o[id] != b[id] && (!bothChanged || oursWin) {
				merged[name][id] = o[id]
			}
		}
		maps.DeleteFunc(merged[name], func(_ int, owner string) bool { return owner == "" })
	}
	maps.DeleteFunc(merged, func(_ string, rows map[int]string) bool { return rows == nil })
	return merged.clone(), rowsConflict
}

// peer is a project with a catalog of its own.
type peer struct {
	*folder
	// table is its current version, and base the remote's as it last pushed or pulled it, which was the remote's seen-th.
	table, base holdings
	seen        int
	// keptOwn means that it chose its own file b over the remote's, which may leave no base for the next merge.
	keptOwn bool
	// unrecorded holds the text of a.csv while that has an edit which was not added.
	unrecorded string
}

// fileOf finds the working file of an asset, which renames only make longer.
func (p *peer) fileOf(name string) string {
	for _, file := range (&desk{folder: p.folder}).status() {
		if file.Key != "" && strings.HasPrefix(file.Key, name) {
			return p.path("places/" + file.Key)
		}
	}
	return p.path("places/" + name + ".csv")
}

func (p *peer) save(file string, rows map[int]string) string {
	text, records := "id,owner\n", []string{}
	for _, id := range slices.Sorted(maps.Keys(rows)) {
		text, records = text+fmt.Sprintf("%d,%s\n", id, rows[id]), append(records, fmt.Sprintf(`{"id": %d, "owner": %q}`, id, rows[id]))
	}
	if filepath.Ext(file) == ".parquet" {
		schema := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "owner", Type: arrow.BinaryTypes.String, Nullable: true}}, nil)
		table, err := array.TableFromJSON(memory.DefaultAllocator, schema, []string{"[" + strings.Join(records, ",") + "]"})
		p.ok(err)
		var out bytes.Buffer
		p.ok(pqarrow.WriteTable(table, &out, 100, nil, pqarrow.DefaultWriterProps()))
		text = out.String()
	}
	p.ok(os.WriteFile(file, []byte(text), 0o666))
	return text
}

func (p *peer) checkTable() {
	var got []string
	out := p.root + ".csv"
	p.must("export", "places", "--columns", "owner,id", "-o", out) // a working file with an export's bytes would be left out
	_, rows, err := readRows(out)
	p.ok(err)
	for _, row := range rows {
		got = append(got, row["id"]+row["owner"])
	}
	if slices.Sort(got); !slices.Equal(got, p.table.rows()) {
		p.t.Fatalf("%s has %v, not %v", p.root, got, p.table)
	}
}

func TestProjectsThatPullFollowTheModel(t *testing.T) {
	quickly(t, 5, 30)
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		site, pushes := holdings{"a": {0: "first", 1: "p", 2: "p", 3: "p"}}, 0
		first := &peer{folder: newFolder(t, parent), table: site.clone(), base: site.clone()}
		first.save(first.write("places/a.csv", ""), site["a"])
		first.must("add", first.path("places"), "--key", "id")
		address, peers := first.site(), []*peer{first}
		first.must("push", address)
		for i := range 2 {
			p := &peer{folder: &folder{t, fmt.Sprint(first.root, "-", i)}, table: site.clone(), base: site.clone()}
			p.must("clone", address, p.root)
			peers = append(peers, p)
		}
		someone := func(t *rapid.T) *peer {
			p := peers[rapid.IntRange(0, 2).Draw(t, "peer")]
			p.t = t
			return p
		}
		// Each file has a range of ids, and keeps the row with the first.
		edit := func(t *rapid.T) {
			p, name := someone(t), rapid.SampledFrom([]string{"a", "a", "a", "b"}).Draw(t, "file")
			start := 10 * int(name[0]-'a')
			if p.table[name] == nil {
				p.table[name] = map[int]string{start: "first"}
			}
			id := start + rapid.IntRange(1, 4).Draw(t, "row")
			if p.table[name][id] = rapid.SampledFrom([]string{"", "p", "q", "r"}).Draw(t, "owner"); p.table[name][id] == "" {
				delete(p.table[name], id)
			}
			file := p.fileOf(name)
			if p.save(file, p.table[name]); name == "a" {
				p.unrecorded = ""
			}
			p.must("add", file, "--new", "--force") // a pull may have left a removed file in the folder, ignored
			p.checkTable()
		}
		pull := func(t *rapid.T, p *peer) bool {
			choice, file := rapid.SampledFrom([]string{"--ours", "--theirs"}).Draw(t, "choice"), p.fileOf("a")
			want, conflict := mergeHoldings(p.base, p.table, site, choice == "--ours")
			r := p.run("pull", address)
			stopped := !r.Success && r.Errors[0].Type == "MergeConflictError"
			if stopped {
				whole := strings.Contains(fmt.Sprint(r.Errors), "cannot be merged")
				if !conflict && !whole || whole && p.base["b"] != nil && p.table["b"] != nil && site["b"] != nil && !p.keptOwn {
					t.Fatalf("a false conflict: %v", r.Errors)
				}
				if p.keptOwn = p.keptOwn || whole && choice == "--ours"; whole {
					if want["b"] = maps.Clone(map[string]holdings{"--ours": p.table, "--theirs": site}[choice]["b"]); want["b"] == nil {
						delete(want, "b")
					}
				}
				p.checkTable()
				r = p.run("resolve", choice)
			}
			if text, _ := os.ReadFile(file); p.unrecorded != "" && string(text) != p.unrecorded {
				t.Fatalf("the pull changed %s, which had unrecorded edits", file)
			}
			if !r.Success && p.unrecorded != "" && r.Errors[0].Type == "UnrecordedChangesError" {
				p.checkTable()
				return false
			} else if !r.Success || conflict && !stopped {
				t.Fatalf("the pull gave %v, with %v and %v from %v", r.Errors, p.table, site, p.base)
			}
			p.table, p.base, p.seen = want, site.clone(), pushes
			if p.checkTable(); p.fileOf("a") != file {
				t.Fatalf("%s became %s", file, p.fileOf("a"))
			}
			if p.unrecorded == "" {
				checkFolderIsClean(p.folder)
			}
			return true
		}
		push := func(t *rapid.T, p *peer) {
			r := p.run("push", address)
			if r.Success != (p.seen == pushes) {
				t.Fatalf("the push gave %v, having seen %d of %d", r.Errors, p.seen, pushes)
			}
			if r.Success && r.Data.VersionsPushed > 0 {
				pushes++
				site, p.base, p.seen = p.table.clone(), p.table.clone(), pushes
			}
		}
		sync := func(t *rapid.T) {
			if p := someone(t); pull(t, p) {
				push(t, p)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"edit": edit, "edit again": edit, "edit once more": edit, "sync": sync, "sync again": sync,
			"pull": func(t *rapid.T) { pull(t, someone(t)) },
			"push": func(t *rapid.T) { push(t, someone(t)) },
			"edit without adding": func(t *rapid.T) {
				p := someone(t)
				p.unrecorded = p.save(p.fileOf("a"), map[int]string{0: "unrecorded"})
			},
			"rename": func(t *rapid.T) {
				if p := someone(t); p.unrecorded == "" {
					file := p.fileOf("a")
					renamed := strings.TrimSuffix(file, filepath.Ext(file)) + "x" + filepath.Ext(file)
					p.ok(os.Rename(file, renamed))
					p.must("add", renamed)
				}
			},
			"remove": func(t *rapid.T) {
				if p := someone(t); p.table["b"] != nil {
					p.must("rm", "--force", p.fileOf("b"))
					delete(p.table, "b")
				}
			},
		})
	})
}
