package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/format/shapefile"
	"github.com/firn/firn/internal/portolan/versions"
	"github.com/firn/firn/internal/publish/remote"
	"github.com/firn/firn/internal/publish/stac"
)

// arrival is one collection on its way from a remote.
type arrival struct {
	*pair
	opts   PullOptions
	remote string
	public *stac.Object
	result Transfer

	takes   bool              // whether the remote's version becomes a version here
	changed []string          // the remote's files that the current version lacks
	fetch   []string          // the remote's files that the folder lacks
	leaving []string          // keys of the assets that the remote's version lacks
	twins   map[string]string // by key, the changed file that an asset was published as
	seen    map[string]content
	draft   *draft
	notices []string
}

func (a *arrival) aside(name string) string { return a.p.path(transferDir, a.id, name) }

func (p *Project) planArrival(ctx context.Context, catalog *remote.Catalog, id string, opts PullOptions) (*arrival, error) {
	if err := collection.CheckID(id); err != nil {
		return nil, err
	}
	if within(id, migrationsDir) {
		return nil, fmt.Errorf("%w: its collection %s would land among this project's migrations", ErrInvalidRemote, id)
	}
	c, err := p.openPair(ctx, catalog, id)
	if err != nil {
		return nil, err
	}
	a := &arrival{pair: c, opts: opts, remote: catalog.Name, result: c.transfer(), twins: map[string]string{}, seen: map[string]content{}}
	a.result.Version, a.takes = a.result.Local, c.sync == Behind || c.sync == Diverged
	switch {
	case a.result.Remote == "":
		return nil, fmt.Errorf("%w: %s has no versions in %s/%s", collection.ErrNoCollection, catalog.Name, id, versions.File)
	case c.sync == Diverged && !opts.Force:
		return nil, fmt.Errorf("%w: %s is at %s here and at another %s there; --force takes the remote's, and 'firn push --force' replaces it",
			ErrDiverged, id, a.result.Local, a.result.Remote)
	case a.takes && (c.view.Foreign || c.view.Drifted):
		return nil, fmt.Errorf("%s has rows that another engine wrote, which a pull cannot replace; clone the remote into a new folder", id)
	case c.sync == Ahead:
		return a, nil
	}
	if a.public, err = catalog.Document(ctx, path.Join(id, stac.CollectionFile)); err != nil {
		return nil, err
	}
	a.public = cmp.Or(a.public, &stac.Object{})
	probe := &stac.Object{}
	stac.Adopt(probe, a.public, stac.Memo{}, a.remote, nil)
	if err := (stac.Collection{ID: id, Table: &stac.Table{}}).Apply(probe, stac.Memo{}); err != nil {
		return nil, fmt.Errorf("%w: %s/%s/%s: %w", ErrInvalidRemote, catalog.Name, id, stac.CollectionFile, err)
	}
	if err := cmp.Or(p.checkWritable(path.Join(id, stac.CollectionFile)), p.checkDescribable(id)); err != nil {
		return nil, err
	}
	if a.takes {
		a.result.Version = a.result.Remote
	}
	return a, a.planFiles(ctx)
}

