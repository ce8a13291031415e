package collection

import (
	"context"
	"time"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/rows/diff"
)

// Log lists a collection's versions and rollbacks, newest first.
func Log(ctx context.Context, b Backend, id string, opts LogOptions) ([]LogEntry, error) {
	view, events, err := eventsOf(ctx, b, id)
	if err != nil {
		return nil, err
	}
	return diff.Log(ctx, view.stored, events, opts)
}

// VersionAt returns the version that was current at a time, rollbacks included. It fails with
// [ErrNoVersion] if there was none, or it has been pruned.
func VersionAt(ctx context.Context, b Backend, id string, when time.Time) (Version, error) {
	_, events, err := eventsOf(ctx, b, id)
	if err != nil {
		return Version{}, err
	}
	return history.VersionAt(id, events, when)
}

func eventsOf(ctx context.Context, b Backend, id string) (*View, []history.Event, error) {
	view, err := b.Open(ctx, id, "")
	if err != nil {
		return nil, nil, err
	}
	if view.Table != nil {
		return view, view.stored.Events(), nil
	}
	versions, err := b.Versions(ctx, id)
	return view, history.EventsOf(versions), err
}
