package tiles

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"
)

// tile counts x from the west and y from the north.
type tile struct {
	z    int
	x, y int64
}

func (t tile) box() box {
	size := int64(world >> t.z)
	return box{point{t.x * size, t.y * size}, point{(t.x + 1) * size, (t.y + 1) * size}}
}

// reach is the box with its buffer.
func (t tile) reach() box { return t.box().grown(buffer << (MaxZoom - t.z)) }

// id is the tile's place in an archive: zoom by zoom, and along a Hilbert curve in each.
func (t tile) id() uint64 {
	id, x, y := (int64(1)<<(2*t.z)-1)/3, t.x, t.y
	for half := int64(1) << t.z >> 1; half > 0; half >>= 1 {
		east, south := x&half, y&half
		if id += (3*east ^ south) * half; south == 0 {
			if east != 0 {
				x, y = ^x, ^y
			}
			x, y = y, x
		}
	}
	return uint64(id)
}

// job is a tile that is yet to be drawn, with its features.
type job struct {
	tile
	features *list
}

// pyramid draws each tile and then splits its features among its four children, clipped to each. It works depth first, so
// that few lists exist at once, and each level handles only the pieces from the level above.
type pyramid struct {
	top     int
	count   int // of the features in the layer
	layer   layer
	archive *archive
	// strict makes a tile that is too large at the top zoom an [errOverfull].
	strict bool

	mutex   sync.Mutex
	changed sync.Cond
	waiting []job
	busy    int
	err     error
}

// build draws all the tiles. It does not change the list.
func (p *pyramid) build(ctx context.Context, features *list) error {
	p.changed.L, p.waiting = &p.mutex, []job{{features: features}}
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() { p.work(ctx) })
	}
	workers.Wait()
	return p.err
}

func (p *pyramid) work(ctx context.Context) {
	w := worker{painter: painter{layer: p.layer}}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for len(p.waiting) > 0 || p.busy > 0 {
		if len(p.waiting) == 0 {
			p.changed.Wait()
			continue
		}
		j, err := p.waiting[len(p.waiting)-1], cmp.Or(p.err, ctx.Err())
		p.waiting, p.busy = p.waiting[:len(p.waiting)-1], p.busy+1
		p.mutex.Unlock()
		var children []job
		if err == nil {
			err = p.draw(&w.painter, j)
		}
		if err == nil && j.z < p.top {
			children, err = w.split(j)
		}
		if j.z > 0 {
			j.features.close()
		}
		p.mutex.Lock()
		p.waiting, p.busy, p.err = append(p.waiting, children...), p.busy-1, cmp.Or(p.err, err)
		p.changed.Broadcast()
	}
}

func (p *pyramid) draw(painter *painter, j job) error {
	if j.features.isEmpty() {
		return nil
	}
	packed, err := painter.draw(j.tile, j.features, j.z == p.top, keptShare(j.z, p.top, p.count))
	switch {
	case errors.Is(err, errOverfull) || len(packed) >= mostTileBytes && p.strict && j.z == p.top:
		return errOverfull
	case err != nil || packed == nil:
		return err
	}
	return p.archive.add(j.id(), packed, painter.solid)
}

type worker struct {
	painter      painter
	clipper      clipper
	whole, piece paths
	record       []byte
}

// split divides a tile's features among its children. It returns those that have any, even with an error, so that they get
// closed.
func (w *worker) split(j job) (children []job, err error) {
	var all [4]job
	var reaches [4]box
	for i := range all {
		all[i] = job{tile{j.z + 1, 2*j.x + int64(i&1), 2*j.y + int64(i>>1)}, new(list)}
		reaches[i] = all[i].reach()
	}
	err = j.features.each(func(f feature) error {
		b, isRead := f.box(), false
		for i := range reaches {
			if !reaches[i].meets(b) {
				continue
			}
			piece := f
			if !reaches[i].holds(b) {
				if !isRead {
					f.read(&w.whole, point{}, 0)
				}
				piece, isRead = w.cut(f, reaches[i]), true
			}
			if err := all[i].features.add(piece); err != nil {
				return err
			}
		}
		return nil
	})
	for _, child := range all {
		if !child.features.isEmpty() {
			children = append(children, child)
		}
	}
	return children, err
}

// cut returns what a box holds of the feature that was read, which may be nothing.
func (w *worker) cut(f feature, to box) feature {
	w.piece.reset()
	for i := range w.whole.ends {
		w.clipper.clip(&w.piece, f.kind(), w.whole.path(i), to)
	}
	w.record = appendFeature(w.record[:0], f.kind(), f.values(), &w.piece)
	return w.record
}
