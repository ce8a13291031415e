package maintain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
)

// commitBytes is how many bytes of old files are rewritten for each commit, so that a failure loses little work.
const commitBytes = 16 << 30

// compact carries out a plan. It returns how many groups it had to give up because other writers changed their files.
func (j *job) compact(ctx context.Context, p *plan) (overtaken int, err error) {
	var done, total int64
	for _, g := range p.groups {
		total += g.bytes
	}
	for left, first := p.groups, true; first || len(left) > 0; first = false {
		n := 0
		for bytes := int64(0); n < len(left) && bytes < commitBytes; n++ {
			bytes += left[n].bytes
		}
		started, groups := time.Now(), left[:n]
		left = left[n:]
		err := p.rewriteAll(ctx, groups, func(bytes int64) {
			if done += bytes; j.Progress != nil {
				j.Progress("Compacting "+j.report.Table, done, total)
			}
		})
		var committed []*group
		inDoubt := false
		if err == nil {
			committed, inDoubt, err = j.commit(ctx, p, groups, started)
		}
		for _, g := range groups {
			if !slices.Contains(committed, g) {
				if overtaken++; !inDoubt {
					p.discard(ctx, g)
				}
			}
		}
		if err != nil {
			return overtaken, err
		}
	}
	return overtaken, nil
}

func (p *plan) discard(ctx context.Context, g *group) {
	for _, file := range g.written {
		_ = p.store.Remove(context.WithoutCancel(ctx), file.FilePath()) // or else it is an orphan
	}
}

// commit swaps in the new files, in one replace snapshot. It skips groups whose old files another writer has changed.
func (j *job) commit(ctx context.Context, p *plan, groups []*group, started time.Time) (committed []*group, inDoubt bool, err error) {
	err = lake.Retry(ctx, func() error {
		if time.Since(started) > LongestRun {
			return fmt.Errorf("compaction took over %v, after which its files may be taken for orphans", LongestRun)
		}
		txn, err := lake.Begin(ctx, j.cat, p.table.Identifier())
		if err != nil {
			return err
		}
		defer txn.Abort(ctx)
		now, err := readState(ctx, txn.Table(), j.manifests)
		if err != nil {
			return lake.Overtaken(ctx, j.cat, txn.Table(), err)
		}
		valid, change := p.change(now, groups)
		if len(valid) == 0 && !now.needsTidying() {
			return nil
		}
		change.Manifests = j.manifests
		snapshot, err := txn.AddSnapshot(ctx, change)
		if err != nil {
			return err
		}
		err = lake.Commit(ctx, txn)
		if inDoubt = inDoubt || txn.InDoubt() || errors.Is(err, lake.ErrUnknownOutcome); err == nil {
			committed = valid
			j.report.Compaction.note(valid, snapshot, len(lake.SmallManifests(now.meta, now.manifests)))
		}
		return err
	})
	return committed, inDoubt, err
}

func (s *state) needsTidying() bool {
	return len(lake.SmallManifests(s.meta, s.manifests))+len(scan.UnusedDeletes(s.meta, s.data, s.deletes)) > 0
}

// change picks the groups whose new files can take the place of the old in the table as it is now.
func (p *plan) change(now *state, groups []*group) (valid []*group, change lake.SnapshotChange) {
	change.Replace = true
	// A column that came back meanwhile has values that the new files lack.
	if now.meta.TableUUID() != p.meta.TableUUID() || now.meta.Version() != p.meta.Version() || !now.meta.CurrentSchema().Equals(p.meta.CurrentSchema()) {
		return nil, change
	}
	live := make(map[string]iceberg.ManifestEntry, len(now.data))
	for _, entry := range now.data {
		live[entry.DataFile().FilePath()] = entry
	}
	start := p.meta.CurrentSnapshot()
	for _, g := range groups {
		laterKeys := false
		changed := slices.ContainsFunc(g.files, func(was iceberg.ManifestEntry) bool {
			is, ok := live[was.DataFile().FilePath()]
			if !ok || is.SequenceNum() != was.SequenceNum() || (is.DataFile().FirstRowID() == nil) != (was.DataFile().FirstRowID() == nil) {
				return true
			}
			deletes := slices.DeleteFunc(now.deletesOf(is), func(d iceberg.ManifestEntry) bool {
				later := byEquality(d) && d.SequenceNum() > start.SequenceNumber
				laterKeys = laterKeys || later
				return later
			})
			return !slices.Equal(identities(deletes), identities(p.deletesOf(was)))
		})
		if changed {
			continue
		}
		if valid, change.Add = append(valid, g), append(change.Add, g.written...); laterKeys {
			// Equality deletes apply only to older files, so the new files keep the sequence number of the rows that
			// they hold.
			change.Sequence = &start.SequenceNumber
		}
		for _, entry := range g.files {
			change.Remove = append(change.Remove, entry.DataFile().FilePath())
		}
	}
	return valid, change
}

// identities returns a key for each delete of one data file. A Puffin file has at most one vector for each data file.
func identities(deletes []iceberg.ManifestEntry) []string {
	names := make([]string, len(deletes))
	for i, entry := range deletes {
		names[i] = entry.DataFile().FilePath()
	}
	slices.Sort(names)
	return names
}
