package pqread

import (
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
)

func readFooter(data *io.SectionReader) (*metadata.FileMetaData, error) {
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
	footer := make([]byte, size)
	if n, err := data.ReadAt(footer, data.Size()-8-size); n < len(footer) {
		return nil, err
	}
	if err := checkFooter(footer); err != nil {
		return nil, fmt.Errorf("its footer cannot be read: %w", err)
	}
	meta, err := metadata.NewFileMetaData(footer, nil)
	if err != nil {
		return nil, fmt.Errorf("its footer cannot be read: %w", err)
	}
	meta.SetSourceFileSize(data.Size())
	return meta, nil
}

// checkFooter verifies the counts that arrow-go would allocate by: those of Thrift's lists, and of the schema's groups.
func checkFooter(footer []byte) error {
	const schemaID, typeLengthID, childrenID = 2, 2, 5
	ctx := context.Background()
	p := thrift.NewTCompactProtocolConf(&thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(footer)}, nil)
	return readThriftStruct(p, func(id int16, kind thrift.TType) error {
		if id != schemaID || kind != thrift.LIST {
			return p.Skip(ctx, kind)
		}
		_, nodes, err := p.ReadListBegin(ctx)
		var unread []int32 // the children still to come, of each open group
		for ; nodes > 0 && err == nil; nodes-- {
			var numbers [childrenID + 1]int32
			err = readThriftStruct(p, func(id int16, kind thrift.TType) (err error) {
				if kind != thrift.I32 || id < 0 || id > childrenID {
					return p.Skip(ctx, kind)
				}
				numbers[id], err = p.ReadI32(ctx)
				return err
			})
			for unread = append(unread, numbers[childrenID]); len(unread) > 0 && unread[len(unread)-1] == 0; {
				if unread = unread[:len(unread)-1]; len(unread) > 0 {
					unread[len(unread)-1]--
				}
			}
			if len(unread) > maxDepth {
				return UnsupportedError(fmt.Sprintf("its columns nest more than %d deep; flatten them", maxDepth/2))
			} else if numbers[typeLengthID] > maxFixedBytes {
				return UnsupportedError("it has fixed-length values of over 1 MB; save them as binary")
			}
		}
		if err == nil && len(unread) > 0 {
			return errors.New("the schema is incomplete")
		}
		return err
	})
}
