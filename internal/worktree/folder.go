package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/portolan"
)

// ErrUnrecorded means that deleting or overwriting a file would lose content that no version has.
var ErrUnrecorded = errors.New("has content that no version holds")

// Folder holds a collection's current version and the index of its working files.
type Folder struct {
	Tree *Tree
	// Dir is the folder's path from the root.
	ID, Dir string
	// View has no assets and no number before the first version.
	View  *collection.View
	Index *Index
	// OtherBranches is set if the collection has versions, but none on this branch.
	OtherBranches *history.OtherBranchError

	checkout checkout
	read     Index // the checkout, entries and hashes as they were loaded
	kept     []collection.Version
	opened   map[string]*collection.View
	git      *gitState
	assumed  []string // the files whose base the user has named
	// leaving is the version that a [Checkout] takes the files from. It may be another branch's.
	leaving *collection.View
}

// Open loads a collection and its index.
func (t *Tree) Open(ctx context.Context, id string) (_ *Folder, err error) {
	f := &Folder{Tree: t, ID: id, Dir: t.Dir(id), git: t.newGitState(t.Dir(id)), opened: map[string]*collection.View{}}
	// Writers commit, then write the index, then write STAC. Reading in reverse order ensures that neither is
	// newer than the version.
	f.checkout = t.readCheckout(f.Dir)
	if f.Index, err = t.ReadIndex(id); err != nil {
		return nil, err
	}
	if f.View, err = t.Backend.Open(ctx, id, ""); errors.Is(err, collection.ErrNoCollection) {
		f.OtherBranches, _ = errors.AsType[*history.OtherBranchError](err)
		f.View, err = &collection.View{Description: collection.Description{Collection: id}}, nil
	}
	if err := cmp.Or(err, CheckKeys(f.View)); err != nil {
		return nil, err
	}
	followed := f.Index.Checkout
	if f.OtherBranches == nil {
		if err := t.rebuild(ctx, f.Index, f.checkout, f.View); err != nil {
			return nil, err
		}
	}
	f.read = Index{Checkout: followed, Entries: maps.Clone(f.Index.Entries), Hashes: maps.Clone(f.Index.Hashes)}
	if err := f.adoptMerges(ctx); err != nil {
		return nil, err
	}
	return f, nil
}

// OpenExisting is [Tree.Open] for a collection that must have a version.
func (t *Tree) OpenExisting(ctx context.Context, id string) (*Folder, error) {
	f, err := t.Open(ctx, id)
	if err == nil && f.OtherBranches != nil {
		return nil, f.OtherBranches
	} else if err == nil && !f.Exists() {
		return nil, t.NoCollection(ctx, id)
	}
	return f, err
}

// CheckKeys refuses a version with an asset key that leads outside its folder. Keys may come from other writers, and Firn
// writes and deletes the files that they name. The view may be nil.
func CheckKeys(view *collection.View) error {
	if view == nil {
		return nil
	}
	for key := range view.Assets {
		if !filepath.IsLocal(key) {
			return fmt.Errorf("%s %s has an asset, %q, whose name leads out of its folder", view.Collection, view.Version.Number, key)
		}
	}
	return nil
}

// Exists reports whether the collection has a version.
func (f *Folder) Exists() bool { return f.View.Version.Number != "" }

// CheckHistory fails with [ErrHistoryElsewhere] if the folder's files come from a table that this catalog lacks.
func (f *Folder) CheckHistory() error {
	if f.OtherBranches == nil && f.checkout.isElsewhere(f.View) {
		return historyElsewhere(f.Dir)
	}
	return nil
}

// Path is the absolute path of a working file.
func (f *Folder) Path(file string) string { return f.Tree.Path(f.Dir, file) }

// Name is a working file's path from the root, for messages.
func (f *Folder) Name(file string) string { return path.Join(f.Dir, file) }

// HasCopy reports whether the backend can give back an asset of the current version.
func (f *Folder) HasCopy(key string) bool {
	asset := f.View.Assets[key]
	return f.View.Table != nil && (asset.Format != "" || asset.Stored != "")
}

// exists reports whether a file, or a dataset that is a folder, is there.
func (t *Tree) exists(dir, file string) bool {
	return disk.IsFile(t.Path(dir, file)) || format.IsFolder(t.Path(dir, file))
}

