package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/portolan"
)

// ErrAmbiguous means that Firn cannot tell whether a new file adds rows or replaces an asset.
var ErrAmbiguous = errors.New("may take the place of another file")

// Answers are the options by which the user says how an add should treat its files.
type Answers struct {
	// Read says how to read the files with rows.
	Read collection.File
	// Replace is the asset that the single new file replaces, or nil.
	Replace *Item
	// New confirms that new files hold additional rows, and replace nothing.
	New bool
	// Reread passes unchanged files to the backend too, which then decides whether they differ.
	Reread bool
	// Merge merges the edits of a file in [Conflict] with the collection's changes. WholeRows makes any two
	// edits of the same row a conflict.
	Merge, WholeRows bool
}

// adding is one call of [Draft.Add].
type adding struct {
	*Draft
	Answers
	selection *Selection
	places    map[string]Place
	newFiles  []Item
	leftOut   map[string][]string // by the reason
	problems  []error
}

// Add puts the selected files into the draft. It returns a message for each reason that files were skipped. Its error lists
// every file that needs a decision from the user.
func (d *Draft) Add(ctx context.Context, items []Item, s *Selection, answers Answers) (leftOut []string, err error) {
	a := &adding{Draft: d, Answers: answers, selection: s, places: map[string]Place{}, leftOut: map[string][]string{}}
	for _, place := range s.Places {
		a.places[place.Path] = place
	}
	selected := slices.DeleteFunc(slices.Clone(items), func(item Item) bool { return !s.covers(d.Folder, item) })
	if a.Replace != nil && (a.Replace.Key != "" || d.Exists() || !s.isLayer()) { // a layer that the old file lacked is new
		selected = a.replace(ctx, selected)
	}
	var deleted []string
	for _, item := range selected {
		if item.State == Deleted {
			deleted = append(deleted, d.Name(item.Path))
		} else if item.State != Absent {
			a.consider(ctx, item)
		}
	}
	if a.New && len(a.newFiles) > 0 {
		d.ForgetAssumed(items)
	} else if !a.New {
		a.problems = append(a.problems, d.checkNew(items, a.newFiles, func(file string) bool { return a.places[file].HasRows && !a.Read.NoRows }))
	}
	for _, item := range a.newFiles {
		a.put(item)
	}
	if !d.Exists() && len(a.newFiles) > 0 && d.checkout.Snapshot != "" && !d.checkout.namesTable(d.ID) {
		d.Notice("%s was another collection's folder, and starts a history of its own. The table %s keeps its versions and its rows", d.Dir, d.checkout.TableID)
	}
	if len(deleted) > 0 {
		d.Notice("gone from the folder, but still in the collection: %s; 'firn rm --force' takes a file's rows out", Some(deleted))
	}
	for _, reason := range slices.Sorted(maps.Keys(a.leftOut)) {
		leftOut = append(leftOut, fmt.Sprintf("left out %s: %s", Some(a.leftOut[reason]), reason))
	}
	return leftOut, errors.Join(a.problems...)
}

