package worktree

import (
	"cmp"
	"context"
	"slices"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/publish/stac"
)

// tracer finds the base of an edited file that Git may have replaced since the index last saw it. A wrong base loses or
// doubles rows, so a file gets none where there is doubt, and the user must name it.
type tracer struct {
	tree     *Tree
	git      *gitState
	view     *collection.View
	checkout checkout
	// described holds the entries of collection.json, once it has been needed.
	described map[string]Entry
	// states holds the entries of the versions opened so far, by version and asset id.
	states map[string]map[string]Entry
}

func (t *Tree) newTracer(c checkout, view *collection.View, git *gitState) *tracer {
	return &tracer{tree: t, git: git, view: view, checkout: c, states: map[string]map[string]Entry{}}
}

// trail is what Git's records say of the contents that a file has had since the index last saw it.
type trail struct {
	// revisions names those contents, newest first. It ends with "" if it reaches back to the index's own state.
	revisions []string
	// private counts the first revisions, after which only this folder's user has changed the file. Nobody else can have
	// added those changes, and no other version can have come in with them.
	private int
	// committed counts the first revisions, which this folder's user has committed. An earlier version there is an edit that undoes.
	committed int
	// resets holds the commits that may have replaced the file, each with the number of revisions that came later.
	resets map[string]int
}

// These revisions name the staged content of a file, and its two sides during a conflict.
const stagingArea, ourSide, theirSide = ":0", ":2", ":3"

// baseOf returns the base of an edited file, or an entry without an id if that cannot be told. Held is the index's entry.
func (t *tracer) baseOf(ctx context.Context, file string, held Entry) (Entry, error) {
	if held.Doubted || t.git.hadConflict(ctx, file, held.Git) {
		return Entry{Lacks: held.Lacks}, nil
	}
	if !t.git.mayHaveTouched(ctx, file, held.Git) {
		if !t.hasDocumentOf(ctx, stagingArea) { // 'git restore --source' replaces files without a record
			return Entry{}, nil
		}
		return held, nil
	}
	described, err := t.describedAs(ctx, file, held)
	if err != nil || described.ID == "" || described.Doubted {
		return Entry{}, err
	}
	base, isSure := held, held.Added || held.Git == gitPosition{}
	if !t.stillHolds(ctx, file, held, described) {
		base, isSure, err = t.traceBack(ctx, file, held, described)
	}
	if err != nil || base.ID == "" || isSure {
		return base, err
	}
	return t.checkRows(ctx, file, base, held)
}

// traceBack returns the last known state on a file's trail. If changes from elsewhere may have reached the file after that, a
// later version could be the true base, so the state counts only while there is no later one. It is sure if Git has just
// written that state into the file, or if the user has added it here and no other commit has changed it since.
func (t *tracer) traceBack(ctx context.Context, file string, held, described Entry) (_ Entry, isSure bool, _ error) {
	tr := t.trailOf(ctx, file, held.Git)
	base, at, err := t.firstKnown(ctx, file, tr, held, described)
	if err != nil || base.ID == "" {
		return Entry{}, false, err
	}
	// Git or Firn replaces a file along with its document, and Git's records do not show every such step.
	// A staged document must also be HEAD's, since it may have been staged at another time than the file.
	revision := tr.revisions[at]
	if base.Digest != described.Digest && (!t.hasDocumentOf(ctx, revision) || revision == stagingArea && !t.hasDocumentOf(ctx, "HEAD")) {
		return Entry{}, false, nil
	}
	for commit, later := range tr.resets {
		if later <= at {
			other, _, err := t.firstKnown(ctx, file, trail{revisions: t.tree.commitsOf(ctx, t.git.dir, file, commit)}, held, described)
			if err != nil || other.Asset != base.Asset {
				return Entry{}, false, err
			}
		}
	}
	if !t.isCurrent(base) && (at >= tr.private || base.Digest != held.Digest && (t.isLater(described, base) || t.git.isReverted(ctx, file))) {
		return Entry{}, false, nil
	}
	isOwn := base.Added && (at < tr.private || tr.revisions[len(tr.revisions)-1] == "")
	return base.at(held.Git), isOwn || at < tr.private && revision == stagingArea && !t.git.mayHaveStashed(held.Git), nil
}

