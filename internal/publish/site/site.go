// Package site writes the web pages of a published catalog, from its STAC. Each page is one static
// file with only relative addresses, so it works from any folder of any host.
package site

import (
	"bytes"
	"cmp"
	"embed"
	"html/template"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/firn/firn/internal/publish/stac"
)

// File is the name of the page in the folder of a catalog or a collection.
const File = "index.html"

//go:embed *.html site.css site.js
var files embed.FS

func render(name string, data any) ([]byte, error) {
	pages, err := parsePages()
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = pages.ExecuteTemplate(&out, name, data)
	return out.Bytes(), err
}

var parsePages = sync.OnceValues(func() (*template.Template, error) {
	embedded := func(name string) string { text, _ := files.ReadFile(name); return string(text) }
	return template.New("").Funcs(template.FuncMap{
		"css":   func() template.CSS { return template.CSS(embedded("site.css")) },
		"js":    func() template.JS { return template.JS(embedded("site.js")) },
		"mark":  func() string { return stac.GeneratedMark },
		"bytes": func(size int64) string { return humanize.Bytes(uint64(size)) },
		"comma": humanize.Comma,
		"date":  func(t time.Time) string { return t.UTC().Format("2 January 2006") },
		"href":  href,
		"join":  strings.Join,
	}).ParseFS(files, "*.html")
})

// IsGenerated reports whether Firn wrote a page.
func IsGenerated(page []byte) bool { return bytes.Contains(page, []byte(stac.GeneratedMark)) }

// IsCatalog reports whether a page is one that Firn wrote for a catalog.
func IsCatalog(page []byte) bool {
	return IsGenerated(page) && bytes.Contains(page, []byte(`<body class="catalog">`))
}

// href writes a relative path as an address.
func href(file string) string { return "./" + (&url.URL{Path: file}).EscapedPath() }

// summary is what a page's heading, or a card, says of a catalog or a collection.
type summary struct {
	Title, Description string
	Version            string
	Updated            time.Time
	Rows               *int64
	Geometry           string
	Thumbnail          string
	// Parts counts the children of a catalog.
	Parts int
	// Root is the address of the top page, unless this is it.
	Root string
}

func summarize(doc *stac.Object) summary {
	s := summary{
		Title: cmp.Or(doc.Text("title"), doc.Text("id")), Description: strings.TrimSpace(doc.Text("description")),
		Version: doc.Text("version"), Geometry: doc.Text("geoparquet:geometry_type"), Parts: len(stac.Linked(doc, "child")),
	}
	if s.Description == s.Title {
		s.Description = ""
	}
	s.Updated, _ = time.Parse(time.RFC3339, doc.Text("updated")) // a page leaves out what it cannot read
	_ = doc.Get("table:row_count", &s.Rows)
	for _, asset := range stac.Assets(doc) {
		if slices.Contains(asset.Roles, "thumbnail") {
			s.Thumbnail = asset.Path
		}
	}
	if root := cmp.Or(stac.Linked(doc, "root")...); strings.HasPrefix(root, "../") {
		s.Root = path.Join(path.Dir(root), File)
	}
	return s
}

// Child is a collection or a catalog inside a catalog.
type Child struct {
	// Dir is its folder, from the catalog's.
	Dir string
	Doc *stac.Object
	// Page is the file in that folder to link to.
	Page string
}

// Catalog writes the page of a catalog, with a card for each child.
func Catalog(doc *stac.Object, children []Child) ([]byte, error) {
	type card struct {
		summary
		Page string
	}
	page := struct {
		summary
		Cards []card
	}{summary: summarize(doc)}
	for _, child := range children {
		c := card{summarize(child.Doc), path.Join(child.Dir, child.Page)}
		if c.Title = cmp.Or(c.Title, child.Dir); c.Thumbnail != "" {
			c.Thumbnail = path.Join(child.Dir, c.Thumbnail)
		}
		page.Cards = append(page.Cards, c)
	}
	slices.SortFunc(page.Cards, func(a, b card) int {
		return cmp.Or(strings.Compare(strings.ToLower(a.Title), strings.ToLower(b.Title)), strings.Compare(a.Page, b.Page))
	})
	return render("catalog.html", page)
}
