package proof

import (
	"fmt"
	"strings"
	"testing"
)

const caseFile = "places/a.csv"

// fileCase is some steps in a project with one keyed file, and the cells that the table must have afterwards.
type fileCase struct {
	steps func(*folder)
	want  string
}

func runFileCases(t *testing.T, original string, cases map[string]fileCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t, t.TempDir())
			f.must("add", f.write(caseFile, original), "--key", "id")
			c.steps(f)
			f.expectCells(c.want)
		})
	}
}

// runSteps runs commands. A step that starts with a plus appends that row to the file, and adds it.
func (f *folder) runSteps(steps ...string) {
	for _, step := range steps {
		if row, isRow := strings.CutPrefix(step, "+"); isRow {
			f.must("add", f.appendTo(caseFile, row))
		} else if step == "engine deletes 2" {
			f.rewrite("", func(row map[string]any) bool { return fmt.Sprint(row["id"]) != "2" })
		} else {
			f.must(strings.Fields(step)...)
		}
	}
}

func (f *folder) applyMigration(number int, steps string) {
	f.write(fmt.Sprintf("migrations/%04d_m.star", number), "def upgrade(ctx):\n    "+steps+"\n")
	f.must("migrate")
}
