package sink

import (
	"io"
	"slices"

	"github.com/firn/firn/internal/disk"
)

// File is a local file on its way to a path, with any that belong beside it. Writers that need
// more than a stream look for one in their [io.Writer].
type File struct {
	*disk.File
	Path string
	// Obsolete lists the files beside the old one that must go with it.
	Obsolete []string
	// Guard, if set, may refuse to let the old file be replaced.
	Guard func() error

	sidecars []*disk.File
}

// Create starts a file that will replace path. Defer Abort, and Commit on success.
func Create(path string) (*File, error) {
	file, err := disk.Create(path)
	if err != nil {
		return nil, err
	}
	return &File{File: file, Path: path}, nil
}

// Sidecar starts a file that appears with this one.
func (f *File) Sidecar(path string) (io.Writer, error) {
	file, err := disk.Create(path)
	if err != nil {
		return nil, err
	}
	f.sidecars = append(f.sidecars, file)
	return file, nil
}

// Commit puts the files in place. Before, if not nil, runs once they are on the disk, and may refuse.
func (f *File) Commit(before func() error) error {
	for _, file := range append(slices.Clip(f.sidecars), f.File) {
		if err := file.Sync(); err != nil {
			return err
		}
	}
	for _, check := range []func() error{f.Guard, before} {
		if check != nil {
			if err := check(); err != nil {
				return err
			}
		}
	}
	return disk.CloseTogether(f.File, f.sidecars, f.Obsolete)
}

// Abort discards the files. It does nothing after Commit.
func (f *File) Abort() {
	for _, file := range append(f.sidecars, f.File) {
		file.Abort()
	}
}

// WriteFile replaces path with what write makes, whole or not at all. Before is that of [File.Commit].
func WriteFile(path string, before func() error, write func(*File) error) error {
	file, err := Create(path)
	if err != nil {
		return err
	}
	defer file.Abort()
	if err := write(file); err != nil {
		return err
	}
	return file.Commit(before)
}
