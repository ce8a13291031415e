package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/worktree"
)

// AddOptions adjust [Project.Add].
type AddOptions struct {
	Message string
	// Breaking makes the version major even when no change in it breaks readers.
	Breaking bool
	// DryRun reads and checks everything, and writes nothing.
	DryRun bool
	// Force also publishes files that are unchanged or in [Conflict]. A file that is [Ignored] or from an [OtherVersion] is
	// published too, if its path is given explicitly.
	Force bool
	// Replace is the path of a tracked file that the single new file replaces. The asset keeps its id. The old file is ignored
	// from then on, if it still exists.
	Replace string
	// Base is the version that the edited files are edits of, for where Firn cannot tell.
	Base string
	// New confirms that new files hold additional rows, even if they look like copies of existing assets.
	New bool
	// NewHistory starts a new history in this catalog for a folder whose versions are in another catalog.
	NewHistory bool
	// Key names the columns that identify a row from now on, and NoKey clears the key.
	Key   []string
	NoKey bool
	// Layer picks one layer of a file; by default each layer becomes a collection. CRS overrides the CRS that the files declare,
	// and Encoding names their text encoding. Each asset remembers all three for later adds.
	Layer, CRS, Encoding string
	// Linearize allows circular arcs to be stored as short straight lines.
	Linearize bool
	// NoRows stores files as plain bytes, whatever their format. Rows undoes that, and reads such files as rows again.
	NoRows, Rows bool
	// Renames maps a column's name in the collection to its name in the files.
	Renames map[string]string
	// WholeRows makes a merge treat any two edits of the same row as a conflict, even if they changed different columns.
	WholeRows bool
	// Time, if set, becomes the collections' temporal extent in STAC.
	Time time.Time
	// OverwriteSTAC lets metadata.yaml overwrite the titles, descriptions and licences that were edited in collection.json.
	OverwriteSTAC bool
}

func (o AddOptions) publication() collection.Publication {
	return collection.Publication{
		Message: o.Message, Breaking: o.Breaking, Force: o.Force, DryRun: o.DryRun, Renames: o.Renames, Key: o.Key, NoKey: o.NoKey,
	}
}

func (o AddOptions) answers() worktree.Answers {
	read := collection.File{Layer: o.Layer, CRS: o.CRS, Encoding: o.Encoding, Linearize: o.Linearize, NoRows: o.NoRows, Rows: o.Rows}
	return worktree.Answers{Read: read, New: o.New, Reread: read != collection.File{}}
}

// Added is the outcome of [Project.Add].
type Added struct {
	// Collections has an entry for each collection that the paths touched, by id.
	Collections []Outcome
	Notices     []string
}

// Add publishes the given files and the files under the given folders. It makes one version of each collection that changes,
// and skips files that are [Ignored] or from an [OtherVersion]. It fails with [ErrAmbiguous] or a [*collection.RepeatError]
// if a new file may be a replacement for a tracked one.
//
// The edits of a file in [Conflict] are merged with the collection's changes, and the file itself is not modified. If they
// cannot be merged, Add fails with [ErrChangedElsewhere]. The error is a [*Conflicts] if [Project.Resolve] can help.
//
// Every file is checked before the first commit, so bad input changes nothing. If a later step fails, Add returns the result
// so far with a [*PartialError], and repeating the call finishes the job.
func (p *Project) Add(ctx context.Context, paths []string, opts AddOptions) (*Added, error) {
	added, err := p.add(ctx, paths, opts, worktree.Merging{DryRun: opts.DryRun})
	if opts.DryRun {
		return added, err
	}
	command := stoppedCommand{Add: &opts}
	for _, name := range paths {
		rel, _ := p.paths().Relative(name) // a path outside the project has already failed the add
		command.Paths = append(command.Paths, rel)
	}
	return added, p.updateStopped(command, assetsOf(cmp.Or(added, &Added{}).Collections), err)
}

