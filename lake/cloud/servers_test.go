package cloud_test

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

func s3Properties(t *testing.T, endpoint string, more map[string]string) map[string]string {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	props := map[string]string{"s3.endpoint": endpoint, "client.region": "us-east-1", "client.access-key-id": "ID", "client.secret-access-key": "dummy"}
	maps.Copy(props, more)
	return props
}

func answer(status int, body string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

func s3Refusal(status int, code, message string) http.Handler {
	return answer(status, fmt.Sprintf("<Error><Code>%s</Code><Message>%s</Message></Error>", code, message))
}

// oneObject is an S3 store with the key s3://lake/f. Its rule sees each request first, and may answer it.
func oneObject(t *testing.T, props map[string]string, rule func(r *http.Request, body []byte) any) storage.VersionedStore {
	var mu sync.Mutex
	var object []byte
	endpoint := routes{"/lake/f": func(r *http.Request) any {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		switch refusal := rule(r, body); {
		case refusal != nil:
			return refusal
		case r.Method == http.MethodPost:
			return answer(http.StatusOK, "<Result><UploadId>1</UploadId></Result>")
		case r.Method != http.MethodGet:
			object = body
			return http.StatusOK
		case object == nil:
			return s3Refusal(http.StatusNotFound, "NoSuchKey", "")
		}
		content := object
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("ETag", fmt.Sprintf(`"%x"`, md5.Sum(content)))
			http.ServeContent(w, r, "", time.Now(), bytes.NewReader(content))
		})
	}}.serve(t)
	store, err := storage.Open(t.Context(), s3Properties(t, endpoint, props), "s3://lake")
	must(t, err)
	return store
}

func TestPartsAreEqualAsR2Needs(t *testing.T) {
	parts := map[int]int{}
	store := oneObject(t, map[string]string{"s3.multipart.part-size-bytes": "10"}, func(r *http.Request, body []byte) any {
		if r.Method == http.MethodPut {
			parts[len(body)]++
		}
		return nil
	})
	must(t, storage.WriteFile(t.Context(), store, "s3://lake/f", make([]byte, 10_103)))
	if want := map[int]int{10: 1010, 3: 1}; !maps.Equal(parts, want) {
		t.Errorf("sent parts of %v, want %v", parts, want)
	}
}

func TestAcceptEncodingIsSentButNotSigned(t *testing.T) {
	store := oneObject(t, nil, func(r *http.Request, _ []byte) any {
		if signature := r.Header.Get("Authorization"); strings.Contains(signature, "accept-encoding") || signature == "" || r.Header.Get("Accept-Encoding") != "identity" {
			return s3Refusal(http.StatusForbidden, "SignatureDoesNotMatch", signature)
		}
		return nil
	})
	must(t, storage.WriteFile(t.Context(), store, "s3://lake/f", []byte("x")))
	_, err := storage.ReadFile(t.Context(), store, "s3://lake/f")
	must(t, err)
}

func TestABucketWithObjectLockGetsContentMD5(t *testing.T) {
	for _, size := range []int{5, 55} {
		store := oneObject(t, map[string]string{"s3.multipart.part-size-bytes": "10"}, func(r *http.Request, body []byte) any {
			if sum := md5.Sum(body); r.Method == http.MethodPut && r.Header.Get("Content-Md5") != base64.StdEncoding.EncodeToString(sum[:]) {
				return s3Refusal(http.StatusBadRequest, "InvalidRequest", "Content-MD5 OR x-amz-checksum- HTTP header is required for Put Object requests with Object Lock parameters")
			}
			return nil
		})
		must(t, storage.WriteFile(t.Context(), store, "s3://lake/f", randomBytes(size)))
	}
}

func TestAStoreThatRefusesConditionsStillRefusesAStaleWrite(t *testing.T) {
	checkStaleWritesFail(t, oneObject(t, nil, func(r *http.Request, _ []byte) any {
		if r.Method == http.MethodPut && r.Header.Get("If-Match")+r.Header.Get("If-None-Match") != "" {
			return s3Refusal(http.StatusNotImplemented, "NotImplemented", "A header you provided implies functionality that is not implemented")
		}
		return nil
	}))
}

func TestAStoreThatIgnoresConditionsStillRefusesAStaleWrite(t *testing.T) {
	checkStaleWritesFail(t, oneObject(t, nil, func(*http.Request, []byte) any { return nil }))
}

