package pq

import (
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/metadata"
)

// Writer joins row groups of one schema into a file.
type Writer struct {
	out    io.Writer
	size   int64
	footer *metadata.FileMetaData
}

// NewWriter starts a file.
func NewWriter(out io.Writer, schema *arrow.Schema) (*Writer, error) {
	stored, err := Schema(schema)
	if err != nil {
		return nil, err
	}
	footer, err := metadata.NewFileMetadataBuilder(stored, properties(), nil).Finish()
	if err != nil {
		return nil, err
	}
	w := &Writer{out: out, footer: footer}
	return w, w.write([]byte(magic))
}

func (w *Writer) write(p []byte) error {
	n, err := w.out.Write(p)
	w.size += int64(n)
	return err
}

// Size is how many bytes have been written.
func (w *Writer) Size() int64 { return w.size }

// Append writes a row group, which cannot be used again.
func (w *Writer) Append(group *Group) error {
	defer bodies.Put(group.body)
	shift := w.size - int64(len(magic))
	for _, rows := range group.footer.RowGroups {
		rows.Ordinal = nil
		move(rows.FileOffset, shift)
		for _, chunk := range rows.Columns {
			chunk.FileOffset = 0 // deprecated, and to be left at zero
			move(&chunk.MetaData.DataPageOffset, shift)
			move(chunk.MetaData.DictionaryPageOffset, shift)
		}
		w.footer.RowGroups = append(w.footer.RowGroups, rows)
		w.footer.NumRows += rows.NumRows
	}
	return w.write((*group.body)[len(magic):])
}

func move(offset *int64, shift int64) {
	if offset != nil && *offset > 0 {
		*offset += shift
	}
}

// Close writes the footer, with these key-value pairs, and returns it. The output stays open.
func (w *Writer) Close(pairs map[string]string) (*metadata.FileMetaData, error) {
	all := w.footer.KeyValueMetadata()
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		if err := all.Append(key, pairs[key]); err != nil {
			return nil, err
		}
	}
	w.footer.FileMetaData.KeyValueMetadata = all
	var tail bytes.Buffer
	length, err := w.footer.WriteTo(&tail, nil)
	if err != nil {
		return nil, err
	}
	return w.footer, w.write(append(binary.LittleEndian.AppendUint32(tail.Bytes(), uint32(length)), magic...))
}
