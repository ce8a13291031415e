// Package shapefile reads and writes Shapefiles.
package shapefile

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/firn/firn/internal/format/source"
)

const shpHeaderBytes = 100

// shapefileParts opens the part of a Shapefile that has the given extension, and returns nil if there is none.
type shapefileParts func(extension string) (*io.SectionReader, error)

type shapefile struct {
	source.FeatureLayer
	shp, shx *io.SectionReader // shx may be nil
	table    *dbfTable         // may be nil
	box      [32]byte

	isMultiPatch bool
}

// shpRecord is where a shape lies, with its record header. Its size is 0 if it was never written.
type shpRecord struct{ offset, size int64 }

// indexSlack is how far the size in the index may differ from the size in the record's own header, which is then
// used. Some writers include the header in the index's size.
const indexSlack = 16

// content returns the shape from data, which starts at the record and runs on as far as its size may.
func (r shpRecord) content(data []byte) ([]byte, error) {
	if r.size == 0 {
		return nil, nil
	}
	size := 8 + 2*int64(source.BE.Uint32(data[4:]))
	agrees := max(size-r.size, r.size-size) <= indexSlack
	switch {
	case source.BE.Uint64(data) == 0, (size == 8) != (r.size == 8):
		return nil, errors.New("its record header, or its entry in the .shx, is zero")
	case !agrees:
		size = r.size
	}
	if size > int64(len(data)) {
		return nil, errors.New("it runs past the end of the file")
	}
	return data[8:size], nil
}

// Open finds the parts beside the .shp, and surveys their values.
func Open(ctx context.Context, in *source.Input) (_ *source.Source, err error) {
	part := func(extension string) (*io.SectionReader, error) {
		if extension == ".shp" {
			return in.Data, nil
		}
		if found := source.Siblings(source.Stem(in.Path), extension); len(found) > 0 {
			return in.OpenPart(found[0])
		}
		return nil, nil
	}
	s := &shapefile{}
	if s.shp, err = openShapes(part, ".shp"); err != nil {
		return nil, err
	}
	var header [shpHeaderBytes]byte
	if err := source.ReadAt(s.shp, header[:], 0); err != nil {
		return nil, err
	}
	copy(s.box[:], header[36:])
	if s.shx, err = openShapes(part, ".shx"); err != nil {
		return nil, fmt.Errorf("its .shx: %w", err)
	}
	projection, err := partText(part, ".prj")
	if err != nil {
		return nil, err
	}
	if s.Crs, s.Notices, err = in.FirstCRS(projection); err != nil {
		return nil, err
	}
	if s.table, err = openDBF(part, in.Encoding); err != nil {
		return nil, fmt.Errorf("its .dbf: %w", err)
	}
	shapeType := source.LE.Uint32(header[32:])
	s.Split, s.Dialect = s.splitRecords, &source.Dialect{CRS: projection, GeometryType: fmt.Sprint(shapeType)}
	if s.isMultiPatch = shapeType == shpMultiPatch; s.isMultiPatch {
		s.Notices = append(s.Notices, "its MultiPatch shapes are stored as MultiPolygon Z, with a polygon for each face")
	}
	if s.table == nil {
		s.Notices = append(s.Notices, "there is no .dbf beside it, so its features have no attributes")
		if s.AddGeometryColumn(); s.isMultiPatch {
			s.Dialect = nil
		}
		return s.Source(ctx)
	}
	source, err := s.withAttributes(ctx)
	if errors.Is(err, errCodePage) && s.table.text.guessAgain() {
		s.Notices = append(s.Notices, "no code page is declared and its text is not UTF-8, so it is read as Windows-1252; "+
			"if accents look wrong, name the right one with --encoding")
		return s.withAttributes(ctx)
	}
	return source, err
}

func (s *shapefile) withAttributes(ctx context.Context) (_ *source.Source, err error) {
	if s.Attributes, err = s.table.attributes(); err != nil {
		return nil, err
	}
	renamed := renameRepeats(s.Attributes)
	s.describe()
	s.AddGeometryColumn()
	opened, err := s.Source(ctx)
	if err == nil {
		opened.Notices = append(opened.Notices, renamed...)
		if len(renamed) > 0 || s.isMultiPatch {
			opened.Dialect = nil // neither can be written as it was
		}
	}
	return opened, err
}

// renameRepeats numbers the fields that share a name, as those that were cut to ten letters may.
func renameRepeats(attributes []source.Attribute) (notices []string) {
	names, seen := map[string]bool{}, map[string]bool{}
	for _, a := range attributes {
		names[a.Name] = true
	}
	for i, a := range attributes {
		if seen[a.Name] && a.Name != "" {
			free := source.FreeName(a.Name, func(name string) bool { return names[name] })
			attributes[i].Name, names[free] = free, true
			notices = append(notices, fmt.Sprintf("field %d repeats the name %q, so its column is named %q", i+1, a.Name, free))
		}
		seen[a.Name] = true
	}
	return notices
}

