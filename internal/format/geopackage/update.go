package geopackage

import (
	"cmp"
	"context"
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

const whereBehind = ` WHERE lower(name) = lower(?1) AND seq < ?2`

// sequenceIsBehind reports whether the layer would give a new row a number that is spent. It also does what [checkIdle] does.
func sequenceIsBehind(ctx context.Context, path string, shape sink.Shape) (bool, error) {
	s, err := lock(ctx, path)
	if err != nil {
		return false, err
	}
	defer s.close()
	return s.hasTable("sqlite_sequence") && s.texts(`SELECT name FROM sqlite_sequence`+whereBehind, shape.Layer, shape.HighestRowID) != nil, nil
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
	isBehind, err := sequenceIsBehind(ctx, path, shape)
	if err != nil {
		return nil, err
	}
	seen, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	c, err := compare(ctx, path, shape, feed)
	if errors.Is(err, errOtherRows) {
		shape.Delta = nil
		c, err = compare(ctx, path, shape, feed)
	}
	if err != nil {
		return nil, err
	}
	defer c.missing.Close()
	differs := isBehind || c.changesLayer() || c.missing.Held.Len() > 0 || slices.ContainsFunc(c.rows.all, func(row storedRow) bool { return row.kept == 0 })
	// A delta says nothing of a file that has been saved since its rows were known.
	if before != nil && (differs || shape.Delta != nil) {
		err = before()
	}
	if err == nil && differs {
		err = c.apply(ctx, path, seen)
	}
	if err != nil {
		return nil, err
	}
	return c.allNotices(), nil
}

func (c *comparison) apply(ctx context.Context, path string, seen fs.FileInfo) error {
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
	c.editRows(ctx, s)
	if s.hasTable("sqlite_sequence") {
		s.exec(`UPDATE sqlite_sequence SET seq = ?2`+whereBehind, c.name, c.shape.HighestRowID)
	}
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
