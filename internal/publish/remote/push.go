package remote

import (
	"bytes"
	"context"

	"github.com/firn/firn/internal/iceberg/storage"
)

// Push writes to a catalog. It takes the lease before its first write, so one with nothing to do writes nothing.
type Push struct {
	*Catalog
	// Holder names the pushing folder, which must run one push at a time.
	Holder string
	// Lost is called if the lease is lost, and must cancel the push.
	Lost   func(error)
	DryRun bool
	// Preview means that the catalog will be thrown away.
	Preview bool
	Workers int
	// Sent lists the files that were written, or would be, and Removed those that were taken away.
	Sent, Removed []string
	Bytes         int64

	counted map[string]bool
	release func()
}

// IsPermanent reports whether the push is neither a dry run nor a preview.
func (p *Push) IsPermanent() bool { return !p.DryRun && !p.Preview }

// Close gives up the lease.
func (p *Push) Close() {
	if p.release != nil {
		p.release()
	}
}

func (p *Push) begin(ctx context.Context) (err error) {
	if p.release == nil && !p.DryRun {
		p.release, err = p.hold(ctx, p.Holder, p.Lost)
	}
	return err
}

func (p *Push) count(file string, size int64) {
	if p.counted == nil {
		p.counted = map[string]bool{}
	}
	if !p.counted[file] {
		p.Sent, p.Bytes, p.counted[file] = append(p.Sent, file), p.Bytes+size, true
	}
}

// Edit passes the content of a small file, or nil if it is missing, to edit, and writes the result if it
// differs. It may call edit twice.
func (p *Push) Edit(ctx context.Context, file string, edit func(old []byte) ([]byte, error)) error {
	old, err := p.Read(ctx, file)
	if err != nil {
		return err
	}
	data, err := edit(old)
	if err != nil || bytes.Equal(old, data) {
		return err
	}
	if p.release == nil && !p.DryRun { // read it again under the lease, since another push may have changed it
		if err := p.begin(ctx); err != nil {
			return err
		}
		return p.Edit(ctx, file, edit)
	}
	if p.count(file, int64(len(data))); p.DryRun {
		return nil
	}
	return storage.WriteFile(ctx, p.store, p.location(file), data)
}
