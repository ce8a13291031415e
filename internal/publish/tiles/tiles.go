// Package tiles writes rows as a PMTiles archive of vector tiles, in bounded memory.
//
// Rows are projected to Web Mercator once, into a list. A [pyramid] splits that list down the
// quadtree, a [painter] draws each tile, and an [archive] puts the tiles in order.
package tiles

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/format/sink"
)

// MaxZoom is the deepest zoom that can be written. Its grid is 4 cm or less.
const MaxZoom = 18

type writer struct {
	*sink.Rows
	ctx        context.Context
	out        io.Writer
	shape      sink.Shape
	maxZoom    *int
	projection *projection
	attributes []sink.Attribute
	notices    []string

	features          list
	survey            survey
	leftOut, offEarth int
}

// NewWriter starts an archive with one layer, from zoom 0 to maxZoom. If that is nil, it is chosen from the rows.
func NewWriter(ctx context.Context, out io.Writer, shape sink.Shape, maxZoom *int) (_ sink.Writer, err error) {
	if maxZoom != nil && (*maxZoom < 0 || *maxZoom > MaxZoom) {
		return nil, sink.Refuse("the top zoom is from 0 to %d, not %d", MaxZoom, *maxZoom)
	}
	shape.Key = nil
	w := &writer{ctx: ctx, out: out, shape: shape, maxZoom: maxZoom}
	column, _ := shape.Primary()
	if w.projection, err = newProjection(column); err != nil {
		return nil, err
	}
	// Tiles are for drawing, so nobody needs to be told that a date became text.
	if w.attributes, _, err = shape.Attributes("PMTiles", sink.Binary); err != nil {
		return nil, err
	}
	w.attributes = slices.DeleteFunc(w.attributes, func(a sink.Attribute) bool {
		return a.Name == column.Covering || shape.Geo.Column(a.Name) != nil
	})
	w.Rows, err = sink.NewRows(ctx, shape, w.encoder, func(record []byte) error {
		for rest := record; len(rest) > 0; {
			var f feature
			f, rest = cutFeature(rest)
			f.setRank(w.survey.count)
			w.survey.add(f)
		}
		return w.features.add(record)
	})
	return w, err
}

// encoder makes a feature of a row, or one for each kind in a geometry collection.
func (w *writer) encoder(batch arrow.RecordBatch) sink.Encoder {
	cells, geometries := sink.NewValues(w.attributes, batch), w.shape.Geometries(batch)
	p := projector{projection: w.projection}
	var value, values []byte
	var leftOut, offEarth int
	return sink.Encoder{Append: func(dst []byte, row int) ([]byte, error) {
		wkb := geometries(row)
		if wkb == nil {
			leftOut++
			return dst, nil
		}
		if err := p.project(wkb); err != nil {
			return nil, fmt.Errorf("column %s: %w", w.shape.Geo.Primary, err)
		}
		data, err := cells.Row(row)
		values = values[:0]
		for i := range data {
			value = appendValue(value[:0], w.attributes[i].Kind, &data[i])
			values = appendField(values, layerValue, value)
		}
		start := len(dst)
		for k := polygons; k >= points; k-- {
			dst = appendFeature(dst, k, values, &p.shapes[k])
		}
		if len(dst) == start {
			leftOut++
		} else if p.offEarth {
			offEarth++
		}
		return dst, err
	}, Done: func() { w.leftOut, w.offEarth = w.leftOut+leftOut, w.offEarth+offEarth }}
}

func (w *writer) Finish() ([]string, error) {
	if w.leftOut > 0 {
		w.notices = append(w.notices, fmt.Sprintf("rows with no geometry, or with one that is nowhere on earth, are not in the tiles (rows: %d)", w.leftOut))
	}
	if w.offEarth > 0 {
		w.notices = append(w.notices, fmt.Sprintf("positions that are nowhere on earth were left out of their lines and polygons (rows: %d)", w.offEarth))
	}
	if w.maxZoom != nil {
		if w.survey.tiles(*w.maxZoom) > 2*mostTiles {
			return nil, tooManyTiles()
		}
		err := w.write(*w.maxZoom, false)
		return w.notices, err
	}
	// If the estimated zoom gives a tile that is too large, try up to three more. No zoom can separate rows that lie on one
	// another, so going further would not help.
	first := w.survey.topZoom()
	for top := first; ; top++ {
		mayDeepen := top < min(first+3, MaxZoom) && w.survey.tiles(top+1) < mostTiles/4
		if err := w.write(top, mayDeepen); !errors.Is(err, errOverfull) {
			return w.notices, err
		}
	}
}

// write draws the tiles and then writes them. If it is strict, a top tile that is too large stops it with [errOverfull].
func (w *writer) write(top int, strict bool) error {
	a, err := newArchive()
	if err != nil {
		return err
	}
	defer a.close()
	p := pyramid{top: top, count: w.survey.count, layer: layer{name: cmp.Or(w.shape.Layer, "layer")}, archive: a, strict: strict}
	fields := map[string]string{}
	for _, attribute := range w.attributes {
		p.layer.columns, fields[attribute.Name] = append(p.layer.columns, attribute.Name), fieldType(attribute.Kind)
	}
	wayOut := "export fewer --columns"
	if top < MaxZoom {
		wayOut += ", or with a higher --max-zoom"
	}
	if err := p.build(w.ctx, &w.features); errors.Is(err, errOverfull) && !strict {
		return sink.Refuse("a tile would be over %d MB with all its features; %s", hugeBytes>>20, wayOut)
	} else if err != nil {
		return err
	}
	if a.oversized > 0 {
		w.notices = append(w.notices, fmt.Sprintf("some tiles are over 500 KB, because zoom %d keeps every feature (tiles: %d); %s", top, a.oversized, wayOut))
	}
	metadata, err := json.Marshal(map[string]any{
		"name": p.layer.name, "format": "pbf", "type": "overlay", "generator": "firn",
		"vector_layers": []any{map[string]any{"id": p.layer.name, "fields": fields, "minzoom": 0, "maxzoom": top}},
	})
	if err != nil {
		return err
	}
	return a.write(w.ctx, w.out, w.survey.header(top), metadata)
}

// header has the zooms, the bounds, and a view of all the data.
func (s *survey) header(top int) header {
	bounds := box{max: point{world, world}}
	view := bounds
	if s.count > 0 {
		b := s.bounds.grown(1) // readers refuse bounds with no area
		bounds = box{point{max(b.min.x, 0), max(b.min.y, 0)}, point{min(b.max.x, world), min(b.max.y, world)}}
		if view = bounds; s.across.span() < view.span()*3/4 {
			view = s.across
		}
	}
	west, north := lonLat(bounds.min)
	east, south := lonLat(bounds.max)
	lon, lat := lonLat(view.middle())
	fixed := func(degrees float64) int32 { return int32(round(degrees * 1e7)) }
	return header{
		MaxZoom: uint8(top), Bounds: [4]int32{fixed(west), fixed(south), fixed(east), fixed(north)},
		CenterZoom: uint8(min(top, int(math.Log2(world/float64(view.span()+1))))), Center: [2]int32{fixed(math.Remainder(lon, 360)), fixed(lat)},
	}
}

func fieldType(k sink.Kind) string {
	switch k {
	case sink.Bool:
		return "Boolean"
	case sink.Int32, sink.Int64, sink.Uint64, sink.Float32, sink.Float64:
		return "Number"
	}
	return "String"
}

func (w *writer) Close() { w.features.close() }
