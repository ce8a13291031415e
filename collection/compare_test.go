package collection_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"pgregory.net/rapid"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/testkit/geotest"
)

// changes returns the counts of a comparison, and the sorted lines of its rows as CSV.
func (s *shelf) changes(d *collection.Diff, err error) (collection.RowCounts, []string) {
	s.Helper()
	s.ok(err)
	defer d.Close()
	var out bytes.Buffer
	_, err = d.Write(s.Context(), &out, collection.WriteOptions{Format: collection.CSV})
	s.ok(err)
	lines := strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n")
	slices.Sort(lines[1:])
	return d.Rows, lines
}

func keyed(key ...string) collection.DiffOptions {
	return collection.DiffOptions{Key: key, KeepRows: true}
}

func TestDiffAgreesWithAModel(t *testing.T) {
	type values struct{ A, B int }
	s := newShelf(t)
	write := func(rows map[int]values) []collection.File {
		var halves [2][]map[string]int
		for id, v := range rows {
			halves[v.A%2] = append(halves[v.A%2], map[string]int{"id": id, "a": v.A, "b": v.B}) // so rows move between assets
		}
		var files []collection.File
		for i, half := range halves {
			text, _ := json.Marshal(append([]map[string]int{}, half...))
			files = append(files, s.table(fmt.Sprint(i, ".parquet"), string(text), field("id", int64s), field("a", int64s), field("b", int64s)))
		}
		return files
	}
	generate := rapid.MapOfN(rapid.IntRange(0, 9), rapid.Custom(func(t *rapid.T) values {
		return values{rapid.IntRange(0, 2).Draw(t, "a"), rapid.IntRange(0, 1).Draw(t, "b")}
	}), 0, 10)
	before := generate.Example(0)
	from := s.add(write(before)...).View
	for seed := 1; seed <= 20; seed++ {
		after := generate.Example(seed)
		counts, lines := collection.RowCounts{Columns: map[string]int64{}}, []string{"_change,_changed_columns,id,a,b"}
		for id := range 10 {
			was, had := before[id]
			is, has := after[id]
			var changed []string
			for name, differs := range map[string]bool{"a": was.A != is.A, "b": was.B != is.B} {
				if had && has && differs {
					counts.Columns[name]++
					changed = append(changed, name)
				}
			}
			switch slices.Sort(changed); {
			case had && !has:
				counts.Removed, lines = counts.Removed+1, append(lines, fmt.Sprintf("removed,,%d,%d,%d", id, was.A, was.B))
			case has && !had:
				counts.Added, lines = counts.Added+1, append(lines, fmt.Sprintf("added,,%d,%d,%d", id, is.A, is.B))
			case changed != nil:
				names := strings.Replace(strings.Join(changed, ","), "a,b", `"a,b"`, 1)
				counts.Changed, lines = counts.Changed+1, append(lines, fmt.Sprintf("changed,%s,%d,%d,%d", names, id, is.A, is.B))
			}
		}
		slices.Sort(lines[1:])
		files := write(after)
		s.equal("working files", fmt.Sprint(s.changes(from.CompareFiles(t.Context(), files, nil, keyed("id")))), fmt.Sprint(counts, lines))
		to := s.add(files...).View
		s.equal("versions", fmt.Sprint(s.changes(from.Compare(t.Context(), to, keyed("id")))), fmt.Sprint(counts, lines))
		unkeyed, _ := s.changes(to.Compare(t.Context(), from, keyed()))
		s.equal("backwards without a key", unkeyed, collection.RowCounts{Added: counts.Removed + counts.Changed, Removed: counts.Added + counts.Changed})
		before, from = maps.Clone(after), to
	}
}

func TestDiffReadsNoSharedFileAndSpillsPastItsBudget(t *testing.T) {
	s := newShelf(t)
	from := s.add(s.grid("a.parquet", geotest.Points{Rows: 20_000}), s.grid("b.parquet", geotest.Points{Rows: 10, FirstID: 50_000})).View
	to := s.add(s.grid("a.parquet", geotest.Points{Rows: 20_000, FirstID: 5, Edit: 100})).View
	opts := keyed("id")
	opts.Memory = 100_000
	d, err := from.Compare(t.Context(), to, opts)
	counts, lines := s.changes(d, err)
	s.equal("counts", counts, collection.RowCounts{Added: 5, Removed: 5, Changed: 199, Columns: map[string]int64{"name": 199}})
	s.equal("lines", len(lines), 1+209)
	s.equal("files", []int64{d.Stats.FilesRead, d.Stats.Files}, []int{2, 5})
	s.equal("assets", d.Assets, collection.AssetChanges{Changed: []string{"a.parquet"}})
}

