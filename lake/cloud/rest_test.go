package cloud_test

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

type document = map[string]any

// routes are the scripted answers of a server, by ServeMux pattern: a status, a JSON document or a handler.
type routes map[string]func(*http.Request) any

func (rs routes) handler() http.Handler {
	mux := http.NewServeMux()
	all := routes{"/v1/config": func(*http.Request) any { return document{} }}
	maps.Copy(all, rs)
	for pattern, answer := range all {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			switch answer := answer(r).(type) {
			case int:
				w.WriteHeader(answer)
			case http.Handler:
				answer.ServeHTTP(w, r)
			default:
				_ = json.NewEncoder(w).Encode(answer)
			}
		})
	}
	return mux
}

func (rs routes) serve(t *testing.T) string {
	server := httptest.NewServer(rs.handler())
	t.Cleanup(server.Close)
	return server.URL
}

func (rs routes) open(t *testing.T, props map[string]string) catalog.Catalog {
	t.Helper()
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	all := map[string]string{"uri": rs.serve(t)}
	maps.Copy(all, props)
	cat, err := lake.Open(t.Context(), "c", all)
	must(t, err)
	return cat
}

const tableRoute = "/v1/namespaces/ns/tables/t"

var tableName = table.Identifier{"ns", "t"}

func metadataAt(t *testing.T, location string) table.Metadata {
	meta, err := table.NewMetadata(nestedSchema, iceberg.UnpartitionedSpec, table.UnsortedSortOrder, location, nil)
	must(t, err)
	return meta
}

func TestPropertiesAuthorizeRequestsAsInPyIceberg(t *testing.T) {
	tokens := routes{"POST /token": func(r *http.Request) any {
		_ = r.ParseForm()
		return document{"access_token": r.Header.Get("Authorization") + r.PostForm.Encode()}
	}}.serve(t) + "/token"
	keys := "client.access-key-id=ID client.secret-access-key=dummy "
	for settings, want := range map[string]string{
		"token=abc":                 "Authorization: Bearer abc",
		"header.polaris-realm=main": "Polaris-Realm: main",
		"auth.type=basic auth.basic.username=a auth.basic.password=b":                                          "Authorization: Basic YTpi",
		"credential=id:s:1 scope=ALL audience=x oauth2-server-uri=" + tokens:                                   "Bearer audience=x&client_id=id&client_secret=s%3A1&grant_type=client_credentials&scope=ALL",
		"auth.type=oauth2 auth.oauth2.client_id=a auth.oauth2.client-secret=b auth.oauth2.token_url=" + tokens: "Bearer Basic YTpigrant_type=client_credentials",
		keys + "rest.sigv4-enabled=True client.region=eu-west-1":                                               "/eu-west-1/execute-api/aws4_request",
		keys + "rest.sigv4-enabled=true rest.signing-region=x token=abc":                                       "Original-Authorization: Bearer abc",
		keys + "type=s3tables warehouse=arn:aws:s3tables:eu-north-1:1:bucket/b":                                "/eu-north-1/s3tables/aws4_request",
	} {
		props := map[string]string{}
		for setting := range strings.FieldsSeq(settings) {
			key, value, _ := strings.Cut(setting, "=")
			props[key] = value
		}
		var sent strings.Builder
		routes{"/v1/config": func(r *http.Request) any { _ = r.Header.Write(&sent); return document{} }}.open(t, props)
		if !strings.Contains(sent.String(), want) {
			t.Errorf("%s sent\n%swithout %q", settings, &sent, want)
		}
	}
}

func TestARejectedTokenIsReplacedOnceAndNeverShown(t *testing.T) {
	issued, valid := 0, "Bearer token-1"
	cat := routes{
		"POST /v1/oauth/tokens": func(*http.Request) any { issued++; return document{"access_token": fmt.Sprint("token-", issued)} },
		"/v1/namespaces": func(r *http.Request) any {
			if r.Header.Get("Authorization") == valid {
				return document{}
			}
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				http.Error(w, fmt.Sprintf(`{"error": {"message": %q}}`, r.Header.Get("Authorization")), http.StatusUnauthorized)
			})
		},
	}.open(t, map[string]string{"credential": "id:secret"})
	for _, valid = range []string{"Bearer token-1", "Bearer token-2"} {
		_, err := cat.ListNamespaces(t.Context(), nil)
		must(t, err)
	}
	valid = "none"
	if _, err := cat.ListNamespaces(t.Context(), nil); issued != 3 || !strings.Contains(fmt.Sprint(err), "401 Unauthorized: Bearer ****") {
		t.Errorf("%d tokens, then %v", issued, err)
	}
}

func TestAPrivateCertificateNeedsItsBundle(t *testing.T) {
	t.Setenv("REQUESTS_CA_BUNDLE", "")
	server := httptest.NewTLSServer(routes{}.handler())
	defer server.Close()
	if _, err := lake.Open(t.Context(), "c", map[string]string{"uri": server.URL}); !strings.Contains(fmt.Sprint(err), "certificate") {
		t.Errorf("without the bundle: %v", err)
	}
	bundle := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	_, err := lake.Open(t.Context(), "c", map[string]string{"uri": server.URL, "ssl.cabundle": bundle})
	must(t, err)
}

func TestASilentServerIsGivenUpOn(t *testing.T) {
	uri := routes{"/v1/config": func(r *http.Request) any { <-r.Context().Done(); return nil }}.serve(t)
	_, err := lake.Open(t.Context(), "c", map[string]string{"uri": uri, "rest.request-timeout": "0.05"})
	if !strings.Contains(fmt.Sprint(err), uri+": the server does not answer") {
		t.Errorf("got %v", err)
	}
}