func (a *arrival) planFiles(ctx context.Context) error {
	ours, staying, base := map[string][]string{}, map[string]bool{}, a.base()
	// Files of one stem are published under numbered names, which would shift here when one of them leaves.
	shifting := map[string]bool{}
	for _, file := range a.publicFiles() {
		ours[file.name] = file.keys
		if _, stays := a.there.Files[file.name]; !stays && file.rows && !file.whole {
			shifting[stem(file.keys[0])] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(a.there.Files)) {
		if isPortolans(name) {
			continue
		}
		asset, keys := a.there.Files[name], ours[name]
		same := a.view.Assets[name].SHA256 == asset.SHA256
		// Where this project's own file was published as another, only the remote's history tells that it stands.
		renamed := slices.ContainsFunc(keys, func(key string) bool { return key != name && shifting[stem(key)] })
		stands := same || keys != nil && (!a.takes || base.Assets[name].SHA256 == asset.SHA256 && !renamed)
		if stands {
			staying[name] = true
			for _, key := range keys {
				staying[key] = true
			}
		}
		if !stands && a.takes {
			a.changed, staying[name] = append(a.changed, name), true
			if err := a.planTwins(ctx, name, keys); err != nil {
				return err
			}
		} else if !same || !a.isWanted(ctx, name) {
			continue
		}
		if err := a.planFetch(ctx, name); err != nil {
			return err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(a.view.Assets)) {
		if a.takes && !staying[key] {
			a.leaving = append(a.leaving, key)
		}
	}
	return nil
}

// planTwins notes the assets that a changed file takes the place of, and refuses to set their edits aside.
func (a *arrival) planTwins(ctx context.Context, name string, keys []string) error {
	for _, key := range keys {
		if key == name {
			continue
		}
		a.twins[key] = name
		if w, err := a.judge(ctx, key); err != nil {
			return err
		} else if w.State == Modified && !a.opts.Force {
			return fmt.Errorf("%s %w, and the remote has changed it too, as %s; move it aside and pull again, or take the remote's with --force", path.Join(a.id, key), ErrUnrecorded, name)
		}
	}
	return nil
}

// isWanted reports whether to fetch an asset that the current version has.
func (a *arrival) isWanted(ctx context.Context, name string) bool {
	w, err := a.judge(ctx, name)
	return err == nil && (w.State == Absent && !slices.ContainsFunc(a.known(), func(file string) bool { return file != name && a.keyOf(file) == name }) ||
		w.State == Deleted && a.opts.Restore)
}

// planFetch fetches a file unless the folder has it, and refuses to overwrite what no version holds.
func (a *arrival) planFetch(ctx context.Context, name string) (err error) {
	if err := a.p.checkWritable(path.Join(a.id, name)); err != nil {
		return err
	}
	if isFile(a.path(name)) {
		w, err := a.judge(ctx, name)
		if err != nil {
			return err
		}
		if a.seen[name], err = contentOf(ctx, a.path(name), w.content); err != nil {
			return err
		}
		if sum, err := a.checksum(ctx, name); err != nil || sum == a.there.Files[name].SHA256 {
			return err
		}
		if !a.opts.Force && !a.isKept(w) && !isGenerated(a.path(name)) {
			return fmt.Errorf("%s %w, and the remote has changed it too; move it aside and pull again, or discard the edits with --force", path.Join(a.id, name), ErrUnrecorded)
		}
	}
	a.fetch = append(a.fetch, name)
	return nil
}

// checksum is that of the file alone. A Shapefile's digest covers its other parts too.
func (a *arrival) checksum(ctx context.Context, name string) (string, error) {
	if len(shapefile.Sidecars(a.path(name))) == 0 {
		return a.seen[name].Digest, nil
	}
	sum, err := collection.ChecksumOf(ctx, a.path(name))
	return sum.SHA256, err
}

func (a *arrival) isKept(w WorkingFile) bool {
	return w.State == Tracked || w.State == OtherVersion && slices.ContainsFunc(a.history, func(v collection.Version) bool { return v.Number == w.Version })
}

// prepare drafts the version from the files that were fetched aside.
func (a *arrival) prepare(ctx context.Context, rehearse bool) (err error) {
	if !a.takes {
		return nil
	}
	theirs := a.there.Log.Last()
	a.draft = &draft{folder: a.folder, stamps: map[string]string{}, publication: collection.Publication{
		Version: theirs.Number, Created: theirs.Time(), Message: theirs.Message, Breaking: theirs.Breaking, Earlier: a.earlier(),
		Remove: a.leaving, Folder: a.p.path(a.id), Progress: a.p.Progress, Guard: a.unmoved,
	}}
	for _, name := range a.changed {
		file := a.path(name)
		if slices.Contains(a.fetch, name) {
			file = a.aside(name)
		}
		// Portolan lists a source file beside its conversion, and both would repeat the rows.
		switch _, converted := a.there.Files[conversionOf(name)]; {
		case isGenerated(file) || shapefile.IsSidecar(file):
		case converted && !isParquet(name) && mayHaveRows(file):
			a.draft.leaveOut(name, conversionOf(name))
		default:
			a.draft.publication.Files = append(a.draft.publication.Files, collection.File{Key: name, Path: file})
		}
	}
	if err := a.draft.prepare(); err != nil || !rehearse {
		return err
	}
	publication := &a.draft.publication
	try := func() (*collection.Published, error) {
		rehearsal := *publication
		rehearsal.DryRun = true
		return a.p.backend.Publish(ctx, a.id, rehearsal)
	}
	if _, err := try(); !errors.Is(err, collection.ErrUsedVersion) {
		return a.explain(err)
	}
	publication.Version, publication.Earlier, publication.Message = "", nil, strings.TrimSpace(renumbered(theirs.Number)+" "+theirs.Message)
	published, err := try()
	if err == nil {
		a.notices = append(a.notices, fmt.Sprintf("%s: the remote's %s is %s here, because this project has used that number or a higher one",
			a.id, theirs.Number, published.View.Version.Number))
	}
	return a.explain(err)
}

// unmoved refuses to build on a version that another process made since the plan.
func (a *arrival) unmoved(assets map[string]collection.Asset) error {
	if !maps.EqualFunc(assets, a.view.Assets, func(x, y collection.Asset) bool { return x.SHA256 == y.SHA256 }) {
		return fmt.Errorf("%s %w during the pull; run it again", a.id, ErrChangedElsewhere)
	}
	return nil
}

// explain names the remote's files rather than their copies.
func (a *arrival) explain(err error) error {
	if err == nil {
		return nil
	}
	text := strings.ReplaceAll(err.Error(), a.p.path(transferDir)+string(filepath.Separator), a.remote+"/")
	if errors.Is(err, collection.ErrIncompatible) && !a.solo {
		text += "\nA project of the file backend ('firn clone --backend file') takes files that do not fit one table."
	}
	return reworded{text, err}
}

type reworded struct {
	text string
	error
}

func (e reworded) Error() string { return e.text }
func (e reworded) Unwrap() error { return e.error }

func (a *arrival) earlier() (history []collection.Version) {
	all := a.there.Log.Versions
	for _, entry := range all[:len(all)-1] {
		v := collection.Version{
			Number: entry.Number, Created: entry.Time(), Breaking: entry.Breaking, Message: entry.Message,
			AssetCount: len(entry.Assets), Changes: append([]string{}, entry.Changes...), Checksums: map[string]collection.Checksum{},
		}
		for _, asset := range entry.Assets {
			if name, safe := remote.NameOf(a.id, asset.Href); safe {
				v.Checksums[name] = collection.Checksum{SHA256: asset.SHA256, Size: asset.Size}
			}
		}
		if entry.Number != a.result.Remote {
			history = append(history, v)
		}
	}
	return history
}

// apply puts the files in place and then makes the version. If it is cut short between the two,
// the next pull finds the files there already.
func (a *arrival) apply(ctx context.Context) error {
	if a.public == nil {
		return nil
	}
	for _, name := range a.fetch {
		if isFile(a.path(name)) && !a.opts.Force {
			if now, err := contentOf(ctx, a.path(name), a.seen[name]); err != nil || now.Digest != a.seen[name].Digest {
				return fmt.Errorf("%s was saved meanwhile and %w; run the command again", path.Join(a.id, name), ErrUnrecorded)
			}
		}
	}
	for _, name := range a.fetch {
		if err := errors.Join(disk.MkdirAll(filepath.Dir(a.path(name))), disk.Rename(a.aside(name), a.path(name))); err != nil {
			return err
		}
	}
	if err := a.adopt(ctx); err != nil {
		return err
	}
	if !a.takes {
		return a.p.settle(ctx, a.id, func(n *notes, _ *collection.View) { n.share(a.there.Log.Last().Time()) })
	}
	return a.commit(ctx)
}

// adopt takes the remote's titles, licence and the like.
func (a *arrival) adopt(ctx context.Context) error {
	return a.p.locked(ctx, func() error {
		var d document
		var stacErr error
		err := a.p.editNotes(a.id, func(n *notes) {
			d, stacErr = a.p.document(path.Join(a.id, stac.CollectionFile), func(doc *stac.Object) error {
				stac.Adopt(doc, a.public, n.STAC, a.remote, a.changed)
				return nil
			})
		})
		if err := cmp.Or(err, stacErr); err != nil || len(d.differences()) == 0 {
			return err
		}
		return disk.WriteFile(a.p.path(d.file), d.new.Bytes())
	})
}

func (a *arrival) commit(ctx context.Context) error {
	d := a.draft
	for i, file := range d.publication.Files {
		d.publication.Files[i].Path, d.stamps[file.Key] = a.path(file.Key), stampOf(a.path(file.Key))
	}
	left, err := a.judgeAll(ctx, slices.DeleteFunc(a.known(), func(file string) bool {
		return !isFile(a.path(file)) || slices.Contains(a.changed, file) || !slices.Contains(a.leaving, a.keyOf(file))
	}))
	if err != nil {
		return err
	}
	if err := a.explain(d.publish(ctx)); err != nil {
		return err
	}
	if err := d.settle(ctx); err != nil {
		return err
	}
	a.result.Version = d.outcome.View.Version.Number
	return a.p.locked(ctx, func() error {
		var failure error
		err := a.p.editNotes(a.id, func(n *notes) {
			n.share(a.there.Log.Last().Time()) // no sooner, or a push could replace a version that never arrived
			failure = a.release(ctx, n, left)
		})
		return cmp.Or(failure, err)
	})
}

// release deletes the files of the assets that left, if restore can give them back. The others
// stay, and like a source beside its conversion are left out when the folder is added.
func (a *arrival) release(ctx context.Context, n *notes, left []WorkingFile) error {
	for _, w := range left {
		if !a.solo && w.State == Tracked && (isParquet(w.Path) || !mayHaveRows(a.path(w.Path))) && a.p.checkWritable(path.Join(a.id, w.Path)) == nil {
			if err := a.deleteFile(ctx, w); err != nil {
				return err
			}
			delete(n.Files, w.Path)
			continue
		}
		n.Files[w.Path] = note{Kept: true, Twin: a.twins[w.Key]}
		a.notices = append(a.notices, fmt.Sprintf("%s is no longer in the collection, and was left in the folder", path.Join(a.id, w.Path)))
	}
	for _, name := range a.changed {
		if _, tracked := a.draft.outcome.View.Assets[name]; !tracked && a.draft.sources[name] == "" {
			n.Files[name] = note{Ignored: true}
		}
	}
	return nil
}

func (a *arrival) report(to *Transferred) {
	for _, name := range a.fetch {
		a.result.Files, to.Bytes = append(a.result.Files, path.Join(a.id, name)), to.Bytes+a.there.Files[name].Size
	}
	for _, key := range a.leaving {
		a.result.Removed = append(a.result.Removed, path.Join(a.id, key))
	}
	to.Collections, to.Files, to.Notices = append(to.Collections, a.result), to.Files+len(a.fetch), append(to.Notices, a.notices...)
}
