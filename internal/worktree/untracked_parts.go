package worktree

import (
	"context"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/format"
)

// ignoreUntrackedParts marks a file as unedited if it differs only in parts that its asset does not hold, such as other
// layers or the sidecars of a file stored as bytes. It reports whether it changed any index entry.
func (f *Folder) ignoreUntrackedParts(ctx context.Context, items []Item, exact bool) (changed bool, err error) {
	for _, item := range items {
		hash := f.Index.Hashes[item.Path]
		if !item.IsEdited() || item.Base.ID == "" || item.Digest == "" || hash.Edited {
			continue
		}
		byLayer := format.HasLayers(item.Path) && (exact || item.State != Modified) // publishing compares the rows anyway
		if !byLayer && len(format.Parts(f.Path(item.Path))) == 0 {
			continue
		}
		base, key, err := f.versionOf(ctx, item)
		if err != nil {
			return false, err
		}
		switch {
		case base == nil:
			continue
		case base.Assets[key].Format == "":
			sum, err := collection.ChecksumOf(ctx, f.Path(item.Path))
			hash.Edited = err != nil || !base.Assets[key].HasContent(sum)
		case byLayer && base.Table != nil && base.Assets[key].Layer != "":
			hash.Edited = f.RowsDiffer(ctx, base, key, item.Path)
		default:
			continue
		}
		if f.Index.Hashes[item.Path] = hash; !hash.Edited {
			item.Base.Digest, item.Base.Size = item.Digest, item.Size
			// A merged file now has the merged rows, so its saved copy is no longer its base.
			item.Base.Asset, item.Base.Merged, item.Base.Copy = item.Base.recordedAs(), "", ""
			f.Index.Entries[item.Path], changed = item.Base, true
		}
	}
	return changed, ctx.Err()
}

// RowsDiffer reports whether a file's rows or columns differ from an asset's. An unreadable file counts as different.
func (f *Folder) RowsDiffer(ctx context.Context, base *collection.View, key, file string) bool {
	diff, err := base.CompareFiles(ctx, []collection.File{{Key: key, Path: f.Path(file)}}, nil, collection.DiffOptions{Memory: f.Tree.Memory})
	if err != nil {
		return true
	}
	defer diff.Close()
	return len(diff.Schema) > 0 || diff.Rows.Added+diff.Rows.Removed+diff.Rows.Changed > 0
}
