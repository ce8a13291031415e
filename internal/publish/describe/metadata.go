package describe

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/publish/stac"
)

// MetadataFile is where people describe a project or a collection, from its folder.
const MetadataFile = ".portolan/metadata.yaml"

// Metadata is the part of a .portolan/metadata.yaml that STAC has a place for.
type Metadata struct {
	Title, Description, License string
	LicenseURL                  string `yaml:"license_url"`
	Keywords                    []string
	Providers                   []stac.Provider
	Contact                     struct{ Name, Email string }
	Credits                     stac.Credits `yaml:",inline"`
}

// ReadMetadata reads the metadata.yaml of one folder. A missing file gives empty metadata.
func ReadMetadata(root, dir string) (m Metadata, err error) {
	text, err := os.ReadFile(filepath.Join(root, dir, MetadataFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return m, err
	}
	if err := yaml.Unmarshal(text, &m); err != nil {
		return m, fmt.Errorf("%s: %w", path.Join(dir, MetadataFile), err)
	}
	return m, nil
}

// About merges the metadata.yaml files from the root down to a collection. A title and a description are not inherited.
func About(root, own string) (stac.About, error) {
	var about stac.About
	var host stac.Provider
	for dir := own; ; dir = path.Dir(dir) {
		m, err := ReadMetadata(root, dir)
		if err != nil {
			return about, err
		}
		about.Credits = about.Credits.Or(m.Credits)
		if dir == own {
			about.Title, about.Description = m.Title, m.Description
			if name := path.Base(own); collection.CheckID(name) != nil { // its id has lost the spelling
				about.Title = cmp.Or(m.Title, name)
			}
		}
		if about.License == "" {
			about.License, about.LicenseURL = m.License, cmp.Or(about.LicenseURL, m.LicenseURL)
		}
		if len(about.Keywords) == 0 {
			about.Keywords = m.Keywords
		}
		if len(about.Providers) == 0 {
			about.Providers = slices.DeleteFunc(m.Providers, func(p stac.Provider) bool { return p.Name == "" })
		}
		if host.Name == "" {
			host = stac.Provider{Name: m.Contact.Name, Email: m.Contact.Email, Roles: []string{"host"}}
		}
		if dir == "." {
			about.Providers = hostLast(about.Providers, host)
			return about, nil
		}
	}
}

// hostLast orders providers as STAC asks. The contact is the host where none is named.
func hostLast(providers []stac.Provider, contact stac.Provider) []stac.Provider {
	i := slices.IndexFunc(providers, func(p stac.Provider) bool { return slices.Contains(p.Roles, "host") })
	if i >= 0 {
		return slices.Concat(providers[:i], providers[i+1:], providers[i:i+1])
	}
	if len(providers) > 0 && contact.Name != "" {
		return append(providers, contact)
	}
	return providers
}
