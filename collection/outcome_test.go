package collection_test

import (
	"context"
	"testing"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/iceberg/lake"
)

// garbling makes the first commit, and then answers something else.
type garbling struct {
	catalog.Catalog
	answer   func() error
	failLoad error // once
}

func (g *garbling) CommitTable(ctx context.Context, ident table.Identifier, requirements []table.Requirement, updates []table.Update) (table.Metadata, string, error) {
	meta, location, err := g.Catalog.CommitTable(ctx, ident, requirements, updates)
	if answer := g.answer; err == nil && answer != nil {
		g.answer = nil
		return nil, "", answer()
	}
	return meta, location, err
}

func (g *garbling) LoadTable(ctx context.Context, ident table.Identifier) (*table.Table, error) {
	if err := g.failLoad; err != nil {
		g.failLoad = nil
		return nil, err
	}
	return g.Catalog.LoadTable(ctx, ident)
}

func TestACommitThatWasMadeButLooksBeatenKeepsItsFiles(t *testing.T) {
	for name, answer := range map[string]func(*shelf, *garbling) error{
		"its snapshot is pruned before the answer is missed": func(s *shelf, _ *garbling) error {
			s.add(s.text("c.csv", "id\n3\n"))
			s.add(s.text("d.csv", "id\n4\n"))
			_, err := s.Prune(s.Context(), "roads", collection.PruneOptions{Keep: 1})
			s.ok(err)
			return lake.ErrUnknownOutcome
		},
		"a gateway repeats it, and the reload fails": func(_ *shelf, g *garbling) error {
			g.failLoad = context.DeadlineExceeded
			return lake.ErrConflict
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShelf(t)
			s.add(s.text("a.csv", "id\n1\n"))
			server := &garbling{Catalog: s.Catalog()}
			server.answer = func() error { return answer(s, server) }
			publication := collection.Publication{Files: []collection.File{s.text("b.csv", "id\n2\n")}}
			_, err := collection.NewIceberg(server, collection.Options{}).Publish(t.Context(), "roads", publication)
			s.ok(err)
			s.equal("first rows", s.values("", "id")[:2], "[1 2]")
		})
	}
}
