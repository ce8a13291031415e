package geo

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/firn/firn/internal/geo/registry"
)

// RFC7946 writes geometries as the GeoJSON standard asks: in WGS 84, with outer rings running
// anticlockwise and holes clockwise. It is safe for concurrent use.
type RFC7946 struct {
	crs CRS
	// placement is nil for a CRS that is WGS 84 already.
	placement *placement
	// needsTransformation is set for a datum that may be too far from WGS 84 to be treated as WGS 84.
	needsTransformation bool
	// disputed is the last of the shifts that was used although it is far from the datum's others.
	disputed atomic.Pointer[shift]
}

// NewRFC7946 prepares to write geometries of a CRS to within 10 cm of where PROJ, without grids,
// puts them. Where that cannot be done, its error and that of Append match [errors.ErrUnsupported].
func NewRFC7946(crs CRS) (*RFC7946, error) {
	r := &RFC7946{crs: crs}
	if crs.Equal(CRS{}) {
		return r, nil
	}
	d := crs.definition()
	p, hasMethod := d.placement()
	all, isPlaced := d.transformations()
	if !hasMethod || !isPlaced {
		return nil, notWGS84("Firn cannot compute them from this CRS (%s)", crs)
	}
	p.shifts, r.placement = p.newShifts(all), p
	p.shifts.markDisputed()
	_, flattening := p.figure.size()
	r.needsTransformation = flattening != 0 && !p.figure.isGeocentric() || p.shifts.reach() > datumMargin
	if r.needsTransformation && !slices.ContainsFunc(all, func(t registry.Transformation) bool { return !t.IsBallpark }) {
		return nil, notWGS84("Firn knows no transformation to them from the datum of this CRS (%s)", crs)
	}
	return r, nil
}

func notWGS84(cause string, args ...any) error {
	return fmt.Errorf("%w: GeoJSON holds WGS 84 longitudes and latitudes, and %s; write GeoParquet (.parquet), which keeps the CRS, or give --keep-crs",
		errors.ErrUnsupported, fmt.Sprintf(cause, args...))
}

// Append appends a WKB geometry to dst as a GeoJSON geometry, which has no room for measures.
func (r *RFC7946) Append(dst, wkb []byte) ([]byte, error) {
	w := geoJSONWriter{textWriter{cursor: cursor{rest: wkb}, out: dst}, r}
	w.geometry(0, 0)
	return w.out, w.finish()
}

// Notices warns of what was doubtful in the geometries written so far. The receiver may be nil.
func (r *RFC7946) Notices() []string {
	if r == nil || r.disputed.Load() == nil {
		return nil
	}
	area := r.disputed.Load().Area
	return []string{fmt.Sprintf("positions near longitudes %g to %g and latitudes %g to %g may be misplaced: EPSG's transformation from %s for that area, "+
		"which PROJ uses too, is over 1 km from its others; GeoParquet (.parquet) keeps the stored coordinates", area[0], area[2], area[1], area[3], r.crs)}
}

func (r *RFC7946) convert(x, y, height float64) (lon, lat float64, err error) {
	p := r.placement
	if r.needsTransformation {
		switch s := p.shiftAt(x, y); {
		case s.IsBallpark:
			return 0, 0, notWGS84("(%.10g, %.10g) is outside the area of every transformation to them from %s", x, y, r.crs)
		case s.isDisputed:
			r.disputed.Store(s)
		}
	}
	if lon, lat = p.toLonLatAt(x, y, height); math.IsNaN(lon) {
		return 0, 0, notWGS84("(%.10g, %.10g) is nowhere on earth in %s", x, y, r.crs)
	}
	return lon, lat, nil
}

// isBackwards reports whether a ring must be reversed. A projection preserves winding order unless its axes are
// mirrored, so the stored positions give the answer, even around a pole or across the antimeridian.
func (r *RFC7946) isBackwards(ring run, isShell bool) bool {
	if len(ring.data) == 0 {
		return false
	}
	area, _, _ := ring.fan()
	if r.placement != nil {
		area *= r.placement.determinant()
	}
	return isShell && area < 0 || !isShell && area > 0
}

type geoJSONWriter struct {
	textWriter
	standard *RFC7946
}

func (w *geoJSONWriter) geometry(parent Type, depth int) {
	t := w.header(parent, depth)
	w.text(`{"type":"`)
	w.text(kindNames[t.Kind()])
	if t.Kind() == GeometryCollection {
		w.list(`","geometries":[`, ",", "]", w.parts(), func(int) { w.geometry(t, depth+1) })
	} else {
		w.text(`","coordinates":`)
		w.coordinates(t, depth)
	}
	w.text("}")
}

func (w *geoJSONWriter) coordinates(t Type, depth int) {
	switch t.Kind() {
	case Point:
		if r := w.positions(t); r.isEmptyPoint() {
			w.text("[]")
		} else {
			w.position(t, r, 0)
		}
	case LineString:
		w.line(t, w.positions(t), false)
	case Polygon:
		w.list("[", ",", "]", w.parts(), func(i int) {
			ring := w.positions(t)
			w.line(t, ring, w.standard.isBackwards(ring, i == 0))
		})
	default:
		w.list("[", ",", "]", w.parts(), func(int) { w.coordinates(w.header(t, depth+1), depth+1) })
	}
}

func (w *geoJSONWriter) line(t Type, r run, backwards bool) {
	count := len(r.data) / r.stride()
	w.list("[", ",", "]", count, func(i int) {
		if backwards {
			i = count - 1 - i
		}
		w.position(t, r, i*r.stride())
	})
}

func (w *geoJSONWriter) position(t Type, r run, offset int) {
	x, y := r.xy(offset)
	var height float64
	hasHeight := t.HasZ() && isFinite(r.number(offset+16))
	if hasHeight {
		height = r.number(offset + 16)
	}
	if !isFinite(x) || !isFinite(y) {
		w.fail(errNotFinite)
	} else if w.standard.placement != nil {
		var err error
		if x, y, err = w.standard.convert(x, y, height); err != nil {
			w.fail(err)
		}
	}
	w.text("[")
	w.number(x)
	w.text(",")
	w.number(y)
	if hasHeight {
		w.text(",")
		w.number(height)
	}
	w.text("]")
}
