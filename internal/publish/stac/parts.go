package stac

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	itemType  = "application/geo+json"
	styleFile = "styles/default.json"
)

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

// describeTiles links to the PMTiles, and gives them a plain style if they have none.
func (p Public) describeTiles(doc, assets *Object) []Part {
	sources, layers := map[string]any{}, []any{}
	for _, tiles := range p.Assets {
		if FormatOf(tiles.Path).Name != "PMTiles" {
			continue
		}
		source, kind, names := fmt.Sprint("tiles-", len(sources)+1), "vector", tiles.Layers
		if len(names) == 0 {
			kind, names = "raster", []string{source}
			layers = append(layers, map[string]any{"id": source, "type": kind, "source": source})
		}
		sources[source] = map[string]string{"type": kind, "url": "pmtiles://" + href("../"+tiles.Path)}
		for _, name := range tiles.Layers {
			for _, look := range [][2]string{{"fill", "Polygon"}, {"line", "LineString"}, {"circle", "Point"}} {
				layers = append(layers, map[string]any{
					"id": source + "-" + name + "-" + look[0], "type": look[0], "source": source, "source-layer": name,
					"filter": []string{"==", "$type", look[1]}, "paint": map[string]any{look[0] + "-color": "#2c7fb8", look[0] + "-opacity": 0.7},
				})
			}
		}
		doc.addLink(link{Rel: "pmtiles", raw: encode(map[string]any{"rel": "pmtiles", "href": href(tiles.At), "type": FormatOf(tiles.Path).MediaType, "pmtiles:layers": names})})
		doc.declare(extensionsHome+"web-map-links/", "v1.3.0")
	}
	styled := slices.ContainsFunc(assets.keys, func(key string) bool {
		var entry Object
		return assets.Get(key, &entry) == nil && (slices.Contains(entry.roles(), "style") || LocalPath(entry.Text("href")) == styleFile)
	})
	if len(sources) == 0 || styled {
		return nil
	}
	style := &Object{}
	style.Set("version", 8)
	style.Set("sources", sources)
	style.Set("layers", layers)
	assets.Set(freeKey(assets, "style"), map[string]any{"href": href(styleFile), "type": "application/vnd.mapbox.style+json", "roles": []string{"style", "default"}})
	return []Part{{styleFile, style}}
}
