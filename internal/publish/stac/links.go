package stac

import (
	"encoding/json"
	"net/url"
	"path"
	"slices"
	"strings"
)

// link is an entry of "links". One that was read is written back as it was.
type link struct {
	Rel   string `json:"rel"`
	Href  string `json:"href"`
	Type  string `json:"type,omitempty"`
	Title string `json:"title,omitempty"`

	file string // what Href points to, if it is relative
	raw  json.RawMessage
}

type plainLink link

func (l *link) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, (*plainLink)(l))
	l.raw, l.file = slices.Clone(data), LocalPath(l.Href)
	return err
}

func (l link) MarshalJSON() ([]byte, error) {
	if l.raw != nil {
		return l.raw, nil
	}
	return encode(plainLink(l)), nil
}

// LinkChild makes a catalog link to the document at a relative path, unless it does already.
func LinkChild(doc *Object, file, title string) {
	if !slices.ContainsFunc(doc.links, func(l link) bool { return l.Rel == "child" && l.file == file }) {
		doc.addLink(link{Rel: "child", Href: href(file), Type: jsonType, Title: title, file: file})
	}
}

// Linked lists the relative paths that a document's links of one relation point to.
func Linked(doc *Object, rel string) []string {
	var files []string
	for _, l := range doc.links {
		if l.Rel == rel && l.file != "" {
			files = append(files, l.file)
		}
	}
	return files
}

// linkUp sets the root and parent links, and drops a self link that names this machine's folders.
func linkUp(doc *Object, depth int) {
	doc.pointLink("root", strings.Repeat("../", depth)+CatalogFile)
	if depth > 0 {
		doc.pointLink("parent", "../"+CatalogFile)
	}
	if i := doc.findLink("self"); i >= 0 && isMachinePath(doc.links[i].Href) {
		doc.setLinks(slices.Concat(doc.links[:i], doc.links[i+1:]))
	}
}

// pointLink makes the link of a relation point to a file, unless the user has pointed it to the web.
func (o *Object) pointLink(rel, file string) {
	wanted := link{Rel: rel, Href: href(file), Type: jsonType, file: file}
	if i := o.findLink(rel); i < 0 {
		o.addLink(wanted)
	} else if o.links[i].file != file && !strings.HasPrefix(o.links[i].Href, "http") {
		o.setLinks(slices.Concat(o.links[:i], []link{wanted}, o.links[i+1:]))
	}
}

func (o *Object) findLink(rel string) int {
	return slices.IndexFunc(o.links, func(l link) bool { return l.Rel == rel })
}

func (o *Object) addLink(l link) { o.setLinks(append(slices.Clip(o.links), l)) }

func (o *Object) setLinks(links []link) {
	o.links = links
	o.Set("links", links)
}

// href writes a relative path as a URL reference.
func href(file string) string {
	escaped := (&url.URL{Path: file}).EscapedPath()
	if strings.HasPrefix(escaped, "../") {
		return escaped
	}
	return "./" + escaped
}

// LocalPath turns a relative URL reference into a path. It returns "" for an absolute reference.
func LocalPath(reference string) string {
	if reference == "" || strings.Contains(reference, "://") || isMachinePath(reference) {
		return ""
	}
	if unescaped, err := url.PathUnescape(reference); err == nil {
		reference = unescaped
	}
	return path.Clean(reference)
}

func isMachinePath(reference string) bool {
	return strings.HasPrefix(reference, "/") || strings.HasPrefix(reference, "file:")
}
