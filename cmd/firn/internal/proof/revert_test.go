package proof

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
)

func TestAnAddKeepsTheRowsThatARevertTookBackFromAnotherEngine(t *testing.T) {
	f := newFolder(t, t.TempDir())
	file := f.writeOwners("places/a.csv", "a", "b")
	f.must("add", file, "--key", "id")
	f.withCatalog(func(ctx context.Context, cat catalog.Catalog) { // it deletes every row
		tbl, err := lake.Load(ctx, cat, table.Identifier{"portolake", "places"})
		f.ok(err)
		rows, err := scan.New(ctx, tbl, tbl.CurrentSnapshot())
		f.ok(err)
		defer rows.Close()
		txn := lake.On(cat, tbl)
		_, err = txn.AddSnapshot(ctx, lake.SnapshotChange{Remove: []string{rows.Files[0].DataFile().FilePath()}})
		f.ok(errors.Join(err, lake.Commit(ctx, txn)))
	})
	f.must("version", "bump", "places", "2.0.0", "-y")
	f.ok(os.Remove(file))
	f.must("restore", "places")
	f.must("version", "revert", "places", "2.0.0", "--outside-commits")

	f.must("add", f.writeOwners("places/a.csv", "", "", "c"))
	if owners := f.owners(); !slices.Equal(owners, []string{"a", "b", "c"}) {
		t.Fatalf("the owners are %v", owners)
	}
}
