// Package versioned is what package collection offers package migrate, and not its own users.
package versioned

import (
	"context"
	"encoding/json"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/lake"
)

// Of returns the collection that a table holds, or nil if it holds none. Package collection sets it.
var Of func(context.Context, *table.Table) (Collection, error)

// Collection is a collection as someone who changes its table must know it.
type Collection interface {
	ID() string
	// Outside lists what other engines have done to the columns since the current version.
	Outside() []string
	// Derived returns the field ids of the columns that Firn derives.
	Derived() []int
	// Geometry returns the field ids of the geometry columns, the primary one first.
	Geometry() []int
	// Footer returns the key-value pairs for a data file that is rewritten under a schema.
	Footer(*iceberg.Schema) (map[string]string, error)
	// RewriteLocation names the file that replaces one whose derived columns stay as they are, so
	// that readers trust those just as far as before.
	RewriteLocation(meta table.Metadata, old iceberg.DataFile) string
	// Migrate adds a version to a transaction that has the migration's changes, and returns its
	// number. The version's record keeps later adds from undoing them.
	Migrate(context.Context, *lake.Txn, Migration) (string, error)
}

// Migration is what a migration has staged on a collection's table.
type Migration struct {
	// Name is how versions refer to it, and Undo is set for its downgrade.
	Name    string
	Undo    bool
	Message string
	Changes []change.Change
	// Filled holds the ids of the fields that it gave values.
	Filled []int
	// DryRun works out the number, and writes no file.
	DryRun bool
}

// MigrationsProperty names, in JSON, the migrations in effect on a collection's current version.
const MigrationsProperty = "firn.migrations"

// Migrations reads [MigrationsProperty].
func Migrations(tbl *table.Table) (names []string) {
	_ = json.Unmarshal([]byte(tbl.Properties()[MigrationsProperty]), &names) // most tables have none
	return names
}
