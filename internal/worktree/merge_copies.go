package worktree

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/rows/merge"
)

// After a merge, no version has exactly the rows of the working file. The file's next edits need those rows as
// their base, so the index keeps a copy of the file until it is restored.

const (
	copiesDir = IndexDir + "/merged"
	copyNote  = ".note"
)

// keptCopy is the note beside a copy, which says how to read it.
type keptCopy struct {
	Name    string           `json:"name"`
	Like    collection.Asset `json:"like"`
	Numbers merge.Numbers    `json:"numbers"`

	path string
}

func (t *Tree) copyDir(id, name string) string { return t.Path(copiesDir, url.PathEscape(id), name) }

// CopyDataset copies a file and its parts into a folder, and returns the copy's path.
func CopyDataset(ctx context.Context, file, dir string) (string, error) {
	for _, part := range withParts(file) {
		if err := cmp.Or(copyFile(part, filepath.Join(dir, filepath.Base(part))), ctx.Err()); err != nil {
			return "", err
		}
	}
	return filepath.Join(dir, filepath.Base(file)), nil
}

func copyFile(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := disk.CreateStream(to)
	if err != nil {
		return err
	}
	defer out.Abort()
	if _, err := io.Copy(out, in); err != nil {
		return err
	}
	return out.Close()
}

// keepCopy copies a file that has been merged, and fails if the file has been saved since the merge read it.
func (f *Folder) keepCopy(ctx context.Context, item Item, m *collection.Merged) (name string, err error) {
	name = rand.Text()
	dir := f.Tree.copyDir(f.ID, name)
	defer func() {
		if err != nil {
			_ = os.RemoveAll(dir)
		}
	}()
	if err := disk.MkdirAll(dir); err != nil {
		return "", err
	}
	file, err := CopyDataset(ctx, f.Path(item.Path), dir)
	if err != nil {
		return "", err
	}
	if now, err := hashFile(ctx, f.Path(item.Path), f.Index.Hashes[item.Path]); err != nil {
		return "", err
	} else if now.Digest != item.Digest {
		return "", fmt.Errorf("%s changed while it was being read; add it again once it is saved", f.Name(item.Path))
	}
	like := collection.Asset{Checksum: collection.Checksum{SHA256: item.Digest}, Href: m.Like.Href, Format: m.Like.Format, ReadOptions: m.Like.ReadOptions, DeclaredCRS: m.Like.DeclaredCRS}
	note, err := json.Marshal(keptCopy{Name: filepath.Base(file), Like: like, Numbers: m.Numbers})
	return name, errors.Join(err, disk.WriteFile(filepath.Join(dir, copyNote), note))
}

func (f *Folder) readCopy(name string) (kept keptCopy, err error) {
	if !filepath.IsLocal(name) { // it may have come in a collection.json
		return kept, os.ErrNotExist
	}
	dir := f.Tree.copyDir(f.ID, name)
	note, err := os.ReadFile(filepath.Join(dir, copyNote))
	if err != nil {
		return kept, err
	}
	err = json.Unmarshal(note, &kept)
	kept.path = filepath.Join(dir, kept.Name)
	return kept, err
}

// copies names the copies that the index refers to.
func (x *Index) copies() (names []string) {
	for file, entry := range x.Entries {
		for _, name := range []string{entry.Copy, x.Intents[file].To.Copy} {
			if name != "" {
				names = append(names, name)
			}
		}
	}
	return names
}

// sweepCopies removes the copies that an index no longer needs. A copy that the index never
// referred to may belong to an add that is still running, so it stays for a day.
func (t *Tree) sweepCopies(id string, x *Index) {
	const longestAdd = 24 * time.Hour
	found, _ := os.ReadDir(t.copyDir(id, ".")) // most collections have none
	for _, dir := range found {
		info, err := dir.Info()
		if err == nil && !slices.Contains(x.copies(), dir.Name()) && (slices.Contains(x.hadCopies, dir.Name()) || time.Since(info.ModTime()) > longestAdd) {
			_ = os.RemoveAll(t.copyDir(id, dir.Name()))
		}
	}
}