func (t *Tree) targetOf(view *collection.View) Target {
	dir := t.Path(t.Dir(view.Collection))
	target := Target{Version: view.Version.Number, Assets: make(map[string]Asset, len(view.Assets)), Migrations: view.Migrations}
	for key, asset := range view.Assets {
		digest := portolan.Digest(view.Assets, key, dir)
		target.Assets[WorkingPath(view, key)] = Asset{
			ID: asset.ID, Key: key, Digest: digest, Layer: asset.Layer, Size: asset.Size, Followed: asset.Upstream != nil, Filled: asset.HasFilledColumn(),
		}
	}
	return target
}

// Places finds the collection's own files, and not those of the collections below it.
func (f *Folder) Places(ctx context.Context) ([]Place, error) {
	places, err := f.Tree.Walk(ctx, f.Dir)
	return slices.DeleteFunc(places, func(p Place) bool { return p.Dir != f.Dir }), err
}

// Status reconciles all the collection's files with its current version.
func (f *Folder) Status(ctx context.Context) ([]Item, error) {
	places, err := f.Places(ctx)
	if err != nil {
		return nil, err
	}
	return f.Reconcile(ctx, f.View, places, true)
}

// Reconcile returns the state of each file that is in the version, in the index or among places. Unless exact is set, a file
// that may have changed is reported as edited without being read, if publishing it would find out anyway.
func (f *Folder) Reconcile(ctx context.Context, view *collection.View, places []Place, exact bool) ([]Item, error) {
	target := f.Tree.targetOf(view)
	names := slices.AppendSeq(slices.Collect(maps.Keys(f.Index.Entries)), maps.Keys(target.Assets))
	if !exact && slices.ContainsFunc(names, func(file string) bool { return !f.Tree.exists(f.Dir, file) }) { // it may have been renamed
		all, err := f.Places(ctx)
		if err != nil {
			return nil, err
		}
		places = slices.Concat(places, all)
	}
	for _, place := range places {
		names = append(names, place.Path)
	}
	exact = exact || view.Foreign && !view.FromPortolan // a file that lacks another engine's changes is merged, and not just published
	files, err := f.scanFiles(ctx, slices.Compact(slices.Sorted(slices.Values(names))), target, exact)
	if err != nil {
		return nil, err
	}
	items := Reconcile(f.Index.Entries, target, files)
	if changed, err := f.traceEdited(ctx, items, files); err != nil {
		return nil, err
	} else if changed {
		items = Reconcile(f.Index.Entries, target, files)
	}
	if changed, err := f.ignoreUntrackedParts(ctx, items, exact); err != nil {
		return nil, err
	} else if changed {
		items = Reconcile(f.Index.Entries, target, files)
	}
	if view == f.View {
		if err := f.markBehind(ctx, items); err != nil {
			return nil, err
		}
	}
	for _, item := range items {
		if _, present := files[item.Path]; present && view == f.View && (item.From == "" || item.Key == "") && item.Base.ID != "" { // a rename of an asset enters the index only when it is added
			held, hash := f.Index.Entries[item.Path], f.read.Hashes[item.Path]
			if !item.IsEdited() && (held.Git == gitPosition{} || !item.Base.sameState(held) || !hash.holdsFor(f.Index.Hashes[item.Path].Stamp)) {
				item.Base.Git = f.git.position(ctx, item.Path)
			}
			f.Index.Entries[item.Path] = item.Base
		}
	}
	return items, nil
}

// scanFiles finds which of the named files exist, and hashes those whose state depends on their content.
func (f *Folder) scanFiles(ctx context.Context, names []string, target Target, exact bool) (map[string]File, error) {
	files, goneSizes := make(map[string]File, len(names)), map[int64]bool{}
	for _, name := range names {
		info, err := format.Stat(f.Path(name))
		if err == nil && (info.Mode().IsRegular() || strings.HasSuffix(name, "/") || format.IsFolder(f.Path(name))) && !f.lacksLayer(ctx, name, target.Assets[name]) {
			files[name] = File{Size: info.Size(), Ignored: f.whyIgnored(name)}
			continue
		}
		if entry, ok := f.Index.Entries[name]; ok {
			goneSizes[entry.Size], goneSizes[target.Assets[entry.Key].Size] = true, true
		}
		if asset, ok := target.Assets[name]; ok {
			goneSizes[asset.Size] = true
		}
	}
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	known := maps.Clone(f.Index.Hashes)
	for name, file := range maps.Clone(files) {
		entry, indexed := f.Index.Entries[name]
		asset, belongs := target.Assets[name]
		plain := indexed && belongs && entry.Asset == asset.Digest && entry.Digest == asset.Digest && target.hasMigrationsOf(entry) && entry.Origin.Fills == "" && !entry.Doubted &&
			!portolan.IsSource(f.View.Assets, name, f.Path(".")) // publishing would not read it
		isNew := !indexed && !belongs
		if isNew && file.Ignored != "" {
			continue
		}
		group.Go(func() (err error) {
			if !belongs && file.Ignored == "" {
				file.Ignored = f.Index.WhyIgnored(f.Path(name))
			}
			hash := known[name]
			switch {
			case hash.holdsFor(Stamp(f.Path(name))):
			case isNew && !goneSizes[file.Size] && !goneSizes[unknownSize], plain && !exact:
				hash = Hash{}
			default:
				hash, err = hashFile(ctx, f.Path(name), hash)
			}
			mu.Lock()
			defer mu.Unlock()
			if file.Digest = hash.Digest; hash.Digest != "" {
				f.Index.Hashes[name] = hash
			}
			files[name] = file
			return err
		})
	}
	return files, group.Wait()
}

