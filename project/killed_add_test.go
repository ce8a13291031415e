package project_test

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/firn/firn/internal/fault"
	"github.com/firn/firn/project"
)

func TestAFileIsNotMergedWithTheVersionThatItsOwnUnfinishedAddMade(t *testing.T) {
	s, ctx := &published{t: t, dir: t.TempDir()}, t.Context()
	p, err := project.Init(ctx, s.path("p"), project.InitOptions{})
	s.ok(err)
	defer p.Close()
	add := func(rows string) error {
		s.write("p/r/a.csv", "name\n"+rows)
		_, err := p.Add(ctx, []string{s.path("p/r")}, project.AddOptions{})
		return err
	}
	s.ok(add("one\n"))

	committed := false
	fault.Hook = func(step, path string) error {
		if committed = committed || step == "catalog"; committed && strings.Contains(path, "index") {
			return syscall.EIO
		}
		return nil
	}
	err = add("one\ntwo\n")
	if fault.Hook = nil; !errors.Is(err, syscall.EIO) {
		t.Fatalf("the add gave %v", err)
	}

	if err := add("one\nTwo\n"); err == nil || !strings.Contains(err.Error(), "did not finish") {
		t.Errorf("got %v, want a refusal to merge", err)
	}
	view, err := p.Current(ctx, "r")
	if s.ok(err); view.Rows != 2 {
		t.Errorf("%d rows, want 2", view.Rows)
	}
}
