package follow

import (
	"cmp"
	"context"
	"crypto/rand"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// wfsRelay is a proxy for a WFS on a loopback address. GDAL then holds no credentials and reaches no other host, and its
// requests are retried and paced as Firn's own are. GDAL asks for one page after another, so the relay fetches the next
// pages while GDAL reads the current one.
type wfsRelay struct {
	*fetch
	pageSize, total int64

	// running has a token for each request that is under way.
	running chan struct{}
	mu      sync.Mutex
	// ahead has the requests that GDAL has yet to make, by address.
	ahead map[string]*wfsResponse
}

// wfsResponse may be read once done is closed.
type wfsResponse struct {
	done        chan struct{}
	body        []byte
	contentType string
	err         error
}

// serve passes the relay's address to run, and answers requests until run returns.
func (r *wfsRelay) serve(ctx context.Context, run func(ctx context.Context, relay string) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	r.running, r.ahead = make(chan struct{}, r.Concurrency), map[string]*wfsResponse{}
	private := "/" + rand.Text()
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path != private {
			http.NotFound(w, request)
		} else if response := r.answer(ctx, request); response.err != nil {
			stop(response.err)
			w.WriteHeader(http.StatusBadGateway)
		} else {
			w.Header().Set("Content-Type", response.contentType)
			_, _ = w.Write(response.body) // GDAL reports it if this fails
		}
	})}
	go func() { _ = server.Serve(listener) }() // until it is closed
	defer server.Close()
	err = run(ctx, "http://"+listener.Addr().String()+private)
	return cmp.Or(context.Cause(ctx), err)
}

// answer returns the service's response to one of GDAL's requests.
func (r *wfsRelay) answer(ctx context.Context, request *http.Request) *wfsResponse {
	var parameters []string
	named := map[string]string{}
	for name, values := range request.URL.Query() {
		parameters, named[strings.ToUpper(name)] = append(parameters, name, values[0]), values[0]
	}
	start, err := strconv.ParseInt(named["STARTINDEX"], 10, 64)
	isPage := err == nil && cmp.Or(named["COUNT"], named["MAXFEATURES"]) == strconv.FormatInt(r.pageSize, 10)
	if !isPage {
		return r.start(ctx, address(r.url, "", parameters...)).wait()
	}
	pageAt := func(start int64) string {
		return address(r.url, "", append(parameters, "STARTINDEX", strconv.FormatInt(start, 10))...)
	}
	r.mu.Lock()
	for next := start; next == start || next < min(r.total, start+int64(r.Concurrency)*r.pageSize); next += r.pageSize {
		if page := pageAt(next); r.ahead[page] == nil {
			r.ahead[page] = r.start(ctx, page)
		}
	}
	response := r.ahead[pageAt(start)]
	delete(r.ahead, pageAt(start))
	r.mu.Unlock()
	response.wait()
	r.progress(min(start+r.pageSize, r.total), r.total)
	return response
}

// start makes a request in the background, as soon as fewer than the allowed number are under way.
func (r *wfsRelay) start(ctx context.Context, address string) *wfsResponse {
	response := &wfsResponse{done: make(chan struct{})}
	go func() {
		defer close(response.done)
		r.running <- struct{}{}
		defer func() { <-r.running }()
		response.err = r.client.Get(ctx, address, "*/*", func(body []byte, header http.Header) error {
			response.body, response.contentType = body, header.Get("Content-Type")
			return nil
		})
	}()
	return response
}

func (r *wfsResponse) wait() *wfsResponse {
	<-r.done
	return r
}
