package follow

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/firn/firn/internal/follow/credentials"
	"github.com/firn/firn/internal/follow/postgis"
	"github.com/firn/firn/internal/follow/web"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/storage"
)

// The kinds of source.
const (
	ArcGIS  = "arcgis"
	OGC     = "ogc"
	WFS     = "wfs"
	PostGIS = "postgis"
	File    = "file"
)

// ErrBadSource means that a source cannot be followed as it was given.
var ErrBadSource = errors.New("cannot follow that")

func badSource(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrBadSource, fmt.Sprintf(format, args...))
}

// parse checks a source, and gives it a kind if it has none. Its errors never quote the address.
func parse(source *history.Upstream) (*url.URL, error) {
	u, err := url.Parse(source.URL)
	if err != nil || u.Scheme == "" || u.Scheme == "file" || u.Host == "" && !postgis.IsAddress(source.URL) {
		return nil, badSource("give an address that starts with https://, postgresql://, s3://, gs:// or abfss://; 'firn add' takes local files")
	}
	source.Kind = cmp.Or(source.Kind, kindOf(u))
	switch kind := source.Kind; {
	case !slices.Contains([]string{ArcGIS, OGC, WFS, PostGIS, File}, kind):
		return nil, badSource("say what kind of source this is, with --kind arcgis, ogc, wfs, postgis or file")
	case (kind == PostGIS) != postgis.IsAddress(source.URL), kind != PostGIS && kind != File && !isWeb(u):
		return nil, badSource("a source of the kind %s has no %s:// address", kind, u.Scheme)
	case source.Query != "" && kind != PostGIS:
		return nil, badSource("--query is only for PostGIS")
	case source.PageSize < 0:
		return nil, badSource("--page-size must be at least 1")
	}
	return u, refuseSecrets(u, source.Kind)
}

func isWeb(u *url.URL) bool { return u.Scheme == "http" || u.Scheme == "https" }

func kindOf(u *url.URL) string {
	matches := func(pattern, text string) bool { return regexp.MustCompile(pattern).MatchString(text) }
	switch {
	case postgis.IsAddress(u.String()):
		return PostGIS
	case !isWeb(u):
		return File
	case matches(`(?i)(^|&)service=wfs(&|$)`, u.RawQuery), matches(`(?i)/(wfs|wfsserver)/?$`, u.Path):
		return WFS
	case matches(`(/(Feature|Map)Server|(?i:/rest/services/.*/(feature|map)server))(/\d+(/query)?)?/?$`, u.Path):
		return ArcGIS
	case format.NameOf(u.Path) != "":
		return File
	case matches(`/collections(/[^/]+(/items)?)?/?$`, u.Path):
		return OGC
	}
	return ""
}

// refuseSecrets rejects an address that holds credentials, because the history records the address.
func refuseSecrets(u *url.URL, kind string) error {
	const refusal = "the address is recorded with each version, so it may not hold %s; leave that out, and set %s"
	if _, hasPassword := u.User.Password(); kind == PostGIS && (hasPassword || u.Query().Has("password")) {
		return badSource(refusal, "a password", cmp.Or(postgis.Variable(u), "it in ~/.pgpass, or PGPASSWORD")+" to user:password")
	} else if hasPassword || u.User != nil && isWeb(u) {
		return badSource(refusal, "a login", web.Variable(credentials.Login, u)+" to user:password")
	}
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		name, _, _ := strings.Cut(pair, "=")
		if name, _ = url.QueryUnescape(name); kind == ArcGIS && name == "token" {
			return badSource(refusal, "a token", web.Variable(credentials.Token, u))
		} else if kind == PostGIS && name == "sslpassword" {
			return badSource(refusal, "a password", "PGSSLPASSWORD")
		} else if kind != PostGIS && storage.IsSecret(name) {
			return badSource(refusal, "the parameter "+name, web.Variable(credentials.Query, u)+" to "+name+"=...")
		}
	}
	return nil
}

// address adds a step to a URL's path, and sets parameters that are given as name and value pairs. Each replaces any
// parameter of that name in any letter case, and an empty value removes it.
func address(base *url.URL, step string, parameters ...string) string {
	u, query := *base, base.Query()
	if step != "" {
		u = *base.JoinPath(step)
	}
	for pair := range slices.Chunk(parameters, 2) {
		for name := range query {
			if strings.EqualFold(name, pair[0]) {
				delete(query, name)
			}
		}
		if pair[1] != "" {
			query.Set(pair[0], pair[1])
		}
	}
	u.RawQuery, u.Fragment = strings.ReplaceAll(query.Encode(), "+", "%20"), ""
	return u.String()
}

// withoutSuffix takes a last step, and any slash, off a URL's path.
func withoutSuffix(base *url.URL, step string) *url.URL {
	u := *base
	trim := func(path string) string { return strings.TrimSuffix(strings.TrimRight(path, "/"), step) }
	u.Path, u.RawPath = trim(u.Path), trim(u.RawPath)
	return &u
}
