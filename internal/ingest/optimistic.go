package ingest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
)

// publishOptimistically saves two passes over large files by making two assumptions, which it checks
// while it reads their rows: that they have changed, and that their first rows show their column
// types. Nothing is written until both are proved. If either may be wrong, it starts again without them.
func (b *Writer) publishOptimistically(ctx context.Context, id string, p Publication, found []*Input) (*Published, error) {
	try := func(ctx context.Context, check *changeCheck) (_ *Published, typesInDoubt bool, _ error) {
		pub := b.newPublishing(id, p)
		pub.changeCheck = check
		for _, in := range found {
			unopened := *in // with the same checksum
			unopened.sampleTypes, pub.inputs[in.Key] = check != nil, &unopened
		}
		published, err := pub.publish(ctx)
		inputs := slices.Collect(maps.Values(pub.inputs))
		defer closeInputs(inputs)
		return published, slices.ContainsFunc(inputs, (*Input).hasUnprovedTypes), err
	}
	first, cancel := context.WithCancel(ctx)
	defer cancel()
	check := &changeCheck{cancel: cancel}
	published, typesInDoubt, err := try(first, check)
	if err != nil && (typesInDoubt || check.wait() != nil) {
		published, _, err = try(ctx, nil)
	}
	return published, err
}

func (in *Input) hasUnprovedTypes() bool {
	return in.sampleTypes && in.Source != nil && in.Source.Sampled
}

// largeFile is the size from which a file takes long enough to hash for other work to go on meanwhile.
const largeFile = 8 << 20

var errUnchanged = errors.New("a file that was assumed to have changed has not")

// changeCheck hashes large files while their rows are read. An edit to a GeoPackage or a Shapefile
// often keeps its size, so only the hash tells whether it changed. A nil check assumes nothing.
type changeCheck struct {
	cancel  context.CancelFunc // stops the reading once a file proves unchanged
	started bool
	hashing sync.WaitGroup
	err     error
}

// start returns the inputs to treat as changed, and starts to hash them. It returns none in a later
// attempt, which has their checksums.
func (c *changeCheck) start(inputs []*Input, mayBeSame func(*Input) bool) map[*Input]bool {
	if c == nil || c.started {
		return nil
	}
	c.started = true
	assumed := map[*Input]bool{}
	var copies []Input // since opening an input changes it
	for _, in := range inputs {
		if mayBeSame(in) && in.size >= largeFile && in.earlier.Rows > 0 {
			assumed[in], copies = true, append(copies, *in)
		}
	}
	c.hashing.Go(func() {
		c.err = EachInput(copies, func(_ int, in Input) error {
			if same, _ := in.Matches(in.earlier); !same { // the input keeps an error for later
				return nil
			}
			c.cancel()
			return errUnchanged
		})
	})
	return assumed
}

// wait fails if a file is unchanged. Nothing may be written before it returns.
func (c *changeCheck) wait() error {
	if c == nil {
		return nil
	}
	c.hashing.Wait()
	return c.err
}
