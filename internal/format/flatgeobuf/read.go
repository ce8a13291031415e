// Package flatgeobuf reads and writes FlatGeobuf.
package flatgeobuf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/firn/firn/internal/format/flatbuffer"
	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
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
	types  source.Storage
	kind   source.DatumKind
	size   int // of a number, or of the length before text
	signed bool
}

// fgbTypes follows the ColumnType enumeration.
var fgbTypes = [...]fgbType{
	{source.InInt32, source.IntegerDatum, 1, true}, {source.InInt32, source.IntegerDatum, 1, false}, {source.LikeBool, source.IntegerDatum, 1, false},
	{source.InInt32, source.IntegerDatum, 2, true}, {source.InInt32, source.IntegerDatum, 2, false},
	{source.InInt32, source.IntegerDatum, 4, true}, {source.InInt64, source.IntegerDatum, 4, false},
	{source.InInt64, source.IntegerDatum, 8, true}, {source.InUint64, source.UnsignedDatum, 8, false},
	{source.InFloat32, source.RealDatum, 4, true}, {source.InFloat64, source.RealDatum, 8, true},
	{source.LikeText, source.TextDatum, 4, false}, {source.LikeText, source.TextDatum, 4, false}, {source.LikeDateTime, source.TextDatum, 4, false}, {source.InBinary, source.BlobDatum, 4, false},
}

type flatGeobuf struct {
	source.FeatureLayer
	data             *io.SectionReader
	start            int64  // of the features
	count            uint64 // 0 if the header does not say
	kind, dimensions geo.Type
	types            []fgbType
	offOrigin        bool // the header's envelope leaves out 0, 0
}

// Open reads the header, and surveys the values.
func Open(ctx context.Context, in *source.Input) (*source.Source, error) {
	start, err := source.ReadHeader(in.Data, 12, "FlatGeobuf", "fgb")
	if err != nil {
		return nil, err
	}
	if start[3] != 3 {
		return nil, fmt.Errorf("it is FlatGeobuf version %d; convert it to version 3", start[3])
	}
	size := int64(source.LE.Uint32(start[8:]))
	if size > min(in.Data.Size()-12, source.MaxFeatureBytes) {
		return nil, source.Damaged("it ends within its header")
	}
	message := &flatbuffer.Message{Data: make([]byte, size)}
	if err := source.ReadAt(in.Data, message.Data, 12); err != nil {
		return nil, err
	}
	f := &flatGeobuf{data: in.Data, start: 12 + size}
	if err := f.readHeader(in, message.Root()); message.Err != nil || err != nil {
		return nil, cmp.Or(source.AsDamage(message.Err), err)
	}
	f.AddGeometryColumn()
	f.Split = f.splitFeatures
	return f.Source(ctx)
}

func (f *flatGeobuf) readHeader(in *source.Input, header flatbuffer.Table) (err error) {
	flag := func(id int) geo.Type { return geo.Type(min(header.Scalar(id, 1, 0), 1)) }
	if flag(fgbHasT)+flag(fgbHasTM) > 0 {
		return errors.New("its vertices have times, which GeoParquet cannot hold; move them to M or to an attribute")
	}
	f.kind, f.dimensions = geo.Type(header.Scalar(fgbGeometryType, 1, 0)), flag(fgbHasZ)*geo.Z+flag(fgbHasM)*geo.M
	if box := header.Bytes(fgbEnvelope, 8); len(box) >= 32 {
		f.offOrigin = source.ExcludesZero(box, box[16:]) || source.ExcludesZero(box[8:], box[24:])
	}
	f.count = header.Scalar(fgbFeatureCount, 8, 0)
	nodeSize := header.Scalar(fgbIndexNodeSize, 2, nodeWidth)
	if f.count > uint64(f.data.Size()) || nodeSize == 1 {
		return source.Damaged("its header promises %d features in an index of width %d", f.count, nodeSize)
	}
	f.start += fgbIndexBytes(int64(f.count), int64(nodeSize))

	f.Dialect = &source.Dialect{Layer: strings.ToValidUTF8(string(header.Bytes(fgbName, 1)), "")}
	names := 0
	for i := range header.Len(fgbColumns) {
		column := header.Element(fgbColumns, i)
		name, code := column.Bytes(fgbColumnName, 1), column.Scalar(fgbColumnType, 1, 0)
		if names += len(name); code >= uint64(len(fgbTypes)) || i > math.MaxUint16 || names > int(f.start) || !utf8.Valid(name) {
			return source.Damaged("column %d cannot be read", i+1)
		}
		f.types = append(f.types, fgbTypes[code])
		f.Attributes = append(f.Attributes, source.Attribute{Name: string(name), Types: fgbTypes[code].types})
		if byte(code) == columnTypes[sink.JSON] {
			f.Dialect.Columns = append(f.Dialect.Columns, source.Column{Name: string(name), Type: typeJSON})
		} else {
			f.Dialect.Columns = append(f.Dialect.Columns, source.Column{Name: string(name)})
		}
	}

	crs := header.Table(fgbCRS)
	code := string(crs.Bytes(fgbCodeText, 1))
	if number := crs.Scalar(fgbCode, 4, 0); number != 0 {
		code = fmt.Sprint(number)
	}
	if code != "" {
		code = cmp.Or(string(crs.Bytes(fgbAuthority, 1)), "EPSG") + ":" + code
	}
	f.Crs, f.Notices, err = in.FirstCRS(code, string(crs.Bytes(fgbWKT, 1)))
	return err
}

