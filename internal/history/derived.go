package history

import (
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/layout"
)

const (
	// AssetColumn holds the id of the asset that each row came from.
	AssetColumn = "firn_asset"
	// The number of rows decides a table's partitioning. A table that shrinks keeps its partitioning.
	rowsForGeohash3 = 100_000
	rowsForGeohash4 = 10_000_000
)

// BoxColumns name the derived bounds of the primary geometry.
var BoxColumns = [4]string{"bbox_xmin", "bbox_ymin", "bbox_xmax", "bbox_ymax"}

// Grid says that a table is partitioned on the first Width characters of the column geohash_<Length>. The
// zero value means no partitioning.
type Grid struct {
	Length int `json:"geohash"`
	Width  int `json:"width"`
}

// LengthFor returns the geohash length to partition a table of this many rows on, or zero for no partitioning.
func LengthFor(rows int64) int {
	switch {
	case rows >= rowsForGeohash4:
		return 4
	case rows >= rowsForGeohash3:
		return 3
	}
	return 0
}

// DerivedLength returns the length of the geohash column that a table on this grid must have.
func (g Grid) DerivedLength() int {
	if g.Length == 0 {
		return 4
	}
	return g.Length
}

// SetProperties makes the table's properties those given, with full metrics for the derived columns.
func SetProperties(txn *lake.Txn, props map[string]string, derived layout.Derived) error {
	props = cloneMap(props)
	for _, id := range derived.IDs() {
		name, _ := txn.Metadata().CurrentSchema().FindColumnName(id)
		props[table.MetricsModeColumnConfPrefix+"."+name] = "full"
	}
	var stale []string
	if _, kept := props[properties.RetiredKey]; !kept {
		stale = append(stale, properties.RetiredKey)
	}
	for key := range txn.Metadata().Properties() {
		name, perColumn := properties.ColumnOf(key)
		_, kept := props[key]
		_, exists := txn.Metadata().CurrentSchema().FindFieldByName(name)
		if perColumn && (!kept || !exists) {
			delete(props, key)
			stale = append(stale, key)
		}
	}
	return txn.SetProperties(props, stale...)
}