func (a *adding) consider(ctx context.Context, item Item) {
	name, force := a.Name(item.Path), a.Publication.Force
	insists := force && a.selection.Named[item.Path]
	isSource := portolan.IsSource(a.View.Assets, item.Key, a.Path("."))
	switch {
	case (item.IsEdited() || item.State == Untracked) && isLFSPointer(a.Path(item.Path), item.Size):
		a.problems = append(a.problems, fmt.Errorf("%s is a Git LFS pointer, and not the file itself; install Git LFS and run 'git lfs pull'", name))
	case item.State == Tracked && !isSource && a.selection.Named[item.Path] && a.View.LacksCopy(ctx, item.Key):
		a.put(item) // the stored copy is lost, and the backend will write it again
	case item.State == Tracked && item.lostFills() && !insists:
		text := fmt.Sprintf("%s is again as it was added, without the values that a migration filled in; 'firn restore %s --force --asset %s' brings them back, "+
			"and 'firn add --force %s' empties those cells", name, a.ID, Quote(item.Key), Quote(name))
		if a.Outcome.Unchanged = append(a.Outcome.Unchanged, item.Path); a.selection.Named[item.Path] {
			a.problems = append(a.problems, conflictError(text))
		} else {
			a.Notice("%s", text)
		}
	case item.State == Tracked && (isSource || !a.Reread && !force && !a.View.FromPortolan): // unchanged files from Portolan are added again, to rebuild their rows
		a.Outcome.Unchanged = append(a.Outcome.Unchanged, item.Path)
		// An edit that takes back all of another engine's changes may leave the bytes that the asset was added with.
		if (a.selection.Named[item.Path] || a.read.Entries[item.Path].Outside != item.Base.Outside) && !a.HoldsCurrentRows(ctx, item) {
			a.Notice("%s", a.lacksOutsideChanges(item))
		}
	case (item.State == Tracked || item.State == Renamed) && !force && a.readsAgain(item) && !a.HoldsCurrentRows(ctx, item):
		a.problems = append(a.problems, conflictError(a.lacksOutsideChanges(item)))
	case item.State == Modified && isSource:
		conversion := a.Name(portolan.ConversionOf(item.Key))
		a.problems = append(a.problems, fmt.Errorf("%s %w: Portolan converted it to %s, which holds its rows. Convert it again, or add it with --replace %s",
			name, ErrAmbiguous, conversion, Quote(conversion)))
	case item.IsEdited() && !force && a.View.Assets[item.Key].Upstream != nil:
		a.problems = append(a.problems, fmt.Errorf("%s follows a live source, so the next refresh would undo these edits; end that with 'firn follow --stop %s', or pass --force", name, a.ID))
	case item.State == Conflict && !force && (!a.Merge || a.Reread): // new read options rule out a merge, since the base was read with the old ones
		a.problems = append(a.problems, a.ConflictError(item))
	case item.State == Conflict && !force:
		a.problems = append(a.problems, a.putMerged(ctx, item, a.WholeRows))
	case item.State == OtherVersion && item.Base.Merged != "" && item.Key != "" && !insists:
		a.Outcome.Unchanged = append(a.Outcome.Unchanged, item.Path)
		a.Notice("%s has no edits since it was merged; 'firn restore %s' brings the others' changes into it", name, a.ID)
	case item.State == OtherVersion && !insists:
		a.leaveOut(name, fmt.Sprintf("from another version than %s; 'firn restore %s' updates it, or name a file with --force to publish it again",
			cmp.Or(a.View.Version.Number, "this branch has"), a.ID))
	case item.State == Ignored && !insists:
		if a.selection.Named[item.Path] || a.places[item.Path].HasRows && item.Ignored != listedReason {
			a.leaveOut(name, item.Ignored+"; name a file with --force to add it")
		}
	case item.Key == "" && a.View.Assets[strings.TrimPrefix(item.Path, parentPrefix)].ID == "":
		a.newFiles = append(a.newFiles, item)
	default:
		a.put(item)
	}
}

// readsAgain reports whether the backend would read the rows of an unedited file, because its bytes or its options are not the asset's.
func (a *adding) readsAgain(item Item) bool {
	was := a.View.Assets[item.Key].ReadOptions
	differs := func(now, was string) bool { return now != "" && now != was }
	return item.Digest != item.Base.Asset || differs(a.Read.CRS, was.CRSOverride) || differs(a.Read.Encoding, was.Encoding) ||
		differs(a.Read.Layer, was.Layer) && format.HasLayers(item.Path) || a.Read.Linearize && !was.Linearize || a.Read.NoRows && !was.NoRows
}

func (a *adding) leaveOut(name, reason string) { a.leftOut[reason] = append(a.leftOut[reason], name) }

func (a *adding) put(item Item) {
	var file collection.File
	place, named := a.places[item.Path], a.selection.Named[item.Path]
	isWorkbook := format.IsWorkbook(a.Path(item.Path))
	if place.HasRows || a.View.Assets[item.Key].Format != "" || named && (a.Read.Rows || a.Read.Layer != "") {
		if file = a.Read; !named && !format.HasLayers(item.Path) {
			file.Layer = ""
		}
		file.Layer = cmp.Or(place.Layer, file.Layer)
		file.Rows = file.Rows || isWorkbook && item.Key == ""
	} else if isWorkbook && item.Key == "" {
		a.Notice("%s is kept as a document, because its folder has other files of rows; --layer names a sheet to read as rows", a.Name(item.Path))
	}
	file.New, file.Path = a.New, a.selection.sources[item.Path]
	if file.NoRows { // each part is then a file of its own
		for _, part := range format.Parts(a.Path(item.Path)) {
			key, _ := filepath.Rel(a.Path("."), part)
			if key = filepath.ToSlash(key); a.View.Assets[key].ID == "" {
				a.Put(Item{Path: key}, collection.File{NoRows: true})
			}
		}
		if format.IsFolder(a.Path(item.Path)) {
			if item.Key != "" {
				a.Remove(item)
			}
			return
		}
	}
	a.Put(item, file)
}

