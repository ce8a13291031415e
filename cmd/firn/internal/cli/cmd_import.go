package cli

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/internal/icebergops"
	"github.com/firn/firn/internal/migrations"
)

func newImportMigrationsCommand(a *app) *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:     "import-migrations",
		GroupID: groupSchema,
		Short:   "Convert iceberg-ops migrations from Python",
		Long: `Convert the numbered .py files in the migrations folder to Starlark, and move the originals to the
subfolder "imported". The Python is never run. Migrations that are applied stay applied.

A statement that cannot be converted is reported with its file and line. It is replaced by a step
that fails if a run reaches it.`,
		Example: "  firn import-migrations --dry-run\n  firn import-migrations",
		Args:    arguments,
		RunE: func(*cobra.Command, []string) error {
			if o := a.migrationOptions; o != (migrations.Options{Dir: o.Dir, Config: o.Config}) || a.createNamespace {
				return usagef("import-migrations converts the files of every namespace and opens no catalog; it takes only --migrations-dir and --config")
			}
			m, err := a.migrations()
			if err != nil {
				return err
			}
			if err := m.RequireDir(); err != nil {
				return err
			}
			imports, err := icebergops.Import(m.Dir, dryRun)
			if err != nil {
				return err
			}
			data := map[string]any{"dry_run": dryRun, "files": append([]icebergops.Imported{}, imports...)}
			return a.show(data, func(out *render.Printer) { printImports(out, imports, dryRun) })
		},
	}
	cmd.Flags().BoolVarP(&dryRun, "dry-run", "n", false, "report, and change nothing")
	return a.migrationFlags(cmd)
}

func printImports(out *render.Printer, imports []icebergops.Imported, dryRun bool) {
	wrote, moved := "Wrote", "Moved"
	if dryRun {
		wrote, moved = "Would write", "Would move"
	}
	problems := 0
	for _, imported := range imports {
		if imported.Path == "" {
			out.Printf("Skipped %s, which has no class Migration\n", filepath.Base(imported.Original))
		} else {
			out.Printf("%s %s\n", wrote, shortPath(imported.Path))
		}
		for _, problem := range imported.Problems {
			out.Printf("  %s:%d: %s %s\n", filepath.Base(imported.Original), problem.Line, render.Yellow.On("not converted:"), problem.Reason)
			problems++
		}
	}
	if len(imports) == 0 {
		out.Printf("No Python migrations to import.\n")
		return
	}
	out.Printf("%s %s to the subfolder imported.\n", moved, render.Count(len(imports), "Python file"))
	if problems > 0 {
		out.Printf("%s must be written by hand. Until then, a run that needs one fails and changes nothing.\n", render.Count(problems, "statement"))
	}
}

// shortPath shortens a path that lies below the working directory.
func shortPath(path string) string {
	dir, _ := os.Getwd() // without it, the path stays as it is
	if relative, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return path
}
