package lake

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/fault"
	"github.com/firn/firn/internal/iceberg/storage"
)

// ErrMoved means that a SQLite catalog was moved or copied with its warehouse, and its tables
// still name the old place. Nothing there is read or written. See [Repair].
var ErrMoved = errors.New("the catalog has been moved or copied")

// localWarehouse is the local warehouse of a SQLite catalog.
type localWarehouse struct{ warehouse, database string }

// formerWarehouse returns the warehouse that a metadata file was in, if the file belongs in this
// one. A table that was deliberately put elsewhere has none.
func (h *localWarehouse) formerWarehouse(location string) string {
	path, local := storage.LocalPath(location)
	if h == nil || !local {
		return ""
	}
	if _, inside := storage.Within(h.warehouse, path); inside {
		return ""
	}
	// A copy may lack the warehouse, which is then known by its name and that of the database's folder.
	beside := filepath.Dir(h.warehouse) == filepath.Dir(h.database)
	ending := string(filepath.Separator) + filepath.Join(filepath.Base(filepath.Dir(h.warehouse)), filepath.Base(h.warehouse))
	for former := filepath.Dir(path); former != filepath.Dir(former); former = filepath.Dir(former) {
		// Metadata files have unique names, so one of the same name can only be a copy.
		_, err := os.Stat(h.warehouse + strings.TrimPrefix(path, former))
		if err != nil && (!beside || !strings.HasSuffix(former, ending)) {
			continue
		}
		if sameFolder(former, h.warehouse) { // by way of a link
			return ""
		}
		return former
	}
	return ""
}

// relocation starts to bring the table of a metadata file into this warehouse. It is nil if there is no need.
func (h *localWarehouse) relocation(location string) *relocation {
	former := h.formerWarehouse(location)
	if former == "" {
		return nil
	}
	return &relocation{from: former, to: storage.LocalLocation(h.warehouse), done: map[string]rewritten{}}
}

func sameFolder(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

func (h *localWarehouse) check(location string) error {
	if former := h.formerWarehouse(location); former != "" {
		return fmt.Errorf("%w: its tables still name %s. Run 'firn repair' to point them at %s", ErrMoved, former, h.warehouse)
	}
	return nil
}

// Repair points the tables of a moved or copied SQLite catalog at the files in its new place,
// and returns those that needed it. Every snapshot keeps its id and its rows. Each table is
// repaired whole or not at all, so an interrupted Repair can be run again.
func Repair(ctx context.Context, cat catalog.Catalog) (repaired []table.Identifier, err error) {
	c, ok := cat.(*pointerCatalog)
	if !ok || c.localWarehouse == nil {
		return nil, nil
	}
	namespaces, err := c.pointers.Namespaces(ctx)
	if err != nil {
		return nil, err
	}
	for _, namespace := range namespaces {
		for ident, err := range c.ListTables(ctx, strings.Split(namespace, ".")) {
			if err != nil {
				return repaired, err
			}
			moved := false
			if err := Retry(ctx, func() (err error) { moved, err = c.repair(ctx, ident); return err }); err != nil {
				return repaired, fmt.Errorf("repair table %s: %w", dotted(ident), err)
			}
			if moved {
				repaired = append(repaired, ident)
			}
		}
	}
	return repaired, nil
}

func (c *pointerCatalog) repair(ctx context.Context, ident table.Identifier) (bool, error) {
	key := swapOf(ident, "", "")
	location, err := c.pointers.Get(ctx, key.Namespace, key.Name)
	r := c.localWarehouse.relocation(location)
	if err != nil || r == nil {
		return false, err
	}
	next, err := r.metadata(ctx, location)
	if err == nil {
		err = errors.Join(ctx.Err(), fault.At("catalog", dotted(ident)))
	}
	if err == nil {
		err = c.pointers.Swap(context.WithoutCancel(ctx), []Swap{swapOf(ident, location, next)})
	}
	if err != nil {
		// Another process that repaired the table first has removed the files that we were reading.
		if now, _ := c.pointers.Get(ctx, key.Namespace, key.Name); now != "" && now != location {
			err = ErrConflict
		}
		r.remove(ctx, r.written)
		return false, err
	}
	r.remove(ctx, r.replaced)
	return true, nil
}
