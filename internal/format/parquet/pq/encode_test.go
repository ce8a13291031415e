package pq_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"pgregory.net/rapid"

	"github.com/firn/firn/internal/format/parquet/leaf"
	"github.com/firn/firn/internal/format/parquet/pq"
)

var primitives = []arrow.DataType{
	arrow.FixedWidthTypes.Boolean, arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int64, arrow.PrimitiveTypes.Uint64,
	arrow.PrimitiveTypes.Float32, arrow.PrimitiveTypes.Float64, arrow.BinaryTypes.String, arrow.BinaryTypes.Binary,
	arrow.FixedWidthTypes.Date32, arrow.FixedWidthTypes.Timestamp_us, &arrow.FixedSizeBinaryType{ByteWidth: 3},
	&arrow.Decimal128Type{Precision: 9, Scale: 2}, &arrow.Decimal128Type{Precision: 18}, &arrow.Decimal128Type{Precision: 30},
}

func drawField(t *rapid.T, name string, depth int) arrow.Field {
	field := arrow.Field{Name: name, Nullable: rapid.IntRange(0, 3).Draw(t, "nullable") > 0}
	switch kind := rapid.IntRange(0, 5).Draw(t, "kind"); {
	case depth == 0 || kind > 2:
		field.Type = rapid.SampledFrom(primitives).Draw(t, "type")
	case kind == 0:
		field.Type = arrow.StructOf(drawField(t, "a", depth-1), drawField(t, "b", depth-1))
	case kind == 1:
		field.Type = arrow.ListOfField(drawField(t, "element", depth-1))
	default:
		item := drawField(t, "value", depth-1)
		item.Nullable = true
		field.Type = arrow.MapOfFields(arrow.Field{Name: "key", Type: arrow.BinaryTypes.String}, item)
	}
	return field
}

func drawValue(t *rapid.T, field arrow.Field) any {
	if field.Nullable && rapid.IntRange(0, 4).Draw(t, "null") == 0 {
		return nil
	}
	n := rapid.IntRange(-9999, 9999).Draw(t, "n")
	switch kind := field.Type.(type) {
	case *arrow.StructType:
		members := map[string]any{}
		for _, member := range kind.Fields() {
			members[member.Name] = drawValue(t, member)
		}
		return members
	case arrow.ListLikeType:
		elements := make([]any, n&3)
		for i := range elements {
			elements[i] = drawValue(t, kind.ElemField())
		}
		return elements
	case *arrow.BooleanType:
		return n > 0
	case *arrow.StringType:
		return strings.Repeat("é", n&3)
	case *arrow.BinaryType, *arrow.FixedSizeBinaryType:
		return base64.StdEncoding.EncodeToString([]byte{byte(n), 0, byte(n >> 8)})
	case *arrow.Decimal128Type:
		return fmt.Sprint(n)
	case *arrow.Uint64Type:
		return n * n
	}
	return n
}

func write(t rapid.TB, batches ...arrow.RecordBatch) ([]byte, *metadata.FileMetaData) {
	return writeWith(t, pq.Fast, batches...)
}

func writeWith(t rapid.TB, how pq.Compression, batches ...arrow.RecordBatch) ([]byte, *metadata.FileMetaData) {
	var out bytes.Buffer
	w, err := pq.NewWriter(&out, batches[0].Schema())
	for _, batch := range batches {
		var group *pq.Group
		if err == nil {
			group, err = pq.Encode(batch, how)
		}
		if err == nil {
			err = w.Append(group)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	footer, err := w.Close(nil)
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes(), footer
}

func drawBatch(t *rapid.T) arrow.RecordBatch {
	field := drawField(t, "c", 3)
	var rows []any
	for range rapid.IntRange(1, 30).Draw(t, "runs") {
		row := map[string]any{"c": drawValue(t, field)}
		for range rapid.SampledFrom([]int{1, 1, 1, 7, 40, 300}).Draw(t, "repeats") {
			rows = append(rows, row)
		}
	}
	text, _ := json.Marshal(rows)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{field}, nil), bytes.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return batch
}

func TestArrowReadsBackWhatWasEncoded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		batch := drawBatch(t)
		cut := rapid.Int64Range(0, batch.NumRows()).Draw(t, "cut")
		how := pq.Fast
		if rapid.Bool().Draw(t, "named") {
			how, _ = pq.NamedCompression(rapid.SampledFrom(pq.CodecNames()).Draw(t, "codec"), rapid.IntRange(-1, 30).Draw(t, "level"))
		}
		file, _ := writeWith(t, how, batch.NewSlice(0, cut), batch.NewSlice(cut, batch.NumRows()))
		table, err := pqarrow.ReadTable(t.Context(), bytes.NewReader(file), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
		if err != nil {
			t.Fatal(err)
		}
		column, err := array.Concatenate(table.Column(0).Data().Chunks(), memory.DefaultAllocator)
		if err != nil {
			t.Fatal(err)
		}
		got, _ := json.Marshal(column)
		if want, _ := json.Marshal(batch.Column(0)); !bytes.Equal(got, want) {
			t.Fatalf("%s:\ngot  %s\nwant %s", batch.Schema(), got, want)
		}
	})
}

