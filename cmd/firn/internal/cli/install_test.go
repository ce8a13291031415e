package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func goCommand(t *testing.T, dir, bin string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOBIN="+bin, "GOWORK=off")
	stdoutOf(t, cmd)
}

func TestInstalledBinaryRunsTheReadme(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	goCommand(t, repository, bin, "install", "-ldflags=-s -w", "./cmd/firn", "./example")
	firn := filepath.Join(bin, "firn")

	newest := captures(`(?m)^## (\S+)`, readPage(t, "CHANGELOG.md"))[0]
	if got := newcomer(t, firn, "--version"); got != "firn "+newest+"\n" {
		t.Errorf("--version prints %q, but the newest heading of CHANGELOG.md is %s", got, newest)
	}

	tour := newcomer(t, filepath.Join(bin, "example"), "-firn", firn)
	script := strings.ReplaceAll(strings.Join(blocks(readPage(t, "README.md"), "sh"), ""), "\\\n  ", "")
	commands := captures(`(?m)^(firn [^&#\n]*[^&#\s])`, script)
	if len(commands) == 0 {
		t.Error("the README shows no command")
	}
	for _, command := range commands {
		if !strings.Contains(tour, "$ "+command+"\n") {
			t.Errorf("the example does not run the README's %s", command)
		}
	}
}

func TestProgramInAnotherModuleRunsTheMainJob(t *testing.T) {
	t.Parallel()
	const module = "github.com/firn/firn"
	dir := t.TempDir()
	checkout, err := filepath.Abs(repository)
	if err != nil {
		t.Fatal(err)
	}
	// With Firn's own requirements, nothing has to be downloaded or compiled again.
	for name, from := range map[string]string{"go.mod": "go.mod", "go.sum": "go.sum", "main.go": "cmd/firn/internal/cli/testdata/outside/main.go"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(readPage(t, from)), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	goCommand(t, dir, dir, "mod", "edit", "-module=example.org/outside", "-require="+module+"@v0.0.0", "-replace="+module+"="+checkout)
	goCommand(t, dir, dir, "install", "-ldflags=-s -w")

	const want = `1.0.0 has 1 rows in OGC:CRS84
1.1.0 has 2 rows in OGC:CRS84
name
Sants
0001 is safe
orders: [order_id]
`
	if got := newcomer(t, filepath.Join(dir, "outside")); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
