package history

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
)

// includes lists, by sequence number, the versions whose changes a version contains. A merge base can be found from it even
// after the versions in between were pruned.
type includes struct {
	// Main is the last version of main that it started from or merged.
	Main int64 `json:"main,omitempty"`
	// Branches holds the last version of each merged run of branch versions. See [lineage.run].
	Branches []int64 `json:"branches,omitempty"`
}

func includesOf(version *table.Snapshot) (all includes) {
	_ = json.Unmarshal([]byte(summaryOf(version)[includesKey]), &all) // most versions have none
	if version != nil && branchOf(version) == Main {
		all.Main = version.SequenceNumber
	}
	return all
}

// versionSet holds versions by their sequence numbers.
type versionSet map[int64]*table.Snapshot

func (s versionSet) newestFirst() []*table.Snapshot {
	return slices.SortedFunc(maps.Values(s), func(a, b *table.Snapshot) int { return cmp.Compare(b.SequenceNumber, a.SequenceNumber) })
}

func (s versionSet) has(version *table.Snapshot) bool {
	return version != nil && s[version.SequenceNumber] != nil
}

func (s versionSet) overlaps(other versionSet) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s)), other.has)
}

func (s versionSet) without(other versionSet) versionSet {
	rest := maps.Clone(s)
	maps.DeleteFunc(rest, func(_ int64, version *table.Snapshot) bool { return other.has(version) })
	return rest
}

// lineage is the graph of a table's versions, on all its branches.
type lineage struct {
	meta     table.Metadata
	versions versionSet
	// current is main's version, or nil.
	current *table.Snapshot
}

func lineageOf(meta table.Metadata) lineage {
	meta = lake.Unbranched(meta)
	l := lineage{meta, versionSet{}, currentVersion(meta)}
	for _, version := range versionSnapshots(meta) {
		l.versions[version.SequenceNumber] = version
	}
	return l
}

func (l lineage) isCurrent(version *table.Snapshot) bool {
	return version != nil && l.current != nil && version.SnapshotID == l.current.SnapshotID
}

// merged returns the version that a merge took in, or nil.
func (l lineage) merged(version *table.Snapshot) *table.Snapshot {
	return l.meta.SnapshotByID(mergedSnapshot(version))
}

// run returns a version of a branch and its direct ancestors on the same branch. One branch name can have several runs,
// because a branch can be rolled back, or deleted and created again.
func (l lineage) run(last *table.Snapshot) versionSet {
	run := versionSet{}
	for v := last; v != nil && branchOf(v) != Main && branchOf(v) == branchOf(last); v = parentVersion(l.meta, v) {
		run[v.SequenceNumber] = v
	}
	return run
}

// branchWork returns the versions made on branches other than main whose changes a version contains, including itself.
func (l lineage) branchWork(version *table.Snapshot) versionSet {
	work := l.run(version)
	for _, sequence := range includesOf(version).Branches {
		maps.Copy(work, l.run(l.versions[sequence]))
	}
	return work
}

// held returns the versions that existing branches depend on. These are their own versions, including rolled-back ones, and
// the versions of main that they started from or merged.
func (l lineage) held() versionSet {
	held := versionSet{}
	var hold func(*table.Snapshot)
	hold = func(version *table.Snapshot) {
		if version == nil || held.has(version) {
			return
		}
		if held[version.SequenceNumber] = version; branchOf(version) != Main {
			hold(parentVersion(l.meta, version))
			hold(l.merged(version))
		}
	}
	for name, head := range lake.Branches(l.meta) {
		hold(versionOfHead(l.meta, name, head))
		for _, r := range recordedRollbacks(l.meta, name) {
			hold(l.meta.SnapshotByName(r.From))
		}
	}
	return held
}

// sharedMain returns the sequence number of the version of main that a and b both descend from, or zero. If main was rolled
// back after a branch started, the result is still the branch's starting point. Merging the branch into main then brings
// only the branch's own work, and merging main into the branch brings the rollback.
func (l lineage) sharedMain(a, b *table.Snapshot) int64 {
	switch ours, theirs := includesOf(a).Main, includesOf(b).Main; {
	case ours == 0 || theirs == 0:
		return 0
	case l.isCurrent(a):
		return theirs
	case l.isCurrent(b):
		return ours
	default:
		return min(ours, theirs)
	}
}

// noBase stands for a merge base that no version has the rows of.
const noBase = -1

