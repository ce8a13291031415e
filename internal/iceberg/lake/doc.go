// Package lake opens Iceberg catalogs and holds the one way that Firn changes a table.
//
// A write is staged in a [Txn] against the metadata that it read, and [Commit] applies it only
// if the table is still as it was read. [Retry] runs the whole read, stage and commit again
// after a conflict, so nothing computed from stale metadata is ever committed.
//
// SQLite and local files are built in. Import lake/cloud for the other catalogs and stores.
// The public package lake passes on the part of this that users need.
package lake