func TestFloatRangesLeaveOutNaNAndTakeInBothZeros(t *testing.T) {
	values := array.NewFloat64Builder(memory.DefaultAllocator)
	values.AppendValues([]float64{math.NaN(), 0, 99, 2.5, math.NaN()}, []bool{true, true, false, true, true})
	schema := arrow.NewSchema([]arrow.Field{{Name: "c", Type: arrow.PrimitiveTypes.Float64, Nullable: true}}, nil)
	_, footer := write(t, array.NewRecordBatch(schema, []arrow.Array{values.NewArray()}, 5))
	stats := footer.RowGroups[0].Columns[0].MetaData.Statistics
	if got := fmt.Sprint(arrow.GetData[float64](stats.MinValue), arrow.GetData[float64](stats.MaxValue), *stats.NullCount); got != "[-0] [2.5] 1" {
		t.Errorf("got %s", got)
	}
}

func TestRowsThatWerePackedEncodeToTheSameBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		batch := drawBatch(t)
		rows := int(batch.NumRows())
		stored, _ := pq.Schema(batch.Schema())
		shredder, cut := leaf.NewShredder(batch.Schema(), stored, leaf.NewDictionaries(stored, 0)), rapid.IntRange(0, rows).Draw(t, "cut")
		var records [][]byte
		for _, part := range []arrow.RecordBatch{batch.NewSlice(0, int64(cut)), batch.NewSlice(int64(cut), int64(rows))} {
			columns, err := shredder.Shred(part)
			if err != nil {
				t.Fatal(err)
			}
			packed, _ := leaf.Pack(columns, int(part.NumRows()), func(size int) []byte { return make([]byte, size) })
			for row := range uint32(part.NumRows()) {
				records = append(records, packed.At(row))
			}
		}
		columns := leaf.NewColumns(stored)
		leaf.Unpack(records, columns)
		var got bytes.Buffer
		w, _ := pq.NewWriter(&got, batch.Schema())
		group, err := pq.EncodeColumns(stored, columns, rows, pq.Fast)
		if err != nil || w.Append(group) != nil {
			t.Fatal(err)
		}
		if want, _ := write(t, batch); !bytes.HasPrefix(want, got.Bytes()) {
			t.Fatalf("%s: the pages differ", batch.Schema())
		}
	})
}

func TestEachChunkGetsTheCodecThatIsWorthItsTime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{
		{Name: "noise", Type: arrow.PrimitiveTypes.Float64}, {Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "hex", Type: arrow.BinaryTypes.String},
	}, nil))
	for range 5000 {
		b.Field(0).(*array.Float64Builder).Append(random.Float64())
		b.Field(1).(*array.Int64Builder).Append(random.Int64N(1 << 24))
		b.Field(2).(*array.StringBuilder).Append(fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64()))
	}
	_, footer := write(t, b.NewRecordBatch())
	for i, want := range []string{"UNCOMPRESSED", "SNAPPY", "ZSTD"} {
		if chunk := footer.RowGroups[0].Columns[i].MetaData; chunk.Codec.String() != want {
			t.Errorf("%s is %s, want %s", chunk.PathInSchema, chunk.Codec, want)
		}
	}
}
