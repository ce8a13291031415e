package worktree

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/publish/describe"
	"github.com/firn/firn/internal/publish/stac"
)

// STACOptions adjust what an update writes into collection.json.
type STACOptions struct {
	// Time, if set, becomes the temporal extent.
	Time time.Time
	// Overwrite lets metadata.yaml overwrite values that were edited in the document.
	Overwrite bool
}

// Document is a STAC file of the project, as it was read and as it should be.
type Document struct {
	File     string // from the root
	Old, New *stac.Object
}

// Differences names the members that are out of date.
func (d Document) Differences() []string { return stac.Differences(d.Old, d.New) }

// Update edits a collection's index, and makes its STAC describe the current version. It reads that version under the lock,
// so the last of several writers always describes the latest commit. The edit function may be nil.
func (t *Tree) Update(ctx context.Context, id string, opts STACOptions, edit func(*Index) error) error {
	return t.Locked(ctx, func() error {
		view, err := t.Backend.Open(ctx, id, "")
		if err != nil {
			return err
		}
		dir := t.Dir(id)
		var documents []Document
		var editErr, stacErr error
		err = t.EditIndex(id, func(x *Index) error {
			if err := t.rebuild(ctx, x, t.readCheckout(dir), view); err != nil {
				return err
			}
			if edit != nil {
				editErr = edit(x) // the index is saved even if edit fails partway
			}
			t.forgetGone(x, dir, view)
			if documents, stacErr = t.Documents(view, x.STAC, opts); stacErr == nil && view.Table != nil {
				note := t.noteOf(x, dir, view)
				documents[0].New.Set(stac.CheckoutMember, note)
				x.Checkout = note.digest()
			}
			return nil
		})
		if err := cmp.Or(err, stacErr); err != nil {
			return errors.Join(editErr, err)
		}
		for _, d := range documents {
			if err := t.Save(d); err != nil {
				return errors.Join(editErr, err)
			}
		}
		return editErr
	})
}

// forgetGone drops the index entries of missing files, unless the file is a current asset's only one. If a rollback later
// brings such an asset back, its file will not look deleted by the user.
func (t *Tree) forgetGone(x *Index, dir string, view *collection.View) {
	keys := history.KeysByID(view.Assets)
	held, gone := map[string]bool{}, map[string]bool{}
	for file, entry := range x.Entries {
		gone[file] = !t.exists(dir, file)
		held[entry.ID] = held[entry.ID] || !gone[file] && entry.Key == keys[entry.ID] && entry.Asset == view.Assets[entry.Key].Digest()
	}
	maps.DeleteFunc(x.Entries, func(file string, entry Entry) bool { return gone[file] && (keys[entry.ID] == "" || held[entry.ID]) })
	maps.DeleteFunc(x.Hashes, func(file string, _ Hash) bool { _, indexed := x.Entries[file]; return !indexed })
}

// Save writes a document if it differs from its file.
func (t *Tree) Save(d Document) error {
	if len(d.Differences()) == 0 {
		return nil
	}
	return disk.WriteFile(t.Path(d.File), d.New.Bytes())
}

// CheckDescribable fails if STAC could not be updated, because a STAC file or metadata.yaml is invalid.
func (t *Tree) CheckDescribable(id string) error {
	_, err := t.Documents(&collection.View{Description: collection.Description{Collection: id}}, stac.Memo{}, STACOptions{})
	return err
}

// Documents works out a collection's STAC file and the catalogs above it, each before the one that links to it.
func (t *Tree) Documents(view *collection.View, memo stac.Memo, opts STACOptions) ([]Document, error) {
	dir := t.Dir(view.Collection)
	facts, err := describe.Collection(t.Root, dir, view)
	if err != nil {
		return nil, err
	}
	facts.Time, facts.About.Overwrite = opts.Time, opts.Overwrite
	child, err := t.Document(path.Join(dir, stac.CollectionFile), func(doc *stac.Object) error { return facts.Apply(doc, memo) })
	documents := []Document{child}
	if own := path.Join(dir, stac.CatalogFile); err == nil && disk.IsFile(t.Path(own)) {
		var below Document // the catalog of the collections below this one
		below, err = t.Document(own, func(doc *stac.Object) error {
			catalog := t.CatalogOf(dir)
			catalog.IsAlsoCollection = true // also before its collection.json is written
			catalog.Apply(doc)
			return nil
		})
		documents = append(documents, below)
	}
	for ; dir != "." && err == nil; documents = append(documents, child) {
		file, title := path.Join(path.Base(dir), path.Base(child.File)), child.New.Text("title")
		dir = path.Dir(dir)
		child, err = t.Document(path.Join(dir, stac.CatalogFile), func(doc *stac.Object) error {
			t.CatalogOf(dir).Apply(doc)
			stac.LinkChild(doc, file, title)
			return nil
		})
	}
	return documents, err
}

// CatalogOf describes the root, or a folder of collections.
func (t *Tree) CatalogOf(dir string) stac.Catalog {
	if dir == "." {
		return stac.Catalog{ID: filepath.Base(t.Root)}
	}
	return stac.Catalog{ID: ID(dir), Depth: Depth(dir), IsAlsoCollection: t.IsCollection(dir)}
}

// Depth counts the folders from the root down to one.
func Depth(dir string) int { return strings.Count(path.Join("root", dir), "/") }

// Document reads a STAC file, and edits a copy of it.
func (t *Tree) Document(file string, edit func(*stac.Object) error) (Document, error) {
	old, err := t.ReadSTAC(file)
	if err != nil {
		return Document{}, err
	}
	d := Document{file, old, old.Clone()}
	if err := edit(d.New); err != nil {
		return d, &STACError{file, err}
	}
	return d, nil
}

// ReadSTAC reads a STAC file, and treats a missing one as empty. The result is shared, so clone it before editing.
func (t *Tree) ReadSTAC(file string) (*stac.Object, error) {
	data, err := os.ReadFile(t.Path(file))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if last, ok := t.catalogs.Load(file); ok && bytes.Equal(last.(parsed).data, data) {
		return last.(parsed).doc, nil
	}
	doc, err := stac.Parse(data)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("line %d: %w", 1+bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n")), err)
	}
	if err != nil {
		return nil, &STACError{file, err}
	}
	if path.Base(file) == stac.CatalogFile { // it is read for each collection under it, and grows with their number
		t.catalogs.Store(file, parsed{data, doc})
	}
	return doc, nil
}

type parsed struct {
	data []byte
	doc  *stac.Object
}

// STACError is a STAC file that cannot be read. Firn will not overwrite it, because people write in it.
type STACError struct {
	File string // from the root
	Err  error
}

func (e *STACError) Error() string {
	return fmt.Sprintf("%s is not valid STAC (%v); mend it, or empty it to have it written afresh", e.File, e.Err)
}

func (e *STACError) Unwrap() error { return e.Err }
