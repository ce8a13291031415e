package stac

import (
	"path"
	"slices"
	"strings"
	"time"
)

const itemType = "application/geo+json"

// ItemFile is where Portolan keeps the item of the rasters in a folder.
func ItemFile(dir string) string { return path.Join(dir, path.Base(dir)+".json") }

// item gives one of several rasters a document of its own, as the specification asks, and links to it.
func (p Public) item(collection *Object, scene PublicAsset, entry Object, scenes []PublicAsset) Part {
	dir := path.Dir(scene.Path)
	if dir == "." || slices.ContainsFunc(scenes, func(a PublicAsset) bool { return a.Path != scene.Path && path.Dir(a.Path) == dir }) {
		dir = strings.TrimSuffix(scene.Path, path.Ext(scene.Path))
	}
	doc := &Object{}
	if own := p.Items[scene.Path]; own != nil {
		doc = own.Clone()
	}
	doc.Default("type", "Feature")
	doc.Default("stac_version", version)
	doc.Set("id", strings.ReplaceAll(dir, "/", "-"))
	doc.Set("collection", collection.Text("id"))
	if b := scene.LonLat; b != nil {
		doc.Set("bbox", b)
		doc.Set("geometry", map[string]any{"type": "Polygon", "coordinates": [][][2]float64{{{b[0], b[1]}, {b[2], b[1]}, {b[2], b[3]}, {b[0], b[3]}, {b[0], b[1]}}}})
	}
	doc.Default("geometry", nil)
	var extent struct{ Temporal struct{ Interval [][]string } }
	when := p.Created.UTC().Format(time.RFC3339) // STAC has no way to say "at no time"
	if collection.Get("extent", &extent) == nil && len(extent.Temporal.Interval) > 0 && len(extent.Temporal.Interval[0]) > 0 && extent.Temporal.Interval[0][0] != "" {
		when = extent.Temporal.Interval[0][0]
	}
	doc.Default("properties", map[string]string{"title": Title(dir), "datetime": when})
	doc.declare(extensionsHome+"file/", "v2.1.0")
	doc.declare(extensionsHome+"projection/", "v2.0.0")
	scene.describe(&entry, dir)
	doc.Set("assets", map[string]Object{"data": entry})

	up := strings.Repeat("../", strings.Count(dir, "/")+1)
	doc.keepPublicLinks(func(string) bool { return false })
	doc.addLink(link{Rel: "root", Href: up + strings.Repeat("../", strings.Count(p.ID, "/")+1) + CatalogFile, Type: jsonType})
	doc.addLink(link{Rel: "parent", Href: up + CollectionFile, Type: jsonType})
	doc.addLink(link{Rel: "collection", Href: up + CollectionFile, Type: jsonType})
	collection.addLink(link{Rel: "item", Href: href(ItemFile(dir)), Type: itemType, Title: Title(dir)})
	return Part{ItemFile(dir), doc}
}
