package worktree

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/portolan"
	"github.com/firn/firn/internal/publish/stac"
)

// Index is what this copy of the folder remembers about one collection, or about one catalog.json.
// Losing it loses no data: its entries are then rebuilt from collection.json.
type Index struct {
	// Table is the UUID of the table that the entries refer to.
	Table string `json:"table,omitempty"`
	// Checkout is the digest of the [checkoutNote] that the entries were last updated from.
	Checkout string `json:"checkout,omitempty"`
	// Entries and Hashes are keyed by a working file's path from the collection's folder.
	Entries map[string]Entry `json:"entries"`
	Hashes  map[string]Hash  `json:"hashes"`
	// Intents holds the adds that are about to commit, keyed by the same paths. An intent remains only if its add dies.
	Intents map[string]Intent `json:"intents,omitempty"`
	// Outputs are the latest files that Firn wrote from this collection, or into its folder.
	Outputs []Output  `json:"outputs,omitempty"`
	STAC    stac.Memo `json:"stac"`
	// Shared holds the creation times of the last versions that this folder pushed or pulled. They are kept here because a prune
	// may remove those versions.
	Shared []int64 `json:"shared,omitempty"`

	// leftOut holds the files that Firn 0.1.0 ignored through its notes, until they are written to .firnignore.
	leftOut []string
	stored  []byte
	// hadCopies names the copies of merged files that the index referred to when it was read.
	hadCopies []string
}

// Entry says which state of an asset a working file was based on.
type Entry struct {
	// ID is the asset's id. Key and Asset are the key and the digest that the asset had in Version.
	ID      string `json:"id"`
	Key     string `json:"key"`
	Asset   string `json:"asset"`
	Version string `json:"version"`
	// Digest and Size describe the file itself. They differ from the asset's if the file was restored from rows.
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
	// Migrations names the migrations whose changes the file may show, one on each line.
	// Migrations do not change Asset.
	Migrations string `json:"migrations,omitempty"`
	// Other engines do not change Asset either. Mark is the Rows of the asset's [collection.Mark] when the file was written from the
	// table, and Outside the sequence number of that snapshot. Outside is zero if the file came out as the asset's own bytes, and
	// both are empty if no other engine had written to the table.
	Mark    string `json:"mark,omitempty"`
	Outside int64  `json:"outside,omitempty"`
	// Origin is set if the file was written from the table, merged, or added without a change. Read it through [Folder.originOf].
	Origin collection.Origin `json:"origin,omitzero"`
	// Merged is set if an add merged the file into Version, and holds the asset's digest in that version. Asset then holds the
	// file's own digest, and Copy names a saved copy of the file.
	Merged string `json:"merged,omitempty"`
	Copy   string `json:"copy,omitempty"`
	// Git is where Git stood when the file was last known to be from this state. It is zero in an entry from collection.json,
	// until the file has been compared with it.
	Git gitPosition `json:"git,omitzero"`
	// Added means that this folder made the state, by adding the file.
	Added bool `json:"added,omitempty"`
	// Assumed marks an entry that was rebuilt without its file, which the folder may never have held.
	Assumed bool `json:"assumed,omitempty"`
	// Doubted marks a file that may have been replaced since it was in this state. It is still this asset's file, but has no base
	// until the user names one, or until it has the bytes of a known state again.
	Doubted bool `json:"doubted,omitempty"`
	// Lacks holds two versions, if the file is doubted because it is closest to the first, but Git says that it is from the second.
	Lacks [2]string `json:"lacks,omitzero"`
}

// trusted returns the entry without any doubt.
func (e Entry) trusted() Entry {
	e.Doubted, e.Lacks = false, [2]string{}
	return e
}

// unknownSize is the Size of an entry from Firn 0.1.0, which did not record sizes. It matches a file of any size.
const unknownSize = -1

// sameState compares two entries but ignores Version, Git and Added, because an asset can stay the same through many of them.
func (e Entry) sameState(other Entry) bool {
	e.Version, e.Git, e.Added = other.Version, other.Git, other.Added
	return e == other
}

// isRestored reports whether the file may have been written from the table's rows, and so have all its columns.
func (e Entry) isRestored() bool { return e.Digest != e.Asset || e.Migrations != "" || e.Outside != 0 }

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
	_ = os.Remove(t.notesPath(name)) // the old notes would be stale if the index were ever lost
	return nil
}

// track records in an index that a working file holds an asset of a version.
func (f *Folder) track(ctx context.Context, x *Index, file string, hash Hash, size int64, view *collection.View, key string) {
	digest := portolan.Digest(view.Assets, key, f.Path("."))
	entry := Entry{ID: view.Assets[key].ID, Key: key, Asset: digest, Version: view.Version.Number, Digest: hash.Digest, Size: size, Git: f.git.position(ctx, file)}
	// A file without the asset's own bytes is only known to have this version's rows, whatever else changed them.
	if entry.Digest != entry.Asset {
		entry.Migrations = strings.Join(view.Migrations, "\n")
		entry.noteRows(ctx, view)
	}
	x.Entries[file], x.Hashes[file] = entry, hash
	delete(x.Intents, file)
}

// originOf says how a file related to the table when it was last added or restored. It is zero if that is not known.
func (f *Folder) originOf(ctx context.Context, item Item) (collection.Origin, error) {
	if item.Doubted {
		item.Base = f.Index.Entries[item.Path]
		item.Base.Origin.Guessed = true
	}
	if item.Base.Origin.Names != "" || item.Base.ID == "" || f.View.Table == nil {
		return item.Base.Origin, nil
	}
	view, key, err := f.keptVersion(ctx, item)
	if view == nil {
		return collection.Origin{Guessed: item.Base.Origin.Guessed}, err
	}
	origin := view.AddedOrigin(key)
	if origin.Guessed = item.Base.Origin.Guessed; item.lostFills() {
		origin.Fills = item.Base.Origin.Fills
	}
	return origin, nil
}

// keepOrigin notes that a file which was just added still shows the migrations that it did, as far as the version has them.
// If the add found no change, the asset does not describe the file, so the entry holds the origin that the add found.
func (x *Index) keepOrigin(file string, was Entry, found collection.Origin, view *collection.View) {
	entry := x.Entries[file]
	if entry.Digest != entry.Asset {
		entry.Origin = found
	} else {
		shown := slices.DeleteFunc(strings.Split(was.Migrations, "\n"), func(name string) bool { return !slices.Contains(view.Migrations, name) })
		entry.Migrations, entry.Added = strings.Join(shown, "\n"), was.Added || was.Asset != entry.Asset
	}
	x.Entries[file] = entry
}
