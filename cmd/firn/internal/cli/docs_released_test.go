package cli

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// releasedCommit is release 0.1.0. Scripts that follow its docs must keep working.
const releasedCommit = "75143ca"

func releasedPage(t *testing.T, name string) string {
	t.Helper()
	text, err := exec.CommandContext(t.Context(), "git", "show", releasedCommit+":"+name).Output()
	if err != nil {
		t.Skipf("this needs Git and the commit %s: %v", releasedCommit, err)
	}
	return string(text)
}

// A later release may print more lines than a released guide shows, but not fewer or different ones.
func TestReleasedGuidesStillRun(t *testing.T) {
	for _, name := range []string{"guide", "migrations", "reading", "publishing", "spark"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			page := releasedPage(t, "docs/"+name+".md")
			printed := strings.Split(runGuide(t, page), "\n")
			for _, shown := range blocks(page, "") {
				rest := printed
				for line := range strings.Lines(shown) {
					at := slices.Index(rest, strings.TrimSuffix(line, "\n"))
					if at < 0 {
						t.Fatalf("the page shows\n%s\nbut its commands print\n%s", shown, strings.Join(printed, "\n"))
					}
					rest = rest[at+1:]
				}
			}
		})
	}
}

func TestReleasedCommandsAndFlagsStillExist(t *testing.T) {
	if len(documentedFlags(t, fullRoot(), releasedPage(t, "docs/commands.md"))) < 2 {
		t.Error("the released page names no command")
	}
}
