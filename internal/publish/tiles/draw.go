package tiles

import (
	"bytes"
	"errors"
	"math"
	"slices"

	"github.com/klauspost/compress/gzip"
)

const (
	// mostTileBytes is the limit on a compressed tile, and mostRawBytes that on one that is not yet.
	mostTileBytes = 500_000
	mostRawBytes  = 4 << 20
	// hugeBytes is the size at which a tile that cannot be thinned is given up.
	hugeBytes = 128 << 20

	// finestCell is two pixels of a tile that is shown 512 wide. With four, the grid would show.
	finestCell = 16
	// leastDust is the side of the smallest square that stands for small polygons.
	leastDust = 3
	// densest is how many points a polygon may have for each unit of its width.
	densest = 64
	// strokeReach is how far outside a tile a polygon's outline may still show in it.
	strokeReach = 8
)

var errOverfull = errors.New("the tile is too large")

// painter draws tiles, one at a time. It reuses its memory.
//
// Below the top zoom it lays a grid over the tile, and of the features that are small beside a cell
// it keeps the largest in each. So only crowds thin, and no place that had a feature is left bare.
// A tile that is still too large is drawn again with wider cells.
type painter struct {
	layer layer
	// solid is set if every feature covers the whole tile, as it then does many others.
	solid bool

	origin point
	shift  int
	cell   int64 // zero keeps everything
	// grid has, for each kind and cell, one more than its place in crowds, or else zero.
	grid   []int32
	crowds []crowd

	exact, shape paths
	mender       mender
	raw          []byte
	packer       packer
}

// crowd is the small features of one kind in one cell.
type crowd struct {
	slot    int
	largest int // its place in the list
	span    int64
	area    float64
}

// draw returns a compressed tile, which lasts until the next call, or nil if nothing shows in it.
func (p *painter) draw(t tile, features *list, isTop bool) ([]byte, error) {
	p.origin, p.shift, p.cell = t.box().min, MaxZoom-t.z, finestCell
	most := mostRawBytes
	if isTop {
		p.cell, most = 0, hugeBytes
	}
	for {
		isLast := isTop || p.cell > 4*extent
		if isLast {
			most = hugeBytes
		}
		excess := 2.0
		switch err := p.fill(features, most); {
		case errors.Is(err, errOverfull) && !isLast:
		case err != nil || len(p.layer.features) == 0:
			return nil, err
		default:
			p.raw = p.layer.appendTile(p.raw[:0])
			packed := p.packer.pack(p.raw)
			if excess = float64(len(packed)) / mostTileBytes; excess < 1 || isLast {
				return packed, nil
			}
		}
		p.cell = int64(float64(p.cell) * 1.15 * math.Sqrt(excess))
	}
}

func (p *painter) fill(features *list, most int) error {
	if err := p.gather(features); err != nil {
		return err
	}
	p.layer.reset()
	p.solid = true
	shown, n := box{max: point{extent, extent}}.grown(strokeReach), 0
	return features.each(func(f feature) error {
		n++
		b, k := p.boxOf(f), f.kind()
		var c *crowd
		if slot, isSmall := p.slotOf(k, b); isSmall {
			if c = &p.crowds[p.grid[slot]-1]; c.largest != n {
				return nil
			}
		}
		switch {
		case k == polygons && !b.grown(p.cell).meets(shown):
			return nil
		case k == polygons && c != nil:
			p.dust(b.middle(), c.area)
		default:
			p.trace(f)
		}
		if len(p.shape.ends) > 0 {
			p.layer.add(k, f.values(), &p.shape)
			p.solid = p.solid && k == polygons && len(p.shape.points) == 4 && b.holds(shown)
		}
		if p.layer.size() > most {
			return errOverfull
		}
		return nil
	})
}

// boxOf returns the box of a feature on the tile's grid.
func (p *painter) boxOf(f feature) box {
	b, shift := f.box(), p.shift&63
	return box{point{(b.min.x - p.origin.x) >> shift, (b.min.y - p.origin.y) >> shift}, point{(b.max.x - p.origin.x) >> shift, (b.max.y - p.origin.y) >> shift}}
}

const gridWidth = (extent+2*buffer)/finestCell + 1

// small is the width under which a feature joins a crowd. A wide cell needs several to be filled evenly.
func (p *painter) small() int64 { return min(p.cell, max(finestCell, p.cell/2)) }

