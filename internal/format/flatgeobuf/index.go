package flatgeobuf

import (
	"bufio"
	"context"
	"slices"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

const (
	nodeBytes = 40
	// nodeWidth is how many children a node has, unless the header says otherwise.
	nodeWidth = 16
)

// node is an entry of the packed R-tree. Its offset is that of a feature's bytes in a leaf, and
// else the number of its first child.
type node struct {
	geo.Box
	offset uint64
}

func (n node) append(dst []byte) []byte {
	for _, side := range [...]float64{n.XMin, n.YMin, n.XMax, n.YMax} {
		dst = source.AppendFloat64(dst, side)
	}
	return source.LE.AppendUint64(dst, n.offset)
}

func readNode(b []byte) node {
	side := func(i int) float64 { return source.ReadFloat64(b[8*i:]) }
	return node{geo.Box{XMin: side(0), YMin: side(1), XMax: side(2), YMax: side(3)}, source.LE.Uint64(b[32:])}
}

// writeIndex writes the tree from its root down, given leaves that have their feature's size for an offset.
func writeIndex(ctx context.Context, out *bufio.Writer, leaves *sink.Sorter) error {
	var level []geo.Box
	var count int
	err := leaves.Each(ctx, func(_, leaf []byte) error {
		level, count = addToParent(level, count, readNode(leaf).Box), count+1
		return nil
	})
	if err != nil {
		return err
	}
	levels := [][]geo.Box{level}
	for len(level) > 1 {
		var parents []geo.Box
		for i, box := range level {
			parents = addToParent(parents, i, box)
		}
		level, levels = parents, append(levels, parents)
	}
	var below int
	for _, level := range slices.Backward(levels) {
		below += len(level)
		for i, box := range level {
			_, _ = out.Write(node{box, uint64(below + i*nodeWidth)}.append(out.AvailableBuffer())) // a leaf's write reports it
		}
	}
	var offset uint64
	return leaves.Each(ctx, func(_, leaf []byte) error {
		n := readNode(leaf)
		n.offset, offset = offset, offset+n.offset
		_, err := out.Write(n.append(out.AvailableBuffer()))
		return err
	})
}

func addToParent(parents []geo.Box, child int, box geo.Box) []geo.Box {
	if child%nodeWidth == 0 {
		return append(parents, box)
	}
	parents[len(parents)-1] = parents[len(parents)-1].Union(box)
	return parents
}
