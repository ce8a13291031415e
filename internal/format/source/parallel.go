package source

import (
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// InParallel runs split, and on every core runs work on the pieces that split sends.
// Send blocks while all workers are busy, which bounds memory, and fails once any work has failed.
func InParallel[T any](ctx context.Context, split func(send func(T) error) error, work func(T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	pieces := make(chan T, 1)
	for range runtime.GOMAXPROCS(0) {
		group.Go(func() error {
			for piece := range pieces {
				if err := ctx.Err(); err != nil {
					return err
				}
				if err := work(piece); err != nil {
					return err
				}
			}
			return nil
		})
	}
	group.Go(func() error {
		defer close(pieces)
		return split(func(piece T) error {
			select {
			case pieces <- piece:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	return group.Wait()
}
