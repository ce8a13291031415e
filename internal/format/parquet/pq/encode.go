// Package pq writes Parquet files whose row groups are encoded in parallel, and joined by a
// [Writer]. arrow-go supplies the schema and the footer. The pages are encoded here, because its
// writer works on one goroutine, takes four times as long, and writes no page checksums.
package pq

import (
	"fmt"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/firn/firn/internal/format/parquet/leaf"
)

const magic = "PAR1"

// Group is one encoded row group.
type Group struct {
	// body starts with the magic number, as the offsets in the footer expect.
	body   *[]byte
	footer *metadata.FileMetaData
}

var (
	bodies   = sync.Pool{New: func() any { return new([]byte) }}
	encoders = sync.Pool{New: func() any { return new(encoder) }}

	properties = sync.OnceValue(func() *parquet.WriterProperties {
		return parquet.NewWriterProperties(
			parquet.WithStoreDecimalAsInteger(true),     // as the Iceberg spec has them
			parquet.WithCreatedBy("firn version 1.0.0"), // Java ignores the statistics of writers that it cannot parse
		)
	})
)

// Schema returns how the fields are stored.
func Schema(fields *arrow.Schema) (*schema.Schema, error) {
	return pqarrow.ToParquet(fields, properties(), pqarrow.DefaultWriterProps())
}

// Encode makes a batch into one row group. The same batch always gives the same bytes.
func Encode(batch arrow.RecordBatch, how Compression) (*Group, error) {
	stored, err := Schema(batch.Schema())
	if err != nil {
		return nil, err
	}
	columns, err := leaf.NewShredder(batch.Schema(), stored, leaf.NewDictionaries(stored, 0)).Shred(batch)
	if err != nil {
		return nil, err
	}
	return EncodeColumns(stored, columns, int(batch.NumRows()), how)
}

// EncodeColumns is [Encode] for rows that are shredded already. Columns past the schema's are left out.
func EncodeColumns(stored *schema.Schema, columns []leaf.Column, rows int, how Compression) (*Group, error) {
	footer, body := metadata.NewFileMetadataBuilder(stored, properties(), nil), bodies.Get().(*[]byte)
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	room, largest := 0, 0
	for i := range columns {
		room, largest = room+columns[i].Literals.Size()+len(columns[i].Tags), max(largest, columns[i].Literals.Size())
	}
	e.leastForZstd = largest / minorChunk
	if cap(*body) < room { // with room for a later, larger group
		*body = make([]byte, 0, 2*room)
	}
	e.out = append((*body)[:0], magic...)
	if rows > 0 {
		group := footer.AppendRowGroup()
		group.SetNumRows(rows)
		for i := range stored.NumColumns() {
			if err := e.chunk(&columns[i], group.NextColumnChunk(), how); err != nil {
				return nil, fmt.Errorf("write column %q: %w", stored.Column(i).Path(), err)
			}
		}
		if err := group.Finish(0, 0); err != nil {
			return nil, err
		}
	}
	*body, e.out = e.out, nil
	meta, err := footer.Finish()
	return &Group{body, meta}, err
}

// MaxGroupRows lets a row group's dictionaries have 16-bit codes.
const MaxGroupRows = 60_000

// GroupSize is the most rows, and about the most bytes of them, to put in a row group. Small groups
// let a window query read little. Wide tables need larger ones, or footers and dictionaries would
// outgrow the data.
func GroupSize(schema *arrow.Schema) (rows, bytes int) {
	leaves := 0
	for _, field := range schema.Fields() {
		leaves += countLeaves(field.Type)
	}
	return min(max(16<<10, leaves<<8), MaxGroupRows), min(max(2<<20, leaves*(96<<10)), 32<<20)
}

func countLeaves(t arrow.DataType) int {
	nested, ok := t.(arrow.NestedType)
	if !ok {
		return 1
	}
	leaves := 0
	for _, child := range nested.Fields() {
		leaves += countLeaves(child.Type)
	}
	return leaves
}
