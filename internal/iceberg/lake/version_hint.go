package lake

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/iceberg/storage"
)

// versionHint, in a table's metadata folder, names its current metadata file for readers that
// are given only the table's folder, such as DuckDB's iceberg_scan.
const versionHint = "version-hint.text"

// hintFor returns the hint's path, and its text for a metadata file.
func hintFor(metadataLocation string) (path, text string) {
	file, _ := storage.LocalPath(metadataLocation)
	return filepath.Join(filepath.Dir(file), versionHint), strings.TrimSuffix(filepath.Base(file), ".metadata.json")
}

// HasVersionHint reports whether a table's folder is enough to find the state that was loaded.
func HasVersionHint(tbl *table.Table) bool {
	if _, local := storage.LocalPath(tbl.MetadataLocation()); !local {
		return false
	}
	path, text := hintFor(tbl.MetadataLocation())
	have, _ := os.ReadFile(path) // a missing hint is an empty one
	_, inPlace := storage.Within(storage.Join(tbl.Location(), "metadata"), path)
	return inPlace && string(have) == text
}

// updateVersionHint follows each load and commit of a collection in a local warehouse, so that a
// crash or another engine leaves the hint behind only until Firn next runs. Whoever writes it
// then checks the catalog's pointer again, so racing commits leave it right.
func (c *pointerCatalog) updateVersionHint(ctx context.Context, tbl *table.Table) {
	if _, local := storage.LocalPath(tbl.MetadataLocation()); !local || c.localWarehouse == nil || tbl.Properties()[properties.CollectionKey] == "" || HasVersionHint(tbl) {
		return
	}
	for written := ""; ; {
		current, err := c.pointer(context.WithoutCancel(ctx), tbl.Identifier())
		if err != nil || current == written {
			return
		}
		path, text := hintFor(current)
		temporary := path + "." + rand.Text() + ".tmp"
		if os.WriteFile(temporary, []byte(text), 0o666) != nil || os.Rename(temporary, path) != nil {
			_, _ = os.Remove(temporary), os.Remove(path) // an error in the reader is better than old rows
			return
		}
		written = current
	}
}
