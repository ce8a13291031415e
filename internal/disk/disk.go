// Package disk writes local files so that a crash leaves the old content or the new, never a part.
package disk

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/firn/firn/internal/fault"
)

const tempPrefix = ".firn-tmp-"

// IsTemp reports whether a file name is that of an unfinished [File].
func IsTemp(name string) bool { return strings.HasPrefix(filepath.Base(name), tempPrefix) }

// File is content on its way to a path. Nothing appears there until Close.
type File struct {
	temp         *os.File
	path         string
	synced, done bool
}

// Create starts a file that will replace path, making its folders. Defer Abort, and Close on success.
func Create(path string) (*File, error) {
	if err := fault.At("create", path); err != nil {
		return nil, err
	}
	name := tempName(path)
	var temp *os.File
	err := fs.ErrNotExist
	// A peer that cleans up may remove an empty folder just after it is made.
	for tries := 0; tries < 3 && errors.Is(err, fs.ErrNotExist); tries++ {
		if err = MkdirAll(filepath.Dir(name)); err == nil {
			temp, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		}
	}
	if err != nil {
		return nil, &fs.PathError{Op: "create", Path: path, Err: cmp.Or(errors.Unwrap(err), err)}
	}
	if old, err := os.Stat(path); err == nil {
		_ = temp.Chmod(old.Mode().Perm()) // some file systems have no modes
	}
	return &File{temp: temp, path: path}, nil
}

// tempName is beside path and ends like it, which tells whose the file is if it is left behind.
func tempName(path string) string {
	dir, name := filepath.Split(filepath.Clean(path))
	return dir + tempPrefix + rand.Text()[:12] + "-" + strings.ToValidUTF8(name[max(len(name)-128, 0):], "") + ".tmp"
}

// TempPath is where the content is until Close, for a library that must open it by name.
func (f *File) TempPath() string { return f.temp.Name() }

func (f *File) Write(p []byte) (int, error) {
	if err := fault.At("write", f.path); err != nil {
		return 0, err
	}
	return f.temp.Write(p)
}

// Sync ends the writing, and makes the content durable.
func (f *File) Sync() error {
	if f.synced {
		return nil
	}
	if err := fault.At("sync", f.path); err != nil {
		return err
	}
	err := errors.Join(f.temp.Sync(), f.temp.Close())
	f.synced = err == nil
	return err
}

// Close syncs the content, moves it into place and syncs the folder.
func (f *File) Close() error {
	if f.done {
		return nil
	}
	defer f.Abort()
	if err := f.Sync(); err != nil {
		return err
	}
	return Rename(f.temp.Name(), f.path)
}

// Abort discards the content. It does nothing after Close.
func (f *File) Abort() {
	if !f.done {
		f.done = true
		_ = f.temp.Close()
		_ = os.Remove(f.temp.Name())
	}
}

// WriteFile replaces path with data.
func WriteFile(path string, data []byte) error {
	f, err := Create(path)
	if err != nil {
		return err
	}
	defer f.Abort()
	if _, err := f.Write(data); err != nil {
		return err
	}
	return f.Close()
}

// Rename moves a file and makes the move durable.
func Rename(from, to string) error {
	if err := fault.At("rename", to); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncDir(filepath.Dir(to))
}

// Remove deletes a file. An absent one is not an error.
func Remove(path string) error {
	if err := fault.At("remove", path); err != nil {
		return err
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// MkdirAll makes a folder and its parents, durably.
func MkdirAll(dir string) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	parent := filepath.Dir(dir)
	if parent != dir {
		if err := MkdirAll(parent); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	return syncDir(parent)
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" { // folders cannot be opened for syncing there
		return nil
	}
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