func TestListingsFollowThePrefixAndEveryPage(t *testing.T) {
	cat := routes{
		"/v1/config": func(r *http.Request) any {
			return document{"overrides": document{"prefix": "main%7C" + r.FormValue("warehouse")}}
		},
		"/v1/main|sales/namespaces/a\x1fb/tables": func(r *http.Request) any {
			page := r.FormValue("pageToken")
			return document{"identifiers": []document{{"namespace": []string{"a", "b"}, "name": "t" + page}}, "next-page-token": map[string]string{"": "2"}[page]}
		},
	}.open(t, map[string]string{"warehouse": "sales"})
	var names []string
	for ident, err := range cat.ListTables(t.Context(), table.Identifier{"a", "b"}) {
		must(t, err)
		names = append(names, strings.Join(ident, "."))
	}
	if !slices.Equal(names, []string{"a.b.t", "a.b.t2"}) {
		t.Errorf("got %v", names)
	}
}

func TestWhatEachAnswerToACommitMeans(t *testing.T) {
	meta := metadataAt(t, "gs://lake/t")
	for _, c := range []struct {
		answer            any
		conflict, unknown bool
	}{
		{answer: http.StatusConflict, conflict: true},
		{answer: http.StatusForbidden},
		{answer: http.RedirectHandler(tableRoute, http.StatusFound)},
		{answer: http.StatusInternalServerError, unknown: true},
		{answer: http.StatusServiceUnavailable, unknown: true},
		{answer: http.StatusGatewayTimeout, unknown: true},
		{answer: "a login page", unknown: true},
		{answer: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), unknown: true},
	} {
		sent := make(chan bool, 20)
		cat := routes{
			"GET " + tableRoute:  func(*http.Request) any { return document{"metadata": meta} },
			"POST " + tableRoute: func(*http.Request) any { sent <- true; return c.answer },
		}.open(t, nil)
		_, _, err := cat.CommitTable(t.Context(), tableName, nil, nil)
		if err == nil || len(sent) != 1 || errors.Is(err, lake.ErrConflict) != c.conflict || errors.Is(err, lake.ErrUnknownOutcome) != c.unknown {
			t.Errorf("%v: %d sent, then %v", c.answer, len(sent), err)
		}
	}
}

func storeOfTable(t *testing.T, cat catalog.Catalog) storage.Store {
	tbl, err := cat.LoadTable(t.Context(), tableName)
	must(t, err)
	store, err := storage.OfTable(t.Context(), tbl)
	must(t, err)
	return store
}

func TestVendedCredentialsAreChosenByPrefixAndRenewed(t *testing.T) {
	gcs, loads, used := startGCS(t), 0, ""
	gcs.intercept = func(_ http.ResponseWriter, r *http.Request) bool {
		used += r.Header.Get("Authorization") + ","
		return false
	}
	store := storeOfTable(t, routes{tableRoute: func(*http.Request) any {
		loads++ // the first credentials have just run out
		expiry := time.Now().Add(time.Duration(loads-1) * time.Hour).UnixMilli()
		return document{"metadata": metadataAt(t, "gs://lake/t"), "storage-credentials": []document{
			{"prefix": "gs://lake/t/data", "config": document{"gcs.oauth2.token": fmt.Sprint("data", loads), "gcs.oauth2.token-expires-at": fmt.Sprint(expiry)}},
			{"prefix": "gs://lake/t", "config": document{"gcs.oauth2.token": fmt.Sprint("table", loads)}},
		}}
	}}.open(t, gcs.properties()))
	for _, location := range []string{"gs://lake/t/a", "gs://lake/t/data/a", "gs://lake/t/data/b", "gs://lake/other"} {
		must(t, storage.WriteFile(t.Context(), store, location, nil))
	}
	if want := "Bearer table1,Bearer data2,Bearer data2,Bearer dummy-token,"; used != want {
		t.Errorf("used %s, want %s", used, want)
	}
}

func TestS3RequestsAreSignedAsTheCatalogSays(t *testing.T) {
	for want, config := range map[string]document{
		"Credential=VENDED/": {"s3.access-key-id": "VENDED", "s3.secret-access-key": "dummy"},
		"remote eu-west-3":   {"s3.signer": "S3V4RestSigner", "s3.signer.endpoint": "sign"},
	} {
		var got http.Header
		config["s3.endpoint"] = routes{"PUT /lake/t/f": func(r *http.Request) any {
			if got = r.Header; strings.Contains(got.Get("Authorization"), "eu-west-3") {
				return http.StatusOK
			}
			return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("X-Amz-Bucket-Region", "eu-west-3")
				w.WriteHeader(http.StatusMovedPermanently)
			})
		}}.serve(t)
		store := storeOfTable(t, routes{
			tableRoute: func(*http.Request) any { return document{"metadata": metadataAt(t, "s3://lake/t"), "config": config} },
			"POST /sign": func(r *http.Request) any {
				var unsigned struct{ URI, Region string }
				body, _ := io.ReadAll(r.Body)
				_ = json.Unmarshal(body, &unsigned)
				return document{"uri": unsigned.URI, "headers": document{"Authorization": []string{"remote " + unsigned.Region}}}
			},
		}.open(t, map[string]string{"client.region": "us-east-1", "s3.access-key-id": "OWN", "s3.secret-access-key": "dummy", "s3.session-token": "own"}))
		must(t, storage.WriteFile(t.Context(), store, "s3://lake/t/f", []byte("x")))
		if !strings.Contains(got.Get("Authorization"), want) || got.Get("X-Amz-Security-Token") != "" {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}
