package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/project"
)

func newInitCommand(a *app) *cobra.Command {
	var opts project.InitOptions
	var migrationsOnly, force bool
	cmd := &cobra.Command{
		Use:     "init [FOLDER]",
		Short:   "Start a project",
		GroupID: groupCommon,
		Long: `Start a project in FOLDER, or in the current folder. No existing file is overwritten.

The project's tables are kept in a SQLite catalog inside the folder. To use a shared catalog
instead, configure one named "portolake" in ~/.pyiceberg.yaml or the environment.

To manage only the schemas of tables that other tools fill, pass --migrations-only. It creates
a folder for migrations and the config file iceberg-ops.yaml.`,
		Example: `  firn init my-catalog
  firn init --title "City data" --license CC-BY-4.0
  firn init --backend file
  firn init --migrations-only --namespace dev,prod --contracts contracts`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if backend := strings.ToLower(opts.Backend); backend != project.Iceberg && backend != project.File {
				return usagef("--backend is iceberg or file, not %q", opts.Backend)
			}
			dir := cmp.Or(argument(args, 0), ".")
			if migrationsOnly {
				return a.initMigrations(cmd, dir, force)
			}
			if force || a.choosesMigrations() {
				return usagef("--force and the flags for migrations go only with --migrations-only")
			}
			p, err := project.Init(cmd.Context(), dir, opts)
			if err != nil {
				return err
			}
			backend := p.Setting("backend", "").Value
			data := object{"path": p.Root, "catalog_file": "catalog.json", "catalog_id": p.ID(), "backend": backend, "logo": nil, "warnings": []string{}}
			return a.show(data, func(out *render.Printer) {
				out.Printf("Started %s in %s, on the %s backend.\n\n", render.Bold.On(p.ID()), p.Root, backend)
				out.Printf("Put each collection's files in a folder of its own there, and add them:\n  firn add boundaries/data.parquet -m \"First import\"\n")
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.Backend, "backend", project.Iceberg, "where versions are kept: iceberg, or file for Portolan's versions.json")
	flags.StringVarP(&opts.Title, "title", "t", "", "the catalog's title (default: from the folder's name)")
	flags.StringVarP(&opts.Description, "description", "d", "", "the catalog's description")
	flags.StringVar(&opts.License, "license", "", "an SPDX id, or \"other\" with --license-url")
	flags.StringVar(&opts.LicenseURL, "license-url", "", "where the licence can be read")
	flags.BoolVar(&migrationsOnly, "migrations-only", false, "set up migrations for an existing catalog, and no collections")
	flags.BoolVarP(&force, "force", "f", false, "with --migrations-only, write iceberg-ops.yaml again")
	flags.StringVar(&a.migrationOptions.Contracts, "contracts", "", "with --migrations-only, the `folder` of contracts to create and use")
	ignoreFlags(flags, "auto")
	refuseFlags(flags, "logo=", "logo-title=")
	return a.migrationFlags(cmd)
}
