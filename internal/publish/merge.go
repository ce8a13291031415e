package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/portolan"
	"github.com/firn/firn/internal/rows/merge"
	"github.com/firn/firn/internal/worktree"
)

// remoteMerge is the plan of a pull whose two sides have diverged. Files are matched by their published
// names, which outlive renames. This project is "ours" and the remote is "theirs".
type remoteMerge struct {
	// shared lists the versions that both sides know, newest first, so the first is the merge base. It goes on past each merge
	// that has not been pushed.
	shared []*sharedVersion
	// takes names the remote's files that the pull takes. merged names those that also have this project's edits merged in.
	takes, merged map[string]bool
	// leaving holds the keys of the assets that go, and ownChanges those that only this project changed.
	leaving, ownChanges map[string]bool
	// ourRows and theirRows mean that the side has added or changed a file of rows.
	ourRows, theirRows bool
}

// hasMerged reports whether the transfer folder holds merged rows in place of the remote's file. The receiver may be nil.
func (m *remoteMerge) hasMerged(name string) bool { return m != nil && m.merged[name] }

// planMerge decides what becomes of each file, merges those that both sides changed, and plans the download.
func (a *download) planMerge(ctx context.Context) error {
	base, ours := a.merge.shared[0], byName(a.remoteFilesOf(a.View))
	if err := a.openShared(ctx, base); err != nil {
		return err
	}
	for _, entry := range a.there.Log.Versions[base.at+1:] {
		a.result.Theirs = append(a.result.Theirs, a.versionOf(entry))
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(ours)), maps.Keys(a.there.Files))
	var problems []error
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if !portolan.IsOwnAsset(name) {
			problems = append(problems, a.mergeFile(ctx, name, ours[name].key()))
		}
	}
	if a.merge.ourRows && a.merge.theirRows {
		if err := a.checkColumnNames(ctx); err != nil {
			return err
		}
	}
	return errors.Join(append(problems, a.planFiles(ctx))...)
}

// mergeFile decides what happens to one published file. The key is that of its asset here, or empty.
func (a *download) mergeFile(ctx context.Context, name, key string) error {
	base, err := a.baseOf(ctx, name, a.merge.shared)
	if err != nil {
		return err
	}
	weChanged, err := hasChanged(ctx, a.View, key, base)
	if err != nil {
		return err
	}
	asset, theirs := a.View.Assets[key], a.there.Files[name].SHA256
	if !a.holds(key, theirs) {
		a.merge.ourRows = a.merge.ourRows || weChanged && asset.Format != ""
		a.merge.theirRows = a.merge.theirRows || theirs != base.sum && theirs != "" && (isParquet(name) || asset.Format != "")
	}
	switch {
	case theirs == base.sum, key == "" && theirs == "", a.holds(key, theirs):
		a.merge.ownChanges[key] = weChanged
		return nil
	case !weChanged:
		a.takeTheirs(name, key)
		return nil
	}
	reason := "it has no rows"
	switch {
	case key == "" || theirs == "":
		reason = "one side removed it, and the other changed it"
	case asset.Format != "" && !isParquet(name):
		reason = "the remote does not have it as GeoParquet"
	case asset.Format != "":
		err := a.mergeRows(ctx, name, key, base)
		if !errors.Is(err, collection.ErrUnmergeable) {
			return a.explain(err)
		}
		_, reason, _ = strings.Cut(err.Error(), collection.ErrUnmergeable.Error()+": ")
	}
	side, err := a.ChooseFile(ctx, worktree.FileConflict{Key: cmp.Or(key, name), Base: base.sum, Theirs: theirs, Versions: a.changesOf(name), Reason: reason})
	if a.merge.ownChanges[key] = side == merge.Ours; side == merge.Theirs {
		a.takeTheirs(name, key)
	}
	return err
}

func (a *download) takeTheirs(name, key string) {
	if _, there := a.there.Files[name]; there {
		a.merge.takes[name] = true
	} else {
		a.merge.leaving[key] = true
	}
}

// hasChanged reports whether a version's asset may differ from its base. An empty key is that of an asset which it lacks.
func hasChanged(ctx context.Context, view *collection.View, key string, base baseFile) (bool, error) {
	switch asset := view.Assets[key]; {
	case key == "" && base.sum == "", key != "" && asset.Format == "" && asset.SHA256 == base.sum:
		return false, nil
	case base.view == nil || key == "" || base.key == "":
		return base.view == nil || key != base.key, nil
	case asset.Format == "":
		return asset.SHA256 != base.view.Assets[base.key].SHA256, nil
	}
	was, err := base.view.Fingerprint(ctx, base.key)
	if err != nil {
		return false, err
	}
	now, err := view.Fingerprint(ctx, key)
	return was != now, err
}

