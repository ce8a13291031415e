package project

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

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/publish/stac"
	"github.com/firn/firn/migrate"
)

// ErrMigrationSetup means that the options or iceberg-ops.yaml do not say, or contradict
// themselves about, where the migrations or their catalog are.
var ErrMigrationSetup = errors.New("cannot set up migrations")

func setupError(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMigrationSetup, fmt.Sprintf(format, args...))
}

// MigrationOptions say where migrations and their catalog are. Each overrides its key in
// iceberg-ops.yaml. Relative paths start from the working directory.
type MigrationOptions struct {
	// Catalog is a kind (sqlite, rest, glue, hive or s3tables), or a project's folder.
	Catalog string
	// CatalogName is a catalog in PyIceberg's settings.
	CatalogName       string
	Namespace         string
	HistoryNamespace  string
	DBPath, Warehouse string
	Dir               string
	// Config is the file to read in place of iceberg-ops.yaml.
	Config string
}

// IsCatalogKind reports whether a value of [MigrationOptions.Catalog] is a kind, and not a folder.
func IsCatalogKind(value string) bool { return slices.Contains(catalogKinds(), strings.ToLower(value)) }

func catalogKinds() []string { return []string{"sqlite", "rest", "glue", "hive", "s3tables"} }

// Migrations is a folder of migrations, and the catalog that they apply to.
type Migrations struct {
	// Dir is the folder's absolute path. It need not exist.
	Dir       string
	Namespace string
	// Project is set if the catalog is a project's own.
	Project *Project
	// Configured is false if nothing but a project's defaults chose the folder and the catalog.
	Configured bool
	// Notices are things that the user should know, such as an unknown key in the file.
	Notices []string

	options MigrationOptions // merged, with absolute paths
	catalog catalog.Catalog
}

// FindMigrations takes each setting from the options, then from iceberg-ops.yaml, then from the
// project round the working directory. It connects to nothing. The caller must Close the result.
func FindMigrations(opts MigrationOptions) (*Migrations, error) {
	p, err := opts.takeProject()
	if err != nil {
		return nil, err
	}
	chosen, folders := p != nil, []string{}
	if !chosen {
		folders = append(folders, ".")
		if p, err = Find("."); err != nil && !errors.Is(err, ErrNoProject) {
			return nil, err
		}
	}
	if p != nil {
		folders = append(folders, p.Root)
	}
	file, err := findMigrationConfig(opts.Config, folders)
	if err != nil {
		return nil, err
	}
	m := &Migrations{Notices: file.notices, Configured: opts != MigrationOptions{} || file.Config != ""}
	if opts, err = opts.over(file.MigrationOptions, chosen); err != nil {
		return nil, err
	}

	base := "."
	if p != nil && opts.Catalog == "" && cmp.Or(opts.CatalogName, collection.Namespace) == collection.Namespace {
		m.Project, base, opts.Namespace = p, p.Root, cmp.Or(opts.Namespace, collection.Namespace)
	}
	if file.Config != "" {
		base = filepath.Dir(file.Config)
	}
	opts.Dir = cmp.Or(opts.Dir, filepath.Join(base, migrationsDir))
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
	m.Dir, m.Namespace, m.options = opts.Dir, opts.Namespace, opts
	return m, nil
}

// takeProject opens the project that Catalog names, if it names one, and leaves only a kind there.
func (o *MigrationOptions) takeProject() (*Project, error) {
	if o.Catalog == "" || IsCatalogKind(o.Catalog) {
		o.Catalog = strings.ToLower(o.Catalog)
		return nil, nil
	}
	p, err := Open(o.Catalog)
	if errors.Is(err, ErrNoProject) {
		return nil, setupError("catalog %q is neither a project's folder nor one of %s", o.Catalog, strings.Join(catalogKinds(), ", "))
	}
	if err == nil && o.CatalogName != "" {
		return nil, setupError("a project has its own catalog, so --catalog-name cannot go with it")
	}
	o.Catalog = ""
	return p, err
}

// over merges options with those of the file. What the file says about its catalog counts only
// if that is the one chosen.
func (o MigrationOptions) over(file MigrationOptions, projectChosen bool) (MigrationOptions, error) {
	if !projectChosen && o.Catalog+o.CatalogName == "" {
		o.Catalog, o.CatalogName = file.Catalog, file.CatalogName
	}
	if !projectChosen && (o.Catalog == file.Catalog && o.CatalogName == file.CatalogName || o.Catalog == "sqlite" && file.Catalog+file.CatalogName == "") {
		if o.Warehouse == "" && file.Warehouse != "" && o.Catalog == "sqlite" && !strings.Contains(file.Warehouse, "://") {
			file.Warehouse = beside(file.Config, file.Warehouse)
		}
		o.DBPath, o.Warehouse = cmp.Or(o.DBPath, beside(file.Config, file.DBPath)), cmp.Or(o.Warehouse, file.Warehouse)
	}
	o.Dir = cmp.Or(o.Dir, beside(file.Config, file.Dir))
	o.Namespace, o.HistoryNamespace = cmp.Or(o.Namespace, file.Namespace), cmp.Or(o.HistoryNamespace, file.HistoryNamespace)

	switch sqlite := o.Catalog == "sqlite"; {
	case sqlite && o.CatalogName != "":
		return o, setupError("the sqlite catalog is always named local; for one in PyIceberg's settings, give --catalog-name alone")
	case !sqlite && o.DBPath != "":
		return o, setupError("--db-path (db_path) goes only with --catalog sqlite")
	case sqlite && strings.Contains(o.DBPath, "?"):
		return o, setupError("PyIceberg cannot open a database whose path holds a \"?\"; choose another --db-path")
	case sqlite && (strings.Contains(o.Warehouse, "://") || strings.ContainsAny(o.Warehouse, "#?")):
		return o, setupError("the sqlite catalog's --warehouse is a local folder, without \"://\", \"#\" or \"?\"; for an object store, use --catalog-name")
	}
	return o, nil
}