// bases returns the sequence numbers of the merge bases of a and b: the newest versions that both contain. There are several
// after a criss-cross merge, in which each side merged the same two lines of work separately.
func (l lineage) bases(a, b *table.Snapshot) (bases []int64) {
	ours, theirs, main := l.branchWork(a), l.branchWork(b), l.sharedMain(a, b)
	// If a rollback of main undid its merge of the branch, the branch's work must be merged again.
	undone := versionSet{}
	if l.isCurrent(a) {
		undone = l.run(b).without(ours)
	} else if l.isCurrent(b) {
		undone = l.run(a).without(theirs)
	}
	for l.branchWork(l.versions[main]).overlaps(undone) {
		// An older base is true only if it lacks nothing but that work. Otherwise the rest of what was rolled back would return.
		parent := parentVersion(l.meta, l.versions[main])
		if parent == nil || !undone.has(l.merged(l.versions[main])) {
			return []int64{noBase}
		}
		main = parent.SequenceNumber
	}
	covered := l.branchWork(l.versions[main])
	for _, version := range ours.newestFirst() {
		if theirs.has(version) && !covered.has(version) {
			bases = append(bases, version.SequenceNumber)
			maps.Copy(covered, l.branchWork(version))
		}
	}
	if main != 0 && !slices.ContainsFunc(bases, func(base int64) bool { return includesOf(l.versions[base]).Main == main }) {
		bases = slices.Insert(bases, 0, main)
	}
	return bases
}

// includesNext computes the [includes] of a new version on a branch from its two parents. Either may be nil.
func includesNext(meta table.Metadata, branch string, parent, merged *table.Snapshot) includes {
	next := includes{Main: includesOf(parent).Main}
	if branch == Main && merged == nil && len(includesOf(parent).Branches) == 0 {
		return includes{}
	}
	l := lineageOf(meta)
	work := l.branchWork(parent)
	if merged != nil {
		if theirs := includesOf(merged).Main; theirs != 0 && theirs != l.sharedMain(parent, merged) {
			next.Main = theirs
		}
		// Merge the two sets of versions three-way. If the base has a version that one side lacks, a rollback of main removed it.
		base, theirs := versionSet{}, l.branchWork(merged)
		for _, sequence := range l.bases(parent, merged) {
			maps.Copy(base, l.branchWork(l.versions[sequence]))
		}
		maps.DeleteFunc(base, func(_ int64, v *table.Snapshot) bool { return work.has(v) && theirs.has(v) })
		maps.Copy(work, theirs)
		maps.DeleteFunc(work, func(_ int64, v *table.Snapshot) bool { return base.has(v) })
	}
	listed := versionSet{}
	if branch == Main {
		next.Main = 0
	} else if parent != nil && branchOf(parent) == branch {
		listed = l.run(parent)
	}
	for _, version := range work.newestFirst() {
		// A deleted branch's run stays listed until it is pruned, because a rollback can put a branch on it again.
		if !listed.has(version) {
			maps.Copy(listed, l.run(version))
			next.Branches = append(next.Branches, version.SequenceNumber)
		}
	}
	return next
}

// keepForBranches adds to kept the snapshots of the branches, and those that their next merges will need.
func keepForBranches(meta table.Metadata, kept map[int64]bool) {
	l := lineageOf(meta)
	needed := l.held()
	for name, head := range lake.Branches(meta) {
		for _, base := range l.bases(l.current, versionOfHead(meta, name, head)) {
			version := l.versions[base]
			if version == nil {
				continue
			}
			// Only all of main's snapshots since the base show whether both sides share another engine's commit.
			if needed[base] = version; isFromOtherEngine(meta, name) || l.sharedCommit(version, meta.CurrentSnapshot(), head) != nil {
				maps.Copy(needed, l.since(version, meta.CurrentSnapshot()))
			}
		}
	}
	for _, version := range needed {
		kept[version.SnapshotID] = true
	}
}

// keepWholeRuns adds to kept the merged runs that it has a part of. [includes] lists a run by its last version, so without that one
// the others would count as unmerged.
func keepWholeRuns(meta table.Metadata, kept map[int64]bool) {
	l := lineageOf(meta)
	needed := maps.Clone(l.versions)
	maps.DeleteFunc(needed, func(_ int64, version *table.Snapshot) bool { return !kept[version.SnapshotID] })
	for count := 0; count != len(needed); {
		count = len(needed)
		lasts := map[int64]bool{}
		for _, version := range needed {
			kept[version.SnapshotID] = true
			for _, last := range includesOf(version).Branches {
				lasts[last] = true
			}
		}
		for last := range lasts {
			if run := l.run(l.versions[last]); run.overlaps(needed) {
				maps.Copy(needed, run)
			}
		}
	}
}
