package project

import (
	"context"

	"github.com/firn/firn/internal/worktree"
)

// RestoreOptions adjust [Project.Restore]: the Version to take the files from, the Assets to restore,
// DryRun, and Force, which discards unrecorded edits and deletes the files of assets that the version does not have.
type RestoreOptions = worktree.RestoreOptions

// Restored is the outcome of [Project.Restore]. It lists the files that were Written, Unchanged and
// Deleted, those that were kept because they are Edited, and those of other versions that were Left.
type Restored = worktree.Restored

// Restore writes a version's assets to the collection's folder, each at its own path and in its own
// format. The files then count as unedited. If it had to leave an edited file as it was, it returns
// the outcome and [ErrUnrecorded].
func (p *Project) Restore(ctx context.Context, id string, opts RestoreOptions) (*Restored, error) {
	f, err := p.folder(ctx, id)
	if err != nil {
		return nil, err
	}
	return f.Restore(ctx, opts)
}
