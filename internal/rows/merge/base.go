package merge

import (
	"context"
	"fmt"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/ingest"
)

// openBase returns the state that two views both come from, or nil. If each has merged the same lines of work for itself, no
// version is that state, and any one would bring back what a side has undone since. So it merges those lines into a
// version that is never committed, as Git does. Its files stay until release is called, which the caller must do in any case.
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
		published, err := merged.Stage(ctx, w, txn, ingest.Publication{Merges: next.Snapshot.SnapshotID})
		if merged.Close(); err != nil {
			return nil, release, err
		}
		base = published.View
	}
	return base, release, nil
}

// mergeForBase leaves no conflict. Rows in dispute stay as they were, so that they conflict again
// if the two sides settled them differently. Anything else in dispute goes to the source.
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
			return nil, unmergeable("no choice settles their conflicts")
		}
	}
}
