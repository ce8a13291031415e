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
	commit        func() string
	// states holds the entries of the versions opened so far, by version and asset id.
	states map[string]map[string]Entry
}

func (t *Tree) newTracer(ctx context.Context, c checkout, view *collection.View) *tracer {
	return &tracer{
		Tree: t, view: view, dir: c.dir, states: map[string]map[string]Entry{},
		inGit:  sync.OnceValue(func() map[string]bool { return t.filesInGit(ctx, c.dir) }),
		commit: sync.OnceValue(func() string { return t.commitInGit(ctx) }),
		documentInGit: sync.OnceValue(func() bool {
			committed, _ := t.git(ctx, c.dir, "cat-file", "blob", "HEAD:./"+stac.CollectionFile).Output()
			return parseCheckout(c.dir, committed).Note.digest() == c.Note.digest()
		}),
	}
}

// baseOf returns the base of an edited file, which is zero if it cannot be told. Held is the index's entry, and brought that of
// a new collection.json, or held again. The result names Git's current commit only if that has the base's own bytes.
func (t *tracer) baseOf(ctx context.Context, file string, held, brought Entry) (Entry, error) {
	moved := t.inGit()[file] && t.differs(ctx, t.dir, file, held.Commit, "HEAD")
	if !t.inGit()[file] || !moved && brought == held {
		return held, nil
	}
	committed, err := t.digestAt(ctx, "HEAD", t.Path(t.dir, file))
	switch {
	case err != nil, committed == held.Digest && (brought == held || t.documentInGit()):
		return held.at(t.commit()), err
	case brought != held && !t.documentInGit(), t.isStashed(ctx, file, held):
		return Entry{}, nil
	case committed == brought.Digest && moved:
		return brought.at(t.commit()), nil
	case committed == brought.Digest: // either Git has left the commit with the held state, or that was never committed
		left, err := t.firstKnown(ctx, file, held, t.commitsOf(ctx, t.dir, file, "--reflog", "HEAD"))
		if err != nil || left != held {
			return Entry{}, err
		}
		return brought.at(t.commit()), nil
	}
	later, err := t.since(ctx, held, committed)
	switch {
	case err != nil, later.ID != "" && moved && t.documentInGit():
		return later.at(t.commit()), err
	case brought != held:
		return Entry{}, nil
	}
	return t.baseOfCommits(ctx, file, held)
}

// baseOfCommits is [tracer.baseOf] for a file whose last commit is an edit that no version holds.
func (t *tracer) baseOfCommits(ctx context.Context, file string, held Entry) (Entry, error) {
	known, err := t.firstKnown(ctx, file, held, t.commitsOf(ctx, t.dir, file, "HEAD", held.Commit))
	switch {
	case err != nil:
		return Entry{}, err
	case held.Commit == "" && (known.ID != "" || held.Asset != t.view.Assets[held.Key].Digest()): // in a fresh clone, Git's history is all there is
		return known, nil
	case known.ID != "" && t.onlyCommittedSince(ctx, held.Commit): // someone else has recorded this folder's commit
		return known.at(held.Commit), nil
	case known.ID != "" && known.Asset != held.Asset:
		return Entry{}, nil
	case len(t.commitsOf(ctx, t.dir, file, held.Commit, "HEAD")) > 0 && !t.onlyCommittedSince(ctx, held.Commit):
		return Entry{}, nil
	}
	return held, nil
}

// unlessStaged returns a base, or zero if a later version of the file waits in Git's staging area, as during a merge.
func (t *tracer) unlessStaged(ctx context.Context, file string, base Entry) (Entry, error) {
	if t.gitOn(ctx, t.dir, file, "diff-index", "--cached", "--quiet", "HEAD").Run() == nil {
		return base, nil
	}
	const stagingArea = ":0"
	staged, err := t.firstKnown(ctx, file, base, []string{stagingArea})
	if err != nil || staged.ID != "" && staged.Asset != base.Asset {
		return Entry{}, err
	}
	return base, nil
}

// isStashed reports whether Git's stash has an edit of the held state, which may have come back in place of a pulled file.
func (t *tracer) isStashed(ctx context.Context, file string, held Entry) bool {
	digest, _ := t.digestAt(ctx, "refs/stash^", t.Path(t.dir, file))
	return digest != "" && digest == held.Digest && t.differs(ctx, t.dir, file, "refs/stash^", "refs/stash")
}

// firstKnown returns the state of the first of some commits whose file is the held one or a later version. It is zero if there is none.
func (t *tracer) firstKnown(ctx context.Context, file string, held Entry, commits []string) (Entry, error) {
	for _, commit := range commits {
		digest, err := t.digestAt(ctx, commit, t.Path(t.dir, file))
		if err != nil || digest == held.Digest {
			return held, err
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
		if !item.IsEdited() || held.ID == "" || f.View.Table == nil || slices.Contains(f.assumed, item.Path) {
			continue
		} else if commit := f.commitInGit(ctx); commit == noCommit || commit == held.Commit && item.State == Modified {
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
		if err == nil {
			base, err = t.unlessStaged(ctx, item.Path, base)
		}
		if err != nil {
			return false, err
		}
		f.Index.setBase(item.Path, base)
		changed = changed || !base.sameState(held)
	}
	return changed, nil
}

// at returns the entry as of a commit in Git. One without an id stays zero.
func (e Entry) at(commit string) Entry {
	if e.ID != "" {
		e.Commit = commit
	}
	return e
}

// setBase notes a file's base, or that it has none.
func (x *Index) setBase(file string, base Entry) {
	if x.Entries[file] = base; base.ID == "" {
		delete(x.Entries, file)
	}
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
		case item.Base.ID != "" && !s.Named[item.Path]:
			return fmt.Errorf("%s seems to be an edit of version %s, not of %s; name each file that --base is for", name, item.Base.Version, version)
		default:
			f.Index.setBase(item.Path, base.at(f.commitInGit(ctx)))
			f.assumed = append(f.assumed, item.Path)
		}
	}
	return nil
}
