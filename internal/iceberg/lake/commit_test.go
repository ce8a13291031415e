package lake_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
)

var idSchema = iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64})

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// opaque hides the pointer catalog, so that commits go by requirements as they do over REST.
type opaque struct{ catalog.Catalog }

func eachCatalog(t *testing.T, test func(*testing.T, catalog.Catalog)) {
	dir := filepath.Join(t.TempDir(), "José's #1 maps 100%")
	sqlite, err := lake.OpenSQLite(t.Context(), "local", filepath.Join(dir, "c.db"), dir)
	must(t, err)
	defer func() { must(t, lake.Close(sqlite)) }()
	for name, cat := range map[string]catalog.Catalog{"sqlite": sqlite, "memory": lake.NewMemoryCatalog(), "foreign": opaque{lake.NewMemoryCatalog()}} {
		t.Run(name, func(t *testing.T) { test(t, cat) })
	}
}

func createTable(t *testing.T, cat catalog.Catalog, name string, props map[string]string) *lake.Txn {
	t.Helper()
	txn, err := lake.Create(t.Context(), cat, table.Identifier{"ns", name}, lake.Definition{Schema: idSchema, Properties: props})
	must(t, err)
	must(t, lake.Commit(t.Context(), txn))
	return txn
}

func namedFile(name string) iceberg.DataFile {
	builder, _ := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, iceberg.EntryContentData, name, iceberg.ParquetFile, nil, nil, nil, 10, 100)
	return builder.Build()
}

func TestConcurrentCommitsEachLandOnce(t *testing.T) {
	eachCatalog(t, func(t *testing.T, cat catalog.Catalog) {
		ctx, ident := t.Context(), createTable(t, cat, "t", nil).Identifier()
		var writers errgroup.Group
		for i := range 20 {
			writers.Go(func() error {
				return lake.Retry(ctx, func() error {
					txn, err := lake.Begin(ctx, cat, ident)
					if err != nil {
						return err
					}
					snapshot, err := txn.AddSnapshot(ctx, lake.SnapshotChange{Add: []iceberg.DataFile{namedFile(fmt.Sprint("f", i))}})
					if err != nil {
						return err
					}
					return errors.Join(txn.Tag(fmt.Sprint("v", snapshot.SequenceNumber), snapshot.SnapshotID), lake.Commit(ctx, txn))
				})
			})
		}
		must(t, writers.Wait())
		txn, err := lake.Begin(ctx, cat, ident)
		must(t, err)
		store, err := txn.Store(ctx)
		must(t, err)
		data, _, err := scan.Files(ctx, store, txn.Metadata().CurrentSnapshot())
		must(t, err)
		manifests, err := scan.ManifestFiles(ctx, store, txn.Metadata().CurrentSnapshot())
		must(t, err)
		if len(data) != 20 || txn.Metadata().SnapshotByName("v20") == nil || len(manifests) > 9 {
			t.Fatalf("%d files in %d manifests", len(data), len(manifests))
		}
	})
}

func TestRemovingFilesKeepsTheTotals(t *testing.T) {
	eachCatalog(t, func(t *testing.T, cat catalog.Catalog) {
		for format := 1; format <= 3; format++ {
			ctx := t.Context()
			txn := createTable(t, cat, fmt.Sprint("t", format), map[string]string{"format-version": strconv.Itoa(format)})
			for _, change := range []lake.SnapshotChange{
				{Add: []iceberg.DataFile{namedFile("a"), namedFile("b")}},
				{Add: []iceberg.DataFile{namedFile("c")}, Remove: []string{"a"}},
				{Remove: []string{"b"}},
				{},
			} {
				_, err := txn.AddSnapshot(ctx, change)
				must(t, err)
				must(t, lake.Commit(ctx, txn))
			}
			if got := txn.Metadata().CurrentSnapshot().Summary.Properties; got["total-records"] != "10" || got["total-files-size"] != "100" {
				t.Errorf("format %d: summary %v", format, got)
			}
			if _, err := txn.AddSnapshot(ctx, lake.SnapshotChange{Remove: []string{"a"}}); err == nil {
				t.Errorf("format %d: removed a file twice", format)
			}
		}
	})
}

func TestAStaleTableSinksTheWholeTransaction(t *testing.T) {
	ctx, cat := t.Context(), lake.NewMemoryCatalog()
	a, b := createTable(t, cat, "a", nil), createTable(t, cat, "b", nil)
	peer := lake.On(cat, b.Table())
	must(t, errors.Join(peer.SetProperties(map[string]string{"k": "peer"}), lake.Commit(ctx, peer)))
	must(t, errors.Join(a.SetProperties(map[string]string{"k": "v"}), b.SetProperties(map[string]string{"k": "v"})))
	if err := lake.Commit(ctx, a, b); !errors.Is(err, lake.ErrConflict) {
		t.Fatalf("got %v, want a conflict", err)
	}
	after, err := cat.LoadTable(ctx, a.Identifier())
	must(t, err)
	if value, ok := after.Properties()["k"]; ok {
		t.Fatalf("table a was changed: k=%s", value)
	}
}
