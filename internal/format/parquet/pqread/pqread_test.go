package pqread

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"pgregory.net/rapid"

	"github.com/firn/firn/internal/format/parquet/leaf"
)

func write(t rapid.TB, batch arrow.RecordBatch, properties ...parquet.WriterProperty) []byte {
	var out bytes.Buffer
	w, err := pqarrow.NewFileWriter(batch.Schema(), &out, parquet.NewWriterProperties(properties...), pqarrow.DefaultWriterProps())
	if err == nil {
		err = errors.Join(w.Write(batch), w.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// expectRows reads every part, also in transient batches, and checks it against want. It returns how many
// parts and batches there were, and how many of the transient ones had a dictionary.
func expectRows(t rapid.TB, data []byte, want arrow.RecordBatch) (parts, batches, coded int) {
	ctx := context.Background()
	f, err := Open(ctx, bytes.NewReader(data), int64(len(data)), Options{Input: true})
	if err != nil {
		t.Fatal(err)
	}
	var all []Part
	for group := range f.Groups {
		split, err := f.Split(group, 4)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, split...)
	}
	var row int64
	check := func(got arrow.RecordBatch) error {
		for i, column := range got.Columns() {
			have, _ := json.Marshal(column)
			if expected, _ := json.Marshal(array.NewSlice(want.Column(i), row, row+got.NumRows())); !bytes.Equal(have, expected) {
				t.Fatalf("from row %d got %.2000s\nwant %.2000s", row, have, expected)
			}
		}
		if row += got.NumRows(); !got.Schema().Equal(f.Schema) {
			coded++
		}
		return nil
	}
	var kept []arrow.RecordBatch
	for _, part := range all {
		err = errors.Join(err,
			part.Read(ctx, func(got arrow.RecordBatch) error { kept = append(kept, got); return nil }),
			part.ReadTransient(ctx, func(int) bool { return false }, check))
	}
	if err != nil || row != want.NumRows() {
		t.Fatalf("%d rows of %d were read transiently: %v", row, want.NumRows(), err)
	}
	row = 0
	for _, got := range kept { // only now, to see that later batches left them alone
		if expected := want.NewSlice(row, row+got.NumRows()); !array.RecordEqual(got, expected) {
			t.Fatalf("from row %d got %.2000v\nwant %.2000v", row, got, expected)
		}
		row += got.NumRows()
	}
	if row != want.NumRows() {
		t.Fatalf("read %d rows of %d", row, want.NumRows())
	}
	return len(all), len(kept), coded
}

func drawType(t *rapid.T, depth int) arrow.DataType {
	switch rapid.IntRange(0, 3+3*min(depth, 1)).Draw(t, "kind") {
	case 0:
		return arrow.BinaryTypes.String
	case 1:
		return arrow.FixedWidthTypes.Boolean
	case 2:
		return arrow.PrimitiveTypes.Int64
	case 3:
		return &arrow.Decimal128Type{Precision: 22, Scale: 1}
	case 4:
		return arrow.ListOf(drawType(t, depth-1))
	case 5:
		return arrow.MapOf(arrow.PrimitiveTypes.Int32, drawType(t, depth-1))
	}
	return arrow.StructOf(
		arrow.Field{Name: "a", Type: drawType(t, depth-1), Nullable: true}, arrow.Field{Name: "b", Type: drawType(t, depth-1), Nullable: true})
}

func randomValue(r *rand.Rand, t arrow.DataType) any {
	if r.IntN(5) == 0 {
		return nil
	}
	items := make([]any, r.IntN(3))
	switch t := t.(type) {
	case *arrow.MapType:
		for i := range items {
			items[i] = map[string]any{"key": i, "value": randomValue(r, t.ItemType())}
		}
		return items
	case *arrow.ListType:
		for i := range items {
			items[i] = randomValue(r, t.Elem())
		}
		return items
	case *arrow.StructType:
		return map[string]any{"a": randomValue(r, t.Field(0).Type), "b": randomValue(r, t.Field(1).Type)}
	case *arrow.StringType:
		return strings.Repeat("é", r.IntN(9))
	case *arrow.BooleanType:
		return r.IntN(2) == 0
	}
	return r.IntN(2000) - 1000
}

func drawBatch(t *rapid.T) arrow.RecordBatch {
	kind, r := drawType(t, 3), rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	rows := make([]any, rapid.IntRange(0, 200).Draw(t, "rows"))
	for i := range rows {
		rows[i] = map[string]any{"c": randomValue(r, kind)}
	}
	text, _ := json.Marshal(rows)
	want, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{{Name: "c", Type: kind, Nullable: true}}, nil), bytes.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return want
}

func TestWhatArrowWritesIsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := drawBatch(t)
		expectRows(t, write(t, want,
			parquet.WithCompression(rapid.SampledFrom([]compress.Compression{compress.Codecs.Uncompressed, compress.Codecs.Snappy, compress.Codecs.Lz4Raw, compress.Codecs.Zstd}).Draw(t, "codec")),
			parquet.WithDataPageVersion(rapid.SampledFrom([]parquet.DataPageVersion{parquet.DataPageV1, parquet.DataPageV2}).Draw(t, "pages")),
			parquet.WithDictionaryDefault(rapid.Bool().Draw(t, "dictionary")),
			parquet.WithDataPageSize(50), parquet.WithBatchSize(7), parquet.WithMaxRowGroupLength(90)), want)
	})
}

