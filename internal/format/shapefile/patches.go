package shapefile

import (
	"fmt"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// The kinds of part in a MultiPatch.
const (
	triangleStrip = iota
	triangleFan
	outerRing
	innerRing
	firstRing
	laterRing // a hole if a first ring leads it, and else a polygon of its own
)

// appendPatches appends a MultiPatch as a MultiPolygon of its faces.
func (d *shpDecoder) appendPatches(dst []byte) ([]byte, error) {
	if len(d.partKinds) != 4*len(d.parts) {
		return nil, source.ErrShape
	}
	kindOf := func(part int) uint32 { return source.LE.Uint32(d.partKinds[4*part:]) }
	dst = d.AppendHeader(dst, geo.MultiPolygon, 0)
	countAt, faces := len(dst)-4, 0
	for i := 0; i < len(d.parts); i++ {
		part, kind := d.parts[i], kindOf(i)
		if kind > laterRing {
			return nil, fmt.Errorf("a MultiPatch has a part of the unknown kind %d", kind)
		}
		if kind >= outerRing {
			first := i
			for i+1 < len(d.parts) && (kindOf(i+1) == innerRing || kind == firstRing && kindOf(i+1) == laterRing) {
				i++
			}
			dst, faces = d.AppendPolygon(dst, d.parts[first:i+1]), faces+1
			continue
		}
		for last := part.Start + 2; last < part.End; last++ {
			corner := last - 2
			if kind == triangleFan {
				corner = part.Start
			}
			dst, faces = d.AppendTriangle(dst, corner, last-1, last), faces+1
		}
	}
	source.LE.PutUint32(dst[countAt:], uint32(faces))
	return dst, nil
}
