package ingest

import (
	"fmt"

	"github.com/firn/firn/internal/history"
)

// UpstreamChange gives an asset a live source, or with a nil To leaves it without one. From is the
// source that the publisher saw.
type UpstreamChange struct{ From, To *history.Upstream }

// changesUpstreams reports whether an asset is to follow another source than it does. It fails with
// [ErrChangedElsewhere] if someone else has meanwhile changed what the asset follows.
func (p Publication) changesUpstreams(assets map[string]history.Asset) (changes bool, err error) {
	for key, change := range p.Upstreams {
		if now := assets[key].Upstream; !now.Is(change.To) {
			if changes = true; !now.Is(change.From) {
				return false, fmt.Errorf("the source of %s %w", key, ErrChangedElsewhere)
			}
		}
	}
	return changes, nil
}

func (p Publication) setUpstreams(next *history.Record) {
	for key, change := range p.Upstreams {
		if asset, ok := next.Assets[key]; ok {
			asset.Upstream = change.To
			next.Assets[key] = asset
		}
	}
}
