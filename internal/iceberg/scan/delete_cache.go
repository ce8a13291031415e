package scan

import (
	"fmt"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/dustin/go-humanize"
)

// deleteBytes bounds the delete files that a scan keeps, and so those of any one data file.
const deleteBytes = 256_000_000

// bytes is about what a delete file takes once read. The manifest tells, and reading checks the count.
func (d *deleteFile) bytes() int64 {
	rows := min(max(d.Count(), 0), deleteBytes) // so that sums cannot overflow
	if d.byEquality() {
		return rows * 16
	}
	return rows * 2
}

func bytesOf(files []*deleteFile) (total int64) {
	for _, d := range files {
		total += d.bytes()
	}
	return total
}

// checkDeletes refuses, before any file is opened, a data file whose deletes cannot be held together.
func (s *Scan) checkDeletes(entries []iceberg.ManifestEntry) error {
	if s.deletes.bytes <= s.cache.limit {
		return nil
	}
	for _, entry := range entries {
		if bytesOf(s.deletes.of(entry)) > s.cache.limit {
			return fmt.Errorf("table file %s: its delete files need over %s of memory, which is Firn's limit; compact the table with an engine, as Spark's rewrite_data_files does",
				entry.DataFile().FilePath(), humanize.Bytes(uint64(s.cache.limit)))
		}
	}
	return nil
}

// deleteCache keeps the delete files that were read last.
type deleteCache struct {
	limit int64

	mu    sync.Mutex
	reads map[*deleteFile]func() (*deleted, error)
	order []*deleteFile // oldest first
	held  int64
}

// get calls read unless the file is held, or is being read.
func (c *deleteCache) get(d *deleteFile, read func() (*deleted, error)) (*deleted, error) {
	c.mu.Lock()
	once, ok := c.reads[d]
	if !ok {
		for c.held += d.bytes(); c.held > c.limit && len(c.order) > 0; c.order = c.order[1:] {
			c.held -= c.order[0].bytes()
			delete(c.reads, c.order[0])
		}
		once = sync.OnceValues(read)
		c.reads[d], c.order = once, append(c.order, d)
	}
	c.mu.Unlock()
	return once()
}

func newDeleteCache(limit int64) *deleteCache {
	return &deleteCache{limit: limit, reads: map[*deleteFile]func() (*deleted, error){}}
}
