package lake

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/firn/firn/internal/iceberg/storage"
)

const settingsFile = ".pyiceberg.yaml"

// A Setting is one property of a catalog. Its Value may be a secret: show [Setting.Masked].
type Setting struct {
	Key    string
	Value  string
	Source string // the environment variable or file that gave it, or what Set or Default was told
}

// Settings are the properties of one catalog, by key, under PyIceberg's names.
type Settings map[string]Setting

// LoadSettings reads the catalog's properties as PyIceberg does: PYICEBERG_CATALOG__<NAME>__<KEY>
// overrides, key by key, the first .pyiceberg.yaml in $PYICEBERG_HOME, the home folder or the
// working directory. Nested YAML keys are joined with dots. A catalog that is named nowhere has no settings.
func LoadSettings(name string) (Settings, error) {
	name = strings.ToLower(name)
	settings := Settings{}
	home, _ := os.UserHomeDir()
	workingDir, _ := os.Getwd()
	for _, dir := range []string{os.Getenv("PYICEBERG_HOME"), home, workingDir} {
		if dir == "" {
			continue
		}
		found, err := settings.readFile(filepath.Join(dir, settingsFile), name)
		if err != nil {
			return nil, err
		}
		if found {
			break
		}
	}
	for _, entry := range os.Environ() {
		variable, value, _ := strings.Cut(entry, "=")
		path, ok := strings.CutPrefix(strings.ToLower(variable), "pyiceberg_catalog__")
		catalog, key, _ := strings.Cut(path, "__")
		if ok && key != "" && dashed(catalog) == dashed(name) {
			settings.read(dashed(strings.ReplaceAll(key, "__", ".")), value, variable)
		}
	}
	return settings, nil
}

// read takes an empty value for none, except that of a header, where it turns the header off.
func (s Settings) read(key, value, source string) {
	if value != "" || strings.HasPrefix(key, "header.") {
		s.Set(key, value, source)
	}
}

func dashed(s string) string { return strings.ReplaceAll(s, "_", "-") }

// readFile reports whether the file exists and holds anything, for this catalog or another.
func (s Settings) readFile(path, name string) (bool, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		if strings.Contains(err.Error(), "anchor") { // the message would quote the value
			err = errors.New("a value starts with * but names no anchor; put it in quotes")
		}
		return false, fmt.Errorf("%s: %w", path, err)
	}
	if len(document.Content) == 0 {
		return false, nil
	}
	node := document.Content[0]
	for _, key := range []string{"catalog", name} {
		entries, err := mapping(node)
		if err != nil {
			return false, fmt.Errorf("%s: %w", path, err)
		}
		if node = entries[key]; node == nil {
			return true, nil
		}
	}
	if err := s.addMapping(node, "", path); err != nil {
		return false, fmt.Errorf("%s: %w", path, err)
	}
	return true, nil
}

// addMapping keeps values as they were typed, so that 0123 or 1e3 in a password stays text.
func (s Settings) addMapping(node *yaml.Node, prefix, source string) error {
	const deepest = 8 // also ends an alias that contains itself
	entries, err := mapping(node)
	if err != nil {
		return err
	}
	if strings.Count(prefix, ".") > deepest {
		return fmt.Errorf("line %d: settings are nested more than %d deep", node.Line, deepest)
	}
	for key, value := range entries {
		switch value.Kind {
		case yaml.MappingNode:
			if err := s.addMapping(value, prefix+key+".", source); err != nil {
				return err
			}
		case yaml.SequenceNode:
			var items []string
			for _, item := range value.Content {
				items = append(items, item.Value)
			}
			s.Set(prefix+key, strings.Join(items, ","), source)
		default:
			s.read(prefix+key, value.Value, source)
		}
	}
	return nil
}

// mapping lists a node's entries by lower-cased key. Its error never quotes a value.
func mapping(node *yaml.Node) (map[string]*yaml.Node, error) {
	if node.Kind != yaml.MappingNode && node.Tag != "!!null" {
		return nil, fmt.Errorf("line %d: expected indented `key: value` lines", node.Line)
	}
	entries := map[string]*yaml.Node{}
	for pair := range slices.Chunk(node.Content, 2) {
		entries[strings.ToLower(pair[0].Value)] = cmp.Or(pair[1].Alias, pair[1])
	}
	return entries, nil
}

// Set gives a key its value, whatever it had.
func (s Settings) Set(key, value, source string) {
	s[key] = Setting{Key: key, Value: value, Source: source}
}

// Default gives a key a value only if it has none. Its source is "default".
func (s Settings) Default(key, value string) {
	if _, ok := s[key]; !ok {
		s.Set(key, value, "default")
	}
}

// Properties returns the plain values, secrets included, for opening the catalog.
func (s Settings) Properties() map[string]string {
	props := make(map[string]string, len(s))
	for key, setting := range s {
		props[key] = setting.Value
	}
	return props
}

// Masked lists the settings by key, with secrets hidden, for display.
func (s Settings) Masked() []Setting {
	list := make([]Setting, 0, len(s))
	for _, key := range slices.Sorted(maps.Keys(s)) {
		list = append(list, s[key].Masked())
	}
	return list
}

// Masked returns the setting with its value, or the secret parts of a URI, hidden.
func (s Setting) Masked() Setting {
	if storage.IsSecret(s.Key) {
		s.Value = storage.Mask
	} else {
		s.Value = storage.MaskURI(s.Value)
	}
	return s
}

// CatalogType returns the kind of catalog that properties describe: their type, or else what the
// uri implies ("rest", "hive" or "sql"). It is empty when they say neither.
func CatalogType(props map[string]string) string {
	uri := strings.ToLower(props["uri"])
	switch {
	case props["type"] != "":
		return strings.ToLower(props["type"])
	case strings.HasPrefix(uri, "http"):
		return "rest"
	case strings.HasPrefix(uri, "thrift"):
		return "hive"
	case strings.HasPrefix(uri, "sqlite"), strings.HasPrefix(uri, "postgres"):
		return "sql"
	}
	return ""
}
