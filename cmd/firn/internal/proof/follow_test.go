package proof

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/internal/follow/credentials"
	"github.com/firn/firn/internal/follow/web"
	"github.com/firn/firn/internal/testkit/servicetest"
)

// serve starts a service of nine rows, and returns its address. It lasts as long as the test.
func (f *folder) serve() (*servicetest.Service, string) {
	s := &servicetest.Service{Rows: servicetest.Rows(9), Limit: 4, Edited: 1}
	server := httptest.NewServer(s)
	f.t.(*testing.T).Cleanup(server.Close)
	return s, server.URL
}

func prepareFollow(f *folder) []string {
	_, address := f.serve()
	return []string{"follow", "places", address + servicetest.ArcGISLayer}
}

func prepareRefresh(f *folder) []string {
	s, address := f.serve()
	f.must("follow", "places", address+servicetest.ArcGISLayer)
	s.Change(func() { s.Rows, s.Edited = servicetest.Rows(12)[2:], 2 })
	return []string{"refresh"}
}

func (f *folder) expectVersions(want string) {
	f.t.Helper()
	if got := strings.Join(f.versions(), " "); got != want {
		f.t.Fatalf("the versions are %s, not %s", got, want)
	}
}

func (f *folder) expectFailure(want string, args ...string) {
	f.t.Helper()
	if r := f.run(args...); r.Success || !strings.Contains(r.Errors[0].Message, want) {
		f.t.Fatalf("%v gave %v, not %q", args, r.Errors, want)
	}
}

func TestAFollowedCollectionGetsAVersionOnlyWhenItsRowsChange(t *testing.T) {
	for _, path := range []string{servicetest.ArcGISLayer, servicetest.OGCCollection} {
		f := newFolder(t, t.TempDir())
		s, address := f.serve()
		f.must("follow", "places", address+path)
		f.must("follow", "places", address+path)
		s.Change(func() { s.Pages = 0 })
		if f.must("refresh"); path == servicetest.ArcGISLayer && s.Pages > 0 {
			t.Error("an unchanged layer was downloaded")
		}
		s.Change(func() { s.Edited++ })
		f.must("refresh", "--force")
		f.expectVersions("1.0.0*")

		s.Change(func() { s.Rows[0].Name, s.Edited, s.Miscount = "renamed", s.Edited+1, 1 })
		f.expectFailure("the server counts 10 rows", "refresh")
		s.Change(func() { s.Miscount = 0 })
		f.must("refresh", "--dry-run")
		f.expectVersions("1.0.0*")

		// A fresh checkout has neither the index nor any working file.
		f.ok(os.RemoveAll(f.path(".portolan/index")))
		f.must("refresh", "places")
		f.must("restore", "places")
		f.must("check", "--strict")
		f.must("push", f.site())
		if _, rows := f.rows(""); len(rows) != 9 || !strings.Contains(fmt.Sprint(rows), "renamed") {
			t.Errorf("the rows are %v", rows)
		}
		if _, err := os.Stat(f.path("places/places.parquet")); err == nil {
			t.Error("a working file was written")
		}

		s.Change(func() { s.Rows, s.Edited = nil, s.Edited+1 })
		f.expectFailure("now has none", "refresh")
		f.must("refresh", "--force")
		f.must("version", "rollback", "places", "1.1.0")
		f.must("follow", "--stop", "places")
		f.expectVersions("1.0.0 1.1.0 1.2.0 1.3.0*")
		f.expectFailure("follows no source", "refresh", "places")
		f.must("restore", "places")
		f.must("check", "--strict")
	}
}

func TestOneFailingSourceDoesNotStopTheOthers(t *testing.T) {
	f := newFolder(t, t.TempDir())
	s, address := f.serve()
	f.must("follow", "city", address+servicetest.ArcGISService)
	f.must("follow", "places", address+"/ogc/collections", "--layer", "places")
	f.must("query", "city/owners-2024")
	s.Change(func() {
		s.Rows = s.Rows[1:]
		s.Before = func(w http.ResponseWriter, r *http.Request) bool {
			if r.URL.Path == servicetest.ArcGISLayer {
				http.NotFound(w, r)
			}
			return r.URL.Path == servicetest.ArcGISLayer
		}
	})
	f.expectFailure("city/bus-stops: "+address, "refresh")
	f.expectVersions("1.0.0 1.1.0*")
}

func TestBesideAnotherKeyRenumberingALayerChangesNothing(t *testing.T) {
	f := newFolder(t, t.TempDir())
	s, address := f.serve()
	table := address + servicetest.ArcGISService + "/2"
	f.must("add", f.writePoints("a.csv", []int{1}))
	f.expectFailure("pass --force", "follow", "places", table)
	f.must("follow", "places", table, "--force", "--key", "name")
	s.Change(func() {
		for i := range s.Rows {
			s.Rows[i].ID += 100
		}
		s.Edited++
	})
	f.must("refresh")
	f.expectVersions("1.0.0 2.0.0*")
	f.must("check", "--strict")
	s.Change(func() { s.Rows[0].Name, s.Edited = s.Rows[1].Name, s.Edited+1 })
	f.expectFailure("a key of its own", "refresh")
}

func TestNoFileOfAProjectOrItsSiteHoldsCredentials(t *testing.T) {
	f := newFolder(t, t.TempDir())
	_, address := f.serve()
	u, _ := url.Parse(address)
	t.Setenv(web.Variable(credentials.Token, u), "sesame-token")
	t.Setenv(web.Variable(credentials.Query, u), "key=sesame-key")
	f.must("follow", "places", address+servicetest.OGCCollection)
	f.must("push", f.site())
	var withAddress []string
	f.ok(filepath.WalkDir(filepath.Dir(f.root), func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		if strings.Contains(string(content), "sesame") {
			t.Errorf("%s holds a secret", path)
		} else if strings.Contains(string(content), address) {
			withAddress = append(withAddress, path)
		}
		return err
	}))
	if !slices.Contains(withAddress, filepath.Join(f.site(), "places", "collection.json")) {
		t.Errorf("the site does not credit the service; only %v name it", withAddress)
	}
}
