package shapefile

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// The shape types of Esri's Shapefile Technical Description. Ten more has Z, and twenty more has M.
const (
	shpNull       = 0
	shpPoint      = 1
	shpLine       = 3
	shpPolygon    = 5
	shpMultiPoint = 8
	shpMultiPatch = 31
)

// maxRingPairs limits the outer rings of one polygon times its holes, since each pair may need a test.
const maxRingPairs = 1 << 33

// maxPointBytes is the size of a point with Z and M.
const maxPointBytes = 36

// shpDecoder turns shapes into WKB, reusing its memory.
type shpDecoder struct {
	source.Positions
	parts     []source.Span
	partKinds []byte // of a MultiPatch
	fileBox   [32]byte
}

// add takes the record that data starts with.
func (d *shpDecoder) add(shapes *source.Cells, r shpRecord, data []byte) error {
	record, err := r.content(data)
	if err != nil {
		return err
	}
	if len(record) < 4 || source.LE.Uint32(record) == shpNull {
		// Some writers pad a null shape to the size of a point. Only a following record proves that it is not zeroed
		// damage.
		if isLast := len(data) == 8+len(record); len(record) > maxPointBytes || len(record) > 4 && isLast {
			return errors.New("its shape is zeroed")
		}
		shapes.Null()
		return nil
	}
	kind, err := d.parse(source.LE.Uint32(record), record[4:])
	switch {
	case err != nil:
		return err
	case d.Len() == 0:
		shapes.Null()
		return nil
	case kind == shpMultiPatch:
		shapes.Data, err = d.appendPatches(shapes.Data)
	case kind == shpPoint:
		shapes.Data = d.AppendPoint(shapes.Data, 0)
	case kind == shpMultiPoint:
		shapes.Data = d.AppendMultiPoint(shapes.Data)
	case kind == shpLine && len(d.parts) == 1:
		shapes.Data = d.AppendLine(shapes.Data, d.parts[0])
	case kind == shpLine:
		shapes.Data = d.AppendMultiLine(shapes.Data, d.parts)
	case len(d.parts) == 1:
		shapes.Data = d.AppendPolygon(shapes.Data, d.parts)
	default:
		shapes.Data, err = d.appendRings(shapes.Data)
	}
	shapes.End()
	return err
}

// parse finds the coordinates and parts of a shape, and returns its type without Z and M.
func (d *shpDecoder) parse(code uint32, body []byte) (kind uint32, err error) {
	kind = code % 10
	if code == shpMultiPatch {
		kind, code = shpMultiPatch, shpPolygon+10 // whose layout it shares, but for the kinds of its parts
	} else if code > 28 || kind != shpPoint && kind != shpLine && kind != shpPolygon && kind != shpMultiPoint {
		return 0, fmt.Errorf("there is no shape type %d", code)
	}
	complete := true
	take := func(size int) (taken []byte) {
		if size > len(body) {
			complete = false
			return make([]byte, 4)
		}
		taken, body = body[:size], body[size:]
		return taken
	}
	parts, points, rangeBytes, box := 0, 1, 0, d.fileBox[:]
	if kind != shpPoint {
		box = take(32)
		if kind != shpMultiPoint {
			parts = int(source.LE.Uint32(take(4)))
		}
		points, rangeBytes = int(source.LE.Uint32(take(4))), 16
	}
	starts := take(4 * parts)
	if kind == shpMultiPatch {
		d.partKinds = take(4 * parts)
	}
	d.Positions = source.Positions{Xy: take(16 * points)}
	if code/10 == 1 && points > 0 {
		take(rangeBytes)
		d.Z, d.Dimensions = take(8*points), geo.Z
	}
	if code > 10 && len(body) >= rangeBytes+8*points {
		take(rangeBytes)
		if d.M = take(8 * points); hasMeasure(d.M) {
			d.Dimensions += geo.M
		}
	}
	if complete {
		d.parts, complete = d.Cut(d.parts[:0], starts)
	}
	if !complete {
		return 0, source.ErrShape
	}
	if d.isZeroed(box) || points == 0 && len(body) > 2*rangeBytes {
		return 0, source.ErrZeroed
	}
	return kind, nil
}

