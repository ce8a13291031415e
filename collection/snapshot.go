package collection

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/versioned"
)

// breaks reports whether a change makes a version major. A widening cannot be undone, but it
// breaks no reader.
func breaks(c change.Change) bool {
	return c.Risk() == change.Breaking || c.Risk() == change.Destructive
}

// stageVersion adds a version to a transaction that has its schema and layout: the snapshot,
// its record and its tag. Of the version it uses the number, message, changes and breaking flag.
func stageVersion(ctx context.Context, txn *lake.Txn, next *record, version Version, files lake.SnapshotChange) (Version, error) {
	meta := txn.Metadata()
	next.SpecID, next.SortOrderID, next.Retired = meta.DefaultPartitionSpec(), meta.DefaultSortOrder(), properties.Retired(meta.Properties())
	given := files.Summary
	files.Summary = portolanSummary(version, next.view("", meta.CurrentSchema()))
	maps.Copy(files.Summary, given)
	files.Summary[assetCountKey] = strconv.Itoa(len(next.Assets))
	files.Complete = func(snapshot *table.Snapshot) (err error) {
		if next.Rows, err = countRows(ctx, txn.Table(), snapshot); err == nil {
			snapshot.Summary.Properties[recordKey], err = next.store(ctx, txn)
		}
		return err
	}
	snapshot, err := txn.AddSnapshot(ctx, files)
	if err != nil {
		return version, err
	}
	props := mirror(version.Number, next)
	props[highestProperty] = version.Number
	return versionOf(snapshot, snapshot), errors.Join(txn.Tag(version.Number, snapshot.SnapshotID), txn.SetProperties(props))
}

// mirror gives the table properties that follow the current version.
func mirror(number string, r *record) map[string]string {
	return map[string]string{versionProperty: number, versioned.MigrationsProperty: jsonText(append([]string{}, r.Migrations...))}
}

func earlierHistory(versions []Version) string {
	versions = slices.Clone(versions)
	for i := range versions {
		versions[i].Current, versions[i].SnapshotID = false, 0
	}
	return jsonText(versions)
}

// jsonText is for values made of strings, numbers and times, which always encode.
func jsonText(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}
