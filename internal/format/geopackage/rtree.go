package geopackage

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// SQLite keeps an R-tree in three tables: the nodes, the leaf of each row, and the parent of each node.
var rtreeSuffixes = [...]string{"_node", "_rowid", "_parent"}

const (
	nodeTable = iota
	rowidTable
	parentTable

	boxBytes  = 16
	cellBytes = 8 + boxBytes // an id and its box
	nodeCells = 51
	rootNode  = 1
)

// appendBox appends a box as the R-tree has it: in single precision, rounded outward.
func appendBox(dst []byte, box geo.Box) []byte {
	for i, side := range [...]float64{box.XMin, box.XMax, box.YMin, box.YMax} {
		rounded := float32(side)
		if outward := float64(i%2*2 - 1); (side-float64(rounded))*outward > 0 {
			rounded = math.Nextafter32(rounded, float32(math.Inf(int(outward))))
		}
		dst = source.BE.AppendUint32(dst, math.Float32bits(rounded))
	}
	return dst
}

func readBox(b []byte) geo.Box {
	side := func(i int) float64 { return float64(math.Float32frombits(source.BE.Uint32(b[4*i:]))) }
	return geo.Box{XMin: side(0), XMax: side(1), YMin: side(2), YMax: side(3)}
}

// rtree packs the boxes of rows into full nodes, along a Hilbert curve.
type rtree struct {
	crs   geo.CRS
	cells sink.Sorter
}

// add takes a box from [appendBox]. An empty one is not indexed.
func (r *rtree) add(id int64, box []byte) error {
	if readBox(box).IsEmpty() {
		return nil
	}
	var key [8]byte
	var cell [cellBytes]byte
	return r.cells.Add(sink.AppendCurveKey(key[:0], readBox(box), r.crs), append(source.BE.AppendUint64(cell[:0], uint64(id)), box...))
}

// write passes put the rows of each of the three tables, in the order of their ids. The root is
// node 1, the leaves follow, and then each level above them.
func (r *rtree) write(ctx context.Context, put func(table int, id int64, value source.Datum) error) error {
	if r.cells.Len() == 0 {
		return put(nodeTable, rootNode, nodeOf(0, nil))
	} else if r.cells.Len() <= nodeCells {
		return r.writeLeaves(ctx, rootNode, put)
	}
	var top []byte // a cell for each node of the highest level so far
	err := r.eachLeaf(ctx, rootNode+1, func(number int64, leaf []byte) error {
		top = appendParentCell(top, number, leaf)
		return nil
	})
	if err != nil {
		return err
	}
	leaves, depth := len(top)/cellBytes, 1
	var inner [][]byte
	for ; len(top) > nodeCells*cellBytes; depth++ {
		var parents []byte
		for node := range slices.Chunk(top, nodeCells*cellBytes) {
			parents, inner = appendParentCell(parents, int64(rootNode+1+leaves+len(inner)), node), append(inner, node)
		}
		top = parents
	}
	if err := put(nodeTable, rootNode, nodeOf(depth, top)); err != nil {
		return err
	}
	if err := r.writeLeaves(ctx, rootNode+1, put); err != nil {
		return err
	}
	for i, node := range inner {
		number := int64(rootNode + 1 + leaves + i)
		if err := cmp.Or(put(nodeTable, number, nodeOf(0, node)), eachChild(node, number, put)); err != nil {
			return err
		}
	}
	return eachChild(top, rootNode, put)
}

// writeLeaves also writes the leaf of each row.
func (r *rtree) writeLeaves(ctx context.Context, first int64, put func(int, int64, source.Datum) error) error {
	leafOf := sink.Sorter{Memory: r.cells.Memory}
	defer leafOf.Close()
	err := r.eachLeaf(ctx, first, func(number int64, leaf []byte) error {
		value := source.BE.AppendUint64(nil, uint64(number))
		for cell := range slices.Chunk(leaf, cellBytes) {
			key := [8]byte(cell)
			key[0] ^= 0x80 // ids are signed
			if err := leafOf.Add(key[:], value); err != nil {
				return err
			}
		}
		return put(nodeTable, number, nodeOf(0, leaf))
	})
	if err != nil {
		return err
	}
	return leafOf.Each(ctx, func(key, value []byte) error {
		return put(rowidTable, int64(source.BE.Uint64(key)^1<<63), integer(int64(source.BE.Uint64(value))))
	})
}

func (r *rtree) eachLeaf(ctx context.Context, first int64, visit func(number int64, cells []byte) error) error {
	leaf, number, left := make([]byte, 0, nodeCells*cellBytes), first-1, r.cells.Len()
	return r.cells.Each(ctx, func(_, cell []byte) error {
		if leaf, left = append(leaf, cell...), left-1; len(leaf) < cap(leaf) && left > 0 {
			return nil
		}
		full := leaf
		leaf, number = leaf[:0], number+1
		return visit(number, full)
	})
}

func eachChild(cells []byte, parent int64, put func(int, int64, source.Datum) error) error {
	for cell := range slices.Chunk(cells, cellBytes) {
		if err := put(parentTable, int64(source.BE.Uint64(cell)), integer(parent)); err != nil {
			return err
		}
	}
	return nil
}

func appendParentCell(dst []byte, number int64, cells []byte) []byte {
	box := geo.EmptyBox()
	for cell := range slices.Chunk(cells, cellBytes) {
		box = box.Union(readBox(cell[8:]))
	}
	return appendBox(source.BE.AppendUint64(dst, uint64(number)), box)
}

// nodeOf takes the depth of the tree for the root, and 0 for any other node.
func nodeOf(depth int, cells []byte) source.Datum {
	node := make([]byte, 4+nodeCells*cellBytes)
	source.BE.PutUint32(node, uint32(depth<<16|len(cells)/cellBytes))
	copy(node[4:], cells)
	return source.Datum{Kind: source.BlobDatum, Bytes: node}
}

func integer(n int64) source.Datum { return source.Datum{Kind: source.IntegerDatum, Integer: n} }
