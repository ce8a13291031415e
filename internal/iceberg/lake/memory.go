package lake

import (
	"context"
	"database/sql"

	"github.com/apache/iceberg-go/catalog"

	"github.com/firn/firn/internal/iceberg/storage"
)

// NewMemoryCatalog returns an empty catalog whose tables and files live in memory, whatever locations they name, for examples and tests.
func NewMemoryCatalog() catalog.Catalog {
	db, _ := sql.Open("sqlite", ":memory:") // fails only for an unknown driver
	db.SetMaxOpenConns(1)                   // each connection would be a database of its own
	return &pointerCatalog{
		kind:     catalog.SQL,
		pointers: uncancelled{NewSQLPointers("memory", SQLDatabase{DB: db, Embedded: true})},
		props:    map[string]string{"warehouse": "mem://warehouse"},
		memory:   storage.NewMemoryStore(),
	}
}

// uncancelled shields table loads from cancellation, which would close the one connection and
// lose the database with it.
type uncancelled struct{ Pointers }

func (u uncancelled) Get(ctx context.Context, namespace, name string) (string, error) {
	return u.Pointers.Get(context.WithoutCancel(ctx), namespace, name)
}
