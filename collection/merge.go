package collection

import (
	"context"

	"github.com/firn/firn/internal/rows/merge"
)

type (
	// MergeRequest gives [View.Merge] the Key of the asset in its Base, Ours and Theirs, and the Path of those that are files.
	MergeRequest = merge.Request
	// Merged is the outcome of [View.Merge]: its Conflicts, or else rows that WriteFile writes.
	Merged = merge.Asset
	// Conflict is a row, or a column, for which two sides' edits cannot both hold.
	Conflict = merge.Conflict
)

// ErrUnmergeable means that two states of an asset differ in a way that no choice of rows can settle.
var ErrUnmergeable = merge.ErrUnmergeable

// Merge combines an asset of the current version with the edits that lead from one state of it to
// another. Each of those is the asset in a version, or a file that the request names. The caller must Close the result.
func (v *View) Merge(ctx context.Context, base, ours *View, request MergeRequest) (*Merged, error) {
	request.Base.View, request.Ours.View, request.Theirs.View = base.stored, ours.stored, v.stored
	return merge.OfAsset(ctx, request)
}

// Ancestors lists the versions that led to the view, its own first. It ends at the first version, or at a pruned one.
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

// Since lists the versions that led to this one from an earlier one, newest first. It reports false if this one does not come
// from that, either in a straight line or by the merge of its branch.
func (v *View) Since(earlier *View) (versions []Version, ok bool) {
	if v.Table == nil || earlier.Table == nil {
		return nil, false
	}
	return v.stored.Since(earlier.stored)
}
