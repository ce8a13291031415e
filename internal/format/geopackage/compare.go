package geopackage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
)

// comparison is how a layer in a file differs from the one that it should be.
type comparison struct {
	*features
	// replace means that the layer is absent or too unlike to be edited, and exists that it is there.
	replace, exists bool
	relabel         bool // its CRS is another
	renames         [][2]string
	drops           []string
	adds            []sink.Attribute

	// from holds, for each column of a feature's record, its place in the file's records or -1.
	from []int
	// key holds the places, in a feature's record, of the columns by which a changed row keeps its id.
	key []int
	// rows are those of the file that were compared: all, or those that a delta removes.
	rows rowSet
	// missing holds the features that the file lacks.
	missing *sink.Rows

	layer *geoPackageLayer
	table *sqliteTable
}

// compare finds how the layer in the file at path differs from the rows that feed gives. With a delta in
// the shape it reads only the rows that the delta names, and may fail with errOtherRows.
// The caller must Close the missing rows of the result.
func compare(ctx context.Context, path string, shape sink.Shape, feed func(sink.Sink) error) (*comparison, error) {
	f, err := newFeatures(shape)
	if err != nil {
		return nil, err
	}
	in := &source.Input{Path: path, Options: source.Options{CRS: "unknown"}} // one that cannot be read is replaced
	defer in.Close()
	c := &comparison{features: f, replace: true}
	err = c.compareLayer(ctx, in)
	byDelta := shape.Delta != nil && !c.changesLayer()
	if err == nil && !c.replace && !byDelta {
		c.rows, err = c.hashRows(ctx, nil, nil)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; to get a new file, move this one away", path, err)
	}
	if c.missing, err = sink.NewRows(ctx, f.shape, c.encodeMissing, nil); err != nil {
		return nil, err
	}
	if byDelta {
		err = c.compareDelta(ctx, shape.Delta)
	} else {
		err = feed(c.missing)
	}
	if err != nil {
		c.missing.Close()
		return nil, err
	}
	return c, nil
}

// changesLayer reports whether more than rows must change.
func (c *comparison) changesLayer() bool {
	return c.replace || c.relabel || len(c.renames)+len(c.drops)+len(c.adds) > 0
}

// compareLayer finds the layer, and compares its columns and its CRS.
func (c *comparison) compareLayer(ctx context.Context, in *source.Input) (err error) {
	if in.Data, err = in.OpenPart(in.Path); err != nil {
		return err
	}
	g, err := connectGeoPackage(in)
	if err != nil {
		return err
	}
	spatial, plain, err := g.layers(ctx)
	if err != nil {
		return err
	}
	names := slices.Concat(spatial, plain)
	at := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, c.name) })
	if c.exists = at >= 0; !c.exists {
		return c.chooseSRSID(ctx, g, nil)
	}
	c.name = names[at]
	c.layer = &geoPackageLayer{geoPackage: g, name: c.name, rowid: -1, geometryIndex: -1}
	if at < len(spatial) {
		if err := c.layer.readGeometryColumn(ctx); err != nil {
			return err
		}
	}
	if c.table, err = c.layer.readColumns(ctx); err == nil && c.table == nil {
		err = sink.Refuse("layer %s is a view, or another kind of table that Firn cannot edit; write its rows with 'firn export'", c.name)
	}
	if err = cmp.Or(err, c.chooseSRSID(ctx, g, c.layer)); err != nil || !c.isLike(c.layer) {
		return err
	}
	c.replace = false
	c.matchColumns(c.layer)
	return nil
}

// chooseSRSID keeps the layer's number if its CRS is right, and else takes one that the file has no other use for.
func (c *comparison) chooseSRSID(ctx context.Context, g *geoPackage, layer *geoPackageLayer) error {
	if c.geometry == nil {
		return nil
	}
	sameEpoch := func(a, b *float64) bool { return (a == nil) == (b == nil) && (a == nil || *a == *b) }
	query, args := `SELECT srs_id FROM gpkg_geometry_columns WHERE lower(table_name) = lower(?)`, []any{c.name}
	if c.relabel = layer == nil || layer.Geometry == "" || !layer.Crs.Equal(c.geometry.CRS) || !sameEpoch(layer.epoch, c.geometry.Epoch); c.relabel {
		query, args = `SELECT iif(?1 = -1 OR NOT EXISTS (SELECT 1 FROM gpkg_spatial_ref_sys WHERE srs_id = ?1
			AND NOT (?1 < ?2 AND upper(organization) = 'EPSG' AND organization_coordsys_id = ?1)), ?1, max(?2, max(srs_id) + 1)) AS srs_id
			FROM gpkg_spatial_ref_sys`, []any{c.srsID, firstOwnSRSID}
	}
	rows, err := g.query(ctx, query, args...)
	for _, row := range rows {
		id, _ := strconv.ParseInt(row["srs_id"], 10, 32) // the column is of integers
		c.srsID = int32(id)
	}
	return err
}

