package shapefile

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/klauspost/compress/zip"
	"golang.org/x/text/encoding"

	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// noteSuffixes are the sidecars that people write, which stay true when the rows change.
var noteSuffixes = []string{".shp.xml", ".qmd"}

// writer holds the rows until the end, because the headers and the widths of the fields depend on them all.
type writer struct {
	*sink.Rows
	out        io.Writer
	zipped     bool
	shape      sink.Shape
	dialect    *source.Dialect
	charset    encoding.Encoding
	attributes []sink.Attribute
	notices    []string

	// declared are the fields before any row has widened them.
	declared, fields []dbfField
	totals           shapeTotals
	blanks           int64
}

// NewWriter starts a Shapefile. Unless it is zipped, out must be a [sink.File].
func NewWriter(ctx context.Context, out io.Writer, shape sink.Shape, zipped bool) (_ sink.Writer, err error) {
	if _, isFile := out.(*sink.File); !isFile && !zipped {
		return nil, sink.Refuse("a Shapefile is several files; name a .shp file with -o, or write it zipped, as shz")
	}
	w := &writer{out: out, zipped: zipped, shape: shape, dialect: cmp.Or(shape.Dialect, &source.Dialect{})}
	if w.charset, err = sink.Charset(w.dialect.Encoding); err != nil {
		return nil, err
	}
	if w.attributes, w.notices, err = shape.Attributes("Shapefile", sink.Uint64, sink.Timestamp, sink.Binary); err != nil {
		return nil, err
	}
	if err := w.nameFields(); err != nil {
		return nil, err
	}
	w.fields = slices.Clone(w.declared)
	w.Rows, err = sink.NewRows(ctx, shape, w.encoder, nil)
	return w, err
}

func (w *writer) nameFields() error {
	encode := func(name string) []byte {
		if w.charset != nil {
			name, _ = encoding.ReplaceUnsupported(w.charset.NewEncoder()).String(name) // it replaces what would fail
		}
		return []byte(name)
	}
	named, most := slices.Clone(w.attributes), maxNameBytes
	if w.shape.Dialect != nil {
		most++ // some writers use the byte that should end a name
		for i, a := range named {
			if len(encode(a.Name)) > maxNameBytes { // an add knows a column by its former name too
				named[i].Name = cmp.Or(a.Spelling.Was, a.Name)
			}
		}
	}
	renames := sink.Rename("Shapefile", named, most, func(name string) int { return len(encode(name)) })
	if renames != nil && w.shape.Dialect != nil {
		return sink.Refuse("a column's name has over %d bytes, or differs from another only in letter case, so the Shapefile cannot hold it; use 'firn export'", maxNameBytes)
	}
	for _, a := range named {
		field := fieldFor(a)
		field.name = encode(a.Name)
		w.declared = append(w.declared, field)
	}
	w.notices = append(w.notices, renames...)
	return nil
}

// encoder makes records of a shape's size, the shape without its type, and the cells.
func (w *writer) encoder(batch arrow.RecordBatch) sink.Encoder {
	values, geometries := sink.NewValues(w.attributes, batch), w.shape.Geometries(batch)
	shapes := shapeEncoder{keepWinding: w.shape.Dialect != nil}
	cells := cellEncoder{attributes: w.attributes, fields: slices.Clone(w.declared), padded: w.shape.Dialect != nil}
	if w.charset != nil {
		cells.to = w.charset.NewEncoder()
	}
	return sink.Encoder{Append: func(dst []byte, row int) (_ []byte, err error) {
		start := len(dst)
		if dst, err = shapes.append(append(dst, 0, 0, 0, 0), geometries(row)); err != nil {
			return nil, err
		}
		source.LE.PutUint32(dst[start:], uint32(len(dst)-start-4))
		attributes, err := values.Row(row)
		if err != nil {
			return nil, err
		}
		return cells.append(dst, attributes)
	}, Done: func() {
		w.totals.merge(shapes.shapeTotals)
		w.blanks += cells.blanks
		for i, f := range cells.fields {
			w.fields[i].width = max(w.fields[i].width, f.width)
		}
	}}
}

