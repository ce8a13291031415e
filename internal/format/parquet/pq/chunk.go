package pq

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/firn/firn/internal/format/parquet/leaf"
)

// encoder writes column chunks to out. The rest is scratch space, kept between uses.
type encoder struct {
	out []byte

	compressor
	page, dictionaryPage []byte
	definitions          []uint8
	present, codes       []uint16
	places               []uint16
	keys                 []uint64
	indexes              []int32
	values, sample       leaf.Values
	dictionary           leaf.Dictionary
	codeOf, used         *[1 << 16]uint16
}

// chunk writes a column as one data page, after a dictionary page if it has one. Row groups are
// small enough for that.
func (e *encoder) chunk(c *leaf.Column, meta *metadata.ColumnChunkMetaDataBuilder, how Compression) error {
	e.page, e.dictionaryPage = e.page[:0], e.dictionaryPage[:0]
	column, present := meta.Descr(), e.appendLevels(c, meta.Descr())
	values, codes := e.code(c, present)
	coded := len(codes) > 0
	var page []byte
	if coded {
		if how.codec == compress.Codecs.Zstd && values.Width == 8 { // not under [Fast], which would not spend the time
			values = e.sortNumbers(values, codes, column.PhysicalType())
		}
		e.dictionaryPage = appendPlain(e.dictionaryPage, values, column.PhysicalType())
		e.page = appendCodes(e.page, codes, values.Len())
		page = e.page
	} else {
		page = e.plainPage(values, column.PhysicalType(), len(c.Tags))
	}
	if len(page) > math.MaxInt32 {
		return errors.New("a row group holds over 2 GB of it")
	}
	info := metadata.ChunkMetaInfo{NumValues: int64(len(c.Tags)), IndexPageOffset: -1}
	start, encoding := len(e.out), parquet.Encodings.Plain
	if how == Fast {
		ofNumbers := column.PhysicalType() != parquet.Types.ByteArray
		if how = uncompressed; len(e.dictionaryPage) > len(page)/4 {
			how = e.choose(e.dictionaryPage, ofNumbers)
		}
		if how == uncompressed {
			how = e.choose(page, ofNumbers || coded)
		}
	}
	if coded {
		info.DictPageOffset, encoding = int64(start), parquet.Encodings.RLEDict
		stored := e.compress(how, e.dictionaryPage)
		info.UncompressedSize = e.appendPage(file.PageTypeDictionaryPage, len(e.dictionaryPage), stored, values.Len(), int(parquet.Encodings.Plain))
	}
	info.DataPageOffset = int64(len(e.out))
	info.UncompressedSize += e.appendPage(file.PageTypeDataPage, len(page), e.compress(how, page), dataPage(len(c.Tags), encoding)...)
	info.CompressedSize = int64(len(e.out) - start)

	setCodec(&meta.Contents().MetaData.Codec, how.codec)
	stats := metadata.EncodedStatistics{HasNullCount: true, NullCount: int64(len(c.Tags) - len(present))}
	setRange(&stats, values, column)
	meta.SetStats(stats)
	pages := metadata.EncodingStats{DataEncodingStats: map[parquet.Encoding]int32{encoding: 1}}
	if coded {
		pages.DictEncodingStats = map[parquet.Encoding]int32{parquet.Encodings.Plain: 1}
	}
	err := meta.Finish(info, coded, false, pages)
	meta.Contents().MetaData.Statistics.NanCount = countNaNs(values, codes, column.PhysicalType())
	return err
}

// dataPage returns the details of a data page's header.
func dataPage(entries int, encoding parquet.Encoding) []int {
	return []int{entries, int(encoding), int(parquet.Encodings.RLE), int(parquet.Encodings.RLE)}
}

// plainPage returns the levels and values as a page, which it puts in the spare capacity of out, after room
// for the longest header that it can have. If it stays uncompressed, it then need not be copied.
func (e *encoder) plainPage(values *leaf.Values, physical parquet.Type, entries int) []byte {
	size := len(e.page) + plainSize(values, physical)
	var scratch [longestHeader]byte
	header := len(appendHeader(scratch[:0], file.PageTypeDataPage, size, size, math.MaxInt32, dataPage(entries, parquet.Encodings.Plain)...))
	all, room := leaf.Extend(e.out, header+size)
	e.out = all[:len(e.out)]
	return appendPlain(append(room[header:header], e.page...), values, physical)
}

// setCodec is generic because arrow-go keeps the field's type to itself.
func setCodec[T ~int64](field *T, codec compress.Compression) { *field = T(codec) }

// appendLevels starts the page, and returns the tags of the entries that have a value.
func (e *encoder) appendLevels(c *leaf.Column, column *schema.Column) (present []uint16) {
	section := func(encode func(out []byte) []byte) {
		at := len(e.page)
		e.page = encode(append(e.page, 0, 0, 0, 0))
		binary.LittleEndian.PutUint32(e.page[at:], uint32(len(e.page)-at-4))
	}
	if c.Repeated {
		section(func(out []byte) []byte {
			return appendHybrid(out, c.Repetition, bits.Len(uint(column.MaxRepetitionLevel())))
		})
	}
	width, literal := bits.Len16(c.Literal), c.Literal
	if width == 0 {
		return c.Tags
	}
	if c.Literals.Len() == len(c.Tags) || !slices.ContainsFunc(c.Tags, func(tag uint16) bool { return tag < literal }) {
		section(func(out []byte) []byte { return appendRun(out, literal, len(c.Tags), width) })
		return c.Tags
	}
	e.definitions, e.present = leaf.Resized(e.definitions, len(c.Tags)), leaf.Resized(e.present, len(c.Tags))
	definitions, present, count := e.definitions[:len(c.Tags)], e.present, 0
	for i, tag := range c.Tags { // without a branch, which could not be predicted
		missing := (int(tag) - int(literal)) >> 63
		definitions[i], present[count] = uint8(int(literal)+(int(tag)-int(literal))&missing), tag
		count += 1 + missing
	}
	section(func(out []byte) []byte { return appendHybrid(out, definitions, width) })
	return present[:count]
}

// appendPage writes a page of so many bytes before compression, after its header, whose details are
// the first fields of the header for its kind. It returns the size of both before compression.
func (e *encoder) appendPage(kind file.PageType, size int, stored []byte, details ...int) int64 {
	start := len(e.out)
	e.out = appendHeader(e.out, kind, size, len(stored), crc32.ChecksumIEEE(stored), details...)
	header := len(e.out) - start
	var to []byte
	e.out, to = leaf.Extend(e.out, len(stored))
	copy(to, stored)
	return int64(header + size)
}

func appendHeader(out []byte, kind file.PageType, size, storedSize int, checksum uint32, details ...int) []byte {
	// In Thrift's compact protocol, a field starts with how far its id is from the last one's, and its type.
	const nextInt32, aStruct, stop = 1<<4 | 5, 12, 0
	for _, field := range [...]int{int(kind), size, storedSize, int(int32(checksum))} {
		out = binary.AppendVarint(append(out, nextInt32), int64(field))
	}
	step := byte(1) // from crc to data_page_header
	if kind == file.PageTypeDictionaryPage {
		step = 3
	}
	out = append(out, step<<4|aStruct)
	for _, field := range details {
		out = binary.AppendVarint(append(out, nextInt32), int64(field))
	}
	return append(out, stop, stop)
}
