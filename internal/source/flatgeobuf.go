package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"unicode/utf8"

	"github.com/firn/firn/internal/format/flatbuffer"
	"github.com/firn/firn/internal/geo"
)

// The field ids of FlatGeobuf's tables, from its header.fbs and feature.fbs.
const (
	fgbGeometryType, fgbHasZ, fgbHasM, fgbHasT, fgbHasTM          = 2, 3, 4, 5, 6
	fgbColumns, fgbFeatureCount, fgbIndexNodeSize, fgbCRS         = 7, 8, 9, 10
	fgbColumnName, fgbColumnType                                  = 0, 1
	fgbAuthority, fgbCode, fgbWKT, fgbCodeText                    = 0, 1, 4, 5
	fgbGeometry, fgbProperties, fgbOwnColumns                     = 0, 1, 2
	fgbEnds, fgbXY, fgbZ, fgbM, fgbOwnGeometryType, fgbMemberList = 0, 1, 2, 3, 6, 7
)

// fgbType is how a property is encoded.
type fgbType struct {
	types  storage
	kind   datumKind
	size   int // of a number, or of the length before text
	signed bool
}

// fgbTypes follows the ColumnType enumeration.
var fgbTypes = [...]fgbType{
	{inInt32, integerDatum, 1, true}, {inInt32, integerDatum, 1, false}, {likeBool, integerDatum, 1, false},
	{inInt32, integerDatum, 2, true}, {inInt32, integerDatum, 2, false},
	{inInt32, integerDatum, 4, true}, {inInt64, integerDatum, 4, false},
	{inInt64, integerDatum, 8, true}, {inUint64, unsignedDatum, 8, false},
	{inFloat32, realDatum, 4, true}, {inFloat64, realDatum, 8, true},
	{likeText, textDatum, 4, false}, {likeText, textDatum, 4, false}, {likeDateTime, textDatum, 4, false}, {inBinary, blobDatum, 4, false},
}

type flatGeobuf struct {
	featureLayer
	data             *io.SectionReader
	start            int64  // of the features
	count            uint64 // 0 if the header does not say
	kind, dimensions geo.Type
	types            []fgbType
}

func openFlatGeobuf(ctx context.Context, in *input) (*Source, error) {
	start, err := readHeader(in.data, 12, "FlatGeobuf", "fgb")
	if err != nil {
		return nil, err
	}
	if start[3] != 3 {
		return nil, fmt.Errorf("it is FlatGeobuf version %d; convert it to version 3", start[3])
	}
	size := int64(le.Uint32(start[8:]))
	if size > min(in.data.Size()-12, maxFeatureBytes) {
		return nil, damaged("it ends within its header")
	}
	message := &flatbuffer.Message{Data: make([]byte, size)}
	if err := readAt(in.data, message.Data, 12); err != nil {
		return nil, err
	}
	f := &flatGeobuf{data: in.data, start: 12 + size}
	if err := f.readHeader(in, message.Root()); message.Err != nil || err != nil {
		return nil, cmp.Or(asDamage(message.Err), err)
	}
	f.addGeometryColumn()
	f.split = f.splitFeatures
	return f.source(ctx)
}

func (f *flatGeobuf) readHeader(in *input, header flatbuffer.Table) (err error) {
	flag := func(id int) geo.Type { return geo.Type(min(header.Scalar(id, 1, 0), 1)) }
	if flag(fgbHasT)+flag(fgbHasTM) > 0 {
		return errors.New("its vertices have times, which GeoParquet cannot hold; move them to M or to an attribute")
	}
	f.kind, f.dimensions = geo.Type(header.Scalar(fgbGeometryType, 1, 0)), flag(fgbHasZ)*geo.Z+flag(fgbHasM)*geo.M
	f.count = header.Scalar(fgbFeatureCount, 8, 0)
	nodeSize := header.Scalar(fgbIndexNodeSize, 2, 16)
	if f.count > uint64(f.data.Size()) || nodeSize == 1 {
		return damaged("its header promises %d features in an index of width %d", f.count, nodeSize)
	}
	f.start += fgbIndexBytes(int64(f.count), int64(nodeSize))

	names := 0
	for i := range header.Len(fgbColumns) {
		column := header.Element(fgbColumns, i)
		name, code := column.Bytes(fgbColumnName, 1), column.Scalar(fgbColumnType, 1, 0)
		if names += len(name); code >= uint64(len(fgbTypes)) || i > math.MaxUint16 || names > int(f.start) || !utf8.Valid(name) {
			return damaged("column %d cannot be read", i+1)
		}
		f.types = append(f.types, fgbTypes[code])
		f.attributes = append(f.attributes, attribute{name: string(name), types: fgbTypes[code].types})
	}

	crs := header.Table(fgbCRS)
	code := string(crs.Bytes(fgbCodeText, 1))
	if number := crs.Scalar(fgbCode, 4, 0); number != 0 {
		code = fmt.Sprint(number)
	}
	if code != "" {
		code = cmp.Or(string(crs.Bytes(fgbAuthority, 1)), "EPSG") + ":" + code
	}
	f.crs, f.notices, err = in.firstCRS(code, string(crs.Bytes(fgbWKT, 1)))
	return err
}

// fgbIndexBytes is the size of the packed R-tree between the header and the features.
func fgbIndexBytes(features, nodeSize int64) int64 {
	if features == 0 || nodeSize == 0 {
		return 0
	}
	const nodeBytes = 40
	for nodes, level := features, features; ; {
		level = (level + nodeSize - 1) / nodeSize
		if nodes += level; level == 1 {
			return nodes * nodeBytes
		}
	}
}

