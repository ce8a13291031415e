package worktree

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/rows/merge"
)

// MergeRemote merges an asset of the current version with a remote's Parquet file, which the request has as
// theirs, and writes the rows to out. Versions lists the remote's versions that changed the file, oldest first.
func (f *Folder) MergeRemote(ctx context.Context, base *collection.View, versions []collection.Version, r merge.Request, out string) (Merge, error) {
	m, err := f.mergeAsset(ctx, base, f.View, nil, r)
	if conflicts, ok := errors.AsType[*Conflicts](err); ok {
		conflicts.Theirs, conflicts.Remote = versions, true
	}
	if err != nil {
		return Merge{}, err
	}
	defer m.Close()
	m.Versions = versions
	_, err = m.WriteFile(ctx, out, nil)
	return m.Merge, err
}

// FileConflict is a file that both this project and a remote changed, and whose rows cannot be merged.
type FileConflict struct {
	// Key is the asset's, or the file's name if this project has removed it.
	Key string
	// Base and Theirs are the file's checksums on the remote. They are empty where it had no such file.
	Base, Theirs string
	// Versions lists the remote's versions that changed the file, and Reason says why it cannot be merged.
	Versions []collection.Version
	Reason   string
}

// ChooseFile returns the side that the user has chosen for a file. Until there is one, it fails with [*Conflicts].
func (f *Folder) ChooseFile(ctx context.Context, file FileConflict) (side int, err error) {
	asset, here := f.View.Assets[file.Key]
	content := asset.SHA256
	if here && asset.Format != "" { // a migration changes the rows without changing the checksum
		if content, err = f.View.Fingerprint(ctx, file.Key); err != nil {
			return merge.Base, err
		}
	}
	id := sha256.Sum256([]byte(content + "/" + file.Theirs))
	c := collection.Conflict{ID: fmt.Sprintf("%.6x", id), Kind: merge.WholeFile, Key: file.Key, Reason: file.Reason, Missing: []string{}}
	text := func(side, sum string) *string {
		if sum == "" {
			c.Missing = append(c.Missing, side)
			return nil
		}
		return new(fmt.Sprintf("sha256:%.8s", sum))
	}
	c.Cells = []merge.Cell{{Column: "file", Base: text("base", file.Base), Ours: text("ours", asset.SHA256), Theirs: text("theirs", file.Theirs)}}
	name := path.Join(f.ID, file.Key)
	if side := f.Tree.Merging.Choices[name][c.ID]; side == merge.Ours || side == merge.Theirs {
		return side, nil
	}
	return merge.Base, &Conflicts{Asset: name, Theirs: file.Versions, Remote: true, List: []collection.Conflict{c}, View: f.View, DryRun: f.Tree.Merging.DryRun}
}
