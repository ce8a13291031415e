package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/firn/firn/internal/format/parquet/pqread"
	"github.com/firn/firn/internal/geo"
)

// Error is a failure to read a file. An error from the caller's emit function is never one.
type Error struct {
	Path string
	Err  error
}

func (e *Error) Error() string { return e.Path + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// OrKeepAsBytes ends the message about a file whose rows the user may not want.
const OrKeepAsBytes = "or pass --no-rows to keep the file as bytes"

// ErrDamaged marks a file that breaks the rules of its format.
var ErrDamaged = errors.New("the file is damaged or incomplete")

// Damaged returns an [ErrDamaged] that says what is wrong.
func Damaged(format string, args ...any) error {
	return fmt.Errorf("%w (%w); copy or export it again", ErrDamaged, fmt.Errorf(format, args...))
}

// NotA is the error for a file that is not of the format that its extension names.
func NotA(format string) error {
	return fmt.Errorf("it is not a %s file, whatever its name says; check how it was downloaded, or give it the right extension", format)
}

// Refusal is the error for a valid file that Firn cannot accept. Its message says what the user can do.
type Refusal struct{ Reason string }

func (r *Refusal) Error() string { return r.Reason }

// AsDamage reports a decoding error as damage to the file, unless the error has another known cause.
func AsDamage(err error) error {
	if reason, ok := errors.AsType[pqread.UnsupportedError](err); ok {
		return reason
	}
	_, refused := errors.AsType[*Refusal](err)
	_, unsupported := errors.AsType[*geo.UnsupportedError](err)
	_, unreadable := errors.AsType[*fs.PathError](err)
	if err == nil || refused || unsupported || unreadable || errors.Is(err, ErrDamaged) || errors.Is(err, context.Canceled) {
		return err
	}
	return Damaged("%w", err)
}
