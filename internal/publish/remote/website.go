package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/firn/firn/internal/publish/stac"
)

// patience is how long to wait for a server that sends nothing.
const patience = time.Minute

type website struct {
	base   *url.URL // its user and query are sent with every request, but never shown in messages
	client http.Client
}

func openWebsite(address string, client *http.Client) (*website, error) {
	base, err := url.Parse(address)
	if err != nil || base.Host == "" {
		return nil, errors.New("the remote is not a URL such as https://example.org/catalog")
	}
	base.Path, base.RawPath = strings.TrimRight(strings.TrimSuffix(base.Path, "/"+stac.CatalogFile), "/"), ""
	w := &website{base, *cmp.Or(client, http.DefaultClient)}
	w.client.CheckRedirect = func(next *http.Request, before []*http.Request) error {
		if next.URL.Scheme != base.Scheme || next.URL.Host != base.Host {
			return fmt.Errorf("%w: it redirects to %s://%s; give that address if you trust it", ErrInvalid, next.URL.Scheme, next.URL.Host)
		}
		if len(before) >= 10 {
			return fmt.Errorf("%w: it redirects without end", ErrInvalid)
		}
		return nil
	}
	return w, nil
}

func (w *website) name() string {
	return (&url.URL{Scheme: w.base.Scheme, Host: w.base.Host, Path: w.base.Path}).String()
}

// WithoutCredentials returns a website's address as [Catalog.Name] has it, and any other address as it is.
func WithoutCredentials(address string) string {
	if w, err := openWebsite(address, nil); err == nil && strings.HasPrefix(w.base.Scheme, "http") {
		return w.name()
	}
	return address
}

func (w *website) open(ctx context.Context, file string) (io.ReadCloser, int64, error) {
	address := *w.base
	address.Path += "/" + file
	ctx, cancel := context.WithCancelCause(ctx)
	silence := time.AfterFunc(patience, func() { cancel(errors.New("the server stopped answering")) })
	body := &watchedBody{http.NoBody, silence, cancel}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	var response *http.Response
	if err == nil {
		response, err = w.client.Do(request)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // without the URL
	}
	if err == nil {
		switch body.ReadCloser = response.Body; response.StatusCode {
		case http.StatusOK:
			return body, response.ContentLength, nil
		case http.StatusNotFound:
			err = fs.ErrNotExist
		default:
			err = fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
		}
	}
	_ = body.Close()
	return nil, 0, fmt.Errorf("%s/%s: %w", w.name(), file, err)
}

type watchedBody struct {
	io.ReadCloser
	silence *time.Timer
	cancel  context.CancelCauseFunc
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.silence.Reset(patience)
	return b.ReadCloser.Read(p)
}

func (b *watchedBody) Close() error {
	b.silence.Stop()
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