// isLike reports whether the layer has the right primary key and geometry column, which SQLite cannot alter.
func (c *comparison) isLike(layer *geoPackageLayer) bool {
	if !strings.EqualFold(layer.Dialect.ColumnWith(source.RoleID).Name, c.id) {
		return false
	}
	if c.geometry == nil {
		return layer.Geometry == ""
	}
	wanted := cmp.Or(c.shape.Dialect.GeometryType, layer.Dialect.GeometryType)
	return layer.Geometry == c.geometry.Name && strings.EqualFold(layer.Dialect.GeometryType, wanted)
}

func (c *comparison) matchColumns(layer *geoPackageLayer) {
	if c.id != "" {
		c.from = append(c.from, -1)
	}
	if c.geometry != nil {
		c.from = append(c.from, layer.geometryIndex)
	}
	have := layer.Dialect.Columns
	find := func(name string) int {
		return slices.IndexFunc(have, func(column source.Column) bool { return column.Role == "" && strings.EqualFold(column.Name, name) })
	}
	for _, a := range c.attributes {
		at := find(a.Name)
		if was := a.Spelling.Was; at < 0 && c.shape.Index(was) < 0 {
			at = find(was)
		}
		if at < 0 || !readAlike(have[at].Type, typeOf(a)) && !readAlike(have[at].Type, columnTypes[a.Kind]) && (!a.Spelling.Widened || a.Spelling.Type != have[at].Type) {
			at, c.adds = -1, append(c.adds, a)
		} else if have[at].Name != a.Name {
			c.renames = append(c.renames, [2]string{have[at].Name, a.Name})
		}
		if c.idField < 0 && slices.Contains(c.shape.Key, a.Name) {
			c.key = append(c.key, len(c.from))
		}
		c.from = append(c.from, at)
	}
	for i, column := range have {
		if column.Role == "" && !slices.Contains(c.from, i) {
			c.drops = append(c.drops, column.Name)
		}
	}
}

// hashRows reads the file's rows. Unless they are nil, ids and keys pick some by their id or the hash of their key.
func (c *comparison) hashRows(ctx context.Context, ids []int64, keys map[uint64]bool) (rowSet, error) {
	type worker struct {
		hasher
		rows []storedRow
	}
	var workers sync.Map // by the sink of each run
	var mu sync.Mutex
	var parts [][]storedRow
	table := *c.table
	table.only = ids
	err := source.InParallel(ctx, func(send func(source.FeatureRun) error) error {
		return table.split(send, func(run *source.FeatureSink, id int64, record []byte) error {
			if ids != nil && !isAmong(ids, id) {
				return nil
			}
			found, _ := workers.Load(run)
			w := found.(*worker)
			n, err := decodeRecord(run.Row, record)
			for i, at := range c.from {
				if at >= 0 {
					w.row[i] = run.Row[at]
				}
			}
			row := storedRow{keyHash: w.keyHash(), id: id}
			if keys != nil && !keys[row.keyHash] {
				return err
			}
			if n >= c.layer.leastColumns { // else only SQLite knows its values, and it matches nothing
				row.hash = w.hash(id)
			}
			w.rows = append(w.rows, row)
			return err
		})
	}, func(decode source.FeatureRun) error {
		run, w := &source.FeatureSink{Row: make([]source.Datum, len(c.layer.columns))}, &worker{hasher: c.newHasher()}
		workers.Store(run, w)
		defer workers.Delete(run)
		err := decode(run)
		mu.Lock()
		defer mu.Unlock()
		parts = append(parts, w.rows)
		return err
	})
	return newRowSet(parts...), source.AsDamage(err)
}

// encodeMissing is the encoder of the features that the file lacks. It marks the rows that it has as kept.
func (c *comparison) encodeMissing(batch arrow.RecordBatch) sink.Encoder {
	all, h := c.encoder(batch), c.newHasher()
	return sink.Encoder{Done: all.Done, Append: func(dst []byte, row int) ([]byte, error) {
		with, err := all.Append(dst, row)
		if err != nil || len(c.rows.all) == 0 {
			return with, err
		}
		encoded := feature(with[len(dst):])
		id, has := encoded.id()
		if _, err = decodeRecord(h.row, encoded.record()); err == nil && (has || c.idField < 0) && c.rows.keep(h.hash(id)) {
			return with[:len(dst)], nil
		}
		return with, err
	}}
}
