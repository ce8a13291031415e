package web

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/firn/firn/internal/follow/credentials"
	"github.com/firn/firn/internal/iceberg/storage"
)

// origin is a scheme, a host, and a port unless that is the scheme's own.
type origin struct{ scheme, host, port string }

func originOf(u *url.URL) origin {
	o := origin{u.Scheme, strings.ToLower(u.Hostname()), u.Port()}
	if o.scheme+o.port == "https443" || o.scheme+o.port == "http80" {
		o.port = ""
	}
	return o
}

// Variable names the environment variable that holds a kind of secret for an address.
func Variable(kind string, u *url.URL) string {
	o := originOf(u)
	return credentials.Variable(kind, o.host, o.port)
}

// authorizer adds credentials to the requests for one origin. It sits below the client, so it decides
// afresh for each redirect, and no error of the client's can quote them.
type authorizer struct {
	next   http.RoundTripper
	origin origin
	header http.Header
	query  url.Values
	// secrets holds the credentials in each form that a server may quote, for [storage.Redact].
	secrets map[string]string
}

var errLeak = errors.New("the server pointed to another host, with the credentials in the address; Firn did not go there")

func newAuthorizer(next http.RoundTripper, source *url.URL, tokenHeader string) (*authorizer, error) {
	o := originOf(source)
	a := &authorizer{next: next, origin: o, header: http.Header{}, secrets: map[string]string{}}
	note := func(secret string) { a.secrets[fmt.Sprint("secret", len(a.secrets))] = secret }
	if token := credentials.Find(credentials.Token, o.host, o.port); token != "" {
		a.header.Set(tokenHeader, "Bearer "+token)
		note(token)
	}
	if login := credentials.Find(credentials.Login, o.host, o.port); login != "" {
		encoded := base64.StdEncoding.EncodeToString([]byte(login))
		a.header.Set("Authorization", "Basic "+encoded)
		note(login)
		note(encoded)
	}
	var err error
	if a.query, err = url.ParseQuery(credentials.Find(credentials.Query, o.host, o.port)); err != nil {
		return nil, fmt.Errorf("write %s as name=value&name=value, with special characters percent-encoded", Variable(credentials.Query, source))
	}
	for _, values := range a.query {
		note(values[0])
	}
	if len(a.secrets) > 0 && o.scheme != "https" && o.host != "localhost" && !net.ParseIP(o.host).IsLoopback() {
		return nil, fmt.Errorf("the environment has credentials for %s, and Firn sends those only over https; follow an https:// address", o.host)
	}
	return a, nil
}

func (a *authorizer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Del("Referer")
	// Servers repeat the parameters of a request in their links and redirects.
	r.URL.RawQuery = withoutParameters(r.URL.RawQuery, func(name, value string) bool { return slices.Contains(a.query[name], value) })
	if originOf(r.URL) != a.origin {
		if address := errors.New(r.URL.String()); storage.Redact(address, a.secrets).Error() != address.Error() {
			return nil, errLeak
		}
		return a.next.RoundTrip(r)
	}
	for name, values := range a.header {
		r.Header[name] = values
	}
	r.URL.RawQuery = strings.Trim(r.URL.RawQuery+"&"+a.query.Encode(), "&")
	return a.next.RoundTrip(r)
}

// withoutParameters leaves the others exactly as they are spelled, since an address may be signed.
func withoutParameters(query string, drop func(name, value string) bool) string {
	return strings.Join(slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		name, value, _ := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name)
		value, _ = url.QueryUnescape(value)
		return drop(name, value)
	}), "&")
}
