package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/iceberg/properties"
)

// RestoreOptions adjust [Folder.Restore].
type RestoreOptions struct {
	// Version is the one to take the files from. Empty is the current one.
	Version string
	// Assets names the assets to restore. If it is empty, all are restored.
	Assets []string
	// Force discards unrecorded edits. It deletes the files of assets that the version does not have, if
	// another version can restore them. Together with Assets, it also rewrites unedited files to include the
	// changes of migrations, and the columns that other engines added.
	Force  bool
	DryRun bool
	// WholeRows makes a merge treat any two edits of the same row as a conflict, even if they changed different columns.
	WholeRows bool
}

// Restored is the outcome of [Folder.Restore]. Files are paths from the collection's folder.
type Restored struct {
	// Version is where the files came from, and Current the collection's version, which stays as it was.
	Version, Current string
	// Written were replaced or made, Unchanged already held their assets, and Deleted are gone.
	Written, Unchanged, Deleted []string
	// Merged lists the written files that kept their unrecorded edits.
	Merged []Merge
	// Edited lists the files that were not restored because they have unrecorded edits.
	Edited []string
	// Left belong to other versions, and were not touched.
	Left    []string
	Notices []string
}

// restoration is one call of Restore.
type restoration struct {
	*Folder
	RestoreOptions
	Restored
	from    *collection.View
	present map[string]Item
	writes  []restoreWrite
	// discard holds the files to delete once the others are written.
	discard   []Item
	opened    []*assetMerge
	conflicts []error
	// unmerged says why the collection's changes could not be merged into some edited files.
	unmerged []string
	// keepsEdits leaves a file with edits as it is, where otherwise the collection's changes are merged into it.
	keepsEdits bool
}

// restoreWrite puts an asset at its path, over whatever was there.
type restoreWrite struct {
	key, path string
	over      Item
	// move, if set, is a file that holds the asset already, under another name.
	move *Item
	// merge, if set, has the asset's rows with the file's edits.
	merge *assetMerge
	// base, if set, is a version whose rows the file holds.
	base *collection.View
}

// Restore brings the working files to a version.
func (f *Folder) Restore(ctx context.Context, opts RestoreOptions) (*Restored, error) {
	if f.View.Table == nil {
		return nil, fmt.Errorf("%w: the file backend keeps no copy to restore from; 'firn config set backend iceberg' starts keeping them", collection.ErrUnsupported)
	}
	r := &restoration{Folder: f, RestoreOptions: opts, from: f.View}
	defer func() {
		for _, m := range r.opened {
			m.Close()
		}
	}()
	items, err := r.reconcile(ctx)
	if err := cmp.Or(err, f.Tree.CheckDescribable(f.ID)); err != nil {
		return nil, err
	}
	if err := r.plan(ctx, items); err != nil {
		return nil, err
	}
	if !opts.DryRun {
		if err := r.apply(ctx); err != nil {
			return nil, err
		}
	}
	if len(r.conflicts) > 0 {
		return &r.Restored, errors.Join(r.conflicts...)
	}
	if len(r.Edited) > 0 {
		var names []string
		for _, file := range r.Edited {
			names = append(names, f.Name(file))
		}
		err = fmt.Errorf("%s %w, so it was not restored; record that with 'firn add %s', or discard it with --force", Some(names), ErrUnrecorded, Quote(names[0]))
		for _, reason := range r.unmerged {
			err = fmt.Errorf("%w\n%s", err, reason)
		}
	}
	return &r.Restored, err
}

func (r *restoration) reconcile(ctx context.Context) ([]Item, error) {
	places, err := r.Places(ctx)
	if err != nil {
		return nil, err
	}
	items, err := r.Reconcile(ctx, r.View, places, true) // this indexes the files that match the current version
	if err == nil && r.RestoreOptions.Version != "" {
		if r.from, err = r.Tree.Backend.Open(ctx, r.ID, r.RestoreOptions.Version); err == nil && CheckKeys(r.from) == nil {
			items, err = r.Reconcile(ctx, r.from, places, true)
		}
		err = cmp.Or(err, CheckKeys(r.from))
	}
	return items, err
}

