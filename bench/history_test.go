package bench

import (
	"io"
	"path/filepath"
	"testing"
	"time"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/testkit/geotest"
	"github.com/firn/firn/lake"
	"github.com/firn/firn/project"
)

// BenchmarkHistory reports the milliseconds of the calls behind the commands for edits, branches and the history of rows.
func BenchmarkHistory(b *testing.B) {
	for name, count := range map[string]int{"small": 5_000, "large": *rows} {
		b.Run(name, func(b *testing.B) {
			t := tour{b, map[string]time.Duration{}}
			for b.Loop() {
				p, err := project.Init(b.Context(), b.TempDir(), project.InitOptions{})
				check(b, err)
				t.branch(p, count)
				t.history(p, count)
				check(b, p.Close())
			}
			t.report()
		})
	}
}

// branch edits one row in 101 on a branch and one in 103 on main, and merges them.
func (t tour) branch(p *project.Project, count int) {
	ctx, file := t.Context(), filepath.Join(p.Root, id, "data.parquet")
	add := func(command string, edit int) {
		check(t.B, geotest.Points{Rows: count, Edit: edit}.Write(file))
		timed(t, command, func() (any, error) { return p.Add(ctx, []string{file}, project.AddOptions{Key: []string{"id"}}) })
	}
	add("first-add", 0)
	timed(t, "switch-c", func() (any, error) { return p.CreateBranch(ctx, "survey") })
	add("add-on-branch", 101)
	timed(t, "switch", func() (any, error) { return p.Switch(ctx, project.Main) })
	add("add-edit", 103)
	expect(t.B, "branches", len(timed(t, "branch", func() ([]collection.Branch, error) { return p.Branches(ctx) })), 2)
	merged := timed(t, "merge", func() (*project.BranchMerged, error) { return p.Merge(ctx, "survey", project.MergeOptions{}) })
	expect(t.B, "merged rows", merged.Outcomes[0].View.Rows, int64(count))
	timed(t, "branch-delete", func() (any, error) { return nil, p.DeleteBranch(ctx, "survey", false) })
}

func (t tour) history(p *project.Project, count int) {
	ctx := t.Context()
	reverted := timed(t, "revert", func() (*project.Outcome, error) { return p.Revert(ctx, id, "1.1.0", project.RevertOptions{}) })
	expect(t.B, "versions", len(timed(t, "log", func() ([]collection.LogEntry, error) { return p.Log(ctx, id, 0) })), 4)
	life := timed(t, "log-row", func() (*collection.RowLog, error) { return reverted.View.LogRow(ctx, nil, []string{"103"}) })
	expect(t.B, "events of a row", len(life.Events), 3)
	written := timed(t, "blame", func() (*collection.Written, error) {
		blamed, err := reverted.View.Blame(0)
		if err != nil {
			return nil, err
		}
		return blamed.View.Export(ctx, io.Discard, collection.Query{}, collection.WriteOptions{Format: "parquet"})
	})
	expect(t.B, "blamed rows", written.Rows, int64(count))
	cat, err := p.Catalog(ctx)
	check(t.B, err)
	timed(t, "maintain", func() (any, error) {
		return lake.Maintain(ctx, cat, [][]string{{collection.Namespace, id}}, lake.MaintainOptions{Apply: true})
	})
	for _, name := range []collection.Format{"gpkg", "fgb", "geojson"} {
		timed(t, "export-"+string(name), func() (any, error) {
			return reverted.View.Export(ctx, io.Discard, collection.Query{}, collection.WriteOptions{Format: name})
		})
	}
}
