package pqread

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"pgregory.net/rapid"
)

// spell adds each value of a batch, as JSON, to its column.
func spell(columns [][]string, batch arrow.RecordBatch) [][]string {
	columns = append(columns, make([][]string, int(batch.NumCols())-len(columns))...)
	for i, column := range batch.Columns() {
		for row := range column.Len() {
			text, _ := json.Marshal(column.GetOneForMarshal(row))
			columns[i] = append(columns[i], string(text))
		}
	}
	return columns
}

func readInput(data []byte) (f *File, columns [][]string, err error) {
	ctx := context.Background()
	if f, err = Open(ctx, bytes.NewReader(data), int64(len(data)), Options{Input: true}); err != nil {
		return nil, nil, err
	}
	for group := 0; group < f.Groups && err == nil; group++ {
		var parts []Part
		if parts, err = f.Split(group, 1); len(parts) > 0 {
			err = parts[0].Read(ctx, func(batch arrow.RecordBatch) error { columns = spell(columns, batch); return nil })
		}
	}
	return f, columns, err
}

func readWithArrow(data []byte) (schema *arrow.Schema, columns [][]string, err error) {
	defer recoverPanic(&err)
	stored, err := file.NewParquetReader(bytes.NewReader(data))
	if err != nil {
		return nil, nil, err
	}
	reader, err := pqarrow.NewFileReader(stored, pqarrow.ArrowReadProperties{BatchSize: 1000}, memory.DefaultAllocator)
	if err != nil {
		return nil, nil, err
	}
	batches, err := reader.GetRecordReader(context.Background(), nil, nil)
	if err != nil {
		return nil, nil, err
	}
	for batches.Next() {
		columns = spell(columns, batches.RecordBatch())
	}
	return batches.Schema(), columns, batches.Err()
}

func sameValues(a, b [][]string) bool { return slices.EqualFunc(a, b, slices.Equal) }

func numbersAndText(t testing.TB) arrow.RecordBatch {
	var rows []string
	for i := range 60 {
		rows = append(rows, fmt.Sprintf(`{"price": %d, "floors": %d, "name": "house %d", "tags": ["a", null, "%d"]}`, 1000+i, i%4, i, i%3))
	}
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{
		{Name: "price", Type: int64Type, Nullable: true}, {Name: "floors", Type: int64Type, Nullable: true},
		{Name: "name", Type: arrow.BinaryTypes.String, Nullable: true}, {Name: "tags", Type: arrow.ListOf(arrow.BinaryTypes.String), Nullable: true},
	}, nil), strings.NewReader("[{},"+strings.Join(rows, ",")+"]"))
	if err != nil {
		t.Fatal(err)
	}
	return batch
}

func sampleFiles(t testing.TB) (files [][]byte) {
	for _, codec := range []compress.Compression{compress.Codecs.Uncompressed, compress.Codecs.Snappy} {
		for _, version := range []parquet.DataPageVersion{parquet.DataPageV1, parquet.DataPageV2} {
			for _, coded := range []bool{false, true} {
				files = append(files, write(t, numbersAndText(t), parquet.WithCompression(codec), parquet.WithDataPageVersion(version),
					parquet.WithDictionaryDefault(coded), parquet.WithMaxRowGroupLength(40), parquet.WithDataPageSize(100), parquet.WithBatchSize(16)))
			}
		}
	}
	return files
}

func TestAZeroedChunkIsRefused(t *testing.T) {
	for _, sound := range sampleFiles(t) {
		f, err := Open(t.Context(), bytes.NewReader(sound), int64(len(sound)), Options{})
		if err != nil {
			t.Fatal(err)
		}
		for _, group := range f.Meta.RowGroups {
			for _, chunk := range group.Columns {
				start, data := chunk.MetaData.DataPageOffset, slices.Clone(sound)
				if chunk.MetaData.IsSetDictionaryPageOffset() {
					start = chunk.MetaData.GetDictionaryPageOffset()
				}
				clear(data[start:][:chunk.MetaData.TotalCompressedSize])
				if _, _, err := readInput(data); err == nil {
					t.Errorf("zeros in place of %s were read", chunk.MetaData.PathInSchema)
				}
			}
		}
	}
}

// Without checksums some damage cannot be seen. But whatever is read is the sound file's values, or what arrow-go reads too.
func TestZeroedBytesAreReadAsArrowReadsThem(t *testing.T) {
	files := sampleFiles(t)
	rapid.Check(t, func(t *rapid.T) {
		sound := files[rapid.IntRange(0, len(files)-1).Draw(t, "file")]
		data, start := slices.Clone(sound), rapid.IntRange(4, len(sound)-1).Draw(t, "start")
		clear(data[start:min(start+rapid.IntRange(1, 600).Draw(t, "length"), len(data))])
		_, got, err := readInput(data)
		if _, want, _ := readInput(sound); err != nil || sameValues(got, want) {
			return
		}
		if _, want, err := readWithArrow(data); err != nil || !sameValues(got, want) {
			t.Fatalf("got %v\narrow-go gives %v, %v", got, want, err)
		}
	})
}

func FuzzAgainstArrow(f *testing.F) {
	for _, data := range sampleFiles(f) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		ours, got, err := readInput(data)
		if err != nil {
			return // arrow-go would allocate whatever a damaged file asks for
		}
		schema, want, err := readWithArrow(data)
		for i := 0; err == nil && i < len(got) && i < len(want); i++ {
			if ours.Schema.Field(i).Type.Fingerprint() == schema.Field(i).Type.Fingerprint() && !slices.Equal(got[i], want[i]) {
				t.Fatalf("column %d is %v\narrow-go gives %v", i, got[i], want[i])
			}
		}
	})
}