// openShapes opens a .shp or .shx, cut to the length that its header gives.
func openShapes(part shapefileParts, extension string) (*io.SectionReader, error) {
	data, err := part(extension)
	if data == nil {
		return nil, err
	}
	header, err := source.ReadHeader(data, shpHeaderBytes, "Shapefile", "\x00\x00\x27\x0a")
	if err != nil {
		return nil, err
	}
	size := 2 * int64(source.BE.Uint32(header[24:]))
	if size > data.Size() || size < shpHeaderBytes {
		return nil, source.Damaged("it has %d bytes, not the %d that its header promises", data.Size(), size)
	}
	return io.NewSectionReader(data, 0, size), nil
}

// partText reads a .prj or .cpg. One that is missing reads as empty.
func partText(part shapefileParts, extension string) (string, error) {
	data, err := part(extension)
	if data == nil {
		return "", err
	}
	text, err := io.ReadAll(io.LimitReader(data, 1<<20))
	if len(text) > 1 && text[0] == 0 {
		return "", source.Damaged("its %s starts with zero bytes", extension)
	}
	return strings.Trim(string(text), "\ufeff\x00 \t\r\n"), err
}

// eachRecord follows the index, because editors move records and leave gaps. Without one it walks the shapes.
func (s *shapefile) eachRecord(visit func(shpRecord) error) error {
	list := cmp.Or(s.shx, s.shp)
	entries := bufio.NewReaderSize(io.NewSectionReader(list, shpHeaderBytes, list.Size()), 1<<16)
	for r, number := (shpRecord{offset: shpHeaderBytes}), 1; ; number++ {
		entry, err := entries.Peek(8)
		if len(entry) == 0 && errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("shape %d: %w", number, err)
		}
		r = shpRecord{r.offset + r.size, 8 + 2*int64(source.BE.Uint32(entry[4:]))}
		step := r.size
		if s.shx != nil {
			r.offset, step = 2*int64(source.BE.Uint32(entry)), 8
		}
		switch {
		case r.size == 8 && r.offset == 0:
			r = shpRecord{shpHeaderBytes, 0} // GDAL's index entry for a shape that was never written
		case r.offset < shpHeaderBytes || r.offset+max(r.size-indexSlack, 8) > s.shp.Size():
			return fmt.Errorf("shape %d lies outside the file", number)
		case r.size > source.MaxFeatureBytes:
			return source.ErrHugeFeature
		}
		if _, err := entries.Discard(int(step)); err != nil {
			return err
		}
		if err := visit(r); err != nil {
			return err
		}
	}
}

func (s *shapefile) splitRecords(_ context.Context, send func(source.FeatureRun) error) error {
	var run []shpRecord
	var count, size, total, rowSize int64
	unwritten := false
	if s.table != nil {
		rowSize = int64(s.table.rowSize)
	}
	flush := func() error {
		records, first := run, count-int64(len(run))
		run, size = make([]shpRecord, 0, len(run)), 0
		if s.table != nil && count > s.table.rows {
			return nil // reported below, with the full count
		}
		return send(func(w *source.FeatureSink) error { return s.decode(w, first, records) })
	}
	err := s.eachRecord(func(r shpRecord) error {
		run, count, size, total = append(run, r), count+1, size+r.size+rowSize+16, total+r.size
		switch unwritten = unwritten || r.size == 0; {
		case total > s.shp.Size()+indexSlack*count:
			return errors.New("its shapes overlap")
		case size >= source.BatchBytes:
			return flush()
		}
		return nil
	})
	if err != nil {
		return err
	}
	if unwritten && shpHeaderBytes+total < s.shp.Size() {
		return errors.New("its .shx has zero entries, and leaves out some of its shapes")
	}
	if s.table != nil && count != s.table.rows {
		return fmt.Errorf("it has %d shapes but its .dbf has %d rows", count, s.table.rows)
	}
	return flush()
}

func (s *shapefile) decode(w *source.FeatureSink, first int64, records []shpRecord) error {
	var rows dbfRows
	if s.table != nil {
		var err error
		if rows, err = s.table.read(&w.Scratch[0], first, len(records)); err != nil {
			return err
		}
	}
	var ahead []byte
	var adjacent int64
	shapes := shpDecoder{fileBox: s.box}
	for i, r := range records {
		if w.Shapes != nil && adjacent == 0 {
			adjacent = adjacentBytes(records[i:])
			w.Scratch[1] = source.Resized(w.Scratch[1], int(min(adjacent+indexSlack, s.shp.Size()-r.offset)))
			ahead = w.Scratch[1]
			if err := source.ReadAt(s.shp, ahead, r.offset); err != nil {
				return err
			}
		}
		var err error
		live := true
		if s.table != nil {
			live, err = rows.next(w.Row)
		}
		if w.Shapes != nil {
			if live && err == nil {
				err = shapes.add(w.Shapes, r, ahead)
			}
			ahead, adjacent = ahead[min(r.size, int64(len(ahead))):], adjacent-r.size
		}
		if err != nil {
			return fmt.Errorf("feature %d: %w", first+int64(i)+1, err)
		}
		if !live {
			continue
		}
		if err := w.Next(); err != nil {
			return err
		}
	}
	return nil
}

// adjacentBytes is the size of the first records that follow each other in the file, up to what stays in a cache.
func adjacentBytes(records []shpRecord) (size int64) {
	for _, r := range records {
		if r.offset != records[0].offset+size || size > 1<<18 {
			break
		}
		size += r.size
	}
	return size
}