// isZeroed reports whether some coordinates are zero although the bounding box rules that out. Checking the last
// coordinate detects zeros that run to the end of the file. They may start in the middle of it and leave a tiny
// number.
func (d *shpDecoder) isZeroed(box []byte) bool {
	if d.Len() == 0 {
		return false
	}
	offEquator := source.ExcludesZero(box[8:], box[24:])
	if _, y := d.At(d.Len() - 1); offEquator && math.Abs(y) < 1e-300 {
		return true
	}
	return (offEquator || source.ExcludesZero(box, box[16:])) && source.HasZeroedBlock(d.Xy)
}

// hasMeasure reports whether any measure is above the format's mark for "no data".
func hasMeasure(measures []byte) bool {
	for m := range slices.Chunk(measures, 8) {
		if source.ReadFloat64(m) > -1e38 {
			return true
		}
	}
	return false
}

type ring struct {
	source.Span
	area    float64 // positive if clockwise
	box     geo.Box
	polygon []source.Span // of an outer ring: itself, then its holes
}

// appendRings sorts rings into polygons. Outer rings run clockwise and holes the other way, in any order.
func (d *shpDecoder) appendRings(dst []byte) ([]byte, error) {
	rings := make([]ring, len(d.parts))
	for i, part := range d.parts {
		rings[i] = d.measure(part)
	}
	// The largest ring must be an outer ring, which reveals writers that use the opposite winding order.
	clockwise := slices.MaxFunc(rings, bySize).area >= 0
	var outers []*ring
	for i := range rings {
		if r := &rings[i]; r.area >= 0 == clockwise {
			r.polygon, outers = []source.Span{r.Span}, append(outers, r)
		}
	}
	if len(outers)*(len(rings)-len(outers)) > maxRingPairs {
		return nil, &source.Refusal{Reason: fmt.Sprintf("one polygon has %d rings; split it", len(rings))}
	}
	slices.SortFunc(outers, func(a, b *ring) int { return bySize(*a, *b) })
	polygons := len(outers)
	for i := range rings {
		if r := &rings[i]; r.polygon == nil {
			owner := d.owner(r, outers)
			if owner == nil {
				owner, polygons = r, polygons+1
			}
			owner.polygon = append(owner.polygon, r.Span)
		}
	}
	if polygons > 1 {
		dst = d.AppendHeader(dst, geo.MultiPolygon, polygons)
	}
	for _, r := range rings {
		if r.polygon != nil {
			dst = d.AppendPolygon(dst, r.polygon)
		}
	}
	return dst, nil
}

func bySize(a, b ring) int { return cmp.Compare(max(a.area, -a.area), max(b.area, -b.area)) }

func (d *shpDecoder) measure(s source.Span) ring {
	x0, y0 := d.At(s.Start)
	r := ring{Span: s, box: geo.Box{XMin: x0, YMin: y0, XMax: x0, YMax: y0}}
	// Working from the first vertex keeps small rings far from the origin exact.
	var lastX, lastY float64
	for i := s.Start + 1; i < s.End; i++ {
		x, y := d.At(i)
		r.box = geo.Box{XMin: min(r.box.XMin, x), YMin: min(r.box.YMin, y), XMax: max(r.box.XMax, x), YMax: max(r.box.YMax, y)}
		r.area += (x-x0)*lastY - lastX*(y-y0)
		lastX, lastY = x-x0, y-y0
	}
	return r
}

// owner finds the smallest outer ring round a hole. The last whose box covers the hole needs no exact test.
func (d *shpDecoder) owner(hole *ring, outers []*ring) (candidate *ring) {
	for _, outer := range outers {
		if a, b := &outer.box, &hole.box; a.XMin <= b.XMin && a.YMin <= b.YMin && a.XMax >= b.XMax && a.YMax >= b.YMax {
			if candidate != nil && d.surrounds(candidate.Span, hole.Span) {
				break
			}
			candidate = outer
		}
	}
	return candidate
}

// surrounds tests the middle of the hole's first edge, since a vertex may touch the outer ring.
func (d *shpDecoder) surrounds(outer, hole source.Span) (inside bool) {
	ax, ay := d.At(hole.Start)
	bx, by := d.At(min(hole.Start+1, hole.End-1))
	x, y := (ax+bx)/2, (ay+by)/2
	ax, ay = d.At(outer.End - 1)
	for i := outer.Start; i < outer.End; i++ {
		bx, by = d.At(i)
		if (ay > y) != (by > y) && x < ax+(y-ay)/(by-ay)*(bx-ax) {
			inside = !inside
		}
		ax, ay = bx, by
	}
	return inside
}
