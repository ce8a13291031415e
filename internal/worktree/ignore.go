package worktree

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/firn/firn/internal/disk"
)

// IgnoreFile lists the files that adds leave out, in the syntax of .gitignore. Any folder may have one.
const IgnoreFile = ".firnignore"

// Why a file is ignored.
const (
	listedReason  = "listed in " + IgnoreFile
	hiddenReason  = "hidden or temporary"
	foreignReason = "another tool's folder"
	outputReason  = "written by Firn"
)

// whyIgnored returns the reason that a path is ignored, or "" if it is not. A folder's path must end in a slash.
func (t *Tree) whyIgnored(rel string) string {
	name, isDir := strings.CutSuffix(rel, "/")
	switch {
	case isHiddenOrTemporary(path.Base(name)):
		return hiddenReason
	case isDir && isForeignDir(t.Path(name)):
		return foreignReason
	case t.isListed(name, isDir):
		return listedReason
	}
	return ""
}

// isHiddenOrTemporary recognises hidden files, and what editors and operating systems leave behind.
func isHiddenOrTemporary(name string) bool {
	name = strings.ToLower(name)
	if slices.Contains([]string{".zarray", ".zattrs", ".zgroup", ".zmetadata"}, name) { // parts of a Zarr store
		return false
	}
	return name[0] == '.' || name[0] == '~' ||
		slices.Contains([]string{"thumbs.db", "desktop.ini", "__pycache__", "__macosx", "node_modules", "_success"}, name) ||
		slices.ContainsFunc([]string{"~", ".tmp", ".temp", ".bak", ".pyc", ".part", ".crdownload", ".lock", "-wal", "-shm", "-journal"},
			func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// isForeignDir recognises another project, a Python environment and an Iceberg table.
func isForeignDir(dir string) bool {
	metadata, _ := os.ReadDir(filepath.Join(dir, "metadata"))
	return IsProject(dir) || disk.IsFile(filepath.Join(dir, "pyvenv.cfg")) ||
		slices.ContainsFunc(metadata, func(e fs.DirEntry) bool { return strings.HasSuffix(e.Name(), ".metadata.json") })
}

// isListed reports whether a .firnignore excludes a path. As in Git, nothing in an ignored folder can be included again, a
// deeper file overrides those above it, and the last matching rule of a file wins.
func (t *Tree) isListed(rel string, isDir bool) bool {
	if parent := path.Dir(rel); parent != "." && t.isListed(parent, true) {
		return true
	}
	for dir := path.Dir(rel); ; dir = path.Dir(dir) {
		name := strings.TrimPrefix(rel, dir+"/")
		for _, r := range slices.Backward(t.rulesOf(dir)) {
			if r.matches(name, isDir) {
				return !r.negated
			}
		}
		if dir == "." {
			return false
		}
	}
}

// rule is one line of a .firnignore, as a pattern for paths from its folder.
type rule struct {
	pattern                   string
	literal, negated, dirOnly bool
}

func (r rule) matches(name string, isDir bool) bool {
	return (isDir || !r.dirOnly) && (r.literal && name == r.pattern || !r.literal && doublestar.MatchUnvalidated(r.pattern, name))
}

func (t *Tree) rulesOf(dir string) []rule {
	if known, ok := t.rules.Load(dir); ok {
		return known.([]rule)
	}
	text, _ := os.ReadFile(t.Path(dir, IgnoreFile)) // most folders have none
	rules := parseRules(string(text))
	t.rules.Store(dir, rules)
	return rules
}

func parseRules(text string) (rules []rule) {
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		if trimmed := strings.TrimRight(line, " "); strings.HasSuffix(trimmed, `\`) && trimmed != line {
			line = trimmed + " "
		} else {
			line = trimmed
		}
		if line == "" || line[0] == '#' {
			continue
		}
		var r rule
		line, r.negated = strings.CutPrefix(line, "!")
		if line, r.dirOnly = strings.CutSuffix(line, "/"); !strings.Contains(line, "/") {
			line = "**/" + line
		}
		if inside, ok := strings.CutSuffix(line, "/**"); ok { // in Git it does not match the folder itself
			line = inside + "/**/*"
		}
		r.pattern = strings.NewReplacer("{", `\{`, "}", `\}`).Replace(strings.TrimPrefix(line, "/"))
		r.literal = !strings.ContainsAny(r.pattern, `*?[\`)
		rules = append(rules, r)
	}
	return rules
}

// ruleFor is the line that ignores just one file.
func ruleFor(rel string) string {
	line := "/" + strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "\n", "?", "\r", "?").Replace(rel)
	if trimmed, ok := strings.CutSuffix(line, " "); ok {
		return trimmed + `\ `
	}
	return line
}

// editIgnored adds and removes the lines of single files in the root's .firnignore. The tree must be locked.
func (t *Tree) editIgnored(add, remove []string) error {
	if len(add)+len(remove) == 0 {
		return nil
	}
	old, err := os.ReadFile(t.Path(IgnoreFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	unwanted := map[string]bool{}
	for _, rel := range remove {
		unwanted[ruleFor(rel)] = true
	}
	var text strings.Builder
	for line := range strings.Lines(string(old)) {
		if !unwanted[strings.TrimRight(line, "\r\n")] {
			text.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	t.rules.Delete(".")
	for _, rel := range add {
		if !t.isListed(rel, false) {
			text.WriteString(ruleFor(rel) + "\n")
		}
	}
	defer t.rules.Delete(".")
	if text.String() == string(old) {
		return nil
	}
	return disk.WriteFile(t.Path(IgnoreFile), []byte(text.String()))
}
