package migrate_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/lake"
)

// newCodecs returns the codecs of the data and delete files of a table that have not been seen before.
func (f *fixture) newCodecs(name string, seen map[string]bool) string {
	tbl := f.table(name)
	store, err := storage.OfTable(f.Context(), tbl)
	f.ok(err)
	data, deletes, err := scan.Files(f.Context(), store, tbl.CurrentSnapshot())
	f.ok(err)
	found := map[string]bool{}
	for _, entry := range slices.Concat(data, deletes) {
		location := entry.DataFile().FilePath()
		if seen[location] {
			continue
		}
		seen[location] = true
		content, err := storage.ReadFile(f.Context(), store, location)
		f.ok(err)
		reader, err := file.NewParquetReader(bytes.NewReader(content))
		f.ok(err)
		for _, group := range reader.MetaData().RowGroups {
			for _, chunk := range group.Columns {
				kind := []string{"data", "deletes"}[entry.DataFile().ContentType()]
				found[kind+" "+compress.Compression(chunk.MetaData.Codec).String()] = true
			}
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(found)), ", ")
}

func TestEveryWriterUsesTheTablesCodec(t *testing.T) {
	c, seen := newCollections(t), map[string]bool{}
	edited := func(edits int) collection.Publication {
		var csv strings.Builder
		csv.WriteString("id,edited,text\n")
		for id := range 3000 {
			fmt.Fprintf(&csv, "%d,%t,%x\n", id, id < edits, uint64(id)*0x9e3779b97f4a7c15)
		}
		path := filepath.Join(c.folder, "a.csv")
		c.ok(os.WriteFile(path, []byte(csv.String()), 0o666))
		return collection.Publication{Files: []collection.File{{Key: "a.csv", Path: path}}}
	}
	add := func(edits int) string {
		_, err := c.backend.Publish(t.Context(), "ledger", edited(edits))
		c.ok(err)
		return c.newCodecs("ledger", seen)
	}
	set := func(name, key, value string) { c.outside(name, change.SetProperty{Key: key, Value: value}) }
	const codec = "write.parquet.compression-codec"

	c.equal(add(0), "data ZSTD") // the default, since the table is not on a local disk
	set("ledger", codec, "gzip")
	c.equal(add(1), "data GZIP, deletes GZIP")
	set("ledger", "write.delete.parquet.compression-codec", "uncompressed")
	c.equal(add(2), "data GZIP, deletes UNCOMPRESSED")
	set("ledger", codec, "lz4")
	c.equal(add(2000), "data LZ4_RAW") // which folds the deletes away

	set("ledger", codec, "snappy")
	plan, err := c.backend.Plan(t.Context(), "ledger", edited(2001))
	c.ok(err)
	stage, err := c.backend.Stage(t.Context(), plan, nil, nil)
	c.ok(err)
	_, err = c.backend.Commit(t.Context(), plan, []*collection.Stage{stage}, collection.Publication{})
	c.ok(err)
	c.equal(c.newCodecs("ledger", seen), "data SNAPPY, deletes UNCOMPRESSED")

	set("ledger", codec, "brotli")
	c.write(1, `ctx.add_column("ledger", "kind", "string")
ctx.fill_column("ledger", "kind", value = "paid")
ctx.create_table_if_not_exists("plain", [column("id", "long")])`, "pass")
	c.migrate()
	c.equal(c.newCodecs("ledger", seen), "data BROTLI")

	for id := range 6 {
		c.append("plain", fmt.Sprintf(`[{"id": %d}]`, id))
	}
	set("plain", codec, "gzip")
	_, err = lake.Maintain(t.Context(), c.cat, []table.Identifier{{collection.Namespace, "plain"}}, lake.MaintainOptions{Apply: true})
	c.ok(err)
	c.equal(c.newCodecs("plain", seen), "data GZIP")
}
