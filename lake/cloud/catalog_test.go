package cloud_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/iceberg/lake"
)

// Servers number nested fields in another order than iceberg-go does.
var nestedSchema = iceberg.NewSchema(0,
	iceberg.NestedField{ID: 1, Name: "tags", Type: &iceberg.ListType{ElementID: 2, Element: iceberg.PrimitiveTypes.String}},
	iceberg.NestedField{ID: 3, Name: "id", Type: iceberg.PrimitiveTypes.Int64, Doc: "two\nlines"},
)

// eachCatalog gives a namespace that does not exist yet.
func eachCatalog(t *testing.T, test func(t *testing.T, cat catalog.Catalog, namespace string)) {
	catalogs := served(t, "FIRN_TEST_CATALOGS")
	catalogs["sqlite"] = startGCS(t).properties()
	catalogs["sqlite"]["uri"] = "sqlite:///" + t.TempDir() + "/catalog.db"
	for name, props := range catalogs {
		t.Run(name, func(t *testing.T) {
			cat, err := lake.Open(t.Context(), "test", props)
			must(t, err)
			test(t, cat, "ns"+strings.ToLower(rand.Text()))
			must(t, lake.Close(cat))
		})
	}
}

func TestRacingWritersCreateOneTableAndEachLandOnce(t *testing.T) {
	eachCatalog(t, func(t *testing.T, cat catalog.Catalog, namespace string) {
		ctx, ident := t.Context(), table.Identifier{namespace, lake.TableName(cat, "São+100% Roads")}
		write := func() error {
			txn, err := lake.Begin(ctx, cat, ident)
			if errors.Is(err, catalog.ErrNoSuchTable) {
				txn, err = lake.Create(ctx, cat, ident, lake.Definition{Schema: nestedSchema})
			}
			if err != nil {
				return err
			}
			snapshot, err := txn.AddSnapshot(ctx, lake.SnapshotChange{})
			if err != nil {
				return err
			}
			return errors.Join(txn.Tag(fmt.Sprint("v", snapshot.SequenceNumber), snapshot.SnapshotID), lake.Commit(ctx, txn))
		}
		var writers errgroup.Group
		for range 4 {
			writers.Go(func() error { return lake.Retry(ctx, write) })
		}
		must(t, writers.Wait())
		tbl, err := cat.LoadTable(ctx, ident)
		must(t, err)
		if meta := tbl.Metadata(); len(meta.Snapshots()) != 4 || meta.SnapshotByName("v4") == nil || len(meta.Schemas()) != 1 {
			t.Errorf("%d snapshots, %d schemas", len(meta.Snapshots()), len(meta.Schemas()))
		}
	})
}

func TestTablesAndNamespacesComeAndGo(t *testing.T) {
	eachCatalog(t, func(t *testing.T, cat catalog.Catalog, name string) {
		ctx, namespace := t.Context(), table.Identifier{name}
		list := func() (names []string) {
			for ident, err := range cat.ListTables(ctx, namespace) {
				must(t, err)
				names = append(names, ident[1])
			}
			return slices.Sorted(slices.Values(names))
		}
		is := func(err, want error) {
			t.Helper()
			if !errors.Is(err, want) {
				t.Fatalf("got %v, want %v", err, want)
			}
		}
		if exists, err := cat.CheckNamespaceExists(ctx, namespace); exists || err != nil || list() != nil {
			t.Fatalf("a new namespace exists: %v", err)
		}
		a, errA := lake.Create(ctx, cat, table.Identifier{name, "a"}, lake.Definition{Schema: nestedSchema})
		b, errB := lake.Create(ctx, cat, table.Identifier{name, "b"}, lake.Definition{Schema: nestedSchema})
		must(t, errors.Join(errA, errB))
		must(t, lake.Commit(ctx, a, b))
		_, err := cat.CreateTable(ctx, a.Identifier(), nestedSchema)
		is(err, catalog.ErrTableAlreadyExists)

		stale := lake.On(cat, b.Table())
		for _, txn := range []*lake.Txn{a, b, stale} {
			_, err := txn.AddSnapshot(ctx, lake.SnapshotChange{})
			must(t, err)
		}
		must(t, lake.Commit(ctx, a, b))
		is(lake.Commit(ctx, stale), lake.ErrConflict)

		renamed, err := cat.RenameTable(ctx, b.Identifier(), table.Identifier{name, "c"})
		must(t, err)
		_, err = cat.UpdateNamespaceProperties(ctx, namespace, nil, iceberg.Properties{"team": "maps"})
		must(t, err)
		props, err := cat.LoadNamespaceProperties(ctx, namespace)
		must(t, err)
		namespaces, err := cat.ListNamespaces(ctx, nil)
		must(t, err)
		listed := slices.ContainsFunc(namespaces, func(n table.Identifier) bool { return n[0] == name })
		if !slices.Equal(list(), []string{"a", "c"}) || renamed.CurrentSnapshot() == nil || props["team"] != "maps" || !listed {
			t.Errorf("tables %v, properties %v, namespaces %v", list(), props, namespaces)
		}

		a.Drop()
		must(t, errors.Join(lake.Commit(ctx, a), cat.DropTable(ctx, renamed.Identifier()), cat.DropNamespace(ctx, namespace)))
		_, err = lake.Load(ctx, cat, a.Identifier())
		is(err, catalog.ErrNoSuchTable)
	})
}

func TestAnUnreachableCatalogIsNamedWithoutItsSecrets(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address := listener.Addr().String()
	must(t, listener.Close())
	for _, props := range []map[string]string{
		{"uri": "postgresql+psycopg2://ann:hunter2@" + address + "/db"},
		{"uri": "http://" + address, "credential": "ann:hunter2"},
		{"uri": "thrift://" + address},
		{"type": "glue", "glue.endpoint": "http://" + address},
		{"type": "dynamodb", "dynamodb.endpoint": "http://" + address},
	} {
		props["client.region"], props["client.access-key-id"], props["client.secret-access-key"] = "us-east-1", "dummy", "hunter2"
		cat, err := lake.Open(t.Context(), "c", props)
		if err == nil {
			_, err = cat.LoadTable(t.Context(), table.Identifier{"ns", "t"})
		}
		if text := fmt.Sprint(err); !strings.Contains(text, address) || !strings.Contains(text, "refused") || strings.Contains(text, "hunter2") {
			t.Errorf("%v: %s", props, text)
		}
		t.Log(err)
	}
}
