package project

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/firn/firn/collection"
)

// Outcome is what a command did to one collection, or after a dry run would do.
type Outcome struct {
	Collection string
	collection.Published
	// Unchanged names the files that already held what the collection does.
	Unchanged []string
	// Replaced names, in order, those of the version's changes that took an earlier asset's place.
	Replaced []string
}

// draft is the next version of a collection on its way from the folder to the backend. Add, rm
// and bump differ only in how they fill it.
type draft struct {
	*folder
	publication collection.Publication
	stac        stacOptions
	outcome     Outcome
	stamps      map[string]string // of the files, from before they were read
	sources     map[string]string // the conversions that files are left out for
	forms       map[string]string // assets with rows by their stems; made on first use
	release     []WorkingFile     // files that rm is done with
	deletes     bool              // whether it deletes them
}

func (p *Project) newDraft(ctx context.Context, id string, publication collection.Publication) (*draft, error) {
	f, err := p.openFolder(ctx, id)
	if err != nil {
		return nil, err
	}
	publication.Folder, publication.Progress = p.path(id), p.Progress
	return &draft{folder: f, publication: publication, outcome: Outcome{Collection: id}, stamps: map[string]string{}}, nil
}

func (d *draft) notice(format string, args ...any) {
	d.outcome.Notices = append(d.outcome.Notices, fmt.Sprintf(format, args...))
}

// replace publishes a file. If an asset of another name holds its rows, that asset goes.
func (d *draft) replace(file collection.File) {
	d.stamps[file.Key], file.Origin = stampOf(file.Path), d.p.origin()
	d.publication.Files = append(d.publication.Files, file)
	if twin := d.twinOf(file.Key); twin != "" {
		d.publication.Remove = append(d.publication.Remove, twin)
	}
}

func (d *draft) guardReplacements(ctx context.Context) {
	files := map[string]string{}
	for _, key := range d.publication.Remove {
		files[key] = key
	}
	for _, file := range d.publication.Files {
		files[file.Key] = file.Key
	}
	d.publication.Guard = d.guard(ctx, files)
}

func (d *draft) isEmpty() bool {
	return len(d.publication.Files) == 0 && len(d.publication.Remove) == 0 && d.publication.Version == ""
}

// publishAll commits each draft, but none until all are known to be sound.
func (p *Project) publishAll(ctx context.Context, drafts []*draft) ([]Outcome, error) {
	for _, d := range drafts {
		if err := d.prepare(); err != nil {
			return nil, err
		}
	}
	if err := p.rehearse(ctx, drafts); err != nil {
		return nil, err
	}
	var outcomes []Outcome
	for i, d := range drafts {
		err := d.publish(ctx)
		if err == nil {
			outcomes = append(outcomes, d.outcome)
			err = d.settle(ctx)
		}
		if err != nil {
			return outcomes, partway(outcomes, drafts[i:], err)
		}
	}
	return outcomes, nil
}

// PartialError is a failure of work on several collections, which are committed one at a time.
type PartialError struct {
	// Made names the collections that got a version.
	Made []string
	// Failed is the collection that Err is about. It is in Made if only its folder is behind.
	Failed string
	// Untried names the later collections that were to get a version.
	Untried []string
	Err     error
}

func (e *PartialError) Error() string {
	text := fmt.Sprintf("stopped at %s: %v\nGot a version: %s", e.Failed, e.Err, strings.Join(e.Made, ", "))
	if len(e.Untried) > 0 {
		text += "\nNot tried: " + strings.Join(e.Untried, ", ")
	}
	return text + "\nRun the command again to finish."
}

func (e *PartialError) Unwrap() error { return e.Err }

