package lake

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/scan"
)

func TestDeletesGoWithTheirDataFiles(t *testing.T) {
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64})
	spec := iceberg.NewPartitionSpec(iceberg.PartitionField{SourceIDs: []int{1}, FieldID: 1000, Name: "id", Transform: iceberg.IdentityTransform{}})
	meta, err := table.NewMetadata(schema, &spec, table.UnsortedSortOrder, "mem://t", nil)
	if err != nil {
		t.Fatal(err)
	}
	file := func(content iceberg.ManifestEntryContent, path string, partition int64, target string) iceberg.DataFile {
		format := iceberg.ParquetFile
		if path == "puffin" {
			format = iceberg.PuffinFile
		}
		builder, err := iceberg.NewDataFileBuilder(spec, content, path, format, map[int]any{1000: partition}, nil, nil, 1, 1)
		if err != nil {
			t.Fatal(err)
		}
		if target != "" {
			builder.ReferencedDataFile(target)
		}
		return builder.Build()
	}
	var manifest scan.Manifest
	names := map[iceberg.ManifestEntry]string{}
	add := func(name string, sequence int64, file iceberg.DataFile) {
		entry := iceberg.NewManifestEntryBuilder(iceberg.EntryStatusEXISTING, new(int64(1)), file).SequenceNum(sequence).Build()
		manifest.Entries, names[entry] = append(manifest.Entries, entry), name
	}
	add("a", 1, file(iceberg.EntryContentData, "a", 1, ""))
	add("b", 2, file(iceberg.EntryContentData, "b", 1, ""))
	add("c", 1, file(iceberg.EntryContentData, "c", 2, ""))
	add("vector-a", 3, file(iceberg.EntryContentPosDeletes, "puffin", 1, "a"))
	add("vector-b", 3, file(iceberg.EntryContentPosDeletes, "puffin", 1, "b"))
	add("positions-c", 3, file(iceberg.EntryContentPosDeletes, "positions-c", 2, "c"))
	add("positions", 2, file(iceberg.EntryContentPosDeletes, "positions", 1, ""))
	add("keys", 2, file(iceberg.EntryContentEqDeletes, "keys", 1, ""))

	vector := func(target string) []iceberg.DataFile {
		return []iceberg.DataFile{file(iceberg.EntryContentPosDeletes, "puffin", 1, target)}
	}
	for want, change := range map[string]SnapshotChange{
		"a keys vector-a":                      {Remove: []string{"a"}}, // the keys are no newer than b
		"b vector-b":                           {Remove: []string{"b"}},
		"c positions-c":                        {Remove: []string{"c"}},
		"a b keys positions vector-a vector-b": {Remove: []string{"a", "b"}},
		"vector-b":                             {Add: vector("b")},
		"positions-c":                          {Add: vector("c")},
		"":                                     {},
	} {
		removed, err := removedEntries(meta, []scan.Manifest{manifest}, change)
		var got []string
		for entry := range maps.Keys(removed) {
			got = append(got, names[entry])
		}
		if slices.Sort(got); err != nil || strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s: %v", got, want, err)
		}
	}
	if _, err := removedEntries(meta, []scan.Manifest{manifest}, SnapshotChange{Remove: []string{"puffin"}}); err == nil {
		t.Error("removed every vector of a Puffin file by its location")
	}
}
