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

// Hrefs lists what a document's links of one relation say.
func Hrefs(doc *Object, rel string) (hrefs []string) {
	for _, l := range doc.links {
		if l.Rel == rel {
			hrefs = append(hrefs, l.Href)
		}
	}
	return hrefs
}

// The memo holds the project's annotations as they were when it last pushed to or pulled from each
// remote. One that differs from that has been edited here.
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

// KeepNewer returns the project's document with the published annotations wherever its own have not been
// edited since it last pushed or pulled.
func KeepNewer(doc, public *Object, memo Memo, remote string) *Object {
	merged := doc.Clone()
	if base, known := memo.base(remote); known && len(public.keys) > 0 {
		theirs := annotationsOf(public)
		merged.take(annotationsOf(doc).unedited(base, theirs), theirs)
	}
	return merged
}

// KeepColumns takes the list of columns that was published for the same rows. A clone of files that
// 0.1.0 published has one more: the box that publishing added, which those files do not mark.
func KeepColumns(doc, public *Object) {
	if doc.Has("table:columns") && public.Has("table:columns") {
		ours, theirs := annotationsOf(doc), annotationsOf(public)
		doc.setRaw("table:columns", public.values["table:columns"])
		doc.take(ours.unedited(ours, theirs), ours)
	}
}

// Unless returns the published document if it says the same as this one in another order, and else this one.
func (o *Object) Unless(public *Object) *Object {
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

// Adopt copies what a published document says into the project's, but for what has been edited here.
// Files names the tracked files, whose entries a new document takes too.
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