// add starts again if another folder changes one of the assets meanwhile. The new attempt merges with that change.
func (p *Project) add(ctx context.Context, paths []string, opts AddOptions, merging worktree.Merging) (added *Added, err error) {
	var made []Outcome
	err = retryIfOvertaken(ctx, func() (err error) {
		if added != nil {
			made = append(made, slices.DeleteFunc(added.Collections, func(o Outcome) bool { return !o.Created })...)
		}
		added, err = p.addOnce(ctx, paths, opts, merging)
		return err
	})
	for _, o := range made {
		added = cmp.Or(added, &Added{})
		if at := slices.IndexFunc(added.Collections, func(again Outcome) bool { return again.Collection == o.Collection && !again.Created }); at >= 0 {
			added.Collections[at] = o
		} else {
			added.Collections = append(added.Collections, o)
		}
	}
	return added, err
}

func (p *Project) addOnce(ctx context.Context, paths []string, opts AddOptions, merging worktree.Merging) (*Added, error) {
	tree, err := p.tree(ctx)
	if err != nil {
		return nil, err
	}
	tree.Merging = merging
	selections, notices, err := tree.Select(ctx, paths, opts.answers().Read, opts.Replace)
	problems, added := []error{err}, &Added{Notices: notices}
	if opts.Replace != "" && !worktree.IsOneFolder(selections) {
		problems = append(problems, errors.New("--replace takes one new file; name just that one"))
	}
	var drafts []*worktree.Draft
	var leftOut []string
	takesNothing := !slices.ContainsFunc(paths, disk.IsDir)
	var based []string
	for _, id := range slices.Sorted(maps.Keys(selections)) {
		d, left, err := draftAdd(ctx, tree, id, selections[id], opts, &based)
		if d != nil {
			defer d.Close()
		}
		if problems = append(problems, err); err == nil {
			drafts, leftOut = append(drafts, d), append(leftOut, left...)
			takesNothing = takesNothing && len(d.Publication.Files)+len(d.Outcome.Unchanged) == 0
		}
	}
	if len(based) > 1 {
		return nil, fmt.Errorf("--base names a version of one collection, and %s each have edits; add them one at a time, as with 'firn add %s --base VERSION'", worktree.Some(based), worktree.Quote(based[0]))
	}
	if err := cmp.Or(ctx.Err(), errors.Join(problems...)); err != nil {
		return nil, err
	}
	if takesNothing && len(leftOut) > 0 {
		return nil, errors.New(strings.Join(leftOut, "\n"))
	}
	added.Notices = append(added.Notices, leftOut...)
	added.Collections, err = tree.Commit(ctx, drafts)
	return added, err
}

// draftAdd appends the collection's folder to based if [AddOptions.Base] applies to it.
func draftAdd(ctx context.Context, tree *worktree.Tree, id string, s *worktree.Selection, opts AddOptions, based *[]string) (d *worktree.Draft, leftOut []string, err error) {
	f, err := tree.Open(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	items, err := f.Reconcile(ctx, f.View, s.Places, false)
	if slices.ContainsFunc(items, func(item worktree.Item) bool { return item.Doubted }) { // what showed that in Git may be gone by the next add
		f.SaveIndex(ctx)
	}
	if err == nil && opts.Base != "" && f.HasEdits(items, s) {
		*based = append(*based, f.Dir)
		if err = f.AssumeBase(ctx, items, s, opts.Base); err == nil {
			items, err = f.Reconcile(ctx, f.View, s.Places, false)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	answers := opts.answers()
	answers.Merge, answers.WholeRows = true, opts.WholeRows
	return fillDraft(ctx, f, items, s, opts, answers)
}

func fillDraft(ctx context.Context, f *worktree.Folder, items []worktree.Item, s *worktree.Selection, opts AddOptions, answers worktree.Answers) (d *worktree.Draft, leftOut []string, err error) {
	if err := f.CheckHistory(); err != nil && !opts.NewHistory {
		return nil, nil, err
	}
	if opts.Replace != "" {
		if answers.Replace = f.FindAsset(items, opts.Replace); answers.Replace == nil {
			answers.Replace = &worktree.Item{Path: filepath.Base(opts.Replace)}
		}
	}
	d = f.NewDraft(opts.publication())
	d.STAC = worktree.STACOptions{Time: opts.Time, Overwrite: opts.OverwriteSTAC}
	if leftOut, err = d.Add(ctx, items, s, answers); f.CheckHistory() != nil {
		d.StartHistory()
	}
	return d, leftOut, err
}
