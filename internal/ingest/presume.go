package ingest

import (
	"context"
	"errors"
	"sync"
)

// largeFile is the size from which a file takes long enough to hash for other work to go on meanwhile.
const largeFile = 8 << 20

var errUnchanged = errors.New("a file that was taken for changed is not")

// presumption takes large files for changed, so that they are read while they are hashed. An edit
// to a GeoPackage or a Shapefile often keeps its size, and then only the hash can tell. Nil presumes nothing.
type presumption struct {
	giveUp  context.CancelFunc
	made    bool
	hashing sync.WaitGroup
	wrong   error
}

// presuming runs publish with a presumption. As soon as that proves wrong, it starts again without one.
func presuming(ctx context.Context, publish func(context.Context, *presumption) (*Published, error)) (*Published, error) {
	first, giveUp := context.WithCancel(ctx)
	defer giveUp()
	p := &presumption{giveUp: giveUp}
	published, err := publish(first, p)
	if err != nil && p.verdict() != nil {
		return publish(ctx, nil)
	}
	return published, err
}

// cover returns the inputs to take for changed, and starts to find out whether they are. It covers
// none in a later attempt, which has their checksums.
func (p *presumption) cover(inputs []*Input, mayBeSame func(*Input) bool) map[*Input]bool {
	if p == nil || p.made {
		return nil
	}
	p.made = true
	covered := map[*Input]bool{}
	var copies []Input // since opening an input changes it
	for _, in := range inputs {
		if mayBeSame(in) && in.size >= largeFile && in.earlier.Rows > 0 {
			covered[in], copies = true, append(copies, *in)
		}
	}
	p.hashing.Go(func() {
		p.wrong = EachInput(copies, func(_ int, in Input) error {
			if same, _ := in.Matches(in.earlier); !same { // the input keeps an error for later
				return nil
			}
			p.giveUp()
			return errUnchanged
		})
	})
	return covered
}

// verdict waits for the hashes, and fails if a file is unchanged. Nothing may be written before it.
func (p *presumption) verdict() error {
	if p == nil {
		return nil
	}
	p.hashing.Wait()
	return p.wrong
}