func (f *Folder) whyIgnored(file string) string {
	if _, noted := slices.BinarySearch(f.Index.leftOut, f.Name(file)); noted {
		return listedReason
	}
	return f.Tree.WhyIgnored(Place{Dir: f.Dir, Path: file})
}

// SaveIndex stores what reconciling has learned. It ignores errors, such as a read-only folder, because
// all of it can be computed again.
func (f *Folder) SaveIndex(ctx context.Context) {
	if f.Exists() && f.CheckHistory() == nil && (f.read.Checkout != f.Index.Checkout || !maps.Equal(f.read.Entries, f.Index.Entries) || !maps.Equal(f.read.Hashes, f.Index.Hashes)) {
		_ = f.Tree.Locked(ctx, func() error {
			return f.Tree.EditIndex(f.ID, func(x *Index) error {
				err := f.Tree.rebuild(ctx, x, f.Tree.readCheckout(f.Dir), f.View)
				f.mergeInto(x)
				return err
			})
		})
	}
}

// mergeInto puts what was learned into the stored index, unless another process has noted something newer.
func (f *Folder) mergeInto(x *Index) {
	for file, entry := range f.Index.Entries {
		if entry != f.read.Entries[file] && x.Entries[file] == f.read.Entries[file] {
			x.Entries[file] = entry
		}
	}
	for file, hash := range f.Index.Hashes {
		if hash != f.read.Hashes[file] {
			x.Hashes[file] = hash
		}
	}
}

// CheckRecorded fails with [ErrUnrecorded] unless some kept version holds what a file does. It returns that version's asset.
func (f *Folder) CheckRecorded(ctx context.Context, item Item) (asset collection.Asset, err error) {
	unrecorded := fmt.Errorf("%s %w", f.Name(item.Path), ErrUnrecorded)
	if item.Base.ID == "" || item.Digest != item.Base.Digest {
		return asset, unrecorded
	}
	view, key, err := f.keptVersion(ctx, item)
	if err != nil {
		return asset, err
	} else if view != nil {
		asset = view.Assets[key]
	}
	// If the asset has a stored copy, the file may have the same rows but other edits that the copy lacks.
	if view == nil || asset.Stored != "" && asset.Format != "" && item.Digest != item.Base.Asset {
		if other, found := f.copyInOtherLayer(ctx, item); found {
			return other, nil
		}
		return asset, fmt.Errorf("%w ('firn add --force %s' stores it as it is)", unrecorded, Quote(f.Name(item.Path)))
	}
	if asset.Linearize && asset.Stored == "" && item.Digest == item.Base.Asset { // a file that Firn restored has no arcs to lose
		return asset, fmt.Errorf("%w: its arcs are stored as straight lines", unrecorded)
	}
	return asset, nil
}

// copyInOtherLayer finds the asset, in the collection of another of a file's layers, whose stored copy has the file's bytes.
func (f *Folder) copyInOtherLayer(ctx context.Context, item Item) (_ collection.Asset, found bool) {
	for _, layer := range f.otherLayers(ctx, item.Path) {
		other, err := f.Tree.Open(ctx, ID(layer.Dir))
		if err != nil || other.Index.Entries[layer.Path].Asset != item.Digest {
			continue
		}
		if view, key, _ := other.keptVersion(ctx, Item{Base: other.Index.Entries[layer.Path]}); view != nil && view.Assets[key].Stored != "" {
			return view.Assets[key], true
		}
	}
	return collection.Asset{}, false
}

// otherLayers lists the places that a working file has in the collections of its other layers.
func (f *Folder) otherLayers(ctx context.Context, file string) []Place {
	key, inParent := keyOf(file)
	if !inParent {
		return nil
	}
	layers := f.Tree.layerPlaces(ctx, Place{Dir: path.Dir(f.Dir), Path: key})
	return slices.DeleteFunc(layers, func(layer Place) bool { return layer.Dir == f.Dir || !f.Tree.IsCollection(layer.Dir) })
}