// splitFeatures cuts the file into blocks of whole features, each of which follows its size.
func (f *flatGeobuf) splitFeatures(_ context.Context, send func(featureRun) error) error {
	blocks := sync.Pool{New: func() any { return new([]byte) }}
	var count uint64
	for offset, size := f.start, int64(batchBytes); offset < f.data.Size(); {
		block := blocks.Get().(*[]byte)
		*block = resized(*block, int(min(size, f.data.Size()-offset)))
		if err := readAt(f.data, *block, offset); err != nil {
			return err
		}
		rest, next := *block, int64(4)
		for ; len(rest) >= 4; count++ {
			if next = 4 + int64(le.Uint32(rest)); next > int64(len(rest)) {
				break
			}
			rest, next = rest[next:], 4
		}
		features := (*block)[:len(*block)-len(rest)]
		offset, size = offset+int64(len(features)), max(next, batchBytes)
		if len(rest) > 0 && offset+next > f.data.Size() {
			return fmt.Errorf("it ends within feature %d", count+1)
		} else if next > maxFeatureBytes {
			return errHugeFeature
		}
		if err := send(func(w *featureSink) error {
			defer blocks.Put(block)
			return f.decode(w, features)
		}); err != nil {
			return err
		}
	}
	if f.count != 0 && count != f.count {
		return fmt.Errorf("it has %d features, not the %d that its header promises", count, f.count)
	}
	return nil
}

func (f *flatGeobuf) decode(w *featureSink, features []byte) error {
	message := &flatbuffer.Message{}
	for len(features) > 0 {
		size := 4 + int(le.Uint32(features))
		message.Data, features = features[4:size], features[size:]
		feature := message.Root()
		if feature.Len(fgbOwnColumns) > 0 {
			return &refusal{"its features each have their own columns; convert it with ogr2ogr, which gives them one schema"}
		}
		err := f.decodeProperties(w.row, feature.Bytes(fgbProperties, 1))
		if shape := feature.Table(fgbGeometry); w.shapes != nil && shape.IsAbsent() {
			w.shapes.null()
		} else if w.shapes != nil && err == nil {
			// WKB is at most a few times larger, unless members are shared so as to multiply.
			w.shapes.data, err = f.appendShape(w.shapes.data, shape, f.kind, 0, len(w.shapes.data)+4*size)
			w.shapes.end()
		}
		if err = cmp.Or(message.Err, err); err == nil {
			err = w.next()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var errProperties = errors.New("a feature's properties do not match the columns")

// decodeProperties reads pairs of a column number and a value. Some writers pad them with a byte.
func (f *flatGeobuf) decodeProperties(row []datum, properties []byte) error {
	clear(row)
	for len(properties) >= 2 {
		column := int(le.Uint16(properties))
		if column >= len(row) || len(properties) < 2+f.types[column].size {
			return errProperties
		}
		t := &f.types[column]
		var padded [8]byte
		properties = properties[2+copy(padded[:], properties[2:2+t.size]):]
		bits := le.Uint64(padded[:])
		v := datum{kind: t.kind, integer: int64(bits)}
		switch {
		case t.kind >= textDatum:
			if bits > uint64(len(properties)) {
				return errProperties
			}
			v.bytes, properties = properties[:bits], properties[bits:]
		case t.kind == realDatum && t.size == 4:
			v.real = float64(math.Float32frombits(uint32(bits)))
		case t.kind == realDatum:
			v.real = math.Float64frombits(bits)
		case t.signed:
			v.integer = v.integer << (64 - 8*t.size) >> (64 - 8*t.size)
		}
		row[column] = v
	}
	return nil
}

var errShape = errors.New("a geometry's parts do not match its coordinates")

// appendShape appends a geometry as WKB. Its kind is its own unless the header or its parent fixes one.
func (f *flatGeobuf) appendShape(dst []byte, shape flatbuffer.Table, kind geo.Type, depth, limit int) (_ []byte, err error) {
	if depth > geo.MaxDepth {
		return nil, &refusal{fmt.Sprintf("its geometry collections nest more than %d deep; flatten them", geo.MaxDepth)}
	}
	if kind == 0 {
		kind = geo.Type(shape.Scalar(fgbOwnGeometryType, 1, 0))
	}
	p := positions{xy: shape.Bytes(fgbXY, 8), dimensions: f.dimensions}
	if f.dimensions != 0 {
		p.z, p.m = shape.Bytes(fgbZ, 8), shape.Bytes(fgbM, 8)
	}
	spans, ordered := p.cut(make([]span, 0, 8), shape.Bytes(fgbEnds, 4))
	if !ordered || len(p.xy)%16 != 0 || f.dimensions.HasZ() && len(p.z) != 8*p.len() || f.dimensions.HasM() && len(p.m) != 8*p.len() ||
		kind == 0 || len(dst) > limit {
		return nil, errShape
	}
	switch kind {
	case geo.Point:
		return p.appendPoint(dst, 0), nil
	case geo.LineString:
		return p.appendLine(dst, span{0, p.len()}), nil
	case geo.Polygon:
		return p.appendPolygon(dst, spans), nil
	case geo.MultiPoint:
		return p.appendMultiPoint(dst), nil
	case geo.MultiLineString:
		return p.appendMultiLine(dst, spans), nil
	case geo.MultiPolygon, geo.GeometryCollection:
		count := shape.Len(fgbMemberList)
		if p.len() > 0 {
			return nil, errShape
		}
		dst = p.appendHeader(dst, kind, count)
		var memberKind geo.Type
		if kind == geo.MultiPolygon {
			memberKind = geo.Polygon
		}
		for i := 0; i < count && err == nil; i++ {
			dst, err = f.appendShape(dst, shape.Element(fgbMemberList, i), memberKind, depth+1, limit)
		}
		return dst, err
	}
	return nil, &geo.UnsupportedError{Type: kind + f.dimensions}
}
