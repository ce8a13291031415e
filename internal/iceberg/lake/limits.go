package lake

import (
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
)

// CatalogLimits says what a catalog cannot do. The zero value can do everything.
type CatalogLimits struct {
	// NoTags means that commits are made without their tags.
	NoTags bool
	// NoHistory means that a table shows only its current snapshot. Older ones may live on unseen.
	NoHistory bool
	// NoDelete means that only the server knows which committed files may be deleted.
	// It may also delete those that no snapshot names.
	NoDelete bool
	// NoTransactions means that each table is committed by itself.
	NoTransactions bool
	// NoTransforms means that a table can be partitioned only by whole columns.
	NoTransforms bool
	// NoPositionDeletes means that the catalog refuses delete files.
	NoPositionDeletes bool
	// PlainNames means that a table's name may hold only lower-case letters, digits and "_".
	PlainNames bool
	// NoLeadingUnderscore means that no name may start with "_".
	NoLeadingUnderscore bool
	// LowerCaseColumns means that a table with a capital in a column's name is hidden from Athena.
	LowerCaseColumns bool
}

// limited is a catalog, or the [Pointers] of one, that knows its limits.
type limited interface{ Limits() CatalogLimits }

// Limits reports what a catalog is known not to do. One that [Open] did not make is taken to have no transactions.
func Limits(cat catalog.Catalog) CatalogLimits {
	if known, ok := cat.(limited); ok {
		return known.Limits()
	}
	kind := cat.CatalogType()
	return CatalogLimits{NoTransactions: true, PlainNames: kind == catalog.Glue || kind == catalog.Hive}
}

// TableName returns the nearest name to the one given that the catalog takes. Two names may give the same.
func TableName(cat catalog.Catalog, name string) string {
	if !Limits(cat).PlainNames {
		return name
	}
	return strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToLower(name))
}

// SchemaNotices says what the user should know about keeping a table of this schema in the catalog.
func SchemaNotices(cat catalog.Catalog, schema *iceberg.Schema) []string {
	if !Limits(cat).LowerCaseColumns {
		return nil
	}
	var names []string
	for _, field := range schema.Fields() {
		if field.Name != strings.ToLower(field.Name) {
			names = append(names, field.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []string{"Athena and Glue hide a table in S3 Tables that has a capital in a column's name; to use it there, rename " + strings.Join(names, ", ")}
}

// Limits reports what the table's catalog is known not to do.
func (t *Txn) Limits() CatalogLimits { return Limits(t.cat) }

// MetadataCleanup returns the table properties that make each commit delete all but so many of the
// old metadata files. There are none for a catalog that cleans up by itself.
func MetadataCleanup(cat catalog.Catalog, keep int) map[string]string {
	if Limits(cat).NoDelete {
		return map[string]string{}
	}
	return map[string]string{table.MetadataDeleteAfterCommitEnabledKey: "true", table.MetadataPreviousVersionsMaxKey: strconv.Itoa(keep)}
}

// Atomic reports whether [Commit] always changes several tables of this catalog in one transaction.
// A REST server is asked for one too, but none creates or drops a table in it, and not all make it atomic.
func Atomic(cat catalog.Catalog) bool {
	_, ok := cat.(*pointerCatalog)
	return ok && !Limits(cat).NoTransactions
}
