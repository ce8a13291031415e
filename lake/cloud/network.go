package cloud

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"time"
)

const (
	connectTimeout = 10 * time.Second
	stallTimeout   = 30 * time.Second
)

// unreachableError means that nothing was sent, and that trying again at once would not help.
type unreachableError struct {
	address string
	cause   error
}

func (e *unreachableError) Error() string {
	return fmt.Sprintf("cannot reach %s (%v); check the address and that the server is running", e.address, e.cause)
}
func (e *unreachableError) RetryableError() bool { return false } // tells the AWS SDK
func (e *unreachableError) NonRetriable()        {}               // tells the Azure SDK

// neverSent reports whether a request failed before the server could have seen it.
func neverSent(err error) bool {
	return has[*unreachableError](err) || has[*tls.CertificateVerificationError](err)
}

func stalled(err error) bool { return errors.Is(err, os.ErrDeadlineExceeded) }

func has[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// conciseNetworkError keeps only the part of a network error that a user can act on. The rest may quote a signed URL.
func conciseNetworkError(err error) error {
	if unreachable, ok := errors.AsType[*unreachableError](err); ok {
		return unreachable
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	if stalled(err) {
		return fmt.Errorf("the server does not answer: %w", err)
	}
	return err
}

// network limits the time to connect and the time without progress, but not a transfer's length.
type network struct{ connect, stall time.Duration }

func networkOf(props properties, prefix string) network {
	return network{props.seconds(prefix+".connect-timeout", connectTimeout), props.seconds(prefix+".request-timeout", stallTimeout)}
}

func (n network) dial(ctx context.Context, kind, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: n.connect}
	for attempt := 1; ; attempt++ {
		conn, err := dialer.DialContext(ctx, kind, address)
		switch {
		case err == nil:
			return watchedConn{conn, n.stall}, nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case attempt == 3 || !errors.Is(err, syscall.ECONNREFUSED):
			if failed, ok := errors.AsType[*net.OpError](err); ok {
				err = failed.Err
			}
			return nil, &unreachableError{address, err}
		}
		time.Sleep(backoff(attempt))
	}
}

func (n network) tune(transport *http.Transport) {
	transport.DialContext = n.dial
	transport.MaxIdleConnsPerHost = 64
	transport.IdleConnTimeout = n.stall / 2
}

func (n network) client(config *tls.Config) *http.Client {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config}
	n.tune(transport)
	return &http.Client{Transport: transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		// A commit turned into a GET would be answered as a successful load.
		if next.Method != via[0].Method || len(via) > 5 {
			return http.ErrUseLastResponse
		}
		return nil
	}}
}

type watchedConn struct {
	net.Conn
	stall time.Duration
}

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.stall))
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.stall))
	return c.Conn.Write(p)
}

// withScheme completes an endpoint that was typed as a bare host.
func withScheme(endpoint string) string {
	if endpoint != "" && !strings.Contains(endpoint, "://") {
		return "https://" + endpoint
	}
	return endpoint
}
