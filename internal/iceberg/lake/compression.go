package lake

import (
	"fmt"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/format/parquet/pq"
	"github.com/firn/firn/internal/iceberg/storage"
)

// DataCompression is how a table's data files are compressed.
func DataCompression(meta table.Metadata) (pq.Compression, error) {
	return compressionOf(meta, "write.parquet.")
}

// compressionOf follows the first of some groups of table properties that names a codec. Without one it
// favours speed on a local disk, and size on an object store, where bytes cost more than computing.
func compressionOf(meta table.Metadata, prefixes ...string) (pq.Compression, error) {
	for _, prefix := range prefixes {
		name := meta.Properties()[prefix+"compression-codec"]
		if name == "" {
			continue
		}
		compression, known := pq.NamedCompression(name, meta.Properties().GetInt(prefix+"compression-level", 0))
		if !known {
			return compression, fmt.Errorf("the table property %scompression-codec is %q; set it to one of %s", prefix, name, strings.Join(pq.CodecNames(), ", "))
		}
		return compression, nil
	}
	if IsOnObjectStore(meta) {
		return pq.Zstd, nil
	}
	return pq.Fast, nil
}

// IsOnObjectStore reports whether a table's data files go to one.
func IsOnObjectStore(meta table.Metadata) bool {
	_, local := storage.LocalPath(DataLocation(meta, ""))
	return !local
}
