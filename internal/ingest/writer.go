// Package ingest turns files into the next version of a collection: it fits their columns to the
// table, writes their rows, and commits.
package ingest

import (
	"github.com/firn/firn/internal/history"
)

// Writer makes the versions of collections from files.
type Writer struct {
	*history.Tables
	opts Options
}

// NewWriter returns a writer to the tables of a catalog.
func NewWriter(tables *history.Tables, opts Options) *Writer { return &Writer{tables, opts} }

// Options adjust a backend. The zero value is ready to use.
type Options struct {
	// Memory is the budget in bytes for one call, past which rows go through temporary files.
	// Zero is 1 GB.
	Memory int64
	// StoreProperties are PyIceberg's settings, such as s3.endpoint, for input files on object stores.
	StoreProperties map[string]string
}

// Budget is Memory, or its default.
func (o Options) Budget() int64 {
	if o.Memory > 0 {
		return o.Memory
	}
	return 1e9
}
