package worktree

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"slices"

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
	listed, _ := exec.CommandContext(ctx, "git", append([]string{"-C", t.Root, "-c", "core.fsmonitor=false", "ls-files", "-z", "--"}, private...)...).Output()
	return slices.DeleteFunc(private, func(name string) bool { return !bytes.Contains(listed, []byte(name)) })
}

// digestInGit returns the SHA-256 of a file as Git's current commit has it, or "" if it cannot tell.
func (t *Tree) digestInGit(ctx context.Context, rel string) string {
	sum, git := sha256.New(), exec.CommandContext(ctx, "git", "-C", t.Root, "cat-file", "blob", "HEAD:./"+rel)
	if git.Stdout = sum; git.Run() != nil {
		return ""
	}
	return hex.EncodeToString(sum.Sum(nil))
}
