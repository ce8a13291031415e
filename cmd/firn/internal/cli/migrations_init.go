package cli

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/internal/migrations"
)

// choosesMigrations reports whether any flag that finds migrations or their catalog was given.
func (a *app) choosesMigrations() bool {
	return a.migrationOptions != (migrations.Options{}) || a.catalog != "" || a.createNamespace
}

// initMigrations is "firn init --migrations-only".
func (a *app) initMigrations(cmd *cobra.Command, dir string, force bool) error {
	for _, name := range []string{"backend", "title", "description", "license", "license-url", "create-namespace"} {
		if cmd.Flags().Changed(name) {
			return usagef("--%s does not go with --migrations-only, which writes just the config and the folder", name)
		}
	}
	opts := a.migrationOptions
	opts.Catalog = a.catalog
	written, err := migrations.Init(dir, opts, force)
	if err != nil {
		return err
	}
	return a.show(object{"written": orEmpty(written)}, func(out *render.Printer) {
		for _, path := range written {
			out.Printf("Wrote %s\n", path)
		}
		switch {
		case len(written) == 0:
			out.Printf("Migrations are set up already; --force writes the config again.\n")
		case opts.Contracts != "":
			out.Printf("\nDescribe each table in %s, or let 'firn inspect --all' do so. Then write a first migration:\n  firn revision -m baseline --autogenerate\n",
				filepath.Join(opts.Contracts, "TABLE.yaml"))
		default:
			out.Printf("\nCheck the catalog and namespace in the config, and write a first migration:\n  firn revision -m \"create orders\"\n")
		}
	})
}
