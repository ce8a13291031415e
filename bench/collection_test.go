// Package bench times Firn's public Go API. The command line is timed by bench/run.
package bench

import (
	"flag"
	"fmt"
	"io"
	"path/filepath"
	"testing"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/testkit/geotest"
	"github.com/firn/firn/project"
)

var (
	rows   = flag.Int("rows", 200_000, "rows of the larger generated input")
	inputs = flag.String("inputs", "", "pattern of other files to time, such as those that bench/run made")
)

const id = "data"

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func expect[T comparable](b *testing.B, what string, got, want T) {
	b.Helper()
	if got != want {
		b.Fatalf("%s = %v, want %v", what, got, want)
	}
}

func write(b *testing.B, points geotest.Points) string {
	path := filepath.Join(b.TempDir(), "data.parquet")
	check(b, points.Write(path))
	return path
}

// onEachInput runs a benchmark on a small input, a large one, and those of the -inputs flag.
func onEachInput(b *testing.B, run func(b *testing.B, path string)) {
	for _, n := range []int{5_000, *rows} {
		b.Run(fmt.Sprintf("points-%d", n), func(b *testing.B) { run(b, write(b, geotest.Points{Rows: n})) })
	}
	paths, err := filepath.Glob(*inputs)
	check(b, err)
	for _, path := range paths {
		b.Run(filepath.Base(filepath.Dir(path)), func(b *testing.B) { run(b, path) })
	}
}

func newBackend(b *testing.B) collection.Backend {
	backend, err := collection.Get(b.Context(), "iceberg", b.TempDir(), collection.Options{})
	check(b, err)
	b.Cleanup(func() { check(b, backend.Close()) })
	return backend
}

func publish(b *testing.B, backend collection.Backend, path string) *collection.View {
	published, err := backend.Publish(b.Context(), id, collection.Publication{Files: []collection.File{{Key: filepath.Base(path), Path: path}}})
	check(b, err)
	expect(b, "created", published.Created, true)
	return published.View
}

func BenchmarkPublish(b *testing.B) {
	onEachInput(b, func(b *testing.B, path string) {
		var view *collection.View
		for b.Loop() {
			view = publish(b, newBackend(b), path)
		}
		b.ReportMetric(float64(view.Rows)*float64(b.N)/b.Elapsed().Seconds(), "rows/s")
	})
}

func BenchmarkExport(b *testing.B) {
	onEachInput(b, func(b *testing.B, path string) {
		view := publish(b, newBackend(b), path)
		for b.Loop() {
			written, err := view.Export(b.Context(), io.Discard, collection.Query{}, collection.WriteOptions{})
			check(b, err)
			expect(b, "rows", written.Rows, view.Rows)
		}
	})
}

func BenchmarkWindow(b *testing.B) {
	onEachInput(b, func(b *testing.B, path string) {
		view := publish(b, newBackend(b), path)
		window := project.Extent(view)
		window[3] = window[1] + (window[3]-window[1])/100 // the southern edge, which some row is on
		for b.Loop() {
			written, err := view.Export(b.Context(), io.Discard, collection.Query{BBox: window}, collection.WriteOptions{})
			check(b, err)
			expect(b, "some rows but not all", written.Rows > 0 && written.Rows < view.Rows, true)
		}
	})
}

func BenchmarkCompareByKey(b *testing.B) {
	backend := newBackend(b)
	before := publish(b, backend, write(b, geotest.Points{Rows: *rows}))
	after := publish(b, backend, write(b, geotest.Points{Rows: *rows, Edit: 100}))
	for b.Loop() {
		diff, err := before.Compare(b.Context(), after, collection.DiffOptions{Key: []string{"id"}})
		check(b, err)
		expect(b, "changed rows", diff.Rows.Changed, int64(*rows+99)/100)
	}
}

// withVersions returns a backend whose collection has the versions 1.0.0, 1.1.0 and so on.
func withVersions(b *testing.B, count int) collection.Backend {
	backend := newBackend(b)
	for n := range count {
		publish(b, backend, write(b, geotest.Points{Rows: 50, FirstID: n}))
	}
	return backend
}

func BenchmarkVersions(b *testing.B) {
	backend := withVersions(b, 100)
	for b.Loop() {
		versions, err := backend.Versions(b.Context(), id)
		check(b, err)
		expect(b, "versions", len(versions), 100)
	}
}

func BenchmarkRollback(b *testing.B) {
	backend := withVersions(b, 100)
	for n := 0; b.Loop(); n++ {
		number := fmt.Sprintf("1.%d.0", n%100)
		restored, err := backend.Rollback(b.Context(), id, number, collection.RollbackOptions{})
		check(b, err)
		expect(b, "version", restored.Number, number)
	}
}

func BenchmarkPruneDryRun(b *testing.B) {
	backend := withVersions(b, 100)
	for b.Loop() {
		pruned, err := backend.Prune(b.Context(), id, collection.PruneOptions{Keep: 5, DryRun: true})
		check(b, err)
		expect(b, "pruned versions", len(pruned.Versions), 95)
	}
}
