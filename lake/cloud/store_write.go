package cloud

import (
	"cmp"
	"context"
	"io/fs"
	"mime"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/fault"
	"github.com/firn/firn/internal/hugepage"
	"github.com/firn/firn/internal/iceberg/storage"
)

const (
	partSize  = 8 << 20
	transfers = 4 // at once, for one file
)

// upload is a file that is sent in parts, and appears only when it is finished.
type upload struct {
	key, id string
	ordered bool // parts must be sent one after another
}

type part struct {
	number int // from 1
	offset int64
	data   []byte
	last   bool
}

// contentType lets a browser show what was pushed to a public bucket.
func contentType(key string) string {
	return cmp.Or(mime.TypeByExtension(path.Ext(key)), "application/octet-stream")
}

func (s *store) Create(ctx context.Context, location string) (storage.Writer, error) {
	if err := fault.At("create", location); err != nil {
		return nil, err
	}
	parts, ctx := errgroup.WithContext(ctx)
	return &writer{ctx: ctx, store: s, location: location, parts: parts, partSize: s.partSize(location)}, nil
}

func (s *store) partSize(location string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if size, err := strconv.Atoi(s.access.props["s3.multipart.part-size-bytes"]); err == nil && size > 0 && strings.HasPrefix(location, "s3") {
		return size
	}
	return partSize
}

// writer sends a small file in one request, and the parts of a large one while the next is written.
type writer struct {
	ctx      context.Context // ends with the first part that fails
	store    *store
	location string
	partSize int
	buffer   []byte
	done     bool

	upload   *upload
	parts    *errgroup.Group
	receipts []*string
	sent     int64
}

var spareParts = sync.Pool{New: func() any { return (*[partSize]byte)(hugepage.Make[byte](partSize)) }}

// newBuffer returns an empty one with room for at least so many bytes.
func newBuffer(room int) []byte {
	if room > partSize/4 && room <= partSize {
		return spareParts.Get().(*[partSize]byte)[:0]
	}
	return make([]byte, 0, room)
}

// recycle keeps the buffer of a request for another part, unless the request failed and so may still be reading it.
func recycle(buffer []byte, err error) error {
	if err == nil && cap(buffer) == partSize {
		spareParts.Put((*[partSize]byte)(buffer[:partSize]))
	}
	return err
}

func (w *writer) Write(p []byte) (int, error) {
	if w.done {
		return 0, fs.ErrClosed
	}
	for rest := p; len(rest) > 0; {
		// Cloudflare R2 needs parts of equal size, and S3 allows at most 10,000. So parts grow only in the last
		// thousand.
		size := w.partSize << max(0, len(w.receipts)/100-89)
		if len(w.buffer) == size {
			if err := w.sendPart(false); err != nil {
				return len(p) - len(rest), err
			}
			w.buffer = newBuffer(size)
		}
		n := min(size-len(w.buffer), len(rest))
		if need := len(w.buffer) + n; need > cap(w.buffer) { // append alone grows by a quarter, and copies five times as much
			w.buffer = append(newBuffer(min(4*need, size)), w.buffer...)
		}
		w.buffer, rest = append(w.buffer, rest[:n]...), rest[n:]
	}
	return len(p), nil
}

func (w *writer) with(call func(b bucket, key string) error) error {
	return w.store.with(w.ctx, "write", w.location, call)
}

func (w *writer) sendPart(last bool) error {
	if w.ctx.Err() != nil {
		return context.Cause(w.ctx)
	}
	if err := fault.At("write", w.location); err != nil {
		return err
	}
	if w.upload == nil {
		var started upload
		err := w.with(func(b bucket, key string) (err error) {
			started, err = b.startUpload(w.ctx, key)
			return err
		})
		if err != nil {
			return err
		}
		w.upload = &started
		if w.parts.SetLimit(transfers); started.ordered {
			w.parts.SetLimit(1)
		}
	}
	p, receipt := part{len(w.receipts) + 1, w.sent, w.buffer, last}, new(string)
	w.receipts, w.sent = append(w.receipts, receipt), w.sent+int64(len(p.data))
	w.parts.Go(func() error {
		return recycle(p.data, w.with(func(b bucket, _ string) (err error) {
			*receipt, err = b.putPart(w.ctx, *w.upload, p)
			return err
		}))
	})
	return nil
}

func (w *writer) Close() error {
	if w.done {
		return nil
	}
	defer w.Abort()
	if w.upload == nil {
		return recycle(w.buffer, w.store.put(w.ctx, w.location, w.buffer, nil))
	}
	if err := w.sendPart(true); err != nil {
		return err
	}
	if err := w.parts.Wait(); err != nil {
		return err
	}
	receipts := make([]string, len(w.receipts))
	for i, receipt := range w.receipts {
		receipts[i] = *receipt
	}
	w.ctx = context.WithoutCancel(w.ctx) // Wait has ended it
	err := w.with(func(b bucket, _ string) error { return b.finishUpload(w.ctx, *w.upload, receipts) })
	if err == nil {
		w.upload = nil
	}
	return err
}

func (w *writer) Abort() {
	if w.done {
		return
	}
	_ = w.parts.Wait() // a part that arrived after the abort would be kept, and billed
	w.done, w.buffer = true, nil
	if w.upload != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(w.ctx), 10*time.Second)
		defer cancel()
		_ = w.store.with(ctx, "abort", w.location, func(b bucket, _ string) error { return b.abortUpload(ctx, *w.upload) })
	}
}
