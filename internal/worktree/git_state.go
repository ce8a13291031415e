package worktree

import (
	"cmp"
	"context"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"
)

// gitPosition says where Git stood with a working file. It is never zero, even without a repository.
type gitPosition struct {
	// Moves is the length of the reflog, and Commit its last entry.
	Moves  int    `json:"moves,omitempty"`
	Commit string `json:"commit,omitempty"`
	// Staged is a digest of the file's content in the staging area. Stamp is one of the times that Git notes there whenever it
	// writes the file or finds that content in it. It is empty if Git has staged content without doing either.
	Staged  string `json:"staged"`
	Stamp   string `json:"stamp,omitempty"`
	Stashed bool   `json:"stashed,omitempty"`
	// Unedited lists the names of a dataset's parts that were as staged, while others were not. The stamp leaves them out,
	// because programs write such parts again with the same bytes.
	Unedited string `json:"unedited,omitempty"`
	// Conflict is a digest of the sides of the file's last conflict, for as long as Git keeps them.
	Conflict string `json:"conflict,omitempty"`
}

// move is an entry of Git's reflog. From is empty in the first one.
type move struct{ from, to, how string }

// isCommit reports whether the move only recorded what the folder held.
func (m move) isCommit() bool {
	return strings.HasPrefix(m.how, "commit:") || strings.HasPrefix(m.how, "commit (amend):") || strings.HasPrefix(m.how, "commit (initial):")
}

// isReset reports whether the move is a reset or a stash. The reflog does not say whether it replaced the working files.
func (m move) isReset() bool {
	return strings.HasPrefix(m.how, "reset:") || strings.HasSuffix(m.how, ": updating HEAD")
}

// isCheckout reports whether the move went to a commit that was already there, and did not make one by merging.
func (m move) isCheckout() bool {
	return m.from == "" || strings.HasPrefix(m.how, "checkout:") || strings.HasSuffix(strings.ToLower(m.how), ": fast-forward")
}

type stagedPart struct{ path, blob, times, sides string }

// gitState is what Git knows of a collection's folder. Each part is read once, when it is first needed.
type gitState struct {
	tree *Tree
	dir  string
	// staged holds the staging area below each folder that has been listed, by absolute paths.
	staged  map[string]map[string]stagedPart
	moves   []move // newest first
	stashed bool
}

func (t *Tree) newGitState(dir string) *gitState {
	return &gitState{tree: t, dir: dir, staged: map[string]map[string]stagedPart{}}
}

// stagedParts returns what the staging area has of a working file, which is nothing if the file is not in Git.
func (g *gitState) stagedParts(ctx context.Context, file string) (parts []stagedPart) {
	dir := g.dir
	if _, inParent := keyOf(file); inParent {
		dir = path.Dir(dir)
	}
	if g.staged[dir] == nil {
		g.read(ctx, dir)
	}
	if len(g.staged[dir]) == 0 {
		return nil
	}
	for _, name := range withParts(g.tree.Path(g.dir, file)) {
		if part, ok := g.staged[dir][filepath.Clean(name)]; ok {
			parts = append(parts, part)
		}
	}
	return parts
}

func (g *gitState) has(ctx context.Context, file string) bool {
	return len(g.stagedParts(ctx, file)) > 0
}