// stillHolds reports whether a file's base needs no trail. If the index and the document both name the current state, no later
// version can have come in, so the file is from that state unless Git has put back older content or moved to a commit with other content.
func (t *tracer) stillHolds(ctx context.Context, file string, held, described Entry) bool {
	switch {
	case !t.isCurrent(held) || described.Digest != held.Digest || t.git.otherSides(ctx, file) != nil:
		return false
	case held.Git == gitPosition{}: // the entry is from the document, which is this folder's own only if Git has never had it
		return !t.git.knows(ctx, stac.CollectionFile)
	case t.git.hasPutBack(ctx, file, held.Git):
		return false
	}
	blobs := t.tree.blobsAt(ctx, t.git.dir, file, []string{cmp.Or(held.Git.Commit, "HEAD"), "HEAD"})
	return blobs[held.Git.Commit] == blobs["HEAD"]
}

// trailOf follows a file back through the staging area and the reflog, to a position or to the last time that Git replaced it.
func (t *tracer) trailOf(ctx context.Context, file string, then gitPosition) trail {
	now, dir := t.git.positionAfter(ctx, file, then), t.git.dir
	moves, complete := t.git.movesSince(then)
	tr := trail{resets: map[string]int{}}
	private := now.Stamp != ""
	add := func(revision string) {
		if tr.revisions = append(tr.revisions, revision); private {
			tr.private++
		}
	}
	if private {
		if add(stagingArea); t.git.hasPutBack(ctx, file, then) {
			return tr
		}
	}
	for _, side := range t.git.otherSides(ctx, file) {
		tr.resets[side] = len(tr.revisions)
	}
	blobs := t.git.blobsAround(ctx, file, moves)
	private = private && !t.git.mayHaveStashed(then)
	for _, m := range withWholeRebases(moves) {
		switch {
		case m.isReset():
			if _, again := tr.resets[m.to]; !again {
				tr.resets[m.to] = len(tr.revisions)
			}
		case m.from != "" && blobs[m.from] == blobs[m.to]:
		case m.isCommit():
			add(m.to)
			tr.committed, private = len(tr.revisions), private && !t.git.isPushed(ctx, m.to)
		default:
			if add(m.to); m.isCheckout() { // a merge may have kept one side's file, which is no edit of the other's
				tr.revisions = append(tr.revisions, t.tree.commitsOf(ctx, dir, file, m.to)...)
			}
			return tr
		}
	}
	if complete {
		add("")
	}
	return tr
}

// describedAs returns a file's entry in collection.json, or the held one if the document says nothing of the file.
func (t *tracer) describedAs(ctx context.Context, file string, held Entry) (_ Entry, err error) {
	if t.described == nil && t.checkout.namesTable(t.view.Collection) && !t.checkout.isElsewhere(t.view) {
		t.described, err = t.tree.checkedOut(ctx, t.checkout, t.view)
	}
	if entry, listed := t.described[file]; listed {
		return entry, err
	}
	return held, err
}

// hasDocumentOf reports whether the folder's collection.json says the same of its files as that of a revision on a trail.
func (t *tracer) hasDocumentOf(ctx context.Context, revision string) bool {
	if revision == "" {
		return false
	}
	committed, _ := t.tree.git(ctx, t.git.dir, "cat-file", "blob", revision+":./"+stac.CollectionFile).Output()
	return parseCheckout(t.git.dir, committed).Note.digest() == t.checkout.Note.digest()
}

// isIntact reports whether a file has the bytes of an entry. Older bytes that 'git revert' brought back are an edit instead.
func (t *tracer) isIntact(ctx context.Context, file string, hash Hash, e Entry) bool {
	return hash.Digest == e.Digest && (t.isCurrent(e) || !t.git.isReverted(ctx, file))
}

func (t *tracer) isCurrent(e Entry) bool { return e.Asset == t.view.Assets[e.Key].Digest() }

