package project

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"time"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/publish/stac"
)

type stacOptions struct {
	time      time.Time
	overwrite bool
}

// document is a STAC file of the project, as it was read and as it should be.
type document struct {
	file     string // from the root
	old, new *stac.Object
}

func (d document) differences() []string { return stac.Differences(d.old, d.new) }

// UpdateSTAC makes a collection's STAC files describe it as it now is. The methods of Project do
// that themselves; call it after changing the collection through its backend, or by a migration.
func (p *Project) UpdateSTAC(ctx context.Context, id string) error {
	return p.settle(ctx, id, func(*notes, *collection.View) {})
}

func (p *Project) settle(ctx context.Context, id string, edit func(n *notes, current *collection.View)) error {
	return p.settleWith(ctx, id, stacOptions{}, edit)
}

// settleWith edits the notes and rewrites STAC. It reads the current version under the lock, so
// of several writers the last to get here describes the last commit, whoever made it.
func (p *Project) settleWith(ctx context.Context, id string, opts stacOptions, edit func(n *notes, current *collection.View)) error {
	backend, err := p.Backend(ctx)
	if err != nil {
		return err
	}
	return p.locked(ctx, func() error {
		view, err := backend.Open(ctx, id, "")
		if err != nil {
			return err
		}
		var documents []document
		var stacErr error
		err = p.editNotes(id, func(n *notes) {
			edit(n, view)
			documents, stacErr = p.documents(view, n.STAC, opts)
		})
		if err := cmp.Or(err, stacErr); err != nil {
			return err
		}
		for _, d := range documents {
			if len(d.differences()) > 0 {
				if err := disk.WriteFile(p.path(d.file), d.new.Bytes()); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// checkDescribable fails if a file that people edit would keep STAC from being updated.
func (p *Project) checkDescribable(id string) error {
	_, err := p.documents(&collection.View{Description: collection.Description{Collection: id}}, stac.Memo{}, stacOptions{})
	return err
}

// documents works out a collection's STAC file and the catalogs above it, each before the one that links to it.
func (p *Project) documents(view *collection.View, memo stac.Memo, opts stacOptions) ([]document, error) {
	facts, err := p.describe(view)
	if err != nil {
		return nil, err
	}
	facts.Time, facts.About.Overwrite = opts.time, opts.overwrite
	child, err := p.document(path.Join(view.Collection, stac.CollectionFile), func(doc *stac.Object) error { return facts.Apply(doc, memo) })
	documents := []document{child}
	if own := path.Join(view.Collection, catalogFile); err == nil && isFile(p.path(own)) {
		var below document // of the collections under this one
		below, err = p.document(own, func(doc *stac.Object) error {
			catalog := p.folderCatalog(view.Collection)
			catalog.Namesake = true // also before its collection.json is written
			catalog.Apply(doc)
			return nil
		})
		documents = append(documents, below)
	}
	for dir := view.Collection; dir != "." && err == nil; documents = append(documents, child) {
		file, title := path.Join(path.Base(dir), path.Base(child.file)), child.new.Text("title")
		dir = path.Dir(dir)
		child, err = p.document(path.Join(dir, catalogFile), func(doc *stac.Object) error {
			p.folderCatalog(dir).Apply(doc)
			stac.LinkChild(doc, file, title)
			return nil
		})
	}
	return documents, err
}

func (p *Project) folderCatalog(dir string) stac.Catalog {
	if dir == "." {
		return stac.Catalog{ID: p.ID()}
	}
	return stac.Catalog{ID: dir, Depth: depthOf(dir), Namesake: p.isCollection(dir)}
}

func (p *Project) document(file string, edit func(*stac.Object) error) (document, error) {
	old, err := p.readSTAC(file)
	if err != nil {
		return document{}, err
	}
	d := document{file, old, old.Clone()}
	if err := edit(d.new); err != nil {
		return d, &STACError{file, err}
	}
	return d, nil
}

// readSTAC reads a file that is absent as empty. The result is shared: clone it to edit it.
func (p *Project) readSTAC(file string) (*stac.Object, error) {
	data, err := os.ReadFile(p.path(file))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if last, ok := p.catalogs.Load(file); ok && bytes.Equal(last.(parsed).data, data) {
		return last.(parsed).doc, nil
	}
	doc, err := stac.Parse(data)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("line %d: %w", 1+bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n")), err)
	}
	if err != nil {
		return nil, &STACError{file, err}
	}
	if path.Base(file) == catalogFile { // it is read for each collection under it, and grows with their number
		p.catalogs.Store(file, parsed{data, doc})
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
