package history

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/format/source"
)

// Seen says which changes of other engines a working file has.
type Seen struct {
	// Version names the version that the file is from. Sequence, if set, is that of the snapshot that it was written from.
	Version  string
	Sequence int64
	// Mark is the Rows of the asset's [Mark] in that state. Unmarked means that it was not noted.
	Mark     uint64
	Unmarked bool
	// Names is that of the file's [Origin], if the index holds that.
	Names FieldNames
	// Columns names the file's columns, apart from those that the asset was added with. If it is nil or fails, the file may have any.
	Columns func() ([]string, error)
}

// matches reports whether a file of an asset of the view has the changes that a mark stands for, as far as its columns go.
func (v *View) matches(key string, seen Seen, mark Mark) bool {
	if !seen.Unmarked && seen.Mark == mark.Rows || seen.Sequence == 0 && mark.Rows == 0 {
		return true
	} else if seen.Sequence != 0 || mark.File {
		return false
	}
	names := v.FileColumns(key, seen)
	return names != nil && !slices.ContainsFunc(v.columnsNow(mark.Fields), func(field iceberg.NestedField) bool { return slices.Contains(names, field.Name) })
}

// SeenBy opens the state of the table whose rows a file holds, given that the file is based on the asset's checksum in v. The result
// is v itself if other engines have made no difference to the file, and nil if they may have and no such state is kept. The asset has
// the same key there.
func (v *View) SeenBy(ctx context.Context, key string, seen Seen) (*View, error) {
	if v.Table == nil || v.FromPortolan || v.Assets[key].Format == "" {
		return v, nil
	}
	if mark, err := v.MarkOf(ctx, key); err != nil || v.matches(key, seen, mark) {
		return v, err
	}
	if seen.Unmarked && v.Snapshot != nil && v.Snapshot.SequenceNumber == seen.Sequence {
		return v, nil
	}
	then, err := v.findSeen(ctx, key, seen)
	if err != nil || then == nil {
		return nil, err
	}
	was := then.keyOf(v.Assets[key], key)
	if was == key {
		return then, nil
	}
	renamed := *then
	renamed.Record = then.Record.Clone()
	renamed.Assets = renamed.Record.Assets
	renamed.Assets[key] = then.Assets[was]
	delete(renamed.Assets, was)
	return &renamed, nil
}

// findSeen looks for a kept state in which an asset has its checksum in v, and the mark that a file has.
func (v *View) findSeen(ctx context.Context, key string, seen Seen) (*View, error) {
	meta, asset := v.Table.Metadata(), v.Assets[key]
	// try returns a state if it is the one, and the asset's key there if it has the checksum.
	try := func(version, last *table.Snapshot) (found *View, name string, err error) {
		if NumberOf(version) == "" || last == nil {
			return nil, "", nil
		}
		state, err := v.stateAt(ctx, version, last)
		if err != nil {
			return nil, "", err
		}
		if name = state.keyOf(asset, key); name == "" {
			return nil, "", nil
		}
		mark, err := state.MarkOf(ctx, name)
		if err == nil && (v.matches(key, seen, mark) || last.SequenceNumber == seen.Sequence && state.hasFields(seen.Names)) {
			found = state
		}
		return found, name, err
	}
	named, written := meta.SnapshotByName(seen.Version), snapshotNumbered(meta, seen.Sequence)
	if found, _, err := try(cmp.Or(versionUnder(meta, written), named), written); found != nil || err != nil {
		return found, err
	}
	// The newest version is the best base, because it has the most migrations in common with v.
	var child *table.Snapshot
	version := v.versionSnapshot()
	for name := key; version != nil; child, version = version, parentVersion(meta, version) {
		if child != nil && leavesAsItWas(child, version, name) {
			continue
		}
		found, was, err := try(version, version)
		if found != nil || err != nil {
			return found, err
		} else if name = was; name == "" {
			break
		}
	}
	// Without marks, only the version that read the file is known to have its rows.
	if child != nil && mergedSnapshot(child) == 0 && v.matches(key, seen, Mark{}) && (version != nil || !parentWasPruned(meta, child)) {
		if state, err := v.stateAt(ctx, child, child); err != nil || state.Record.lacksMarks() {
			return state, err
		}
	}
	found, _, err := try(named, named)
	return found, err
}

