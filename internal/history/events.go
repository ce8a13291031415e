package history

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
)

// rollbacksProperty lists a table's rollbacks. They are recorded here because a rollback makes no snapshot, and snapshot
// expiry truncates Iceberg's snapshot log.
const rollbacksProperty = "firn.rollbacks"

// Rollback is a time when a kept version was made the current one.
type Rollback struct {
	Time   time.Time `json:"time"`
	Author string    `json:"author,omitempty"`
	From   string    `json:"from"`
	To     string    `json:"to"`
}

type storedRollback struct {
	Rollback
	// Snapshot is the snapshot id of To. After is the table's last sequence number at the time, which orders
	// the rollback among the versions.
	Snapshot int64 `json:"snapshot_id,string"`
	After    int64 `json:"after_sequence_number"`
}

// rollbacksOf lists the recorded rollbacks, and those that only the snapshot log shows, oldest first.
func rollbacksOf(meta table.Metadata) []storedRollback {
	all := recordedRollbacks(meta, Main) // a [lake.Branch] has its own properties under main's names
	type move struct{ from, to string }
	recorded := map[move]int{}
	for _, r := range all {
		recorded[move{r.From, r.To}]++
	}
	// Expiry drops the oldest log entries, and older rollbacks were not recorded, so match the two lists from the newest end.
	for _, r := range slices.Backward(loggedRollbacks(meta)) {
		if recorded[move{r.From, r.To}]--; recorded[move{r.From, r.To}] < 0 {
			all = append(all, r)
		}
	}
	slices.SortStableFunc(all, func(a, b storedRollback) int { return cmp.Or(cmp.Compare(a.After, b.After), a.Time.Compare(b.Time)) })
	return all
}

func recordedRollbacks(meta table.Metadata, branch string) (all []storedRollback) {
	_ = json.Unmarshal([]byte(meta.Properties()[rollbacksProperty+propertySuffix(branch)]), &all) // most tables have none
	return all
}

// loggedRollbacks finds where the snapshot log returns to a version. Firn 0.1.0 and other engines leave no other trace.
func loggedRollbacks(meta table.Metadata) (all []storedRollback) {
	var from string
	var after int64
	for entry := range meta.SnapshotLogs() {
		to := meta.SnapshotByID(entry.SnapshotID)
		if to == nil {
			continue
		}
		if number := NumberOf(to); number != "" {
			if from != "" && from != number && to.SequenceNumber <= after {
				all = append(all, storedRollback{Rollback{Time: time.UnixMilli(entry.TimestampMs).UTC(), From: from, To: number}, to.SnapshotID, after})
			}
			from = number
		}
		after = max(after, to.SequenceNumber)
	}
	return all
}

// noteRollback records a rollback in the commit that makes it.
func noteRollback(ctx context.Context, txn *lake.Txn, from, to *table.Snapshot) error {
	if from != nil && from.SnapshotID == to.SnapshotID {
		return nil
	}
	r := Rollback{Time: time.Now().UTC().Truncate(time.Millisecond), Author: Author(ctx, ""), From: NumberOf(from), To: NumberOf(to)}
	all := append(rollbacksOf(txn.Base()), storedRollback{r, to.SnapshotID, txn.Base().LastSequenceNumber()})
	return setBranchProperty(txn, txn.Branch(), rollbacksProperty, JSONText(all))
}

// rollbacksAfterPrune returns the rollbacks that came after the oldest version that a prune keeps.
func rollbacksAfterPrune(meta table.Metadata, kept map[int64]bool) []storedRollback {
	versions := slices.DeleteFunc(versionsOnBranch(meta), func(version *table.Snapshot) bool { return !kept[version.SnapshotID] })
	return slices.DeleteFunc(rollbacksOf(meta), func(r storedRollback) bool { return len(versions) == 0 || r.After < versions[0].SequenceNumber })
}

// Event is a time when a version became the current one: it was made, or rolled back to.
type Event struct {
	// Version is that version. If it was pruned since a rollback to it, it has only its number.
	Version  Version
	Rollback *Rollback
	// Parent is the version that a new one was built on. It is nil for the first version, and if the parent
	// was pruned, in which case Pruned is set.
	Parent *Version
	Pruned bool

	sequence int64
}

func (e Event) time() time.Time {
	if e.Rollback != nil {
		return e.Rollback.Time
	}
	return e.Version.Created
}

// EventsOf describes a history that has no rollbacks, from its versions.
func EventsOf(versions []Version) []Event {
	events := make([]Event, len(versions))
	for i, version := range versions {
		if events[i].Version = version; i > 0 {
			events[i].Parent = &versions[i-1]
		}
	}
	return events
}

// Events lists all that happened to the view's collection on its branch, oldest first. It reads no file.
func (v *View) Events() []Event {
	meta := v.Table.Metadata()
	current, events := currentVersion(meta), EventsOf(earlierVersions(meta))
	for i, snapshot := range versionsOnBranch(meta) {
		e := Event{Version: versionOf(snapshot, current), Pruned: parentWasPruned(meta, snapshot), sequence: snapshot.SequenceNumber}
		if parent := parentVersion(meta, snapshot); parent != nil {
			e.Parent = new(versionOf(parent, current))
		} else if i == 0 && len(events) > 0 && !e.Pruned {
			e.Parent = new(events[len(events)-1].Version)
		}
		events = append(events, e)
	}
	for _, r := range rollbacksOf(meta) {
		e := Event{Version: Version{Number: r.To}, Rollback: &r.Rollback, sequence: r.After}
		if snapshot := meta.SnapshotByID(r.Snapshot); snapshot != nil {
			e.Version = versionOf(snapshot, current)
		} else {
			e.Pruned = true
		}
		events = append(events, e)
	}
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Compare(a.sequence, b.sequence) })
	return events
}

// VersionAt returns the version that was current at a time. It fails with [ErrNoVersion] if there
// was none, or a prune has taken the answer.
func VersionAt(id string, events []Event, when time.Time) (Version, error) {
	at := len(events) - 1
	for at >= 0 && events[at].time().After(when) {
		at--
	}
	moment := when.UTC().Format(time.DateTime) + " UTC"
	switch {
	case len(events) == 0:
		return Version{}, fmt.Errorf("%w: %s has none", ErrNoVersion, id)
	case at < 0 && !events[0].Pruned:
		return Version{}, fmt.Errorf("%w: %s had none at %s; its first was made at %s UTC", ErrNoVersion, id, moment, events[0].time().UTC().Format(time.DateTime))
	case at >= 0 && events[at].Rollback != nil && events[at].Pruned:
		return Version{}, fmt.Errorf("%w: at %s %s was at %s, which has been pruned", ErrNoVersion, moment, id, events[at].Version.Number)
	case at < 0 || at+1 < len(events) && !events[at+1].follows(events[at].Version):
		return Version{}, fmt.Errorf("%w: the history of %s at %s has been pruned; 'firn log %[2]s' shows what is left", ErrNoVersion, id, moment)
	}
	return events[at].Version, nil
}

// follows reports whether a version was still the current one when the event came.
func (e Event) follows(v Version) bool {
	if e.Rollback != nil {
		return e.Rollback.From == v.Number
	}
	return e.Parent != nil && e.Parent.Number == v.Number
}
