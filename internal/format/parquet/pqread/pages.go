package pqread

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/thrift/lib/go/thrift"

	"github.com/firn/firn/internal/format/parquet/buffers"
	"github.com/firn/firn/internal/format/parquet/leaf"
)

const (
	// maxPageBytes limits a page, which is decompressed whole.
	maxPageBytes = 1 << 30
	// maxDictionaryHeader is the most bytes that the header of a dictionary page takes.
	maxDictionaryHeader = 100
)

const errPageTooLarge = UnsupportedError("it has a page of over 1 GB; save it with smaller row groups")

// pageHeader is Parquet's PageHeader, and where its page lies.
type pageHeader struct {
	kind             file.PageType
	size, storedSize int
	crc              uint32
	hasCRC           bool
	// details holds the numbers of the header for this kind of page, by their Thrift field ids.
	details      [8]int32
	uncompressed bool

	offset   int64
	firstRow int64 // meaningless in a repeated column
}

func (h *pageHeader) values() int32 { return h.details[1] }

func (h *pageHeader) encoding() parquet.Encoding {
	if h.kind == file.PageTypeDataPageV2 {
		return parquet.Encoding(h.details[4])
	}
	return parquet.Encoding(h.details[2])
}

func (h *pageHeader) isCoded() bool {
	return h.encoding() == parquet.Encodings.RLEDict || h.encoding() == parquet.Encodings.PlainDict
}

func (h *pageHeader) verify(stored []byte) error {
	if h.hasCRC && crc32.ChecksumIEEE(stored) != h.crc {
		return fmt.Errorf("the page at byte %d fails its checksum", h.offset)
	}
	return nil
}

// columnChunk is the pages of one column in one row group.
type columnChunk struct {
	compression compress.Compression
	dictionary  *pageHeader
	pages       []pageHeader
	size        int64 // uncompressed
	values      int64

	// The dictionary, if its parts share it, and as an array if batches refer to it.
	decodeOnce sync.Once
	decoded    dictionary
	kept       *array.Data
	keptErr    error
}

// isWellCoded reports whether all values are dictionary codes, and there are at least twice as many as the dictionary
// has entries.
func (c *columnChunk) isWellCoded() bool {
	return c.dictionary != nil && int64(c.dictionary.values()) <= min(c.values/2, leaf.MaxCodes) && c.dictionary.size <= stepBytes &&
		!slices.ContainsFunc(c.pages, func(h pageHeader) bool { return !h.isCoded() })
}

// indexChunk reads the page headers of a chunk, so that reading can start at any page. They must lie
// within the chunk, though parquet-mr before 1.2.9 left the dictionary's header out of its size.
func indexChunk(data *io.SectionReader, meta *metadata.ColumnChunkMetaData, sizeIsShort bool) (*columnChunk, error) {
	chunk := &columnChunk{compression: meta.Compression()}
	if meta.CryptoMetadata() != nil {
		return nil, errEncrypted
	}
	if _, err := compress.GetCodec(chunk.compression); err != nil && chunk.compression != compress.Codecs.Lz4 {
		return nil, UnsupportedError(fmt.Sprintf("it is compressed with %s; save it with zstd, snappy, gzip, brotli or lz4", chunk.compression))
	}
	offset := meta.DataPageOffset()
	if at := meta.DictionaryPageOffset(); meta.HasDictionaryPage() && at > 0 && at < offset {
		offset = at
	}
	end := offset + meta.TotalCompressedSize()
	if sizeIsShort {
		end += maxDictionaryHeader
	}
	if end = min(end, data.Size()); offset < int64(len("PAR1")) || end < offset {
		return nil, errors.New("it lies outside the file")
	}
	r := newThriftReader(io.NewSectionReader(data, 0, end), 512)
	for chunk.values < meta.NumValues() && offset < end {
		r.moveTo(offset)
		h := pageHeader{firstRow: chunk.values}
		if err := h.read(r); err != nil {
			return nil, fmt.Errorf("page header at byte %d: %w", offset, err)
		}
		h.offset = r.position()
		offset = h.offset + int64(h.storedSize)
		if h.size < 0 || h.storedSize < 0 || h.values() < 0 || offset > end || int64(h.size) > max(meta.TotalUncompressedSize(), 1<<24) {
			return nil, fmt.Errorf("the page at byte %d has an impossible size", h.offset)
		}
		if h.size > maxPageBytes || h.storedSize > maxPageBytes {
			return nil, errPageTooLarge
		}
		chunk.size += int64(h.size)
		switch {
		case h.kind == file.PageTypeDictionaryPage:
			if int(h.values()) > 8*h.size {
				return nil, fmt.Errorf("the dictionary at byte %d has an impossible size", h.offset)
			}
			if chunk.dictionary != nil || len(chunk.pages) > 0 {
				return nil, fmt.Errorf("the dictionary at byte %d is not its first page", h.offset)
			}
			chunk.dictionary = &h
		case (h.kind == file.PageTypeDataPage || h.kind == file.PageTypeDataPageV2) && h.values() > 0:
			chunk.pages = append(chunk.pages, h)
			chunk.values += int64(h.values())
		}
	}
	if chunk.values != meta.NumValues() {
		return nil, fmt.Errorf("its pages hold %d values, not %d", chunk.values, meta.NumValues())
	}
	return chunk, nil
}

