package merge

import (
	"context"
	"fmt"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/ingest"
)

// openBase returns the merge base of two views, or nil. After a criss-cross merge there are several bases, and using any one
// of them could bring back changes that a side has since undone. So, like Git's recursive strategy, it merges them into a
// temporary version. The caller must always call release, which deletes that version's files.
func openBase(ctx context.Context, w *ingest.Writer, a, b *history.View) (base *history.View, release func(), err error) {
	var releases []func()
	release = func() {
		for _, one := range releases {
			one()
		}
	}
	bases, err := history.MergeBases(ctx, a, b)
	if err != nil || len(bases) == 0 {
		return nil, release, err
	}
	base = bases[0]
	for _, next := range bases[1:] {
		older, releaseOlder, err := openBase(ctx, w, base, next)
		txn := w.BeginScratch(base)
		if releases = append(releases, releaseOlder, func() { txn.Abort(ctx) }); err != nil {
			return nil, release, err
		}
		merged, err := mergeForBase(ctx, VersionsRequest{Base: older, Target: base, Source: next})
		if err != nil {
			return nil, release, fmt.Errorf("merge %s and %s, which both sides include: %w", base.Version.Number, next.Version.Number, err)
		}
		published, err := merged.Stage(ctx, w, txn, ingest.Publication{Merges: next.Version.SnapshotID})
		if merged.Close(); err != nil {
			return nil, release, err
		}
		base = published.View
	}
	return base, release, nil
}

// mergeForBase merges two bases without stopping at conflicts. Conflicting rows keep their older values, so that they
// conflict again if the two sides resolved them differently. Any other conflict goes to the source.
func mergeForBase(ctx context.Context, r VersionsRequest) (*Versions, error) {
	r.keepsBase, r.Choices = true, map[string]map[string]int{}
	for {
		merged, err := OfVersions(ctx, r)
		if err != nil || len(merged.Conflicts()) == 0 {
			return merged, err
		}
		merged.Close()
		isNew := false
		for name, asset := range merged.Conflicts() {
			if r.Choices[name] == nil {
				r.Choices[name] = map[string]int{}
			}
			for _, c := range asset.Conflicts {
				isNew = isNew || r.Choices[name][c.ID] != Theirs
				r.Choices[name][c.ID] = Theirs
			}
		}
		if !isNew {
			return nil, unmergeable("no choice resolves their conflicts")
		}
	}
}