func TestRowsThatKeepTheirOrderAreComparedAsOthersAre(t *testing.T) {
	s := newShelf(t)
	version := func(rows, more string) *collection.View {
		fields := []arrow.Field{field("id", int64s), field("a", texts), field("b", int64s)}
		return s.add(s.table("a.parquet", rows, fields...), s.table("b.parquet", more, fields...)).View
	}
	from := version(`[{"id":1,"a":"x","b":1},{"id":2,"a":"y","b":2},{"id":3,"a":"z"}]`, `[{"id":4}]`)
	edited := `[{"id":1,"a":"x","b":1},{"id":2,"a":"y"},{"id":3,"a":"z","b":3}]`
	counts, lines := s.changes(from.Compare(t.Context(), version(edited, `[{"id":5}]`), keyed("id")))
	s.equal("counts", counts, collection.RowCounts{Added: 1, Removed: 1, Changed: 2, Columns: map[string]int64{"b": 2}})
	s.equal("rows", lines[1:], []string{"added,,5,,", "changed,b,2,y,", "changed,b,3,z,3", "removed,,4,,"})

	_, err := from.Compare(t.Context(), version(edited, `[{"id":1}]`), keyed("id"))
	s.fails(err, "2 rows of 1.2.0 have id = 1")
	counts, _ = s.changes(from.Compare(t.Context(), version(`[{"id":1,"a":"x","b":1},{"id":3,"a":"y","b":2},{"id":2,"a":"z"}]`, `[{"id":4}]`), keyed("id")))
	s.equal("the keys swapped", counts, collection.RowCounts{Changed: 2, Columns: map[string]int64{"a": 2, "b": 2}})
}

func TestDiffFollowsColumnsThroughSchemaChanges(t *testing.T) {
	s := newShelf(t)
	nested := func(members ...arrow.Field) arrow.Field { return field("s", arrow.StructOf(members...)) }
	from := s.add(s.table("a.parquet", `[{"id":1,"name":"a","n":1,"gone":1,"s":{"x":1}},{"id":2,"name":"b","n":2,"gone":2,"s":{"x":2}},{"id":3,"n":3,"gone":3}]`,
		field("id", int32s), field("name", texts), field("n", int64s), field("gone", int64s), nested(field("x", int32s)))).View
	to := s.publish(collection.Publication{Renames: map[string]string{"name": "label"}, Files: []collection.File{
		s.table("a.parquet", `[{"id":1,"label":"a","n":1.0,"s":{"x":1,"y":5}},{"id":2,"label":"B","n":2.5,"s":{"x":2}}]`,
			field("id", int64s), field("label", texts), field("n", arrow.PrimitiveTypes.Float64), nested(field("x", int64s), field("y", int64s))),
	}}).View
	d, err := from.Compare(t.Context(), to, keyed("id"))
	counts, lines := s.changes(d, err)
	s.equal("counts", counts, collection.RowCounts{Removed: 1, Changed: 1, Columns: map[string]int64{"label": 1, "n": 1}})
	s.equal("rows", lines, []string{"_change,_changed_columns,id,label,n,s,n_before,gone", `changed,"label,n",2,B,2.5,"{""x"":2,""y"":null}",,`, "removed,,3,,,,3,3"})
	var kinds []string
	for _, c := range d.Schema {
		kinds = append(kinds, c.Kind+" "+c.Column)
	}
	slices.Sort(kinds)
	s.equal("schema", kinds, []string{"added s.y", "removed gone", "renamed label", "retyped id", "retyped n", "retyped s.x"})
	counts, _ = s.changes(to.Compare(t.Context(), from, keyed("label")))
	s.equal("backwards", counts, collection.RowCounts{Added: 2, Removed: 1})

	_, err = from.Compare(t.Context(), to, keyed("gone"))
	s.fails(err, "column gone is not in 2.0.0")
}

