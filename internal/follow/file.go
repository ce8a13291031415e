package follow

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/firn/firn/internal/follow/web"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/iceberg/storage"
)

// trustedAge is how old a file must be before its modification time is used as its revision. Times are in whole seconds, so
// a newer file could be written again without its time changing.
const trustedAge = 2 * time.Second

func (f *fetch) file(ctx context.Context) (err error) {
	if source.Extension(f.url.Path) == ".shp" {
		return errors.New("a Shapefile is several files; follow a ZIP archive of them")
	}
	if f.client != nil {
		err = f.download(ctx)
	} else {
		err = f.copyObject(ctx)
	}
	if err != nil || f.Path == "" || format.IsWorkbook(f.Path) {
		return err
	}
	if hasRows, err := format.HasRows(f.Path); err != nil || hasRows {
		return withoutPath(err)
	}
	return errors.New("the file has no rows that Firn can read")
}

func (f *fetch) download(ctx context.Context) error {
	header := http.Header{}
	if strings.HasSuffix(f.Source.Revision, `"`) {
		header.Set("If-None-Match", f.Source.Revision)
	} else if f.Source.Revision != "" {
		header.Set("If-Modified-Since", f.Source.Revision)
	}
	if source.Extension(f.url.Path) == ".gz" { // or the HTTP client would decompress a file that is served with Content-Encoding
		header.Set("Accept-Encoding", "identity")
	}
	return f.client.Stream(ctx, f.Source.URL, header, func(response *http.Response) error {
		f.Path = "" // an earlier attempt may have left part of a file
		if response.StatusCode == http.StatusNotModified && f.isAt(f.Source.Revision) || f.isAt(revisionOf(response.Header)) {
			return nil
		}
		body := bufio.NewReader(response.Body)
		if start, err := body.Peek(512); err != nil && !errors.Is(err, io.EOF) {
			return err
		} else if web.IsWebPage(start) {
			return errors.New("the server sent a web page, and not a file of rows; check the address and the credentials")
		}
		return f.save(f.fileName(response.Header), body, response.ContentLength)
	})
}

func revisionOf(header http.Header) string {
	if tag := header.Get("ETag"); strings.HasSuffix(tag, `"`) {
		return tag
	}
	modified, err := http.ParseTime(header.Get("Last-Modified"))
	if now, _ := http.ParseTime(header.Get("Date")); err != nil || now.Sub(modified) < trustedAge {
		return ""
	}
	return header.Get("Last-Modified")
}

// fileName is the first name, of those that the address and the server give, whose extension tells a format.
func (f *fetch) fileName(header http.Header) string {
	_, disposition, _ := mime.ParseMediaType(header.Get("Content-Disposition"))
	kind, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	extension := map[string]string{
		"text/csv": ".csv", "application/geo+json": ".geojson", "application/json": ".json", "application/zip": ".zip",
		"application/geopackage+sqlite3": ".gpkg", "application/vnd.apache.parquet": ".parquet",
	}[kind]
	for _, name := range []string{f.url.Path, disposition["filename"], f.name() + extension} {
		if name = path.Base(name); format.NameOf(name) != "" && filepath.IsLocal(name) && !strings.ContainsAny(name[:1], "._") && !strings.Contains(name, `\`) {
			return name
		}
	}
	return ""
}

func (f *fetch) copyObject(ctx context.Context) error {
	store, err := storage.Open(ctx, f.StoreProperties, f.Source.URL)
	if err != nil {
		return err
	}
	object, err := store.Open(ctx, f.Source.URL)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	} else if err != nil {
		return err
	}
	defer object.Close()
	info, err := object.Stat()
	if err != nil {
		return err
	}
	if modified := info.ModTime(); !modified.IsZero() && time.Since(modified) >= trustedAge && f.isAt(fmt.Sprintf("%s %d", modified.UTC().Format(time.RFC3339), info.Size())) {
		return nil
	}
	const largeReads = 16 << 20 // each is a request
	return f.save(f.fileName(nil), bufio.NewReaderSize(io.NewSectionReader(object, 0, info.Size()), int(min(info.Size(), largeReads))), info.Size())
}

func (f *fetch) save(name string, content io.Reader, size int64) error {
	if name == "" {
		return errors.New("neither its name nor the server tells a format with rows; follow an address that ends in one, such as .csv or .gpkg")
	}
	f.Path = f.scratch(name)
	file, err := os.Create(f.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	for done := int64(0); ; {
		n, err := io.CopyN(file, content, 1<<20)
		done += n
		if _, brokeOff := errors.AsType[web.Transient](err); errors.Is(err, io.EOF) && !brokeOff {
			return file.Close()
		} else if err != nil {
			return err
		}
		f.progress(done, size)
	}
}
