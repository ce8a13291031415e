package shapefile

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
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
	"github.com/firn/firn/internal/iceberg/columns"
)

// NoteSuffixes are the sidecars that people write, which stay true when the rows change.
var NoteSuffixes = []string{".shp.xml", ".qmd"}

// writer writes the shapes as they come. It holds the rest until the end, because the widths of the fields depend on all the rows.
type writer struct {
	*sink.Rows
	ctx     context.Context
	out     io.Writer
	archive *zip.Writer // nil unless it is zipped
	draft   *sink.Draft
	shapes  *bufio.Writer
	// rest has each row's entry in the index, and its cells.
	rest     sink.Sorter
	entry    []byte
	size     int64 // of the .shp so far
	measured bool

	shape      sink.Shape
	dialect    *source.Dialect
	charset    encoding.Encoding
	attributes []sink.Attribute
	notices    []string

	// declared are the fields before any row has widened them.
	declared, fields []dbfField
	decimals         []int
	totals           shapeTotals
	blanks           int64
}

// NewWriter starts a Shapefile. Unless it is zipped, out must be a [sink.File].
func NewWriter(ctx context.Context, out io.Writer, shape sink.Shape, zipped bool) (_ sink.Writer, err error) {
	if _, isFile := out.(*sink.File); !isFile && !zipped {
		return nil, sink.Refuse("a Shapefile is several files; name a .shp file with -o, or write it zipped, as shz")
	}
	w := &writer{ctx: ctx, out: out, rest: sink.Sorter{Memory: shape.Memory}, size: shpHeaderBytes, shape: shape, dialect: cmp.Or(shape.Dialect, &source.Dialect{})}
	if w.charset, err = sink.Charset(w.dialect.Encoding); err != nil {
		return nil, err
	}
	if w.attributes, w.notices, err = shape.Attributes("Shapefile", sink.Uint64, sink.Timestamp, sink.Binary); err != nil {
		return nil, err
	}
	if err := w.nameFields(); err != nil {
		return nil, err
	}
	w.fields, w.decimals = slices.Clone(w.declared), make([]int, len(w.declared))
	if column, _ := shape.Primary(); column != nil {
		w.measured = slices.ContainsFunc(column.Types, func(name string) bool { return strings.HasSuffix(name, " M") })
	}
	if w.Rows, err = sink.NewRows(ctx, shape, w.encoder, w.put); err != nil {
		return nil, err
	}
	if zipped {
		w.archive = zip.NewWriter(out)
		if out, err = w.part(".shp"); err != nil {
			return nil, err
		}
	}
	if w.draft, err = sink.NewDraft(out); err != nil {
		return nil, err
	}
	w.shapes = bufio.NewWriterSize(w.draft, sink.BufferBytes)
	_, _ = w.shapes.Write(make([]byte, shpHeaderBytes)) // it fits the buffer
	return w, nil
}

// part starts one of the files. In an archive, that ends the one before.
func (w *writer) part(extension string) (io.Writer, error) {
	if w.archive != nil {
		// The time is fixed, so that the same rows make the same file.
		return w.archive.CreateHeader(&zip.FileHeader{Name: cmp.Or(w.shape.Layer, "layer") + extension, Method: zip.Deflate, Modified: time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)})
	}
	// A part keeps the letter case of the one that it replaces.
	file := w.out.(*sink.File)
	return file.Sidecar(append(source.Siblings(source.Stem(file.Path), extension), source.Stem(file.Path)+extension)[0])
}

func (w *writer) nameFields() error {
	encode := func(name string) []byte {
		if w.charset != nil {
			name, _ = encoding.ReplaceUnsupported(w.charset.NewEncoder()).String(name) // it replaces what would fail
		}
		return []byte(name)
	}
	named := slices.Clone(w.attributes)
	if w.shape.Dialect == nil {
		w.notices = append(w.notices, sink.Rename("Shapefile", named, maxNameBytes, func(name string) int { return len(encode(name)) })...)
	}
	for _, a := range named {
		field := fieldFor(a)
		if field.name = encode(a.Name); len(field.name) > maxNameBytes || a.Spelling.Was == "" {
			field.name = encode(cmp.Or(a.Spelling.Title, a.Spelling.Was, a.Name)) // an add knows a column by its former name too
		}
		// The file's own names stay, though some writers use the byte that should end one.
		if isOwn := a.Spelling.Name != "" && len(field.name) == maxNameBytes+1; len(field.name) > maxNameBytes && !isOwn {
			short := source.ShortName(a.Name, columns.FieldID(w.shape.Fields[a.Field]))
			field.name = encode(short)
			w.notices = append(w.notices, fmt.Sprintf("a Shapefile's names have at most %d bytes, so column %s is %s there; an add knows it by that name", maxNameBytes, a.Name, short))
		}
		w.declared = append(w.declared, field)
	}
	// An add would take a name that is garbled or repeated for a new column. The file's own are as it had them.
	for i, a := range named {
		name := w.declared[i].name
		isSame := func(other dbfField) bool { return bytes.Equal(other.name, name) }
		switch {
		case a.Spelling.Name != "" && a.Spelling.Was == "":
		case w.charset != nil && bytes.ContainsRune(name, encoding.ASCIISub):
			return sink.ErrCharset
		case slices.ContainsFunc(w.declared[:i], isSame) || slices.ContainsFunc(w.declared[i+1:], isSame):
			return sink.Refuse("column %s would be %s in the Shapefile, which is another column's name; use 'firn export'", a.Name, name)
		}
	}
	return nil
}

