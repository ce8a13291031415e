package project_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/fault"
	"github.com/firn/firn/project"
)

// published is a site at 1.1.0, its author, and a clone that is still at 1.0.0, side by side in one folder.
type published struct {
	t             *testing.T
	dir           string
	author, clone *project.Project
}

func newPublished(t *testing.T) *published {
	s := &published{t: t, dir: t.TempDir()}
	var err error
	s.author, err = project.Init(t.Context(), s.path("author"), project.InitOptions{Backend: project.File})
	s.ok(err)
	s.release("a.csv", "id,wkt\n1,POINT (1 2)\n")
	s.clone, _, err = project.Clone(t.Context(), s.path("clone"), project.CloneOptions{RemoteOptions: s.site()})
	s.ok(err)
	t.Cleanup(func() { _ = s.clone.Close() })
	s.release("docs/b.txt", "notes")
	return s
}

func (s *published) ok(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *published) path(name string) string { return filepath.Join(s.dir, name) }

func (s *published) site() project.RemoteOptions {
	return project.RemoteOptions{Address: s.path("site")}
}

func (s *published) write(name, text string) {
	s.ok(errors.Join(os.MkdirAll(filepath.Dir(s.path(name)), 0o777), os.WriteFile(s.path(name), []byte(text), 0o666)))
}

func (s *published) replace(name, old, new string) {
	text, err := os.ReadFile(s.path(name))
	if s.ok(err); !strings.Contains(string(text), old) {
		s.t.Fatalf("%s has no %s", name, old)
	}
	s.write(name, strings.ReplaceAll(string(text), old, new))
}

func (s *published) release(key, text string) {
	s.write("author/roads/"+key, text)
	_, err := s.author.Add(s.t.Context(), []string{s.path("author/roads/" + key)}, project.AddOptions{})
	s.ok(err)
	_, err = s.author.Push(s.t.Context(), project.PushOptions{RemoteOptions: s.site()})
	s.ok(err)
}

func (s *published) files() map[string]string {
	files := map[string]string{}
	s.ok(filepath.WalkDir(s.dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.Contains(name, "iceberg.db") {
			info, err := entry.Info()
			if err != nil {
				return err
			}
			files[name] = fmt.Sprint(info.Size(), info.ModTime())
		}
		return err
	}))
	return files
}

func TestABadRemoteChangesNothing(t *testing.T) {
	const log, link = "site/roads/versions.json", "./roads/collection.json"
	href := func(to string) func(*published) {
		return func(s *published) { s.replace(log, `"href": "roads/docs/b.txt"`, `"href": "`+to+`"`) }
	}
	child := func(to string) func(*published) {
		return func(s *published) { s.replace("site/catalog.json", link, to) }
	}
	s, saved := newPublished(t), t.TempDir()
	s.ok(os.CopyFS(saved, os.DirFS(s.path("site"))))
	for _, c := range []struct {
		name, want string
		spoil      func(*published)
	}{
		{"href that climbs", "not an ordinary file inside", href("roads/../../escape")},
		{"absolute href", "not an ordinary file inside", href(s.path("escape"))},
		{"href on another host", "not an ordinary file inside", href("https://127.0.0.1:1/b.txt")},
		{"href of a setting", "not an ordinary file inside", href("roads/.portolan/metadata.yaml")},
		{"href with backslashes", "not an ordinary file inside", href(`roads/..\\..\\escape`)},
		{"one name twice", "two assets", href("roads/A.parquet")},
		{"absent file", "is not there", href("roads/c.txt")},
		{"link that climbs", "does not lead", child("../author/roads/collection.json")},
		{"link to another host", "does not lead", child("https://127.0.0.1:1/roads/collection.json")},
		{"link to itself", "does not lead", child("./catalog.json")},
		{"link into migrations", "among this project's migrations", child("./migrations/collection.json")},
		{"cycle", "does not lead", func(s *published) {
			child("./sub/catalog.json")(s)
			s.write("site/sub/catalog.json", `{"links": [{"rel": "child", "href": "../sub/catalog.json"}]}`)
		}},
		{"huge JSON", "over the limit", func(s *published) { s.ok(os.Truncate(s.path(log), 65<<20)) }},
		{"deep JSON", "not a history", func(s *published) { s.write(log, strings.Repeat("[", 1<<20)) }},
		{"bad number", "needs a number", func(s *published) { s.replace(log, "1.0.1", "banana") }},
		{"bad STAC", "does not have the form", func(s *published) { s.write("site/roads/collection.json", `{"extent": 3}`) }},
		{"wrong checksum", "checksum", func(s *published) { s.write("site/roads/docs/b.txt", "motes") }},
		{"longer file", "checksum", func(s *published) { s.write("site/roads/docs/b.txt", "notes and more") }},
		{"damaged rows with the right checksum", "site/roads/c.parquet", func(s *published) {
			href("roads/c.parquet")(s)
			s.write("site/roads/c.parquet", "nodes")
			s.replace(log, fmt.Sprintf("%x", sha256.Sum256([]byte("notes"))), fmt.Sprintf("%x", sha256.Sum256([]byte("nodes"))))
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s.t = t
			s.ok(errors.Join(os.RemoveAll(s.path("site")), os.CopyFS(s.path("site"), os.DirFS(saved))))
			c.spoil(s)
			before := s.files()
			_, pullErr := s.clone.Pull(t.Context(), project.PullOptions{RemoteOptions: s.site(), Force: true})
			_, _, cloneErr := project.Clone(t.Context(), s.path("new"), project.CloneOptions{RemoteOptions: s.site()})
			if pullErr == nil || cloneErr == nil || !strings.Contains(pullErr.Error(), c.want) {
				t.Errorf("pull: %v\nclone: %v\nwant %q", pullErr, cloneErr, c.want)
			}
			if _, err := os.Stat(s.path("new")); err == nil || !maps.Equal(before, s.files()) {
				t.Error("files changed")
			}
		})
	}
}

