// Package migrations finds a folder of migrations and the catalog that they apply to, from flags,
// iceberg-ops.yaml and the project round the working directory.
package migrations

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/migrate"
	"github.com/firn/firn/project"
)

// ErrSetup means that the options and iceberg-ops.yaml do not say where the migrations or their catalog are, or
// contradict each other.
var ErrSetup = errors.New("cannot set up migrations")

func setupError(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrSetup, fmt.Sprintf(format, args...))
}

// Options say where migrations and their catalog are. Each overrides its key in
// iceberg-ops.yaml. Relative paths start from the working directory.
type Options struct {
	// Catalog is a kind (sqlite, rest, glue, hive or s3tables), or a project's folder.
	Catalog string
	// CatalogName is a catalog in PyIceberg's settings.
	CatalogName string
	// Namespace is one name, or several with commas.
	Namespace         string
	HistoryNamespace  string
	DBPath, Warehouse string
	Dir, Contracts    string
	// Config is the file to read in place of iceberg-ops.yaml.
	Config string
}

// IsCatalogKind reports whether a value of [Options.Catalog] is a kind, and not a folder.
func IsCatalogKind(value string) bool { return slices.Contains(catalogKinds, strings.ToLower(value)) }

var catalogKinds = []string{"sqlite", "rest", "glue", "hive", "s3tables"}

// Workspace is a folder of migrations, and the catalog that they apply to.
type Workspace struct {
	// Dir is the folder's absolute path. It need not exist.
	Dir string
	// Contracts is the folder of contracts, if one is chosen.
	Contracts  string
	Namespaces []string
	// NamespacesChosen is false if there are no namespaces, or only a project's default.
	NamespacesChosen bool
	// Project is set if the catalog is a project's own.
	Project *project.Project
	// Configured is false if nothing but a project's defaults chose the folder and the catalog.
	Configured bool
	// Notices are things that the user should know, such as an unknown key in the file.
	Notices []string

	options  Options  // merged, with absolute paths
	declared []string // the namespaces that the config or the project names
	catalog  catalog.Catalog
}

// Find takes each setting from the options, then from iceberg-ops.yaml, then from the
// project round the working directory. It connects to nothing. The caller must Close the result.
func Find(opts Options) (*Workspace, error) {
	p, err := opts.takeProject()
	if err != nil {
		return nil, err
	}
	chosen, start, top := p != nil, ".", ""
	if chosen {
		start = p.Root
	} else if p, err = project.Find("."); err != nil && !errors.Is(err, project.ErrNoProject) {
		return nil, err
	}
	if p != nil {
		top = p.Root
	}
	var file config
	if opts.Config != "" {
		file, err = readConfig(opts.Config)
	} else {
		file, err = findConfig(start, top)
	}
	if err != nil {
		return nil, err
	}
	w := &Workspace{Notices: file.notices, Configured: opts != Options{} || file.Config != ""}
	if opts, err = opts.over(file.Options, chosen); err != nil {
		return nil, err
	}

	w.NamespacesChosen = opts.Namespace != ""
	base := "."
	if p != nil && opts.Catalog == "" && cmp.Or(opts.CatalogName, collection.Namespace) == collection.Namespace {
		w.Project, base, opts.Namespace = p, p.Root, cmp.Or(opts.Namespace, collection.Namespace)
	}
	if file.Config != "" {
		base = filepath.Dir(file.Config)
	}
	opts.Dir = cmp.Or(opts.Dir, filepath.Join(base, defaultDir))
	paths := []*string{&opts.Dir}
	if opts.Catalog == "sqlite" {
		opts.DBPath = cmp.Or(opts.DBPath, filepath.Join(base, localDataDir, "iceberg_catalog.db"))
		opts.Warehouse = cmp.Or(opts.Warehouse, filepath.Join(base, localDataDir, "iceberg_warehouse"))
		paths = append(paths, &opts.DBPath, &opts.Warehouse)
	}
	for _, path := range paths {
		if *path, err = filepath.Abs(*path); err != nil {
			return nil, err
		}
	}
	if w.declared, err = splitNamespaces(file.Namespace); err != nil {
		return nil, err
	}
	if w.Project != nil {
		w.declared = append(w.declared, collection.Namespace)
	}
	w.Dir, w.Contracts, w.options = opts.Dir, opts.Contracts, opts
	w.Namespaces, err = splitNamespaces(opts.Namespace)
	return w, err
}

