package disk

import "sync"

// pieceBytes is a multiple of any disk's block size. Go starts memory of this size on a page.
const pieceBytes = 2 << 20

var pieces = sync.Pool{New: func() any { return new([pieceBytes]byte) }}

// Stream is a [File] that goes to the disk as it is written, and not through the system's cache.
// It has to be synced anyway, and for a large one that copy costs more than encoding it.
type Stream struct {
	file   *File
	piece  *[pieceBytes]byte
	filled int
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

func (s *Stream) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		n := copy(s.piece[s.filled:], p[written:])
		if written, s.filled = written+n, (s.filled+n)%pieceBytes; s.filled == 0 {
			_, err = s.file.Write(s.piece[:])
		}
	}
	return written, err
}

// Close syncs the content and moves it into place.
func (s *Stream) Close() error {
	if s.piece == nil {
		return nil
	}
	defer s.Abort()
	setDirect(s.file.temp, false) // the rest is not whole blocks
	if _, err := s.file.Write(s.piece[:s.filled]); err != nil {
		return err
	}
	return s.file.Close()
}

// Abort discards the content. It does nothing after Close.
func (s *Stream) Abort() {
	if s.file.Abort(); s.piece != nil {
		pieces.Put(s.piece)
		s.piece = nil
	}
}
