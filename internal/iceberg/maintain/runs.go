package maintain

import (
	"os"
	"time"

	"github.com/gofrs/flock"

	"github.com/firn/firn/internal/iceberg/storage"
)

const (
	// OwnFolder, under a table's location, holds what Iceberg does not know of. Spark's orphan
	// removal skips names that start with an underscore.
	OwnFolder = "_firn"
	// RunsFolder holds, on a local disk, a lock for each run that is writing files. It is named for
	// the run's tag, which has TagLength hex digits and is part of the names of those files.
	RunsFolder = OwnFolder + "/runs"
	// TagLength is the length of a run's tag.
	TagLength = 8
	// prunesFolder holds a list of the files that each running prune will delete. If it dies after
	// its commit, nothing else says that they are not those of a running add.
	prunesFolder = OwnFolder + "/prunes"

	// LeastOrphanAge is how old a file that no commit names must be, at the least, before it is taken
	// for an orphan, unless its run is known to be dead.
	LeastOrphanAge = 24 * time.Hour
	// LongestRun is how long a run may take to commit a file, which keeps it younger than that.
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
