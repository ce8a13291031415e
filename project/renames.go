package project

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/firn/firn/collection"
)

// followRenames takes out each asset whose deleted file comes in under a new name with the very
// same bytes, so that renaming a file does not repeat its rows.
func (d *draft) followRenames(ctx context.Context) error {
	bySize := map[int64][]*collection.File{}
	for i, file := range d.publication.Files {
		if d.solo || !d.isNew(file.Key) {
			continue
		}
		if info, err := os.Stat(file.Path); err == nil {
			bySize[info.Size()] = append(bySize[info.Size()], &d.publication.Files[i])
		}
	}
	if len(bySize) == 0 {
		return nil
	}
	gone := map[string][]string{} // keys, by the digest of their files
	sizes, anySize := map[int64]bool{}, false
	for name, noted := range d.notes.Files {
		key := d.keyOf(name)
		asset := d.view.Assets[key]
		restored := noted.Asset == asset.Digest() && noted.Matched != noted.Asset
		if !restored && bySize[asset.Size] == nil || !d.isDeleted(ctx, name) || isFile(d.path(key)) {
			continue
		}
		gone[asset.Digest()], sizes[asset.Size] = sortedSet(append(gone[asset.Digest()], key)), true
		if restored {
			gone[noted.Matched], anySize = sortedSet(append(gone[noted.Matched], key)), true
		}
	}
	for _, size := range slices.Sorted(maps.Keys(bySize)) {
		if !anySize && !sizes[size] {
			continue
		}
		for _, file := range bySize[size] {
			now, err := contentOf(ctx, file.Path, d.notes.Files[file.Key].content)
			if err != nil {
				return err
			}
			if keys := gone[now.Digest]; len(keys) > 0 {
				if was := d.view.Assets[keys[0]]; was.Digest() == now.Digest {
					file.Layer, file.CRS = cmp.Or(file.Layer, was.Layer), cmp.Or(file.CRS, was.CRSOverride)
				}
				file.Replaces = keys[0]
				d.publication.Remove, gone[now.Digest] = append(d.publication.Remove, keys[0]), keys[1:]
				d.notice("%s takes the place of %s, which had the same content and is gone", path.Join(d.id, file.Key), keys[0])
			}
		}
	}
	return nil
}

// refuseRepeats stops a folder's new files if they have rows of the deleted ones, as a file that was
// both renamed and edited does. Only the user knows whether the rest of the old rows should go.
func (d *draft) refuseRepeats(ctx context.Context, deleted []string, found map[string]place) error {
	var old, arrived []string
	var rows int64
	for _, key := range deleted {
		if asset := d.view.Assets[key]; asset.Rows > 0 {
			old, rows = append(old, key), rows+asset.Rows
		}
	}
	if len(old) == 0 || d.solo {
		return nil
	}
	var files []collection.File
	for _, file := range d.publication.Files {
		if f := found[file.Key]; f.hasRows && !f.alone && d.isNew(file.Key) {
			files, arrived = append(files, file), append(arrived, path.Join(d.id, file.Key))
		}
	}
	if len(files) == 0 {
		return nil
	}
	diff, err := d.compare(ctx, files, old, collection.DiffOptions{NoKey: true})
	if err != nil {
		return ctx.Err() // publishing says what is wrong with the files
	}
	defer diff.Close()
	if diff.Rows.Removed >= rows {
		return nil
	}
	for i, key := range old {
		old[i] = path.Join(d.id, key)
	}
	return fmt.Errorf("%s (new) would repeat %d of the rows of %s (gone from the folder, but still in the collection); "+
		"after a rename, take the old name out with 'firn rm --force' first, or to have both, add the new by name",
		someOf(arrived), rows-diff.Rows.Removed, someOf(old))
}

// isDeleted reads no file.
func (d *draft) isDeleted(ctx context.Context, file string) bool {
	if isFile(d.path(file)) {
		return false
	}
	w, _ := d.judge(ctx, file)
	return w.State == Deleted
}

// deleted lists the assets that stay in the collection although their files are gone.
func (d *draft) deleted(ctx context.Context) []string {
	return slices.DeleteFunc(d.known(), func(file string) bool { return !d.isDeleted(ctx, file) || slices.Contains(d.publication.Remove, file) })
}

func (d *draft) noticeDeleted(deleted []string) {
	switch len(deleted) {
	case 0:
	case 1:
		d.notice("%s is gone from the folder but still in the collection; 'firn rm --force' takes it out", path.Join(d.id, deleted[0]))
	default:
		d.notice("%s and %d more are gone from the folder but still in the collection; 'firn rm --force' takes them out", path.Join(d.id, deleted[0]), len(deleted)-1)
	}
}
