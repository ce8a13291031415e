package ingest

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
)

// These keep reading fast, at a bounded cost in rewriting.
const (
	// smallFile is the size in bytes up to which rewriting a file costs less than a delete file.
	smallFile = 16 << 10
	// A whole asset is rewritten once more than one stored row in deadShare is deleted.
	deadShare = 5
	// The files that one commit wrote are a run. Once mergedRuns runs are within that same factor in size, they are
	// merged. So a row is rewritten a logarithmic number of times.
	mergedRuns = 6
)

// chooseDeletes decides, for each file that loses some rows, between a delete file and a rewrite. A file gets a delete
// file only if Firn wrote it and no other delete file would apply to it.
func (x *existing) chooseDeletes() {
	for _, f := range x.withFate(kept) {
		if x.scan.Hidden[f.location()] == nil {
			continue
		}
		stats := f.DataFile()
		live, exact := x.scan.LiveRows(f)
		switch {
		case exact && live == 0:
			f.fate = dropped
		case !exact, !x.txn.MergesOnRead(), !history.IsOwnFile(stats), stats.FileSizeBytes() <= smallFile, 2*live < stats.Count():
			f.fate = rewritten
		}
	}
}

// fold picks the files of an asset to rewrite together with its new rows. If whole is set, it picks all of them.
func (x *existing) fold(id string, newRows int64, whole bool) {
	type run struct {
		files []*dataFile
		rows  int64
	}
	bySequence := map[int64]run{}
	var stored, dead int64
	for _, f := range x.byAsset[id] {
		live, _ := x.scan.LiveRows(f)
		switch f.fate {
		case kept:
			r := bySequence[f.SequenceNum()]
			bySequence[f.SequenceNum()] = run{append(r.files, f), r.rows + live}
			stored, dead = stored+f.DataFile().Count(), dead+f.DataFile().Count()-live
		case rewritten:
			newRows += live
		case dropped:
		}
	}
	if whole || dead*deadShare > stored+newRows {
		for _, f := range x.mayHold(id) {
			if f.fate == kept && (whole || f.lower == f.upper && f.lower == id) {
				f.fate = rewritten
			}
		}
		return
	}
	runs := slices.SortedFunc(maps.Values(bySequence), func(a, b run) int { return cmp.Compare(a.rows, b.rows) })
	for limit := int64(mergedRuns); newRows > 0 && len(runs) >= mergedRuns-1 && limit/mergedRuns <= runs[len(runs)-1].rows; limit *= mergedRuns {
		small, _ := slices.BinarySearchFunc(runs, limit, func(r run, limit int64) int { return cmp.Compare(r.rows, limit) })
		tiny := slices.IndexFunc(runs[:small], func(r run) bool { return r.rows >= limit/mergedRuns })
		if tiny < 0 || small-tiny < mergedRuns-1 { // smaller runs come along, but do not count
			continue
		}
		for _, r := range runs[:small] {
			for _, f := range r.files {
				f.fate = rewritten
			}
			newRows += r.rows
		}
		runs = runs[small:]
	}
}

// stageRemovals writes a delete file for each data file that loses rows, replacing any that it had. It returns the new
// files and those to remove from the table.
func (x *existing) stageRemovals(ctx context.Context) (change lake.SnapshotChange, err error) {
	var losing []*dataFile
	for _, f := range x.files {
		if f.fate != kept {
			change.Remove = append(change.Remove, f.location())
		} else if x.scan.Hidden[f.location()] != nil {
			losing = append(losing, f)
		}
	}
	change.Add = make([]iceberg.DataFile, len(losing))
	var writes errgroup.Group
	writes.SetLimit(16)
	for i, f := range losing {
		if own, _ := x.scan.OwnDeletes(f); len(own) > 0 && own[0].FileFormat() != iceberg.PuffinFile { // a vector gives way by itself
			change.Remove = append(change.Remove, own[0].FilePath())
		}
		writes.Go(func() error {
			positions, err := x.scan.Deleted(ctx, f)
			if err == nil {
				change.Add[i], err = x.txn.WriteDeletes(ctx, f.DataFile(), positions)
			}
			return err
		})
	}
	return change, writes.Wait()
}
