package history

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
)

// The summary of a version's snapshot has Portolan's six keys and our own.
const (
	versionKey       = properties.VersionKey
	branchVersionKey = properties.BranchVersionKey
	includesKey      = "firn.includes"
	mergesKey        = "firn.merges"
	breakingKey      = "portolake.breaking"
	messageKey       = "portolake.message"
	assetsKey        = "portolake.assets"
	schemaKey        = "portolake.schema"
	changesKey       = "portolake.changes"
	recordKey        = "firn.record"
	assetCountKey    = "firn.asset-count"
	authorKey        = "firn.author"
	parentsKey       = "firn.parents"
	addedKey         = "firn.rows-added"
	removedKey       = "firn.rows-removed"
	changedKey       = "firn.rows-changed"
	CreatedKey       = "firn.created" // only on a copy of a version made elsewhere

	MergedRemoteKey = "firn.merged-remote" // only on a version that a pull merged
)

func summaryOf(snapshot *table.Snapshot) iceberg.Properties {
	if snapshot == nil || snapshot.Summary == nil {
		return nil
	}
	return snapshot.Summary.Properties
}

// NumberOf returns the number of the version that a snapshot is, its name if it was made on a branch,
// or "" for another engine's.
func NumberOf(snapshot *table.Snapshot) string {
	summary := summaryOf(snapshot)
	return cmp.Or(summary[versionKey], summary[branchVersionKey])
}

// versionSnapshots lists the snapshots that are versions, on any branch, oldest first.
func versionSnapshots(meta table.Metadata) []*table.Snapshot {
	var versions []*table.Snapshot
	all := meta.Snapshots()
	for i := range all {
		if NumberOf(&all[i]) != "" {
			versions = append(versions, &all[i])
		}
	}
	slices.SortStableFunc(versions, func(a, b *table.Snapshot) int {
		return cmp.Or(cmp.Compare(a.SequenceNumber, b.SequenceNumber), cmp.Compare(a.TimestampMs, b.TimestampMs))
	})
	return versions
}

func parentSnapshot(meta table.Metadata, snapshot *table.Snapshot) *table.Snapshot {
	if snapshot.ParentSnapshotID == nil {
		return nil
	}
	return meta.SnapshotByID(*snapshot.ParentSnapshotID)
}

// parentVersion is the version that a version was built on, or nil if there was none or it was
// pruned. The summary names it, since other engines' expiry can cut the line of snapshots between them.
func parentVersion(meta table.Metadata, version *table.Snapshot) *table.Snapshot {
	if parents, recorded := summaryOf(version)[parentsKey]; recorded {
		first, _, _ := strings.Cut(parents, ",")
		id, _ := strconv.ParseInt(first, 10, 64) // the first version has none
		return meta.SnapshotByID(id)
	}
	return nearestVersion(meta, parentSnapshot(meta, version))
}

// mergedSnapshot returns the id of a merge's second parent, or zero.
func mergedSnapshot(version *table.Snapshot) int64 {
	_, second, _ := strings.Cut(summaryOf(version)[parentsKey], ",")
	id, _ := strconv.ParseInt(second, 10, 64)
	return id
}

// nearestVersion is the first version among a snapshot and its ancestors, or nil.
func nearestVersion(meta table.Metadata, from *table.Snapshot) *table.Snapshot {
	for snapshot := range lake.Ancestry(meta, from) {
		if NumberOf(snapshot) != "" {
			return snapshot
		}
	}
	return nil
}

// parentWasPruned reports whether a version was built on one that is gone.
func parentWasPruned(meta table.Metadata, version *table.Snapshot) bool {
	if parentVersion(meta, version) != nil {
		return false
	}
	if parents, recorded := summaryOf(version)[parentsKey]; recorded {
		return parents != "" && parents[0] != ','
	}
	oldest := version
	for snapshot := range lake.Ancestry(meta, version) {
		oldest = snapshot
	}
	return oldest.ParentSnapshotID != nil || oldest.SequenceNumber > 1 // some engines' expiry clears the parent
}

// currentVersion returns the current version of the branch that meta shows. Other engines may have committed on top of it.
func currentVersion(meta table.Metadata) *table.Snapshot {
	return versionOfHead(meta, Main, meta.CurrentSnapshot()) // a [lake.Branch] has its own properties under main's names
}

// versionOfHead is [currentVersion] for any branch.
func versionOfHead(meta table.Metadata, branch string, head *table.Snapshot) *table.Snapshot {
	if version := nearestVersion(meta, head); version != nil {
		return version
	}
	// Another engine may have expired the snapshots that lead to the version, but the version's tag remains.
	if tagged := meta.SnapshotByName(meta.Properties()[versionProperty+propertySuffix(branch)]); NumberOf(tagged) != "" {
		return tagged
	}
	return nil
}

