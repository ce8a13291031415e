package worktree

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// State says how a working file compares with a version.
type State string

// The states of a working file.
const (
	// Tracked is a file whose content matches the version.
	Tracked State = "tracked"
	// Modified is a file with edits on top of what the version holds.
	Modified State = "modified"
	// Renamed is an unedited file at a new path.
	Renamed State = "renamed"
	// Deleted is an asset whose file this folder held, and no longer does.
	Deleted State = "deleted"
	// Untracked is a file that is not an asset.
	Untracked State = "untracked"
	// OtherVersion is an unedited file from another version, as after a rollback or a commit from another folder.
	OtherVersion State = "other_version"
	// Conflict is a file with edits that were not made on top of what the version holds.
	Conflict State = "conflict"
	// Absent is an asset that this folder does not hold, and has not deleted.
	Absent State = "absent"
	// Ignored is a file that is no asset, and that adds leave out.
	Ignored State = "ignored"
)

// Target holds the parts of a version that [Reconcile] needs.
type Target struct {
	Version string
	// Assets is keyed by each asset's working path, from the collection's folder.
	Assets     map[string]Asset
	Migrations []string
}

// hasMigrationsOf reports whether all the migrations that a file shows are still in effect.
func (t Target) hasMigrationsOf(base Entry) bool {
	return base.Migrations == "" || !slices.ContainsFunc(strings.Split(base.Migrations, "\n"), func(name string) bool { return !slices.Contains(t.Migrations, name) })
}

// Asset is one of a [Target].
type Asset struct {
	ID, Key, Digest, Layer string
	Size                   int64
	// Followed marks an asset whose rows come from a live source, and so needs no file.
	Followed bool
	// Filled marks an asset that was added with nulls which a migration has filled.
	Filled bool
}

func (a Asset) entry(version string) Entry {
	return Entry{ID: a.ID, Key: a.Key, Asset: a.Digest, Version: version, Digest: a.Digest, Size: a.Size}
}

// File is a file that is in the folder.
type File struct {
	// Digest is empty if the file was not read. It then counts as edited.
	Digest string
	Size   int64
	// Ignored says why adds leave the file out, unless it is an asset's.
	Ignored string
}

// Item is a working file, or an asset that has none.
type Item struct {
	// Path is from the collection's folder.
	Path  string
	State State
	// Key is the key of the file's asset in the target. It is empty if there is none.
	Key string
	// From is where the file was before it was renamed.
	From string
	// Base is what the file was based on. It is zero if that is not known.
	Base Entry
	// Doubted marks a file that this folder has held for an asset, and whose base is no longer known. See [Entry.Doubted].
	Doubted bool
	// Missing marks an asset whose file is gone, though the index has it.
	Missing bool
	File
}

// IsEdited reports whether the file stands for an asset, and holds something that no version does.
func (i Item) IsEdited() bool { return i.State == Modified || i.State == Conflict }

// lostFills reports whether a file was restored with a migration's values, and has since gone back to the bytes that its asset was
// added with. The user may have emptied those cells, or only have put the old file back.
func (i Item) lostFills() bool {
	return i.Digest == i.Base.Asset && i.Base.Origin.Names == "" && i.Base.Origin.Fills != ""
}

// Reconcile compares the files of a folder, by their paths, with a target, given what each was based on.
// It makes one inference: the same bytes at a new path, with the old path gone, are a rename.
// The items are sorted by path.
func Reconcile(base map[string]Entry, target Target, folder map[string]File) []Item {
	r := reconciliation{target: target, folder: folder, items: map[string]*Item{}, places: map[string]string{}}
	for file, asset := range target.Assets {
		r.places[asset.ID] = file
	}
	r.bind(base)
	owners := r.chooseOwners()
	r.followRenames(owners)

	var items []Item
	for _, asset := range target.Assets {
		if owner := owners[asset.ID]; owner != nil {
			owner.Key = asset.Key
		}
	}
	for file, asset := range target.Assets {
		if owners[asset.ID] != nil {
			continue
		}
		// A file at the asset's path counts as the asset's file, unless it belongs to another asset.
		if _, present := folder[file]; present && r.items[file].Key == "" {
			r.items[file].Key = asset.Key
		} else {
			items = append(items, Item{Path: file, State: Absent, Key: asset.Key})
		}
	}
	for file, item := range r.items {
		if _, present := folder[file]; present || item.Key != "" {
			if r.decide(item, present); item.Base.Doubted {
				item.Base, item.Doubted = Entry{}, true
			}
			items = append(items, *item)
		}
	}
	slices.SortFunc(items, func(a, b Item) int { return cmp.Or(strings.Compare(a.Path, b.Path), strings.Compare(a.Key, b.Key)) })
	return items
}

type reconciliation struct {
	target Target
	folder map[string]File
	items  map[string]*Item
	places map[string]string // where each of the target's assets belongs, by id
}

// assetOf returns the target's state of the asset that a file was based on.
func (r *reconciliation) assetOf(item *Item) (Asset, bool) {
	file, ok := r.places[item.Base.ID]
	return r.target.Assets[file], ok
}

