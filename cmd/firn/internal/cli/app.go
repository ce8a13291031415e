package cli

import (
	"encoding/json"
	"errors"
	"io"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"
	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/internal/hugepage"
	"github.com/firn/firn/internal/migrations"
	"github.com/firn/firn/project"
)

const (
	defaultMemory = 1_000_000_000
	leastMemory   = 128_000_000
)

// app is one run of the command line: its streams, its global flags and what it has opened.
type app struct {
	args           []string
	stdin          io.Reader
	stdout, stderr io.Writer
	out, log       *render.Printer // results, and everything else
	progress       *render.Progress

	json    bool
	format  string
	verbose bool
	catalog string // a project's folder, or for migrations a kind of catalog
	memory  byteSize

	started bool // the command line was accepted
	data    any  // the result, for the JSON envelope
	opened  *project.Project
	// loadedTable is set if the command's argument names a table, and not a collection.
	loadedTable *table.Table

	migrationState
}

func (a *app) globalFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&a.json, "json", false, "print the result as one JSON object")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "say more")
	flags.StringVar(&a.catalog, "catalog", "", "the project's `folder`; for migrations also a kind: sqlite, rest, glue, hive, s3tables")
	flags.Var(&a.memory, "memory", "memory budget for the whole process")
	flags.StringVar(&a.format, "format", "text", "")
	flags.StringVar(&a.catalog, "portolan-dir", "", "")
	flags.Lookup("format").Hidden = true
	flags.Lookup("portolan-dir").Hidden = true
}

// start runs before every command.
func (a *app) start(cmd *cobra.Command, _ []string) error {
	if err := refuseRepeats(cmd, a.args); err != nil {
		return err
	}
	if a.format != "text" && a.format != "json" {
		return usagef("--format is text or json, not %q", a.format)
	}
	a.json = a.json || a.format == "json"
	if os.Getenv("GOMEMLIMIT") == "" {
		const codeBytes = 60_000_000 // room for the program's code, and for the collector to overshoot
		debug.SetMemoryLimit(int64(a.memory - max(a.memory/5, min(codeBytes, a.memory/3))))
	}
	if a.memory < 400<<20 { // huge pages that are partly used take memory which the collector does not count
		hugepage.Disable()
	}
	const bytesPerCore = 80 << 20 // each core has its own batches and buffers
	if cores := max(int(a.memory/bytesPerCore), 2); cores < runtime.GOMAXPROCS(0) {
		runtime.GOMAXPROCS(cores)
	}
	a.started = true
	a.noteIgnoredFlags(cmd)
	return nil
}

func asksForJSON(args []string) bool { return slices.Contains(hoistFormat(args), "--json") }

// project opens the project that contains the working directory, or the one that --catalog names.
func (a *app) project() (*project.Project, error) {
	if a.opened != nil {
		return a.opened, nil
	}
	open, dir := project.Open, a.catalog
	if dir == "" || migrations.IsCatalogKind(dir) {
		open, dir = project.Find, "."
	}
	p, err := open(dir)
	if err != nil {
		return nil, err
	}
	if err := p.LoadEnv(); err != nil {
		return nil, err
	}
	p.Memory, p.Progress = int64(a.memory), a.progress.Update
	a.opened = p
	return p, nil
}

func (a *app) close() {
	if a.workspace != nil {
		_ = a.workspace.Close()
	}
	if a.opened != nil {
		_ = a.opened.Close() // every commit is already durable
	}
}

// show outputs a command's result. With --json, data goes into the JSON envelope, and otherwise text prints it. A command
// that fails with a partial result calls show and then returns its error.
func (a *app) show(data any, text func(out *render.Printer)) error {
	a.progress.Clear()
	a.data = data
	if !a.json {
		text(a.out)
	}
	return a.out.Err()
}

// warn tells the user something that is not the result.
func (a *app) warn(messages ...string) {
	a.progress.Clear()
	for _, message := range messages {
		a.log.Printf("%s %s\n", render.Yellow.On("Note:"), message)
	}
}

// envelope is Portolan's shape for all JSON output.
type envelope struct {
	Success bool      `json:"success"`
	Command string    `json:"command"`
	Data    any       `json:"data"`
	Errors  []failure `json:"errors,omitempty"`
}

// finish reports how cmd ended and returns the exit code.
func (a *app) finish(cmd *cobra.Command, err error) int {
	result := envelope{Success: err == nil, Command: strings.TrimPrefix(cmd.CommandPath(), "firn "), Data: a.data}
	var f failure
	if err != nil {
		f = describe(err)
		result.Errors = []failure{f}
	}
	switch {
	case a.json && (err != nil || a.data != nil):
		if result.Data == nil {
			result.Data = struct{}{}
		}
		encoder := json.NewEncoder(a.stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(result); err != nil {
			a.log.Printf("Error: %s\n", err)
			return exitFailed
		}
	case err != nil:
		a.log.Printf("%s ", render.Red.On("Error:"))
		a.log.Lines(f.Message)
		if errors.As(err, new(usageError)) {
			a.log.Printf("Run '%s --help' for usage.\n", cmd.CommandPath())
		}
	}
	return f.exit
}

// byteSize is a flag such as "4GB" or "512MiB".
type byteSize int64

func (b *byteSize) String() string { return humanize.Bytes(uint64(*b)) }
func (b *byteSize) Type() string   { return "size" }

func (b *byteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n < leastMemory || n > math.MaxInt64 {
		return errors.New("give a size of at least 128MB, such as 4GB")
	}
	*b = byteSize(n)
	return nil
}
