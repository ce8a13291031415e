package history

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/table"
)

// Some engines delete every file that Iceberg does not know of, records included. So a version's
// summary also holds a backup of its record: whole, or as the difference from its parent's.
const (
	backupKey     = "firn.backup"
	backupDiffKey = "firn.backup-diff"
	// backupProperty, followed by a snapshot id, names the table property that holds the whole backup of a
	// version whose parent was pruned.
	backupProperty = "firn.backup."
	// largestBackup limits what one version adds to the metadata. Past it, the assets are left out.
	largestBackup = 1 << 20
)

// backup is a record, or the difference between two.
type backup struct {
	// Set holds the record's JSON members other than the assets, with null for a removed member. Appended
	// holds the new elements of lists that only grew.
	Set      map[string]json.RawMessage `json:"set,omitempty"`
	Appended map[string]json.RawMessage `json:"appended,omitempty"`
	// Assets has null for a removed asset.
	Assets map[string]*Asset `json:"assets,omitempty"`
	// Partial means that assets were left out.
	Partial bool `json:"partial,omitempty"`
}

func backupOf(r *Record) *backup {
	b, rest := &backup{Assets: make(map[string]*Asset, len(r.Assets))}, *r
	rest.Assets, rest.Base, rest.Removed = nil, "", nil
	_ = json.Unmarshal([]byte(JSONText(rest)), &b.Set) // it was just encoded
	delete(b.Set, "assets")
	for key, asset := range r.Assets {
		b.Assets[key] = &asset
	}
	return b
}

// since returns the difference from another whole backup.
func (b *backup) since(base *backup) *backup {
	d := &backup{Set: map[string]json.RawMessage{}, Appended: map[string]json.RawMessage{}, Assets: map[string]*Asset{}}
	for key := range base.Set {
		d.Set[key] = nil
	}
	for key, value := range b.Set {
		delete(d.Set, key)
		start, isList := bytes.CutSuffix(base.Set[key], []byte("]"))
		if end, grew := bytes.CutPrefix(value, slices.Concat(start, []byte(","))); isList && grew {
			d.Appended[key] = slices.Concat([]byte("["), end)
		} else if !bytes.Equal(value, base.Set[key]) {
			d.Set[key] = value
		}
	}
	for key := range base.Assets {
		if b.Assets[key] == nil {
			d.Assets[key] = nil
		}
	}
	for key, asset := range b.Assets {
		if !reflect.DeepEqual(asset, base.Assets[key]) {
			d.Assets[key] = asset
		}
	}
	return d
}

// apply is the inverse of [backup.since].
func (b *backup) apply(d *backup) {
	maps.Copy(b.Set, d.Set)
	for key, end := range d.Appended {
		b.Set[key] = slices.Concat(bytes.TrimSuffix(b.Set[key], []byte("]")), []byte(","), bytes.TrimPrefix(end, []byte("[")))
	}
	if b.Partial = b.Partial || d.Partial; d.Partial { // any asset may have changed
		clear(b.Assets)
	}
	for key, asset := range d.Assets {
		if b.Assets[key] = asset; asset == nil {
			delete(b.Assets, key)
		}
	}
}

func (b *backup) encode() string {
	text := encodeInline(b)
	if len(text) > largestBackup {
		return encodeInline(backup{Set: b.Set, Appended: b.Appended, Partial: true})
	}
	return text
}

func (b *backup) record() (*Record, error) {
	r := &Record{}
	if err := json.Unmarshal([]byte(JSONText(b.Set)), r); err != nil {
		return nil, err
	}
	r.Assets, r.FromPortolan = make(map[string]Asset, len(b.Assets)), r.Portolan
	for key, asset := range b.Assets {
		r.Assets[key] = *asset
	}
	r.fillNames()
	return r, nil
}

// backUp puts the record's backup in the summary of its snapshot.
func (r *Record) backUp(summary map[string]string) {
	whole := backupOf(r)
	if r.backedUp == nil {
		summary[backupKey] = whole.encode()
	} else {
		summary[backupDiffKey] = whole.since(r.backedUp).encode()
	}
	r.backedUp = whole
}

// backupChain lists the backups that make up a version's, the whole one first. It is empty if one is missing.
func backupChain(meta table.Metadata, version *table.Snapshot) (chain []string) {
	props := meta.Properties()
	for ; version != nil; version = parentVersion(meta, version) {
		summary := summaryOf(version)
		for _, whole := range []string{summary[backupKey], props[backupProperty+strconv.FormatInt(version.SnapshotID, 10)]} {
			if whole != "" {
				chain = append(chain, whole)
				slices.Reverse(chain)
				return chain
			}
		}
		if chain = append(chain, summary[backupDiffKey]); summary[backupDiffKey] == "" {
			break
		}
	}
	return nil
}

// readBackup returns nil if the version has no backup.
func readBackup(meta table.Metadata, version *table.Snapshot) (*backup, error) {
	chain := backupChain(meta, version)
	if len(chain) == 0 {
		return nil, nil
	}
	whole := &backup{Set: map[string]json.RawMessage{}, Assets: map[string]*Asset{}}
	for _, text := range chain {
		var next backup
		if err := decodeInline(text, &next); err != nil {
			return nil, fmt.Errorf("the backup of the record of version %s is damaged: %w", NumberOf(version), err)
		}
		whole.apply(&next)
	}
	return whole, nil
}

// backupsAfterPrune returns the table properties that keep the backups whole when only some
// snapshots stay, and those that are no longer needed.
func backupsAfterPrune(meta table.Metadata, kept map[int64]bool) (set map[string]string, stale []string, err error) {
	set = map[string]string{}
	for _, version := range versionSnapshots(meta) {
		parent := parentVersion(meta, version)
		if !kept[version.SnapshotID] || summaryOf(version)[backupDiffKey] == "" || parent == nil || kept[parent.SnapshotID] {
			continue
		}
		whole, err := readBackup(meta, version)
		if err != nil {
			return nil, nil, err
		}
		if whole != nil {
			set[backupProperty+strconv.FormatInt(version.SnapshotID, 10)] = whole.encode()
		}
	}
	for key := range meta.Properties() {
		if text, isBackup := strings.CutPrefix(key, backupProperty); isBackup {
			if id, _ := strconv.ParseInt(text, 10, 64); !kept[id] {
				stale = append(stale, key)
			}
		}
	}
	return set, stale, nil
}
