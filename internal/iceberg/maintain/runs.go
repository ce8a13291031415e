package maintain

import (
	"os"
	"time"

	"github.com/gofrs/flock"

	"github.com/firn/firn/internal/iceberg/storage"
)

const (
	// OwnFolder, under a table's location, holds Firn's files that Iceberg does not track. Spark's orphan removal
	// skips names that start with an underscore.
	OwnFolder = "_firn"
	// RunsFolder holds, on a local disk, a lock for each run that is writing files. It is named for
	// the run's tag, which has TagLength hex digits and is part of the names of those files.
	RunsFolder = OwnFolder + "/runs"
	// TagLength is the length of a run's tag.
	TagLength = 8
	// prunesFolder holds, for each running prune, a list of the files that it will delete. If the prune crashes after
	// its commit, only this list distinguishes them from the files of a running add.
	prunesFolder = OwnFolder + "/prunes"

	// LeastOrphanAge is the minimum age at which an uncommitted file counts as an orphan, unless the run that wrote
	// it is known to have ended.
	LeastOrphanAge = 24 * time.Hour
	// LongestRun is how long a run may take to commit a file. It is less than [LeastOrphanAge].
	LongestRun = 20 * time.Hour
)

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