func checkStaleWritesFail(t *testing.T, store storage.VersionedStore) {
	ctx := t.Context()
	must(t, store.WriteIf(ctx, "s3://lake/f", []byte("1"), ""))
	_, first, err := store.ReadVersion(ctx, "s3://lake/f")
	must(t, errors.Join(err, store.WriteIf(ctx, "s3://lake/f", []byte("2"), first)))
	for _, stale := range []string{"", first} {
		if err := store.WriteIf(ctx, "s3://lake/f", []byte("3"), stale); !errors.Is(err, lake.ErrConflict) {
			t.Errorf("writing over version %q gave %v", stale, err)
		}
	}
	if data, _ := storage.ReadFile(ctx, store, "s3://lake/f"); string(data) != "2" {
		t.Errorf("the file holds %q", data)
	}
}

func TestFilesAreEncryptedAsJavasPropertiesSay(t *testing.T) {
	key := base64.StdEncoding.EncodeToString(make([]byte, 32))
	for kind, want := range map[string]string{"s3": "AES256,,", "kms": "aws:kms," + key + ",", "dsse-kms": "aws:kms:dsse," + key + ",", "custom": ",," + key} {
		store := oneObject(t, map[string]string{"s3.sse.type": kind, "s3.sse.key": key, "s3.multipart.part-size-bytes": "10"}, func(r *http.Request, _ []byte) any {
			const prefix = "X-Amz-Server-Side-Encryption"
			got := r.Header.Get(prefix) + "," + r.Header.Get(prefix+"-Aws-Kms-Key-Id") + "," + r.Header.Get(prefix+"-Customer-Key")
			starts := r.Method != http.MethodGet && !r.URL.Query().Has("uploadId")
			if (starts || kind == "custom" && r.Method != http.MethodPost) && got != want {
				t.Errorf("%s: %s %s sent %s", kind, r.Method, r.URL, got)
			}
			return nil
		})
		must(t, storage.WriteFile(t.Context(), store, "s3://lake/f", make([]byte, 25)))
		must(t, storage.WriteFile(t.Context(), store, "s3://lake/f", []byte("x")))
		_, err := storage.ReadFile(t.Context(), store, "s3://lake/f")
		must(t, err)
	}
}

func TestTheSignerIsFoundAndGetsTheTablesToken(t *testing.T) {
	sign := func(r *http.Request) any {
		var unsigned struct{ Properties map[string]string }
		_ = json.NewDecoder(r.Body).Decode(&unsigned)
		return document{"headers": document{"Authorization": []string{r.URL.Path + " " + r.Header.Get("Authorization") + r.Header.Get("Realm") + unsigned.Properties["id"]}}}
	}
	elsewhere := routes{"/": sign}.serve(t)
	for want, c := range map[string]struct{ config, signing document }{
		"/v1/aws/s3/sign Bearer own":       {config: document{}},
		"/relative Bearer own":             {config: document{"signer.endpoint": "relative"}},
		"/base/relative Bearer own":        {config: document{"signer.uri": elsewhere + "/base/", "signer.endpoint": "relative"}},
		"/absolute Bearer own":             {config: document{"signer.endpoint": elsewhere + "/absolute"}},
		tableRoute + "/sign Bearer own-a7": {document{}, document{"headers": document{"Realm": []string{"-a"}}, "properties": document{"id": "7"}}},
	} {
		var got string
		endpoint := routes{"PUT /lake/t/f": func(r *http.Request) any { got = r.Header.Get("Authorization"); return http.StatusOK }}.serve(t)
		c.config["token"], c.config["s3.remote-signing-enabled"] = "own", "true"
		store := storeOfTable(t, routes{"/": sign, tableRoute: func(*http.Request) any {
			return document{"metadata": metadataAt(t, "s3://lake/t"), "config": c.config, "remote-signing-config": c.signing}
		}}.open(t, s3Properties(t, endpoint, map[string]string{"token": "catalog"})))
		if must(t, storage.WriteFile(t.Context(), store, "s3://lake/t/f", nil)); got != want {
			t.Errorf("signed by %s, want %s", got, want)
		}
	}
}

func TestACommitCarriesTheTablesTokenAndRenewsIt(t *testing.T) {
	meta, loads, used := metadataAt(t, "gs://lake/t"), 0, ""
	cat := routes{tableRoute: func(r *http.Request) any {
		used += r.Method + " " + r.Header.Get("Authorization") + ", "
		if r.Method == http.MethodGet {
			loads++
		} else if loads == 1 {
			return http.StatusUnauthorized
		}
		return document{"metadata": meta, "config": document{"token": fmt.Sprint("table", loads)}}
	}}.open(t, map[string]string{"token": "catalog"})
	_, err := cat.LoadTable(t.Context(), tableName)
	must(t, err)
	_, _, err = cat.CommitTable(t.Context(), tableName, nil, nil)
	if want := "GET Bearer catalog, POST Bearer table1, GET Bearer catalog, POST Bearer table2, "; err != nil || used != want {
		t.Errorf("sent %s: %v", used, err)
	}
}

