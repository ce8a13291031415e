package worktree

import (
	"slices"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
)

// outsideCommits are the commits of other engines whose rows a version has. Such commits change no asset's
// checksum, so only they can tell whether a file that was restored with those rows is still current.
type outsideCommits struct {
	// sequences holds their sequence numbers, newest first.
	sequences []int64
	// expiredBelow is the sequence number of the version's oldest remaining ancestor. Any older commit may be another engine's.
	expiredBelow int64
}

func outsideCommitsOf(view *collection.View) (c outsideCommits) {
	if !view.Foreign || view.Table == nil {
		return c
	}
	for snapshot := range lake.Ancestry(view.Table.Metadata(), view.Snapshot) {
		if c.expiredBelow = snapshot.SequenceNumber; history.NumberOf(snapshot) == "" {
			c.sequences = append(c.sequences, snapshot.SequenceNumber)
		}
	}
	return c
}

// latest returns the sequence number of the newest such commit, or zero if there is none.
func (c outsideCommits) latest() int64 {
	if len(c.sequences) == 0 {
		return max(c.expiredBelow-1, 0)
	}
	return c.sequences[0]
}

// include reports whether the version has a commit's rows. Zero stands for no commit.
func (c outsideCommits) include(sequence int64) bool {
	return sequence == 0 || sequence < c.expiredBelow || slices.Contains(c.sequences, sequence)
}
