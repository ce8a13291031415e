package worktree

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/portolan"
)

// Outcome is what a command did to one collection, or after a dry run would do.
type Outcome struct {
	Collection string
	collection.Published
	// Unchanged names the files that already held what the collection does.
	Unchanged []string
	// Replaced names, in order, those of the version's changes that took an earlier asset's place.
	Replaced []string
	// OnlyRenamed names those among them whose content stayed the same.
	OnlyRenamed []string
	// Merged lists the files whose edits were merged with those of other versions.
	Merged []Merge
}

// Draft collects the changes in a folder that will become a collection's next version. The commands add, rm, bump, commit
// and pull differ only in how they fill it.
type Draft struct {
	*Folder
	Publication collection.Publication
	STAC        STACOptions
	Outcome     Outcome
	// Ignore lists the working files to put in .firnignore once the version is made, or "." for the whole
	// folder, and Discard those to delete.
	Ignore  []string
	Discard []Item

	files   map[string]draftFile // by key
	removed []Item
	merges  map[string]Intent // by path
	noted   bool
	opened  []*assetMerge
}

// draftFile is a working file as it was before it was read.
type draftFile struct {
	Item
	stamp string
}

// NewDraft starts a version on top of the folder's view. With Force, the commit does not check for
// concurrent changes to the assets.
func (f *Folder) NewDraft(p collection.Publication) *Draft {
	p.Folder, p.Progress = f.Path("."), f.Tree.Progress
	if !p.Force {
		if p.Base = map[string]string{}; f.View.Snapshot != nil {
			p.BaseSequence = f.View.Snapshot.SequenceNumber
		}
	}
	return &Draft{Folder: f, Publication: p, Outcome: Outcome{Collection: f.ID}, files: map[string]draftFile{}}
}

// Notice adds to what the user is told.
func (d *Draft) Notice(format string, args ...any) {
	d.Outcome.Notices = append(d.Outcome.Notices, fmt.Sprintf(format, args...))
}

// Put adds a working file to the draft, as an update of its asset or as a new asset. The file argument
// supplies the read options.
func (d *Draft) Put(item Item, file collection.File) {
	file.Key, file.InParent = keyOf(item.Path)
	file.Path = cmp.Or(file.Path, d.Path(item.Path))
	if item.Key != file.Key {
		file.Replaces = item.Key
	}
	d.Publication.Files = append(d.Publication.Files, file)
	d.files[file.Key] = draftFile{item, Stamp(d.Path(item.Path))}
	d.Expect(file.Key)
	d.Expect(file.Predecessor())
}

// NoteOrigins tells the backend how each working file of the draft related to the table when it was last added or restored.
func (d *Draft) NoteOrigins(ctx context.Context) (err error) {
	for i, file := range d.Publication.Files {
		if working := d.files[file.Key]; working.Base.ID != "" || working.Doubted {
			if d.Publication.Files[i].Origin, err = d.originOf(ctx, working.Item); err != nil {
				return err
			}
		} else if working.Path != "" && file.Replaces != "" { // a replacement is likely to be like the file before it
			for _, entry := range d.read.Entries {
				if entry.Key == file.Replaces && entry.Origin.Names != "" {
					d.Publication.Files[i].Origin.Names = entry.Origin.Names
				}
			}
		}
	}
	return nil
}

// PutConverted gives an asset the rows of a Parquet file from outside the folder. The working file stays as it is.
func (d *Draft) PutConverted(key, file string) {
	inParent := d.View.Assets[key].InParent(d.ID, key)
	d.Publication.Files = append(d.Publication.Files, collection.File{Key: key, Path: file, InParent: inParent, Converted: true})
	d.Expect(key)
}

// Remove takes the asset that an item stands for out of the collection.
func (d *Draft) Remove(item Item) {
	d.Publication.Remove, d.removed = append(d.Publication.Remove, item.Key), append(d.removed, item)
	d.Expect(item.Key)
}

// Expect makes the commit fail unless the asset with a key is still as the draft saw it, or still absent.
func (d *Draft) Expect(key string) {
	if d.Publication.Base != nil {
		d.Publication.Base[key] = d.View.Assets[key].Digest()
	}
}

// ForgetAssumed drops the index entries of missing files that this folder may never have held. See [Entry.Assumed].
func (d *Draft) ForgetAssumed(items []Item) {
	for _, item := range items {
		if item.Missing && item.Base.Assumed {
			d.removed = append(d.removed, item)
		}
	}
}

// StartHistory lets a folder whose history is elsewhere begin a new one, numbered above the last that it knows of.
func (d *Draft) StartHistory() {
	if last := history.HighestNumber(d.checkout.Note.Version); last != nil && !d.Exists() && len(d.Publication.Files) > 0 {
		d.Publication.Version = history.NextNumber(last, true)
	}
}

func (d *Draft) isEmpty() bool {
	p := d.Publication
	return len(p.Files)+len(p.Remove)+len(p.Key)+len(p.Upstreams) == 0 && p.Version == "" && !p.NoKey && p.MergedRemote.IsZero()
}