func (r *restoration) plan(ctx context.Context, items []Item) error {
	r.Restored.Version, r.Current = r.from.Version.Number, r.View.Version.Number
	wanted := map[string]bool{}
	for _, name := range r.Assets {
		key, err := r.from.FindAsset(name)
		if err != nil {
			return err
		}
		wanted[key] = true
	}
	r.present = ByPath(items)
	for _, item := range items {
		if len(wanted) == 0 && item.State == Absent && r.from.Assets[item.Key].Upstream != nil {
			r.Notices = append(r.Notices, fmt.Sprintf("%s follows a live source, and needs no file; --asset %s writes one", item.Key, Quote(item.Key)))
		} else if item.Key != "" && (len(wanted) == 0 || wanted[item.Key]) {
			if err := r.planAsset(ctx, item); err != nil {
				return err
			}
		}
	}
	written := r.settleWrites()
	for _, item := range items {
		if len(wanted) == 0 && item.Key == "" && (item.State == OtherVersion || item.State == Conflict) && !written[item.Path] && !slices.Contains(r.Edited, item.Path) {
			r.planLeftover(ctx, item, r.Force)
		}
	}
	for _, item := range r.discard {
		r.Deleted = append(r.Deleted, item.Path)
	}
	return ctx.Err()
}

// settleWrites returns the paths that the plan writes. Files are written at the same time, so none of those paths can also be
// moved or deleted.
func (r *restoration) settleWrites() map[string]bool {
	written := map[string]bool{}
	for _, w := range r.writes {
		written[w.path] = true
	}
	for i, w := range r.writes {
		if w.move != nil && written[w.move.Path] {
			r.writes[i].move = nil
		}
	}
	r.discard = slices.DeleteFunc(r.discard, func(item Item) bool { return written[item.Path] })
	return written
}

func (r *restoration) planAsset(ctx context.Context, item Item) error {
	asset, place := r.from.Assets[item.Key], WorkingPath(r.from, item.Key)
	// Migrations and other engines change an asset's rows, and leave its file as it was.
	refresh := r.Force && len(r.Assets) > 0 && isMadeFromRows(asset) && (properties.WasMigrated(r.View.Table.Properties()) || r.from.Foreign || len(r.from.FormerNames) > 0) && !r.from.FromPortolan
	mayStay := item.State == Tracked || item.State == OtherVersion && item.Base.Asset == asset.Digest() // the latter would only be renamed
	// Only force gives up a file's arcs.
	if !refresh && mayStay && isMadeFromRows(asset) && !asset.Linearize {
		var err error
		if refresh, err = r.isBehind(ctx, r.from, item); err != nil {
			return err
		}
	}
	if left, ok := r.present[place]; item.State == Tracked && !refresh && (!ok || left.State != OtherVersion) { // a file from another version at the asset's path must still be replaced
		r.Unchanged = append(r.Unchanged, item.Path)
		r.Index.Entries[item.Path] = item.Base
		return nil
	}
	if asset.Format == "" && asset.Stored == "" {
		r.Notices = append(r.Notices, fmt.Sprintf("%s cannot be restored, because Portolan did not keep a copy", item.Key))
		return nil
	}
	if asset.Format != "" && r.from.FromPortolan {
		// Check that the rows can be read now, before advising --force or writing other files.
		rows, err := r.from.Select(ctx, collection.Query{Asset: item.Key})
		if err != nil {
			return fmt.Errorf("%s cannot be restored: %w", r.Name(item.Key), err)
		}
		rows.Close()
		r.Notices = append(r.Notices, fmt.Sprintf("Portolan appends a file's rows again at each add, so %s may come back with repeated rows", item.Key))
	}
	// A restore that died may have written the file, and not noted that.
	if item.IsEdited() && !r.Force && item.Path == place && isMadeFromRows(asset) && !r.RowsDiffer(ctx, r.from, item.Key, place) {
		r.Unchanged = append(r.Unchanged, place)
		r.track(ctx, r.Index, place, r.Index.Hashes[place], item.Size, r.from, item.Key)
		entry := r.Index.Entries[place]
		entry.noteOrigin(ctx, r.from)
		entry.Origin.Fills = item.Base.Origin.Fills
		r.Index.Entries[place] = entry
		return nil
	}
	if item.State == Conflict && !r.Force && !r.keepsEdits && r.from == r.View {
		if merged, err := r.planMerge(ctx, item); merged || err != nil {
			return err
		}
	}
	own, held := r.present[item.Path]
	held = held && own.Key == item.Key
	over, occupied := r.present[place]
	var edited []string
	var inTheWay []Item
	if held && own.Path != place {
		inTheWay = append(inTheWay, own)
	}
	if occupied {
		inTheWay = append(inTheWay, over)
	} else if r.Tree.exists(r.Dir, place) { // the file exists, but lacks this collection's layer
		hash, err := hashFile(ctx, r.Path(place), Hash{})
		if err != nil {
			return err
		}
		if over = (Item{Path: place, File: File{Digest: hash.Digest}}); asset.Stored != "" {
			inTheWay = append(inTheWay, over)
		}
	}
	for _, file := range inTheWay {
		if r.Force {
			break
		}
		if _, err := r.CheckRecorded(ctx, file); errors.Is(err, ErrUnrecorded) || file.State == Renamed {
			edited = append(edited, file.Path)
		} else if err != nil {
			return err
		}
	}
	if r.Edited = append(r.Edited, edited...); len(edited) > 0 {
		return nil
	}
	w := restoreWrite{key: item.Key, path: place, over: over, base: r.versionHeldBy(ctx, over, asset)}
	switch {
	case !held || own.Path == place:
	case !occupied && !own.IsEdited() && own.Base.Asset == asset.Digest() && own.Base.Migrations == "" && own.Base.Outside == 0 && !refresh && path.Ext(own.Path) == path.Ext(place) && len(withParts(r.Path(own.Path))) == 1 && place == item.Key:
		w.move = &own
	default:
		r.planLeftover(ctx, own, true)
	}
	r.writes, r.Written = append(r.writes, w), append(r.Written, place)
	return nil
}

