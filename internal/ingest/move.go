package ingest

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/firn/firn/internal/history"
)

// move enters the files that are removed assets under a new name in the next record, and returns
// the other inputs, and the new keys by the old. Their rows are taken from the table, because
// reading the file again would undo what migrations and other engines have done to them.
func (p *publishing) move(current, next *history.Record, inputs []*Input, removed []string) (others []*Input, moved map[string]string, err error) {
	if p.Force || p.staged || len(p.Renames) > 0 || !current.Foreign && len(current.Migrations) == 0 {
		return inputs, nil, nil
	}
	bySize := map[int64][]string{}
	for _, key := range removed {
		if asset := current.Assets[key]; asset.Rows > 0 {
			bySize[asset.Size] = append(bySize[asset.Size], key)
		}
	}
	moved = map[string]string{}
	for _, in := range inputs {
		_, replaces := current.Assets[in.Key]
		at := slices.IndexFunc(bySize[in.size], func(key string) (same bool) {
			if err == nil && !replaces && moved[key] == "" && strings.EqualFold(path.Ext(key), path.Ext(in.Key)) {
				same, err = in.Matches(current.Assets[key])
			}
			return same
		})
		if at < 0 {
			others = append(others, in)
			continue
		}
		key := bySize[in.size][at]
		asset := current.Assets[key]
		asset.Href, asset.Origin = path.Join(p.id, in.Key), cmp.Or(in.Origin, asset.Origin)
		next.Assets[in.Key], moved[key] = asset, in.Key
	}
	return others, moved, err
}