// Prepare completes the publication, and checks before the commit that the folder's STAC can be updated afterwards.
func (d *Draft) Prepare() (err error) {
	if d.View.FromPortolan && d.View.Table != nil && !d.isEmpty() {
		d.dropSources()
	}
	if len(d.Publication.Files) > 0 {
		if d.Publication.Contract, err = d.Tree.Settings.Contract(d.ID); err != nil {
			return err
		}
	}
	return d.Tree.CheckDescribable(d.ID)
}

// dropSources removes the original files that Portolan listed as assets beside their Parquet conversions.
func (d *Draft) dropSources() {
	for _, key := range slices.Sorted(maps.Keys(d.View.Assets)) {
		main := strings.TrimPrefix(d.Tree.MainFile(d.Name(key)), d.Dir+"/")
		_, published := d.files[key]
		if published || slices.Contains(d.Publication.Remove, key) || !portolan.IsSource(d.View.Assets, main, d.Path(".")) {
			continue
		}
		if d.Remove(Item{Path: key, Key: key}); key == main {
			d.IgnoreSource(key)
		}
	}
}

// IgnoreSource keeps a file that Portolan converted from being added beside its conversion.
func (d *Draft) IgnoreSource(key string) {
	d.Ignore = append(d.Ignore, key)
	d.Notice("%s stays in the folder, ignored, because its conversion %s holds its rows", d.Name(key), portolan.ConversionOf(key))
}

// Publish commits the draft, unless it is empty.
func (d *Draft) Publish(ctx context.Context) error {
	published := &collection.Published{View: d.View}
	if !d.isEmpty() {
		err := d.NoteOrigins(ctx)
		if err == nil {
			err = d.noteIntent(ctx)
		}
		if err != nil {
			return err
		}
		if published, err = d.Tree.Backend.Publish(ctx, d.ID, d.Publication); err != nil {
			d.withdrawIntent(ctx, err)
			return err
		}
	}
	d.Report(published)
	return nil
}

// Report fills in the draft's Outcome from the backend's result.
func (d *Draft) Report(published *collection.Published) {
	published.View = cmp.Or(published.View, d.View)
	published.Notices = append(d.Outcome.Notices, published.Notices...)
	d.Outcome.Published = *published
	d.Outcome.Unchanged = slices.Compact(slices.Sorted(slices.Values(append(d.Outcome.Unchanged, published.Skipped...))))
	formerly := map[string]string{}
	for _, rename := range published.Renamed {
		formerly[rename.To] = rename.From
	}
	for _, key := range slices.Sorted(slices.Values(published.View.Version.Changes)) {
		if _, had := d.View.Assets[key]; published.Created && (had || d.files[key].Key != "" || formerly[key] != "") {
			d.Outcome.Replaced = append(d.Outcome.Replaced, key)
		}
		sameBytes := formerly[key] != "" && d.View.Assets[formerly[key]].Digest() == published.View.Assets[key].Digest()
		if published.Created && (d.files[key].State == Renamed || sameBytes) {
			d.Outcome.OnlyRenamed = append(d.Outcome.OnlyRenamed, key)
		}
	}
}

// Finish brings the index, .firnignore and STAC up to date, also when no version was made: the last
// run may have been killed before it could.
func (d *Draft) Finish(ctx context.Context) error {
	view := d.Outcome.View
	if d.Publication.DryRun || view.Version.Number == "" {
		return nil
	}
	ctx = context.WithoutCancel(ctx) // the commit has been made, so this must not be cancelled
	err := d.Tree.Update(ctx, d.ID, d.STAC, func(x *Index) error {
		d.mergeInto(x)
		d.completeIntent(x, view)
		var ignore, tracked []string
		for key, file := range d.files {
			if sum, read := d.Outcome.Checksums[key]; read {
				d.track(ctx, x, file.Path, Hash{Stamp: file.stamp, Digest: sum.Digest()}, sum.Size, view, key)
				x.keepOrigin(file.Path, file.Base, d.Outcome.Origins[key], view)
			}
			if file.Ignored != "" {
				tracked = append(tracked, d.Name(file.Path), d.Dir)
			}
		}
		for _, item := range d.removed {
			if item.Missing || !d.Tree.exists(d.Dir, item.Path) {
				delete(x.Entries, item.Path)
			}
		}
		for _, file := range d.Ignore {
			if file == "." || d.Tree.exists(d.Dir, file) {
				ignore = append(ignore, d.Name(file))
			}
		}
		for _, item := range d.Discard {
			if err := d.Delete(ctx, item); err != nil {
				return err
			}
		}
		return d.Tree.editIgnored(ignore, tracked)
	})
	return AfterCommitError(d.ID, view.Version.Number, err)
}

// AfterCommitError wraps a failure to update the folder after a successful commit. It returns nil if err is nil.
func AfterCommitError(id, number string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s is at %s, but its folder is behind: %w; mend that and run the command again", id, number, err)
}

// ReadInPlace points the draft at the files' paths in the folder, after they have been moved there.
func (d *Draft) ReadInPlace() {
	for i, file := range d.Publication.Files {
		if file.Converted {
			continue
		}
		d.Publication.Files[i].Path = d.Path(file.Key)
		d.files[file.Key] = draftFile{d.files[file.Key].Item, Stamp(d.Path(file.Key))}
	}
}
