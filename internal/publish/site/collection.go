package site

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/firn/firn/internal/portolan/versions"
	"github.com/firn/firn/internal/publish/stac"
)

// A page lists at most this many of each, and links to the rest.
const (
	mostVersions     = 200
	mostFiles        = 200
	mostChanges      = 5
	mostSnippetFiles = 10
	// openVersions are those that show before the list is unfolded.
	openVersions = 6
)

// Collection is what a collection's page is made from.
type Collection struct {
	Doc *stac.Object
	Log *versions.Log
	// Files are all the published files, including those that only STAC items list.
	Files []stac.PublicAsset
	// CRS is the name of the data's CRS, if it has one.
	CRS string
	// Basemap is the address of a MapLibre style to draw under the data, or empty.
	Basemap string
}

type collectionPage struct {
	summary
	CRS, Basemap string
	// Style is the path of the map's style, and Box its first view as JSON.
	Style, Box string

	License   link
	Providers []provider
	Sources   []link
	Keywords  []string
	Notes     []stac.Note
	Columns   []struct{ Name, Type, Description string }

	Downloads     []download
	MoreDownloads int
	// Tables are the Parquet files that the lines to paste read, and MoreTables counts the others.
	Tables         []table
	MoreTables     int
	GeometryColumn string
	// GeoPackages are the downloads that the line for QGIS reads if there are any, because not every QGIS reads Parquet.
	GeoPackages []table

	Recent, Earlier []version
	MoreVersions    int
}

// link is a text with an optional address. Only web addresses are kept.
type link struct{ Text, Address string }

func linkTo(text, address string) link {
	if !stac.IsWebPage(address) {
		address = ""
	}
	return link{text, address}
}

type provider struct {
	Name  link
	Roles []string
}

type download struct {
	Path, Format string
	Size         int64
}

// table is a path, and how it is spelled inside the quotes of each language.
type table struct{ Path, SQL, Python string }

type version struct {
	versions.Entry
	MoreChanges int
}

// Page writes the page.
func (c Collection) Page() ([]byte, error) {
	p := &collectionPage{
		summary: summarize(c.Doc), CRS: c.CRS, Basemap: c.Basemap, Notes: stac.Notes(c.Doc), GeometryColumn: c.Doc.Text("table:primary_geometry"),
	}
	_, _ = c.Doc.Get("keywords", &p.Keywords), c.Doc.Get("table:columns", &p.Columns) // a page leaves out what it cannot read
	p.credit(c.Doc)
	p.findMap(c.Doc)
	p.listFiles(c.Files)
	p.listVersions(c.Log.Versions)
	return render("collection.html", p)
}

func (p *collectionPage) credit(doc *stac.Object) {
	name, address := doc.Text("license"), cmp.Or(stac.Hrefs(doc, "license")...)
	switch {
	case name == "other" && address == "":
		name = "Not stated"
	case name == "other":
		name = "Custom terms"
	case address == "" && !strings.Contains(name, " "):
		address = "https://spdx.org/licenses/" + name + ".html"
	}
	p.License = linkTo(name, address)
	var providers []stac.Provider
	_ = doc.Get("providers", &providers)
	for _, one := range providers {
		p.Providers = append(p.Providers, provider{linkTo(one.Name, one.URL), one.Roles})
	}
	for _, address := range slices.Compact(slices.Concat(stac.Hrefs(doc, "via"), stac.Hrefs(doc, "about"))) {
		p.Sources = append(p.Sources, linkTo(address, address))
	}
}

func (p *collectionPage) findMap(doc *stac.Object) {
	if len(stac.Hrefs(doc, "pmtiles")) == 0 {
		return
	}
	for _, asset := range stac.Assets(doc) {
		if slices.Contains(asset.Roles, "style") && (p.Style == "" || slices.Contains(asset.Roles, "default")) {
			p.Style = asset.Path
		}
	}
	box, _ := json.Marshal(stac.Box(doc)) // it came from JSON
	p.Box = string(box)
}

func (p *collectionPage) listFiles(files []stac.PublicAsset) {
	for _, file := range files {
		if file.Path == p.Thumbnail || file.Path == File || file.Role == "style" {
			continue
		}
		format := stac.FormatOf(file.Path).Name
		if format == "Parquet" {
			quoted, _ := json.Marshal(file.Path) // Python reads JSON's strings
			p.Tables = append(p.Tables, table{file.Path, strings.ReplaceAll(file.Path, "'", "''"), string(quoted[1 : len(quoted)-1])})
			if p.GeometryColumn != "" {
				format = "GeoParquet"
			}
		} else if format == "GeoPackage" && file.Role == stac.DownloadRole {
			p.GeoPackages = append(p.GeoPackages, table{Path: file.Path})
		}
		p.Downloads = append(p.Downloads, download{file.Path, cmp.Or(format, "File"), file.Size})
	}
	rank := func(d download) int {
		return slices.Index([]string{"metadata", "documentation", "overview", "visual", "data"}, stac.FormatOf(d.Path).Role)
	}
	slices.SortStableFunc(p.Downloads, func(a, b download) int { return rank(b) - rank(a) })
	p.Downloads, p.MoreDownloads = first(p.Downloads, mostFiles)
	p.GeoPackages, _ = first(p.GeoPackages, mostSnippetFiles)
	p.Tables, p.MoreTables = first(p.Tables, mostSnippetFiles)
}

func (p *collectionPage) listVersions(entries []versions.Entry) {
	var all []version
	for _, entry := range slices.Backward(entries) {
		v := version{Entry: entry}
		v.Changes, v.MoreChanges = first(entry.Changes, mostChanges)
		all = append(all, v)
	}
	all, p.MoreVersions = first(all, mostVersions)
	p.Recent, _ = first(all, openVersions)
	p.Earlier = all[len(p.Recent):]
}

// first returns at most n items, and how many it left.
func first[T any](items []T, n int) ([]T, int) {
	n = min(n, len(items))
	return items[:n], len(items) - n
}
