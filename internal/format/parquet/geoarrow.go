package parquet

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// wkbConverter returns the function that turns a geometry column into ISO WKB. LeafName is
// what the column's innermost field is called.
func wkbConverter(encoding, leafName string, t arrow.DataType) (func(arrow.Array) (arrow.Array, error), error) {
	encoding = strings.ToLower(encoding)
	switch {
	case t.ID() == arrow.NULL:
		return func(a arrow.Array) (arrow.Array, error) { return mapToWKB(a, nil) }, nil
	case t.ID() == arrow.BINARY && (encoding == "wkb" || encoding == ""):
		return withoutEWKB, nil
	case t.ID() == arrow.STRING && encoding == "wkt":
		return func(a arrow.Array) (arrow.Array, error) {
			return mapToWKB(a, func(dst []byte, i int) ([]byte, error) {
				return geo.ParseCurvedWKT(dst, []byte(a.(*array.String).Value(i)))
			})
		}, nil
	}
	kind := slices.Index([]string{"point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon"}, encoding)
	if kind >= 0 {
		if shape, ok := geoArrowType(geo.Type(kind+1), t, leafName); ok {
			return func(a arrow.Array) (arrow.Array, error) {
				return mapToWKB(a, func(dst []byte, i int) ([]byte, error) { return appendGeoArrow(dst, shape, a, i) })
			}, nil
		}
	}
	return nil, fmt.Errorf("geometry of type %s in the encoding %q cannot be read; save it as WKB", t, encoding)
}

// withoutEWKB rewrites PostGIS's extended WKB, which older GeoPandas wrote for 3D data.
func withoutEWKB(a arrow.Array) (arrow.Array, error) {
	values := a.(*array.Binary)
	for i := range values.Len() {
		if geo.IsExtended(values.Value(i)) {
			return mapToWKB(a, func(dst []byte, i int) ([]byte, error) { return source.AppendISO(dst, values.Value(i)) })
		}
	}
	return a, nil
}

func mapToWKB(a arrow.Array, appendWKB func(dst []byte, i int) ([]byte, error)) (arrow.Array, error) {
	out := source.NewCells(arrow.BinaryTypes.Binary)
	for i := range a.Len() {
		if appendWKB == nil || a.IsNull(i) {
			out.Null()
			continue
		}
		var err error
		if out.Data, err = appendWKB(out.Data, i); err != nil {
			return nil, err
		}
		out.End()
	}
	return out.Take(), nil
}

// geoArrowAxes are in the order of WKB's dimensions.
var geoArrowAxes = []string{"xy", "xyz", "xym", "xyzm"}

// geoArrowType checks that t nests as GeoArrow lays out that kind of geometry, and adds its dimensions.
func geoArrowType(kind geo.Type, t arrow.DataType, leafName string) (geo.Type, bool) {
	for range [...]int{geo.LineString: 1, geo.Polygon: 2, geo.MultiPoint: 1, geo.MultiLineString: 2, geo.MultiPolygon: 3}[kind] {
		list, ok := t.(*arrow.ListType)
		if !ok {
			return 0, false
		}
		t = list.Elem()
	}
	position, ok := t.(*arrow.StructType)
	if !ok {
		// Interleaved coordinates are named after their axes, and appendPosition checks their number.
		list, ok := t.(*arrow.ListType)
		return kind + geo.Type(max(slices.Index(geoArrowAxes, leafName), 0))*geo.Z, ok && list.Elem().ID() == arrow.FLOAT64
	}
	var axes string
	for _, f := range position.Fields() {
		ok = ok && f.Type.ID() == arrow.FLOAT64
		axes += f.Name
	}
	dimensions := slices.Index(geoArrowAxes, axes)
	return kind + geo.Type(dimensions)*geo.Z, ok && dimensions >= 0
}

func appendGeoArrow(dst []byte, t geo.Type, a arrow.Array, i int) ([]byte, error) {
	dst = geo.AppendHeader(dst, t)
	position := func(dst []byte, a arrow.Array, i int) ([]byte, error) {
		return appendPosition(dst, len(geoArrowAxes[t/geo.Z]), a, i)
	}
	switch t.Kind() {
	case geo.Point:
		return position(dst, a, i)
	case geo.LineString:
		return appendElements(dst, a, i, position)
	case geo.Polygon:
		return appendElements(dst, a, i, func(dst []byte, rings arrow.Array, i int) ([]byte, error) {
			return appendElements(dst, rings, i, position)
		})
	}
	return appendElements(dst, a, i, func(dst []byte, parts arrow.Array, i int) ([]byte, error) {
		return appendGeoArrow(dst, t-(geo.MultiPoint-geo.Point), parts, i)
	})
}

// appendElements appends the length of a list and then its elements.
func appendElements(dst []byte, a arrow.Array, i int, element func([]byte, arrow.Array, int) ([]byte, error)) (_ []byte, err error) {
	list := a.(*array.List)
	start, end := list.ValueOffsets(i)
	dst = source.LE.AppendUint32(dst, uint32(end-start))
	for j := start; j < end && err == nil; j++ {
		dst, err = element(dst, list.ListValues(), int(j))
	}
	return dst, err
}

func appendPosition(dst []byte, dimensions int, a arrow.Array, i int) ([]byte, error) {
	if axes, ok := a.(*array.Struct); ok {
		for axis := range axes.NumField() {
			dst = appendCoordinate(dst, axes.Field(axis), i)
		}
		return dst, nil
	}
	list := a.(*array.List)
	start, end := list.ValueOffsets(i)
	if int(end-start) != dimensions {
		return nil, &source.Refusal{Reason: fmt.Sprintf("a position has %d coordinates, and the file does not name their axes; save the geometry as WKB", end-start)}
	}
	for j := range dimensions {
		dst = appendCoordinate(dst, list.ListValues(), int(start)+j)
	}
	return dst, nil
}

func appendCoordinate(dst []byte, a arrow.Array, i int) []byte {
	if a.IsNull(i) {
		return source.AppendFloat64(dst, math.NaN())
	}
	return source.AppendFloat64(dst, a.(*array.Float64).Value(i))
}
