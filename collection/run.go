package collection

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/uuid"

	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

const (
	// orphanAge is how old a file that no commit names must be before prune takes it for litter,
	// unless its run is known to be dead. longestRun keeps a live run's files younger than that.
	orphanAge  = 24 * time.Hour
	longestRun = 20 * time.Hour

	runsFolder = ownFolder + "/runs"
	tagLength  = 8
)

// run keeps track of the files that one call writes before its commit. Their names hold its tag.
// On a local disk it also holds a lock, which tells prune whether it is still alive.
type run struct {
	parents []string // folders above the table's that the run had to make, deepest first
	tag     string
	started time.Time
	store   storage.Store
	folder  string // the table's, if local
	lock    *flock.Flock

	mu    sync.Mutex
	files []string
}

func newRun() *run { return &run{tag: uuid.NewString()[:tagLength]} }

// uniqueName starts with the tag, which may be empty.
func uniqueName(tag string) string { return tag + uuid.NewString()[len(tag):] }

// ownName names a new file in one of Firn's folders, from the table's location.
func ownName(tag, folder, extension string) string {
	return path.Join(ownFolder, folder, uniqueName(tag)+extension)
}

// start comes before the first write of each attempt.
func (r *run) start(ctx context.Context, txn *lake.Txn) (err error) {
	txn.RunTag = r.tag
	if r.store, err = txn.Store(ctx); err != nil || !r.started.IsZero() {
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
	if err := disk.MkdirAll(filepath.Join(folder, runsFolder)); err != nil {
		return err
	}
	r.lock = flock.New(filepath.Join(folder, runsFolder, r.tag))
	if locked, _ := r.lock.TryLock(); !locked { // without locks, only age tells
		_ = os.Remove(r.lock.Path())
	}
	return nil
}

// note records a file before it is created.
func (r *run) note(location string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.files = append(r.files, location)
	return location
}

// checkAge refuses to commit files that a prune may have taken for litter.
func (r *run) checkAge() error {
	if time.Since(r.started) > longestRun && (r.lock == nil || !r.lock.Locked()) {
		return fmt.Errorf("writing took over %v, after which prune may delete uncommitted files; add fewer files at a time", longestRun)
	}
	return nil
}

// discard deletes the files written so far.
func (r *run) discard(ctx context.Context) {
	for _, location := range r.files {
		_ = r.store.Remove(context.WithoutCancel(ctx), location) // prune clears what is left
	}
	r.files = nil
}

func (r *run) finish() {
	if r.lock != nil {
		_ = r.lock.Close()
		_ = os.Remove(r.lock.Path())
	}
}

// removeEmptyFolders leaves no trace of a table that was never created.
func (r *run) removeEmptyFolders() {
	if r.folder == "" {
		return
	}
	for _, name := range []string{runsFolder, ownFolder + "/records", ownFolder + "/assets", ownFolder, "data", "metadata", "."} {
		_ = syscall.Rmdir(filepath.Join(r.folder, name)) // fails, as it should, if a peer is using it
	}
	for _, dir := range r.parents {
		_ = syscall.Rmdir(dir)
	}
}

// isDead reports whether the run that left a lock file has ended without removing it.
func isDead(lockLocation string) bool {
	name, local := storage.LocalPath(lockLocation)
	if !local {
		return false
	}
	lock := flock.New(name, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, _ := lock.TryRLock()
	return free
}
