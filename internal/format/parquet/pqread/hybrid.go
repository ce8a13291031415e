package pqread

import (
	"encoding/binary"
	"io"

	"github.com/firn/firn/internal/format/parquet/leaf"
)

// hybrid reads small numbers from Parquet's mix of repeated and bit-packed runs.
type hybrid struct {
	// rest has a word of spare capacity, as every page does.
	rest  []byte
	width int // in bits, at most 32

	left   int // numbers in the current run
	value  uint32
	packed []byte // nil in a repeated run
	bit    int
}

// bitPacked reads numbers that are one packed run with no header.
func bitPacked(data []byte, width int) hybrid {
	return hybrid{width: width, packed: data, left: 8 * len(data) / width}
}

func (h *hybrid) nextRun() error {
	header, size := binary.Uvarint(h.rest)
	if size <= 0 || header>>1 == 0 || header > 1<<40 {
		return io.ErrUnexpectedEOF
	}
	h.rest, h.left, h.value, h.packed, h.bit = h.rest[size:], int(header>>1), 0, nil, 0
	switch size = (h.width + 7) / 8; {
	case header&1 == 1 && h.width == 0:
		h.left *= 8
	case header&1 == 1: // the last group of eight may be cut short
		size = min(h.left*h.width, len(h.rest))
		h.packed, h.rest, h.left = h.rest[:size], h.rest[size:], 8*size/h.width
	case size > len(h.rest):
		return io.ErrUnexpectedEOF
	default:
		h.value, h.rest = uint32(binary.LittleEndian.Uint64(h.rest[:8])&(1<<(8*size)-1)), h.rest[size:]
	}
	return nil
}

// readHybrid fills out, whose type is wide enough for the numbers.
func readHybrid[T uint8 | uint16 | uint32](h *hybrid, out []T) error {
	for len(out) > 0 {
		if h.left == 0 {
			if err := h.nextRun(); err != nil {
				return err
			}
		}
		count := min(h.left, len(out))
		if h.packed == nil {
			leaf.Fill(out[:count], T(h.value))
		} else {
			unpack(out[:count], h.packed[:len(h.packed)+8], h.bit, uint(h.width))
		}
		out, h.left, h.bit = out[count:], h.left-count, h.bit+count*h.width
	}
	return nil
}

func unpack[T uint8 | uint16 | uint32](out []T, packed []byte, bit int, width uint) {
	const widestFour = 14 // that fit in a word, after a shift of up to 7 bits
	width &= 63
	mask := uint64(1)<<width - 1
	for ; width <= widestFour && len(out) >= 4; out, bit = out[4:], bit+4*int(width) {
		word := binary.LittleEndian.Uint64(packed[bit>>3:][:8]) >> (bit & 7)
		out[0], word = T(word&mask), word>>width
		out[1], word = T(word&mask), word>>width
		out[2], out[3] = T(word&mask), T(word>>width&mask)
	}
	for i := range out {
		out[i] = T(binary.LittleEndian.Uint64(packed[bit>>3:][:8]) >> (bit & 7) & mask)
		bit += int(width)
	}
}