// fgbIndexBytes is the size of the packed R-tree between the header and the features.
func fgbIndexBytes(features, nodeSize int64) int64 {
	if features == 0 || nodeSize == 0 {
		return 0
	}
	for nodes, level := features, features; ; {
		level = (level + nodeSize - 1) / nodeSize
		if nodes += level; level == 1 {
			return nodes * nodeBytes
		}
	}
}

// splitFeatures cuts the file into blocks of whole features, each of which follows its size.
func (f *flatGeobuf) splitFeatures(_ context.Context, send func(source.FeatureRun) error) error {
	blocks := sync.Pool{New: func() any { return new([]byte) }}
	var count uint64
	for offset, size := f.start, int64(source.BatchBytes); offset < f.data.Size(); {
		block := blocks.Get().(*[]byte)
		*block = source.Resized(*block, int(min(size, f.data.Size()-offset)))
		if err := source.ReadAt(f.data, *block, offset); err != nil {
			return err
		}
		rest, next := *block, int64(4)
		for ; len(rest) >= 4; count++ {
			if next = 4 + int64(source.LE.Uint32(rest)); next > int64(len(rest)) {
				break
			}
			rest, next = rest[next:], 4
		}
		features := (*block)[:len(*block)-len(rest)]
		offset, size = offset+int64(len(features)), max(next, source.BatchBytes)
		if len(rest) > 0 && offset+next > f.data.Size() {
			return fmt.Errorf("it ends within feature %d", count+1)
		} else if next > source.MaxFeatureBytes {
			return source.ErrHugeFeature
		}
		if err := send(func(w *source.FeatureSink) error {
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

func (f *flatGeobuf) decode(w *source.FeatureSink, features []byte) error {
	message := &flatbuffer.Message{}
	for len(features) > 0 {
		size := 4 + int(source.LE.Uint32(features))
		message.Data, features = features[4:size], features[size:]
		feature := message.Root()
		if feature.Len(fgbOwnColumns) > 0 {
			return &source.Refusal{Reason: "its features each have their own columns; convert it with ogr2ogr, which gives them one schema"}
		}
		err := f.decodeProperties(w.Row, feature.Bytes(fgbProperties, 1))
		if shape := feature.Table(fgbGeometry); w.Shapes != nil && shape.IsAbsent() {
			w.Shapes.Null()
		} else if w.Shapes != nil && err == nil {
			// WKB is at most a few times larger than the feature, unless the file reuses members to make it grow
			// exponentially.
			w.Shapes.Data, err = f.appendShape(w.Shapes.Data, shape, f.kind, 0, len(w.Shapes.Data)+4*size)
			w.Shapes.End()
		}
		if err = cmp.Or(message.Err, err); err == nil {
			err = w.Next()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var errProperties = errors.New("a feature's properties do not match the columns")

// decodeProperties reads pairs of a column number and a value. Some writers pad them with a byte.
func (f *flatGeobuf) decodeProperties(row []source.Datum, properties []byte) error {
	clear(row)
	for len(properties) >= 2 {
		column := int(source.LE.Uint16(properties))
		if column >= len(row) || row[column].Kind != source.NullDatum || len(properties) < 2+f.types[column].size {
			return errProperties
		}
		t := &f.types[column]
		var padded [8]byte
		properties = properties[2+copy(padded[:], properties[2:2+t.size]):]
		bits := source.LE.Uint64(padded[:])
		v := source.Datum{Kind: t.kind, Integer: int64(bits)}
		switch {
		case t.kind >= source.TextDatum:
			if bits > uint64(len(properties)) {
				return errProperties
			}
			v.Bytes, properties = properties[:bits], properties[bits:]
		case t.kind == source.RealDatum && t.size == 4:
			v.Real = float64(math.Float32frombits(uint32(bits)))
		case t.kind == source.RealDatum:
			v.Real = math.Float64frombits(bits)
		case t.signed:
			v.Integer = v.Integer << (64 - 8*t.size) >> (64 - 8*t.size)
		}
		row[column] = v
	}
	return nil
}

// appendShape appends a geometry as WKB. Its kind is its own unless the header or its parent fixes one.
func (f *flatGeobuf) appendShape(dst []byte, shape flatbuffer.Table, kind geo.Type, depth, limit int) (_ []byte, err error) {
	if depth > geo.MaxDepth {
		return nil, &source.Refusal{Reason: fmt.Sprintf("its geometry collections nest more than %d deep; flatten them", geo.MaxDepth)}
	}
	if kind == 0 {
		kind = geo.Type(shape.Scalar(fgbOwnGeometryType, 1, 0))
	}
	p := source.Positions{Xy: shape.Bytes(fgbXY, 8), Dimensions: f.dimensions}
	if f.offOrigin && source.HasZeroedBlock(p.Xy) {
		return nil, source.ErrZeroed
	}
	if f.dimensions != 0 {
		p.Z, p.M = shape.Bytes(fgbZ, 8), shape.Bytes(fgbM, 8)
	}
	spans, ordered := p.Cut(make([]source.Span, 0, 8), shape.Bytes(fgbEnds, 4))
	if !ordered || len(p.Xy)%16 != 0 || f.dimensions.HasZ() && len(p.Z) != 8*p.Len() || f.dimensions.HasM() && len(p.M) != 8*p.Len() ||
		kind == 0 || len(dst) > limit {
		return nil, source.ErrShape
	}
	switch kind {
	case geo.Point:
		return p.AppendPoint(dst, 0), nil
	case geo.LineString:
		return p.AppendLine(dst, source.Span{End: p.Len()}), nil
	case geo.CircularString:
		return p.AppendCurve(dst, kind, source.Span{End: p.Len()}), nil
	case geo.TIN:
		dst = p.AppendHeader(dst, geo.MultiPolygon, len(spans))
		for i := range spans {
			dst = p.AppendPolygon(dst, spans[i:i+1])
		}
		return dst, nil
	case geo.Polygon, geo.Triangle:
		return p.AppendPolygon(dst, spans), nil
	case geo.MultiPoint:
		return p.AppendMultiPoint(dst), nil
	case geo.MultiLineString:
		return p.AppendMultiLine(dst, spans), nil
	case geo.MultiPolygon, geo.GeometryCollection, geo.CompoundCurve, geo.CurvePolygon, geo.MultiCurve, geo.MultiSurface, geo.PolyhedralSurface:
		count := shape.Len(fgbMemberList)
		if p.Len() > 0 {
			return nil, source.ErrShape
		}
		dst = p.AppendHeader(dst, kind, count)
		var memberKind geo.Type
		if kind == geo.MultiPolygon || kind == geo.PolyhedralSurface {
			memberKind = geo.Polygon
		}
		for i := 0; i < count && err == nil; i++ {
			dst, err = f.appendShape(dst, shape.Element(fgbMemberList, i), memberKind, depth+1, limit)
		}
		return dst, err
	}
	return nil, &geo.UnsupportedError{Type: kind + f.dimensions}
}