// keptVersion finds a kept version that has the asset which a file was based on, and its key there. It is nil if there is none.
func (f *Folder) keptVersion(ctx context.Context, item Item) (_ *collection.View, key string, err error) {
	holds := func(view *collection.View) bool {
		for _, key = range []string{item.Base.Key, item.Key} {
			if _, ok := view.Assets[key]; ok && portolan.Digest(view.Assets, key, f.Path(".")) == item.Base.recordedAs() {
				return true
			}
		}
		return false
	}
	if holds(f.View) {
		return f.View, key, nil
	}
	if f.kept == nil {
		if f.kept, err = f.Tree.Backend.Versions(ctx, f.ID); err != nil && !errors.Is(err, collection.ErrUnsupported) {
			return nil, "", err
		}
	}
	kept := f.kept
	if at := slices.IndexFunc(kept, func(v collection.Version) bool { return v.Number == item.Base.Version }); at >= 0 {
		kept = kept[at : at+1]
	} else if item.Base.Version != "" { // it may be another branch's
		if view, _ := f.open(ctx, item.Base.Version); view != nil && holds(view) {
			return view, key, nil
		}
	}
	for _, version := range kept {
		if version.SnapshotID == 0 {
			continue
		}
		if view, err := f.open(ctx, version.Number); err != nil && !wasPruned(err) {
			return nil, "", err
		} else if err == nil && holds(view) {
			return view, key, nil
		}
	}
	if f.leaving != nil && holds(f.leaving) {
		return f.leaving, key, nil
	}
	return nil, "", nil
}

// wasPruned reports whether opening a listed version failed because another process has pruned it since.
func wasPruned(err error) bool { return errors.Is(err, collection.ErrNoVersion) }

func (f *Folder) open(ctx context.Context, version string) (_ *collection.View, err error) {
	if f.opened[version] == nil {
		f.opened[version], err = f.Tree.Backend.Open(ctx, f.ID, version)
	}
	return f.opened[version], err
}

// CheckDeletable is [Folder.CheckRecorded] for a file that is to go as a whole.
func (f *Folder) CheckDeletable(ctx context.Context, item Item) error {
	asset, err := f.CheckRecorded(ctx, item)
	if err == nil && asset.Layer != "" {
		return fmt.Errorf("%s %w: only its layer %s was added", f.Name(item.Path), ErrUnrecorded, asset.Layer)
	}
	if err == nil && asset.Stored == "" && format.HasLayers(item.Path) && len(f.Tree.layersIn(ctx, f.Name(item.Path))) > 1 {
		return fmt.Errorf("%s %w: it has gained a layer", f.Name(item.Path), ErrUnrecorded)
	}
	return err
}

// CheckUnchanged fails if a file has been saved since it was reconciled.
func (f *Folder) CheckUnchanged(ctx context.Context, item Item) error {
	if !f.Tree.exists(f.Dir, item.Path) {
		return nil
	}
	now, err := hashFile(ctx, f.Path(item.Path), f.Index.Hashes[item.Path])
	if err == nil && now.Digest != item.Digest {
		return fmt.Errorf("%s was saved meanwhile and %w; run the command again", f.Name(item.Path), ErrUnrecorded)
	}
	return err
}

// Delete deletes a working file and its parts, unless it has been saved since it was reconciled.
func (f *Folder) Delete(ctx context.Context, item Item) error {
	if err := f.CheckUnchanged(ctx, item); err != nil {
		return err
	}
	for _, part := range withParts(f.Path(item.Path)) {
		if err := disk.Remove(part); err != nil {
			return err
		}
	}
	return nil
}

// Compare finds what a publication would change, reading working files as an add does.
func (f *Folder) Compare(ctx context.Context, files []collection.File, remove []string, opts collection.DiffOptions) (_ *collection.Diff, err error) {
	if opts.Contract, err = f.Tree.Settings.Contract(f.ID); err != nil {
		return nil, err
	}
	opts.Memory = f.Tree.Memory
	return f.View.CompareFiles(ctx, files, remove, opts)
}

// HoldsCurrentRows reports whether a file is based on its asset's current content, even if the asset has been renamed.
func (f *Folder) HoldsCurrentRows(ctx context.Context, item Item) bool {
	if item.Base.Asset != portolan.Digest(f.View.Assets, item.Key, f.Path(".")) {
		return false
	}
	behind, err := f.isBehind(ctx, f.View, item)
	return err == nil && !behind
}
