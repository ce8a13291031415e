package migrations

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/firn/firn/internal/suggest"
)

// Names shared with iceberg-ops.
const (
	configFile   = "iceberg-ops.yaml"
	localDataDir = "local_data"
	defaultDir   = "migrations"
)

// config is what a config file says. Its Config is empty if there is no file.
type config struct {
	Options
	notices []string
}

// findConfig reads the nearest config file at or above start. It looks no higher than top, if that is set.
func findConfig(start, top string) (config, error) {
	folder, err := filepath.Abs(start)
	if err == nil {
		folder, err = filepath.EvalSymlinks(folder)
	}
	for ; err == nil; folder = filepath.Dir(folder) {
		path := filepath.Join(folder, configFile)
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			return readConfig(path)
		}
		if folder == top || folder == filepath.Dir(folder) {
			break
		}
	}
	return config{}, err
}

func readConfig(path string) (config, error) {
	c := config{Options: Options{Config: path}}
	text, err := os.ReadFile(path)
	if err != nil {
		return c, setupError("%v", err)
	}
	var values map[string]yaml.Node
	if err := yaml.Unmarshal(text, &values); err != nil {
		return c, setupError("%s must hold `key: value` lines: %v", path, err)
	}
	var several string
	keys := map[string]*string{
		"catalog": &c.Catalog, "catalog_name": &c.CatalogName, "namespace": &c.Namespace, "namespaces": &several,
		"history_namespace": &c.HistoryNamespace, "db_path": &c.DBPath, "warehouse": &c.Warehouse,
		"migrations_dir": &c.Dir, "contracts_dir": &c.Contracts,
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		switch node := values[key]; {
		case keys[key] == nil:
			c.notices = append(c.notices, fmt.Sprintf("%s:%d: unknown key %s is ignored%s", path, node.Line, key, suggest.Hint(key, slices.Sorted(maps.Keys(keys)))))
		case node.ShortTag() == "!!null":
		case key == "namespaces":
			var names []string
			if node.Decode(&names) != nil {
				return c, setupError("%s:%d: namespaces must be a list, such as [dev, prod]", path, node.Line)
			}
			several = strings.Join(names, ",")
		case node.ShortTag() != "!!str" || node.Decode(keys[key]) != nil:
			return c, setupError("%s:%d: %s must be a string; put it in quotes", path, node.Line, key)
		}
	}
	if several != "" && c.Namespace != "" {
		return c, setupError("%s has both namespace and namespaces; keep one", path)
	}
	c.Namespace += several
	if c.Catalog = strings.ToLower(c.Catalog); c.Catalog != "" && !IsCatalogKind(c.Catalog) {
		return c, setupError("%s: catalog is one of %s, not %q", path, strings.Join(catalogKinds, ", "), c.Catalog)
	}
	return c, nil
}

func splitNamespaces(list string) (names []string, err error) {
	if list == "" {
		return nil, nil
	}
	for name := range strings.SplitSeq(list, ",") {
		if name = strings.TrimSpace(name); name == "" || slices.Contains(names, name) {
			return nil, setupError("the namespaces %q have an empty or repeated name; write them like dev,staging,prod", list)
		}
		names = append(names, name)
	}
	return names, nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