func (w *writer) Finish() (_ []string, err error) {
	notes := map[string]string{".prj": w.projection(), ".cpg": strings.TrimPrefix(cmp.Or(w.dialect.Encoding, "UTF-8"), "windows-")}
	if notes[".prj"] == "" {
		delete(notes, ".prj")
	}
	if w.zipped {
		err = w.writeArchive(notes)
	} else {
		err = w.writeFiles(w.out.(*sink.File), notes)
	}
	if w.totals.empties > 0 {
		w.notices = append(w.notices, fmt.Sprintf("a Shapefile has no empty geometries, so they became null (rows: %d)", w.totals.empties))
	}
	if w.blanks > 0 {
		w.notices = append(w.notices, fmt.Sprintf("a Shapefile pads text with spaces, so readers drop the spaces round a text, and take an empty one for null (values: %d)", w.blanks))
	}
	for i, f := range w.fields {
		if f.kind == 'N' && f.decimals == 0 && f.width > max(maxIntegerWidth, w.declared[i].width) {
			w.notices = append(w.notices, fmt.Sprintf("column %s has numbers of over %d digits, which the file holds but GDAL rounds when it reads them", w.attributes[i].Name, maxIntegerWidth))
		}
	}
	return w.notices, err
}

// projection is the text of the .prj, or "" for none.
func (w *writer) projection() string {
	column, _ := w.shape.Primary()
	if column == nil || column.CRS.IsUnknown() {
		return ""
	}
	w.notices = append(w.notices, sink.PlanarNotices("Shapefile", column, false)...)
	declared, err := geo.ParseCRS(cmp.Or(w.dialect.CRS, "OGC:CRS84"))
	if w.dialect.GeometryType != "" && err == nil && declared.Equal(column.CRS) {
		return w.dialect.CRS
	}
	if text, fits := column.CRS.WKT1(); fits {
		return text
	}
	w.notices = append(w.notices, fmt.Sprintf("WKT 1 cannot describe this CRS (%s), so the .prj has WKT 2, which many programs do not read; GeoPackage and FlatGeobuf hold it", column.CRS))
	return column.CRS.WKT2()
}

func (w *writer) writeFiles(file *sink.File, notes map[string]string) (err error) {
	file.Obsolete = slices.DeleteFunc(source.Siblings(source.Stem(file.Path), SidecarSuffixes...), func(path string) bool {
		return slices.Contains(noteSuffixes, strings.ToLower(path[len(source.Stem(file.Path)):]))
	})
	parts := map[string]io.Writer{}
	for _, extension := range append([]string{".shx", ".dbf"}, slices.Sorted(maps.Keys(notes))...) {
		// A part keeps the letter case of the one that it replaces.
		if parts[extension], err = file.Sidecar(append(source.Siblings(source.Stem(file.Path), extension), source.Stem(file.Path)+extension)[0]); err != nil {
			return err
		}
		if _, err := io.WriteString(parts[extension], notes[extension]); err != nil {
			return err
		}
	}
	return w.writeRecords(file, parts[".shx"], parts[".dbf"])
}