// hasFields reports whether the view has all these fields. Other engines change columns without a snapshot, so a file may be from
// a snapshot and yet have other columns.
func (v *View) hasFields(names FieldNames) bool {
	for id := range names.Map() {
		if _, has := v.StoredSchema.FindFieldByID(id); !has && id > 0 {
			return false
		}
	}
	return true
}

// leavesAsItWas reports whether its summary shows that a version has an asset just as its parent did.
func leavesAsItWas(version, parent *table.Snapshot, key string) bool {
	follows := version.ParentSnapshotID != nil && *version.ParentSnapshotID == parent.SnapshotID
	return follows && mergedSnapshot(version) == 0 && !slices.Contains(versionOf(version, nil).Changes, key)
}

// keyOf returns the key of an asset in the view, or "" unless it has the same checksum there. It tries the likely key first.
func (v *View) keyOf(asset Asset, likely string) string {
	key := likely
	if v.Assets[key].Digest() != asset.Digest() {
		key = KeysByID(v.Assets)[asset.ID]
	}
	if v.Assets[key].Digest() != asset.Digest() {
		return ""
	}
	return key
}

// snapshotNumbered returns the snapshot with a sequence number, or nil.
func snapshotNumbered(meta table.Metadata, sequence int64) *table.Snapshot {
	all := meta.Snapshots()
	if at := slices.IndexFunc(all, func(s table.Snapshot) bool { return s.SequenceNumber == sequence }); at >= 0 && sequence != 0 {
		return &all[at]
	}
	return nil
}

// OutsideEditsSince returns the ids of the assets whose marks may differ from those at the snapshot with a sequence number.
func (h *Head) OutsideEditsSince(ctx context.Context, sequence int64) (map[string]bool, error) {
	meta, edited := h.Txn.Base(), map[string]bool{}
	if head := meta.CurrentSnapshot(); sequence == 0 || h.Version == nil || head != nil && head.SequenceNumber == sequence {
		return edited, nil
	}
	then := &View{} // if that snapshot is gone, only an asset without a mark is safe
	if last := snapshotNumbered(meta, sequence); last != nil {
		var err error
		now := versionView("", h.Txn.Table(), h.Version, h.Record)
		if then, err = now.stateAt(ctx, cmp.Or(versionUnder(meta, last), h.Version), last); err != nil {
			return nil, err
		}
	}
	for key, asset := range h.Record.Assets {
		mark, err := then.MarkOf(ctx, key)
		if err != nil {
			return nil, err
		}
		edited[asset.ID] = mark.Rows != asset.Outside.Rows
	}
	return edited, nil
}

// FileColumns names the top-level columns that an add of an asset's file would write. It returns nil if that may be any.
func (v *View) FileColumns(key string, seen Seen) (names []string) {
	if seen.Columns == nil {
		return nil
	}
	given, err := seen.Columns()
	if err != nil {
		return nil
	}
	ids := slices.Clone(v.Assets[key].Fields)
	for _, field := range v.Schema.Fields() {
		for _, known := range append([]string{field.Name}, v.Record.FormerNames[field.ID]...) {
			if slices.ContainsFunc(given, func(name string) bool {
				return strings.EqualFold(name, known) || source.ShortNameID(name, known) == field.ID
			}) {
				ids = append(ids, field.ID)
			}
		}
	}
	for _, field := range v.columnsNow(ids) {
		names = append(names, field.Name)
	}
	return names
}

// stateAt opens a version with the commits of other engines up to last. It remembers a few results, because thousands of
// assets may ask for the same one.
func (v *View) stateAt(ctx context.Context, version, last *table.Snapshot) (*View, error) {
	const remembered = 16
	l := v.Listing
	l.statesMu.Lock()
	defer l.statesMu.Unlock()
	if state := l.states[last.SnapshotID]; state != nil {
		return state, nil
	}
	state, err := v.At(ctx, version.SnapshotID)
	if err == nil && last.SnapshotID != version.SnapshotID {
		state, err = state.WithOutsideCommits(ctx, last)
	}
	if err != nil {
		return nil, err
	}
	if l.states == nil || len(l.states) == remembered {
		l.states = map[int64]*View{}
	}
	l.states[last.SnapshotID] = state
	return state, nil
}
