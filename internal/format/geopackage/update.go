package geopackage

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/firn/firn/internal/fault"
	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
)

// ErrInUse means that another program is writing a GeoPackage, or has changes that are not in the file yet.
var ErrInUse = errors.New("another program is writing it, or has it open; close it there and try again")

// updating keeps this process to one update at a time. Closing a file drops all of a process's
// locks on it, so a second update that read the file would unlock the first.
var updating sync.Mutex

// IsDatabase reports whether there is an SQLite database at path.
func IsDatabase(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var start [16]byte
	return source.ReadAt(file, start[:], 0) == nil && string(start[:]) == "SQLite format 3\x00"
}

// checkIdle takes the lock of a writer, and lets go. That also undoes the write of a program that died.
func checkIdle(ctx context.Context, path string) error {
	s, err := lock(ctx, path)
	if err == nil {
		s.close()
	}
	return err
}

func lock(ctx context.Context, path string) (*session, error) {
	if hasLog(path) {
		return nil, &fs.PathError{Op: "write", Path: path, Err: ErrInUse}
	}
	// With a large cache, most updates touch the file only as they commit.
	s, err := begin(ctx, path, "busy_timeout(1000)", "cache_size(-200000)")
	if failure, ok := errors.AsType[*sqlite.Error](err); ok && failure.Code()&0xff == sqlite3.SQLITE_BUSY {
		err = ErrInUse
	}
	if err != nil {
		return nil, &fs.PathError{Op: "write", Path: path, Err: err}
	}
	return s, nil
}

// Update makes one layer of the GeoPackage at path hold exactly the rows that feed gives its sink.
// It writes only the rows that differ, in one transaction, and leaves the rest of the file alone.
// Before, if not nil, runs just before the first write and may refuse. The shape must have a dialect.
func Update(ctx context.Context, path string, shape sink.Shape, feed func(sink.Sink) error, before func() error) (notices []string, err error) {
	updating.Lock()
	defer updating.Unlock()
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return nil, err
	}
	f, err := newFeatures(shape)
	if err = cmp.Or(err, checkIdle(ctx, path)); err != nil {
		return nil, err
	}
	seen, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	c, err := compare(ctx, path, f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; to get a new file, move this one away", path, err)
	}
	missing, err := sink.NewRows(ctx, f.shape, c.missing, nil)
	if err != nil {
		return nil, err
	}
	defer missing.Close()
	if err := feed(missing); err != nil {
		return nil, err
	}
	if !c.replace && !c.relabel && len(c.renames)+len(c.drops)+len(c.adds) == 0 && missing.Held.Len() == 0 && c.count == int64(len(c.rows)) {
		return f.allNotices(), nil
	}
	if before != nil {
		if err := before(); err != nil {
			return nil, err
		}
	}
	if err := c.apply(ctx, path, seen, missing); err != nil {
		return nil, err
	}
	return f.allNotices(), nil
}

func (c *comparison) apply(ctx context.Context, path string, seen fs.FileInfo, missing *sink.Rows) error {
	if err := fault.At("write", path); err != nil {
		return err
	}
	s, err := lock(ctx, path)
	if err != nil {
		return err
	}
	defer s.close()
	if now, err := os.Stat(path); err != nil || !os.SameFile(seen, now) || now.Size() != seen.Size() || !now.ModTime().Equal(seen.ModTime()) || hasLog(path) {
		return &fs.PathError{Op: "write", Path: path, Err: ErrInUse}
	}
	// Triggers would change the values on their way in, and those of the index need a GIS's functions.
	const ofTriggers = ` FROM sqlite_schema WHERE type = 'trigger' AND lower(tbl_name) = lower(?) ORDER BY rowid`
	triggers := s.texts(`SELECT sql`+ofTriggers, c.name)
	for _, name := range s.texts(`SELECT name`+ofTriggers, c.name) {
		s.exec("DROP TRIGGER " + identifier(name))
	}
	if c.geometry != nil || c.replace {
		s.exec(layerCatalogTables)
	}
	if c.replace {
		c.replaceLayer(s)
	}
	indexed := c.geometry != nil && s.hasTable(c.rtreeName())
	taken, freed := c.deleteStale(ctx, s, indexed)
	c.alterColumns(s)
	c.insert(ctx, s, missing, indexed, taken, freed)
	if s.describeRows(c.features); c.replace {
		s.createTriggers(c.features)
	} else {
		s.exec(strings.Join(triggers, "\n;"))
	}
	c.renameColumns(s)
	if err := cmp.Or(s.err, ctx.Err(), fault.At("sync", path)); err != nil {
		return fmt.Errorf("%s: layer %s was left as it is: %w", path, c.name, err)
	}
	if err := s.commit(); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	// A program that has the file open would otherwise keep the changes in its log.
	_, _ = s.db.ExecContext(s.ctx, "PRAGMA wal_checkpoint(TRUNCATE)")
	return nil
}

func (c *comparison) replaceLayer(s *session) {
	const ofLayer = " WHERE lower(table_name) = lower(?)"
	if c.exists {
		c.notices = append(c.notices, fmt.Sprintf("layer %s had another primary key or geometry column, so it was made again, without its own constraints, indexes and triggers", c.name))
		for _, column := range s.texts(`SELECT column_name FROM gpkg_geometry_columns`+ofLayer, c.name) {
			s.exec("DROP TABLE IF EXISTS " + identifier("rtree_"+c.name+"_"+column))
			s.exec(`DELETE FROM gpkg_extensions`+ofLayer+` AND lower(column_name) = lower(?)`, c.name, column)
		}
		s.exec("DROP TABLE " + identifier(c.name))
		s.exec(`DELETE FROM gpkg_geometry_columns`+ofLayer, c.name)
	}
	s.createLayer(c.features)
}