// takeProject opens the project if Catalog is a project's folder. Afterwards, Catalog is a kind of catalog or empty.
func (o *Options) takeProject() (*project.Project, error) {
	if o.Catalog == "" || IsCatalogKind(o.Catalog) {
		o.Catalog = strings.ToLower(o.Catalog)
		return nil, nil
	}
	p, err := project.Open(o.Catalog)
	if errors.Is(err, project.ErrNoProject) {
		return nil, setupError("catalog %q is neither a project's folder nor one of %s", o.Catalog, strings.Join(catalogKinds, ", "))
	}
	if err == nil && o.CatalogName != "" {
		return nil, setupError("a project has its own catalog, so --catalog-name cannot go with it")
	}
	o.Catalog = ""
	return p, err
}

// over merges the options with those of the config file. The file's catalog settings apply only if its catalog is the
// chosen one.
func (o Options) over(file Options, projectChosen bool) (Options, error) {
	if !projectChosen && o.Catalog+o.CatalogName == "" {
		o.Catalog, o.CatalogName = file.Catalog, file.CatalogName
	}
	if !projectChosen && (o.Catalog == file.Catalog && o.CatalogName == file.CatalogName || o.Catalog == "sqlite" && file.Catalog+file.CatalogName == "") {
		if o.Warehouse == "" && file.Warehouse != "" && o.Catalog == "sqlite" && !strings.Contains(file.Warehouse, "://") {
			file.Warehouse = beside(file.Config, file.Warehouse)
		}
		o.DBPath, o.Warehouse = cmp.Or(o.DBPath, beside(file.Config, file.DBPath)), cmp.Or(o.Warehouse, file.Warehouse)
	}
	o.Dir, o.Contracts = cmp.Or(o.Dir, beside(file.Config, file.Dir)), cmp.Or(o.Contracts, beside(file.Config, file.Contracts))
	o.Namespace, o.HistoryNamespace = cmp.Or(o.Namespace, file.Namespace), cmp.Or(o.HistoryNamespace, file.HistoryNamespace)
	return o, o.check()
}

// check refuses options that contradict each other.
func (o Options) check() error {
	switch sqlite := o.Catalog == "sqlite"; {
	case sqlite && o.CatalogName != "":
		return setupError("the sqlite catalog is always named local; for one in PyIceberg's settings, give --catalog-name alone")
	case !sqlite && o.DBPath != "":
		return setupError("--db-path (db_path) goes only with --catalog sqlite")
	case sqlite && strings.Contains(o.DBPath, "?"):
		return setupError("PyIceberg cannot open a database whose path holds a \"?\"; choose another --db-path")
	case sqlite && (strings.Contains(o.Warehouse, "://") || strings.ContainsAny(o.Warehouse, "#?")):
		return setupError("the sqlite catalog's --warehouse is a local folder, without \"://\", \"#\" or \"?\"; for an object store, use --catalog-name")
	}
	return nil
}

// beside resolves a path that a config file holds.
func beside(config, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(config), path)
}

// Close releases the catalog's connection.
func (w *Workspace) Close() (err error) {
	if w.catalog != nil {
		err = lake.Close(w.catalog)
	}
	if w.Project != nil {
		err = errors.Join(err, w.Project.Close())
	}
	return err
}

// InUse reports whether there are migrations to report on: either they were configured, or the project's migrations
// folder is not empty.
func (w *Workspace) InUse() bool {
	entries, _ := os.ReadDir(w.Dir) // a folder that cannot be read holds nothing
	return w.Configured || w.Project != nil && slices.ContainsFunc(entries, func(e os.DirEntry) bool { return !strings.HasPrefix(e.Name(), ".") })
}

