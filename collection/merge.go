package collection

import (
	"context"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/rows/diff"
	"github.com/firn/firn/internal/rows/merge"
)

type (
	// MergeRequest gives [View.Merge] the Key of the asset in its Base, Ours and Theirs, and the Path of those that are files.
	MergeRequest = merge.Request
	// Merged is the outcome of [View.Merge]: its Conflicts, or else rows that WriteFile writes.
	Merged = merge.Asset
	// Conflict is a row, or a column, for which two sides' edits cannot both hold.
	Conflict = merge.Conflict
	// Mark identifies what other engines have done to an asset's rows. It is zero if they have done nothing.
	Mark = history.Mark
	// Seen tells [View.SeenBy] which changes of other engines a working file has.
	Seen = history.Seen
	// Origin says which field each column of a file was, when the file was last added or restored.
	Origin = history.Origin
)

// ErrUnmergeable means that two states of an asset differ in a way that choosing between rows cannot resolve.
var ErrUnmergeable = merge.ErrUnmergeable

// Merge does a three-way merge of one asset. It applies the changes from base to ours to the asset as v has it. For base and
// ours, the request may name a file to read instead. The caller must Close the result.
func (v *View) Merge(ctx context.Context, base, ours *View, request MergeRequest) (*Merged, error) {
	request.Base.View, request.Ours.View, request.Theirs.View = base.stored, ours.stored, v.stored
	return merge.OfAsset(ctx, request)
}

// SeenBy opens the state whose rows a file of an asset holds, which is the base for a merge of the file's edits. Other engines change
// an asset's rows and not its checksum, and seen says which of their changes the file has. The result is v itself if that makes no
// difference to the file, and nil if it may and that state is no longer kept.
func (v *View) SeenBy(ctx context.Context, key string, seen Seen, memory int64) (*View, error) {
	then, err := v.stored.SeenBy(ctx, key, seen)
	if err != nil || then == v.stored {
		return v, err
	}
	if differs, err := diff.AssetDiffers(ctx, then, v.stored, key, v.stored.FileColumns(key, seen), memory); err != nil || !differs {
		return v, err
	} else if then == nil {
		return nil, nil
	}
	return viewOrError(then, nil)
}

// MarkOf identifies what other engines have done to an asset's rows that its checksum does not show.
func (v *View) MarkOf(ctx context.Context, key string) (Mark, error) {
	return v.stored.MarkOf(ctx, key)
}

// AddedOrigin describes the file that an asset was added from.
func (v *View) AddedOrigin(key string) Origin { return v.stored.AddedOrigin(key) }

// RestoredOrigin describes a file that is written from an asset's rows, given the asset's mark.
func (v *View) RestoredOrigin(key string, mark Mark) Origin {
	return v.stored.RestoredOrigin(key, mark)
}

// Ancestors lists the view's version and then its ancestors, back to the first version or to where history was pruned.
func (v *View) Ancestors() (versions []Version) {
	if v.Table == nil {
		return nil
	}
	for _, state := range v.stored.Line().States {
		if state.Version.Number != "" {
			versions = append(versions, state.Version)
		}
	}
	return versions
}

// Since lists the versions after earlier, up to and including this one, newest first. It reports false if this version does
// not descend from earlier, either directly or through a merge of its branch.
func (v *View) Since(earlier *View) (versions []Version, ok bool) {
	if v.Table == nil || earlier.Table == nil {
		return nil, false
	}
	return v.stored.Since(earlier.stored)
}

// WasPruned reports whether a prune has removed some of the version's ancestors.
func (v *View) WasPruned() bool { return v.Table != nil && v.stored.Line().Pruned }

// WasPrunedAfter reports whether a prune removed the versions that would show if this one descends from earlier.
func (v *View) WasPrunedAfter(earlier *View) bool {
	if v.Table == nil || earlier.Table == nil {
		return false
	}
	line := v.stored.Line()
	return line.Pruned && line.States[len(line.States)-1].Snapshot.SequenceNumber > earlier.Snapshot.SequenceNumber
}
