package cloud_test

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
	_ "github.com/firn/firn/lake/cloud"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// served returns the properties, by name, of the real servers that the interop suite has started.
func served(t *testing.T, variable string) map[string]map[string]string {
	servers := map[string]map[string]string{}
	if text := os.Getenv(variable); text != "" {
		must(t, json.Unmarshal([]byte(text), &servers))
	}
	return servers
}

func eachStore(t *testing.T, test func(t *testing.T, store storage.VersionedStore, folder string)) {
	stores := served(t, "FIRN_TEST_STORES")
	stores["local"], stores["gcs"] = map[string]string{"warehouse": t.TempDir()}, startGCS(t).properties()
	for name, props := range stores {
		t.Run(name, func(t *testing.T) {
			store, err := storage.Open(t.Context(), props, props["warehouse"])
			must(t, err)
			test(t, store, storage.Join(props["warehouse"], rand.Text()))
		})
	}
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.Read(data)
	return data
}

func sizes(t *testing.T, store storage.Store, folder string) map[string]int64 {
	found := map[string]int64{}
	must(t, store.Walk(t.Context(), folder, func(o storage.Object) error {
		if found[o.Location] = o.Size; o.Modified.IsZero() {
			t.Errorf("%s has no time", o.Location)
		}
		return nil
	}))
	return found
}

func TestKeysAreLiteral(t *testing.T) {
	eachStore(t, func(t *testing.T, store storage.VersionedStore, folder string) {
		ctx, want := t.Context(), map[string]int64{}
		must(t, storage.WriteFile(ctx, store, folder+"-sibling/x", nil))
		for _, name := range []string{"a b", "a%20b", "a+b", "São/x=y#1?.json", "100%"} {
			must(t, storage.WriteFile(ctx, store, storage.Join(folder, name), []byte(name)))
			want[storage.Join(folder, name)] = int64(len(name))
		}
		if got := sizes(t, store, folder); !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		for location := range want {
			if data, err := storage.ReadFile(ctx, store, location); err != nil || storage.Join(folder, string(data)) != location {
				t.Errorf("%s holds %q: %v", location, data, err)
			}
			must(t, errors.Join(store.Remove(ctx, location), store.Remove(ctx, location)))
			if _, err := store.Open(ctx, location); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("opening a removed file gave %v", err)
			}
		}
	})
}

func TestFilesOfEverySizeReadBack(t *testing.T) {
	eachStore(t, func(t *testing.T, store storage.VersionedStore, folder string) {
		for _, size := range []int{0, 1, 256<<10 + 1, 16 << 20, 16<<20 + 1} {
			data, location := randomBytes(size), storage.Join(folder, fmt.Sprint(size))
			must(t, storage.WriteFile(t.Context(), store, location, data))
			f, err := store.Open(t.Context(), location)
			must(t, err)
			streamed, err := io.ReadAll(f)
			must(t, err)
			rest := make([]byte, size+1)
			n, err := f.ReadAt(rest, int64(size/3))
			if !bytes.Equal(streamed, data) || !bytes.Equal(rest[:n], data[size/3:]) || !errors.Is(err, io.EOF) {
				t.Errorf("%d bytes came back as %d, and %d by range: %v", size, len(streamed), n, err)
			}
			must(t, errors.Join(f.Close(), store.Remove(t.Context(), location)))
		}
	})
}

func TestAnAbortedFileNeverAppears(t *testing.T) {
	eachStore(t, func(t *testing.T, store storage.VersionedStore, folder string) {
		for _, size := range []int{10, 9 << 20} {
			w, err := store.Create(t.Context(), storage.Join(folder, "f"))
			must(t, err)
			_, err = w.Write(make([]byte, size))
			must(t, err)
			w.Abort()
			if left := sizes(t, store, folder); len(left) > 0 {
				t.Errorf("left %v", left)
			}
		}
	})
}