// prepare returns a function that runs a statement, and returns the id of a row that it inserted.
func (s *session) prepare(statement string) func(args ...any) (id int64) {
	var prepared *sql.Stmt // the transaction closes it
	return func(args ...any) (id int64) {
		if s.err == nil && prepared == nil {
			prepared, s.err = s.tx.PrepareContext(s.ctx, statement)
		}
		var result sql.Result
		if s.err == nil {
			result, s.err = prepared.ExecContext(s.ctx, args...)
		}
		if s.err == nil {
			id, s.err = result.LastInsertId()
		}
		return id
	}
}

// deleteStale returns the sorted ids of the rows that stay, and those of the others by the hash of their key.
func (c *comparison) deleteStale(ctx context.Context, s *session, indexed bool) (taken []int64, freed map[uint64]int64) {
	var stale []int64
	freed = map[uint64]int64{}
	for i, row := range c.rows {
		if c.kept[i].Load() {
			taken = append(taken, row.id)
		} else if stale = append(stale, row.id); c.key != nil {
			freed[row.keyHash] = row.id
		}
	}
	slices.Sort(taken)
	slices.Sort(stale)
	deletes := []func(...any) int64{s.prepare("DELETE FROM " + identifier(c.name) + " WHERE _rowid_ = ?")}
	if indexed {
		deletes = append(deletes, s.prepare("DELETE FROM "+identifier(c.rtreeName())+" WHERE id = ?"))
	}
	for _, id := range stale {
		if s.err = cmp.Or(s.err, ctx.Err()); s.err != nil {
			break
		}
		for _, run := range deletes {
			run(id)
		}
	}
	return taken, freed
}

func (c *comparison) alterColumns(s *session) {
	alter := "ALTER TABLE " + identifier(c.name)
	for _, name := range c.drops {
		for _, index := range s.texts(`SELECT DISTINCT l.name FROM pragma_index_list(?) l, pragma_index_info(l.name) i WHERE l.origin = 'c' AND i.name = ?`, c.name, name) {
			s.exec("DROP INDEX " + identifier(index))
		}
		s.exec(alter + " DROP COLUMN " + identifier(name))
		if s.hasTable("gpkg_data_columns") {
			s.exec(`DELETE FROM gpkg_data_columns WHERE lower(table_name) = lower(?) AND column_name = ?`, c.name, name)
		}
	}
	for _, a := range c.adds {
		s.exec(alter + " ADD COLUMN " + identifier(a.Name) + " " + typeOf(a))
	}
}

// renameColumns comes last, so that SQLite also renames them in the triggers.
func (c *comparison) renameColumns(s *session) {
	for _, names := range c.renames {
		s.exec("ALTER TABLE " + identifier(c.name) + " RENAME COLUMN " + identifier(names[0]) + " TO " + identifier(names[1]))
		if s.hasTable("gpkg_data_columns") {
			s.exec(`UPDATE gpkg_data_columns SET column_name = ? WHERE lower(table_name) = lower(?) AND column_name = ?`, names[1], c.name, names[0])
		}
	}
}

func (c *comparison) insert(ctx context.Context, s *session, missing *sink.Rows, indexed bool, taken []int64, freed map[uint64]int64) {
	names, index := []string{cmp.Or(c.id, "_rowid_")}, func(...any) int64 { return 0 }
	if c.geometry != nil {
		names = append(names, c.geometry.Name)
	}
	if indexed {
		index = s.prepare("INSERT OR REPLACE INTO " + identifier(c.rtreeName()) + " VALUES (?, ?, ?, ?, ?)")
	}
	for _, a := range c.attributes {
		if at := slices.IndexFunc(c.renames, func(names [2]string) bool { return names[1] == a.Name }); at >= 0 {
			a.Name = c.renames[at][0]
		}
		names = append(names, a.Name)
	}
	for i, name := range names {
		names[i] = identifier(name)
	}
	// ABORT overrides a constraint that would skip or replace a row.
	insert := s.prepare(fmt.Sprintf("INSERT OR ABORT INTO %s (%s) VALUES (?%s)", identifier(c.name), strings.Join(names, ", "), strings.Repeat(", ?", len(names)-1)))
	h, args := c.newHasher(), make([]any, len(names))
	var last *int64
	err := c.putNumbered(ctx, missing, func(row feature) (int64, bool) {
		if id, has := row.id(); has {
			_, isTaken := slices.BinarySearch(taken, id)
			repeated := last != nil && *last == id
			last = &id
			return id, !isTaken && !repeated
		}
		_, _ = decodeRecord(h.row, row.record()) // it was just encoded
		id, found := freed[h.keyHash()]
		delete(freed, h.keyHash())
		return id, found
	}, func(id *int64, row feature) error {
		_, _ = decodeRecord(h.row, row.record())
		for i, v := range h.row[len(h.row)-len(args)+1:] {
			args[i+1] = sqlValue(v)
		}
		args[0] = id
		if number, box := insert(args...), readBox(row.box()); !box.IsEmpty() {
			index(number, box.XMin, box.XMax, box.YMin, box.YMax)
		}
		return s.err
	})
	s.err = cmp.Or(s.err, err)
}

// sqlValue is the reverse of [sqlDatum].
func sqlValue(v source.Datum) any {
	switch v.Kind {
	case source.IntegerDatum:
		return v.Integer
	case source.RealDatum:
		return v.Real
	case source.TextDatum:
		return string(v.Bytes)
	case source.BlobDatum:
		return v.Bytes
	}
	return nil
}