// VerifyChunk checks the headers and checksums of a chunk's pages without decoding them. Stored
// holds the chunk, which begins at start in its file.
func VerifyChunk(meta *metadata.ColumnChunkMetaData, start int64, stored []byte) error {
	chunk, err := indexChunk(io.NewSectionReader(bytes.NewReader(stored), -start, start+int64(len(stored))), meta, false)
	if err == nil && chunk.dictionary != nil {
		chunk.pages = append(chunk.pages, *chunk.dictionary)
	}
	for i := 0; err == nil && i < len(chunk.pages); i++ {
		h := &chunk.pages[i]
		err = h.verify(stored[h.offset-start:][:h.storedSize])
	}
	if err != nil {
		return inColumn(meta.PathInSchema().String(), err)
	}
	return nil
}

// The field ids of PageHeader.
const (
	kindID, sizeID, storedSizeID, crcID        = 1, 2, 3, 4
	dataPageID, dictionaryPageID, dataPageV2ID = 5, 7, 8
)

// read insists on the required fields, since zero bytes would otherwise read as an empty page.
func (h *pageHeader) read(r *thriftReader) error {
	var seen uint
	err := r.readStruct(func(id int16, kind thrift.TType) error {
		seen |= 1 << uint16(id)
		switch {
		case kind == thrift.STRUCT && (id == dataPageID || id == dictionaryPageID || id == dataPageV2ID):
			return h.readDetails(r)
		case kind != thrift.I32:
			return r.skip(kind)
		}
		n, err := r.ReadI32(context.Background())
		switch id {
		case kindID:
			h.kind = file.PageType(n)
		case sizeID:
			h.size = int(n)
		case storedSizeID:
			h.storedSize = int(n)
		case crcID:
			h.crc, h.hasCRC = uint32(n), true
		}
		return err
	})
	required := uint(1<<kindID | 1<<sizeID | 1<<storedSizeID)
	switch h.kind {
	case file.PageTypeDataPage:
		required |= 1 << dataPageID
	case file.PageTypeDictionaryPage:
		required |= 1 << dictionaryPageID
	case file.PageTypeDataPageV2:
		required |= 1 << dataPageV2ID
	}
	if err == nil && seen&required != required {
		return errIncompleteHeader
	}
	return err
}

var errIncompleteHeader = errors.New("it is incomplete")

func (h *pageHeader) readDetails(r *thriftReader) error {
	const compressedID = 7
	ctx, numbers := context.Background(), 0
	err := r.readStruct(func(id int16, kind thrift.TType) (err error) {
		switch {
		case kind == thrift.I32 && id > 0 && int(id) < len(h.details):
			h.details[id], err = r.ReadI32(ctx)
			numbers++
		case kind == thrift.BOOL && id == compressedID:
			var compressed bool
			compressed, err = r.ReadBool(ctx)
			h.uncompressed = !compressed
		default:
			err = r.skip(kind)
		}
		return err
	})
	if err == nil && numbers < 2 { // every kind has at least a count and an encoding
		return errIncompleteHeader
	}
	return err
}

// pager loads the data pages of a chunk, from any one on.
type pager struct {
	data  *io.SectionReader
	chunk *columnChunk
	next  int
	page  *[]byte
}

func (p *pager) ended() bool { return p.next == len(p.chunk.pages) }

// nextPage returns a page that lasts until the next call.
func (p *pager) nextPage() (*pageHeader, []byte, error) {
	p.close()
	h := &p.chunk.pages[p.next]
	p.next, p.page = p.next+1, buffers.Take(p.loadedSize(h))
	return h, *p.page, p.load(h, *p.page)
}

func (p *pager) close() {
	if p.page != nil {
		buffers.Return(p.page)
		p.page = nil
	}
}

func (p *pager) isCompressed(h *pageHeader) bool {
	return p.chunk.compression != compress.Codecs.Uncompressed && !h.uncompressed
}

func (p *pager) loadedSize(h *pageHeader) int {
	if p.isCompressed(h) {
		return h.size
	}
	return h.storedSize
}

// load reads and decompresses a page into body.
func (p *pager) load(h *pageHeader, body []byte) error {
	if !p.isCompressed(h) {
		return p.readStored(h, body)
	}
	buffer := buffers.Take(h.storedSize)
	defer buffers.Return(buffer)
	stored := *buffer
	if err := p.readStored(h, stored); err != nil {
		return err
	}
	levels := 0
	if h.kind == file.PageTypeDataPageV2 {
		levels = int(h.details[5]) + int(h.details[6])
	}
	if levels < 0 || levels > min(len(body), len(stored)) {
		return fmt.Errorf("the page at byte %d is smaller than its levels", h.offset)
	}
	if copy(body, stored[:levels]) == len(body) {
		return nil
	}
	values, err := decompress(p.chunk.compression, body[levels:], stored[levels:])
	if err != nil {
		return fmt.Errorf("the page at byte %d does not decompress: %w", h.offset, err)
	}
	if levels+len(values) != len(body) {
		return fmt.Errorf("the page at byte %d holds %d bytes, not %d", h.offset, levels+len(values), len(body))
	}
	if &values[0] != &body[levels] {
		copy(body[levels:], values)
	}
	return nil
}

func (p *pager) readStored(h *pageHeader, into []byte) error {
	if n, err := p.data.ReadAt(into, h.offset); n < len(into) {
		return err
	}
	return h.verify(into)
}
