// Package icebergops takes over a project of iceberg-ops, by converting its Python migrations.
package icebergops

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/icebergops/pyimport"
	"github.com/firn/firn/internal/star"
	"github.com/firn/firn/migrate"
)

// importedFolder is where [Import] keeps the Python files.
const importedFolder = "imported"

// An Imported is one iceberg-ops migration that [Import] converted.
type Imported struct {
	// Original is where the Python file is kept.
	Original string `json:"original"`
	// Path is the Starlark file. It is empty if the Python file has no migration, so that iceberg-ops skipped it too.
	Path string `json:"path,omitempty"`
	// Problems lists the statements that could not be converted. A step that needs one of them fails when it is run.
	Problems []ImportProblem `json:"problems,omitempty"`

	from    string
	content []byte
}

// An ImportProblem is a statement of a Python file that was not converted.
type ImportProblem struct {
	Line   int    `json:"line"`
	Reason string `json:"reason"`
}

// Import converts the iceberg-ops migrations in dir and its namespaces' subfolders to Starlark without running them,
// and moves the originals to dir/imported. Numbers stay the same, so history carries on.
//
// It changes nothing if dryRun is set, or if any file is in the way. An interrupted import can be run again.
func Import(dir string, dryRun bool) ([]Imported, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("read the migrations folder: %w", err)
	}
	folders := []string{"."}
	for _, entry := range entries {
		if info, err := os.Stat(filepath.Join(dir, entry.Name())); err == nil && info.IsDir() && entry.Name() != importedFolder {
			folders = append(folders, entry.Name())
		}
	}
	var imports []Imported
	for _, folder := range folders {
		found, err := convertFolder(filepath.Join(dir, folder), filepath.Join(dir, importedFolder, folder))
		if err != nil {
			return nil, err
		}
		imports = append(imports, found...)
	}
	for _, imported := range imports {
		if dryRun {
			break
		}
		if err := imported.save(); err != nil {
			return nil, err
		}
	}
	return imports, nil
}

// save moves the original last. Migrations refuse to run while it is there, so an interrupted import is noticed.
func (i Imported) save() error {
	if i.Path != "" {
		if err := disk.WriteFile(i.Path, i.content); err != nil {
			return err
		}
	}
	if err := disk.MkdirAll(filepath.Dir(i.Original)); err != nil {
		return err
	}
	return disk.Rename(i.from, i.Original)
}

func convertFolder(folder, archive string) ([]Imported, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	holders := map[string]string{} // of each number
	for _, entry := range entries {
		if version, _, ok := star.SplitName(entry.Name(), star.Extension); ok {
			holders[version] = filepath.Join(folder, entry.Name())
		}
	}
	var imports []Imported
	for _, entry := range entries {
		version, slug, ok := star.SplitName(entry.Name(), ".py")
		if !ok || entry.IsDir() {
			continue
		}
		imported := Imported{
			from:     filepath.Join(folder, entry.Name()),
			Original: filepath.Join(archive, entry.Name()),
			Path:     filepath.Join(folder, version+"_"+slug+star.Extension),
		}
		if err := imported.convert(version); err != nil {
			return nil, &migrate.FileError{Path: imported.from, Err: err}
		}
		if err := imported.checkRoom(holders[version]); err != nil {
			return nil, &migrate.FileError{Path: imported.from, Err: err}
		}
		if imported.Path != "" {
			holders[version] = imported.Path
		}
		imports = append(imports, imported)
	}
	return imports, nil
}

func (i *Imported) convert(version string) error {
	if info, err := os.Stat(i.from); err == nil && info.Size() > star.MaxFileSize/2 {
		return fmt.Errorf("larger than %d MB; split it into several migrations", star.MaxFileSize>>21)
	}
	source, err := os.ReadFile(i.from)
	if err != nil {
		return err
	}
	result, err := pyimport.Convert(source, pyimport.Options{Name: filepath.Base(i.from), Contract: renderContractFile, Compile: migrate.Compile})
	switch {
	case errors.Is(err, pyimport.ErrNoMigration):
		i.Path = ""
		return nil
	case err != nil:
		return err
	case result.Version != "" && result.Version != version:
		return fmt.Errorf("version is %q but the file's name says %q; make them agree", result.Version, version)
	}
	i.content = result.Source
	for _, problem := range result.Problems {
		i.Problems = append(i.Problems, ImportProblem(problem))
	}
	return nil
}

// checkRoom refuses to replace anything but what an interrupted import wrote. holder is the Starlark file that has
// the migration's number, if there is one.
func (i *Imported) checkRoom(holder string) error {
	if _, err := os.Lstat(i.Original); err == nil {
		return fmt.Errorf("%w: %s; move one of the two away", fs.ErrExist, i.Original)
	}
	if holder == "" || i.Path == "" {
		return nil
	}
	if written, err := os.ReadFile(holder); err == nil && holder == i.Path && bytes.Equal(written, i.content) {
		return nil
	}
	return fmt.Errorf("%w: %s has its number; renumber or remove one of them",
		migrate.ErrDuplicateVersion, filepath.Base(holder))
}

// renderContractFile writes the columns of a contract file as a contract(...) value, since a migration reads no files.
func renderContractFile(path string) (string, error) {
	contract, err := change.LoadContract(path)
	if err != nil {
		return "", err
	}
	columns := make([]iceberg.NestedField, len(contract.Columns))
	for i, column := range contract.Columns {
		if column.Members != nil {
			return "", fmt.Errorf("contract %s: column %s is nested", path, column.Name)
		}
		columns[i] = iceberg.NestedField{Name: column.Name, Type: column.Type, Required: column.Required}
	}
	return star.Call("contract", star.ListOf(columns, star.Column), "strict = "+star.Bool(contract.Strict)), nil
}
