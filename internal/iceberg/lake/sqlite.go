package lake

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/apache/iceberg-go/catalog"
	_ "modernc.org/sqlite" // the database/sql driver

	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/iceberg/storage"
)

// OpenSQLite opens a PyIceberg SQL catalog in a SQLite file, with new tables under a local
// folder. The name is part of every row's key. Nothing is created until the first write.
func OpenSQLite(_ context.Context, name, dbPath, warehouseDir string) (catalog.Catalog, error) {
	warehouse, err := filepath.Abs(warehouseDir)
	if err != nil {
		return nil, err
	}
	return openSQLite(name, dbPath, map[string]string{"warehouse": storage.LocalLocation(warehouse)})
}

func openSQLite(name, dbPath string, props map[string]string) (catalog.Catalog, error) {
	path, err := filepath.Abs(dbPath)
	if err != nil {
		return nil, err
	}
	// EXTRA also syncs the journal's removal, which is what commits a transaction.
	dsn := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: "_pragma=busy_timeout(60000)&_pragma=synchronous(EXTRA)&_txlock=immediate",
	}
	db, err := sql.Open("sqlite", dsn.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxIdleConns(16) // concurrent loads would otherwise open the file anew for most queries
	prepare := func(write bool) (bool, error) {
		_, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) {
			if !write {
				return false, nil
			}
			err = disk.MkdirAll(filepath.Dir(path))
		}
		return err == nil, err
	}
	pointers := NewSQLPointers(name, SQLDatabase{DB: db, Prepare: prepare, Embedded: true})
	cat := NewPointerCatalog(catalog.SQL, pointers, props).(*pointerCatalog)
	if warehouse, local := storage.LocalPath(props["warehouse"]); local && filepath.IsAbs(warehouse) {
		cat.localWarehouse = &localWarehouse{warehouse, path}
	}
	return cat, nil
}