// changesOf lists the remote's versions since the base that changed a file, oldest first. If none lists the file, it returns
// the remote's last version.
func (a *download) changesOf(name string) []collection.Version {
	changes := slices.DeleteFunc(slices.Clone(a.result.Theirs), func(v collection.Version) bool { return !slices.Contains(v.Changes, name) })
	if len(changes) == 0 {
		return []collection.Version{a.versionOf(a.there.Log.Last())}
	}
	return changes
}

// mergeRows fetches a file that both sides changed, and writes the merged rows to the file's place in the transfer folder.
func (a *download) mergeRows(ctx context.Context, name, key string, base baseFile) error {
	if item := a.byKey[key]; item.IsEdited() { // report unrecorded edits before the user resolves any conflicts
		return a.unrecorded(item.Path)
	}
	theirs := merge.State{Key: key, Path: a.remoteCopy(a.there.Files[name].SHA256)}
	if !disk.IsFile(theirs.Path) { // reuse it, because resolving conflicts runs the pull several times
		if err := a.fetchTo(ctx, theirs.Path, name); err != nil {
			return err
		}
	}
	dialects, err := a.csvDialects(ctx, key)
	if err != nil {
		return err
	}
	p, dropped := a.columnChanges()
	r := merge.Request{
		Base: merge.State{Key: cmp.Or(base.key, key), Path: base.copy}, Ours: merge.State{Key: key}, Theirs: theirs,
		Publication: p, Options: merge.Options{WholeRows: a.opts.WholeRows, Dialects: dialects, Dropped: dropped},
	}
	if len(r.Publication.Key)+len(history.KeyNames(a.View.Schema)) == 0 {
		r.Theirs.Numbering = a.there.Files[name].Numbering
	}
	if base.key == "" && base.copy == "" {
		return a.checkSameRows(ctx, r, base)
	}
	if err := disk.MkdirAll(filepath.Dir(a.tempPath(name))); err != nil {
		return err
	}
	merged, err := a.MergeRemote(ctx, cmp.Or(base.view, a.View), a.changesOf(name), r, a.tempPath(name))
	if err == nil {
		a.merge.takes[name], a.merge.merged[name], a.result.Merged = true, true, append(a.result.Merged, merged)
	}
	return err
}

// checkSameRows accepts a file without a base only if both sides have the same rows.
func (a *download) checkSameRows(ctx context.Context, r merge.Request, base baseFile) error {
	r.Base, r.Memory = r.Theirs, a.Tree.Memory
	m, err := a.View.Merge(ctx, a.View, a.View, r)
	if err != nil {
		return err
	}
	switch m.Close(); {
	case !m.Differs && len(m.Conflicts) == 0:
		return nil
	case base.sum == "":
		return fmt.Errorf("%w: both sides added a file of that name", collection.ErrUnmergeable)
	}
	return fmt.Errorf("%w: this folder no longer has the remote's file as it was last merged", collection.ErrUnmergeable)
}

// checkMerge checks the draft, and gives it a number above those of both sides.
func (a *download) checkMerge(ctx context.Context) error {
	p := &a.draft.Publication
	if len(p.Files) == 0 {
		p.Renames = nil // the merge took none of the remote's files that have the new names
	}
	published, err := a.draft.DryRun(ctx, *p)
	for repeat, repeats := errors.AsType[*collection.RepeatError](err); repeats; repeat, repeats = errors.AsType[*collection.RepeatError](err) {
		at := slices.IndexFunc(p.Files, func(file collection.File) bool { return file.Key == repeat.File && !file.New })
		if repeat.Key != "" || a.merge.ownChanges[repeat.Of] || at < 0 {
			return fmt.Errorf("%w: in %s, the remote's %w. Change this project's file, or take it out with 'firn rm', and pull again. "+
				"To keep both, use 'firn rm --keep', and after the pull 'firn add --force --new'", ErrDiverged, a.ID, err)
		}
		p.Files[at].New = true // the remote has both files, so the repeat is intended
		published, err = a.draft.DryRun(ctx, *p)
	}
	if err != nil {
		return err
	}
	var numbers []string
	for _, entry := range a.there.Log.Versions {
		numbers = append(numbers, entry.Number)
	}
	next := published.View.Version
	if highest := history.HighestNumber(numbers...); history.CheckNumber(next.Number, highest) != nil {
		next.Number = history.NextNumber(highest, next.Breaking)
	}
	p.Version, a.result.Version = next.Number, next.Number
	return nil
}
