package stac

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"
)

// The pages that every published catalog and collection has.
const (
	ReadmeFile = "README.md"
	AgentsFile = "AGENTS.md"
)

const (
	portolanSchemas = "https://schemas.portolan-sdi.org/portolan/"
	extensionsHome  = "https://stac-extensions.github.io/"
	madeFromMark    = "firn:made_from"
)

// DownloadRole marks a copy of the rows in another format. It is not "data", so that no client reads them twice.
const DownloadRole = "download"

// PublicAsset is a file of a published collection.
type PublicAsset struct {
	Asset
	// At is the file's current address. During a push, that may be a temporary one.
	At string
	// From is the tracked file that it was made from.
	From string
	// MadeFrom marks a file that a push made, such as a thumbnail, and changes whenever the file would.
	// Only such a file has a Role and a Title here.
	MadeFrom, Role, Title string
	// LonLat is a raster's extent. Optimized says that the raster is known to be a COG.
	LonLat    []float64
	Optimized bool
	// Layers names the layers of vector tiles.
	Layers []string
}

// Public is a version of a collection as it is published.
type Public struct {
	ID, Version string
	Created     time.Time
	Assets      []PublicAsset
	// Items holds the project's own item for a raster, by the raster's path, if it has one.
	Items map[string]*Object
}

// Part is a JSON file beside a collection's document, by its path from there.
type Part struct {
	Path string
	Doc  *Object
}

// Describe turns the project's document into the published one, which is the last of the parts.
// It also names the relative links that it left out, because their files are not published.
func (p Public) Describe(private *Object) (parts []Part, dropped []string, err error) {
	doc := private.Clone()
	for _, key := range private.keys {
		if isPrivate(key) {
			doc.Delete(key)
		}
	}
	published, tracked := map[string]bool{}, map[string]bool{}
	for _, asset := range p.Assets {
		published[asset.Path], tracked[asset.From] = true, true
	}
	dropped = doc.keepPublicLinks(func(file string) bool { return published[file] })
	doc.linkPublic(strings.Count(p.ID, "/") + 1)
	doc.Set("version", p.Version)
	doc.Set("updated", p.Created.UTC().Format(time.RFC3339))
	doc.declare(extensionsHome+"version/", "v1.2.0")
	doc.declare(extensionsHome+"file/", "v2.1.0")

	var old, assets Object
	if err := doc.Get("assets", &old); err != nil {
		return nil, nil, err
	}
	keyOf := map[string]string{}
	for _, key := range old.keys {
		var entry Object
		if err := old.Get(key, &entry); err != nil {
			return nil, nil, err
		}
		switch file := LocalPath(entry.Text("href")); {
		case file == "" && isPublicURL(entry.Text("href")):
			assets.Set(key, entry)
		case file != "" && !wasTracked(entry) && !strings.HasSuffix(file, PortolanThumbnail) && !tracked[file]:
			dropped = append(dropped, file)
		default:
			keyOf[file] = key
		}
	}
	scenes := slices.DeleteFunc(slices.Clone(p.Assets), func(a PublicAsset) bool { return FormatOf(a.Path).Name != "GeoTIFF" })
	hasData := slices.ContainsFunc(p.Assets, func(a PublicAsset) bool { return FormatOf(a.Path).Role == "data" })
	for _, asset := range p.Assets {
		if asset.Path == ReadmeFile || asset.Path == AgentsFile { // links name them
			continue
		}
		var entry Object
		key, listed := keyOf[asset.From]
		if listed {
			_ = old.Get(key, &entry)
		}
		asset.describe(&entry, ".")
		if asset.Role == "thumbnail" || asset.Role == "style" {
			key = asset.Role
		} else if asset.MadeFrom != "" {
			key = strings.ReplaceAll(asset.Path, ".", "-")
		} else if !hasData { // every collection must point to its data
			entry.addRole("data")
			hasData = true
		}
		if len(scenes) > 1 && FormatOf(asset.Path).Name == "GeoTIFF" {
			parts = append(parts, p.item(doc, asset, entry, scenes))
			continue
		}
		if key == "" || assets.Has(key) {
			key = freeKey(&assets, cmp.Or(key, asset.Path))
		}
		assets.Set(key, entry)
	}
	p.linkTiles(doc)
	doc.Set("assets", assets)
	return append(parts, Part{CollectionFile, doc}), dropped, nil
}

// CheckoutMember of a collection says which version each working file is from.
const CheckoutMember = "firn:checkout"

// isPrivate reports whether a member describes the Iceberg table or the working folder. Neither is published.
func isPrivate(member string) bool {
	return member == CheckoutMember || strings.HasPrefix(member, "iceberg:")
}

