package follow

import (
	"context"
	"errors"
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/firn/firn/internal/parallel"
)

// ErrIncomplete means that the pages of a service do not add up to its rows.
var ErrIncomplete = errors.New("the fetch cannot be trusted")

func incomplete(format string, args ...any) error {
	return fmt.Errorf("%w: %s. The source may be in the middle of a change, so try again later", ErrIncomplete, fmt.Sprintf(format, args...))
}

// unknownCount is the total of a service that does not count its rows.
const unknownCount = -1

// rowID stands for the id of a row or, if it has none, for its content.
type rowID = xxh3.Uint128

// page is one answer of a service.
type page struct {
	ids []rowID
	// anonymous means that the rows have no ids, so equal rows are not an error.
	anonymous bool
	// overlaps means that the page should start with the last row of the page before.
	overlaps bool
	// write stores the rows from one position on.
	write func(from int) error
}

// tally takes the pages of a fetch in order, and refuses any that would lose or repeat a row.
type tally struct {
	total, rows int64
	last        rowID
	seen        map[rowID]struct{}
	progress    func(done, total int64)
}

func (f *fetch) newTally(total int64) *tally {
	return &tally{total: total, seen: map[rowID]struct{}{}, progress: f.progress}
}

func (t *tally) add(p page) error {
	from := 0
	if p.overlaps {
		if from = 1; p.ids[0] != t.last {
			return incomplete("the page after row %d does not start where the one before it ended", t.rows)
		}
	}
	if len(p.ids) == from {
		return nil
	}
	ids := p.ids[from:]
	if p.anonymous { // only a whole page that comes again is a repeat
		var all rowID
		for _, id := range ids {
			all.Hi, all.Lo = 31*all.Hi+id.Hi, 31*all.Lo+id.Lo
		}
		ids = []rowID{all}
	}
	for _, id := range ids {
		if _, repeated := t.seen[id]; repeated {
			return incomplete("the server sent a row twice, in the page after row %d", t.rows)
		}
		t.seen[id] = struct{}{}
	}
	t.rows, t.last = t.rows+int64(len(p.ids)-from), p.ids[len(p.ids)-1]
	if t.total != unknownCount && t.rows > t.total {
		return incomplete("the server counts %d rows, but sent more", t.total)
	}
	t.progress(t.rows, t.total)
	return p.write(from)
}

func (t *tally) finish() error {
	if t.total != unknownCount && t.rows != t.total {
		return incomplete("the server counts %d rows, but sent %d", t.total, t.rows)
	}
	return nil
}

// inParts cuts the rows that the tally still lacks into parts, and fetches several at once.
func (f *fetch) inParts(ctx context.Context, t *tally, size int64, part func(ctx context.Context, start, end int64, send func(page) error) error) error {
	first, running := t.rows, make(chan struct{}, f.Concurrency)
	return parallel.Stream(ctx, func(ctx context.Context, begin parallel.Start[page]) error {
		for start := first; start < t.total; start += size {
			select {
			case running <- struct{}{}:
			case <-ctx.Done():
				return ctx.Err()
			}
			err := begin(1/float64(2*f.Concurrency), func(ctx context.Context, send func(page) error) error {
				defer func() { <-running }()
				return part(ctx, start, min(start+size, t.total), send)
			})
			if err != nil {
				return err
			}
		}
		return nil
	}, t.add)
}

// byOffset fetches rows by their positions. If a row is deleted during the fetch, the later rows move up and one is skipped.
// If another is added too, the count does not reveal that. So each page asks again for the last row of the page before.
func (f *fetch) byOffset(ctx context.Context, t *tally, size int64, get func(ctx context.Context, offset, limit int64) (page, error)) error {
	overlap := min(size-1, 1)
	return f.inParts(ctx, t, size-overlap, func(ctx context.Context, start, end int64, send func(page) error) error {
		for start < end { // a server may send fewer rows than it was asked for
			offset := max(start-overlap, 0)
			p, err := get(ctx, offset, end-offset)
			if err != nil {
				return err
			}
			reached := offset + int64(len(p.ids))
			if reached <= start {
				return incomplete("the server counts %d rows, but has none after row %d", t.total, start)
			}
			p.overlaps, start = offset < start, reached
			if err := send(p); err != nil {
				return err
			}
		}
		return nil
	})
}
