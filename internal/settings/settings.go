// Package settings reads and changes a project's config.yaml, which the environment overrides.
package settings

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/joho/godotenv"
	"go.yaml.in/yaml/v3"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/suggest"
)

// The settings that Firn acts on, beside those that only the environment holds.
const (
	Backend        = "backend"
	Contract       = "contract"
	Remote         = "remote"
	PublishAuthors = "publish_authors"
	Downloads      = "downloads"
	Basemap        = "basemap"

	collectionsKey = "collections"
)

// File is the path of the settings from the project's root.
const File = ".portolan/config.yaml"

var (
	stored = []string{Backend, Contract, PublishAuthors, Downloads, Basemap}
	// environmentOnly are the settings that would leak if config.yaml were shared.
	environmentOnly = []string{Remote, "profile", "aws_profile", "region", "s3_endpoint", "s3_use_ssl"}
)

// Setting is a value and where it came from.
type Setting struct {
	Value string `json:"value"`
	// Source is "env", "collection", "catalog" or "default". It is empty for a key that is not set.
	Source string `json:"source"`
}

// Settings are those of one project.
type Settings struct {
	root   string
	config *config
}

// Read reads the settings of the project in a folder.
func Read(root string) (*Settings, error) {
	c, err := readConfig(filepath.Join(root, File))
	return &Settings{root, c}, err
}

// Get returns the first value that it finds in: the variable PORTOLAN_<KEY>, the collection's settings (if one is
// given), the project's settings, and the defaults.
func (s *Settings) Get(key, collection string) Setting {
	if value := os.Getenv(Variable(key)); value != "" {
		return Setting{value, "env"}
	}
	if value, ok := s.config.values(collection)[key]; ok && collection != "" {
		return Setting{value, "collection"}
	}
	if value, ok := s.config.values("")[key]; ok {
		return Setting{value, "catalog"}
	}
	if key == Backend {
		return Setting{"file", "default"} // a project that does not say was made by Portolan
	}
	return Setting{}
}

// Flag reads a setting that is true or false, and gives a fallback if it is neither.
func (s *Settings) Flag(key, collection string, fallback bool) bool {
	switch strings.ToLower(s.Get(key, collection).Value) {
	case "true", "1", "yes", "on":
		return true
	case "false", "0", "no", "off":
		return false
	}
	return fallback
}

// All returns every setting that has a value, as [Settings.Get] finds it.
func (s *Settings) All(collection string) map[string]Setting {
	all := map[string]Setting{}
	for _, key := range slices.Concat(stored, environmentOnly,
		slices.Collect(maps.Keys(s.config.values(""))), slices.Collect(maps.Keys(s.config.values(collection)))) {
		if setting := s.Get(key, collection); setting.Source != "" {
			all[key] = setting
		}
	}
	return all
}

// CheckKey refuses a key that config.yaml must not hold. It returns a notice for one that Firn does not use.
func CheckKey(key string) (notice string, err error) {
	switch {
	case key == "" || key == collectionsKey:
		return "", fmt.Errorf("%q cannot be a setting's name", key)
	case slices.Contains(environmentOnly, key):
		return "", fmt.Errorf("%s is not kept in %s, which others may see; set %s in the environment or in .env", key, File, Variable(key))
	case slices.Contains(stored, key):
		return "", nil
	case slices.Contains([]string{"key", "primary_key", "identifier_fields"}, key):
		return "Firn does not use the setting " + key + "; declare a key with 'firn add --key'", nil
	}
	return "Firn does not use the setting " + key + cmp.Or(suggest.Hint(key, stored), "; it uses "+strings.Join(stored, ", ")), nil
}

// Contract returns a collection's contract, or nil if it has none.
func (s *Settings) Contract(id string) (*change.Contract, error) {
	file := s.Get(Contract, id).Value
	if file == "" {
		return nil, nil
	}
	if !filepath.IsAbs(file) {
		file = filepath.Join(s.root, file)
	}
	contract, err := change.LoadContract(file)
	if err != nil {
		return nil, fmt.Errorf("the contract of %s: %w", id, err)
	}
	return contract, nil
}

// LoadEnv fills in the process's unset variables from the project's .env file, if it has one.
func (s *Settings) LoadEnv() error {
	if path := filepath.Join(s.root, ".env"); disk.IsFile(path) && godotenv.Load(path) != nil {
		return fmt.Errorf("%s cannot be read as NAME=value lines", path) // the parser's error would quote secrets
	}
	return nil
}

// Variable names the environment variable that overrides a setting.
func Variable(key string) string {
	return "PORTOLAN_" + strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToUpper(r)
		}
		return '_'
	}, key)
}

// Set stores a setting, for one collection or with "" for the project. The project must be locked.
func (s *Settings) Set(key, value, collection string) error {
	return s.edit(func(c *config) bool {
		c.set(collection, key, value)
		return true
	})
}

// Unset removes a setting, and reports whether there was one. The project must be locked.
func (s *Settings) Unset(key, collection string) (removed bool, err error) {
	err = s.edit(func(c *config) bool {
		removed = c.unset(collection, key)
		return removed
	})
	return removed, err
}

// edit changes config.yaml as it is now on disk, keeping its comments and order.
func (s *Settings) edit(edit func(*config) bool) error {
	c, err := readConfig(filepath.Join(s.root, File))
	if err != nil || !edit(c) {
		return err
	}
	out := bytes.NewBuffer(c.preamble)
	if len(c.top().Content) > 0 || len(c.preamble) == 0 {
		encoder := yaml.NewEncoder(out)
		encoder.SetIndent(2)
		c.top().Style = 0 // "{}" would make all that is added flow on one line
		if err := errors.Join(encoder.Encode(&c.document), encoder.Close()); err != nil {
			return err
		}
	}
	s.config = c
	return disk.WriteFile(filepath.Join(s.root, File), out.Bytes())
}