// encoder makes records of a shape's size, the shape and the cells.
func (w *writer) encoder(batch arrow.RecordBatch) sink.Encoder {
	values, geometries := sink.NewValues(w.attributes, batch), w.shape.Geometries(batch)
	shapes := shapeEncoder{keepWinding: w.shape.Dialect != nil, measured: w.measured}
	cells := cellEncoder{attributes: w.attributes, fields: slices.Clone(w.declared), padded: w.shape.Dialect != nil, decimals: make([]int, len(w.declared))}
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
			w.fields[i].width, w.decimals[i] = max(w.fields[i].width, f.width), max(w.decimals[i], cells.decimals[i])
		}
	}}
}

func (w *writer) put(record []byte) error {
	size := source.LE.Uint32(record)
	w.entry = source.BE.AppendUint32(source.BE.AppendUint32(w.entry[:0], uint32(w.size/2)), size/2)
	if w.size += 8 + int64(size); w.size > 2*math.MaxInt32 {
		return sink.Refuse("a Shapefile holds at most 4 GB of shapes; write GeoPackage or FlatGeobuf")
	}
	head := source.BE.AppendUint32(source.BE.AppendUint32(w.shapes.AvailableBuffer(), uint32(w.rest.Len()+1)), size/2)
	_, err := w.shapes.Write(append(head, record[4:4+size]...))
	w.entry = append(w.entry, record[4+size:]...)
	return cmp.Or(err, w.rest.Add(nil, w.entry))
}

func (w *writer) Close() {
	w.Rows.Close()
	w.rest.Close()
	w.draft.Close()
}

func (w *writer) Finish() ([]string, error) {
	err := w.writeParts()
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
		return w.dialect.CRS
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

func (w *writer) writeParts() error {
	code, err := w.totals.commonType(w.measured)
	if declared, _ := strconv.ParseUint(w.dialect.GeometryType, 10, 8); code == shpNull {
		code = uint32(declared)
	}
	if err = cmp.Or(err, w.Flush(w.put), w.shapes.Flush()); err != nil {
		return err
	}
	for i, f := range w.fields {
		w.fields[i] = f.withDecimals(w.decimals[i])
	}
	tableHeader, err := dbfHeader(w.fields, w.rest.Len())
	if err != nil {
		return err
	}
	err = w.draft.Overwrite(func(file io.WriterAt) error {
		_, err := file.WriteAt(w.header(code, w.size), 0)
		return err
	})
	const entryBytes, endOfFile = 8, "\x1a"
	if err = cmp.Or(err, w.draft.Deliver(),
		w.writePart(".shx", w.header(code, shpHeaderBytes+entryBytes*w.rest.Len()), func(_, row []byte) []byte { return row[:entryBytes] }, ""),
		w.writePart(".dbf", tableHeader, func(dst, row []byte) []byte { return appendRow(dst, w.fields, row[entryBytes:]) }, endOfFile),
		w.writePart(".cpg", []byte(strings.TrimPrefix(cmp.Or(w.dialect.Encoding, "UTF-8"), "windows-")), nil, ""),
		w.writePart(".prj", []byte(w.projection()), nil, ""),
	); err != nil {
		return err
	}
	if w.archive != nil {
		return w.archive.Close()
	}
	file := w.out.(*sink.File)
	file.Obsolete = source.Siblings(source.Stem(file.Path), slices.DeleteFunc(slices.Clone(SidecarSuffixes), func(suffix string) bool { return slices.Contains(NoteSuffixes, suffix) })...)
	return nil
}

// writePart writes a head, what spell makes of each row, and a tail. With no head there is no file.
func (w *writer) writePart(extension string, head []byte, spell func(dst, row []byte) []byte, tail string) error {
	if len(head) == 0 {
		return nil
	}
	part, err := w.part(extension)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(part, sink.BufferBytes)
	if _, err = out.Write(head); err == nil && spell != nil {
		err = w.rest.Each(w.ctx, func(_, row []byte) error {
			_, err := out.Write(spell(out.AvailableBuffer(), row))
			return err
		})
	}
	_, _ = out.WriteString(tail) // Flush reports it
	return cmp.Or(err, out.Flush())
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

// describe records the fields, once their names and code page are final.
func (s *shapefile) describe() {
	s.Dialect.Encoding, s.Dialect.Columns = source.EncodingName(s.table.text.encoding), nil
	for i, f := range s.table.fields {
		column := source.Column{Name: s.Attributes[i].Name, Type: f.spelling()}
		if first := slices.IndexFunc(s.table.fields[:i], func(other dbfField) bool { return bytes.Equal(other.name, f.name) }); first >= 0 {
			column.Title = s.Attributes[first].Name
		}
		s.Dialect.Columns = append(s.Dialect.Columns, column)
	}
}

// IsOwnPart reports whether a member of an archive is made again, or is rightly lost, when a Shapefile is written.
func IsOwnPart(member, stem string) bool {
	suffix, found := strings.CutPrefix(strings.ToLower(member), strings.ToLower(stem))
	return strings.HasSuffix(member, "/") || strings.HasPrefix(member, "__MACOSX/") ||
		found && (suffix == ".shp" || slices.Contains(SidecarSuffixes, suffix) && !slices.Contains(NoteSuffixes, suffix))
}
