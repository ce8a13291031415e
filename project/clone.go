package project

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/publish"
	"github.com/firn/firn/internal/worktree"
)

// CloneOptions adjust [Clone].
type CloneOptions struct {
	RemoteOptions
	// Backend is [Iceberg], the default, or [File].
	Backend string
	// Memory and Progress are as in [Project].
	Memory   int64
	Progress func(stage string, done, total int64)
}

// cloningMark is a folder that exists only while a clone is unfinished.
const cloningMark = worktree.IndexDir + "/cloning"

// Clone creates a project in an empty or missing folder, pulls a published catalog into it, and opens it. If that fails, the
// folder is left as it was. If the process is killed, repeating the call finishes the job.
func Clone(ctx context.Context, dir string, opts CloneOptions) (*Project, *Transferred, error) {
	entries, err := os.ReadDir(dir)
	isNew, resumes := errors.Is(err, fs.ErrNotExist), disk.IsDir(filepath.Join(dir, cloningMark))
	if err != nil && !isNew {
		return nil, nil, err
	} else if len(entries) > 0 && !resumes {
		return nil, nil, fmt.Errorf("%s is not empty; clone into a new folder, or run 'firn pull' in a project", dir)
	}
	p, result, err := cloneInto(ctx, dir, opts)
	if err == nil || resumes {
		return p, result, err
	}
	entries, _ = os.ReadDir(dir)
	for _, entry := range entries {
		_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
	}
	if isNew {
		_ = os.Remove(dir)
	}
	return nil, nil, err
}

func cloneInto(ctx context.Context, dir string, opts CloneOptions) (_ *Project, result *Transferred, err error) {
	if err := os.MkdirAll(filepath.Join(dir, cloningMark), 0o777); err != nil {
		return nil, nil, err
	}
	p, err := Init(ctx, dir, InitOptions{Backend: opts.Backend})
	if errors.Is(err, ErrExists) {
		p, err = Open(dir)
	}
	if err != nil {
		return nil, nil, err
	}
	p.Memory, p.Progress = opts.Memory, opts.Progress
	tree, err := p.tree(ctx)
	if err == nil {
		result, err = publish.PullFirst(ctx, tree, opts.RemoteOptions, p.sharesCatalog())
	}
	if err == nil {
		err = os.Remove(tree.Path(cloningMark))
	}
	if err != nil {
		return nil, nil, errors.Join(err, p.Close())
	}
	return p, result, nil
}
