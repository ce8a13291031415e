package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/iceberg/storage"
)

// Main is the branch that other engines read by default. Only it has version numbers and migrations.
const Main = table.MainBranch

// branchColumnsProperty marks a table that was first written on a branch. Other engines read a branch with the table's
// current schema, so that schema follows the branch until main has a snapshot.
const branchColumnsProperty = "firn.columns-from-branch"

var (
	// ErrBadBranch means that a branch cannot have this name.
	ErrBadBranch = errors.New("not a branch name")
	// ErrOnlyOnMain means that what was asked cannot be done on another branch.
	ErrOnlyOnMain = errors.New("works only on main")
)

var branchName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._/-]{0,99}$`)

// CheckBranchName refuses a name that could be taken for a version, or that would need quoting.
func CheckBranchName(name string) error {
	_, notVersion := semver.NewVersion(name)
	_, notNumber := strconv.ParseFloat(name, 64)
	switch {
	case !branchName.MatchString(name):
		return fmt.Errorf("%q is %w: use up to 100 letters, digits and . _ - /, and start with a letter or digit", name, ErrBadBranch)
	case notNumber == nil && name[0] <= '9', notVersion == nil && strings.Count(name, ".") == 2:
		return fmt.Errorf("%q is %w, because it could be a version; put a word in front", name, ErrBadBranch)
	case strings.EqualFold(name, Main) && name != Main:
		return fmt.Errorf("%q is %w, because it could be taken for %s", name, ErrBadBranch, Main)
	}
	return nil
}

// branchOf names the branch that a version was made on. Such a version is called branch@count.
func branchOf(version *table.Snapshot) string {
	if name, _, found := strings.Cut(summaryOf(version)[branchVersionKey], "@"); found {
		return name
	}
	return Main
}

// versionsOnBranch lists the versions of the branch that meta shows, oldest first. For main, these are all the numbered
// versions. For another branch, they are its current version, any that were rolled back, and their ancestors.
func versionsOnBranch(meta table.Metadata) []*table.Snapshot {
	if lake.BranchName(meta) == "" {
		return slices.DeleteFunc(versionSnapshots(meta), func(version *table.Snapshot) bool { return branchOf(version) != Main })
	}
	heads, led := []*table.Snapshot{currentVersion(meta)}, map[int64]bool{}
	for _, r := range rollbacksOf(meta) {
		heads = append(heads, meta.SnapshotByName(r.From))
	}
	for _, version := range heads {
		for ; version != nil && !led[version.SnapshotID]; version = parentVersion(meta, version) {
			led[version.SnapshotID] = true
		}
	}
	return slices.DeleteFunc(versionSnapshots(meta), func(version *table.Snapshot) bool { return !led[version.SnapshotID] })
}

// branchProperties are the table properties that each branch has for itself.
var branchProperties = []string{versionProperty, rollbacksProperty}

// propertySuffix returns the suffix that makes one of the [branchProperties] specific to a branch.
func propertySuffix(branch string) string {
	if branch == Main || branch == "" {
		return ""
	}
	return "@" + branch
}

// setBranchProperty sets one of the [branchProperties] in the table.
func setBranchProperty(txn *lake.Txn, branch, key, value string) error {
	return txn.Apply(table.NewSetPropertiesUpdate(iceberg.Properties{key + propertySuffix(branch): value}))
}

// NextVersion returns the number of the next version on main, or its name on another branch.
func NextVersion(txn *lake.Txn, breaking bool) string {
	if txn.Branch() == "" {
		return NextNumber(HighestUsed(txn.Metadata()), breaking)
	}
	last := 0
	for _, version := range versionSnapshots(txn.Metadata()) {
		if text, found := strings.CutPrefix(NumberOf(version), txn.Branch()+"@"); found {
			count, _ := strconv.Atoi(text)
			last = max(last, count)
		}
	}
	return fmt.Sprint(txn.Branch(), "@", last+1)
}

// On returns a copy of the tables that reads and changes the given branch.
func (b *Tables) On(branch string) *Tables {
	on := *b
	if on.Branch = branch; branch == Main {
		on.Branch = ""
	}
	return &on
}

// onBranch returns the table as it looks on b.Branch. A table that was created after the branch looks like
// main's current version until the branch first changes it.
func (b *Tables) onBranch(ctx context.Context, tbl *table.Table) (*table.Table, error) {
	meta := lake.Unbranched(tbl.Metadata())
	state := lake.Branch{Metadata: meta, Name: cmp.Or(b.Branch, Main), Head: meta.CurrentSnapshot(), Schema: meta.CurrentSchema(), Props: meta.Properties()}
	if state.Head == nil && state.Props[branchColumnsProperty] != "" {
		state.Schema = blankSchema()
	} else if b.Branch == "" {
		return lake.Showing(tbl, meta, b.Catalog), nil
	}
	if b.Branch == "" {
		return lake.Showing(tbl, state, b.Catalog), nil
	}
	version := currentVersion(meta)
	if ref, found := maps.Collect(meta.Refs())[b.Branch]; found && ref.SnapshotRefType != table.BranchRef {
		return nil, fmt.Errorf("%q is %w here, because collection %s has a tag of that name", b.Branch, ErrBadBranch, idOf(tbl))
	} else if found {
		state.Head = meta.SnapshotByID(ref.SnapshotID)
		version = versionOfHead(meta, b.Branch, state.Head)
	} else if version != nil {
		state.Head = version
	}
	state.Props = cloneMap(state.Props)
	state.Props[rollbacksProperty] = state.Props[rollbacksProperty+propertySuffix(b.Branch)]
	if version != nil {
		store, err := storage.OfTable(ctx, tbl)
		if err != nil {
			return nil, err
		}
		r, err := readRecord(ctx, store, meta, version)
		if err != nil {
			return nil, err
		}
		schema, err := branchSchema(ctx, tbl, version, state.Head)
		if err != nil {
			return nil, err
		}
		state = atVersion(state, version, schema, r)
	}
	return lake.Showing(tbl, state, b.Catalog), nil
}

// atVersion sets a branch's schema and properties to those of a version.
func atVersion(state lake.Branch, version *table.Snapshot, schema *iceberg.Schema, r *Record) lake.Branch {
	state.Schema, state.Props = schema, cloneMap(state.Props)
	maps.Copy(state.Props, versionProperties(NumberOf(version), r))
	if delete(state.Props, properties.RetiredKey); len(r.Retired) > 0 {
		state.Props[properties.RetiredKey] = properties.FormatRetired(r.Retired)
	}
	return state
}

// showColumnsOfBranch makes the branch's schema the table's current one while main is empty. See [branchColumnsProperty].
func showColumnsOfBranch(txn *lake.Txn) error {
	own := lake.Unbranched(txn.Metadata())
	if own.CurrentSnapshot() != nil || own.Properties()[branchColumnsProperty] == "" && !own.CurrentSchema().Equals(blankSchema()) {
		return nil
	}
	return txn.Apply(table.NewSetCurrentSchemaUpdate(txn.Metadata().CurrentSchema().ID), table.NewSetPropertiesUpdate(iceberg.Properties{branchColumnsProperty: "true"}))
}

// blankSchema returns the schema of a new table. Catalogs may renumber fields when they create a table, so it has only one
// column and the others are added afterwards.
func blankSchema() *iceberg.Schema {
	return iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: AssetColumn, Type: iceberg.PrimitiveTypes.String})
}
