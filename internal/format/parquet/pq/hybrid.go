package pq

import (
	"encoding/binary"

	"github.com/firn/firn/internal/format/parquet/leaf"
)

// appendHybrid encodes small numbers in Parquet's mix of repeated runs and bit-packed groups of eight.
func appendHybrid[T uint8 | uint16](out []byte, values []T, width int) []byte {
	shortestRun, packedFrom := max(16, 64/width), 0 // below which a run saves less than it costs to find and to read
	for i := 0; i+shortestRun <= len(values); {
		v := values[i:][:16]
		if (v[0]^v[3])|(v[0]^v[5])|(v[0]^v[7])|(v[0]^v[9])|(v[0]^v[11])|(v[0]^v[13])|(v[0]^v[15]) != 0 { // one branch, seldom mispredicted
			i += 8
			continue
		}
		end := i + 1
		for end < len(values) && values[end] == v[0] {
			end++
		}
		if end-i < shortestRun {
			i += max((end-i)&^7, 8)
			continue
		}
		out = appendRun(appendPacked(out, values[packedFrom:i], width), uint16(v[0]), end-i, width)
		i, packedFrom = end, end
	}
	return appendPacked(out, values[packedFrom:], width)
}

func appendRun(out []byte, value uint16, count, width int) []byte {
	return appendNumber(binary.AppendUvarint(out, uint64(count)<<1), uint64(value), (width+7)/8)
}

// appendPacked writes each group of eight, which takes width bytes, as two words.
func appendPacked[T uint8 | uint16](out []byte, values []T, width int) []byte {
	if len(values) == 0 {
		return out
	}
	const wordsBytes = 16
	groups, w := (len(values)+7)/8, uint(width)&31
	out, to := leaf.Extend(binary.AppendUvarint(out, uint64(groups)<<1|1), groups*width+wordsBytes)
	var last [8]T
	copy(last[:], values[8*(groups-1):])
	for group := range groups {
		v := &last
		if group < groups-1 {
			v = (*[8]T)(values[8*group:])
		}
		low := uint64(v[0]) | uint64(v[1])<<w | (uint64(v[2])|uint64(v[3])<<w)<<(2*w&63)
		high := uint64(v[4]) | uint64(v[5])<<w | (uint64(v[6])|uint64(v[7])<<w)<<(2*w&63)
		words := to[group*width:][:wordsBytes]
		binary.LittleEndian.PutUint64(words, low|high<<(4*w))
		binary.LittleEndian.PutUint64(words[8:], high>>(64-4*w))
	}
	return out[:len(out)-wordsBytes]
}

// appendNumber writes the low bytes of a number, the least first.
func appendNumber(out []byte, number uint64, size int) []byte {
	return binary.LittleEndian.AppendUint64(out, number)[:len(out)+size]
}
