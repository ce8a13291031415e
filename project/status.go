package project

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/worktree"
)

// State says how a working file compares with the collection's current version.
type State = worktree.State

// The states of a working file.
const (
	// Tracked is a file whose content matches the current version.
	Tracked = worktree.Tracked
	// Modified is a file with edits on top of the current version.
	Modified = worktree.Modified
	// Renamed is an unedited file at a new path.
	Renamed = worktree.Renamed
	// Deleted is an asset whose file this folder held, and no longer does.
	Deleted = worktree.Deleted
	// Untracked is a file that is not an asset.
	Untracked = worktree.Untracked
	// OtherVersion is an unedited file from a version that is no longer current, because of a rollback or a
	// commit from another folder.
	OtherVersion = worktree.OtherVersion
	// Conflict is a file whose edits were not made on top of the current version.
	Conflict = worktree.Conflict
	// Absent is an asset that this folder does not hold, and has not deleted.
	Absent = worktree.Absent
	// Followed is an asset whose rows come from a live source, so it needs no working file.
	Followed State = "followed"
	// Ignored is a file that is not an asset, and that adds skip.
	Ignored = worktree.Ignored
)

// WorkingFile is a file of a collection's folder, or an asset that has none.
type WorkingFile struct {
	// Path is the file's path from the collection's folder. It ends in a slash for an ignored folder.
	Path string `json:"path"`
	// Key is the key of the file's asset in the current version. It is empty if there is none.
	Key   string `json:"-"`
	State State  `json:"status"`
	// Version is the version that a file in [OtherVersion] or [Conflict] is from.
	Version string `json:"version,omitempty"`
	// Merged is set for a file in [OtherVersion] if an add merged its edits with other changes, which the file
	// does not have yet.
	Merged bool `json:"merged,omitempty"`
	// Layer is set if each layer of the file is its own collection.
	Layer string `json:"layer,omitempty"`
	// NewLayers lists the layers that the file has gained, if it had only one when it was added.
	NewLayers []string `json:"new_layers,omitempty"`
	// From is the old path of a [Renamed] file, or the URL of a [Followed] asset. Reason says why a file is [Ignored].
	From   string `json:"from,omitempty"`
	Reason string `json:"reason,omitempty"`
	// IsData marks a file of rows, a raster or the like.
	IsData bool `json:"-"`
}

// CollectionStatus compares a collection's folder with its current version.
type CollectionStatus struct {
	// ID is empty for the files that are in no collection.
	ID string
	// Dir is the collection's folder, from the root.
	Dir string
	// View is the current version. It is nil for a folder of data that has not been added.
	View *collection.View
	// Files are sorted by path. A Shapefile's other parts are not listed.
	Files []WorkingFile
	// HistoryElsewhere means that the files come from a table which this project's catalog does not hold.
	HistoryElsewhere bool
	// OnOtherBranches means that the collection has versions, but none on this branch.
	OnOtherBranches bool
	// RemoteVersion and Sync are empty until [Project.AskRemote] fills them in.
	RemoteVersion string
	Sync          Sync
}

// Paths lists the files that are in any of the given states.
func (s CollectionStatus) Paths(states ...State) []string {
	paths := []string{}
	for _, file := range s.Files {
		if slices.Contains(states, file.State) {
			paths = append(paths, file.Path)
		}
	}
	return paths
}

// Status compares the working files of a collection with its current version. An empty id means all collections, and then a
// last entry lists any files that belong to none. A file is read only if it has been written since Firn last looked.
func (p *Project) Status(ctx context.Context, id string) ([]CollectionStatus, error) {
	tree, err := p.tree(ctx)
	if err != nil {
		return nil, err
	}
	return statusOf(ctx, tree, id)
}

