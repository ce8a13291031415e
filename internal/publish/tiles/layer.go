package tiles

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"
)

// layer builds the one layer of a tile. It reuses its memory.
type layer struct {
	name    string
	columns []string

	features []drawn
	tags     []tag
	geometry []byte

	// values are the distinct ones, in the order that they came. Slots is a hash table of their places, plus one.
	values  []value
	encoded []byte
	slots   []uint32
	// counts has the number of values that came first in each column. It is -1 for a column with only nulls.
	counts []int

	// The rest is scratch space for appendTile.
	order, keyOf, next   []int
	sorted               []uint32
	body, message, pairs []byte
}

// drawn is a feature of the layer, with the places at which its tags and its geometry end.
type drawn struct {
	kind           kind
	tags, geometry int
}

type tag struct{ column, value uint32 }

// value is a range of the encoded bytes. Its number in the tile is not known until all features are there.
type value struct{ start, end, column, number uint32 }

func (l *layer) reset() {
	l.features, l.tags, l.geometry, l.values, l.encoded = l.features[:0], l.tags[:0], l.geometry[:0], l.values[:0], l.encoded[:0]
	l.slots, l.counts = append(l.slots[:0], make([]uint32, 256)...), l.counts[:0]
	for range l.columns {
		l.counts = append(l.counts, -1)
	}
}

// size estimates the bytes of the tile before it is compressed.
func (l *layer) size() int {
	return 8*len(l.features) + 3*len(l.tags) + len(l.geometry) + len(l.encoded)
}

// add takes a feature, whose values are a layerValue field for each column.
func (l *layer) add(k kind, values []byte, shape *paths) {
	for column := uint32(0); len(values) > 0; column++ {
		size, n := binary.Uvarint(values[1:])
		field := values[:1+n+int(size)]
		if values = values[len(field):]; size > 0 {
			l.counts[column] = max(l.counts[column], 0)
			l.tags = append(l.tags, tag{column, l.intern(field, column)})
		}
	}
	l.geometry = appendGeometry(l.geometry, k, shape)
	l.features = append(l.features, drawn{k, len(l.tags), len(l.geometry)})
}

// intern returns the place of a value, and adds the value if it is new.
func (l *layer) intern(field []byte, column uint32) uint32 {
	if 2*len(l.values) >= len(l.slots) {
		l.slots = append(l.slots[:0], make([]uint32, 4*len(l.slots))...)
		for i, v := range l.values {
			*l.slot(l.encoded[v.start:v.end]) = uint32(i + 1)
		}
	}
	slot := l.slot(field)
	if *slot == 0 {
		l.values = append(l.values, value{start: uint32(len(l.encoded)), end: uint32(len(l.encoded) + len(field)), column: column})
		l.encoded, *slot = append(l.encoded, field...), uint32(len(l.values))
		l.counts[column]++
	}
	return *slot - 1
}

func (l *layer) slot(field []byte) *uint32 {
	for i := xxh3.Hash(field); ; i++ {
		slot := &l.slots[i&uint64(len(l.slots)-1)]
		if *slot == 0 {
			return slot
		} else if v := l.values[*slot-1]; bytes.Equal(field, l.encoded[v.start:v.end]) {
			return slot
		}
	}
}

// appendTile appends the whole tile.
func (l *layer) appendTile(dst []byte) []byte {
	l.body = append(appendField(l.body[:0], layerName, l.name), layerVersion, 2, layerExtent)
	l.body = binary.AppendUvarint(l.body, extent)
	l.order, l.keyOf = l.order[:0], l.keyOf[:0]
	for column, name := range l.columns {
		if l.keyOf = append(l.keyOf, len(l.order)); l.counts[column] >= 0 {
			l.order, l.body = append(l.order, column), appendField(l.body, layerKey, name)
		}
	}
	l.numberValues()
	for _, i := range l.sorted {
		l.body = append(l.body, l.encoded[l.values[i].start:l.values[i].end]...)
	}
	var last drawn
	for _, f := range l.features {
		l.pairs = l.pairs[:0]
		for _, t := range l.tags[last.tags:f.tags] {
			l.pairs = binary.AppendUvarint(binary.AppendUvarint(l.pairs, uint64(l.keyOf[t.column])), uint64(l.values[t.value].number))
		}
		l.message = append(appendField(l.message[:0], featureTags, l.pairs), featureType, byte(f.kind))
		l.message = appendField(l.message, featureGeometry, l.geometry[last.geometry:f.geometry])
		l.body, last = appendField(l.body, layerFeature, l.message), f
	}
	return appendField(dst, tileLayer, l.body)
}

// numberValues puts the values of each column together, because similar bytes compress better side by side.
// Columns with few distinct values come first, so that the most used values get the shortest numbers.
func (l *layer) numberValues() {
	slices.SortStableFunc(l.order, func(a, b int) int { return l.counts[a] - l.counts[b] })
	l.next = append(l.next[:0], make([]int, len(l.columns))...)
	total := 0
	for _, column := range l.order {
		l.next[column], total = total, total+l.counts[column]
	}
	l.sorted = slices.Grow(l.sorted[:0], total)[:total]
	for i := range l.values {
		v := &l.values[i]
		v.number = uint32(l.next[v.column])
		l.sorted[v.number] = uint32(i)
		l.next[v.column]++
	}
}
