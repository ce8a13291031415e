package pqread

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/thrift/lib/go/thrift"
)

const (
	// maxDepth limits how deep Parquet's groups may nest. A list takes two of them.
	maxDepth = 128
	// maxFixedBytes limits the width of fixed-length values, which take that much memory even when null.
	maxFixedBytes = 1 << 20
	// heldFooterBytes is the size up to which the footer of an input stays in memory.
	heldFooterBytes = 4 << 20
)

// footer is a file's encoded metadata, and where its parts lie.
type footer struct {
	data   *io.SectionReader
	groups []groupEntry
	// edits take out of the footer what arrow-go is not to see: the row groups, which take ten times
	// their size once decoded, and the logical types that it panics on.
	edits []edit
	// unknownTypes names the columns whose logical type is newer than this reader.
	unknownTypes []string
}

// groupEntry is one row group in the footer.
type groupEntry struct{ start, end, rows int64 }

type edit struct {
	start, end  int64
	replacement string
}

// findFooter reads a footer into memory, unless it is large and mayStay lets it stay in the file.
func findFooter(data *io.SectionReader, mayStay bool) (*footer, error) {
	var tail [8]byte
	if n, err := data.ReadAt(tail[:], max(data.Size()-8, 0)); n < len(tail) {
		return nil, err
	}
	size := int64(binary.LittleEndian.Uint32(tail[:]))
	if string(tail[4:]) == "PARE" {
		return nil, errEncrypted
	} else if string(tail[4:]) != "PAR1" || size > data.Size()-8 {
		return nil, errors.New("the Parquet footer is missing")
	}
	f := &footer{data: io.NewSectionReader(data, data.Size()-8-size, size)}
	if mayStay && size > heldFooterBytes {
		return f, nil
	}
	whole, err := f.appendRange(nil, 0, size)
	f.data = io.NewSectionReader(bytes.NewReader(whole), 0, size)
	return f, err
}

func (f *footer) appendRange(to []byte, start, end int64) ([]byte, error) {
	to = append(to, make([]byte, end-start)...)
	if n, err := f.data.ReadAt(to[int64(len(to))-(end-start):], start); int64(n) < end-start {
		return nil, err
	}
	return to, nil
}

// decode returns the metadata without its row groups.
func (f *footer) decode() (*metadata.FileMetaData, error) {
	if err := f.index(); err != nil {
		return nil, err
	}
	var kept []byte
	var at int64
	for _, e := range append(f.edits, edit{start: f.data.Size()}) {
		var err error
		if kept, err = f.appendRange(kept, at, e.start); err != nil {
			return nil, err
		}
		kept, at = append(kept, e.replacement...), e.end
	}
	return metadata.NewFileMetaData(kept, nil)
}

// index walks the footer. That also verifies the counts that arrow-go would allocate by: those of
// Thrift's lists, and of the schema's groups.
func (f *footer) index() error {
	const schemaID, rowGroupsID = 2, 4
	r := newThriftReader(f.data, int(min(f.data.Size(), 1<<20)))
	return r.readStruct(func(id int16, kind thrift.TType) error {
		switch {
		case id == schemaID && kind == thrift.LIST:
			return f.indexSchema(r)
		case id == rowGroupsID && kind == thrift.LIST:
			return f.indexRowGroups(r)
		}
		return r.skip(kind)
	})
}

func (f *footer) indexRowGroups(r *thriftReader) error {
	const rowsID, noStructs = 3, "\x0c"
	start := r.position()
	_, count, err := r.ReadListBegin(context.Background())
	for ; count > 0 && err == nil; count-- {
		group := groupEntry{start: r.position(), rows: -1}
		err = r.readStruct(func(id int16, kind thrift.TType) (err error) {
			if id != rowsID || kind != thrift.I64 {
				return r.skip(kind)
			}
			group.rows, err = r.ReadI64(context.Background())
			return err
		})
		if group.end = r.position(); err == nil && group.rows < 0 {
			err = errors.New("a row group has no count of rows")
		}
		f.groups = append(f.groups, group)
	}
	f.edits = append(f.edits, edit{start, r.position(), noStructs})
	return err
}

