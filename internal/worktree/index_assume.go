package worktree

import (
	"context"
	"fmt"
	"slices"
)

// HasEdits reports whether any selected file of an asset has edits.
func (f *Folder) HasEdits(items []Item, s *Selection) bool {
	return slices.ContainsFunc(items, func(item Item) bool { return item.IsEdited() && item.Key != "" && s.covers(f, item) })
}

// AssumeBase takes the selected, edited files for edits of a version. One that has another base must be named itself.
// Reconcile them again afterwards.
func (f *Folder) AssumeBase(ctx context.Context, items []Item, s *Selection, version string) error {
	var bases map[string]Entry
	for _, item := range items {
		if !item.IsEdited() || item.Key == "" || !s.covers(f, item) {
			continue
		}
		if bases == nil { // a collection without edits need not have the version
			view, err := f.open(ctx, version)
			if err != nil {
				return err
			}
			bases = f.Tree.entriesByID(view)
		}
		name, base := f.Name(item.Path), bases[f.View.Assets[item.Key].ID]
		switch {
		case base.ID == "":
			return fmt.Errorf("version %s does not have %s, so it cannot be its base; 'firn log %s' lists the versions", version, name, f.ID)
		case item.Base.Asset == base.Asset:
		case item.Base.Merged == base.Asset:
			return fmt.Errorf("%s was merged into version %s, and lacks the others' changes in it, so that cannot be its base", name, version)
		case item.Base.ID != "" && !s.Named[item.Path]:
			return fmt.Errorf("%s seems to be an edit of version %s, not of %s; name each file that --base is for", name, item.Base.Version, version)
		default:
			if held := f.Index.Entries[item.Path]; held.Asset == base.Asset { // it knows what the file was written with
				base = held.trusted()
			}
			base.Origin.Guessed = true
			f.Index.setBase(item.Path, base.at(f.git.position(ctx, item.Path)))
			f.assumed = append(f.assumed, item.Path)
		}
	}
	return nil
}
