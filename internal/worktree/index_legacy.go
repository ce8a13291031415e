package worktree

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/publish/stac"
)

func (t *Tree) notesPath(name string) string {
	return t.Path(PrivateDir, "notes", url.PathEscape(name)+".json")
}

// readNotes fills an index from the notes file that Firn 0.1.0 kept instead, if there is one.
func (t *Tree) readNotes(name string, x *Index) error {
	data, err := os.ReadFile(t.notesPath(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var notes struct {
		Table string
		Files map[string]struct {
			Hash
			Matched, Key, Asset, Version string
			Kept, Ignored                bool
		}
		STAC    stac.Memo
		Shared  []int64
		Exports []exportMark
	}
	if err := json.Unmarshal(data, &notes); err != nil {
		return fmt.Errorf("%s is damaged; delete it, and Firn will rebuild it", t.notesPath(name))
	}
	x.Table, x.Shared = notes.Table, notes.Shared
	maps.Copy(x.STAC, notes.STAC)
	for file, note := range notes.Files {
		if note.Matched != "" {
			x.Entries[file] = Entry{ID: note.Key, Key: note.Key, Asset: note.Asset, Version: note.Version, Digest: note.Matched, Size: unknownSize}
			x.Hashes[file] = note.Hash
		}
		if (note.Kept || note.Ignored) && disk.IsFile(t.Path(name, file)) {
			x.leftOut = append(x.leftOut, path.Join(name, file))
		}
	}
	if len(notes.Exports) > 0 {
		places, err := t.walk(name)
		if err != nil {
			return err
		}
		for _, place := range places {
			if notes.Files[place.Path].Matched == "" && place.Dir == name && isMarked(t.Path(place.FromRoot()), notes.Exports) {
				x.leftOut = append(x.leftOut, place.FromRoot())
			}
		}
	}
	x.leftOut = slices.Compact(slices.Sorted(slices.Values(x.leftOut)))
	return nil
}

// exportMark is an export's size, and a digest of its first 64 KiB.
type exportMark struct {
	Size  int64
	Start string
}

func isMarked(file string, marks []exportMark) bool {
	info, err := os.Stat(file)
	return err == nil && slices.ContainsFunc(marks, func(mark exportMark) bool {
		return mark.Size == info.Size() && strings.HasPrefix(fmt.Sprintf("%x", sha256.Sum256(disk.ReadStart(file, 64<<10))), mark.Start)
	})
}
