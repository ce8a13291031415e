package publish

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/portolan/versions"
	"github.com/firn/firn/internal/worktree"
)

// A remote has only its current version's files, so the base of a merge must come from this project. It is
// usually the last version that was pushed or pulled. After a merge that has not been pushed, it is the remote's
// version that was merged, which no version here equals. So the files whose rows were merged are kept until the push.

const remoteCopiesDir = worktree.IndexDir + "/remote"

// sharedVersion is a version here that either is one of the remote's, or merged it.
type sharedVersion struct {
	version collection.Version
	entry   versions.Entry
	// at is the entry's place in the remote's history, and sums holds its checksums by published name.
	at   int
	sums map[string]collection.Checksum

	// view and files are set on first use.
	view  *collection.View
	files map[string]publicFile
}

// findSharedVersion starts a merge, or says why the two sides cannot be merged.
func (a *download) findSharedVersion() (*remoteMerge, error) {
	m := &remoteMerge{takes: map[string]bool{}, merged: map[string]bool{}, leaving: map[string]bool{}, ownChanges: map[string]bool{}}
	log := a.there.Log.Versions
	byTime := map[int64][]int{}
	for at, entry := range log {
		byTime[entry.Time().UnixMilli()] = append(byTime[entry.Time().UnixMilli()], at)
	}
	for _, v := range a.View.Ancestors() {
		// A merge that has been pushed is itself one of the remote's versions.
		if own := byTime[v.Created.UnixMilli()]; slices.ContainsFunc(own, func(at int) bool { return isSameVersion(v, log[at]) }) {
			at := own[slices.IndexFunc(own, func(at int) bool { return isSameVersion(v, log[at]) })]
			m.shared = append(m.shared, &sharedVersion{version: v, entry: log[at], at: at, sums: a.versionOf(log[at]).Checksums})
			break
		}
		if merged := byTime[v.MergedRemote.UnixMilli()]; len(merged) > 0 && isMergeOf(v, log[merged[0]]) {
			m.shared = append(m.shared, &sharedVersion{version: v, entry: log[merged[0]], at: merged[0], sums: a.versionOf(log[merged[0]]).Checksums})
		}
	}
	switch {
	case a.View.Table == nil:
		return nil, a.cannotMerge("the file backend keeps no earlier rows")
	case a.there.FromSTAC:
		return nil, a.cannotMerge("the remote has no history")
	case len(m.shared) == 0:
		return nil, a.cannotMerge("this project has no version that the remote has too; the last one may have been pruned")
	}
	return m, nil
}

func (a *download) cannotMerge(reason string) error {
	return fmt.Errorf("%w: %s is at %s here and at another %s there. They cannot be merged, because %s. "+
		"'firn pull --force' takes the remote's version, and 'firn push --force' replaces it. To keep both sides' work, clone the remote into a new folder and make your edits there",
		ErrDiverged, a.ID, a.result.Local, a.result.Remote, reason)
}

func (a *download) openShared(ctx context.Context, s *sharedVersion) (err error) {
	if s.view != nil {
		return nil
	}
	if s.view, err = a.Tree.Backend.Open(ctx, a.ID, fmt.Sprint(s.version.SnapshotID)); err != nil {
		return err
	}
	if s.view.Foreign || s.view.FromPortolan {
		return a.cannotMerge(fmt.Sprintf("version %s does not say which file each row came from", s.version.Number))
	}
	s.files = byName(a.remoteFilesOf(s.view))
	if len(s.sums) == 0 && !isMergeOf(s.version, s.entry) { // the remote lists it, but never had its files
		for name, file := range s.files {
			s.sums[name] = s.view.Assets[file.keys[0]].Checksum
		}
	}
	return nil
}

func byName(files []publicFile) map[string]publicFile {
	named := make(map[string]publicFile, len(files))
	for _, file := range files {
		named[file.name] = file
	}
	return named
}

// baseFile is a published file as it was in the last shared version.
type baseFile struct {
	// sum is the file's checksum on the remote, and is empty if the remote did not have it.
	sum string
	// view is the version that has the file as the asset key. The key is empty if the file was no asset.
	view *collection.View
	key  string
	// copy is the path of the remote's own file, if no version holds it. If view is nil too, the content is lost.
	copy string
}

// baseOf finds a published file as the remote had it in the first of some shared versions. It looks back through merges
// that have not been pushed.
func (a *download) baseOf(ctx context.Context, name string, shared []*sharedVersion) (baseFile, error) {
	s := shared[0]
	if err := a.openShared(ctx, s); err != nil {
		return baseFile{}, err
	}
	base, key := baseFile{sum: s.sums[name].SHA256}, s.files[name].key()
	held, changed := baseFile{sum: base.sum, view: s.view, key: key}, slices.Contains(s.version.Changes, key)
	tookIt := key != "" && s.view.Assets[key].SHA256 == base.sum && changed
	if tookIt || base.sum == "" && key == "" || !isMergeOf(s.version, s.entry) {
		return held, nil
	}
	if len(shared) > 1 {
		earlier, err := a.baseOf(ctx, name, shared[1:])
		if err != nil || earlier.sum == base.sum {
			return earlier, err
		}
		// A merge takes the remote's file if this project has not changed it. If the version shows no change, the rows were the same.
		if !changed && key != "" && base.sum != "" {
			if differs, err := hasChanged(ctx, s.view, key, earlier); err != nil || !differs {
				return held, err
			}
		}
	}
	if file := a.remoteCopy(base.sum); base.sum != "" && disk.IsFile(file) {
		base.copy = file
	}
	return base, nil
}

// key is that of the asset which a file is published from. It is empty for the zero file.
func (f publicFile) key() string {
	if len(f.keys) == 0 {
		return ""
	}
	return f.keys[0]
}

// remoteCopy is where the remote's Parquet file with a checksum is kept.
func (c *comparison) remoteCopy(sum string) string {
	return c.Tree.Path(remoteCopiesDir, url.PathEscape(c.ID), url.PathEscape(sum)+".parquet")
}

// dropRemoteCopies removes the local copies of the remote's files, except the given ones. It ignores errors, since a
// leftover copy only takes up space.
func (c *comparison) dropRemoteCopies(except map[string]versions.Asset) {
	needed := map[string]bool{}
	for _, asset := range except {
		needed[c.remoteCopy(asset.SHA256)] = true
	}
	dir := filepath.Dir(c.remoteCopy(""))
	found, _ := os.ReadDir(dir)
	for _, entry := range found {
		if file := filepath.Join(dir, entry.Name()); !needed[file] {
			_ = os.Remove(file)
		}
	}
	_ = os.Remove(dir) // only if it is empty
}
