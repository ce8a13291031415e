package scan

import (
	"context"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/apache/iceberg-go"
)

// StoredRows counts the rows in some data files, deleted or not.
func StoredRows(files []iceberg.ManifestEntry) (rows int64) {
	for _, entry := range files {
		rows += entry.DataFile().Count()
	}
	return rows
}

// LiveRows counts the rows of a data file that are not deleted, from the manifests. If those do not
// tell exactly, the count may be too high.
func (s *Scan) LiveRows(entry iceberg.ManifestEntry) (rows int64, exact bool) {
	file := entry.DataFile()
	rows = file.Count()
	if hidden := s.Hidden[file.FilePath()]; hidden != nil {
		rows -= hidden.Cardinality()
	}
	own, only := s.OwnDeletes(entry)
	if len(own) == 1 && (own[0].FileFormat() == iceberg.PuffinFile || strings.HasPrefix(path.Base(own[0].FilePath()), OwnDeletesPrefix)) {
		return rows - own[0].Count(), only
	}
	return rows, only && len(own) == 0
}

// Count counts the rows of all the files exactly. It reads delete files only where it must.
func (s *Scan) Count(ctx context.Context) (int64, error) {
	var total atomic.Int64
	unknown := slices.DeleteFunc(slices.Clone(s.Files), func(entry iceberg.ManifestEntry) bool {
		rows, exact := s.LiveRows(entry)
		if exact {
			total.Add(rows)
		}
		return exact
	})
	err := s.Of(unknown).EachGroup(ctx, func(ctx context.Context, g *RowGroup) error {
		live, err := g.Live(ctx)
		total.Add(countLive(live))
		return err
	})
	return total.Load(), err
}

func countLive(live []bool) (rows int64) {
	for _, is := range live {
		if is {
			rows++
		}
	}
	return rows
}
