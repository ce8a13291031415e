package publish

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/portolan/versions"
	"github.com/firn/firn/internal/publish/remote"
	"github.com/firn/firn/internal/worktree"
)

// Sync says how a collection compares with its published copy.
type Sync string

// The values of [Sync].
const (
	InSync Sync = "in_sync"
	// Ahead means that the remote is at a version that this project's was built on, or has none.
	Ahead Sync = "ahead"
	// Behind means that this project is at one of the remote's earlier versions, or has none.
	Behind Sync = "behind"
	// Diverged means that each side has versions that the other lacks.
	Diverged Sync = "diverged"
)

// comparison is a collection here and on a remote.
type comparison struct {
	*worktree.Folder
	versions []collection.Version
	there    *remote.Collection
	sync     Sync
}

func compare(ctx context.Context, tree *worktree.Tree, catalog *remote.Catalog, id string) (_ *comparison, err error) {
	c := &comparison{}
	if c.Folder, err = tree.Open(ctx, id); err != nil {
		return nil, err
	}
	if c.versions, err = tree.Backend.Versions(ctx, id); err != nil && !errors.Is(err, collection.ErrUnsupported) {
		return nil, err
	}
	if c.there, err = catalog.Collection(ctx, id); err != nil {
		return nil, err
	}
	theirs := c.there.Log.Last()
	switch {
	case theirs.Number == "":
		c.sync = Ahead
	case c.isAt(theirs):
		c.sync = InSync
	case !c.Exists() || c.base().Number != "" || c.there.FromSTAC && c.Index.HasShared(c.View.Version.Created):
		c.sync = Behind
	case c.descendsFrom(theirs):
		c.sync = Ahead
	default:
		c.sync = Diverged
	}
	return c, nil
}

// isAt reports whether the remote's version is the current one here. A remote without a history can change its files without
// a new version, so its files are compared too.
func (c *comparison) isAt(theirs versions.Entry) bool {
	for name, asset := range c.there.Files {
		if ours, ok := c.View.Assets[name]; c.there.FromSTAC && ok && (ours.Size != asset.Size && asset.Size >= 0 || ours.SHA256 != asset.SHA256 && asset.SHA256 != "") {
			return false
		}
	}
	return isSameVersion(c.View.Version, theirs)
}

// base is the remote's entry for this project's current version. It is zero if there is none.
func (c *comparison) base() versions.Entry {
	for _, entry := range c.there.Log.Versions {
		if isSameVersion(c.View.Version, entry) {
			return entry
		}
	}
	return versions.Entry{}
}

// descendsFrom reports whether the current version was built on a remote's version, or on a merge of it. One that a rollback
// took back does not count.
func (c *comparison) descendsFrom(entry versions.Entry) bool {
	line := slices.DeleteFunc(slices.Clone(c.versions), func(v collection.Version) bool { return v.SnapshotID != 0 }) // the file backend has no rollbacks
	if slices.ContainsFunc(append(line, c.View.Ancestors()...), func(v collection.Version) bool { return isSameVersion(v, entry) || isMergeOf(v, entry) }) {
		return true
	}
	return c.Index.HasShared(entry.Time()) && (c.View.Table == nil || history.MayDescendFrom(c.View.Table.Metadata(), entry.Time()))
}

func isMergeOf(v collection.Version, entry versions.Entry) bool {
	return !v.MergedRemote.IsZero() && v.MergedRemote.UnixMilli() == entry.Time().UnixMilli()
}

// isSameVersion compares creation times as well as numbers, because two projects can each make their own 1.1.0.
func isSameVersion(v collection.Version, entry versions.Entry) bool {
	return v.Created.UnixMilli() == entry.Time().UnixMilli() && (v.Number == entry.Number || strings.HasPrefix(v.Message, renumbered(entry.Number)))
}

// renumbered starts the message of a pulled version whose number was taken here.
func renumbered(number string) string { return "Remote version " + number + "." }

// Status is how one collection compares with its published copy.
type Status struct {
	RemoteVersion string
	Sync          Sync
}

// Compare asks the remote about collections. It gives up after ten seconds.
func Compare(ctx context.Context, tree *worktree.Tree, ids []string, opts RemoteOptions) ([]Status, error) {
	ctx, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	catalog, err := openRemote(ctx, tree, opts)
	if err != nil {
		return nil, err
	}
	return worktree.ForEach(ctx, ids, func(ctx context.Context, id string) (Status, error) {
		c, err := compare(ctx, tree, catalog, id)
		if err != nil {
			return Status{}, err
		}
		return Status{c.there.Log.Last().Number, c.sync}, nil
	})
}
