package project

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/portolan/versions"
	"github.com/firn/firn/internal/publish/remote"
	"github.com/firn/firn/internal/publish/stac"
)

// release is one collection on its way to a remote.
type release struct {
	*pair
	push   *remote.Push
	force  bool
	target *remote.Target

	files   []remote.File
	facts   stac.Public
	entry   versions.Entry // with each file at its own address
	public  *stac.Object
	notices []string
}

func (r *release) notice(format string, args ...any) {
	r.notices = append(r.notices, r.id+": "+fmt.Sprintf(format, args...))
}

func (r *release) publish(ctx context.Context) (err error) {
	defer os.RemoveAll(r.p.path(transferDir))
	if r.view.Drifted {
		r.notice("what another engine changed since %s is not published; 'firn version bump' records it", r.view.Version.Number)
		if r.view, err = r.p.backend.Open(ctx, r.id, fmt.Sprint(r.view.Version.SnapshotID)); err != nil {
			return err
		}
	}
	if r.target, err = r.push.Target(ctx, r.there); err != nil {
		return err
	}
	documents, err := r.p.documents(r.view, maps.Clone(r.notes.STAC), stacOptions{})
	if err != nil {
		return err
	}
	about, err := r.p.about(r.id)
	if err != nil {
		return err
	}
	own := documents[0].new
	about.Credits.Apply(own)
	private := r.merge(own)
	if err := r.gather(ctx, private); err != nil {
		return err
	}
	parts, dropped, err := r.facts.Describe(private)
	if err != nil {
		return &STACError{documents[0].file, err}
	}
	if r.public = parts[len(parts)-1].Doc.Unless(r.target.Doc); len(dropped) > 0 {
		r.notice("%s points to %s, which no version holds, so that is left out; 'firn add' takes it in", stac.CollectionFile, someOf(dropped))
	}
	pages := slices.DeleteFunc([]remote.Document{{Name: stac.ReadmeFile, Data: stac.Readme(r.public)}, {Name: stac.AgentsFile, Data: stac.Agents(r.public)}},
		func(page remote.Document) bool { _, own := r.entry.Assets[page.Name]; return own })
	if !r.push.DryRun {
		err := r.p.locked(ctx, func() error { return r.p.editNotes(r.id, func(n *notes) { n.share(r.entry.Time()) }) })
		if err != nil {
			return err
		}
	}
	err = r.push.Publish(ctx, r.target, remote.Release{Files: r.files, Pages: pages, Describe: func(at map[string]string) ([]remote.Document, *versions.Log, error) {
		return r.describe(private, at)
	}})
	if err != nil {
		return err
	}
	return r.p.notePushed(ctx, r.push, r.id, own)
}

// merge keeps of the published document what this project has no news about.
func (r *release) merge(own *stac.Object) *stac.Object {
	if r.force {
		return own
	}
	doc := own.Clone()
	if r.sync == InSync && r.target.Doc.Text("version") == r.there.Log.Last().Number {
		stac.KeepColumns(doc, r.target.Doc)
	}
	return stac.KeepNewer(doc, r.target.Doc, r.notes.STAC, r.push.Name)
}

// notePushed remembers the words of a collection, or of a catalog's file, so that the next push sends only edits.
func (p *Project) notePushed(ctx context.Context, push *remote.Push, id string, own *stac.Object) error {
	if push.DryRun {
		return nil
	}
	return p.locked(ctx, func() error { return p.editNotes(id, func(n *notes) { n.STAC.Pushed(push.Name, own) }) })
}

// gather works out the files, and what is said of them.
func (r *release) gather(ctx context.Context, private *stac.Object) error {
	files := r.publicFiles()
	if r.entry = r.entryOf(r.view.Version, files); r.sync == InSync { // it may have another number there
		r.entry = r.there.Log.Last()
		r.entry.Assets = map[string]versions.Asset{}
	}
	r.facts = stac.Public{ID: r.id, Version: r.entry.Number, Created: r.entry.Time(), Items: map[string]*stac.Object{}}
	for _, file := range files {
		if name, safe := remote.NameOf(r.id, r.id+"/"+file.name); !safe || name != file.name {
			return fmt.Errorf("%s/%s cannot be published under that name; rename it", r.id, file.name)
		}
		if err := r.addFile(ctx, file); err != nil {
			return err
		}
	}
	r.keepSources(files)
	return r.addThumbnail(ctx, files, private)
}

// keepSources leaves in a published version the files that Portolan put beside their conversions.
func (r *release) keepSources(files []publicFile) {
	for name, asset := range r.there.Files {
		_, listed := r.entry.Assets[name]
		converted := slices.ContainsFunc(files, func(f publicFile) bool { return f.name == conversionOf(name) })
		if out := (remote.File{Name: name, SHA256: asset.SHA256, Size: asset.Size}); r.sync == InSync && converted && !listed && r.target.Has(out) {
			r.files, r.entry.Assets[name] = append(r.files, out), asset
		}
	}
}

func (r *release) entryOf(v collection.Version, files []publicFile) versions.Entry {
	entry := versions.Entry{
		Number: v.Number, Created: versions.Stamp(v.Created), Breaking: v.Breaking, Assets: map[string]versions.Asset{}, Changes: []string{},
		Message: strings.ReplaceAll(v.Message, r.p.Root+string(filepath.Separator), ""),
	}
	for _, key := range v.Changes {
		if i := slices.IndexFunc(files, func(f publicFile) bool { return slices.Contains(f.keys, key) }); i >= 0 {
			key = files[i].name
		}
		entry.Changes = append(entry.Changes, key)
	}
	entry.Changes = sortedSet(entry.Changes)
	return entry
}