func TestAStagedTableIsStagedAgainOnlyIfTheServerForgotIt(t *testing.T) {
	for _, remembers := range []bool{true, false} {
		gcs, staged, used := startGCS(t), 0, ""
		gcs.intercept = func(_ http.ResponseWriter, r *http.Request) bool { used = r.Header.Get("Authorization"); return false }
		credentials := func(token string, life time.Duration) []document {
			expiry := fmt.Sprint(time.Now().Add(life).UnixMilli())
			return []document{{"prefix": "gs://lake/t", "config": document{"gcs.oauth2.token": token, "gcs.oauth2.token-expires-at": expiry}}}
		}
		cat := routes{
			"/v1/namespaces/ns": func(*http.Request) any { return document{} },
			"POST /v1/namespaces/ns/tables": func(*http.Request) any {
				staged++ // the first credentials have just run out
				return document{"metadata": metadataAt(t, "gs://lake/t"), "storage-credentials": credentials(fmt.Sprint("staged", staged), time.Duration(staged-1)*time.Hour)}
			},
			tableRoute + "/credentials": func(*http.Request) any {
				if !remembers {
					return http.StatusNotFound
				}
				return document{"storage-credentials": credentials("renewed", time.Hour)}
			},
		}.open(t, gcs.properties())
		txn, err := lake.Create(t.Context(), cat, tableName, lake.Definition{Schema: nestedSchema})
		must(t, err)
		must(t, txn.WriteFile(t.Context(), "gs://lake/t/f", nil))
		if got, want := fmt.Sprint(staged, " ", used), map[bool]string{true: "1 Bearer renewed", false: "2 Bearer staged2"}[remembers]; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAnEmptyHeaderTurnsVendingOff(t *testing.T) {
	t.Setenv("PYICEBERG_CATALOG__QUIET__HEADER__X_ICEBERG_ACCESS_DELEGATION", "")
	settings, err := lake.LoadSettings("quiet")
	must(t, err)
	for want, props := range map[string]map[string]string{"[vended-credentials]": nil, "[]": settings.Properties()} {
		var got []string
		routes{"/v1/config": func(r *http.Request) any { got = r.Header["X-Iceberg-Access-Delegation"]; return document{} }}.open(t, props)
		if fmt.Sprint(got) != want {
			t.Errorf("sent %q, want %s", got, want)
		}
	}
}

func TestASuccessThatShowsNoChangeIsNoCommit(t *testing.T) {
	meta := metadataAt(t, "gs://lake/t")
	cat := routes{
		"/v1/namespaces/ns/tables/": func(*http.Request) any { return document{"metadata": meta, "metadata-location": "gs://lake/t/0.json"} },
		"/v1/transactions/commit":   func(*http.Request) any { return answer(http.StatusOK, "<html>Sign in</html>") },
	}.open(t, nil)
	var commits sync.WaitGroup // each waits some seconds for the change to show
	for _, names := range [][]string{{"a"}, {"a", "b"}} {
		var txns []*lake.Txn
		for _, name := range names {
			txn, err := lake.Begin(t.Context(), cat, table.Identifier{"ns", name})
			must(t, err)
			must(t, txn.SetProperties(map[string]string{"k": "v"}))
			txns = append(txns, txn)
		}
		commits.Go(func() {
			if err := lake.Commit(t.Context(), txns...); !errors.Is(err, lake.ErrUnknownOutcome) {
				t.Errorf("committing %v gave %v", names, err)
			}
		})
	}
	commits.Wait()
}

func TestGlueIsGivenALocationThatStartsWithS3(t *testing.T) {
	for folder, want := range map[string]string{"s3a://lake/db": "s3://lake/db/t", "s3://lake/db": "s3://lake/db/t"} {
		var sent struct{ Location string }
		uri := routes{
			"/v1/config":        func(*http.Request) any { return document{} },
			"/v1/namespaces/db": func(*http.Request) any { return document{"properties": document{"location": folder}} },
			"/v1/namespaces/db/tables": func(r *http.Request) any {
				must(t, json.NewDecoder(r.Body).Decode(&sent))
				return http.StatusForbidden
			},
		}.serve(t)
		cat, err := lake.Open(t.Context(), "glue", map[string]string{"uri": uri, "rest.signing-name": "glue"})
		must(t, err)
		if _, err = cat.CreateTable(t.Context(), []string{"db", "t"}, iceberg.NewSchema(0)); sent.Location != want {
			t.Errorf("a database at %s gave the location %q: %v", folder, sent.Location, err)
		}
	}
}