// ConflictError says why an edited file cannot be published as it is.
func (f *Folder) ConflictError(item Item) error {
	if !f.Exists() {
		return conflictError(fmt.Sprintf("%s has edits, but is from version %s, and this branch has no collection %s. Start that here with 'firn add --force %s', or move the file out of the folder",
			f.Name(item.Path), item.Base.Version, f.ID, Quote(f.Name(item.Path))))
	}
	other := fmt.Sprintf("discard your edits with 'firn restore %s --force --asset %s'", f.ID, Quote(item.Key))
	if item.Key == "" {
		other = "move it out of the folder"
	}
	name := f.Name(item.Path)
	if item.Base.ID == "" && item.Key != "" {
		target := name
		if _, isLayer := keyOf(item.Path); isLayer { // each layer has its own versions
			name, target = "the layer "+f.Dir+" of "+name, f.Dir
		}
		if lacks := f.Index.Entries[item.Path].Lacks; lacks[0] != "" {
			return conflictError(fmt.Sprintf("%[1]s is from version %[3]s by Git's records, but its rows are more like those of %[2]s. "+
				"To keep the changes between the two, merge with 'firn add %[4]s --base %[2]s'. If you edited or removed those rows yourself, pass --base %[3]s", name, lacks[0], lacks[1], Quote(target)))
		}
		return conflictError(fmt.Sprintf("%s differs from version %s, and Firn cannot tell which version it is an edit of. Name that with 'firn add %s --base VERSION', "+
			"publish the file over the collection's with 'firn add --force %[3]s', or %s", name, f.View.Version.Number, Quote(target), other))
	}
	since := "since version " + item.Base.Version + ", which this file is from"
	if item.Base.Version == "" {
		since = "and this file is not from there"
	} else if item.Base.Merged != "" {
		since = "since this file was last restored"
	}
	return conflictError(fmt.Sprintf("%s has edits, but the collection has changed it too (it is at %s) %s. Publish yours over that with 'firn add --force %s', or %s",
		name, f.View.Version.Number, since, Quote(name), other))
}

type conflictError string

func (e conflictError) Error() string { return string(e) }
func (conflictError) Unwrap() error   { return collection.ErrChangedElsewhere }

// replace makes the single new file replace the asset, and returns the other items.
func (a *adding) replace(ctx context.Context, selected []Item) []Item {
	old := *a.Replace
	if len(a.selection.Named) == 1 && a.selection.Named[old.Path] && old.From == "" {
		a.problems = append(a.problems, fmt.Errorf("%s cannot take its own place; to record its changes, add it without --replace", a.Name(old.Path)))
		return nil
	}
	selected = slices.DeleteFunc(selected, func(item Item) bool { return item.Path == old.Path && item.From == "" })
	candidates := slices.DeleteFunc(slices.Clone(selected), func(item Item) bool { return item.State != Untracked })
	if len(candidates) == 0 {
		candidates = slices.DeleteFunc(slices.Clone(selected), func(item Item) bool { return !a.selection.Named[item.Path] })
	}
	var names []string
	for _, item := range candidates {
		names = append(names, item.Path)
	}
	switch {
	case len(candidates) != 1:
		a.problems = append(a.problems, fmt.Errorf("--replace takes one new file, and %s has %s; name just that one", a.Dir, cmp.Or(Some(names), "none")))
		return nil
	case old.Key == "" && candidates[0].Key == "":
		a.problems = append(a.problems, fmt.Errorf("--replace: %w: %s is not in the collection", collection.ErrNoAsset, a.Name(old.Path)))
		return nil
	case old.Key != "" && old.Doubted && !a.Publication.Force:
		a.problems = append(a.problems, conflictError(fmt.Sprintf("Firn cannot tell which version %s is from, so the collection may have changes that this folder has not seen. "+
			"See them with 'firn log %s'; --force replaces it all the same", a.Name(old.Path), a.ID)))
		return nil
	case old.Key != "" && old.Base.ID != "" && !a.Publication.Force && !a.HoldsCurrentRows(ctx, old):
		a.problems = append(a.problems, conflictError(fmt.Sprintf("the collection has changed %s since version %s, which this folder's file is from. "+
			"See what changed with 'firn diff %s %[2]s'; --force replaces it all the same", a.Name(old.Path), old.Base.Version, a.ID)))
		return nil
	}
	next := candidates[0]
	if old.Path != next.Path {
		a.Ignore = append(a.Ignore, old.Path)
	}
	if old.Key == "" { // an earlier run has made the version
		return selected
	}
	key, _ := keyOf(next.Path)
	_, nameIsTaken := a.View.Assets[key]
	overwrites := next.Key != "" && next.Key != old.Key || nameIsTaken && key != old.Key
	if overwrites && (next.State == OtherVersion || next.State == Conflict) && !a.Publication.Force {
		a.problems = append(a.problems, a.ConflictError(next))
	}
	next.Key = old.Key
	a.put(next)
	return slices.DeleteFunc(selected, func(item Item) bool { return item.Path == next.Path })
}

