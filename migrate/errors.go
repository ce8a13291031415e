package migrate

import (
	"errors"
	"fmt"
)

// Problems with the migrations folder. They are wrapped in a [FileError].
var (
	// ErrDuplicateVersion means that two files have one number.
	ErrDuplicateVersion = errors.New("two migrations have one number")
	// ErrPythonMigration means that the folder holds a numbered .py file, which would never run.
	ErrPythonMigration = errors.New("this is an iceberg-ops migration, and Firn does not run Python")
	// ErrEdited means that an applied migration's upgrade has changed since.
	ErrEdited = errors.New("edited after it was applied")
	// ErrOutOfOrder means that a pending migration is older than an applied one.
	ErrOutOfOrder = errors.New("out of order")
)

// Reasons for which a run stops.
var (
	// ErrUnknownTarget means that a target is not a version that the command can go to.
	ErrUnknownTarget = errors.New("unknown target")
	// ErrMissingFile means that a version to roll back has no file.
	ErrMissingFile = errors.New("missing migration file")
	// ErrDataLoss means that a rollback would lose data and [RollbackOptions.AllowDataLoss] is not set.
	ErrDataLoss = errors.New("this would lose data")
	// ErrUnfinished means that a migration reached only some of its tables, and must be completed first.
	ErrUnfinished = errors.New("a migration is partly committed")
	// ErrDrift means that a migration changes something that has also been changed outside the migrations.
	ErrDrift = errors.New("this would cover up drift")
	// ErrConcurrentRun means that another runner took the lease, or wrote history without it.
	ErrConcurrentRun = errors.New("another runner got in")
)

// FileError is an error in a migration file, or in running it.
type FileError struct {
	Path string
	Line int // zero when no one line is at fault
	Err  error
}

func (e *FileError) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.Path, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.Path, e.Line, e.Err)
}

func (e *FileError) Unwrap() error { return e.Err }
