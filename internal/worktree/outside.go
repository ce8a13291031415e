package worktree

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/iceberg/lake"
)

// noteRows records in an entry that its file has an asset's rows as they are in a view, whatever other engines did to them.
func (e *Entry) noteRows(ctx context.Context, view *collection.View) {
	if !view.Foreign || view.Snapshot == nil {
		return
	}
	if e.Digest != e.Asset {
		e.Outside = view.Snapshot.SequenceNumber
	}
	// A file without a mark is never taken for current by mistake.
	if mark, err := view.MarkOf(ctx, e.Key); err == nil && (e.Outside != 0 || mark.Rows != 0) {
		e.Mark = strconv.FormatUint(mark.Rows, 10)
	}
}

// noteOrigin records in an entry that its file was written from a view's rows.
func (e *Entry) noteOrigin(ctx context.Context, view *collection.View) {
	mark, _ := view.MarkOf(ctx, e.Key) // writing the file needed it too, so it is known by now
	if e.Origin = view.RestoredOrigin(e.Key, mark); e.Origin == view.AddedOrigin(e.Key) {
		e.Origin = collection.Origin{}
	}
}

// seen describes a file of an asset. It reads the file only if that has edits, and once its columns are asked for.
func (f *Folder) seen(ctx context.Context, item Item, asset collection.Asset) collection.Seen {
	e := item.Base
	mark, err := strconv.ParseUint(e.Mark, 10, 64)
	seen := collection.Seen{Version: e.Version, Sequence: e.Outside, Mark: mark, Unmarked: err != nil && e.Outside != 0, Names: e.Origin.Names}
	switch cmp.Or(item.Digest, e.Digest) {
	case e.Asset:
		seen.Columns = func() ([]string, error) { return nil, nil }
	case e.Digest: // a restore would give it every column
	default:
		seen.Columns = sync.OnceValues(func() (names []string, err error) {
			file, err := format.Open(ctx, f.Path(item.Path), asset.SourceOptions())
			if err != nil {
				return nil, err
			}
			defer file.Close()
			for _, field := range file.Schema.Fields() {
				names = append(names, field.Name)
			}
			return names, nil
		})
	}
	return seen
}

// versionOf is [Folder.keptVersion], with just those changes of other engines that the file has.
func (f *Folder) versionOf(ctx context.Context, item Item) (*collection.View, string, error) {
	view, key, err := f.keptVersion(ctx, item)
	if view != nil {
		view, err = view.SeenBy(ctx, key, f.seen(ctx, item, view.Assets[key]), f.Tree.Memory)
	}
	return view, key, err
}

// isBehind reports whether a file that is based on its asset's checksum in a view may lack changes that other engines made to its
// rows, or hold some that were undone.
func (f *Folder) isBehind(ctx context.Context, view *collection.View, item Item) (bool, error) {
	if revivedColumn(item, view, view) != "" {
		return true, nil
	}
	if !view.Foreign && item.Base.Outside == 0 && item.Base.Mark == "" {
		return false, nil
	}
	seen, err := view.SeenBy(ctx, item.Key, f.seen(ctx, item, view.Assets[item.Key]), f.Tree.Memory)
	return seen != view, err
}

// revivedColumn names a column that a file's asset has both in its base and now, but did not have when the file was written from
// the table. A rollback or a revert has brought it back, so the file's lack of it is no edit.
func revivedColumn(item Item, base, now *collection.View) string {
	if item.Base.Origin.Names == "" || item.Base.Copy != "" {
		return ""
	}
	had, asset := item.Base.Origin.Names.Map(), now.Assets[item.Key]
	var replaced []string // a change of type, or a merge of branches, gives a column another id
	for id, name := range had {
		if _, live := now.Schema.FindFieldByID(id); !live {
			replaced = append(replaced, name)
		}
	}
	for _, id := range asset.Fields {
		field, live := now.Schema.FindFieldByID(id)
		if _, has := had[id]; has || !live || id == asset.Numbering || !slices.Contains(base.Assets[item.Key].Fields, id) {
			continue
		}
		if !slices.ContainsFunc(replaced, func(name string) bool {
			return strings.EqualFold(name, field.Name) || slices.Contains(now.FormerNames[field.Name], name)
		}) {
			return field.Name
		}
	}
	return ""
}

// markBehind finds the files that an add would read, and whose rows would then undo the changes of other engines or bring them back.
// It also finds the unedited files that hold such changes from a state that was rolled back.
func (f *Folder) markBehind(ctx context.Context, items []Item) error {
	ancestors := sync.OnceValue(func() map[int64]bool {
		sequences := map[int64]bool{}
		for snapshot := range lake.Ancestry(f.View.Table.Metadata(), f.View.Snapshot) {
			sequences[snapshot.SequenceNumber] = true
		}
		return sequences
	})
	for i, item := range items {
		isRead := item.State == Modified || item.State == Renamed && (item.Digest != item.Base.Asset || !strings.EqualFold(path.Ext(item.Path), path.Ext(item.Key)))
		mayBeUndone := item.State == Tracked && f.View.Table != nil &&
			(item.Base.Outside != 0 && !ancestors()[item.Base.Outside] || revivedColumn(item, f.View, f.View) != "")
		if !isRead && !mayBeUndone {
			continue
		}
		switch behind, err := f.isBehind(ctx, f.View, item); {
		case err != nil:
			return err
		case behind && item.State == Modified:
			items[i].State = Conflict
		case behind:
			items[i].State = OtherVersion
		}
	}
	return nil
}

func (f *Folder) lacksOutsideChanges(item Item) string {
	return fmt.Sprintf("%s lacks the changes that another engine made to its rows; 'firn restore %s' brings them in, and 'firn add --force %s' undoes them",
		f.Name(item.Path), f.ID, Quote(f.Name(item.Path)))
}
