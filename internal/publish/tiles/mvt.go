package tiles

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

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

// layer builds the one layer of a tile. It reuses its memory.
type layer struct {
	name    string
	columns []string

	features, keys, values []byte
	// keyOf has, for each column, one more than its place in keys, or else zero.
	keyOf    []int
	keyCount int
	// valueEnds has the end of each value in values, after a zero. Slots is a hash table of places in it.
	valueEnds, slots []uint32
	tags, geometry   []byte
	message          []byte
}

func (l *layer) reset() {
	l.features, l.keys, l.values, l.keyCount = l.features[:0], l.keys[:0], l.values[:0], 0
	l.keyOf = append(l.keyOf[:0], make([]int, len(l.columns))...)
	l.valueEnds, l.slots = append(l.valueEnds[:0], 0), append(l.slots[:0], make([]uint32, 256)...)
}

func (l *layer) size() int { return len(l.features) + len(l.values) }

// add takes a layerValue field for each column.
func (l *layer) add(k kind, values []byte, shape *paths) {
	l.tags = l.tags[:0]
	for column := 0; len(values) > 0; column++ {
		size, n := binary.Uvarint(values[1:])
		value := values[:1+n+int(size)]
		if values = values[len(value):]; size == 0 {
			continue
		}
		if l.keyOf[column] == 0 {
			l.keyCount++
			l.keys, l.keyOf[column] = appendField(l.keys, layerKey, l.columns[column]), l.keyCount
		}
		l.tags = binary.AppendUvarint(binary.AppendUvarint(l.tags, uint64(l.keyOf[column]-1)), uint64(l.intern(value)))
	}
	l.geometry = appendGeometry(l.geometry[:0], k, shape)
	l.message = append(appendField(l.message[:0], featureTags, l.tags), featureType, byte(k))
	l.message = appendField(l.message, featureGeometry, l.geometry)
	l.features = appendField(l.features, layerFeature, l.message)
}

// intern returns the number of a value in the layer, which it joins if it is new.
func (l *layer) intern(value []byte) uint32 {
	if 2*len(l.valueEnds) > len(l.slots) {
		l.slots = append(l.slots[:0], make([]uint32, 4*len(l.slots))...)
		for i := 1; i < len(l.valueEnds); i++ {
			*l.slot(l.values[l.valueEnds[i-1]:l.valueEnds[i]]) = uint32(i)
		}
	}
	slot := l.slot(value)
	if *slot == 0 {
		l.values = append(l.values, value...)
		*slot, l.valueEnds = uint32(len(l.valueEnds)), append(l.valueEnds, uint32(len(l.values)))
	}
	return *slot - 1
}

func (l *layer) slot(value []byte) *uint32 {
	for i := xxh3.Hash(value); ; i++ {
		slot := &l.slots[i&uint64(len(l.slots)-1)]
		if *slot == 0 || bytes.Equal(value, l.values[l.valueEnds[*slot-1]:l.valueEnds[*slot]]) {
			return slot
		}
	}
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

// appendTile appends the whole tile.
func (l *layer) appendTile(dst []byte) []byte {
	l.message = append(appendField(l.message[:0], layerName, l.name), layerVersion, 2, layerExtent)
	l.message = append(binary.AppendUvarint(l.message, extent), l.keys...)
	dst = binary.AppendUvarint(append(slices.Grow(dst, l.size()), tileLayer), uint64(len(l.message)+l.size()))
	return append(append(append(dst, l.message...), l.values...), l.features...)
}