func (r *release) addFile(ctx context.Context, file publicFile) (err error) {
	var key string // of the one asset, or empty for all rows
	if !file.whole {
		key = file.keys[0]
	}
	asset := r.view.Assets[key]
	out, listed := remote.File{Name: file.name, SHA256: asset.SHA256, Size: asset.Size}, versions.Asset{}
	described := stac.PublicAsset{At: file.name}
	if len(file.keys) > 0 {
		described.From = file.keys[0]
	}
	if file.rows {
		out, listed, err = r.rowsFile(ctx, file.name, key)
		if primary := r.view.Geo.PrimaryColumn(); primary != nil && !r.solo {
			described.CRS = crsCode(primary.CRS)
		}
	} else {
		out.Write = func(w io.Writer) error { return r.copyAsset(ctx, w, key) }
		if !r.target.Has(out) {
			err = r.checkUnedited(ctx, key)
		}
		if err == nil {
			err = r.inspect(ctx, key, &described)
		}
	}
	listed.SHA256, listed.Size, listed.Href = out.SHA256, out.Size, path.Join(r.id, file.name)
	described.Path, described.SHA256, described.Size = file.name, out.SHA256, out.Size
	r.files, r.facts.Assets, r.entry.Assets[file.name] = append(r.files, out), append(r.facts.Assets, described), listed
	return err
}

func (r *release) copyAsset(ctx context.Context, w io.Writer, key string) error {
	if r.isOnlyInFolder(key) {
		return r.view.Assets[key].CopyFrom(ctx, w, storage.LocalStore{}, storage.LocalLocation(r.path(key)))
	}
	return r.view.CopyAsset(ctx, w, key)
}

// checkUnedited matters where the working file is the version's only copy.
func (r *release) checkUnedited(ctx context.Context, key string) error {
	if !r.isOnlyInFolder(key) {
		return nil
	}
	w, err := r.judge(ctx, key)
	if err == nil && w.State != Tracked {
		err = fmt.Errorf("%s %w (it is %s), and there is no other copy to publish; record that with 'firn add' or 'firn rm'", path.Join(r.id, key), ErrUnrecorded, w.State)
	}
	return err
}

// rowsFile exports rows, unless the remote's file was made from the same ones.
func (r *release) rowsFile(ctx context.Context, name, key string) (out remote.File, listed versions.Asset, err error) {
	madeFrom, err := r.view.Fingerprint(ctx, key)
	if err != nil {
		return out, listed, err
	}
	old := r.there.Files[name]
	out = remote.File{Name: name, SHA256: old.SHA256, Size: old.Size}
	if r.target.Has(out) && (old.MadeFrom == madeFrom || r.sync == InSync && (old.MadeFrom != "" || old.SHA256 == r.view.Assets[key].SHA256)) {
		return out, old, nil
	}
	if err := r.checkUnedited(ctx, key); err != nil {
		return out, listed, err
	}
	scratch := r.p.path(transferDir, fmt.Sprint(len(r.files))) // a crash may leave it torn, as nothing outlives the push
	if err := os.MkdirAll(filepath.Dir(scratch), 0o777); err != nil {
		return out, listed, err
	}
	f, err := os.Create(scratch)
	if err != nil {
		return out, listed, err
	}
	hash := sha256.New()
	written, err := r.view.Export(ctx, io.MultiWriter(f, hash), collection.Query{Asset: key, Progress: r.p.Progress},
		collection.WriteOptions{Covering: true, Ordered: true, Memory: r.p.Memory})
	size, seekErr := f.Seek(0, io.SeekCurrent)
	if err := errors.Join(err, seekErr, f.Close()); err != nil {
		return out, listed, err
	}
	out.SHA256, out.Size, out.Write = hex.EncodeToString(hash.Sum(nil)), size, func(w io.Writer) error {
		f, err := os.Open(scratch)
		if err != nil {
			return err
		}
		defer f.Close()
		_, err = io.CopyBuffer(w, struct{ io.Reader }{f}, make([]byte, 1<<20))
		return err
	}
	return out, versions.Asset{MadeFrom: madeFrom, Rows: written.Rows}, r.checkUnedited(ctx, key)
}

// describe gives the JSON for files at those paths.
func (r *release) describe(private *stac.Object, at map[string]string) (documents []remote.Document, _ *versions.Log, err error) {
	facts, entry := r.facts, r.entry
	facts.Assets, entry.Assets = slices.Clone(facts.Assets), maps.Clone(entry.Assets)
	for i, asset := range facts.Assets {
		facts.Assets[i].At = at[asset.Path]
		if listed, ok := entry.Assets[asset.Path]; ok {
			listed.Href = path.Join(r.id, at[asset.Path])
			entry.Assets[asset.Path] = listed
		}
	}
	parts, _, err := facts.Describe(private)
	for _, part := range parts {
		if part.Path == stac.CollectionFile {
			part.Doc = part.Doc.Unless(r.target.Doc)
		}
		documents = append(documents, remote.Document{Name: part.Path, Data: part.Doc.Bytes()})
	}
	return documents, r.logWith(entry), err
}

// logWith keeps the remote's history, adds the versions that were never pushed, without their files, and ends with current.
func (r *release) logWith(current versions.Entry) *versions.Log {
	log, files := versions.NewLog(), r.publicFiles()
	for _, entry := range r.there.Log.Versions {
		if entry.Number != current.Number {
			log.Append(entry)
		}
	}
	for _, v := range r.history {
		if v.Number != current.Number && log.Find(v.Number) < 0 && r.sync != InSync && !v.Created.After(current.Time()) &&
			!slices.ContainsFunc(log.Versions, func(entry versions.Entry) bool { return isSameVersion(v, entry) }) {
			log.Append(r.entryOf(v, files))
		}
	}
	log.Append(current)
	return &log
}