// checkNew refuses new files that may be a tracked file under another name or in another format. The backend checks
// separately for repeated rows.
func (d *Draft) checkNew(items, newFiles []Item, hasRows func(file string) bool) error {
	missing, stems := map[bool][]string{}, map[string]string{} // the key of missing says whether the files have rows
	stemOf := func(file string) string { return strings.ToLower(strings.TrimSuffix(file, path.Ext(file))) }
	for _, item := range items {
		asset := d.View.Assets[item.Key]
		if item.Key == "" || portolan.IsOwnAsset(item.Key) {
			continue
		}
		if item.Missing {
			missing[asset.Format != ""] = append(missing[asset.Format != ""], d.Name(item.Path))
		}
		if asset.Format != "" {
			stems[stemOf(item.Path)] = item.Path
		}
	}
	var problems []error
	suspects, arriving := map[bool][]string{}, map[string]string{}
	for _, item := range newFiles {
		name, rows, stem := d.Name(item.Path), hasRows(item.Path), stemOf(item.Path)
		switch {
		case rows && stems[stem] != "":
			other := d.Name(stems[stem])
			problems = append(problems, fmt.Errorf("%s %w: it is named like %s. If it takes that file's place, add it with --replace %s; "+
				"if it is more rows, pass --new; if it is only a copy, list it in %s", name, ErrAmbiguous, other, Quote(other), IgnoreFile))
		case rows && arriving[stem] != "":
			problems = append(problems, fmt.Errorf("%s %w: it is named like %s, which is new too. If they hold the same rows, add one by name and list the other in %s; "+
				"if they hold different rows, pass --new", name, ErrAmbiguous, arriving[stem], IgnoreFile))
		case len(missing[rows]) > 0:
			suspects[rows] = append(suspects[rows], name)
		}
		if rows {
			arriving[stem] = name
		}
	}
	for _, rows := range []bool{true, false} {
		if len(suspects[rows]) > 0 {
			problems = append(problems, fmt.Errorf("%s %w: it is new, and %s is gone from the folder. If it takes that file's place, run 'firn add %s --replace %s'; if not, pass --new",
				Some(suspects[rows]), ErrAmbiguous, Some(missing[rows]), Quote(suspects[rows][0]), Quote(missing[rows][0])))
		}
	}
	return errors.Join(problems...)
}

// FindAsset returns the item that a user means by a path, or by the name of an asset. It is nil if there is none.
func (f *Folder) FindAsset(items []Item, name string) *Item {
	rel, _ := f.Tree.Relative(name)
	rel = f.Tree.MainFile(rel)
	for _, matches := range []func(Item) bool{
		func(item Item) bool {
			return item.Key != "" && (f.Name(item.Path) == rel || item.From != "" && f.Name(item.From) == rel)
		},
		func(item Item) bool {
			return item.Key != "" && (f.Name(item.Key) == rel || item.Key == filepath.ToSlash(name) || f.Name(item.Key) == filepath.ToSlash(name))
		},
		func(item Item) bool { return f.Name(item.Path) == rel || item.Path == filepath.ToSlash(name) },
	} {
		if at := slices.IndexFunc(items, matches); at >= 0 {
			return &items[at]
		}
	}
	return nil
}

// PutPlanned prepares the draft for committing a plan. It checks again that the plan's new files are not ambiguous.
func (d *Draft) PutPlanned(ctx context.Context, plan *collection.Plan) error {
	items, err := d.Reconcile(ctx, d.View, nil, false)
	if err != nil {
		return err
	}
	var newFiles []Item
	for _, file := range plan.Files {
		if _, tracked := d.View.Assets[file.Predecessor()]; !tracked && !file.New && d.View.Assets[file.Key].ID == "" {
			newFiles = append(newFiles, Item{Path: file.Key})
		}
		if d.Publication.Files = append(d.Publication.Files, file.File); filepath.FromSlash(file.Path) == d.Path(file.Key) {
			d.files[file.Key] = draftFile{Item: Item{Path: file.Key, Key: file.Replaces}} // it was read long ago, so it has no stamp
		}
		if file.Replaces != "" {
			d.Ignore = append(d.Ignore, file.Replaces)
		}
	}
	if d.CheckHistory() != nil { // the plan would have been refused without --new-history
		d.StartHistory()
	}
	return cmp.Or(d.checkNew(items, newFiles, func(string) bool { return true }), d.Prepare())
}
