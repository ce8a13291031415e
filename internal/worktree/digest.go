package worktree

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
)

// Hash is a cached digest of a file. It is valid while the file's [Stamp] stays the same.
type Hash struct {
	Stamp  string `json:"stamp"`
	Digest string `json:"digest"`
	// Edited means that the tracked part of the file was compared with its base, and differs.
	Edited bool `json:"edited,omitempty"`
}

// Stamp returns a text that changes whenever the file or one of its parts does. It is empty for a
// file that was written too recently to tell.
func Stamp(file string) string {
	var stamp []byte
	for _, part := range withParts(file) {
		size, changed, err := lastChange(part)
		if err != nil || !disk.IsStableTime(changed) {
			return ""
		}
		stamp = fmt.Appendf(stamp, "%d@%d;", size, changed.UnixNano())
	}
	return string(stamp)
}

// isOlder reports whether no part of a file has changed since a time.
func isOlder(file string, than time.Time) bool {
	return !slices.ContainsFunc(withParts(file), func(part string) bool {
		_, changed, err := lastChange(part)
		return err != nil || !changed.Before(than)
	})
}

func (h Hash) holdsFor(stamp string) bool { return stamp != "" && stamp == h.Stamp }

// hashFile reads a file only if what is known about it is out of date.
func hashFile(ctx context.Context, file string, known Hash) (Hash, error) {
	stamp := Stamp(file)
	if known.holdsFor(stamp) {
		return known, nil
	}
	sum, err := collection.ChecksumOf(ctx, file)
	return Hash{Stamp: stamp, Digest: sum.Digest()}, err
}
