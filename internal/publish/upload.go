package publish

import (
	"cmp"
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
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/portolan"
	"github.com/firn/firn/internal/portolan/versions"
	"github.com/firn/firn/internal/publish/describe"
	"github.com/firn/firn/internal/publish/remote"
	"github.com/firn/firn/internal/publish/stac"
	"github.com/firn/firn/internal/settings"
	"github.com/firn/firn/internal/worktree"
)

// upload is one collection on its way to a remote.
type upload struct {
	*comparison
	push    *remote.Push
	force   bool
	noTiles bool
	target  *remote.Target

	items   map[string]worktree.Item // by key; found on first use
	made    map[string]stac.Listed   // the remote's assets by path; found on first use
	files   []remote.File
	names   map[string]string   // of the published files, by key
	columns map[string][]string // what changed in them, by version number
	facts   stac.Public
	entry   versions.Entry // lists each file at its final address
	public  *stac.Object
	notices []string
}

func (r *upload) notice(format string, args ...any) {
	r.notices = append(r.notices, r.ID+": "+fmt.Sprintf(format, args...))
}

func (r *upload) publish(ctx context.Context) (err error) {
	defer os.RemoveAll(r.Tree.Path(transferDir))
	if r.View.Drifted {
		r.notice("what another engine changed since %s is not published; 'firn version bump' records it", r.View.Version.Number)
		if r.View, err = r.Tree.Backend.Open(ctx, r.ID, fmt.Sprint(r.View.Version.SnapshotID)); err != nil {
			return err
		}
	}
	if r.target, err = r.push.Target(ctx, r.there); err != nil {
		return err
	}
	documents, err := r.Tree.Documents(r.View, maps.Clone(r.Index.STAC), worktree.STACOptions{})
	if err != nil {
		return err
	}
	about, err := describe.About(r.Tree.Root, r.Dir)
	if err != nil {
		return err
	}
	own := documents[0].New
	about.Credits.Apply(own)
	private := r.merge(own)
	if err := r.gather(ctx, private); err != nil {
		return err
	}
	parts, dropped, err := r.facts.Describe(private)
	if err != nil {
		return &worktree.STACError{File: documents[0].File, Err: err}
	}
	if r.public = parts[len(parts)-1].Doc.OrPublished(r.target.Doc); len(dropped) > 0 {
		r.notice("%s points to %s, which no version holds, so that is left out; 'firn add' takes it in", stac.CollectionFile, worktree.Some(dropped))
	}
	pages, err := r.pages(ctx)
	if err != nil {
		return err
	}
	if r.push.IsPermanent() {
		err := r.Tree.Locked(ctx, func() error {
			return r.Tree.EditIndex(r.ID, func(x *worktree.Index) error { x.Share(r.entry.Time()); return nil })
		})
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
	if r.push.IsPermanent() && r.sync != InSync {
		r.dropRemoteCopies(nil)
	}
	return notePushed(ctx, r.Tree, r.push, r.ID, own)
}

// merge returns the document to publish. It keeps the remote's value for anything that this project has not edited.
func (r *upload) merge(own *stac.Object) *stac.Object {
	if r.force {
		return own
	}
	doc := own.Clone()
	if r.sync == InSync && r.target.Doc.Text("version") == r.there.Log.Last().Number {
		stac.KeepColumns(doc, r.target.Doc)
	}
	return stac.KeepNewer(doc, r.target.Doc, r.Index.STAC, r.push.Name)
}

// notePushed remembers the annotations of a collection, or of a catalog's file, so that the next push sends only edits.
func notePushed(ctx context.Context, tree *worktree.Tree, push *remote.Push, id string, own *stac.Object) error {
	if !push.IsPermanent() {
		return nil
	}
	return tree.Locked(ctx, func() error {
		return tree.EditIndex(id, func(x *worktree.Index) error { x.STAC.Pushed(push.Name, own); return nil })
	})
}

// gather works out the files to publish and their metadata.
func (r *upload) gather(ctx context.Context, private *stac.Object) error {
	files := r.publicFilesOf(r.View)
	r.names = map[string]string{}
	for _, file := range files {
		for _, key := range file.keys {
			r.names[key] = file.name
		}
	}
	var err error
	if r.columns, err = r.findColumnChanges(ctx); err != nil {
		return err
	}
	if r.entry = r.entryOf(r.View.Version); r.View.Table != nil && !r.View.Foreign { // other engines may repeat a key
		r.entry.Key, r.entry.FormerNames = append([]string{}, history.KeyNames(r.View.Schema)...), r.View.FormerNames
	}
	if r.sync == InSync { // it may have another number there
		r.entry = r.there.Log.Last()
		r.entry.Assets = map[string]versions.Asset{}
	}
	r.facts = stac.Public{ID: r.ID, Version: r.entry.Number, Created: r.entry.Time(), Items: map[string]*stac.Object{}}
	for _, file := range files {
		if name, safe := remote.NameOf(r.ID, r.ID+"/"+file.name); !safe || name != file.name {
			return fmt.Errorf("%s/%s cannot be published under that name; rename it", r.ID, file.name)
		}
		if err := r.addFile(ctx, file); err != nil {
			return err
		}
	}
	r.keepSources()
	if err := r.addConversions(ctx, files); err != nil {
		return err
	}
	r.addStyle(private)
	return r.addThumbnail(ctx, files, private)
}

// keepSources keeps, in an already published version, the original files that Portolan uploaded beside their conversions.
func (r *upload) keepSources() {
	for name, asset := range r.there.Files {
		_, listed := r.entry.Assets[name]
		_, converted := r.entry.Assets[portolan.ConversionOf(name)]
		if out := (remote.File{Name: name, SHA256: asset.SHA256, Size: asset.Size}); r.sync == InSync && converted && !listed && r.target.Has(out) {
			r.files, r.entry.Assets[name] = append(r.files, out), asset
		}
	}
}

func (r *upload) entryOf(v collection.Version) versions.Entry {
	entry := versions.Entry{
		Number: v.Number, Created: versions.Stamp(v.Created), Breaking: v.Breaking, Assets: map[string]versions.Asset{}, Changes: []string{}, Rows: (*versions.RowCounts)(v.Rows),
		Message: strings.ReplaceAll(v.Message, r.Tree.Root+string(filepath.Separator), ""), Columns: r.columns[v.Number],
	}
	for _, key := range v.Changes {
		entry.Changes = append(entry.Changes, cmp.Or(r.names[key], key))
	}
	slices.Sort(entry.Changes)
	if entry.Changes = slices.Compact(entry.Changes); r.Tree.Settings.Flag(settings.PublishAuthors, r.ID, false) {
		entry.Author = v.Author
	}
	return entry
}

func (r *upload) addFile(ctx context.Context, file publicFile) (err error) {
	var key string // of the one asset, or empty for all rows
	if !file.whole {
		key = file.keys[0]
	}
	asset := r.View.Assets[key]
	out, listed := remote.File{Name: file.name, SHA256: asset.SHA256, Size: asset.Size}, versions.Asset{}
	described := stac.PublicAsset{At: file.name}
	if len(file.keys) > 0 {
		described.From = worktree.WorkingPath(r.View, file.keys[0])
	}
	if file.rows {
		out, listed, err = r.rowsFile(ctx, file.name, key)
		if primary := r.View.Geo.PrimaryColumn(); primary != nil && r.View.Table != nil {
			described.CRS = describe.CRSCode(primary.CRS)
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
	listed.SHA256, listed.Size, listed.Href = out.SHA256, out.Size, path.Join(r.ID, file.name)
	described.Path, described.SHA256, described.Size = file.name, out.SHA256, out.Size
	r.files, r.facts.Assets, r.entry.Assets[file.name] = append(r.files, out), append(r.facts.Assets, described), listed
	return err
}

func (r *upload) copyAsset(ctx context.Context, w io.Writer, key string) error {
	if !r.HasCopy(key) {
		return r.View.Assets[key].CopyFrom(ctx, w, storage.LocalStore{}, storage.LocalLocation(r.Path(key)))
	}
	return r.View.CopyAsset(ctx, w, key)
}

// checkUnedited fails if the working file is the asset's only copy and has been changed.
func (r *upload) checkUnedited(ctx context.Context, key string) error {
	if key == "" || r.HasCopy(key) {
		return nil
	}
	if r.items == nil {
		items, err := r.Reconcile(ctx, r.View, nil, true)
		if err != nil {
			return err
		}
		r.items = worktree.ByKey(items)
	}
	if item := r.items[key]; item.State != worktree.Tracked {
		return fmt.Errorf("%s %w (it is %s), and there is no other copy to publish; record that with 'firn add' or 'firn rm'", r.Name(key), worktree.ErrUnrecorded, item.State)
	}
	return r.CheckUnchanged(ctx, r.items[key])
}

// rowsFile exports rows, unless the remote's file was made from the same ones.
func (r *upload) rowsFile(ctx context.Context, name, key string) (out remote.File, listed versions.Asset, err error) {
	madeFrom, err := r.View.Fingerprint(ctx, key)
	if err != nil {
		return out, listed, err
	}
	old := r.there.Files[name]
	out = remote.File{Name: name, SHA256: old.SHA256, Size: old.Size}
	if r.target.Has(out) && (old.MadeFrom == madeFrom || r.sync == InSync && (old.MadeFrom != "" || old.SHA256 == r.View.Assets[key].SHA256)) {
		return out, old, nil
	}
	out, written, err := r.export(ctx, name, collection.Query{Asset: key}, collection.WriteOptions{Covering: true, Ordered: true})
	if err != nil {
		return out, listed, err
	}
	listed = versions.Asset{MadeFrom: madeFrom, Rows: written.Rows, Numbering: old.Numbering} // kept, because a clone's Parquet file does not record it
	if id := r.View.Assets[key].Numbering; id != 0 {
		listed.Numbering, _ = r.View.Schema.FindColumnName(id)
	}
	return out, listed, nil
}

// export writes rows to a temporary file, which becomes the next file to upload.
func (r *upload) export(ctx context.Context, name string, q collection.Query, opts collection.WriteOptions) (out remote.File, _ *collection.Written, _ error) {
	if err := r.checkUnedited(ctx, q.Asset); err != nil {
		return out, nil, err
	}
	scratch := r.Tree.Path(transferDir, fmt.Sprint(len(r.files))) // it need not be written atomically, because only this push reads it
	if err := os.MkdirAll(filepath.Dir(scratch), 0o777); err != nil {
		return out, nil, err
	}
	f, err := os.Create(scratch)
	if err != nil {
		return out, nil, err
	}
	hash := sha256.New()
	out.Name, q.Progress, opts.Memory = name, r.Tree.Progress, r.Tree.Memory
	written, err := r.View.Export(ctx, io.MultiWriter(f, hash), q, opts)
	size, seekErr := f.Seek(0, io.SeekCurrent)
	if err := errors.Join(err, seekErr, f.Close()); err != nil {
		return out, nil, err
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
	return out, written, r.checkUnedited(ctx, q.Asset)
}

// describe gives the JSON for files at those paths.
func (r *upload) describe(private *stac.Object, at map[string]string) (documents []remote.Document, _ *versions.Log, err error) {
	facts, entry := r.facts, r.entry
	facts.Assets, entry.Assets = slices.Clone(facts.Assets), maps.Clone(entry.Assets)
	for i, asset := range facts.Assets {
		facts.Assets[i].At = at[asset.Path]
		if listed, ok := entry.Assets[asset.Path]; ok {
			listed.Href = path.Join(r.ID, at[asset.Path])
			entry.Assets[asset.Path] = listed
		}
	}
	parts, _, err := facts.Describe(private)
	for _, part := range parts {
		if part.Path == stac.CollectionFile {
			part.Doc = part.Doc.OrPublished(r.target.Doc)
		}
		documents = append(documents, remote.Document{Name: part.Path, Data: part.Doc.Bytes()})
	}
	return documents, r.logWith(entry), err
}

// logWith returns the history to publish. It has the remote's entries, then any unpushed ancestors of the current version
// without their files, and then current.
func (r *upload) logWith(current versions.Entry) *versions.Log {
	log := versions.NewLog()
	for _, entry := range r.there.Log.Versions {
		if entry.Number != current.Number && !r.there.FromSTAC {
			log.Append(entry)
		}
	}
	for _, v := range r.ancestors() {
		if v.Number != current.Number && log.Find(v.Number) < 0 && r.sync != InSync && !v.Created.After(current.Time()) &&
			!slices.ContainsFunc(log.Versions, func(entry versions.Entry) bool { return isSameVersion(v, entry) }) {
			log.Append(r.entryOf(v))
		}
	}
	log.Append(current)
	return &log
}

// ancestors lists the versions that led to the current one. Rolled-back versions are left out, so that
// their messages are not published.
func (r *upload) ancestors() []collection.Version {
	inLine := map[int64]bool{0: true} // versions without data come before all others
	if r.View.Table != nil {
		for snapshot := range lake.Ancestry(r.View.Table.Metadata(), r.View.Snapshot) {
			inLine[snapshot.SnapshotID] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(r.versions), func(v collection.Version) bool { return !inLine[v.SnapshotID] })
}
