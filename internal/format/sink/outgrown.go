package sink

import (
	"errors"

	"github.com/firn/firn/internal/format/source"
)

// OutgrownError means that a file's dialect cannot hold rows that came from elsewhere, such as a merge or a migration,
// but that the format can. A restore then starts again with a wider dialect.
type OutgrownError struct {
	// Notice says what changes in the file, and why.
	Notice string
	Widen  func(*source.Dialect)
}

func (e *OutgrownError) Error() string { return e.Notice }

// ErrCharset is for text that the file's encoding cannot hold.
var ErrCharset = &OutgrownError{
	Notice: "the file's encoding lacks some characters of its rows, so it is now UTF-8",
	Widen:  func(d *source.Dialect) { d.Encoding, d.BOM = "", true }, // the mark overrides an asset's --encoding
}

// Outgrown returns the [OutgrownError] that a writer's error stands for, or nil.
func Outgrown(err error) *OutgrownError {
	if errors.As(err, new(interface{ Replacement() byte })) { // which is how x/text reports a missing character
		return ErrCharset
	}
	outgrown, _ := errors.AsType[*OutgrownError](err)
	return outgrown
}
