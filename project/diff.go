package project

import (
	"context"
	"slices"

	"github.com/firn/firn/collection"
)

// View returns a version of a collection, or with "" the collection as it is now.
func (p *Project) View(ctx context.Context, id, version string) (*collection.View, error) {
	current, err := p.Current(ctx, id)
	if err != nil || version == "" {
		return current, err
	}
	return p.backend.Open(ctx, id, version)
}

// Diff compares two versions of a collection. Without to, it compares from with the collection as
// it is now, and without either, that with the working files. The caller must Close the result.
func (p *Project) Diff(ctx context.Context, id, from, to string, opts collection.DiffOptions) (*collection.Diff, error) {
	opts.Memory, opts.Progress = p.Memory, p.Progress
	if from == "" && to == "" {
		return p.diffWorkingFiles(ctx, id, opts)
	}
	before, err := p.View(ctx, id, from)
	if err != nil {
		return nil, err
	}
	after, err := p.backend.Open(ctx, id, to)
	if err != nil {
		return nil, err
	}
	return before.Compare(ctx, after, opts)
}

func (p *Project) diffWorkingFiles(ctx context.Context, id string, opts collection.DiffOptions) (*collection.Diff, error) {
	d, err := p.newDraft(ctx, id, collection.Publication{})
	if err != nil {
		return nil, err
	}
	if !d.exists() {
		return nil, p.noCollection(ctx, id)
	}
	statuses, err := p.Status(ctx, id)
	if err != nil {
		return nil, err
	}
	unedited := map[string]bool{}
	for _, w := range standIns(statuses[0].Files) {
		switch {
		case w.State == Deleted:
			d.publication.Remove = append(d.publication.Remove, w.Key)
		case w.State == Absent || w.State == Ignored || w.Kept || w.State == Untracked && d.otherForm(ctx, w.Path) != "":
		case w.State != Tracked || d.view.FromPortolan && d.view.Assets[w.Key].Format != "": // Portolan's rows can only be compared whole
			d.replace(collection.File{Key: w.Path, Path: d.path(w.Path)})
			unedited[w.Path] = w.State == Tracked
		}
	}
	if err := d.leaveOutSources(ctx); err != nil {
		return nil, err
	}
	diff, err := d.compare(ctx, d.publication.Files, d.publication.Remove, opts)
	if err == nil {
		diff.Assets.Changed = slices.DeleteFunc(diff.Assets.Changed, func(key string) bool { return unedited[key] })
	}
	return diff, err
}

// compare reads working files as an add would.
func (f *folder) compare(ctx context.Context, files []collection.File, remove []string, opts collection.DiffOptions) (_ *collection.Diff, err error) {
	if opts.Contract, err = f.p.contract(f.id); err != nil {
		return nil, err
	}
	opts.Memory = f.p.Memory
	return f.view.CompareFiles(ctx, files, remove, opts)
}

// standIns keeps one file for each asset. There are two once restore has written rows beside their original.
func standIns(files []WorkingFile) []WorkingFile {
	preferred := []State{Tracked, Modified}
	best := map[string]WorkingFile{}
	for _, w := range files {
		if rival, ok := best[w.Key]; !ok || slices.Index(preferred, w.State) > slices.Index(preferred, rival.State) {
			best[w.Key] = w
		}
	}
	return slices.DeleteFunc(files, func(w WorkingFile) bool { return best[w.Key].Path != w.Path })
}
