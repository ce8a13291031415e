package migrate

import (
	"context"
	"errors"
	"fmt"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

// The limits on one run of a file. Waiting for the catalog or for rows does not count as time.
const (
	maxSteps  = 20_000_000
	maxCalls  = 20_000
	maxRange  = 10_000_000
	maxTime   = 20 * time.Second
	maxMemory = 256 << 20
)

// Direction is the way in which a migration runs, and the name of the function that does it.
type Direction string

// The two directions.
const (
	Upgrade   Direction = "upgrade"
	Downgrade Direction = "downgrade"
)

func (d Direction) pre() string  { return "pre_" + string(d) }
func (d Direction) post() string { return "post_" + string(d) }

// script is a file whose top level has run.
type script struct {
	*migrationFile
	globals starlark.StringDict
}

func (f *migrationFile) load(ctx context.Context) (*script, error) {
	s := &script{migrationFile: f}
	err := new(budget).run(ctx, func(string) {}, func(thread *starlark.Thread) (err error) {
		s.globals, err = starlark.ExecFileOptions(dialect, thread, f.Path, f.source, builtins())
		return err
	})
	return s, f.locate(err)
}

// Compile reports a syntax error or an undefined name in the source of a migration. It runs nothing.
func Compile(source []byte) error {
	_, _, err := starlark.SourceProgramOptions(dialect, "migration", source, builtins().Has)
	return err
}

// call runs one of the file's functions, if it has it, against a session.
func (s *script) call(name string, session *session) error {
	function, ok := s.globals[name]
	if !ok {
		return nil
	}
	return s.locate(session.budget.run(session.ctx, session.print, func(thread *starlark.Thread) error {
		_, err := starlark.Call(thread, function, starlark.Tuple{session.value()}, nil)
		return err
	}))
}

// locate adds the file and the innermost line to a Starlark error.
func (f *migrationFile) locate(err error) error {
	if err == nil {
		return nil
	}
	located := &FileError{Path: f.Path, Err: err}
	if e, ok := errors.AsType[*starlark.EvalError](err); ok {
		for _, frame := range e.CallStack {
			if frame.Pos.Filename() == f.Path {
				located.Line = int(frame.Pos.Line)
			}
		}
	} else if e, ok := errors.AsType[syntax.Error](err); ok {
		located.Line, located.Err = int(e.Pos.Line), errors.New(e.Msg)
	} else if e, ok := errors.AsType[resolve.ErrorList](err); ok {
		located.Line, located.Err = int(e[0].Pos.Line), errors.New(e[0].Msg)
	}
	return located
}

// budget stops Starlark code that would never end. A count of steps is not enough, because one
// step can take long or double a string.
type budget struct {
	calls   int
	waiting atomic.Bool
}

func (b *budget) run(ctx context.Context, print func(string), code func(*starlark.Thread) error) error {
	const endless = "; look for a loop that never ends"
	thread := &starlark.Thread{
		Print: func(_ *starlark.Thread, text string) { print(text) },
		Load: func(*starlark.Thread, string) (starlark.StringDict, error) {
			return nil, errors.New("a migration must stand alone; copy what it needs into it")
		},
		OnMaxSteps: func(thread *starlark.Thread) {
			thread.Cancel(fmt.Sprintf("more than %d million steps%s", maxSteps/1_000_000, endless))
		},
	}
	thread.SetMaxExecutionSteps(maxSteps)
	done := make(chan struct{})
	defer close(done)
	go func() {
		if reason := b.watch(ctx, done); reason != "" {
			thread.Cancel(reason + endless)
		}
	}()
	err := code(thread)
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// watch returns the limit that was exceeded, or nothing once done is closed.
func (b *budget) watch(ctx context.Context, done <-chan struct{}) string {
	const interval = 10 * time.Millisecond
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	var busy time.Duration
	var floor uint64
	for {
		select {
		case <-done:
			return ""
		case <-ctx.Done():
			return "interrupted"
		case <-ticker.C:
		}
		metrics.Read(heap)
		live := heap[0].Value.Uint64()
		if busy == 0 || b.waiting.Load() {
			floor = live
		}
		if !b.waiting.Load() {
			busy += interval
		}
		if busy > maxTime {
			return fmt.Sprintf("more than %s of computing", maxTime)
		}
		if live > floor+maxMemory {
			return fmt.Sprintf("more than %d MB of values", maxMemory>>20)
		}
	}
}

// spend counts one ctx call.
func (b *budget) spend() error {
	if b.calls++; b.calls > maxCalls {
		return fmt.Errorf("more than %d ctx calls; look for a loop that never ends", maxCalls)
	}
	return nil
}

// pause stops the clock until the function that it returns is called.
func (b *budget) pause() func() {
	was := b.waiting.Swap(true)
	return func() { b.waiting.Store(was) }
}
