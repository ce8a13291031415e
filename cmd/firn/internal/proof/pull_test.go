package proof

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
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

// holdings models a collection: the owner of each row, in each file. File "a" starts as a.tsv and is published as
// a.parquet. File "b" starts as a.csv, and so has to take another address.
type holdings map[string]map[int]string

// The owner of a row may be null, which a migration replaces.
const nullOwner, filledOwner = "null", "filled"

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
	peerVersion
	// before is the version that its last pull or rollback left, until it pushes.
	before *peerVersion
	// keptOwn means that it chose its own file b over the remote's, which may leave no base for the next merge.
	keptOwn bool
	// unrecorded holds the text of file a while that has an edit which was not added.
	unrecorded string
	migrations int
	// rolledBack means that it may have lost the remote's files that an earlier merge kept.
	rolledBack bool
}

type peerVersion struct {
	number string
	// table has its rows, and base the remote's as they were last pushed or pulled, which was the remote's seen-th version.
	table, base holdings
	seen        int
}

// firstID starts the range of ids of a file, which always keeps that row.
func firstID(name string) int { return 10 * int(name[0]-'a') }

// fileOf finds the working file of an asset by its first row.
func (p *peer) fileOf(name string) string {
	for _, file := range (&desk{folder: p.folder}).status() {
		if file.Key != "" && strings.Contains(p.output("query", "places", "--asset", file.Key, "--where", fmt.Sprint("id = ", firstID(name))), "first") {
			return p.path("places/" + file.Key)
		}
	}
	return p.path("places/a.csv")
}

func (p *peer) save(file string, rows map[int]string) string {
	text, records := "id,owner\n", []string{}
	for _, id := range slices.Sorted(maps.Keys(rows)) {
		cell, value := rows[id], strconv.Quote(rows[id])
		if cell == nullOwner {
			cell, value = "", "null"
		}
		text, records = text+fmt.Sprintf("%d,%s\n", id, cell), append(records, fmt.Sprintf(`{"id": %d, "owner": %s}`, id, value))
	}
	if filepath.Ext(file) == ".tsv" {
		text = strings.ReplaceAll(text, ",", "\t")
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
		got = append(got, row["id"]+cmp.Or(row["owner"], nullOwner))
	}
	if slices.Sort(got); !slices.Equal(got, p.table.rows()) {
		p.t.Fatalf("%s has %v, not %v", p.root, got, p.table)
	}
}

func TestProjectsThatPullFollowTheModel(t *testing.T) {
	quickly(t, 5, 30)
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		site, pushes := holdings{"a": {0: "first", 1: "p", 2: "p", 3: nullOwner}}, 0
		first := &peer{folder: newFolder(t, parent), peerVersion: peerVersion{table: site.clone(), base: site.clone()}}
		first.save(first.write("places/a.tsv", ""), site["a"])
		first.must("add", first.path("places"), "--key", "id")
		address, peers := first.site(), []*peer{first}
		first.must("push", address)
		for i := range 2 {
			p := &peer{folder: &folder{t, fmt.Sprint(first.root, "-", i)}, peerVersion: peerVersion{table: site.clone(), base: site.clone()}}
			p.must("clone", address, p.root)
			peers = append(peers, p)
		}
		someone := func(t *rapid.T) *peer {
			p := peers[rapid.IntRange(0, 2).Draw(t, "peer")]
			p.t = t
			return p
		}
		edit := func(t *rapid.T) {
			p, name := someone(t), rapid.SampledFrom([]string{"a", "a", "b"}).Draw(t, "file")
			if p.table[name] == nil {
				p.table[name] = map[int]string{firstID(name): "first"}
			}
			id, owner := firstID(name)+rapid.IntRange(1, 4).Draw(t, "row"), rapid.SampledFrom([]string{"", "p", "q", nullOwner}).Draw(t, "owner")
			switch {
			case owner == "":
				delete(p.table[name], id)
			case owner != nullOwner || p.table[name][id] != filledOwner || p.migrations == 0: // an add may keep a filled value
				p.table[name][id] = owner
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
			before := p.peerVersion
			before.number = p.currentVersion("places")
			r := p.run("pull", address)
			stopped := !r.Success && r.Errors[0].Type == "MergeConflictError"
			if stopped {
				wholeFiles := strings.Count(fmt.Sprint(r.Errors), "cannot be merged")
				if lostBase := regexp.MustCompile(regexp.QuoteMeta(filepath.Base(file)) + " cannot be merged[^,]*, because this folder no longer has"); p.rolledBack && lostBase.MatchString(fmt.Sprint(r.Errors)) {
					want["a"], conflict = maps.Clone(map[string]holdings{"--ours": p.table, "--theirs": site}[choice]["a"]), true
					wholeFiles--
				}
				whole := wholeFiles > 0
				if !conflict && !whole || whole && p.base["b"] != nil && p.table["b"] != nil && site["b"] != nil && !p.keptOwn && !p.rolledBack {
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
			if p.currentVersion("places") != before.number {
				p.before = &before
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
				site, p.base, p.seen, p.before = p.table.clone(), p.table.clone(), pushes, nil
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
					renamed := p.path("places/a-2" + filepath.Ext(file)) // where a pull would put file b
					if _, err := os.Stat(renamed); err == nil {
						renamed = strings.TrimSuffix(file, filepath.Ext(file)) + "x" + filepath.Ext(file)
					}
					p.ok(os.Rename(file, renamed))
					p.must("add", renamed)
				}
			},
			"migrate": func(t *rapid.T) {
				p := someone(t)
				if p == peers[2] {
					return // so that someone can always put a null back
				}
				p.migrations, p.before = p.migrations+1, nil
				p.write(fmt.Sprintf("migrations/%04d_fill.star", p.migrations), fmt.Sprintf("def upgrade(ctx):\n    ctx.fill_column(\"places\", \"owner\", %q)\n", filledOwner))
				p.must("migrate")
				for _, rows := range p.table {
					for id, owner := range rows {
						rows[id] = strings.Replace(owner, nullOwner, filledOwner, 1)
					}
				}
				p.checkTable()
			},
			"roll back": func(t *rapid.T) {
				if p := someone(t); p.before != nil {
					left := p.peerVersion
					left.number = p.currentVersion("places")
					p.must("version", "rollback", "places", p.before.number)
					p.must("restore", "places", "--force")
					p.peerVersion, p.before, p.unrecorded, p.rolledBack = *p.before, &left, "", true
					p.checkTable()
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
