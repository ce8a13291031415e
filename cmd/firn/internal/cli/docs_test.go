package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const repository = "../../../.."

var codeBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

func readPage(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(repository, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// blocks returns a page's fenced blocks of one language.
func blocks(page, language string) (texts []string) {
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		if block[1] == language {
			texts = append(texts, block[2])
		}
	}
	return texts
}

// captures returns the first group of each match.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// newcomer runs a program in an empty folder, with none of the user's settings, and returns its standard output.
func newcomer(t *testing.T, program string, args ...string) string {
	t.Helper()
	cmd, home := exec.CommandContext(t.Context(), program, args...), t.TempDir()
	cmd.Dir, cmd.Env = t.TempDir(), append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home}, noCloud...)
	return stdoutOf(t, cmd)
}

func stdoutOf(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd.Args[0], err, stdout, &stderr)
	}
	return string(stdout)
}

// runGuide runs a page's sh blocks as one script, and returns what that prints. A command that needs a server
// goes in a console block.
func runGuide(t *testing.T, page string) string {
	t.Helper()
	script := strings.Join(blocks(page, "sh"), "")
	if len(blocks(page, "")) == 0 || strings.Contains(strings.ReplaceAll(script, "sqlite://", ""), "://") {
		t.Fatal("a guide shows some output, and its sh blocks name no server")
	}
	if _, err := exec.LookPath("git"); err != nil && strings.Contains(script, "git ") {
		t.Skip("the guide needs Git")
	}
	// A failure to the left of && would not stop the shell.
	return newcomer(t, "sh", "-exc", strings.ReplaceAll(script, " && ", "; "))
}

// A guide's blocks with no language are parts of what its commands print.
func TestGuidesRunAndPrintWhatTheyShow(t *testing.T) {
	for _, name := range []string{"guide", "files", "teams", "migrations", "reading", "history", "merging", "branches", "publishing", "spark"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			page := readPage(t, "docs/"+name+".md")
			printed := runGuide(t, page)
			for _, want := range blocks(page, "") {
				if !strings.Contains(printed, want) {
					t.Errorf("the page shows\n%s\nbut its commands print\n%s", want, printed)
				}
			}
		})
	}
}

func fullRoot() *cobra.Command {
	root := newRoot(&app{})
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpFlag()
	return root
}

// documentedFlags returns the flags that a commands page names for each command, with the global ones under root.
// It fails if a section names a command or flag that does not exist.
func documentedFlags(t *testing.T, root *cobra.Command, page string) map[*cobra.Command][]string {
	t.Helper()
	flagsIn := func(text string) []string { return captures(`--([a-z][a-z-]*)`, text) }
	parts := strings.Split(page, "\n## ")
	documented := map[*cobra.Command][]string{root: flagsIn(parts[0] + parts[1])}
	for _, part := range parts[2:] {
		sections := strings.Split(part, "\n### ")
		for _, section := range sections[1:] {
			heading, _, _ := strings.Cut(section, "\n")
			for _, usage := range captures("`([a-z][a-z -]*)", heading) {
				cmd, _, err := root.Find(strings.Fields(usage))
				if err != nil || cmd.Hidden || cmd.HasSubCommands() && cmd.Name() != "completion" {
					t.Fatalf("there is no command %q", usage)
				}
				documented[cmd] = flagsIn(sections[0] + section)
			}
			checkFlagsExist(t, root, heading, flagsIn(sections[0]+section))
		}
	}
	return documented
}

// A command's flags are in its own section, in the introduction above that, or among the global ones.
func TestCommandsPageNamesEveryCommandAndFlagAndNoOthers(t *testing.T) {
	root := fullRoot()
	documented, taken := documentedFlags(t, root, readPage(t, "docs/commands.md")), map[string]bool{}
	global := documented[root]
	for _, cmd := range visibleCommands(root) {
		named, ok := documented[cmd]
		if !ok && !cmd.HasSubCommands() && cmd.Parent().Name() != "completion" {
			t.Errorf("%q has no section", cmd.CommandPath())
		}
		cmd.InheritedFlags() // merges them into Flags
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			taken[flag.Name] = true
			if ok && !flag.Hidden && !slices.Contains(named, flag.Name) && !sharedAndNamed(root, flag, global) {
				t.Errorf("--%s of %q is not named", flag.Name, cmd.CommandPath())
			}
		})
	}
	for _, name := range global {
		if !taken[name] {
			t.Errorf("no command takes --%s", name)
		}
	}
}

func sharedAndNamed(root *cobra.Command, flag *pflag.Flag, global []string) bool {
	_, shared := flag.Annotations[findsMigrations]
	return (shared || flag.Name == "author" || root.Flag(flag.Name) == flag) && slices.Contains(global, flag.Name)
}

// checkFlagsExist fails for a flag that none of a heading's commands takes.
func checkFlagsExist(t *testing.T, root *cobra.Command, heading string, flags []string) {
	t.Helper()
	for _, name := range flags {
		if !slices.ContainsFunc(captures("`([a-z][a-z -]*)", heading), func(usage string) bool {
			cmd, _, _ := root.Find(strings.Fields(usage))
			return cmd.Flag(name) != nil
		}) {
			t.Errorf("%s does not take --%s", heading, name)
		}
	}
}

func visibleCommands(cmd *cobra.Command) []*cobra.Command {
	if cmd.Hidden {
		return nil
	}
	all := []*cobra.Command{cmd}
	for _, child := range cmd.Commands() {
		all = append(all, visibleCommands(child)...)
	}
	return all
}

func TestLinksResolve(t *testing.T) {
	top, _ := filepath.Glob(repository + "/*.md")
	docs, _ := filepath.Glob(repository + "/docs/*.md")
	prose := func(name string) string { return codeBlock.ReplaceAllString(readPage(t, name), "") }
	for _, page := range append(top, docs...) {
		page, _ = filepath.Rel(repository, page)
		for _, link := range captures(`\]\(([^):]+)\)`, prose(page)) {
			target, anchor, _ := strings.Cut(link, "#")
			if target == "" {
				target = filepath.Base(page)
			}
			target = filepath.Join(filepath.Dir(page), target)
			if _, err := os.Stat(filepath.Join(repository, target)); err != nil {
				t.Errorf("%s links to %s: %v", page, link, err)
			} else if anchor != "" && !slices.Contains(anchors(prose(target)), anchor) {
				t.Errorf("%s links to %s, which is no heading", page, link)
			}
		}
	}
}

// anchors names a page's headings as GitHub does.
func anchors(page string) []string {
	headings := strings.ToLower(strings.Join(captures(`(?m)^#+ (.*)$`, page), "\n"))
	return strings.Fields(strings.ReplaceAll(regexp.MustCompile(`[^\w\n -]`).ReplaceAllString(headings, ""), " ", "-"))
}
