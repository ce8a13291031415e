package collection

import (
	"context"

	"github.com/firn/firn/internal/portolan/filebackend"
)

// Files is the [Backend] that keeps history in Portolan's versions.json files. It records
// checksums, not data, so only the working files hold rows and there is nothing to roll back to.
type Files struct{ logs *filebackend.Backend }

// NewFiles returns the file backend of the catalog in a folder.
func NewFiles(root string) *Files { return &Files{filebackend.New(root)} }

// Name is "file".
func (b *Files) Name() string { return "file" }

// Close does nothing.
func (b *Files) Close() error { return nil }

// Init writes the catalog's empty index, which Portolan expects to find.
func (b *Files) Init(ctx context.Context) error { return b.logs.Init(ctx) }

// Collections lists the folders that have a history.
func (b *Files) Collections(ctx context.Context) ([]string, error) { return b.logs.Collections(ctx) }

// Versions reads the collection's versions.json.
func (b *Files) Versions(ctx context.Context, id string) ([]Version, error) {
	return b.logs.Versions(ctx, id)
}

// Open returns a version. The view has no Schema if Firn has never read the rows of one of its assets.
func (b *Files) Open(ctx context.Context, id, version string) (*View, error) {
	return viewOrError(b.logs.Open(ctx, id, version))
}

// Publish reads the files to their ends, and then appends to versions.json.
func (b *Files) Publish(ctx context.Context, id string, p Publication) (*Published, error) {
	return publishedOrError(b.logs.Publish(ctx, id, p))
}

// Rollback fails with [ErrUnsupported].
func (b *Files) Rollback(ctx context.Context, id, version string, opts RollbackOptions) (*Version, error) {
	return b.logs.Rollback(ctx, id, version, opts)
}

// Prune fails with [ErrUnsupported].
func (b *Files) Prune(ctx context.Context, id string, opts PruneOptions) (*Pruned, error) {
	return b.logs.Prune(ctx, id, opts)
}

// Verify finds nothing, because the backend stores no data.
func (b *Files) Verify(context.Context, string, bool) ([]Problem, error) { return nil, nil }

// CheckDistinct always succeeds, because each collection has its own folder.
func (b *Files) CheckDistinct([]string) error { return nil }
