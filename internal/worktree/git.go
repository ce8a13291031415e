package worktree

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/publish/stac"
)

// privateRules is the .gitignore for the files that belong to one copy of the folder, and that Git could not merge.
const privateRules = `# Firn's catalog, warehouse and index belong to this copy of the folder.
/iceberg.db*
/warehouse/
/index/
/notes/
/.versions.lock
`

// KeepOutOfGit has Git ignore the catalog, the warehouse, the index and .env. It does so once for
// each project, so that users can change the rules.
func (t *Tree) KeepOutOfGit() error {
	private := t.Path(PrivateDir, ".gitignore")
	if disk.IsFile(private) {
		return nil
	}
	rules, err := os.ReadFile(t.Path(".gitignore"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !slices.ContainsFunc(parseRules(string(rules)), func(r rule) bool { return r.matches(".env", false) }) {
		if len(rules) > 0 {
			rules = append(bytes.TrimSuffix(rules, []byte("\n")), '\n')
		}
		if err := disk.WriteFile(t.Path(".gitignore"), append(rules, ".env\n"...)); err != nil {
			return err
		}
	}
	return disk.WriteFile(private, []byte(privateRules))
}

// PrivateInGit lists those of the private files that Git tracks all the same, because they were
// committed before they were ignored. Without Git it finds none.
func (t *Tree) PrivateInGit(ctx context.Context) (tracked []string) {
	private := []string{".env", PrivateDir + "/iceberg.db", PrivateDir + "/warehouse", IndexDir}
	listed, _ := t.git(ctx, ".", append([]string{"ls-files", "-z", "--"}, private...)...)
	return slices.DeleteFunc(private, func(name string) bool { return !bytes.Contains(listed, []byte(name)) })
}

// git runs Git in a folder of the project.
func (t *Tree) git(ctx context.Context, dir string, args ...string) ([]byte, error) {
	return exec.CommandContext(ctx, "git", append([]string{"-C", t.Path(dir), "-c", "core.fsmonitor=false", "--literal-pathspecs"}, args...)...).Output()
}

// isInGit reports whether Git tracks a working file or one of its parts.
func (t *Tree) isInGit(ctx context.Context, dir, file string) bool {
	listed, _ := t.git(ctx, dir, append([]string{"ls-files", "--"}, withParts(t.Path(dir, file))...)...)
	return len(listed) > 0
}

// differsSince reports whether Git's current commit has a working file otherwise than an earlier commit.
func (t *Tree) differsSince(ctx context.Context, commit, dir, file string) (bool, error) {
	listed, err := t.git(ctx, dir, append([]string{"diff-tree", "-r", "--name-only", commit, "HEAD", "--"}, withParts(t.Path(dir, file))...)...)
	return len(listed) > 0, err
}

// commitLeft finds the commit that Git moved away from when it replaced a collection.json whose note had a digest. It returns
// "" unless both the old document and the new one were committed.
func (t *Tree) commitLeft(ctx context.Context, digest string, now checkout) string {
	noteIn := func(commit string) string {
		data, _ := t.git(ctx, now.dir, "cat-file", "blob", commit+":./"+stac.CollectionFile)
		return parseCheckout(now.dir, data).Note.digest()
	}
	if noteIn("HEAD") != now.Note.digest() {
		return ""
	}
	visited, _ := t.git(ctx, now.dir, "rev-list", "--walk-reflogs", "--max-count=100", "HEAD", "--")
	for commit := range strings.FieldsSeq(string(visited)) {
		if noteIn(commit) == digest {
			return commit
		}
	}
	return ""
}
