package storage

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/gofrs/flock"

	"github.com/firn/firn/internal/disk"
)

// VersionedStore can replace a file only if nobody else has. Every store from [Open] is one.
type VersionedStore interface {
	Store
	// ReadVersion returns a whole file and a token for this content of it.
	ReadVersion(ctx context.Context, location string) (data []byte, version string, err error)
	// WriteIf fails with [table.ErrCommitFailed] unless the file is still at that version. "" means absent.
	WriteIf(ctx context.Context, location string, data []byte, version string) error
}

// ReadVersion uses the file's digest as its version.
func (s LocalStore) ReadVersion(ctx context.Context, location string) ([]byte, string, error) {
	data, err := ReadFile(ctx, s, location)
	if err != nil {
		return nil, "", err
	}
	return data, fmt.Sprintf("%x", sha256.Sum256(data)), nil
}

// WriteIf compares and writes under a lock.
func (s LocalStore) WriteIf(ctx context.Context, location string, data []byte, version string) error {
	path, err := s.path(location)
	if err != nil {
		return err
	}
	if err := disk.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	unlock, err := lockBeside(ctx, path)
	if err != nil {
		return err
	}
	defer unlock()
	if _, current, err := s.ReadVersion(ctx, location); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	} else if current != version {
		return &fs.PathError{Op: "write", Path: location, Err: table.ErrCommitFailed}
	}
	return disk.WriteFile(path, data)
}

// lockBeside takes a lock file that is gone again afterwards, because the folder may be published.
// Whoever gets the lock of a file that was removed meanwhile has no lock, and starts again.
func lockBeside(ctx context.Context, path string) (unlock func(), err error) {
	name := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".lock")
	for {
		lock := flock.New(name, flock.SetPermissions(0o666))
		if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
			return nil, err
		}
		held, err := lock.Stat()
		if err != nil {
			return nil, errors.Join(err, lock.Close())
		}
		if named, err := os.Stat(name); err == nil && os.SameFile(held, named) {
			return func() {
				err := os.Remove(name)
				if _ = lock.Close(); err != nil && runtime.GOOS == "windows" { // which removes no file that anyone has open
					_ = os.Remove(name)
				}
			}, nil
		}
		_ = lock.Close()
	}
}