func (p *painter) slotOf(k kind, b box) (slot int, isSmall bool) {
	if b.span() >= p.small() {
		return 0, false
	}
	at, cell := b.middle(), uint32(p.cell)
	return int(((uint32(k)-1)*gridWidth+uint32(at.y+buffer)/cell)*gridWidth + uint32(at.x+buffer)/cell), true
}

// gather finds the crowds.
func (p *painter) gather(features *list) error {
	for _, c := range p.crowds {
		p.grid[c.slot] = 0
	}
	if p.crowds = p.crowds[:0]; p.cell == 0 {
		return nil
	} else if p.grid == nil {
		p.grid = make([]int32, int(polygons)*gridWidth*gridWidth)
	}
	n, unit := 0, math.Ldexp(1, -2*p.shift)
	return features.each(func(f feature) error {
		n++
		slot, isSmall := p.slotOf(f.kind(), p.boxOf(f))
		if !isSmall {
			return nil
		}
		if p.grid[slot] == 0 {
			p.crowds = append(p.crowds, crowd{slot: slot, span: -1})
			p.grid[slot] = int32(len(p.crowds))
		}
		c := &p.crowds[p.grid[slot]-1]
		if c.area += f.area() * unit; f.box().span() > c.span {
			c.largest, c.span = n, f.box().span()
		}
		return nil
	})
}

// dust draws a crowd of polygons as a square of their area, inside their cell.
func (p *painter) dust(at point, area float64) {
	side := max(leastDust, min(int64(math.Ceil(math.Sqrt(area))), p.cell))
	inCell := func(middle int64) int64 {
		start := (middle+buffer)/p.cell*p.cell - buffer
		return max(start, min(middle-side/2, start+p.cell-side))
	}
	p.square(point{inCell(at.x), inCell(at.y)}, side)
}

func (p *painter) square(at point, side int64) {
	p.shape.reset()
	p.shape.add(at, point{at.x + side, at.y}, point{at.x + side, at.y + side}, point{at.x, at.y + side})
}

// trace draws a feature's own shape. One that is too thin for the grid leaves a speck.
func (p *painter) trace(f feature) {
	k := f.kind()
	if k == points {
		f.read(&p.shape, p.origin, p.shift)
		return
	}
	f.read(&p.exact, p.origin, p.shift)
	tolerance := float64(p.small()) / 3.5
	p.simplify(k, tolerance)
	// Mending takes time by the pairs of edges that overlap, so a scribble loses detail first.
	for k == polygons && int64(len(p.shape.points)) > max(extent, densest*p.boxOf(f).span()) {
		tolerance = max(2*tolerance, 1)
		p.simplify(k, tolerance)
	}
	if k == polygons {
		p.mender.mend(&p.shape)
	}
	if len(p.shape.ends) > 0 {
		return
	}
	i := slices.IndexFunc(p.exact.points, func(at point) bool { return box{max: point{extent, extent}}.holds(box{at, at}) })
	if i < 0 {
		return
	}
	if at := p.exact.points[i]; k == lines {
		p.shape.add(at, point{at.x + 1, at.y})
	} else {
		p.square(at, 1)
	}
}

// simplify makes the shape from the exact paths.
func (p *painter) simplify(k kind, tolerance float64) {
	p.shape.reset()
	for i := range p.exact.ends {
		path := p.exact.path(i)
		if last := len(path) - 1; k == polygons && last > 0 && path[0] == path[last] {
			path = path[:last]
		}
		simplify(&p.shape, path, tolerance, k == polygons)
		p.shape.points = p.shape.points[:len(p.shape.points)-len(p.shape.open())+len(slices.Compact(p.shape.open()))]
		p.shape.end(int(k)) // a line needs two points, and a ring three
	}
}

// packer compresses with gzip, which every reader of PMTiles takes. It reuses its memory.
type packer struct {
	out    bytes.Buffer
	writer *gzip.Writer
}

// pack returns bytes that last until the next call.
func (p *packer) pack(raw []byte) []byte {
	if p.out.Reset(); p.writer == nil {
		p.writer, _ = gzip.NewWriterLevel(nil, 5) // the level is valid
	}
	p.writer.Reset(&p.out)
	_, _ = p.writer.Write(raw) // a buffer takes everything
	_ = p.writer.Close()
	return p.out.Bytes()
}
