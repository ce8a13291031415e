package tiles

import "math"

const (
	// finestCell is two pixels of a tile that is shown 512 wide. With four, the grid would show.
	finestCell = 16
	gridWidth  = (extent+2*buffer)/finestCell + 1

	// speckSpan is the width, 12 pixels, under which a polygon that stands apart may be left out.
	speckSpan = 96
	// thinningRate is how many times fewer such polygons each zoom keeps than the next deeper one.
	thinningRate = 1.64
	// leastKept is the number of features that a zoom may always have, so smaller layers keep all their specks.
	leastKept = 50_000
	// blockBits is the size, 128 pixels, of the squares of a tile in each of which one polygon always stays.
	blockBits   = 10
	blocksWidth = extent >> blockBits
)

// keptShare is the share of its specks that a zoom keeps, in a layer with a number of features.
func keptShare(zoom, top, features int) float64 {
	return min(1, max(math.Pow(thinningRate, float64(zoom-min(top, usualZoom))), leastKept/float64(features)))
}

// thinner chooses the features that a tile below the top zoom shows. It reuses its memory.
//
// It lays a grid over the tile. The features of one kind that are smaller than a cell form a crowd there, and
// only the largest is drawn. In a large layer it also leaves out some specks, which are small polygons or
// crowds of them that stand apart from others. A polygon that is part of a surface, such as a parcel, is never a speck.
type thinner struct {
	origin point
	shift  int
	// cell is the width of a cell. Zero keeps every feature.
	cell int64
	// share is the share of the specks to keep.
	share float64

	// grid has, for each kind and cell, the place in crowds plus one, or zero for none.
	grid   []int32
	crowds []crowd
	cover  cover
	// lowest has the lowest rank of a polygon in each block.
	lowest [blocksWidth * blocksWidth]float64
}

// crowd is the small features of one kind in one cell.
type crowd struct {
	slot  int
	count int
	// largest is the place of the widest feature in the tile's list, and span is its width.
	largest int
	span    int64
	area    float64
	// rank is the lowest of the features' ranks.
	rank float64
}

// boxOf returns the box of a feature on the tile's grid.
func (t *thinner) boxOf(f feature) box {
	b, shift := f.box(), t.shift&63
	return box{point{(b.min.x - t.origin.x) >> shift, (b.min.y - t.origin.y) >> shift}, point{(b.max.x - t.origin.x) >> shift, (b.max.y - t.origin.y) >> shift}}
}

// small is the width under which a feature joins a crowd. A wide cell needs several features to be filled evenly.
func (t *thinner) small() int64 { return min(t.cell, max(finestCell, t.cell/2)) }

func (t *thinner) slotOf(k kind, b box) (slot int, isSmall bool) {
	if b.span() >= t.small() {
		return 0, false
	}
	at, cell := b.middle(), uint32(t.cell)
	return int(((uint32(k)-1)*gridWidth+uint32(at.y+buffer)/cell)*gridWidth + uint32(at.x+buffer)/cell), true
}

// crowdOf returns the crowd of a feature with a box, or nil if the feature is too large for one.
func (t *thinner) crowdOf(k kind, b box) *crowd {
	if slot, isSmall := t.slotOf(k, b); isSmall {
		return &t.crowds[t.grid[slot]-1]
	}
	return nil
}

// gather finds the crowds of a tile, and the cells in which polygons touch.
func (t *thinner) gather(features *list) error {
	for _, c := range t.crowds {
		t.grid[c.slot] = 0
	}
	if t.crowds = t.crowds[:0]; t.cell == 0 {
		return nil
	} else if t.grid == nil {
		t.grid = make([]int32, int(polygons)*gridWidth*gridWidth)
	}
	clear(t.cover[:])
	for i := range t.lowest {
		t.lowest[i] = 1
	}
	n, unit := 0, math.Ldexp(1, -2*t.shift)
	return features.each(func(f feature) error {
		n++
		k, b := f.kind(), t.boxOf(f)
		if k == polygons && t.share < 1 {
			t.notePolygon(b, f.rank())
		}
		slot, isSmall := t.slotOf(k, b)
		if !isSmall {
			return nil
		}
		if t.grid[slot] == 0 {
			t.crowds = append(t.crowds, crowd{slot: slot, span: -1, rank: 1})
			t.grid[slot] = int32(len(t.crowds))
		}
		c := &t.crowds[t.grid[slot]-1]
		c.count, c.area = c.count+1, c.area+f.area()*unit
		if rank := f.rank(); rank < c.rank {
			c.rank = rank
		}
		if span := f.box().span(); span > c.span {
			c.largest, c.span = n, span
		}
		return nil
	})
}

func (t *thinner) notePolygon(b box, rank float64) {
	t.cover.add(b)
	if lowest := t.lowestAt(b); lowest != nil && rank < *lowest {
		*lowest = rank
	}
}

// weight returns how many times its own area a polygon, or its crowd, stands for. It is zero for a speck that is left out.
func (t *thinner) weight(f feature, b box, c *crowd) float64 {
	if t.share == 1 || b.span() >= speckSpan {
		return 1
	}
	rank, count, isFaint := f.rank(), 1, false
	if c != nil {
		rank, count, isFaint = c.rank, c.count, c.area < float64(t.cell*t.cell)/4
	}
	if !isFaint && (count > 1 || t.cover.isHemmedIn(b)) {
		return 1
	}
	if rank < t.share {
		return 1 / min(1, t.share*float64(count))
	} else if lowest := t.lowestAt(b); lowest != nil && *lowest == rank {
		return 1
	}
	return 0
}

// lowestAt returns the lowest rank in the block that has a box. It is nil for a box on the tile's edge,
// where the rank alone must decide so that the next tile decides the same.
func (t *thinner) lowestAt(b box) *float64 {
	if !(box{max: point{extent - 1, extent - 1}}).holds(b) {
		return nil
	}
	return &t.lowest[b.min.y>>blockBits*blocksWidth+b.min.x>>blockBits]
}

// cover has two bits for each of the finest cells: whether the box of a polygon lies on it, and whether several do.
type cover [gridWidth][(gridWidth + 63) / 64]struct{ once, twice uint64 }

func cellOf(v int64) int64 { return max(0, min((v+buffer)/finestCell, gridWidth-1)) }

func (c *cover) add(b box) {
	west, east := cellOf(b.min.x), cellOf(b.max.x)
	for word := west >> 6; word <= east>>6; word++ {
		bits := ^uint64(0) << max(west-64*word, 0) & (^uint64(0) >> max(64*word+63-east, 0))
		for y, south := cellOf(b.min.y), cellOf(b.max.y); y <= south; y++ {
			cells := &c[y][word]
			cells.once, cells.twice = cells.once|bits, cells.twice|cells.once&bits
		}
	}
}

// isHemmedIn reports whether other boxes reach at least three corners of a box that was added.
// That is true of a parcel even at the corner of its block, and seldom of polygons that meet by chance.
func (c *cover) isHemmedIn(b box) bool {
	shared := func(x, y int64) uint64 { return c[cellOf(y)][cellOf(x)>>6].twice >> (cellOf(x) & 63) & 1 }
	return shared(b.min.x, b.min.y)+shared(b.max.x, b.min.y)+shared(b.min.x, b.max.y)+shared(b.max.x, b.max.y) >= 3
}
