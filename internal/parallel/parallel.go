// Package parallel spreads ordered work over the cores.
package parallel

import "context"

// Task makes one result.
type Task[T any] func() (T, error)

// InOrder is [Stream] for tasks that each keep a core busy and make one result. So many run
// at once, and about as many results wait.
func InOrder[T any](ctx context.Context, workers int, produce func(submit func(Task[T]) error) error, consume func(T) error) error {
	running := make(chan struct{}, workers)
	return Stream(ctx, func(_ context.Context, start Start[T]) error {
		return produce(func(task Task[T]) error {
			running <- struct{}{}
			return start(1/float64(2*workers+1), func(_ context.Context, send func(T) error) error {
				value, err := task()
				if <-running; err != nil {
					return err
				}
				return send(value)
			})
		})
	}, consume)
}
