package cloud

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/iceberg/storage"
)

// firstRead is fetched on opening: all of a manifest or a metadata file, or a Parquet footer.
const firstRead = 256 << 10

// errEmptyRange is how a bucket says that a range starts at or past the end.
var errEmptyRange = errors.New("the object is shorter than expected")

// piece is a byte range of an object, with what the response said about the whole object.
type piece struct {
	data         []byte
	offset, size int64
	version      string
	modified     time.Time
}

// newPiece places data by a Content-Range header. Without one it is the whole object.
func newPiece(data []byte, contentRange, version string, modified time.Time) piece {
	p := piece{data: data, size: int64(len(data)), version: version, modified: modified}
	if len(data) > 0 {
		_, _ = fmt.Sscanf(contentRange, "bytes %d-%d/%d", &p.offset, new(int64), &p.size)
	}
	return p
}

func rangeHeader(offset, length int64) string {
	switch {
	case length == 0:
		return ""
	case offset < 0:
		return fmt.Sprintf("bytes=-%d", length)
	}
	return fmt.Sprintf("bytes=%d-%d", offset, offset+length-1)
}

func (p piece) holds(offset, end int64) bool {
	return p.offset <= offset && end <= p.offset+int64(len(p.data))
}

func (s *store) get(ctx context.Context, location string, offset, length int64) (p piece, err error) {
	err = s.with(ctx, "read", location, func(b bucket, key string) (err error) {
		for range 3 { // the SDKs do not retry a body that breaks off
			if p, err = b.get(ctx, key, offset, length); !has[unansweredError](err) {
				break
			}
		}
		return err
	})
	return p, err
}

func (s *store) Open(ctx context.Context, location string) (storage.File, error) {
	o, err := s.open(ctx, location)
	if err != nil {
		return nil, err
	}
	return &file{SectionReader: io.NewSectionReader(o, 0, o.Size()), object: o}, nil
}

func (s *store) open(ctx context.Context, location string) (*object, error) {
	first, err := s.get(ctx, location, -1, firstRead)
	if errors.Is(err, errEmptyRange) {
		first, err = s.get(ctx, location, 0, 0)
	}
	return &object{ctx, s, location, first}, err
}

// object is one version of a stored file. It is its own [fs.FileInfo].
type object struct {
	ctx      context.Context
	store    *store
	location string
	first    piece
}

func (o *object) Name() string       { return path.Base(o.location) }
func (o *object) Size() int64        { return o.first.size }
func (o *object) Mode() fs.FileMode  { return 0o444 }
func (o *object) ModTime() time.Time { return o.first.modified }
func (o *object) IsDir() bool        { return false }
func (o *object) Sys() any           { return nil }

// ReadAt fetches a long range as several at once.
func (o *object) ReadAt(p []byte, offset int64) (int, error) {
	end := min(offset+int64(len(p)), o.Size())
	var reads errgroup.Group
	reads.SetLimit(transfers)
	for start := offset; start < end; start += partSize {
		reads.Go(func() error { return o.fill(p[start-offset:min(start+partSize, end)-offset], start) })
	}
	if err := reads.Wait(); err != nil {
		return 0, err
	}
	if n := int(max(end-offset, 0)); n < len(p) {
		return n, io.EOF
	}
	return len(p), nil
}

func (o *object) fill(p []byte, offset int64) (err error) {
	from, end := o.first, offset+int64(len(p))
	if !from.holds(offset, end) {
		if from, err = o.store.get(o.ctx, o.location, offset, int64(len(p))); err != nil {
			return err
		}
	}
	if from.version != o.first.version || !from.holds(offset, end) {
		return fmt.Errorf("%s changed while it was being read", o.location)
	}
	copy(p, from.data[offset-from.offset:])
	return nil
}

type file struct {
	*io.SectionReader
	object *object
	ahead  piece // what Read has fetched beyond its caller's buffer
}

func (f *file) Stat() (fs.FileInfo, error) { return f.object, nil }
func (f *file) Close() error               { return nil }

// Read fetches larger ranges the longer it reads sequentially, so that a stream takes few requests.
func (f *file) Read(p []byte) (int, error) {
	offset, _ := f.Seek(0, io.SeekCurrent)
	if offset >= f.Size() {
		return 0, io.EOF
	}
	if !f.ahead.holds(offset, offset+1) {
		length := int64(firstRead)
		if f.ahead.holds(offset, offset) {
			length = min(max(4*int64(len(f.ahead.data)), firstRead), 4*partSize)
		}
		data := make([]byte, min(length, f.Size()-offset))
		if _, err := f.ReadAt(data, offset); err != nil {
			return 0, err
		}
		f.ahead = piece{data: data, offset: offset}
	}
	n := copy(p, f.ahead.data[offset-f.ahead.offset:])
	_, err := f.Seek(int64(n), io.SeekCurrent)
	return n, err
}
