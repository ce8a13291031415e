package tiles

import (
	"cmp"
	"math"
	"slices"
)

const (
	// usualZoom has a grid of 60 cm or less. Only crowding takes the top zoom past it.
	usualZoom = 14
	// pointZoom has a grid of 10 m or less.
	pointZoom = 10
	// fewTiles is a number of tiles that costs so little that small data gets a deeper, more exact zoom.
	fewTiles   = 64
	sampleSize = 1 << 15
)

// survey is what is known of all the features before any tile is drawn.
type survey struct {
	count  int
	bounds box
	// across is the bounds in a world that starts at Greenwich, which are narrower for data on the antimeridian.
	across box
	// area is the total area of the polygons, and length is the total width of the lines and polygons.
	area, length float64
	// sample has every stride-th feature.
	sample []sampled
	stride int
	shape  paths
}

type sampled struct {
	at    point
	order uint64
	bytes int
	// step is the mean length of an edge, or zero for points.
	step float64
}

func (s *survey) add(f feature) {
	b := f.box()
	across := b
	if b.max.x < world/2 {
		across.min.x, across.max.x = b.min.x+world, b.max.x+world
	} else if b.min.x < world/2 {
		across.min.x, across.max.x = world/2, world/2+world
	}
	if s.count == 0 {
		s.bounds, s.across, s.stride = b, across, 1
	}
	s.bounds, s.across, s.area = s.bounds.union(b), s.across.union(across), s.area+f.area()
	if f.kind() != points && b.span() < world {
		s.length += float64(b.span())
	}
	if s.count%s.stride == 0 {
		s.sample = append(s.sample, sampled{at: b.middle(), bytes: len(f), step: s.step(f)})
	}
	if s.count++; len(s.sample) == sampleSize {
		for i := range sampleSize / 2 {
			s.sample[i] = s.sample[2*i]
		}
		s.sample, s.stride = s.sample[:sampleSize/2], 2*s.stride
	}
}

func (s *survey) step(f feature) float64 {
	if f.kind() == points {
		return 0
	}
	f.read(&s.shape, point{}, 0)
	var length, edges float64
	for i := range s.shape.ends {
		path := s.shape.path(i)
		for j := 1; j < len(path); j++ {
			length, edges = length+float64(box{path[j-1], path[j-1]}.union(box{path[j], path[j]}).span()), edges+1
		}
	}
	return max(length/max(edges, 1), 1)
}

// tiles estimates how many tiles the lines and polygons spread over at a zoom, beyond one each.
func (s *survey) tiles(zoom int) float64 {
	size := float64(int64(world) >> zoom)
	return min(s.area/size/size+s.length/size, (float64(s.bounds.max.x-s.bounds.min.x)/size+1)*(float64(s.bounds.max.y-s.bounds.min.y)/size+1))
}

// topZoom is the first zoom that shows the data's detail and at which the fullest tile should fit.
func (s *survey) topZoom() int {
	if s.count == 0 {
		return 0
	}
	for i, f := range s.sample {
		s.sample[i].order = f.tile(MaxZoom).id()
	}
	slices.SortFunc(s.sample, func(a, b sampled) int { return cmp.Compare(a.order, b.order) })
	zoom := s.detailZoom()
	for zoom > 0 && s.tiles(zoom) > float64(min(max(20_000, s.count), mostTiles/4)) {
		zoom--
	}
	for ; zoom < MaxZoom && s.tiles(zoom+1) < mostTiles/4; zoom++ {
		occupied, _ := s.spread(zoom + 1)
		isCheap := zoom < usualZoom && float64(occupied)+s.tiles(zoom+1) <= fewTiles
		if _, fullest := s.spread(zoom); !isCheap && fullest < 2*mostTileBytes {
			break
		}
	}
	return zoom
}

func (s sampled) tile(zoom int) tile {
	inside := func(v int64) int64 { return max(0, min(v, world-1)) >> (MaxZoom + extentBits - zoom) }
	return tile{zoom, inside(s.at.x), inside(s.at.y)}
}

// detailZoom has a grid that is far finer than the edges of most features, or than the gaps between points.
func (s *survey) detailZoom() int {
	var zooms []int
	for i, f := range s.sample {
		step, least := f.step, 0
		if step == 0 {
			next := s.sample[(i+1)%len(s.sample)].at
			step, least = math.Hypot(float64(next.x-f.at.x), float64(next.y-f.at.y))/math.Sqrt(float64(s.stride)), pointZoom
		}
		zooms = append(zooms, max(least, MaxZoom-int(math.Log2(max(step/128, 1)))))
	}
	slices.Sort(zooms)
	return min(zooms[len(zooms)*3/4], usualZoom)
}

// spread estimates how many tiles hold the middle of a feature, and the bytes in the fullest. The sample is sorted.
func (s *survey) spread(zoom int) (occupied, fullest int) {
	bytes := 0
	for i, f := range s.sample {
		if i == 0 || f.tile(zoom) != s.sample[i-1].tile(zoom) {
			occupied, bytes = occupied+1, 0
		}
		bytes += min(f.bytes, mostTileBytes/10) * s.stride // a large feature has its bytes in many tiles
		fullest = max(fullest, bytes)
	}
	return occupied, fullest
}
