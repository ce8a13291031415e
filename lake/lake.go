// Package lake opens Iceberg catalogs from PyIceberg's settings, for packages collection and migrate
// to work on, and reads the rows of any table.
//
// Those packages take any iceberg-go catalog. One from here also syncs what it writes, keeps locations
// as PyIceberg reads them, and commits several tables at once where it can.
//
// SQLite and local files are built in. Import lake/cloud for the other catalogs and stores.
package lake

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/scan"
)

var (
	// ErrConflict means that other writers kept changing a table first, and nothing was committed.
	ErrConflict = lake.ErrConflict
	// ErrUnknownOutcome means that the catalog gave no answer, and the commit may yet appear.
	ErrUnknownOutcome = lake.ErrUnknownOutcome
	// ErrMoved means that a SQLite catalog was moved or copied with its warehouse, and its tables
	// still name the old place. See [Repair].
	ErrMoved = lake.ErrMoved
)

type (
	// Settings are one catalog's properties, by PyIceberg's names. Their method Properties gives the
	// values for [Open], and Masked lists them with secrets hidden.
	Settings = lake.Settings
	// Setting has a property's Key and Value, and the variable or file that is its Source.
	Setting = lake.Setting
	// ScanStats says how much of a snapshot was read: FilesRead of Files, RowGroupsRead of the
	// RowGroups in those, and BytesRead of Bytes.
	ScanStats = scan.Stats
)

// LoadSettings reads a catalog's properties as PyIceberg does, from PYICEBERG_CATALOG__<NAME>__<KEY>
// and .pyiceberg.yaml. A catalog that is named nowhere has none.
func LoadSettings(name string) (Settings, error) { return lake.LoadSettings(name) }

// Open opens the catalog that PyIceberg would open from the same name and properties. Pass the
// result to [Close] when done.
func Open(ctx context.Context, name string, props map[string]string) (catalog.Catalog, error) {
	return lake.Open(ctx, name, props)
}

// OpenSQLite opens a PyIceberg SQL catalog in a SQLite file, with new tables under a local folder.
// Nothing is created until the first write. Pass the result to [Close] when done.
func OpenSQLite(ctx context.Context, name, dbPath, warehouseDir string) (catalog.Catalog, error) {
	return lake.OpenSQLite(ctx, name, dbPath, warehouseDir)
}

// NewMemoryCatalog returns an empty catalog whose tables and files live in memory, for tests.
func NewMemoryCatalog() catalog.Catalog { return lake.NewMemoryCatalog() }

// Close releases a catalog's connections.
func Close(cat catalog.Catalog) error { return lake.Close(cat) }

// Repair points the tables of a moved or copied SQLite catalog at the files in its new place, and
// returns those that needed it. If it is interrupted, it can be run again.
func Repair(ctx context.Context, cat catalog.Catalog) ([]table.Identifier, error) {
	return lake.Repair(ctx, cat)
}

// Read calls emit with a snapshot's rows, one batch at a time, with deletes applied. Columns are found by field id,
// so the schema may be any of the table's schemas, or part of one. emit may keep the batches.
func Read(ctx context.Context, tbl *table.Table, snapshot *table.Snapshot, schema *iceberg.Schema, emit func(arrow.RecordBatch) error) error {
	rows, err := scan.New(ctx, tbl, snapshot)
	if err != nil {
		return err
	}
	defer rows.Close()
	return rows.Read(ctx, schema, emit)
}
