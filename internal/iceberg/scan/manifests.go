package scan

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"regexp"
	"sync"
	"unicode/utf8"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/iceberg/storage"
)

// transfers is how many small files are read or written at once.
const transfers = 16

// Manifest is one manifest of a snapshot, with its live entries.
type Manifest struct {
	File    iceberg.ManifestFile
	Entries []iceberg.ManifestEntry
}

// ManifestFiles lists a snapshot's manifests. A nil snapshot has none.
func ManifestFiles(ctx context.Context, store storage.Store, snapshot *table.Snapshot) ([]iceberg.ManifestFile, error) {
	if snapshot == nil {
		return nil, nil
	}
	files, err := snapshot.Manifests(storage.IO(ctx, store))
	if err != nil {
		return nil, fmt.Errorf("snapshot %d: %w", snapshot.SnapshotID, err)
	}
	return files, nil
}

// ReadManifests reads manifests, in parallel.
func ReadManifests(ctx context.Context, store storage.Store, files []iceberg.ManifestFile) ([]Manifest, error) {
	manifests := make([]Manifest, len(files))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	for i, file := range files {
		group.Go(func() error {
			data, err := storage.ReadFile(ctx, store, file.FilePath())
			if err != nil {
				return err
			}
			entries, err := iceberg.ReadManifest(file, bytes.NewReader(withValidNames(data)), true)
			if err != nil {
				return fmt.Errorf("manifest %s: %w", file.FilePath(), err)
			}
			manifests[i] = Manifest{file, entries}
			return nil
		})
	}
	return manifests, group.Wait()
}

var fixedTypeName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`"name": ?"((?:decimal_\d+|fixed)_\d+|uuid_fixed)"`)
})

// withValidNames respells, in place, the names in an Avro file's schema that iceberg-go's reader refuses.
// Java and PyIceberg leave letters outside ASCII in those of partition fields, and PyIceberg defines a
// type again for each partition field that has it. Fields are found by id, so names do not matter.
func withValidNames(file []byte) []byte {
	_, rest, _ := bytes.Cut(file, []byte("\x16avro.schema"))
	size, n := binary.Varint(rest)
	if n <= 0 || size < 0 || size > int64(len(rest)-n) {
		return file
	}
	schema := rest[n : n+int(size)]
	for i := 0; i < len(schema); i++ {
		switch {
		case schema[i] >= utf8.RuneSelf:
			schema[i] = 'a' + schema[i]%26
		case bytes.HasPrefix(schema[i:], []byte(`\u`)):
			schema[i] = '_'
		case schema[i] == '\\':
			i++
		}
	}
	seen := map[string]bool{}
	for i, match := range fixedTypeName().FindAllSubmatch(schema, -1) {
		name := string(match[1])
		if seen[name] {
			copy(match[1], fmt.Sprintf("t%d_", i))
		}
		seen[name] = true
	}
	return file
}

// Files returns the live data files and delete files of a snapshot. A nil snapshot has none.
func Files(ctx context.Context, store storage.Store, snapshot *table.Snapshot) (data, deletes []iceberg.ManifestEntry, err error) {
	files, err := ManifestFiles(ctx, store, snapshot)
	if err != nil {
		return nil, nil, err
	}
	manifests, err := ReadManifests(ctx, store, files)
	if err != nil {
		return nil, nil, err
	}
	for _, manifest := range manifests {
		if manifest.File.ManifestContent() == iceberg.ManifestContentDeletes {
			deletes = append(deletes, manifest.Entries...)
		} else {
			data = append(data, manifest.Entries...)
		}
	}
	return data, deletes, nil
}