func (w *writer) writeArchive(notes map[string]string) error {
	archive := zip.NewWriter(w.out)
	for i, extension := range append([]string{".shp", ".shx", ".dbf"}, slices.Sorted(maps.Keys(notes))...) {
		// The time is fixed, so that the same rows make the same file.
		part, err := archive.CreateHeader(&zip.FileHeader{Name: cmp.Or(w.shape.Layer, "layer") + extension, Method: zip.Deflate, Modified: time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)})
		if err != nil {
			return err
		}
		if parts := []io.Writer{io.Discard, io.Discard, io.Discard}; i < len(parts) {
			parts[i] = part
			err = w.writeRecords(parts[0], parts[1], parts[2])
		} else {
			_, err = io.WriteString(part, notes[extension])
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}

func (w *writer) writeRecords(shapes, index, table io.Writer) error {
	code, err := w.totals.shapeType()
	if declared, _ := strconv.ParseUint(w.dialect.GeometryType, 10, 8); code == shpNull {
		code = uint32(declared)
	}
	count := w.Held.Len()
	size := shpHeaderBytes + 12*count + w.totals.bytes
	if code == shpPoint+20 {
		size += 8 * w.totals.flat
	}
	tableHeader, tableErr := dbfHeader(w.fields, count)
	if err = cmp.Or(err, tableErr); err != nil {
		return err
	} else if size > 2*math.MaxInt32 {
		return sink.Refuse("a Shapefile holds at most 4 GB of shapes; write GeoPackage or FlatGeobuf")
	}
	shp, shx, dbf := bufio.NewWriterSize(shapes, sink.BufferBytes), bufio.NewWriterSize(index, sink.BufferBytes), bufio.NewWriterSize(table, sink.BufferBytes)
	write := func(shape, entry, row []byte) error {
		_, shapeErr := shp.Write(shape)
		_, entryErr := shx.Write(entry)
		_, rowErr := dbf.Write(row)
		return cmp.Or(shapeErr, entryErr, rowErr)
	}
	if err := write(w.header(code, size), w.header(code, shpHeaderBytes+8*count), tableHeader); err != nil {
		return err
	}
	number, offset := uint32(0), uint32(shpHeaderBytes/2)
	err = w.Flush(func(record []byte) error {
		end := 4 + source.LE.Uint32(record)
		shape, own := record[4:end], code
		if len(shape) == 0 {
			own = shpNull
		} else if code == shpPoint+20 && len(shape) == 16 {
			shape = source.AppendFloat64(slices.Clip(shape), noMeasure)
		}
		words := uint32(4+len(shape)) / 2
		entry := source.BE.AppendUint32(source.BE.AppendUint32(shx.AvailableBuffer(), offset), words)
		number, offset = number+1, offset+4+words
		head := source.LE.AppendUint32(source.BE.AppendUint32(source.BE.AppendUint32(shp.AvailableBuffer(), number), words), own)
		return write(append(head, shape...), entry, appendRow(dbf.AvailableBuffer(), w.fields, record[end:]))
	})
	const endOfFile = 0x1a
	return cmp.Or(err, dbf.WriteByte(endOfFile), shp.Flush(), shx.Flush(), dbf.Flush())
}

// header starts a .shp or .shx of a size.
func (w *writer) header(code uint32, size int64) []byte {
	const fileCode, version = 9994, 1000
	header := append(source.BE.AppendUint32(nil, fileCode), make([]byte, 20)...)
	header = source.LE.AppendUint32(source.LE.AppendUint32(source.BE.AppendUint32(header, uint32(size/2)), version), code)
	box, t := w.totals.extent.Box(), &w.totals
	if box.IsEmpty() {
		box = geo.Box{}
	}
	return appendNumbers(header, box.XMin, box.YMin, box.XMax, box.YMax, t.z.low, t.z.high, t.m.low, t.m.high)
}

// describe records the fields, once their names and code page are settled.
func (s *shapefile) describe() {
	s.Dialect.Encoding, s.Dialect.Columns = source.EncodingName(s.table.text.encoding), nil
	for i, f := range s.table.fields {
		s.Dialect.Columns = append(s.Dialect.Columns, source.Column{Name: s.Attributes[i].Name, Type: f.spelling()})
	}
}

// IsOwnPart reports whether a member of an archive is made again, or is rightly lost, when a Shapefile is written.
func IsOwnPart(member, stem string) bool {
	suffix, found := strings.CutPrefix(strings.ToLower(member), strings.ToLower(stem))
	return strings.HasSuffix(member, "/") || strings.HasPrefix(member, "__MACOSX/") ||
		found && (suffix == ".shp" || slices.Contains(SidecarSuffixes, suffix) && !slices.Contains(noteSuffixes, suffix))
}