func (f *footer) indexSchema(r *thriftReader) error {
	_, nodes, err := r.ReadListBegin(context.Background())
	var unread []int32 // the children still to come, of each open group
	for ; nodes > 0 && err == nil; nodes-- {
		var children int32
		children, err = f.indexSchemaElement(r)
		for unread = append(unread, children); len(unread) > 0 && unread[len(unread)-1] == 0; {
			if unread = unread[:len(unread)-1]; len(unread) > 0 {
				unread[len(unread)-1]--
			}
		}
		if len(unread) > maxDepth {
			return UnsupportedError(fmt.Sprintf("its columns nest more than %d deep; flatten them", maxDepth/2))
		}
	}
	if err == nil && len(unread) > 0 {
		return errors.New("the schema is incomplete")
	}
	return err
}

func (f *footer) indexSchemaElement(r *thriftReader) (children int32, err error) {
	const typeLengthID, nameID, childrenID, logicalTypeID = 2, 4, 5, 10
	const unusedType, lastKnownType = 9, 18 // members of the LogicalType union
	ctx := context.Background()
	var name string
	var width int32
	known, knownEnd := true, r.position()
	err = r.readStruct(func(id int16, kind thrift.TType) (err error) {
		switch {
		case id == typeLengthID && kind == thrift.I32:
			width, err = r.ReadI32(ctx)
		case id == nameID && kind == thrift.STRING:
			name, err = r.ReadString(ctx)
		case id == childrenID && kind == thrift.I32:
			children, err = r.ReadI32(ctx)
		case id == logicalTypeID && kind == thrift.STRUCT:
			err = r.readStruct(func(member int16, kind thrift.TType) error {
				known = member != unusedType && member <= lastKnownType
				return r.skip(kind)
			})
		default:
			err = r.skip(kind)
		}
		if known {
			knownEnd = r.position()
		}
		return err
	})
	if !known {
		f.edits, f.unknownTypes = append(f.edits, edit{knownEnd, r.position(), "\x00"}), append(f.unknownTypes, name)
	}
	if width > maxFixedBytes {
		return 0, UnsupportedError("it has fixed-length values of over 1 MB; save them as binary")
	}
	return children, err
}

// appendRowGroup decodes a row group. It is generic because arrow-go keeps the type to itself.
func appendRowGroup[T any, P interface {
	*T
	thrift.TStruct
}](groups []P, f *footer, index int) ([]P, error) {
	encoded, err := f.appendRange(nil, f.groups[index].start, f.groups[index].end)
	if err != nil {
		return nil, err
	}
	group := P(new(T))
	protocol := thrift.NewTCompactProtocolConf(&thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(encoded)}, nil)
	return append(groups, group), group.Read(context.Background(), protocol)
}

// thriftReader reads Thrift's compact protocol, and knows how far it has come.
type thriftReader struct {
	*thrift.TCompactProtocol
	data     *io.SectionReader
	buffered *bufio.Reader
}

func newThriftReader(data *io.SectionReader, bufferSize int) *thriftReader {
	buffered := bufio.NewReaderSize(data, bufferSize)
	return &thriftReader{thrift.NewTCompactProtocolConf(&thrift.StreamTransport{Reader: buffered}, nil), data, buffered}
}

func (r *thriftReader) position() int64 {
	read, _ := r.data.Seek(0, io.SeekCurrent)
	return read - int64(r.buffered.Buffered())
}

func (r *thriftReader) moveTo(position int64) {
	_, _ = r.data.Seek(position, io.SeekStart)
	r.buffered.Reset(r.data)
}

func (r *thriftReader) skip(kind thrift.TType) error { return r.Skip(context.Background(), kind) }

// readStruct has field read or skip each of a struct's fields.
func (r *thriftReader) readStruct(field func(id int16, kind thrift.TType) error) error {
	ctx := context.Background()
	if _, err := r.ReadStructBegin(ctx); err != nil {
		return err
	}
	for {
		_, kind, id, err := r.ReadFieldBegin(ctx)
		if err != nil {
			return err
		}
		if kind == thrift.STOP {
			return r.ReadStructEnd(ctx)
		}
		if err := field(id, kind); err != nil {
			return err
		}
	}
}
