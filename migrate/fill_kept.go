package migrate

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/iceberg/storage"
)

// rewrites keeps the files that one migration's fills have written. If another writer commits first, the next attempt
// rewrites only that writer's new files, so it can catch up with a steady stream of writes. It is safe for concurrent
// use.
type rewrites struct {
	mu    sync.Mutex
	files map[string]*rewrittenFile
}

type rewrittenFile struct {
	file     iceberg.DataFile // nil if all its rows are deleted
	rejected int64            // values that did not convert
	store    storage.Store
	sent     bool // a commit that named it was made, or may have been
}

func (r *rewrites) get(key string) *rewrittenFile {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.files[key]
}

func (r *rewrites) put(key string, file *rewrittenFile) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.files = with(r.files, key, file)
}

// discard deletes the files that no commit refers to.
func (r *rewrites) discard(ctx context.Context) {
	for _, f := range r.files {
		if f.file != nil && !f.sent {
			_ = f.store.Remove(context.WithoutCancel(ctx), f.file.FilePath()) // what is left is an orphan, and only takes room
		}
	}
	r.files = nil
}

// rewriteKey holds all that a rewritten file depends on: the fill, the schema, the file and the deletes that may apply to it.
func rewriteKey(fillAndSchema string, entry iceberg.ManifestEntry, deletes []iceberg.ManifestEntry) string {
	var key strings.Builder
	data := entry.DataFile()
	fmt.Fprintln(&key, fillAndSchema, data.FilePath())
	for _, d := range deletes {
		file := d.DataFile()
		elsewhere := file.ReferencedDataFile() != nil && *file.ReferencedDataFile() != data.FilePath() ||
			file.SpecID() == data.SpecID() && fmt.Sprint(file.Partition()) != fmt.Sprint(data.Partition())
		if !elsewhere && d.SequenceNum() >= entry.SequenceNum() {
			fmt.Fprintln(&key, file.FilePath())
		}
	}
	return digestOf(key.String())
}
