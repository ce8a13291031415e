package sink

import (
	"errors"
	"io"
	"math"
	"os"

	"github.com/firn/firn/internal/disk"
)

// File is a local file on its way to a path, with any that belong beside it. Writers that need
// more than a stream look for one in their [io.Writer].
type File struct {
	Path string
	// Obsolete lists the files beside the old one that must go with it.
	Obsolete []string
	// Guard, if set, may refuse to let the old file be replaced.
	Guard func() error

	// parts has the file itself first.
	parts []*disk.Stream
}

func (f *File) Write(p []byte) (int, error) { return f.parts[0].Write(p) }

// Sidecar starts a file that appears with this one.
func (f *File) Sidecar(path string) (io.Writer, error) {
	part, err := disk.CreateStream(path)
	if err != nil {
		return nil, err
	}
	f.parts = append(f.parts, part)
	return part, nil
}

// WriteFile replaces path with what write makes, whole or not at all. Before, if not nil, runs once
// that is on the disk, and may refuse.
func WriteFile(path string, before func() error, write func(*File) error) error {
	f := &File{Path: path}
	defer func() {
		for _, part := range f.parts {
			part.Abort()
		}
	}()
	if _, err := f.Sidecar(path); err != nil {
		return err
	}
	if err := write(f); err != nil {
		return err
	}
	var files []*disk.File
	for _, part := range f.parts {
		file, err := part.End()
		if err == nil {
			err = file.Sync()
		}
		if files = append(files, file); err != nil {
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
	return disk.CloseTogether(files[0], files[1:], f.Obsolete)
}

// Draft is content that is written from start to end, and then edited in place. It is the [File]
// that it is for or, for a stream, a temporary file.
type Draft struct {
	io.Writer
	out    io.Writer
	staged *os.File
}

// NewDraft starts the content of out. The caller must Close the result.
func NewDraft(out io.Writer) (*Draft, error) {
	if _, isFile := out.(*File); isFile {
		return &Draft{Writer: out, out: out}, nil
	}
	staged, err := os.CreateTemp("", "firn-draft-*")
	return &Draft{staged, out, staged}, err
}

// Edit ends the writing, and lets edit change the file at a path.
func (d *Draft) Edit(edit func(path string) error) error {
	if d.staged != nil {
		return edit(d.staged.Name())
	}
	file, err := d.out.(*File).parts[0].End()
	if err != nil {
		return err
	}
	return edit(file.TempPath())
}

// Overwrite is Edit for what needs only to write at offsets.
func (d *Draft) Overwrite(edit func(io.WriterAt) error) error {
	return d.Edit(func(path string) error {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(edit(file), file.Close())
	})
}

// Deliver hands the finished content on, if it is not in its place already.
func (d *Draft) Deliver() (err error) {
	if d.staged != nil {
		_, err = io.Copy(d.out, io.NewSectionReader(d.staged, 0, math.MaxInt64))
	}
	return err
}

// Close deletes the temporary file.
func (d *Draft) Close() {
	if d.staged != nil {
		_, _ = d.staged.Close(), os.Remove(d.staged.Name()) // it is only a copy
	}
}
