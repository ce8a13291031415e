package geojson

import (
	"math"
	"strconv"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
)

// appendAsStored appends a geometry that is read back as the same WKB. Unlike [geo.RFC7946] it
// follows no rule that would move, reorder or leave out a number.
func appendAsStored(dst []byte, g *sink.Geometry) []byte {
	dst = append(append(dst, `{"type":"`...), geometryNames[g.Type.Kind()]...)
	if g.Type.Kind() != geo.GeometryCollection {
		return append(appendCoordinates(append(dst, `","coordinates":`...), g), '}')
	}
	dst = append(dst, `","geometries":[`...)
	for i := range g.Members {
		dst = appendAsStored(columns.AppendComma(dst), &g.Members[i])
	}
	return append(dst, "]}"...)
}

func appendCoordinates(dst []byte, g *sink.Geometry) []byte {
	switch g.Type.Kind() {
	case geo.Point:
		return appendPosition(dst, g, 0)
	case geo.LineString, geo.MultiPoint:
		return appendPositions(dst, g, source.Span{End: g.Len()})
	}
	dst = append(dst, '[')
	for _, part := range g.Parts {
		dst = appendPositions(columns.AppendComma(dst), g, part)
	}
	for i := range g.Members {
		dst = appendCoordinates(columns.AppendComma(dst), &g.Members[i])
	}
	return append(dst, ']')
}

func appendPositions(dst []byte, g *sink.Geometry, span source.Span) []byte {
	dst = append(dst, '[')
	for i := span.Start; i < span.End; i++ {
		dst = appendPosition(columns.AppendComma(dst), g, i)
	}
	return append(dst, ']')
}

func appendPosition(dst []byte, g *sink.Geometry, i int) []byte {
	if g.Len() == 0 || math.IsNaN(source.ReadFloat64(g.Xy[16*i:])) {
		return append(dst, "[]"...)
	}
	x, y := g.At(i)
	dst = appendOrdinate(appendOrdinate(append(dst, '['), x), y)
	if g.Type.HasZ() {
		dst = appendOrdinate(dst, source.ReadFloat64(g.Z[8*i:]))
	} else if g.Type.HasM() {
		dst = appendOrdinate(dst, math.NaN())
	}
	if g.Type.HasM() {
		dst = appendOrdinate(dst, source.ReadFloat64(g.M[8*i:]))
	}
	return append(dst, ']')
}

func appendOrdinate(dst []byte, value float64) []byte {
	if dst = columns.AppendComma(dst); math.IsNaN(value) {
		return append(dst, "null"...)
	}
	return strconv.AppendFloat(dst, value, 'f', -1, 64)
}
