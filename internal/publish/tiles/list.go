package tiles

import (
	"slices"
	"sync"

	"github.com/firn/firn/internal/disk"
)

const (
	blockBytes = 64 << 10
	// listBytes is how much of a list stays in memory. Each core holds at most four lists for each zoom.
	listBytes = 8 << 20
)

var blocks = sync.Pool{New: func() any { return new(make([]byte, 0, blockBytes)) }}

// list holds the features of a tile in order, on disk if they are many. The zero value is empty.
type list struct {
	held    []*[]byte
	bytes   int
	scratch *disk.Scratch
	stored  []int // the sizes of the blocks in scratch
}

func (l *list) isEmpty() bool { return l.held == nil }

// add copies some features.
func (l *list) add(features []byte) error {
	if len(features) == 0 {
		return nil
	}
	if l.held == nil || len(*l.held[len(l.held)-1])+len(features) > blockBytes {
		if l.bytes > listBytes {
			if err := l.spill(); err != nil {
				return err
			}
		}
		l.held = append(l.held, blocks.Get().(*[]byte))
	}
	last := l.held[len(l.held)-1]
	*last, l.bytes = append(*last, features...), l.bytes+len(features)
	return nil
}

func (l *list) spill() (err error) {
	if l.scratch == nil {
		if l.scratch, err = disk.NewScratch("tiles"); err != nil {
			return err
		}
	}
	for _, block := range l.held {
		if _, err := l.scratch.Write(*block); err != nil {
			return err
		}
		l.stored = append(l.stored, len(*block))
	}
	l.release()
	return nil
}

// each calls visit for every feature. A feature's bytes are valid only during that call.
func (l *list) each(visit func(feature) error) (err error) {
	walk := func(block []byte) {
		for len(block) > 0 && err == nil {
			var f feature
			f, block = cutFeature(block)
			err = visit(f)
		}
	}
	var block []byte
	for i, offset := 0, 0; i < len(l.stored) && err == nil; i, offset = i+1, offset+len(block) {
		block = slices.Grow(block[:0], l.stored[i])[:l.stored[i]]
		_, err = l.scratch.ReadAt(block, int64(offset))
		walk(block)
	}
	for _, block := range l.held {
		walk(*block)
	}
	return err
}

func (l *list) release() {
	for _, block := range l.held {
		if *block = (*block)[:0]; cap(*block) == blockBytes {
			blocks.Put(block)
		}
	}
	l.held, l.bytes = nil, 0
}

func (l *list) close() {
	if l.release(); l.scratch != nil {
		_ = l.scratch.Close() // nothing in it is wanted
	}
	*l = list{}
}
