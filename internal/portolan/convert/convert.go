// Package convert carries a project from Portolan's file backend over to Iceberg.
package convert

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/portolan"
	"github.com/firn/firn/internal/worktree"
)

// ToIceberg makes a table of each collection at its current number. The two trees are one folder, on
// the file backend and on Iceberg. If it is cut short, running it again carries on.
func ToIceberg(ctx context.Context, files, tables *worktree.Tree, ids []string) ([]worktree.Outcome, error) {
	drafts, problems := make([]*worktree.Draft, len(ids)), make([]error, len(ids))
	for i, id := range ids {
		drafts[i], problems[i] = draft(ctx, files, tables, id)
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return tables.Commit(ctx, drafts)
}

// draft fails unless the working files match the current version, because they are the only copy of its data.
func draft(ctx context.Context, files, tables *worktree.Tree, id string) (*worktree.Draft, error) {
	from, err := files.Open(ctx, id)
	if err != nil {
		return nil, err
	}
	earlier, err := files.Backend.Versions(ctx, id)
	if err != nil {
		return nil, err
	}
	items, err := from.Status(ctx)
	if err != nil {
		return nil, err
	}
	to, err := tables.Open(ctx, id)
	if err != nil {
		return nil, err
	}
	current, assets := from.View.Version, from.View.Assets
	d := to.NewDraft(collection.Publication{
		Version: current.Number, Message: current.Message, Breaking: current.Breaking, Created: current.Created,
		Earlier: slices.DeleteFunc(earlier, func(v collection.Version) bool { return v.Current }),
	})
	d.Publication.Names = map[string]string{}
	for key, asset := range assets {
		d.Publication.Names[key] = asset.Published
	}
	var problems []error
	for _, item := range slices.DeleteFunc(items, func(item worktree.Item) bool { return item.Key == "" }) {
		main := strings.TrimPrefix(files.MainFile(from.Name(item.Path)), from.Dir+"/")
		switch {
		case (item.State != worktree.Tracked || item.Path == "items.parquet") && portolan.IsGenerated(from.Path(item.Path)):
		case item.State != worktree.Tracked:
			problems = append(problems, fmt.Errorf("%s is %s, so version %s cannot be carried over; record that first with 'firn add' or 'firn rm'",
				from.Name(item.Path), item.State, current.Number))
		case portolan.IsSource(assets, item.Key, from.Path(".")):
			d.IgnoreSource(item.Key)
		case !portolan.IsSource(assets, main, from.Path(".")):
			d.Put(item, collection.File{Key: item.Key}.ReadLike(assets[item.Key]))
		}
	}
	if !to.Exists() {
		return d, errors.Join(problems...)
	}
	differs := func(f collection.File) bool { return to.View.Assets[f.Key].SHA256 != assets[f.Key].SHA256 }
	if to.View.Version.Number != current.Number || slices.ContainsFunc(d.Publication.Files, differs) {
		return nil, fmt.Errorf("the Iceberg catalog has a collection %s already, at %s; rename the folder, or choose another catalog", id, to.View.Version.Number)
	}
	d.Publication.Version, d.Publication.Created = "", time.Time{} // an earlier run got this far
	return d, errors.Join(problems...)
}
