package collection

import (
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/ingest"
	"github.com/firn/firn/internal/rows/query"
)

var (
	// ErrNoCollection means that the collection has no version yet.
	ErrNoCollection = history.ErrNoCollection
	// ErrNoVersion means that the version was never made, or was pruned.
	ErrNoVersion = history.ErrNoVersion
	// ErrNoAsset means that the version has no asset of that name.
	ErrNoAsset = history.ErrNoAsset
	// ErrBadID means that a collection cannot have this id.
	ErrBadID = history.ErrBadID
	// ErrBadVersion means that an explicit number is not a semantic version.
	ErrBadVersion = history.ErrBadVersion
	// ErrUsedVersion means that an explicit number is not above those used before.
	ErrUsedVersion = history.ErrUsedVersion
	// ErrIncompatible means that assets cannot share one table, or do not fit their contract.
	ErrIncompatible = history.ErrIncompatible
	// ErrCrossesMigration means that a rollback would undo or redo a migration without Force.
	ErrCrossesMigration = history.ErrCrossesMigration
	// ErrOutsideChanges means that a rollback would discard other engines' work without Force.
	ErrOutsideChanges = history.ErrOutsideChanges
	// ErrUnsupported means that this backend, or its catalog, cannot do what was asked.
	ErrUnsupported = history.ErrUnsupported
	// ErrChangedElsewhere means that an asset has changed since the state that the Base of a [Publication] names.
	ErrChangedElsewhere = ingest.ErrChangedElsewhere
	// ErrStalePlan means that a [Plan] no longer fits its table or its files. Make a new one.
	ErrStalePlan = ingest.ErrStalePlan
	// ErrBadQuery means that a query, or the key of a comparison, does not fit the collection.
	ErrBadQuery = query.ErrBadQuery
)
