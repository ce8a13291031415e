package tiles

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/format/sink"
)

const (
	// mostTiles bounds the entries, which stay in memory.
	mostTiles = 4_000_000
	// firstBytes is what a reader fetches first. It must hold the header and the root directory.
	firstBytes  = 16384
	leafEntries = 4096
)

// header starts a PMTiles archive of version 3.
type header struct {
	Magic                                 [8]byte
	Root, Metadata, Leaves, Tiles         section
	Addressed, Entries, Contents          uint64
	Clustered                             bool
	DirectoryCompression, TileCompression uint8
	TileType, MinZoom, MaxZoom            uint8
	Bounds                                [4]int32
	CenterZoom                            uint8
	Center                                [2]int32
}

type section struct{ Offset, Length uint64 }

func (s section) next(length int) section { return section{s.Offset + s.Length, uint64(length)} }

const gzipped, vectorTiles = 2, 1

// entry is a run of tiles with one content or, if the run is zero, a leaf directory.
type entry struct {
	id, offset  uint64
	length, run uint32
}

// archive takes tiles in any order, from any goroutine, and keeps them on disk until all are there.
type archive struct {
	mutex   sync.Mutex
	scratch *disk.Scratch
	pending *bufio.Writer
	size    uint64
	entries []entry
	// shared has the offsets of the contents that may come again.
	shared    map[xxh3.Uint128]uint64
	oversized int
}

func newArchive() (*archive, error) {
	scratch, err := disk.NewScratch("tiles")
	if err != nil {
		return nil, err
	}
	return &archive{scratch: scratch, pending: bufio.NewWriterSize(scratch, blockBytes), shared: map[xxh3.Uint128]uint64{}}, nil
}

func (a *archive) close() { _ = a.scratch.Close() } // nothing in it is wanted

func tooManyTiles() error {
	return sink.Refuse("the map would have over %d million tiles; give a lower --max-zoom", mostTiles/1_000_000)
}

func (a *archive) add(id uint64, content []byte, mayRepeat bool) error {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if len(a.entries) == mostTiles {
		return tooManyTiles()
	}
	if len(content) >= mostTileBytes {
		a.oversized++
	}
	offset := a.size
	if mayRepeat {
		hash := xxh3.Hash128(content)
		offset = cmp.Or(a.shared[hash], offset+1) - 1
		a.shared[hash] = offset + 1
	}
	if a.entries = append(a.entries, entry{id, offset, uint32(len(content)), 1}); offset < a.size {
		return nil
	}
	a.size += uint64(len(content))
	_, err := a.pending.Write(content)
	return err
}

// arrange gives the entries the offsets that they have in order of id, and joins runs.
// It returns where each content is in the scratch file, in that order.
func (a *archive) arrange() (contents []section) {
	slices.SortFunc(a.entries, func(e, f entry) int { return cmp.Compare(e.id, f.id) })
	const unplaced = math.MaxUint64
	placed := map[uint64]uint64{}
	for _, offset := range a.shared {
		placed[offset-1] = unplaced
	}
	var size uint64
	joined := a.entries[:0]
	for _, e := range a.entries {
		offset, isShared := placed[e.offset]
		if !isShared || offset == unplaced {
			contents, offset, size = append(contents, section{e.offset, uint64(e.length)}), size, size+uint64(e.length)
		}
		if isShared {
			placed[e.offset] = offset
		}
		if last := len(joined) - 1; last >= 0 && joined[last].offset == offset && joined[last].id+uint64(joined[last].run) == e.id {
			joined[last].run++
		} else {
			joined = append(joined, entry{e.id, offset, e.length, 1})
		}
	}
	a.entries = joined
	return contents
}

// write makes the archive. The header has the zooms and the places filled in.
func (a *archive) write(ctx context.Context, out io.Writer, h header, metadata []byte) error {
	if err := a.pending.Flush(); err != nil {
		return err
	}
	h.Addressed = uint64(len(a.entries))
	contents := a.arrange()
	var p packer
	root, leaves := directories(&p, a.entries)
	metadata = p.pack(metadata)
	copy(h.Magic[:], "PMTiles\x03")
	h.Root = section{uint64(binary.Size(h)), uint64(len(root))}
	h.Metadata = h.Root.next(len(metadata))
	h.Leaves = h.Metadata.next(len(leaves))
	h.Tiles = h.Leaves.next(int(a.size))
	h.Entries, h.Contents, h.Clustered = uint64(len(a.entries)), uint64(len(contents)), true
	h.DirectoryCompression, h.TileCompression, h.TileType = gzipped, gzipped, vectorTiles

	w := bufio.NewWriterSize(out, sink.BufferBytes)
	err := binary.Write(w, binary.LittleEndian, h)
	_, _ = w.Write(slices.Concat(root, metadata, leaves)) // Flush reports it
	var content []byte
	for i := 0; i < len(contents) && err == nil; i++ {
		content = slices.Grow(content[:0], int(contents[i].Length))[:contents[i].Length]
		if _, err = a.scratch.ReadAt(content, int64(contents[i].Offset)); err == nil {
			_, err = w.Write(content)
		}
		err = cmp.Or(err, ctx.Err())
	}
	return cmp.Or(err, w.Flush())
}

// directories puts the entries in the root if they fit, and otherwise in leaves. With [mostTiles] entries, the root can
// still list every leaf.
func directories(p *packer, entries []entry) (root, leaves []byte) {
	if len(entries) <= leafEntries {
		if root = p.pack(directory(entries)); len(root) <= firstBytes-binary.Size(header{}) {
			return slices.Clone(root), nil
		}
	}
	var pointers []entry
	for some := range slices.Chunk(entries, leafEntries) {
		leaf := p.pack(directory(some))
		pointers = append(pointers, entry{id: some[0].id, offset: uint64(len(leaves)), length: uint32(len(leaf))})
		leaves = append(leaves, leaf...)
	}
	return slices.Clone(p.pack(directory(pointers))), leaves
}

// directory stores entries field by field. An offset that follows from the entry before is zero.
func directory(entries []entry) []byte {
	var ids, runs, lengths, offsets []byte
	var last entry
	for i, e := range entries {
		ids = binary.AppendUvarint(ids, e.id-last.id)
		runs = binary.AppendUvarint(runs, uint64(e.run))
		lengths = binary.AppendUvarint(lengths, uint64(e.length))
		if i > 0 && e.offset == last.offset+uint64(last.length) {
			offsets = append(offsets, 0)
		} else {
			offsets = binary.AppendUvarint(offsets, e.offset+1)
		}
		last = e
	}
	return slices.Concat(binary.AppendUvarint(nil, uint64(len(entries))), ids, runs, lengths, offsets)
}
