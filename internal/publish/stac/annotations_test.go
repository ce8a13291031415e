package stac

import "testing"

func TestEachSideKeepsItsEditsOfColumnsAssetsAndTime(t *testing.T) {
	doc := func(a, b, title, start, more string) *Object {
		o, err := Parse([]byte(`{"extent": {"temporal": {"interval": [[` + start + `, null]]}},
			"table:columns": [{"name": "a"` + a + `}, {"name": "b"` + b + `}],
			"assets": {"x": {"href": "./x.parquet", "title": "` + title + `"}` + more + `}}`))
		if err != nil {
			t.Fatal(err)
		}
		return o
	}
	const mine, yours, web = `, "description": "mine"`, `, "description": "yours"`, `, "map": {"href": "https://example.org/map"}`
	const start = `"2024-01-01T00:00:00Z"`
	memo := Memo{}
	memo.Pushed("site", doc("", mine, "old", "null", ""))
	ours, theirs := doc(mine, mine, "old", "null", ""), doc(yours, "", "new", start, web)
	want := doc(mine, "", "new", start, web)
	pushed := KeepNewer(ours, theirs, memo, "site")
	Adopt(ours, theirs, memo, "site", nil)
	for name, got := range map[string]*Object{"push": pushed, "pull": ours} {
		if len(Differences(got, want)) > 0 {
			t.Errorf("%s gives %s", name, got.Bytes())
		}
	}
}