func TestNestedValuesAreComparedLeafByLeaf(t *testing.T) {
	s := newShelf(t)
	version := func(rows string, t arrow.DataType) *collection.View {
		return s.add(s.table("a.parquet", rows, field("id", int64s), field("v", t))).View
	}
	from := version(`[{"id":1,"v":[1,2]},{"id":2,"v":[3]},{"id":3,"v":[]},{"id":4}]`, arrow.ListOf(int64s))
	to := version(`[{"id":1,"v":[1.0,2.0]},{"id":2,"v":[3.5]},{"id":3},{"id":4}]`, arrow.ListOf(arrow.PrimitiveTypes.Float64))
	counts, lines := s.changes(from.Compare(t.Context(), to, keyed("id")))
	s.equal("retyped elements", counts, collection.RowCounts{Changed: 2, Columns: map[string]int64{"v": 2}})
	s.equal("rows", lines[1:], []string{"changed,v,2,[3.5],", "changed,v,3,,"})

	from = version(`[{"id":1,"v":{"a":1}},{"id":2,"v":{"a":1}}]`, arrow.StructOf(field("a", int64s)))
	to = version(`[{"id":1,"v":{"b":1}},{"id":2}]`, arrow.StructOf(field("b", int64s)))
	d, err := from.Compare(t.Context(), to, keyed("id"))
	counts, _ = s.changes(d, err)
	s.equal("no member in common", counts, collection.RowCounts{Changed: 1, Columns: map[string]int64{"v": 1}})
	s.equal("schema changes", len(d.Schema), 2)
}

func TestDiffNamesRenamedAndReplacedAssets(t *testing.T) {
	s := newShelf(t)
	from := s.add(s.text("a.csv", "id\n1\n"), s.text("b.csv", "id\n2\n")).View
	files := []collection.File{s.text("c.csv", "id\n1\n"), s.text("d.csv", "id\n3\n"), s.text("a.csv", "id\n4\n")}
	files[0].Replaces, files[1].Replaces = "a.csv", "b.csv"
	const want = "{[a.csv] [] [] [{a.csv c.csv}] [{b.csv d.csv}]}"
	d, err := from.CompareFiles(t.Context(), files[:2], nil, keyed("id"))
	counts, _ := s.changes(d, err)
	s.equal("working files", d.Assets, strings.Replace(want, "[a.csv]", "[]", 1))
	s.equal("rows", counts, collection.RowCounts{Added: 1, Removed: 1})
	s.add(files[:2]...)
	d, err = from.Compare(t.Context(), s.add(files[2]).View, keyed("id"))
	s.changes(d, err)
	s.equal("versions", d.Assets, want)
}

func TestAGeoPackagesNumberingStandsInForAKeyUnlessRowsWereRenumbered(t *testing.T) {
	s := newShelf(t)
	from := s.add(s.layer("p.gpkg", `(1,'a','x'), (2,'b','x'), (3,'c','x')`)).View
	compare := func(rows string) []any {
		d, err := from.CompareFiles(t.Context(), []collection.File{s.layer("p.gpkg", rows)}, nil, keyed())
		counts, _ := s.changes(d, err)
		return []any{d.Key, counts.Added, counts.Removed, counts.Changed}
	}
	s.equal("renumbered", compare(`(1,'c','x'), (2,'a','x'), (7,'b','x')`), "[[] 0 0 0]")
	s.equal("renumbered and edited", compare(`(1,'b','x'), (2,'c','x'), (3,'d','x')`), "[[] 1 1 0]")
	s.equal("edited", compare(`(1,'a','x'), (2,'b','y'), (3,'c','x')`), "[[fid] 0 0 1]")
	log, err := s.add(s.layer("p.gpkg", `(1,'a','x'), (2,'b','y'), (3,'c','x')`)).View.LogRow(t.Context(), nil, []string{"2"})
	s.ok(err)
	s.equal("life", []any{log.Key, log.Events[0].Kind, len(log.Events)}, "[[fid] changed 2]")
}

func TestLargeGeometriesAreComparedByTheirStoredHashes(t *testing.T) {
	s := newShelf(t)
	version := func(column string, edits map[int]string) *collection.View {
		var text strings.Builder
		text.WriteString("id," + column + ",wkt\n")
		for id := range 400 {
			line := fmt.Sprintf(`1,"LINESTRING (%s1 1)"`, strings.Repeat(fmt.Sprintf("%.9f 2,", float64(id)/7), 30))
			fmt.Fprintf(&text, "%d,%s\n", id, cmp.Or(edits[id], line))
			if edits[-id] != "" {
				text.WriteString("999," + line + "\n")
			}
		}
		p := collection.Publication{Files: []collection.File{s.text("a.csv", text.String())}}
		if column != "v" {
			p.Renames = map[string]string{"v": column}
		}
		return s.publish(p).View
	}
	from := version("v", nil)
	longLine := fmt.Sprintf(`2,"LINESTRING (%s1 1)"`, strings.Repeat("1.000000000 2,", 30))
	to := version("w", map[int]string{7: longLine, 8: `1,"LINESTRING (0 0,1 1)"`, 9: "1,", -10: "again"})
	d, err := from.Compare(t.Context(), to, collection.DiffOptions{Key: []string{"id"}})
	s.ok(err)
	d.Close()
	s.equal("counts", d.Rows, collection.RowCounts{Added: 1, Changed: 3, Columns: map[string]int64{"geometry": 2, "w": 1}})
	counts, _ := s.changes(to.Compare(t.Context(), from, collection.DiffOptions{Ignore: []string{"w"}, KeepRows: true}))
	s.equal("by content", counts, collection.RowCounts{Added: 2, Removed: 3})
}

