package leaf

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"pgregory.net/rapid"
)

func TestADictionaryNumbersValuesAsTheyCome(t *testing.T) {
	var d Dictionary
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		width, most := rapid.SampledFrom([]int{0, 3, 4, 8}).Draw(t, "width"), rapid.IntRange(0, 600).Draw(t, "most")
		d.Reset(width)
		model := map[string]int{}
		for range 4 {
			values := Values{Width: width}
			values.Reset()
			for range random.IntN(1 << random.IntN(10)) {
				value := []byte{byte(random.IntN(30)), byte(random.IntN(30)), 0, 0, 0, 0, 0, 0}
				if width == 0 {
					values.Append(value[:random.IntN(4)])
				} else {
					values.Append(value[:width])
				}
			}
			codes := make([]uint16, values.Len())
			done := d.Intern(&values, codes, most)
			for i := range codes {
				code, known := model[string(values.At(i))]
				if !known && len(model) == most {
					codes = codes[:i]
					break
				} else if !known {
					code, model[string(values.At(i))] = len(model), len(model)
				}
				if int(codes[i]) != code || !bytes.Equal(d.At(code), values.At(i)) {
					t.Fatalf("value %d has the code %d, want %d", i, codes[i], code)
				}
			}
			if done != len(codes) || d.Len() != len(model) {
				t.Fatalf("%d values gave %d codes, want %d and %d", done, d.Len(), len(codes), len(model))
			}
		}
	})
}

func TestValuesThatAFullDictionaryLacksStayLiterals(t *testing.T) {
	fields := arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int64, Nullable: true}}, nil)
	stored, _ := pqarrow.ToParquet(fields, nil, pqarrow.DefaultWriterProps())
	dictionaries := NewDictionaries(stored, 1<<30)
	shredder, coded := NewShredder(fields, stored, dictionaries), &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Uint16, ValueType: arrow.PrimitiveTypes.Int64}
	var records [][]byte
	var want []int64
	for first := int64(0); first < 90_000; first += 30_000 {
		b := array.NewDictionaryBuilder(memory.DefaultAllocator, coded).(*array.Int64DictionaryBuilder)
		b.AppendNull()
		for n := range int64(40_000) {
			_ = b.Append(first + n)
			want = append(want, first+n)
		}
		values := b.NewArray()
		columns, err := shredder.Shred(array.NewRecordBatch(arrow.NewSchema([]arrow.Field{{Name: "n", Type: coded}}, nil), []arrow.Array{values}, -1))
		if err != nil {
			t.Fatal(err)
		}
		packed, _ := Pack(columns, values.Len(), func(size int) []byte { return make([]byte, size) })
		for row := range uint32(values.Len()) {
			records = append(records, packed.At(row))
		}
	}
	columns := NewColumns(stored)
	dictionaries.Attach(columns)
	Unpack(records, columns)
	var got []int64
	c, literals := columns[0], arrow.GetData[int64](columns[0].Literals.Data)
	for _, tag := range c.Tags {
		if tag == c.Literal {
			got, literals = append(got, literals[0]), literals[1:]
		} else if tag > c.Literal {
			got = append(got, arrow.GetData[int64](c.Dictionary.Data)[tag-c.Literal-1])
		}
	}
	if !slices.Equal(got, want) || len(c.Tags) != len(want)+3 || c.Dictionary.Len() != MaxCodes {
		t.Errorf("got %d values in %d entries, with %d in the dictionary", len(got), len(c.Tags), c.Dictionary.Len())
	}
}

func TestRecordsOfAnySizeAreUnpacked(t *testing.T) {
	want := Column{Literal: 1}
	want.Reset()
	for i, size := range []int{0, stretchBytes, 5, stretchBytes - tagBytes - lengthBytes, 3 * stretchBytes, 31, 32, 33, stretchBytes / 2, stretchBytes / 2} {
		want.Tags = append(want.Tags, 1, 0)
		want.Literals.Append(bytes.Repeat([]byte{byte(i)}, size))
	}
	packed, _ := Pack([]Column{want}, len(want.Tags), func(size int) []byte { return make([]byte, size) })
	var records [][]byte
	for row := range uint32(len(want.Tags)) {
		records = append(records, packed.At(row))
	}
	got := []Column{{Literal: 1}}
	if Unpack(records, got); !slices.Equal(got[0].Tags, want.Tags) || !slices.Equal(got[0].Literals.Offsets, want.Literals.Offsets) || !bytes.Equal(got[0].Literals.Data, want.Literals.Data) {
		t.Errorf("got the tags %v and offsets %v", got[0].Tags, got[0].Literals.Offsets)
	}
}
