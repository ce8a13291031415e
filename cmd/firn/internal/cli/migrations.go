package cli

import (
	"context"
	"errors"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/firn/firn/internal/migrations"
	"github.com/firn/firn/migrate"
	"github.com/firn/firn/project"
)

// migrationState is what the commands that cover migrations keep in the app.
type migrationState struct {
	migrationOptions migrations.Options
	createNamespace  bool
	replay           bool // of "firn check"
	workspace        *migrations.Workspace
}

// migrationFlags gives a command the flags that find migrations and their catalog. Like the
// global ones, they may come before the command's name.
func (a *app) migrationFlags(cmd *cobra.Command) *cobra.Command {
	flags, o := pflag.NewFlagSet("", pflag.ContinueOnError), &a.migrationOptions
	flags.StringVar(&o.CatalogName, "catalog-name", "", "use the catalog of this `name` in PyIceberg's settings")
	flags.StringVar(&o.Namespace, "namespace", "", "the `namespace` that migrations apply to, or several with commas")
	flags.BoolVar(&a.createNamespace, "create-namespace", false, "create the namespace even if its name looks like a typo for another")
	flags.StringVar(&o.DBPath, "db-path", "", "the sqlite catalog's `file` (default local_data/iceberg_catalog.db)")
	flags.StringVar(&o.Warehouse, "warehouse", "", "the `location` of new tables")
	flags.StringVar(&o.Dir, "migrations-dir", "", "the `folder` of migrations (default migrations)")
	flags.StringVar(&o.HistoryNamespace, "history-namespace", "", "the `namespace` of the history table (default "+migrate.DefaultHistoryNamespace+")")
	flags.StringVar(&o.Config, "config", "", "the `file` with these settings (default iceberg-ops.yaml)")
	flags.VisitAll(func(flag *pflag.Flag) { flag.Annotations = map[string][]string{findsMigrations: nil} })
	cmd.Flags().AddFlagSet(flags)
	return cmd
}

// migrations finds the migrations folder and its catalog.
func (a *app) migrations() (*migrations.Workspace, error) {
	if a.workspace == nil {
		opts := a.migrationOptions
		opts.Catalog = a.catalog
		w, err := migrations.Find(opts)
		if err != nil {
			return nil, err
		}
		if w.Project != nil {
			if err := w.Project.LoadEnv(); err != nil {
				return nil, err
			}
		}
		a.warn(w.Notices...)
		a.workspace = w
	}
	return a.workspace, nil
}

// projectAndMigrations opens both, for the commands that cover both. One of them may be nil.
func (a *app) projectAndMigrations() (*project.Project, *migrations.Workspace, error) {
	if a.replay { // a replay must work without credentials, so do not open the project
		w, err := a.migrations()
		return nil, w, err
	}
	p, projectErr := a.project()
	if projectErr != nil && !errors.Is(projectErr, project.ErrNoProject) {
		return nil, nil, projectErr
	}
	if projectErr != nil && a.catalog != "" && !migrations.IsCatalogKind(a.catalog) && a.migrationOptions == (migrations.Options{}) {
		return nil, nil, projectErr
	}
	w, err := a.migrations()
	if err != nil || w.InUse() {
		return p, w, err
	}
	return p, nil, projectErr
}

// refuseMigrationFlags stops a command on one collection, which does not look at migrations, from ignoring their flags.
func (a *app) refuseMigrationFlags(collection string) error {
	if collection != "" && (a.migrationOptions != (migrations.Options{}) || a.createNamespace) {
		return usagef("the flags of migrations do not apply to one collection; leave out either them or %s", collection)
	}
	return nil
}

// reduceGC makes the garbage collector run less often. Work on many tables or commits has a small heap, and would otherwise
// spend a fifth of its time collecting.
func reduceGC() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(400)
	}
}

// runners returns a runner for each chosen namespace. Their folder must exist, unless they will read no file.
func (a *app) runners(ctx context.Context, readFiles bool, options ...migrate.Option) (runners []*migrate.Runner, err error) {
	w, err := a.migrations()
	if err != nil {
		return nil, err
	}
	if _, err := w.Catalog(ctx); err != nil {
		return nil, err
	}
	if err := w.RequireDir(); err != nil && readFiles {
		return nil, err
	}
	notices, err := w.CheckNamespaces(ctx, a.createNamespace)
	if err != nil {
		return nil, err
	}
	a.warn(notices...)
	options = append(options, migrate.WithNotices(func(notice string) { a.warn(notice) }))
	for _, namespace := range w.Namespaces {
		runner, err := w.Runner(ctx, namespace, options...)
		if err != nil {
			return nil, err
		}
		runners = append(runners, runner)
	}
	return runners, nil
}

// soleRunner returns the runner for a command that works on one namespace. If the config lists several, it fails unless
// first is set, and then takes the first.
func (a *app) soleRunner(ctx context.Context, readFiles, first bool) (*migrate.Runner, error) {
	runners, err := a.runners(ctx, readFiles)
	if err != nil {
		return nil, err
	}
	if len(runners) > 1 && (!first || a.migrationOptions.Namespace != "") {
		return nil, usagef("this works on one namespace at a time; give --namespace one of %s", strings.Join(a.workspace.Namespaces, ", "))
	}
	return runners[0], nil
}

// byNamespace is a command's data: that of its one namespace, or a list if there are several.
func (a *app) byNamespace(each []object) object {
	if len(a.workspace.Namespaces) == 1 && len(each) == 1 {
		return each[0]
	}
	return object{"namespaces": orEmpty(each)}
}
