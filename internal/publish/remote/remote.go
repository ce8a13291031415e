// Package remote reads and writes a published catalog, in a folder, on an object store or, to read
// only, on the web. It trusts nothing that it reads there.
package remote

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/portolan/versions"
	"github.com/firn/firn/internal/publish/stac"
)

// largestDocument is far above the JSON of a catalog with a hundred thousand files.
const largestDocument = 64 << 20

// ErrInvalid means that a published catalog is damaged, or asks for something unsafe.
var ErrInvalid = errors.New("invalid remote catalog")

// Catalog is a published catalog. Its files are named by their paths from its root.
type Catalog struct {
	// Name is the address without any credentials.
	Name string
	// Folder is the path of a catalog on this machine.
	Folder string

	base  string
	store storage.VersionedStore
	web   *website
}

// Open returns a catalog without connecting to it. The props configure an object store. The client is for
// a web address, and may be nil.
func Open(ctx context.Context, address string, props map[string]string, client *http.Client) (_ *Catalog, err error) {
	c := &Catalog{}
	if folder, ok := storage.LocalPath(address); ok {
		if filepath.Base(folder) == stac.CatalogFile {
			folder = filepath.Dir(folder)
		}
		if c.Folder, err = filepath.Abs(folder); err != nil {
			return nil, err
		}
		c.Name, c.base = c.Folder, storage.LocalLocation(c.Folder)
		c.store, err = storage.Open(ctx, nil, c.base)
		return c, err
	}
	scheme, rest, _ := strings.Cut(address, "://")
	if scheme = strings.ToLower(scheme); scheme == "https" || scheme == "http" {
		if c.web, err = openWebsite(address, client); err != nil {
			return nil, err
		}
		c.Name = c.web.name()
		return c, nil
	}
	rest = strings.TrimRight(strings.TrimSuffix(rest, "/"+stac.CatalogFile), "/")
	if host, _, _ := strings.Cut(rest, "/"); host == "" || strings.Contains(host, ":") || strings.Contains(rest, "?") {
		return nil, errors.New("write a bucket's address as in s3://bucket/folder, with no port, user or query, and give the endpoint and credentials in the environment")
	}
	c.Name = scheme + "://" + rest
	c.base = c.Name
	if scheme == "az" { // Portolan's spelling
		account, inside, ok := strings.Cut(rest, "/")
		if !ok {
			return nil, fmt.Errorf("%s names no container; write az://account/container/folder", c.Name)
		}
		props = maps.Collect(maps.All(props))
		props["adls.account-name"], c.base = account, "abfss://"+inside
	}
	c.store, err = storage.Open(ctx, props, c.base)
	return c, err
}

// Writable reports whether the catalog is anywhere but on the web.
func (c *Catalog) Writable() bool { return c.web == nil }

func (c *Catalog) location(file string) string { return storage.Join(c.base, file) }

func (c *Catalog) invalid(file, format string, args ...any) error {
	return fmt.Errorf("%w: %s/%s: %s", ErrInvalid, c.Name, file, fmt.Sprintf(format, args...))
}

// open returns a file and its size, which is -1 if a website does not tell.
func (c *Catalog) open(ctx context.Context, file string) (io.ReadCloser, int64, error) {
	if c.web != nil {
		return c.web.open(ctx, file)
	}
	if info, err := os.Stat(filepath.Join(c.Folder, file)); c.Folder != "" && err == nil && !info.Mode().IsRegular() {
		return nil, 0, c.invalid(file, "it is not an ordinary file") // opening a pipe would wait for ever
	}
	f, err := c.store.Open(ctx, c.location(file))
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, f.Close())
	}
	return f, info.Size(), nil
}

// Read returns a small file, or nil if there is none.
func (c *Catalog) Read(ctx context.Context, file string) ([]byte, error) {
	in, size, err := c.open(ctx, file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer in.Close()
	var data []byte
	if size <= largestDocument {
		data, err = io.ReadAll(io.LimitReader(in, largestDocument+1))
	}
	if max(size, int64(len(data))) > largestDocument {
		return nil, c.invalid(file, "it is over the limit of %d MiB", largestDocument>>20)
	}
	return data, err
}

// Document returns a STAC file, or nil if there is none.
func (c *Catalog) Document(ctx context.Context, file string) (*stac.Object, error) {
	data, err := c.Read(ctx, file)
	if err != nil || data == nil {
		return nil, err
	}
	doc, err := stac.Parse(data)
	if err != nil {
		return nil, c.invalid(file, "it is not STAC (%v)", err)
	}
	return doc, nil
}

// Fetch copies an asset to out, and fails if its size or checksum is wrong. On failure, out may have received wrong bytes.
func (c *Catalog) Fetch(ctx context.Context, out io.Writer, asset versions.Asset) error {
	sum, size, err := c.copy(ctx, out, asset.Href, asset.Size+1)
	if err == nil && (size != asset.Size || sum != asset.SHA256) {
		return c.invalid(asset.Href, "it does not have the checksum that the catalog gives it; if a push is under way, try again")
	}
	return err
}

// copy returns the SHA-256 and the size of what it read, which is at most so many bytes.
func (c *Catalog) copy(ctx context.Context, out io.Writer, file string, most int64) (sum string, size int64, err error) {
	in, _, err := c.open(ctx, file)
	if errors.Is(err, fs.ErrNotExist) {
		return "", 0, c.invalid(file, "it is listed, but is not there")
	}
	if err != nil {
		return "", 0, err
	}
	defer in.Close()
	defer context.AfterFunc(ctx, func() { _ = in.Close() })()
	hash := sha256.New()
	if size, err = io.CopyBuffer(io.MultiWriter(hash, out), io.LimitReader(in, most), make([]byte, min(most, 1<<20))); err != nil {
		return "", 0, fmt.Errorf("%s/%s: %w", c.Name, file, cmp.Or(ctx.Err(), err))
	}
	return hex.EncodeToString(hash.Sum(nil)), size, nil
}

// Copy returns a function that writes data, for [File.Write].
func Copy(data []byte) func(io.Writer) error {
	return func(out io.Writer) error {
		_, err := io.Copy(out, bytes.NewReader(data))
		return err
	}
}
