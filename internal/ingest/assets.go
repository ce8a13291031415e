package ingest

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/firn/firn/internal/history"
)

// CheckBase fails with [ErrChangedElsewhere] if an asset is not as the publisher last saw it. One that
// is already what the publication would make it is no obstacle, so that a command can be repeated.
func (p Publication) CheckBase(assets map[string]history.Asset, digestOf func(File) (string, error)) error {
	for _, key := range slices.Sorted(maps.Keys(p.Base)) {
		now := assets[key].Digest()
		if now == p.Base[key] {
			continue
		}
		var wanted string
		if at := slices.IndexFunc(p.Files, func(f File) bool { return f.Key == key }); at >= 0 {
			var err error
			if wanted, err = digestOf(p.Files[at]); err != nil {
				return err
			}
		}
		if now != wanted {
			return fmt.Errorf("%s %w", key, ErrChangedElsewhere)
		}
	}
	return nil
}

// identify finds the asset that each input replaces, or gives the input a new id.
func identify(inputs []*Input, assets map[string]history.Asset) {
	replaced := map[string]bool{}
	for _, in := range inputs {
		in.earlierKey, in.earlier = "", history.Asset{}
		if asset, ok := assets[in.Replaces]; ok {
			in.earlierKey, in.earlier, replaced[in.Replaces] = in.Replaces, asset, true
		}
	}
	used := history.KeysByID(assets)
	for _, in := range inputs {
		if asset, ok := assets[in.Key]; ok && in.earlierKey == "" && !replaced[in.Key] {
			in.earlierKey, in.earlier = in.Key, asset
		}
		if in.ID = in.earlier.ID; in.ID == "" {
			in.ID = history.FreeName(in.Key, func(id string) bool { return used[id] != "" })
			used[in.ID] = in.Key
		}
	}
}

// selectChanges sorts the files into those to read and those that were only renamed, and notes
// what is skipped and removed.
func (p *publishing) selectChanges(ctx context.Context, current *history.Record, result *Published) (changed, renamed []*Input, err error) {
	given, keys := make([]*Input, len(p.Files)), map[string]bool{}
	for i, file := range p.Files {
		if given[i], err = p.input(ctx, file); err != nil {
			return nil, nil, err
		}
	}
	identify(given, current.Assets)
	same := make([]bool, len(given))
	mayBeSame := func(in *Input) bool {
		if p.isPulled() && in.earlier.Format != "" { // a migration changes the rows, and leaves the checksum
			return false
		}
		// Adding to a table of Portolan's is how its rows get mended, so there nothing is skipped.
		return in.earlierKey != "" && !p.Force && !current.FromPortolan && strings.EqualFold(path.Ext(in.Key), path.Ext(in.earlierKey))
	}
	assumedChanged := p.changeCheck.start(given, mayBeSame)
	err = EachInput(given, func(i int, in *Input) (err error) {
		if mayBeSame(in) && !assumedChanged[in] {
			same[i], err = in.Matches(in.earlier)
		}
		return err
	})
	for i, in := range given {
		keys[in.Key], keys[in.earlierKey] = true, true
		moves := in.earlierKey != "" && in.earlierKey != in.Key
		if moves {
			result.Renamed = append(result.Renamed, Rename{From: in.earlierKey, To: in.Key})
		}
		switch {
		case !same[i]:
			changed = append(changed, in)
		case moves:
			renamed = append(renamed, in)
		default:
			result.Skipped = append(result.Skipped, in.Key)
		}
	}
	for _, key := range slices.Compact(slices.Sorted(slices.Values(p.Remove))) {
		if _, known := current.Assets[key]; known && !keys[key] {
			result.Removed = append(result.Removed, key)
		}
	}
	return changed, renamed, err
}

// vacate removes the deleted and changed assets from a record, and moves the renamed ones. It returns the ids of the
// assets whose stored rows are affected.
func vacate(next *history.Record, collection string, changed, renamed []*Input, removed []string) (leaving []string) {
	keys, staying := slices.Clone(removed), map[string]bool{}
	for _, in := range slices.Concat(changed, renamed) {
		keys = append(keys, in.Key, in.earlierKey)
	}
	for _, in := range renamed {
		staying[in.ID] = true
	}
	for _, key := range keys {
		if asset, ok := next.Assets[key]; ok && !staying[asset.ID] && (asset.Rows > 0 || next.Foreign) {
			leaving = append(leaving, asset.ID)
		}
		delete(next.Assets, key)
	}
	for _, in := range changed {
		if next.Foreign && in.earlierKey == "" { // another engine may have brought back rows of a removed asset
			leaving = append(leaving, in.ID)
		}
	}
	for _, in := range renamed {
		asset := in.earlier
		asset.Href = in.Href(collection)
		next.Assets[in.Key] = asset
	}
	return leaving
}

// checksums holds the checksum of each file that was given, by its key.
func (p *publishing) checksums() (map[string]history.Checksum, error) {
	sums := make(map[string]history.Checksum, len(p.Files))
	for _, file := range p.Files {
		var err error
		if sums[file.Key], err = p.inputs[file.Key].checksum(); err != nil {
			return nil, err
		}
	}
	return sums, nil
}
