package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"sync"
	"syscall"
)

// pieceBytes is a multiple of any disk's block size. Go starts memory of this size on a page.
const pieceBytes = 2 << 20

var pieces = sync.Pool{New: func() any { return new([pieceBytes]byte) }}

// Stream is a [File] that goes to the disk as it is written, and not through the system's cache.
// It has to be synced anyway, and for a large one that copy costs more than encoding it.
type Stream struct {
	file   *File
	piece  *[pieceBytes]byte // nil once ended or aborted
	filled int
	failed error
	// writing, unless nil, gets the outcome of the piece that is on its way to the disk while the next is filled.
	writing chan error
}

// CreateStream is [Create] for a Stream.
func CreateStream(path string) (*Stream, error) {
	file, err := Create(path)
	if err != nil {
		return nil, err
	}
	setDirect(file.temp, true)
	return &Stream{file: file, piece: pieces.Get().(*[pieceBytes]byte)}, nil
}

// Write discards the content if it fails, so that a file with a gap can never be closed.
func (s *Stream) Write(p []byte) (written int, err error) {
	if s.piece == nil {
		return 0, cmp.Or(s.failed, fs.ErrClosed)
	}
	for written < len(p) && err == nil {
		n := copy(s.piece[s.filled:], p[written:])
		if written, s.filled = written+n, s.filled+n; s.filled == pieceBytes {
			err = s.startFlush()
		}
	}
	return written, err
}

func (s *Stream) startFlush() error {
	if err := s.wait(); err != nil {
		return err
	}
	full, done := s.piece, make(chan error, 1)
	s.piece, s.filled, s.writing = pieces.Get().(*[pieceBytes]byte), 0, done
	go func() {
		defer pieces.Put(full)
		done <- s.write(full[:])
	}()
	return nil
}

func (s *Stream) write(piece []byte) error {
	n, err := s.file.Write(piece)
	// Some file systems take the flag and refuse the write. So do all, for the rest of one that a full disk cut short.
	if errors.Is(err, syscall.EINVAL) {
		setDirect(s.file.temp, false)
		_, err = s.file.Write(piece[n:])
	}
	return err
}

// wait aborts the stream if the piece that was on its way is lost.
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
	if s.wait() != nil || s.piece == nil {
		return s.file, s.failed
	}
	setDirect(s.file.temp, false) // the rest is not whole blocks
	if s.failed = s.write(s.piece[:s.filled]); s.failed != nil {
		s.Abort()
		return nil, s.failed
	}
	pieces.Put(s.piece)
	s.piece = nil
	return s.file, nil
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
	if s.file.Abort(); s.piece != nil {
		pieces.Put(s.piece)
		s.piece = nil
	}
}
