package tiles

import (
	"encoding/binary"
	"math"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
)

// The Protocol Buffers tags of a Mapbox Vector Tile, version 2.1: a field's number and its wire type.
const (
	tileLayer = 3<<3 | 2

	layerName    = 1<<3 | 2
	layerFeature = 2<<3 | 2
	layerKey     = 3<<3 | 2
	layerValue   = 4<<3 | 2
	layerExtent  = 5 << 3
	layerVersion = 15 << 3

	featureTags     = 2<<3 | 2
	featureType     = 3 << 3
	featureGeometry = 4<<3 | 2

	valueString = 1<<3 | 2
	valueFloat  = 2<<3 | 5
	valueDouble = 3<<3 | 1
	valueUint   = 5 << 3
	valueSint   = 6 << 3
	valueBool   = 7 << 3
)

// The commands of a geometry.
const (
	moveTo    = 1
	lineTo    = 2
	closePath = 7
)

func appendField[T string | []byte](dst []byte, tag byte, content T) []byte {
	return append(binary.AppendUvarint(append(dst, tag), uint64(len(content))), content...)
}

// appendValue appends a Value message, which is empty for a null.
func appendValue(dst []byte, k sink.Kind, v *source.Datum) []byte {
	switch {
	case v.Kind == source.NullDatum:
		return dst
	case k == sink.Bool:
		return append(dst, valueBool, byte(v.Integer))
	case k == sink.Float32:
		return binary.LittleEndian.AppendUint32(append(dst, valueFloat), math.Float32bits(float32(v.Real)))
	case v.Kind == source.RealDatum:
		return source.AppendFloat64(append(dst, valueDouble), v.Real)
	case v.Kind == source.IntegerDatum && v.Integer < 0:
		return binary.AppendVarint(append(dst, valueSint), v.Integer)
	case v.Kind == source.IntegerDatum || v.Kind == source.UnsignedDatum:
		return binary.AppendUvarint(append(dst, valueUint), uint64(v.Integer))
	}
	return appendField(dst, valueString, v.Bytes)
}

func appendGeometry(dst []byte, k kind, shape *paths) []byte {
	var cursor point
	command := func(id int, path []point) {
		dst = binary.AppendUvarint(dst, uint64(len(path)<<3|id))
		for _, p := range path {
			dst, cursor = binary.AppendVarint(binary.AppendVarint(dst, p.x-cursor.x), p.y-cursor.y), p
		}
	}
	if k == points {
		command(moveTo, shape.points)
		return dst
	}
	for i := range shape.ends {
		path := shape.path(i)
		command(moveTo, path[:1])
		if command(lineTo, path[1:]); k == polygons {
			dst = append(dst, 1<<3|closePath)
		}
	}
	return dst
}
