package worktree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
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
	listed, _ := t.git(ctx, ".", append([]string{"ls-files", "-z", "--"}, private...)...).Output()
	return slices.DeleteFunc(private, func(name string) bool { return !bytes.Contains(listed, []byte(name)) })
}

// git prepares to run Git in a folder of the project.
func (t *Tree) git(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-C", t.Path(dir), "-c", "core.fsmonitor=false", "--literal-pathspecs"}, args...)...)
	if os.Getenv("GIT_WORK_TREE") == "" { // a hook gets variables that are right only at the top of the repository
		cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
			return strings.HasPrefix(variable, "GIT_DIR=") || strings.HasPrefix(variable, "GIT_INDEX_FILE=")
		})
	}
	return cmd
}

// gitOn is [Tree.git] for a command that is limited to a working file and its parts.
func (t *Tree) gitOn(ctx context.Context, dir, file string, args ...string) *exec.Cmd {
	return t.git(ctx, dir, slices.Concat(args, []string{"--"}, withParts(t.Path(dir, file)))...)
}

// commitOf returns the commit that a revision names, or "" if there is none.
func (t *Tree) commitOf(ctx context.Context, revision string) string {
	id, _ := t.git(ctx, ".", "rev-parse", "--verify", "--quiet", revision).Output()
	return strings.TrimSpace(string(id))
}

// blobsAt names the content of a working file in each of some revisions. Two names are equal only if the contents are.
func (t *Tree) blobsAt(ctx context.Context, dir, file string, revisions []string) map[string]string {
	var asked strings.Builder
	place := t.Path(dir, file)
	parts := withParts(place)
	for _, revision := range revisions {
		for _, part := range parts {
			fmt.Fprintf(&asked, "%s:.%s\n", revision, filepath.ToSlash(strings.TrimPrefix(part, filepath.Dir(place))))
		}
	}
	cmd := t.git(ctx, ".", "-C", filepath.Dir(place), "cat-file", "--batch-check=%(objectname)")
	cmd.Stdin = strings.NewReader(asked.String())
	answer, _ := cmd.Output()
	lines, blobs := slices.Collect(strings.Lines(string(answer))), map[string]string{}
	for i, revision := range revisions {
		if len(lines) != len(revisions)*len(parts) {
			blobs[revision] = revision
			continue
		}
		blobs[revision] = strings.Join(slices.DeleteFunc(slices.Clone(lines[i*len(parts):][:len(parts)]), func(line string) bool { return strings.HasSuffix(line, " missing\n") }), "")
	}
	return blobs
}

// commitsOf lists the latest commits in the history of a revision that changed a working file, newest first.
func (t *Tree) commitsOf(ctx context.Context, dir, file, revision string) []string {
	listed, _ := t.gitOn(ctx, dir, file, "rev-list", "--max-count=32", "--date-order", revision).Output()
	return strings.Fields(string(listed))
}

// These are the forms in which Git gives a file. They differ if it converts line endings, or keeps the file in LFS.
const asCheckedOut, asStored = "--filters", "blob"

// digestAt returns the digest of a file in a commit, or "" if that lacks it.
func (t *Tree) digestAt(ctx context.Context, commit, file, form string) (string, error) {
	copies, err := os.MkdirTemp("", "firn-git-*")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(copies) }() // they are only copies
	for _, part := range withParts(file) {
		name := strings.TrimPrefix(part, filepath.Dir(file))
		if !disk.IsFile(part) {
			continue
		} else if err := os.MkdirAll(filepath.Dir(copies+name), 0o700); err != nil {
			return "", err
		}
		out, err := os.Create(copies + name)
		if err != nil {
			return "", err
		}
		git := t.git(ctx, ".", "-C", filepath.Dir(file), "cat-file", form, commit+":."+filepath.ToSlash(name))
		git.Stdout = out
		if missing := git.Run() != nil; out.Close() != nil || missing {
			_ = os.Remove(out.Name())
		}
	}
	sum, err := collection.ChecksumOf(ctx, filepath.Join(copies, filepath.Base(file)))
	if err != nil {
		return "", ctx.Err()
	}
	return sum.Digest(), nil
}

// isLFSPointer reports whether a file is the stand-in that a clone has when Git LFS did not fetch its content.
func isLFSPointer(file string, size int64) bool {
	const largest = 1024
	if size >= largest {
		return false
	}
	text, _ := os.ReadFile(file) // reading the file for the add reports any error
	return bytes.HasPrefix(text, []byte("version https://git-lfs.github.com/spec/"))
}
