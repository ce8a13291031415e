package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/rows/merge"
)

// Merging holds what the user has decided about a command's conflicts. The keys of Choices and Edited are [Conflicts.Asset].
type Merging struct {
	// Choices holds the side that was chosen for each conflict, by the conflict's id.
	Choices map[string]map[string]int `json:"choices,omitempty"`
	// Edited holds the paths of files of corrected rows, which resolve conflicts.
	Edited map[string][]string `json:"edited,omitempty"`
	// KeepRows keeps the rows of conflicts, to write them out.
	KeepRows bool `json:"-"`
	// DryRun means that the command is not saved if it stops at conflicts, so there will be nothing to resolve.
	DryRun bool `json:"-"`
}

// Merge describes a file whose edits were merged with the changes of other versions.
type Merge struct {
	// Path is the working file's, from its collection's folder.
	Path string
	// Versions lists those that changed the asset since the file's base, oldest first.
	Versions []collection.Version
	// Renumbered counts this folder's new rows whose automatic id was taken.
	Renumbered int
}

// Conflicts is the error for an asset in which the two sides' edits contradict each other.
type Conflicts struct {
	// Asset is the collection's id and the asset's key, with a slash between them.
	Asset string
	// Theirs lists the versions whose changes are on the other side.
	Theirs []collection.Version
	// Remote means that those versions are a remote's.
	Remote bool
	List   []collection.Conflict
	// Merged can write the rows of the conflicts, if [Conflicts.HasRows].
	Merged *collection.Merged
	// View is the collection's current version.
	View *collection.View
	// DryRun means that a dry run found the conflicts.
	DryRun bool
}

func (c *Conflicts) Error() string {
	theirs := "version " + c.Theirs[len(c.Theirs)-1].Number
	if c.Remote {
		theirs = "the remote's " + theirs
	}
	text := fmt.Sprintf("%s has edits that conflict with %s, so nothing of it was changed. ", c.Asset, theirs)
	advice := "Choose with 'firn resolve --ours' or 'firn resolve --theirs'; 'firn conflicts' lists them again"
	if !c.HasRows() {
		text = fmt.Sprintf("%s cannot be merged with %s, because %s. ", c.Asset, theirs, c.List[0].Reason)
		advice = "Keep one side's file with 'firn resolve --ours' or 'firn resolve --theirs'"
	}
	if c.DryRun {
		advice = "To choose a side, first run the command without --dry-run"
	}
	text += advice
	if at := slices.IndexFunc(c.List, func(c collection.Conflict) bool { return c.Kind != merge.WholeFile && c.Reason != "" }); at >= 0 {
		text += ". " + c.List[at].Reason
	}
	return text
}

// HasRows is false if the file conflicts only as a whole.
func (c *Conflicts) HasRows() bool {
	return slices.ContainsFunc(c.List, func(c collection.Conflict) bool { return c.Kind != merge.WholeFile })
}

func (c *Conflicts) Unwrap() error { return collection.ErrChangedElsewhere }

// ConflictsIn finds every [*Conflicts] that an error wraps or joins.
func ConflictsIn(err error) (all []*Conflicts) {
	switch err := err.(type) { //nolint:errorlint // it walks the tree itself, to find every one
	case *Conflicts:
		return []*Conflicts{err}
	case interface{ Unwrap() []error }:
		for _, err := range err.Unwrap() {
			all = append(all, ConflictsIn(err)...)
		}
	case interface{ Unwrap() error }:
		return ConflictsIn(err.Unwrap())
	}
	return all
}

// assetMerge is an open merge without conflicts.
type assetMerge struct {
	*collection.Merged
	Merge
}

// mergeAsset merges the edits from base to ours into the current version's asset. Since lists the versions after the base.
func (f *Folder) mergeAsset(ctx context.Context, base, ours *collection.View, since []collection.Version, r merge.Request) (*assetMerge, error) {
	contract, err := f.Tree.Settings.Contract(f.ID)
	if err != nil {
		return nil, err
	}
	name := path.Join(f.ID, r.Theirs.Key)
	r.Publication.Contract = contract
	r.Choices, r.Edited, r.KeepRows, r.Memory = f.Tree.Merging.Choices[name], f.Tree.Merging.Edited[name], f.Tree.Merging.KeepRows, f.Tree.Memory
	merged, err := f.View.Merge(ctx, base, ours, r)
	if err != nil {
		return nil, err
	}
	theirs := versionsChanging(since, r.Theirs.Key)
	if len(merged.Conflicts) > 0 {
		merged.Close()
		return nil, f.conflictsOf(name, theirs, merged)
	}
	return &assetMerge{merged, Merge{Path: WorkingPath(f.View, r.Theirs.Key), Versions: theirs, Renumbered: merged.Renumbered}}, nil
}

