package proof

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/firn/firn/cmd/firn/internal/cli"
	"github.com/firn/firn/internal/fault"
)

var long = flag.Bool("long", false, "run the long forms")

// childVariable makes the test binary act as firn, with the fault that it names, if any.
const childVariable = "FIRN_PROOF_CHILD"

func TestMain(m *testing.M) {
	if setting, isChild := os.LookupEnv(childVariable); isChild {
		kind, step, _ := strings.Cut(setting, "@")
		in := &injector{kind: faultKind(kind)}
		in.at, _ = strconv.Atoi(step) // there may be none
		fault.Hook = in.hook
		code := cli.Main()
		if in.kind == countSteps {
			fmt.Fprint(os.Stderr, stepsLabel, in.steps)
		}
		os.Exit(code)
	}
	flag.Parse()
	if !*long { // the long models keep too many folders
		_ = os.Setenv("TMPDIR", fastTempDir())
	}
	home, err := os.MkdirTemp("", "firn-proof-") // with no .pyiceberg.yaml in it
	if err := errors.Join(err, os.Setenv("HOME", home), os.Setenv("AWS_EC2_METADATA_DISABLED", "true")); err != nil {
		panic(err)
	}
	defer os.RemoveAll(home)
	m.Run()
}

// fastTempDir is in memory if it can be. A killed process loses nothing that it wrote, synced or not,
// so these tests need not wait for a disk.
func fastTempDir() string {
	if info, err := os.Stat("/dev/shm"); err == nil && info.IsDir() {
		return "/dev/shm"
	}
	return os.TempDir()
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// folder is a project under test. Its collection is "places".
type folder struct {
	t    failer
	root string
}

func newFolder(t failer, parent string) *folder {
	root, err := os.MkdirTemp(parent, "project-")
	f := &folder{t, root}
	f.ok(err)
	f.must("init", root)
	return f
}

func (f *folder) ok(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatalf("%v", err)
	}
}

func (f *folder) path(name string) string { return filepath.Join(f.root, filepath.FromSlash(name)) }

func (f *folder) write(name, content string) string {
	f.ok(errors.Join(os.MkdirAll(filepath.Dir(f.path(name)), 0o777), os.WriteFile(f.path(name), []byte(content), 0o666)))
	return f.path(name)
}

// writePoints writes a CSV asset. Each of the named columns holds its name and the row's id.
func (f *folder) writePoints(key string, ids []int, columns ...string) string {
	text := strings.Join(append([]string{"id", "wkt"}, columns...), ",")
	for _, id := range ids {
		text += fmt.Sprintf("\n%d,POINT (%d %d)", id, id%170, id%80)
		for _, column := range columns {
			text += fmt.Sprint(",", column, id)
		}
	}
	return f.write("places/"+key, text+"\n")
}

// writeMigration writes one that adds the column m<number> to each table.
func (f *folder) writeMigration(number int, tables ...string) {
	up, down := "def upgrade(ctx):\n", "def downgrade(ctx):\n"
	for _, table := range tables {
		up += fmt.Sprintf("    ctx.add_column(%q, \"m%d\", \"string\")\n", table, number)
		down += fmt.Sprintf("    ctx.delete_column(%q, \"m%d\")\n", table, number)
	}
	// Other processes must never see half a file.
	f.ok(os.Rename(f.write("draft", up+down), f.path(fmt.Sprintf("migrations/%04d_column.star", number))))
}

// reply is a command's JSON envelope, with the keys that these tests look at.
type reply struct {
	Success bool
	Errors  []struct{ Type, Message string }
	Data    struct {
		Versions, Pruned []struct {
			Version string
			Current bool
		}
		History     []struct{ Version, Status string }
		Branches    []struct{ Name string }
		Current     string
		Collections []struct {
			SyncState string `json:"sync_state"`
		}
		Count          int
		UpToDate       bool `json:"up_to_date"`
		VersionsPushed int  `json:"total_versions_pushed"`
		Findings       []struct{ Code, Severity, Message string }
	}
}

func (f *folder) arguments(args []string) []string {
	if args[0] == "init" || args[0] == "clone" {
		return append(args, "--json")
	}
	return append(slices.Clip(args), "--json", "--catalog", f.root)
}

// run runs a command in this process.
func (f *folder) run(args ...string) (r reply) {
	f.t.Helper()
	var stdout, stderr bytes.Buffer
	cli.Run(context.Background(), f.arguments(args), nil, &stdout, &stderr)
	if err := json.Unmarshal(stdout.Bytes(), &r); err != nil {
		f.t.Fatalf("firn %q: %v\n%s%s", args, err, &stdout, &stderr)
	}
	return r
}

