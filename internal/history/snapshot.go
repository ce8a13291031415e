package history

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/iceberg/scan"
)

// Breaks reports whether a change makes a version major. A widening cannot be undone, but it
// breaks no reader.
func Breaks(c change.Change) bool {
	return c.Risk() == change.Breaking || c.Risk() == change.Destructive
}

// StageVersion adds a version to a transaction that has its schema and layout: the snapshot,
// its record and its tag. Of the version it uses the number, message, author, changes and breaking flag.
func StageVersion(ctx context.Context, txn *lake.Txn, next *Record, version Version, files lake.SnapshotChange) (Version, error) {
	if txn.Branch() != "" {
		if err := checkBranchPoint(txn.Table(), txn.Branch()); err != nil {
			return version, err
		}
	}
	if schema := txn.Metadata().CurrentSchema(); schema.ID == unsavedSchemaID {
		if err := txn.SetSchema(schema); err != nil {
			return version, err
		}
	}
	meta := txn.Metadata()
	next.SpecID, next.SortOrderID, next.Retired = meta.DefaultPartitionSpec(), meta.DefaultSortOrder(), properties.Retired(meta.Properties())
	given := files.Summary
	files.Summary = portolanSummary(version, next.ToView("", meta.CurrentSchema()))
	maps.Copy(files.Summary, given)
	files.Summary[assetCountKey] = strconv.Itoa(len(next.Assets))
	if noteParents(txn, next, version, files.Summary); txn.Branch() != "" {
		delete(files.Summary, versionKey) // or Portolan would take it for a version of main
		files.Summary[branchVersionKey] = version.Number
	}
	if given[CreatedKey] == "" { // a copied version keeps its original author
		version.Author = Author(ctx, version.Author)
	}
	if version.Author != "" {
		files.Summary[authorKey] = version.Author
	}
	if rows := version.Rows; rows != nil {
		files.Summary[addedKey], files.Summary[removedKey], files.Summary[changedKey] = fmt.Sprint(rows.Added), fmt.Sprint(rows.Removed), fmt.Sprint(rows.Changed)
	}
	files.Complete = func(snapshot *table.Snapshot) (err error) {
		if next.Rows, err = countRows(ctx, txn.Table(), snapshot); err == nil {
			err = next.store(ctx, txn, snapshot.Summary.Properties)
		}
		return err
	}
	snapshot, err := txn.AddSnapshot(ctx, files)
	if err != nil {
		return version, err
	}
	props := versionProperties(version.Number, next)
	props[highestProperty] = version.Number
	err = errors.Join(txn.Tag(version.Number, snapshot.SnapshotID), txn.SetProperties(props))
	if txn.Branch() != "" {
		err = errors.Join(err, setBranchProperty(txn, txn.Branch(), versionProperty, version.Number), showColumnsOfBranch(txn))
	}
	return versionOf(snapshot, snapshot), err
}

// noteParents says in a new version's summary what it was built on.
func noteParents(txn *lake.Txn, next *Record, version Version, summary map[string]string) {
	meta := txn.Metadata()
	parent, merged := currentVersion(meta), meta.SnapshotByID(version.Merges)
	if summary[parentsKey] = ""; parent != nil {
		summary[parentsKey] = strconv.FormatInt(parent.SnapshotID, 10)
	}
	if version.Merges != 0 {
		summary[parentsKey] += "," + strconv.FormatInt(version.Merges, 10)
		summary[mergesKey], next.backedUp = NumberOf(merged), nil // the record may come from either parent
	}
	if others := includesNext(meta, cmp.Or(txn.Branch(), Main), parent, merged); others.Main != 0 || len(others.Branches) > 0 {
		summary[includesKey] = JSONText(others)
	}
}

// versionProperties returns the table properties that describe the current version.
func versionProperties(number string, r *Record) map[string]string {
	return map[string]string{versionProperty: number, MigrationsProperty: JSONText(append([]string{}, r.Migrations...))}
}

// EarlierHistory is the value of [EarlierProperty] for some versions.
func EarlierHistory(versions []Version) string {
	versions = slices.Clone(versions)
	for i := range versions {
		versions[i].Current, versions[i].SnapshotID = false, 0
	}
	return JSONText(versions)
}

// JSONText encodes a value as JSON. The value must consist of strings, numbers and times, so that encoding cannot fail.
func JSONText(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// countRows returns a snapshot's exact number of rows, which means reading its delete files if it has any.
func countRows(ctx context.Context, tbl *table.Table, snapshot *table.Snapshot) (rows int64, err error) {
	total, known := lake.SummaryCount(snapshot, "total-records")
	if deletes, _ := lake.SummaryCount(snapshot, "total-delete-files"); known && deletes == 0 {
		return total, nil
	}
	scan, err := scan.New(ctx, tbl, snapshot)
	if err != nil {
		return 0, err
	}
	defer scan.Close()
	return scan.Count(ctx)
}