// versionHeldBy finds a version that has exactly the rows of an unedited GeoPackage, so that only a delta need be written.
func (r *restoration) versionHeldBy(ctx context.Context, file Item, asset collection.Asset) *collection.View {
	if asset.Format != "GeoPackage" || file.Base.ID != asset.ID || file.Digest != file.Base.Digest || file.Base.Merged != "" || file.Base.Outside != 0 {
		return nil
	}
	// A migration changes rows without changing the asset's checksum, and a file can keep those changes after a rollback.
	if properties.WasMigrated(r.View.Table.Properties()) {
		return nil
	}
	view, _, _ := r.keptVersion(ctx, file) // without it, all rows are compared
	return view
}

func isMadeFromRows(asset collection.Asset) bool { return asset.Format != "" && asset.Stored == "" }

// planLeftover handles a file that the version does not have. It is deleted if may is set and that is
// safe, and otherwise left.
func (r *restoration) planLeftover(ctx context.Context, item Item, may bool) {
	if may && (r.CheckDeletable(ctx, item) == nil && r.isFullyRestorable(item) || r.Force && item.Key != "" && item.IsEdited() && r.isFullyRestorable(item)) {
		r.discard = append(r.discard, item)
	} else {
		r.Left = append(r.Left, item.Path)
	}
}

// isFullyRestorable is false for a file that may hold more than Firn stores, such as other layers and styles.
// Only force gives up the metadata beside a Shapefile.
func (r *restoration) isFullyRestorable(item Item) bool {
	return !format.HasLayers(item.Path) && (r.Force || !format.HasNotes(r.Path(item.Path)))
}

