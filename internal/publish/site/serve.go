package site

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"
)

// Serve serves a published folder to this machine, with range requests, until the context ends.
func Serve(ctx context.Context, listener net.Listener, dir string) error {
	folder := http.FileServer(http.Dir(dir))
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Any website can point a name of its own at this machine, and the data is not public yet.
		if host, _, _ := net.SplitHostPort(r.Host); host != "localhost" && !net.ParseIP(host).IsLoopback() {
			http.Error(w, "The preview answers only at localhost.", http.StatusMisdirectedRequest)
			return
		}
		w.Header().Set("Cache-Control", "no-store") // the next preview may have the same port
		folder.ServeHTTP(w, r)
	})}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