// RequireDir fails unless the migrations folder exists.
func (w *Workspace) RequireDir() error {
	if !isDir(w.Dir) {
		return setupError("there is no folder %s; make it with 'firn init --migrations-only', or pass --migrations-dir", w.Dir)
	}
	return nil
}

// Catalog opens the catalog, which lasts until Close. It fails if no catalog or namespace is chosen.
func (w *Workspace) Catalog(ctx context.Context) (catalog.Catalog, error) {
	if len(w.Namespaces) == 0 && w.options.Catalog+w.options.CatalogName != "" {
		return nil, setupError("no namespace is chosen; pass --namespace, or set it in %s", configFile)
	}
	return w.Connect(ctx)
}

// Connect is [Workspace.Catalog] for work that needs no namespace.
func (w *Workspace) Connect(ctx context.Context) (cat catalog.Catalog, err error) {
	o := w.options
	switch {
	case w.catalog != nil:
		return w.catalog, nil
	case w.Project == nil && o.Catalog+o.CatalogName == "":
		return nil, setupError("no catalog is chosen; pass --catalog or --catalog-name, or run 'firn init'")
	case o.Catalog == "sqlite":
		cat, err = lake.OpenSQLite(ctx, "local", o.DBPath, o.Warehouse)
	default:
		var settings lake.Settings
		if settings, err = w.catalogSettings(); err == nil {
			cat, err = lake.Open(ctx, cmp.Or(o.CatalogName, o.Catalog, collection.Namespace), settings.Properties())
		}
	}
	if err != nil {
		return nil, err
	}
	w.catalog = cat
	return cat, nil
}

func (w *Workspace) catalogSettings() (settings lake.Settings, err error) {
	o := w.options
	if w.Project != nil {
		settings, err = w.Project.CatalogSettings()
	} else {
		settings, err = lake.LoadSettings(cmp.Or(o.CatalogName, o.Catalog))
	}
	if err != nil {
		return nil, err
	}
	if o.Catalog != "" {
		settings.Set("type", o.Catalog, "--catalog")
	}
	if len(settings) == 0 {
		return nil, fmt.Errorf("no catalog is named %s; describe it in .pyiceberg.yaml or in PYICEBERG_CATALOG__%s__* variables",
			o.CatalogName, strings.ToUpper(o.CatalogName))
	}
	if o.Warehouse != "" {
		settings.Set("warehouse", o.Warehouse, "--warehouse")
	}
	return settings, nil
}

// Runner opens the catalog, and returns a runner for the folder. Of its methods, only History
// works without the folder: see [Workspace.RequireDir].
func (w *Workspace) Runner(ctx context.Context, namespace string, options ...migrate.Option) (*migrate.Runner, error) {
	cat, err := w.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	runner, err := migrate.New(cat, os.DirFS(w.Dir), namespace, append(options, migrate.WithHistoryNamespace(w.historyNamespace(cat)))...)
	if err != nil {
		return nil, setupError("%v", err)
	}
	return runner, nil
}

func (w *Workspace) historyNamespace(cat catalog.Catalog) string {
	if lake.Limits(cat).NoLeadingUnderscore {
		return cmp.Or(w.options.HistoryNamespace, strings.TrimPrefix(migrate.DefaultHistoryNamespace, "_"))
	}
	return cmp.Or(w.options.HistoryNamespace, migrate.DefaultHistoryNamespace)
}

// UpdateSTAC rewrites the STAC of the project's collections after migrations have run.
func (w *Workspace) UpdateSTAC(ctx context.Context, results []migrate.Result) error {
	if w.Project == nil {
		return nil
	}
	changed := map[string]string{}
	for _, result := range results {
		maps.Copy(changed, result.Versions)
	}
	return w.Project.UpdateSTACAfterMigrations(ctx, changed)
}

// Repair is [project.Project.Repair] for the catalog of the migrations.
func (w *Workspace) Repair(ctx context.Context) ([]table.Identifier, error) {
	cat, err := w.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	return lake.Repair(ctx, cat)
}
