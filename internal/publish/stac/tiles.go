package stac

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// StyleFile is where a push puts the plain style.
const StyleFile = "styles/default.json"

// looks are the layers of the plain style, in the thumbnail's colours.
var looks = []struct{ name, kind, geometry, paint string }{
	{"fill", "fill", "Polygon", `{"fill-color": "#5aa5d6", "fill-opacity": 0.5, "fill-antialias": false}`},
	{"outline", "line", "Polygon", `{"line-color": "#2c7fb8", "line-width": ["interpolate", ["linear"], ["zoom"], 10, 0.7, 17, 1.4]}`},
	{"line", "line", "LineString", `{"line-color": "#216198", "line-width": ["interpolate", ["linear"], ["zoom"], 8, 1.2, 17, 3]}`},
	{"circle", "circle", "Point", `{"circle-color": "#216198", "circle-opacity": 0.85, "circle-stroke-color": "#fff", "circle-stroke-width": 0.6,
		"circle-radius": ["interpolate", ["linear"], ["zoom"], 0, 3, 12, 4.5, 17, 7]}`},
}

// tileSets lists the PMTiles.
func (p Public) tileSets() []PublicAsset {
	return slices.DeleteFunc(slices.Clone(p.Assets), func(a PublicAsset) bool { return FormatOf(a.Path).Name != "PMTiles" })
}

func sourceName(i int) string { return fmt.Sprint("tiles-", i+1) }

// linkTiles links to the PMTiles.
func (p Public) linkTiles(doc *Object) {
	const extension = extensionsHome + "web-map-links/"
	if !slices.ContainsFunc(doc.links, func(l link) bool {
		return slices.Contains([]string{"xyz", "wms", "wmts", "tilejson", "3d-tiles"}, l.Rel)
	}) {
		doc.declare(extension, "") // a clone inherits the extension, which is valid only with a link
	}
	for i, tiles := range p.tileSets() {
		names := tiles.Layers
		if len(names) == 0 {
			names = []string{sourceName(i)}
		}
		doc.addLink(link{Rel: "pmtiles", raw: encode(map[string]any{"rel": "pmtiles", "href": href(tiles.At), "type": FormatOf(tiles.Path).MediaType, "pmtiles:layers": names})})
		doc.declare(extension, "v1.3.0")
	}
}

// PlainStyle returns a MapLibre style of the PMTiles, or nil if there are none or the project has its own.
func (p Public) PlainStyle(private *Object) []byte {
	sources, layers := map[string]any{}, []any{}
	for i, tiles := range p.tileSets() {
		source, kind := sourceName(i), "vector"
		if len(tiles.Layers) == 0 {
			kind = "raster"
			layers = append(layers, map[string]any{"id": source, "type": kind, "source": source})
		}
		sources[source] = map[string]string{"type": kind, "url": "pmtiles://" + href("../"+tiles.Path)}
		for _, name := range tiles.Layers {
			for _, look := range looks {
				layers = append(layers, map[string]any{
					"id": source + "-" + name + "-" + look.name, "type": look.kind, "source": source, "source-layer": name,
					"filter": []string{"==", "$type", look.geometry}, "paint": json.RawMessage(look.paint),
				})
			}
		}
	}
	if len(sources) == 0 || p.hasStyle(private) {
		return nil
	}
	style := &Object{}
	style.Set("version", 8)
	style.Set("sources", sources)
	style.Set("layers", layers)
	return style.Bytes()
}

func (p Public) hasStyle(private *Object) bool {
	var assets Object
	_ = private.Get("assets", &assets) // Describe reports it
	return slices.ContainsFunc(p.Assets, func(a PublicAsset) bool { return strings.EqualFold(a.Path, StyleFile) }) ||
		slices.ContainsFunc(assets.keys, func(key string) bool {
			var entry Object
			if assets.Get(key, &entry) != nil || !slices.Contains(entry.roles(), "style") {
				return false
			}
			file := LocalPath(entry.Text("href"))
			return isPublicURL(entry.Text("href")) || slices.ContainsFunc(p.Assets, func(a PublicAsset) bool { return a.From == file })
		})
}
