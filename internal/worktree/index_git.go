package worktree

import (
	"context"
	"slices"
	"sync"

	"github.com/firn/firn/collection"
)

// tracer finds the base of an edited file that Git may have replaced since the index last saw it. It goes by the file's own
// history in Git, because a collection.json can be committed, merged or discarded apart from the file.
type tracer struct {
	*Tree
	dir   string
	view  *collection.View
	inGit func() map[string]bool
	// states holds the entries of the versions opened so far, by version and asset id.
	states map[string]map[string]Entry
}

func (t *Tree) newTracer(ctx context.Context, dir string, view *collection.View) *tracer {
	return &tracer{t, dir, view, sync.OnceValue(func() map[string]bool { return t.filesInGit(ctx, dir) }), map[string]map[string]Entry{}}
}

// lastKnown returns the entry of the newest commit of a file that is held, brought or a later version than held. It is zero
// if there is none.
func (t *tracer) lastKnown(ctx context.Context, file string, held, brought Entry, revisions ...string) (Entry, error) {
	for digest, err := range t.digestsInGit(ctx, t.dir, file, revisions...) {
		switch {
		case err != nil || digest == held.Digest:
			return held, err
		case digest == brought.Digest:
			return brought, nil
		}
		if later, err := t.since(ctx, held, digest); err != nil || later.ID != "" {
			return later, err
		}
	}
	return Entry{}, nil
}

// since finds the state of an entry's asset that has a digest, in the entry's version or a later one. It is zero if there is none.
func (t *tracer) since(ctx context.Context, held Entry, digest string) (Entry, error) {
	line := t.view.Ancestors()
	for _, version := range line[:slices.IndexFunc(line, func(v collection.Version) bool { return v.Number == held.Version })+1] {
		if t.states[version.Number] == nil {
			view, err := t.Backend.Open(ctx, t.view.Collection, version.Number)
			if err != nil {
				return Entry{}, err
			}
			t.states[version.Number] = map[string]Entry{}
			for _, entry := range t.entriesOf(view) {
				t.states[version.Number][entry.ID] = entry
			}
		}
		if entry := t.states[version.Number][held.ID]; entry.Asset == digest {
			return entry, nil
		}
	}
	return Entry{}, nil
}

// afterCheckout returns the base of a file for which a new collection.json has brought another entry than the one held. It is
// zero if that cannot be told, since either base could lose or double rows.
func (t *tracer) afterCheckout(ctx context.Context, file string, held, brought Entry) (Entry, error) {
	if !t.inGit()[file] {
		return held, nil
	}
	found, err := t.lastKnown(ctx, file, held, brought, "HEAD")
	if err != nil || held.ID == "" || found == held {
		return found, err
	}
	if found.ID != "" { // a later state can only have come by replacing the file
		if later, err := t.since(ctx, held, found.Asset); err != nil || later.ID != "" {
			return found, err
		}
	}
	for digest, err := range t.digestsInGit(ctx, t.dir, file, "--reflog") {
		if err != nil || digest == held.Digest { // Git has left the commit that had the held state
			return brought, err
		}
	}
	return Entry{}, nil
}

// traceBehind moves on the base of each edited file that Git has replaced with a later version, while collection.json stayed.
func (f *Folder) traceBehind(ctx context.Context) error {
	if f.View.Table == nil || f.OtherBranches != nil {
		return nil
	}
	t := f.Tree.newTracer(ctx, f.Dir, f.View)
	for file, held := range f.Index.Entries {
		if held.recordedAs() == f.View.Assets[held.Key].Digest() || !f.Tree.exists(f.Dir, file) || !t.inGit()[file] {
			continue
		}
		hash, err := hashFile(ctx, f.Path(file), f.Index.Hashes[file])
		if err != nil {
			return err
		}
		if f.Index.Hashes[file] = hash; hash.Digest == held.Digest {
			continue
		}
		commits := []string{"HEAD"}
		if held.Commit != "" {
			commits = append(commits, "^"+held.Commit)
		}
		if found, err := t.lastKnown(ctx, file, held, Entry{}, commits...); err != nil {
			return err
		} else if found.ID != "" {
			f.Index.Entries[file] = found
		}
	}
	return nil
}
