package stac

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// annotations are the parts of a document that people write, and that Firn does not derive from the data. Each can be edited
// separately: a member, the time range, a link to the web, or the notes on a column or an asset. A key is the annotation's
// kind, a colon and its name.
type annotations map[string]json.RawMessage

// isAnnotation reports whether a whole member is one annotation.
func isAnnotation(member string) bool {
	family, _, _ := strings.Cut(member, ":")
	return member != CheckoutMember && !slices.Contains([]string{
		"type", "id", "stac_version", "stac_extensions", "links", "assets", "extent", "version", "updated", "iceberg", "table", "geoparquet",
	}, family)
}

// annotationsOf collects a document's annotations, and skips any that it cannot decode.
func annotationsOf(doc *Object) annotations {
	w := annotations{}
	for _, member := range doc.keys {
		if isAnnotation(member) {
			w["member:"+member] = doc.values[member]
		}
	}
	var extent Object
	var columns []Object
	_, _ = doc.Get("extent", &extent), doc.Get("table:columns", &columns)
	if extent.Has("temporal") {
		w["extent:temporal"] = extent.values["temporal"]
	}
	web := doc.Clone()
	web.keepPublicLinks(func(string) bool { return false })
	for _, l := range web.links {
		w["link:"+l.Rel+" "+l.Href] = encode(l)
	}
	for _, column := range columns {
		if column.Has("description") {
			w["column:"+column.Text("name")] = column.values["description"]
		}
	}
	for _, entry := range doc.assetEntries() {
		if isPublicURL(entry.Text("href")) {
			w["asset:"+entry.key] = entry.text
			continue
		}
		for _, member := range []string{"title", "description"} {
			if entry.Has(member) {
				w["asset-"+member+":"+entry.key] = entry.values[member]
			}
		}
	}
	return w
}

// setAnnotation removes the annotation if value is nil. It does nothing for a column or a file that the document lacks.
func (o *Object) setAnnotation(key string, value json.RawMessage) {
	switch kind, name, _ := strings.Cut(key, ":"); kind {
	case "member":
		o.put(name, value)
	case "extent":
		o.within("extent", func(extent *Object) { extent.put(name, value) })
	case "link":
		links := slices.DeleteFunc(append([]link{}, o.links...), func(l link) bool { return l.Rel+" "+l.Href == name })
		if l := (link{}); json.Unmarshal(value, &l) == nil {
			links = append(links, l)
		}
		o.setLinks(links)
	case "column":
		var columns []Object
		_ = o.Get("table:columns", &columns)
		if i := slices.IndexFunc(columns, func(c Object) bool { return c.Text("name") == name }); i >= 0 {
			columns[i].put("description", value)
			o.Set("table:columns", columns)
		}
	case "asset":
		o.Default("assets", Object{})
		o.within("assets", func(assets *Object) { assets.put(name, value) })
	default:
		o.within("assets", func(assets *Object) {
			assets.within(name, func(entry *Object) { entry.put(strings.TrimPrefix(kind, "asset-"), value) })
		})
	}
}

func (o *Object) put(key string, value json.RawMessage) {
	if value == nil {
		o.Delete(key)
	} else {
		o.setRaw(key, value)
	}
}

// within edits a member, if it is an object.
func (o *Object) within(key string, edit func(*Object)) {
	var inner Object
	if o.Has(key) && o.Get(key, &inner) == nil {
		edit(&inner)
		o.Set(key, inner)
	}
}

// unedited lists the keys, from all three sets, whose value in ours is the same as in base.
func (ours annotations) unedited(base, theirs annotations) []string {
	all := annotations{}
	for _, w := range []annotations{ours, base, theirs} {
		maps.Copy(all, w)
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(key string) bool { return !sameJSON(ours[key], base[key]) })
}

// take sets the annotations with the given keys to their values in theirs.
func (o *Object) take(keys []string, theirs annotations) {
	ours := annotationsOf(o)
	for _, key := range keys {
		if !sameJSON(ours[key], theirs[key]) {
			o.setAnnotation(key, theirs[key])
		}
	}
}
