package migrations

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/firn/firn/internal/disk"
)

const ignoreMarker = "# iceberg-ops local data"

// Init sets up a folder for migrations only. It creates the folders for migrations and contracts, writes
// the options to iceberg-ops.yaml, and adds the local catalog to .gitignore. With force it overwrites an
// existing config. It returns the paths that it wrote.
func Init(dir string, opts Options, force bool) (written []string, err error) {
	config := cmp.Or(opts.Config, filepath.Join(dir, configFile))
	if opts.Config != "" && dir != "." {
		return nil, setupError("give either a folder or --config, which has its own")
	}
	opts.Config = ""
	text, err := configText(config, opts)
	if err != nil {
		return nil, err
	}
	old, err := os.ReadFile(config)
	keep := err == nil && !force
	if keep && opts != (Options{}) && string(old) != text {
		return nil, setupError("%s exists already; edit it, or pass --force to write it again from these flags", config)
	}
	for _, folder := range []string{cmp.Or(opts.Dir, filepath.Join(filepath.Dir(config), defaultDir)), opts.Contracts} {
		if folder == "" || isDir(folder) {
			continue
		}
		if err := disk.MkdirAll(folder); err != nil {
			return nil, err
		}
		written = append(written, filepath.Clean(folder)+string(filepath.Separator))
	}
	if !keep {
		if err := disk.WriteFile(config, []byte(text)); err != nil {
			return nil, err
		}
		written = append(written, config)
	}

	ignore := filepath.Join(filepath.Dir(config), ".gitignore")
	rules, err := os.ReadFile(ignore)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if strings.Contains(string(rules), ignoreMarker) {
		return written, nil
	}
	if len(rules) > 0 {
		rules = []byte(strings.TrimSuffix(string(rules), "\n") + "\n\n")
	}
	return append(written, ignore), disk.WriteFile(ignore, append(rules, ignoreMarker+"\n"+localDataDir+"/\n"...))
}

// configText writes each option that is set as a key, and shows the others in comments.
func configText(config string, o Options) (string, error) {
	if o.Catalog = strings.ToLower(o.Catalog); o.Catalog+o.CatalogName == "" {
		o.Catalog = "sqlite"
	} else if o.Catalog != "" && !IsCatalogKind(o.Catalog) {
		return "", setupError("--catalog is one of %s, not %q", strings.Join(catalogKinds, ", "), o.Catalog)
	}
	namespaces, err := splitNamespaces(cmp.Or(o.Namespace, "default"))
	if err := cmp.Or(err, o.check()); err != nil {
		return "", err
	}
	paths := []*string{&o.Dir, &o.Contracts, &o.DBPath}
	if o.Catalog == "sqlite" {
		paths = append(paths, &o.Warehouse)
	}
	for _, path := range paths {
		if *path, err = relativeTo(filepath.Dir(config), *path); err != nil {
			return "", err
		}
	}

	var text strings.Builder
	text.WriteString("# Where Firn's migration commands work. A flag overrides the key of the same name.\n" +
		"# Relative paths start from this file's folder.\n\n")
	line := func(key string, value any, example string) {
		if value == "" {
			text.WriteString("# " + key + ": " + example + "\n")
			return
		}
		encoded, _ := yaml.Marshal(map[string]any{key: value}) // strings always encode
		text.Write(encoded)
	}
	line("catalog", o.Catalog, strings.Join(catalogKinds, " or "))
	line("catalog_name", o.CatalogName, "production  # a catalog in PyIceberg's settings, in place of the catalog line")
	if len(namespaces) == 1 {
		line("namespace", namespaces[0], "")
		line("namespaces", "", "[dev, staging, prod]  # several, in place of the namespace line")
	} else {
		line("namespaces", namespaces, "")
	}
	line("contracts_dir", o.Contracts, "contracts")
	line("migrations_dir", o.Dir, defaultDir)
	line("db_path", o.DBPath, "local_data/iceberg_catalog.db")
	line("warehouse", o.Warehouse, "local_data/iceberg_warehouse")
	line("history_namespace", o.HistoryNamespace, "_iceberg_ops")
	return text.String(), nil
}

// relativeTo writes a path as a config file in a folder must hold it.
func relativeTo(folder, path string) (string, error) {
	if path == "" || filepath.IsAbs(path) {
		return path, nil
	}
	folder, folderErr := filepath.Abs(folder)
	path, err := filepath.Abs(path)
	if err := cmp.Or(folderErr, err); err != nil {
		return "", err
	}
	path, err = filepath.Rel(folder, path)
	return filepath.ToSlash(path), err
}
