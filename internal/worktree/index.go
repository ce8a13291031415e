package worktree

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/portolan"
	"github.com/firn/firn/internal/publish/stac"
)

// Index is what this copy of the folder remembers about one collection, or about one catalog.json.
// Losing it loses no data: its entries are then rebuilt from collection.json.
type Index struct {
	// Table is the UUID of the table whose versions the entries speak of.
	Table string `json:"table,omitempty"`
	// Checkout is a digest of the note in collection.json that the entries allow for.
	Checkout string `json:"checkout,omitempty"`
	// Entries and Hashes are by a working file's path from the collection's folder.
	Entries map[string]Entry `json:"entries"`
	Hashes  map[string]Hash  `json:"hashes"`
	// Intents holds, by the same paths, the adds whose commit may have been made. They outlast only an add that dies.
	Intents map[string]Intent `json:"intents,omitempty"`
	// Outputs are the latest files that Firn wrote from this collection, or into its folder.
	Outputs []Output  `json:"outputs,omitempty"`
	STAC    stac.Memo `json:"stac"`
	// Shared holds the times of the last versions that this folder pushed or pulled, which a prune may have forgotten.
	Shared []int64 `json:"shared,omitempty"`

	// leftOut holds the files that the notes of Firn 0.1.0 left out, until they are in .firnignore.
	leftOut []string
	stored  []byte
	// hadCopies names those that the stored index needed.
	hadCopies []string
}

// Entry says which state of an asset a working file was based on.
type Entry struct {
	// ID is the asset's. Key and Asset are the key and the digest that it had in Version.
	ID      string `json:"id"`
	Key     string `json:"key"`
	Asset   string `json:"asset"`
	Version string `json:"version"`
	// Digest and Size are the file's own. They are not the asset's if the file was restored from its rows.
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
	// Migrations names, one to a line, those whose changes a restore wrote into the file. They leave Asset as it was.
	Migrations string `json:"migrations,omitempty"`
	// Outside is the sequence number of the last commit of another engine whose rows a restore wrote into the file.
	// It too leaves Asset as it was.
	Outside int64 `json:"outside,omitempty"`
	// Merged is set if the file was merged into Version, and is then the asset's digest there. Asset is
	// then the file's own, and Copy names a copy of the file.
	Merged string `json:"merged,omitempty"`
	Copy   string `json:"copy,omitempty"`
	// Assumed marks an entry that was rebuilt without its file, which the folder may never have held.
	Assumed bool `json:"assumed,omitempty"`
}

// unknownSize is that of an entry which came from notes, and so of a file that may have any.
const unknownSize = -1

// sameState overlooks the version, because an asset stays the same through many.
func (e Entry) sameState(other Entry) bool {
	e.Version = other.Version
	return e == other
}

// Share notes a version that was pushed or pulled.
func (x *Index) Share(created time.Time) {
	const remembered = 32
	if !x.HasShared(created) {
		x.Shared = append(x.Shared[max(len(x.Shared)-remembered, 0):], created.UnixMilli())
	}
}

// HasShared reports whether the version made at a time was pushed or pulled.
func (x *Index) HasShared(created time.Time) bool {
	return slices.Contains(x.Shared, created.UnixMilli())
}

func (t *Tree) indexPath(name string) string { return t.Path(IndexDir, url.PathEscape(name)+".json") }

// ReadIndex returns the index of a collection as it is stored, or that of a catalog.json by its path.
func (t *Tree) ReadIndex(name string) (*Index, error) {
	x := &Index{Entries: map[string]Entry{}, Hashes: map[string]Hash{}, STAC: stac.Memo{}}
	data, err := os.ReadFile(t.indexPath(name))
	if errors.Is(err, fs.ErrNotExist) {
		return x, t.readNotes(name, x)
	}
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, x); err != nil || x.Entries == nil || x.Hashes == nil || x.STAC == nil {
		return nil, fmt.Errorf("%s is damaged; delete it, and Firn will rebuild it", t.indexPath(name))
	}
	x.stored, x.hadCopies = data, x.copies()
	return x, nil
}

// EditIndex changes an index as it is now on disk. The tree must be locked.
func (t *Tree) EditIndex(name string, edit func(*Index) error) error {
	x, err := t.ReadIndex(name)
	if err != nil {
		return err
	}
	if err := edit(x); err != nil {
		return err
	}
	return t.writeIndex(name, x)
}

func (t *Tree) writeIndex(name string, x *Index) error {
	data, err := json.Marshal(x)
	if err != nil || bytes.Equal(x.stored, data) {
		return err
	}
	if err := t.editIgnored(x.leftOut, nil); err != nil {
		return err
	}
	if err := disk.WriteFile(t.indexPath(name), data); err != nil {
		return err
	}
	t.sweepCopies(name, x)
	_ = os.Remove(t.notesPath(name)) // the index is read first, so they could only mislead once it is lost
	return nil
}

// track records in an index that a working file holds an asset of a version.
func (f *Folder) track(x *Index, file string, hash Hash, size int64, view *collection.View, key string) {
	digest := portolan.Digest(view.Assets, key, f.Path("."))
	x.Entries[file] = Entry{ID: view.Assets[key].ID, Key: key, Asset: digest, Version: view.Version.Number, Digest: hash.Digest, Size: size}
	x.Hashes[file] = hash
	delete(x.Intents, file)
}
