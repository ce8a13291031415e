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
	byAsset       *assetFiles // made on first use

	// states holds some earlier states of the view, by their snapshot ids. See [View.stateAt].
	statesMu sync.Mutex
	states   map[int64]*View

	// marks holds the result of [View.marksSinceVersion], once it is needed.
	marksMu sync.Mutex
	marks   map[string]Mark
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
	if err := l.list(ctx, store, snapshot); err != nil {
		return nil, err
	}
	s := scan.OfFiles(ctx, store, tbl.Metadata(), slices.Clone(l.data), l.deletes)
	s.Computed = l.computed
	return s, nil
}

func (l *listing) list(ctx context.Context, store storage.Store, snapshot *table.Snapshot) (err error) {
	if !l.listed {
		l.data, l.deletes, err = l.manifests.files(ctx, store, snapshot, l.withoutDeletes)
		l.listed = err == nil
	}
	return err
}

// ofAsset lists just the files that may have rows of an asset of the view, so that reading each
// of thousands of assets does not look at every file each time.
func (l *listing) ofAsset(ctx context.Context, v *View, id string) (*listing, error) {
	store, err := storage.OfTable(ctx, v.Table)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.list(ctx, store, v.Snapshot); err != nil {
		return nil, err
	}
	if l.byAsset == nil {
		l.byAsset = groupByAsset(l.data, l.deletes, v.Derived.Asset)
	}
	data, deletes := l.byAsset.of(id)
	return &listing{manifests: l.manifests, computed: l.computed, listed: true, data: data, deletes: deletes}, nil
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
