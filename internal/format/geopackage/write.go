package geopackage

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"os"
	"strconv"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// writer makes a GeoPackage of one layer.
type writer struct {
	*sink.Rows
	*features
	ctx   context.Context
	draft *sink.Draft

	pages *pager
	table *tableTree
	index rtree
	rows  int64
}

// NewWriter starts a GeoPackage of one layer, with a spatial index.
func NewWriter(ctx context.Context, out io.Writer, shape sink.Shape) (_ sink.Writer, err error) {
	w := &writer{ctx: ctx, index: rtree{cells: sink.Sorter{Memory: shape.Memory}}}
	if w.features, err = newFeatures(shape); err != nil {
		return nil, err
	}
	if w.geometry != nil {
		w.index.crs = w.geometry.CRS
	}
	if w.Rows, err = sink.NewRows(ctx, w.shape, w.encoder, func(row []byte) error { return w.put(nil, row) }); err != nil {
		return nil, err
	}
	if file, ok := out.(*sink.File); ok {
		file.Guard = func() error { return checkReplaceable(ctx, file) }
	}
	if w.draft, err = sink.NewDraft(out); err != nil {
		return nil, err
	}
	w.pages = newPager(w.draft)
	w.table = newTableTree(w.pages)
	return w, nil
}

// checkReplaceable refuses a database that is open, since its log would be taken for the new file's.
func checkReplaceable(ctx context.Context, file *sink.File) error {
	if IsDatabase(file.Path) {
		if err := checkIdle(ctx, file.Path); err != nil {
			return err
		}
		if _, err := os.Stat(file.Path + "-wal"); err == nil {
			return &fs.PathError{Op: "write", Path: file.Path, Err: ErrInUse}
		}
	}
	for _, suffix := range []string{"-wal", "-shm", "-journal"} {
		if _, err := os.Stat(file.Path + suffix); err == nil {
			file.Obsolete = append(file.Obsolete, file.Path+suffix)
		}
	}
	return nil
}

func (w *writer) put(given *int64, row feature) error {
	id := max(w.table.lastID, 0) + 1
	if w.rows++; given != nil {
		id = *given
	}
	return cmp.Or(w.table.add(id, row.record()), w.index.add(id, row.box()))
}

func (w *writer) Finish() ([]string, error) {
	roots, err := w.finishTrees()
	if err == nil {
		err = w.draft.Edit(func(path string) error { return w.createTables(path, roots) })
	}
	if err == nil {
		err = w.draft.Deliver()
	}
	return w.allNotices(), err
}

// finishTrees writes all the pages of the tables but their roots, which it returns by name.
func (w *writer) finishTrees() (roots map[string][]byte, err error) {
	if w.idField < 0 {
		err = w.Flush(func(row []byte) error { return w.put(nil, row) })
	} else {
		err = w.putNumbered(w.ctx, w.Rows, func(row feature) (int64, bool) {
			id, has := row.id()
			return id, has && (w.rows == 0 || id > w.table.lastID)
		}, w.put)
	}
	if w.Rows.Close(); err != nil {
		return nil, err
	}
	roots = map[string][]byte{w.name: w.table.root()}
	if w.geometry != nil {
		trees := [...]*tableTree{newTableTree(w.pages), newTableTree(w.pages), newTableTree(w.pages)}
		var records recordEncoder
		var record []byte
		err = w.index.write(w.ctx, func(table int, id int64, value source.Datum) error {
			record = records.append(record[:0], source.Datum{}, value)
			return trees[table].add(id, record)
		})
		for i, tree := range trees {
			roots[w.rtreeName()+rtreeSuffixes[i]] = tree.root()
		}
	}
	return roots, cmp.Or(err, w.pages.Flush())
}

// createTables has SQLite make the tables, and then puts their trees under them.
func (w *writer) createTables(path string, roots map[string][]byte) error {
	s, err := begin(w.ctx, path, "journal_mode(OFF)", "synchronous(OFF)")
	if err != nil {
		return err
	}
	defer s.close()
	s.exec(catalogTables + ";" + layerCatalogTables)
	s.addCRS(wgs84SRSID, geo.CRS{}, nil)
	s.createLayer(w.features)
	s.createTriggers(w.features)
	s.describeRows(w.features)
	if w.id != "" {
		s.exec(`INSERT INTO sqlite_sequence VALUES (?, ?)`, w.name, max(w.table.lastID, w.shape.HighestRowID, 0))
	}
	offsets := map[string]int64{}
	for name := range roots {
		for _, page := range s.texts(`SELECT rootpage FROM sqlite_schema WHERE type = 'table' AND name = ?`, name) {
			number, _ := strconv.ParseInt(page, 10, 64) // SQLite has just chosen it
			offsets[name] = (number - 1) * pageBytes
		}
	}
	if err := cmp.Or(s.commit(), s.db.Close()); err != nil {
		return err
	}
	return w.draft.Overwrite(func(file io.WriterAt) error {
		for name, page := range roots {
			if _, err := file.WriteAt(page, offsets[name]); err != nil {
				return err
			}
		}
		return nil
	})
}

func (w *writer) Close() {
	w.Rows.Close()
	w.index.cells.Close()
	w.draft.Close()
}
