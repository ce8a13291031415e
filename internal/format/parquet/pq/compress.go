package pq

import (
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/huff0"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
)

// Compression is most of the work of writing, and zstd takes three to six times as long as Snappy.
// So each codec must shrink a sample to below a share of what the faster choice leaves.
const (
	worthSnappy = 0.9
	worthZstd   = 0.75
	// Numbers are the slowest to compress, and must gain more.
	worthZstdForNumbers = 0.6
	// Within zstd, the search for repeats is most of the work.
	worthRepeats = 0.9

	sampleBytes  = 2 << 10
	smallestPage = 128 // below which a frame costs more than it saves
)

// method is how the pages of a chunk are compressed.
type method int

const (
	asTheyAre method = iota
	withSnappy
	withHuffman
	withZstd
)

func (m method) codec() compress.Compression {
	return [...]compress.Compression{compress.Codecs.Uncompressed, compress.Codecs.Snappy, compress.Codecs.Zstd, compress.Codecs.Zstd}[m]
}

type compressor struct {
	zstd     *zstd.Encoder
	huffman  huff0.Scratch
	squeezed []byte
}

// choose returns the method for a chunk that is mostly like this page, of byte arrays or of numbers or codes.
func (c *compressor) choose(page []byte, ofNumbers bool) method {
	if len(page) < smallestPage {
		return asTheyAre
	}
	sample := page[max(len(page)-sampleBytes, 0)/2:][:min(len(page), sampleBytes)]
	sizeWith := func(m method) float64 { return float64(len(c.squeeze(m, sample))) }
	fast, fastSize := asTheyAre, sizeWith(asTheyAre)
	if size := sizeWith(withSnappy); size < worthSnappy*fastSize {
		fast, fastSize = withSnappy, size
	}
	if ofNumbers {
		if fast == withSnappy && sizeWith(withZstd) < worthZstdForNumbers*fastSize {
			return withZstd
		}
		return fast
	}
	switch huffman, zstd := sizeWith(withHuffman), sizeWith(withZstd); {
	case min(huffman, zstd) >= worthZstd*fastSize:
		return fast
	case zstd < worthRepeats*huffman:
		return withZstd
	}
	return withHuffman // text such as hexadecimal ids has no repeats, and still halves
}

// squeeze returns a page as it is stored, which lasts until the next call.
func (c *compressor) squeeze(m method, page []byte) []byte {
	switch m {
	case asTheyAre:
		return page
	case withSnappy:
		c.squeezed = s2.EncodeSnappy(c.squeezed[:cap(c.squeezed)], page)
	case withHuffman:
		c.squeezed = appendHuffman(c.squeezed[:0], page, &c.huffman)
	case withZstd:
		if c.zstd == nil { // the options are valid, and pages have checksums of their own
			c.zstd, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
				zstd.WithEncoderCRC(false), zstd.WithZeroFrames(true), zstd.WithWindowSize(1<<17))
		}
		c.squeezed = c.zstd.EncodeAll(page, c.squeezed[:0])
	}
	return c.squeezed
}