func TestOneConditionalWriterWins(t *testing.T) {
	eachStore(t, func(t *testing.T, store storage.VersionedStore, folder string) {
		location, version := storage.Join(folder, "versions.json"), ""
		for round := range 2 {
			var writers errgroup.Group
			var winners atomic.Int32
			for i := range 4 {
				writers.Go(func() error {
					err := store.WriteIf(t.Context(), location, fmt.Append(nil, round, i), version)
					if err == nil {
						winners.Add(1)
					} else if !errors.Is(err, lake.ErrConflict) {
						return err
					}
					return nil
				})
			}
			must(t, writers.Wait())
			data, next, err := store.ReadVersion(t.Context(), location)
			if version = next; err != nil || winners.Load() != 1 || !bytes.HasPrefix(data, fmt.Append(nil, round)) {
				t.Fatalf("round %d: %d winners left %q: %v", round, winners.Load(), data, err)
			}
		}
	})
}

func TestTransfersOutlastThrottlingAndBrokenConnections(t *testing.T) {
	gcs, requests := startGCS(t), 0
	gcs.intercept = func(w http.ResponseWriter, _ *http.Request) bool {
		switch requests++; requests % 12 {
		case 1:
			w.WriteHeader(http.StatusTooManyRequests)
		case 4:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 7, 10:
			w.Header().Set("Content-Length", "100") // and then no body
		default:
			return false
		}
		return true
	}
	store, err := storage.Open(t.Context(), gcs.properties(), "gs://lake")
	must(t, err)
	data := randomBytes(17 << 20)
	must(t, storage.WriteFile(t.Context(), store, "gs://lake/f", data))
	if got, err := storage.ReadFile(t.Context(), store, "gs://lake/f"); !bytes.Equal(got, data) {
		t.Errorf("read %d other bytes: %v", len(got), err)
	}
}

func TestAFailedUploadIsCancelledAndKeepsItsSecret(t *testing.T) {
	gcs := startGCS(t)
	gcs.intercept = func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPut {
			http.Error(w, fmt.Sprintf(`{"error": {"message": "bad %s"}}`, r.Header.Get("Authorization")), http.StatusForbidden)
		}
		return r.Method == http.MethodPut
	}
	store, err := storage.Open(t.Context(), gcs.properties(), "gs://lake")
	must(t, err)
	err = storage.WriteFile(t.Context(), store, "gs://lake/f", make([]byte, 20<<20))
	if err == nil || !strings.Contains(err.Error(), "gs://lake/f: the server answered 403 Forbidden: bad Bearer ****") {
		t.Errorf("got %v", err)
	}
	if len(gcs.uploads)+len(gcs.objects) > 0 {
		t.Errorf("left %d uploads and %d objects", len(gcs.uploads), len(gcs.objects))
	}
}

func TestAFileReplacedWhileOpenIsNotMixed(t *testing.T) {
	store, err := storage.Open(t.Context(), startGCS(t).properties(), "gs://lake")
	must(t, err)
	must(t, storage.WriteFile(t.Context(), store, "gs://lake/f", randomBytes(1<<20)))
	f, err := store.Open(t.Context(), "gs://lake/f")
	must(t, err)
	must(t, storage.WriteFile(t.Context(), store, "gs://lake/f", randomBytes(1<<20)))
	if _, err := io.ReadAll(f); err == nil || !strings.Contains(err.Error(), "changed while") {
		t.Errorf("got %v", err)
	}
}

func TestAzureFallsBackOnItsEnvironmentVariables(t *testing.T) {
	var signature string
	server := routes{"PUT /account/lake/f": func(r *http.Request) any { signature = r.FormValue("sig"); return http.StatusCreated }}.serve(t)
	t.Setenv("AZURE_STORAGE_SAS_TOKEN", "")
	t.Setenv("AZURE_STORAGE_CONNECTION_STRING", "BlobEndpoint="+server+"/account;SharedAccessSignature=sig=dummy")
	store, err := storage.Open(t.Context(), nil, "abfs://lake")
	must(t, err)
	if err := storage.WriteFile(t.Context(), store, "abfs://lake/f", nil); err != nil || signature != "dummy" {
		t.Errorf("signed with %q: %v", signature, err)
	}
}