// bind gives each file its base. A file that equals the target's asset is based on that asset, whatever the index says.
func (r *reconciliation) bind(base map[string]Entry) {
	for file, entry := range base {
		r.items[file] = &Item{Path: file, Base: entry}
	}
	for file, found := range r.folder {
		item := cmp.Or(r.items[file], &Item{Path: file})
		item.File, item.Base.Assumed, r.items[file] = found, false, item
		if found.Digest == item.Base.Digest {
			item.Base = item.Base.trusted()
		}
		asset, belongs := r.target.Assets[file]
		if !belongs || asset.Digest != found.Digest {
			asset, belongs = r.assetOf(item)
		}
		if !belongs || asset.Digest != found.Digest {
			continue
		}
		entry := asset.entry(r.target.Version)
		if file != r.places[asset.ID] {
			entry.Key = item.Base.Key
		}
		if item.Base.Digest == entry.Digest && item.Base.Asset == entry.Asset { // the asset's own bytes may show a migration
			if entry.Migrations, entry.Origin = item.Base.Migrations, item.Base.Origin; item.Base.Outside == 0 {
				entry.Mark = item.Base.Mark
			}
		} else if item.Base.Asset == entry.Asset && asset.Filled { // see [Item.lostFills]
			entry.Origin.Fills = item.Base.Origin.Fills
		}
		if !entry.sameState(item.Base) {
			item.Base = entry
		}
	}
}

// chooseOwners picks one working file for each asset. The index may also list earlier files of the asset,
// such as a delivery that was replaced.
func (r *reconciliation) chooseOwners() map[string]*Item {
	rank := func(item *Item, asset Asset) (rank int) {
		_, present := r.folder[item.Path]
		inPlace := item.Path == r.places[asset.ID]
		for _, holds := range []bool{item.Base.Asset == asset.Digest, present && (inPlace || item.Ignored == ""), inPlace, present, item.Ignored == ""} {
			if rank *= 2; holds {
				rank++
			}
		}
		return rank
	}
	owners := map[string]*Item{}
	for _, file := range slices.Sorted(maps.Keys(r.items)) {
		item := r.items[file]
		asset, live := r.assetOf(item)
		// An ignored file with other content counts only if the target has the asset at exactly that path.
		if !live || item.Ignored != "" && item.Path != r.places[asset.ID] && item.Base.Asset != asset.Digest {
			continue
		}
		if owners[asset.ID] == nil || rank(item, asset) > rank(owners[asset.ID], asset) {
			owners[asset.ID] = item
		}
	}
	return owners
}

// followRenames hands the base of each file that is gone to a new file with the same bytes.
func (r *reconciliation) followRenames(owners map[string]*Item) {
	newFiles := map[string][]*Item{}
	for _, file := range slices.Sorted(maps.Keys(r.folder)) {
		item := r.items[file]
		if _, taken := r.target.Assets[file]; item.Digest != "" && item.Ignored == "" && !taken && owners[item.Base.ID] != item && item.Digest != item.Base.Digest {
			newFiles[item.Digest] = append(newFiles[item.Digest], item)
		}
	}
	follow := func(from string, base Entry) *Item {
		found := newFiles[base.Digest]
		if _, present := r.folder[from]; present || len(found) == 0 {
			return nil
		}
		base.Assumed = false
		found[0].From, found[0].Base, newFiles[base.Digest] = from, base.trusted(), found[1:]
		return found[0]
	}
	for _, file := range slices.Sorted(maps.Keys(r.target.Assets)) {
		asset, from := r.target.Assets[file], file
		var moved *Item
		if owner := owners[asset.ID]; owner != nil {
			from, moved = owner.Path, follow(owner.Path, owner.Base)
		}
		if moved == nil {
			moved = follow(from, asset.entry(r.target.Version))
		}
		if moved != nil {
			owners[asset.ID] = moved
		}
	}
	// A file from another version keeps its base when it is renamed.
	for _, file := range slices.Sorted(maps.Keys(r.items)) {
		if item, owner := r.items[file], owners[r.items[file].Base.ID]; item.Base.ID != "" && (owner == nil || owner.From != file) {
			follow(file, item.Base)
		}
	}
}

func (r *reconciliation) decide(item *Item, present bool) {
	asset, live := r.assetOf(item)
	current := live && item.Key == asset.Key && item.Base.Asset == asset.Digest && r.target.hasMigrationsOf(item.Base) && !item.Base.Doubted
	edited := item.Digest == "" || item.Digest != item.Base.Digest
	inPlace, taken := r.target.Assets[item.Path]
	switch {
	case !present && asset.Followed:
		item.State = Absent
	case !present && current && !item.Base.Assumed:
		item.State, item.Missing = Deleted, true
	case !present:
		item.State, item.Missing = Absent, true
	case item.Key == "" && item.Ignored != "":
		item.State = Ignored
	case item.Key == "" && item.Base.ID == "" && !taken:
		item.State = Untracked
	case edited && current && (!taken || inPlace.ID == asset.ID): // else publishing it would overwrite another asset
		item.State = Modified
	case edited:
		item.State = Conflict
	case !current:
		item.State = OtherVersion
	case item.From != "":
		item.State = Renamed
	case item.Base.Key != asset.Key && item.Path != r.places[asset.ID]: // the version has it under another name
		item.State = OtherVersion
	default:
		item.State = Tracked
	}
}

// ByKey returns the items that stand for assets, by their keys.
func ByKey(items []Item) map[string]Item {
	byKey := make(map[string]Item, len(items))
	for _, item := range items {
		if item.Key != "" {
			byKey[item.Key] = item
		}
	}
	return byKey
}

// ByPath returns the items whose files are there, by their paths.
func ByPath(items []Item) map[string]Item {
	byPath := make(map[string]Item, len(items))
	for _, item := range items {
		if item.State != Absent && item.State != Deleted {
			byPath[item.Path] = item
		}
	}
	return byPath
}
