package geopackage

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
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
	// rows are the file's, by hash. Those that are wanted as they are get marked as kept.
	rows []storedRow
	kept []atomic.Bool
	// starts has where the rows of each bucket of hashes start, and then their end.
	starts []int
}

type storedRow struct {
	hash    xxh3.Uint128
	keyHash uint64
	id      int64
}

func compareHashes(a, b xxh3.Uint128) int {
	if a.Hi != b.Hi {
		return cmp.Compare(a.Hi, b.Hi)
	}
	return cmp.Compare(a.Lo, b.Lo)
}

// compare reads the layer in the file at path.
func compare(ctx context.Context, path string, f *features) (_ *comparison, err error) {
	in := &source.Input{Path: path, Options: source.Options{CRS: "unknown"}} // one that cannot be read is replaced
	defer in.Close()
	if in.Data, err = in.OpenPart(path); err != nil {
		return nil, err
	}
	g, err := connectGeoPackage(in)
	if err != nil {
		return nil, err
	}
	spatial, plain, err := g.layers(ctx)
	if err != nil {
		return nil, err
	}
	c, names := &comparison{features: f, replace: true}, slices.Concat(spatial, plain)
	at := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, f.name) })
	if c.exists = at >= 0; !c.exists {
		return c, c.chooseSRSID(ctx, g, nil)
	}
	f.name = names[at]
	layer := &geoPackageLayer{geoPackage: g, name: f.name, rowid: -1, geometryIndex: -1}
	if at < len(spatial) {
		if err := layer.readGeometryColumn(ctx); err != nil {
			return nil, err
		}
	}
	table, err := layer.readColumns(ctx)
	if err == nil && table == nil {
		err = sink.Refuse("layer %s is a view, or another kind of table that Firn cannot edit; write its rows with 'firn export'", f.name)
	}
	if err = cmp.Or(err, c.chooseSRSID(ctx, g, layer)); err != nil || !c.isLike(layer) {
		return c, err
	}
	c.replace = false
	c.matchColumns(layer)
	return c, source.AsDamage(c.hashRows(ctx, layer, table))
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
		if at < 0 || !holds(have[at].Type, a.Kind) && (!a.Spelling.Widened || a.Spelling.Type != have[at].Type) {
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

func (c *comparison) hashRows(ctx context.Context, layer *geoPackageLayer, table *sqliteTable) error {
	var mu sync.Mutex
	type worker struct {
		hasher
		rows []storedRow
	}
	var workers sync.Map // by the sink of each run
	err := source.InParallel(ctx, func(send func(source.FeatureRun) error) error {
		return table.split(send, func(run *source.FeatureSink, id int64, record []byte) error {
			found, _ := workers.Load(run)
			w := found.(*worker)
			n, err := decodeRecord(run.Row, record)
			for i, at := range c.from {
				if at >= 0 {
					w.row[i] = run.Row[at]
				}
			}
			row := storedRow{keyHash: w.keyHash(), id: id}
			if n >= layer.leastColumns { // else only SQLite knows its values, and it matches nothing
				row.hash = w.hash(id)
			}
			w.rows = append(w.rows, row)
			return err
		})
	}, func(decode source.FeatureRun) error {
		run, w := &source.FeatureSink{Row: make([]source.Datum, len(layer.columns))}, &worker{hasher: c.newHasher()}
		workers.Store(run, w)
		defer workers.Delete(run)
		err := decode(run)
		mu.Lock()
		defer mu.Unlock()
		c.rows = append(c.rows, w.rows...)
		return err
	})
	c.sortRows()
	return err
}

// bucket divides the hashes evenly, so that a search starts among a few rows and not all.
func (c *comparison) bucket(hash xxh3.Uint128) int {
	bucket, _ := bits.Mul64(hash.Hi, uint64(len(c.starts)-1))
	return int(bucket)
}

func (c *comparison) sortRows() {
	const rowsInBucket = 8
	c.starts, c.kept = make([]int, len(c.rows)/rowsInBucket+2), make([]atomic.Bool, len(c.rows))
	for _, row := range c.rows {
		c.starts[c.bucket(row.hash)]++
	}
	for i := 1; i < len(c.starts); i++ {
		c.starts[i] += c.starts[i-1]
	}
	sorted := make([]storedRow, len(c.rows))
	for _, row := range c.rows {
		next := &c.starts[c.bucket(row.hash)]
		*next--
		sorted[*next] = row
	}
	for i, end := range c.starts[1:] {
		slices.SortFunc(sorted[c.starts[i]:end], func(a, b storedRow) int { return compareHashes(a.hash, b.hash) })
	}
	c.rows = sorted
}

// missing is the encoder of the features that the file lacks. It marks the rows that it has as kept.
func (c *comparison) missing(batch arrow.RecordBatch) sink.Encoder {
	all, h := c.encoder(batch), c.newHasher()
	return sink.Encoder{Done: all.Done, Append: func(dst []byte, row int) ([]byte, error) {
		with, err := all.Append(dst, row)
		if err != nil || len(c.rows) == 0 {
			return with, err
		}
		encoded := feature(with[len(dst):])
		id, has := encoded.id()
		if _, err = decodeRecord(h.row, encoded.record()); err == nil && (has || c.idField < 0) && c.keep(h.hash(id)) {
			return with[:len(dst)], nil
		}
		return with, err
	}}
}

// keep marks one row that has the hash and is not kept yet, and reports whether there was one.
func (c *comparison) keep(hash xxh3.Uint128) bool {
	start, end := c.starts[c.bucket(hash)], c.starts[c.bucket(hash)+1]
	rows, kept := c.rows[start:end], c.kept[start:end]
	for {
		// The kept ones come first among equals, so many copies of a row are no slower than one.
		at := sort.Search(len(rows), func(i int) bool {
			order := compareHashes(rows[i].hash, hash)
			return order > 0 || order == 0 && !kept[i].Load()
		})
		if at == len(rows) || rows[at].hash != hash {
			return false
		}
		if kept[at].CompareAndSwap(false, true) {
			return true
		}
	}
}

// hasher hashes what the values in row mean, however another program spelled them.
type hasher struct {
	*comparison
	row   []source.Datum
	bytes []byte
}

func (c *comparison) newHasher() hasher {
	return hasher{comparison: c, row: make([]source.Datum, c.firstAttribute()+len(c.attributes))}
}

func (h *hasher) hash(id int64) xxh3.Uint128 {
	if h.bytes = h.bytes[:0]; h.idField >= 0 {
		h.bytes = source.LE.AppendUint64(h.bytes, uint64(id))
	}
	for i := range h.row {
		h.add(i)
	}
	return xxh3.Hash128(h.bytes)
}

func (h *hasher) keyHash() uint64 {
	h.bytes = h.bytes[:0]
	for _, i := range h.key {
		h.add(i)
	}
	return xxh3.Hash(h.bytes)
}

func (h *hasher) add(column int) {
	v, attribute := h.row[column], column-h.firstAttribute()
	switch {
	case v.Kind == source.RealDatum && v.Real == math.Trunc(v.Real) && math.Abs(v.Real) < 1<<53:
		v = integer(int64(v.Real)) // as SQLite stores it
	case v.Kind == source.RealDatum:
		v.Integer = int64(math.Float64bits(v.Real))
	case v.Kind == source.BlobDatum && attribute == -1 && len(v.Bytes) >= 8:
		var order binary.ByteOrder = source.BE
		if v.Bytes[3]&1 != 0 {
			order = source.LE
		}
		if start := 8 + envelopeBytes(v.Bytes); start < len(v.Bytes) {
			v.Integer, v.Bytes = int64(order.Uint32(v.Bytes[4:])), v.Bytes[start:]
		}
		if geo.IsCurved(v.Bytes) { // a curve stays if it is read as the right line
			v.Bytes, _, _ = geo.Linearize(nil, v.Bytes) // a broken one matches nothing
		}
	case v.Kind == source.TextDatum && attribute >= 0 && h.attributes[attribute].Kind == sink.Binary:
		v.Kind = source.BlobDatum // text that is not UTF-8
	case v.Kind == source.TextDatum && attribute >= 0 && h.attributes[attribute].Kind == sink.Timestamp:
		if m, ok := source.ParseMoment(v.Bytes, source.AsDayFirst); ok && m.Timed && !m.Swappable {
			v = source.Datum{Kind: source.UnsignedDatum, Integer: m.Micros * 2}
			if m.Zoned {
				v.Integer++
			}
		}
	}
	h.bytes = source.LE.AppendUint64(append(h.bytes, byte(v.Kind)), uint64(v.Integer))
	h.bytes = append(source.LE.AppendUint32(h.bytes, uint32(len(v.Bytes))), v.Bytes...)
}
