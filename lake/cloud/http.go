package cloud

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	maxAttempts = 9
	longestWait = 5 * time.Second
)

func backoff(attempt int) time.Duration {
	wait := min(50*time.Millisecond<<min(attempt, 10), longestWait)
	return wait/2 + rand.N(wait/2)
}

// api sends HTTP requests to a service that has no SDK here, and repeats those that are safe to repeat.
type api struct {
	client *http.Client
	// authorize runs before each attempt. renew is true if the server has just rejected the credentials.
	authorize func(r *http.Request, body []byte, renew bool) error
}

type request struct {
	method, url string
	header      http.Header
	body        []byte
	// once marks a request that is repeated only when the server says that it did nothing.
	once bool
}

type response struct {
	status int
	header http.Header
	body   []byte
}

// unansweredError means that the server may have acted on the request.
type unansweredError struct{ error }

func (e unansweredError) Unwrap() error { return e.error }

// send returns a *statusError for any answer but a success.
func (a api) send(ctx context.Context, req request) (response, error) {
	const authorizationExpired = 419
	renew, renewed := false, false
	for attempt := 1; ; attempt++ {
		resp, err := a.attempt(ctx, req, renew)
		wait := backoff(attempt)
		if seconds, err := strconv.Atoi(resp.header.Get("Retry-After")); err == nil {
			wait = max(wait, time.Duration(min(seconds, 30))*time.Second)
		}
		transient := has[unansweredError](err) && !stalled(err) || resp.status == http.StatusRequestTimeout ||
			resp.status >= 500 && resp.status != http.StatusNotImplemented
		renew = !renewed && (resp.status == http.StatusUnauthorized || resp.status == authorizationExpired)
		switch {
		case renew:
			renewed, wait = true, 0
		case attempt >= maxAttempts, resp.status != http.StatusTooManyRequests && (req.once || !transient):
			return resp, err
		}
		select {
		case <-ctx.Done():
			return response{}, ctx.Err()
		case <-time.After(wait):
		}
	}
}

func (a api) attempt(ctx context.Context, req request, renew bool) (response, error) {
	r, err := http.NewRequestWithContext(ctx, req.method, req.url, bytes.NewReader(req.body))
	if err != nil {
		return response{}, conciseNetworkError(err)
	}
	maps.Copy(r.Header, req.header)
	r.Header.Set("User-Agent", "firn")
	if err := a.authorize(r, req.body, renew); err != nil {
		return response{}, err
	}
	resp, err := a.client.Do(r)
	if neverSent(err) {
		return response{}, conciseNetworkError(err)
	} else if err != nil {
		return response{}, unansweredError{conciseNetworkError(err)}
	}
	body, err := readBody(resp.Body, resp.ContentLength)
	if err != nil {
		return response{}, err
	}
	if resp.StatusCode >= 300 {
		err = newStatusError(resp.StatusCode, body)
	}
	return response{resp.StatusCode, resp.Header, body}, err
}

func readBody(body io.ReadCloser, length int64) ([]byte, error) {
	defer body.Close()
	buffer := bytes.NewBuffer(make([]byte, 0, min(max(length, 0), partSize)+bytes.MinRead))
	if _, err := buffer.ReadFrom(body); err != nil {
		return nil, unansweredError{conciseNetworkError(err)}
	}
	return buffer.Bytes(), nil
}

// statusError is a server's refusal, in the JSON that both Iceberg and Google use.
type statusError struct {
	status  int
	Message string `json:"message"`
	Type    string `json:"type"`
}

func newStatusError(status int, body []byte) *statusError {
	e := &statusError{status: status}
	_ = json.Unmarshal(body, e) // gateways answer in HTML, and then the status is all there is to say
	_ = json.Unmarshal(body, &struct{ Error *statusError }{e})
	return e
}

func (e *statusError) Is(target error) bool {
	return target == fs.ErrPermission && e.status == http.StatusForbidden
}

func (e *statusError) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("the server answered %d %s", e.status, http.StatusText(e.status)))
	if e.Message != "" {
		text += ": " + strings.TrimSuffix(e.Message, ".")
	}
	if e.status == http.StatusUnauthorized || e.status == http.StatusForbidden {
		text += "; check the credentials and their permissions"
	}
	return text
}
