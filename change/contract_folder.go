package change

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// OtherNamespaces is the key, in a property's values by namespace, that applies to every namespace not listed.
const OtherNamespaces = "*"

// ValueIn picks a namespace's value of a property. If there is none, the property is left alone there.
func ValueIn(values map[string]*string, namespace string) (value *string, ok bool) {
	if value, ok = values[namespace]; !ok {
		value, ok = values[OtherNamespaces]
	}
	return value, ok
}

// In returns the contract for one namespace, with that namespace's NamespaceProperties merged into Properties.
func (c *Contract) In(namespace string) *Contract {
	resolved := *c
	resolved.Properties, resolved.NamespaceProperties = map[string]*string{}, nil
	maps.Copy(resolved.Properties, c.Properties)
	for key, values := range c.NamespaceProperties {
		if value, ok := ValueIn(values, namespace); ok {
			resolved.Properties[key] = value
		}
	}
	return &resolved
}

// ContractFiles lists the .yaml, .yml and .json files directly in a folder, by the table that each is named after.
func ContractFiles(dir string) (map[string]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot read the contracts: %w", err)
	}
	files := map[string]string{}
	for _, entry := range entries {
		ext, path := filepath.Ext(entry.Name()), filepath.Join(dir, entry.Name())
		if entry.IsDir() || strings.HasPrefix(entry.Name(), ".") || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(ext)) {
			continue
		}
		table := strings.TrimSuffix(entry.Name(), ext)
		if other, ok := files[table]; ok {
			return nil, &ContractError{File: path, Reason: other + " describes the same table; keep one"}
		}
		files[table] = path
	}
	return files, nil
}

// LoadContracts reads the [ContractFiles] of a folder, which must have some.
func LoadContracts(dir string) (map[string]*Contract, error) {
	files, err := ContractFiles(dir)
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s holds no contracts; write TABLE.yaml there, or run 'firn inspect --all -o %[1]s'", dir)
	}
	tables := slices.Sorted(maps.Keys(files))
	loaded, errs := make([]*Contract, len(tables)), make([]error, len(tables))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, table := range tables {
		group.Go(func() error {
			loaded[i], errs[i] = LoadContract(files[table])
			return nil
		})
	}
	_ = group.Wait() // the first error by name is reported, whichever goroutine met it
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	contracts := make(map[string]*Contract, len(tables))
	for i, table := range tables {
		contracts[table] = loaded[i]
	}
	return contracts, nil
}
