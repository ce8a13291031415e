package format

import (
	"math"
	"slices"
	"strings"
	"testing"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// The field ids of header.fbs and feature.fbs.
const (
	fgbGeometryType, fgbHasZ, fgbHasM, fgbColumns, fgbFeatureCount, fgbCRS = 2, 3, 4, 7, 8, 10
	fgbCode, fgbGeometry, fgbProperties                                    = 1, 0, 1
	fgbEnds, fgbXY, fgbZ, fgbM, fgbOwnGeometryType, fgbMemberList          = 0, 1, 2, 3, 6, 7
)

// flatFields is a FlatBuffers table by field id.
type flatFields map[int]any

func (fields flatFields) build(b *flatbuffers.Builder) flatbuffers.UOffsetT {
	offsets := map[int]flatbuffers.UOffsetT{}
	for id, value := range fields {
		switch v := value.(type) {
		case string:
			offsets[id] = b.CreateString(v)
		case flatFields:
			offsets[id] = v.build(b)
		case []flatFields:
			var tables []flatbuffers.UOffsetT
			for _, table := range v {
				tables = append(tables, table.build(b))
			}
			offsets[id] = b.CreateVectorOfTables(tables)
		case []float64:
			b.StartVector(8, len(v), 8)
			for _, n := range slices.Backward(v) {
				b.PrependFloat64(n)
			}
			offsets[id] = b.EndVector(len(v))
		case []uint32:
			b.StartVector(4, len(v), 4)
			for _, n := range slices.Backward(v) {
				b.PrependUint32(n)
			}
			offsets[id] = b.EndVector(len(v))
		}
	}
	b.StartObject(14)
	for id, value := range fields {
		if n, ok := value.(int); ok {
			b.PrependUint64Slot(id, uint64(n), math.MaxUint64) // little-endian, so it reads at any width
		} else {
			b.PrependUOffsetTSlot(id, offsets[id], 0)
		}
	}
	return b.EndObject()
}

func (fields flatFields) message() []byte {
	b := flatbuffers.NewBuilder(0)
	b.FinishSizePrefixed(fields.build(b))
	return b.FinishedBytes()
}

func flatGeobufFile(header flatFields, indexNodes int, features ...flatFields) []byte {
	out := slices.Concat([]byte("fgb\x03fgb\x01"), header.message(), make([]byte, 40*indexNodes))
	for _, feature := range features {
		out = append(out, feature.message()...)
	}
	return out
}

var (
	flatTriangle   = flatFields{fgbOwnGeometryType: 3, fgbXY: []float64{0, 0, 0, 1, 1, 1, 0, 0}}
	flatCollection = flatFields{fgbOwnGeometryType: 7, fgbMemberList: []flatFields{
		{fgbOwnGeometryType: 1}, {fgbOwnGeometryType: 6, fgbMemberList: []flatFields{flatTriangle}},
		{fgbOwnGeometryType: 5, fgbXY: []float64{1, 2, 3, 4, 5, 6, 7, 8}, fgbEnds: []uint32{2, 4}},
	}}
	flatSample = flatGeobufFile(flatFields{
		fgbFeatureCount: 2, fgbCRS: flatFields{fgbCode: 3857},
		fgbColumns: []flatFields{{0: "i8", 1: 0}, {0: "u32", 1: 6}, {0: "u64", 1: 8}, {0: "f", 1: 9}, {0: "s", 1: 11}, {0: "at", 1: 13}},
	}, 3, flatFields{}, flatFields{fgbGeometry: flatCollection, fgbProperties: string(littleEndian(
		uint16(4), 2, []byte("é"), uint16(0), int8(-2), uint16(1), -1, uint16(2), int64(-1), uint16(3), float32(1.5), uint16(5), 19, []byte("2020-02-29T12:34:56")))})
)

func TestFlatGeobufValues(t *testing.T) {
	s := expectTable(t, saveFile(t, "a.fgb", flatSample), source.Options{},
		"i8 int32|u32 int64|u64 decimal(20, 0)|f float32|s utf8|at timestamp[us]|geometry binary", "null|null|null|null|null|null|null",
		`-2|4294967295|"18446744073709551615"|1.5|"é"|"2020-02-29T12:34:56"|`+
			"GEOMETRYCOLLECTION (POINT EMPTY, MULTIPOLYGON (((0 0, 0 1, 1 1, 0 0))), MULTILINESTRING ((1 2, 3 4), (5 6, 7 8)))")
	if code := s.Geo.PrimaryColumn().CRS.Code(); code != "EPSG:3857" {
		t.Errorf("CRS = %s", code)
	}
	measured := flatGeobufFile(flatFields{fgbGeometryType: 4, fgbHasZ: 1, fgbHasM: 1}, 0,
		flatFields{fgbGeometry: flatFields{fgbXY: []float64{1, 2, 5, 6}, fgbZ: []float64{3, 7}, fgbM: []float64{4, 8}}})
	expectTable(t, saveFile(t, "a.fgb", measured), source.Options{}, "geometry binary", "MULTIPOINT ZM ((1 2 3 4), (5 6 7 8))")
}

func TestFlatGeobufFeaturesLargerThanABlock(t *testing.T) {
	var features []flatFields
	var want []string
	for _, size := range []int{10, source.BatchBytes - 200, 300, source.BatchBytes + 1, 20} {
		text := strings.Repeat("x", size)
		features, want = append(features, flatFields{fgbProperties: string(littleEndian(uint16(0), size)) + text}), append(want, `"`+text+`"|null`)
	}
	data := flatGeobufFile(flatFields{fgbColumns: []flatFields{{0: "s", 1: 11}}}, 0, features...)
	expectTable(t, saveFile(t, "a.fgb", data), source.Options{}, "s utf8|geometry binary", want...)
}

func TestFlatGeobufRefusals(t *testing.T) {
	for size := range len(flatSample) {
		expectRefusal(t, saveFile(t, "a.fgb", flatSample[:size]), source.Options{}, "damaged")
	}
	deep := flatTriangle
	for range geo.MaxDepth + 1 {
		deep = flatFields{fgbOwnGeometryType: 7, fgbMemberList: []flatFields{deep}}
	}
	for words, shape := range map[string]flatFields{"Surface": {fgbOwnGeometryType: 14}, "nest more than 32": deep} {
		expectRefusal(t, saveFile(t, "a.fgb", flatGeobufFile(flatFields{}, 0, flatFields{fgbGeometry: shape})), source.Options{}, words)
	}
}

func FuzzFlatGeobuf(f *testing.F) {
	f.Add(flatSample)
	f.Fuzz(func(t *testing.T, data []byte) { expectSoundOrRefused(t, saveFile(t, "a.fgb", data)) })
}
