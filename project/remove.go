package project

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
)

// ErrUnrecorded means that deleting or overwriting a file would lose content that no version has.
var ErrUnrecorded = errors.New("has content that no version holds")

// RemoveOptions adjust [Project.Remove].
type RemoveOptions struct {
	// Delete deletes the working files too. Without it they stay, and adding their folder leaves them out.
	Delete bool
	DryRun bool
	// Message defaults to "Removed" and the files' names.
	Message string
}

// Removed is the outcome of [Project.Remove].
type Removed struct {
	Collections []Outcome
	// Files were untracked, and Skipped were not tracked to begin with. Both are paths from the root.
	Files, Skipped []string
}

// Remove takes files, and the files under folders, out of their collections with their rows,
// making one version of each. It never deletes an untracked file, and refuses with
// [ErrUnrecorded] to delete an edited one.
func (p *Project) Remove(ctx context.Context, paths []string, opts RemoveOptions) (*Removed, error) {
	backend, err := p.Backend(ctx)
	if err != nil {
		return nil, err
	}
	ids, err := backend.Collections(ctx)
	if err != nil {
		return nil, err
	}
	targets := make([]string, len(paths))
	for i, name := range paths {
		if targets[i], err = p.relative(name); err != nil {
			return nil, err
		}
		targets[i] = p.shapefileOf(targets[i])
	}
	removed := &Removed{}
	var drafts []*draft
	for _, id := range ids {
		if slices.ContainsFunc(targets, func(target string) bool { return within(id, target) || within(target, id) }) {
			d, err := p.draftRemove(ctx, id, targets, opts, removed)
			if err != nil {
				return nil, err
			}
			drafts = append(drafts, d)
		}
	}
	for i, target := range targets {
		if !slices.ContainsFunc(removed.Files, func(file string) bool { return within(file, target) }) {
			if _, err := os.Lstat(paths[i]); err != nil {
				return nil, fmt.Errorf("%s is not tracked, and the %w", paths[i], fs.ErrNotExist)
			}
			removed.Skipped = append(removed.Skipped, target)
		}
	}
	removed.Collections, err = p.publishAll(ctx, drafts)
	return removed, err
}

func (p *Project) draftRemove(ctx context.Context, id string, targets []string, opts RemoveOptions, removed *Removed) (*draft, error) {
	d, err := p.newDraft(ctx, id, collection.Publication{Message: opts.Message, DryRun: opts.DryRun})
	if err != nil {
		return nil, err
	}
	files, err := d.judgeAll(ctx, slices.DeleteFunc(d.known(), func(file string) bool {
		return !slices.ContainsFunc(targets, func(target string) bool {
			return within(path.Join(id, file), target) || path.Join(id, d.keyOf(file)) == target
		})
	}))
	if err != nil {
		return nil, err
	}
	files = slices.DeleteFunc(files, func(w WorkingFile) bool {
		othersOwn := w.State == Absent && d.shared && !slices.Contains(targets, path.Join(id, w.Key))
		if othersOwn {
			d.notice("%s stays, because this folder does not hold it; name it to remove it", path.Join(id, w.Key))
		}
		return othersOwn || w.State == Untracked || w.State == Ignored
	})
	if len(files) == 0 {
		return d, nil
	}
	if opts.Delete {
		if err := d.checkRecorded(ctx, files); err != nil {
			return nil, err
		}
	}
	for _, w := range files {
		removed.Files = append(removed.Files, path.Join(id, w.Path))
		if _, tracked := d.view.Assets[w.Key]; tracked {
			d.publication.Remove = append(d.publication.Remove, w.Key)
		}
	}
	d.publication.Remove = sortedSet(d.publication.Remove)
	if keys := d.publication.Remove; opts.Message == "" && len(keys) > 3 {
		d.publication.Message = fmt.Sprintf("Removed %d files", len(keys))
	} else if opts.Message == "" {
		d.publication.Message = "Removed " + strings.Join(keys, ", ")
	}
	d.release, d.deletes = files, opts.Delete
	return d, nil
}

// releaseFiles deletes the files of removed assets, or marks them as kept. It comes last, because
// until then running rm again finds them and finishes the job.
func (d *draft) releaseFiles(ctx context.Context) error {
	var failed error
	err := d.p.locked(ctx, func() error {
		return d.p.editNotes(d.id, func(n *notes) {
			for _, w := range d.release {
				if noted := n.Files[w.Path]; !d.deletes && isFile(d.path(w.Path)) {
					noted.Kept = true
					n.Files[w.Path] = noted
				} else if failed = d.deleteFile(ctx, w); failed != nil {
					return
				} else {
					delete(n.Files, w.Path)
				}
			}
		})
	})
	return errors.Join(failed, err)
}

// checkRecorded fails if any of the files holds something that no kept version does.
func (f *folder) checkRecorded(ctx context.Context, files []WorkingFile) error {
	var versions []collection.Version
	if slices.ContainsFunc(files, func(w WorkingFile) bool { return w.State == OtherVersion }) {
		var err error
		if versions, err = f.p.backend.Versions(ctx, f.id); err != nil {
			return err
		}
	}
	for _, w := range files {
		kept := slices.ContainsFunc(versions, func(v collection.Version) bool { return v.Number == w.Version })
		if w.State == Modified || w.State == OtherVersion && !kept {
			return fmt.Errorf("%s %w; add it first, or untrack it with --keep", path.Join(f.id, w.Path), ErrUnrecorded)
		}
		holder := f.view
		if w.State == OtherVersion {
			var err error
			if holder, err = f.p.backend.Open(ctx, f.id, w.Version); err != nil {
				return err
			}
		}
		if layer := holder.Assets[w.Key].Layer; layer != "" && w.Path == w.Key && isFile(f.path(w.Path)) {
			return fmt.Errorf("%s %w: only its layer %s was added; untrack it with --keep", path.Join(f.id, w.Path), ErrUnrecorded, layer)
		}
	}
	return nil
}

// deleteFile deletes a working file, unless it has changed since it was judged.
func (f *folder) deleteFile(ctx context.Context, w WorkingFile) error {
	if !isFile(f.path(w.Path)) {
		return nil
	}
	now, err := contentOf(ctx, f.path(w.Path), w.content)
	if err != nil {
		return err
	}
	if now.Digest != w.content.Digest {
		return fmt.Errorf("%s is untracked but not deleted, because it now %w", path.Join(f.id, w.Path), ErrUnrecorded)
	}
	for _, part := range withSidecars(f.path(w.Path)) {
		if err := disk.Remove(part); err != nil {
			return err
		}
	}
	return nil
}
