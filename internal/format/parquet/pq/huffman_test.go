package pq

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/huff0"
	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"
)

func TestHuffmanFramesAreZstd(t *testing.T) {
	decoder, _ := zstd.NewReader(nil)
	defer decoder.Close()
	var scratch huff0.Scratch
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		page := make([]byte, rapid.SampledFrom([]int{0, 128 << 10, 256 << 10}).Draw(t, "blocks")+rapid.IntRange(0, 2000).Draw(t, "rest"))
		symbols := rapid.SampledFrom([]int{1, 2, 16, 256}).Draw(t, "symbols")
		for i := range page {
			page[i] = byte(random.IntN(symbols))
		}
		frame := appendHuffman(nil, page, &scratch)
		if got, err := decoder.DecodeAll(frame, nil); err != nil || !bytes.Equal(got, page) {
			t.Fatalf("%d bytes came back as %d: %v", len(page), len(got), err)
		}
		if symbols == 16 && len(page) > 1000 && len(frame) > len(page)*6/10 {
			t.Fatalf("%d digits take %d bytes", len(page), len(frame))
		}
	})
}
