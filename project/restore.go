package project

import (
	"context"
	"path"
	"strings"

	"github.com/firn/firn/internal/worktree"
)

// RestoreOptions adjust [Project.Restore]: the Version to take the files from, the Assets to restore,
// DryRun, and Force, which discards unrecorded edits and deletes the files of assets that the version does not have.
type RestoreOptions = worktree.RestoreOptions

// Restored is the outcome of [Project.Restore]. It lists the files that were Written, Unchanged and
// Deleted, those that were kept because they are Edited, and those of other versions that were Left.
type Restored = worktree.Restored

// Restore writes a version's assets to the collection's folder, each at its own path and in its own format. The files then
// count as unedited. The exception is a file in [Conflict], which receives the collection's changes and keeps its own edits.
// If an edited file had to be skipped, Restore returns the outcome with [*Conflicts] or [ErrUnrecorded].
func (p *Project) Restore(ctx context.Context, id string, opts RestoreOptions) (*Restored, error) {
	restored, err := p.restore(ctx, id, opts, worktree.Merging{DryRun: opts.DryRun})
	if restored == nil || opts.DryRun {
		return restored, err
	}
	var done []string
	for _, file := range restored.Written {
		done = append(done, path.Join(id, strings.TrimPrefix(file, "../")))
	}
	return restored, p.updateStopped(stoppedCommand{Restore: &opts, Collection: id}, done, err)
}

func (p *Project) restore(ctx context.Context, id string, opts RestoreOptions, merging worktree.Merging) (*Restored, error) {
	f, err := p.folder(ctx, id)
	if err != nil {
		return nil, err
	}
	f.Tree.Merging = merging
	return f.Restore(ctx, opts)
}
