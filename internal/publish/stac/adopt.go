package stac

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// Listed is a file that a document points to by a relative path.
type Listed struct {
	Asset
	MadeFrom string
	Roles    []string
}

// Assets lists a document's own files. It leaves out entries that it cannot read.
func Assets(doc *Object) (listed []Listed) {
	for _, entry := range doc.assetEntries() {
		file := LocalPath(entry.Text("href"))
		if file == "" {
			continue
		}
		one := Listed{Asset{Path: file, SHA256: strings.TrimPrefix(entry.Text("file:checksum"), "1220")}, entry.Text(madeFromMark), entry.roles()}
		_ = entry.Get("file:size", &one.Size)
		listed = append(listed, one)
	}
	return listed
}

// Hrefs lists the addresses of a document's links that have one relation.
func Hrefs(doc *Object, rel string) (hrefs []string) {
	for _, l := range doc.links {
		if l.Rel == rel {
			hrefs = append(hrefs, l.Href)
		}
	}
	return hrefs
}

// For each remote, the memo holds the project's annotations as they were at the last push or pull. An annotation that
// differs from the memo has been edited in this project since.
const (
	sharedWith = "shared:" // and the remote's name
	lastPulled = "shared"  // stands in for a remote that is new, such as the bucket behind a website
	adopted    = "remote:" // and the name of a member, for its value when it came from a remote
)

func (m Memo) base(remote string) (base annotations, known bool) {
	text, known := m[sharedWith+remote]
	if !known {
		text, known = m[lastPulled]
	}
	base = annotations{}
	_ = json.Unmarshal(text, &base) // a damaged memo remembers nothing
	return base, known
}

// Pushed notes that a document, as it was before [KeepNewer], has been published.
func (m Memo) Pushed(remote string, doc *Object) { m[sharedWith+remote] = encode(annotationsOf(doc)) }

// KeepNewer returns the document to publish. It has the project's value for each annotation that was edited since the last
// push or pull, and the published value for all others.
func KeepNewer(doc, public *Object, memo Memo, remote string) *Object {
	merged := doc.Clone()
	if base, known := memo.base(remote); known && len(public.keys) > 0 {
		theirs := annotationsOf(public)
		merged.take(annotationsOf(doc).unedited(base, theirs), theirs)
	}
	return merged
}

// KeepColumns copies the published list of columns into a document that describes the same rows. This matters in a clone of
// what Firn 0.1.0 published, which has an extra bbox column that its files do not mark as a covering.
func KeepColumns(doc, public *Object) {
	if doc.Has("table:columns") && public.Has("table:columns") {
		ours, theirs := annotationsOf(doc), annotationsOf(public)
		doc.setRaw("table:columns", public.values["table:columns"])
		doc.take(ours.unedited(ours, theirs), ours)
	}
}

// OrPublished returns the published document if it differs from this one only in order, and otherwise this one.
func (o *Object) OrPublished(public *Object) *Object {
	sorted := func(doc *Object) *Object {
		doc = doc.Clone()
		doc.setLinks(slices.SortedFunc(slices.Values(doc.links), func(a, b link) int {
			return cmp.Or(strings.Compare(a.Rel, b.Rel), strings.Compare(a.Href, b.Href))
		}))
		return doc
	}
	if len(Differences(sorted(o), sorted(public))) == 0 {
		return public
	}
	return o
}

// Adopt copies a published document's annotations into the project's document, except those that were edited in the project.
// A new document also takes the entries of the tracked files that are named.
func Adopt(doc, public *Object, memo Memo, remote string, files []string) {
	isNew, theirs := len(doc.keys) == 0, annotationsOf(public)
	base, _ := memo.base(remote)
	unedited := annotationsOf(doc).unedited(base, theirs)
	for _, key := range public.keys {
		if slices.Contains([]string{"links", "assets", "version", "updated"}, key) || isPrivate(key) {
			continue
		}
		last := adopted + key
		if isAnnotation(key) && slices.Contains(unedited, "member:"+key) || !isAnnotation(key) && (!doc.Has(key) || sameJSON(doc.values[key], memo[last])) {
			doc.setRaw(key, public.values[key])
			memo[last] = public.values[key]
		}
	}
	if isNew {
		adoptAssets(doc, public, files)
	}
	if len(public.keys) == 0 {
		return
	}
	doc.take(unedited, theirs)
	now := annotationsOf(doc)
	for _, key := range unedited {
		if delete(base, key); now[key] != nil {
			base[key] = now[key]
		}
	}
	memo[sharedWith+remote], memo[lastPulled] = encode(base), encode(base)
}

func adoptAssets(doc, public *Object, files []string) {
	var there, assets Object
	if public.Get("assets", &there) != nil || len(there.keys) == 0 {
		return
	}
	for _, key := range there.keys {
		var entry Object
		if there.Get(key, &entry) == nil && (isPublicURL(entry.Text("href")) || slices.Contains(files, LocalPath(entry.Text("href")))) {
			entry.SetIf(entry.Has("file:checksum") && !wasTracked(entry) && LocalPath(entry.Text("href")) != "", trackedMark, true)
			assets.Set(key, entry)
		}
	}
	doc.Set("assets", assets)
}