// beside resolves a path that a config file holds.
func beside(config, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(config), path)
}

// Close releases the catalog's connection.
func (m *Migrations) Close() (err error) {
	if m.catalog != nil {
		err = lake.Close(m.catalog)
	}
	if m.Project != nil {
		err = errors.Join(err, m.Project.Close())
	}
	return err
}

// InUse reports whether there is a migrations half to report on: one that was configured, or a
// project's folder that holds something.
func (m *Migrations) InUse() bool {
	entries, _ := os.ReadDir(m.Dir) // a folder that cannot be read holds nothing
	return m.Configured || m.Project != nil && slices.ContainsFunc(entries, func(e os.DirEntry) bool { return !isLitter(e.Name()) })
}

// RequireDir fails unless the migrations folder exists.
func (m *Migrations) RequireDir() error {
	if !isDir(m.Dir) {
		return setupError("there is no folder %s; make it with 'firn init --migrations-only', or pass --migrations-dir", m.Dir)
	}
	return nil
}

// Catalog opens the catalog, which lasts until Close. It fails if no catalog or namespace is chosen.
func (m *Migrations) Catalog(ctx context.Context) (cat catalog.Catalog, err error) {
	o := m.options
	switch {
	case m.catalog != nil:
		return m.catalog, nil
	case m.Project == nil && o.Catalog+o.CatalogName == "":
		return nil, setupError("no catalog is chosen; pass --catalog or --catalog-name, or run 'firn init'")
	case m.Namespace == "":
		return nil, setupError("no namespace is chosen; pass --namespace, or set it in %s", migrationConfigFile)
	case o.Catalog == "sqlite":
		cat, err = lake.OpenSQLite(ctx, "local", o.DBPath, o.Warehouse)
	default:
		var settings lake.Settings
		if settings, err = m.catalogSettings(); err == nil {
			cat, err = lake.Open(ctx, cmp.Or(o.CatalogName, o.Catalog, collection.Namespace), settings.Properties())
		}
	}
	if err != nil {
		return nil, err
	}
	m.catalog = cat
	return cat, nil
}

func (m *Migrations) catalogSettings() (settings lake.Settings, err error) {
	o := m.options
	if m.Project != nil {
		settings, err = m.Project.CatalogSettings()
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
// works without the folder: see [Migrations.RequireDir].
func (m *Migrations) Runner(ctx context.Context, options ...migrate.Option) (*migrate.Runner, error) {
	cat, err := m.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	history := m.options.HistoryNamespace
	if history == "" && lake.Limits(cat).NoLeadingUnderscore {
		history = strings.TrimPrefix(migrate.DefaultHistoryNamespace, "_")
	}
	if history != "" {
		options = append(options, migrate.WithHistoryNamespace(history))
	}
	runner, err := migrate.New(cat, os.DirFS(m.Dir), m.Namespace, options...)
	if err != nil {
		return nil, setupError("%v", err)
	}
	return runner, nil
}

// UpdateSTAC describes anew the project's collections after migrations have run. It looks at
// all that the folder describes, because the last run may have been killed before it could.
func (m *Migrations) UpdateSTAC(ctx context.Context, results []migrate.Result) error {
	p := m.Project
	if p == nil {
		return nil
	}
	changed := map[string]string{}
	for _, result := range results {
		maps.Copy(changed, result.Versions)
	}
	backend, err := p.Backend(ctx)
	if err != nil || backend.Name() != Iceberg {
		return err
	}
	ids, err := backend.Collections(ctx)
	errs := []error{err}
	for _, id := range ids {
		if number, isChanged := changed[id]; isChanged || isFile(p.path(id, stac.CollectionFile)) {
			if err := p.UpdateSTAC(ctx, id); err != nil && isChanged { // check reports on the others
				errs = append(errs, behind(id, number, err))
			}
		}
	}
	return errors.Join(errs...)
}

// Check adds to a check's findings those about the migrations, and the tables that they work on.
func (m *Migrations) Check(ctx context.Context, checked *Checked) error {
	runner, err := m.Runner(ctx)
	if err := cmp.Or(err, m.RequireDir()); err != nil {
		return err
	}
	findings, err := runner.Check(ctx)
	if invalid, ok := errors.AsType[*migrate.FileError](err); ok {
		checked.Findings = append(checked.Findings, Finding{Code: "migration-invalid", Severity: Error, Object: invalid.Path, Message: err.Error()})
		return nil
	}
	for _, f := range findings {
		checked.Findings = append(checked.Findings, Finding{Code: f.Code, Severity: Error, Object: f.Subject, Message: f.Message})
	}
	return err
}
