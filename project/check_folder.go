package project

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/firn/firn/internal/portolan"
	"github.com/firn/firn/internal/worktree"
)

// checkWorkingFiles warns of data that no version holds. Where a working file is an asset's only copy, that is an error.
func checkWorkingFiles(ctx context.Context, f *worktree.Folder, deep bool) (findings []Finding, err error) {
	onlyCopies := f.View.Table == nil
	if deep && onlyCopies {
		clear(f.Index.Hashes)
	}
	items, err := f.Status(ctx)
	for _, item := range items {
		name := worktree.Quote(f.Name(item.Path))
		finding := Finding{Code: "data-unrecorded", Severity: Warning, Path: f.Name(item.Path)}
		switch {
		case portolan.IsGenerated(f.Path(item.Path)):
			continue
		case item.State == Deleted && onlyCopies:
			finding.Code, finding.Severity, finding.Message = "data-missing", Error, "the file is missing; put it back, or run 'firn rm --force'"
		case item.State == Modified && onlyCopies:
			finding.Code, finding.Severity, finding.Message = "data-changed", Error, "the file is not what version "+f.View.Version.Number+" recorded; put it back, or run 'firn add'"
		case item.State == Deleted:
			finding.Message = fmt.Sprintf("the file is gone, but still in the collection; run 'firn rm --force %s', or 'firn restore %s'", name, f.ID)
		case item.State == Modified || item.State == Renamed:
			finding.Message = fmt.Sprintf("the file is %s; record that with 'firn add %s'", item.State, name)
		case item.State == Conflict:
			finding.Message = f.ConflictError(item).Error()
		case item.State == Untracked && f.Tree.Locate(f.Name(item.Path), nil).IsData():
			finding = untrackedFinding(f.ID, f.Name(item.Path))
		default:
			continue
		}
		findings = append(findings, finding)
	}
	return findings, err
}

func untrackedFinding(id, file string) Finding {
	return Finding{Code: "data-untracked", Severity: Warning, Object: id, Path: file, Message: "no version holds this file; add it, or list it in " + worktree.IgnoreFile}
}

// checkUnadded finds the data files in folders that have not been added as collections.
func checkUnadded(ctx context.Context, tree *worktree.Tree, ids []string) (findings []Finding, err error) {
	places, err := tree.Walk(ctx, ".")
	if err != nil {
		return nil, err
	}
	byDir := map[string][]worktree.Place{}
	for _, place := range places {
		if _, added := slices.BinarySearch(ids, worktree.ID(place.Dir)); place.IsData() && (!added || tree.CheckDir(place.Dir) != nil) && !tree.IsIgnored(place) {
			byDir[place.Dir] = append(byDir[place.Dir], place)
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(byDir)) {
		status, err := unaddedStatus(ctx, tree, dir, byDir[dir])
		if err != nil {
			return nil, err
		}
		if status.HistoryElsewhere {
			findings = append(findings, Finding{Code: "history-elsewhere", Severity: Warning, Object: status.ID, Path: dir, Message: tree.NoCollection(ctx, status.ID).Error()})
			continue
		}
		for _, file := range status.Paths(Untracked) {
			findings = append(findings, untrackedFinding(status.ID, path.Join(status.Dir, file)))
		}
	}
	return findings, nil
}

func unaddedStatus(ctx context.Context, tree *worktree.Tree, dir string, places []worktree.Place) (CollectionStatus, error) {
	if dir == "." || tree.CheckDir(dir) != nil {
		return looseStatus(tree, places)
	}
	return collectionStatus(ctx, tree, worktree.ID(dir), places)
}

func checkGit(ctx context.Context, tree *worktree.Tree) (findings []Finding) {
	for _, file := range tree.PrivateInGit(ctx) {
		findings = append(findings, Finding{Code: "git-private", Severity: Warning, Path: file,
			Message: fmt.Sprintf("Git tracks this, though it belongs to one copy of the folder; run 'git rm -r --cached %s'", file)})
	}
	return findings
}
