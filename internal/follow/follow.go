// Package follow fetches all the rows of a live source into a temporary file, or fails. The caller then adds that file like
// any other.
package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/internal/follow/web"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/suggest"
)

// DefaultConcurrency is how many requests a source gets at once. It is as many as a browser makes.
const DefaultConcurrency = 6

// Layer is one set of rows that an address offers.
type Layer struct {
	// Name is empty if the address is that of the layer itself.
	Name   string
	Source history.Upstream

	id string
}

// Layers returns what an address offers: each layer of a service, or the one that the source names.
func Layers(ctx context.Context, source history.Upstream) ([]Layer, error) {
	f, err := newFetch(Request{Source: source})
	if err != nil {
		return nil, err
	}
	defer f.close()
	var layers []Layer
	switch f.Source.Kind {
	case ArcGIS:
		layers, err = f.arcGISLayers(ctx)
	case OGC:
		layers, err = f.ogcLayers(ctx)
	case WFS:
		layers, err = f.wfsLayers(ctx)
	default:
		return []Layer{{Source: f.Source}}, nil
	}
	if err == nil {
		layers, err = choose(layers, source.Layer)
	}
	return layers, f.explain(err)
}

func choose(layers []Layer, wanted string) ([]Layer, error) {
	switch {
	case len(layers) == 0:
		return nil, errors.New("it has no layer with rows")
	case wanted == "":
		return layers, nil
	case layers[0].Name == "":
		return nil, badSource("the address names a layer already; leave out --layer")
	}
	var names []string
	for _, layer := range layers {
		names = append(names, layer.Name)
	}
	found := slices.DeleteFunc(layers, func(l Layer) bool { return l.id != wanted && !strings.EqualFold(l.Name, wanted) })
	if len(found) > 1 {
		return nil, fmt.Errorf("it has %d layers named %q; give --layer an id, such as %s", len(found), wanted, found[0].id)
	} else if len(found) == 0 {
		return nil, fmt.Errorf("it has no layer %q%s", wanted, cmp.Or(suggest.Hint(wanted, names), fmt.Sprintf("; it has %.500s", strings.Join(names, ", "))))
	}
	return []Layer{{Source: found[0].Source}}, nil
}

// Request says what to fetch.
type Request struct {
	// Source includes the revision that the collection holds, if the download may be skipped when the source is still at it.
	Source history.Upstream
	// Folder is an empty folder to work in. The caller removes it.
	Folder string
	// Current is the collection as it is now. It has no schema before the first version.
	Current history.Description
	// Key is the collection's key, or the one that the user is setting. It may be empty.
	Key []string
	// StoreProperties holds the settings for reading a file on an object store.
	StoreProperties map[string]string
	// Linearize allows the circular arcs of a WFS to become short straight lines.
	Linearize bool
	// Concurrency is the most requests to make at once. Zero is [DefaultConcurrency].
	Concurrency int
	// Progress, if set, is called with the rows or bytes so far. A total below 1 is unknown.
	Progress func(stage string, done, total int64)
}

// Fetched is the state of a source.
type Fetched struct {
	// Path is the file of its rows. It is empty if the source is still at the revision of the request.
	Path string
	// Revision is the source's own name for this state, such as an ETag, or "".
	Revision string
	// Key names the source's own id, if it has one.
	Key []string
	// Empty means that a service or a database gave no rows.
	Empty   bool
	Notices []string
}

// fetch is one visit to a source.
type fetch struct {
	Request
	Fetched
	url    *url.URL
	client *web.Client // nil unless the address is on the web
}

func newFetch(r Request) (f *fetch, err error) {
	f = &fetch{Request: r}
	f.Concurrency = cmp.Or(r.Concurrency, DefaultConcurrency)
	if f.url, err = parse(&f.Source); err != nil || !isWeb(f.url) {
		return f, err
	}
	tokenHeader := "Authorization"
	if f.Source.Kind == ArcGIS {
		tokenHeader = "X-Esri-Authorization" // a web server in front of ArcGIS may use Authorization itself
	}
	f.client, err = web.NewClient(f.url, tokenHeader, f.Concurrency)
	return f, err
}

func (f *fetch) close() {
	if f.client != nil {
		f.client.Close()
	}
}

// Fetch gets all the rows of one layer, unless the source says that they have not changed.
func Fetch(ctx context.Context, r Request) (*Fetched, error) {
	f, err := newFetch(r)
	if err != nil {
		return nil, err
	}
	defer f.close()
	get := map[string]func(context.Context) error{ArcGIS: f.arcGIS, OGC: f.ogc, WFS: f.wfs, PostGIS: f.postGIS, File: f.file}[f.Source.Kind]
	if err := get(ctx); err != nil {
		return nil, f.explain(err)
	}
	return &f.Fetched, nil
}

// explain names the source in an error, and hides its credentials.
func (f *fetch) explain(err error) error {
	if err == nil {
		return nil
	}
	if f.client != nil {
		err = f.client.Redact(err)
	}
	return fmt.Errorf("%s: %w", f.Source.URL, err)
}

// isAt records the source's revision, and reports whether the collection is already at it.
func (f *fetch) isAt(revision string) bool {
	f.Revision = revision
	return revision != "" && revision == f.Source.Revision
}

// name is the last part of the collection's id.
func (f *fetch) name() string { return path.Base(f.Current.Collection) }

func (f *fetch) scratch(name string) string { return filepath.Join(f.Folder, name) }

func (f *fetch) progress(done, total int64) {
	if f.Progress != nil {
		f.Progress("Fetching "+f.Current.Collection, done, total)
	}
}

func (f *fetch) notice(format string, args ...any) {
	f.Notices = append(f.Notices, fmt.Sprintf(format, args...))
}

// layer describes one of the service's layers, which has its own address.
func (f *fetch) layer(name, id, address string) Layer {
	source := f.Source
	source.URL, source.Layer = address, ""
	return Layer{Name: name, Source: source, id: id}
}
