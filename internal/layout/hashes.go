package layout

import (
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/format/parquet/leaf"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/rows/delta"
)

// Data files keep each row's hash if their records have at least this mean size. Narrower rows cost little
// more to read and hash again, and hashes would be much of their size, especially once compressed.
const hashedRowBytes, hashedRowBytesOnObjectStore = 192, 320

// After the schema's columns, a record has the row's hash, or a null.
func newHashColumn() leaf.Column {
	return leaf.Column{Literal: 1, Literals: leaf.Values{Width: delta.HashBytes}}
}

func setHashes(c *leaf.Column, hashes []delta.Hash, rows int) {
	c.Tags, c.Literals.Data = leaf.Resized(c.Tags, rows), delta.Bytes(hashes)
	if clear(c.Tags); hashes != nil {
		leaf.Fill(c.Tags, c.Literal)
	}
}

// extraFields returns the columns that data files have beyond those of the table.
func (s *Sorter) extraFields(meta table.Metadata) []iceberg.NestedField {
	least := int64(hashedRowBytes)
	if lake.IsOnObjectStore(meta) {
		least = hashedRowBytesOnObjectStore
	}
	taken := func(field iceberg.NestedField) bool { return strings.EqualFold(field.Name, delta.HashField.Name) }
	if !s.hashed || s.taken < least*s.Rows() || slices.ContainsFunc(meta.CurrentSchema().Fields(), taken) {
		return nil
	}
	return []iceberg.NestedField{delta.HashField}
}
