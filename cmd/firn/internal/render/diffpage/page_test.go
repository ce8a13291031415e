package diffpage

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/testkit/geotest"
)

// pageOf returns the page for a change from one file of points to another, and its data.
func pageOf(t *testing.T, before, after geotest.Points, message string, most limits) (string, data) {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	backend, path := collection.NewIceberg(lake.NewMemoryCatalog(), collection.Options{}), filepath.Join(t.TempDir(), "a.parquet")
	var views []*collection.View
	for _, points := range []geotest.Points{before, after} {
		check(points.Write(path))
		published, err := backend.Publish(t.Context(), "roads", collection.Publication{Files: []collection.File{{Key: "a.parquet", Path: path}}, Message: message})
		check(err)
		views = append(views, published.View)
	}
	diff, err := views[0].Compare(t.Context(), views[1], collection.DiffOptions{Key: []string{"id"}, KeepRows: true})
	check(err)
	defer diff.Close()
	var out bytes.Buffer
	check(write(t.Context(), &out, diff, []collection.Version{views[0].Version, views[1].Version}, most))
	_, rest, _ := strings.Cut(out.String(), `type="application/json">`)
	encoded, _, _ := strings.Cut(rest, "</script>")
	var d data
	check(json.Unmarshal([]byte(encoded), &d))
	return out.String(), d
}

func TestMarkupInNamesValuesAndMessagesStaysText(t *testing.T) {
	const markup = "</script><marquee>"
	columns := []string{"id:int64", markup + ":string"}
	page, d := pageOf(t, geotest.Points{Rows: 3, Columns: columns}, geotest.Points{Rows: 3, Columns: columns, Edit: 3}, markup, defaultLimits)
	if strings.Contains(page, "<marquee") || strings.Contains(page, "Aggregated") {
		t.Error("the page has live markup, or claims to aggregate")
	}
	if len(d.Rows) != 1 || *d.Rows[0].Values[0][1] != markup+"-0" || *d.Rows[0].Values[1][1] != markup+"-0-edited" || len(d.Unchanged) != 2 {
		t.Errorf("got %+v", d)
	}
}

func TestManyChangesAreAllCountedAndSomeListed(t *testing.T) {
	most := limits{rows: 300, rowBytes: 20_000, cells: 50, unchanged: 10, unchangedSize: 1000}
	page, d := pageOf(t, geotest.Points{Rows: 3000}, geotest.Points{Rows: 4000, FirstID: 2, Edit: 1}, "", most)
	var counted, listed [3]int64
	for i, n := range d.Cells {
		if i%5 >= 2 {
			counted[i%5-2] += n
		}
	}
	for _, r := range d.Rows {
		if listed[r.Kind]++; r.Kind == 2 && (r.Values[0] == nil || r.Values[1] == nil) {
			t.Errorf("a changed row lacks a side: %+v", r)
		}
	}
	if counted != [3]int64{1002, 2, 2998} || len(d.Cells) > 5*most.cells {
		t.Errorf("%d cells count %v", len(d.Cells)/5, counted)
	}
	if listed[0] == 0 || listed[1] != 2 || listed[2] == 0 || len(d.Rows) >= most.rows || !strings.Contains(page, "Aggregated") {
		t.Errorf("listed %v", listed)
	}
}

func TestLongValuesAreCutRoundTheirDifferenceWhileThereIsRoom(t *testing.T) {
	same := strings.Repeat("é", 3000)
	for room, want := range map[int]bool{1 << 20: true, 100: false} {
		g := &gatherer{most: limits{held: room}}
		g.Names[0] = []string{"text"}
		r := &row{Changed: g.Names[0]}
		r.Values[0] = []*string{new(g.shorten(r, 0, "text", []byte(same+"à"+same)))}
		after := g.shorten(r, 1, "text", []byte(same+"ü"+same))
		if shows := strings.Contains(*r.Values[0][0], "à") && strings.Contains(after, "ü"); shows != want || len(after) > longestValue+6 || !utf8.ValidString(after) {
			t.Errorf("with room for %d bytes: %q to %q", room, *r.Values[0][0], after)
		}
		if g.release(r); g.held != 0 {
			t.Errorf("%d bytes are still held", g.held)
		}
	}
}

func TestCommandsAreSafeToPaste(t *testing.T) {
	whole, queries := commands(&collection.Diff{Collection: "côte/it's; here", From: "1.0.0", To: collection.WorkingFiles, Key: []string{"a", "$b"}})
	if whole != `firn diff 'côte/it'\''s; here' --key 'a,$b' -o changes.parquet` || !strings.HasSuffix(queries[0], "--version 1.0.0") || queries[1] != "" {
		t.Errorf("got %s and %q", whole, queries)
	}
}
