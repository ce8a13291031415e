package flatgeobuf

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

const (
	magic = "fgb\x03fgb\x00"
	// More field ids of the header.
	fgbName, fgbEnvelope = 0, 1
	// typeJSON is the type of a [source.Column] that is declared to hold JSON.
	typeJSON = "Json"
	keyBytes = 8
)

// columnTypes has the place of each kind in [fgbTypes].
var columnTypes = map[sink.Kind]byte{
	sink.Bool: 2, sink.Int32: 5, sink.Int64: 7, sink.Uint64: 8, sink.Float32: 9, sink.Float64: 10,
	sink.String: 11, sink.JSON: 12, sink.Date: 13, sink.Timestamp: 13, sink.Binary: 14,
}

// writer makes the header and the index last, though they come first. If the features arrive in
// order and counted, it leaves room for those. Otherwise it holds the features until the end.
type writer struct {
	*sink.Rows
	ctx        context.Context
	out        *bufio.Writer
	shape      sink.Shape
	geometry   *geo.Column
	attributes []sink.Attribute
	notices    []string

	// draft is set if room was left, for a header of a size and so many features.
	draft       *sink.Draft
	headerBytes int
	expected    int64

	// features and leaves have the same keys. A leaf is a feature's box and size.
	features, leaves sink.Sorter
	extent           sink.Extent
	empties          int64
}

// NewWriter starts a FlatGeobuf file, with the features along a Hilbert curve and an index of them.
func NewWriter(ctx context.Context, out io.Writer, shape sink.Shape) (_ sink.Writer, err error) {
	shape.Key = nil
	w := &writer{ctx: ctx, out: bufio.NewWriterSize(out, sink.BufferBytes), shape: shape}
	w.features.Memory, w.leaves.Memory = shape.Memory, shape.Memory
	if w.attributes, w.notices, err = shape.Attributes("FlatGeobuf"); err != nil {
		return nil, err
	}
	if len(w.attributes) > math.MaxUint16 {
		return nil, sink.Refuse("FlatGeobuf has room for %d columns; choose some with --columns, or write GeoParquet", math.MaxUint16)
	}
	var dates []string
	for i, a := range w.attributes {
		if a.Kind == sink.String && a.Spelling.Type == typeJSON {
			w.attributes[i].Kind = sink.JSON
		} else if a.Kind == sink.Date {
			dates = append(dates, a.Name)
		}
	}
	if dates != nil {
		w.notices = append(w.notices, "FlatGeobuf has one type for dates and times, so readers take these dates as midnight: "+strings.Join(dates, ", "))
	}
	w.geometry, _ = shape.Primary()
	w.notices = append(w.notices, sink.PlanarNotices("FlatGeobuf", w.geometry, false)...)
	w.Rows, err = sink.NewRows(ctx, shape, w.encoder, func(record []byte) error {
		key, leaf, feature := record[:keyBytes], record[keyBytes:][:nodeBytes], record[keyBytes+nodeBytes:]
		if w.draft == nil {
			return cmp.Or(w.features.Add(key, feature), w.leaves.Add(key, leaf))
		}
		_, err := w.out.Write(feature)
		return cmp.Or(err, w.leaves.Add(nil, leaf))
	})
	if _, isFile := out.(*sink.File); isFile && err == nil && shape.CountInOrder != nil && w.geometry != nil {
		err = w.leaveRoom(out)
	}
	return w, err
}

func (w *writer) leaveRoom(out io.Writer) (err error) {
	if w.expected, err = w.shape.CountInOrder(w.ctx); err != nil || w.expected == 0 {
		return err
	}
	const unknownYet = 128 // the envelope, the count, the flags and their padding
	w.headerBytes = len(w.header()) + unknownYet
	zeros := make([]byte, sink.BufferBytes)
	for left := int64(w.headerBytes) + fgbIndexBytes(w.expected, nodeWidth); left > 0 && err == nil; left -= sink.BufferBytes {
		_, err = w.out.Write(zeros[:min(left, sink.BufferBytes)])
	}
	if err == nil {
		w.draft, err = sink.NewDraft(out)
	}
	return err
}

// featureEncoder builds one feature after another.
type featureEncoder struct {
	*flatbuffers.Builder
	parsed     sink.Geometry
	properties []byte
	ends       []byte
}

