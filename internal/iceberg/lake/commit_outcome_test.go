package lake_test

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
)

// mishap stands between a commit and its catalog.
type mishap func(apply func() error) error

// mishaps happen to one commit each, in order.
type mishaps struct {
	next []mishap
	sent int
}

func (m *mishaps) around(apply func() error) error {
	if len(m.next) == 0 {
		return apply()
	}
	first := m.next[0]
	m.next, m.sent = m.next[1:], m.sent+1
	return first(apply)
}

type flakyPointers struct {
	lake.Pointers
	*mishaps
}

func (p flakyPointers) Swap(ctx context.Context, swaps []lake.Swap) error {
	return p.around(func() error { return p.Pointers.Swap(ctx, swaps) })
}

// flakyServer commits by requirements, as a REST server does.
type flakyServer struct {
	catalog.Catalog
	*mishaps
}

func (s flakyServer) CommitTable(ctx context.Context, ident table.Identifier, requirements []table.Requirement, updates []table.Update) (meta table.Metadata, location string, err error) {
	err = s.around(func() (err error) {
		meta, location, err = s.Catalog.CommitTable(ctx, ident, requirements, updates)
		return err
	})
	return meta, location, err
}

// eachFlakyCatalog gives a table through a flaky catalog, and the same catalog without the mishaps.
func eachFlakyCatalog(t *testing.T, test func(t *testing.T, txn *lake.Txn, m *mishaps, sound catalog.Catalog)) {
	for _, kind := range []string{"pointers", "server"} {
		t.Run(kind, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir, m := t.TempDir(), &mishaps{}
				db, err := sql.Open("sqlite", filepath.Join(dir, "c.db"))
				must(t, err)
				defer db.Close()
				pointers, props := lake.NewSQLPointers("c", lake.SQLDatabase{DB: db, Embedded: true}), map[string]string{"warehouse": dir}
				sound := lake.NewPointerCatalog(catalog.SQL, pointers, props)
				flaky := lake.NewPointerCatalog(catalog.SQL, flakyPointers{pointers, m}, props)
				if kind == "server" {
					flaky = flakyServer{sound, m}
				}
				test(t, createTable(t, flaky, "t", nil), m, sound)
			})
		})
	}
}

func appendFile(t *testing.T, txn *lake.Txn, name string) *table.Snapshot {
	t.Helper()
	snapshot, err := txn.AddSnapshot(t.Context(), lake.SnapshotChange{Add: []iceberg.DataFile{namedFile(name)}})
	must(t, err)
	return snapshot
}

func TestEveryOutcomeOfACommitIsFoundOutOrAdmitted(t *testing.T) {
	refuse := func(err error) mishap { return func(func() error) error { return err } }
	applyThen := func(err error) mishap { return func(apply func() error) error { return errors.Join(apply(), err) } }
	pass := applyThen(nil)
	var late func() error
	hold := func(apply func() error) error { late = apply; return lake.ErrUnavailable }
	overtaken := func(apply func() error) error { return errors.Join(late(), apply()) }
	for name, c := range map[string]struct {
		mishaps []mishap
		want    error
		sent    int
	}{
		"answer lost":                 {[]mishap{applyThen(lake.ErrUnknownOutcome), pass}, nil, 1},
		"request lost":                {[]mishap{refuse(lake.ErrUnknownOutcome), pass}, lake.ErrUnknownOutcome, 1},
		"unavailable after applying":  {[]mishap{applyThen(lake.ErrUnavailable), pass}, nil, 1},
		"unavailable twice":           {[]mishap{refuse(lake.ErrUnavailable), refuse(lake.ErrUnavailable), pass}, nil, 3},
		"the first copy arrives late": {[]mishap{hold, overtaken}, nil, 2},
		"unavailable for good":        {slices.Repeat([]mishap{refuse(lake.ErrUnavailable)}, 20), lake.ErrUnknownOutcome, 7},
	} {
		t.Run(name, func(t *testing.T) {
			eachFlakyCatalog(t, func(t *testing.T, txn *lake.Txn, m *mishaps, sound catalog.Catalog) {
				ctx, snapshot := t.Context(), appendFile(t, txn, "a")
				store, err := txn.Store(ctx)
				must(t, err)
				m.next = c.mishaps
				if err := lake.Commit(ctx, txn); !errors.Is(err, c.want) || m.sent != c.sent {
					t.Fatalf("got %v after %d sends, want %v after %d", err, m.sent, c.want, c.sent)
				}
				if data, _, err := scan.Files(ctx, store, snapshot); err != nil || len(data) != 1 {
					t.Errorf("the commit's files are gone: %v", err)
				}
				tbl, err := sound.LoadTable(ctx, txn.Identifier())
				must(t, err)
				if snapshots := len(tbl.Metadata().Snapshots()); snapshots > 1 || (snapshots == 1) != (c.want == nil) {
					t.Errorf("%d snapshots", snapshots)
				}
			})
		})
	}
}

func TestALostAnswerWithAPeerCommittingNext(t *testing.T) {
	for _, applied := range []bool{true, false} {
		eachFlakyCatalog(t, func(t *testing.T, txn *lake.Txn, m *mishaps, sound catalog.Catalog) {
			ctx := t.Context()
			m.next = []mishap{func(apply func() error) error {
				if applied {
					must(t, apply())
				}
				peer, err := lake.Begin(ctx, sound, txn.Identifier())
				must(t, err)
				appendFile(t, peer, "peer")
				must(t, lake.Commit(ctx, peer))
				return lake.ErrUnknownOutcome
			}}
			appendFile(t, txn, "a")
			err := lake.Commit(ctx, txn)
			if applied {
				must(t, err)
				appendFile(t, txn, "b") // which must not pass over the peer's commit
				err = lake.Commit(ctx, txn)
			}
			if !errors.Is(err, lake.ErrConflict) {
				t.Errorf("applied=%v: got %v, want a conflict", applied, err)
			}
		})
	}
}

func TestALostAnswerToAChangeOfProperties(t *testing.T) {
	eachFlakyCatalog(t, func(t *testing.T, txn *lake.Txn, m *mishaps, _ catalog.Catalog) {
		m.next = []mishap{
			func(apply func() error) error { return errors.Join(apply(), lake.ErrUnknownOutcome) },
			func(func() error) error { return lake.ErrUnknownOutcome },
		}
		must(t, errors.Join(txn.SetProperties(map[string]string{"k": "v"}), lake.Commit(t.Context(), txn)))
		must(t, txn.SetProperties(nil, "k"))
		if err := lake.Commit(t.Context(), txn); !errors.Is(err, lake.ErrUnknownOutcome) {
			t.Errorf("got %v, want an unknown outcome", err)
		}
	})
}