// versionUnder is [versionOfHead] for a snapshot that may be the head of any branch, or of none.
func versionUnder(meta table.Metadata, snapshot *table.Snapshot) *table.Snapshot {
	meta = lake.Unbranched(meta)
	for name, ref := range meta.Refs() {
		if snapshot != nil && ref.SnapshotRefType == table.BranchRef && ref.SnapshotID == snapshot.SnapshotID {
			return versionOfHead(meta, name, snapshot)
		}
	}
	return nearestVersion(meta, snapshot)
}

func versionOf(snapshot, current *table.Snapshot) Version {
	summary := summaryOf(snapshot)
	v := Version{
		Number: NumberOf(snapshot), Merged: summary[mergesKey], Created: time.UnixMilli(snapshot.TimestampMs).UTC(),
		Breaking: summary[breakingKey] == "true", Message: summary[messageKey], Author: summary[authorKey], Changes: []string{},
		Current: current != nil && current.SnapshotID == snapshot.SnapshotID, SnapshotID: snapshot.SnapshotID,
	}
	if created, err := time.Parse(time.RFC3339Nano, summary[CreatedKey]); err == nil {
		v.Created = created
	}
	v.MergedRemote, _ = time.Parse(time.RFC3339Nano, summary[MergedRemoteKey]) // most versions have none
	if added, counted := lake.SummaryCount(snapshot, addedKey); counted {
		v.Rows = &RowCounts{Added: added}
		v.Rows.Removed, _ = lake.SummaryCount(snapshot, removedKey)
		v.Rows.Changed, _ = lake.SummaryCount(snapshot, changedKey)
	}
	// A listing must survive a damaged summary; opening that version reports it.
	_ = json.Unmarshal([]byte(summary[changesKey]), &v.Changes)
	if count, ok := lake.SummaryCount(snapshot, assetCountKey); ok {
		v.AssetCount = int(count)
	} else {
		assets, _ := portolanAssets(snapshot)
		v.AssetCount = len(assets)
	}
	return v
}

// earlierVersions is the history that came from another backend.
func earlierVersions(meta table.Metadata) (versions []Version) {
	_ = json.Unmarshal([]byte(meta.Properties()[EarlierProperty]), &versions) // most tables have none
	return versions
}

// HighestUsed returns the highest version number so far, including pruned versions and users' tags that look like versions.
func HighestUsed(meta table.Metadata) *semver.Version {
	numbers := []string{meta.Properties()[highestProperty]}
	for _, snapshot := range versionSnapshots(meta) {
		numbers = append(numbers, NumberOf(snapshot))
	}
	for _, version := range earlierVersions(meta) {
		numbers = append(numbers, version.Number)
	}
	for name := range meta.Refs() {
		numbers = append(numbers, name)
	}
	return HighestNumber(numbers...)
}

// findVersion finds a version by its number or snapshot id. If Portolan used a number more than once, it prefers the current
// version, and then the newest.
func (b *Tables) findVersion(meta table.Metadata, id, version string) (*table.Snapshot, error) {
	kept := versionSnapshots(meta)
	for _, snapshot := range slices.Backward(append(slices.Clip(kept), currentVersion(meta))) {
		if snapshot != nil && (NumberOf(snapshot) == version || "v"+NumberOf(snapshot) == version || strconv.FormatInt(snapshot.SnapshotID, 10) == version) {
			return snapshot, nil
		}
	}
	if err := b.needHistory("go back to " + version); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(earlierVersions(meta), func(v Version) bool { return v.Number == version }) {
		return nil, fmt.Errorf("%w: %s %s is from the file backend, which kept only its checksums", ErrNoVersion, id, version)
	}
	const listed = 8
	var numbers []string
	kept = versionsOnBranch(meta)
	for _, snapshot := range kept[max(len(kept)-listed, 0):] {
		numbers = append(numbers, NumberOf(snapshot))
	}
	if len(kept) > listed {
		numbers = slices.Insert(numbers, 0, "...")
	}
	numbers = append(numbers, slices.Sorted(maps.Keys(lake.Branches(meta)))...)
	return nil, fmt.Errorf("%w: %s has no version %s; it has %s", ErrNoVersion, id, version, cmp.Or(strings.Join(numbers, ", "), "none"))
}

// schemaOf is the schema that a snapshot was written under.
func schemaOf(meta table.Metadata, snapshot *table.Snapshot) *iceberg.Schema {
	if current := meta.CurrentSchema(); snapshot.SchemaID == nil || *snapshot.SchemaID == current.ID {
		return current
	}
	for _, schema := range meta.Schemas() {
		if schema.ID == *snapshot.SchemaID {
			return schema
		}
	}
	return meta.CurrentSchema()
}