// longRows has a column of strings of the given sizes, between a number and a list.
func longRows(rows int, size func(row int) int, unique bool) arrow.RecordBatch {
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "text", Type: arrow.BinaryTypes.String}, {Name: "tags", Type: arrow.ListOf(arrow.BinaryTypes.String)},
	}, nil))
	for row := range rows {
		letter := "x"
		if unique {
			letter = string(rune('a' + row%23))
		}
		b.Field(0).(*array.Int64Builder).Append(int64(row))
		b.Field(1).(*array.StringBuilder).Append(strings.Repeat(letter, size(row)))
		tags := b.Field(2).(*array.ListBuilder)
		tags.Append(true)
		for range row % 3 {
			tags.ValueBuilder().(*array.StringBuilder).Append(letter)
		}
	}
	return b.NewRecordBatch()
}

func TestOneRowGroupIsSharedOut(t *testing.T) {
	want := longRows(30000, func(row int) int { return 600 + row%200 }, true)
	data := write(t, want, parquet.WithDictionaryDefault(false), parquet.WithDataPageSize(30000), parquet.WithBatchSize(97), parquet.WithCompression(compress.Codecs.Snappy))
	if parts, _, _ := expectRows(t, data, want); parts != 4 {
		t.Errorf("%d parts, want 4", parts)
	}
}

func TestBatchesStaySmallWhereADictionaryHidesTheSize(t *testing.T) {
	want := longRows(300, func(int) int { return 100_000 }, false)
	want = array.NewRecordBatch(arrow.NewSchema(want.Schema().Fields()[:2], nil), want.Columns()[:2], want.NumRows())
	if _, batches, coded := expectRows(t, write(t, want), want); batches < 4 || coded > 0 {
		t.Errorf("30 MB came in %d batches, and came as dictionary codes in %d", batches, coded)
	}
}

func TestALetterSplitBetweenTwoTextsIsRefused(t *testing.T) {
	for split, want := range map[int32]error{0: nil, 1: errNotUTF8, 2: nil} {
		if _, err := checkedText(leaf.Values{Data: []byte("é"), Offsets: []int32{0, split, 2}}, slots{count: 2}); !errors.Is(err, want) {
			t.Errorf("split at %d: %v, want %v", split, err, want)
		}
	}
}

func TestOnlyWellUsedDictionariesStayCoded(t *testing.T) {
	for sizes, wantCoded := range map[int]bool{5: true, 1000: false} {
		all := longRows(1000, func(row int) int { return row % sizes }, false)
		want := array.NewRecordBatch(arrow.NewSchema(all.Schema().Fields()[:2], nil), all.Columns()[:2], all.NumRows())
		if _, _, coded := expectRows(t, write(t, want), want); (coded > 0) != wantCoded {
			t.Errorf("with %d distinct texts, %d batches had a dictionary", sizes, coded)
		}
	}
}

func TestSplitStreamsAndRunsOfBooleansAreReadBack(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "x", Type: arrow.PrimitiveTypes.Float64, Nullable: true}, {Name: "b", Type: arrow.FixedWidthTypes.Boolean, Nullable: true},
	}, nil)
	rows := strings.Repeat(`{"x": 1.5, "b": true}, {}, {"x": -1e300, "b": false},`, 9) + strings.Repeat(`{"b": true},`, 40)
	want, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader("["+rows+"{}]"))
	if err != nil {
		t.Fatal(err)
	}
	expectRows(t, write(t, want, parquet.WithDictionaryDefault(false),
		parquet.WithEncodingFor("x", parquet.Encodings.ByteStreamSplit), parquet.WithEncodingFor("b", parquet.Encodings.RLE)), want)
}

