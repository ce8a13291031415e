package ingest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/internal/history"
)

// addRebuild adds the assets that stay to the inputs, because Portolan's rows cannot be told
// apart. It fails, naming them, if files with rows are missing or differ from what was recorded.
func (p *publishing) addRebuild(ctx context.Context, next *history.Record, inputs []*Input, result *Published) ([]*Input, error) {
	var needed []string
	for _, in := range inputs {
		in.earlier.Rows = 0 // none can be found to compare with
	}
	for _, key := range slices.Sorted(maps.Keys(next.Assets)) {
		asset, same := next.Assets[key], false
		name, inside := strings.CutPrefix(asset.Href, p.id+"/")
		if !inside {
			name = key
		}
		if p.Folder != "" && fs.ValidPath(name) {
			in, err := p.input(ctx, File{Key: key, Path: filepath.Join(p.Folder, filepath.FromSlash(name))})
			if err == nil {
				same, err = in.Matches(asset)
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			if same {
				in.ID, in.earlierKey, in.NoRows, inputs = asset.ID, key, asset.Format == "", append(inputs, in)
				delete(next.Assets, key)
			}
		}
		if !same && asset.Format != "" {
			needed = append(needed, asset.Href)
		}
	}
	if len(needed) > 0 {
		return nil, fmt.Errorf("%w: Portolan wrote %s without noting which file each row came from, so Firn must rebuild its rows once. "+
			"It needs these files, which are missing or have changed: %s. Put them back, or add or remove them in the same command",
			history.ErrIncompatible, p.id, strings.Join(needed, ", "))
	}
	next.Foreign = false
	result.Notices = append(result.Notices, "the rows that Portolan wrote were rebuilt from the tracked files; earlier versions are as they were")
	return inputs, nil
}