func (w *writer) encoder(batch arrow.RecordBatch) sink.Encoder {
	values, geometries := sink.NewValues(w.attributes, batch), w.shape.Geometries(batch)
	e := featureEncoder{Builder: flatbuffers.NewBuilder(4096)}
	var extent sink.Extent
	var empties int64
	var crs geo.CRS
	if w.geometry != nil {
		crs = w.geometry.CRS
	}
	return sink.Encoder{Append: func(dst []byte, row int) ([]byte, error) {
		e.Reset()
		box, geometry := geo.EmptyBox(), flatbuffers.UOffsetT(0)
		if wkb := geometries(row); wkb != nil {
			shape, err := geo.Measure(wkb, false)
			if err = cmp.Or(err, e.parsed.Parse(wkb)); err == nil && shape.Box.IsEmpty() && w.shape.Dialect == nil {
				empties++ // GDAL cannot read them
			} else if err == nil {
				extent.Add(shape)
				box = shape.Box
				geometry, err = e.geometry(&e.parsed)
			}
			if err != nil {
				return nil, fmt.Errorf("column %s: %w", w.geometry.Name, err)
			}
		}
		cells, err := values.Row(row)
		feature := e.feature(geometry, w.attributes, cells)
		return append(node{box, uint64(len(feature))}.append(sink.AppendCurveKey(dst, box, crs)), feature...), err
	}, Done: func() {
		w.extent.Merge(extent)
		w.empties += empties
	}}
}

func (e *featureEncoder) feature(geometry flatbuffers.UOffsetT, attributes []sink.Attribute, cells []source.Datum) []byte {
	p := e.properties[:0]
	for i := range cells {
		v := &cells[i]
		if v.Kind == source.NullDatum {
			continue
		}
		switch p = source.LE.AppendUint16(p, uint16(i)); attributes[i].Kind {
		case sink.Bool:
			p = append(p, byte(v.Integer))
		case sink.Int32:
			p = source.LE.AppendUint32(p, uint32(v.Integer))
		case sink.Int64, sink.Uint64:
			p = source.LE.AppendUint64(p, uint64(v.Integer))
		case sink.Float32:
			p = source.LE.AppendUint32(p, math.Float32bits(float32(v.Real)))
		case sink.Float64:
			p = source.AppendFloat64(p, v.Real)
		default:
			p = append(source.LE.AppendUint32(p, uint32(len(v.Bytes))), v.Bytes...)
		}
	}
	var properties flatbuffers.UOffsetT
	if e.properties = p; len(p) > 0 {
		properties = e.CreateByteVector(p)
	}
	e.StartObject(fgbProperties + 1)
	e.PrependUOffsetTSlot(fgbGeometry, geometry, 0)
	e.PrependUOffsetTSlot(fgbProperties, properties, 0)
	e.FinishSizePrefixed(e.EndObject())
	return e.FinishedBytes()
}

// vector adds numbers of a size that are already little-endian, in one copy.
func vector(b *flatbuffers.Builder, numbers []byte, size int) flatbuffers.UOffsetT {
	b.Prep(size, len(numbers))
	offset := b.CreateByteVector(numbers)
	source.LE.PutUint32(b.Bytes[b.Head():], uint32(len(numbers)/size))
	return offset
}

func (e *featureEncoder) geometry(g *sink.Geometry) (_ flatbuffers.UOffsetT, err error) {
	var fields [fgbMemberList + 1]flatbuffers.UOffsetT
	if g.Type.Kind() >= geo.MultiPolygon {
		members := make([]flatbuffers.UOffsetT, len(g.Members))
		for i := range members {
			if g.Members[i].Dimensions != g.Dimensions {
				return 0, errMixedDimensions
			}
			if members[i], err = e.geometry(&g.Members[i]); err != nil {
				return 0, err
			}
		}
		fields[fgbMemberList] = e.CreateVectorOfTables(members)
	} else {
		fields[fgbXY] = vector(e.Builder, g.Xy, 8)
		if g.Type.HasZ() {
			fields[fgbZ] = vector(e.Builder, g.Z, 8)
		}
		if g.Type.HasM() {
			fields[fgbM] = vector(e.Builder, g.M, 8)
		}
	}
	if e.ends = e.ends[:0]; len(g.Parts) > 1 {
		for _, part := range g.Parts {
			e.ends = source.LE.AppendUint32(e.ends, uint32(part.End))
		}
		fields[fgbEnds] = vector(e.Builder, e.ends, 4)
	}
	e.StartObject(len(fields))
	for id, field := range fields {
		e.PrependUOffsetTSlot(id, field, 0)
	}
	e.PrependByteSlot(fgbOwnGeometryType, byte(g.Type.Kind()), 0)
	return e.EndObject(), nil
}

var errMixedDimensions = sink.Refuse("in FlatGeobuf either all geometries have Z or none does, and the same goes for M; write GeoPackage or GeoParquet")