func TestNumbersOfEveryWidthAreUnpacked(t *testing.T) {
	for width := 1; width <= 32; width++ {
		want, packed := make([]uint32, 43), make([]byte, 6*width, 6*width+8)
		for i := range want {
			want[i] = uint32(i+1) * 0x9e3779b9 >> (32 - width)
			for bit := range width {
				packed[(i*width+bit)/8] |= byte(want[i]>>bit&1) << ((i*width + bit) % 8)
			}
		}
		h, got := bitPacked(packed, width), make([]uint32, len(want))
		if err := errors.Join(readHybrid(&h, got[:5]), readHybrid(&h, got[5:])); err != nil || !slices.Equal(got, want) {
			t.Errorf("width %d: got %v, want %v: %v", width, got, want, err)
		}
	}
}

// A damaged file gives an error, or arrays that are safe to use.
func TestDamagedPagesCauseNoPanic(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := write(t, drawBatch(t), parquet.WithDictionaryDefault(rapid.Bool().Draw(t, "dictionary")), parquet.WithStats(false))
		pages := len(data) - 8 - int(binary.LittleEndian.Uint32(data[len(data)-8:]))
		for range 2 {
			data[rapid.IntRange(0, pages-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		}
		f, err := Open(t.Context(), bytes.NewReader(data), int64(len(data)), Options{})
		if err != nil || f.Rows == 0 {
			return
		}
		parts, _ := f.Split(0, 1)
		for _, part := range parts {
			err := part.ReadTransient(t.Context(), func(int) bool { return false }, func(batch arrow.RecordBatch) error { return array.ValidateFull(batch.Column(0)) })
			if err != nil && (!strings.HasPrefix(err.Error(), "column ") || strings.Contains(err.Error(), "runtime error")) {
				t.Fatal(err)
			}
		}
	})
}

func TestChosenColumnsKeepTheirFieldIDs(t *testing.T) {
	all := longRows(5, func(int) int { return 1 }, true)
	fields := all.Schema().Fields()
	fields[2].Metadata = arrow.MetadataFrom(map[string]string{fieldIDKey: "7"})
	data := bytes.NewReader(write(t, array.NewRecordBatch(arrow.NewSchema(fields, nil), all.Columns(), 5)))
	f, err := Open(t.Context(), data, data.Size(), Options{})
	if err != nil {
		t.Fatal(err)
	}
	var got arrow.RecordBatch
	if err := f.ReadRowGroup(t.Context(), data, 0, []int{2, 0}, func(batch arrow.RecordBatch) error { got = batch; return nil }); err != nil {
		t.Fatal(err)
	}
	if id, _ := got.Schema().Field(0).Metadata.GetValue(fieldIDKey); id != "7" || !array.Equal(got.Column(0), all.Column(2)) || !array.Equal(got.Column(1), all.Column(0)) {
		t.Errorf("got %v", got)
	}
}

func TestPageChecksumsAreVerified(t *testing.T) {
	pages := pager{data: io.NewSectionReader(strings.NewReader("page"), 0, 4), chunk: &columnChunk{}}
	for text, sound := range map[string]bool{"page": true, "paje": false} {
		if err := pages.load(&pageHeader{hasCRC: true, crc: crc32.ChecksumIEEE([]byte(text))}, make([]byte, 4)); (err == nil) != sound {
			t.Errorf("with the checksum of %q: %v", text, err)
		}
	}
}

func deltaEncoded(text parquet.Encoding) []parquet.WriterProperty {
	return []parquet.WriterProperty{
		parquet.WithDictionaryDefault(false), parquet.WithEncodingFor("id", parquet.Encodings.DeltaBinaryPacked),
		parquet.WithEncodingFor("text", text), parquet.WithEncodingFor("tags.list.element", text),
	}
}

func TestDeltasAreReadBack(t *testing.T) {
	for _, rows := range []int{1, 2, 129, 130, 1000} {
		want := longRows(rows, func(row int) int { return row * row % 71 }, false)
		for _, text := range []parquet.Encoding{parquet.Encodings.DeltaByteArray, parquet.Encodings.DeltaLengthByteArray} {
			for _, version := range []parquet.DataPageVersion{parquet.DataPageV1, parquet.DataPageV2} {
				expectRows(t, write(t, want, append(deltaEncoded(text), parquet.WithDataPageVersion(version))...), want)
			}
		}
	}
}

