package lake

import (
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/scan"
)

func TestAnEmptyPartitionValueIsABound(t *testing.T) {
	ok := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "kind", Type: iceberg.PrimitiveTypes.String})
	spec := iceberg.NewPartitionSpec(iceberg.PartitionField{SourceIDs: []int{1}, FieldID: 1000, Name: "kind", Transform: iceberg.IdentityTransform{}})
	txn, err := Create(t.Context(), NewMemoryCatalog(), table.Identifier{"ns", "t"}, Definition{Schema: schema, Spec: &spec})
	ok(err)
	store, err := txn.Store(t.Context())
	ok(err)
	builder, err := iceberg.NewDataFileBuilder(spec, iceberg.EntryContentData, "a", iceberg.ParquetFile, map[int]any{1000: ""}, nil, nil, 1, 1)
	ok(err)
	for _, change := range []SnapshotChange{{Add: []iceberg.DataFile{builder.Build()}}, {}} { // the second carries the manifest over
		snapshot, err := txn.AddSnapshot(t.Context(), change)
		ok(err)
		files, err := scan.ManifestFiles(t.Context(), store, snapshot)
		ok(err)
		if summary := files[0].Partitions()[0]; summary.LowerBound == nil || summary.UpperBound == nil {
			t.Errorf("got %+v", summary)
		}
	}
}