func TestPullWritesThroughNoLink(t *testing.T) {
	s := newPublished(t)
	s.write("outside/b.txt", "mine")
	s.ok(os.Symlink(s.path("outside"), s.path("clone/roads/docs")))
	before := s.files()
	if _, err := s.clone.Pull(t.Context(), project.PullOptions{RemoteOptions: s.site(), Force: true}); err == nil || !strings.Contains(err.Error(), "is a link") {
		t.Errorf("got %v", err)
	}
	if !maps.Equal(before, s.files()) {
		t.Error("files changed")
	}
}

func TestPullFollowsNoRedirectToAnotherHost(t *testing.T) {
	s := newPublished(t)
	other := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other host was asked") }))
	defer other.Close()
	server := httptest.NewTLSServer(http.RedirectHandler(other.URL, http.StatusFound))
	defer server.Close()
	_, err := s.clone.Pull(t.Context(), project.PullOptions{RemoteOptions: project.RemoteOptions{Address: server.URL + "?sig=hush", Client: server.Client()}})
	if !errors.Is(err, project.ErrInvalidRemote) || strings.Contains(err.Error(), "hush") {
		t.Errorf("got %v", err)
	}
}

func TestPushWaitsForAnothersLease(t *testing.T) {
	s := newPublished(t)
	s.ok(os.Remove(s.path("site/roads/a.parquet")))
	for _, c := range []struct {
		left time.Duration
		want error
	}{{time.Hour, project.ErrRemoteBusy}, {-time.Hour, nil}} {
		s.write("site/.firn-push.json", fmt.Sprintf(`{"holder": "other", "until": %q}`, time.Now().Add(c.left).Format(time.RFC3339)))
		_, err := s.author.Push(t.Context(), project.PushOptions{RemoteOptions: s.site()})
		if _, absent := os.Stat(s.path("site/roads/a.parquet")); !errors.Is(err, c.want) || (absent == nil) != (c.want == nil) {
			t.Errorf("with %s left: %v, and the file: %v", c.left, err, absent)
		}
	}
}

func TestAFailedPullDoesNotLetAPushReplaceTheRemote(t *testing.T) {
	s := newPublished(t)
	s.write("clone/roads/mine.txt", "mine")
	_, err := s.clone.Add(t.Context(), []string{s.path("clone/roads/mine.txt")}, project.AddOptions{})
	s.ok(err)
	full := errors.New("the disk is full")
	fault.Hook = func(step, _ string) error {
		if step == "catalog" {
			return full
		}
		return nil
	}
	_, err = s.clone.Pull(t.Context(), project.PullOptions{RemoteOptions: s.site(), Force: true})
	if fault.Hook = nil; !errors.Is(err, full) {
		t.Fatalf("pull: %v", err)
	}
	if _, err := s.clone.Push(t.Context(), project.PushOptions{RemoteOptions: s.site()}); !errors.Is(err, project.ErrRemoteNewer) {
		t.Errorf("push: %v", err)
	}
}

// An add makes no such collection, but Portolan and the backend do.
func TestFilesOfOneStemKeepTheirRowsWhenTheFirstIsRemovedElsewhere(t *testing.T) {
	s, ctx := &published{t: t, dir: t.TempDir()}, t.Context()
	author, err := project.Init(ctx, s.path("author"), project.InitOptions{})
	s.ok(err)
	defer author.Close()
	var files []collection.File
	for rows, key := range []string{"a.csv", "a.tsv", "a.geojsonl"} {
		text := "wkt\n" + strings.Repeat("POINT (1 2)\n", rows+1)
		if key == "a.geojsonl" {
			text = strings.Repeat(`{"type":"Point","coordinates":[1,2]}`+"\n", rows+1)
		}
		s.write("author/r/"+key, text)
		files = append(files, collection.File{Key: key, Path: s.path("author/r/" + key), New: true})
	}
	backend, err := author.Backend(ctx)
	s.ok(err)
	_, err = backend.Publish(ctx, "r", collection.Publication{Files: files})
	s.ok(errors.Join(err, author.UpdateSTAC(ctx, "r")))
	pushAndClone := func(name string) *project.Project {
		_, err := author.Push(ctx, project.PushOptions{RemoteOptions: s.site()})
		s.ok(err)
		clone, _, err := project.Clone(ctx, s.path(name), project.CloneOptions{RemoteOptions: s.site()})
		s.ok(err)
		t.Cleanup(func() { _ = clone.Close() })
		return clone
	}
	clone := pushAndClone("clone")
	_, err = clone.Remove(ctx, []string{s.path("clone/r/a.parquet")}, project.RemoveOptions{Delete: true})
	s.ok(err)
	_, err = clone.Push(ctx, project.PushOptions{RemoteOptions: s.site()})
	s.ok(err)
	_, err = author.Pull(ctx, project.PullOptions{RemoteOptions: s.site()})
	s.ok(err)
	view, err := pushAndClone("later").Current(ctx, "r")
	if s.ok(err); view.Rows != 5 {
		t.Errorf("%d rows are left, want 5", view.Rows)
	}
}
