package pqread

import (
	"encoding/binary"
	"errors"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/zstd"
)

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderConcurrency(0))
})

// decompress keeps the codecs that state their own output size from allocating by it.
func decompress(compression compress.Compression, dst, src []byte) ([]byte, error) {
	switch compression {
	case compress.Codecs.Zstd:
		decoder, err := zstdDecoder()
		if err != nil {
			return nil, err
		}
		return decoder.DecodeAll(src, dst[:0])
	case compress.Codecs.Lz4:
		if decompressHadoop(dst, src) {
			return dst, nil
		}
		compression = compress.Codecs.Lz4Raw // as some writers understood it
	case compress.Codecs.Snappy:
		if size, _ := binary.Uvarint(src); size != uint64(len(dst)) {
			return nil, errors.New("its two sizes differ")
		}
	}
	codec, err := compress.GetCodec(compression)
	if err != nil {
		return nil, err
	}
	return compress.Decode(codec, dst, src)
}

// decompressHadoop reads LZ4 as Spark and Hive write it: blocks that each follow their two sizes.
func decompressHadoop(dst, src []byte) bool {
	for len(src) >= 8 {
		size, stored := int(binary.BigEndian.Uint32(src)), 8+int(binary.BigEndian.Uint32(src[4:]))
		if size > len(dst) || stored > len(src) {
			return false
		}
		if block, err := decompress(compress.Codecs.Lz4Raw, dst[:size], src[8:stored]); err != nil || len(block) != size {
			return false
		}
		dst, src = dst[size:], src[stored:]
	}
	return len(dst) == 0
}
