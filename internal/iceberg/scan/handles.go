package scan

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/firn/firn/internal/iceberg/storage"
)

const (
	maxOpenFiles = 64
	// Reading this much between two wanted ranges of an object costs less than another request.
	maxGap = 256 << 10
	// A request for more than this is left to the decoder, which takes one page at a time.
	maxFetch = scanBytes
	// One request for this much of the end of a file usually brings its whole footer.
	footerGuess = 64 << 10
	// The decoder looks a little past a page header, and so past the end of a small column.
	headerSlack = 1 << 10
)

// handles keeps recently used files open, since opening an object costs a request.
type handles struct {
	open      func(location string) (storage.File, error)
	bytesRead atomic.Int64

	mu    sync.Mutex
	files map[string]*handle
}

type handle struct {
	file  func() (storage.File, error)
	users int
}

func newHandles(ctx context.Context, store storage.Store) *handles {
	return &handles{files: map[string]*handle{}, open: func(location string) (storage.File, error) { return store.Open(ctx, location) }}
}

func (h *handles) use(location string, read func(storage.File) error) error {
	h.mu.Lock()
	entry := h.files[location]
	if entry == nil {
		entry = &handle{file: sync.OnceValues(func() (storage.File, error) { return h.open(location) })}
		h.files[location] = entry
	}
	entry.users++
	crowded := len(h.files) > maxOpenFiles
	h.mu.Unlock()
	if crowded {
		h.closeIdle()
	}
	defer func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		entry.users--
	}()
	file, err := entry.file()
	if err != nil {
		return err
	}
	return read(countedFile{file, &h.bytesRead})
}

func (h *handles) closeIdle() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for location, entry := range h.files {
		if entry.users == 0 {
			if file, err := entry.file(); err == nil {
				_ = file.Close() // it was only read
			}
			delete(h.files, location)
		}
	}
}

type countedFile struct {
	storage.File
	count *atomic.Int64
}

func (f countedFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	f.count.Add(int64(n))
	if n == len(p) && errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

type span struct{ start, end int64 }

// fetched is a file some of whose ranges are already in memory.
type fetched struct {
	io.ReaderAt
	spans []span
	data  [][]byte
}

// prefetch reads spans that lie close together in one request each.
func prefetch(file io.ReaderAt, wanted []span) (io.ReaderAt, error) {
	slices.SortFunc(wanted, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	f := fetched{ReaderAt: file}
	for _, next := range wanted {
		if last := len(f.spans) - 1; last >= 0 && next.start-f.spans[last].end <= maxGap && next.end-f.spans[last].start <= maxFetch {
			f.spans[last].end = max(f.spans[last].end, next.end)
		} else if size := next.end - next.start; size > 0 && size <= maxFetch {
			f.spans = append(f.spans, next)
		}
	}
	for _, s := range f.spans {
		data := make([]byte, s.end-s.start)
		if _, err := file.ReadAt(data, s.start); err != nil {
			return nil, err
		}
		f.data = append(f.data, data)
	}
	return f, nil
}

func (f fetched) ReadAt(p []byte, offset int64) (int, error) {
	for i, s := range f.spans {
		if offset >= s.start && offset+int64(len(p)) <= s.end {
			return copy(p, f.data[i][offset-s.start:]), nil
		}
	}
	return f.ReaderAt.ReadAt(p, offset)
}
