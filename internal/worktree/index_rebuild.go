package worktree

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/publish/stac"
)

// ErrHistoryElsewhere means that a folder describes a table which the project's catalog does not hold.
var ErrHistoryElsewhere = errors.New("its history is not in this project's catalog")

func historyElsewhere(dir string) error {
	return fmt.Errorf("%s has versions, but %w. Give Firn the settings of the catalog that has them, fetch them with 'firn pull', "+
		"or start again here with 'firn add --new-history'", dir, ErrHistoryElsewhere)
}

// checkoutNote is the part of the index that is stored in collection.json, so that it is copied along with the files.
type checkoutNote struct {
	Table   string `json:"table"`
	Version string `json:"version"`
	// Entries holds the index entries that cannot be derived from the version, such as that of a file from another version.
	// An entry without an id marks a file that is at an asset's path, but is not known to come from it.
	Entries map[string]Entry `json:"files,omitempty"`
}

func (n checkoutNote) digest() string {
	data, _ := json.Marshal(n) // it has only text and numbers
	return strconv.FormatUint(xxh3.Hash(data), 16)
}

// checkout is what a collection.json says about the files beside it.
type checkout struct {
	Note     checkoutNote `json:"firn:checkout"`
	TableID  string       `json:"iceberg:table_id"`
	Snapshot json.Number  `json:"iceberg:current_snapshot_id"`
	dir      string
}

func (t *Tree) readCheckout(dir string) checkout {
	data, _ := os.ReadFile(t.Path(dir, stac.CollectionFile))
	return parseCheckout(dir, data)
}

func parseCheckout(dir string, data []byte) checkout {
	c := checkout{dir: dir}
	_ = json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &c) // the STAC update reports an invalid file
	return c
}

// namesTable reports whether the document describes this collection's table. It does not if the folder was
// renamed or copied.
func (c checkout) namesTable(id string) bool {
	plain := strings.NewReplacer("-", "_", "/", "__").Replace
	return c.Snapshot != "" && plain(c.TableID) == plain(collection.Namespace+"."+id)
}

// isElsewhere reports whether the files come from another table than that of the view.
func (c checkout) isElsewhere(view *collection.View) bool {
	return c.namesTable(view.Collection) && (view.Version.Number == "" || view.Table != nil && c.Note.Table != "" && c.Note.Table != tableOf(view))
}

func tableOf(view *collection.View) string {
	if view.Table == nil {
		return ""
	}
	return view.Table.Metadata().TableUUID().String()
}

// rebuild gives an index the entries that it lacks, after a fresh Git clone or a change of catalog.
func (t *Tree) rebuild(ctx context.Context, x *Index, c checkout, view *collection.View) error {
	switch {
	case view.Table == nil: // the working files are the only copy, so they can be from no other version
		x.Table, x.Entries = "", t.entriesOf(view)
		return nil
	case x.Table == tableOf(view):
		return t.followCheckout(ctx, x, c, view)
	}
	x.Table, x.Checkout, x.Entries = tableOf(view), c.Note.digest(), map[string]Entry{}
	if !c.namesTable(view.Collection) || c.isElsewhere(view) {
		return nil
	}
	entries, err := t.checkedOut(ctx, c, view)
	if err != nil {
		return err
	}
	_, arrived, _ := lastChange(t.Path(c.dir, stac.CollectionFile))
	git := t.newGitState(c.dir)
	wasReplaced := sync.OnceValue(func() bool { return git.hasReplaced(ctx, stac.CollectionFile, gitPosition{}) })
	for file, entry := range entries {
		// Git may have replaced the document and left an older file, which then has an unknown base.
		if !entry.Assumed && git.has(ctx, stac.CollectionFile) && !git.has(ctx, file) && (isOlder(t.Path(c.dir, file), arrived) || wasReplaced()) {
			entry.Doubted = true
		}
		x.setBase(file, entry)
	}
	return nil
}

