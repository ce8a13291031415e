package worktree

import (
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/firn/firn/internal/disk"
)

func TestRulesMeanWhatTheyDoInGit(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("no Git to compare with")
	}
	root := t.TempDir()
	git := func(input string, args ...string) string {
		cmd := exec.Command("git", append([]string{"-C", root, "-c", "core.excludesFile=", "-c", "core.quotePath=false"}, args...)...)
		cmd.Stdin = strings.NewReader(input)
		out, _ := cmd.Output() // check-ignore exits 1 if nothing is ignored
		return string(out)
	}
	git("", "init")
	files := []string{"a.csv", "s/a.csv", "s/b.gpkg", "s/old/a.csv", "s/old/deep/c.txt", "t/s/a.csv", "t/{x}.csv", "t/#1 é.csv", "t/old"}
	for _, file := range files {
		if err := disk.WriteFile(path.Join(root, file), nil); err != nil {
			t.Fatal(err)
		}
	}
	lines := rapid.SliceOfN(rapid.SampledFrom([]string{
		"*.csv", "!a.csv", "/a.csv", "s/a.csv", "old/", "old", "!old/", "s/**", "!s/old/a.csv", "**/s/*.csv", "s/**/c.txt", "[!a].*", "?.gpkg",
		"{x}.csv", `\#1*`, "#*.csv", "b.gpkg  ", "*", "!*/", "/s", "deep/c.txt", "a.csv\r",
	}), 0, 4)
	rapid.Check(t, func(t *rapid.T) {
		for _, dir := range []string{".", "s"} {
			text := []byte(strings.Join(lines.Draw(t, dir), "\n") + "\n")
			for _, name := range []string{".gitignore", IgnoreFile} {
				if err := os.WriteFile(path.Join(root, dir, name), text, 0o666); err != nil {
					t.Fatal(err)
				}
			}
		}
		tree := &Tree{Root: root}
		got := slices.DeleteFunc(slices.Clone(files), func(file string) bool { return !tree.isListed(file, false) })
		if want := strings.TrimSpace(git(strings.Join(files, "\n"), "check-ignore", "--stdin")); strings.Join(got, "\n") != want {
			t.Fatalf("ignored %q, and Git %q", got, want)
		}
	})
}

func TestTheRuleForAFileIgnoresOnlyThat(t *testing.T) {
	for _, file := range []string{"s/a*.csv", "s/[a].csv", "s/a?.csv", `s/a\b.csv`, "s/{a,b}.csv", "s/a.csv ", "!s/#a.csv"} {
		r := parseRules(ruleFor(file))[0]
		if r.negated || !r.matches(file, false) || r.matches("s/a.csv", false) || r.matches("s/ab.csv", false) {
			t.Errorf("%q gives %+v", file, r)
		}
	}
}

func TestFoldersGetIDs(t *testing.T) {
	for dir, want := range map[string]string{
		"roads": "roads", "env/air_2": "env/air_2", "a--b": "a--b", "Land Use": "land-use", "Zones d'été": "zones-d-ete", "Env Data/Straße (alt)": "env-data/strasse-alt",
	} {
		if got := ID(dir); got != want {
			t.Errorf("%q gives %q, want %q", dir, got, want)
		}
	}
	if roads, buildings := ID("Дороги 2024"), ID("Здания 2024"); roads == buildings || !strings.HasPrefix(roads, "2024-c") {
		t.Errorf("two names in another alphabet give %q and %q", roads, buildings)
	}
}
