package pq

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
)

// longestHeader bounds the header of a data page that this package wrote.
const longestHeader = 40

// canThin reports whether [Column.thin] works on a top-level column of a file that this package wrote. The column must
// hold uncompressed byte arrays, with no nulls and no bounds. That is usual for geometry, which is most of a table.
func canThin(footer *metadata.FileMetaData, group, column int) bool {
	leaf := footer.Schema.ColumnIndexByNode(footer.Schema.Root().Field(column))
	if leaf < 0 || footer.Schema.Column(leaf).PhysicalType() != parquet.Types.ByteArray {
		return false
	}
	chunk := footer.RowGroups[group].Columns[leaf].MetaData
	return chunk != nil && compress.Compression(chunk.Codec) == compress.Codecs.Uncompressed && chunk.GetDictionaryPageOffset() == 0 &&
		chunk.Statistics != nil && chunk.Statistics.GetNullCount() == 0 && chunk.Statistics.MinValue == nil
}

// thin verifies a column, and then leaves only the rows marked in keep, of which there are so many, without decoding them.
func (c *Column) thin(keep []bool, rows int) error {
	if err := c.Verify(); err != nil {
		return err
	}
	stored, errDamaged := *c.pages[0], errors.New("a column is not the one plain page that its writer makes")
	size, _ := binary.Varint(stored[3:]) // after the page's kind, and the start of the next field
	if header := int64(len(stored)) - size; header <= 0 || header > longestHeader {
		return errDamaged
	}
	values, levels := stored[len(stored)-int(size):], []byte(nil)
	if c.footer.Schema.Column(c.leaves[0]).MaxDefinitionLevel() > 0 {
		run := appendRun(nil, 1, rows, 1)
		levels = append(binary.LittleEndian.AppendUint32(nil, uint32(len(run))), run...)
		keep = append([]bool{false}, keep...) // the old levels follow their length, as a value does
	}
	left, next := 0, 0 // where the kept values end, and where the next value starts
	for _, kept := range keep {
		if len(values)-next < 4 || uint64(binary.LittleEndian.Uint32(values[next:])) > uint64(len(values)-next-4) {
			return errDamaged
		}
		end := next + 4 + int(binary.LittleEndian.Uint32(values[next:]))
		if kept {
			left += copy(values[left:], values[next:end])
		}
		next = end
	}
	checksum, page := crc32.Update(crc32.ChecksumIEEE(levels), crc32.IEEETable, values[:left]), len(levels)+left
	c.start = append(appendHeader(nil, file.PageTypeDataPage, page, page, checksum, dataPage(rows, parquet.Encodings.Plain)...), levels...)
	c.values, c.thinned = values[:left], int64(rows)
	return nil
}
