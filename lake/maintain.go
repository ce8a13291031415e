package lake

import (
	"context"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/maintain"
)

type (
	// MaintainOptions adjust [Maintain], with Apply, Only, OrphanAge, DiscardDropped, Memory and Progress.
	// The zero value reports on everything, and changes nothing.
	MaintainOptions = maintain.Options
	// MaintainTask is one kind of maintenance.
	MaintainTask = maintain.Task
	// MaintainReport has a table's Health, what its Expiry, Orphans and Compaction would remove or did,
	// and Notices of what is left alone.
	MaintainReport = maintain.Report
)

// The tasks for [MaintainOptions], in the order that they are done.
const (
	Expire  = maintain.Expire
	Orphans = maintain.Orphans
	Compact = maintain.Compact
)

// ErrMaintainOptions means that [MaintainOptions] are not valid.
var ErrMaintainOptions = maintain.ErrOptions

// Maintain reports on the health of any tables. With Apply it also expires their snapshots, deletes
// the files that nothing needs, and compacts small files, deletes and manifests, by each table's own
// properties. It is safe beside other writers, and keeps every version of a collection.
//
// It carries on past a table that fails, and returns a report for each with the errors joined.
func Maintain(ctx context.Context, cat catalog.Catalog, tables []table.Identifier, opts MaintainOptions) ([]*MaintainReport, error) {
	return maintain.Run(ctx, cat, tables, opts)
}
