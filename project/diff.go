package project

import (
	"context"
	"fmt"
	"slices"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/history"
)

// Diff compares two versions of a collection. An empty to means the collection as it is now. If both from and to are empty,
// it compares the collection with the working files. The caller must Close the result.
func (p *Project) Diff(ctx context.Context, id, from, to string, opts collection.DiffOptions) (*collection.Diff, error) {
	opts.Memory, opts.Progress = p.Memory, p.Progress
	if from == "" && to == "" {
		return p.diffWorkingFiles(ctx, id, opts)
	}
	before, err := p.View(ctx, id, from)
	if err != nil {
		return nil, err
	}
	after, err := p.View(ctx, id, to)
	if err != nil {
		return nil, err
	}
	return before.Compare(ctx, after, opts)
}

func (p *Project) diffWorkingFiles(ctx context.Context, id string, opts collection.DiffOptions) (*collection.Diff, error) {
	f, err := p.folder(ctx, id)
	if err != nil {
		return nil, err
	}
	places, err := f.Places(ctx)
	if err != nil {
		return nil, err
	}
	items, err := f.Reconcile(ctx, f.View, places, true)
	if err != nil {
		return nil, err
	}
	layers := map[string]string{}
	for _, place := range places {
		layers[place.Path] = place.Layer
	}
	f.SaveIndex(ctx)
	d, unedited := f.NewDraft(collection.Publication{}), map[string]bool{}
	live := history.KeysByID(f.View.Assets)
	for _, item := range items {
		superseded := item.Key == "" && (live[item.Base.ID] != "" || f.View.Assets[item.Path].ID != "")
		switch {
		case item.State == Deleted:
			d.Remove(item)
		case item.State == Absent || item.State == Ignored || superseded:
		case item.State != Tracked || f.View.FromPortolan && f.View.Assets[item.Key].Format != "": // Portolan's rows can only be compared whole
			d.Put(item, collection.File{Layer: layers[item.Path]})
			unedited[item.Path] = item.State == Tracked || item.State == Renamed
		}
	}
	if err := d.NoteOrigins(ctx); err != nil {
		return nil, err
	}
	diff, err := f.Compare(ctx, d.Publication.Files, d.Publication.Remove, opts)
	if err == nil {
		for _, item := range items {
			if item.State == Conflict && item.Key != "" && item.Base.Version != "" {
				diff.Notices = append(diff.Notices, fmt.Sprintf("%s was edited from version %s, so later changes to the collection show here as undone; an add keeps them", f.Name(item.Path), item.Base.Version))
			}
		}
		diff.Assets.Changed = slices.DeleteFunc(diff.Assets.Changed, func(key string) bool { return unedited[key] })
		diff.Assets.Replaced = slices.DeleteFunc(diff.Assets.Replaced, func(r collection.Rename) bool {
			if unedited[r.To] { // a restored file has different bytes but the same rows
				diff.Assets.Renamed = append(diff.Assets.Renamed, r)
			}
			return unedited[r.To]
		})
	}
	return diff, err
}