func (r *restoration) apply(ctx context.Context) error {
	hashes := make([]Hash, len(r.writes))
	sizes := make([]int64, len(r.writes))
	notices := make([][]string, len(r.writes))
	// Small files wait on the disk, and large ones use every core by themselves.
	var writers errgroup.Group
	if writers.SetLimit(1); r.from.Rows/int64(max(len(r.from.Assets), 1)) < 10_000 {
		writers.SetLimit(8)
	}
	for i, w := range r.writes {
		writers.Go(func() (err error) {
			if notices[i], err = r.write(ctx, w); errors.Is(err, errors.ErrUnsupported) { // the format's writer does not know the file's name
				return fmt.Errorf("%s: %w", r.Name(w.path), err)
			} else if err != nil {
				return err
			}
			stamp := Stamp(r.Path(w.path))
			sum, err := collection.ChecksumOf(context.WithoutCancel(ctx), r.Path(w.path))
			if err == nil {
				hashes[i], sizes[i] = Hash{Stamp: stamp, Digest: sum.Digest()}, sum.Size
			}
			return err
		})
	}
	failure := writers.Wait()
	r.Notices = slices.Compact(slices.Sorted(slices.Values(slices.Concat(append(notices, r.Notices)...))))

	ctx = context.WithoutCancel(ctx) // what was written must be noted, or it would look edited
	return errors.Join(failure, r.Tree.Update(ctx, r.ID, STACOptions{}, func(x *Index) error {
		r.mergeInto(x)
		gone := slices.Clone(r.discard)
		for i, w := range r.writes {
			if hashes[i].Digest == "" {
				continue
			}
			if r.track(ctx, x, w.path, hashes[i], sizes[i], r.from, w.key); w.move != nil {
				gone = append(gone, *w.move)
			}
			entry := x.Entries[w.path]
			if w.move == nil && isMadeFromRows(r.from.Assets[w.key]) { // even the asset's own bytes may show a migration
				entry.Migrations = strings.Join(r.from.Migrations, "\n")
				entry.noteRows(ctx, r.from)
				entry.noteOrigin(ctx, r.from)
			} else if w.move != nil {
				entry.Origin = w.move.Base.Origin
			}
			if w.merge != nil { // it has edits on top of the asset, and still the empty cells that migrations have filled
				entry.Origin.Fills = w.over.Base.Origin.Fills
				entry.Digest, entry.Size = entry.Asset, r.from.Assets[w.key].Size
			}
			x.Entries[w.path] = entry
		}
		for _, item := range gone {
			if failure != nil && r.Tree.exists(r.Dir, item.Path) {
				continue
			}
			if err := r.Delete(ctx, item); err != nil {
				return err
			}
			if delete(x.Entries, item.Path); item.From != "" && !r.Tree.exists(r.Dir, item.From) { // so that the old path does not look deleted
				delete(x.Entries, item.From)
			}
		}
		return nil
	}), r.noteOtherLayers(ctx, hashes))
}

// noteOtherLayers runs after a multi-layer file was restored from its stored copy. It marks the file as from another version
// in its other layers' collections, or the next add would publish those layers as edits.
func (r *restoration) noteOtherLayers(ctx context.Context, hashes []Hash) error {
	for i, w := range r.writes {
		if _, inParent := keyOf(w.path); !inParent || hashes[i].Digest == "" || r.from.Assets[w.key].Stored == "" {
			continue
		}
		r.Tree.layers.Delete(r.Name(w.path))
		for _, layer := range r.otherLayers(ctx, w.path) {
			if err := r.Tree.markOtherVersion(ctx, layer); err != nil {
				return err
			}
		}
	}
	return nil
}

// markOtherVersion records a file that looks edited as an unedited file from another version, or from the current one if
// it has that version's rows.
func (t *Tree) markOtherVersion(ctx context.Context, place Place) error {
	f, err := t.Open(ctx, ID(place.Dir))
	if err != nil {
		return err
	}
	item, err := f.Item(ctx, place)
	if err != nil || !item.IsEdited() || item.Key == "" {
		return err
	}
	item.Base = Entry{ID: f.View.Assets[item.Key].ID, Key: item.Key, Asset: item.Digest, Digest: item.Digest, Size: item.Size}
	if !f.RowsDiffer(ctx, f.View, item.Key, item.Path) {
		item.Base.Asset = f.View.Assets[item.Key].Digest()
	}
	view, _, err := f.keptVersion(ctx, item)
	if err != nil {
		return err
	}
	if view != nil {
		item.Base.Version = view.Version.Number
	}
	return t.Update(ctx, f.ID, STACOptions{}, func(x *Index) error {
		x.Entries[item.Path] = item.Base
		return nil
	})
}

func (r *restoration) write(ctx context.Context, w restoreWrite) (notices []string, err error) {
	unchanged := func() error {
		if r.Force && w.base == nil {
			return nil
		}
		return r.CheckUnchanged(ctx, Item{Path: w.path, File: w.over.File})
	}
	if err := cmp.Or(ctx.Err(), disk.MkdirAll(filepath.Dir(r.Path(w.path)))); err != nil {
		return nil, err
	}
	if w.move != nil {
		if err := cmp.Or(unchanged(), r.CheckUnchanged(ctx, *w.move)); err != nil {
			return nil, err
		}
		return nil, disk.Rename(r.Path(w.move.Path), r.Path(w.path))
	}
	if w.merge != nil {
		return w.merge.WriteFile(ctx, r.Path(w.path), unchanged)
	}
	written, err := r.from.UpdateAsset(ctx, w.base, w.key, r.Path(w.path), collection.RestoreOptions{Memory: r.Tree.Memory, Progress: r.Tree.Progress, BeforeReplace: unchanged})
	if err != nil {
		return nil, err
	}
	return written.Notices, nil
}
