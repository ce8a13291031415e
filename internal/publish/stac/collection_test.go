package stac

import (
	"bytes"
	"strings"
	"testing"
)

func apply(t *testing.T, c Collection, text string, memo Memo) string {
	t.Helper()
	doc, err := Parse([]byte(text))
	if err == nil {
		err = c.Apply(doc, memo)
	}
	if err != nil {
		t.Fatal(err)
	}
	compact, _ := doc.MarshalJSON()
	return string(bytes.Join(bytes.Fields(compact), []byte(" ")))
}

func expect(t *testing.T, doc string, present bool, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(doc, part) != present {
			t.Errorf("holding %s should be %t:\n%s", part, present, doc)
		}
	}
}

func roads(columns []Column, files ...string) Collection {
	c := Collection{ID: "roads", Table: &Table{Columns: columns, Rows: 3}}
	for _, file := range files {
		c.Assets = append(c.Assets, Asset{Path: file, SHA256: "ab", Size: 1})
	}
	return c
}

func TestWhatUsersWroteSurvivesARollbackAndItsReturn(t *testing.T) {
	id, lanes := Column{Name: "id", Type: "int64"}, Column{Name: "lanes", Type: "int32"}
	older, newer, memo := roads([]Column{id}, "a.parquet"), roads([]Column{id, lanes}, "a.parquet", "b.parquet", "notes.pdf"), Memo{}
	written := []string{`"title":"Roads & <paths>"`, `"sci:count":12345678901234567890`, `"guide":{"href":"./guide.pdf"}`, `"interval":[["2020-01-01T00:00:00Z",null]]`}
	shelved := []string{`"description":"Both ways"`, `"title":"The south"`}
	doc := "\ufeff" + `{"title":"Roads & <paths>","sci:count":12345678901234567890,
		"extent":{"temporal":{"interval":[["2020-01-01T00:00:00Z",null]]}},
		"table:columns":[{"name":"lanes","description":"Both ways"}],
		"assets":{"guide":{"href":"./guide.pdf"},"b":{"href":"b.parquet","title":"The south"}}}`

	doc = apply(t, newer, doc, memo)
	expect(t, doc, true, append(written, shelved...)...)
	doc = apply(t, older, doc, memo)
	expect(t, doc, true, written...)
	expect(t, doc, false, "lanes", "b.parquet", "notes.pdf")
	doc = apply(t, newer, doc, memo)
	expect(t, doc, true, append(written, shelved...)...)
	if again := apply(t, newer, doc, memo); again != doc {
		t.Errorf("a second update changed the document:\n%s\n%s", doc, again)
	}
}

func TestMetadataFollowsUntilTheDocumentIsEdited(t *testing.T) {
	c, memo := roads(nil), Memo{}
	c.About.License = "MIT"
	doc := apply(t, c, "", memo)
	c.About.License = "CC0-1.0"
	doc = apply(t, c, doc, memo)
	expect(t, doc, true, `"license":"CC0-1.0"`)

	doc = apply(t, c, strings.Replace(doc, "CC0-1.0", "ODbL-1.0", 1), memo)
	expect(t, doc, true, `"license":"ODbL-1.0"`)
	c.About.Overwrite = true
	expect(t, apply(t, c, doc, memo), true, `"license":"CC0-1.0"`)
}

func TestPortolansLocalPathsAndLinksAreMended(t *testing.T) {
	c := roads(nil, "data.parquet")
	c.Iceberg = &Iceberg{CatalogType: "sql", SnapshotID: "9007199254740993"}
	doc := apply(t, c, `{"stac_extensions":["https://portolan-sdi.github.io/stac-iceberg-extension/v1.0.0/schema.json"],
		"iceberg:catalog_uri":"sqlite:////srv/maps/iceberg.db","iceberg:partition_spec":[],
		"links":[{"rel":"root","href":"./collection.json"},{"rel":"self","href":"/srv/maps/roads/collection.json"}],
		"assets":{"data":{"href":"file:///srv/maps/roads","type":"application/x-iceberg"}}}`, Memo{})
	expect(t, doc, false, "/srv", "extension/v1.0.0", "partition_spec")
	expect(t, doc, true, `"data":{"href":"./data.parquet"`, `{"rel":"root","href":"../catalog.json"`, `"rel":"parent"`, `"9007199254740993"`)
}

func TestFileNamesBecomeDistinctKeysAndValidReferences(t *testing.T) {
	c := roads(nil, "a.csv", "a.parquet", "50% #1.parquet")
	doc := apply(t, c, apply(t, c, "", Memo{}), Memo{})
	expect(t, doc, true, `"a":{"href":"./a.csv"`, `"a.parquet":{"href":"./a.parquet"`, `"./50%25%20%231.parquet"`)
	if n := strings.Count(doc, "file:size"); n != 3 {
		t.Errorf("%d assets, want 3", n)
	}
}
