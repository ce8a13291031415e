package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/firn/firn/internal/testkit/geotest"
	"github.com/firn/firn/project"
)

// BenchmarkManyFiles reports the milliseconds of each command on a collection of small files.
func BenchmarkManyFiles(b *testing.B) {
	for _, count := range []int{200, 2_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			t := tour{b, map[string]time.Duration{}}
			for b.Loop() {
				t.manyFiles(count)
			}
			t.report()
		})
	}
}

func (t tour) manyFiles(count int) {
	ctx, remote := t.Context(), project.RemoteOptions{Address: t.TempDir()}
	p, err := project.Init(ctx, t.TempDir(), project.InitOptions{})
	check(t.B, err)
	defer p.Close()
	folder := filepath.Join(p.Root, id)
	check(t.B, os.Mkdir(folder, 0o777))
	file := func(n int) string { return filepath.Join(folder, fmt.Sprintf("delivery-of-the-day-%d.parquet", n)) }
	for n := range count {
		check(t.B, geotest.Points{Rows: 50, FirstID: 1 + 50*n}.Write(file(n)))
	}
	timed(t, "add", func() (*project.Added, error) { return p.Add(ctx, []string{folder}, project.AddOptions{}) })
	for _, command := range []string{"push", "push-nothing"} {
		timed(t, command, func() (any, error) { return p.Push(ctx, project.PushOptions{RemoteOptions: remote}) })
	}
	for n := range count {
		check(t.B, os.Remove(file(n)))
	}
	restored := timed(t, "restore", func() (*project.Restored, error) { return p.Restore(ctx, id, project.RestoreOptions{}) })
	expect(t.B, "restored files", len(restored.Written), count)
}
