package history

import (
	"context"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/storage"
)

// listing remembers a view's files, so that reading each of its assets does not read every manifest again.
type listing struct {
	manifests *manifestCache
	computed  map[int]scan.Compute
	// withoutDeletes leaves the delete files out.
	withoutDeletes bool

	mu            sync.Mutex
	listed        bool
	data, deletes []iceberg.ManifestEntry
}

// Scan starts to read the view that has this listing.
func (l *listing) Scan(ctx context.Context, v *View) (*scan.Scan, error) {
	return l.scan(ctx, v.Table, v.Snapshot)
}

func (l *listing) scan(ctx context.Context, tbl *table.Table, snapshot *table.Snapshot) (*scan.Scan, error) {
	store, err := storage.OfTable(ctx, tbl)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.listed {
		if l.data, l.deletes, err = l.manifests.files(ctx, store, snapshot, l.withoutDeletes); err != nil {
			return nil, err
		}
		l.listed = true
	}
	s := scan.OfFiles(ctx, store, tbl.Metadata(), slices.Clone(l.data), l.deletes)
	s.Computed = l.computed
	return s, nil
}

// manifestCache holds the manifests of the snapshot that was listed last, most of which its neighbours share.
type manifestCache struct {
	mu   sync.Mutex
	last map[string]scan.Manifest
}

func (c *manifestCache) files(ctx context.Context, store storage.Store, snapshot *table.Snapshot, withoutDeletes bool) (data, deletes []iceberg.ManifestEntry, err error) {
	files, err := scan.ManifestFiles(ctx, store, snapshot)
	if err != nil {
		return nil, nil, err
	}
	files = slices.DeleteFunc(files, func(file iceberg.ManifestFile) bool {
		return withoutDeletes && file.ManifestContent() == iceberg.ManifestContentDeletes
	})
	c.mu.Lock()
	last := c.last
	c.mu.Unlock()
	now := make(map[string]scan.Manifest, len(files))
	read, err := scan.ReadManifests(ctx, store, slices.DeleteFunc(slices.Clone(files), func(file iceberg.ManifestFile) bool {
		now[file.FilePath()] = last[file.FilePath()]
		return last[file.FilePath()].File != nil
	}))
	if err != nil {
		return nil, nil, err
	}
	for _, manifest := range read {
		now[manifest.File.FilePath()] = manifest
	}
	for _, file := range files {
		if file.ManifestContent() == iceberg.ManifestContentDeletes {
			deletes = append(deletes, now[file.FilePath()].Entries...)
		} else {
			data = append(data, now[file.FilePath()].Entries...)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = now
	return data, deletes, nil
}

// WithComputed returns the view with more columns in front, whose values come from functions.
func (v *View) WithComputed(fields []iceberg.NestedField, computed map[int]scan.Compute) *View {
	wider := *v
	wider.Schema = iceberg.NewSchemaWithIdentifiers(v.Schema.ID, v.Schema.IdentifierFieldIDs, append(slices.Clone(fields), v.Schema.Fields()...)...)
	wider.Listing = &listing{manifests: v.Listing.manifests, computed: computed}
	return &wider
}