// describe writes an entry for a document in a folder of the collection.
func (a PublicAsset) describe(entry *Object, dir string) {
	if a.From != a.Path {
		entry.Delete("type")
	}
	if a.Optimized {
		entry.Set("type", "image/tiff; application=geotiff; profile=cloud-optimized")
	}
	if a.MadeFrom != "" {
		entry.Set("roles", []string{a.Role})
		entry.Set("title", a.Title)
		entry.Set(madeFromMark, a.MadeFrom)
	}
	if a.Role == "style" {
		entry.Set("type", "application/vnd.mapbox.style+json")
		entry.addRole("default")
	}
	entry.Delete(trackedMark)
	file, inside := strings.CutPrefix(a.At, dir+"/")
	if !inside && dir != "." {
		file = strings.Repeat("../", strings.Count(dir, "/")+1) + a.At
	}
	entry.Set("href", href(file))
	a.apply(entry, false)
}

func (o *Object) roles() (roles []string) {
	_ = o.Get("roles", &roles)
	return roles
}

func (o *Object) addRole(role string) {
	if !slices.Contains(o.roles(), role) {
		o.Set("roles", append(o.roles(), role))
	}
}

// Child is a catalog or collection that a published catalog links to.
type Child struct{ File, Title string }

// PublicCatalog turns the project's catalog document into the published one. It keeps the children that other pushes have
// added to the remote's document.
func PublicCatalog(private, there *Object, depth int, children []Child, updated time.Time) *Object {
	doc := private.Clone()
	doc.keepPublicLinks(func(string) bool { return false })
	doc.linkPublic(depth)
	links := slices.DeleteFunc(slices.Clone(there.links), func(l link) bool { return l.Rel != "child" })
	for _, child := range children {
		wanted := link{Rel: "child", Href: href(child.File), Type: jsonType, Title: child.Title, file: child.File}
		if i := slices.IndexFunc(links, func(l link) bool { return l.file == child.File }); i >= 0 {
			links[i] = wanted
		} else {
			links = append(links, wanted)
		}
	}
	doc.setLinks(slices.Concat(doc.links, links))
	doc.Set("updated", max(there.Text("updated"), updated.UTC().Format(time.RFC3339)))
	return doc
}

// keepPublicLinks keeps the links to the web and to published files, but none that a push makes itself.
func (o *Object) keepPublicLinks(published func(file string) bool) (dropped []string) {
	o.setLinks(slices.DeleteFunc(append([]link{}, o.links...), func(l link) bool {
		switch {
		case slices.Contains([]string{"root", "parent", "self", "child", "item", "collection", "describedby", "agents", "pmtiles"}, l.Rel):
			return true
		case l.file != "" && !published(l.file):
			dropped = append(dropped, l.file)
			return true
		}
		return l.file == "" && !isPublicURL(l.Href)
	}))
	return dropped
}

// isPublicURL is false for this machine's files, and for an address that holds a password or a signature.
func isPublicURL(reference string) bool {
	u, err := url.Parse(reference)
	if err != nil || u.Host == "" || u.User != nil || u.Scheme == "file" {
		return false
	}
	for name := range u.Query() {
		if name = strings.ToLower(name); name == "sig" || slices.ContainsFunc([]string{"signature", "token", "secret", "password", "credential", "key"},
			func(word string) bool { return strings.HasSuffix(name, word) }) {
			return false
		}
	}
	return true
}

// IsWebPage reports whether a page may link to an absolute address.
func IsWebPage(address string) bool {
	return (strings.HasPrefix(address, "https://") || strings.HasPrefix(address, "http://")) && isPublicURL(address)
}

func (o *Object) linkPublic(depth int) {
	linkUp(o, depth)
	o.addLink(link{Rel: "describedby", Href: href(ReadmeFile), Type: "text/markdown", Title: "Description"})
	o.addLink(link{Rel: "agents", Href: href(AgentsFile), Type: "text/markdown", Title: "Guide for agents"})
	o.declare(portolanSchemas, "v0.2.0")
}

// declare lists one version of a STAC extension, or removes the extension if the version is "". It also removes the Iceberg
// extension, whose members are never published.
func (o *Object) declare(home, version string) {
	var declared []string
	_ = o.Get("stac_extensions", &declared)
	declared = slices.DeleteFunc(declared, func(s string) bool { return strings.HasPrefix(s, home) || strings.Contains(s, "iceberg") })
	if version != "" {
		declared = append(declared, home+version+"/schema.json")
	}
	slices.Sort(declared)
	o.Set("stac_extensions", declared)
}
