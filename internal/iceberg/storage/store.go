// Package storage reads and writes the files of tables, on a local disk or in an object store.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
)

// Store reads and writes files by location. Locations are literal, as PyIceberg writes them:
// nothing in one is escaped. A Store is safe for concurrent use.
type Store interface {
	// Open fails with [io/fs.ErrNotExist] when there is no such file.
	Open(ctx context.Context, location string) (File, error)
	Create(ctx context.Context, location string) (Writer, error)
	// Remove succeeds when there is no such file.
	Remove(ctx context.Context, location string) error
	// Walk visits every file below a folder, which need not exist.
	Walk(ctx context.Context, folder string, visit func(Object) error) error
}

// File is an open file that can be read by range.
type File = iceio.File

// Writer is a file being written. It exists, whole and durable, once Close succeeds.
type Writer interface {
	io.WriteCloser
	// Abort discards the file. It does nothing after Close.
	Abort()
}

// Object is a file found by [Store.Walk].
type Object struct {
	Location string
	Size     int64
	Modified time.Time
}

// Opener makes the store for a location from catalog properties.
type Opener func(ctx context.Context, props map[string]string, location string) (VersionedStore, error)

var storeOpeners = map[string]Opener{}

// ImportCloud is the way out for a program that lacks the networked catalogs and stores.
const ImportCloud = `add import _ "github.com/firn/firn/lake/cloud"`

// Register makes [Open] know a URL scheme. Call it from an init function.
func Register(scheme string, open Opener) { storeOpeners[scheme] = open }

// Open returns the store that holds a location.
func Open(ctx context.Context, props map[string]string, location string) (VersionedStore, error) {
	if _, ok := LocalPath(location); ok {
		return LocalStore{}, nil
	}
	scheme, _, _ := strings.Cut(location, "://")
	open, ok := storeOpeners[strings.ToLower(scheme)]
	if len(storeOpeners) == 0 {
		return nil, fmt.Errorf("no store for %s:// locations: this program was built without object stores; %s", scheme, ImportCloud)
	} else if !ok {
		return nil, fmt.Errorf("no store for %s:// locations: use a local path, s3://, gs:// or abfss://", scheme)
	}
	return open(ctx, props, location)
}

// OfTable returns the store that holds a table's files, with the credentials that its catalog gave.
func OfTable(ctx context.Context, tbl *table.Table) (Store, error) {
	fsys, err := tbl.FS(ctx)
	if err != nil {
		return nil, err
	}
	if ours, ok := fsys.(storeIO); ok {
		return ours.store, nil
	}
	// iceberg-go's local IO never syncs. It is kept only where it would unescape the path.
	if _, ok := fsys.(iceio.LocalFS); ok && !strings.Contains(tbl.Location(), "%") {
		return LocalStore{}, nil
	}
	return ioStore{fsys}, nil
}

// ReadFile returns a whole file.
func ReadFile(ctx context.Context, store Store, location string) ([]byte, error) {
	f, err := store.Open(ctx, location)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, info.Size())
	if n, err := f.ReadAt(data, 0); n < len(data) {
		return nil, fmt.Errorf("read %s: %w", location, errors.Join(err, io.ErrUnexpectedEOF))
	}
	return data, nil
}

// WriteFile stores a whole file.
func WriteFile(ctx context.Context, store Store, location string, data []byte) error {
	w, err := store.Create(ctx, location)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return w.Close()
}

// Join appends names to a location.
func Join(location string, names ...string) string {
	return strings.TrimRight(location, "/") + "/" + strings.Join(names, "/")
}

// Within returns the part of a location below a folder. It is false for anything outside it.
// Spellings of one place (file:/a, file:///a and /a; s3:// and s3a://) count as the same.
func Within(folder, location string) (string, bool) {
	rest, ok := strings.CutPrefix(Canonical(location), strings.TrimRight(Canonical(folder), "/")+"/")
	return rest, ok && !strings.Contains("/"+rest+"/", "/../")
}

// Canonical gives all the spellings of one place the same text.
func Canonical(location string) string {
	if path, ok := LocalPath(location); ok {
		return LocalLocation(path)
	}
	scheme, rest, _ := strings.Cut(location, "://")
	switch scheme = strings.ToLower(scheme); scheme {
	case "s3a", "s3n":
		scheme = "s3"
	case "gcs":
		scheme = "gs"
	case "abfs", "abfss", "wasb", "wasbs":
		host, key, _ := strings.Cut(rest, "/")
		host, _, _ = strings.Cut(host, ".") // an account answers at both .dfs. and .blob.
		scheme, rest = "abfs", host+"/"+key
	}
	return scheme + "://" + rest
}