// partway says how far a run got that failed at the first of the drafts left.
func partway(done []Outcome, left []*draft, err error) error {
	partial := &PartialError{Failed: left[0].id, Err: err}
	for _, o := range done {
		if o.Created {
			partial.Made = append(partial.Made, o.Collection)
		}
	}
	for _, d := range left[1:] {
		if !d.isEmpty() {
			partial.Untried = append(partial.Untried, d.id)
		}
	}
	// With no version made elsewhere, it is a failure like any other.
	if left[0].publication.DryRun || len(partial.Made) == 0 || len(done) == 1 && done[0].Collection == partial.Failed && len(partial.Untried) == 0 {
		return err
	}
	return partial
}

// rehearse dry-runs all but the first draft to be committed, which fails before its own commit.
func (p *Project) rehearse(ctx context.Context, drafts []*draft) error {
	var ids []string
	for _, d := range drafts {
		if d.isEmpty() {
			continue
		}
		if rehearsal := d.publication; len(ids) > 0 && !rehearsal.DryRun {
			rehearsal.DryRun = true
			if _, err := p.backend.Publish(ctx, d.id, rehearsal); err != nil {
				return err
			}
		}
		ids = append(ids, d.id)
	}
	return p.checkDistinct(ids)
}

// prepare finds, before anything is committed, what would stop the folder from following.
func (d *draft) prepare() (err error) {
	for _, file := range d.publication.Files {
		if key := d.twinOf(file.Key); slices.Contains(d.publication.Remove, key) {
			if _, both := d.stamps[key]; both {
				return fmt.Errorf("%s is another form of %s, so adding both would repeat their rows; name the one that you want", path.Join(d.id, file.Key), key)
			}
		}
	}
	if len(d.publication.Files) > 0 {
		if d.publication.Contract, err = d.p.contract(d.id); err != nil {
			return err
		}
	}
	return d.p.checkDescribable(d.id)
}

func (d *draft) publish(ctx context.Context) error {
	published := &collection.Published{View: d.view}
	if !d.isEmpty() {
		var err error
		if published, err = d.p.backend.Publish(ctx, d.id, d.publication); err != nil {
			return err
		}
	}
	d.report(published)
	return nil
}

func (d *draft) report(published *collection.Published) {
	if published.View == nil {
		published.View = d.view
	}
	published.Notices = append(d.outcome.Notices, published.Notices...)
	d.outcome.Published = *published
	d.outcome.Unchanged = sortedSet(append(d.outcome.Unchanged, published.Skipped...))
	for _, key := range slices.Sorted(slices.Values(published.View.Version.Changes)) {
		if _, ok := d.view.Assets[key]; ok && published.Created {
			d.outcome.Replaced = append(d.outcome.Replaced, key)
		}
	}
}

// settle brings the notes and STAC up to date, also when no version was made: the last run may
// have been killed before it could.
func (d *draft) settle(ctx context.Context) error {
	view := d.outcome.View
	if d.publication.DryRun || view.Version.Number == "" {
		return nil
	}
	ctx = context.WithoutCancel(ctx) // the commit is made, so the rest is finished
	err := d.p.settleWith(ctx, d.id, d.stac, func(n *notes, _ *collection.View) { d.record(n) })
	if err == nil && len(d.release) > 0 {
		err = d.releaseFiles(ctx)
	}
	if err != nil {
		return behind(d.id, view.Version.Number, err)
	}
	return nil
}

// record notes that the published files match the version.
func (d *draft) record(n *notes) {
	view := d.outcome.View
	for _, file := range d.publication.Files {
		asset := view.Assets[file.Key]
		n.match(file.Key, content{d.stamps[file.Key], asset.Digest()}, file.Key, view)
		n.see(file.Key, asset)
		if twin := d.twinOf(file.Key); slices.Contains(d.publication.Remove, twin) { // its file may stay in the folder
			noted := n.Files[twin]
			noted.Twin, noted.Kept = file.Key, d.solo || noted.Matched == ""
			n.Files[twin] = noted
		}
	}
	for file, conversion := range d.sources {
		n.Files[file] = note{Kept: true, Twin: conversion}
	}
	for _, key := range d.publication.Remove {
		if !isFile(d.path(key)) {
			delete(n.Files, key)
		}
	}
}