// versionsChanging returns the versions that may have changed an asset, oldest first. Its input is newest first.
func versionsChanging(versions []collection.Version, key string) []collection.Version {
	found := slices.DeleteFunc(slices.Clone(versions), func(v collection.Version) bool { return len(v.Changes) > 0 && !slices.Contains(v.Changes, key) })
	slices.Reverse(found)
	return found
}

func (f *Folder) conflictsOf(name string, theirs []collection.Version, merged *collection.Merged) *Conflicts {
	if len(theirs) == 0 { // another engine's changes
		theirs = []collection.Version{f.View.Version}
	}
	return &Conflicts{Asset: name, Theirs: theirs, List: merged.Conflicts, Merged: merged, View: f.View, DryRun: f.Tree.Merging.DryRun}
}

// mergeFile merges the edits of a file in [Conflict] with the collection's. The caller must Close the result.
func (f *Folder) mergeFile(ctx context.Context, item Item, p collection.Publication, wholeRows bool) (*assetMerge, error) {
	asset := f.View.Assets[item.Key]
	switch {
	case item.Base.ID == "" || item.Key == "" || asset.Format == "":
		return nil, f.ConflictError(item)
	case item.Base.ID != asset.ID || item.Base.Key != item.Key || item.Path != WorkingPath(f.View, item.Key):
		return nil, f.cannotMerge(item, "it has been renamed or replaced")
	case f.Index.mayHaveAdded(item):
		return nil, f.cannotMerge(item, "an add of it from this folder did not finish, so those changes may be its own")
	case !(Target{Migrations: f.View.Migrations}).hasMigrationsOf(item.Base):
		return nil, f.cannotMerge(item, "it holds the changes of a migration that has been undone")
	}
	find := f.versionOf
	if item.Base.Copy != "" { // the copy has the rows of the base
		find = f.keptVersion
	}
	base, _, err := find(ctx, item)
	if err != nil {
		return nil, err
	} else if base == nil && item.Base.Asset == asset.Digest() {
		return nil, conflictError(fmt.Sprintf("%s may lack changes that another engine made or undid. Its edits %v, because no state of the table that is still kept is known to match the file. "+
			"Publish them with 'firn add --force %s', which undoes any such changes, or discard them with 'firn restore %s --force --asset %s'",
			f.Name(item.Path), collection.ErrUnmergeable, Quote(f.Name(item.Path)), f.ID, Quote(item.Key)))
	} else if base == nil {
		return nil, f.cannotMerge(item, "that version is no longer kept")
	}
	if column := revivedColumn(item, base, f.View); column != "" {
		return nil, conflictError(fmt.Sprintf("%s lacks the column %s, which has come back since the file was restored. Set your edits aside and restore it "+
			"with 'firn restore %s --force --asset %s', or pass --force to empty that column", f.Name(item.Path), column, f.ID, Quote(item.Key)))
	}
	since, ok := f.View.Since(base)
	if !ok && f.View.WasPrunedAfter(base) {
		return nil, f.cannotMerge(item, "the versions after that one were pruned")
	} else if !ok {
		return nil, f.cannotMerge(item, "that version was rolled back, or is another branch's")
	}
	r := merge.Request{
		Base: merge.State{Key: item.Key}, Ours: merge.State{Path: f.Path(item.Path), Like: base.Assets[item.Key]}, Theirs: merge.State{Key: item.Key},
		Publication: p, Options: merge.Options{WholeRows: wholeRows},
		EditedFile: func(key string) string {
			other := WorkingPath(f.View, key)
			entry := f.read.Entries[other]
			if hash, err := hashFile(ctx, f.Path(other), f.Index.Hashes[other]); err != nil || hash.Digest == entry.Digest {
				return ""
			}
			if entry.recordedAs() != base.Assets[key].Digest() {
				// A restore may have brought the rows, unless they were still in this file when the other got its own base.
				own, _, _ := f.keptVersion(ctx, Item{Key: key, Base: entry})
				if own == nil || own.Foreign || own.Assets[item.Key].Digest() != base.Assets[item.Key].Digest() {
					return ""
				}
			}
			return f.Path(other)
		},
	}
	if r.Ours.Origin, err = f.originOf(ctx, item); err != nil {
		return nil, err
	}
	if item.Base.Copy != "" {
		r.Base.Origin = r.Ours.Origin
		kept, err := f.readCopy(item.Base.Copy)
		if err != nil {
			return nil, f.cannotMerge(item, "this folder has no copy of the file as it was last added")
		}
		r.Base.Path, r.Base.Like, r.Ours.Like, r.Numbers = kept.path, kept.Like, kept.Like, kept.Numbers
	}
	m, err := f.mergeAsset(ctx, base, base, since, r)
	if errors.Is(err, collection.ErrUnmergeable) {
		return nil, conflictError(fmt.Sprintf("%v. They %v", f.ConflictError(item), err))
	}
	return m, err
}

