package proof

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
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

// gitClone commits the folder, and returns a fresh checkout of it.
func (f *folder) gitClone() *folder {
	if _, err := exec.LookPath("git"); err != nil {
		f.t.(*testing.T).Skip("Git is not installed")
	}
	clone := &folder{f.t, f.root + "-checkout"}
	for _, args := range []string{"init -q", "add -A", "-c user.name=Ana -c user.email=ana@example.org commit -qm Follow"} {
		f.ok(exec.Command("git", append([]string{"-C", f.root}, strings.Fields(args)...)...).Run())
	}
	f.ok(exec.Command("git", "clone", "-q", f.root, clone.root).Run())
	return clone
}

func TestEveryFolderThatSharesTheCatalogCanRefreshAndPush(t *testing.T) {
	shared := t.TempDir()
	t.Setenv("PYICEBERG_CATALOG__PORTOLAKE__URI", "sqlite:///"+filepath.Join(shared, "lake.db"))
	t.Setenv("PYICEBERG_CATALOG__PORTOLAKE__WAREHOUSE", filepath.Join(shared, "warehouse"))
	first := newFolder(t, shared)
	s, address := first.serve()
	first.must("follow", "places", address+servicetest.ArcGISLayer)
	first.must("push", first.site())
	for i, f := range []*folder{first.gitClone(), newFolder(t, shared), first} {
		s.Change(func() { s.Pages = 0 })
		if f.must("refresh"); s.Pages > 0 {
			t.Errorf("folder %d downloaded an unchanged layer", i)
		}
		s.Change(func() { s.Rows, s.Edited = servicetest.Rows(10+i), s.Edited+1 })
		f.must("refresh")
		f.must("check", "--strict")
		f.must("push", first.site())
		if _, rows := f.rows(""); len(rows) != 10+i {
			t.Errorf("folder %d has %d rows", i, len(rows))
		}
	}
	first.expectVersions("1.0.0 1.1.0 1.2.0 1.3.0*")
}

func TestACloneOfASiteKnowsNoSourceButCanFollowItAgain(t *testing.T) {
	for _, path := range []string{servicetest.ArcGISLayer, servicetest.OGCCollection} {
		first := newFolder(t, t.TempDir())
		s, address := first.serve()
		first.must("follow", "places", address+path)
		first.must("push", first.site())
		clone := &folder{t, filepath.Join(t.TempDir(), "clone")}
		clone.must("clone", first.site(), clone.root)
		clone.expectFailure("follows no source", "refresh", "places")
		clone.must("follow", "places", address+path, "--force")
		clone.must("refresh")
		s.Change(func() { s.Rows, s.Edited = servicetest.Rows(10), 2 })
		clone.must("refresh")
		clone.must("push", first.site())
		clone.expectVersions("1.0.0 1.1.0 1.2.0*")
		if _, rows := clone.rows(""); len(rows) != 10 {
			t.Errorf("the clone has %d rows", len(rows))
		}
	}
}

// filesWith lists the files below a folder that hold a text.
func (f *folder) filesWith(dir, text string) (paths []string) {
	f.ok(filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), text) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func TestCredentialsAreNeverStoredAndAnAddressIsPublishedOnlyByChoice(t *testing.T) {
	f := newFolder(t, t.TempDir())
	_, address := f.serve()
	u, _ := url.Parse(address)
	t.Setenv(web.Variable(credentials.Token, u), "sesame-token")
	t.Setenv(web.Variable(credentials.Query, u), "key=sesame-key")
	f.must("follow", "places", address+servicetest.OGCCollection)
	f.must("follow", "stops", address+servicetest.ArcGISLayer)
	f.must("push", f.site())
	if leaks := slices.Concat(f.filesWith(filepath.Dir(f.root), "sesame"), f.filesWith(f.site(), u.Host), f.filesWith(f.path("places"), u.Host)); leaks != nil {
		t.Errorf("%v hold a secret or the address", leaks)
	}
	f.write("places/.portolan/metadata.yaml", "source_url: "+address)
	f.must("push", f.site())
	if named := f.filesWith(f.site(), address); !slices.Contains(named, filepath.Join(f.site(), "places", "index.html")) {
		t.Errorf("the page does not credit the source; only %v name it", named)
	}
}
