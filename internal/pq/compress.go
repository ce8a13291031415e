package pq

import (
	"github.com/apache/arrow-go/v18/parquet/compress"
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

	sampleBytes  = 2 << 10
	smallestPage = 128 // below which a frame costs more than it saves
)

// pageKind says what most of a page is.
type pageKind int

const (
	ofNumbers pageKind = iota // or of codes
	ofBytes
)

type compressor struct {
	zstd     [2]*zstd.Encoder // by the kind of page
	squeezed []byte
}

// choose returns the codec for a chunk that is mostly like this page.
func (c *compressor) choose(page []byte, kind pageKind) compress.Compression {
	if len(page) < smallestPage {
		return compress.Codecs.Uncompressed
	}
	sample := page[max(len(page)-sampleBytes, 0)/2:][:min(len(page), sampleBytes)]
	best, size := compress.Codecs.Uncompressed, float64(len(sample))
	if snappy := float64(len(c.squeeze(compress.Codecs.Snappy, sample, kind))); snappy < worthSnappy*size {
		best, size = compress.Codecs.Snappy, snappy
	} else if kind == ofNumbers {
		return best
	}
	if float64(len(c.squeeze(compress.Codecs.Zstd, sample, kind))) < [...]float64{worthZstdForNumbers, worthZstd}[kind]*size {
		return compress.Codecs.Zstd
	}
	return best
}

// squeeze returns a page as it is stored, which lasts until the next call.
func (c *compressor) squeeze(codec compress.Compression, page []byte, kind pageKind) []byte {
	switch codec {
	case compress.Codecs.Snappy:
		c.squeezed = s2.EncodeSnappy(c.squeezed[:cap(c.squeezed)], page)
	case compress.Codecs.Zstd:
		// Text such as hexadecimal ids has no repeats, and still halves. Numbers without repeats gain little.
		if c.zstd[kind] == nil { // the options are valid, and pages have checksums of their own
			c.zstd[kind], _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
				zstd.WithEncoderCRC(false), zstd.WithAllLitEntropyCompression(kind == ofBytes), zstd.WithZeroFrames(true), zstd.WithWindowSize(1<<17))
		}
		c.squeezed = c.zstd[kind].EncodeAll(page, c.squeezed[:0])
	default:
		return page
	}
	return c.squeezed
}