func TestImpossibleCountsOfDeltasAreRefused(t *testing.T) {
	run := func(numbers ...uint64) (page []byte) {
		for _, n := range numbers {
			page = binary.AppendUvarint(page, n)
		}
		return page
	}
	if err := checkDeltas(parquet.Encodings.DeltaByteArray, run(128, 1, 2, 0, 0, 0, 128, 1, 2, 0, 0, 0)); err != nil {
		t.Errorf("two empty strings: %v", err)
	}
	for name, page := range map[string][]byte{
		"a huge block":             run(1<<31, 1, 2, 0, 0, 0),
		"a huge block of suffixes": run(128, 1, 2, 0, 0, 0, 1<<31, 1, 2, 0, 0, 0),
		"more values than blocks":  run(128, 1, 1<<20, 0, 0, 0),
		"no miniblocks":            run(128, 0, 2, 0, 0),
	} {
		if checkDeltas(parquet.Encodings.DeltaByteArray, page) == nil {
			t.Errorf("%s passed", name)
		}
	}
}

func TestSharedPrefixesAreExpandedAFewAtATime(t *testing.T) {
	const rows, size = 1500, 100_000
	data := write(t, longRows(rows, func(row int) int { return size + row }, false), deltaEncoded(parquet.Encodings.DeltaByteArray)...)
	f, err := Open(t.Context(), bytes.NewReader(data), int64(len(data)), Options{})
	if err != nil {
		t.Fatal(err)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err = f.ReadRowGroup(t.Context(), bytes.NewReader(data), 0, []int{1}, func(arrow.RecordBatch) error { return io.EOF })
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, io.EOF) || used > 96<<20 {
		t.Errorf("the first batch took %d MB, and gave %v", used>>20, err)
	}
}

func TestBothReadingsOfLZ4(t *testing.T) {
	block := func(text string) string { return "\x00\x00\x00\x02\x00\x00\x00\x03\x20" + text }
	for _, stored := range []string{block("pa") + block("ge"), "\x40page"} {
		if got, err := decompress(compress.Codecs.Lz4, make([]byte, 4), []byte(stored)); string(got) != "page" {
			t.Errorf("%q gives %q, %v", stored, got, err)
		}
	}
}

func TestINT96(t *testing.T) {
	at := func(day uint32, nanos uint32) []byte { return arrow.GetBytes([]uint32{nanos, 0, day}) }
	if micros, fits := int96Micros(at(2268924, 2000)); !fits || micros != -14831769600e6+2 {
		t.Errorf("1 January 1500 = %d, %v", micros, fits)
	}
	if _, fits := int96Micros(at(2440588, 1)); fits {
		t.Error("a nanosecond fits in microseconds")
	}
	// As Spark writes 30 December 290000, whose count from Julian day 0 overflows.
	late := int64(9089380393200000000)
	wrapped := late + julianDayOf1970*microsPerDay
	spark := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(nil, uint64(wrapped%microsPerDay*1000)), uint32(wrapped/microsPerDay))
	if micros, fits := int96Micros(spark); !fits || micros != late {
		t.Errorf("the year 290000 = %d, %v", micros, fits)
	}
	if _, fits := int96Nanos(at(2268924, 1)); fits {
		t.Error("the year 1500 fits in nanoseconds")
	}
}

func TestADecimalWithMoreDigitsThanItsTypeIsRefused(t *testing.T) {
	for n, want := range map[int64]error{999: nil, -999: nil, 1000: errUnfit, -1000: errUnfit, 1<<32 + 1: errUnfit} {
		for physical, order := range map[parquet.Type]binary.AppendByteOrder{parquet.Types.Int64: binary.LittleEndian, parquet.Types.FixedLenByteArray: binary.BigEndian} {
			values := leaf.Values{Width: 8, Data: order.AppendUint64(nil, uint64(n))}
			if _, err := decimalType(physical, 3, 1).buffers(values, slots{count: 1}); !errors.Is(err, want) {
				t.Errorf("%d as %s: %v, want %v", n, physical, err, want)
			}
		}
	}
}

func TestHalfFloats(t *testing.T) {
	for bits, want := range map[uint16]float32{0x3e00: 1.5, 0x8001: -0x1p-24, 0x03ff: 1023 * 0x1p-24, 0x7bff: 65504, 0xfc00: float32(math.Inf(-1))} {
		if got := halfToFloat(bits); got != want {
			t.Errorf("%#x = %g, want %g", bits, got, want)
		}
	}
}
