package migrate

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"runtime"
	"strings"

	"go.starlark.net/syntax"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/star"
)

var dialect = &syntax.FileOptions{Set: true, While: true, TopLevelControl: true, GlobalReassign: true, Recursion: true}

// migrationFile is one migration, parsed but not run.
type migrationFile struct {
	Version     string // four digits
	Path        string // within the folder given to [discover]
	Description string
	// Checksum identifies what the upgrade does. Comments, layout and the downgrade do not affect it.
	Checksum string

	source []byte
}

// namespaceFolder returns the folder of fsys that holds a namespace's migrations: the one named after the
// namespace if it exists, and otherwise ".".
func namespaceFolder(fsys fs.FS, namespace string) string {
	if info, err := fs.Stat(fsys, namespace); err == nil && info.IsDir() {
		return namespace
	}
	return "."
}

// discover returns a namespace's migrations by ascending version. It runs none of their code.
func discover(fsys fs.FS, namespace string) ([]*migrationFile, error) {
	folder := namespaceFolder(fsys, namespace)
	entries, err := fs.ReadDir(fsys, folder)
	if err != nil {
		return nil, fmt.Errorf("read the migrations folder: %w", err)
	}
	var files []*migrationFile
	converted := map[string]bool{}
	for _, entry := range entries {
		version, slug, ok := star.SplitName(entry.Name(), star.Extension)
		if !ok || entry.IsDir() {
			continue
		}
		file := &migrationFile{Version: version, Path: path.Join(folder, entry.Name()), Description: strings.ReplaceAll(slug, "_", " ")}
		if converted[version] {
			return nil, &FileError{Path: file.Path, Err: fmt.Errorf("%w: %s is also number %s; give the newer file the next free number",
				ErrDuplicateVersion, files[len(files)-1].Path, version)}
		}
		converted[version] = true
		files = append(files, file)
	}
	for _, entry := range entries {
		if version, _, ok := star.SplitName(entry.Name(), ".py"); ok && !entry.IsDir() {
			way := "convert it with 'firn import-migrations'"
			if converted[version] {
				way = "it has a " + star.Extension + " file of the same number, so move it out of the folder"
			}
			return nil, &FileError{Path: path.Join(folder, entry.Name()), Err: fmt.Errorf("%w; %s", ErrPythonMigration, way)}
		}
	}
	return files, parseAll(fsys, files)
}

func isDigits(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

// parseAll reports the error of the lowest version, whichever goroutine met it.
func parseAll(fsys fs.FS, files []*migrationFile) error {
	errs := make([]error, len(files))
	workers := runtime.GOMAXPROCS(0)
	var group errgroup.Group
	for w := range workers {
		group.Go(func() error {
			for i := w; i < len(files); i += workers {
				errs[i] = files[i].read(fsys)
			}
			return nil
		})
	}
	_ = group.Wait()
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *migrationFile) read(fsys fs.FS) error {
	info, err := fs.Stat(fsys, f.Path)
	if err != nil {
		return err
	}
	if info.Size() > star.MaxFileSize {
		return &FileError{Path: f.Path, Err: fmt.Errorf("larger than %d MB; split it into several migrations", star.MaxFileSize>>20)}
	}
	source, err := fs.ReadFile(fsys, f.Path)
	if err != nil {
		return err
	}
	f.source = bytes.TrimPrefix(source, []byte("\ufeff"))
	tree, err := dialect.Parse(f.Path, f.source, 0)
	if err != nil {
		return f.locate(err)
	}
	f.Checksum = checksum(tree)
	return f.readHeader(tree)
}

// readHeader takes the version and description from the syntax tree, so that listing migrations runs no code.
func (f *migrationFile) readHeader(tree *syntax.File) error {
	for _, stmt := range tree.Stmts {
		assign, ok := stmt.(*syntax.AssignStmt)
		if !ok {
			continue
		}
		name, ok := assign.LHS.(*syntax.Ident)
		if !ok || (name.Name != "version" && name.Name != "description") {
			continue
		}
		var err error
		switch text, ok := constantText(assign.RHS); {
		case !ok:
			err = errors.New(name.Name + " must be a string in quotes")
		case name.Name == "description":
			f.Description = text
		case text != f.Version:
			err = fmt.Errorf("version is %q but the file's name says %q; make them agree", text, f.Version)
		}
		if err != nil {
			return &FileError{Path: f.Path, Line: int(name.NamePos.Line), Err: err}
		}
	}
	return nil
}

func constantText(expr syntax.Expr) (string, bool) {
	switch e := expr.(type) {
	case *syntax.Literal:
		text, ok := e.Value.(string)
		return text, ok
	case *syntax.ParenExpr:
		return constantText(e.X)
	case *syntax.BinaryExpr:
		left, leftOK := constantText(e.X)
		right, rightOK := constantText(e.Y)
		return left + right, leftOK && rightOK && e.Op == syntax.PLUS
	}
	return "", false
}