func (w *writer) Finish() ([]string, error) {
	someZ, allZ := w.extent.Have(geo.Type.HasZ)
	someM, allM := w.extent.Have(geo.Type.HasM)
	if someZ != allZ || someM != allM {
		return nil, errMixedDimensions
	}
	if w.empties > 0 {
		w.notices = append(w.notices, fmt.Sprintf("FlatGeobuf's readers take no empty geometries, so they became null (rows: %d)", w.empties))
	}
	if w.draft == nil {
		return w.notices, cmp.Or(w.writeHead(w.out), w.features.Each(w.ctx, func(_, feature []byte) error {
			_, err := w.out.Write(feature)
			return err
		}), w.out.Flush())
	}
	if w.leaves.Len() != w.expected {
		return nil, fmt.Errorf("%d rows were counted, but %d were read", w.expected, w.leaves.Len())
	}
	return w.notices, cmp.Or(w.out.Flush(), w.draft.Overwrite(func(file io.WriterAt) error {
		head := bufio.NewWriterSize(io.NewOffsetWriter(file, 0), sink.BufferBytes)
		return cmp.Or(w.writeHead(head), head.Flush())
	}))
}

func (w *writer) isIndexed() bool { return w.geometry != nil && w.leaves.Len() > 0 }

func (w *writer) writeHead(out *bufio.Writer) error {
	if _, err := out.Write(w.header()); err != nil || !w.isIndexed() {
		return err
	}
	return writeIndex(w.ctx, out, &w.leaves)
}

// header is the start of the file, padded to the room that was left for it.
func (w *writer) header() []byte {
	hasZ, _ := w.extent.Have(geo.Type.HasZ)
	hasM, _ := w.extent.Have(geo.Type.HasM)
	b := flatbuffers.NewBuilder(4096)
	var fields [fgbCRS + 1]flatbuffers.UOffsetT
	columns := make([]flatbuffers.UOffsetT, len(w.attributes))
	for i, a := range w.attributes {
		name := b.CreateString(a.Name)
		b.StartObject(fgbColumnType + 1)
		b.PrependUOffsetTSlot(fgbColumnName, name, 0)
		b.PrependByteSlot(fgbColumnType, columnTypes[a.Kind], 0)
		columns[i] = b.EndObject()
	}
	fields[fgbName], fields[fgbColumns] = b.CreateString(w.shape.Layer), b.CreateVectorOfTables(columns)
	if w.geometry != nil && !w.geometry.CRS.IsUnknown() {
		fields[fgbCRS] = crsTable(b, w.geometry.CRS)
	}
	var width uint16
	if w.isIndexed() {
		width = nodeWidth
	}
	if box := w.extent.Box(); !box.IsEmpty() {
		fields[fgbEnvelope] = vector(b, node{Box: box}.append(nil)[:32], 8)
	}
	b.StartObject(len(fields))
	for id, field := range fields {
		b.PrependUOffsetTSlot(id, field, 0)
	}
	b.PrependUint64Slot(fgbFeatureCount, uint64(w.leaves.Len()), 0)
	b.PrependUint16Slot(fgbIndexNodeSize, width, nodeWidth)
	b.PrependByteSlot(fgbGeometryType, byte(w.extent.Kind()), 0)
	b.PrependBoolSlot(fgbHasZ, hasZ, false)
	b.PrependBoolSlot(fgbHasM, hasM, false)
	b.FinishSizePrefixed(b.EndObject())
	header := append([]byte(magic), b.FinishedBytes()...)
	header = append(header, make([]byte, max(0, w.headerBytes-len(header)))...)
	source.LE.PutUint32(header[len(magic):], uint32(len(header)-len(magic)-4))
	return header
}

func crsTable(b *flatbuffers.Builder, crs geo.CRS) flatbuffers.UOffsetT {
	if crs == (geo.CRS{}) {
		crs, _ = geo.ParseCRS("EPSG:4326") // it is in the registry, and more readers know it
	}
	var authority flatbuffers.UOffsetT
	name, code, _ := strings.Cut(crs.Code(), ":")
	number, err := strconv.ParseInt(code, 10, 32)
	if err == nil {
		authority = b.CreateString(name)
	}
	wkt := b.CreateString(crs.WKT2())
	b.StartObject(fgbWKT + 1)
	b.PrependUOffsetTSlot(fgbAuthority, authority, 0)
	b.PrependUOffsetTSlot(fgbWKT, wkt, 0)
	b.PrependInt32Slot(fgbCode, int32(number), 0)
	return b.EndObject()
}

func (w *writer) Close() {
	w.features.Close()
	w.leaves.Close()
}
