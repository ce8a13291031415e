package pq

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"github.com/firn/firn/internal/format/parquet/leaf"
)

// Compression is how the pages of a file are compressed.
type Compression struct {
	named bool
	codec compress.Compression
	level int // zero for the codec's fastest or usual one
}

var (
	// Fast gives each column chunk Snappy, zstd or no codec, by what is worth its time on a local disk.
	Fast = Compression{}
	// Snappy and Zstd compress every chunk with that codec.
	Snappy = Compression{named: true, codec: compress.Codecs.Snappy}
	Zstd   = Compression{named: true, codec: compress.Codecs.Zstd}
)

// codecs has Iceberg's names. Parquet has deprecated its first LZ4 codec, which DuckDB cannot read.
var codecs = map[string]compress.Compression{
	"uncompressed": compress.Codecs.Uncompressed, "snappy": compress.Codecs.Snappy, "gzip": compress.Codecs.Gzip,
	"brotli": compress.Codecs.Brotli, "zstd": compress.Codecs.Zstd, "lz4": compress.Codecs.Lz4Raw, "lz4_raw": compress.Codecs.Lz4Raw,
}

// CodecNames lists what [NamedCompression] takes.
func CodecNames() []string { return slices.Sorted(maps.Keys(codecs)) }

// NamedCompression compresses every chunk with one codec. Only zstd, gzip and Brotli have levels; zero is the default.
func NamedCompression(name string, level int) (_ Compression, known bool) {
	codec, known := codecs[strings.ToLower(name)]
	highest := map[compress.Compression]int{compress.Codecs.Zstd: 22, compress.Codecs.Gzip: 9, compress.Codecs.Brotli: 11}[codec]
	return Compression{true, codec, min(max(level, 0), highest)}, known
}

// Compressing is most of the work of writing, and zstd takes three to six times as long as Snappy.
// So under [Fast], each codec must shrink a sample to below a share of what the faster choice leaves.
const (
	worthSnappy = 0.9
	worthZstd   = 0.75
	// Numbers are the slowest to compress, and must gain more.
	worthZstdForNumbers = 0.6

	// Beside a chunk that is this many times larger, such as the geometry, zstd would save too little of the file.
	minorChunk = 8

	sampleBytes  = 2 << 10
	smallestPage = 128 // below which a frame costs more than it saves
)

var uncompressed = Compression{named: true}

type compressor struct {
	zstd       map[zstd.EncoderLevel]*zstd.Encoder
	compressed []byte
	// leastForZstd is the size of the smallest page that [Fast] tries zstd on.
	leastForZstd int
}

// choose is what [Fast] does with a chunk that is mostly like this page, of byte arrays or of numbers or codes.
func (c *compressor) choose(page []byte, ofNumbers bool) Compression {
	if len(page) < smallestPage {
		return uncompressed
	}
	sample := page[max(len(page)-sampleBytes, 0)/2:][:min(len(page), sampleBytes)]
	sizeWith := func(how Compression) float64 { return float64(len(c.compress(how, sample))) }
	fast, fastSize := uncompressed, float64(len(sample))
	if size := sizeWith(Snappy); size < worthSnappy*fastSize {
		fast, fastSize = Snappy, size
	}
	worth := worthZstd
	if ofNumbers {
		worth = worthZstdForNumbers
	}
	if len(page) >= c.leastForZstd && (!ofNumbers || fast == Snappy) && sizeWith(Zstd) < worth*fastSize {
		return Zstd
	}
	return fast
}

// compress returns a page as it is stored, which lasts until the next call.
func (c *compressor) compress(how Compression, page []byte) []byte {
	switch how.codec {
	case compress.Codecs.Uncompressed:
		return page
	case compress.Codecs.Snappy:
		c.compressed = s2.EncodeSnappy(c.compressed[:cap(c.compressed)], page)
	case compress.Codecs.Zstd:
		c.compressed = c.zstdAt(zstd.EncoderLevelFromZstd(how.level)).EncodeAll(page, c.compressed[:0])
	default:
		codec, _ := compress.GetCodec(how.codec) // arrow-go has all of them
		c.compressed = leaf.Resized(c.compressed, int(codec.CompressBound(int64(len(page)))))
		c.compressed = codec.EncodeLevel(c.compressed[:0], page, cmp.Or(how.level, compress.DefaultCompressionLevel))
	}
	return c.compressed
}

func (c *compressor) zstdAt(level zstd.EncoderLevel) *zstd.Encoder {
	if c.zstd == nil {
		c.zstd = map[zstd.EncoderLevel]*zstd.Encoder{}
	}
	if c.zstd[level] == nil { // the options are valid, and pages have checksums of their own
		c.zstd[level], _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithEncoderConcurrency(1),
			zstd.WithEncoderCRC(false), zstd.WithZeroFrames(true), zstd.WithWindowSize(1<<17), zstd.WithAllLitEntropyCompression(true))
	}
	return c.zstd[level]
}