// isLater reports whether an entry has other content than another, and is not known to be from an earlier version.
func (t *tracer) isLater(e, than Entry) bool {
	return e.Asset != than.Asset && t.age(e.Version) <= t.age(than.Version)
}

// age counts the versions after one. It is -1 if the current version does not descend from it.
func (t *tracer) age(version string) int {
	return slices.IndexFunc(t.view.Ancestors(), func(v collection.Version) bool { return v.Number == version })
}

// firstKnown finds the first revision of a trail in which a file is as the index or the document has it, or as in a
// version. The state is zero if there is none.
func (t *tracer) firstKnown(ctx context.Context, file string, tr trail, held, described Entry) (_ Entry, at int, _ error) {
	for at, revision := range tr.revisions {
		if revision == "" {
			return held, at, nil
		}
		for _, form := range []string{asCheckedOut, asStored} {
			digest, err := t.tree.digestAt(ctx, revision, t.tree.Path(t.git.dir, file), form)
			if err != nil || digest == held.Digest {
				return held, at, err
			} else if digest == described.Digest {
				return described, at, nil
			}
			state, err := t.stateWith(ctx, held, digest)
			if err != nil || state.ID != "" && (at >= tr.committed || t.isLater(state, held)) {
				return state, at, err
			}
		}
	}
	return Entry{}, 0, nil
}

// stateWith finds the latest state of an entry's asset that has a digest. It is zero if there is none.
func (t *tracer) stateWith(ctx context.Context, held Entry, digest string) (Entry, error) {
	const earlier = 32 // how far to look before the entry's own version, since each must be opened
	line := t.view.Ancestors()
	if held.Merged == "" { // a merged file may be from any version before its own
		line = line[:min(t.age(held.Version)+1+earlier, len(line))]
	}
	for _, version := range line {
		if t.states[version.Number] == nil {
			view, err := t.tree.Backend.Open(ctx, t.view.Collection, version.Number)
			if wasPruned(err) {
				continue
			} else if err != nil {
				return Entry{}, err
			}
			t.states[version.Number] = t.tree.entriesByID(view)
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
// It gives those files their digests, which their state under another base depends on.
func (f *Folder) traceEdited(ctx context.Context, items []Item, files map[string]File) (changed bool, _ error) {
	t := f.Tree.newTracer(f.checkout, f.View, f.git)
	for _, item := range items {
		held := f.Index.Entries[item.Path]
		if !item.IsEdited() || held.ID == "" || f.View.Table == nil || slices.Contains(f.assumed, item.Path) || !held.Doubted && !f.git.mayHaveTouched(ctx, item.Path, held.Git) {
			continue
		}
		hash, err := hashFile(ctx, f.Path(item.Path), f.Index.Hashes[item.Path])
		if err != nil {
			return false, err
		}
		file := files[item.Path]
		file.Digest = hash.Digest
		if files[item.Path], f.Index.Hashes[item.Path] = file, hash; hash.Digest == held.Digest {
			continue
		}
		base, err := t.describedAs(ctx, item.Path, held)
		if err == nil && t.isIntact(ctx, item.Path, hash, base) {
			base = base.at(f.git.position(ctx, item.Path))
		} else if err == nil {
			base, err = t.baseOf(ctx, item.Path, held)
		}
		if err != nil {
			return false, err
		}
		f.Index.setBase(item.Path, base)
		changed = changed || !f.Index.Entries[item.Path].sameState(held)
	}
	return changed, nil
}

// at returns the entry as of a position in Git. One without an id stays zero.
func (e Entry) at(position gitPosition) Entry {
	if e.ID != "" {
		e.Git = position
	}
	return e
}

// setBase notes a file's base. If that has no id, the file's entry is doubted.
func (x *Index) setBase(file string, base Entry) {
	if held := x.Entries[file]; base.ID != "" {
		x.Entries[file] = base
	} else if held.ID != "" {
		held.Doubted, held.Lacks = true, base.Lacks
		x.Entries[file] = held
	}
}