// followCheckout updates an index after its collection.json was replaced, as by 'git pull' or 'git checkout'. A file gets the
// new entry only if it was replaced too.
func (t *Tree) followCheckout(ctx context.Context, x *Index, c checkout, view *collection.View) error {
	if !c.namesTable(view.Collection) || c.isElsewhere(view) || c.Note.digest() == cmp.Or(x.Checkout, checkoutNote{}.digest()) {
		return nil
	}
	entries, err := t.checkedOut(ctx, c, view)
	if err != nil {
		return err
	}
	for file, entry := range x.Entries {
		if _, listed := entries[file]; listed {
			continue
		} else if t.exists(c.dir, file) {
			entries[file] = Entry{}
		} else { // the user did not delete the file
			entry.Assumed = true
			x.Entries[file] = entry
		}
	}
	history := t.newTracer(c, view, t.newGitState(c.dir))
	cameByGit := sync.OnceValue(func() bool {
		return slices.ContainsFunc([]string{stagingArea, ourSide, theirSide}, func(revision string) bool { return history.hasDocumentOf(ctx, revision) })
	})
	for file, brought := range entries {
		held := x.Entries[file]
		if brought.Assumed || brought.Digest == held.Digest {
			continue
		}
		hash, err := hashFile(ctx, t.Path(c.dir, file), x.Hashes[file])
		if err != nil {
			return err
		}
		switch {
		case hash.Digest == held.Digest:
		case history.isIntact(ctx, file, hash, brought):
			x.setBase(file, brought.at(history.git.position(ctx, file)))
		case history.git.has(ctx, file):
			base, err := history.baseOf(ctx, file, cmp.Or(held, brought))
			if err != nil {
				return err
			}
			if base.Digest == held.Digest && brought.ID != "" && history.isLater(held, brought) { // the file may have gone back too, without a record
				base = Entry{}
			}
			if held.ID == "" && brought.ID != "" {
				x.Entries[file] = brought
			}
			x.setBase(file, base)
		case !cameByGit() || history.git.hasReplaced(ctx, file, held.Git): // only Git is known to leave a file behind
			x.setBase(file, Entry{})
		}
	}
	x.Checkout = c.Note.digest()
	return nil
}

// checkedOut returns the entries that a collection.json stands for.
func (t *Tree) checkedOut(ctx context.Context, c checkout, view *collection.View) (map[string]Entry, error) {
	entries, err := t.entriesAt(ctx, c, view)
	if err != nil {
		return nil, err
	}
	noted := map[string]bool{}
	for _, entry := range c.Note.Entries {
		noted[entry.ID] = true
	}
	maps.DeleteFunc(entries, func(file string, entry Entry) bool { return noted[entry.ID] && !t.exists(c.dir, file) })
	maps.Copy(entries, c.Note.Entries)
	for file, entry := range entries {
		entry.Assumed, entry.Git, entry.Added = !t.exists(c.dir, file), gitPosition{}, false
		if entries[file] = entry; !isWorkingPath(file) { // the document may come from anyone, so its paths are not trusted
			delete(entries, file)
		}
	}
	return entries, nil
}

// entriesAt returns the entries of the snapshot that a collection.json names.
func (t *Tree) entriesAt(ctx context.Context, c checkout, current *collection.View) (map[string]Entry, error) {
	if c.Snapshot.String() == strconv.FormatInt(current.Version.SnapshotID, 10) {
		return t.entriesOf(current), nil
	}
	for _, version := range []string{c.Snapshot.String(), c.Note.Version} { // another engine's snapshot is no version
		if version == "" {
			continue
		}
		then, err := t.Backend.Open(ctx, current.Collection, version)
		if err == nil {
			return t.entriesOf(then), nil
		}
		if !errors.Is(err, collection.ErrNoVersion) && !errors.Is(err, collection.ErrUnsupported) {
			return nil, err
		}
	}
	// The version was pruned, but the document has its checksums.
	doc, err := t.ReadSTAC(path.Join(c.dir, stac.CollectionFile))
	if err != nil {
		return nil, err
	}
	entries, keys := map[string]Entry{}, map[string]string{}
	for key, asset := range current.Assets {
		keys[asset.SHA256] = key
	}
	for _, listed := range stac.Assets(doc) {
		if listed.SHA256 != "" {
			id := cmp.Or(current.Assets[listed.Path].ID, current.Assets[keys[listed.SHA256]].ID, listed.Path)
			entries[listed.Path] = Entry{ID: id, Key: listed.Path, Asset: listed.SHA256, Version: c.Note.Version, Digest: listed.SHA256, Size: listed.Size}
		}
	}
	return entries, nil
}

// entriesOf returns the index entries of a folder that holds exactly a version's files.
func (t *Tree) entriesOf(view *collection.View) map[string]Entry {
	entries := make(map[string]Entry, len(view.Assets))
	for file, asset := range t.targetOf(view).Assets {
		entries[file] = asset.entry(view.Version.Number)
	}
	return entries
}

// noteOf sums up an index for collection.json.
func (t *Tree) noteOf(x *Index, dir string, view *collection.View) checkoutNote {
	note, plain := checkoutNote{Table: x.Table, Version: view.Version.Number, Entries: map[string]Entry{}}, t.entriesOf(view)
	for file, entry := range x.Entries {
		usual, tracked := plain[file]
		if tracked && usual.ID == entry.ID && usual.Asset == entry.Asset && usual.Digest == entry.Digest && !entry.isRestored() && !entry.Doubted {
			continue
		}
		if t.exists(dir, file) && (tracked || t.whyIgnored(path.Join(dir, file)) == "") {
			entry.Git, entry.Added = gitPosition{}, false // they are true only of this clone
			note.Entries[file] = entry
		}
	}
	for file := range plain {
		if _, indexed := x.Entries[file]; !indexed && t.exists(dir, file) {
			note.Entries[file] = Entry{}
		}
	}
	return note
}