func (f *folder) must(args ...string) reply {
	f.t.Helper()
	r := f.run(args...)
	if !r.Success {
		f.t.Fatalf("firn %q: %v", args, r.Errors)
	}
	return r
}

// output returns the data of a command that succeeds, as compact JSON.
func (f *folder) output(args ...string) string {
	f.t.Helper()
	var stdout, stderr, data bytes.Buffer
	var r struct{ Data json.RawMessage }
	if cli.Run(context.Background(), f.arguments(args), nil, &stdout, &stderr) != 0 {
		f.t.Fatalf("firn %q: %s%s", args, &stdout, &stderr)
	}
	f.ok(json.Unmarshal(stdout.Bytes(), &r))
	f.ok(json.Compact(&data, r.Data))
	return data.String()
}

// read returns a file's text, or "" if there is no such file.
func (f *folder) read(name string) string {
	text, err := os.ReadFile(f.path(name))
	if !errors.Is(err, fs.ErrNotExist) {
		f.ok(err)
	}
	return string(text)
}

// age makes every file below a folder seem that old.
func (f *folder) age(dir string, age time.Duration) {
	then := time.Now().Add(-age)
	f.ok(filepath.WalkDir(f.path(dir), func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Chtimes(path, then, then))
	}))
}

// spawn runs a command in a process of its own, with a fault if in is not nil.
func (f *folder) spawn(in *injector, args ...string) (r reply, err error) {
	cmd := exec.Command(os.Args[0], f.arguments(args)...)
	cmd.Env = append(os.Environ(), childVariable+"=")
	if in != nil {
		cmd.Env = append(cmd.Env, fmt.Sprint(childVariable, "=", in.kind, "@", in.at))
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, _ := cmd.Output()
	if _, steps, counted := strings.Cut(stderr.String(), stepsLabel); counted {
		in.steps, _ = strconv.Atoi(steps) // the child printed a number
	}
	if in != nil && in.kind == kill && len(out) == 0 && stderr.Len() == 0 {
		return r, nil
	}
	if err := json.Unmarshal(out, &r); err != nil || strings.Contains(stderr.String(), "DATA RACE") {
		return r, fmt.Errorf("firn %q: %s%s", args, out, &stderr)
	}
	return r, nil
}

// versions lists the numbers, with a star after the current one.
func (f *folder) versions() (numbers []string) {
	f.t.Helper()
	for _, v := range f.must("version", "list", "places").Data.Versions {
		if numbers = append(numbers, v.Version); v.Current {
			numbers[len(numbers)-1] += "*"
		}
	}
	return numbers
}

func (f *folder) currentVersion(id string) string {
	var current struct{ Version string }
	f.ok(json.Unmarshal([]byte(f.output("version", "current", id)), &current))
	return current.Version
}

// rows exports a version, or with "" the table as it is.
func (f *folder) rows(version string) (columns []string, rows []map[string]string) {
	f.t.Helper()
	out := filepath.Join(filepath.Dir(f.root), filepath.Base(f.root)+".csv")
	f.must("export", "places", "--version", version, "-o", out)
	columns, rows, err := readRows(out)
	f.ok(err)
	return columns, rows
}

// readRows returns the sorted columns but the geometry, and the rows by id, without their nulls.
func readRows(path string) (columns []string, rows []map[string]string, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	records, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
	if err != nil {
		return nil, nil, err
	}
	for _, record := range records[1:] {
		row := map[string]string{}
		for i, name := range records[0] {
			if name != "geometry" && record[i] != "" {
				row[name] = record[i]
			}
		}
		rows = append(rows, row)
	}
	slices.SortFunc(rows, byID)
	return slices.Sorted(slices.Values(slices.DeleteFunc(records[0], func(name string) bool { return name == "geometry" }))), rows, nil
}

func byID(a, b map[string]string) int { return strings.Compare(a["id"], b["id"]) }

// check fails on any error but a migration that is still to be run.
func (f *folder) check(flags ...string) {
	f.t.Helper()
	r := f.run(append([]string{"check", "--deep"}, flags...)...)
	if !r.Success && len(r.Data.Findings) == 0 {
		f.t.Fatalf("check: %v", r.Errors)
	}
	for _, finding := range r.Data.Findings {
		if finding.Severity == "error" && finding.Code != "migration-pending" && finding.Code != "migration-failed" {
			f.t.Fatalf("check %v: %v", flags, finding)
		}
	}
}
