package maintain

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

// readJSON passes use a decoder of a file, which may be gzipped.
func readJSON(ctx context.Context, store storage.Store, location string, use func(*json.Decoder) error) error {
	f, err := store.Open(ctx, location)
	if err != nil {
		return err
	}
	defer f.Close()
	buffered := bufio.NewReader(f)
	var text io.Reader = buffered
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		if text, err = gzip.NewReader(buffered); err != nil {
			return err
		}
	}
	return use(json.NewDecoder(text))
}

// tableUUID reads a metadata file only as far as that key, which writers put near the start.
func tableUUID(ctx context.Context, store storage.Store, location string) (id string, err error) {
	err = readJSON(ctx, store, location, func(decoder *json.Decoder) error {
		_, err := decoder.Token()
		for err == nil && decoder.More() {
			var key json.Token
			if key, err = decoder.Token(); key == "table-uuid" {
				return decoder.Decode(&id)
			} else if err == nil {
				err = decoder.Decode(new(json.RawMessage))
			}
		}
		return err
	})
	return id, err
}

// otherTableAmong returns the name of another table's metadata file, if there is one among some files.
// That finds a table of another catalog too, and one that was dropped but can still be registered again.
func otherTableAmong(ctx context.Context, store storage.Store, meta table.Metadata, files map[string]storage.Object) (other string, err error) {
	var mu sync.Mutex
	var reads errgroup.Group
	reads.SetLimit(transfers)
	for name, object := range files {
		if base := path.Base(name); strings.HasPrefix(base, ".") || !strings.HasSuffix(strings.TrimSuffix(base, ".gz"), ".metadata.json") {
			continue
		}
		reads.Go(func() error {
			id, err := tableUUID(ctx, store, object.Location)
			_, garbled := errors.AsType[*json.SyntaxError](err)
			if garbled || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, fs.ErrNotExist) {
				return nil // a writer died in the middle of it
			}
			mu.Lock()
			defer mu.Unlock()
			if err == nil && id != "" && id != meta.TableUUID().String() {
				other = max(other, name)
			}
			return err
		})
	}
	err = reads.Wait()
	return other, err
}

// folders are where each table of a catalog writes, by the table's name.
type folders map[string][]string

// readFolders loads every table that the caller may see.
func readFolders(ctx context.Context, cat catalog.Catalog) (folders, error) {
	tables, err := lake.Tables(ctx, cat)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	var loads errgroup.Group
	loads.SetLimit(transfers / 2)
	all := folders{}
	for _, ident := range tables {
		loads.Go(func() error {
			tbl, err := lake.Load(ctx, cat, ident)
			if err != nil { // one broken table must not stop the maintenance of all the others
				return ctx.Err()
			}
			mu.Lock()
			defer mu.Unlock()
			props := tbl.Properties()
			all[strings.Join(ident, ".")] = []string{
				props.Get(table.WriteDataPathKey, storage.Join(tbl.Location(), "data")),
				props.Get(table.WriteMetadataPathKey, storage.Join(tbl.Location(), "metadata")),
			}
			return nil
		})
	}
	return all, loads.Wait()
}

// sharing returns the name of another table that writes to this table's folders, or "".
func (f folders) sharing(tbl *table.Table) (other string) {
	holds := func(outer, inner string) bool {
		_, inside := storage.Within(outer, storage.Join(inner, "x"))
		return inside
	}
	ours := []string{storage.Join(tbl.Location(), "data"), storage.Join(tbl.Location(), "metadata")}
	for name, theirs := range f {
		if name == strings.Join(tbl.Identifier(), ".") {
			continue
		}
		for _, a := range theirs {
			if slices.ContainsFunc(ours, func(b string) bool { return holds(a, b) || holds(b, a) }) {
				other = max(other, name)
			}
		}
	}
	return other
}