func statusOf(ctx context.Context, tree *worktree.Tree, id string) (statuses []CollectionStatus, err error) {
	dir, ids := ".", []string{id}
	if id != "" {
		dir = tree.Dir(id)
	} else if ids, err = tree.Backend.Collections(ctx); err != nil {
		return nil, err
	}
	places, err := tree.Walk(ctx, dir)
	if err != nil {
		return nil, err
	}
	byDir, owned := map[string][]worktree.Place{}, map[string]bool{}
	for _, place := range places {
		byDir[place.Dir] = append(byDir[place.Dir], place)
	}
	for dir, found := range byDir {
		hasData := slices.ContainsFunc(found, func(place worktree.Place) bool { return place.IsData() && !tree.IsIgnored(place) })
		if id == "" && dir != "." && (hasData || tree.IsCollection(dir)) {
			ids = append(ids, worktree.ID(dir))
		}
	}
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	statuses, err = worktree.ForEach(ctx, ids, func(ctx context.Context, id string) (CollectionStatus, error) {
		return collectionStatus(ctx, tree, id, byDir[tree.Dir(id)])
	})
	if err != nil {
		return nil, err
	}
	if id != "" && statuses[0].View == nil && !statuses[0].OnOtherBranches && len(statuses[0].Paths(Untracked)) == 0 {
		return nil, tree.NoCollection(ctx, id)
	}
	for _, status := range statuses {
		owned[status.Dir] = true
	}
	statuses = slices.DeleteFunc(statuses, func(s CollectionStatus) bool { return id == "" && s.OnOtherBranches && len(s.Files) == 0 })
	loose, err := looseStatus(tree, slices.DeleteFunc(places, func(place worktree.Place) bool { return id != "" || owned[place.Dir] }))
	if len(loose.Files) > 0 {
		statuses = append(statuses, loose)
	}
	return statuses, err
}

// looseStatus returns the status of files that belong to no collection.
func looseStatus(tree *worktree.Tree, places []worktree.Place) (CollectionStatus, error) {
	loose := CollectionStatus{Dir: "."}
	outputs, err := tree.ReadIndex(worktree.RootOutputs)
	if err != nil {
		return loose, err
	}
	for _, place := range places {
		file := WorkingFile{Path: place.FromRoot(), State: Untracked, Layer: place.Layer, IsData: place.IsData()}
		if strings.HasSuffix(place.Path, "/") {
			file.Path += "/"
		}
		if file.Reason = cmp.Or(tree.WhyIgnored(place), outputs.WhyIgnored(tree.Path(file.Path))); file.Reason != "" {
			file.State = Ignored
		}
		loose.Files = append(loose.Files, file)
	}
	return loose, nil
}

func collectionStatus(ctx context.Context, tree *worktree.Tree, id string, places []worktree.Place) (CollectionStatus, error) {
	f, err := tree.Open(ctx, id)
	if err != nil {
		return CollectionStatus{}, err
	}
	items, err := f.Reconcile(ctx, f.View, places, true)
	if err != nil {
		return CollectionStatus{}, err
	}
	f.SaveIndex(ctx)
	status := CollectionStatus{ID: id, Dir: f.Dir, HistoryElsewhere: f.CheckHistory() != nil, OnOtherBranches: f.OtherBranches != nil}
	if f.Exists() {
		status.View = f.View
	}
	found := map[string]worktree.Place{}
	for _, place := range places {
		found[place.Path] = place
	}
	for _, item := range items {
		file := WorkingFile{Path: item.Path, Key: item.Key, State: item.State, From: item.From, IsData: found[item.Path].IsData() || f.View.Assets[item.Key].Format != ""}
		if strings.HasPrefix(item.Path, "../") {
			file.Layer = cmp.Or(found[item.Path].Layer, f.View.Assets[item.Key].Layer)
		}
		switch item.State {
		case Modified:
			file.NewLayers = f.NewLayers(ctx, item)
		case OtherVersion, Conflict:
			file.Version, file.Merged = item.Base.Version, item.State == OtherVersion && item.Base.Merged != ""
		case Absent:
			if upstream := f.View.Assets[item.Key].Upstream; upstream != nil {
				file.State, file.From = Followed, upstream.URL
			}
		case Ignored:
			file.Reason = item.Ignored
		}
		status.Files = append(status.Files, file)
	}
	return status, nil
}
