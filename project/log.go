package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/firn/firn/collection"
)

// Log lists the versions and rollbacks of a collection, newest first. An empty id means the whole project,
// and a limit of zero means no limit.
func (p *Project) Log(ctx context.Context, id string, limit int) (entries []collection.LogEntry, err error) {
	backend, err := p.Backend(ctx)
	if err != nil {
		return nil, err
	}
	opts := collection.LogOptions{Limit: limit, Memory: p.Memory, Progress: p.Progress}
	if id != "" {
		entries, err = collection.Log(ctx, backend, id, opts)
		return entries, p.explainUnknown(ctx, id, err)
	}
	ids, err := backend.Collections(ctx)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		more, err := collection.Log(ctx, backend, id, opts)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", id, err)
		}
		entries = append(entries, more...)
	}
	slices.SortStableFunc(entries, func(a, b collection.LogEntry) int { return b.Time.Compare(a.Time) })
	if limit > 0 {
		entries = entries[:min(len(entries), limit)]
	}
	return entries, nil
}

// VersionAt returns the version of a collection that was current at a time, rollbacks included.
func (p *Project) VersionAt(ctx context.Context, id string, when time.Time) (collection.Version, error) {
	backend, err := p.Backend(ctx)
	if err != nil {
		return collection.Version{}, err
	}
	version, err := collection.VersionAt(ctx, backend, id, when)
	return version, p.explainUnknown(ctx, id, err)
}

// explainUnknown gives the error for an unknown collection the hint that [Project.Current] has.
func (p *Project) explainUnknown(ctx context.Context, id string, err error) error {
	if errors.Is(err, collection.ErrNoCollection) {
		_, explained := p.Current(ctx, id)
		return cmp.Or(explained, err)
	}
	return err
}
