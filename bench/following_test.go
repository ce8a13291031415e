package bench

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/testkit/servicetest"
	"github.com/firn/firn/project"
)

var postGIS = flag.String("postgis", "", "postgresql:// address of a scratch database with PostGIS, whose table firn_bench is replaced")

// replay serves a service's answers from memory once it has made them, so that its own work is not timed.
type replay struct {
	service *servicetest.Service
	answers sync.Map
}

func (s *replay) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key := fmt.Sprint(s.service.Edited, r.RequestURI)
	body, ok := s.answers.Load(key)
	if !ok {
		recorder := httptest.NewRecorder()
		s.service.ServeHTTP(recorder, r)
		body = recorder.Body.Bytes()
		s.answers.Store(key, body)
	}
	_, _ = w.Write(body.([]byte)) // the client reports it
}

// BenchmarkFollow reports the milliseconds of each step of a daily copy of a service.
func BenchmarkFollow(b *testing.B) {
	for kind, path := range map[string]string{"arcgis": servicetest.ArcGISLayer, "ogc": servicetest.OGCCollection} {
		for _, n := range []int{5_000, *rows} {
			b.Run(fmt.Sprintf("%s-%d", kind, n), func(b *testing.B) {
				s := &replay{service: &servicetest.Service{Limit: 2000}}
				server := httptest.NewServer(s)
				defer server.Close()
				tour{b, map[string]time.Duration{}}.copyDaily(s.service, server.URL+path, n) // fills the replay
				t := tour{b, map[string]time.Duration{}}
				for b.Loop() {
					t.copyDaily(s.service, server.URL+path, n)
				}
				t.report()
			})
		}
	}
}

func (t tour) copyDaily(s *servicetest.Service, address string, rows int) {
	ctx := t.Context()
	p, err := project.Init(ctx, t.TempDir(), project.InitOptions{})
	check(t.B, err)
	defer p.Close()
	refresh := func() ([]project.Refreshed, error) { return p.Refresh(ctx, nil, project.RefreshOptions{}) }
	push := project.PushOptions{RemoteOptions: project.RemoteOptions{Address: t.TempDir()}}

	s.Rows, s.Edited = servicetest.Rows(rows), 1
	followed := timed(t, "follow", func() ([]project.Refreshed, error) {
		return p.Follow(ctx, id, collection.Upstream{URL: address}, project.FollowOptions{})
	})
	expect(t.B, "rows", followed[0].View.Rows, int64(rows))
	timed(t, "push-site", func() (any, error) { return p.Push(ctx, push) })
	expect(t.B, "a version of the same rows", timed(t, "refresh-unchanged", refresh)[0].Created, false)
	timed(t, "push-unchanged", func() (any, error) { return p.Push(ctx, push) })

	for i := 0; i < rows; i += 100 {
		s.Rows[i].Name = "renamed"
	}
	s.Edited = 2
	expect(t.B, "changed rows", timed(t, "refresh-changed", refresh)[0].View.Version.Rows.Changed, int64((rows+99)/100))
}

func BenchmarkTiles(b *testing.B) {
	onEachInput(b, func(b *testing.B, path string) {
		view := publish(b, newBackend(b), path)
		for b.Loop() {
			written, err := view.Export(b.Context(), io.Discard, collection.Query{}, collection.WriteOptions{Format: collection.PMTiles})
			check(b, err)
			expect(b, "rows", written.Rows, view.Rows)
		}
	})
}

func BenchmarkPostGIS(b *testing.B) {
	if *postGIS == "" {
		b.Skip("give a database with -postgis")
	}
	onEachInput(b, func(b *testing.B, path string) {
		view := publish(b, newBackend(b), path)
		for b.Loop() {
			written, err := view.ExportToPostGIS(b.Context(), *postGIS, collection.Query{}, collection.PostGISOptions{Table: "firn_bench", Replace: true})
			check(b, err)
			expect(b, "rows", written.Rows, view.Rows)
		}
	})
}
