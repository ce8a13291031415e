package worktree

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/publish/stac"
)

// tracer finds the base of an edited file that Git may have replaced since the index last saw it. Git can move a file and its
// collection.json apart in too many ways to follow them all, and a wrong base loses or doubles rows. So a file gets a base only
// where the index, the document and Git's current commit agree, and otherwise the user must name it.
type tracer struct {
	*Tree
	view *collection.View
	dir  string
	// inGit lists the files of Git's current commit, and documentInGit says whether that has the folder's checkout note.
	inGit         func() map[string]bool
	documentInGit func() bool
	// states holds the entries of the versions opened so far, by version and asset id.
	states map[string]map[string]Entry
}

func (t *Tree) newTracer(ctx context.Context, c checkout, view *collection.View) *tracer {
	return &tracer{
		Tree: t, view: view, dir: c.dir, states: map[string]map[string]Entry{},
		inGit: sync.OnceValue(func() map[string]bool { return t.filesInGit(ctx, c.dir) }),
		documentInGit: sync.OnceValue(func() bool {
			committed, _ := t.git(ctx, c.dir, "cat-file", "blob", "HEAD:./"+stac.CollectionFile).Output()
			return parseCheckout(c.dir, committed).Note.digest() == c.Note.digest()
		}),
	}
}

// baseOf returns the base of an edited file, which is zero if it cannot be told. Held is the index's entry, and brought that of
// a new collection.json, or held again.
func (t *tracer) baseOf(ctx context.Context, file string, held, brought Entry) (Entry, error) {
	if !t.inGit()[file] {
		return held, nil
	}
	moved := t.differsSince(ctx, held.Commit, t.dir, file)
	if !moved && brought == held {
		return held, nil
	}
	committed, err := t.digestAt(ctx, "HEAD", t.Path(t.dir, file))
	switch {
	case err != nil, committed == held.Digest && (brought == held || t.documentInGit()):
		return held, err
	case brought != held && !t.documentInGit():
		return Entry{}, nil
	case committed == brought.Digest && moved:
		return brought, nil
	case committed == brought.Digest: // either Git has left the commit with the held state, or that was never committed
		return t.ifAny(ctx, file, t.commitsOf(ctx, t.dir, file, "--reflog", "HEAD"), brought, Entry{}, func(digest string) (bool, error) { return digest == held.Digest, nil })
	}
	later, err := t.since(ctx, held, committed)
	switch {
	case err != nil, later.ID != "" && moved && t.documentInGit():
		return later, err
	case brought != held, len(t.commitsOf(ctx, t.dir, file, held.Commit, "HEAD")) > 0:
		return Entry{}, nil
	}
	// The new commits are edits of the held state, unless another version came with them.
	return t.ifAny(ctx, file, t.commitsOf(ctx, t.dir, file, "HEAD", held.Commit), Entry{}, held, func(digest string) (bool, error) {
		later, err := t.since(ctx, held, digest)
		return later.ID != "" && later.Asset != held.Asset, err
	})
}

// ifAny returns one entry if the file's digest in any of some commits passes a test, and otherwise another.
func (t *tracer) ifAny(ctx context.Context, file string, commits []string, yes, no Entry, test func(digest string) (bool, error)) (Entry, error) {
	for _, commit := range commits {
		digest, err := t.digestAt(ctx, commit, t.Path(t.dir, file))
		if err != nil {
			return Entry{}, err
		}
		if passes, err := test(digest); passes || err != nil {
			return yes, err
		}
	}
	return no, nil
}

// since finds the state of an entry's asset that has a digest, in the entry's version or a later one. It is zero if there is none.
func (t *tracer) since(ctx context.Context, held Entry, digest string) (Entry, error) {
	line := t.view.Ancestors()
	if held.Merged == "" { // a merged file also lacks some of the versions before its own
		line = line[:slices.IndexFunc(line, func(v collection.Version) bool { return v.Number == held.Version })+1]
	}
	for _, version := range line {
		if t.states[version.Number] == nil {
			view, err := t.Backend.Open(ctx, t.view.Collection, version.Number)
			if err != nil {
				return Entry{}, err
			}
			t.states[version.Number] = t.entriesByID(view)
		}
		if entry := t.states[version.Number][held.ID]; entry.ID != "" && entry.Asset == digest {
			return entry, nil
		}
	}
	return Entry{}, nil
}

func (t *Tree) entriesByID(view *collection.View) map[string]Entry {
	byID := map[string]Entry{}
	for _, entry := range t.entriesOf(view) {
		byID[entry.ID] = entry
	}
	return byID
}

// traceEdited checks the base of each edited file against what Git has done since, and reports whether that changed the index.
func (f *Folder) traceEdited(ctx context.Context, items []Item) (changed bool, _ error) {
	t := f.Tree.newTracer(ctx, f.checkout, f.View)
	for _, item := range items {
		held := f.Index.Entries[item.Path]
		if !item.IsEdited() || held.ID == "" || f.View.Table == nil || f.commitInGit(ctx) == "" || held.Commit == f.commitInGit(ctx) {
			continue
		}
		hash, err := hashFile(ctx, f.Path(item.Path), f.Index.Hashes[item.Path])
		if err != nil {
			return false, err
		}
		if f.Index.Hashes[item.Path] = hash; hash.Digest == held.Digest {
			continue
		}
		base, err := t.baseOf(ctx, item.Path, held, held)
		if err != nil {
			return false, err
		}
		f.Index.setBase(item.Path, base, f.commitInGit(ctx))
		changed = changed || !base.sameState(held)
	}
	return changed, nil
}

// setBase notes a file's base as of a commit in Git, or that it has none.
func (x *Index) setBase(file string, base Entry, commit string) {
	base.Commit = commit
	if x.Entries[file] = base; base.ID == "" {
		delete(x.Entries, file)
	}
}

// AssumeBase takes the selected files in conflict that have no known base for edits of a version. Reconcile them again afterwards.
func (f *Folder) AssumeBase(ctx context.Context, items []Item, s *Selection, version string) error {
	for _, item := range items {
		if item.State != Conflict || item.Base.ID != "" || item.Key == "" || !s.covers(f, item) {
			continue
		}
		view, err := f.open(ctx, version)
		if err != nil {
			return err
		}
		base := f.Tree.entriesByID(view)[f.View.Assets[item.Key].ID]
		if base.ID == "" {
			return fmt.Errorf("version %s does not have %s, so it cannot be its base; 'firn log %s' lists the versions", version, f.Name(item.Path), f.ID)
		}
		f.Index.setBase(item.Path, base, f.commitInGit(ctx))
	}
	return nil
}
