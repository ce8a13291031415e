package filebackend

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/portolan/versions"
)

// versionLog is a collection's versions.json.
type versionLog struct{ versions.Log }

func (b *Backend) readLog(id string) (*versionLog, error) {
	log := &versionLog{versions.NewLog()}
	return log, readJSONFile(b.path(id, versions.File), log)
}

// current is the last version, which is the one that Portolan builds on.
func (l *versionLog) current() int { return len(l.Versions) - 1 }

func (l *versionLog) version(i int) history.Version {
	v := l.Versions[i]
	return history.Version{
		Number: v.Number, Created: v.Time(), Breaking: v.Breaking, Message: v.Message,
		AssetCount: len(v.Assets), Changes: v.Changes, Current: i == l.current(),
	}
}

// adopt appends the versions from elsewhere that the log lacks.
func (l *versionLog) adopt(id string, earlier []history.Version) {
	for _, v := range earlier {
		if l.Find(v.Number) >= 0 {
			continue
		}
		entry := versions.Entry{
			Number: v.Number, Created: versions.Stamp(v.Created), Breaking: v.Breaking, Message: v.Message,
			Assets: map[string]versions.Asset{}, Changes: append([]string{}, v.Changes...),
		}
		for key, sum := range v.Checksums {
			entry.Assets[key] = versions.Asset{SHA256: sum.SHA256, Size: sum.Size, Href: id + "/" + key}
		}
		l.Append(entry)
	}
}

func (b *Backend) readIndex() (*versions.Index, error) {
	all := versions.NewIndex(filepath.Base(b.root))
	return all, readJSONFile(b.path(versions.File), all)
}

// updateIndex enters a collection's current version. With none it only makes sure that there is an index.
func (b *Backend) updateIndex(id string, current *versions.Entry) error {
	all, err := b.readIndex()
	if err != nil {
		return err
	}
	if current != nil {
		if all.Collections[id].Current == current.Number {
			return nil
		}
		all.Enter(id, *current)
	}
	return writeJSONFile(b.path(versions.File), all)
}

// readJSONFile leaves value alone if there is no file.
func readJSONFile(path string, value any) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s is damaged (%w); mend it, or bring it back from a copy", path, err)
	}
	return nil
}

func writeJSONFile(path string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return disk.WriteFile(path, append(data, '\n'))
}