func TestRepeatedRowsAndKeys(t *testing.T) {
	s := newShelf(t)
	version := func(rows string) *collection.View {
		return s.add(s.table("a.parquet", rows, field("id", texts), field("v", int64s))).View
	}
	from := version(`[{"id":"x","v":1},{"id":"x","v":2},{"id":"y","v":1},{"v":1},{"v":1},{"v":1}]`)
	to := version(`[{"id":"x","v":2},{"id":"x","v":1},{"id":"y","v":2},{"v":1},{"v":9}]`)
	counts, _ := s.changes(from.Compare(t.Context(), to, keyed("id")))
	s.equal("an untouched repeat and rows without a key", counts, collection.RowCounts{Added: 1, Removed: 2, Changed: 1, Columns: map[string]int64{"v": 1}})

	to = version(`[{"id":"x","v":1},{"id":"x","v":3}]`)
	_, err := from.Compare(t.Context(), to, keyed("id"))
	s.fails(err, `2 rows of 1.0.0 have id = "x"`, "--no-key")
	counts, _ = s.changes(version(`[{"id":"x","v":1},{"id":"x","v":2},{"v":1}]`).Compare(t.Context(), to, keyed("id", "v")))
	s.equal("two columns", counts, collection.RowCounts{Added: 1, Removed: 2})
}

func TestADeleteFileMakesASharedFileDiffer(t *testing.T) {
	s := newShelf(t)
	from := s.add(s.table("a.parquet", `[{"id":1},{"id":2},{"id":3}]`, field("id", int64s))).View
	txn := s.begin()
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, columns.ArrowSchema(txn.Metadata().CurrentSchema()), strings.NewReader(`[{"id":2}]`))
	s.ok(err)
	w, err := txn.NewDataWriter(t.Context())
	s.ok(err)
	s.ok(w.Write(batch))
	written, err := w.Close(*iceberg.UnpartitionedSpec, nil, nil)
	s.ok(err)
	deletes, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, iceberg.EntryContentEqDeletes, w.Location, iceberg.ParquetFile, nil, nil, nil, 1, written.FileSizeBytes())
	s.ok(err)
	tbl, err := s.Catalog().LoadTable(t.Context(), txn.Identifier())
	s.ok(err)
	theirs := tbl.NewTransaction()
	s.ok(theirs.NewRowDelta(nil).AddDeletes(deletes.EqualityFieldIDs([]int{from.Schema.Field(0).ID}).Build()).Commit(t.Context()))
	_, err = theirs.Commit(t.Context())
	s.ok(err)

	now := s.open("")
	_, lines := s.changes(from.Compare(t.Context(), now, keyed()))
	s.equal("diff", lines, []string{"_change,id", "removed,2"})
	rows, _ := s.reread(s.exported(now, collection.Query{}, collection.WriteOptions{}))
	s.equal("export", rows, []string{`{"id":1}`, `{"id":3}`})
	s.equal("the version itself", s.csv(from, collection.Query{}), []string{"id", "1", "2", "3"})
}

func TestChangesAcrossACRSAreAllPlacedInGeoJSON(t *testing.T) {
	s := newShelf(t)
	from := s.add(s.text("a.csv", "id,wkt\n1,POINT (2 41)\n")).View
	projected := s.text("a.csv", "id,wkt\n2,POINT (500000 0)\n")
	projected.CRS = "EPSG:32631"
	d, err := from.Compare(t.Context(), s.add(projected).View, keyed())
	s.ok(err)
	defer d.Close()
	var out bytes.Buffer
	_, err = d.Write(t.Context(), &out, collection.WriteOptions{Format: collection.GeoJSON})
	s.ok(err)
	s.equal("schema", d.Schema[0].Kind, "geometry")
	s.equal("features", strings.Split(out.String(), "\n")[1:3], []string{
		`{"type":"Feature","properties":{"_change":"removed","id":1},"geometry":{"type":"Point","coordinates":[2,41]}},`,
		`{"type":"Feature","properties":{"_change":"added","id":2},"geometry":{"type":"Point","coordinates":[3,0]}}`,
	})
}
