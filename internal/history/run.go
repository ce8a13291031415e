package history

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/gofrs/flock"
	"github.com/google/uuid"

	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/maintain"
	"github.com/firn/firn/internal/iceberg/storage"
)

// Run keeps track of the files that one call writes before its commit. Their names hold its tag.
// On a local disk it also holds a lock, which tells prune whether it is still alive.
type Run struct {
	parents []string // folders above the table's that the run had to make, deepest first
	Tag     string
	started time.Time
	Store   storage.Store
	folder  string // the table's, if local
	lock    *flock.Flock

	mu    sync.Mutex
	Files []string
}

// NewRun returns a run with a tag of its own.
func NewRun() *Run { return &Run{Tag: uuid.NewString()[:maintain.TagLength]} }

// uniqueName returns a random name that starts with the tag, which may be empty.
func uniqueName(tag string) string { return tag + uuid.NewString()[len(tag):] }

// OwnName names a new file in one of Firn's folders, from the table's location.
func OwnName(tag, folder, extension string) string {
	return path.Join(ownFolder, folder, uniqueName(tag)+extension)
}

// Start prepares the run for writing. Call it before the first write of each attempt.
func (r *Run) Start(ctx context.Context, txn *lake.Txn) (err error) {
	txn.RunTag = r.Tag
	if r.Store, err = txn.Store(ctx); err != nil || !r.started.IsZero() {
		return err
	}
	r.started = time.Now()
	folder, local := storage.LocalPath(txn.Metadata().Location())
	if !local {
		return nil
	}
	r.folder = folder
	for dir := filepath.Dir(folder); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(dir); err == nil {
			break
		}
		r.parents = append(r.parents, dir)
	}
	if err := disk.MkdirAll(filepath.Join(folder, maintain.RunsFolder)); err != nil {
		return err
	}
	r.lock = flock.New(filepath.Join(folder, maintain.RunsFolder, r.Tag))
	if locked, _ := r.lock.TryLock(); !locked { // without a lock, prune goes by the files' age
		_ = os.Remove(r.lock.Path())
	}
	return nil
}

// Note records a file before it is created.
func (r *Run) Note(location string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Files = append(r.Files, location)
	return location
}

// CheckAge fails if the run has taken so long that a prune may have deleted its files as orphans.
func (r *Run) CheckAge() error {
	if time.Since(r.started) > maintain.LongestRun && (r.lock == nil || !r.lock.Locked()) {
		return fmt.Errorf("writing took over %v, after which prune may delete uncommitted files; add fewer files at a time", maintain.LongestRun)
	}
	return nil
}

// Discard deletes the files written so far.
func (r *Run) Discard(ctx context.Context) {
	for _, location := range r.Files {
		_ = r.Store.Remove(context.WithoutCancel(ctx), location) // prune clears what is left
	}
	r.Files = nil
}

// Finish releases the lock.
func (r *Run) Finish() {
	if r.lock != nil {
		_ = r.lock.Close()
		_ = os.Remove(r.lock.Path())
	}
}

// RemoveEmptyFolders leaves no trace of a table that was never created.
func (r *Run) RemoveEmptyFolders() {
	if r.folder == "" {
		return
	}
	for _, name := range []string{maintain.RunsFolder, ownFolder + "/records", assetsFolder, ownFolder, "data", "metadata", "."} {
		_ = syscall.Rmdir(filepath.Join(r.folder, name)) // this fails, as it should, if another process has files there
	}
	for _, dir := range r.parents {
		_ = syscall.Rmdir(dir)
	}
}

// dataFilePrefix marks the data files whose derived columns Firn filled, and so can trust.
const dataFilePrefix = "firn-"

// DataLocation names a new data file whose derived columns Firn fills.
func DataLocation(meta table.Metadata, tag string) string {
	return lake.DataLocation(meta, dataFilePrefix+uniqueName(tag)+".parquet")
}
