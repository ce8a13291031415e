// Package cli is Firn's command line. A command parses its flags, calls one library function and
// shows the result.
package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/internal/iceberg/lake"
	_ "github.com/firn/firn/lake/cloud" // the catalogs and stores beyond SQLite and local files
	"github.com/firn/firn/project"
)

// version is the newest heading of CHANGELOG.md, so that every kind of build reports the same.
const version = "0.2.0-dev"

// The headings of "firn --help".
const (
	groupCommon  = "common"
	groupData    = "data"
	groupRead    = "read"
	groupSchema  = "schema"
	groupShare   = "share"
	groupProject = "project"
)

// Main runs the process's command line and returns its exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second Ctrl-C kills
	return Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

// Run runs one command line, and returns its exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{
		args: hoistFormat(args), stdin: stdin, stdout: stdout, stderr: stderr,
		out: render.NewPrinter(stdout), log: render.NewPrinter(stderr),
		progress: render.NewProgress(stderr), memory: defaultMemory,
	}
	root := newRoot(a)
	root.SetArgs(a.args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	a.progress.Clear()
	a.close()
	if err != nil && !a.started { // cobra refused the command line
		err = usageError{err}
	}
	a.json = a.json || err != nil && asksForJSON(args) // flags after a bad one are not parsed
	if err != nil && ctx.Err() != nil && !errors.Is(err, lake.ErrUnknownOutcome) {
		if partial, ok := errors.AsType[*project.PartialError](err); ok {
			partial.Err = errInterrupted
		} else {
			err = errInterrupted
		}
	}
	return a.finish(cmd, err)
}

// configureCobra sets cobra's globals, which commands that run at the same time share.
var configureCobra = sync.OnceFunc(func() {
	cobra.AddTemplateFunc("flagUsages", flagUsages)
	cobra.EnableCommandSorting = false
})

func newRoot(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "firn",
		Short: "Version control for Apache Iceberg tables",
		Long: `Firn is version control for Apache Iceberg tables. Keep your data files in folders, edit them with
any tool, and record each change as a version that you can compare, merge or roll back.
Firn also changes the schemas of tables, with migrations that you can review first.

Run 'firn COMMAND --help' to learn about a command.`,
		Example: `  firn init my-catalog && cd my-catalog
  firn add boundaries/data.parquet -m "First import"
  firn diff boundaries -o changes.html
  firn log boundaries
  firn export boundaries -o out.parquet`,
		Version:           version,
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.start,
	}
	root.SetVersionTemplate("firn {{.Version}}\n")
	root.Flags().Bool("version", false, "print Firn's version")
	root.Flags().Bool("create-namespace", false, "") // declared here so that cobra knows it takes no value before a command's name
	root.Flags().Lookup("create-namespace").Hidden = true
	root.SetUsageTemplate(usageTemplate)
	root.SetFlagErrorFunc(explainFlagError)
	a.globalFlags(root.PersistentFlags())
	root.AddGroup(
		&cobra.Group{ID: groupCommon, Title: "Everyday commands:"},
		&cobra.Group{ID: groupData, Title: "Manage versions:"},
		&cobra.Group{ID: groupRead, Title: "Read data:"},
		&cobra.Group{ID: groupSchema, Title: "Migrate schemas:"},
		&cobra.Group{ID: groupShare, Title: "Publish and scale out:"},
		&cobra.Group{ID: groupProject, Title: "Look after a project:"},
	)
	configureCobra()
	return parent(root, append(withAuthorFlags(commands(a)), unsupportedCommands()...)...)
}

// hoistFormat turns Portolan's leading "--format json" into --json, because some commands have
// a --format of their own.
func hoistFormat(args []string) []string {
	switch {
	case len(args) > 1 && args[0] == "--format" && args[1] == "json":
		return append([]string{"--json"}, args[2:]...)
	case len(args) > 0 && args[0] == "--format=json":
		return append([]string{"--json"}, args[1:]...)
	}
	return args
}
