package pq

import (
	"encoding/binary"

	"github.com/klauspost/compress/huff0"
)

// appendHuffman writes a zstd frame (RFC 8878) that only Huffman-codes the bytes of a page, and
// repeats none. The library always looks for repeats, which takes twice as long again.
func appendHuffman(out, page []byte, scratch *huff0.Scratch) []byte {
	const (
		frame      = "\x28\xb5\x2f\xfd\x80\x38" // the magic number, "a four-byte size follows", and a window of one block
		blockBytes = 128 << 10
		// A compressed block has a header for its literals, and a count of no sequences.
		raw, compressed, overhead = 0, 2, 5 + 1
		fourStreams               = 3
	)
	out = binary.LittleEndian.AppendUint32(append(out, frame...), uint32(len(page)))
	for last := 0; last == 0; {
		block := page[:min(len(page), blockBytes)]
		if page = page[len(block):]; len(page) == 0 {
			last = 1
		}
		scratch.Reuse = huff0.ReusePolicyNone
		coded, _, err := huff0.Compress4X(block, scratch) // which fails where there is nothing to gain
		if err != nil || len(coded)+overhead >= len(block) {
			out = append(appendNumber(out, uint64(last|raw<<1|len(block)<<3), 3), block...)
			continue
		}
		out = appendNumber(out, uint64(last|compressed<<1|(len(coded)+overhead)<<3), 3)
		out = appendNumber(out, compressed|fourStreams<<2|uint64(len(block))<<4|uint64(len(coded))<<22, 5)
		out = append(append(out, coded...), 0)
	}
	return out
}

// appendNumber writes the low bytes of a number, the least first.
func appendNumber(out []byte, number uint64, size int) []byte {
	return binary.LittleEndian.AppendUint64(out, number)[:len(out)+size]
}
