package tiles

import (
	"bytes"
	"errors"
	"math"
	"slices"

	"github.com/klauspost/compress/gzip"
)

const (
	// mostTileBytes limits a compressed tile, and mostRawBytes limits a tile before compression.
	mostTileBytes = 500_000
	mostRawBytes  = 4 << 20
	// hugeBytes is the size at which a tile that cannot be thinned is given up.
	hugeBytes = 128 << 20

	// leastDust is the side of the smallest square that stands for small polygons.
	leastDust = 3
	// densest is how many points a polygon may have for each unit of its width.
	densest = 64
	// strokeReach is how far outside a tile a polygon's outline may still show in it.
	strokeReach = 8
)

var errOverfull = errors.New("the tile is too large")

// painter draws tiles, one at a time. It reuses its memory.
type painter struct {
	thinner
	layer layer
	// solid is set if every feature covers the whole tile. Many other tiles then have the same content.
	solid bool

	exact, shape paths
	repairer     repairer
	raw          []byte
	packer       packer
}

// draw returns a compressed tile, which lasts until the next call, or nil if nothing shows in it.
// Below the top zoom, a tile that is too large is drawn again with wider cells.
func (p *painter) draw(t tile, features *list, isTop bool, share float64) ([]byte, error) {
	p.origin, p.shift, p.cell, p.share = t.box().min, MaxZoom-t.z, finestCell, share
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
		c := p.crowdOf(k, b)
		if c != nil && c.largest != n || k == polygons && !b.grown(p.cell).meets(shown) {
			return nil
		}
		if k != polygons {
			p.trace(f)
		} else if weight := p.weight(f, b, c); weight == 0 {
			return nil
		} else if c != nil {
			p.dust(b.middle(), weight*c.area)
		} else {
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

// trace draws a feature's own shape. One that is too thin for the grid becomes a dot.
func (p *painter) trace(f feature) {
	k := f.kind()
	if k == points {
		f.read(&p.shape, p.origin, p.shift)
		return
	}
	f.read(&p.exact, p.origin, p.shift)
	tolerance := float64(p.small()) / 3.5
	p.simplify(k, tolerance)
	// The time to repair a polygon grows with the pairs of edges that overlap, so a very dense one is simplified first.
	for k == polygons && int64(len(p.shape.points)) > max(extent, densest*p.boxOf(f).span()) {
		tolerance = max(2*tolerance, 1)
		p.simplify(k, tolerance)
	}
	if k == polygons {
		p.repairer.repair(&p.shape)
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