func (f *Folder) cannotMerge(item Item, reason string) error {
	return conflictError(fmt.Sprintf("%v. They %v: %s", f.ConflictError(item), collection.ErrUnmergeable, reason))
}

// Close removes the draft's temporary files.
func (d *Draft) Close() {
	for _, m := range d.opened {
		m.Close()
	}
	for _, intent := range d.merges {
		if !d.noted { // once the intent is noted, the index decides when the copy goes
			_ = os.RemoveAll(d.Tree.copyDir(d.ID, intent.To.Copy))
		}
	}
}

// putMerged publishes the merge of a file in [Conflict], and leaves the file itself as it is.
func (d *Draft) putMerged(ctx context.Context, item Item, wholeRows bool) error {
	stamp := Stamp(d.Path(item.Path))
	m, err := d.mergeFile(ctx, item, d.Publication, wholeRows)
	if err != nil {
		return err
	}
	d.opened = append(d.opened, m)
	file := collection.File{Path: d.Path(item.Path)}
	file.Key, file.InParent = keyOf(item.Path)
	file, sum, err := m.AsFile(ctx, file, collection.Checksum{SHA256: item.Digest, Size: item.Size})
	if err != nil {
		return err
	}
	d.Publication.Files, d.Outcome.Merged = append(d.Publication.Files, file), append(d.Outcome.Merged, m.Merge)
	if d.Expect(file.Key); d.Publication.DryRun {
		return nil
	}
	next := item.Base
	next.Asset, next.Digest, next.Size, next.Merged, next.Version = item.Digest, item.Digest, item.Size, sum.Digest(), d.View.Version.Number
	next.Mark, next.Outside, next.Origin = "", 0, m.Origin() // from now on the copy is the base
	next.Git = d.git.position(ctx, item.Path)
	if next.Copy, err = d.keepCopy(ctx, item, m.Merged); err != nil {
		return err
	}
	if d.merges == nil {
		d.merges = map[string]Intent{}
	}
	d.merges[item.Path] = Intent{From: item.Base, To: next, stamp: stamp}
	return nil
}

// planMerge plans to merge the collection's changes into a file with edits. It reports false if they cannot be merged.
func (r *restoration) planMerge(ctx context.Context, item Item) (bool, error) {
	if r.View.Assets[item.Key].Linearize { // the merged rows would put straight lines in the place of the file's arcs
		return false, nil
	}
	m, err := r.mergeFile(ctx, item, collection.Publication{}, r.WholeRows)
	if conflicts, ok := errors.AsType[*Conflicts](err); ok {
		r.conflicts = append(r.conflicts, conflicts)
		return false, nil
	} else if err != nil { // the file stays as it is
		r.unmerged = append(r.unmerged, err.Error())
		return false, ctx.Err()
	}
	w := restoreWrite{key: item.Key, path: item.Path, over: item}
	if r.opened = append(r.opened, m); m.Differs {
		w.merge, r.Merged = m, append(r.Merged, m.Merge)
	}
	r.writes, r.Written = append(r.writes, w), append(r.Written, item.Path)
	return true, nil
}

// recordedAs is the digest of the asset that the file's content went into, whether by a plain add or by a merge.
func (e Entry) recordedAs() string { return cmp.Or(e.Merged, e.Asset) }
