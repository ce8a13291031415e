package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"sync"
	"syscall"

	"github.com/firn/firn/internal/hugepage"
)

const (
	// blockBytes is a multiple of any disk's block size. Direct writes must be whole blocks.
	blockBytes = 64 << 10
	// A file of under smallBytes goes through the cache, where the next command finds it.
	smallBytes = 1 << 20
	// bufferBytes is large because the writing goroutine must wait for a free core after each write.
	bufferBytes = 4 << 20
)

var buffers = sync.Pool{New: func() any { return (*[bufferBytes]byte)(hugepage.Make[byte](bufferBytes)) }}

// Stream is a [File] that goes to the disk as it is written, and not through the system's cache.
// It has to be synced anyway, and for a large one that copy costs more than encoding it.
type Stream struct {
	file *File
	// pending is what has not been written yet. Once the file is not small, it lies in buffer.
	pending []byte
	buffer  *[bufferBytes]byte
	ended   bool
	failed  error
	// writing, unless nil, gets the outcome of the buffer that is on its way to the disk while the next is filled.
	writing chan error
}

// CreateStream is [Create] for a Stream.
func CreateStream(path string) (*Stream, error) {
	file, err := Create(path)
	if err != nil {
		return nil, err
	}
	return &Stream{file: file}, nil
}

// Write discards the content if it fails, so that a file with a gap can never be closed.
func (s *Stream) Write(p []byte) (written int, err error) {
	if s.ended {
		return 0, cmp.Or(s.failed, fs.ErrClosed)
	}
	if s.buffer == nil && len(s.pending)+len(p) >= smallBytes {
		s.buffer = buffers.Get().(*[bufferBytes]byte)
		s.pending = append(s.buffer[:0], s.pending...)
		setDirect(s.file.temp, true)
	}
	for written < len(p) && err == nil {
		n := min(len(p)-written, bufferBytes-len(s.pending))
		if s.pending, written = append(s.pending, p[written:][:n]...), written+n; len(s.pending) == bufferBytes {
			err = s.startFlush()
		}
	}
	return written, err
}

func (s *Stream) startFlush() error {
	if err := s.wait(); err != nil {
		return err
	}
	full, done := s.buffer, make(chan error, 1)
	s.buffer, s.writing = buffers.Get().(*[bufferBytes]byte), done
	s.pending = s.buffer[:0]
	go func() {
		defer buffers.Put(full)
		done <- s.write(full[:])
	}()
	return nil
}

func (s *Stream) write(data []byte) error {
	n, err := s.file.Write(data)
	// Some file systems take the flag and refuse the write. So do all, for the rest of one that a full disk cut short.
	if errors.Is(err, syscall.EINVAL) {
		setDirect(s.file.temp, false)
		_, err = s.file.Write(data[n:])
	}
	return err
}

// wait aborts the stream if the buffer that was on its way is lost.
func (s *Stream) wait() error {
	if s.writing != nil {
		if s.failed, s.writing = <-s.writing, nil; s.failed != nil {
			s.Abort()
		}
	}
	return s.failed
}

// End writes what is left, and returns the file for what remains to be done with it.
func (s *Stream) End() (*File, error) {
	if s.wait() != nil || s.ended {
		return s.file, s.failed
	}
	if s.buffer != nil {
		blocks := len(s.pending) / blockBytes * blockBytes
		s.failed, s.pending = s.write(s.pending[:blocks]), s.pending[blocks:]
		setDirect(s.file.temp, false)
	}
	if s.failed == nil {
		s.failed = s.write(s.pending)
	}
	if s.release(); s.failed != nil {
		s.Abort()
	}
	return s.file, s.failed
}

func (s *Stream) release() {
	if s.buffer != nil {
		buffers.Put(s.buffer)
	}
	s.pending, s.buffer, s.ended = nil, nil, true
}

// Close syncs the content and moves it into place.
func (s *Stream) Close() error {
	file, err := s.End()
	if err != nil {
		return err
	}
	return file.Close()
}

// Abort discards the content. It does nothing after Close.
func (s *Stream) Abort() {
	_ = s.wait() // the content is not wanted
	s.file.Abort()
	s.release()
}
