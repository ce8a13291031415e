// Package arrowschema gets an Arrow schema from where a user keeps one: a data file or a Python module.
package arrowschema

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
)

// Load reads the schema of a Parquet or Arrow IPC file. If no such file exists and source has the form
// module:attribute, it has the user's own Python import the module and hand over that pyarrow.Schema.
func Load(ctx context.Context, source string) (*arrow.Schema, error) {
	schema, err := fromFile(source)
	module, attribute, _ := strings.Cut(source, ":")
	if errors.Is(err, fs.ErrNotExist) && module != "" && attribute != "" && !strings.ContainsAny(source, `/\`) {
		schema, err = fromPython(ctx, module, attribute)
	}
	if err != nil {
		return nil, fmt.Errorf("read the Arrow schema of %s: %w", source, err)
	}
	return schema, nil
}

var errFormat = errors.New("give a Parquet file, an Arrow IPC file, or module:attribute")

func fromFile(path string) (schema *arrow.Schema, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w; %w", errors.Unwrap(err), errFormat)
	}
	defer f.Close()
	defer func() { // arrow-go panics on some damaged footers
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the file is damaged: %v", cause)
		}
	}()
	magic := make([]byte, 4)
	if _, err := f.ReadAt(magic, 0); err != nil {
		return nil, errFormat
	}
	switch string(magic) {
	case "PAR1":
		reader, err := file.NewParquetReader(f)
		if err != nil {
			return nil, err
		}
		return pqarrow.FromParquet(reader.MetaData().Schema, nil, reader.MetaData().KeyValueMetadata())
	case "ARRO":
		reader, err := ipc.NewFileReader(f)
		if err != nil {
			return nil, err
		}
		return reader.Schema(), reader.Close()
	case "\xff\xff\xff\xff":
		return fromStream(f)
	}
	return nil, errFormat
}

func fromStream(r io.Reader) (*arrow.Schema, error) {
	reader, err := ipc.NewReader(r)
	if err != nil {
		return nil, err
	}
	defer reader.Release()
	return reader.Schema(), nil
}

// script writes the schema to its standard output, and sends whatever the module prints elsewhere.
const script = `
import functools, importlib, os, sys
out = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
sys.path.insert(0, os.getcwd())
schema = functools.reduce(getattr, sys.argv[2].split("."), importlib.import_module(sys.argv[1]))
if type(schema).__name__ != "Schema" or not hasattr(schema, "serialize"):
    kind = type(schema)
    sys.exit(f"{sys.argv[2]} is a {kind.__module__}.{kind.__name__}, not a pyarrow.Schema")
with out:
    out.write(schema.serialize().to_pybytes())
`

func fromPython(ctx context.Context, module, attribute string) (*arrow.Schema, error) {
	python, err := findPython()
	if err != nil {
		return nil, err
	}
	out, err := exec.CommandContext(ctx, python, "-B", "-c", script, module, attribute).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		report := strings.TrimSpace(string(exit.Stderr))
		return nil, fmt.Errorf("%s failed (%w): %s", python, err, report[strings.LastIndexByte(report, '\n')+1:])
	} else if err != nil {
		return nil, err
	}
	return fromStream(bytes.NewReader(out))
}

// findPython prefers the active virtual environment.
func findPython() (string, error) {
	candidates := []string{"python3", "python"}
	if env := os.Getenv("VIRTUAL_ENV"); env != "" {
		candidates = append([]string{filepath.Join(env, "bin", "python"), filepath.Join(env, "Scripts", "python")}, candidates...)
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", errors.New("no Python is on the PATH; activate the module's environment, or give a Parquet or Arrow IPC file")
}
