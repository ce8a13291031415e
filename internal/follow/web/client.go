// Package web makes the HTTP requests to one source. It retries them, obeys Retry-After, and adds the credentials that the
// environment has for the source.
package web

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/firn/firn/internal/follow/credentials"
	"github.com/firn/firn/internal/iceberg/storage"
)

const (
	attempts = 6
	// longestPause is the most that a server's Retry-After is waited for.
	longestPause = 5 * time.Minute
	// longestSilence is how long a server may send nothing.
	longestSilence = 3 * time.Minute
	// maxPageBytes limits an answer that is held in memory.
	maxPageBytes = 128 << 20
)

// FirstWait is the pause before the second attempt at a request. It doubles for each further one.
var FirstWait = 250 * time.Millisecond

// Client is safe for concurrent use.
type Client struct {
	source    *url.URL
	auth      *authorizer
	transport *http.Transport

	mu     sync.Mutex
	resume time.Time // no request starts before it
}

// NewClient returns the client of a source. A token goes in the named header.
func NewClient(source *url.URL, tokenHeader string, connections int) (*Client, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: connections, DialContext: (&net.Dialer{Timeout: 30 * time.Second}).DialContext}
	auth, err := newAuthorizer(transport, source, tokenHeader)
	return &Client{source: source, auth: auth, transport: transport}, err
}

// Close lets go of the connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Redact hides the credentials in an error, since servers quote what they were sent.
func (c *Client) Redact(err error) error { return storage.Redact(err, c.auth.secrets) }

// StatusError is a server's refusal. Requests are repeated for the codes that mean "try again".
type StatusError struct {
	Code    int
	Message string
}

func (e *StatusError) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("the server answered %d %s", e.Code, http.StatusText(e.Code)))
	if e.Message != "" {
		text += ": " + strconv.Quote(e.Message)
	}
	return text
}

// Transient marks an error after which a request is worth repeating.
type Transient struct{ Err error }

func (e Transient) Error() string { return e.Err.Error() }
func (e Transient) Unwrap() error { return e.Err }

// Stream makes a GET request and passes a successful response to use. If use fails with a [Transient] error, it is called
// again with a new response.
func (c *Client) Stream(ctx context.Context, address string, header http.Header, use func(*http.Response) error) error {
	var wait time.Duration
	for attempt := 1; ; attempt++ {
		if err := c.pause(ctx, wait); err != nil {
			return err
		}
		err := c.attempt(ctx, address, header, use)
		if err == nil || ctx.Err() != nil {
			return errors.Join(ctx.Err())
		}
		_, again := errors.AsType[Transient](err)
		if status, ok := errors.AsType[*StatusError](err); ok {
			switch status.Code {
			case 408, 429, 500, 502, 503, 504:
				again = true
			case 401, 403, 498, 499: // the last two are ArcGIS's, for a bad token and for none
				return fmt.Errorf("%w; check %s or %s", err, Variable(credentials.Token, c.source), Variable(credentials.Login, c.source))
			}
		}
		if !again {
			return err
		} else if attempt == attempts {
			return fmt.Errorf("%w (tried %d times)", err, attempts)
		}
		wait = FirstWait << (attempt - 1)
		wait += rand.N(wait/2 + 1)
	}
}

// pause waits for the given time, or longer if the server's Retry-After has not passed.
func (c *Client) pause(ctx context.Context, wait time.Duration) error {
	for ; ; wait = 0 {
		c.mu.Lock()
		wait = max(wait, time.Until(c.resume))
		c.mu.Unlock()
		if wait <= 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
		}
	}
}

var errSilent = fmt.Errorf("the server sent nothing for %s", longestSilence)

func (c *Client) attempt(ctx context.Context, address string, header http.Header, use func(*http.Response) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(longestSilence, func() { cancel(errSilent) })
	defer silence.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	for name, values := range header {
		request.Header[name] = values
	}
	request.Header.Set("User-Agent", "firn")
	response, err := (&http.Client{Transport: c.auth}).Do(request)
	if err != nil {
		return unanswered(err)
	}
	defer response.Body.Close()
	response.Body = watchedBody{response.Body, silence}
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusNotModified {
		return use(response)
	}
	if err := c.obey(response.Header.Get("Retry-After")); err != nil {
		return err
	}
	refusal := &StatusError{Code: response.StatusCode}
	if body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)); !IsWebPage(body) {
		refusal.Message = c.Excerpt(string(body))
	}
	return refusal
}

// Excerpt shortens what a server said. It hides credentials first, because one that was cut in half could not be found
// afterwards.
func (c *Client) Excerpt(text string) string {
	return fmt.Sprintf("%.300s", strings.Join(strings.Fields(c.Redact(errors.New(text)).Error()), " "))
}

// IsWebPage reports whether content is HTML, as error pages and login forms are.
func IsWebPage(start []byte) bool {
	return strings.HasPrefix(http.DetectContentType(start), "text/html")
}

// unanswered removes the address from a failed request's error, and marks the errors that are worth a retry.
func unanswered(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound || untrusted || errors.Is(err, errLeak) {
		return err
	}
	return Transient{err}
}

// obey holds back every request for as long as a Retry-After header says.
func (c *Client) obey(retryAfter string) error {
	until, _ := http.ParseTime(retryAfter)
	if seconds, err := strconv.ParseInt(retryAfter, 10, 32); err == nil {
		until = time.Now().Add(time.Duration(seconds) * time.Second)
	}
	if time.Until(until) > longestPause {
		return fmt.Errorf("the server asks to be left alone until %s; try again then", until.UTC().Format(time.RFC3339))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if until.After(c.resume) {
		c.resume = until
	}
	return nil
}

// watchedBody keeps a request alive while bytes come.
type watchedBody struct {
	io.ReadCloser
	silence *time.Timer
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.silence.Reset(longestSilence); err != nil && !errors.Is(err, io.EOF) {
		return n, Transient{fmt.Errorf("the answer broke off: %w", err)}
	}
	return n, err
}

// Get reads a whole response and passes it to parse, which may keep it. After a [Transient] error, parse is called again.
func (c *Client) Get(ctx context.Context, address, accept string, parse func(body []byte, header http.Header) error) error {
	return c.Stream(ctx, address, http.Header{"Accept": {accept}}, func(response *http.Response) error {
		body := bytes.NewBuffer(make([]byte, 0, min(max(response.ContentLength, 0), maxPageBytes)+bytes.MinRead))
		switch _, err := body.ReadFrom(io.LimitReader(response.Body, maxPageBytes+1)); {
		case err != nil:
			return err
		case body.Len() > maxPageBytes:
			return fmt.Errorf("an answer is larger than %d MB; follow the source with a smaller --page-size", maxPageBytes>>20)
		case IsWebPage(body.Bytes()):
			return errors.New("the server sent a web page, and not data; check the address, --kind and the credentials")
		}
		return parse(body.Bytes(), response.Header)
	})
}