func (g *gitState) read(ctx context.Context, dir string) {
	g.staged[dir] = map[string]stagedPart{}
	listed, err := g.tree.git(ctx, dir, "ls-files", "--stage", "--resolve-undo", "--debug", "-z").Output()
	// Each entry is "mode blob stage\tpath\0", and then indented lines of which the first two are its times. The sides of
	// conflicts, resolved or not, have stages above zero.
	for rest := string(listed); rest != ""; {
		var entry, line string
		entry, rest, _ = strings.Cut(rest, "\x00")
		about, name, _ := strings.Cut(entry, "\t")
		_, about, _ = strings.Cut(about, " ")
		part := g.staged[dir][g.tree.Path(dir, name)]
		part.path = g.tree.Path(dir, name)
		if blob, stage, _ := strings.Cut(about, " "); stage == "0" {
			part.blob = blob
		} else {
			part.sides += blob
		}
		for strings.HasPrefix(rest, "  ") {
			if line, rest, _ = strings.Cut(rest, "\n"); strings.Contains(line, "time: ") && !strings.HasSuffix(line, " 0:0") {
				part.times += line
			}
		}
		g.staged[dir][part.path] = part
	}
	if err != nil || g.moves != nil {
		return
	}
	g.stashed = g.tree.commitOf(ctx, "refs/stash") != ""
	log, _ := g.tree.git(ctx, ".", "log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "HEAD", "--").Output()
	for line := range strings.Lines(string(log)) {
		to, how, _ := strings.Cut(strings.TrimSpace(line), " ")
		if len(g.moves) > 0 {
			g.moves[len(g.moves)-1].from = to
		}
		g.moves = append(g.moves, move{to: to, how: how})
	}
	if head := g.tree.commitOf(ctx, "HEAD"); head != "" && (g.moves == nil || g.moves[0].to != head) { // the reflog is turned off
		g.moves = []move{{to: head}}
	}
}

// position returns where Git stands now, for a file that is known to be from its base.
func (g *gitState) position(ctx context.Context, file string) gitPosition {
	var unedited []string
	if parts := g.stagedParts(ctx, file); len(parts) > 1 {
		hash := []string{"hash-object", "--"}
		for _, part := range parts {
			hash = append(hash, part.path)
		}
		blobs, _ := g.tree.git(ctx, ".", hash...).Output()
		for i, blob := range strings.Fields(string(blobs)) {
			if blob == parts[i].blob {
				unedited = append(unedited, filepath.Base(parts[i].path))
			}
		}
		if len(unedited) == len(parts) {
			unedited = nil
		}
	}
	return g.positionAfter(ctx, file, gitPosition{Unedited: strings.Join(unedited, "/")})
}

// positionAfter returns where Git stands now, in a form that can be compared with an earlier position.
func (g *gitState) positionAfter(ctx context.Context, file string, then gitPosition) gitPosition {
	digest := func(text string) string { return strconv.FormatUint(xxh3.HashString(text), 16) }
	var blobs, times, sides string
	parts, unedited := g.stagedParts(ctx, file), strings.Split(then.Unedited, "/")
	for _, part := range parts {
		if blobs, sides = blobs+part.blob, sides+part.sides; !slices.Contains(unedited, filepath.Base(part.path)) {
			times += part.times
		}
	}
	p := gitPosition{Moves: len(g.moves), Staged: digest(blobs), Stashed: g.stashed, Unedited: then.Unedited}
	if len(g.moves) > 0 {
		p.Commit = g.moves[0].to
	}
	if len(parts) > 0 && !slices.ContainsFunc(parts, func(part stagedPart) bool { return part.times == "" }) {
		p.Stamp = digest(times)
	}
	if sides != "" {
		p.Conflict = digest(sides)
	}
	return p
}

// hadConflict reports whether Git has met a conflict in a file since a position. The user may then have kept either side.
func (g *gitState) hadConflict(ctx context.Context, file string, then gitPosition) bool {
	now := g.positionAfter(ctx, file, then)
	return now.Conflict != "" && now.Conflict != then.Conflict
}

// mayHaveStashed reports whether a stash may have been applied since a position, which brings in changes of any age.
// Making one shows in the reflog as a reset.
func (g *gitState) mayHaveStashed(then gitPosition) bool {
	moves, _ := g.movesSince(then)
	return then.Stashed || slices.ContainsFunc(moves, move.isReset)
}

// hasReplaced reports whether Git has put other content into a file since a position. The zero position is that of a fresh clone.
func (g *gitState) hasReplaced(ctx context.Context, file string, then gitPosition) bool {
	moves, _ := g.movesSince(then)
	moves = slices.DeleteFunc(slices.Clone(moves), func(m move) bool { return m.from == "" || m.isCommit() })
	blobs := g.blobsAround(ctx, file, moves)
	return slices.ContainsFunc(moves, func(m move) bool { return blobs[m.from] != blobs[m.to] })
}

// blobsAround names the content of a file before and after each of some moves, by the commit.
func (g *gitState) blobsAround(ctx context.Context, file string, moves []move) map[string]string {
	var revisions []string
	for _, m := range moves {
		revisions = append(revisions, m.to, cmp.Or(m.from, m.to))
	}
	return g.tree.blobsAt(ctx, g.dir, file, slices.Compact(revisions))
}

// mayHaveTouched reports whether Git may have written or staged a file since it stood at a position.
func (g *gitState) mayHaveTouched(ctx context.Context, file string, then gitPosition) bool {
	now := g.positionAfter(ctx, file, then)
	if now.Stamp == "" { // a stash can be applied without a trace
		return g.has(ctx, file) && (now != then || now.Stashed)
	}
	return now.Stamp != then.Stamp || now.Staged != then.Staged
}

// movesSince returns the reflog after a position, newest first. It reports false, with all of it, if it does not reach back that far.
func (g *gitState) movesSince(then gitPosition) (_ []move, complete bool) {
	if then.Moves == 0 {
		return g.moves, then != gitPosition{}
	}
	least := max(len(g.moves)-then.Moves, 0) // there are more if Git has expired old entries
	more := slices.IndexFunc(g.moves[least:], func(m move) bool { return m.to == then.Commit })
	if more < 0 {
		return g.moves, false
	}
	return g.moves[:least+more], true
}

// withWholeRebases joins the moves of each rebase into one, since its steps leave nothing in the folder.
func withWholeRebases(moves []move) (joined []move) {
	for i := 0; i < len(moves); i++ {
		m := moves[i]
		if strings.Contains(m.how, " (finish): ") {
			if steps := slices.IndexFunc(moves[i:], func(m move) bool { return strings.Contains(m.how, " (start): ") }); steps > 0 {
				i += steps
				m.from = moves[i].from
			}
		}
		joined = append(joined, m)
	}
	return joined
}

// hasPutBack reports whether Git, having touched a file since a position, has written some older content into it.
func (g *gitState) hasPutBack(ctx context.Context, file string, then gitPosition) bool {
	now := g.positionAfter(ctx, file, then)
	return now.Stamp != "" && (now.Staged == then.Staged || !g.isCommitted(ctx, file) && g.wasCommitted(ctx, file, "--all", "--reflog"))
}

// otherSides returns the revisions that a file may be from if the user has settled a conflict for their side. Git keeps a stash
// that met a conflict, and names the other side of a merge or cherry-pick until that is finished.
func (g *gitState) otherSides(ctx context.Context, file string) (sides []string) {
	unfinished := []string{"MERGE_HEAD", "CHERRY_PICK_HEAD"}
	blobs := g.tree.blobsAt(ctx, g.dir, file, append([]string{"HEAD", "refs/stash^", "refs/stash"}, unfinished...))
	if blobs["refs/stash^"] != blobs["refs/stash"] {
		sides = append(sides, "refs/stash^")
	}
	for _, side := range unfinished {
		if blobs[side] != "" && blobs[side] != blobs["HEAD"] {
			sides = append(sides, side)
		}
	}
	return sides
}

// knows reports whether Git has ever stored a file's present content.
func (g *gitState) knows(ctx context.Context, file string) bool {
	blob, err := g.tree.git(ctx, g.dir, "hash-object", "--", file).Output()
	return err != nil || g.tree.git(ctx, g.dir, "cat-file", "-e", strings.TrimSpace(string(blob))).Run() == nil
}

// wasCommitted reports whether the staged content of a file is also in the history of some revisions.
func (g *gitState) wasCommitted(ctx context.Context, file string, revisions ...string) bool {
	log := []string{"log", "-m", "--root", "--raw", "--no-abbrev", "--no-renames", "--no-follow", "--no-show-signature", "--format="}
	changes, _ := g.tree.gitOn(ctx, g.dir, file, append(log, revisions...)...).Output()
	return !slices.ContainsFunc(g.stagedParts(ctx, file), func(part stagedPart) bool { return !strings.Contains(string(changes), part.blob) })
}

// isReverted reports whether Git's last change to a file brought back what it held before, as 'git revert' does.
func (g *gitState) isReverted(ctx context.Context, file string) bool {
	commits := g.tree.commitsOf(ctx, g.dir, file, "HEAD")
	return len(commits) > 1 && g.isCommitted(ctx, file) && g.wasCommitted(ctx, file, commits[0]+"^@")
}

// isCommitted reports whether the staged content of a file is that of Git's current commit.
func (g *gitState) isCommitted(ctx context.Context, file string) bool {
	return g.tree.gitOn(ctx, g.dir, file, "diff-index", "--cached", "--quiet", "HEAD").Run() == nil
}

// isPushed reports whether a remote is known to have a commit.
func (g *gitState) isPushed(ctx context.Context, commit string) bool {
	private, _ := g.tree.git(ctx, ".", "rev-list", "--max-count=1", commit, "--not", "--remotes").Output()
	return len(private) == 0
}
