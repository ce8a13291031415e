package worktree

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
)

// outsideCommits are the commits of other engines whose rows a version has. Such commits change no asset's
// checksum, so only they can tell whether a file that was restored with those rows is still current.
type outsideCommits struct {
	// sequences holds their sequence numbers, newest first.
	sequences []int64
	// expiredBelow is the sequence number of the version's oldest remaining ancestor. Any older commit may be another engine's.
	expiredBelow int64
}

func outsideCommitsOf(view *collection.View) (c outsideCommits) {
	if !view.Foreign || view.Table == nil {
		return c
	}
	for snapshot := range lake.Ancestry(view.Table.Metadata(), view.Snapshot) {
		if c.expiredBelow = snapshot.SequenceNumber; history.MayBeOutside(snapshot) {
			c.sequences = append(c.sequences, snapshot.SequenceNumber)
		}
	}
	return c
}

// latest returns the sequence number of the newest such commit, or zero if there is none.
func (c outsideCommits) latest() int64 {
	if len(c.sequences) == 0 {
		return max(c.expiredBelow-1, 0)
	}
	return c.sequences[0]
}

// include reports whether the version has a commit's rows. Zero stands for no commit.
func (c outsideCommits) include(sequence int64) bool {
	return sequence == 0 || sequence < c.expiredBelow || slices.Contains(c.sequences, sequence)
}

// versionOf is [Folder.keptVersion], with just those changes of other engines that the file has.
func (f *Folder) versionOf(ctx context.Context, item Item) (*collection.View, string, error) {
	view, key, err := f.keptVersion(ctx, item)
	if view != nil {
		view, err = view.SeenBy(ctx, key, item.Base.Version, item.Base.Outside, item.Base.isRestored(), f.Tree.Memory)
	}
	return view, key, err
}

// isBehind reports whether a file that is based on its asset's checksum in a view lacks changes that other engines made to its rows.
func (f *Folder) isBehind(ctx context.Context, view *collection.View, item Item) (bool, error) {
	if !view.Foreign {
		return false, nil
	}
	seen, err := view.SeenBy(ctx, item.Key, item.Base.Version, item.Base.Outside, item.Base.isRestored(), f.Tree.Memory)
	return seen != view, err
}

// markBehind finds the files that an add would read, and whose rows would then undo the changes of other engines.
func (f *Folder) markBehind(ctx context.Context, items []Item) error {
	for i, item := range items {
		if item.State != Modified && (item.State != Renamed || item.Digest == item.Base.Asset && strings.EqualFold(path.Ext(item.Path), path.Ext(item.Key))) {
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
